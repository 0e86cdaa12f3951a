"""What converting fairseq's and Marian's weights has in common."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from nc.errors import Error
from nc.models.config import Architecture

# Constants and positions, which are computed, and tables that a model shares between two places.
_REDUNDANT = re.compile(
    r"(version|_float_tensor|embed_positions\.weights?)$"
    r"|layers\.\d+\.(fc[12]|in_proj|out_proj|norm[12])_(weight|bias)$"  # fairseq 0.12's copies
    r"|adaptive_softmax\.(head\.word_proj|tail\.\d+\.\d)\."
)


class Tensors(dict[str, Tensor]):
    """A checkpoint's tensors, which knows those that have been read."""

    def __init__(self) -> None:
        super().__init__()
        self._read: set[str] = set()

    def __getitem__(self, name: str) -> Tensor:
        self._read.add(name)
        return super().__getitem__(name)

    def first_of(self, *names: str) -> Tensor:
        """A tied table is stored under any or all of its names."""
        self._read.update(names)
        return self[next((name for name in names if name in self), names[0])]

    def refuse_unread(self, origin: object) -> None:
        for name in sorted(self.keys() - self._read):
            if not _REDUNDANT.search(name):
                raise Error(f"{origin} has {name}, a part that our Transformer lacks")


def blocks(weights: Mapping[str, Tensor], prefix: str, shape: Architecture) -> dict[str, Tensor]:
    """The blocks' weights under our names, with the attention projections fused."""
    own, cross = "self_attn", "encoder_attn"
    every_block = {
        "self_attention.qkv": [f"{own}.q_proj", f"{own}.k_proj", f"{own}.v_proj"],
        "self_attention.out": [f"{own}.out_proj"],
        "self_norm": [f"{own}_layer_norm"],
        "feed_forward.up": ["fc1"],
        "feed_forward.down": ["fc2"],
        "ffn_norm": ["final_layer_norm"],
    }
    reading_source = {
        "cross_attention.query": [f"{cross}.q_proj"],
        "cross_attention.key_value": [f"{cross}.k_proj", f"{cross}.v_proj"],
        "cross_attention.out": [f"{cross}.out_proj"],
        "cross_norm": [f"{cross}_layer_norm"],
    }
    stacks = [
        ("encoder", shape.encoder_layers, every_block),
        (
            "decoder",
            shape.decoder_layers,
            every_block | (reading_source if shape.encoder_layers else {}),
        ),
    ]
    return {
        f"{side}.blocks.{layer}.{ours}.{kind}": torch.cat(
            [weights[f"{prefix}{side}.layers.{layer}.{name}.{kind}"] for name in theirs]
        )
        for side, layers, parts in stacks
        for layer in range(layers)
        for ours, theirs in parts.items()
        for kind in ("weight", "bias")
    }


def final_norms(weights: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    names = ((side, kind) for side in ("encoder", "decoder") for kind in ("weight", "bias"))
    theirs = {f"{side}.norm.{kind}": f"{prefix}{side}.layer_norm.{kind}" for side, kind in names}
    return {ours: weights[name] for ours, name in theirs.items() if name in weights}


def order(size: int, first: Sequence[int]) -> list[int]:
    """The old id of each new one, when `first` move to the front."""
    return list(dict.fromkeys([*first, *range(size)]))


def reordered(table: Tensor, first: Sequence[int]) -> Tensor:
    return table[order(len(table), first)]
