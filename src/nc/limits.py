"""Sizes past which input is refused. docs/limits.md lists them for users."""

LINE_CHARACTERS = 200_000
SEQUENCE_TOKENS = 2048  # what a model reads or scores at once, EOS included
PART_TOKENS = 400  # what is translated at once; its output must fit a sequence, retokenised too
BEAM = 1000  # also the longest n-best list that search makes
K2 = 200
CANDIDATES = 10_000  # for one sentence, read from files

DOCUMENT_BYTES = 200 << 20  # of a DOCX, once it is unpacked too
XML_DEPTH = 100
XML_UNIT_BYTES = 16 << 20  # a TMX unit or a WMT document
ARCHIVE_RATIO = 200  # of its unpacked size to its own, once that is over 100 MB
ARCHIVE_FILES = 100_000

REQUEST_BYTES = 1_000_000
REQUEST_CHARACTERS = 20_000
REQUEST_LINES = 1000
REQUEST_TERMS = 200
ALTERNATIVES = 10
QUEUED_CHARACTERS = 300_000  # of all requests that wait for an answer
QUEUED_LINE_OVERHEAD = 20  # the characters that any line counts for, beside its own
UPLOAD_BYTES = 10_000_000
UPLOAD_PASSAGES = 50_000
KEPT_FILES, KEPT_SECONDS = 250, 600  # translations that wait to be downloaded
CONNECTIONS = 700  # with the kept files, under the usual limit of 1,024 open files
STALLED_SECONDS, SLOWEST_BYTES_A_SECOND = 10.0, 1000
SHUTDOWN_SECONDS = 300
