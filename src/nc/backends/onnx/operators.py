"""Each PyTorch operation that the networks and the search use, in ONNX's terms.

A rule takes the graph and the operation's own arguments, and names its results.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from nc.backends.int8 import INPUT_LEVELS, TINY
from nc.backends.onnx.graph import TYPES, Graph, Operand

_TO_THE_END = 1 << 62


def _as(graph: Graph, value: Any, dtype: torch.dtype) -> Operand:
    if not graph.varies(value):
        return torch.as_tensor(value, dtype=dtype)
    return value if value.dtype == dtype else graph.node("Cast", value, to=TYPES[dtype])


def _binary(operator: str, graph: Graph, left: Any, right: Any) -> str:
    dtype = torch.result_type(left, right)
    return graph.node(operator, _as(graph, left, dtype), _as(graph, right, dtype))


def _add(graph: Graph, left: Any, right: Any, alpha: float = 1) -> str:
    if alpha == 1:
        return _binary("Add", graph, left, right)
    return graph.node("Add", left, _binary("Mul", graph, right, alpha))


def _divide(graph: Graph, left: Any, right: Any) -> str:
    return graph.node("Div", *(_as(graph, one, torch.float32) for one in (left, right)))


def _where(graph: Graph, condition: Tensor, chosen: Any, other: Any) -> str:
    dtype = torch.result_type(chosen, other)
    return graph.node("Where", condition, _as(graph, chosen, dtype), _as(graph, other, dtype))


def _logaddexp(graph: Graph, left: Tensor, right: Tensor) -> str:
    gap = graph.node("Neg", graph.node("Abs", graph.node("Sub", left, right)))
    return graph.node("Add", graph.node("Max", left, right), graph.node("Softplus", gap))


def _sum(graph: Graph, x: Tensor, dim: int) -> str:
    counted = _as(graph, x, torch.int64) if x.dtype == torch.bool else x
    return graph.node("ReduceSum", counted, [dim], keepdims=0)


def _index(graph: Graph, x: Tensor, index: Any) -> str:
    """Integers, slices, new axes and one tensor of integers at most."""
    items = list(index) if isinstance(index, tuple) else [index]
    tensors = [one for one in items if isinstance(one, Tensor | list)]
    if tensors[1:] or any(torch.as_tensor(one).dtype != torch.int64 for one in tensors):
        raise NotImplementedError("the tracer has no rule for this kind of index")
    name, axis = graph.name(x), 0
    for item in items:
        if item is Ellipsis:
            axis += x.dim() - sum(one is not None and one is not Ellipsis for one in items)
        elif item is None:
            name, axis = graph.node("Unsqueeze", name, [axis]), axis + 1
        elif isinstance(item, slice):
            if item != slice(None):
                stop = _TO_THE_END if item.stop is None else item.stop
                name = graph.node(
                    "Slice", name, [item.start or 0], [stop], [axis], [item.step or 1]
                )
            axis += 1
        else:
            name = graph.node("Gather", name, torch.as_tensor(item), axis=axis)
            axis += torch.as_tensor(item).dim()
    return name


def _index_add(graph: Graph, x: Tensor, dim: int, rows: Tensor, added: Tensor) -> str:
    assert dim == 0
    return graph.node("ScatterND", x, graph.node("Unsqueeze", rows, [1]), added, reduction="add")


def _flatten(graph: Graph, x: Tensor, start: int = 0, end: int = -1) -> str:
    kept = [0] * (start % x.dim())
    if end in (-1, x.dim() - 1):
        return graph.node("Reshape", x, [*kept, -1])
    if (start, end) == (0, x.dim() - 2):
        return graph.node("Flatten", x, axis=x.dim() - 1)
    sizes = graph.node("Concat", [*kept, -1], graph.node("Shape", x, start=end + 1), axis=0)
    return graph.node("Reshape", x, sizes)


def _unflatten(graph: Graph, x: Tensor, dim: int, sizes: Sequence[int]) -> str:
    dim %= x.dim()
    return graph.node("Reshape", x, [0] * dim + [*sizes, *x.shape[dim + 1 :]])


def _pad(graph: Graph, x: Tensor, pad: Sequence[int], mode: str, value: float | None) -> str:
    return graph.node("Pad", x, list(pad), _as(graph, value or 0, x.dtype), [-1])


def _linear(graph: Graph, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> str:
    if x.dim() == 2:
        return graph.node("Gemm", x, graph.weight(weight), bias, transB=1)
    product = graph.node("com.microsoft.FusedMatMul", x, graph.weight(weight), transB=1)
    return product if bias is None else graph.node("Add", product, bias)


def _norm(graph: Graph, operator: str, x: Tensor, epsilon: float, *affine: Tensor | None) -> str:
    name = graph.node(operator, x, *affine, epsilon=epsilon)
    graph.norms[name] = operator, graph.name(x), epsilon, affine
    return name


def _scaled(graph: Graph, x: Tensor, scales: Tensor) -> str:
    """The normalisation that made `x` can scale its channels for nothing."""
    if graph.name(x) not in graph.norms:
        return graph.node("Mul", x, scales)
    operator, read, epsilon, affine = graph.norms[graph.name(x)]
    folded = (None if one is None else one * scales for one in affine)
    return graph.node(operator, read, *folded, epsilon=epsilon)


def _int8_linear(
    graph: Graph,
    x: Tensor,
    input_scales: Tensor | None,
    levels: Tensor,
    scales: Tensor,
    bias: Tensor | None,
) -> str:
    step, zero = torch.tensor(1 / INPUT_LEVELS), torch.tensor(128, dtype=torch.uint8)

    def product(scaled: str, bias: Tensor | None) -> str:
        rounded = graph.node("QuantizeLinear", scaled, step, zero)
        operands = rounded, graph.weight(levels), step, scales, zero, None, bias
        return graph.node("com.microsoft.MatMulIntegerToFloat", *operands)

    if input_scales is not None:
        return product(_scaled(graph, x, input_scales), bias)
    largest = graph.node("ReduceMax", graph.node("Abs", x), [-1])
    largest = graph.node("Add", largest, torch.tensor(TINY))
    found = graph.node("Mul", product(graph.node("Div", x, largest), None), largest)
    return found if bias is None else graph.node("Add", found, bias)


def _attend(
    graph: Graph, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, heads: int
) -> str:
    if mask not in graph.whole_masks:  # it has to have a row for each query
        size = graph.node("Concat", graph.node("Shape", queries, start=1, end=2), [1], axis=0)
        graph.whole_masks[mask] = graph.node("Expand", mask, size)
    # Its width would be inferred as 0 from values of an unknown size.
    sized = graph.node("Reshape", values, [0, 0, values.shape[2]])
    operands = queries, keys, sized, graph.whole_masks[mask]
    counts = {"q_num_heads": heads, "kv_num_heads": heads}
    return graph.node("Attention", *operands, is_causal=mask is None, **counts)


def _take(graph: Graph, values: Tensor, places: Tensor) -> str:
    if values.dim() == 2:
        return graph.node("GatherElements", values, places, axis=1)
    return graph.node("GatherND", values, graph.node("Unsqueeze", places, [2]), batch_dims=1)


def _positions_of(graph: Graph, x: Tensor, axis: int) -> str:
    length = graph.node("Gather", graph.node("Shape", x), torch.tensor(axis))
    return graph.node("Range", torch.tensor(0), length, torch.tensor(1))


_BINARY = {
    "sub": "Sub",
    "mul": "Mul",
    "pow": "Pow",
    "floordiv": "Div",
    "remainder": "Mod",
    "maximum": "Max",
    "eq": "Equal",
    "lt": "Less",
    "le": "LessOrEqual",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
    "and": "And",
    "or": "Or",
}

# By the operation's name, less any underscores around it. `g` is the graph.
RULES: dict[str, Callable[..., Any]] = {
    **{name: partial(_binary, operator) for name, operator in _BINARY.items()},
    "add": _add,
    "div": _divide,
    "rdiv": lambda g, right, left: _divide(g, left, right),
    "ne": lambda g, left, right: g.node("Not", _binary("Equal", g, left, right)),
    "neg": lambda g, x: g.node("Neg", x),
    "invert": lambda g, x: g.node("Not", x),
    "log": lambda g, x: g.node("Log", x),
    "exp": lambda g, x: g.node("Exp", x),
    "logaddexp": _logaddexp,
    "relu": lambda g, x: g.node("Relu", x),
    "gelu": lambda g, x, approximate="none": g.node("Gelu", x, approximate=approximate),
    "silu": lambda g, x, inplace: g.node("Mul", x, g.node("Sigmoid", x)),
    "clamp": lambda g, x, low, high: g.node("Clip", x, *(_as(g, v, x.dtype) for v in (low, high))),
    "where": _where,
    "masked_fill": lambda g, x, mask, value: _where(g, mask, value, x),
    "float": lambda g, x: g.name(_as(g, x, torch.float32)),
    "double": lambda g, x: g.name(_as(g, x, torch.float64)),
    "long": lambda g, x: g.name(_as(g, x, torch.int64)),
    "to": lambda g, x, dtype: g.name(_as(g, x, dtype)),
    "sum": _sum,
    "cumsum": lambda g, x, dim: g.node("CumSum", x, torch.tensor(dim)),
    "amax": lambda g, x, dim: g.node("ReduceMax", x, [dim], keepdims=0),
    "any": lambda g, x, dim: g.node("ReduceMax", x, [dim], keepdims=0),
    "nonzero": lambda g, x: g.node("Transpose", g.node("NonZero", x)),
    "index_add": _index_add,
    "topk": lambda g, x, k: g.nodes("TopK", 2, x, [k]),
    "log_softmax": lambda g, x, dim, out=None: g.node("LogSoftmax", x, axis=dim),
    "getitem": _index,
    "embedding": lambda g, ids, table, **unused: g.node("Gather", table, ids),
    "gather": lambda g, x, dim, index: g.node("GatherElements", x, index, axis=dim),
    "scatter": lambda g, x, dim, index, new: g.node("ScatterElements", x, index, new, axis=dim),
    "scatter_add": lambda g, x, dim, index, added: g.node(
        "ScatterElements", x, index, added, axis=dim, reduction="add"
    ),
    "cat": lambda g, parts, dim: g.node("Concat", *parts, axis=dim),
    "chunk": lambda g, x, count, dim: g.nodes("Split", count, x, axis=dim, num_outputs=count),
    "pad": _pad,
    "flatten": _flatten,
    "unflatten": _unflatten,
    "view_as": lambda g, x, like: g.node("Reshape", x, g.node("Shape", like)),
    "expand_as": lambda g, x, like: g.node("Expand", x, g.node("Shape", like)),
    "addmm": lambda g, bias, x, weight: g.node("Gemm", x, weight, bias),
    "linear": _linear,
    "int8_linear": _int8_linear,
    "layer_norm": lambda g, x, shape, weight, bias, eps: _norm(
        g, "LayerNormalization", x, eps, weight, bias
    ),
    "rms_norm": lambda g, x, shape, weight, eps: _norm(g, "RMSNormalization", x, eps, weight),
    "permute": lambda g, x, *axes: g.node("Transpose", x, perm=axes),
    "attend": _attend,
    "take": _take,
    "take_pairs": lambda g, values, pairs: g.node("GatherND", values, pairs),
    "positions_of": _positions_of,
}
