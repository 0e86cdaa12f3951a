"""The one error that users are meant to see."""

import importlib
import re
from types import ModuleType


class Error(Exception):
    """Something the user can put right. The message is one line that says what, and how.

    It names a keyword as `beam=`, or with a value as `mode=rerank`.
    """


def with_flags(message: str) -> str:
    """An error's message with each keyword as its flag."""

    def flag(keyword: re.Match[str]) -> str:
        return f"--{keyword[1].strip('_').replace('_', '-')} {keyword[2]}".rstrip()

    return re.sub(r"`([a-z\d_]+)=(\w*)`", flag, message)


def not_a_number(name: str) -> Error:
    return Error(
        f"the {name} model gave NaN: its weights are broken, or it needs `precision=float32`"
    )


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
