"""Stepping a batch until all its sentences are done."""

import numpy as np
import torch
from torch import Tensor

from nc.backends.plain import Backend
from nc.errors import not_a_number
from nc.search.beam import BeamSearch, Finished
from nc.search.greedy import GreedySearch

_DROPPED_SHARE = 4  # dropping sentences copies the caches, so it waits until one in four is done
_SLOTS_BETWEEN_COMPACTIONS = 100

Search = BeamSearch | GreedySearch
_State = tuple[Search, Backend, Tensor]  # with the fewest live sentences that it goes on for


def finish(search: Search, backend: Backend, is_fused: bool = False) -> tuple[Finished, list[str]]:
    """With the names of the scorers, in the order of their log-probabilities."""
    names, most_steps, beams = search.scorers.names, search.tokens.shape[2], search.rules.beams
    is_replayed = is_fused and not backend.ops.reads_values  # then no shape may change
    at_once = (
        max(4, _SLOTS_BETWEEN_COMPACTIONS // beams) if backend.ops.reads_values else most_steps
    )
    parts, taken = [], 0
    while True:
        size = len(search.numbers)
        idle = 0 if search.scorers.rescoring else size // _DROPPED_SHARE
        fewest = search.numbers.new_full((), 1 if is_replayed else size - idle)
        steps = min(at_once, most_steps - taken)
        search, *_ = backend.repeat(_step, (search, backend, fewest), steps, is_fused)
        parts.append((search.numbers, search.checksums, *search.finished))
        left = search.goes_on.cpu().numpy().nonzero()[0]
        if not len(left) or (taken := int(search.length[0]) - 1) == most_steps:
            break
        search = backend.select(search, torch.from_numpy(left))

    (_, checksums, *results), *later = parts
    for numbers, *of_part in later:
        for result, new in zip((checksums, *results), of_part, strict=True):
            result.index_copy_(0, numbers, new)
    for name, saw_nan in zip(names, np.isnan(checksums.cpu().numpy()).any(0), strict=True):
        if saw_nan:
            raise not_a_number(name)
    return Finished(*results), names


def _step(state: _State) -> tuple[Tensor, _State]:
    search, backend, fewest = state
    search = search.step(backend)
    return search.goes_on.sum(0) >= fewest, (search, backend, fewest)
