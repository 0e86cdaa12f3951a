"""Which reader a file needs, and the way from its bytes to a document and back."""

import gzip
import lzma
import re
import zlib
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args

from nc import limits
from nc.documents.document import Document, Edit, spliced
from nc.errors import Error, first_line
from nc.text.lines import Readable, compression_of

LineFormat = Literal["lines", "plain"]
DocumentFormat = Literal[
    "html", "markdown", "xliff", "po", "srt", "vtt", "docx", "json", "paragraphs"
]
InputFormat = Literal[LineFormat, DocumentFormat]

_BY_FORMAT: dict[DocumentFormat, str] = {
    "html": "html htm xhtml",
    "markdown": "md markdown",
    "xliff": "xlf xliff sdlxliff mqxliff",
    "po": "po pot",
    "srt": "srt",
    "vtt": "vtt",
    "docx": "docx docm dotx",
    "json": "json arb",
}
ENDINGS = {ending: format for format, own in _BY_FORMAT.items() for ending in own.split()}
# A reader is imported when it is needed, so that lines don't wait for every parser.
_READERS = {
    "html": "html.read_html",
    "markdown": "markdown.read_markdown",
    "xliff": "xliff.read_xliff",
    "po": "po.read_po",
    "srt": "subtitles.read_srt",
    "vtt": "subtitles.read_vtt",
    "docx": "docx.read_docx",
    "json": "bundles.read_bundle",
    "paragraphs": "paragraphs.read_paragraphs",
}
_UNWRITTEN = """pdf doc rtf odt ott pages pptx ppt odp xlsx xls ods epub idml ass ssa resx yaml
    yml toml strings stringsdict xcstrings properties ftl"""
_CORPORA = "tmx xml sgm sgml csv jsonl ndjson parquet"  # whose sentences can be read, as lines
_SIGNATURES = {b"%PDF-": "a PDF file", b"PK\x03\x04": "an archive, such as an Office file"}


def format_of(
    source: Path, target: Path, named: InputFormat | None, writes_text: bool = True
) -> InputFormat:
    """The one that is named, or else the source's by its ending. The target has to suit it."""
    ours, theirs = map(_ending, (source, target))
    if named:
        if named not in get_args(InputFormat):
            raise Error(f"`input_format=` is one of {', '.join(get_args(InputFormat))}")
        return named
    if ours in _UNWRITTEN.split():
        raise Error(
            f"{source}: {ours.upper()} is no format that we write: save it as DOCX, HTML or XLIFF"
        )
    found, wanted = ENDINGS.get(ours), ENDINGS.get(theirs)
    promises = wanted or theirs in f"{_UNWRITTEN} {_CORPORA}".split()
    if found:
        is_misfit = found != wanted and writes_text and (promises or (found == "docx" and theirs))
    else:  # lines may well be HTML or Markdown
        is_misfit = promises and writes_text and wanted not in ("html", "markdown")
    if is_misfit:
        gives = f"a {ours.upper()} file" if found else "plain lines"
        raise Error(
            f"{target} would be no {theirs.upper()} file but {gives}: choose another ending"
        )
    return found or "lines"


def read_document(
    source: Path, format: DocumentFormat, document: Document, encoding: str = "utf-8"
) -> Callable[[], bytes]:
    """Fill `document` in, and return what writes the file once its passages are translated."""
    try:
        with Readable.of(source).open() as file:
            content = file.read(limits.DOCUMENT_BYTES + 1)
    except (EOFError, gzip.BadGzipFile, zlib.error, lzma.LZMAError) as error:
        raise Error(f"it can't be read: {first_line(error)}") from None
    if len(content) > limits.DOCUMENT_BYTES:
        raise Error(f"it is over the limit of {limits.DOCUMENT_BYTES >> 20} MB")
    module, function = _READERS[format].split(".")
    read = getattr(import_module(f"nc.documents.{module}"), function)
    if format == "docx":
        return read(content, document)
    for signature, kind in _SIGNATURES.items():
        if content.startswith(signature):
            raise Error(f"it is {kind}, and no {format} file")
    own, mark = _own_encoding(content, format)
    text = _decoded(
        content[len(mark) :], own if own and (mark or encoding == "utf-8") else encoding
    )
    edits: list[Edit] = read(text, document)
    return lambda: mark + _encoded(spliced(text, edits), own or "utf-8", format)


def _ending(path: Path) -> str:
    return Path(path.stem if compression_of(path) else path.name).suffix[1:].lower()


def _own_encoding(content: bytes, format: DocumentFormat) -> tuple[str | None, bytes]:
    """The encoding that a file names itself, and its byte order mark."""
    from w3lib import encoding

    marked, mark = encoding.read_bom(content)
    if marked or format not in ("html", "xliff", "po"):
        return marked, mark or b""
    if format == "po":
        field = re.search(rb'"Content-Type:([^"\\]*)', content)
        return field and encoding.http_content_type_encoding(field[1].decode("latin-1")), b""
    return encoding.html_body_declared_encoding(content), b""


def _decoded(content: bytes, encoding: str) -> str:
    try:
        text = content.decode(encoding)
    except LookupError:
        raise Error(f"unknown encoding {encoding!r}") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise Error(
            f"line {line} is not {encoding} text: name its encoding, such as `encoding=cp1252`"
        ) from None
    if "\0" in text:
        raise Error(
            "it is not text, or else needs its encoding named, such as `encoding=utf_16_le`"
        )
    return text


def _encoded(text: str, encoding: str, format: DocumentFormat) -> bytes:
    """Markup can spell any character. A catalogue has to change its encoding for that."""
    try:
        return text.encode(
            encoding, "xmlcharrefreplace" if format in ("html", "xliff") else "strict"
        )
    except UnicodeEncodeError:
        return re.sub(r"(?<=charset=)[\w-]+", "UTF-8", text, count=1).encode()
