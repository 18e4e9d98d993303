"""What ops compute and move, and how near that is to what their device can do."""
