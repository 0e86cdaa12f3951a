"""Giving a stored translation the numbers, placeholders and tags of a text with the same words."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from nc.memory.units import Unit
from nc.protection.layout import Part
from nc.protection.notation import name_key
from nc.protection.skeleton import KEY, TAG, Skeleton, Span
from nc.protection.splitter import Splitter
from nc.text.segment import Item, Segment, Tag

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_PLURAL_FORMS = ("zero", "one", "two", "few", "many")  # beside the usual one
_GAP = "\ufffc"


class Placeable(NamedTuple):
    """What a translation carries over."""

    source: str
    target: str  # which is an item's code
    written: str  # the same in the terms of its own skeleton
    kind: object  # one can take the place of another of its kind
    is_item: bool = False  # which has to come out just once
    is_tag: bool = False


class Template(NamedTuple):
    text: str  # with a gap for each
    placeables: Sequence[Placeable]


class Repairer:
    def __init__(self, splitter: Splitter, read: Callable[[str], Segment]) -> None:
        """`read` finds the markup in a unit."""
        self._splitter, self._read = splitter, read
        self._stored = lru_cache(1024)(self._template_of_stored)

    def of_segment(self, skeleton: Skeleton) -> Template:
        return self._template(self._splitter.with_spans(skeleton), skeleton)

    def of_part(self, part: Part) -> Template:
        part = part.without([span for span in part.spans if span.kind == "term"])
        spans = (
            Placeable(one.source, one.target, one.target, self._kind(one)) for one in part.spans
        )
        return Template(_GAP.join(part.texts), list(spans))

    def repaired(
        self, units: Iterable[Unit], wanted: Template, is_part: bool
    ) -> tuple[Unit, str] | None:
        """The first unit that fits, and its translation. A part has lost its tags."""
        for unit in units:
            # A document's reader has joined the lines that were only wrapped.
            flat = Unit(*(" ".join(side.split()) for side in unit))
            for one in dict.fromkeys([unit, flat]):
                stored = self._stored(one.source, is_part)
                if stored.text == wanted.text and (
                    text := self._filled(one, stored, wanted, is_part)
                ):
                    return unit, text
        return None

    def _filled(self, unit: Unit, stored: Template, wanted: Template, is_part: bool) -> str | None:
        kept = [i for i, one in enumerate(stored.placeables) if not (is_part and one.is_tag)]
        new = dict(zip(kept, wanted.placeables, strict=True))
        left = dict(enumerate(stored.placeables))
        if not all(self._may_replace(left[i], one, unit.target) for i, one in new.items()):
            return None
        # Of two equal numbers, nothing says which is which in the translation.
        changes = {(left[i].source, one.source) for i, one in new.items() if not one.is_item}
        if len(changes) > len(dict(changes)):
            return None

        changed = {i for i, old in left.items() if i not in new or new[i].source != old.source}
        moved = changed | {i for i, one in new.items() if one.is_item}
        outdated = {spelling for i in changed for spelling in left[i][:2]}

        def replaced(code: str, is_item: bool) -> str | None:
            """What takes the place of the first placeable that is spelled so."""
            i = next((i for i, old in left.items() if code in old[:2]), None)
            if i is None:  # the translation has it once more than the source, or a tag of its own
                return None if code in outdated or (is_item and code[0] == "<") else code
            old = left.pop(i)
            if i not in new or i not in moved:
                return code * (i in new)
            # Where the translator kept the source's spelling, so do we.
            return new[i].written if code == old.target or new[i].is_item else new[i].source

        spellings = sorted({one for old in left.values() for one in old[:2] if one}, key=len)[::-1]
        pattern = re.compile(f"({'|'.join(map(_whole, spellings)) or '(?!)'})")
        pieces: list[str | None] = []
        for piece in self._read(unit.target).pieces:
            if isinstance(piece, Item):
                pieces.append(replaced(piece.code, True))
            else:
                parts = enumerate(pattern.split(piece))
                pieces += [replaced(part, False) if i % 2 else part for i, part in parts]
        is_lost = None in pieces or not moved.isdisjoint(left)
        return None if is_lost else "".join(filter(None, pieces)).strip()

    def _may_replace(self, old: Placeable, new: Placeable, translation: str) -> bool:
        """Unless the translation's words depend on which it is."""
        if old.target == new.target:
            return True
        if "time" in (old.kind, new.kind):  # "8:30 AM" can't become "18:30 AM"
            words = map(name_key, translation.split())
            return old.kind == new.kind and self._splitter.target.periods.keys().isdisjoint(words)
        if {old.kind, new.kind} <= {None, *_PLURAL_FORMS}:  # "Page 1 of 5" counts nothing
            counted = _whole(old.target) + r"[\s-]*[^\W\d]{3}"
            return old.kind == new.kind or not re.search(counted, translation)
        return old.kind == new.kind

    def _template_of_stored(self, source: str, is_part: bool) -> Template:
        skeleton = Skeleton(self._read(source).pieces)
        template = self._template(text := self._splitter.with_spans(skeleton), skeleton)
        if not is_part:
            return template
        readable = self._splitter.spelling.readable(" ".join(TAG.sub("", text).split()))
        return template._replace(text=KEY.sub(_GAP, readable))

    def _template(self, text: str, skeleton: Skeleton) -> Template:
        def placeable(key: str) -> Placeable:
            pieces = skeleton.pieces(key)
            target, is_item = "".join(map(str, pieces)), any(isinstance(p, Item) for p in pieces)
            if span := skeleton.spans.get(key):
                source = span.source if span.is_quantity else target
                return Placeable(source, target, key, self._kind(span), is_item)
            return Placeable(target, target, key, self._kind(skeleton.tags[key]), is_item, True)

        return Template(
            KEY.sub(_GAP, " ".join(text.split())), list(map(placeable, KEY.findall(text)))
        )

    def _kind(self, one: Span | Tag) -> object:
        """The words around a number depend on its plural form and on its unit."""
        if isinstance(one, Tag):
            return None if one.role == "alone" else one.role
        if one.kind in ("ordinal", "time", "and"):
            return one.kind
        number, locale = _NUMBER.search(one.example or one.target), self._splitter.target.locale
        if not (number and (one.is_quantity or one.example)):
            return None
        count = int(number[0][-9:]) if number[0].isdecimal() else 10
        form = locale.plural_form(count) if locale else "one" if count == 1 else "other"
        return None if form == "other" else form


def _whole(spelling: str) -> str:
    """A pattern that doesn't find it inside a longer word or number."""
    before = r"(?<![0-9A-Za-z])(?<!\d[.,])" * spelling[0].isalnum()
    return before + re.escape(spelling) + r"(?![0-9A-Za-z]|[.,]\d)" * spelling[-1].isalnum()
