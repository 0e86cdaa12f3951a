"""The `noisy-channel` command. Each verb has a module: arguments in, library call, output out."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import metadata
from typing import NoReturn

import cyclopts
import pydantic

from nc.errors import Error, first_line, with_flags
from nc.storage.schema import Schema

_VERBS = {
    "decode": "Translate lines or a document.",
    "serve": "Translate over HTTP, for LibreTranslate's clients and a web page.",
    "score": "Give each model's log-probability of sentence pairs.",
    "rerank": "Choose among candidates from another engine.",
    "adapt": "Adapt a system to your domain, with a translation memory or other text.",
    "distill": "Make a fast system that translates as a slow one does.",
    "build": "Prepare, train and tune a whole system.",
    "prepare": "Turn text into a corpus for training.",
    "train": "Train one model and add it to a system.",
    "tune": "Find a system's weights on a validation set.",
    "evaluate": "Measure what each model adds on a test set.",
    "convert": "Make a system of T5, OPUS-MT, NLLB or fairseq models.",
}
_STOPS: list[int] = []  # the signals that have come


def main(arguments: Sequence[str] | None = None) -> None:
    _set_up_streams()
    # Searching PyTorch's modules for garbage, as they load and at exit, takes half a second.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    app = cyclopts.App(
        name="noisy-channel",
        help="Noisy channel machine translation.",
        version=lambda: metadata.version("noisy-channel"),
        default_parameter=cyclopts.Parameter(negative=(), allow_leading_hyphen=False),
        result_action="return_value",
        suppress_keyboard_interrupt=False,
    )
    for place, (verb, summary) in enumerate(_VERBS.items()):
        app.command(f"nc.cli.{verb}:{verb}", name=verb, help=summary, sort_key=place)
    try:
        app(arguments, exit_on_error=False, print_error=False)
        sys.stdout.flush()
    except cyclopts.CycloptsError as error:
        cause = error.__cause__ or error.__context__
        is_ours = isinstance(cause, pydantic.ValidationError)
        _fail(with_flags(Schema.describe(cause, "`{}=`")) if is_ours else error, 2)  # type: ignore[arg-type]
    except Error as error:
        _fail(with_flags(str(error)))
    except BrokenPipeError:  # as in `decode | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else first_line(error))
    except KeyboardInterrupt:
        _fail("stopped", 130)
    except (RuntimeError, MemoryError) as error:
        _fail(_explain(error))


def _explain(error: Exception) -> str:
    """Failures of the machine. Any other error is our bug, and keeps its traceback."""
    from nc.backends.devices import is_out_of_memory

    if is_out_of_memory(error):
        return "out of memory: in training, lower batch_tokens and raise accumulate"
    if "gloo" in str(error).lower() or type(error).__name__.startswith("Dist"):
        return f"lost contact with another rank: {first_line(error)}"
    raise error


def _set_up_streams() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    log = logging.getLogger("nc")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)
    log.propagate = False
    _STOPS.clear()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop)


def _stop(number: int, frame: object) -> NoReturn:
    """An exception, so that drafts are cleaned up."""
    _STOPS.append(number)
    raise KeyboardInterrupt


def _fail(problem: object, status: int = 1) -> NoReturn:
    if _STOPS:  # a library may have turned the interruption into an error of its own
        problem, status = "stopped", 130
    # Messages quote users' files, which may hold terminal escapes.
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in " ".join(str(problem).split()))
    print(f"noisy-channel: {line}", file=sys.stderr)
    sys.exit(status)
