"""XLIFF 1.2 and 2: each empty target is filled, and marked for review."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.sax.saxutils import escape

from nc.documents.attributes import with_attribute
from nc.documents.document import Document, Edit, Mark, Passage, joined, notes_on
from nc.documents.messages import message_pieces
from nc.documents.xml import Element, parse_xml
from nc.errors import Error
from nc.text.segment import Item, Piece, Role, Tag, Verbatim

_ENCLOSING = ("g", "pc", "mrk")  # the inline elements that hold text
_ROLES: dict[str, Role] = {
    **dict.fromkeys(["bpt", "bx", "sc", "START"], "opening"),
    **dict.fromkeys(["ept", "ex", "ec", "CLOSE"], "closing"),
}
_UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
_SETTLED_STATES = ("final", "signed-off", "reviewed")
_REVIEW = {
    1: {"state": "needs-review-translation", "state-qualifier": "mt-suggestion"},
    2: {"state": "translated", "subState": "mt:needs-review"},
}
_ELEMENT = "\ufffc"
_INDENTED_BREAK = re.compile(r"(?<=\S) *\n[ \t]+(?=\S)")


def read_xliff(source: str, document: Document) -> list[Edit]:
    root = parse_xml(source)
    if root.name != "xliff":
        raise Error(f"it is no XLIFF file: it starts with <{root.name}>")
    reader = _Reader(source, document)
    if root.attributes.get("version", "1").startswith("2"):
        return list(reader.file(root, "srcLang", "trgLang"))
    languages = "source-language", "target-language"
    return [edit for file in root.children("file") for edit in reader.file(file, *languages)]


def _is_locked(unit: Element) -> bool:
    """As Trados and memoQ mark it."""
    marks = [one.attributes.get("locked") for one in unit.descendants("seg")]
    return "mq:locked" in unit.attributes or (bool(marks) and set(marks) == {"true"})


class _Reader:
    def __init__(self, source: str, document: Document) -> None:
        self._source, self._document = source, document
        self._marker: str | None = None  # the id of the one that has begun a protected stretch
        self._keeps_spaces = False

    def file(self, file: Element, source_mark: str, target_mark: str) -> Iterator[Edit]:
        for side, mark in (("source", source_mark), ("target", target_mark)):
            if language := file.attributes.get(mark):
                self._document.marks.append(Mark(side, language, mark))
        yield from (edits := list(self._units(file, True)))
        if edits and not file.attributes.get(target_mark):
            tag = self._document.target_language.tag
            yield with_attribute(file.opening, target_mark, tag, file.start)

    def _units(self, element: Element, is_translated: bool) -> Iterator[Edit]:
        own = element.attributes
        is_translated = own.get("translate", "yes" if is_translated else "no") != "no"
        if element.name not in ("trans-unit", "unit"):
            for child in element.children("file", "body", "group", "trans-unit", "unit"):
                yield from self._units(child, is_translated)
        elif is_translated and own.get("approved") != "yes" and not _is_locked(element):
            known, self._marker = len(self._document.passages), None
            self._keeps_spaces = 'xml:space="preserve"' in self._source[element.start : element.end]
            if element.name == "trans-unit":
                yield from self._filled(element, 1)
            for segment in element.children("segment"):
                yield from self._filled(segment, 2)
            if passages := self._document.passages[known:]:
                yield self._note(element, passages)

    def _filled(self, unit: Element, version: int) -> Iterator[Edit]:
        source, target = unit.child("seg-source") or unit.child("source"), unit.child("target")
        stateful = unit if version == 2 else target
        state = stateful.attributes.get("state") if stateful else None
        if not source or state in _SETTLED_STATES or not self._content(source).strip():
            return
        # Some tools start a target as a copy of its source.
        is_copy = target and state in _UNTRANSLATED_STATES and target.text() == source.text()
        if target and not (is_copy or self._is_empty(target)):
            edits = list(self._missing_segments(source, target))
        elif target:
            edits = [self._filling(target, self._passage(source))]
        else:
            yield self._new_target(source, version)
            edits, stateful = [], unit if version == 2 else None
        if stateful and (edits or not target):
            for name, value in _REVIEW[version].items():
                yield with_attribute(stateful.opening, name, value, stateful.start)
        yield from edits

    def _missing_segments(self, source: Element, target: Element) -> Iterator[Edit]:
        """Those of a unit that a tool has cut into sentences, and that are not yet translated."""
        sources = {one.attributes.get("mid"): one for one in source.descendants("mrk")}
        for one in target.descendants("mrk"):
            is_segment = one.attributes.get("mtype") == "seg"
            if (
                is_segment
                and self._is_empty(one)
                and (own := sources.get(one.attributes.get("mid")))
            ):
                yield self._filling(one, self._passage(own))

    def _new_target(self, source: Element, version: int) -> Edit:
        marks = dict(_REVIEW[1]) if version == 1 else {}
        marks |= (
            {"xml:lang": self._document.target_language.tag}
            if "xml:lang" in source.attributes
            else {}
        )
        name, passage = f"{source.prefix}target", self._passage(source)
        opening = f"<{name}" + "".join(f' {key}="{value}"' for key, value in marks.items())
        before = self._indentation(source)
        return Edit(
            source.end, source.end, lambda: f"{before}{opening}>{passage.written()}</{name}>"
        )

    def _filling(self, element: Element, passage: Passage) -> Edit:
        if not element.opening.endswith("/>"):
            return Edit(element.content_start, element.content_end, passage.written)
        closing = f"</{element.prefix}{element.name}>"
        return Edit(element.end - 2, element.end, lambda: f">{passage.written()}{closing}")

    def _note(self, unit: Element, passages: list[Passage]) -> Edit:
        prefix, children = unit.prefix, unit.children()
        attribute = "from" if unit.name == "trans-unit" else "category"
        opening, closing = f'<{prefix}note {attribute}="noisy-channel">', f"</{prefix}note>"
        if unit.name == "trans-unit":
            last = unit.children("source", "seg-source", "target", "note")[-1]
            place, opening = last.end, self._indentation(last) + opening
        elif others := list(unit.descendants("note")):
            place, opening = others[-1].end, self._indentation(others[-1]) + opening
        else:
            first = next(
                one for one in children if one.name in ("originalData", "segment", "ignorable")
            )
            place, opening = first.start, f"<{prefix}notes>{opening}"
            closing += f"</{prefix}notes>{self._indentation(first)}"

        def note() -> str:
            text = escape(" ".join(notes_on(passages)))
            return text and opening + text + closing

        return Edit(place, place, note)

    def _passage(self, source: Element) -> Passage:
        pieces = joined(self._pieces(source))
        for i, piece in enumerate(pieces):
            # A code that stands apart from the words around it stands for one itself.
            before = str(pieces[i - 1]) if i else " "
            after = "".join(map(str, pieces[i + 1 : i + 2]))
            is_apart = before[-1:] in ' („"“' and not after[:1].isalnum() and after[:1] != "<"
            if isinstance(piece, Tag) and piece.name == "placeholder" and is_apart:
                pieces[i] = Verbatim(piece.code)
        return self._document.add(Passage(pieces, escape, self._content(source)))

    def _pieces(self, parent: Element) -> Iterator[Piece]:
        """The text's own markup is looked for with a character in the place of each element."""
        content = list(self._inline(parent))
        text = "".join(one if isinstance(one, str) else _ELEMENT for one in content)
        text = text if self._keeps_spaces else _INDENTED_BREAK.sub(" ", text)
        elements = (one for one in content if not isinstance(one, str))

        def code(_: object) -> str:
            return "".join(escape(p) if isinstance(p, str) else p.code for p in next(elements, []))

        for piece in message_pieces(text, self._document.target_language, escape):
            if isinstance(piece, Item):
                yield replace(piece, code=re.sub(_ELEMENT, code, piece.code))
                continue
            first, *others = piece.split(_ELEMENT)
            yield first
            for other in others:
                yield from [*next(elements, []), other]

    def _inline(self, parent: Element) -> Iterator[str | list[Piece]]:
        """Text, and each element's pieces. XLIFF 2 can protect what lies between two markers."""
        start = parent.content_start
        for one in parent.content:
            if isinstance(one, str):
                yield "" if self._marker else one.replace(_ELEMENT, "")
            elif (
                self._marker is None
                and one.name == "sm"
                and one.attributes.get("translate") == "no"
            ):
                self._marker, start = one.attributes.get("id", "?"), one.start
            elif self._marker is None:
                yield self._element(one, parent)
            elif one.attributes.get("startRef") == self._marker:
                self._marker = None
                yield [Verbatim(self._source[start : one.end])]
        if self._marker:  # it goes on in the unit's next segment
            yield [Verbatim(self._source[start : parent.content_end])]

    def _element(self, element: Element, parent: Element) -> list[Piece]:
        own, whole = element.attributes, self._source[element.start : element.end]
        if own.get("mtype") == "protected" or own.get("translate") == "no":
            return [Verbatim(whole)]
        if element.name in _ENCLOSING and element.content:
            roles: tuple[Role, Role] = (
                ("break", "break") if own.get("mtype") == "seg" else ("opening", "closing")
            )
            codes = element.opening, self._source[element.content_end : element.end]
            opening, closing = map(partial(Tag, name=str(element.start)), codes, roles)
            return [opening, *self._pieces(element), closing]
        if own.get("ctype") == "lb" or own.get("subType") == "xlf:lb":
            return [Tag(whole, "break")]
        kind, _, name = own.get("id", "").partition("_")  # Angular has START_LINK and CLOSE_LINK
        if role := _ROLES.get(element.name) or _ROLES.get(kind if kind.isupper() else ""):
            name = own.get("rid") or own.get("startRef") or name.rstrip("_0123456789") or kind
            return [Tag(whole, role, f"{parent.start} {name}")]
        return [Tag(whole, name="placeholder" * (element.name in ("x", "ph")))]

    def _is_empty(self, target: Element) -> bool:
        return not (target.text().strip() or any(target.descendants("x", "ph")))

    def _content(self, element: Element) -> str:
        return self._source[element.content_start : element.content_end]

    def _indentation(self, element: Element) -> str:
        """The line break and the spaces before an element that starts its line."""
        found = re.search(
            r"\r?\n[ \t]*\Z", self._source[max(0, element.start - 200) : element.start]
        )
        return found[0] if found else ""
