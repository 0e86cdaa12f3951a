"""The CUDA backend. It keeps a GPU busy: the host reads late, and small steps replay as graphs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache

import torch
from torch import Tensor

from nc.backends.plain import Backend, Step
from nc.models.network import Transformer
from nc.models.ops import Ops

# Below this many multiplications a step, a GPU should be waiting for launches: an estimate.
_REPLAY_BELOW = 2e10
_TURN = threading.RLock()  # callers' threads share the free memory and the graphs' pool


class CudaOps(Ops):
    logits_at_once = 1 << 27
    reads_values = False


class CudaBackend(Backend):
    ops = CudaOps()
    tokens_at_once = 1 << 16
    pretrained_logits_at_once = 1 << 28
    lines_at_once = 20_000

    def __init__(
        self, device: torch.device, dtype: torch.dtype, threads: int | None, graphs: bool
    ) -> None:
        super().__init__(device, dtype, threads)
        self.graphs = graphs

    def _search_limits(self) -> tuple[int, int]:
        unused = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return 1_000_000, (torch.cuda.mem_get_info(self.device)[0] + unused) // 2

    def recorder(self, network: Transformer, rows: int) -> Callable[[Step], Step] | None:
        shape = network.shape
        weights = shape.width * (network.target_size + shape.decoder_layers * 4 * shape.ffn)
        is_bound_by_launches = rows * weights < _REPLAY_BELOW
        return graph_recorder(self.device).record if self.graphs and is_bound_by_launches else None

    def reader(self) -> Callable[[Tensor], Tensor | None]:
        return LateReader().exchange

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        return torch.autocast("cuda", torch.bfloat16)

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        with _TURN, torch.cuda.device(self.device), super().running(threads):
            yield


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

    def record(self, step: Step) -> Step:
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
