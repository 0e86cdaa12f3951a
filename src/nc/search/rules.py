"""How wide a search is, and what it gives up on."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from nc.search.grammar import Grammar
from nc.search.protocols import SearchWeights


class Margins(NamedTuple):
    """By how much log-probability a hypothesis may trail the best one, finished or not."""

    beam: float  # any further, and a beam is dropped, or a finished hypothesis is not rescored
    leader: float  # if all beams do, the search ends

    @classmethod
    def suited(cls, beams: int, is_plain: bool) -> Self:
        """Chosen on validation sets. A wider beam is of use only with a wider margin."""
        beam = max(4.0, 1.5 + math.log2(beams))
        return cls(beam, 1.5 if is_plain else beam)


@dataclass(frozen=True)
class Rules:
    weights: SearchWeights
    beams: int  # k1
    fan_out: int  # k2
    finished: int  # the most hypotheses to finish: k1 or more
    grammar: Grammar
    margins: Margins | None = None

    def unit(self, s: Any, t: Any) -> Any:
        """What 1 of the direct model's log-probability does to the score of t tokens."""
        return self.weights.factor("direct", s, t) / t**self.weights.lenpen
