"""Teaching a model what real text has and a corpus seldom shows, by modifying some batches."""

import random
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from nc.corpus.mixture import Chained
from nc.protection.spelling import Spelling
from nc.text.batches import Ragged
from nc.text.vocabulary import UNK, Vocabulary
from nc.training.dictionary import Dictionary, Pair
from nc.training.modifiers import Modifiers

Kind = Literal[
    "names",
    "placeholders",
    "loans",
    "untranslated",
    "phrases",
    "lists",
    "joined",
    "brackets",
    "quotes",
    "all_caps",
    "lower_case",
]
# The share of batches that each of `Modifiers` gets.
RATES: dict[Kind, float] = {
    "names": 0.1,
    "placeholders": 0.02,
    "loans": 0.02,
    "untranslated": 0.01,
    "phrases": 0.03,
    "lists": 0.02,
    "joined": 0.05,
    "brackets": 0.02,
    "quotes": 0.01,
    "all_caps": 0.01,
    "lower_case": 0.02,
}
_OF_WHAT_IS_READ = {"loans", "untranslated", "lower_case"}
_OF_CAPITALS = {"all_caps", "lower_case"}
_NEW_NUMBERS = 0.5  # of the pairs that have one
_DICTIONARY_LINKS = 20_000_000


class Side(NamedTuple):
    vocabulary: Vocabulary
    sentences: Chained | Ragged

    def texts(self, rows: np.ndarray) -> list[str]:
        taken = self.sentences.take(rows)
        return [self.vocabulary.decode(taken[row]) for row in range(len(taken))]


def sample_to_align(first: Chained | Ragged, second: Chained | Ragged, links: int) -> np.ndarray:
    """Random rows, in which the tokens of one side have that many links with the other's."""
    size = min(len(first), len(second))
    rows = np.random.default_rng(0).choice(size, min(size, 500_000), replace=False)
    return rows[(first.lengths(rows) * second.lengths(rows)).cumsum() <= links]


class Augmenter:
    """`sides` are what a model reads, unless it is a language model, and what it predicts."""

    def __init__(self, sides: Sequence[Side], rates: Mapping[Kind, float]) -> None:
        self._sides = sides
        has_capitals = Spelling(sides[0].vocabulary).has_capitals
        useless = (set() if sides[1:] else _OF_WHAT_IS_READ) | (
            set() if has_capitals else _OF_CAPITALS
        )
        self._rates = {kind: rate for kind, rate in rates.items() if kind not in useless}

    def __call__(self, index: np.ndarray, seed: int) -> list[Ragged]:
        """Each side of a batch, which takes no more room than the one at `index` did."""
        generator = random.Random(seed)
        modifiers = Modifiers(self._dictionary, generator)
        batch = [side.sentences.take(index) for side in self._sides]
        shares = [*self._rates.values(), max(0, 1 - sum(self._rates.values()))]
        [kind] = generator.choices([*self._rates, None], shares)
        is_digit = np.isin(batch[0].values, self._sides[0].vocabulary.digits)
        counting = np.flatnonzero(Ragged(is_digit, batch[0].starts).sums()).tolist()
        redrawn = [row for row in counting if generator.random() < _NEW_NUMBERS]
        pairs = self._pairs(index if kind else index[redrawn])
        for row in redrawn if kind else range(len(pairs)):
            pairs[row] = modifiers.with_other_numbers(pairs[row])
        if not kind:
            kept = np.delete(np.arange(len(index)), redrawn)
            added = zip(batch, self._encoded(pairs), strict=True)
            return [Ragged.concatenate([old.take(kept), new]) for old, new in added]
        modified = self._encoded(list(getattr(modifiers, kind)(pairs)))
        return _within(modified, len(index) * _longer(batch).max()) if len(modified[0]) else batch

    @cached_property
    def _dictionary(self) -> Dictionary:
        sides = self._sides[0].sentences, self._sides[-1].sentences
        sample = sample_to_align(*sides, _DICTIONARY_LINKS)
        first, *second = (side.texts(sample) for side in self._sides)
        return Dictionary(first, second[0] if second else None)

    def _pairs(self, index: np.ndarray) -> list[Pair]:
        texts = [side.texts(index) for side in self._sides]
        return list(zip(texts[0], texts[-1], strict=True))

    def _encoded(self, pairs: Sequence[Pair]) -> list[Ragged]:
        """Without the pairs that a vocabulary can't spell."""
        columns = [[pair[place] for pair in pairs] for place in range(-len(self._sides), 0)]
        ids = [s.vocabulary.encode(texts) for s, texts in zip(self._sides, columns, strict=True)]
        rows = [row for row in zip(*ids, strict=True) if all(UNK not in one for one in row)]
        return [Ragged.of([row[place] for row in rows]) for place in range(len(ids))]


def _longer(batch: Sequence[Ragged]) -> np.ndarray:
    return np.max([side.lengths() for side in batch], 0)


def _within(batch: Sequence[Ragged], tokens: int) -> list[Ragged]:
    """Its first rows, as many as fit with their padding, and one at least."""
    sizes = np.maximum.accumulate(_longer(batch)) * np.arange(1, len(batch[0]) + 1)
    return [side.take(np.arange(max(1, (sizes <= tokens).sum()))) for side in batch]
