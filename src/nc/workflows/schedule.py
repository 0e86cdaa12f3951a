"""Fitting training runs into the time and the cores that there are."""

import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.connection import wait
from typing import NamedTuple

import torch

from nc.backends import Backend, choose_backend, ranks
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.training.examples import Examples
from nc.training.loop import CHECKPOINT, seconds_a_step
from nc.training.run import Run
from nc.training.state import changes_since

# Tokens in all, under which starting processes costs more than it saves.
_WORTH_PROCESSES = {"cpu": 1_000_000, "cuda": 20_000_000}
_WIDEST_TO_SHARE = {"cpu": 512, "cuda": 256}  # wider runs need all the memory, or fill a GPU alone
_GPU_BYTES_A_RUN = 6 << 30
_RUNS_TO_FILL_A_GPU = 2
_VALIDATIONS = 20
_EPOCHS_TO_OVERFIT, _LIGHT_DROPOUT = 40, 0.1


class Job(NamedTuple):
    run: Run
    share: float = 1.0  # of a budget, relative to the other jobs on its cores
    keeps_dropout: bool = False


class Phase:
    """Runs that don't depend on each other.

    On a CPU, each core is faster with a run of its own. A GPU waits for the host of one narrow run.
    """

    def __init__(self, jobs: Sequence[Job], backend: Backend, has_budget: bool) -> None:
        count = _lane_count([job.run for job in jobs], backend, has_budget)
        self.lanes: list[list[Job]] = [[] for _ in range(count)]
        for job in sorted(jobs, key=lambda job: -job.share):
            min(self.lanes, key=lambda lane: sum(one.share for one in lane)).append(job)
        self._backend, self._threads = backend, backend.threads // count

    def speeds(self) -> dict[str, float]:
        """Each run's seconds a step, from a few steps."""
        found, is_on_gpu = {}, self._backend.device.type == "cuda"
        crowding = max(1, len(self.lanes) / _RUNS_TO_FILL_A_GPU) if is_on_gpu else 1
        with self._backend.running(self._threads):
            for run in (job.run for lane in self.lanes for job in lane):
                network, corpus = run.new_model().network, Corpus(run.corpus)
                found[run.folder.name] = crowding * seconds_a_step(
                    network, corpus, run.settings, self._backend
                )
        return found

    def minutes(self, speeds: dict[str, float]) -> float:
        """If every run takes all its steps."""
        lanes = (
            [run.settings.steps * speeds[run.folder.name] for run, *_ in one] for one in self.lanes
        )
        return max(map(sum, lanes)) / 60

    def train(self, speeds: dict[str, float], minutes: float | None) -> None:
        lanes = [[_sized(job, lane, speeds, minutes) for job in lane] for lane in self.lanes]
        if len(lanes) == 1:
            for run in lanes[0]:
                run.train(self._backend, follow_changes=True)
        else:
            _side_by_side(lanes, self._backend.device, self._threads)


def _lane_count(runs: Sequence[Run], backend: Backend, has_budget: bool) -> int:
    kind, most = backend.device.type, min(len(runs), backend.threads)
    tokens = sum(run.settings.steps * run.settings.batch_tokens for run in runs)
    if most < 2 or ranks.count() > 1 or not (has_budget or tokens > _WORTH_PROCESSES[kind]):
        return 1
    if any(run.shape.width > _WIDEST_TO_SHARE[kind] for run in runs):
        return 1
    if kind == "cuda":
        memory = torch.cuda.get_device_properties(backend.device).total_memory
        return max(1, min(most, memory // _GPU_BYTES_A_RUN))
    return most


def _sized(job: Job, lane: Sequence[Job], speeds: dict[str, float], minutes: float | None) -> Run:
    if minutes is None:
        return job.run
    own = minutes * job.share / sum(one.share for one in lane)
    steps = 60 * own / speeds[job.run.folder.name]
    changes = {
        "minutes": own,
        "steps": 10**8,
        "patience": 10**8,
        "validate_every": max(50, round(steps / _VALIDATIONS)),
    }
    run = replace(job.run, settings=job.run.settings.model_copy(update=changes))
    return run if job.keeps_dropout else _with_dropout_for(run, steps)


def _with_dropout_for(run: Run, steps: float) -> Run:
    """A run that has no time to overfit is only slowed by much dropout."""
    settings = run.settings
    if settings.dropout <= _LIGHT_DROPOUT:
        return run
    examples = Examples(Corpus(run.corpus), "train", settings.role)
    batches = sum(1 for _ in examples.in_order(settings.batch_tokens))
    lighter = settings.model_copy(update={"dropout": _LIGHT_DROPOUT})
    began_with_more = changes_since(run.folder / CHECKPOINT, lighter, {}) == "dropout"
    is_short = steps * settings.accumulate < _EPOCHS_TO_OVERFIT * batches
    return replace(run, settings=lighter) if is_short and not began_with_more else run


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


def duration(minutes: float) -> str:
    if minutes < 1.5:
        return f"{max(1, round(60 * minutes))} s"
    return f"{minutes:.0f} min" if minutes < 150 else f"{minutes / 60:.1f} h"
