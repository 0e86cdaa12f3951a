import dataclasses
import json
import logging
import math
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

from cyclopts import Parameter

from nc.backends import ranks
from nc.backends.devices import choose_device
from nc.cli.flags import Encoding, Input, Output, SystemFlags
from nc.cli.output import stream
from nc.corpus.formats import side_or_none
from nc.errors import Error
from nc.selection.confidence import confidence
from nc.text.lines import STANDARD_STREAM, aligned, chunks, clean, name_of

log = logging.getLogger(__name__)

_LINES_AT_ONCE = 4000


def score(
    *,
    source: Input | None = None,
    target: Input,
    output: Output = STANDARD_STREAM,
    tokens: bool = False,
    names: Annotated[str | None, Parameter(name="--models")] = None,
    encoding: Encoding = "utf-8",
    models: SystemFlags = SystemFlags(),
) -> None:
    """Write each pair's log-probabilities and confidence as JSON, and log perplexities.

    Parameters
    ----------
    source
        The source sentences. Without them, only the language model scores.
    target
        Their translations.
    tokens
        Also give each token's log-probability.
    names
        The models to score with, such as CH+DIR. By default, all.
    """
    if choose_device(models.device).type == "cpu":  # scores are exact, so spare it the rounding
        models = dataclasses.replace(models, precision=models.precision or "float32")
    system = models.load(not (models.channel or models.lm), source, target)
    if source is None and "lm" not in system.models.others:
        raise Error("the system has no language model, so scoring needs --source")

    def render(numbered: Sequence[tuple[int, list[str | None]]]) -> list[dict[str, Any]]:
        rows = [row for _, row in numbered]
        sources, targets = ([row[side] or "" for row in rows] for side in (0, -1))
        scored = system.score_tokens(sources, targets, names if source else "LM")
        return [
            _record(dict.fromkeys(one) if None in row else one, *map(clean, pair))
            for row, one, *pair in zip(rows, scored, sources, targets, strict=True)
        ]

    totals: Counter[str] = Counter()
    counts: Counter[str | None] = Counter()

    def line(record: dict[str, Any]) -> str:
        scored = record["tokens"] if tokens else record.pop("tokens")
        for name, pieces in scored.items():
            totals[name] += record[name] or 0
            counts[name] += len(pieces or ())
        counts[None] += None in scored.values()
        return json.dumps(record, ensure_ascii=False)

    files = [source, target] if source else [target]
    sides = zip(files, system.sides[-len(files) :], strict=True)
    pairs = aligned([side_or_none(*one, encoding) for one in sides], list(map(name_of, files)))
    stream(
        render,
        chunks(enumerate(pairs), _LINES_AT_ONCE * ranks.count()),
        output,
        [*files, *system.files],
        line,
    )
    if counts[None]:
        log.warning("%d pairs were too long for a model, and have null for its score", counts[None])
    for name, total in totals.items():
        if counts[name]:
            perplexity = math.exp(min(-total / counts[name], 700))
            log.info("%s: perplexity %.2f over %d tokens", name, perplexity, counts[name])


def _record(scored: dict[str, Any], source: str, target: str) -> dict[str, Any]:
    record = {name: pieces and sum(p for _, p in pieces) for name, pieces in scored.items()}
    if record.keys() & {"direct", "channel"}:
        record["confidence"] = confidence(record, source, target)
    return record | {"tokens": scored}
