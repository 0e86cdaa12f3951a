"""The keys and values of a beam search, kept as a tree so that no step has to reorder them."""

import torch
from torch import Tensor

from nc.models.network import Transformer

KEY_ALIGNMENT = 16  # fused attention is far faster on a multiple of this many keys
_STEPS_AHEAD = 6


class TreeCache:
    """Each step appends one slot for each beam, and a beam attends to the slots of its ancestors.

    When beams are reordered, only `mask` changes. `reserve` is the one method that changes a
    shape between selections; `begin_step`, `extend` and `follow` work in place, so CUDA can
    replay them.
    """

    def __init__(self, network: Transformer, sentences: int, beams: int) -> None:
        shape, like = network.shape, network.decoder.sinusoids
        self._stored = like.new_zeros(
            shape.decoder_layers, 2, sentences, shape.heads, 0, shape.width // shape.heads
        )
        self._mask = like.new_zeros(sentences, beams, 0)  # [B, K, N]: 0 at ancestors, else -inf
        self._used = 0  # slots that are filled or reserved
        self._beams = torch.arange(beams, device=like.device)
        self._slots = self._beams.clone()  # where the next step writes
        self._position = self._beams.new_zeros(1)

    @property
    def size(self) -> torch.Size:
        """Sentences and beams."""
        return self._mask.shape[:2]

    def reserve(self, steps: int) -> None:
        """Make room for `steps` more steps."""
        needed = steps * len(self._beams)
        if self._used + needed > self._mask.shape[-1]:
            self._rebuild(torch.arange(len(self._mask), device=self._mask.device), steps)
        self._used += needed

    def select(self, sentences: Tensor) -> None:
        self._rebuild(sentences, 0)

    def begin_step(self) -> tuple[Tensor, Tensor]:
        """The new tokens' position [1] and attention mask [B, 1, K, N]."""
        self._mask.scatter_(2, self._slots[:, None].expand(len(self._mask), -1, 1), 0.0)
        return self._position, self._mask[:, None, :, : _aligned(self._used)]

    def extend(self, layer: int, keys_values: Tensor) -> Tensor:
        """Store [2, B, H, K, D/H], and return the window [2, B, H, N, D/H]."""
        stored = self._stored[layer]
        self._store(stored, keys_values)
        return stored[..., : _aligned(self._used), :]

    def follow(self, parents: Tensor) -> None:
        """End a step: beam k of each sentence now continues beam `parents[:, k]`."""
        self._mask.copy_(self._mask.gather(1, parents[..., None].expand_as(self._mask)))
        self._slots += len(self._beams)
        self._position += 1

    def _store(self, stored: Tensor, keys_values: Tensor) -> None:
        stored.index_copy_(3, self._slots, keys_values)

    def _slots_to_keep(self, mask: Tensor) -> Tensor:
        return torch.arange(self._used, device=mask.device).expand(len(mask), -1)

    def _rebuild(self, sentences: Tensor, steps: int) -> None:
        mask = self._mask[sentences, :, : self._used]
        slots = self._slots_to_keep(mask)
        self._used = slots.shape[1]
        layers, _, _, heads, _, head_width = self._stored.shape
        size = _aligned(self._used + max(steps, _STEPS_AHEAD) * len(self._beams))
        # Unused slots are masked, so any finite content will do: gather slot 0 for them.
        stored = self._stored
        if self._used:
            padded = torch.nn.functional.pad(slots, (0, size - self._used))
            head_starts = sentences[:, None] * heads + torch.arange(heads, device=mask.device)
            rows = (head_starts[..., None] * stored.shape[4] + padded[:, None]).flatten()
            stored = stored.view(2 * layers, -1, head_width).index_select(1, rows)
            self._stored = stored.view(layers, 2, len(sentences), heads, size, head_width)
        else:
            self._stored = stored.new_zeros(layers, 2, len(sentences), heads, size, head_width)
        self._mask = mask.new_full((*mask.shape[:2], size), -torch.inf)
        self._mask[..., : self._used] = mask.gather(2, slots[:, None].expand(-1, mask.shape[1], -1))
        self._slots = self._beams + self._used


def _aligned(slots: int) -> int:
    return slots + -slots % KEY_ALIGNMENT
