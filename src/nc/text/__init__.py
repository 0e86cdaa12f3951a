"""Text in and out: lines, splitting, vocabularies and batches."""
