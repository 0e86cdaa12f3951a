"""Sizes past which input is refused. docs/limits.md lists them for users."""

LINE_CHARACTERS = 200_000
SEQUENCE_TOKENS = 2048  # what a model reads or scores at once, EOS included
PART_TOKENS = 400  # what is translated at once; its output must fit a sequence, retokenised too
BEAM = 1000  # also the longest n-best list that search makes
K2 = 200
CANDIDATES = 10_000  # for one sentence, read from files
