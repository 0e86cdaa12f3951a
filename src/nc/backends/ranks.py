"""The processes that torchrun starts. Without torchrun there is one, and nothing is sent."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

Item = TypeVar("Item")
Result = TypeVar("Result")


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if count() > 1 else 0


def count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


@contextmanager
def connected(device: torch.device) -> Iterator[None]:
    """Join the other ranks. CPU tensors travel by gloo, which notices a dead rank at once."""
    if count() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # Death needs no timeout, and a rank may wait long for input or for a slow disk.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, timeout=timedelta(hours=2))
    yield
    dist.destroy_process_group()


def total(*numbers: float) -> list[float]:
    """Each number summed over the ranks."""
    sums = torch.tensor(numbers, dtype=torch.float64)
    if count() > 1:
        dist.all_reduce(sums)
    return sums.tolist()


def sharded(
    work: Callable[[Sequence[Item]], list[Result]], chunks: Iterable[Sequence[Item]]
) -> Iterator[list[Result]]:
    """Deal each chunk out to the ranks. Only the first reads chunks and gets results, in order."""
    if count() == 1:
        yield from map(work, chunks)
        return
    unread = iter(chunks)
    while True:
        message = [next(unread, None) if rank() == 0 else None]
        dist.broadcast_object_list(message)
        if (chunk := message[0]) is None:
            return
        shares: list[Any] = [None] * count()
        dist.gather_object(work(chunk[rank() :: count()]), shares if rank() == 0 else None)
        if rank() == 0:
            yield [shares[i % count()][i // count()] for i in range(len(chunk))]
