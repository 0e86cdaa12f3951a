"""Training text: its formats, its filtering and the prepared corpus."""
