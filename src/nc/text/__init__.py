"""Text in and out: lines, segments, languages, vocabularies and batches."""
