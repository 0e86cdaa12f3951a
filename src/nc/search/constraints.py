"""What a search has to put into each translation, whether its models like it or not."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from nc.text.batches import pad
from nc.text.vocabulary import EOS, UNK, Vocabulary

NEVER = -torch.inf


class Demand(NamedTuple):
    prefix: Sequence[int] = ()  # the first tokens
    required: Sequence[int] = ()  # each exactly once, and at the end of a word
    barred: Sequence[int] = ()  # unless they are required or in the prefix


class Constraints:
    """Follows the beams, and knows which required tokens each one still lacks."""

    def __init__(
        self, demands: Sequence[Demand], vocabulary: Vocabulary, beams: int, device: torch.device
    ) -> None:
        # Lists are padded with UNK, which is never emitted.
        prefixes, required = (
            pad([[*ids, EOS] for ids in lists]).ids.clamp(min=UNK).to(device)
            for lists in ([one.prefix for one in demands], [one.required for one in demands])
        )
        barred = torch.zeros(len(demands), len(vocabulary), dtype=torch.bool)
        for row, one in zip(barred, demands, strict=True):
            row[[*one.barred, *one.required]] = True
        self._prefixes, self._barred = prefixes, barred.to(device)
        self._continuations = torch.tensor(
            vocabulary.continuations, dtype=torch.long, device=device
        )
        self.required = required[:, None].repeat(1, beams, 1)  # [B, K, C]
        self._lacks = self.required != UNK  # [B, K, C]
        self._has_just_placed = torch.zeros_like(self._lacks[..., 0])
        self._steps = 0

    @property
    def prefix_lengths(self) -> Tensor:
        return (self._prefixes != UNK).sum(1, keepdim=True)

    def restrict(self, totals: Tensor, steps_left: Tensor) -> Tensor:
        """Bar tokens in `totals` [B, K, V], and take the required ones' [B, K, C] out of it."""
        forced = self._prefixes[:, min(self._steps, self._prefixes.shape[1] - 1), None, None]
        is_forced, forced = forced != UNK, forced.expand(-1, totals.shape[1], 1)
        of_forced = totals.gather(2, forced)
        of_required = totals.gather(2, self.required).masked_fill_(~self._lacks | is_forced, NEVER)

        lacking = self._lacks.sum(-1)
        ending = totals[..., EOS].masked_fill((lacking > 0) | is_forced[..., 0], NEVER)
        totals.masked_fill_(self._barred[:, None], NEVER)
        continuing = totals[..., self._continuations]
        totals[..., self._continuations] = continuing.masked_fill_(
            self._has_just_placed[..., None], NEVER
        )
        totals.masked_fill_((lacking >= steps_left)[..., None] | is_forced, NEVER)
        totals.scatter_(2, forced, of_forced)
        totals[..., EOS] = ending
        return of_required

    def priorities(self, scores: Tensor, parents: Tensor, tokens: Tensor) -> Tensor:
        """Dynamic beam allocation (Post and Vilar 2018), over candidates [B, n].

        Candidates that lack equally many tokens compete only with each other, and these groups
        take turns at the beam. So one that has placed a token is not crowded out for its cost.
        """
        lacking = self._after(parents, tokens).sum(-1)
        order = scores.argsort(descending=True)
        groups = torch.nn.functional.one_hot(lacking.gather(1, order), self._lacks.shape[2])
        ranks = torch.empty_like(order).scatter_(1, order, (groups.cumsum(1) * groups).sum(-1))
        turns = ranks * self._lacks.shape[2] + lacking
        return (-turns.float()).masked_fill_(scores == NEVER, NEVER)

    def reserve(self, steps: int) -> None:
        pass

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self._lacks = self._after(parents, tokens)
        self._has_just_placed = (self.required == tokens[..., None]).any(-1)
        self._steps += 1

    def select(self, sentences: Tensor) -> None:
        self._prefixes, self._barred = self._prefixes[sentences], self._barred[sentences]
        self.required, self._lacks = self.required[sentences], self._lacks[sentences]
        self._has_just_placed = self._has_just_placed[sentences]

    def _after(self, parents: Tensor, tokens: Tensor) -> Tensor:
        """What each of these continuations would lack, [B, n, C]."""
        inherited = self._lacks.gather(1, parents[..., None].expand(-1, -1, self._lacks.shape[2]))
        return inherited & (self.required[:, :1] != tokens[..., None])
