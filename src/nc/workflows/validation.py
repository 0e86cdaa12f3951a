"""Measuring systems on a job's validation text, and the table of what each stage gave."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from nc.corpus.filtering import Row
from nc.evaluation.metrics import Metric
from nc.system.config import ModelFiles
from nc.workflows.job import Job

FEWEST_LINES, MOST_LINES = 20, 3000
_WEAK_BLEU, _WEAK_CHRF = 1.0, 20.0
_LINES_TO_SEE_WEAKNESS = 100


class Stage(NamedTuple):
    name: str
    plain: float | None  # BLEU on the validation set, by plain beam search
    noisy: float  # and by the default search
    is_kept: bool = True
    general: float | None = None  # by the default search, on general text


class ValidationSet:
    def __init__(self, pairs: Sequence[Row], lines: int, language: str) -> None:
        """It takes that many pairs, evenly spread."""
        lines = min(lines, len(pairs))
        chosen = [pairs[i * len(pairs) // lines] for i in range(lines)]
        self.sources, self.references = ([pair[side] for pair in chosen] for side in (0, 1))
        self.bleu = Metric("bleu", [self.references], language)

    @classmethod
    def of(cls, job: Job, lines: int) -> "ValidationSet":
        pairs = list(itertools.islice(job.texts.rows("valid"), MOST_LINES))
        return cls(pairs, lines, job.config.target_language)


def is_too_weak(job: Job) -> bool:
    """Whether the job's direct model has learned hardly anything. The job takes note of it."""
    pairs = list(itertools.islice(job.texts.rows("valid"), _LINES_TO_SEE_WEAKNESS))
    valid = ValidationSet(pairs, len(pairs), language := job.config.target_language)
    alone = job.config.model_copy(
        update={"models": ModelFiles(direct=job.config.models.direct[:1])}
    )
    texts = [
        one.text for one in job.request.load(alone).translate(valid.sources, mode="direct", beam=1)
    ]
    chrf = Metric("chrf", [valid.references], language).of_texts(texts)
    job.is_too_weak = valid.bleu.of_texts(texts) < _WEAK_BLEU and chrf < _WEAK_CHRF
    return job.is_too_weak


def as_table(stages: Sequence[Stage]) -> str:
    has_general = any(one.general is not None for one in stages)
    rows = [["stage", "plain beam", "noisy channel", *["general text"] * has_general, ""]]
    for name, plain, noisy, is_kept, general in stages:
        figures = (
            "" if x is None else f"{x:.2f}" for x in (plain, noisy, *[general] * has_general)
        )
        rows.append([name, *figures, "kept" if is_kept else "not kept"])
    return markdown_table(rows)


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |".replace("|  |", "| |") for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
