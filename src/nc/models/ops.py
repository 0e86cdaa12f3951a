"""The operations that a backend may swap, in plain PyTorch, and a few that suit every device."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Ops:
    logits_at_once = 1 << 20  # few enough for a CPU's cache
    reads_values = True  # whether a shape may depend on values, which the host has to wait for

    def pack(self, weight: Tensor) -> Tensor:
        """A weight that will no longer change, in a layout that only `linear` has to read."""
        return weight

    def linear(self, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return F.linear(x, weight, bias)

    def align(self, keys_values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """With any masked keys added that make `attend` faster."""
        return keys_values, mask

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        """With no `mask`, each position sees those before it."""
        return F.scaled_dot_product_attention(queries, keys, values, mask, is_causal=mask is None)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return F.dropout(x, rate)


class Module(nn.Module):
    """A part of a network. `Transformer.use` gives all of them a backend's operations."""

    ops = Ops()


class Linear(Module, nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self.ops.linear(x, self.weight, self.bias)

    def freeze(self) -> None:
        self.weight = nn.Parameter(self.ops.pack(self.weight.data), requires_grad=False)


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The `k` largest along the last axis, and their indices."""
    size = scores.shape[-1]
    members = math.isqrt(size // k)
    if members < 4:
        return scores.topk(min(k, size))
    # The k best lie in the k groups with the best maxima, and maxima are far cheaper than top-k.
    groups = size // members
    maxima = scores[..., : groups * members].unflatten(-1, (members, groups)).amax(-2)
    best_groups = maxima.topk(k, sorted=False).indices
    offsets = torch.arange(0, groups * members, groups, device=scores.device)
    ungrouped = torch.arange(groups * members, size, device=scores.device)
    shortlist = torch.cat(
        [(best_groups[..., None] + offsets).flatten(-2), ungrouped.expand(*scores.shape[:-1], -1)],
        dim=-1,
    )
    best, places = scores.gather(-1, shortlist).topk(k)
    return best, shortlist.gather(-1, places)


def log_softmax(logits: Tensor) -> Tensor:
    """In float32. Outside training it overwrites `logits`, which are still in the CPU's cache."""
    if logits.dtype == torch.float32 and not logits.requires_grad:
        return torch.log_softmax(logits, -1, out=logits)
    return logits.log_softmax(-1, dtype=torch.float32)
