"""Plain PyTorch: the backend that runs anywhere, and the one that the others depart from."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from nc.backends.cache import TreeCache
from nc.backends.devices import is_out_of_memory
from nc.backends.stepper import Stepper
from nc.errors import Error
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.models.ops import Ops
from nc.text.batches import Forest, Padded, by_length

log = logging.getLogger(__name__)

Result = TypeVar("Result")
Step = Callable[[], None]

OVERHEAD_TOKENS = 10  # what a sentence costs a search whatever its length, in logits above all
_NARROW = 256  # up to this width, a few sentences' operations are too small to share out
_FEWEST_TO_SHARE = 4  # sentences for each worker
_FIRST_PROCESS = os.getpid()


class Backend:
    ops = Ops()
    cache_type = TreeCache
    tokens_at_once = 2048  # what a model reads in one call: few enough for a CPU's cache
    pretrained_logits_at_once = 1 << 25
    lines_at_once = 4000  # enough to sort into batches of like length
    most_workers = 1

    def __init__(self, device: torch.device, dtype: torch.dtype, threads: int | None) -> None:
        self.device, self.dtype = device, dtype
        self.threads = threads or torch.get_num_threads()
        self._widest = 0

    def expect(self, width: int) -> None:
        """Take note of a network that will run here."""
        self._widest = max(self._widest, width)

    def adopt(self, model: Model, frozen: bool = True) -> Model:
        """Make a model ready to decode with. Once `frozen`, it can't be trained or saved."""
        self.expect(model.network.shape.width)
        with self.running(self.threads):
            model.network.to(self.device, self.dtype).eval().requires_grad_(False).use(self.ops)
            if frozen:
                model.network.freeze()
            if model.lexicon:
                model.lexicon = Lexicon(*(table.to(self.device) for table in model.lexicon))
        return model

    def stepper(
        self, network: Transformer, source: Padded | None, sentences: int, beams: int
    ) -> Stepper:
        return Stepper(network, source, self.cache_type(network, sentences, beams))

    def score(self, network: Transformer, source: Padded | None, target: Padded | Forest) -> Tensor:
        """The log-probability of each token [B, T], or of each edge [R]."""
        source = source and source.to(self.device)
        if isinstance(target, Forest):
            return network.edge_log_probs(source, target.to(self.device))
        return network.token_log_probs(source, target.to(self.device))

    def beam_tokens(self, networks: Sequence[Transformer]) -> int:
        """Source tokens times beams in a batch that these networks step through."""
        widths = sum(one.shape.decoder_layers * one.shape.width for one in networks)
        # Keys and values, for up to two target tokens a source token, and twice while copied.
        caches = 8 * widths * self.dtype.itemsize
        logits = 12 * sum(one.target_size for one in networks) // OVERHEAD_TOKENS
        most, memory = self._search_limits()
        return min(most, memory // (caches + logits))

    def _search_limits(self) -> tuple[int, int]:
        """The most beam tokens that pay, and the bytes that a batch may take."""
        return 14_000, 600 << 20

    def recorder(self, network: Transformer, rows: int) -> Callable[[Step], Step] | None:
        """What runs a step once and returns a faster way to repeat it, if there is one."""
        return None

    def reader(self) -> Callable[[Tensor], Tensor | None]:
        """What hands a tensor of each step to the host. It may give an earlier step's, or None."""
        return lambda tensor: tensor

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        return nullcontext()

    def map(
        self, work: Callable[[np.ndarray], Result], lengths: np.ndarray, tokens: int | None = None
    ) -> list[tuple[np.ndarray, Result]]:
        """Batches of about `tokens` in all, as indices into `lengths`, each with its result.

        By default they suit a sentence scorer, which cuts each one up again by length.
        """
        tokens = tokens or 8 * self.tokens_at_once
        workers = min(self.threads, self.most_workers)
        if workers > 1:
            tokens = min(tokens, max(tokens // 4, int(lengths.sum()) // (2 * workers)))
        batches = list(by_length(lengths, tokens))
        is_light = len(batches) == 1 and workers > 1 and self._widest <= _NARROW
        if is_light:
            batches = _shares(batches[0], lengths, min(workers, len(lengths) // _FEWEST_TO_SHARE))
        workers = max(1, min(workers, len(batches)))
        threads = 1 if is_light else self.threads // workers

        def run(batch: np.ndarray) -> list[tuple[np.ndarray, Result]]:
            with self.running(threads), torch.inference_mode():
                return _in_halves_if_need_be(work, batch)

        # A thread's setting leaks into those that start later, so the caller's is restored last.
        with _intra_op_threads(threads), ThreadPoolExecutor(workers) as pool:
            return [
                one for done in (pool.map if workers > 1 else map)(run, batches) for one in done
            ]

    @contextmanager
    def running(self, threads: int) -> Iterator[None]:
        """Our own settings, whatever those of the program around us."""
        with _intra_op_threads(threads), torch.autocast(self.device.type, enabled=False):
            yield


def _shares(batch: np.ndarray, lengths: np.ndarray, count: int) -> list[np.ndarray]:
    """Up to `count` runs of it, with about as many tokens each."""
    ends = lengths[batch].cumsum()
    cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count, side="right")
    return [share for share in np.split(batch, cuts) if len(share)]


@contextmanager
def _intra_op_threads(count: int) -> Iterator[None]:
    # A forked process would wait for ever for OpenMP's threads, which stayed in its parent.
    count = count if os.getpid() == _FIRST_PROCESS else 1
    if (before := torch.get_num_threads()) != count:
        torch.set_num_threads(count)
    try:
        yield
    finally:
        if before != count:
            torch.set_num_threads(before)


def _in_halves_if_need_be(
    work: Callable[[np.ndarray], Result], batch: np.ndarray
) -> list[tuple[np.ndarray, Result]]:
    try:
        return [(batch, work(batch))]
    except Exception as error:
        if not is_out_of_memory(error):
            raise
    # Retry out here, where the traceback no longer holds the failed attempt's tensors.
    if len(batch) == 1:
        raise Error("out of memory on a single sentence: lower `beam=`, `k2=` or `list_size=`")
    log.warning("out of memory on %d sentences: trying half as many", len(batch))
    torch.cuda.empty_cache()  # recording a graph can't reclaim cached memory by itself
    return [one for half in np.array_split(batch, 2) for one in _in_halves_if_need_be(work, half)]
