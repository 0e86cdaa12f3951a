"""From ranked candidates for the parts of each line to the translations that users get."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from nc.selection.explain import Explanation
from nc.selection.nbest import ABSENT, NBest
from nc.selection.weights import Weights
from nc.text.segment import Piece


@dataclass(frozen=True, slots=True)
class Match:
    """A memory's unit that a translation was taken from, or guided by."""

    source: str
    target: str
    similarity: float  # of its source to the line, from 0 to 1


@dataclass(slots=True)
class Translation:
    """A translated line. Where the line was split, figures are sums over its parts."""

    text: str
    score: float
    log_probs: dict[str, float]
    confidence: float | None = None  # from 0 to 1: that of its worst part
    index: int | None = None  # among the candidates that `rerank` was given
    nbest: list["Translation"] = field(default_factory=list, repr=False)
    explanation: Explanation | None = field(default=None, repr=False)
    pieces: Sequence[Piece] = field(default=(), repr=False, compare=False)  # for a format's writer
    match: Match | None = None


class Line(Protocol):
    @property
    def parts(self) -> Sequence[int]:
        """Which of the n-best list's sources the line consists of."""

    def pieces(self, nbest: NBest, rows: Sequence[int]) -> Sequence[Piece]:
        """Its translation as text and inline items, given a candidate for each part."""


def text_of(line: Line, nbest: NBest, rows: Sequence[int]) -> str:
    return "".join(map(str, line.pieces(nbest, rows)))


@dataclass(frozen=True)
class Lists:
    """All that is needed to choose translations for some lines, under any weights."""

    lines: Sequence[Line]
    nbest: NBest

    def shortlist(self, weights: Weights, size: int | None) -> "Lists":
        """With only each source's best distinct texts. Only those become text."""
        texts, placements = self.nbest.pairs.targets, self.nbest.placements
        kept: list[int] = []
        for ranking in self.nbest.rank(weights, only_best=size == 1).tolist():
            distinct: dict[str, int] = {}
            for row in ranking:
                if row == ABSENT or len(distinct) == size:
                    break
                distinct.setdefault(placements[row].text if placements[row] else texts[row], row)
            kept += distinct.values()
        return replace(self, nbest=self.nbest.take(np.array(kept, int)))

    def choices(self, weights: Weights, size: int) -> Iterator[list[tuple[float, tuple[int, ...]]]]:
        """For each line, its best ways to pick a row for each part, with their scores."""
        scores = self.nbest.scores(weights).tolist()
        rankings = self.nbest.rank(weights).tolist()
        for line in self.lines:
            best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
            for part in line.parts:
                # The i-th best so far with the j-th best here is beaten by i·j - 1 others.
                longer = [
                    (score + scores[row], (*rows, row))
                    for i, (score, rows) in enumerate(best, 1)
                    for row in rankings[part][: size // i]
                    if row != ABSENT
                ]
                best = heapq.nlargest(size, longer, lambda one: one[0]) if best[1:] else longer
            yield best

    def translations(
        self, weights: Weights, size: int | None, indexed: bool = False
    ) -> list[Translation]:
        """Each line's best. With a `size`, it has that many in its `nbest`."""
        features = {name: values.tolist() for name, values in self.nbest.features.items()}
        confidences = self.nbest.confidences()

        def least_confidence(rows: Sequence[int]) -> float | None:
            """What was only copied is beyond doubt."""
            known = [one for row in rows if (one := confidences[row]) is not None]
            return min(known, default=None) if rows else 1.0

        winners = []
        for line, choices in zip(self.lines, self.choices(weights, size or 1), strict=True):
            listed = [
                Translation(
                    "".join(map(str, pieces := line.pieces(self.nbest, rows))),
                    score,
                    {name: sum((of[row] for row in rows), 0.0) for name, of in features.items()},
                    least_confidence(rows),
                    int(self.nbest.indices[rows[0]]) if indexed and rows else None,
                    pieces=pieces,
                )
                for score, rows in choices
            ]
            winners.append(replace(listed[0], nbest=listed) if size else listed[0])
        return winners
