"""Telling the user how a run is going, and hearing when they want it stopped."""

import logging
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tqdm import tqdm

from nc.backends import ranks

log = logging.getLogger(__name__)


class Monitor:
    """A progress bar, log lines and TensorBoard curves, from the first rank alone."""

    def __init__(self, name: str, folder: Path, step: int, steps: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._name, self._steps, self._first_step = name, steps, step
        self._is_speaking = ranks.rank() == 0
        self._curves = SummaryWriter(folder, purge_step=step + 1) if self._is_speaking else None
        hidden = None if self._is_speaking else True  # None hides it where there is no terminal
        self._bar = tqdm(desc=name, initial=step, total=steps, unit="step", disable=hidden)
        self._started, self._tokens = time.monotonic(), 0

    def stepped(self, tokens: int, steps: int) -> None:
        self._tokens += tokens
        self._steps = self._bar.total = steps
        self._bar.update()

    def trained(self, step: int, loss: float, learning_rate: float) -> None:
        self._bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
        self._plot(step, {"train/loss": loss, "train/learning_rate": learning_rate})

    def validated(self, step: int, loss: float) -> None:
        seconds = time.monotonic() - self._started
        left = seconds / (step - self._first_step) * max(0, self._steps - step)
        perplexity, speed = math.exp(min(loss, 50)), self._tokens / seconds
        self._plot(step, {"valid/perplexity": perplexity, "train/tokens_per_second": speed})
        with tqdm.external_write_mode(sys.stderr):
            log.info(
                "%s: step %d of %d, valid perplexity %.3f, %.0f tokens/s, %s left",
                *(self._name, step, self._steps, perplexity, speed, tqdm.format_interval(left)),
            )

    def close(self) -> None:
        self._bar.close()
        if self._curves:
            self._curves.close()

    def _plot(self, step: int, values: dict[str, float]) -> None:
        if self._curves:
            for name, value in values.items():
                self._curves.add_scalar(name, value, step)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Inside, SIGTERM and Ctrl-C only set the event, so that the step can end and be saved."""
    requested = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    previous = [signal.signal(number, lambda *_: requested.set()) for number in signals]
    try:
        yield requested
    finally:
        for number, handler in zip(signals, previous, strict=True):
            signal.signal(number, handler)
