"""Drop-in forms of the few operations where PyTorch's default on CPU leaves much speed unused."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The default BLAS uses half the vector width on AMD processors. oneDNN uses all of it anywhere.
_VECTORS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability()
_ROW_STEP = 16


def packed(weight: Tensor) -> Tensor:
    """In the layout that oneDNN otherwise makes at each product. Only `linear` can read it."""
    if _VECTORS in ("AVX2", "AVX512") and weight.is_cpu and weight.dtype == torch.float32:
        return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
    return weight


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.numel() // x.shape[-1]
    if weight.is_mkldnn and rows <= _ROW_STEP:
        return _onednn_product(x.contiguous(), weight, bias)
    repays_packing = _VECTORS == "AVX512" and x.is_cpu and x.dtype == torch.float32 and rows >= 48
    if weight.is_mkldnn or repays_packing:
        product = _OneDnnLinear.apply if torch.is_grad_enabled() else _onednn_linear
        return product(x.reshape(rows, -1), weight, bias).view(*x.shape[:-1], -1)
    return F.linear(x, weight, bias)


def _rounded_up(x: Tensor) -> Tensor:
    """With zero rows added. oneDNN compiles a kernel for each shape, so it must see only a few."""
    spare = -len(x) % max(_ROW_STEP, 1 << max(0, len(x).bit_length() - 4))
    return torch.cat([x, x.new_zeros(spare, x.shape[1])]) if spare else x.contiguous()


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _onednn_product(_rounded_up(x), weight, bias)[: len(x)]


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _transposed(x: Tensor) -> Tensor:
    return x.T[None].contiguous()[0]  # with two axes, the copy would use one core


class _OneDnnLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        rounded = _rounded_up(x)
        ctx.save_for_backward(rounded, weight)
        return _onednn_product(rounded, weight, bias)[: len(x)]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        (x, weight), rows, grad = ctx.saved_tensors, len(grad), _rounded_up(grad)
        # Only the first operand has to be contiguous, so transpose the narrower one.
        if x.shape[1] < grad.shape[1]:
            weight_grad = _onednn_product(_transposed(x), grad.T).T
        else:
            weight_grad = _onednn_product(_transposed(grad), x.T)
        bias_grad = grad.sum(0) if ctx.needs_input_grad[2] else None
        return _onednn_product(grad, weight.T)[:rows], weight_grad, bias_grad


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        nn.init.xavier_uniform_(self.weight)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(self, x: Tensor) -> Tensor:
        return linear(x, self.weight, self.bias)

    def freeze(self) -> None:
        self.weight = nn.Parameter(packed(self.weight.data), requires_grad=False)


def dropout(x: Tensor, rate: float) -> Tensor:
    if rate == 0 or not x.is_cpu:
        return F.dropout(x, rate) if rate else x
    # Drawing random numbers is the slow part, so each 64-bit draw serves eight elements.
    draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(1 << 63), None)
    dropped = min(round(256 * rate), 255)
    noise = draws.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
    return x * noise.ge_(dropped).mul_(256 / (256 - dropped))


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
