"""Translating an uploaded file, and keeping the result for its sender for a while."""

import asyncio
import os
import re
import secrets
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from nc import limits
from nc.documents.document import Document
from nc.documents.files import Progress, Summary
from nc.documents.formats import ENDINGS, format_of, read_document
from nc.errors import Error
from nc.server.directions import Directions
from nc.server.protocol import FileRequest
from nc.server.queue import Busy
from nc.text.languages import Language
from nc.text.lines import clean, read_lines

FILE_ENDINGS = [".txt", *(f".{ending}" for ending in ENDINGS)]
_UNSAFE, _NAME_BYTES = re.compile(r'[<>:"|?*]'), 180


@dataclass
class Translated:
    name: str
    content: bytes
    summary: Summary
    source_language: str


def file_name(given: str | None) -> str:
    """Without its folder, and without what some file system would refuse."""
    name = Path(_UNSAFE.sub("_", clean(re.split(r"[/\\]", given or "")[-1])))
    if name.suffix.lower() not in FILE_ENDINGS:
        raise Error(f"this kind of file is not supported: send {', '.join(FILE_ENDINGS)}")
    return name.stem.encode(errors="replace")[:_NAME_BYTES].decode(errors="ignore") + name.suffix


def translated_file(
    name: str, content: bytes, asked: FileRequest, directions: Directions, progress: Progress
) -> Translated:
    """The upload is on disk only until it returns."""
    with tempfile.TemporaryDirectory(prefix="noisy-channel-") as folder:
        (source := Path(folder, name)).write_bytes(content)
        target = directions.code(asked.target)
        result = source.with_stem(f"{source.stem}.{target}")
        try:
            language = asked.source
            if asked.is_auto:
                language = directions.source_of(_text_of(source, asked.encoding), target).language
            if not (direction := directions.between(language, target)):
                raise Error(f"{name} is in {Language.named(target).name or target} already")
            summary = direction.system.translate_file(
                source,
                result,
                input_format=asked.input_format if name.lower().endswith(".txt") else None,
                encoding=asked.encoding,
                any_language=asked.any_language,
                progress=progress,
                **direction.options(),
            )
        except Error as error:
            raise Error(str(error).replace(f"{folder}{os.sep}", "")) from None
        return Translated(result.name, result.read_bytes(), summary, direction.source)


def _text_of(file: Path, encoding: str) -> str:
    if (format := format_of(file, file, None)) == "lines" or format == "plain":
        return " ".join(read_lines(file, encoding))
    read_document(file, format, document := Document(Language(), Language()), encoding)
    pieces = (piece for one in document.passages for piece in one.pieces)
    return " ".join(piece for piece in pieces if isinstance(piece, str))


@dataclass
class _Kept:
    name: str
    file: IO[bytes]  # which has no name on disk, and so goes with the process
    expiry: asyncio.TimerHandle
    was_fetched: bool = False


class Downloads:
    """Each is under a token that only its sender was told."""

    def __init__(self) -> None:
        self._kept: dict[str, _Kept] = {}

    def make_room(self) -> None:
        """Before a file is translated, so that no work is in vain."""
        while len(self._kept) >= limits.KEPT_FILES:
            if not (fetched := [token for token, one in self._kept.items() if one.was_fetched]):
                raise Busy
            self._remove(fetched[0])

    def add(self, translated: Translated) -> str:
        file, token = tempfile.TemporaryFile(), secrets.token_urlsafe(24)  # noqa: SIM115
        file.write(translated.content)
        expiry = asyncio.get_running_loop().call_later(limits.KEPT_SECONDS, self._remove, token)
        self._kept[token] = _Kept(translated.name, file, expiry)
        return token

    def fetched(self, token: str) -> tuple[str, bytes] | None:
        """Its name and content."""
        if not (kept := self._kept.get(token)):
            return None
        kept.was_fetched = True
        kept.file.seek(0)
        return kept.name, kept.file.read()

    def _remove(self, token: str) -> None:
        kept = self._kept.pop(token)
        kept.expiry.cancel()
        kept.file.close()
