"""Whether real files come back whole: unchanged by a translator that echoes, and in the same
structure from the bundled system. Needs `msgfmt`, and the `dev` extra for the other readers."""

import json
import logging
import re
import subprocess
import tempfile
import zipfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import cyclopts
import docx
import html5lib
import polib
from lxml import etree
from markdown_it import MarkdownIt

import nc
from nc.documents.document import Document, Passage
from nc.documents.formats import format_of, read_document
from nc.text.languages import Language

# The lines of XLIFF and PO that filling a target may change. Others may only be added.
FILLED = (
    rb'target|<segment|<xliff|<file|</source>|msgstr|#,|^""|"(Language|Plural-Forms|Content-Type)'
)


def echo(file: Path, out: Path, rewrites: bool) -> None:
    """Write the file with each passage as its own translation."""
    document = Document(Language(), Language())
    kind = format_of(file, out, None)
    written = read_document(file, kind, document)
    for passage in document.passages:
        passage.translation = passage.segment.pieces
    # With `rewrites`, the writer can't just keep what the file had.
    with patch.object(Passage, "is_unchanged", False) if rewrites else nullcontext():
        out.write_bytes(written())


def has_only_new_targets(file: Path, out: Path) -> bool:
    is_wide = b"\0" in file.read_bytes()
    before, after = (
        (one.read_text("utf-16").encode() if is_wide else one.read_bytes()).splitlines()
        for one in (file, out)
    )
    remaining = iter(after)
    kept = (line for line in before if not re.search(FILLED, line))
    return format_of(file, out, None) in ("xliff", "po") and all(one in remaining for one in kept)


def html_structure(content: bytes | str) -> list:
    """Block elements in order, and how many there are of each other element."""
    elements = [one for one in html5lib.parse(content).iter() if isinstance(one.tag, str)]
    names = [one.tag.rpartition("}")[2] for one in elements]
    blocks = [name for name in names if re.fullmatch(r"p|div|h\d|li|[uo]l|t[dhr]|table|pre", name)]
    code = sorted(one.text or "" for one in elements if one.tag.endswith(("script", "}code")))
    return [blocks, Counter(names), code, sorted(one.get("href", "") for one in elements)]


def shape(value: object) -> object:
    if isinstance(value, dict | list):
        return [
            (key, shape(one))
            for key, one in (value.items() if isinstance(value, dict) else enumerate(value))
        ]
    return str if isinstance(value, str) else value


def docx_paragraphs(file: Path) -> list:
    return list(docx.Document(str(file)).element.iter("{*}p"))


def parts(file: Path) -> dict[str, bytes]:
    with zipfile.ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def docx_text(file: Path) -> list:
    """Each character with its run's visible properties."""

    def look(text: etree.ElementBase) -> list:
        found = text.getparent().iterfind("{*}rPr/*")
        return [
            (one.tag, dict(one.attrib))
            for one in found
            if not one.tag.endswith(("lang", "noProof"))
        ]

    return [
        [(c, look(t)) for t in p.iter("{*}t") for c in t.text or "" if c != "\u2011"]
        for p in docx_paragraphs(file)
    ]


def structure(file: Path) -> object:
    """By a reader that is not ours, except for Markdown's."""
    kind = format_of(file, file, None)
    if kind == "docx":
        kept = (
            "drawing",
            "tab",
            "br",
            "hyperlink",
            "fldChar",
            "bookmarkStart",
            "footnoteReference",
            "pStyle",
            "sdt",
        )
        return [[len(list(p.iter(f"{{*}}{name}"))) for name in kept] for p in docx_paragraphs(file)]
    if kind == "html":
        return html_structure(file.read_bytes())
    if kind == "markdown":
        text = re.sub(r"(?s)\A---.*?\n---", "", file.read_text("utf-8-sig"))
        return html_structure(MarkdownIt().enable(["table", "strikethrough"]).render(text))
    if kind == "json":
        return shape(json.loads(file.read_bytes()))
    if kind == "po":
        command = ["msgfmt", "--use-fuzzy", "-o", "-", file]
        subprocess.run(command, capture_output=True, check=True)
        faults = subprocess.run([*command, "--check-format"], capture_output=True).stderr
        entries = [(one.msgctxt, one.msgid) for one in polib.pofile(str(file)) if one.msgid]
        return entries, faults.count(b"format spec")
    if kind == "xliff":
        return [etree.tostring(one, with_tail=False) for one in etree.parse(file).iter("{*}source")]
    listing = ["ffprobe", "-v", "error", "-show_entries", "packet=pts,duration", "-of", "csv", file]
    return subprocess.run(listing, capture_output=True, check=True).stdout


def outcomes(file: Path, out: Path, system: nc.System) -> list[str]:
    try:
        echo(file, out, False)
    except nc.Error as error:
        return [f"refused: {re.sub(r'[0-9]+', 'N', str(error))}"]
    try:
        before = structure(file)
    except Exception:
        before = None
    if file.suffix == ".docx" and before is not None:
        echo(file, out, True)
        is_same = docx_text(out) == docx_text(file)
    else:
        is_same = (
            out.read_bytes() == file.read_bytes()
            if file.suffix != ".docx"
            else parts(out) == parts(file)
        )
    is_filled = not is_same and file.suffix != ".docx" and has_only_new_targets(file, out)
    found = [f"echo: {'the same' if is_same else 'only targets added' if is_filled else 'DIFFERS'}"]
    if before is None:
        return [*found, "the other reader refuses the original"]
    system.translate_file(file, out, any_language=True)
    try:
        return [
            *found,
            "translated: the same structure" if structure(out) == before else "translated: DIFFERS",
        ]
    except Exception as error:
        return [*found, f"translated: UNREADABLE, {type(error).__name__}"]


def main(*files: Path, reverse: bool = False, keep: Path | None = None) -> None:
    """Languages are not checked. `keep` is a folder for the translations."""
    logging.disable(logging.WARNING)
    system, counts = nc.System.load(device="cpu", reverse=reverse), Counter()
    with tempfile.TemporaryDirectory() as scratch:
        for file in files:
            for outcome in outcomes(file, (keep or Path(scratch)) / file.name, system):
                counts[format_of(file, file, None), outcome] += 1
                if re.search("DIFFERS|UNREADABLE|refuse", outcome):
                    print(f"{file}: {outcome}", flush=True)
    for (kind, outcome), count in sorted(counts.items()):
        print(f"| {kind} | {outcome} | {count} |")


if __name__ == "__main__":
    cyclopts.run(main)
