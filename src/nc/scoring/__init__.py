"""Scorers of whole sentences: our own models and those of Hugging Face."""
