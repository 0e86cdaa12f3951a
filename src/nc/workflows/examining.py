"""The last step of `distill`: measuring the student beside its teacher, and publishing it."""

import logging
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from nc.models.model import outline
from nc.selection.features import FeatureSet
from nc.storage.files import file_digest
from nc.system.api import System
from nc.system.config import ModelFiles, SystemConfig
from nc.training.settings import WIDE
from nc.workflows.card import publish_with_card
from nc.workflows.job import Job
from nc.workflows.plan import Allowance, DecodingCost
from nc.workflows.training import Trainee
from nc.workflows.translating import GREEDY
from nc.workflows.validation import MOST_LINES, ValidationSet, markdown_table

log = logging.getLogger(__name__)

FEWEST_TO_JUDGE = 100  # lines: on fewer, a poor student may win by luck
_WITH_CHANNEL = {"beam": 1, "k2": 2}
_INT8_MAY_LOSE = 0.3  # BLEU
_WARM_UP = 20  # lines
_NO_STUDENT = "the greedy search of another, whose student was worse and is not kept"
_AGAINST_THE_TEACHER = (
    "With no validation text, the references are the teacher's own translations, "
    "so BLEU says how near to those each search comes."
)


class Result(NamedTuple):
    name: str
    bleu: float
    speed: float  # lines a second
    config: SystemConfig


@dataclass(frozen=True)
class Examine:
    teacher: Path
    student: Trainee
    keeps_channel: bool
    has_references: bool

    def cost(self, job: Job) -> DecodingCost:
        lines = min(job.texts.kept["valid"], MOST_LINES)
        return DecodingCost("measure on {} lines", lines, FEWEST_TO_JUDGE, 0.08, 12.0, 0.01)

    def run(self, job: Job, allowance: Allowance) -> None:
        student = file_digest(self.student.result(job.work))
        inputs = job.texts.fingerprint, job.config, student, self.keeps_channel
        chosen = job.work.remembered("choice", inputs, lambda: self._chosen(job, allowance))
        paragraphs = [f"On the validation set:\n\n{chosen['table']}"]
        paragraphs += [_AGAINST_THE_TEACHER] * (not self.has_references)
        config = SystemConfig.parse(chosen["config"])
        is_student = config.models.direct == (str(self.student.result(job.work)),)
        made = "distilled from another" if is_student else _NO_STUDENT
        publish_with_card(job, config, made, paragraphs, self.teacher)
        log.info("%s", "\n".join(paragraphs))

    def _chosen(self, job: Job, allowance: Allowance) -> dict[str, Any]:
        valid = ValidationSet.of(job, allowance.lines or FEWEST_TO_JUDGE)

        def measured(name: str, system: System, **options: Any) -> Result:
            decoder = system.decoder(**options)
            decoder(valid.sources[:_WARM_UP])
            started = time.perf_counter()
            texts = [one.text for one in decoder(valid.sources)]
            speed = len(texts) / (time.perf_counter() - started)
            return Result(name, valid.bleu.of_texts(texts), speed, system.config)

        student = self._fast(job.config, str(self.student.result(job.work)))
        load = job.request.load
        teacher = load(job.config)
        results = [
            measured("the teacher", teacher),
            measured("its plain beam search", teacher, mode="direct"),
        ]
        del teacher
        results += [
            greedy := measured("its greedy search", load(self._untaught(job.config))),
            best := measured("the student", load(student)),
        ]
        is_narrow = outline(Path(student.models.direct[0])).network.shape.width < WIDE
        if is_narrow and job.request.backend.device.type == "cpu":
            in_int8 = student.model_copy(update={"precision": "int8"})
            results.append(rounded := measured("the student in int8", load(in_int8)))
            best = rounded if rounded.bleu >= best.bleu - _INT8_MAY_LOSE else best
        if best.bleu < greedy.bleu:
            log.warning("the student is worse than its teacher's greedy search: give more minutes")
            best = greedy
        rows = [
            [one.name, f"{one.bleu:.2f}", f"{one.speed:,.0f}", "kept" * (one is best)]
            for one in results
        ]
        table = markdown_table([["system", "BLEU", "lines a second", ""], *rows])
        return {"config": best.config.model_dump(mode="json"), "table": table}

    def _untaught(self, teacher: SystemConfig) -> SystemConfig:
        general = teacher.general and self._untaught(teacher.general)
        fast = self._fast(teacher, teacher.models.direct[0])
        return fast.model_copy(update={"general": general, "router": teacher.router})

    def _fast(self, teacher: SystemConfig, direct: str) -> SystemConfig:
        channel = teacher.models.channel if self.keeps_channel else None
        features = FeatureSet.parse("CH+DIR" if channel else "DIR")
        changes = {
            "models": ModelFiles(direct=(direct,), channel=channel),
            "search": _WITH_CHANNEL if channel else GREEDY,
            "weights": {features.name: teacher.untuned_weights(features)},
            "precision": None,
        }
        return teacher.alone().model_copy(update=changes)
