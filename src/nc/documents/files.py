"""Translating one file into another."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from tqdm import tqdm

from nc.decoding.decoder import Decoder
from nc.documents.document import Document
from nc.documents.formats import DocumentFormat, read_document
from nc.documents.languages import check_languages
from nc.errors import Error
from nc.selection.choice import Translation
from nc.selection.confidence import is_doubtful
from nc.text.lines import chunks, name_of, open_output
from nc.text.segment import Segment

Item = TypeVar("Item")
Translate = Callable[[Sequence[Segment]], Sequence[Translation]]
Progress = Callable[[int, int], object]  # gets the passages that are done, and their total
_REPORTED_AT_ONCE = 100


class Summary(NamedTuple):
    """How many passages of a file were translated, and how many of those are doubtful."""

    passages: int
    doubtful: int


def translate_document(
    source: Path,
    target: Path,
    format: DocumentFormat,
    document: Document,
    translate: Translate,
    at_once: int,
    encoding: str = "utf-8",
    any_language: bool = False,
    progress: Progress | None = None,
) -> Summary:
    try:
        written = read_document(source, format, document, encoding)
        if not any_language:
            check_languages(document)
    except Error as error:
        raise Error(f"{name_of(source)}: {error}") from None
    passages = document.passages
    # The output is opened first, so that a folder that isn't there costs no time.
    with (
        open_output(target, binary=True) as file,
        tqdm(
            total=len(passages),
            unit=" passages",
            disable=bool(progress) or None,
            leave=False,
            delay=1,
        ) as bar,
    ):
        for chunk in _reported(passages, at_once, progress):
            for passage, found in zip(
                chunk, translate([one.segment for one in chunk]), strict=True
            ):
                passage.translation, passage.match = found.pieces, found.match
                passage.is_doubtful = is_doubtful(found.confidence)
            bar.update(len(chunk))
        file.write(written())
    return Summary(len(passages), sum(one.is_doubtful for one in passages))


def translate_lines(
    lines: Iterable[str],
    target: Path,
    translate: Decoder,
    at_once: int,
    progress: Progress | None = None,
) -> Summary:
    count = doubtful = 0
    with open_output(target) as file:
        for found in (
            one for chunk in _reported(lines, at_once, progress) for one in translate(chunk)
        ):
            print(found.text, file=file)
            count, doubtful = count + 1, doubtful + is_doubtful(found.confidence)
    return Summary(count, doubtful)


def _reported(
    items: Iterable[Item], at_once: int, progress: Progress | None
) -> Iterator[list[Item]]:
    """Chunks, which are small if their progress is wanted."""
    if not progress:
        yield from chunks(items, at_once)
        return
    items = list(items)
    for start in range(0, len(items), _REPORTED_AT_ONCE):
        progress(start, len(items))
        yield items[start : start + _REPORTED_AT_ONCE]
    progress(len(items), len(items))
