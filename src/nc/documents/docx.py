"""Word's documents: each paragraph's runs are one passage, and their formatting is inline tags."""

import io
import itertools
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from xml.sax.saxutils import escape

from nc import limits
from nc.documents.attributes import attributes_in
from nc.documents.document import Document, Edit, Passage, joined, spliced
from nc.documents.wrapping import rewrapped, with_wraps
from nc.documents.xml import Element, parse_xml
from nc.errors import Error, first_line
from nc.text.segment import Item, Piece, Tag, Verbatim

# The content types of the parts that have text, or its language.
_PARTS = re.compile(
    r"(?i)word.*(?:main|header|footer|footnotes|endnotes|comments|styles|glossary)\+xml"
    r"|drawingml\.(?:chart|chartshapes|diagramData)\+xml|diagramDrawing"
)
_LANGUAGE = re.compile(r"""(<w:lang\b[^<>]*?\bw:val=["'])([^"']*)""")
_ENCLOSING = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "dir", "bdo")
_SHOWS_TEXT = re.compile(r"\b(?:HYPERLINK|REF|TOC)\b").search  # as other fields show a value
_OF_FIELDS = ("begin", "instrText", "separate", "end")
_STALE = ("proofErr", "lastRenderedPageBreak", "softHyphen")  # of the source's own words
_UNSEEN = ("lang", "noProof")  # properties that part runs, and don't show
_IS_CODE = re.compile(
    r"Code|(?i:\bcode|verbatim|preformatted|vorformatiert|"
    r"quell(?:text|code)|tw4winExt|not?[-_ ]?translat)"
).search


@dataclass(frozen=True)
class _Format(Tag):
    """Around the text whose runs are not the paragraph's usual ones. Its code opens such a run."""


class _Text(NamedTuple):
    text: str
    run: str  # the start tag and the properties of its run
    look: str  # the same for runs that look alike


def read_docx(content: bytes, document: Document) -> Callable[[], bytes]:
    """What writes the file, once its passages are translated."""
    members = _members(content)
    if "[Content_Types].xml" not in members:
        raise Error("it is an archive, but no Word document")
    kinds = parse_xml(_decoded(members["[Content_Types].xml"][1])).children("Override")
    names = [
        o.attributes.get("PartName", "")[1:]
        for o in kinds
        if _PARTS.search(o.attributes.get("ContentType", ""))
    ]
    names += ["word/document.xml"] * ("word/document.xml" in members)
    if not any(name.startswith("word/") and name in members for name in names):
        raise Error("it is an Office file, but no Word document")
    parts = {}
    for name in members.keys() & names:
        source = _decoded(members[name][1])
        try:
            parts[name] = source, list(_Reader(source, document).edits(parse_xml(source)))
        except Error as error:
            raise Error(f"{name}: {error}") from None

    def written() -> bytes:
        output, target = io.BytesIO(), document.target_language
        tag = target.tag_with_territory

        def relabelled(mark: re.Match[str]) -> str:
            return (
                mark[0] if mark[2].startswith(target.code) or not target.is_known else mark[1] + tag
            )

        with zipfile.ZipFile(output, "w") as archive:
            for name, (info, data) in members.items():
                if name in parts:
                    text = _LANGUAGE.sub(relabelled, spliced(*parts[name]))
                    data = text.encode("utf-16" if _is_utf16(data) else "utf-8")
                archive.writestr(info, data)
        return output.getvalue()

    return written


def _members(content: bytes) -> dict[str, tuple[zipfile.ZipInfo, bytes]]:
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise Error("it has a password, or Word's old format: save it as a plain .docx")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            infos = archive.infolist()
            if sum(one.file_size for one in infos) > limits.DOCUMENT_BYTES:
                raise Error(f"it unpacks to over the limit of {limits.DOCUMENT_BYTES >> 20} MB")
            return {one.filename: (one, archive.read(one)) for one in infos}
    except (zipfile.BadZipFile, zlib.error, RuntimeError, ValueError, EOFError, OSError) as error:
        raise Error(f"it is damaged, or no Word document: {first_line(error)}") from None


def _is_utf16(data: bytes) -> bool:
    return data[:2] in (b"\xff\xfe", b"\xfe\xff")


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-16" if _is_utf16(data) else "utf-8")
    except UnicodeError as error:
        raise Error(f"it is damaged: {error}") from None


class _Reader:
    def __init__(self, source: str, document: Document) -> None:
        self._source, self._document = source, document
        self._inner: dict[Item, list[Edit]] = {}

    def edits(self, parent: Element) -> Iterator[Edit]:
        for element in parent.descendants("p", "docPr"):
            if element.name == "p":
                yield from self._paragraph(element)
                continue
            for name, found in attributes_in(element.opening).items():
                if name in ("descr", "title") and found["value"]:  # a picture's alternative text
                    quoted = partial(escape, entities={'"': "&quot;", "'": "&apos;"})
                    passage = Passage([element.attributes[name]], quoted, found["value"])
                    yield self._document.edit(element.start + found.start("value"), passage)

    def _paragraph(self, paragraph: Element) -> Iterator[Edit]:
        style = next(paragraph.descendants("pStyle"), None) if paragraph.child("pPr") else None
        content = [one for one in paragraph.children() if one.name not in ("pPr", "endParaRPr")]
        if style and _IS_CODE(style.opening):
            return
        if not any(
            one.text().strip() for one in paragraph.descendants("t", "p") if one.name == "t"
        ):
            yield from self.edits(paragraph)
            return
        atoms = self._atoms(content)
        lengths: Counter[str] = Counter()
        for atom in (one for one in atoms if isinstance(one, _Text)):
            lengths[atom.look] += len(atom.text)
        usual = max(
            (one for one in atoms if isinstance(one, _Text)),
            key=lambda one: lengths[one.look],
            default=_Text("", "", ""),
        )
        pieces: list[Piece] = []
        for look, run in itertools.groupby(
            atoms, lambda one: one.look if isinstance(one, _Text) else None
        ):
            own = list(run)
            if isinstance(own[0], _Text):
                text = "".join(one.text for one in own if isinstance(one, _Text))
                pieces += (
                    [text]
                    if look == usual.look
                    else [_Format(own[0].run, "opening"), text, _Format("", "closing")]
                )
            else:
                pieces += [one for one in own if isinstance(one, Item)]
        start, end = content[0].start, content[-1].end
        pieces = with_wraps(pieces, lambda tag: tag.name == "line")
        passage = self._document.add(Passage(pieces, escape, self._source[start:end], self._inner))
        yield Edit(start, end, partial(_written, passage, usual.run))

    def _atoms(self, elements: list[Element]) -> list[_Text | Item]:
        """The runs' texts, and an item for everything else."""
        atoms: list[_Text | Item] = []
        for element in elements:
            if element.name == "r":
                atoms += self._run(element)
            elif _is_enclosing(element) and (
                holder := element.child("sdtContent") or element
            ).children("r", *_ENCLOSING):
                content = [one for one in holder.children() if not one.name.endswith("Pr")]
                opening, closing = (
                    self._source[element.start : content[0].start],
                    self._source[content[-1].end : element.end],
                )
                name = str(element.start)
                atoms += [
                    Tag(opening, "opening", name),
                    *self._atoms(content),
                    Tag(closing, "closing", name),
                ]
            elif element.name not in _STALE:
                atoms.append(self._item(element))
        return self._with_fields(atoms, str(elements[0].start))

    def _run(self, run: Element) -> Iterator[_Text | Item]:
        properties = run.child("rPr")
        opening = self._source[run.start : properties.end if properties else run.content_start]
        shown = (
            [one for one in properties.children() if one.name not in _UNSEEN] if properties else []
        )
        look = "".join(self._source[one.start : one.end] for one in shown)
        # A chart's runs have their looks in attributes.
        look += (
            str(
                {
                    k: v
                    for k, v in properties.attributes.items()
                    if k not in ("lang", "dirty", "err")
                }
                or ""
            )
            if properties
            else ""
        )
        is_code = any(one.name == "rStyle" and _IS_CODE(one.opening) for one in shown)
        for element in run.children():
            if element.name in ("t", "noBreakHyphen") and not is_code:
                yield _Text(element.text() if element.name == "t" else "\u2011", opening, look)
            elif element.name not in ("rPr", *_STALE):
                yield self._item(element, opening, f"</{run.prefix}r>")

    def _item(self, element: Element, before: str = "", after: str = "") -> Item:
        code = before + self._source[element.start : element.end] + after
        item: Item = Tag(
            code, name=element.attributes.get(f"{element.prefix}fldCharType", element.name)
        )
        if element.name in ("tab", "ptab", "br", "cr", "oMathPara"):
            item = Tag(
                code, "break", "line" if element.name == "br" and not element.attributes else ""
            )
        elif element.name in ("t", "oMath", "fldSimple", "fld"):
            item = Verbatim(code)
        if (
            element.name != "del" and item not in self._inner
        ):  # a text box has paragraphs of its own
            offset = len(before) - element.start
            if edits := [
                Edit(start + offset, end + offset, text) for start, end, text in self.edits(element)
            ]:
                self._inner[item] = edits
        return item

    def _with_fields(self, atoms: list[_Text | Item], name: str) -> list[_Text | Item]:
        """A field's instruction opens a pair and its end closes it, or all of it is one word."""
        found: list[_Text | Item] = []
        begins: list[int] = []
        for atom in atoms:
            kind = atom.name if isinstance(atom, Tag) and atom.role == "alone" else ""
            begins += [len(found)] * (kind == "begin")
            found.append(atom)
            if kind == "end" and begins:
                first = begins.pop()
                found[first:] = self._field(found[first:], name)
        # What is left belongs to a field that goes on in another paragraph.
        return [
            Tag(one.code, "break") if isinstance(one, Tag) and one.name in _OF_FIELDS else one
            for one in found
        ]

    def _field(self, atoms: list[_Text | Item], name: str) -> list[_Text | Item]:
        names = [one.name if isinstance(one, Tag) else "" for one in atoms]
        cut = names.index("separate") + 1 if "separate" in names else len(atoms)
        codes = [
            _run_of(one.run, one.text) if isinstance(one, _Text) else one.code for one in atoms
        ]
        opening = "".join(codes[:cut])
        if cut < len(atoms) and _SHOWS_TEXT(opening):
            return [Tag(opening, "opening", name), *atoms[cut:-1], Tag(codes[-1], "closing", name)]
        if cut == len(atoms):  # it shows nothing, as an index entry does
            return [Tag(opening)]
        return [Verbatim("".join(codes))]


def _is_enclosing(element: Element) -> bool:
    return element.name in _ENCLOSING or (
        element.name == "fldSimple" and bool(_SHOWS_TEXT(element.opening))
    )


def _run_of(opening: str, text: str) -> str:
    prefix = opening[1 : opening.find("r", opening.find(":") + 1)]
    space = ' xml:space="preserve"' * (prefix != "a:")
    return f"{opening}<{prefix}t{space}>{escape(text)}</{prefix}t></{prefix}r>"


def _written(passage: Passage, usual: str) -> str:
    if passage.is_unchanged:
        return passage.written()
    # A range's start and end may have changed places, so they take theirs in the source's order.
    ranges = (one for one in passage.pieces if _is_range(one))
    written, run = [], usual
    for piece in joined(rewrapped(passage.translation, passage.pieces)):
        if isinstance(piece, _Format):
            run = piece.code or usual
        elif isinstance(piece, str):
            written.append(_run_of(run, piece))
        else:
            written.append(str(next(ranges)) if _is_range(piece) else passage.code(piece))
    return "".join(written)


def _is_range(piece: Piece) -> bool:
    return isinstance(piece, Tag) and piece.name.endswith(("Start", "End"))
