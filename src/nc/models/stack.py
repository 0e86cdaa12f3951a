"""The core of every model: positions, then a stack of Transformer blocks."""

import math
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc import limits
from nc.models.attention import Cache, CrossAttention, Memory, SelfAttention
from nc.models.config import Architecture
from nc.models.ops import Linear, Module, positions_of
from nc.models.packing import Packing, Unpacked

_UNPACKED = Unpacked()
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": F.gelu,
    "silu": F.silu,
}


class FeedForward(Module):
    def __init__(self, width: int, inner: int, activation: str) -> None:
        super().__init__()
        self.up = Linear(width, inner)
        self.down = Linear(inner, width)
        self.activation = _ACTIVATIONS[activation]

    def forward(self, x: Tensor) -> Tensor:
        return self.down(self.activation(self.up(x)))


class Block(Module):
    def __init__(self, shape: Architecture, ffn: int, reads_source: bool) -> None:
        super().__init__()
        self.pre_norm = shape.pre_norm
        self.self_attention = SelfAttention(shape.width, shape.heads)
        self.self_norm = nn.LayerNorm(shape.width)
        if reads_source:
            self.cross_attention = CrossAttention(shape.width, shape.heads)
            self.cross_norm = nn.LayerNorm(shape.width)
        self.feed_forward = FeedForward(shape.width, ffn, shape.activation)
        self.ffn_norm = nn.LayerNorm(shape.width)

    def forward(
        self,
        x: Tensor,
        mask: Tensor | None,
        memory: Memory | None,
        cache: Cache | None,
        packing: Packing,
        layer: int,
        dropout_rate: float,
    ) -> Tensor:
        def residual(x: Tensor, norm: nn.Module, sublayer: nn.Module, *inputs: object) -> Tensor:
            change = sublayer(norm(x) if self.pre_norm else x, *inputs)
            x = x + (self.ops.dropout(change, dropout_rate) if dropout_rate else change)
            return x if self.pre_norm else norm(x)

        x = residual(x, self.self_norm, self.self_attention, mask, packing, cache, layer)
        if memory is not None:
            source = memory.layers[layer], memory.mask
            x = residual(x, self.cross_norm, self.cross_attention, *source, packing)
        return residual(x, self.ffn_norm, self.feed_forward)


class Stack(Module):
    sinusoids: Tensor

    def __init__(self, shape: Architecture, layers: int, ffn: int, reads_source: bool) -> None:
        super().__init__()
        self.scale = math.sqrt(shape.width) if shape.scale_embeddings else 1.0
        self.dropout_rate = 0.0
        self.blocks = nn.ModuleList(Block(shape, ffn, reads_source) for _ in range(layers))
        has_norm = shape.pre_norm and shape.final_norm
        self.norm = nn.LayerNorm(shape.width) if has_norm else nn.Identity()
        self.register_buffer("sinusoids", _sinusoids(shape), persistent=False)

    def forward(
        self,
        embedded: Tensor,
        positions: Tensor | None = None,
        mask: Tensor | None = None,
        memory: Memory | None = None,
        cache: Cache | None = None,
        packing: Packing = _UNPACKED,
    ) -> Tensor:
        """[B, T, D] or packed [R, D], to the same. By default, tokens are read causally."""
        rate = self.dropout_rate if self.training else 0.0
        positions = positions_of(embedded, 1) if positions is None else positions
        x = torch.add(F.embedding(positions, self.sinusoids), embedded, alpha=self.scale)
        x = self.ops.dropout(x, rate) if rate else x
        for layer, block in enumerate(self.blocks):
            x = block(x, mask, memory, cache, packing, layer, rate)
        return self.norm(x)


def _sinusoids(shape: Architecture) -> Tensor:
    half = shape.width // 2
    # fairseq numbers positions from 2 and ends at exactly the longest wavelength. Marian doesn't.
    first, span = (2, half - 1) if shape.sinusoids == "fairseq" else (0, half)
    rates = torch.exp(torch.arange(half, device="cpu").float() * -(math.log(10_000) / span))
    angles = torch.arange(first, first + limits.SEQUENCE_TOKENS, device="cpu")[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], dim=1)
