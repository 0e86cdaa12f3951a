"""Multi-head attention, with fused projections."""

from typing import NamedTuple, Protocol

from torch import Tensor

from nc.models.config import Architecture
from nc.models.ops import Linear, Module
from nc.models.packing import Packing

KeysValues = tuple[Tensor, Tensor]  # each [B, N, D]


class Cache(Protocol):
    """The keys and values of earlier steps. A backend decides how they are kept."""

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        """Store the new tokens' keys and values, and return all that they may attend to."""


class Memory(NamedTuple):
    """An encoded source as a decoder reads it: once a sentence, however many beams there are."""

    layers: list[KeysValues]
    mask: Tensor  # [B, 1, 1, S]: 0 at real tokens, -inf at padding


class SelfAttention(Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads, width, inner = shape.heads, shape.width, shape.attention_width
        self.qkv = Linear(width, 3 * inner, shape.biases)
        self.out = Linear(inner, width, shape.biases)

    def forward(
        self, x: Tensor, mask: Tensor | None, packing: Packing, cache: Cache | None, layer: int
    ) -> Tensor:
        """With no `mask`, each position sees those before it."""
        queries, keys, values = packing.unpack(self.qkv(x)).chunk(3, -1)
        if cache is not None:
            keys, values = cache.extend(layer, keys, values)
        return self.out(packing.pack(self.ops.attend(queries, keys, values, mask, self.heads)))


class CrossAttention(Module):
    def __init__(self, shape: Architecture) -> None:
        super().__init__()
        self.heads, width, inner = shape.heads, shape.width, shape.attention_width
        self.query = Linear(width, inner, shape.biases)
        self.key_value = Linear(width, 2 * inner, shape.biases)
        self.out = Linear(inner, width, shape.biases)

    def remember(self, encoded: Tensor) -> KeysValues:
        return self.key_value(encoded).chunk(2, -1)

    def forward(self, x: Tensor, source: KeysValues, mask: Tensor, packing: Packing) -> Tensor:
        queries = packing.unpack(self.query(x))
        return self.out(packing.pack(self.ops.attend(queries, *source, mask, self.heads)))
