"""Reading a model's folder in Hugging Face's format."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from nc.errors import Error, first_line, import_extra
from nc.interop.weights import Tensors


def folder_of(name: str) -> Path:
    """`name` is a folder, or a name on the hub."""
    if Path(name).is_dir():
        return Path(name)
    hub = import_extra("huggingface_hub", "huggingface")
    try:
        files = ["*.json", "*.spm", "*.model", "model*.safetensors"]
        folder = Path(hub.snapshot_download(name, allow_patterns=files))
        if not any(folder.glob("model*.safetensors")):
            hub.snapshot_download(name, allow_patterns=["pytorch_model*.bin"])
    except Exception as error:  # the hub client has many error types
        raise Error(f"{name} is no folder, and can't be downloaded: {first_line(error)}") from None
    return folder


def read_weights(folder: Path) -> Tensors:
    """A large model's come in several files."""
    weights = Tensors()
    try:
        for file in sorted(folder.glob("model*.safetensors")):
            weights.update(safetensors.torch.load_file(file))
        for file in () if weights else sorted(folder.glob("pytorch_model*.bin")):
            weights.update(torch.load(file, map_location="cpu", weights_only=True))
    except Exception as error:  # a broken pickle can raise anything
        raise Error(f"cannot read the weights in {folder}: {first_line(error)[:100]}") from None
    if not weights:
        raise Error(f"{folder} has no model.safetensors or pytorch_model.bin")
    return weights


def read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError):
        raise Error(f"{path} is not a JSON object") from None


def shape_of(config: dict[str, Any], name: str) -> dict[str, Any]:
    """What Marian's and M2M-100's configs have in common."""
    if config["encoder_attention_heads"] != config["decoder_attention_heads"]:
        raise Error(f"{name}: encoder and decoder differ in their heads, which is not supported")
    return {
        "width": config["d_model"],
        "heads": config["decoder_attention_heads"],
        "ffn": config["decoder_ffn_dim"],
        "encoder_ffn": config["encoder_ffn_dim"],
        "encoder_layers": config["encoder_layers"],
        "decoder_layers": config["decoder_layers"],
    }
