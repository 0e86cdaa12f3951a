"""Fitting training runs into the time and the cores that there are."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from multiprocessing.connection import wait

import torch

from nc.backends import Backend, choose_backend, ranks
from nc.errors import Error
from nc.training.run import Run

# Tokens in all, under which starting processes costs more than it saves.
_WORTH_PROCESSES = {"cpu": 1_000_000, "cuda": 20_000_000}
_WIDEST_TO_SHARE = {"cpu": 512, "cuda": 256}  # wider runs need all the memory, or fill a GPU alone
_GPU_BYTES_A_RUN = 6 << 30
_RUNS_TO_FILL_A_GPU = 2


class Lanes:
    """Runs that don't depend on each other, in queues that go on side by side.

    On a CPU, each core is faster with a run of its own. A GPU waits for the host of one narrow run.
    """

    def __init__(
        self, runs: Sequence[Run], shares: Sequence[float], backend: Backend, has_budget: bool
    ) -> None:
        """`shares` say how much of a budget each run gets, relative to the others in its lane."""
        self.count = _lane_count(runs, backend, has_budget)
        self._lanes: list[list[int]] = [[] for _ in range(self.count)]
        for number in sorted(range(len(runs)), key=lambda number: -shares[number]):
            min(self._lanes, key=lambda lane: sum(shares[one] for one in lane)).append(number)
        self._shares, self._backend, self.threads = shares, backend, backend.threads // self.count
        is_on_gpu = backend.device.type == "cuda"
        self.crowding = max(1, self.count / _RUNS_TO_FILL_A_GPU) if is_on_gpu else 1

    def longest(self, minutes: Sequence[float]) -> float:
        """The time for all the runs, given each one's."""
        return max(sum(minutes[number] for number in lane) for lane in self._lanes)

    def shares_of_time(self) -> list[float]:
        totals = {n: sum(self._shares[one] for one in lane) for lane in self._lanes for n in lane}
        return [share / totals[number] for number, share in enumerate(self._shares)]

    def train(self, runs: Sequence[Run]) -> None:
        lanes = [[runs[number] for number in lane] for lane in self._lanes]
        if self.count == 1:
            for run in lanes[0]:
                run.train(self._backend, follow_changes=True)
        else:
            _side_by_side(lanes, self._backend.device, self.threads)


def _lane_count(runs: Sequence[Run], backend: Backend, has_budget: bool) -> int:
    kind, most = backend.device.type, min(len(runs), backend.threads)
    tokens = sum(run.settings.steps * run.settings.batch_tokens for run in runs)
    if most < 2 or ranks.count() > 1 or not (has_budget or tokens > _WORTH_PROCESSES[kind]):
        return 1
    if any(run.shape.width > _WIDEST_TO_SHARE[kind] or run.settings.rank for run in runs):
        return 1
    if kind == "cuda":
        memory = torch.cuda.get_device_properties(backend.device).total_memory
        return max(1, min(most, memory // _GPU_BYTES_A_RUN))
    return most


def _side_by_side(lanes: Sequence[Sequence[Run]], device: torch.device, threads: int) -> None:
    torch.cuda.empty_cache()
    context = multiprocessing.get_context("spawn")
    failures, level = context.SimpleQueue(), logging.getLogger("nc").getEffectiveLevel()
    processes = [
        context.Process(target=_train_lane, args=(lane, device, threads, level, failures))
        for lane in lanes
    ]
    try:
        for process in processes:
            process.start()
        while running := [one.sentinel for one in processes if one.is_alive()]:
            if any(process.exitcode for process in processes):
                break
            wait(running)
    finally:
        for process in filter(lambda one: one.is_alive(), processes):
            process.terminate()  # it saves its run first
            process.join()
    if not failures.empty():
        raise failures.get()
    if any(process.exitcode for process in processes):
        raise Error("a training process was killed: the same command goes on from its checkpoint")


def _train_lane(
    runs: Sequence[Run],
    device: torch.device,
    threads: int,
    level: int,
    failures: multiprocessing.SimpleQueue,
) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(message)s")
    logging.getLogger("nc").setLevel(level)
    torch.set_num_threads(threads)
    try:
        for run in runs:
            run.train(choose_backend(device, threads), follow_changes=True)
    except torch.OutOfMemoryError:
        failures.put(Error("the GPU is too full for runs side by side: give `threads=1`"))
        sys.exit(1)
    except (Error, OSError, KeyboardInterrupt) as error:
        failures.put(error)
        sys.exit(1)
