"""Sentences that pass between models, as text or as ids. Each other form is made once, if asked."""

import threading
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nc.text.batches import Ragged
from nc.text.vocabulary import Vocabulary


class Tokeniser(Protocol):
    def encode(self, texts: Sequence[str]) -> list[list[int]]: ...


class Sentences:
    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = np.array(texts, dtype=object)  # None until a sentence is decoded
        self._ids: dict[Tokeniser, Ragged] = {}
        self._vocabulary: Vocabulary | None = None  # of sentences that began as ids
        self._lock = threading.Lock()

    @classmethod
    def of_ids(cls, ids: Ragged, vocabulary: Vocabulary) -> "Sentences":
        sentences = cls([])
        sentences._texts = np.empty(len(ids), dtype=object)
        sentences._ids, sentences._vocabulary = {vocabulary: ids}, vocabulary
        return sentences

    @classmethod
    def concatenate(cls, pieces: Sequence["Sentences"]) -> "Sentences":
        whole = cls([])
        whole._texts = np.concatenate([piece._texts for piece in pieces])
        whole._vocabulary = pieces[0]._vocabulary
        for tokeniser in set.intersection(*(set(piece._ids) for piece in pieces)):
            whole._ids[tokeniser] = Ragged.concatenate([one._ids[tokeniser] for one in pieces])
        return whole

    def __len__(self) -> int:
        return len(self._texts)

    def __getitem__(self, row: int) -> str:
        if self._texts[row] is None:
            assert self._vocabulary
            self._texts[row] = self._vocabulary.decode(self._ids[self._vocabulary][row])
        return self._texts[row]

    def texts(self) -> list[str]:
        return [self[row] for row in range(len(self))]

    def ids(self, tokeniser: Tokeniser) -> Ragged:
        with self._lock:
            if tokeniser not in self._ids:
                self._ids[tokeniser] = Ragged.of(tokeniser.encode(self.texts()))
            return self._ids[tokeniser]

    def take(self, rows: np.ndarray) -> "Sentences":
        taken = Sentences([])
        taken._texts, taken._vocabulary = self._texts[rows], self._vocabulary
        with self._lock:
            taken._ids = {tokeniser: ids.take(rows) for tokeniser, ids in self._ids.items()}
        return taken


class Pairs(NamedTuple):
    """Target i translates source `owners[i]`."""

    sources: Sentences
    targets: Sentences
    owners: np.ndarray

    @classmethod
    def of(cls, sources: Sequence[str], targets: Sequence[str]) -> "Pairs":
        return cls(Sentences(sources), Sentences(targets), np.arange(len(sources)))

    def take(self, rows: np.ndarray) -> "Pairs":
        return Pairs(self.sources, self.targets.take(rows), self.owners[rows])

    def source_ids(self, tokeniser: Tokeniser) -> Ragged:
        """A row for each pair."""
        return self.sources.ids(tokeniser).take(self.owners)
