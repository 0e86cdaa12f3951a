"""Multi-head attention, with fused projections."""

from typing import NamedTuple, Protocol

from torch import Tensor

from nc.models.ops import Linear, Module, Ops


class Cache(Protocol):
    """The keys and values of earlier steps. A backend decides how they are kept."""

    def begin_step(self) -> tuple[Tensor, Tensor]:
        """The new tokens' position and attention mask."""

    def extend(self, layer: int, keys_values: Tensor) -> Tensor:
        """Store the new tokens' keys and values, and return all that they may attend to."""


class Memory(NamedTuple):
    """An encoded source as a decoder reads it: once a sentence, however many beams there are."""

    keys_values: list[Tensor]  # for each layer [2, B, H, S, D/H]
    mask: Tensor  # [B, 1, 1, S]: 0 at real tokens, -inf at padding

    def select(self, sentences: Tensor) -> "Memory":
        kept = [layer.index_select(1, sentences) for layer in self.keys_values]
        return Memory(kept, self.mask[sentences])


class SelfAttention(Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)

    def forward(
        self, x: Tensor, mask: Tensor | None, cache: Cache | None = None, layer: int = 0
    ) -> Tensor:
        """With no `mask`, each position sees those before it."""
        qkv = _split_heads(self.qkv(x), 3, self.heads)
        if cache is None:
            queries, keys_values = qkv.split([1, 2])
            return self.out(
                _attend(self.ops, queries.squeeze(0), *self.ops.align(keys_values, mask))
            )
        return self.out(_attend(self.ops, qkv[0], cache.extend(layer, qkv[1:]), mask))


class CrossAttention(Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.out = Linear(width, width)

    def remember(self, encoded: Tensor) -> Tensor:
        return self.ops.align(_split_heads(self.key_value(encoded), 2, self.heads), None)[0]

    def forward(self, x: Tensor, keys_values: Tensor, mask: Tensor) -> Tensor:
        queries = self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return self.out(_attend(self.ops, queries, keys_values, mask))


def _split_heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """[B, T, parts * D] to [parts, B, H, T, D/H]."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def _attend(ops: Ops, queries: Tensor, keys_values: Tensor, mask: Tensor | None) -> Tensor:
    keys, values = keys_values.unbind()
    return ops.attend(queries, keys, values, mask).transpose(1, 2).flatten(2)
