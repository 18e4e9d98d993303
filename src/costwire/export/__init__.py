"""Results out, in formats that other programs read. Private to the commands."""
