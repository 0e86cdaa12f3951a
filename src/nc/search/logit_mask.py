"""Which tokens a translation may have next, whatever its model thinks."""

from enum import IntEnum
from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.ops import top_k
from nc.text.vocabulary import EOS, Vocabulary

NEVER = -torch.inf


class Phase(IntEnum):
    UNTAGGED = 0  # the token that names the language has to come first
    OPENING = 1  # EOS has to follow some text
    SPACED = 2  # and one token of space is enough to open with
    WRITING = 3
    AT_LIMIT = 4


class LogitMask:
    def __init__(self, vocabulary: Vocabulary, device: torch.device) -> None:
        self.size = len(vocabulary)
        self.first = Phase.UNTAGGED if vocabulary.tag else Phase.OPENING
        penalties = torch.zeros(len(Phase), len(vocabulary), dtype=torch.float32, device="cpu")
        penalties[:, vocabulary.never_emitted] = NEVER
        penalties[[Phase.UNTAGGED, Phase.AT_LIMIT]] = NEVER
        penalties[[Phase.OPENING, Phase.SPACED], EOS] = NEVER
        penalties[Phase.SPACED, vocabulary.blank] = NEVER
        penalties[Phase.UNTAGGED, vocabulary.opening] = penalties[Phase.AT_LIMIT, EOS] = 0
        following = torch.full(penalties.shape, Phase.WRITING, device="cpu")
        following[Phase.UNTAGGED] = Phase.OPENING
        following[Phase.OPENING, vocabulary.blank] = Phase.SPACED
        under_constraints = torch.zeros_like(penalties)
        under_constraints[1::2, vocabulary.continuations] = NEVER
        under_constraints[2:, EOS] = under_constraints[4] = NEVER
        self._penalties, self._following = penalties.to(device), following.flatten().to(device)
        self._under_constraints = under_constraints.to(device)

    def penalties(self, phases: Tensor) -> Tensor:
        """[R, V]: 0 for what may come next, else -inf."""
        return F.embedding(phases, self._penalties)

    def best(self, log_probs: Tensor, phases: Tensor, k: int) -> tuple[Tensor, Tensor]:
        """The best that may come next, without a pass to add the penalties to all the others."""
        return top_k(log_probs, k, self._penalties, phases)

    def penalties_under_constraints(
        self, has_ended_a_word: Tensor, may_not_end: Tensor, has_no_choice: Tensor
    ) -> Tensor:
        rows = (has_ended_a_word + 2 * may_not_end).masked_fill(has_no_choice, 4)
        return F.embedding(rows, self._under_constraints)

    def after(self, phases: Tensor, tokens: Tensor) -> Tensor:
        return self._following[phases * self.size + tokens]


logit_mask_of = lru_cache(8)(LogitMask)
