"""Attention for many short sentences on a GPU.

The fused kernel spends a tile of 64 queries and 64 keys on each head of each sentence, however few
of them there are. In a search it then takes more time than all the matrix products.
"""

import torch
from torch import Tensor

from nc.models import ops
from nc.models.ops import causal_mask, join_heads, split_heads

_TILE = 64
_FEW_QUERIES = 16
_BUSY_HEADS = 8192  # over all sentences. With fewer, it is the host's launches that take the time


def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, heads: int
) -> Tensor:
    sides = queries, keys, values
    if not queries.requires_grad and len(queries) * heads >= _BUSY_HEADS:
        is_cache = keys.stride(0) < keys.stride(1)  # which lies slot by slot
        if not is_cache and (mask is None or mask.shape[1] == 1):
            return _sharing_tiles(*sides, mask, heads)
        if is_cache and mask is not None and queries.shape[1] <= _FEW_QUERIES:
            return _by_products(*sides, mask, heads)
    return ops.attend(*sides, mask, heads)


def _by_products(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor, heads: int) -> Tensor:
    """In a cache, all sentences' heads are evenly spaced, so they are read where they lie."""
    sentences = len(queries)
    queries, keys, values = (
        split_heads(one, heads).flatten(0, 1) for one in (queries, keys, values)
    )
    scores = mask.repeat(1, heads // mask.shape[1], 1, 1).flatten(0, 1)
    scores.baddbmm_(queries, keys.mT, alpha=keys.shape[-1] ** -0.5)
    return join_heads(scores.softmax(-1).bmm(values).unflatten(0, (sentences, heads)))


def _sharing_tiles(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, heads: int
) -> Tensor:
    """Neighbours are joined into one sentence, under a mask that keeps them apart."""
    sides, (sentences, length, _), size = (queries, keys, values), queries.shape, keys.shape[1]
    if (count := min(sentences, _TILE // max(length, size))) < 2:
        return ops.attend(*sides, mask, heads)
    if mask is None:
        mask = causal_mask(queries, keys)
    mask, end = mask.expand(sentences, 1, length, size), sentences - sentences % count
    joined = (one[:end].reshape(end // count, -1, one.shape[2]) for one in sides)
    apart = mask[:end].reshape(-1, count, length, 1, size) + _apart(count, mask.dtype, mask.device)
    attended = ops.attend(*joined, apart.reshape(-1, 1, count * length, count * size), heads)
    attended = attended.reshape(end, length, -1)
    if end == sentences:
        return attended
    return torch.cat([attended, ops.attend(*(one[end:] for one in (*sides, mask)), heads)])


def _apart(count: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.eye(count, dtype=dtype, device=device).log().view(count, 1, count, 1)
