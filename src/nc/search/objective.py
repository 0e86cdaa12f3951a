"""The one score that search, reranking and tuning share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import Field

from nc.schema import Schema

# Relative to the direct model's weight. Chosen on the validation sets of Multi30k and Tatoeba.
_MOST_ON_PREFIXES = 0.5


def tempered(weights: Mapping[str, float]) -> dict[str, float]:
    """With the channel and the LM scaled down together, if need be, to what suits prefixes.

    Weights that rank whole sentences best would lead a search towards fluent dead ends.
    """
    others = {name: weights[name] for name in ("channel", "lm") if weights.get(name)}
    most = _MOST_ON_PREFIXES * weights["direct"]
    scale = most / max([most, *others.values()])
    return {**weights, **{name: weight * scale for name, weight in others.items()}}


class Weights(Schema):
    direct: float = Field(1.0, ge=0)
    channel: float = Field(0.3, ge=0)
    lm: float = Field(0.5, ge=0)
    r2l: float = Field(0.3, ge=0)
    lenpen: float = Field(0.2, ge=-10, le=10)
    features: dict[str, float] = {}  # those of an n-best file, by name  # noqa: RUF012


@dataclass(frozen=True)
class Objective:
    """(1/t) log p(y|x) + (1/s) (channel weight · log p(x|y) + LM weight · log p(y)).

    Other terms, such as the right-to-left model's, are divided by t, except for the final `score`
    of another engine. Log-probabilities and lengths may be numbers, arrays or tensors.
    """

    weights: Mapping[str, Any]
    lenpen: Any = 0.0
    per_word: bool = True

    def of_prefix(self, log_probs: Mapping[str, Any], s: Any, t: Any) -> Any:
        first, *others = self.shares(log_probs, s, t).values()
        return sum(others, first)

    def of_finished(self, log_probs: Mapping[str, Any], s: Any, t: Any) -> Any:
        return self.of_prefix(log_probs, s, t) / t**self.lenpen

    def shares(self, log_probs: Mapping[str, Any], s: Any, t: Any) -> dict[str, Any]:
        """The terms of the prefix score. A name without a weight has none."""
        return {
            name: log_prob * self.factor(name, s, t)
            for name, log_prob in log_probs.items()
            if name in self.weights
        }

    def factor(self, name: str, s: Any, t: Any) -> Any:
        """What a log-probability is multiplied by in the prefix score."""
        length = {"channel": s, "lm": s, "score": 1}.get(name, t) if self.per_word else 1
        return self.weights[name] / length


DIRECT_ALONE = Objective({"direct": 1.0})
