"""Messages in, one trace model out.

Start at `model` and `events` for what a trace is, and at `xspace/build` or `stepstats/build` for
how one is made. `vocabulary` knows what the frameworks' names mean.
"""
