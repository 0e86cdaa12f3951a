"""Systems behind LibreTranslate's HTTP interface, with a page to translate in."""
