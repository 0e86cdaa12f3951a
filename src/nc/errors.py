"""The one error that users are meant to see."""

import importlib
from types import ModuleType


class Error(Exception):
    """Something the user can put right. The message is one line that says what, and how."""


def first_line(error: BaseException) -> str:
    """The gist of a library's error, to quote in one of ours."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module that comes with one of our optional extras."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise Error(
            f"this needs {module}: install noisy-channel's '{extra}' extra, "
            f"or run: pip install {module.partition('.')[0]}"
        ) from error
