"""The step that turns monolingual text into pairs with the channel model."""

import itertools
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from nc.backends import ranks
from nc.models.model import outline
from nc.storage.files import digest, file_digest
from nc.system.api import System
from nc.system.config import ModelFiles, SystemConfig
from nc.text.lines import chunks, read_lines
from nc.text.vocabulary import UNK
from nc.workflows.job import Job, Request
from nc.workflows.plan import Allowance, DecodingCost
from nc.workflows.texts import MOST_REPEATS
from nc.workflows.training import Trainee
from nc.workflows.translating import GREEDY, translate_into
from nc.workflows.validation import is_too_weak

log = logging.getLogger(__name__)

TAG = "¤ "  # lets the model tell the channel's text from real sources (Caswell et al. 2019)
_LINES_AT_ONCE = 4000
_ENOUGH_LINES = 40_000  # fewer are translated several times, by sampling
_MOST_VERSIONS = 3


@dataclass(frozen=True)
class BackTranslate:
    """Makes the texts `back-translated` and `copied`."""

    channel: Path | Trainee

    def cost(self, job: Job) -> DecodingCost:
        lines, size = job.texts.kept["mono"], 1.0
        start = self.channel.start if isinstance(self.channel, Trainee) else self.channel
        if isinstance(start, Path):  # a published channel may be far smaller than the direct model
            size = start.stat().st_size / Path(job.config.models.direct[0]).stat().st_size
        label = "back-translate {} lines"
        return DecodingCost(label, lines * _versions(lines), 1, 0.15, 1.3 * size, 0.00025)

    def run(self, job: Job, allowance: Allowance) -> None:
        is_new = isinstance(self.channel, Trainee) and self.channel.purpose != "adapt"
        if is_new and is_too_weak(job):
            return
        texts, most = job.texts, allowance.lines or 1
        channel = (
            self.channel.result(job.work) if isinstance(self.channel, Trainee) else self.channel
        )
        available = sum(1 for _ in texts.rows("mono"))
        lines, stride = min(available, most), max(1, available / most)
        count = min(_versions(lines), round(most / lines))
        made = digest((texts.fingerprint, file_digest(channel), stride, count))
        (folder := job.work.folder / f"back-translated-{made}").mkdir(exist_ok=True)
        files = [folder / f"{version}.txt" for version in range(count)]
        reverse = cache(lambda: reverse_system(job.request, job.config, channel))

        def targets() -> Iterator[str]:
            """Evenly spread over the text."""
            numbered = enumerate(texts.rows("mono"))
            return (line for i, (line,) in numbered if i * lines % available < lines)

        for version, file in enumerate(files):
            _translate(targets(), lines, reverse, version, file)
        # Without many real pairs, the model would hardly see a source as users will give it.
        has_many = texts.kept.get("train", 0) * MOST_REPEATS >= lines * count / 2
        tag = TAG * (has_many and UNK not in outline(channel).target.encode([TAG])[0])

        def pairs() -> Iterator[tuple[str, str]]:
            for file in files:
                yield from zip((tag + line for line in read_lines(file)), targets(), strict=True)

        texts.add("back-translated", (made, tag), pairs)
        # Copies teach the model to carry names over, which a small channel model garbles.
        texts.add("copied", lines, lambda: ((line, line) for line in targets()))


def reverse_system(request: Request, config: SystemConfig, channel: Path) -> System:
    """That channel model alone, as a translator."""
    languages = config.model_dump(include={"source_language", "target_language", "usual_length"})
    models = ModelFiles(channel=str(channel))
    return request.load(SystemConfig(**languages, models=models)).reversed()


def _versions(lines: int) -> int:
    return max(1, min(_MOST_VERSIONS, round(_ENOUGH_LINES / max(lines, 1))))


def _translate(
    lines: Iterable[str], total: int, reverse: Callable[[], System], version: int, output: Path
) -> None:
    """The first version is by greedy search, and the others are samples."""
    options: dict[str, Any] = {"sample": True, "seed": version} if version else GREEDY

    def translate(chunk: Sequence[tuple[int, str]]) -> list[str]:
        numbers, texts = [n for n, _ in chunk], [text for _, text in chunk]
        # A line's number picks its sample, so that neither a stop nor the ranks change it.
        return [one.text for one in reverse().decoder(**options)(texts, numbers)]

    def rounds(_: Path, counts: Counter[str]) -> Iterator[list[tuple[int, str]]]:
        numbered = itertools.islice(enumerate(lines), counts["lines"], None)
        for chunk in chunks(numbered, _LINES_AT_ONCE * ranks.count()):
            yield chunk
            log.info("back-translation %d: %d of %d lines", version + 1, counts["lines"], total)

    translate_into(output, output.parent.name, translate, rounds)
