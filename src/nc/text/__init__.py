"""Text in and out: lines, vocabularies, corpora on disk and batches."""
