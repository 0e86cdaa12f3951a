"""A system behind LibreTranslate's HTTP interface, with a page that shows the method."""
