"""The command line: arguments and terminal output, and no analysis."""
