"""Drawing each token from the model in place of searching."""

import zlib
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from nc.search.constraints import NEVER


class Sampler:
    """Follows one beam. A sentence's draws depend on its text and the seed, not on its batch."""

    def __init__(self, texts: Sequence[str], seed: int, steps: int, device: torch.device) -> None:
        generators = (np.random.default_rng([seed, zlib.crc32(text.encode())]) for text in texts)
        draws = np.array([generator.random(steps) for generator in generators], np.float32)
        self._draws = torch.from_numpy(draws).to(device)  # [B, steps]

    def draw(self, totals: Tensor) -> None:
        """Leave one token of `totals` [B, 1, V] standing."""
        sums = totals.softmax(-1).nan_to_num_().cumsum(-1)
        drawn = (sums <= self._draws[:, :1, None] * 0.9999 * sums[..., -1:]).sum(-1, keepdim=True)
        kept = totals.gather(2, drawn := drawn.clamp_(max=totals.shape[2] - 1))
        totals.fill_(NEVER).scatter_(2, drawn, kept)

    def reserve(self, steps: int) -> None:
        pass

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self._draws = self._draws[:, 1:]

    def select(self, sentences: Tensor) -> None:
        self._draws = self._draws[sentences]
