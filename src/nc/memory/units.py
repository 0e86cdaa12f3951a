"""A translation memory's units, indexed."""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from nc.errors import Error
from nc.memory.index import KeyIndex, NearIndex
from nc.memory.lexicon import WordLinks
from nc.text.lines import clean

_TAG = re.compile(r"</?[A-Za-z][^<>]{0,500}>")
# Wider than any rule for placeholders and numbers: it only has to put a unit among the suspects.
_CODE_OR_SIGN = re.compile(r"(?<![!-~])[!-~]*?[\d%${}_\\/@=#][!-~]*|[\W\d_]")
_SAME_WORDS = 20  # the latest such units are tried


class Unit(NamedTuple):
    source: str
    target: str


class Memory:
    """Pairs of a source and its translation. Where they disagree, the latest counts."""

    def __init__(self, units: Iterable[tuple[str, str]], earlier: "Memory | None" = None) -> None:
        """An `earlier` memory's units come before these, and are not indexed again."""
        self._earlier = earlier
        self._sources: list[str] = []
        self._targets: list[str] = []
        for unit in units:
            if isinstance(unit, str) or len(unit) != 2 or not all(isinstance(s, str) for s in unit):
                raise Error(f"`memory=` takes files, or pairs of texts, and not {unit!r:.60}")
            if unit[0].strip() and unit[1].strip():
                self._sources.append(unit[0])
                self._targets.append(unit[1])
        self._exact = KeyIndex(self._sources, clean)
        self._worded = KeyIndex(self._sources, _letters)
        self._near = NearIndex(self._sources, _compared)
        is_minor = earlier and len(earlier) > len(self._sources)
        self.links: WordLinks = (
            earlier.links
            if earlier and is_minor
            else WordLinks(self._sources, self._targets, untagged)
        )

    def __len__(self) -> int:
        return len(self._sources) + len(self._earlier or ())

    def __iter__(self) -> Iterator[Unit]:
        yield from self._earlier or ()
        yield from map(Unit, self._sources, self._targets)

    def exact(self, source: str) -> Unit | None:
        """The unit that differs from it in nothing but spaces."""
        own = next(map(self._unit, self._exact.rows(source)), None)
        return own or (self._earlier.exact(source) if self._earlier else None)

    def with_words_of(self, source: str) -> Iterator[Unit]:
        """Those that may differ from it in numbers, placeholders and tags only, latest first."""
        yield from map(self._unit, itertools.islice(self._worded.rows(source), _SAME_WORDS))
        yield from self._earlier.with_words_of(source) if self._earlier else ()

    def nearest(self, source: str, least: float, near: float) -> Iterator[tuple[Unit, float]]:
        """With a similarity of at least `least`, best first, provided that the best has `near`.

        A unit that a later one corrects is left out.
        """
        found = sorted(dict(self._similar(source, least)).items(), key=lambda one: -one[1])
        for unit, similarity in found if found and found[0][1] >= near else ():
            if self.exact(unit.source) == unit:
                yield unit, similarity

    def _similar(self, source: str, least: float) -> Iterator[tuple[Unit, float]]:
        yield from ((self._unit(row), own) for row, own in self._near.nearest(source, least))
        yield from self._earlier._similar(source, least) if self._earlier else ()

    def _unit(self, row: int) -> Unit:
        return Unit(self._sources[row], self._targets[row])


def untagged(text: str) -> str:
    return _TAG.sub("", text) if "<" in text else text


def _letters(text: str) -> str:
    return _CODE_OR_SIGN.sub("", untagged(text))


def _compared(text: str) -> str:
    return untagged(text).lower().removesuffix(".")  # which a model may have been given
