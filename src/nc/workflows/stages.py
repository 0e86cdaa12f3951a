"""The stages that `build` and `adapt` share."""

import itertools
import logging
import time
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from nc.backends import Backend, ranks
from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.models.config import Architecture, Role
from nc.models.model import Model
from nc.storage.files import exclusive, file_digest, write_atomically
from nc.system.config import ModelFiles, SystemConfig, locked
from nc.system.publishing import publish_whole
from nc.training.recipe import FINE_TUNED, Recipe, Training
from nc.training.run import Run, fit_lexicon
from nc.workflows.back_translation import back_translated_corpus, versions
from nc.workflows.card import CARD, card
from nc.workflows.plan import Plan, check_budget
from nc.workflows.schedule import Job, Phase
from nc.workflows.selection import Stage, Validator
from nc.workflows.workspace import Workspace

log = logging.getLogger(__name__)

_LINES_FOR_A_STEP = 40  # of fine-tuning
LARGE_WIDTH = 512  # such a model knows much that a high rate would make it forget
_BEFORE_FINE_TUNING = 0.12  # the time for adapting other models, relative to the direct one's
_SHARES_AFTER_BOTH_WAYS = 1.0, 0.35, 0.7  # its own phase, the two translators', and fine-tuning
_SHARES: dict[Role, float] = {"direct": 1.0, "r2l": 1.0, "channel": 0.9, "lm": 0.6}
_SHARES_IN_ADAPTING: dict[Role, float] = {"direct": 1.0, "channel": 0.4, "lm": 0.3}


class Agenda(NamedTuple):
    """What is to be done, in order."""

    opening: Sequence[Run]  # if there are any, the `first` runs start from the first of them
    first: Sequence[Run]
    back_translates: bool
    to_fine_tune: dict[str, Path]  # models by name, with the main direct one first
    later: Sequence[Run]  # beside the fine-tuning


class Workflow:
    def __init__(
        self,
        recipe: Recipe,
        out: Path,
        backend: Backend,
        overrides: dict[str, Any],
        minutes: float | None,
        original: Path | None = None,
    ) -> None:
        """`original` is the system to adapt."""
        check_budget(minutes, "steps" in overrides)
        self.recipe, self._backend, self._overrides = recipe, backend, overrides
        self._minutes, self._original, self._work = minutes, original, Workspace(out)
        self._started = time.monotonic()
        self.sized_for = self._work.sized_for(backend.device.type)

    def prepare(self, vocabularies: Vocabularies | None = None) -> tuple[Preparer, Corpus]:
        text = Preparer(self._work.reader(self.recipe), self.recipe.prepare, vocabularies)
        return text, self._work.prepare(text)

    def run(self, name: str, corpus: Corpus, start: Path | None = None) -> Run:
        settings = self._settings(name, corpus, Model.load(start).network.shape if start else None)
        return Run(self._work.folder.resolve() / name, settings, corpus.folder, start)

    def carry_out(
        self, text: Preparer, corpus: Corpus, config: SystemConfig, agenda: Agenda
    ) -> list[Stage]:
        """`config` is the system that the results have to beat, with its models' full paths."""
        opening, first, back_translates, to_fine_tune, later = agenda
        valid = list(itertools.islice(text.rows("valid"), 3000))
        starts = {name + FINE_TUNED: file for name, file in to_fine_tune.items()}
        rehearsal = [
            self._like_fine_tuning(name, corpus, file, [*opening, *first])
            for name, file in starts.items()
        ]
        shares = (
            _SHARES_AFTER_BOTH_WAYS
            if opening
            else (0, _BEFORE_FINE_TUNING if self._original else 1, 1)
        )
        phases = zip((opening, first, [*rehearsal, *later]), shares, strict=True)
        plan, speeds = self._plan(
            corpus, len(valid), [one for one in phases if one[0]], back_translates
        )
        plan.announce()
        log.info("%s", corpus.summary.report())
        stride = len(valid) / plan.valid_lines
        valid = [valid[int(i * stride)] for i in range(plan.valid_lines)]
        validator = Validator(valid, config.target_language, self._backend)

        def train(runs: Sequence[Run], planned: Sequence[Run]) -> None:
            if runs:
                label, elapsed = _label(planned), (time.monotonic() - self._started) / 60
                minutes = self._work.remembered(
                    "minutes", (plan, label), lambda: plan.of(label, elapsed)
                )
                self._phase(runs).train(speeds, minutes)

        refusal = f"another run is making {self._work.system}"
        turn = exclusive(self._work.folder / "job.lock", refusal)
        with turn if ranks.rank() == 0 else nullcontext(), ranks.connected(self._backend.device):
            train(opening, opening)
            train([_continuing(opening[0], run) for run in first] if opening else first, first)
            alone = ModelFiles().model_copy(update={"direct": config.models.direct[:1]})
            is_weak = not self._original and validator.is_too_weak(
                config.model_copy(update={"models": alone})
            )
            fine_tuning = []
            if starts and not is_weak:
                pairs = (
                    self._pairs(text, config, first, plan, validator) if back_translates else corpus
                )
                fine_tuning = [self.run(name, pairs, file) for name, file in starts.items()]
            train([*fine_tuning, *later], [*rehearsal, *later])
        if ranks.rank() != 0:
            return []
        steps = _changes([*first, *later] if self._original else [], fine_tuning, back_translates)
        if is_weak:
            log.warning("the models are too weak to back-translate or tune with: train them longer")
        return self._choose(config, [] if is_weak else steps, validator, is_weak, text, corpus)

    def _settings(self, name: str, corpus: Corpus, adapting: Architecture | None) -> Training:
        defaults = None
        if adapting:  # its steps don't depend on the pairs, which are made after the plan
            lines = corpus.summary.kept.get("train", 0) + 3 * corpus.summary.kept.get("mono", 0)
            steps = min(max(lines // _LINES_FOR_A_STEP, 200), 10_000)
            is_pretrained = self._original and adapting.width >= LARGE_WIDTH
            rate = (0.05 if is_pretrained else 0.3) / adapting.width
            defaults = {
                "steps": steps,
                "learning_rate": rate,
                "validate_every": max(50, steps // 20),
            }
            defaults |= {"patience": 10, "average_steps": 100}
        summary, overrides = corpus.summary, self._overrides
        return self.recipe.settings(name, summary, self.sized_for, overrides, adapting, defaults)

    def _like_fine_tuning(
        self, name: str, corpus: Corpus, start: Path, before: Sequence[Run]
    ) -> Run:
        """A run that is as fast and as long, for planning before the real one's data exists."""
        if self._original:
            return self.run(name, corpus, start)
        [run] = [one for one in before if one.result == start]
        settings = self._settings(name, corpus, run.shape)
        return replace(run, folder=run.folder.with_name(name), settings=settings)

    def _phase(self, runs: Sequence[Run]) -> Phase:
        def job(run: Run) -> Job:
            shares = _SHARES_IN_ADAPTING if self._original else _SHARES
            # A trained model overfits a small domain however short the budget is.
            keeps_dropout = bool(self._original) or "dropout" in self.recipe.given(run.folder.name)
            return Job(run, shares[run.settings.role], keeps_dropout)

        return Phase(list(map(job, runs)), self._backend, self._minutes is not None)

    def _plan(
        self,
        corpus: Corpus,
        valid: int,
        shared: Sequence[tuple[Sequence[Run], float]],
        back_translates: bool,
    ) -> tuple[Plan, dict[str, float]]:
        """`shared` has each phase's runs, with its share of a budget."""
        phases = {_label(runs): self._phase(runs) for runs, _ in shared}
        if not phases:
            raise Error("nothing can be adapted: that needs a trained or converted channel or LM")

        def make() -> dict[str, Any]:
            speeds = {name: s for phase in phases.values() for name, s in phase.speeds().items()}
            training = {label: phase.minutes(speeds) for label, phase in phases.items()}
            if self._minutes:
                training = {_label(runs): share for runs, share in shared}
            phase = next(reversed(phases.values()))
            run = phase.lanes[0][0].run
            tokens = run.settings.batch_tokens * run.settings.accumulate * len(phase.lanes)
            tokens *= 2 if run.settings.consistency else 1
            mono = corpus.summary.kept.get("mono", 0) * back_translates
            line = float(corpus.sentences("valid", "target").lengths().mean())
            rate = 60 * tokens / speeds[run.folder.name]
            plan = Plan.make(training, rate, line, valid, mono * versions(mono), self._minutes)
            return {"plan": asdict(plan), "speeds": speeds}

        # A resumed job keeps its plan.
        runs = [(run.folder.name, run.settings) for own, _ in shared for run in own]
        made = self._work.remembered(
            "plan", (corpus.summary.fingerprint, runs, self._minutes), make
        )
        return Plan(**made["plan"]), made["speeds"]

    def _pairs(
        self,
        text: Preparer,
        config: SystemConfig,
        first: Sequence[Run],
        plan: Plan,
        validator: Validator,
    ) -> Corpus:
        adapted = (run.result for run in first if run.settings.role == "channel")
        channel = next(adapted, None) or Path(str(config.models.channel))
        direct = Model.load(Path(config.models.direct[0]))
        models = ModelFiles().model_copy(update={"channel": str(channel)})
        reverse = config.model_copy(update={"models": models})
        return back_translated_corpus(
            self._work,
            text,
            lambda: validator.load(reverse).reversed(),
            channel,
            (direct.source, direct.target),
            plan.back_translated_lines,
        )

    def _choose(
        self,
        config: SystemConfig,
        steps: Sequence[tuple[str, dict[str, Any]]],
        validator: Validator,
        is_weak: bool,
        text: Preparer,
        corpus: Corpus,
    ) -> list[Stage]:
        def choose() -> dict[str, Any]:
            start = "the original system" if self._original else "the real pairs"
            best = config if is_weak else validator.best_of(steps, config, start)
            return {"config": best.model_dump(mode="json"), "stages": validator.stages}

        changed = [config.models.model_copy(update=changes) for _, changes in steps]
        files = [path for models in (config.models, *changed) for path in models.paths(Path())]
        inputs = text.fingerprint, config, [file_digest(path) for path in files if path.is_file()]
        chosen = self._work.remembered("choice", inputs, choose)
        stages = [Stage(*stage) for stage in chosen["stages"]]
        out = self._work.system
        out.mkdir(parents=True, exist_ok=True)
        with locked(out):
            if not publish_whole(out, SystemConfig.unchecked(chosen["config"])):
                log.info("already tuned")
            write_atomically(
                out / CARD, card(config, self._original, corpus, self._minutes, stages)
            )
        return stages


def _label(runs: Sequence[Run]) -> str:
    return "train " + ", ".join(run.folder.name for run in runs)


def _continuing(both_ways: Run, run: Run) -> Run:
    gentler = {"learning_rate": run.settings.learning_rate / 2, "warmup": 50}
    settings, is_channel = run.settings.model_copy(update=gentler), run.settings.role == "channel"
    return replace(run, settings=settings, start=both_ways.result, turns_start=is_channel)


def files_of(runs: Sequence[Run]) -> dict[str, Any]:
    """Their results, as a system lists its models."""
    direct = tuple(str(run.result) for run in runs if run.settings.role == "direct")
    files: dict[str, Any] = {run.settings.role: str(run.result) for run in runs}
    return files | ({"direct": direct} if direct else {})


def _changes(
    adapted: Sequence[Run], fine_tuned: Sequence[Run], back_translates: bool
) -> list[tuple[str, dict[str, Any]]]:
    """The models that each stage offers the system."""
    changes = [(f"{run.folder.name} adapted", files_of([run])) for run in adapted]
    if files := files_of(fine_tuned):
        channel = files.pop("channel", None)
        changes.append(("back-translation" if back_translates else "direct adapted", files))
        changes += [("channel adapted", {"channel": channel})] if channel else []
        refitted = str(_with_new_lexicon(fine_tuned[0])), *files["direct"][1:]
        changes.append(("lexicon refitted", files | {"direct": refitted}))
    return changes


def _with_new_lexicon(run: Run) -> Path:
    model, file = Model.load(run.result), run.folder / "model-with-lexicon.safetensors"
    fitted = fit_lexicon(Corpus(run.corpus))
    model.lexicon = model.lexicon.blended(fitted) if model.lexicon else fitted
    model.save(file, getattr(torch, run.settings.store))
    return file
