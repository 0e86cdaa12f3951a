"""`distill`: from any system to a fast one, which learns its translations (Kim and Rush 2016)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from torch import nn

from nc.backends import ranks
from nc.corpus.formats import side_or_none
from nc.errors import Error
from nc.models.model import Model, outline
from nc.storage.files import digest, exclusive, file_digest
from nc.system.config import SystemConfig
from nc.training.settings import WIDE
from nc.workflows.examining import FEWEST_TO_JUDGE, Examine
from nc.workflows.general_text import general_sources
from nc.workflows.job import Job, Request
from nc.workflows.plan import Allowance, TrainingCost
from nc.workflows.teaching import Lessons, Teach
from nc.workflows.texts import Texts
from nc.workflows.train import vocabularies_of
from nc.workflows.training import Train, Trainee, shape_of
from nc.workflows.workspace import Workspace

MINUTES = 30.0
_DECODER_LAYERS = 2
_LINES_FOR_FEWER_LAYERS = 60_000  # of the user's. With less, a lost layer is not made up for
_TEACHING = 0.9  # its time, relative to the training's
_FIRST_LINES = 20  # that size the job
_VALID_A_MINUTE, _MOST_VALID = 20, 500


def distill(
    teacher: Path,
    request: Request,
    text: Sequence[Path] = (),
    decoder_layers: int | None = None,
    keeps_channel: bool = False,
) -> None:
    """Have the teacher translate, train the student on that, and measure both."""
    config, work = request.read_original(teacher), Workspace(request.out)
    data, direct = request.recipe.data, Path(config.models.direct[0])
    if data.mono and not isinstance(config.models.channel, str):
        raise Error("--mono needs a trained or converted channel model: give --text")
    if keeps_channel and not config.models.channel:
        raise Error(f"{teacher} has no channel model to keep")
    shape = outline(direct).network.shape
    if decoder_layers is not None and not 1 <= decoder_layers <= shape.decoder_layers:
        raise Error(f"--decoder-layers is from 1 to the teacher's {shape.decoder_layers}")

    lessons = Lessons(
        (line for file in text for line in side_or_none(file, config.sides[0], data.encoding)),
        (line for name in data.mono for line in work.reader(data).lines(name)),
    )
    if (text or data.mono) and not lessons:
        raise Error("the given text is empty")
    lessons.check_languages(config.source_language, config.target_language)
    files = [file_digest(path) for path in config.paths(Path()) if path.is_file()]
    inputs = digest((config, files, lessons.fingerprint))
    job = Job(request, work, _texts(request, work, config, lessons, inputs), config)
    student = Trainee("direct", "distill", direct, ("taught", "sampled"))
    examine = Examine(teacher, student, keeps_channel, has_references=bool(data.valid))
    job.carry_out([Teach(lessons, inputs, _TEACHING), Learn(student, decoder_layers), examine])


@dataclass(frozen=True)
class Learn:
    """The step that trains the student, whose depth depends on how much it was taught."""

    student: Trainee  # with all its teacher's layers
    decoder_layers: int | None

    def cost(self, job: Job) -> TrainingCost:
        return Train([self._with_layers(job, self.decoder_layers)]).cost(job)

    def run(self, job: Job, allowance: Allowance) -> None:
        texts, width = job.texts, shape_of(job, self.student).width
        lines, samples = (
            texts.prepared(name).summary.kept["train"] if name in texts else 0
            for name in self.student.texts
        )
        # A CPU can't teach a wide decoder to do without some of its layers in any reasonable time.
        is_slow = width >= WIDE and job.work.sized_for(job.request.backend.device.type) == "cpu"
        fewer = None if is_slow or lines < _LINES_FOR_FEWER_LAYERS else _DECODER_LAYERS
        trainee = self._with_layers(job, self.decoder_layers or fewer)
        Train([trainee]).run(job, allowance)
        if trainee == self.student and samples > lines and ranks.rank() == 0:
            _average(trainee.result(job.work), Path(job.config.models.direct[0]))

    def _with_layers(self, job: Job, layers: int | None) -> Trainee:
        direct = self.student.start
        assert isinstance(direct, Path)
        if not layers or layers >= outline(direct).network.shape.decoder_layers:
            return self.student
        return replace(self.student, purpose="shrink", start=_start(job.work, direct, layers))


def _texts(
    request: Request, work: Workspace, config: SystemConfig, lessons: Lessons, inputs: str
) -> Texts:
    """A few of the teacher's translations, and more to validate on unless the user has pairs."""
    data = request.recipe.data
    valid = min(_MOST_VALID, max(FEWEST_TO_JUDGE, round(_VALID_A_MINUTE * (request.minutes or 0))))
    count = _FIRST_LINES + valid * (not data.valid)

    @cache
    def pairs() -> list[tuple[str, str]]:
        teacher = request.load(config)
        sources = lessons.sources(teacher, 0, min(count, len(lessons) // 5))
        sources = list(dict.fromkeys([*sources, *general_sources(teacher, count - len(sources))]))
        return list(zip(sources, (one.text for one in teacher.translate(sources)), strict=True))

    def few() -> int:
        return min(_FIRST_LINES, len(pairs()) // 2)

    changes = {
        "train": work.written("first", (inputs, count), lambda: pairs()[-few() :]),
        "valid": data.valid or work.written("valid", (inputs, count), lambda: pairs()[: -few()]),
        "mono": [],
    }
    recipe = request.recipe.model_copy(update={"data": data.model_copy(update=changes)})
    return Texts(recipe, work, vocabularies_of(outline(Path(config.models.direct[0])), "direct"))


def _average(student: Path, teacher: Path) -> None:
    """Move a student halfway back to its teacher, since samples lack much that real text has."""
    model, theirs = Model.load(student), Model.load(teacher).network.state_dict()
    for name, weight in model.network.state_dict().items():
        weight.lerp_(theirs[name].to(weight.dtype), 0.5)
    model.save(student)


def _start(work: Workspace, direct: Path, layers: int) -> Path:
    """The teacher's direct model with that many decoder layers, evenly spaced from its first."""
    shape = outline(direct).network.shape
    file = work.folder.resolve() / f"start-{digest((file_digest(direct), layers))}.safetensors"
    with exclusive(file.with_suffix(".lock")):
        if not file.exists():
            network = (model := Model.load(direct)).network
            kept = np.linspace(0, shape.decoder_layers - 1, layers).round().astype(int).tolist()
            network.decoder.blocks = nn.ModuleList(network.decoder.blocks[i] for i in kept)
            network.shape = shape.model_copy(update={"decoder_layers": layers})
            replace(model, reverse_prompt=None).save(file)
    return file
