"""Sharing a device: long work waits for its turn before each few batches."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Turn = Callable[[], AbstractContextManager]  # it may raise, which ends the work

_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)


@contextmanager
def taking_turns(turn: Turn | None) -> Iterator[None]:
    """Within it, this thread's batches are small, and each round of them is inside a `turn`."""
    token = _turn.set(turn)
    try:
        yield
    finally:
        _turn.reset(token)


def takes_turns() -> bool:
    return _turn.get() is not None


@contextmanager
def own_turn() -> Iterator[None]:
    with (_turn.get() or nullcontext)(), taking_turns(None):
        yield
