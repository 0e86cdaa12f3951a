"""The container of models, checkpoints and vocabularies: safetensors with a checked header."""

import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from nc.errors import Error, first_line
from nc.storage.files import write_atomically
from nc.storage.schema import check_format

FORMATS = {"model": 3, "checkpoint": 1, "vocabularies": 1, "router": 1}
_KEY = "noisy-channel"


def write(path: Path, kind: str, header: dict[str, Any], tensors: Mapping[str, Tensor]) -> None:
    stored = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    envelope = {"kind": kind, "format": FORMATS[kind], "header": header}
    envelope["checksum"] = checksum(header, stored)
    write_atomically(path, safetensors.torch.save(stored, {_KEY: json.dumps(envelope)}))


def read(path: Path, kind: str) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not path.is_file():
        raise Error(f"there is no {kind} file {path}")
    try:
        # Mapping the file would count its pages as memory, and tie the tensors to it.
        with safetensors.safe_open(path, "pt", backend="pread") as file:
            envelope = json.loads((file.metadata() or {}).get(_KEY, "{}"))
            if envelope.get("kind") != kind:
                raise Error(f"{path} is not a noisy-channel {kind} file")
            check_format(envelope["format"], FORMATS[kind], path)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if envelope["checksum"] != checksum(envelope["header"], tensors):
            raise ValueError("its checksum is wrong")
    except (safetensors.SafetensorError, ValueError, KeyError, AttributeError) as error:
        raise Error(f"{path} is damaged: {first_line(error)}") from None
    return envelope["header"], tensors


def section(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    """The tensors under `name/`. The inverse of `in_section`."""
    start = f"{name}/"
    return {key.removeprefix(start): tensors[key] for key in tensors if key.startswith(start)}


def in_section(tensors: Mapping[str, Tensor], name: str) -> dict[str, Tensor]:
    return {f"{name}/{key}": tensor for key, tensor in tensors.items()}


def checksum(header: dict[str, Any], tensors: Mapping[str, Tensor]) -> int:
    crc = zlib.crc32(json.dumps(header, sort_keys=True).encode())
    for name in sorted(tensors):
        crc = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc
