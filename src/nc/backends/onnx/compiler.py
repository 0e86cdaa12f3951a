"""Running a function once under a tracer, and from then on as one call of ONNX Runtime.

The function may take and return tensors in tuples, lists and dicts. Anything else among its
arguments is part of what is compiled. It is refused if it reads a tensor's values, and a call
fails if a size that it has read has changed.
"""

import ctypes
import itertools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakSet

import numpy as np
import onnxruntime
import optree
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from nc.backends.onnx.fallback import Settings
from nc.backends.onnx.graph import STEPS, Graph
from nc.backends.onnx.operators import RULES
from nc.backends.plain import Backend

_MOST_PROGRAMS = 48
_QUESTIONS = {"get", "dim"}  # what may be asked of a tensor: its shape, type and device

# One pool of memory serves all programs, where each would keep its own.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({}),
)


class Compiler:
    def __init__(self) -> None:
        self._programs: dict[object, _Program] = {}  # the latest used comes last
        self._lock, self._tracing_thread = threading.Lock(), 0
        _COMPILERS.add(self)

    def after_fork(self) -> None:
        """Other threads stayed in the parent. Freeing a program would wait for its own for ever."""
        self._lock, self._tracing_thread = threading.Lock(), 0
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(list(self._programs.values())))

    @property
    def is_tracing(self) -> bool:
        return self._tracing_thread == threading.get_ident()

    def call(self, settings: Settings, function: Callable, *arguments: Any) -> Any:
        return self._run(settings, function, arguments, None)

    def repeat(self, settings: Settings, step: Callable, state: Any, steps: int) -> Any:
        """Up to that many calls of `step`, which gives whether to go on, and the next state."""
        return self._run(settings, step, (state,), steps)

    def _run(
        self, settings: Settings, function: Callable, arguments: Any, steps: int | None
    ) -> Any:
        leaves, structure = optree.tree_flatten(arguments)
        key = settings, function, structure, *map(_signature, leaves)
        with self._lock:
            if not (program := self._programs.pop(key, None)):
                self._tracing_thread = threading.get_ident()
                try:
                    program = _Program(settings, function, arguments, steps is not None)
                finally:
                    self._tracing_thread = 0
            self._programs[key] = program
            if len(self._programs) > _MOST_PROGRAMS:
                del self._programs[next(iter(self._programs))]
        return program(leaves, steps)


_COMPILERS: WeakSet[Compiler] = WeakSet()


def _after_fork() -> None:
    for compiler in _COMPILERS:
        compiler.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _signature(leaf: object) -> object:
    if isinstance(leaf, Tensor):
        return leaf.ndim, leaf.dtype
    # A backend owns its programs, and so would outlive its last user if they held it.
    return None if isinstance(leaf, Backend) else leaf


class _Program:
    def __init__(
        self, settings: Settings, function: Callable, arguments: Any, is_loop: bool
    ) -> None:
        graph = Graph(settings.packs)
        # Each tensor becomes an object of its own, even if it was given twice.
        arguments = optree.tree_map(lambda x: x.detach() if isinstance(x, Tensor) else x, arguments)
        given = optree.tree_leaves(arguments)
        tensors = [place for place, leaf in enumerate(given) if isinstance(leaf, Tensor)]
        self._inputs = {graph.input(given[place]): place for place in tensors}
        with _Tracer(graph):
            result = function(*arguments)

        # Each leaf of the result either was given and came through, or is an output.
        leaves, self._structure = optree.tree_flatten(result[1] if is_loop else result)
        places = {id(leaf): place for place, leaf in enumerate(given)}
        new = [leaf for leaf in leaves if id(leaf) not in places]
        self._outputs, following = list(map(graph.name, new)), itertools.count(len(given))
        self._places = [places[id(one)] if id(one) in places else next(following) for one in leaves]
        if is_loop:
            names = [graph.name(leaves[place]) for place in tensors]
            first, self._outputs = graph.loop(graph.name(result[0]), names)
            self._inputs = dict(zip(first, tensors, strict=True))

        self._shared = {name: tensor.numpy() for name, tensor in graph.shared.items()}
        self._packed = [
            onnxruntime.OrtValue.ortvalue_from_numpy(one.numpy()) for one in graph.packed.values()
        ]
        options = _options(settings)
        options.add_external_initializers(list(graph.packed), self._packed)
        self._session = onnxruntime.InferenceSession(
            graph.serialised(self._outputs), options, ["CPUExecutionProvider"], enable_fallback=0
        )

    def __call__(self, given: list[Any], steps: int | None) -> Any:
        arrays = {name: given[place].numpy() for name, place in self._inputs.items()}
        if steps is not None:
            arrays[STEPS] = np.array(steps)
        outputs = self._session.run(self._outputs, arrays | self._shared)
        leaves = [*given, *map(torch.from_numpy, outputs)]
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
        if not any(map(graph.varies, optree.tree_iter((arguments, keywords)))):  # type: ignore[arg-type]
            return result
        if isinstance(result, torch.Size) and operation in _QUESTIONS:
            return _WatchedSize(graph, arguments[0], result)
        if operation not in _QUESTIONS:
            if operation not in RULES:
                raise NotImplementedError(f"the tracer has no rule for {operation}")
            names = RULES[operation](graph, *arguments, **keywords)
            for tensor, name in zip(*map(optree.tree_leaves, (result, names)), strict=True):
                graph.bind(tensor, name)
        return result


class _WatchedSize(Sequence[int]):
    """A size that is read becomes a constant, so the graph then insists on it."""

    def __init__(self, graph: Graph, tensor: Tensor, size: torch.Size) -> None:
        self._graph, self._tensor, self._size = graph, tensor, size

    def __len__(self) -> int:
        return len(self._size)

    def __getitem__(self, index: Any) -> Any:
        axes = range(len(self))[index]
        for axis in axes if isinstance(axes, range) else [axes]:
            self._graph.insist_on_size(self._tensor, axis, self._size[axis])
        return self._size[index]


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
