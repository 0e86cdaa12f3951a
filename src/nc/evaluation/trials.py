"""Trying many sets of weights on scored n-best lists, which calls no model."""

from collections.abc import Mapping, Sequence

import numpy as np

from nc.evaluation.metrics import Metric
from nc.selection.choice import Lists, text_of
from nc.selection.explain import UNACCOUNTED_BELOW
from nc.selection.weights import Weights

_ROUNDS = 5
_ELITE = 0.15  # of each round's trials
_LEAST_SPREAD = 0.1  # of each range: trials never huddle closer, so a narrow peak can't win
_OMISSIONS = 30  # points of the metric, if every part had one
_SCORES_AT_ONCE = 1 << 18


class Trials:
    def __init__(self, lists: Lists, metric: Metric) -> None:
        self.lists, self._metric = lists, metric
        counts = np.array([len(line.parts) for line in lists.lines])
        self._parts = np.array([part for line in lists.lines for part in line.parts], int)
        self._ends, self._counts = counts.cumsum(), counts
        # A line's key plus those of its chosen rows names a translation without making its text.
        keys = np.random.default_rng(0).integers(1 << 63, size=len(counts) + len(lists.nbest))
        self._line_keys, self._row_keys = keys[: len(counts)], keys[len(counts) :]
        self._statistics: dict[int, list[int]] = {}

    def run(self, base: Weights, changes: Mapping[str, np.ndarray]) -> np.ndarray:
        """The metric in each trial. `changes` has a value for each, by feature or for `lenpen`."""
        return self._measure(self._chosen(base, changes))

    def objective(self, base: Weights, changes: Mapping[str, np.ndarray]) -> np.ndarray:
        """The metric, less a cost for each choice that leaves a source word unaccounted for.

        A metric hardly minds that, and would let the LM pick the shorter, smoother line.
        """
        chosen, cost = self._chosen(base, changes), _OMISSIONS * ("channel" in base.features)
        omits = self.lists.nbest.worst_tokens[chosen] < UNACCOUNTED_BELOW
        return self._measure(chosen) - cost * omits.sum(1) / max(1, chosen.shape[1])

    def _chosen(self, base: Weights, changes: Mapping[str, np.ndarray]) -> np.ndarray:
        """[trials, parts]."""
        nbest, count = self.lists.nbest, len(next(iter(changes.values())))
        ones = {name: np.full(count, w) for name, w in base.features.items()} | dict(changes)
        chosen = []
        for some in np.array_split(
            np.arange(count), min(count, 1 + count * len(nbest) // _SCORES_AT_ONCE)
        ):
            weights = base.updated({name: values[some, None] for name, values in ones.items()})
            best = nbest.rank(weights, only_best=True)[..., 0]
            chosen.append(np.broadcast_to(best, (len(some), best.shape[-1]))[:, self._parts])
        return np.concatenate(chosen)

    def score(self, weights: Weights) -> float:
        return float(self.run(weights, {"lenpen": np.array([weights.lenpen])})[0])

    def spread(self, name: str, base: Weights) -> float:
        """How much a feature varies within a list, which sets the scale of its weight."""
        nbest, owners = self.lists.nbest, self.lists.nbest.pairs.owners
        share = nbest.scores(Weights(features={name: 1.0}, normalisation=base.normalisation))
        means = np.bincount(owners, share) / np.maximum(np.bincount(owners), 1)
        return float((share - means[owners]).std().round(9))

    def _measure(self, chosen: np.ndarray) -> np.ndarray:
        """`chosen` is [trials, parts]. Only a translation that some trial chooses is measured."""
        running = np.pad(self._row_keys[chosen].cumsum(1), ((0, 0), (1, 0)))
        keys = self._line_keys + running[:, self._ends] - running[:, self._ends - self._counts]
        distinct, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
        for key, first in zip(distinct.tolist(), firsts.tolist(), strict=True):
            if key not in self._statistics:
                trial, line = divmod(first, keys.shape[1])
                rows = chosen[trial, self._ends[line] - self._counts[line] : self._ends[line]]
                text = text_of(self.lists.lines[line], self.lists.nbest, rows.tolist())
                self._statistics[key] = self._metric.statistics(line, text)
        table = np.array([self._statistics[key] for key in distinct.tolist()], np.int32)
        sums = (table[row].sum(0) for row in places.reshape(keys.shape))
        return np.array(list(map(self._metric.of_statistics, sums)))


def best_region(
    sets: Sequence[Trials], base: Weights, ranges: Mapping[str, tuple[float, float]], trials: int
) -> Weights:
    """The centre of the region that scores best, which carries to new text better than a peak.

    This is the cross-entropy method: each round samples around the best of the one before.
    """
    generator = np.random.default_rng(0)
    low, high = np.array(list(ranges.values())).T
    size = (max(trials // _ROUNDS, 2), len(ranges))
    units = generator.uniform(size=size)
    for _ in range(_ROUNDS):
        changes = dict(zip(ranges, (low + units * (high - low)).T, strict=True))
        scores = np.sum([one.objective(base, changes) for one in sets], 0)
        elite = units[scores >= np.quantile(scores, 1 - _ELITE)]
        covariance = np.cov(elite.T, bias=True) + _LEAST_SPREAD**2 * np.eye(len(ranges))
        units = generator.multivariate_normal(elite.mean(0), covariance, size[0]).clip(0, 1)
    centre = low + elite.mean(0) * (high - low)
    return base.updated({name: float(f"{x:.3g}") for name, x in zip(ranges, centre, strict=True)})
