"""Searching so that every span comes through: as the model likes if it can, and else by force."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import regex

from nc import limits
from nc.decoding.searcher import Searches
from nc.errors import Error
from nc.models.model import Model
from nc.protection.alignment import Translations
from nc.protection.checking import Checker
from nc.protection.layout import Layout, Part, Placement, Slot
from nc.protection.notation import Notation
from nc.protection.placeholders import Placeholder, Placeholders
from nc.protection.restoring import continued, restored
from nc.protection.retries import Retries
from nc.protection.skeleton import Span
from nc.protection.spelling import Spelling
from nc.protection.splitter import Splitter
from nc.search.constraints import LexicalConstraint
from nc.selection.choice import Match
from nc.selection.nbest import NBest
from nc.text.languages import Language
from nc.text.segment import Piece
from nc.text.sentences import Sentences
from nc.text.splitting import UsualLength
from nc.text.vocabulary import UNK

_MOST_LEGIBLE = 3  # codes in a part that is first tried as it is
_NEAR_THE_TOP = 5  # a hypothesis that is further down has its spans right by luck


class Reading(NamedTuple):
    """How the models got a part."""

    part: Part  # in which a span's source and target are its placeholder's, if it has one
    original: Part
    placeholders: Sequence[Placeholder] = ()

    @classmethod
    def with_placeholders(cls, part: Part, chosen: Sequence[Placeholder]) -> "Reading":
        # Unlike a term, its placeholder has to come out in the very same case.
        kinds = ("name" if span.kind == "term" else span.kind for span in part.spans)
        spans = (
            Span(k, one.source, one.target, True) for k, one in zip(kinds, chosen, strict=True)
        )
        return cls(part._replace(spans=tuple(spans)), part, chosen)


class Protector:
    """All that protection has to know of a direct model."""

    def __init__(self, model: Model, source: Language, target: Language, usual: UsualLength):
        assert model.source
        sides = Notation(source), Notation(target)
        spelling, written = (
            Spelling(model.source, source, model.signs),
            Spelling(model.target, target),
        )
        self.model, self.checker = model, Checker(*sides, model.placeholders)
        self.translations = Translations(model)
        self.placeholders = Placeholders(model, spelling, self.checker, self.translations)
        self.retries = Retries(spelling, written, self.translations, self.placeholders.capacity)
        self.splitter = Splitter(*sides, spelling, usual, self.placeholders.capacity)
        suspects = [*model.target.digits, *(one.token for one in self.placeholders.taught)]
        self._is_suspect = np.isin(np.arange(len(model.target)), suspects)

    def search_freely(self, parts: Sequence[Part], searcher: Searches) -> NBest:
        """What the model says of each part as it is written."""
        starts = [LexicalConstraint(self._prefix(p.prefix)) if p.prefix else None for p in parts]
        return searcher.search(_sources(parts), starts, [part.draw for part in parts])

    def search(self, parts: Sequence[Part], searcher: Searches) -> tuple[NBest, list[Reading]]:
        """A list for each part, of hypotheses that have all its spans."""
        readings: dict[int, Reading] = {}
        lists = []  # each with the numbers of the parts that it was searched for
        for read in (_as_it_is, _with_terms_written_in):
            given = {i: read(part) for i, part in enumerate(parts) if i not in readings}
            if tried := {i: part for i, part in given.items() if part}:
                free = self.search_freely(list(tried.values()), searcher)
                is_right = _is_right(self.checked(free, [parts[i] for i in tried]))
                owners, numbers = free.pairs.owners, np.array(list(tried))
                is_done = np.bincount(owners, is_right & (free.indices < _NEAR_THE_TOP)) > 0
                lists.append((free.take(np.flatnonzero(is_right & is_done[owners])), numbers))
                readings |= {i: Reading(tried[i], parts[i]) for i in numbers[is_done].tolist()}
        if len(lists) == 1 and len(readings) == len(parts):
            return lists[0][0], list(readings.values())
        failed = [i for i in range(len(parts)) if i not in readings]
        for i in failed:
            readings[i] = Reading.with_placeholders(parts[i], self.placeholders.choose(parts[i]))
        forced = self._search_by_force([readings[i] for i in failed], searcher)
        lists.append((forced, np.array(failed)))
        ordered = [readings[i] for i in range(len(parts))]
        sources = _sources([one.part for one in ordered])
        return NBest.concatenate([one.of(sources, numbers) for one, numbers in lists]), ordered

    def placed(self, reading: Reading, text: str) -> Placement:
        """For a translation of the reading that no search has checked."""
        if not reading.placeholders:
            return self.checker.check(reading.original, text)
        fault = self.checker.check(reading.part, text).fault
        filled = self.placeholders.filled(reading.original, reading.placeholders, text)
        return filled._replace(fault=fault or filled.fault)

    def restored(self, slot: Slot, nbest: NBest, row: int) -> str:
        """That hypothesis as the translation of the slot."""
        placement = nbest.placements[row] or Placement(nbest.pairs.targets[row])
        if slot.starts_small and not slot.is_all_caps:
            placement = continued(placement, slot.part.source, self.retries.target)
        return restored(slot, placement, self.model)

    def checked(self, nbest: NBest, parts: Sequence[Part]) -> NBest:
        """With a placement for each hypothesis that has anything to check."""
        ids, owners = nbest.pairs.targets.ids(self.model.target), nbest.pairs.owners
        is_suspect = replace(ids, values=self._is_suspect[ids.values]).sums() > 0
        is_asked = np.array([bool(p.spans) or self.checker.is_counting(p) for p in parts], bool)
        for row in np.flatnonzero(is_suspect | is_asked[owners]).tolist():
            nbest.placements[row] = self.checker.check(parts[owners[row]], nbest.pairs.targets[row])
        return nbest

    def _search_by_force(self, readings: Sequence[Reading], searcher: Searches) -> NBest:
        parts = [one.part for one in readings]
        constraints = [self._constraint(one.original, one.placeholders) for one in readings]
        nbest = searcher.search(_sources(parts), constraints, [part.draw for part in parts])
        owners = nbest.pairs.owners
        for row, (_, part, chosen) in enumerate(readings[i] for i in owners):
            nbest.placements[row] = self.placeholders.filled(part, chosen, nbest.pairs.targets[row])
        has_right = np.bincount(owners, is_right := _is_right(nbest)) > 0
        return nbest.take(np.flatnonzero(is_right | ~has_right[owners]))

    def _constraint(self, part: Part, chosen: Sequence[Placeholder]) -> LexicalConstraint:
        prefix, vocabulary = part.prefix, self.model.target
        for span, one in zip(part.spans, chosen, strict=True):
            given = "|".join(map(regex.escape, (span.target, span.source)))
            prefix = prefix and regex.sub(rf"(?<!\w)(?:{given})(?!\w)", one.target, prefix, count=1)
        words = self.checker.unfounded_words(part)
        spelled = vocabulary.encode([*words, *(word.capitalize() for word in words)])
        whole = (ids[-2] for ids in spelled if len(ids) == 2 + bool(vocabulary.tag))
        required = [one.token for one in chosen]
        unused = (one for one in self.placeholders.taught if one.source not in "".join(part.texts))
        barred = [*vocabulary.digits, *(one.token for one in unused)]
        return LexicalConstraint(self._prefix(prefix), required, [*barred, *whole])

    def _prefix(self, text: str) -> list[int]:
        ids = self.model.target.encode([text])[0][:-1] if text else []
        if UNK in ids or len(ids) > limits.PART_TOKENS:
            raise Error(f"the prefix {text[:60]!r} is too long or foreign for the model")
        return ids


def _is_right(nbest: NBest) -> np.ndarray:
    return np.array([not (one and one.fault) for one in nbest.placements], bool)


def _sources(parts: Sequence[Part]) -> Sentences:
    return Sentences([part.source + part.added_stop for part in parts])


def _as_it_is(part: Part) -> Part | None:
    """Unless there is no hope that its spans come out right."""
    codes = sum(span.kind != "term" and not span.is_quantity for span in part.spans)
    return part if all(span.is_legible for span in part.spans) and codes <= _MOST_LEGIBLE else None


def _with_terms_written_in(part: Part) -> Part | None:
    """A model tends to copy a word of the target language, and to put it where it belongs."""
    spans = (one._replace(source=one.target) if one.kind == "term" else one for one in part.spans)
    read = part._replace(spans=tuple(spans))
    return _as_it_is(read) if read != part else None


class ProtectedLine(NamedTuple):
    parts: Sequence[int]
    layout: Layout
    escape: Callable[[str], str]
    protector: Protector
    match: Match | None = None
    stored: list[Piece] | None = None  # a memory's translation of all of it

    def pieces(self, nbest: NBest, rows: Sequence[int]) -> list[Piece]:
        if self.stored is not None:
            return self.stored
        left = iter(rows)
        text = "".join(
            self.protector.restored(piece, nbest, next(left)) if isinstance(piece, Slot) else piece
            for piece in self.layout.pieces
        )
        return self.layout.skeleton.written(text, self.escape)

    def of_slot(self, slot: Slot, nbest: NBest, row: int) -> str:
        """One part's translation, as the whole line has it."""
        text = self.protector.restored(slot, nbest, row)
        return "".join(map(str, self.layout.skeleton.written(text, self.escape)))
