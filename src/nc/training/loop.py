"""The training loop."""

import itertools
import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing, nullcontext
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nc.backends import Backend, ranks
from nc.corpus.mixture import Mixture
from nc.errors import Error
from nc.models.network import Transformer
from nc.text.batches import Padded
from nc.training.examples import Batch, Examples
from nc.training.loss import Loss
from nc.training.low_rank import add_updates, merge_updates
from nc.training.monitor import Monitor, stop_requests
from nc.training.recipe import Training
from nc.training.state import TrainingState

log = logging.getLogger(__name__)

CHECKPOINT = "checkpoint.safetensors"
_REPORT_EVERY = 10  # steps; reading the loss makes the host wait for a GPU
_REST_OF_A_STEP = 1.3  # batching, the optimiser and validation, beside the passes
_MOST_SKIPPED = 10  # steps in a row with gradients that aren't finite


class Trainer:
    def __init__(
        self,
        network: Transformer,
        mixture: Mixture,
        settings: Training,
        folder: Path,
        origin: dict[str, Any],
        backend: Backend,
        both_ways: bool = False,
    ) -> None:
        """With `both_ways`, every other step trains a direct model as a channel model."""
        self._settings, self._folder = settings, folder
        self._backend, self._device = backend, backend.device
        _make_trainable(network, settings, backend)
        self._train = Examples(mixture, "train", settings.role, settings.rates)
        self._turned = Examples(mixture, "train", "channel", settings.rates) if both_ways else None
        self._valid = Examples(mixture, "valid", settings.role)
        self.state = TrainingState(network, settings, origin)
        if (folder / CHECKPOINT).exists():
            self.state.resume(folder / CHECKPOINT)
        self._weights, self._averages = map(self.state.trained, (network, self.state.average))
        self._skipped = torch.zeros((), device=self._device)
        self._loss: nn.Module = Loss(
            network, backend, settings.label_smoothing, settings.consistency
        )
        if ranks.count() > 1:
            self._loss = nn.parallel.DistributedDataParallel(
                self._loss, broadcast_buffers=False, gradient_as_bucket_view=True
            )

    @property
    def is_finished(self) -> bool:
        progress, settings = self.state.progress, self._settings
        is_late = progress.seconds >= 60 * (settings.minutes or math.inf)
        return is_late or progress.step >= settings.steps or progress.stale >= settings.patience

    @property
    def _steps(self) -> int:
        """How many the run will have. On a schedule by the clock, as its pace so far suggests."""
        progress, settings = self.state.progress, self._settings
        if not (settings.minutes and progress.seconds):
            return settings.steps
        expected = int(progress.step * 60 * settings.minutes / progress.seconds)
        return min(settings.steps, max(expected, progress.step + 1))

    @property
    def _examples(self) -> Examples:
        """For the present step."""
        return self._turned if self._turned and self.state.progress.step % 2 else self._train

    def run(self) -> Transformer:
        """Train to the end, and return the averaged weights that validated best."""
        settings, progress = self._settings, self.state.progress
        if progress.step and not self.is_finished:
            log.info("%s: resuming after step %d", self._folder.name, progress.step)
        if not self.is_finished:
            monitor = Monitor(
                self._folder.name, self._folder / "curves", progress.step, settings.steps
            )
            with closing(monitor):
                self._train_until_finished(monitor)
        if progress.best_loss is None:
            self._validate()
        merge_updates(self.state.best)
        return self.state.best

    def _train_until_finished(self, monitor: Monitor) -> None:
        settings, progress = self._settings, self.state.progress
        batches = self._train.shuffled(settings.batch_tokens, settings.seed, progress.position)
        saved_at = stepped_at = time.monotonic()
        with stop_requests() as stop_requested:
            while not self.is_finished:
                indices, positions = zip(
                    *itertools.islice(batches, settings.accumulate), strict=True
                )
                progress.step, progress.position = progress.step + 1, positions[-1]
                tokens = sum(
                    int(self._examples.predicted.lengths(index).sum()) for index in indices
                )
                loss = self._update(indices, tokens)
                if settings.minutes:  # all ranks go by the same clock
                    [spent] = ranks.total(-stepped_at + (stepped_at := time.monotonic()))
                    progress.seconds += spent / ranks.count()
                monitor.stepped(tokens, self._steps)

                validates = progress.step % settings.validate_every == 0 or self.is_finished
                if validates or progress.step % _REPORT_EVERY == 0:
                    self._check_gradients()
                    rate = settings.learning_rate_at(progress.step, self._steps)
                    monitor.trained(progress.step, ranks.total(float(loss))[0], rate)
                if validates:
                    monitor.validated(progress.step, self._validate())

                [stops] = ranks.total(stop_requested.is_set())
                is_due = validates or time.monotonic() - saved_at >= 60 * settings.save_minutes
                if ranks.rank() == 0 and (
                    stops or self.is_finished or (is_due and not self._skipped)
                ):
                    self.state.save(self._folder / CHECKPOINT)
                    saved_at = time.monotonic()
                if stops:
                    log.info("saved after step %d: the same command goes on", progress.step)
                    raise KeyboardInterrupt

    def _update(self, indices: Sequence[np.ndarray], tokens: int) -> Tensor:
        """One step on the batches, whose gradient is the same however many ranks share them."""
        settings, step, count = self._settings, self.state.progress.step, ranks.count()
        seed = np.random.SeedSequence([settings.seed, step, ranks.rank()]).generate_state(1)
        torch.manual_seed(int(seed[0]))
        # Where batches don't go round evenly, they are cut into shares that do.
        cuts = count // math.gcd(count, len(indices))
        shares = list(itertools.product(range(len(indices)), range(cuts)))[ranks.rank() :: count]
        total = torch.zeros((), device=self._device)
        sides_of = cache(lambda place: self._examples.sides(indices[place], step))
        for number, (place, cut) in enumerate(shares, 1):
            sides = sides_of(place)
            share = np.arange(cut, len(sides[0]), cuts)
            # An empty share still takes part in the exchange, with a sentence of no weight.
            rows, weight = (share, 1 / tokens) if len(share) else (np.arange(1), 0.0)
            batch = self._examples.batch(sides, self._device, settings.prefix_share, rows)
            is_silent = count > 1 and number < len(shares)
            with self._loss.no_sync() if is_silent else nullcontext():  # type: ignore[operator]
                loss = self._loss(batch, self._examples is self._turned) * weight
                (loss * count).backward()  # DDP divides by the count
            total += loss.detach()
        self._apply_gradients()
        return total

    @torch.no_grad()
    def _apply_gradients(self) -> None:
        settings, optimiser, step = self._settings, self.state.optimiser, self.state.progress.step
        gradients = [weight.grad for weight in self._weights if weight.grad is not None]
        norm = nn.utils.get_total_norm(gradients, foreach=True)
        # The fused optimiser takes these from a gradient scaler: it clips and skips on the device.
        is_broken = (~norm.isfinite()).float()
        vars(optimiser).update(
            grad_scale=(norm / settings.clip_norm).clamp(min=1), found_inf=is_broken
        )
        for group in optimiser.param_groups:
            group["lr"] = settings.learning_rate_at(step, self._steps)
        optimiser.step()
        optimiser.zero_grad()
        self._skipped = (self._skipped + 1) * is_broken
        horizon = min(settings.average_steps, 1 + step / 10)
        torch._foreach_lerp_(self._averages, self._weights, 1 / horizon)

    def _check_gradients(self) -> None:
        if (skipped := int(self._skipped)) >= min(_MOST_SKIPPED, self._settings.steps):
            raise Error(
                f"the gradients were not finite for {skipped} steps in a row, up to step "
                f"{self.state.progress.step}: lower learning_rate; any earlier checkpoint is kept "
                f"in {self._folder}"
            )

    @torch.no_grad()
    def _validate(self) -> float:
        state, progress = self.state, self.state.progress
        indices = list(self._valid.in_order(self._settings.batch_tokens))[
            ranks.rank() :: ranks.count()
        ]
        batches = [self._valid.batch(self._valid.sides(index), self._device) for index in indices]
        summed, tokens = ranks.total(
            float(sum(map(Loss(state.average, self._backend), batches))),
            sum(len(batch.real) for batch in batches),
        )
        if not math.isfinite(loss := summed / tokens):
            raise Error(
                f"the validation loss is {loss} at step {progress.step}: lower learning_rate"
            )
        if progress.best_loss is None or loss < progress.best_loss:
            progress.best_loss, progress.stale = loss, 0
            state.best.load_state_dict(state.average.state_dict())
        else:
            progress.stale += 1
        return loss


def _make_trainable(network: Transformer, settings: Training, backend: Backend) -> None:
    if settings.rank:
        add_updates(network, settings.rank, settings.seed)
    network.to(backend.device).train().use(backend.ops)
    network.set_dropout(settings.dropout)


def seconds_a_step(
    network: Transformer, length: int, settings: Training, backend: Backend
) -> float:
    """From a few forward and backward passes, on rows of that many tokens."""
    _make_trainable(network, settings, backend)
    ids = torch.ones(max(1, settings.batch_tokens // length), length, dtype=torch.long)
    rows = Padded(ids, ids > 0).to(backend.device)
    real = torch.arange(ids.numel(), device=backend.device)
    batch, times = Batch(rows if network.shape.encoder_layers else None, rows.ids, real), []
    for _ in range(3):
        started = time.monotonic()
        (loss := Loss(network, backend, consistency=settings.consistency)(batch)).backward()
        loss.item()
        times.append(time.monotonic() - started)
    return _REST_OF_A_STEP * min(times) * settings.accumulate / ranks.count()
