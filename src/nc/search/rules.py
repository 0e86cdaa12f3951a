"""How wide a search is, and what it gives up on."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from nc.search.logit_mask import LogitMask
from nc.search.protocols import SearchWeights


class Margins(NamedTuple):
    """By how much log-probability a hypothesis may trail before it is given up."""

    beam: float  # a beam, behind the leading one
    finished: float  # the leading beam or a finished hypothesis, behind the best finished one

    @classmethod
    def suited(cls, beams: int, is_plain: bool, has_lexicon: bool, is_int8: bool) -> Self:
        """Chosen on validation sets. A wider beam is of use only with a wider margin.

        The best finished hypothesis may be one that leaves words out, which only the channel model
        will notice, so its rivals get twice the room, unless a lexicon has counted that already. In
        int8, rounding turns more close choices of a plain search than a narrower margin does.
        """
        if has_lexicon:
            return cls(beam := max(3.0, 0.5 + math.log2(beams)), beam + 0.5)
        beam = max(4.0, 1.5 + math.log2(beams))
        return cls(beam - 1.5 * is_int8, 1.5) if is_plain else cls(beam, 2 * beam)


@dataclass(frozen=True)
class Rules:
    weights: SearchWeights
    beams: int  # k1
    fan_out: int  # k2
    finished: int  # the most hypotheses to finish: k1 or more
    logit_mask: LogitMask
    margins: Margins | None = None

    def unit(self, s: Any, t: Any) -> Any:
        """What 1 of the direct model's log-probability does to the score of t tokens."""
        return self.weights.factor("direct", s, t) / t**self.weights.lenpen
