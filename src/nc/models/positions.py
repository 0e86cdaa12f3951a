"""How a network knows where its tokens are: by sinusoids, or by a bias on attention."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc import limits
from nc.models.config import Architecture
from nc.models.ops import positions_of


def sinusoids(shape: Architecture) -> Tensor:
    """[positions, D]. A network with relative positions has none."""
    half, count = shape.width // 2, 0 if shape.relative_buckets else limits.SEQUENCE_TOKENS
    # fairseq numbers positions from 2 and ends at exactly the longest wavelength. Marian doesn't.
    first, span = (2, half - 1) if shape.sinusoids == "fairseq" else (0, half)
    rates = torch.exp(torch.arange(half, device="cpu").float() * -(math.log(10_000) / span))
    angles = torch.arange(first, first + count, device="cpu")[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class RelativePositions(nn.Module):
    """T5's learned bias for each head and distance, which all of a stack's layers share."""

    buckets: Tensor  # of each distance from -reach to reach

    def __init__(self, shape: Architecture, is_causal: bool) -> None:
        super().__init__()
        self.is_causal, self.reach = is_causal, shape.relative_reach
        self.table = nn.Parameter(torch.zeros(shape.relative_buckets, shape.heads))
        self.register_buffer("buckets", _buckets(shape, is_causal), persistent=False)

    def forward(self, mask: Tensor | None, x: Tensor) -> Tensor:
        """The attention mask [B, 1, T, N] with the bias added: [B, H, T, N]."""
        if mask is not None and self.is_causal:
            # A beam or a tree's node sees just its ancestors, in their order, so counting will do.
            seen = (mask[:, 0] == 0).long().cumsum(-1)
            behind = seen[..., -1:] - seen
        else:
            places = positions_of(x, 1)
            behind = (places[:, None] - places)[None]
        by_distance = F.embedding(self.buckets, self.table)
        bias = F.embedding(behind.clamp(-self.reach, self.reach) + self.reach, by_distance)
        bias = bias.permute(0, 3, 1, 2)
        return bias.masked_fill(behind[:, None] < 0, -torch.inf) if mask is None else bias + mask


def _buckets(shape: Architecture, is_causal: bool) -> Tensor:
    """Near tokens have a bucket each, and farther ones share ever wider ones."""
    behind = torch.arange(-shape.relative_reach, shape.relative_reach + 1, device="cpu")
    count = shape.relative_buckets // (1 if is_causal else 2)
    exact, distance = count // 2, behind.abs()
    growth = (distance.clamp(min=exact) / exact).log() / math.log(shape.relative_reach / exact)
    wide = (exact + (growth * (count - exact)).long()).clamp(max=count - 1)
    return torch.where(distance < exact, distance, wide) + (behind < 0) * (count * (not is_causal))
