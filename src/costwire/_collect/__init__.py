"""Reading an analysis's inputs, and handing their traces to it. Start at `collect`."""
