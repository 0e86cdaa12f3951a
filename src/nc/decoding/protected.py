"""Searching so that every span comes through: as the model likes if it can, and else by force."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import regex

from nc import limits
from nc.decoding.searcher import Searcher
from nc.errors import Error
from nc.models.model import Model
from nc.protection.checking import Checker
from nc.protection.layout import Layout, Part, Placement, Slot
from nc.protection.notation import Notation
from nc.protection.placeholders import Placeholder, Placeholders
from nc.protection.restoring import restored
from nc.protection.spelling import Spelling
from nc.protection.splitter import Splitter
from nc.search.constraints import LexicalConstraint
from nc.selection.nbest import NBest
from nc.text.languages import Language
from nc.text.segment import Piece
from nc.text.sentences import Sentences
from nc.text.splitting import UsualLength
from nc.text.vocabulary import UNK

_MOST_LEGIBLE = 3  # codes in a part that is first tried as it is
_NEAR_THE_TOP = 5  # a hypothesis that is further down has its spans right by luck


class Protector:
    """All that protection has to know of a direct model."""

    def __init__(self, model: Model, source: Language, target: Language, usual: UsualLength):
        assert model.source
        sides, spelling = (Notation(source), Notation(target)), Spelling(model.source, source)
        self.model, self.checker = model, Checker(*sides)
        self.placeholders = Placeholders(model, spelling, self.checker)
        self.splitter = Splitter(*sides, spelling, usual, self.placeholders.capacity)
        self._is_digit = np.isin(np.arange(len(model.target)), model.target.digits)

    def search_freely(self, parts: Sequence[Part], searcher: Searcher) -> NBest:
        """What the model says of each part as it is written."""
        sources = Sentences([part.source + part.added_stop for part in parts])
        starts = [LexicalConstraint(self._prefix(p.prefix)) if p.prefix else None for p in parts]
        return searcher.search(sources, starts, [part.draw for part in parts])

    def search(self, parts: Sequence[Part], searcher: Searcher) -> NBest:
        """A list for each part, of hypotheses that have all its spans."""
        tried = [i for i, part in enumerate(parts) if _may_come_out_right(part)]
        own = [parts[i] for i in tried]
        free = self.checked(self.search_freely(own, searcher), own)
        is_right, owners = _is_right(free), free.pairs.owners
        is_done = np.bincount(owners, is_right & (free.indices < _NEAR_THE_TOP), len(own)) > 0
        free, done = free.take(np.flatnonzero(is_right & is_done[owners])), np.flatnonzero(is_done)
        if len(done) == len(parts):
            return free
        failed = sorted(set(range(len(parts))) - {tried[i] for i in done})
        forced = self._search_by_force([parts[i] for i in failed], searcher)
        sources = Sentences.concatenate([free.pairs.sources.take(done), forced.pairs.sources])
        sources = sources.take(np.argsort([*(tried[i] for i in done), *failed]))
        return NBest.concatenate([free.of(sources, tried), forced.of(sources, failed)])

    def checked(self, nbest: NBest, parts: Sequence[Part]) -> NBest:
        """With a placement for each hypothesis that has a digit, a span or a number to check."""
        ids, owners = nbest.pairs.targets.ids(self.model.target), nbest.pairs.owners
        has_digits = replace(ids, values=self._is_digit[ids.values]).sums() > 0
        is_asked = np.array([bool(p.spans) or self.checker.is_counting(p) for p in parts], bool)
        for row in np.flatnonzero(has_digits | is_asked[owners]).tolist():
            nbest.placements[row] = self.checker.check(parts[owners[row]], nbest.pairs.targets[row])
        return nbest

    def _search_by_force(self, parts: Sequence[Part], searcher: Searcher) -> NBest:
        chosen = list(map(self.placeholders.choose, parts))
        texts = [
            p.with_words([o.source for o in own]) for p, own in zip(parts, chosen, strict=True)
        ]
        sources = Sentences(
            [text + p.added_stop for p, (text, _) in zip(parts, texts, strict=True)]
        )
        constraints = list(map(self._constraint, parts, chosen))
        nbest = searcher.search(sources, constraints, [part.draw for part in parts])
        owners, fill = nbest.pairs.owners, self.placeholders.filled
        for row, i in enumerate(owners.tolist()):
            nbest.placements[row] = fill(parts[i], chosen[i], nbest.pairs.targets[row])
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
        return LexicalConstraint(self._prefix(prefix), required, [*vocabulary.digits, *whole])

    def _prefix(self, text: str) -> list[int]:
        ids = self.model.target.encode([text])[0][:-1] if text else []
        if UNK in ids or len(ids) > limits.PART_TOKENS:
            raise Error(f"the prefix {text[:60]!r} is too long or foreign for the model")
        return ids


def _is_right(nbest: NBest) -> np.ndarray:
    return np.array([not (one and one.fault) for one in nbest.placements], bool)


def _may_come_out_right(part: Part) -> bool:
    codes = sum(span.kind != "term" and not span.is_quantity for span in part.spans)
    return all(span.is_legible for span in part.spans) and codes <= _MOST_LEGIBLE


class ProtectedLine(NamedTuple):
    parts: Sequence[int]
    layout: Layout
    escape: Callable[[str], str]
    model: Model

    def pieces(self, nbest: NBest, rows: Sequence[int]) -> list[Piece]:
        placements = (nbest.placements[row] or Placement(nbest.pairs.targets[row]) for row in rows)
        text = "".join(
            restored(piece, next(placements), self.model) if isinstance(piece, Slot) else piece
            for piece in self.layout.pieces
        )
        found = self.layout.skeleton.pieces(text)
        return [self.escape(piece) if isinstance(piece, str) else piece for piece in found]
