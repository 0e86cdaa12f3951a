"""The scorers that follow the beams one token at a time."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nc.backends.stepper import Stepper
from nc.models.lexicon import Lexicon
from nc.text.batches import Padded
from nc.text.vocabulary import EOS

# Added to each source token's sum. It caps the cost of a token that is yet to be translated,
# and of one that the sparse table doesn't know. Chosen on Multi30k's validation set.
_UNEXPLAINED = 0.02


class _Networks:
    def __init__(self, steppers: Sequence[Stepper]) -> None:
        self._steppers = steppers

    def reserve(self, steps: int) -> None:
        for stepper in self._steppers:
            stepper.reserve(steps)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        for stepper in self._steppers:
            stepper.advance(parents, tokens)

    def select(self, sentences: Tensor) -> None:
        for stepper in self._steppers:
            stepper.select(sentences)


class DirectScorer(_Networks):
    """One direct model, or the mean probability of several."""

    def log_probs(self) -> Tensor:
        first, *others = (stepper.log_probs() for stepper in self._steppers)
        for other in others:
            torch.logaddexp(first, other, out=first)
        return first.sub_(math.log(len(self._steppers))) if others else first


class LanguageModelScorer(_Networks):
    def totals(self, tokens: Tensor, so_far: Tensor) -> Tensor:
        [stepper] = self._steppers
        return so_far[..., None] + stepper.pick(tokens)


class LexiconScorer:
    """log p(x|prefix) under IBM Model 1, from a running sum for each source token."""

    def __init__(self, lexicon: Lexicon, source: Padded, source_size: int, beams: int) -> None:
        self._lexicon = lexicon
        sentences, length = source.ids.shape
        positions = torch.arange(length, device=source.ids.device).expand(sentences, -1)
        # A source token's sum lives at its first position. Absent tokens share one last column.
        self._columns = source.ids.new_full((sentences, source_size), length)
        self._columns.scatter_reduce_(1, source.ids, positions, "amin")
        self._counts = lexicon.probs.new_zeros(sentences, length + 1)
        self._counts.scatter_add_(1, self._columns.gather(1, source.ids), source.mask.float())
        self._sums = self._explained(source.ids.new_full((sentences, beams), EOS)) + _UNEXPLAINED
        self._length = self._counts.new_ones(1)

    def totals(self, tokens: Tensor, so_far: Tensor) -> Tensor:
        grows = tokens != EOS  # EOS is the NULL word, which every prefix has from the start
        sums = self._explained(tokens.flatten(1)).unflatten(1, tokens.shape[1:])  # [B, K, n, S+1]
        sums.mul_(grows[..., None]).add_(self._sums[:, :, None])
        means = sums.div_((self._length + grows)[..., None])
        return means.log_().mul_(self._counts[:, None, None]).sum(-1)

    def reserve(self, steps: int) -> None:
        pass

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        inherited = self._sums.gather(1, parents[..., None].expand_as(self._sums))
        torch.add(inherited, self._explained(tokens), out=self._sums)
        self._length += 1

    def select(self, sentences: Tensor) -> None:
        self._columns, self._counts = self._columns[sentences], self._counts[sentences]
        self._sums = self._sums[sentences]

    def _explained(self, tokens: Tensor) -> Tensor:
        """p(each source token | each of `tokens` [B, n]), as [B, n, S+1]."""
        ids, probs = (torch.embedding(table, tokens) for table in self._lexicon)
        columns = self._columns.gather(1, ids.flatten(1)).view_as(ids)
        return probs.new_zeros(*tokens.shape, self._counts.shape[1]).scatter_add_(2, columns, probs)
