"""Plain PyTorch: the backend that runs anywhere, and the one that the others depart from."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import numpy as np
import optree
import torch
from torch import Tensor

from nc.backends import turns
from nc.backends.cache import FixedCache, GrowingCache
from nc.backends.devices import is_out_of_memory
from nc.errors import Error
from nc.models.adaptive import AdaptiveSoftmax
from nc.models.model import Model
from nc.models.network import Transformer
from nc.models.ops import Ops
from nc.models.packing import AllBeams, LiveBeams, Packing
from nc.text.batches import Forest, Padded, by_length
from nc.text.lines import chunks

log = logging.getLogger(__name__)

Result = TypeVar("Result")
State = TypeVar("State")
Step = Callable[[State], tuple[Tensor, State]]  # gives whether to go on, and the next state

OVERHEAD_TOKENS = 10  # what a sentence costs a search whatever its length, in logits above all
_NARROW = 256
_BEAMS_TO_FILL_A_CACHE = 5
_TURNS_A_BATCH = 4
_SCORED_TOKENS = 16_384
_FEWEST_TO_SHARE = 4  # sentences for each worker
_FEW_ITEMS = 64  # for each worker
_FIRST_PROCESS = os.getpid()


class Backend:
    ops = Ops()
    logits_at_once = 1 << 20  # few enough for a CPU's cache
    pretrained_logits_at_once = 1 << 25
    lines_at_once = 4000  # enough to sort into batches of like length
    most_workers = 1
    cache_copies = 2  # while a step makes the next of the last

    def __init__(self, device: torch.device, dtype: torch.dtype, threads: int | None) -> None:
        self.device, self.dtype = device, dtype
        self.threads = threads or torch.get_num_threads()
        self._widest = 0

    def expect(self, width: int) -> None:
        """Take note of a network that will run here."""
        self._widest = max(self._widest, width)

    @property
    def is_narrow(self) -> bool:
        """Whether a few sentences' operations are too small to share out among threads."""
        return self._widest <= _NARROW

    @property
    def lanes(self) -> int:
        """How many small batches are best run at once."""
        return min(self.threads, self.most_workers) if self.is_narrow else 1

    @property
    def tokens_at_once(self) -> int:
        """What a model reads in one call: few enough for a CPU's cache."""
        return 640 if self.is_narrow else 2048

    def adopt(self, model: Model) -> Model:
        """Make a model ready to decode with. It can then no longer be trained."""
        self.expect(model.network.shape.width)
        # T5 was trained in bfloat16, and its states overflow float16.
        overflows = model.network.shape.relative_buckets and self.dtype == torch.float16
        dtype = torch.bfloat16 if overflows else self.dtype
        with self.running(self.threads):
            model.network.to(self.device, dtype).eval().requires_grad_(False).use(self.ops)
            if isinstance(model.network.tokens, AdaptiveSoftmax):
                model.network.tokens.freeze()
            model.lexicon = model.lexicon and model.lexicon.to(self.device)
        return model

    def quantises(self, width: int) -> bool:
        """Whether a network of this width decodes in int8."""
        return False

    @property
    def has_int8(self) -> bool:
        return self.quantises(self._widest)

    def unquantised(self) -> Self:
        """For models whose scores have to be exact."""
        return self

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """Run a function of tensors that reads no values, and so can be compiled."""
        return function(*arguments)

    def call_often(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """The same for a step, whose few rows make it worth preparing the weights."""
        return function(*arguments)

    def cache(
        self, network: Transformer, sentences: int, beams: int, steps: int, is_fused: bool
    ) -> GrowingCache | FixedCache:
        return GrowingCache.empty(network, sentences, beams)

    def packing(self, is_alive: Tensor) -> Packing:
        return LiveBeams.of(is_alive) if self.ops.reads_values else AllBeams(is_alive.shape[1])

    def fuses(self, network: Transformer, rows: int) -> bool:
        """Whether a search's steps, if they read no values, are best run without Python."""
        return False

    def repeat(self, step: Step[State], state: State, steps: int, is_fused: bool) -> State:
        """Take up to that many steps. A backend may notice one step late that it is to stop."""
        for _ in range(steps):
            goes_on, state = step(state)
            if not goes_on:
                break
        return state

    def select(self, state: State, sentences: Tensor) -> State:
        """Every tensor in `state`, with only these sentences."""
        sentences = sentences.to(self.device, non_blocking=True)

        def is_cache(part: Any) -> bool:
            return isinstance(part, GrowingCache | FixedCache)

        def selected(part: Any) -> Any:
            if is_cache(part):
                return part.of_sentences(sentences)
            return part.index_select(0, sentences) if isinstance(part, Tensor) else part

        return optree.tree_map(selected, state, is_leaf=is_cache)  # type: ignore[arg-type, return-value]

    def score(self, network: Transformer, source: Padded | None, target: Padded | Forest) -> Tensor:
        """The log-probability of each token [B, T], with 0 at padding, or of each edge [R]."""
        source, target = source and source.to(self.device), target.to(self.device)
        if isinstance(target, Forest):
            if network.shape.lead_in is not None:
                target = target.under(network.shape.lead_in)
            states = self.call(network.edge_states, source, target)
            return self.pick(network, states, target.edge_tokens)
        states = self.call(network.forward, source, target.ids)
        if self.ops.reads_values:  # then padding needs no logits
            picked = self.pick(network, states[target.mask], target.ids[target.mask])
            return picked.new_zeros(target.ids.shape).masked_scatter_(target.mask, picked)
        picked = self.pick(network, states.flatten(0, 1), target.ids.flatten())
        return picked.view_as(target.ids).masked_fill(~target.mask, 0)

    def pick(self, network: Transformer, hidden: Tensor, tokens: Tensor) -> Tensor:
        """The log-probabilities of `tokens` [R] after `hidden` [R, D]."""
        tiles = self.tiles(network, hidden, tokens[:, None])
        return torch.cat([self.call(network.tokens.pick, *tile) for tile in tiles])[:, 0]

    def tiles(
        self, network: Transformer, hidden: Tensor, tokens: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Runs of rows whose logits take bounded memory."""
        rows = max(256, 1 << (self.logits_at_once // network.target_size).bit_length())
        return zip(hidden.split(rows), tokens.split(rows), strict=True)

    def search_tokens(self, networks: Sequence[Transformer], beams: int) -> int:
        """Source tokens in a batch that these networks step through."""
        widths = sum(one.shape.decoder_layers * one.shape.attention_width for one in networks)
        # Keys and values, for up to two target tokens a source token.
        caches = 4 * self.cache_copies * widths * self.dtype.itemsize
        logits = 12 * sum(one.target_size for one in networks) // OVERHEAD_TOKENS
        most, memory = self._search_limits()
        # Each step reads all the sources' keys and values, so those should stay in a CPU's cache.
        most //= max(beams, _BEAMS_TO_FILL_A_CACHE * (self.device.type == "cpu"))
        return max(1, min(most, memory // (caches + logits) // beams))

    def _search_limits(self) -> tuple[int, int]:
        """The most beam tokens that pay, and the bytes that a batch may take."""
        return 10_000, (600 << 20) // (1 if self.threads <= 2 else 2)

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        return nullcontext()

    def map(
        self, work: Callable[[np.ndarray], Result], lengths: np.ndarray, tokens: int | None = None
    ) -> list[tuple[np.ndarray, Result]]:
        """Batches of about `tokens` in all, as indices into `lengths`, each with its result.

        By default they suit a sentence scorer, which cuts each one up again by length.
        """
        tokens = tokens or max(_SCORED_TOKENS, 8 * self.tokens_at_once)
        tokens = max(1, tokens // _TURNS_A_BATCH) if turns.takes_turns() else tokens
        cores = turns.own_cores(self.threads)
        workers = min(cores, self.most_workers)
        if workers > 1:
            tokens = min(tokens, max(tokens // 4, int(lengths.sum()) // (2 * workers)))
        batches = list(by_length(lengths, tokens))
        is_light = len(batches) == 1 and workers > 1 and self.is_narrow
        if is_light and (count := min(workers, len(lengths) // _FEWEST_TO_SHARE)) > 1:
            batches = _shares(batches[0], lengths, count)
        workers = max(1, min(workers, len(batches)))
        threads = 1 if is_light else cores // workers

        def run(batch: np.ndarray) -> list[tuple[np.ndarray, Result]]:
            with self.running(threads), torch.inference_mode():
                return _in_halves_if_need_be(work, batch)

        with _workers(workers, threads) as mapped:
            found: list[tuple[np.ndarray, Result]] = []
            for some in chunks(batches, workers) if turns.takes_turns() else [batches]:
                with turns.own_turn():
                    found += itertools.chain(*mapped(run, some))
            return found

    def side_by_side(
        self, work: Callable[[list[Any]], list[Result]], items: list[Any]
    ) -> list[Result]:
        """`work` on some items, of which each core takes a share from start to end if they are few.

        Their batches are too small to share out, and one share's Python overlaps another's models.
        """
        count = min(turns.own_cores(self.lanes), len(items) // _FEWEST_TO_SHARE)
        if count < 2 or len(items) > _FEW_ITEMS * count or turns.takes_turns():
            return work(items)

        def run(first: int) -> list[Result]:
            with turns.on_share_of_cores(0):
                return work(items[first::count])

        with _workers(count, 1) as mapped:
            shares = list(mapped(run, range(count)))
        return [shares[i % count][i // count] for i in range(len(items))]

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
def _workers(count: int, threads: int) -> Iterator[Callable[..., Iterator]]:
    """A `map` over that many workers, which each have that many threads."""
    # A thread's setting leaks into those that start later, so the caller's is restored last.
    with (
        _intra_op_threads(threads),
        ThreadPoolExecutor(count) if count > 1 else nullcontext() as pool,
    ):
        yield pool.map if pool else map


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
