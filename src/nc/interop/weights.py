"""What converting fairseq's and Marian's weights has in common."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from nc.models.config import Architecture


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


def order(size: int, first: Sequence[int]) -> list[int]:
    """The old id of each new one, when `first` move to the front."""
    return [*first, *(i for i in range(size) if i not in first)]


def reordered(table: Tensor, first: Sequence[int]) -> Tensor:
    return table[order(len(table), first)]
