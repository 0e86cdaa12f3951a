"""T5, Flan-T5, mT5 and MADLAD-400 in Hugging Face's format, read without transformers."""

import re
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from nc.errors import Error
from nc.interop.hub import folder_of, read_json, read_weights
from nc.interop.weights import Tensors, order
from nc.models.config import Architecture
from nc.models.model import Model, with_weights
from nc.text.languages import Language, code_for
from nc.text.segmenters import SentencePiece
from nc.text.vocabulary import Vocabulary

# Hugging Face keeps "gated-gelu" as the name of the approximation.
_ACTIVATIONS = {"gated-gelu": "gelu_tanh", "gelu_new": "gelu_tanh", "swish": "silu"}
_TABLES = ("shared.weight", "decoder.embed_tokens.weight", "encoder.embed_tokens.weight")


def convert(name: str) -> Model:
    """With no languages or prompt yet: `directed` gives it those."""
    folder = folder_of(name)
    config = read_json(folder / "config.json")
    if config.get("model_type") not in ("t5", "mt5"):
        raise Error(f"{name} is a {config.get('model_type')} model, not a T5 or mT5")
    if not (folder / "spiece.model").is_file():
        raise Error(f"{name} has no spiece.model: copy in that of the model that it was made from")
    segmenter, theirs = SentencePiece.read(folder / "spiece.model"), read_weights(folder)
    try:
        table, pieces = theirs.first_of(*_TABLES), segmenter.all_pieces()
        ids = order(len(table), [pieces.index("</s>"), pieces.index("<unk>")])
        # The table has rows that no text spells: sentinels, and filling up to a round number.
        names = [pieces[i] if i < len(pieces) else f"madeupword{i:06}" for i in ids]
        output = theirs.first_of("lm_head.weight", *_TABLES)
        is_tied = output.equal(table)
        shape = _shape(config, name, is_tied, ids.index(config.get("decoder_start_token_id", 0)))
        weights = _stack(theirs, "encoder", shape) | _stack(theirs, "decoder", shape)
    except (KeyError, ValueError) as error:
        raise Error(f"{name} is not a T5 model that we can read: no {error}") from None
    # The first T5 has a table here that nothing uses.
    theirs.pop("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", None)
    theirs.refuse_unread(name)
    weights |= {"tokens.table": table[ids]} | ({} if is_tied else {"tokens.output": output[ids]})
    scales_output = config.get("tie_word_embeddings", config["model_type"] == "t5")
    if config.get("scale_decoder_outputs", scales_output and config["model_type"] == "t5"):
        weights["decoder.norm.weight"] = weights["decoder.norm.weight"].float() * shape.width**-0.5
    vocabulary = Vocabulary(segmenter, names)
    network = with_weights(shape, vocabulary, vocabulary, weights, name)
    return Model(network, vocabulary, vocabulary)


def directed(model: Model, source: str, target: str, prompt: str | None, flag: str) -> Model:
    """For one direction. MADLAD's prompt is the tag of the language that it is to write."""
    tags = {tag[1]: tag[0] for p in model.target.pieces if (tag := re.fullmatch(r"<2(\w+)>", p))}
    if prompt is None and not tags:
        names = (Language.named(one).name or one for one in (source, target))
        example = "translate {} to {}:".format(*names)
        raise Error(f'this model has to be told what to do: give {flag}, such as "{example}"')
    prompt = tags[code_for(target, tags, "this model")] if prompt is None else prompt
    return replace(model, source_language=source, target_language=target).prompted(prompt)


def _shape(config: dict[str, Any], name: str, is_tied: bool, start_id: int) -> Architecture:
    kind = config.get(
        "feed_forward_proj", "gated-gelu" if config["model_type"] == "mt5" else "relu"
    )
    activation = _ACTIVATIONS.get(kind, kind.removeprefix("gated-"))
    shape = {
        "width": config["d_model"],
        "heads": config["num_heads"],
        "head_width": config["d_kv"],
        "ffn": config["d_ff"],
        "encoder_layers": config["num_layers"],
        "decoder_layers": config.get("num_decoder_layers") or config["num_layers"],
        "norm": "rms",
        "norm_epsilon": config.get("layer_norm_epsilon", 1e-6),
        "biases": False,
        "activation": _ACTIVATIONS.get(activation, activation),
        "gated": kind.startswith("gated-"),
        "relative_buckets": config.get("relative_attention_num_buckets", 32),
        "relative_reach": config.get("relative_attention_max_distance", 128),
        "scale_embeddings": False,
        "tied_source": True,
        "tied_output": is_tied,
        "start_id": start_id,
    }
    return Architecture.parse(shape, name)


def _stack(theirs: Tensors, side: str, shape: Architecture) -> dict[str, Tensor]:
    """T5 doesn't scale its attention, so the queries make up for our doing so."""
    last = 2 if side == "decoder" else 1
    own, cross, dense = "0.SelfAttention", "1.EncDecAttention", f"{last}.DenseReluDense"
    parts = {
        "self_attention.qkv": [f"{own}.q", f"{own}.k", f"{own}.v"],
        "self_attention.out": [f"{own}.o"],
        "self_norm": ["0.layer_norm"],
        "feed_forward.up": [f"{dense}.wi_0", f"{dense}.wi_1"] if shape.gated else [f"{dense}.wi"],
        "feed_forward.down": [f"{dense}.wo"],
        "ffn_norm": [f"{last}.layer_norm"],
    }
    if side == "decoder":
        parts |= {
            "cross_attention.query": [f"{cross}.q"],
            "cross_attention.key_value": [f"{cross}.k", f"{cross}.v"],
            "cross_attention.out": [f"{cross}.o"],
            "cross_norm": ["1.layer_norm"],
        }

    def weight(layer: int, name: str) -> Tensor:
        found = theirs[f"{side}.block.{layer}.layer.{name}.weight"].float()
        return found * (shape.attention_width / shape.heads) ** 0.5 if name[-2:] == ".q" else found

    layers = range(shape.decoder_layers if side == "decoder" else shape.encoder_layers)
    return {
        f"{side}.blocks.{layer}.{ours}.weight": torch.cat([weight(layer, one) for one in names])
        for layer in layers
        for ours, names in parts.items()
    } | {
        f"{side}.norm.weight": theirs[f"{side}.final_layer_norm.weight"],
        f"{side}.relative.table": weight(0, f"{own}.relative_attention_bias"),
    }
