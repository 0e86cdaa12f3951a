"""SubRip and WebVTT. A sentence is whole across a cue's lines, and across cues that run on."""

import html
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import pysubs2
import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from nc.documents.document import Document, Edit, Mark, Passage
from nc.documents.wrapping import Wrap, goes_on
from nc.errors import Error, first_line
from nc.text.segment import Piece, Tag

_TAG = r"</?[\w:.]++[^<>]*+>|\{(?:\\|\w:)[^{}]*+\}"
_TIMING = re.compile(r"\d:\d\d?[.,]\d{1,3}+[^\r\n\d]{1,20}+\d{1,9}+:\d[^\r\n]*")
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
    text = "\n".join(line.rstrip() for line in re.split(r"\r\n?|\n", source))
    if re.search(r"\n{200}", text):  # the parser would take its time over these
        raise Error("it has over 200 empty lines in a row")
    events = pysubs2.SSAFile.from_string(text, "srt", keep_html_tags=True)
    if source.strip() and not events:
        raise Error("it has no subtitle's times")
    cues = [_Cue(one.start / 1000, one.end / 1000, one.text.split("\\N")) for one in events]
    return list(_edits(source, cues, document, str, str))


def read_vtt(source: str, document: Document) -> list[Edit]:
    try:
        captions = webvtt.from_string(source, strict=True).captions
        cues = [_Cue(_seconds(one.start), _seconds(one.end), one.lines) for one in captions]
    except MalformedFileError:
        raise Error("it doesn't start with WEBVTT") from None
    except (MalformedCaptionError, ValueError) as error:
        raise Error(
            f"a cue is damaged: {first_line(error).partition('[')[2][:100].rstrip(']')}"
        ) from None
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
    found = list(_lines(source, cues))
    # Where nothing is punctuated, as in automatic captions, nothing shows where a sentence ends.
    is_punctuated = 5 * sum(line.text[-1] in ".?!。" for line in found) >= len(found)
    for line in found:
        own = sentences[-1] if sentences else []
        between = source[own[-1].start + len(own[-1].text) : line.start] if own else ""
        if (
            0 < len(own) < _MOST_LINES
            and "<v" not in between
            and _goes_on(own, line, is_punctuated)
        ):
            own.append(line)
        else:
            sentences.append([line])
    for lines in sentences:
        pieces: list[Piece] = []
        end = lines[0].start
        for line in lines:
            if between := source[end : line.start]:
                pieces.append(
                    Wrap(
                        between, "…" if _TIMING.search(between) else "" if between.strip() else None
                    )
                )
            parts = re.split(f"({_TAG})", line.text)
            pieces += [_tag(part) if i % 2 else unescape(part) for i, part in enumerate(parts)]
            end = line.start + len(line.text)
        yield document.edit(lines[0].start, Passage(pieces, escape, source[lines[0].start : end]))


def _lines(source: str, cues: list[_Cue]) -> Iterator[_Line]:
    position = 0
    for cue in cues:
        position = timing.end() if (timing := _TIMING.search(source, position)) else position
        for line in filter(None, map(str.strip, cue.lines)):
            if (start := source.find(line, position)) < 0 or re.search(
                r"\d:\d\S{0,9} *-->|--> *\d+:\d", line
            ):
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


def _goes_on(lines: list[_Line], line: _Line, is_punctuated: bool) -> bool:
    before, after = (re.sub(_TAG, "", one.text).strip() for one in (lines[-1], line))
    is_speaker = after.partition(":")[0].isupper() and ":" in after
    if not ((before[-1].isalnum() or before[-1] == ",") and after[0].isalnum()) or is_speaker:
        return False
    if line.cue is lines[-1].cue:  # rolling captions repeat a line, and time the new one's words
        return is_punctuated or "<c>" not in line.text
    # A tag must not move to another cue.
    has_tags = any(re.search(_TAG, one.text) for one in (*lines, line))
    is_soon = 0 <= line.cue.start - lines[-1].cue.end < _LONGEST_PAUSE
    return (
        is_punctuated and is_soon and (before[-1] == "," or goes_on(before, after)) and not has_tags
    )


def _tag(code: str) -> Tag:
    name = re.match(r"</?([A-Za-z]+)", code)
    if not name:
        return Tag(code)
    return Tag(code, "closing" if code[1] == "/" else "opening", name[1].lower())


def _seconds(time: str) -> float:
    return sum(float(part) * 60**i for i, part in enumerate(reversed(time.split(":"))))
