"""A reader for each file format. `_detect` chooses among them."""
