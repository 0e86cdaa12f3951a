"""A job's last step: putting a system together of the models that help, and publishing it."""

import itertools
import logging
import random
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from nc.decoding.options import Mode
from nc.decoding.routing import Router, Routers
from nc.evaluation import tuning
from nc.models.model import outline
from nc.storage.files import digest, file_digest
from nc.system.api import System
from nc.system.config import SystemConfig
from nc.training.settings import WIDE
from nc.workflows.back_translation import TAG
from nc.workflows.card import publish_with_card
from nc.workflows.job import Job
from nc.workflows.plan import Allowance, DecodingCost
from nc.workflows.texts import Name
from nc.workflows.validation import (
    FEWEST_LINES,
    MOST_LINES,
    Stage,
    ValidationSet,
    as_table,
    is_too_weak,
)

log = logging.getLogger(__name__)

_FEWEST_TO_TUNE = 100  # an adapted system has weights already, which fewer lines would not better
_ROUTER_LINES = 20_000
_GENERAL = (
    "The general text is sentences that the original system wrote, with sources that it made for "
    "them. So that column compares the stages, and says nothing of any real text's BLEU."
)
_KINDS = {"train": "training pairs", "mono": "monolingual lines", "valid": "validation pairs"}


@dataclass(frozen=True)
class Choose:
    original: Path | None = None  # the system that is adapted

    def cost(self, job: Job) -> DecodingCost:
        lines, label = min(job.texts.kept["valid"], MOST_LINES), "choose and tune on {} pairs"
        passes = 35.0 if self._is_wide(job) else 90.0
        return DecodingCost(label, lines, FEWEST_LINES, 0.25, passes, 0.015)

    def _is_wide(self, job: Job) -> bool:
        """Then lists to rerank would leave time for too few lines, so it tunes without them."""
        direct = job.config.models.direct if self.original else ()
        return any(outline(Path(one)).network.shape.width >= WIDE for one in direct)

    def run(self, job: Job, allowance: Allowance) -> None:
        offered = [job.config, *map(job.config.with_models, job.offers.values())]
        files = dict.fromkeys(path for one in offered for path in one.paths(Path()))
        digests = [file_digest(path) for path in files if path.is_file()]
        inputs = job.texts.fingerprint, offered, digests
        chosen = job.work.remembered("choice", inputs, lambda: self._chosen(job, allowance))
        stages, config = [Stage(*s) for s in chosen["stages"]], SystemConfig.parse(chosen["config"])
        data = ", ".join(f"{count:,} {_KINDS[split]}" for split, count in job.texts.kept.items())
        table = stages and f"BLEU on the validation set:\n\n{as_table(stages)}"
        results = [table or "It is not tuned.", *[_GENERAL] * bool(config.general)]
        made = f"{'adapted' if self.original else 'built'} on {data}"
        publish_with_card(job, config, made, results, self.original)
        if stages:
            log.info("BLEU on the validation set:\n%s", as_table(stages))
        elif config.models.direct:
            log.warning("the models are too weak to back-translate or tune with: train them longer")

    def _chosen(self, job: Job, allowance: Allowance) -> dict[str, Any]:
        if not job.config.models.direct or (not self.original and is_too_weak(job)):
            return {"config": job.config.model_dump(mode="json"), "stages": []}
        contest = _Contest(job, allowance.lines or FEWEST_LINES)
        contest.enter("the original system" if self.original else "the real pairs", job.config)
        rejected = {}
        for stage, models in job.offers.items():
            if not contest.enter(stage, contest.best.with_models(models).alone()):
                rejected[stage] = contest.best
        # A new direct model may have been held back by a channel or an LM that was still old.
        for stage, rival in rejected.items():
            same_direct = contest.best.with_models({"direct": rival.models.direct})
            if "direct" in job.offers[stage] and same_direct.models != rival.models:
                contest.enter(f"{stage}, again", contest.best.with_models(job.offers[stage]))
        # Sources that the channel model made would earn it too much weight.
        is_fit = len(contest.valid.sources) >= min(_FEWEST_TO_TUNE, job.texts.kept["valid"])
        if not self.original or (is_fit and not job.texts.has_made_sources):
            contest.tune(["online"] if self._is_wide(job) else ["rerank", "online"])
        if self.original and contest.best != job.config:
            contest.add_general()
        return {"config": contest.best.model_dump(mode="json"), "stages": contest.stages}


class _Contest:
    """Each system that is entered becomes the best if it has a higher BLEU."""

    def __init__(self, job: Job, lines: int) -> None:
        self._job, self.best = job, job.config
        self.valid, self._lines = ValidationSet.of(job, lines), lines
        self.stages: list[Stage] = []
        self._plain: dict[object, float] = {}
        self._found: dict[str, list[str]] = {}  # by a system's config
        self._system = lru_cache(1)(self._load)

    def enter(self, name: str, config: SystemConfig, wins_ties: bool = False) -> bool:
        if (direct := (config.models.direct, config.weights.get("DIR"))) not in self._plain:
            self._plain[direct] = self.valid.bleu.of_texts(
                self._texts(config, self.valid, mode="direct")
            )
        noisy = self.valid.bleu.of_texts(self._texts(config, self.valid))
        best = max((one.noisy for one in self.stages), default=-1)
        if is_kept := noisy > best or (wins_ties and noisy == best):
            self.best = config
        self.stages.append(Stage(name, self._plain[direct], noisy, is_kept))
        log.info("%s: %.2f BLEU on the validation set", name, noisy)
        return is_kept

    def tune(self, modes: list[Mode]) -> None:
        before, system = self.best, self._system(self.best.alone().model_dump_json())
        tuned = tuning.weights_of(
            tuning.tune_decoding(system, self.valid.sources, self.valid.bleu, modes)
        )
        default = system.models.feature_set(None, "online")
        del system
        # Feature sets that had no weights take the new ones either way.
        if not self.enter("tuned", before.alone().with_weights(tuned), wins_ties=True):
            kept = tuned | {default: before.weights_of(default)}
            self.best = (
                before
                if before == self._job.config and before.weights
                else before.with_weights(kept)
            )

    def add_general(self) -> None:
        """Keep the original system for the lines that are not of the domain."""
        job, adapted = self._job, self.best
        routers, original = _routers(job), job.config.model_copy(update={"glossary": None})
        routers.save(file := job.work.folder.resolve() / f"router-{digest(adapted)}.safetensors")
        pairs = list(job.texts.rows("valid", "general"))
        general = ValidationSet(pairs, self._lines, adapted.target_language)
        ours, theirs = (self._texts(one, general) for one in (adapted, job.config))
        last = max(i for i, one in enumerate(self.stages) if one.is_kept)
        for i, texts in ((0, theirs), (last, ours)):
            self.stages[i] = self.stages[i]._replace(general=general.bleu.of_texts(texts))

        def routed(valid: ValidationSet) -> float:
            outputs = [self._texts(one, valid) for one in (job.config, adapted)]
            is_own = routers.source.logits(valid.sources) >= 0
            return valid.bleu.of_texts([outputs[own][i] for i, own in enumerate(is_own.tolist())])

        name = "with the original for other text"
        self.stages.append(Stage(name, None, routed(self.valid), True, routed(general)))
        self.best = adapted.model_copy(update={"general": original, "router": str(file)})

    def _texts(self, config: SystemConfig, valid: ValidationSet, **options: str) -> list[str]:
        """A system is run once for all configs that differ in other weights only."""
        described = config.model_dump_json()
        if (key := digest((described, valid.sources, options))) not in self._found:
            found = self._system(described).translate(valid.sources, **options)
            self._found[key] = [one.text for one in found]
        return self._found[key]

    def _load(self, described: str) -> System:
        self._system.cache_clear()  # so that two are never in memory at once
        system = self._job.request.load(SystemConfig.model_validate_json(described))
        default = system.models.feature_set(None, "online")
        return system.with_weights({default: system.config.weights_of(default)})  # spares a warning


def _routers(job: Job) -> Routers:
    def rows(split: str, name: Name = "own") -> list[tuple[str, ...]]:
        # Greedy back-translations come first. The sampled ones are too unlike any real text.
        most = job.texts.kept.get("mono") if name == "back-translated" else None
        return (
            _sample(itertools.islice(job.texts.rows(split, name), most))
            if name in job.texts
            else []
        )

    pairs, general = [*rows("train"), *rows("train", "back-translated")], rows("train", "general")
    sources = [source.removeprefix(TAG) for source, _ in pairs]
    direct = outline(Path(job.config.models.direct[0]))
    assert direct.source
    return Routers(
        Router.fit(
            direct.source, sources or [row[0] for row in rows("valid")], [row[0] for row in general]
        ),
        Router.fit(
            direct.target, [row[-1] for row in pairs or rows("mono")], [row[1] for row in general]
        ),
    )


def _sample(rows: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    some = list(itertools.islice(rows, 20 * _ROUTER_LINES))
    return random.Random(0).sample(some, min(len(some), _ROUTER_LINES))
