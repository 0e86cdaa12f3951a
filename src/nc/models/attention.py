"""Multi-head attention, with fused projections."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc.models.cache import KEY_ALIGNMENT, TreeCache
from nc.models.ops import Linear


class Memory(NamedTuple):
    """An encoded source as a decoder reads it: once a sentence, however many beams there are."""

    keys_values: list[Tensor]  # for each layer [2, B, H, S, D/H]
    mask: Tensor  # [B, 1, 1, S]: 0 at real tokens, -inf at padding

    def select(self, sentences: Tensor) -> "Memory":
        kept = [layer.index_select(1, sentences) for layer in self.keys_values]
        return Memory(kept, self.mask[sentences])


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = Linear(width, 3 * width)
        self.out = Linear(width, width)

    def forward(
        self, x: Tensor, mask: Tensor | None, cache: TreeCache | None = None, layer: int = 0
    ) -> Tensor:
        """With no `mask`, each position sees those before it."""
        qkv = _split_heads(self.qkv(x), 3, self.heads)
        if cache is None:
            queries, keys_values = qkv.split([1, 2])
            return self.out(_attend(queries.squeeze(0), *aligned(keys_values, mask)))
        return self.out(_attend(qkv[0], cache.extend(layer, qkv[1:]), mask))


class CrossAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.query = Linear(width, width)
        self.key_value = Linear(width, 2 * width)
        self.out = Linear(width, width)

    def remember(self, encoded: Tensor) -> Tensor:
        return aligned(_split_heads(self.key_value(encoded), 2, self.heads), None)[0]

    def forward(self, x: Tensor, keys_values: Tensor, mask: Tensor) -> Tensor:
        queries = self.query(x).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        return self.out(_attend(queries, keys_values, mask))


def aligned(keys_values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    """On CPU, with masked keys added to fill the last vector, which triples attention's speed."""
    spare = -keys_values.shape[-2] % KEY_ALIGNMENT
    if not (spare and keys_values.is_cpu):
        return keys_values, mask
    longer = None if mask is None else F.pad(mask, (0, spare), value=-torch.inf)
    return F.pad(keys_values, (0, 0, 0, spare)), longer


def _split_heads(x: Tensor, parts: int, heads: int) -> Tensor:
    """[B, T, parts * D] to [parts, B, H, T, D/H]."""
    return x.unflatten(-1, (parts, heads, -1)).permute(2, 0, 3, 1, 4)


def _attend(queries: Tensor, keys_values: Tensor, mask: Tensor | None) -> Tensor:
    keys, values = keys_values.unbind()
    if queries.is_cpu and queries.requires_grad:
        # On sentences, the fused kernel and its gradient take twice as long as these products.
        if mask is None:
            mask = queries.new_full((queries.shape[2], keys.shape[2]), -torch.inf).triu(1)
        scores = torch.add(mask, queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
        mixed = scores.softmax(-1) @ values
    else:
        mixed = F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=mask is None)
    return mixed.transpose(1, 2).flatten(2)
