"""The passes that turn a profile's loaded events into a trace. `build.py` gives their order."""
