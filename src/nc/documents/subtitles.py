"""SubRip and WebVTT. A sentence is whole across a cue's lines, and across cues that run on."""

import html
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import srt
import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from nc.documents.document import Document, Edit, Mark, Passage
from nc.documents.wrapping import Wrap
from nc.errors import Error, first_line
from nc.text.segment import Piece, Tag

_TAG = r"</?[\w:.]++[^<>]*+>|\{\\[^{}]*+\}"
_TIMING = re.compile(r"\d *-[ -] *> *\d.*")
_LONGEST_PAUSE = 1.5  # seconds between the cues of one sentence
_MOST_LINES = 8  # of one sentence


class _Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


class _Line(NamedTuple):
    """A line's text, without the tags at its edges."""

    start: int
    text: str
    cue: _Cue


def read_srt(source: str, document: Document) -> list[Edit]:
    try:
        cues = [
            _Cue(one.start.total_seconds(), one.end.total_seconds(), one.content.split("\n"))
            for one in srt.parse(source)
        ]
    except srt.SRTParseError as error:
        number = source.count("\n", 0, error.expected_start) + 1
        raise Error(f"line {number}: expected a subtitle's number and times") from None
    except (srt.TimestampParseError, ValueError, OverflowError) as error:
        raise Error(f"a subtitle's times can't be read: {first_line(error)}") from None
    return list(_edits(source, cues, document, str, str))


def read_vtt(source: str, document: Document) -> list[Edit]:
    try:
        captions = webvtt.from_string(source, strict=True).captions
        cues = [_Cue(_seconds(one.start), _seconds(one.end), one.lines) for one in captions]
    except MalformedFileError:
        raise Error("it doesn't start with WEBVTT") from None
    except (MalformedCaptionError, ValueError) as error:
        raise Error(f"it is damaged: {first_line(error)[:200]}") from None
    edits = list(_edits(source, cues, document, html.unescape, partial(html.escape, quote=False)))
    if mark := re.match(r"(?:.*\S.*\n)+?Language: *([\w-]+)", source[:2000]):
        document.marks.append(Mark("source", mark[1], "Language"))
        edits += document.relabelled(mark.start(1), mark[1])
    return edits


def _edits(
    source: str,
    cues: list[_Cue],
    document: Document,
    unescape: Callable[[str], str],
    escape: Callable[[str], str],
) -> Iterator[Edit]:
    sentences: list[list[_Line]] = []
    for line in _lines(source, cues):
        if sentences and len(sentences[-1]) < _MOST_LINES and _goes_on(sentences[-1], line):
            sentences[-1].append(line)
        else:
            sentences.append([line])
    for lines in sentences:
        pieces: list[Piece] = []
        end = lines[0].start
        for line in lines:
            if between := source[end : line.start]:
                pieces.append(Wrap(between, is_needed=bool(between.strip())))
            parts = re.split(f"({_TAG})", line.text)
            pieces += [_tag(part) if i % 2 else unescape(part) for i, part in enumerate(parts)]
            end = line.start + len(line.text)
        yield document.edit(lines[0].start, Passage(pieces, escape, source[lines[0].start : end]))


def _lines(source: str, cues: list[_Cue]) -> Iterator[_Line]:
    position = 0
    for cue in cues:
        position = timing.end() if (timing := _TIMING.search(source, position)) else position
        for line in filter(None, map(str.strip, cue.lines)):
            if (start := source.find(line, position)) < 0 or "-->" in line:
                number = source.count("\n", 0, max(start, position)) + 1
                raise Error(f"line {number}: a subtitle's times can't be read")
            position, parts = start + len(line), re.split(f"({_TAG})", line)
            texts = [i for i in range(0, len(parts), 2) if parts[i].strip(" -–♪")]
            if len(texts) == 1:  # its tags are all at its edges
                text = parts[texts[0]].strip()
                yield _Line(
                    start + len("".join(parts[: texts[0]])) + parts[texts[0]].index(text), text, cue
                )
            elif texts:
                yield _Line(start, line, cue)


def _goes_on(lines: list[_Line], line: _Line) -> bool:
    before, after = (re.sub(_TAG, "", one.text).strip() for one in (lines[-1], line))
    if not ((before[-1].isalnum() or before[-1] == ",") and after[0].isalnum()):
        return False
    if line.cue is lines[-1].cue:
        return True
    # A tag must not move to another cue.
    has_tags = any(re.search(_TAG, one.text) for one in (*lines, line))
    is_soon = 0 <= line.cue.start - lines[-1].cue.end < _LONGEST_PAUSE
    is_rest = after[0].islower() or before[-1] == ","
    return is_soon and is_rest and not has_tags


def _tag(code: str) -> Tag:
    name = re.match(r"</?([A-Za-z]+)", code)
    if not name:
        return Tag(code)
    return Tag(code, "closing" if code[1] == "/" else "opening", name[1].lower())


def _seconds(time: str) -> float:
    return sum(float(part) * 60**i for i, part in enumerate(reversed(time.split(":"))))
