"""Running batches on a device: side by side on CPU cores, and in halves when memory runs out."""

import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import torch

from nc.devices import is_out_of_memory, tokens_at_once
from nc.errors import Error
from nc.text.batches import by_length

log = logging.getLogger(__name__)

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_WORKERS = 4  # more would only queue for the interpreter
_GPU_TURN = threading.Lock()  # callers' threads share the free memory and the graphs' pool


class Workers:
    def __init__(
        self, device: torch.device, threads: int | None = None, cuda_graphs: bool = True
    ) -> None:
        if threads is not None and not 1 <= threads <= 1024:
            raise Error("threads must be from 1 to 1024")
        self.device = device
        self.cuda_graphs = cuda_graphs and device.type == "cuda"
        self._threads = threads or torch.get_num_threads()

    def map(
        self,
        work: Callable[[Sequence[Item]], list[Result]],
        items: Sequence[Item],
        lengths: Sequence[int],
        tokens: int,
    ) -> list[Result]:
        """Apply `work` to batches of about `tokens`. Results are in the order of `items`."""
        # A step's operations are too small to share out, so each core takes whole batches.
        workers = min(self._threads, _MAX_WORKERS) if self.device.type == "cpu" else 1
        if workers > 1:
            tokens = min(tokens, max(tokens // 4, sum(lengths) // (2 * workers)))
        batches = [batch.tolist() for batch in by_length(lengths, tokens)]
        workers = min(workers, len(batches))

        def run(batch: list[int]) -> list[Result]:
            if torch.get_num_threads() != self._threads // workers:
                torch.set_num_threads(self._threads // workers)
            with torch.inference_mode(), self._on_device():
                return _in_halves_if_need_be(work, [items[i] for i in batch])

        callers_threads = torch.get_num_threads()
        try:
            with ThreadPoolExecutor(max(workers, 1)) as pool:
                outputs = list((pool.map if workers > 1 else map)(run, batches))
        finally:
            torch.set_num_threads(callers_threads)
        placed = {
            i: result
            for batch, results in zip(batches, outputs, strict=True)
            for i, result in zip(batch, results, strict=True)
        }
        return [placed[i] for i in range(len(items))]

    def score(
        self,
        work: Callable[[Sequence[Item]], list[Result]],
        items: Sequence[Item],
        lengths: Sequence[int],
    ) -> list[Result]:
        """`map` for sentence scorers, which cut each batch up again by length."""
        return self.map(work, items, lengths, 8 * tokens_at_once(self.device))

    @contextmanager
    def _on_device(self) -> Iterator[None]:
        if self.device.type == "cpu":
            yield
            return
        with _GPU_TURN, torch.cuda.device(self.device):
            yield


def _in_halves_if_need_be(
    work: Callable[[Sequence[Item]], list[Result]], batch: Sequence[Item]
) -> list[Result]:
    try:
        return work(batch)
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Retry out here, where the traceback no longer holds the failed attempt's tensors.
    if len(batch) == 1:
        raise Error("out of memory on a single sentence: lower --beam, --k2 or --nbest")
    log.warning("out of memory on %d sentences: trying half as many", len(batch))
    torch.cuda.empty_cache()  # recording a graph can't reclaim cached memory by itself
    halves = batch[: len(batch) // 2], batch[len(batch) // 2 :]
    return [result for half in halves for result in _in_halves_if_need_be(work, half)]
