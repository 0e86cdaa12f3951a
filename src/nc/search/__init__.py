"""Beam search, and the scorers that follow its beams one token at a time."""
