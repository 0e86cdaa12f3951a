"""Leading a search along given phrases, by raising the direct model's probability of them."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.ops import take
from nc.models.packing import Packing, sentences_of_rows
from nc.search.protocols import FullScorer
from nc.text.vocabulary import UNK

_LONGEST_RUN = 3.0  # tokens: one that is longer is no surer
_MODEL_SAY, _LEAST_LOG_PROB = 0.25, -12.0
_FADING = 0.6  # of a run, with each token that is not its next


class Hint(NamedTuple):
    """A token of a phrase. A guide is a list of them, phrase after phrase."""

    token: int
    anywhere: float = 0.0  # the probability that it gains until it is used
    in_turn: float = 0.0  # and that it gains after the one before it in the list
    opens: bool = False  # whether it is in turn at the start


class Guided(NamedTuple):
    """Its log-probabilities serve the search alone, so what it finds has to be scored again."""

    direct: FullScorer
    tokens: Tensor  # [B, M]
    firsts: Tensor  # [B, M]: the first place of the same token
    in_turn: Tensor  # [B, M]
    anywhere: Tensor  # [B, K, M]
    runs: Tensor  # [B, K, M]: how many tokens before it the beam has just written

    @classmethod
    def start(
        cls, direct: FullScorer, guides: Sequence[Sequence[Hint]], beams: int, device: torch.device
    ) -> Self:
        size = max(map(len, guides))
        rows = [[*guide, *[Hint(UNK)] * (size - len(guide))] for guide in guides]
        tokens, anywhere, in_turn, opens = torch.tensor(rows, device=device).unbind(-1)
        firsts = (tokens[:, :, None] == tokens[:, None]).int().argmax(2)
        of_beams = (one[:, None].repeat(1, beams, 1) for one in (anywhere, opens))
        return cls(direct, tokens.long(), firsts, in_turn.contiguous(), *of_beams)

    def log_probs(self, packing: Packing) -> tuple[Tensor, Self]:
        log_probs, direct = self.direct.log_probs(packing)
        sentences, runs = sentences_of_rows(packing, self.runs[..., 0]), packing.pack(self.runs)
        tokens, firsts = self.tokens[sentences], self.firsts[sentences]
        own = log_probs.gather(1, tokens)
        # The model has a say in which hint comes next, though far less than elsewhere.
        gains = packing.pack(self.anywhere) + self.in_turn[sentences] * runs * runs
        gains = gains * (_MODEL_SAY * own.clamp(_LEAST_LOG_PROB, 0.0)).exp()
        raised = (own.exp() + (0 * gains).scatter_add(1, firsts, gains).gather(1, firsts)).log()
        total = (gains.sum(1) + 1).log()[:, None]
        return log_probs.scatter(1, tokens, raised) - total, self._replace(direct=direct)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        is_written = self.tokens[:, None] == tokens[..., None]
        runs = take(self.runs, parents)
        longer = F.pad(torch.where(is_written, runs + 1, 0.0)[..., :-1], (1, 0))
        return self._replace(
            direct=self.direct.advance(parents, tokens),
            anywhere=take(self.anywhere, parents).masked_fill(is_written, 0.0),
            runs=longer.maximum(torch.where(is_written, 0.0, _FADING * runs)).clamp(
                0, _LONGEST_RUN
            ),
        )
