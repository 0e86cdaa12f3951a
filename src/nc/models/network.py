"""The Transformer. With an encoder it is a translation model, and without one a language model."""

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.models.adaptive import AdaptiveSoftmax
from nc.models.attention import Memory
from nc.models.config import Architecture
from nc.models.ops import Module, Ops, positions_of
from nc.models.softmax import FullSoftmax, embedding_table
from nc.models.stack import Stack
from nc.text.batches import Forest, Padded


class Transformer(Module):
    prompt: tuple[int, ...] = ()  # what the encoder reads before each source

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

    def turn_around(self) -> None:
        """Read what it wrote, and write what it read: the two tables change places."""
        assert self.shape.can_turn_around and self.source_table is not None
        assert isinstance(self.tokens, FullSoftmax)
        self.source_table, self.tokens.table = self.tokens.table, self.source_table
        self.target_size = len(self.tokens.table)

    def _stacks(self) -> list[Stack]:
        return [child for child in self.children() if isinstance(child, Stack)]

    def encode(self, source: Padded | None) -> Memory | None:
        """A language model has no source, and so no memory."""
        if source is None:
            return None
        if self.prompt:
            prompt = 0 * source.ids[:, :1] + torch.tensor(self.prompt, device=self.device)
            source = Padded(
                *(torch.cat(one, 1) for one in zip((prompt, prompt >= 0), source, strict=True))
            )
        mask = self.additive(source.mask[:, None, None])
        table = self.source_table
        embedded = (
            self.tokens.embed(source.ids) if table is None else F.embedding(source.ids, table)
        )
        encoded = self.encoder(embedded, mask=mask)
        attentions = (block.get_submodule("cross_attention") for block in self.decoder.blocks)
        return Memory([one.remember(encoded) for one in attentions], mask[:])  # type: ignore[operator]

    def forward(self, source: Padded | None, target: Tensor) -> Tensor:
        """The states [B, T, D] that predict each token of `target` [B, T]."""
        previous = F.pad(target[:, :-1], (1, 0), value=self.shape.start_id)
        if self.shape.lead_in is not None:
            previous = F.pad(previous, (1, 0), value=self.shape.lead_in)
        states = self.decoder(self.tokens.embed(previous), memory=self.encode(source))
        return states if self.shape.lead_in is None else states[:, 1:]

    def edge_states(self, source: Padded | None, forest: Forest) -> Tensor:
        """The state [R, D] before each edge, with each prefix that sentences share read once."""
        mask = self.additive(ancestry(forest))
        embedded = self.tokens.embed(forest.tokens)
        states = self.decoder(embedded, forest.depths, mask, self.encode(source))
        return states.flatten(0, 1)[forest.edge_nodes]

    def additive(self, visible: Tensor) -> Tensor:
        """A boolean attention mask as 0 and -inf, which spares each layer converting it."""
        return torch.where(visible, 0.0, -torch.inf).to(self.decoder.sinusoids.dtype)


def ancestry(forest: Forest) -> Tensor:
    """[B, 1, N, N]: a node sees itself and its ancestors."""
    nodes = positions_of(forest.tokens, 1)
    last = forest.last_descendants.maximum(nodes)[:, None, None]
    return (nodes <= nodes[:, None]) & (nodes[:, None] <= last)
