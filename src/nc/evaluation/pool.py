"""Scored n-best lists as arrays, on which trying a set of weights calls no model."""

from collections.abc import Mapping, Sequence

import numpy as np

from nc.evaluation.metrics import Metric
from nc.search.hypothesis import Translation
from nc.search.objective import Objective

Point = dict[str, float]  # a weight for each term of the objective, and "lenpen"

_ROUNDS = 5
_ELITE = 0.15  # of each round's trials
_LEAST_SPREAD = 0.1  # of each range: trials never huddle closer, so a narrow peak can't win


class Pool:
    def __init__(self, lists: Sequence[Sequence[Translation]], metric: Metric) -> None:
        self._metric = metric
        width = max(map(len, lists))
        slots = [(i, j, one) for i, nbest in enumerate(lists) for j, one in enumerate(nbest)]
        rows = np.array([metric.statistics(i, one.text) for i, _, one in slots], dtype=np.int32)
        places = np.array([i * width + j for i, j, _ in slots])
        self._statistics = np.zeros((len(lists) * width, rows.shape[1]), dtype=np.int32)
        self._statistics[places] = rows
        self._absent = np.full((len(lists), width), -np.inf)
        # As in decoding, empty text is the last resort.
        self._absent.flat[places] = [0 if one.text else -1e30 for _, _, one in slots]

        # A line that was split has several parts, whose scores add up.
        parts = [part for _, _, one in slots for part in one.parts]
        self._owners = np.repeat(places, [len(one.parts) for _, _, one in slots])
        self._s = np.array([part.source_length for part in parts], dtype=np.float64)
        self._t = np.array([part.target_length for part in parts], dtype=np.float64)
        names = parts[0].log_probs if parts else ()
        self.log_probs = {
            name: np.array([part.log_probs[name] for part in parts]) for name in names
        }

    def score(self, point: Mapping[str, float], per_word: bool = True) -> float:
        """The metric, were these weights to choose from the lists."""
        totals = self._absent.copy()
        if self.log_probs:
            objective = Objective(point, point["lenpen"], per_word)
            scores = objective.of_finished(self.log_probs, self._s, self._t)
            totals += np.bincount(self._owners, scores, totals.size).reshape(totals.shape)
        chosen = totals.argmax(1) + np.arange(0, totals.size, totals.shape[1])
        return self._metric.of_statistics(self._statistics[chosen].sum(0))

    def spread(self, name: str) -> float:
        """How much a term varies within a list, which sets the scale of its weight."""
        share = Objective({name: 1.0}).of_prefix(self.log_probs, self._s, self._t)
        lines = self._owners // self._absent.shape[1]
        means = np.bincount(lines, share) / np.maximum(np.bincount(lines), 1)
        return float((share - means[lines]).std())

    def search(
        self,
        fixed: Point,
        ranges: Mapping[str, tuple[float, float]],
        trials: int,
        per_word: bool = True,
    ) -> Point:
        """The centre of the region that scores best, which carries to new text better than a peak.

        This is the cross-entropy method: each round samples around the best of the one before.
        """
        generator = np.random.default_rng(0)
        low, high = np.array(list(ranges.values())).T

        def point(unit: np.ndarray) -> Point:
            return fixed | dict(
                zip(ranges, (low + unit * (high - low)).round(3).tolist(), strict=True)
            )

        size = (max(trials // _ROUNDS, 2), len(ranges))
        units = generator.uniform(size=size)
        for _ in range(_ROUNDS):
            scores = np.array([self.score(point(unit), per_word) for unit in units])
            elite = units[scores >= np.quantile(scores, 1 - _ELITE)]
            centre = elite.mean(0)
            covariance = np.cov(elite.T, bias=True) + _LEAST_SPREAD**2 * np.eye(len(ranges))
            units = generator.multivariate_normal(centre, covariance, size[0]).clip(0, 1)
        return point(centre)
