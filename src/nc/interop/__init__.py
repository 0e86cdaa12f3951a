"""Other toolkits' checkpoints and n-best files."""
