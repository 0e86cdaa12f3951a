"""Reading and writing text, one segment a line. Every reader of text goes through here."""

import codecs
import io
import itertools
import queue
import re
import sys
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

import regex
from xopen import xopen

from nc import limits
from nc.errors import Error, first_line
from nc.storage.files import atomic

Item = TypeVar("Item")

STANDARD_STREAM = Path("-")
_CONTROLS = (
    "\x1b\\[[0-9;]*[A-Za-z]"  # a terminal's colour codes
    "|[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f]"  # control characters that are not white space
    "|[\ufeff\ud800-\udfff]"  # stray byte order marks and surrogates
)
_INVISIBLE = re.compile(
    f"{_CONTROLS}"
    "|[\xad\u200b\u2060]"  # soft hyphens, and where a line may or may not break
    "|[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]"  # direction marks
    "|[\U00040000-\U000dffff]"  # planes in which Unicode has nothing
)
_LINE_BREAK = re.compile("[\n\r\v\f\x1c-\x1f\x85\u2028\u2029]")
# Composing takes the square of the time on a run of accents, which no language makes this long.
_RUN_OF_ACCENTS = regex.compile(r"(\p{M}{30})")
_UNDECODED = re.compile("[\udc80-\udcff]")
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)")  # which a shell may have made a file
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")


def clean(text: str) -> str:
    """The one spelling of a segment that models see: composed accents and single spaces."""
    return " ".join(visible(text).split())


def visible(text: str) -> str:
    """On one line, with composed accents and without what can't be seen. Spaces and tabs stay."""
    if not text.isprintable():
        text = _LINE_BREAK.sub(" ", _INVISIBLE.sub("", text))
    if unicodedata.is_normalized("NFC", text):
        return text
    return "".join(unicodedata.normalize("NFC", one) for one in _RUN_OF_ACCENTS.split(text))


def on_one_line(text: str) -> str:
    """Text as it came, but safe to print as a line."""
    return " ".join(re.sub(_CONTROLS, "", text).splitlines())


class Readable(NamedTuple):
    """A file, standard input, or a file in an archive."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]  # decompressed

    @classmethod
    def of(cls, path: Path) -> "Readable":
        if path == STANDARD_STREAM:
            # Not sys.stdin, whose lock would stall the exit while a reader thread waits on it.
            return cls("standard input", lambda: open(0, "rb", closefd=False))
        return cls(str(path), lambda: xopen(path, "rb", threads=0))


def name_of(path: Path) -> str:
    return Readable.of(path).name


def lines_or_none(source: Path | Readable, encoding: str = "utf-8") -> Iterator[str | None]:
    """A file's lines as they are, with None for any that is over the length limit."""
    try:
        "".encode(codecs.lookup(encoding).name)
    except LookupError:
        raise Error(f"unknown encoding {encoding!r}") from None
    name, opened = Readable.of(source) if isinstance(source, Path) else source
    number, line = 0, ""
    with opened() as raw:
        file = io.TextIOWrapper(raw, encoding, errors="surrogateescape", newline="\n")
        pieces: Iterator[str] = iter(partial(file.readline, limits.LINE_CHARACTERS + 2), "")
        try:
            while line := next(pieces, ""):
                if number == 0 and "\r" in line[:-1] and not line.endswith("\n"):
                    line = next(pieces := _cut_at_returns(itertools.chain([line], pieces)))
                # NULs in the first line are how UTF-16 looks. Later ones are dirt.
                if _UNDECODED.search(line) or (number == 0 and "\0" in line):
                    raise UnicodeError
                number += 1
                text = line.removesuffix("\n").removesuffix("\r")
                if len(text) <= limits.LINE_CHARACTERS:
                    yield text.removeprefix("\ufeff")
                    continue
                yield None
                while line and not line.endswith("\n"):
                    line = next(pieces, "")
        except UnicodeError:
            raise Error(
                f"{name}, line {number + 1}: not {encoding} text; name its encoding, such as "
                f"--encoding {_likely_encoding(line, encoding)}"
            ) from None
        except Exception as error:  # each decompressor has an error type of its own
            raise Error(f"cannot read {name}: {first_line(error)}") from None


def _cut_at_returns(pieces: Iterable[str]) -> Iterator[str]:
    """The same for a file whose lines end in CR alone. A long line still comes in pieces."""
    rest = ""
    for piece in pieces:
        *lines, rest = re.split(r"\r\n?|\n", rest + piece)
        yield from (f"{line}\n" for line in lines)
        if len(rest) > limits.LINE_CHARACTERS:
            yield rest
            rest = ""
    yield from filter(None, [rest])


def _likely_encoding(line: str, tried: str) -> str:
    if line.startswith(("\udcff\udcfe", "\udcfe\udcff", "ÿþ", "þÿ")):
        return "utf-16"
    if "\0" in line or codecs.lookup(tried).name == "utf-16":  # which needs a byte order mark
        return "utf-16-be" if line.startswith("\0") else "utf-16-le"
    return "cp1252 (Western Windows)" if codecs.lookup(tried).name == "utf-8" else "utf-8"


def within_limit(lines: Iterable[str | None], name: str) -> Iterator[str]:
    for number, line in enumerate(lines, 1):
        if line is None:
            raise Error(
                f"{name}, line {number}: longer than the limit of "
                f"{limits.LINE_CHARACTERS:,} characters"
            )
        yield line


def read_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """A file's lines as they are. The file may be compressed, or `-` for standard input."""
    return within_limit(lines_or_none(path, encoding), name_of(path))


def aligned(streams: Sequence[Iterable[Item]], names: Sequence[object]) -> Iterator[list[Item]]:
    """Zip streams that must have the same number of lines, blank ones at the end aside."""
    ended = object()
    rows = itertools.zip_longest(*streams, fillvalue=ended)
    for complete, row in enumerate(rows):
        if ended in row:
            counts, has_text = [complete] * len(row), False
            for rest in itertools.chain([row], rows):
                counts = [n + (line is not ended) for n, line in zip(counts, rest, strict=True)]
                has_text |= any(line is not ended and str(line).strip() for line in rest)
            if not has_text:
                return
            sizes = ", ".join(f"{name} has {n}" for name, n in zip(names, counts, strict=True))
            raise Error(f"the line counts differ: {sizes}")
        yield list(row)  # type: ignore[arg-type]


def read_aligned(paths: Sequence[Path], encoding: str = "utf-8") -> Iterator[list[str]]:
    return aligned([read_lines(path, encoding) for path in paths], [name_of(p) for p in paths])


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def chunks_as_ready(lines: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Chunks for a pipe: what has arrived is handed on as soon as the writer pauses."""
    arrived: queue.Queue[Item | Exception | None] = queue.Queue(size)

    def read() -> None:
        try:
            for line in lines:
                arrived.put(line)
            arrived.put(None)
        except Exception as error:
            arrived.put(error)

    threading.Thread(target=read, daemon=True).start()
    chunk: list[Item] = []
    while True:
        try:
            item = arrived.get(timeout=0.005 if chunk else None)
        except queue.Empty:
            yield chunk
            chunk = []
            continue
        if isinstance(item, Exception):
            raise item
        if item is not None:
            chunk.append(item)
        if chunk and (item is None or len(chunk) == size):
            yield chunk
            chunk = []
        if item is None:
            return


def compression_of(path: Path) -> Any:
    return path.suffix[1:] if path.suffix in _COMPRESSED else None


def is_replaceable(path: Path) -> bool:
    """As a pipe or a device is not."""
    is_special = path.exists() and (not path.is_file() or _DESCRIPTOR.fullmatch(str(path)))
    return path != STANDARD_STREAM and not is_special


@contextmanager
def open_output(path: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """UTF-8 output, compressed if the name says so. A file appears only once it is whole."""
    kind, how = ("b", {}) if binary else ("t", {"encoding": "utf-8", "newline": "\n"})
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer if binary else sys.stdout
    elif not is_replaceable(path):
        with path.open(f"a{kind}", **how) as stream:  # type: ignore[call-overload]
            yield stream
    else:
        with (
            atomic(path) as draft,
            xopen(draft, f"w{kind}", threads=0, format=compression_of(path), **how) as file,  # type: ignore[call-overload]
        ):
            yield file
