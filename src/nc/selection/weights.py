"""The weights that make one score of a candidate's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from nc.models.config import ROLES
from nc.selection.features import FeatureSet, Normalisation, usual_normalisation
from nc.storage.schema import Schema

# By whether there is a channel model and an LM. The channel favours long output and the LM short,
# so each can take much weight only beside the other. docs/results.md has the measurements.
_UNTUNED = {
    (True, True): {"channel": 1.0, "lm": 0.9, "lenpen": 0.15},
    (True, False): {"channel": 0.3, "lenpen": -0.1},
    (False, True): {"lm": 0.25, "lenpen": 0.3},
    (False, False): {},
}
# An LM of the web knows nothing of the user's text, so it gets less than the channel does.
_WITH_BORROWED_LM = {True: {"channel": 1.5, "lm": 1.0, "lenpen": 0.1}, False: {"lm": 0.1}}
_MOST_IN_SEARCH = 0.5  # of the direct model's weight


class Weights(Schema):
    """[(1/t) log p(y|x) + (1/s) (channel weight · log p(x|y) + LM weight · log p(y))] / t^lenpen.

    Features and lengths may be numbers, arrays or tensors. So may weights, to try many at once.
    """

    lenpen: float = Field(0.0, ge=-10, le=10)
    features: dict[str, float] = {}  # noqa: RUF012
    normalisation: dict[str, Normalisation] = {}  # where it is not the usual one  # noqa: RUF012

    def __hash__(self) -> int:
        return hash((self.lenpen, *sorted(self.features.items())))

    @classmethod
    def untuned(cls, features: FeatureSet, has_borrowed_lm: bool = False) -> "Weights":
        roles = features.roles
        weights = cls(features={role: 0.3 if role == "r2l" else 1.0 for role in roles})
        weights = weights.updated(_UNTUNED["channel" in roles, "lm" in roles])
        is_borrowed = has_borrowed_lm and "lm" in roles
        return weights.updated(_WITH_BORROWED_LM["channel" in roles]) if is_borrowed else weights

    def updated(self, changes: Mapping[str, Any]) -> "Weights":
        """`changes` has weights by feature, and perhaps a `lenpen`."""
        features = self.features | dict(changes)
        lenpen = features.pop("lenpen", self.lenpen)
        return self.model_copy(update={"features": features, "lenpen": lenpen})

    def normalised(self, changes: Mapping[str, Normalisation]) -> "Weights":
        merged = (self.normalisation | dict(changes)).items()
        unusual = {name: kind for name, kind in merged if kind != usual_normalisation(name)}
        return self.model_copy(update={"normalisation": unusual})

    def without_zeros(self) -> "Weights":
        kept = {name: weight for name, weight in self.features.items() if weight}
        return self.model_copy(update={"features": kept})

    def for_search(self) -> "Weights":
        """The search weights: the channel's and the LM's scaled down together, if need be.

        Weights that rank whole sentences best would lead a search towards fluent dead ends.
        """
        others = {name: w for name, w in self.features.items() if name != "direct"}
        most = _MOST_IN_SEARCH * self.features["direct"]
        scale = most / max([most, *others.values()])
        return self.updated({name: weight * scale for name, weight in others.items()})

    def normalisation_of(self, name: str) -> Normalisation:
        return self.normalisation.get(name) or usual_normalisation(name)

    def factor(self, name: str, s: Any, t: Any) -> Any:
        return self.features[name] / self._length(name, s, t)

    def prefix_score(self, log_probs: Mapping[str, Any], s: Any, t: Any) -> Any:
        """Prefixes are all of one length, so `lenpen` has no part in it."""
        first, *others = (value * self.factor(name, s, t) for name, value in log_probs.items())
        return sum(others, first)

    def shares(self, features: Mapping[str, Any], s: Any, t: Any) -> dict[str, Any]:
        """The terms that add up to the score of a finished candidate."""
        penalty = np.exp(-self.lenpen * np.log(t))
        shares = {}
        for name, weight in self.features.items():
            shares[name] = weight * (features[name] / self._length(name, s, t))
            shares[name] *= 1 if self.normalisation_of(name) == "raw" else penalty
        return shares

    def as_flags(self) -> str:
        own = {name: w for name, w in self.features.items() if name in ROLES}
        flags = [f"--{name}-weight {w:g}" for name, w in own.items() if (name, w) != ("direct", 1)]
        if columns := [f"{name}={w:g}" for name, w in self.features.items() if name not in own]:
            flags += ["--feature", *columns]
        return " ".join([*flags, f"--lenpen {self.lenpen:g}"])

    def _length(self, name: str, s: Any, t: Any) -> Any:
        return {"source": s, "target": t}.get(self.normalisation_of(name), 1)


PLAIN = Weights(features={"direct": 1.0})
