"""How networks run on a device: its operations, its caches and its batches."""

import math
from importlib.util import find_spec
from typing import Literal, get_args

import torch

from nc.backends.cpu import CpuBackend
from nc.backends.cuda import CudaBackend
from nc.backends.devices import choose_device
from nc.backends.plain import Backend
from nc.errors import Error

Precision = Literal["float32", "float16", "bfloat16", "int8"]
# The least width that decodes in int8 on a CPU. Narrower networks gain little from it.
_INT8_FROM = {None: 512, "int8": 0, "float32": math.inf}


def choose_backend(
    device: str | torch.device = "auto",
    threads: int | None = None,
    precision: Precision | None = None,
    cuda_graphs: bool = True,
    plain: bool = False,
    on_cpu: Literal["int8", "float32"] | None = None,
) -> Backend:
    """`on_cpu` is the precision by default, where ONNX Runtime decodes."""
    if precision not in (None, *get_args(Precision)):
        raise Error(f"`precision=` is one of {', '.join(get_args(Precision))}, not {precision!r}")
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= 1024):
        raise Error("`threads=` must be from 1 to 1024")
    device = choose_device(device)
    if precision == "int8" and (plain or device.type != "cpu"):
        raise Error("`precision=int8` needs `device=cpu`, and is not plain PyTorch")
    if device.type == "cuda" and not plain:
        return CudaBackend(device, getattr(torch, precision or "float16"), threads, cuda_graphs)
    if plain or precision in ("float16", "bfloat16"):
        return Backend(device, getattr(torch, precision or "float32"), threads)
    precision = precision or (on_cpu if find_spec("onnxruntime") else "float32")
    return CpuBackend(device, threads, _INT8_FROM[precision])
