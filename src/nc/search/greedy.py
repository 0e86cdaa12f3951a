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

_FEW_LOGITS = 20_000  # in a step. Reading them all then costs less than the operations to avoid it


class GreedySearch(NamedTuple):
    """Its tensors are those of a `BeamSearch`. A sentence that has ended goes on writing EOS."""

    rules: Rules
    scorers: Scorers
    numbers: Tensor
    limits: Tensor
    length: Tensor
    tokens: Tensor
    log_probs: Tensor
    phases: Tensor
    goes_on: Tensor
    has_few_logits: bool

    @classmethod
    def in_place_of(cls, search: BeamSearch) -> "BeamSearch | Self":
        """The search itself, unless it is a greedy one."""
        scorers = search.scorers
        if search.rules.finished > 1 or not scorers.is_plain or scorers.sampler:
            return search
        is_few = len(search.numbers) * search.rules.logit_mask.size <= _FEW_LOGITS
        return cls._make([*(getattr(search, name) for name in cls._fields[:-1]), is_few])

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
        if self.has_few_logits:
            best, tokens = (log_probs + mask.penalties(phases[:, 0])).topk(1)
        else:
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
