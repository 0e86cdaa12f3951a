"""OPUS-MT models in Hugging Face's format, read without transformers."""

import json
import re
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from nc.errors import Error, first_line, import_extra
from nc.interop.weights import blocks, order, reordered
from nc.models.config import Architecture
from nc.models.model import Model, with_weights
from nc.text.segmenters import SentencePiece
from nc.text.vocabulary import Vocabulary


def convert(name: str, tag: str | None = None) -> Model:
    """`name` is a folder or a name on the hub. `tag` picks a multilingual model's output."""
    folder = Path(name) if Path(name).is_dir() else _download(name)
    config = _read_json(folder / "config.json")
    if config.get("model_type") != "marian":
        raise Error(f"{name} is a {config.get('model_type')} model, not a Marian one")
    has_own_target = (folder / "target_vocab.json").exists()
    source_pieces = _pieces(folder / "vocab.json")
    target_pieces = _pieces(folder / "target_vocab.json") if has_own_target else source_pieces
    source, source_first = _vocabulary(
        folder / "source.spm", source_pieces, _tag(name, source_pieces, tag)
    )
    target, target_first = _vocabulary(folder / "target.spm", target_pieces, None)

    theirs = _read_weights(folder)
    try:
        # Tied tables are stored once, under any of their names.
        shared = ("model.shared.weight", "model.decoder.embed_tokens.weight", "lm_head.weight")
        source_table = _first_of(theirs, "model.encoder.embed_tokens.weight", *shared)
        table = _first_of(theirs, *shared[1::-1], shared[2], "model.encoder.embed_tokens.weight")
        output = theirs.get("lm_head.weight", table)
        start = order(len(table), target_first).index(config["decoder_start_token_id"])
        shape = _architecture(config, start, output.equal(table), name)
        bias = theirs.get("final_logits_bias", torch.zeros(len(table))).flatten()
        weights = blocks(theirs, "model.", shape) | {
            "source_table": reordered(source_table, source_first),
            "tokens.table": reordered(table, target_first),
            "tokens.bias": reordered(bias, target_first),
        }
    except (KeyError, ValueError) as error:
        raise Error(f"{name} is not a Marian model that we can read: no {error}") from None
    if not shape.tied_output:
        weights["tokens.output"] = reordered(output, target_first)

    about = folder / "tokenizer_config.json"
    settings = _read_json(about) if about.exists() else {}
    languages = settings.get("source_lang"), tag.strip("<>") if tag else settings.get("target_lang")
    return Model(with_weights(shape, source, target, weights, name), source, target, *languages)


def _architecture(config: dict[str, Any], start: int, is_tied: bool, name: str) -> Architecture:
    if config["encoder_attention_heads"] != config["decoder_attention_heads"]:
        raise Error(f"{name}: encoder and decoder differ in their heads, which is not supported")
    shape = {
        "width": config["d_model"],
        "heads": config["decoder_attention_heads"],
        "ffn": config["decoder_ffn_dim"],
        "encoder_ffn": config["encoder_ffn_dim"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
        "pre_norm": False,
        "activation": config.get("activation_function", "gelu").replace("swish", "silu"),
        "scale_embeddings": config.get("scale_embedding", False),
        "sinusoids": "marian",
        "start_id": start,
        "tied_output": is_tied,
        "output_bias": True,
    }
    return Architecture.parse(shape, name)


def _tag(name: str, pieces: list[str], wanted: str | None) -> str | None:
    tags = [piece for piece in pieces if re.fullmatch(r">>\w+<<", piece)]
    tag = wanted and f">>{wanted.strip('<>')}<<"
    if tag and not tags:
        raise Error(f"{name} writes one language, and takes no tag")
    if tag not in tags and (tag or len(tags) > 1):
        choices = " ".join(one.strip("<>") for one in tags[:30])
        raise Error(
            f"{name} writes several languages: give --direct-tag or --channel-tag, of: {choices}"
        )
    return tag


def _pieces(path: Path) -> list[str]:
    ids = _read_json(path)
    if set(ids.values()) != set(range(len(ids))) or not {"</s>", "<unk>"} <= ids.keys():
        raise Error(f"{path} is not a Marian vocabulary")
    return sorted(ids, key=ids.__getitem__)


def _vocabulary(spm: Path, pieces: list[str], tag: str | None) -> tuple[Vocabulary, list[int]]:
    """Also returns the old ids of EOS and UNK."""
    first = [pieces.index("</s>"), pieces.index("<unk>")]
    ours = [pieces[i] for i in order(len(pieces), first)]
    return Vocabulary(SentencePiece.read(spm), ours, tag), first


def _first_of(weights: dict[str, Tensor], *names: str) -> Tensor:
    return weights[next((name for name in names if name in weights), names[0])]


def _read_weights(folder: Path) -> dict[str, Tensor]:
    try:
        if (folder / "model.safetensors").exists():
            return safetensors.torch.load_file(folder / "model.safetensors")
        return torch.load(folder / "pytorch_model.bin", map_location="cpu", weights_only=True)
    except Exception as error:  # a broken pickle can raise anything
        raise Error(f"cannot read the weights in {folder}: {first_line(error)[:100]}") from None


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise Error(f"{path} is not a JSON object") from None


def _download(name: str) -> Path:
    hub = import_extra("huggingface_hub", "huggingface")
    try:
        small_files = ["*.json", "*.spm", "model.safetensors"]
        folder = Path(hub.snapshot_download(name, allow_patterns=small_files))
        if not (folder / "model.safetensors").exists():
            hub.snapshot_download(name, allow_patterns=["pytorch_model.bin"])
    except Exception as error:  # the hub client has many error types
        raise Error(f"{name} is no folder, and can't be downloaded: {first_line(error)}") from None
    return folder
