"""The core of every model: positions, then a stack of Transformer blocks."""

import math
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc.models.attention import Cache, CrossAttention, Memory, SelfAttention
from nc.models.config import Architecture
from nc.models.ops import Linear, Module, positions_of
from nc.models.packing import Packing, Unpacked
from nc.models.positions import RelativePositions, sinusoids

_UNPACKED = Unpacked()
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
}


def _norm(shape: Architecture) -> nn.Module:
    return (nn.RMSNorm if shape.norm == "rms" else nn.LayerNorm)(shape.width, shape.norm_epsilon)


class FeedForward(Module):
    def __init__(self, shape: Architecture, inner: int) -> None:
        super().__init__()
        self.up = Linear(shape.width, inner * (1 + shape.gated), shape.biases)
        self.down = Linear(inner, shape.width, shape.biases)
        self.activation, self.is_gated = _ACTIVATIONS[shape.activation], shape.gated

    def forward(self, x: Tensor) -> Tensor:
        if not self.is_gated:
            return self.down(self.activation(self.up(x)))
        gate, linear = self.up(x).chunk(2, -1)
        return self.down(self.activation(gate) * linear)


class Block(Module):
    def __init__(self, shape: Architecture, ffn: int, reads_source: bool) -> None:
        super().__init__()
        self.pre_norm = shape.pre_norm
        self.self_attention = SelfAttention(shape)
        self.self_norm = _norm(shape)
        if reads_source:
            self.cross_attention = CrossAttention(shape)
            self.cross_norm = _norm(shape)
        self.feed_forward = FeedForward(shape, ffn)
        self.ffn_norm = _norm(shape)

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
        self.norm = _norm(shape) if has_norm else nn.Identity()
        self.register_buffer("sinusoids", sinusoids(shape), persistent=False)
        is_causal = reads_source or not shape.encoder_layers
        self.relative = RelativePositions(shape, is_causal) if shape.relative_buckets else None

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
        if self.relative is None:
            positions = positions_of(embedded, 1) if positions is None else positions
            x = torch.add(F.embedding(positions, self.sinusoids), embedded, alpha=self.scale)
        else:
            x, mask = embedded * self.scale, self.relative(mask, embedded)
        x = self.ops.dropout(x, rate) if rate else x
        for layer, block in enumerate(self.blocks):
            x = block(x, mask, memory, cache, packing, layer, rate)
        return self.norm(x)
