"""Sharing a device: work keeps to some cores, or waits for its turn before each few batches."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Turn = Callable[[], AbstractContextManager]  # it may raise, which ends the work

_cores: ContextVar[float] = ContextVar("cores", default=1.0)
_turn: ContextVar[Turn | None] = ContextVar("turn", default=None)


@contextmanager
def taking_turns(turn: Turn | None) -> Iterator[None]:
    """Within it, this thread's batches are small, and each round of them is inside a `turn`."""
    token = _turn.set(turn)
    try:
        yield
    finally:
        _turn.reset(token)


@contextmanager
def on_share_of_cores(share: float) -> Iterator[None]:
    """Within it, this thread's batches leave the other cores alone."""
    token = _cores.set(share)
    try:
        yield
    finally:
        _cores.reset(token)


def own_cores(total: int) -> int:
    return max(1, int(total * _cores.get()))


def takes_turns() -> bool:
    return _turn.get() is not None


@contextmanager
def own_turn() -> Iterator[None]:
    with (_turn.get() or nullcontext)(), taking_turns(None):
        yield
