"""Choosing a device, and knowing when it is full."""

import os
from functools import cache

import torch

from nc.errors import Error


def choose_device(name: str | torch.device = "auto") -> torch.device:
    """`auto`, `cpu`, `cuda` or `cuda:N`. Under torchrun, each rank gets a GPU of its own."""
    name = str(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    kind, _, index = name.partition(":")
    index = index or os.environ.get("LOCAL_RANK", "0")
    if kind != "cuda" or not index.isdecimal():
        raise Error(f"unknown device {name!r}: use auto, cpu, cuda or cuda:N")
    if int(index) >= torch.cuda.device_count():
        raise Error(
            f"device {name} is not available: PyTorch sees {torch.cuda.device_count()} "
            "CUDA devices here; use `device=cpu`"
        )
    # cuDNN attention plans anew for every shape, and here each batch and step brings a new one.
    torch.backends.cuda.enable_cudnn_sdp(False)
    return torch.device("cuda", int(index))


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA's allocator has an exception type of its own.
    marks = (
        "DefaultCPUAllocator",
        "std::bad_alloc",
        "bad allocation",  # on Windows
        "could not create a primitive",
        "Failed to allocate memory",
    )
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or any(
        mark in str(error) for mark in marks
    )


@cache
def processor_has(*features: str) -> bool:
    """Whether it has any of these instruction sets."""
    found: dict = getattr(torch.cpu, "get_capabilities", dict)()
    return any(map(found.get, features))
