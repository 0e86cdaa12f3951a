"""What search and scoring pass around, and what users get back."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from nc.search.objective import Objective
from nc.text.splitting import join_parts
from nc.text.vocabulary import Vocabulary


class Segment(NamedTuple):
    """Text, and the ids it had if it came from a search: a model that shares them scores those."""

    text: str
    ids: Sequence[int] = ()
    vocabulary: Vocabulary | None = None


def segments(texts: Sequence[str], vocabulary: Vocabulary | None) -> list[Segment]:
    if vocabulary is None:
        return list(map(Segment, texts))
    distinct = list(dict.fromkeys(texts))  # a source comes once for each of its candidates
    ids = dict(zip(distinct, vocabulary.encode(distinct), strict=True))
    return [Segment(text, ids[text], vocabulary) for text in texts]


class Pair(NamedTuple):
    source: Segment
    target: Segment


@dataclass(slots=True)
class Hypothesis:
    """One translation of one part of a line."""

    pair: Pair
    source_length: int
    target_length: int
    log_probs: dict[str, float]
    score: float = 0.0


@dataclass(slots=True)
class Explanation:
    shares: dict[str, float]  # of the score, by model
    direct_choice: str  # what plain beam search gives
    direct_choice_shares: dict[str, float]
    unaccounted: list[tuple[str, float]]  # source words, with the channel's log-probability


@dataclass(slots=True)
class Translation:
    """A translated line. Where the line was split, figures are sums over its `parts`."""

    text: str
    score: float
    log_probs: dict[str, float]
    nbest: list["Translation"] = field(default_factory=list, repr=False)
    parts: Sequence[Hypothesis] = field(default=(), repr=False, compare=False)
    explanation: Explanation | None = field(default=None, repr=False)


def ranked(hypotheses: Iterable[Hypothesis], objective: Objective) -> list[Hypothesis]:
    """Scored and best first, with one entry for each string. Empty text comes last."""
    listed = list(hypotheses)
    for one in listed:
        one.score = objective.of_finished(one.log_probs, one.source_length, one.target_length)
    by_text: dict[str, Hypothesis] = {}
    for one in sorted(listed, key=lambda one: (not one.pair.target.text, -one.score)):
        by_text.setdefault(one.pair.target.text, one)
    return list(by_text.values())


def joined(
    parts: Sequence[Sequence[Hypothesis]], nbest: int | None, language: str, names: Iterable[str]
) -> Translation:
    """A line's best translation, from a ranked list for each of its parts."""
    size = nbest or 1
    choices: list[tuple[float, tuple[Hypothesis, ...]]] = [(0.0, ())]
    for hypotheses in parts:
        # The i-th best so far with the j-th best here is beaten by i·j - 1 others.
        longer = [
            (score + one.score, (*chosen, one))
            for i, (score, chosen) in enumerate(choices, 1)
            for one in hypotheses[: size // i]
        ]
        choices = longer if len(choices) == 1 else heapq.nlargest(size, longer, lambda c: c[0])
    names = list(parts[0][0].log_probs if parts else names)
    translations = [
        Translation(
            join_parts([one.pair.target.text for one in chosen], language),
            score,
            {name: sum((one.log_probs[name] for one in chosen), 0.0) for name in names},
            parts=chosen,
        )
        for score, chosen in choices
    ]
    best = translations[0]
    return Translation(
        best.text, best.score, best.log_probs, translations if nbest else [], best.parts
    )
