"""The n-best list that search and files both produce, and the one function that ranks it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nc.backends import Backend
from nc.scoring.scorer import Scorer, ScoresPairs
from nc.selection.confidence import confidence
from nc.selection.weights import Weights
from nc.text.batches import Ragged
from nc.text.sentences import Pairs, Sentences

ABSENT = -1  # fills the ranking of a list that is shorter than others
_LAST_RESORT = -1e30


@dataclass(frozen=True)
class NBest:
    """The candidates for some sources. Each array has an entry for each candidate."""

    pairs: Pairs
    features: dict[str, np.ndarray]
    indices: np.ndarray  # in the list that the candidate came in
    source_lengths: np.ndarray
    target_lengths: np.ndarray
    is_empty: np.ndarray
    placements: np.ndarray  # of objects: where protection has found its spans, or None
    worst_tokens: np.ndarray  # the channel's lowest log-probability of a token, or NaN

    @classmethod
    def of_pairs(
        cls,
        pairs: Pairs,
        features: dict[str, np.ndarray],
        indices: np.ndarray,
        lengths: Sequence[np.ndarray],
        is_empty: np.ndarray,
    ) -> "NBest":
        """`lengths` are the sources' and the targets'."""
        unknown = np.full(len(indices), None), np.full(len(indices), np.nan)
        return cls(pairs, features, indices, lengths[0], lengths[1], is_empty, *unknown)

    @classmethod
    def unscored(
        cls, pairs: Pairs, direct: Scorer, features: dict[str, np.ndarray] | None = None
    ) -> "NBest":
        """Candidates that no search found."""
        lengths = direct.lengths(pairs)
        return cls.of_pairs(pairs, features or {}, 0 * pairs.owners, lengths, lengths[1] == 1)

    @classmethod
    def concatenate(cls, pieces: Sequence["NBest"]) -> "NBest":
        """Lists for the same sources, with the same features."""
        if len(pieces) == 1:
            return pieces[0]
        first = pieces[0]
        targets = Sentences.concatenate([piece.pairs.targets for piece in pieces])
        owners, *columns = map(np.concatenate, zip(*(p._columns() for p in pieces), strict=True))
        features = {n: np.concatenate([p.features[n] for p in pieces]) for n in first.features}
        return cls(Pairs(first.pairs.sources, targets, owners), features, *columns)

    def __len__(self) -> int:
        return len(self.indices)

    def take(self, rows: np.ndarray) -> "NBest":
        if len(rows) == len(self) and rows.tolist() == list(range(len(self))):
            return self
        _, *columns = (column[rows] for column in self._columns())
        features = {name: values[rows] for name, values in self.features.items()}
        return NBest(self.pairs.take(rows), features, *columns)

    def of(self, sources: Sentences, numbers: np.ndarray) -> "NBest":
        """As lists for those of `sources` that have these numbers."""
        owners = numbers.astype(int)[self.pairs.owners]
        return replace(self, pairs=Pairs(sources, self.pairs.targets, owners))

    def shares(self, weights: Weights) -> dict[str, np.ndarray]:
        return weights.shares(self.features, self.source_lengths, self.target_lengths)

    def scores(self, weights: Weights) -> np.ndarray:
        first, *others = self.shares(weights).values()
        for share in others:
            first += share
        return first

    def rank(self, weights: Weights, only_best: bool = False) -> np.ndarray:
        """The rows of each source's candidates, best first: [sources, candidates].

        Weights that are columns of trials give [trials, sources, candidates].
        """
        slots, handicaps = self._grid
        scores = self.scores(weights).take(slots, axis=-1) if len(self) else np.zeros(slots.shape)
        scores += handicaps
        order = scores.argmax(-1, keepdims=True) if only_best else (-scores).argsort(stable=True)
        return slots[np.arange(len(slots))[:, None], order]

    def best(self, weights: Weights) -> "NBest":
        """Each source's winner, in the order of the sources. Every source needs a candidate."""
        return self.take(self.rank(weights, only_best=True)[:, 0])

    def confidences(self) -> list[float | None]:
        features = {name: values.tolist() for name, values in self.features.items()}
        sources, targets, owners = self.pairs
        return [
            confidence({n: of[row] for n, of in features.items()}, sources[owner], targets[row])
            for row, owner in enumerate(owners.tolist())
        ]

    def rescored(self, scorers: Mapping[str, ScoresPairs]) -> "NBest":
        """With each scorer's log-probability as a feature."""
        if not scorers:
            return self
        scored = {name: one.token_log_probs(self.pairs) for name, one in scorers.items()}
        added = {name: tokens.sums() for name, tokens in scored.items()}
        worst = scored["channel"].minima() if "channel" in scored else self.worst_tokens
        return replace(self, features=self.features | added, worst_tokens=worst)

    def rescored_in_batches(self, scorers: Mapping[str, ScoresPairs], backend: Backend) -> "NBest":
        """A source's candidates stay together, so that their prefixes can be shared."""
        added = {name: np.zeros(len(self)) for name in scorers}
        worst = self.worst_tokens.copy()
        owners, groups = self.pairs.owners, self._groups
        sizes = 1 + np.bincount(owners, self.target_lengths, len(groups)).astype(int)

        def work(batch: np.ndarray) -> NBest:
            return self.take(groups.take(batch).values).rescored(scorers)

        for batch, done in backend.map(work, sizes) if scorers and len(self) else ():
            rows = groups.take(batch).values
            for name, values in added.items():
                values[rows] = done.features[name]
            worst[rows] = done.worst_tokens
        return replace(self, features=self.features | added, worst_tokens=worst)

    def _columns(self) -> tuple[np.ndarray, ...]:
        lengths = self.source_lengths, self.target_lengths
        notes = self.is_empty, self.placements, self.worst_tokens
        return self.pairs.owners, self.indices, *lengths, *notes

    @cached_property
    def _groups(self) -> Ragged:
        """The rows of each source's candidates."""
        counts = np.bincount(self.pairs.owners, minlength=len(self.pairs.sources))
        return Ragged.cut(self.pairs.owners.argsort(stable=True), counts)

    @cached_property
    def _grid(self) -> tuple[np.ndarray, np.ndarray]:
        """`_groups` as a matrix, and what keeps its gaps, and empty text, at the end."""
        counts = self._groups.lengths()
        is_filled = np.arange(counts.max(initial=1)) < counts[:, None]
        slots, handicaps = np.full(is_filled.shape, ABSENT), np.full(is_filled.shape, -np.inf)
        slots[is_filled] = self._groups.values
        handicaps[is_filled] = _LAST_RESORT * self.is_empty[self._groups.values]
        return slots, handicaps
