"""The step in which a teacher translates text for its student, for as long as it is given."""

import itertools
import json
import logging
import random
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from nc.backends import ranks
from nc.corpus.checks import refuse_language
from nc.corpus.filtering import Row
from nc.selection.confidence import DOUBTFUL_BELOW
from nc.storage.files import digest
from nc.system.api import System
from nc.text.lines import clean, read_lines
from nc.workflows.general_text import general_sources
from nc.workflows.job import Job
from nc.workflows.plan import Allowance, TrainingCost
from nc.workflows.texts import Name
from nc.workflows.translating import GREEDY, translate_into

log = logging.getLogger(__name__)

_MOST_LINES = 2_000_000  # of each kind that are read
_SAMPLED = 0.1  # of a round's lines while the user's text lasts, so that the student forgets less
_FIRST_ROUND, _LARGEST_ROUND, _ROUND_SECONDS = 50, 4000, 20
_BARREN_ROUNDS = 3  # after which a teacher has nothing new to say
_VALID_SHARE, _MOST_VALID = 20, 500
_LEAST_KEPT = 0.75  # a weak teacher doubts most lines, and its student still needs some


class Lessons:
    """Sources for a teacher: the user's text, then their monolingual text turned around."""

    def __init__(self, text: Iterable[str | None], mono: Iterable[str | None]) -> None:
        self._text, self._mono = _shuffled(text), _shuffled(mono)
        self.fingerprint = digest([digest(line) for line in (*self._text, "", *self._mono)])

    def check_languages(self, source: str, target: str) -> None:
        refuse_language(self._text, source, target, "--text")
        refuse_language(self._mono, target, source, "--mono")

    def __len__(self) -> int:
        return len(self._text) + len(self._mono)

    def sources(self, teacher: System, start: int, end: int) -> list[str]:
        mono = self._mono[max(0, start - len(self._text)) : max(0, end - len(self._text))]
        made = teacher.reversed().translate(mono, **GREEDY) if mono else []
        return [*self._text[start:end], *(one.text for one in made)]


@dataclass(frozen=True)
class Teach:
    """Makes the texts `taught`, of the user's lines, and `sampled`, of the teacher's own."""

    lessons: Lessons
    inputs: str  # a digest of the teacher and the lessons
    share: float

    def __repr__(self) -> str:
        return self.inputs

    def cost(self, job: Job) -> TrainingCost:
        return TrainingCost("the teacher translates", 0.0, self.share, 0.0)

    def run(self, job: Job, allowance: Allowance) -> None:
        file = job.work.folder / f"taught-{digest((self.inputs, job.request.minutes))}.jsonl"
        self._translate(job, 60 * allowance.minutes, file)
        rows = list(map(json.loads, read_lines(file)))
        confidences = sorted((row[-1] for row in rows), reverse=True)
        least = min([DOUBTFUL_BELOW, *confidences[int(_LEAST_KEPT * len(rows)) :][:1]])
        kept: dict[Name, list[Row]] = {}
        for name, source, target, confidence in rows:
            if confidence >= least:
                kept.setdefault(name, []).append((source, target))
        for name, pairs in kept.items():
            # Training validates on these: on real references, the loss rises as it learns.
            held = min(_MOST_VALID, len(pairs) // _VALID_SHARE)
            job.texts.add(name, file.name, pairs[held:].copy, (pairs[:held] or pairs).copy)
        own, count = len(kept.get("taught", ())), sum(map(len, kept.values()))
        job.texts.notes.append(
            f"the student learned from {own:,} given lines and {count - own:,} samples, "
            f"and {len(rows) - count:,} doubtful lines were left out"
        )
        log.info("%s", job.texts.notes[-1])

    def _translate(self, job: Job, seconds: float, file: Path) -> None:
        teacher = cache(lambda: job.request.load(job.config))

        def translate(chunk: Sequence[tuple[Name, str]]) -> list[str]:
            found = zip(chunk, teacher().translate([source for _, source in chunk]), strict=True)
            return [json.dumps([*row, one.text, one.confidence or 0]) for row, one in found]

        def rounds(written: Path, counts: Counter[str]) -> Iterator[list[tuple[Name, str]]]:
            seen = {source for source, _ in job.texts.rows("valid")}
            seen.update(json.loads(line)[1] for line in read_lines(written))
            started, barren = time.monotonic() - counts["milliseconds"] / 1000, 0
            while (spent := time.monotonic() - started) < seconds or not counts["lines"]:
                size = min(_ROUND_SECONDS, seconds - spent) * counts["lines"] / max(spent, 1e-3)
                size = int(min(max(size, _FIRST_ROUND), _LARGEST_ROUND * ranks.count()))
                first, counts["rounds"] = counts["given"], counts["rounds"] + 1
                counts["given"] = min(first + round(size * (1 - _SAMPLED)), len(self.lessons))
                counts["milliseconds"] = round(1000 * spent)
                given = self.lessons.sources(teacher(), first, counts["given"])
                if given and seen.issuperset(given):  # the first ones are for validation
                    continue
                sampled = general_sources(teacher(), size - len(given), counts["rounds"])
                kinds: dict[str, Name] = dict.fromkeys(sampled, "sampled")
                kinds |= dict.fromkeys(given, "taught")
                new = [(name, one) for one, name in kinds.items() if one not in seen]
                seen.update(kinds)
                if (barren := 0 if new or given else barren + 1) > _BARREN_ROUNDS:
                    return
                yield from filter(None, [new])
                left = max(0, seconds - (time.monotonic() - started))
                log.info("the teacher has translated %d lines, %.0f s left", counts["lines"], left)

        translate_into(file, file.name, translate, rounds)


def _shuffled(lines: Iterable[str | None]) -> list[str]:
    cleaned = filter(None, (clean(line or "") for line in lines))
    distinct = list(dict.fromkeys(itertools.islice(cleaned, _MOST_LINES)))
    random.Random(0).shuffle(distinct)
    return distinct
