"""Everything that the report shows, as plain values for the page to draw."""
