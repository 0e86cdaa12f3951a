"""The Transformer. With an encoder it is a translation model, and without one a language model."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.adaptive import AdaptiveSoftmax
from nc.models.attention import Cache, Memory
from nc.models.config import Architecture
from nc.models.ops import Linear, Module, Ops
from nc.models.softmax import FullSoftmax, embedding_table
from nc.models.stack import Stack
from nc.text.batches import Forest, Padded


class Transformer(Module):
    def __init__(self, shape: Architecture, source_size: int, target_size: int) -> None:
        super().__init__()
        self.shape, self.target_size = shape, target_size
        if shape.encoder_layers:
            self.source_table = (
                None if shape.tied_source else embedding_table(source_size, shape.width)
            )
            self.encoder = Stack(shape, shape.encoder_layers, shape.encoder_ffn or shape.ffn, False)
        self.decoder = Stack(shape, shape.decoder_layers, shape.ffn, shape.encoder_layers > 0)
        self.tokens = (AdaptiveSoftmax if shape.bands else FullSoftmax)(shape, target_size)

    @property
    def device(self) -> torch.device:
        return self.decoder.sinusoids.device

    def set_dropout(self, rate: float) -> None:
        for stack in self._stacks():
            stack.dropout_rate = rate

    def use(self, ops: Ops) -> None:
        for module in self.modules():
            if isinstance(module, Module):
                module.ops = ops

    def freeze(self) -> None:
        """Lay the weights out for speed. They can then no longer be trained, moved or saved."""
        self.tokens.freeze()
        for stack in self._stacks():
            for layer in stack.modules():
                if isinstance(layer, Linear):
                    layer.freeze()

    def _stacks(self) -> list[Stack]:
        return [child for child in self.children() if isinstance(child, Stack)]

    def encode(self, source: Padded | None) -> Memory | None:
        """A language model has no source, and so no memory."""
        if source is None:
            return None
        mask = self.additive(source.mask[:, None, None])
        table = self.source_table
        embedded = (
            self.tokens.embed(source.ids) if table is None else F.embedding(source.ids, table)
        )
        encoded = self.encoder(embedded, mask=mask)
        attentions = (block.get_submodule("cross_attention") for block in self.decoder.blocks)
        layers = [attention.remember(encoded) for attention in attentions]  # type: ignore[operator]
        return Memory(
            layers, F.pad(mask, (0, layers[0].shape[3] - mask.shape[3]), value=-torch.inf)
        )

    def forward(self, source: Padded | None, target: Tensor) -> Tensor:
        """The states [B, T, D] that predict each token of `target` [B, T]."""
        previous = F.pad(target[:, :-1], (1, 0), value=self.shape.start_id)
        if self.shape.lead_in is not None:
            previous = F.pad(previous, (1, 0), value=self.shape.lead_in)
        states = self.decoder(self.tokens.embed(previous), memory=self.encode(source))
        return states[:, -target.shape[1] :]

    def token_log_probs(self, source: Padded | None, target: Padded) -> Tensor:
        """[B, T], with 0 at padding."""
        picked = self.pick(self(source, target.ids).flatten(0, 1), target.ids.reshape(-1, 1))
        return picked.view_as(target.ids).masked_fill(~target.mask, 0)

    def edge_log_probs(self, source: Padded | None, forest: Forest) -> Tensor:
        """[R], with each prefix that sentences share read once."""
        if self.shape.lead_in is not None:
            forest = forest.under(self.shape.lead_in)
        embedded, mask = self.tokens.embed(forest.tokens), self.additive(forest.visible())
        states = self.decoder(embedded, forest.depths, mask, self.encode(source))
        return self.pick(states.flatten(0, 1)[forest.edge_nodes], forest.edge_tokens[:, None])[:, 0]

    def pick(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """The log-probabilities of `tokens` [R, n] after `hidden` [R, D], in bounded memory."""
        return torch.cat([self.tokens.pick(*tile) for tile in self._tiles(hidden, tokens)])

    def loss(self, hidden: Tensor, tokens: Tensor, smoothing: float) -> Tensor:
        """The summed cross-entropy of `tokens` [R] after `hidden` [R, D]."""
        losses = [self.tokens.loss(*tile, smoothing) for tile in self._tiles(hidden, tokens)]
        return torch.stack(losses).sum()

    def _tiles(self, hidden: Tensor, tokens: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        rows = max(256, 1 << (self.ops.logits_at_once // self.target_size).bit_length())
        return zip(hidden.split(rows), tokens.split(rows), strict=True)

    def step(self, tokens: Tensor, cache: Cache, memory: Memory | None) -> Tensor:
        """The states [B, K, D] after each beam's latest token. Beams lie along the query axis."""
        return self.decoder(self.tokens.embed(tokens), *cache.begin_step(), memory, cache)

    def additive(self, visible: Tensor) -> Tensor:
        """A boolean attention mask as 0 and -inf, which spares each layer converting it."""
        return torch.where(visible, 0.0, -torch.inf).to(self.decoder.sinusoids.dtype)
