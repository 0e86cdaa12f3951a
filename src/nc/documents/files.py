"""Translating one file into another."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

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

Translate = Callable[[Sequence[Segment]], Sequence[Translation]]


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
        tqdm(total=len(passages), unit=" passages", disable=None, leave=False, delay=1) as progress,
    ):
        for chunk in chunks(passages, at_once):
            for passage, found in zip(
                chunk, translate([one.segment for one in chunk]), strict=True
            ):
                passage.translation, passage.match = found.pieces, found.match
                passage.is_doubtful = is_doubtful(found.confidence)
            progress.update(len(chunk))
        file.write(written())
    return Summary(len(passages), sum(one.is_doubtful for one in passages))


def translate_lines(
    lines: Iterable[str], target: Path, translate: Decoder, at_once: int
) -> Summary:
    count = doubtful = 0
    with open_output(target) as file:
        for found in (one for chunk in chunks(lines, at_once) for one in translate(chunk)):
            print(found.text, file=file)
            count, doubtful = count + 1, doubtful + is_doubtful(found.confidence)
    return Summary(count, doubtful)
