"""Sentences of ids: stored end to end, grouped by length, and padded into tensors."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor


class Padded(NamedTuple):
    ids: Tensor  # [batch, length], padded on the right with EOS
    mask: Tensor  # [batch, length], true at real tokens

    def to(self, device: torch.device) -> "Padded":
        return Padded(*(tensor.to(device, non_blocking=True) for tensor in self))

    def rows(self, index: Tensor | slice) -> "Padded":
        return Padded(self.ids[index], self.mask[index])


class Forest(NamedTuple):
    """A batch of prefix trees. A decoder reads their nodes and predicts their edges."""

    tokens: Tensor  # [B, N], in preorder
    depths: Tensor  # [B, N]
    last_descendants: Tensor  # [B, N]
    edge_nodes: Tensor  # [R], into the flattened nodes
    edge_tokens: Tensor  # [R]

    def to(self, device: torch.device) -> "Forest":
        return Forest(*(tensor.to(device, non_blocking=True) for tensor in self))

    def under(self, token: int) -> "Forest":
        """With a new root above each tree's."""
        size = self.tokens.shape[1]
        return Forest(
            F.pad(self.tokens, (1, 0), value=token),
            F.pad(self.depths + 1, (1, 0)),
            F.pad(self.last_descendants + 1, (1, 0), value=size),
            self.edge_nodes + self.edge_nodes // size + 1,
            self.edge_tokens,
        )


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths, end to end."""

    values: np.ndarray
    starts: np.ndarray  # of each row, and then the total

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Ragged":
        values = np.fromiter(itertools.chain.from_iterable(rows), np.int64)
        return cls.cut(values, np.fromiter(map(len, rows), np.int64))

    @classmethod
    def cut(cls, values: np.ndarray, lengths: np.ndarray) -> "Ragged":
        lengths.cumsum(out=(starts := np.zeros(len(lengths) + 1, np.int64))[1:])
        return cls(values, starts)

    @classmethod
    def concatenate(cls, pieces: Sequence["Ragged"]) -> "Ragged":
        lengths = np.concatenate([piece.lengths() for piece in pieces])
        return cls.cut(np.concatenate([piece.values for piece in pieces]), lengths)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def __getitem__(self, row: int) -> list:
        return self.values[self.starts[row] : self.starts[row + 1]].tolist()

    def lengths(self, rows: np.ndarray | None = None) -> np.ndarray:
        starts, ends = self.starts[:-1], self.starts[1:]
        return ends - starts if rows is None else ends[rows] - starts[rows]

    def sums(self) -> np.ndarray:
        return np.bincount(np.arange(len(self)).repeat(self.lengths()), self.values, len(self))

    def minima(self) -> np.ndarray:
        """Of rows that are not empty."""
        return np.minimum.reduceat(self.values, self.starts[:-1])

    def places(self, rows: np.ndarray, backwards: bool = False) -> np.ndarray:
        """Where the rows lie in `values`. Read `backwards`, a row still ends with its EOS."""
        lengths = self.lengths(rows)
        offset = np.arange(lengths.sum()) - (lengths.cumsum() - lengths).repeat(lengths)
        if backwards:
            last = (lengths - 1).repeat(lengths)
            offset = np.where(offset == last, last, last - 1 - offset)
        return self.starts[rows].repeat(lengths) + offset

    def take(self, rows: np.ndarray, backwards: bool = False) -> "Ragged":
        return Ragged.cut(self.values[self.places(rows, backwards)], self.lengths(rows))

    def padded(self, rows: np.ndarray, backwards: bool = False) -> Padded:
        lengths = self.lengths(rows)
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = self.values[self.places(rows, backwards)]
        return Padded(torch.from_numpy(ids), torch.from_numpy(mask))


def pad(sequences: Sequence[Sequence[int]]) -> Padded:
    return Ragged.of(sequences).padded(np.arange(len(sequences)))


def by_length(
    lengths: Sequence[int] | np.ndarray, tokens: int, tie_break: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """Indices of batches of at most `tokens` with padding, or of one sentence. Longest first."""
    lengths = np.asarray(lengths, np.int64)
    order = np.lexsort([-lengths] if tie_break is None else [tie_break, -lengths])
    start = 0
    while start < len(order):
        size = max(1, tokens // int(lengths[order[start]]))
        yield order[start : start + size]
        start += size
