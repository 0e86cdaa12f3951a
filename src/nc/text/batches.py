"""Grouping sentences of like length, and padding them into tensors."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from nc.devices import send


class Padded(NamedTuple):
    ids: Tensor  # [batch, length], padded on the right with EOS
    mask: Tensor  # [batch, length], true at real tokens

    def to(self, device: torch.device) -> "Padded":
        return Padded(send(self.ids, device), send(self.mask, device))

    def rows(self, index: Tensor | slice) -> "Padded":
        return Padded(self.ids[index], self.mask[index])


def pad(sequences: Sequence[Sequence[int]]) -> Padded:
    flat = np.fromiter(itertools.chain.from_iterable(sequences), np.int64)
    return pad_flat(flat, np.fromiter(map(len, sequences), np.int64))


def pad_flat(flat: np.ndarray, lengths: np.ndarray) -> Padded:
    """Pad sequences that are stored end to end."""
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.zeros(mask.shape, np.int64)
    ids[mask] = flat
    return Padded(torch.from_numpy(ids), torch.from_numpy(mask))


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
