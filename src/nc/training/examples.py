"""Corpora as one role sees it, in seeded batches that hold four bytes a sentence in memory."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nc.corpus.mixture import Mixture
from nc.models.config import Role
from nc.text.batches import Padded, Ragged, by_length
from nc.text.vocabulary import EOS
from nc.training.augmenting import Augmenter, Kind, Side

_WINDOW = 1 << 18  # sentences sorted by length together

# What each role reads and predicts.
SIDES: dict[Role, tuple[str | None, str]] = {
    "direct": ("source", "target"),
    "r2l": ("source", "target"),
    "channel": ("target", "source"),
    "lm": (None, "target"),
}


class Batch(NamedTuple):
    source: Padded | None
    target: Tensor  # [B, T]
    real: Tensor  # where the flattened target is not padding


class Position(NamedTuple):
    epoch: int = 0
    batches: int = 0  # already taken from it


class Examples:
    def __init__(
        self, mixture: Mixture, split: str, role: Role, rates: Mapping[Kind, float] | None = None
    ) -> None:
        """Batches are augmented if there are `rates`."""
        names = list(filter(None, SIDES[role]))
        columns = mixture.sentences(split, names)
        self.read, self.predicted = columns[0] if columns[1:] else None, columns[-1]
        self._mixture, self._backwards, self.size = mixture, role == "r2l", len(self.predicted)
        self._sides = list(map(Side, map(mixture.main.vocabulary, names), columns))
        self._augmenter = None if rates is None else Augmenter(self._sides, rates)

    def in_order(self, tokens: int) -> Iterator[np.ndarray]:
        return self._batches(np.arange(self.size), tokens)

    def batches_an_epoch(self, tokens: int) -> int:
        return sum(1 for _ in self._epoch(tokens, np.random.default_rng(0)))

    def shuffled(
        self, tokens: int, seed: int, start: Position
    ) -> Iterator[tuple[np.ndarray, Position]]:
        """Batches without end, each with the position that follows it."""
        for epoch in itertools.count(start.epoch):
            batches = enumerate(self._epoch(tokens, np.random.default_rng([seed, epoch])), 1)
            skipped = start.batches if epoch == start.epoch else 0
            for taken, index in itertools.islice(batches, skipped, None):
                yield index, Position(epoch, taken)

    def sides(self, index: np.ndarray, step: int = 0) -> list[Ragged]:
        """Each side of a whole batch, augmented in the same way on every rank."""
        if self._augmenter:
            return self._augmenter(index, step << 32 | int(index[0]))
        return [side.sentences.take(index) for side in self._sides]

    def batch(
        self,
        sides: list[Ragged],
        device: torch.device,
        prefix_share: float = 0.0,
        rows: np.ndarray | None = None,
    ) -> Batch:
        """`prefix_share` of what the model reads is cut short, as online search shows it."""
        rows = np.arange(len(sides[0])) if rows is None else rows
        source = sides[0].padded(rows) if self.read else None
        target = sides[-1].padded(rows, self._backwards)
        if source and prefix_share:
            lengths = source.mask.sum(1, keepdim=True)
            shorter = (torch.rand(lengths.shape) * lengths).long().clamp(min=1) + 1
            lengths = shorter.where(torch.rand(lengths.shape) < prefix_share, lengths)
            positions = torch.arange(source.ids.shape[1])
            source = Padded(
                source.ids.masked_fill(positions >= lengths - 1, EOS), positions < lengths
            )
        real = torch.from_numpy(np.flatnonzero(target.mask.numpy()))
        ids, real = (tensor.to(device, non_blocking=True) for tensor in (target.ids, real))
        return Batch(source and source.to(device), ids, real)

    def _epoch(self, tokens: int, generator: np.random.Generator) -> Iterator[np.ndarray]:
        order = self._mixture.epoch(self.predicted, generator)
        for window in np.array_split(order, -(-len(order) // _WINDOW)):
            batches = list(self._batches(window.astype(np.int64), tokens))
            yield from (batches[i] for i in generator.permutation(len(batches)))

    def _batches(self, index: np.ndarray, tokens: int) -> Iterator[np.ndarray]:
        predicted = self.predicted.lengths(index)
        read = self.read.lengths(index) if self.read else predicted
        return (index[b] for b in by_length(np.maximum(read, predicted), tokens, predicted - read))
