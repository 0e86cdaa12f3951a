"""Plain text whose lines are wrapped, as in a mail."""

import re
import textwrap
from functools import partial

from nc.documents.document import Document, Edit, Passage
from nc.documents.guessing import marked_up
from nc.documents.wrapping import goes_on

# Quote marks and indentation, a list's mark, and the text.
_LINE = re.compile(r"(?m)^((?:[ \t]*+>)*+[ \t]*+)((?:[-*+•]|\d{1,3}[.)]) ++)?(.*\S)?.*$")
_LEAST_WIDTH = 40  # that anyone wraps text to


def read_paragraphs(source: str, document: Document) -> list[Edit]:
    lines = list(_LINE.finditer(source))
    lengths = sorted(len(line[0].rstrip()) for line in lines if line[3]) or [0]
    width = max(_LEAST_WIDTH, lengths[len(lengths) * 9 // 10])  # a long address is no measure
    paragraphs: list[list[re.Match[str]]] = []
    for before, line in zip([None, *lines], lines, strict=False):
        if before and before[3] and line[3] and _is_wrapped(before, line, width):
            paragraphs[-1].append(line)
        elif line[3]:
            paragraphs.append([line])
    edits = []
    for own in paragraphs:
        start, end = own[0].start(3), own[-1].end(3)
        rest = ((line[2] or "") + line[3] for line in own[1:])
        pieces = marked_up(" ".join([own[0][3], *rest])).pieces
        passage = document.add(Passage(pieces, raw=source[start:end]))
        edits.append(Edit(start, end, partial(_wrapped, passage, own, width)))
    return edits


def _is_wrapped(before: re.Match[str], line: re.Match[str], width: int) -> bool:
    """Whether the line is there only because the one before was full."""
    if before[1].count(">") != line[1].count(">") or "\t" in before[3] + line[3]:
        return False
    is_full = len(before[0]) + len(line[3].split()[0]) >= 0.85 * width and before[3][-1] != ":"
    is_greeting = before[3][-1] == "," and len(before[0]) < width / 2
    if line[2]:  # a number that starts a line may be a date's
        return is_full and before[3][-1].islower() and line[2][0].isdigit() and not before[2]
    has_words = any(map(str.isalpha, before[3])) and any(map(str.isalnum, line[3]))
    return has_words and (is_full or (goes_on(before[3], line[3]) and not is_greeting))


def _wrapped(passage: Passage, lines: list[re.Match[str]], width: int) -> str:
    if passage.is_unchanged or not lines[1:]:
        return passage.written()
    opening = lines[0][1] + (lines[0][2] or "")
    wrapper = textwrap.TextWrapper(
        max(width, *(len(line[0].rstrip()) for line in lines)),
        initial_indent=opening,
        subsequent_indent=lines[1][1],
        break_long_words=False,
        break_on_hyphens=False,
    )
    newline = "\r\n" if lines[0][0].endswith("\r") else "\n"
    return newline.join(wrapper.wrap(passage.written())).removeprefix(opening)
