"""The HTML report: `_data` gathers what it shows, `_page` packs it, and `assets/` draws it."""
