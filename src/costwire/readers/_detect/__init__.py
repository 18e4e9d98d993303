"""Working out a file's format and message type from its content. Start at `identify`."""
