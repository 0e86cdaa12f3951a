"""The operations that a backend may swap, in plain PyTorch, and a few that suit every device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.overrides import wrap_torch_function

_SPARE_GROUPS = 2  # for those whose maximum turns out to be barred
# A tracer sees such a function as one operation, as it does PyTorch's own.
primitive = wrap_torch_function(lambda *arguments: arguments)


@primitive
def attend(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, heads: int
) -> Tensor:
    """All are [B, T, D]. With no `mask`, each position sees those before it.

    Calls that share one mask tensor have equally many queries.
    """
    queries, keys, values = (split_heads(one, heads) for one in (queries, keys, values))
    attended = F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=mask is None)
    return join_heads(attended)


@primitive
def take(values: Tensor, places: Tensor) -> Tensor:
    """`values` [B, n] or [B, n, m] at each sentence's `places` [B, k]."""
    if values.dim() == 3:
        places = places[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, places)


@primitive
def take_pairs(values: Tensor, pairs: Tensor) -> Tensor:
    """`values` [B, K, ...] at `pairs` [R, 2]."""
    return values[pairs[:, 0], pairs[:, 1]]


@primitive
def positions_of(x: Tensor, axis: int) -> Tensor:
    """From 0 to the last along that axis."""
    return torch.arange(x.shape[axis], device=x.device)


def causal_mask(queries: Tensor, keys: Tensor) -> Tensor:
    """[T, N]: what `attend` means by no mask, for queries [..., T, D] and keys [..., N, D]."""
    return queries.new_full((queries.shape[-2], keys.shape[-2]), -torch.inf).triu(1)


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[B, T, D] to [B, H, T, D/H]."""
    return x.unflatten(-1, (heads, -1)).transpose(1, 2)


def join_heads(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(2)


class Ops:
    reads_values = True  # whether a shape may depend on values, which a GPU's host has to wait for
    attend = staticmethod(attend)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate)


class Module(nn.Module):
    """A part of a network. `Transformer.use` gives all of them a backend's operations."""

    ops = Ops()


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)


def top_k(
    scores: Tensor, k: int, penalties: Tensor | None = None, kinds: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The `k` largest of each row of `scores` [R, V], and their indices.

    Row r first gets `penalties[kinds[r]]`, each 0 or -inf. Of its best tokens, a few at most
    should be barred in this way, or else nearly all.
    """
    size = (scores if penalties is None else penalties).shape[1]
    if (ideal := math.isqrt(size // k)) < 4:
        return (scores if penalties is None else scores + penalties[kinds]).topk(min(k, size))
    # The k best lie in the k groups with the best maxima, and maxima are far cheaper than top-k.
    members = next((count for count in range(ideal, ideal // 3, -1) if not size % count), ideal)
    groups = size // members

    def maxima(rows: Tensor) -> Tensor:
        grouped = rows[:, : groups * members] if size % members else rows
        return grouped.unflatten(1, (members, groups)).amax(1)

    if penalties is None:
        best_groups = maxima(scores).topk(k).indices
    else:
        best_groups = (maxima(scores) + maxima(penalties)[kinds]).topk(k + _SPARE_GROUPS).indices
    offsets = torch.arange(0, groups * members, groups, device=scores.device)
    shortlist = (best_groups[..., None] + offsets).flatten(1)
    if size % members:
        ungrouped = torch.arange(groups * members, size, device=scores.device)
        shortlist = torch.cat([shortlist, 0 * best_groups[:, :1] + ungrouped], 1)
    listed = take(scores, shortlist)
    if penalties is not None and kinds is not None:
        in_table = (size * kinds[:, None] + shortlist).flatten()
        listed = listed + penalties.flatten().gather(0, in_table).view_as(listed)
    best, places = listed.topk(k)
    return best, take(shortlist, places)


def log_softmax(logits: Tensor) -> Tensor:
    """In float32. Outside training it overwrites `logits`, which are still in the CPU's cache."""
    if logits.dtype == torch.float16:  # which CUDA widens as it reads them
        return torch.log_softmax(logits, -1, dtype=torch.float32)
    logits = logits.float()
    return torch.log_softmax(logits, -1, out=None if logits.requires_grad else logits)
