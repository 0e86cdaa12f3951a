"""Matrix products in int8. No scale comes from a whole batch, so rows don't affect each other."""

import torch
from torch import Tensor

from nc.backends.onnx.graph import Graph

_WEIGHT_LEVELS = 63  # with more, sums of two products overflow on a processor without VNNI
_INPUT_LEVELS = 127
_DEVIATIONS = 8  # of a normalised input; beyond them it is cut off
_NARROW = 256  # up to this width, finding each row's largest value costs more than int8 saves
_PRODUCT = "com.microsoft.MatMulIntegerToFloat"


def int8_linear(graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    """None where the product is better left in float32."""
    norm, is_narrow = graph.normalised.get(graph.name(x)), min(weight.shape) <= _NARROW
    if is_narrow and not norm:
        return None
    scales = torch.linalg.vector_norm(weight, torch.inf, 1).clamp(min=1e-12) / _WEIGHT_LEVELS
    levels = graph.weight((weight / scales[:, None]).round_().to(torch.int8).T)
    zero = torch.tensor(128, dtype=torch.uint8)
    if is_narrow and norm:  # its rows have a known size
        gain, shift = norm
        step = (_DEVIATIONS * gain.abs() + shift.abs()).max() / _INPUT_LEVELS
        rounded = graph.node("QuantizeLinear", x, step, zero)
        return graph.node(_PRODUCT, rounded, levels, step, scales, zero, None, bias)
    largest = graph.node("ReduceMax", graph.node("Abs", x), [-1])
    largest, step = (
        graph.node("Add", largest, scales.new_tensor(1e-12)),
        scales.new_tensor(1 / _INPUT_LEVELS),
    )
    rounded = graph.node("QuantizeLinear", graph.node("Div", x, largest), step, zero)
    product = graph.node("Mul", graph.node(_PRODUCT, rounded, levels, step, scales, zero), largest)
    return product if bias is None else graph.node("Add", product, bias)
