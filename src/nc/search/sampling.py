"""Drawing each token from the model in place of searching."""

import zlib
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.packing import Packing


class Sampler(NamedTuple):
    """Follows one beam. A sentence's draws depend on its text and the seed, not on its batch."""

    draws: Tensor  # [B, steps]: the next one comes first

    @classmethod
    def start(
        cls, texts: Sequence[tuple[str, int]], seed: int, steps: int, device: torch.device
    ) -> Self:
        """Each text comes with the number of its sample."""
        seeds = ([seed, zlib.crc32(text.encode()), draw] for text, draw in texts)
        generators = map(np.random.default_rng, seeds)
        draws = np.array([generator.random(steps) for generator in generators], np.float32)
        return cls(torch.from_numpy(draws).to(device))

    def draw(self, log_probs: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        """One token [R, 1] for each row of `log_probs` [R, V], after its log-probability."""
        sums, draws = log_probs.exp().double().cumsum(-1), packing.pack(self.draws[:, :1, None])
        drawn = (sums <= draws * 0.9999 * sums[:, -1:]).sum(-1).clamp(0, sums.shape[1] - 1)[:, None]
        return log_probs.gather(1, drawn), drawn

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(draws=F.pad(self.draws[:, 1:], (0, 1)))
