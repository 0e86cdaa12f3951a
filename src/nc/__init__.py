"""Noisy channel machine translation. Start with `nc.System.load()`."""

from typing import TYPE_CHECKING, Any

from nc.errors import Error

if TYPE_CHECKING:
    from nc.system.api import Candidate, Decoder, Input, Memory, System, Translation

__all__ = ["Candidate", "Decoder", "Error", "Input", "Memory", "System", "Translation"]


def __getattr__(name: str) -> Any:
    # PyTorch takes seconds to import, and the command line has to catch a Ctrl-C during them.
    if name not in __all__:
        raise AttributeError(f"module 'nc' has no attribute {name!r}")
    import nc.system.api

    return getattr(nc.system.api, name)
