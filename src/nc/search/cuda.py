"""Keeping a GPU busy during search: steps replayed as a graph, and results read one step late."""

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor


class LateReader:
    """Gives the host the previous step's value, so that it never waits for the latest step."""

    def __init__(self) -> None:
        self._pending: tuple[Tensor, torch.cuda.Event] | None = None

    def exchange(self, value: Tensor) -> Tensor | None:
        if value.is_cpu:
            return value
        earlier = self._pending
        copy = value.to("cpu", non_blocking=True, copy=True)
        self._pending = copy, torch.cuda.current_stream().record_event()
        if earlier is None:
            return None
        earlier[1].synchronize()
        return earlier[0]


class _Recorder:
    def __init__(self, device: torch.device) -> None:
        self._stream = torch.cuda.Stream(device)
        self._latest: torch.cuda.CUDAGraph | None = None  # holding it keeps its memory pool
        with torch.cuda.stream(self._stream):  # cuBLAS keeps a workspace for each stream
            square = torch.ones(16, 16, device=device)
            torch.addmm(square[0], square, square)

    def record(self, step: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        # The step runs for real first, which also warms up what the recording will call.
        step()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Not `torch.cuda.graph`, which collects garbage and empties the allocator every time.
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._latest.pool() if self._latest else None, "thread_local")
            try:
                step()
            finally:
                graph.capture_end()
        self._latest = graph
        return graph.replay


_recorder = cache(_Recorder)


def run_and_record(step: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """Run `step` once, and return a call that runs it again at the cost of one launch."""
    return _recorder(device).record(step)
