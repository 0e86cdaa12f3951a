"""A file's text, the passages in it, and the edits that splice their translations in."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nc import limits
from nc.documents.wrapping import rewrapped, unwrapped
from nc.errors import Error
from nc.selection.choice import Match
from nc.text.languages import Language
from nc.text.lines import clean
from nc.text.segment import Item, Piece, Segment

DOUBT = "Doubtful machine translation: check it against its source."


class Edit(NamedTuple):
    start: int
    end: int
    text: str | Callable[[], str]  # which is called once the passages are translated


def spliced(source: str, edits: Iterable[Edit]) -> str:
    pieces, position = [], 0
    for start, end, text in sorted(edits, key=lambda edit: edit[:2]):
        pieces += [source[position:start], text if isinstance(text, str) else text()]
        position = end
    return "".join([*pieces, source[position:]])


@dataclass(eq=False)
class Passage:
    """A paragraph, a cell or a message, and in time its translation."""

    pieces: Sequence[Piece]
    escape: Callable[[str], str] = str  # for its text
    raw: str | None = None  # as the file has it, which stays if the translation is the same
    inner: Mapping[Item, Sequence[Edit]] = field(default_factory=dict)  # of its items' code
    translation: Sequence[Piece] = ()
    is_doubtful: bool = False
    match: Match | None = None

    def __post_init__(self) -> None:
        """A reader may give the edits of all the items that it has seen."""
        items = (one for one in self.pieces if isinstance(one, Item))
        self.inner = {one: self.inner[one] for one in items if one in self.inner}

    @property
    def segment(self) -> Segment:
        return Segment(unwrapped(self.pieces), has_context=True)

    @property
    def is_unchanged(self) -> bool:
        sides = self.segment.pieces, self.translation
        same_codes = all(self.code(item) == item.code for item in self.inner)
        return _normal(sides[0]) == _normal(sides[1]) and same_codes

    def code(self, item: Item) -> str:
        return spliced(item.code, self.inner.get(item, ()))

    def written(self) -> str:
        if self.raw is not None and self.is_unchanged:
            return self.raw
        pieces = rewrapped(self.translation, self.pieces)
        return "".join(self.escape(p) if isinstance(p, str) else self.code(p) for p in pieces)


def notes_on(passages: Sequence[Passage]) -> list[str]:
    """What a reviewer should know of their translations, each on one line."""
    matches = dict.fromkeys(one.match for one in passages if one.match)
    found = [
        f"Translation memory, {one.similarity:.0%} match: {clean(one.source)}" for one in matches
    ]
    return [DOUBT] * any(one.is_doubtful for one in passages) + found


class Mark(NamedTuple):
    """What a file says of its own languages."""

    side: str  # source or target
    language: str
    where: str


@dataclass
class Document:
    """What a reader fills in. One that is made of several files has passages for all of them."""

    source_language: Language
    target_language: Language
    passages: list[Passage] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    def add(self, passage: Passage) -> Passage:
        texts = (len(one) if isinstance(one, str) else 1 for one in passage.pieces)
        if sum(texts) > limits.LINE_CHARACTERS:
            raise Error(f"a paragraph is over the limit of {limits.LINE_CHARACTERS:,} characters")
        self.passages.append(passage)
        return passage

    def edit(self, start: int, passage: Passage) -> Edit:
        """The edit that puts a passage's translation in its place."""
        return Edit(start, start + len(passage.raw or ""), self.add(passage).written)

    def is_source(self, name: str) -> bool:
        return Language.named(name).code == self.source_language.code != "und"

    def relabelled(self, start: int, name: str) -> list[Edit]:
        """The edit that makes a mark of the source language name the target."""
        is_stale = self.is_source(name) and self.target_language.is_known
        return [Edit(start, start + len(name), self.target_language.tag)] * is_stale


def joined(pieces: Iterable[Piece]) -> list[Piece]:
    """With one string for each run of text."""
    runs = itertools.groupby(filter(None, pieces), lambda piece: isinstance(piece, str))
    return [p for is_text, run in runs for p in (["".join(map(str, run))] if is_text else run)]


def _normal(pieces: Sequence[Piece]) -> list[object]:
    return [one.split() if isinstance(one, str) else one for one in joined(pieces)]
