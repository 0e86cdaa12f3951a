from collections.abc import Sequence
from typing import Annotated

from cyclopts import Parameter

from nc.backends import ranks
from nc.cli.flags import CandidateFlags, Encoding, Files, Flat, Input, Output, SystemFlags
from nc.cli.output import Format, formatted, stream
from nc.corpus.formats import read_side
from nc.decoding.inputs import Candidate
from nc.decoding.options import ScoringOptions
from nc.errors import Error
from nc.interop.nbest import without_marks
from nc.text.lines import STANDARD_STREAM, chunks

_LINES_AT_ONCE = 200


def rerank(
    *,
    source: Input,
    candidates: Files,
    output: Output = STANDARD_STREAM,
    format: Format = "text",
    feature: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    encoding: Encoding = "utf-8",
    weights: Annotated[ScoringOptions | None, Flat] = None,
    reading: CandidateFlags = CandidateFlags(),
    models: SystemFlags = SystemFlags(),
) -> None:
    """Choose among candidates from another engine.

    Parameters
    ----------
    source
        The source sentences.
    candidates
        Moses or Marian n-best files, fairseq-generate logs, our JSONL, or plain translations.
    format
        jsonl and moses list every candidate with its scores, best first.
    feature
        Weights for scores in the files, as in F0=1 LM0=0.2.
    """
    if not (models.system or models.channel or models.lm or feature):
        raise Error("give a --system to rerank with, or a --channel or an --lm")
    feature_weights = dict(map(_feature_weight, feature or ()))
    options = weights.model_dump(exclude_unset=True) if weights else {}
    system = models.load(False, source, candidates[0])
    items: list[tuple[str, list[Candidate]]] = []
    if ranks.rank() == 0:
        sources = list(map(without_marks, read_side(source, system.sides[0], encoding)))
        offers = reading.read(candidates, sources, encoding)
        items = list(zip(sources, offers, strict=True))

    def render(numbered: Sequence[tuple[int, tuple[str, list[Candidate]]]]) -> list[str]:
        sources, offers = ([item[side] for _, item in numbered] for side in (0, 1))
        chosen = system.rerank(sources, offers, feature_weights, reading.log_probs, **options)  # type: ignore[arg-type]
        return [formatted(n, one, format) for (n, _), one in zip(numbered, chosen, strict=True)]

    stream(
        render,
        chunks(enumerate(items), _LINES_AT_ONCE * ranks.count()),
        output,
        [source, *candidates, *system.files],
    )


def _feature_weight(flag: str) -> tuple[str, float]:
    name, _, weight = flag.rpartition("=")
    try:
        return name, float(weight)
    except ValueError:
        raise Error(f"--feature takes NAME=WEIGHT, not {flag!r}") from None
