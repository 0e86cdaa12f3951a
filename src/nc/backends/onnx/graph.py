"""An ONNX graph, written one node at a time."""

import importlib.util
import runpy
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

# Only the schema: importing the whole package would add most of a second to every command.
_PACKAGE = importlib.util.find_spec("onnx")
assert _PACKAGE and _PACKAGE.origin
_SCHEMA = runpy.run_path(str(Path(_PACKAGE.origin).with_name("onnx_ml_pb2.py")))
_Attribute, _Tensor = _SCHEMA["AttributeProto"], _SCHEMA["TensorProto"]

TYPES = {
    torch.float32: _Tensor.FLOAT,
    torch.float64: _Tensor.DOUBLE,
    torch.int64: _Tensor.INT64,
    torch.int8: _Tensor.INT8,
    torch.uint8: _Tensor.UINT8,
    torch.bool: _Tensor.BOOL,
}
STEPS = "steps"  # the input that limits a loop
_OPERATOR_SETS = {"": 23, "com.microsoft": 1}
_INLINE_BYTES = 16_384

Operand = Tensor | str | list[int] | None  # a string is a value's name, and None leaves one out


class _Node(NamedTuple):
    operator: str
    inputs: tuple[str, ...]
    attributes: tuple[tuple[str, Any], ...]


class Graph:
    def __init__(self, packs: bool) -> None:
        self._packs = packs
        # Large constants, which are handed over apart from the graph.
        self.shared: dict[str, Tensor] = {}
        self.packed: dict[str, Tensor] = {}
        self._model = _SCHEMA["ModelProto"](ir_version=10, graph={"name": "traced"})
        for domain, version in _OPERATOR_SETS.items():
            self._model.opset_import.add(domain=domain, version=version)
        self._graph = self._model.graph
        # Weakly, since all of a wide network's activations together take gigabytes.
        self._variables: dict[int, tuple[str, weakref.ref[Tensor]]] = {}
        self._constants: dict[object, tuple[str, object]] = {}
        self._made: dict[_Node, list[str]] = {}
        self._checks: set[str] = set()
        # For rules that look back: each normalisation by its result, and each mask made whole.
        self.norms: dict[str, tuple[Any, ...]] = {}
        self.whole_masks: dict[Tensor | None, str | None] = {None: None}

    def varies(self, tensor: object) -> bool:
        """Whether it depends on the graph's inputs."""
        bound = self._variables.get(id(tensor))  # or an earlier tensor had that id
        return tensor is not None and bound is not None and bound[1]() is tensor

    def bind(self, tensor: Tensor, name: str) -> None:
        self._variables[id(tensor)] = name, weakref.ref(tensor)

    def input(self, tensor: Tensor) -> str:
        """Every axis may have another size in each run."""
        self.bind(tensor, name := f"input{len(self._graph.input)}")
        self._graph.input.add(name=name, type=_type(tensor.dtype, [None] * tensor.dim()))
        return name

    def node(self, operator: str, *operands: Operand, **attributes: Any) -> str:
        [name] = self.nodes(operator, 1, *operands, **attributes)
        return name

    def nodes(self, operator: str, count: int, *operands: Operand, **attributes: Any) -> list[str]:
        """The names of its `count` results. A node that is there already serves again."""
        node = _Node(operator, tuple(map(self.name, operands)), tuple(attributes.items()))
        return self._made.setdefault(node, [f"{len(self._made)}.{i}" for i in range(count)])

    def insist_on_size(self, tensor: Tensor, axis: int, size: int) -> None:
        """Make a run fail if the axis has another size."""
        found = self.node("Shape", tensor, start=axis, end=axis + 1)
        gap = self.node("Abs", self.node("Sub", found, [size]))
        self._checks.add(self.node("Gather", [0], gap))  # which looks past a list of one

    def name(self, operand: Operand) -> str:
        if operand is None or isinstance(operand, str):
            return operand or ""
        if self.varies(operand):
            return self._variables[id(operand)][0]
        array = torch.as_tensor(operand).detach().contiguous()
        if array.nbytes > _INLINE_BYTES:  # as an input, it is shared with PyTorch and not copied
            if id(operand) not in self._constants:
                self._constants[id(operand)] = (name := f"shared{len(self._constants)}"), operand
                self.shared[name] = array
            return self._constants[id(operand)][0]
        if (key := (array.dtype, array.shape, array.numpy().tobytes())) not in self._constants:
            self._constants[key] = (name := f"constant{len(self._constants)}"), None
            self._initialiser(name, array, raw_data=key[2])
        return self._constants[key][0]

    def weight(self, matrix: Tensor) -> Operand:
        """For a product, which may keep a packed copy of it."""
        if not self._packs or self.varies(matrix):
            return matrix
        self.packed[name := f"weight{len(self.packed)}"] = matrix.detach().contiguous()
        place = [{"key": "location", "value": "memory"}]
        self._initialiser(name, matrix, data_location=_Tensor.EXTERNAL, external_data=place)
        return name

    def loop(self, goes_on: str, following: Sequence[str]) -> tuple[list[str], list[str]]:
        """Make all the nodes a loop's body, in which each input is replaced by a `following` value.

        Returns the names of all first values, and of the last values of those that change.
        """
        outer = self._graph
        body = _SCHEMA["GraphProto"](name="step", output=[{"name": goes_on}])
        self._write_nodes(body, [goes_on, *following])
        body.input.add(name="step", type=_type(torch.int64))
        body.input.add(name="goes on", type=_type(torch.bool))
        carried = []
        for value, name in zip(outer.input, following, strict=True):
            if name != value.name:
                body.input.append(value)
                body.output.add(name=name)
                carried.append((f"first {value.name}", f"last {value.name}"))
                value.name = carried[-1][0]
        first = [value.name for value in outer.input]
        outer.input.add(name=STEPS, type=_type(torch.int64))
        inputs, outputs = zip(*carried, strict=True)
        inputs = STEPS, self.name(torch.tensor(True)), *inputs
        loop = outer.node.add(op_type="Loop", input=inputs, output=outputs)
        loop.attribute.add(name="body", type=_Attribute.GRAPH, g=body)
        return first, list(outputs)

    def serialised(self, outputs: Sequence[str]) -> bytes:
        self._write_nodes(self._graph, outputs)
        for name, tensor in self.shared.items():
            self._graph.input.add(name=name, type=_type(tensor.dtype, tensor.shape))
        for name in outputs:
            self._graph.output.add(name=name)
        return self._model.SerializeToString()

    def _write_nodes(self, graph: Any, outputs: Sequence[str]) -> None:
        """Those made so far that the outputs or a check depend on."""
        needed, kept = {*outputs, *self._checks}, []
        for one, results in reversed(self._made.items()):
            if needed.intersection(results):
                needed.update(one.inputs)
                kept.append((one, results))
        self._made.clear()
        for (operator, inputs, attributes), results in reversed(kept):
            domain, _, kind = operator.rpartition(".")
            node = graph.node.add(op_type=kind, domain=domain, input=inputs, output=results)
            node.attribute.extend(_attribute(*one) for one in attributes)

    def _initialiser(self, name: str, like: Tensor, **data: Any) -> None:
        self._graph.initializer.add(name=name, dims=like.shape, data_type=TYPES[like.dtype], **data)


def _type(dtype: torch.dtype, sizes: Sequence[int | None] = ()) -> dict:
    axes = [{"dim_value": size} for size in sizes]
    return {"tensor_type": {"elem_type": TYPES[dtype], "shape": {"dim": axes}}}


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, float):
        return _Attribute(name=name, type=_Attribute.FLOAT, f=value)
    if isinstance(value, str):
        return _Attribute(name=name, type=_Attribute.STRING, s=value.encode())
    if isinstance(value, tuple):
        return _Attribute(name=name, type=_Attribute.INTS, ints=value)
    return _Attribute(name=name, type=_Attribute.INT, i=int(value))
