"""Plain search with one beam, which needs none of the ranking that more beams do."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from nc.backends.plain import Backend
from nc.models.packing import AllBeams
from nc.search.beam import BeamSearch, Finished, Scorers
from nc.search.logit_mask import Phase
from nc.search.rules import Rules
from nc.text.vocabulary import EOS


class GreedySearch(NamedTuple):
    """Its fields are those of a `BeamSearch`. A sentence that has ended goes on writing EOS."""

    rules: Rules
    scorers: Scorers
    numbers: Tensor
    limits: Tensor
    length: Tensor
    tokens: Tensor
    log_probs: Tensor
    phases: Tensor
    goes_on: Tensor

    @classmethod
    def in_place_of(cls, search: BeamSearch) -> "BeamSearch | Self":
        """The search itself, unless it is a greedy one."""
        scorers = search.scorers
        if search.rules.finished > 1 or not scorers.is_plain or scorers.sampler:
            return search
        return cls(*(getattr(search, name) for name in cls._fields))

    @property
    def finished(self) -> Finished:
        return Finished(self.log_probs[..., 0], self.tokens, self.log_probs)

    @property
    def checksums(self) -> Tensor:
        return self.log_probs[:, 0]

    def step(self, backend: Backend) -> Self:
        mask, goes_on = self.rules.logit_mask, self.goes_on[:, None]
        log_probs, direct = self.scorers.direct.log_probs(AllBeams(1))
        phases = self.phases.masked_fill(self.length > self.limits, Phase.AT_LIMIT.value)
        best, tokens = mask.best(log_probs, phases[:, 0], 1)
        tokens = torch.where(goes_on, tokens, EOS)
        return self._replace(
            scorers=self.scorers._replace(direct=direct.advance(0 * tokens, tokens)),
            length=self.length + 1,
            tokens=torch.cat([self.tokens[..., 1:], tokens[..., None]], -1),
            log_probs=self.log_probs + torch.where(goes_on, best, 0.0)[..., None],
            phases=mask.after(self.phases, tokens),
            goes_on=tokens[:, 0] != EOS,
        )
