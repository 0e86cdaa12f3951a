"""What a search has to put into each translation, whether its models like it or not."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.ops import take
from nc.models.packing import Packing, sentences_of_rows
from nc.search.logit_mask import NEVER, LogitMask
from nc.text.batches import pad
from nc.text.vocabulary import EOS, UNK

_PLACES_STEP = 4  # each number of places for required tokens is compiled apart


class LexicalConstraint(NamedTuple):
    prefix: Sequence[int] = ()  # the first tokens
    required: Sequence[int] = ()  # each exactly once, and at the end of a word
    barred: Sequence[int] = ()  # unless they are required or in the prefix


class Constraints(NamedTuple):
    """Follows the beams, and knows which required tokens each one still lacks.

    Lists are padded with UNK, which is never emitted.
    """

    logit_mask: LogitMask
    places: int  # C
    prefixes: Tensor  # [B, P]: what is left of them
    penalties: Tensor  # [B, V]: -inf at barred and required tokens
    required: Tensor  # [B, K, C]
    lacks: Tensor  # [B, K, C]
    has_just_placed: Tensor  # [B, K]

    @classmethod
    def start(
        cls,
        constraints: Sequence[LexicalConstraint],
        logit_mask: LogitMask,
        beams: int,
        device: torch.device,
    ) -> Self:
        prefixes, required = (
            pad([[*ids, EOS] for ids in lists]).ids.clamp(min=UNK).to(device)
            for lists in (
                [one.prefix for one in constraints],
                [one.required for one in constraints],
            )
        )
        required = F.pad(required, (0, -required.shape[1] % _PLACES_STEP), value=UNK)
        required = required[:, None].repeat(1, beams, 1)
        penalties = torch.zeros(len(constraints), logit_mask.size, dtype=torch.float32)
        for row, one in zip(penalties, constraints, strict=True):
            row[[*one.barred, *one.required]] = NEVER
        lacks = required != UNK
        none = torch.zeros_like(lacks[..., 0])
        return cls(
            logit_mask, lacks.shape[2], prefixes, penalties.to(device), required, lacks, none
        )

    @property
    def prefix_lengths(self) -> Tensor:
        return (self.prefixes != UNK).sum(1, keepdim=True)

    def restrict(
        self, log_probs: Tensor, packing: Packing, steps_left: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`log_probs` [R, V] without the barred and required tokens, and the latter's [R, C]."""
        lacking = self.lacks.sum(-1)
        forced = self.prefixes[:, :1].expand_as(lacking)
        is_forced, is_lacking = forced != UNK, lacking > 0
        may_place = packing.pack(self.lacks & ~is_forced[..., None])
        of_required = log_probs.gather(1, packing.pack(self.required)).masked_fill(
            ~may_place, NEVER
        )

        has_no_choice = is_forced | (is_lacking & (lacking >= steps_left))
        states = map(packing.pack, (self.has_just_placed, is_lacking, has_no_choice))
        penalties = self.penalties[sentences_of_rows(packing, lacking)]
        restricted = log_probs + penalties + self.logit_mask.penalties_under_constraints(*states)
        forced = packing.pack(forced)[:, None]
        return restricted.scatter(1, forced, log_probs.gather(1, forced)), of_required

    def priorities(self, scores: Tensor, parents: Tensor, tokens: Tensor) -> Tensor:
        """Dynamic beam allocation (Post and Vilar 2018), over candidates [B, n].

        Candidates that lack equally many tokens compete only with each other, and these groups
        take turns at the beam. So one that has placed a token is not crowded out for its cost.
        """
        lacking = self._after(parents, tokens).sum(-1)
        order = scores.topk(scores.shape[1]).indices
        groups = take(lacking, order)[..., None] == torch.arange(self.places, device=order.device)
        ranks = order.scatter(1, order, (groups.long().cumsum(1) * groups).sum(-1))
        turns = ranks * self.places + lacking
        return (-turns).float().masked_fill(scores == NEVER, NEVER)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(
            prefixes=F.pad(self.prefixes[:, 1:], (0, 1), value=UNK),
            lacks=self._after(parents, tokens),
            has_just_placed=(self.required == tokens[..., None]).any(-1),
        )

    def _after(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """What each of these continuations would lack, [B, n, C]."""
        return take(self.lacks, parents) & (self.required[:, :1] != tokens[..., None])
