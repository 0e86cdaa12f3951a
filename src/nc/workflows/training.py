"""The step that trains models, which don't depend on each other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nc.corpus.mixture import Mixture
from nc.corpus.prepare import Vocabularies
from nc.models.config import Architecture, Role
from nc.models.model import outline
from nc.training.examples import Examples
from nc.training.loop import CHECKPOINT, seconds_a_step
from nc.training.run import RESULT, Run
from nc.training.settings import Pace, Purpose, Situation, settings_of
from nc.training.state import begun_with
from nc.workflows.job import Job
from nc.workflows.migration import single_corpus
from nc.workflows.plan import Allowance, TrainingCost
from nc.workflows.schedule import Lanes
from nc.workflows.texts import Name
from nc.workflows.train import vocabularies_of
from nc.workflows.workspace import Workspace

_SHARES: dict[Role, float] = {"direct": 1.0, "r2l": 1.0, "channel": 0.9, "lm": 0.6}
_SHARES_IN_ADAPTING: dict[Role, float] = {"direct": 1.0, "channel": 0.4, "lm": 0.3}


@dataclass(frozen=True)
class Trainee:
    """A model to train. Its name is that of its table in a recipe, and of its folder."""

    name: str
    purpose: Purpose = "new"
    start: "Path | Trainee | None" = None
    texts: Sequence[Name] = ("own",)
    stage: str | None = None  # that offers the result to the system
    both_ways: bool = False

    @property
    def role(self) -> Role:
        return self.name.partition("-")[0]  # type: ignore[return-value]

    @property
    def origin(self) -> "Trainee":
        """The first of those that it goes on from."""
        return self.start.origin if isinstance(self.start, Trainee) else self

    def result(self, work: Workspace) -> Path:
        return work.folder.resolve() / self.name / RESULT


@dataclass(frozen=True)
class Train:
    trainees: Sequence[Trainee]
    share: float = 1.0  # of a budget's time for training

    def cost(self, job: Job) -> TrainingCost:
        runs = [_rehearsal(job, one) for one in self.trainees]
        lanes = self._lanes(job, runs)
        seconds = [_seconds_a_step(job, run, lanes) for run in runs]
        minutes = lanes.longest(
            [r.settings.steps * s / 60 for r, s in zip(runs, seconds, strict=True)]
        )
        first = runs[0].settings
        tokens = first.batch_tokens * first.accumulate * (2 if first.consistency else 1)
        seconds_a_line = seconds[0] * _usual_tokens(runs[0]) / tokens / lanes.count
        label = "train " + ", ".join(one.name for one in self.trainees)
        return TrainingCost(label, minutes, self.share, seconds_a_line)

    def run(self, job: Job, allowance: Allowance) -> None:
        # Without back-translations, there is nothing new to fine-tune on.
        trainees = [t for t in self.trainees if not (job.is_too_weak and t.purpose == "fine-tune")]
        runs = [_run(job, one) for one in trainees]
        lanes = replace(self, trainees=trainees)._lanes(job, runs)
        for i, share in enumerate(lanes.shares_of_time() if job.request.minutes else ()):
            speed = _seconds_a_step(job, _rehearsal(job, trainees[i]), lanes)
            runs[i] = _run(job, trainees[i], _pace(runs[i], share * allowance.minutes, speed))
        lanes.train(runs)
        for stage in dict.fromkeys(one.stage for one in trainees if one.stage):
            job.offers[stage] = files_of([t for t in trainees if t.stage == stage], job.work)

    def _lanes(self, job: Job, runs: Sequence[Run]) -> Lanes:
        shares = [
            (_SHARES_IN_ADAPTING if one.purpose == "adapt" else _SHARES)[one.role]
            for one in self.trainees
        ]
        return Lanes(runs, shares, job.request.backend, bool(job.request.minutes))


def files_of(trainees: Sequence[Trainee], work: Workspace) -> dict[str, str | list[str]]:
    """Their results, as a system lists its models."""
    direct = [str(one.result(work)) for one in trainees if one.role == "direct"]
    files: dict[str, str | list[str]] = {one.role: str(one.result(work)) for one in trainees}
    return files | ({"direct": direct} if direct else {})


def shape_of(job: Job, trainee: Trainee) -> Architecture:
    return _run(job, trainee).shape


def _run(job: Job, trainee: Trainee, pace: Pace | None = None) -> Run:
    folder, start = trainee.result(job.work).parent, trainee.start
    vocabularies, begun = _vocabularies(trainee), begun_with(folder / CHECKPOINT)
    own = job.texts.prepared("own", vocabularies)
    corpora = single_corpus(job.work, own, begun) or job.texts.mixture(
        trainee.texts, vocabularies, trainee.role == "lm"
    )
    is_same = begun.get("data") == Mixture(corpora).fingerprint
    shape = shape_of(job, trainee.origin) if isinstance(start, Trainee) else None
    model = outline(start) if isinstance(start, Path) else None
    shape = model.network.shape if model else shape
    device = job.work.sized_for(job.request.backend.device.type)
    situation = Situation(
        *(own.summary, device, trainee.purpose, shape, pace, begun if is_same else {}),
        start_was_augmented=bool(model and (model.signs or model.placeholders)),
    )
    settings = settings_of(
        job.request.recipe.given(trainee.name) | {**job.request.overrides}, situation
    )
    turns = trainee.role == "channel" and trainee.purpose == "one way"
    file = start.result(job.work) if isinstance(start, Trainee) else start
    return Run(folder, settings, corpora, file, trainee.both_ways, turns)


def _rehearsal(job: Job, trainee: Trainee) -> Run:
    """A run that is as fast and as long, for planning before the real one's start exists."""
    origin = _run(job, replace(trainee.origin, texts=("own",)))
    settings = _run(job, replace(trainee, texts=("own",))).settings
    return replace(origin, folder=origin.folder.with_name(trainee.name), settings=settings)


def _vocabularies(trainee: Trainee) -> Vocabularies | None:
    start = trainee.origin.start
    return vocabularies_of(outline(start), trainee.role) if isinstance(start, Path) else None


def _usual_tokens(run: Run) -> float:
    return float(Mixture(run.corpora).main.sentences("valid", "target").lengths().mean())


def _seconds_a_step(job: Job, run: Run, lanes: Lanes) -> float:
    """Runs of one shape share a measurement, and a resumed job keeps it."""

    def measure() -> float:
        backend, length = job.request.backend, max(2, round(_usual_tokens(run)))
        with backend.running(lanes.threads):
            return seconds_a_step(run.new_model().network, length, run.settings, backend)

    batch = run.settings.model_dump(include={"batch_tokens", "accumulate", "consistency", "rank"})
    inputs = job.texts.fingerprint, run.shape, batch, lanes.threads
    return lanes.crowding * job.work.remembered("speed", inputs, measure)


def _pace(run: Run, minutes: float, seconds_a_step: float) -> Pace:
    mixture, role, tokens = Mixture(run.corpora), run.settings.role, run.settings.batch_tokens
    batches = Examples(mixture, "train", role).batches_an_epoch(tokens)
    valid = sum(1 for _ in Examples(mixture, "valid", role).in_order(tokens))
    return Pace(minutes, 60 * minutes / seconds_a_step, batches, valid)
