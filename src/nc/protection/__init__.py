"""Keeping what a model must not be trusted with: quantities, codes, terms, tags and layout."""
