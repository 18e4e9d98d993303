"""From messages to the trace model. Only these modules know the quirks of a format."""
