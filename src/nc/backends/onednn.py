"""Matrix products by oneDNN. The default BLAS uses half the vector width on AMD processors."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

_ROW_STEP = 16
# These operations are PyTorch's own business, and a release may be without them.
_IS_AVAILABLE = torch.backends.mkldnn.is_available() and all(
    hasattr(torch.ops.mkldnn, name) for name in ("_linear_pointwise", "_reorder_linear_weight")
)
VECTORS = torch.backends.cpu.get_cpu_capability() if _IS_AVAILABLE else None


def pack(weight: Tensor) -> Tensor:
    """In the layout that oneDNN otherwise makes at each product."""
    if VECTORS in ("AVX2", "AVX512") and weight.dtype == torch.float32:
        return torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 64)
    return weight


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    rows = x.numel() // x.shape[-1]
    if weight.is_mkldnn and rows <= _ROW_STEP:
        return _onednn_product(x.contiguous(), weight, bias)
    repays_packing = VECTORS == "AVX512" and x.dtype == torch.float32 and rows >= 48
    if weight.is_mkldnn or (repays_packing and not torch.is_autocast_enabled("cpu")):
        product = Product.apply if torch.is_grad_enabled() else _onednn_linear
        return product(x.reshape(rows, -1), weight, bias).view(*x.shape[:-1], -1)
    return F.linear(x, weight, bias)


def _rounded_up(x: Tensor) -> Tensor:
    """With zero rows added. oneDNN compiles a kernel for each shape, so it must see only a few."""
    missing = -len(x) % max(_ROW_STEP, 1 << max(0, len(x).bit_length() - 4))
    return torch.cat([x, x.new_zeros(missing, x.shape[1])]) if missing else x.contiguous()


def _onednn_linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return _onednn_product(_rounded_up(x), weight, bias)[: len(x)]


def _onednn_product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _transposed(x: Tensor) -> Tensor:
    return x.T[None].contiguous()[0]  # with two axes, the copy would use one core


class Product(torch.autograd.Function):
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
