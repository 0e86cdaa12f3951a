"""The CUDA backend. It keeps a GPU busy: the host reads late, and small steps replay as graphs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import optree
import torch
from torch import Tensor

from nc.backends import cuda_attention
from nc.backends.cache import FixedCache
from nc.backends.plain import Backend, State, Step
from nc.models.network import Transformer
from nc.models.ops import Ops

# Below this many multiplications a step, a GPU should be waiting for launches: an estimate.
_REPLAY_BELOW = 2e10
_TURN = threading.RLock()  # callers' threads share the free memory and the graphs' pool


class CudaOps(Ops):
    reads_values = False
    attend = staticmethod(cuda_attention.attend)


class CudaBackend(Backend):
    ops = CudaOps()
    logits_at_once = 1 << 27
    tokens_at_once = 1 << 16
    pretrained_logits_at_once = 1 << 28
    lines_at_once = 20_000
    cache_copies = 1

    def __init__(
        self, device: torch.device, dtype: torch.dtype, threads: int | None, graphs: bool
    ) -> None:
        super().__init__(device, dtype, threads)
        self.graphs = graphs

    def _search_limits(self) -> tuple[int, int]:
        unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return 1_000_000, (torch.cuda.mem_get_info(self.device)[0] + unused) * 3 // 4

    def cache(
        self, network: Transformer, sentences: int, beams: int, steps: int, is_fused: bool
    ) -> FixedCache:
        steps += network.shape.lead_in is not None
        return FixedCache.empty(network, sentences, beams, steps, is_fused)

    def fuses(self, network: Transformer, rows: int) -> bool:
        shape = network.shape
        weights = shape.width * (network.target_size + shape.decoder_layers * 4 * shape.ffn)
        return self.graphs and rows * weights < _REPLAY_BELOW

    def repeat(self, step: Step[State], state: State, steps: int, is_fused: bool) -> State:
        reader, step = LateReader(), self._replayed(step) if is_fused else step
        for _ in range(steps):
            goes_on, state = step(state)
            if (earlier := reader.exchange(goes_on)) is not None and not earlier:
                break
        return state

    def _replayed(self, step: Step[State]) -> Step[State]:
        """It writes the next state over the last one, so it can be recorded once."""
        replay: Callable[[], None] | None = None
        goes_on = torch.ones((), dtype=torch.bool, device=self.device)

        def in_place(state: State) -> tuple[Tensor, State]:
            nonlocal replay
            if replay:
                replay()
            else:
                recorder = graph_recorder(self.device)
                replay = recorder.record(lambda: _overwrite((goes_on, state), step(state)))
            return goes_on, state

        return in_place

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        return torch.autocast("cuda", torch.bfloat16)

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with _TURN, torch.cuda.device(self.device), super().running(threads):
            yield


def _overwrite(state: Any, following: Any) -> None:
    for old, new in zip(optree.tree_leaves(state), optree.tree_leaves(following), strict=True):
        if isinstance(old, Tensor) and old is not new:
            old.copy_(new)


class LateReader:
    """Gives the host the previous step's value, so that it never waits for the latest step."""

    def __init__(self) -> None:
        self._pending: tuple[Tensor, torch.cuda.Event] | None = None

    def exchange(self, value: Tensor) -> Tensor | None:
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
        """Run `step` once, and return a call that runs it again at the cost of one launch."""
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


graph_recorder = cache(_Recorder)
