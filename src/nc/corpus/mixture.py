"""Several prepared corpora as one training text, each with a weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nc.corpus.prepared import Corpus
from nc.storage.files import digest
from nc.text.batches import Ragged


class Weighted(NamedTuple):
    folder: Path
    weight: float = 1.0  # how often an epoch has each of its lines


@dataclass(frozen=True)
class Chained:
    """Rows that are numbered through several stores, which stay on disk."""

    stores: Sequence[Ragged]

    def __len__(self) -> int:
        return sum(map(len, self.stores))

    def lengths(self, rows: np.ndarray) -> np.ndarray:
        lengths = np.empty(len(rows), np.int64)
        for store, places, own in self._by_store(rows):
            lengths[places] = store.lengths(own)
        return lengths

    def take(self, rows: np.ndarray) -> Ragged:
        shares = self._by_store(rows)
        taken = Ragged.concatenate([store.take(own) for store, _, own in shares])
        return taken.take(np.concatenate([places for _, places, _ in shares]).argsort())

    def _by_store(self, rows: np.ndarray) -> list[tuple[Ragged, np.ndarray, np.ndarray]]:
        """Each store, where its rows are among `rows`, and their numbers in it."""
        found = []
        for store in self.stores:
            places = np.flatnonzero((rows >= 0) & (rows < len(store)))
            found.append((store, places, rows[places]))
            rows = rows - len(store)
        return found


class Mixture:
    """The corpora share their vocabularies. The first gives the validation text."""

    def __init__(self, parts: Sequence[Weighted]) -> None:
        self.corpora = [Corpus(folder) for folder, _ in parts]
        self.main, self.weights = self.corpora[0], [weight for _, weight in parts]

    @property
    def fingerprint(self) -> str:
        own = [corpus.summary.fingerprint for corpus in self.corpora]
        return digest((own, self.weights)) if own[1:] else own[0]

    def sentences(self, split: str, sides: Sequence[str]) -> list[Chained]:
        """The rows that have all of these sides."""
        corpora = self.corpora if split == "train" else [self.main]
        columns = []
        for corpus in corpora:
            stores = [corpus.sentences(split, side) for side in sides]
            # The target side goes on into monolingual text, which only an LM has a use for.
            size = min(map(len, stores))
            columns.append([Ragged(one.values, one.starts[: size + 1]) for one in stores])
        return list(map(Chained, zip(*columns, strict=True)))

    def epoch(self, sentences: Chained, generator: np.random.Generator) -> np.ndarray:
        """The training rows in a random order, each as often as its weight says."""
        rows, first = [], 0
        for size, weight in zip(map(len, sentences.stores), self.weights, strict=True):
            whole, rest = divmod(max(1, round(weight * size)), size)
            own = np.arange(first, first := first + size, dtype=np.uint32)
            rows += [own] * whole + ([generator.choice(own, rest, replace=False)] if rest else [])
        generator.shuffle(order := np.concatenate(rows))
        return order
