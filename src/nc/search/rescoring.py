"""The exact search's scorers, which read each prefix from scratch and so must see few."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from nc.models.ops import take
from nc.search.logit_mask import NEVER
from nc.search.protocols import Candidates, PrefixRescorer, SearchWeights
from nc.text.vocabulary import EOS


class Rescoring(NamedTuple):
    scorers: dict[str, PrefixRescorer]
    numbers: Tensor  # [B]
    written: Tensor  # [B, K, t]

    @classmethod
    def start(cls, scorers: dict[str, PrefixRescorer], source_ids: Tensor, beams: int) -> Self:
        numbers = torch.arange(len(source_ids), device=source_ids.device)
        return cls(scorers, numbers, numbers.new_zeros(len(numbers), beams, 0))

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(written=torch.cat([take(self.written, parents), tokens[..., None]], 2))

    def totals(
        self, candidates: Candidates, weights: SearchWeights, s: Tensor, prunes: bool
    ) -> dict[str, Tensor]:
        """Totals for every candidate that could be kept, and -inf for the rest.

        Log-probabilities are at most 0, so a score without these scorers' terms is an upper bound.
        Once K candidates that go on are scored, one whose bound is under them all can't matter.
        """
        (parents, tokens, known), t = candidates, self.written.shape[2] + 1
        bounds = weights.prefix_score(known, s, t)
        totals = {name: torch.full_like(bounds, NEVER) for name in self.scorers}

        def score(rows: Tensor, columns: Tensor, slack: Tensor | None = None) -> None:
            last = tokens[rows, columns, None]
            prefixes = torch.cat([self.written[rows, parents[rows, columns]], last], 1)
            for name, scorer in self.scorers.items():
                floors = None
                if slack is not None:
                    floors = -slack[rows, columns] / weights.factor(name, s[rows, 0], t)
                totals[name][rows, columns] = scorer(self.numbers[rows], prefixes, floors)

        if not prunes:
            score(*(bounds > NEVER).nonzero(as_tuple=True))
            return totals
        goes_on = tokens != EOS
        leaders = bounds.where(goes_on, NEVER).topk(self.written.shape[1]).indices
        rows = torch.arange(len(leaders), device=leaders.device)[:, None].expand_as(leaders)
        score(rows.flatten(), leaders.flatten())
        scores = weights.prefix_score(known | totals, s, t)
        worst = scores.where(goes_on, NEVER).gather(1, leaders).amin(1, keepdim=True)
        rows, columns = (bounds > worst).scatter_(1, leaders, False).nonzero(as_tuple=True)
        if len(rows):
            score(rows, columns, slack=bounds - worst)
        return totals
