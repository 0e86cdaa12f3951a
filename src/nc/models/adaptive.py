"""Adaptive input and its tied adaptive softmax (Baevski and Auli 2019).

Ids are sorted by frequency and cut into bands, and rarer bands get narrower embeddings. The
softmax's head predicts a token of the first band or the name of a later one.
"""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc.models.config import Architecture
from nc.models.ops import Linear, Module, log_softmax
from nc.models.softmax import embedding_table


class Band(nn.Module):
    def __init__(self, shape: Architecture, number: int, start: int, end: int) -> None:
        super().__init__()
        self.start, self.size = start, end - start
        width = max(1, int(shape.width // shape.band_factor**number))
        self.table = embedding_table(self.size, width)
        self.widen = Linear(width, shape.width, bias=False)
        has_own = number > 0 and not shape.tied_projections
        self.narrow = Linear(shape.width, width, bias=False) if has_own else None

    def locate(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's place in the band, and whether it is in the band at all."""
        offset = tokens - self.start
        place = offset.clamp(0, self.size - 1)
        return place, place == offset

    def log_probs(self, hidden: Tensor) -> Tensor:
        """Of a later band's tokens, given that the head chose the band."""
        narrow = self.narrow.weight if self.narrow else self.widen.weight.T
        return log_softmax(F.linear(F.linear(hidden, narrow), self.table))


class AdaptiveSoftmax(Module):
    def __init__(self, shape: Architecture, vocabulary_size: int) -> None:
        super().__init__()
        edges = itertools.pairwise([0, *shape.bands, vocabulary_size])
        self._bands = [Band(shape, number, *edge) for number, edge in enumerate(edges)]
        self.bands = nn.ModuleList(self._bands)
        self.band_names = embedding_table(len(shape.bands), shape.width)
        self._frozen_input: Tensor | None = None
        self._frozen_head: Tensor | None = None

    def freeze(self) -> None:
        """Join the tables once, for weights that will no longer change or move."""
        self._frozen_head = self._head()
        self._frozen_input = torch.cat([band.widen(band.table) for band in self._bands])

    def embed(self, tokens: Tensor) -> Tensor:
        if self._frozen_input is not None:
            return F.embedding(tokens, self._frozen_input)
        # Every band embeds every token: no shape depends on the data, and all get a gradient.
        narrow = []
        for band in self._bands:
            place, inside = band.locate(tokens)
            narrow.append(F.embedding(place, band.table) * inside[..., None])
        widen = torch.cat([band.widen.weight for band in self._bands], dim=1)
        return F.linear(torch.cat(narrow, dim=-1), widen)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[..., D] to [..., V], in float32."""
        first, *later = self._bands
        in_head = log_softmax(F.linear(hidden, self._head()))
        in_tails = [
            band.log_probs(hidden) + in_head[..., name, None]
            for name, band in enumerate(later, first.size)
        ]
        return torch.cat([in_head[..., : first.size], *in_tails], dim=-1)

    def pick(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """The log-probabilities of `tokens` [R, n] after `hidden` [R, D]."""
        first, *later = self._bands
        in_head, in_tail = tokens, 0 * tokens.float()
        for name, band in enumerate(later, first.size):
            place, inside = band.locate(tokens)
            in_head = in_head.masked_fill(inside, name)
            if self.ops.reads_values or self.training:
                rows = inside.any(1).nonzero()[:, 0]
                picked = band.log_probs(hidden[rows]).gather(1, place[rows])
                in_tail = in_tail.index_add(0, rows, picked * inside[rows])
            else:
                in_tail = in_tail + band.log_probs(hidden).gather(1, place) * inside
        return log_softmax(F.linear(hidden, self._head())).gather(1, in_head) + in_tail

    def loss(self, hidden: Tensor, tokens: Tensor, smoothing: float) -> Tensor:
        """The summed cross-entropy. Smoothing would need every band for every token."""
        assert smoothing == 0
        return -self.pick(hidden, tokens[:, None]).sum()

    def _head(self) -> Tensor:
        if self._frozen_head is not None:
            return self._frozen_head
        return torch.cat([self._bands[0].table, self.band_names])
