"""What candidates are compared by: a model's log-probability, or a column in an n-best file."""

import re
from dataclasses import dataclass
from typing import Literal

from nc.errors import Error
from nc.models.config import ROLES

# A log-probability is divided by the `source` length or the `target` length, or is taken as the
# whole `sentence`'s. A `raw` feature is no log-probability, so `lenpen` leaves it alone too.
Normalisation = Literal["source", "target", "sentence", "raw"]

_USUAL: dict[str, Normalisation] = {"channel": "source", "lm": "source", "score": "sentence"}
_LOG_PROB = re.compile(
    r"(direct|r2l|log_prob|file_\w+|tm|(F|LM|TM|TranslationModel|LexicalReordering)\d+)(_\d+)?"
)
# FILE stands for whichever features an n-best file has.
_ROLE_OF = {"CH": "channel", "DIR": "direct", "ENS": "direct", "RL": "r2l", "LM": "lm", "FILE": ""}
_UNNORMALISED = " unnormalised"


def usual_normalisation(name: str) -> Normalisation:
    return _USUAL.get(name) or ("target" if _LOG_PROB.fullmatch(name) else "raw")


@dataclass(frozen=True)
class FeatureSet:
    """The features that take part, named as in the paper: CH+DIR+LM, DIR ENS and so on."""

    parts: frozenset[str]
    normalised: bool = True

    @classmethod
    def parse(cls, name: str) -> "FeatureSet":
        parts = frozenset(re.split(r"[+ ]+", name.removesuffix(_UNNORMALISED).strip().upper()))
        if not parts <= _ROLE_OF.keys():
            raise Error(f"unknown models {name!r}: join any of CH, DIR, ENS, RL and LM with +")
        return cls(parts - {"DIR"} if "ENS" in parts else parts, not name.endswith(_UNNORMALISED))

    @property
    def name(self) -> str:
        name = "+".join(part for part in _ROLE_OF if part in self.parts).replace("ENS", "DIR ENS")
        return name + ("" if self.normalised else _UNNORMALISED)

    @property
    def roles(self) -> list[str]:
        used = {_ROLE_OF[part] for part in self.parts}
        return [role for role in ROLES if role in used]

    @property
    def direct(self) -> "FeatureSet":
        """Its direct model or ensemble alone."""
        return FeatureSet(self.parts & {"DIR", "ENS"})

    @property
    def with_file(self) -> "FeatureSet":
        return FeatureSet(self.parts | {"FILE"}, self.normalised)
