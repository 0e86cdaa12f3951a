"""What a user can ask of a search. Flags, recipe keys and keywords are these same names."""

import re
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from nc import limits
from nc.errors import Error
from nc.models.config import ROLES
from nc.schema import Schema
from nc.search.objective import Weights

Mode = Literal["online", "rerank", "direct"]
Way = Literal["online", "exact", "rerank", "direct", "candidates"]  # each has its own weights
MODES: tuple[Mode, ...] = ("direct", "rerank", "online")

_ROLE_OF = {"CH": "channel", "DIR": "direct", "ENS": "direct", "RL": "r2l", "LM": "lm"}


@dataclass(frozen=True)
class Configuration:
    """Which models take part, named as in the paper: CH+DIR+LM, DIR ENS and so on."""

    parts: frozenset[str]
    per_word: bool = True

    @classmethod
    def parse(cls, name: str, per_word: bool = True) -> "Configuration":
        parts = frozenset(re.split(r"[+ ]+", name.strip().upper()))
        if not parts <= _ROLE_OF.keys():
            raise Error(f"unknown models {name!r}: join any of {', '.join(_ROLE_OF)} with +")
        return cls(parts - {"DIR"} if "ENS" in parts else parts, per_word)

    @classmethod
    def named(cls, name: str) -> "Configuration":
        """The inverse of `name`."""
        models = name.removesuffix(" unnormalised")
        return (
            cls(frozenset(), models == name)
            if models == "features"
            else cls.parse(models, models == name)
        )

    @property
    def name(self) -> str:
        name = "+".join(part for part in _ROLE_OF if part in self.parts).replace("ENS", "DIR ENS")
        return (name or "features") + ("" if self.per_word else " unnormalised")

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that select it."""
        return {"models": "+".join(sorted(self.parts)) or None, "unnormalised": not self.per_word}

    @property
    def direct(self) -> "Configuration":
        """Its direct model or ensemble alone."""
        return Configuration(self.parts & {"DIR", "ENS"})

    def effective(self, way: Way) -> Way:
        """With no other model, an online search is plain beam search."""
        return "direct" if way in ("online", "exact") and self.roles == ["direct"] else way

    @property
    def roles(self) -> list[str]:
        used = {_ROLE_OF[part] for part in self.parts}
        return [role for role in ROLES if role in used]


class WeightOptions(Schema):
    models: str | None = None
    """The models to use, such as CH+DIR+LM or ENS+RL. By default, all that the mode can."""
    unnormalised: bool = False
    """Don't divide log-probabilities by the lengths s and t: the paper's ablation."""
    lambda_: float | None = Field(None, alias="lambda", ge=0)
    """The channel weight and the LM weight at once."""
    channel_weight: float | None = Field(None, ge=0)
    """The weight of log p(x|y). 0 leaves the model out."""
    lm_weight: float | None = Field(None, ge=0)
    """The weight of log p(y)."""
    r2l_weight: float | None = Field(None, ge=0)
    """The weight of the right-to-left model."""
    direct_weight: float | None = Field(None, ge=0)
    """The weight of log p(y|x), which is 1 in the paper."""
    lenpen: float | None = Field(None, ge=-10, le=10)
    """Finished scores are divided by length to this power: higher favours longer output."""

    def given(self) -> dict[str, float]:
        """The values that were set, by their names in `Weights`."""
        shared = {} if self.lambda_ is None else {"channel": self.lambda_, "lm": self.lambda_}
        own = {
            "direct": self.direct_weight,
            "channel": self.channel_weight,
            "lm": self.lm_weight,
            "r2l": self.r2l_weight,
            "lenpen": self.lenpen,
        }
        return shared | {name: value for name, value in own.items() if value is not None}


class SearchOptions(WeightOptions):
    mode: Mode = "online"
    """online: the noisy channel search. rerank: rescore an n-best list. direct: plain beam."""
    exact: bool = False
    """Run the paper's online search with nothing approximated, which is far slower."""
    beam: int = Field(5, ge=1, le=limits.BEAM)
    """Hypotheses kept at each step (k1). It is widened to nbest."""
    k2: int = Field(10, ge=1, le=limits.K2)
    """Next tokens that each beam offers in online search."""
    nbest: int | None = Field(None, ge=1, le=limits.BEAM)
    """Return this many hypotheses. When reranking, it is also the list's size, 50 by default."""
    explain: bool = False
    """Show each model's share of the score, and source words that seem to be left out."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.exact and self.mode != "online":
            raise ValueError(f"exact is a kind of online search, and the mode is {self.mode}")
        return self

    @property
    def way(self) -> Way:
        return "exact" if self.exact else self.mode

    @property
    def width(self) -> int:
        return max(self.beam, self.nbest or (50 if self.mode == "rerank" else 1))


def untuned_weights(configuration: Configuration) -> Weights:
    return Weights(lenpen=0) if configuration.roles in ([], ["direct"]) else Weights()
