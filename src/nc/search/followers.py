"""The scorers that follow the beams one token at a time."""

import math
from functools import reduce
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.backends.stepper import Stepper
from nc.models.lexicon import Lexicon
from nc.models.ops import positions_of, take
from nc.models.packing import Packing, sentences_of_rows
from nc.text.batches import Padded
from nc.text.vocabulary import EOS

# Added to each source token's sum. It caps the cost of a token that is yet to be translated,
# and of one that the sparse table doesn't know. Chosen on Multi30k's validation set.
_UNEXPLAINED = 0.02


class DirectScorer(NamedTuple):
    """One direct model, or the mean probability of several."""

    steppers: tuple[Stepper, ...]

    def log_probs(self, packing: Packing) -> tuple[Tensor, Self]:
        each, steppers = zip(*(one.log_probs(packing) for one in self.steppers), strict=True)
        mean = reduce(torch.logaddexp, each) - math.log(len(each)) if each[1:] else each[0]
        return mean, self._replace(steppers=steppers)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(steppers=tuple(one.advance(parents, tokens) for one in self.steppers))


class LanguageModelScorer(NamedTuple):
    stepper: Stepper

    def totals(self, packing: Packing, tokens: Tensor, so_far: Tensor) -> tuple[Tensor, Self]:
        log_probs, stepper = self.stepper.pick(packing, packing.pack(tokens))
        return so_far[..., None] + packing.unpack(log_probs), self._replace(stepper=stepper)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(stepper=self.stepper.advance(parents, tokens))


class LexiconScorer(NamedTuple):
    """log p(x|prefix) under IBM Model 1, from a running sum for each source token."""

    lexicon: Lexicon
    source_size: int
    # A source token's sum lives at its first position. Absent tokens share one last column.
    columns: Tensor  # [B, source vocabulary]
    counts: Tensor  # [B, 1, S+1]
    sums: Tensor  # [B, K, S+1]
    length: Tensor  # [B]

    @classmethod
    def start(cls, lexicon: Lexicon, source: Padded, source_size: int, beams: int) -> Self:
        sentences, length = source.ids.shape
        positions = torch.arange(length, device=source.ids.device).expand(sentences, -1)
        columns = source.ids.new_full((sentences, source_size), length)
        columns.scatter_reduce_(1, source.ids, positions, "amin")
        counts = lexicon.probs.new_zeros(sentences, length + 1)
        counts.scatter_add_(1, columns.gather(1, source.ids), source.mask.float())
        sums = counts.new_full((sentences, beams, length + 1), _UNEXPLAINED)
        empty = cls(
            lexicon, source_size, columns, counts[:, None], sums, counts.new_zeros(sentences)
        )
        # EOS is the NULL word, which every prefix has from the start.
        first = source.ids.new_zeros(sentences, beams)
        return empty.advance(first, first + EOS)

    def totals(self, packing: Packing, tokens: Tensor, so_far: Tensor) -> tuple[Tensor, Self]:
        sentences = sentences_of_rows(packing, so_far)
        offered = packing.pack(tokens)  # [R, n]
        grows = (offered != EOS).float()
        columns, probs = self._links(sentences, offered)
        sums = packing.pack(self.sums)[:, None] + 0 * grows[..., None]  # [R, n, S+1]
        log_sums = sums.scatter_add(2, columns, probs * grows[..., None]).log()
        counts = self.counts[sentences]
        totals = (log_sums * counts).sum(-1) - (self.length[0] + grows).log() * counts.sum(-1)
        return packing.unpack(totals), self

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        links = self._links(positions_of(tokens, 0), tokens)
        sums = take(self.sums, parents).scatter_add(2, *links)
        return self._replace(sums=sums, length=self.length + 1)

    def _links(self, sentences: Tensor, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """The columns that `tokens` [R, n] add to, and how much: each [R, n, entries]."""
        ids, probs = F.embedding(tokens, self.lexicon.ids), F.embedding(tokens, self.lexicon.probs)
        places = sentences[:, None, None] * self.source_size + ids
        return self.columns.flatten().gather(0, places.flatten()).view_as(ids), probs
