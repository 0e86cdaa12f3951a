"""The keys and values of a beam search, kept as a tree so that no step has to reorder them.

Each step adds one slot for each beam, and a beam attends to the slots of its ancestors. When beams
are reordered, only the mask changes. A step calls `opened`, `extend` for each layer, and `follow`.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor

from nc.models.attention import KeysValues
from nc.models.network import Transformer
from nc.models.ops import take

_KEY_ALIGNMENT = 16  # CUDA's fused attention wants a multiple of this many keys


class GrowingCache(NamedTuple):
    layers: list[KeysValues]
    mask: Tensor  # [B, K, N]: 0 at a beam's ancestors, else -inf
    own_slots: Tensor  # [B, K, K]: the mask of the slots that a step adds
    position: Tensor  # [B, 1]
    has_rivals: bool  # whether K is over 1

    @classmethod
    def empty(cls, network: Transformer, sentences: int, beams: int) -> Self:
        nothing = network.decoder.sinusoids.new_empty(sentences, 0, network.shape.attention_width)
        own = nothing.new_full((sentences, beams, beams), -torch.inf)
        own.diagonal(0, 1, 2).zero_()
        position = own.new_zeros(sentences, 1, dtype=torch.long)
        layers = [(nothing, nothing)] * network.shape.decoder_layers
        return cls(layers, own[..., :0], own, position, beams > 1)

    def opened(self) -> Self:
        mask = torch.cat([self.mask, self.own_slots], 2)
        return self._replace(layers=list(self.layers), mask=mask)

    @property
    def visible(self) -> Tensor:
        return self.mask

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        old_keys, old_values = self.layers[layer]
        self.layers[layer] = torch.cat([old_keys, keys], 1), torch.cat([old_values, values], 1)
        return self.layers[layer]

    def follow(self, parents: Tensor) -> Self:
        """Beam k of each sentence now continues beam `parents[:, k]`."""
        mask = take(self.mask, parents) if self.has_rivals else self.mask
        return self._replace(mask=mask, position=self.position + 1)

    def of_sentences(self, sentences: Tensor) -> Self:
        """Without the slots of dead branches, which are most."""
        mask = self.mask.index_select(0, sentences)
        dead = mask.amax(1) < 0  # [B, N]
        slots = dead.argsort(dim=1, stable=True)[:, : int((~dead).sum(1).max())]
        rows = (sentences[:, None] * mask.shape[2] + slots).flatten()

        def kept(stored: Tensor) -> Tensor:
            return stored.flatten(0, 1).index_select(0, rows).unflatten(0, slots.shape)

        return type(self)(
            [(kept(keys), kept(values)) for keys, values in self.layers],
            mask.gather(2, slots[:, None].expand(-1, mask.shape[1], -1)),
            self.own_slots[: len(sentences)],
            self.position[: len(sentences)],
            self.has_rivals,
        )


class FixedCache(NamedTuple):
    """Has room for a whole search and is written in place, so a step changes no shape."""

    layers: list[KeysValues]  # in memory, slot by slot
    mask: Tensor  # [B, K, N]
    slots: Tensor  # [B, K]: where the next step writes
    position: Tensor  # [B, 1]
    used: int  # attention reads no further

    @classmethod
    def empty(
        cls, network: Transformer, sentences: int, beams: int, steps: int, is_replayed: bool
    ) -> Self:
        size, like = _aligned(steps * beams), network.decoder.sinusoids
        slots = torch.arange(beams, device=like.device).repeat(sentences, 1)
        mask = like.new_full((sentences, beams, size), -torch.inf)
        position = slots.new_zeros(sentences, 1)

        def zeros() -> Tensor:
            return like.new_zeros(size, sentences, network.shape.attention_width).transpose(0, 1)

        layers = [(zeros(), zeros()) for _ in network.decoder.blocks]
        return cls(layers, mask, slots, position, size * is_replayed)

    def opened(self) -> Self:
        mask = self.mask.scatter(2, self.slots[..., None], 0.0)
        return self._replace(mask=mask, used=self.used + mask.shape[1])

    @property
    def visible(self) -> Tensor:
        return self.mask[..., : _aligned(self.used)]

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> KeysValues:
        keys, values = (
            stored.index_copy_(1, self.slots[0], new)[:, : _aligned(self.used)]
            for stored, new in zip(self.layers[layer], (keys, values), strict=True)
        )
        return keys, values

    def follow(self, parents: Tensor) -> Self:
        mask, slots = take(self.mask, parents), self.slots + parents.shape[1]
        return self._replace(mask=mask, slots=slots, position=self.position + 1)

    def of_sentences(self, sentences: Tensor) -> Self:
        def kept(stored: Tensor) -> Tensor:
            new = stored.new_zeros(stored.shape[1], len(sentences), stored.shape[2])
            torch.index_select(
                stored.transpose(0, 1)[: self.used], 1, sentences, out=new[: self.used]
            )
            return new.transpose(0, 1)

        for layer, (keys, values) in enumerate(self.layers):  # each frees its memory for the next
            self.layers[layer] = kept(keys), kept(values)
        mask, slots, position = (one[sentences] for one in (self.mask, self.slots, self.position))
        return self._replace(mask=mask, slots=slots, position=position)


def _aligned(slots: int) -> int:
    return slots + -slots % _KEY_ALIGNMENT
