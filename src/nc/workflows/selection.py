"""Putting a system together of the models that help on the validation set, and tuning it."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

from nc.backends import Backend
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric
from nc.system.api import System
from nc.system.config import SystemConfig

log = logging.getLogger(__name__)

_WEAK_BLEU, _WEAK_CHRF = 1.0, 20.0
_LINES_TO_SEE_WEAKNESS = 100


class Stage(NamedTuple):
    name: str
    plain: float | None  # BLEU on the validation set, by plain beam search
    noisy: float | None  # and by the default search
    is_kept: bool = True


class Validator:
    def __init__(self, pairs: Sequence[tuple[str, ...]], language: str, backend: Backend) -> None:
        self._sources, self._references = ([pair[side] for pair in pairs] for side in (0, 1))
        self._language, self._backend = language, backend
        self._bleu = Metric("bleu", [self._references], language)
        self._plain: dict[tuple[str, ...], float] = {}  # by the direct models
        self.stages: list[Stage] = []

    def load(self, config: SystemConfig) -> System:
        return System.load(config, self._backend.device, threads=self._backend.threads)

    def is_too_weak(self, config: SystemConfig) -> bool:
        sources, references = (
            side[:_LINES_TO_SEE_WEAKNESS] for side in (self._sources, self._references)
        )
        texts = [one.text for one in self.load(config).translate(sources, mode="direct", beam=1)]
        bleu, chrf = (
            Metric(m, [references], self._language).of_texts(texts) for m in ("bleu", "chrf")
        )
        return bleu < _WEAK_BLEU and chrf < _WEAK_CHRF

    def best_of(
        self, steps: Sequence[tuple[str, dict]], config: SystemConfig, first: str
    ) -> SystemConfig:
        """Each step replaces some models and is kept if it does better. Tuning comes last."""
        self._keeps(first, config)
        for name, changes in steps:
            models = config.models.model_copy(update=changes)
            if self._keeps(name, changed := config.model_copy(update={"models": models})):
                config = changed
        system = self.load(config)
        tuned = tuning.weights_of(tuning.tune_decoding(system, self._sources, self._bleu))
        self._plain.clear()
        # Feature sets that had no weights take the new ones either way.
        if not self._keeps("tuned", changed := config.with_weights(tuned), on_ties=True):
            default = system.models.feature_set(None, "online")
            changed = changed.with_weights({default: config.weights_of(default)})
        return changed

    def _keeps(self, name: str, config: SystemConfig, on_ties: bool = False) -> bool:
        system = self.load(config)
        default = system.models.feature_set(None, "online")
        system = system.with_weights(
            {default: config.weights_of(default)}
        )  # which spares a warning

        def bleu(mode: str) -> float:
            return self._bleu.of_texts(
                [one.text for one in system.translate(self._sources, mode=mode)]
            )

        if (direct := config.models.direct) not in self._plain:
            self._plain[direct] = bleu("direct")
        noisy, best = bleu("online"), max((s.noisy or 0 for s in self.stages), default=-1)
        self.stages.append(
            Stage(name, self._plain[direct], noisy, noisy > best or (on_ties and noisy == best))
        )
        log.info("%s: %.2f BLEU on the validation set", name, noisy)
        return self.stages[-1].is_kept


def as_table(stages: Sequence[Stage]) -> str:
    rows = ["| stage | plain beam | noisy channel | |", "|---|---|---|---|"]
    rows += [
        f"| {name} | {plain:.2f} | {noisy:.2f} | {'kept' if is_kept else 'not kept'} |"
        for name, plain, noisy, is_kept in stages
    ]
    return "\n".join(rows)
