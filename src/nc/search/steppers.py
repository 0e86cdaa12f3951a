"""The proposer and the prefix scorers: models that follow the beams one token at a time."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from nc.models.lexicon import Lexicon
from nc.models.network import Transformer
from nc.text.batches import Padded
from nc.text.vocabulary import EOS

# Added to each source token's sum. It caps the cost of a token that is yet to be translated,
# and of one that the sparse table doesn't know. Chosen on Multi30k's validation set.
_UNEXPLAINED = 0.02


class _Stepper:
    def __init__(self, network: Transformer, source: Padded | None, size: tuple[int, int]) -> None:
        self.network = network
        self._memory = network.encode(source)
        self._cache = network.new_cache(*size)
        self._latest = torch.full(size, network.shape.start_id, device=network.device)

    def states(self) -> Tensor:
        return self.network.step(self._latest, self._cache, self._memory)

    def reserve(self, steps: int) -> None:
        self._cache.reserve(steps)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self._cache.follow(parents)
        self._latest.copy_(tokens)

    def select(self, sentences: Tensor) -> None:
        self._memory = self._memory.select(sentences) if self._memory else None
        self._cache.select(sentences)
        self._latest = self._latest[sentences]


class DirectProposer:
    """One direct model, or the mean probability of several."""

    def __init__(self, networks: Sequence[Transformer], source: Padded, beams: int) -> None:
        self._members = [_Stepper(one, source, (len(source.ids), beams)) for one in networks]

    def log_probs(self) -> Tensor:
        first, *others = (one.network.tokens.log_probs(one.states()) for one in self._members)
        for other in others:
            torch.logaddexp(first, other, out=first)
        return first.sub_(math.log(len(self._members))) if others else first

    def reserve(self, steps: int) -> None:
        for member in self._members:
            member.reserve(steps)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        for member in self._members:
            member.advance(parents, tokens)

    def select(self, sentences: Tensor) -> None:
        for member in self._members:
            member.select(sentences)


class LanguageModelScorer(_Stepper):
    def __init__(self, network: Transformer, sentences: int, beams: int) -> None:
        super().__init__(network, None, (sentences, beams))

    def totals(self, tokens: Tensor, so_far: Tensor) -> Tensor:
        picked = self.network.pick(self.states().flatten(0, 1), tokens.flatten(0, 1))
        return so_far[..., None] + picked.view_as(tokens)


class LexiconScorer:
    """log p(x|prefix) under IBM Model 1, from a running sum for each source token."""

    def __init__(self, lexicon: Lexicon, source: Padded, source_size: int, beams: int) -> None:
        self._lexicon = lexicon
        sentences, length = source.ids.shape
        positions = torch.arange(length, device=source.ids.device).expand(sentences, -1)
        # A source token's sum lives at its first position. Absent tokens share one last column.
        self._columns = source.ids.new_full((sentences, source_size), length)
        self._columns.scatter_reduce_(1, source.ids, positions, "amin")
        self._counts = torch.zeros(sentences, length + 1, device=source.ids.device)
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
