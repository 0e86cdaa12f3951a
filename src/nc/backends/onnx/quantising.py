"""Matrix products in int8. No scale comes from a whole batch, so rows don't affect each other."""

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from nc.backends.onnx.graph import Graph, Operand

_WEIGHT_LEVELS = 63  # with more, sums of two products overflow on a processor without VNNI
_INPUT_LEVELS = 127
_DEVIATIONS = 5  # of a normalised input; beyond them it is cut off
_NARROW = 256  # up to this width, finding each row's largest value costs more than int8 saves
_TINY = 1e-12
_ROWS_AT_ONCE = 256  # few enough for the cache
# Each weight's levels and scales, which all programs that use it share.
_ROUNDED = WeakIdKeyDictionary()


def int8_linear(graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None) -> str | None:
    """None where the product is better left in float32."""
    if min(weight.shape) > _NARROW:  # each row gets a scale of its own
        largest = graph.node("ReduceMax", graph.node("Abs", x), [-1])
        largest = graph.node("Add", largest, weight.new_tensor(_TINY))
        product = _product(graph, graph.node("Div", x, largest), 1.0, weight, None)
        product = graph.node("Mul", product, largest)
        return product if bias is None else graph.node("Add", product, bias)
    if norm := graph.normalised.get(graph.name(x)):  # its range is known
        gain, shift = norm
        reach = float((_DEVIATIONS * gain.abs() + shift.abs()).max()) + _TINY
        return _product(graph, x, reach, weight, bias)
    return None


def _product(graph: Graph, x: Operand, largest: float, weight: Tensor, bias: Tensor | None) -> str:
    if weight not in _ROUNDED:
        scales = (torch.maximum(weight.amax(1), -weight.amin(1)) + _TINY) / _WEIGHT_LEVELS
        rows = zip(weight.split(_ROWS_AT_ONCE), scales.split(_ROWS_AT_ONCE), strict=True)
        columns = [(some / own[:, None]).round_().to(torch.int8).T for some, own in rows]
        _ROUNDED[weight] = torch.cat(columns, 1), scales
    levels, scales = graph.weight(_ROUNDED[weight][0]), _ROUNDED[weight][1]
    step, zero = weight.new_tensor(largest / _INPUT_LEVELS), torch.tensor(128, dtype=torch.uint8)
    rounded = graph.node("QuantizeLinear", x, step, zero)
    operands = rounded, levels, step, scales, zero, None, bias
    return graph.node("com.microsoft.MatMulIntegerToFloat", *operands)
