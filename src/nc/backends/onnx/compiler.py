"""Running a function once under a tracer, and from then on as one call of ONNX Runtime.

The function may take and return tensors in tuples, lists and dicts. Anything else among its
arguments is part of what is compiled. It must not read a tensor's values, nor the size of an axis
that changes from call to call.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
import optree
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nc.backends.onnx.graph import STEPS, Graph
from nc.backends.onnx.operators import RULES

_MOST_PROGRAMS = 24
_QUESTIONS = {"get", "dim"}  # what may be asked of a tensor: its shape, type and device

# One pool of memory serves all programs, where each would keep its own.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({}),
)


class Settings(NamedTuple):
    threads: int
    quantises: bool
    packs: bool  # keeps a copy of each weight, in the layout that products otherwise make each time


class Compiler:
    def __init__(self) -> None:
        self._programs: OrderedDict[object, _Program] = OrderedDict()
        self._lock, self._tracing_thread = threading.Lock(), 0

    def call(self, settings: Settings, function: Callable, *arguments: Any) -> Any:
        if self._tracing_thread == threading.get_ident():  # it becomes a part of its caller
            return function(*arguments)
        program, tensors = self._program(settings, function, arguments, is_loop=False)
        return program(tensors, {})

    def repeat(self, settings: Settings, step: Callable, state: Any, steps: int) -> Any:
        """Up to that many calls of `step`, which gives whether to go on, and the next state."""
        program, tensors = self._program(settings, step, (state,), is_loop=True)
        return program(tensors, {STEPS: np.array(steps)})

    def _program(
        self, settings: Settings, function: Callable, arguments: Any, is_loop: bool
    ) -> tuple["_Program", list[Tensor]]:
        leaves, structure = optree.tree_flatten(arguments)
        tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
        fixed = [leaf.ndim if isinstance(leaf, Tensor) else leaf for leaf in leaves]
        key = settings, function, is_loop, structure, *fixed
        with self._lock:
            if not (program := self._programs.pop(key, None)):
                self._tracing_thread = threading.get_ident()
                try:
                    program = _Program(settings, function, arguments, is_loop)
                finally:
                    self._tracing_thread = 0
            self._programs[key] = program
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.popitem(last=False)
        return program, tensors


class _Program:
    def __init__(
        self, settings: Settings, function: Callable, arguments: Any, is_loop: bool
    ) -> None:
        graph = Graph(settings.quantises, settings.packs)
        self._inputs: list[str] = []

        def as_input(leaf: Any) -> Any:
            if isinstance(leaf, Tensor):
                self._inputs.append(graph.input(leaf := leaf.detach()))
            return leaf

        arguments = optree.tree_map(as_input, arguments)
        with _Tracer(graph):
            result = function(*arguments)
        leaves, self._structure = optree.tree_flatten(result[1] if is_loop else result)
        names = [graph.name(leaf) for leaf in leaves if isinstance(leaf, Tensor)]
        if is_loop:
            self._inputs, names = graph.loop(graph.name(result[0]), names)
        # Each leaf of the result is an input that came through, an output, or something fixed.
        self._outputs = sorted(set(names) - set(self._inputs))
        self._fixed = [leaf for leaf in leaves if not isinstance(leaf, Tensor)]
        tensors = map([*self._inputs, *self._outputs].index, names)
        others = iter(range(-len(self._fixed), 0))
        self._places = [next(tensors if isinstance(leaf, Tensor) else others) for leaf in leaves]

        self._shared = {name: tensor.numpy() for name, tensor in graph.shared.items()}
        self._packed = [
            onnxruntime.OrtValue.ortvalue_from_numpy(t.numpy()) for t in graph.packed.values()
        ]
        options = _options(settings)
        options.add_external_initializers(list(graph.packed), self._packed)
        self._session = onnxruntime.InferenceSession(
            graph.serialised(self._outputs), options, ["CPUExecutionProvider"], enable_fallback=0
        )

    def __call__(self, tensors: Sequence[Tensor], arrays: dict[str, np.ndarray]) -> Any:
        arrays.update(zip(self._inputs, map(Tensor.numpy, tensors), strict=True), **self._shared)
        computed = map(torch.from_numpy, self._session.run(self._outputs, arrays))
        leaves = [*tensors, *computed, *self._fixed]
        return self._structure.unflatten([leaves[place] for place in self._places])


class _Tracer(TorchFunctionMode):
    """What doesn't depend on the inputs is worked out now, and enters the graph as a constant."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self._graph = graph

    def __torch_function__(
        self, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        graph, keywords, operation = self._graph, keywords or {}, function.__name__.strip("_")
        result = function(*arguments, **keywords)
        if operation not in _QUESTIONS and any(map(graph.varies, optree.tree_iter(arguments))):
            names = RULES[operation](graph, *arguments, **keywords)
            for tensor, name in zip(*map(optree.tree_leaves, (result, names)), strict=True):
                graph.bind(tensor, name)
        return result


def _options(settings: Settings) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = settings.threads
    options.log_severity_level = 4
    # Rewriting the graph takes longer than it saves, and a memory plan suits only one shape.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options
