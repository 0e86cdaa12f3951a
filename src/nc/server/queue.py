"""One queue for all clients. Short requests share batches, and long ones take turns with them."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, TypeVar

from nc import limits
from nc.backends.turns import taking_turns
from nc.decoding.inputs import Input
from nc.selection.choice import Translation

Result = TypeVar("Result")
Translate = Callable[[Sequence[Input]], list[Translation]]

_SHORT = 600  # characters in a request
_BATCH = 6000  # and in a batch of short ones
_LONG_AT_ONCE, _FILES_AT_ONCE = 32, 3
_PAUSE = 0.003  # seconds without a new request, after which a batch stops waiting for more


class Busy(Exception):
    pass


class _Abandoned(Exception):
    pass


class _Request(NamedTuple):
    translate: Translate
    lines: Sequence[Input]
    size: int
    answer: asyncio.Future


class Queue:
    """Cancelling a call drops what is left of its work."""

    def __init__(self) -> None:
        self._turns = _Turns()
        self._short, self._long, self._files = map(
            ThreadPoolExecutor, (1, _LONG_AT_ONCE, _FILES_AT_ONCE)
        )
        self._waiting: deque[_Request] = deque()
        self._characters = 0  # of the requests that are not yet answered
        self._worker: asyncio.Task | None = None

    async def translated(self, translate: Translate, lines: Sequence[Input]) -> list[Translation]:
        """A batch is the short requests that came while the last one was running."""
        size = sum(len(str(line.text)) + limits.QUEUED_LINE_OVERHEAD for line in lines)
        if size > _SHORT:
            return await self._in_turns(partial(translate, lines), size, self._long)
        with self._room(size, limits.QUEUED_CHARACTERS):
            self._waiting.append(request := _Request(translate, lines, size, asyncio.Future()))
            if not self._worker or self._worker.done():
                self._worker = asyncio.create_task(self._work())
            return await request.answer

    async def of_file(self, work: Callable[[], Result]) -> Result:
        return await self._in_turns(work, limits.REQUEST_CHARACTERS, self._files)

    async def _in_turns(
        self, work: Callable[[], Result], size: int, pool: ThreadPoolExecutor
    ) -> Result:
        abandoned = threading.Event()

        @contextmanager
        def turn() -> Iterator[None]:
            with self._turns.taken(is_urgent=False):
                if abandoned.is_set():
                    raise _Abandoned
                yield

        def run() -> Result:
            with taking_turns(turn):
                return work()

        # Long requests never take the last of the room.
        with self._room(size, limits.QUEUED_CHARACTERS - limits.REQUEST_CHARACTERS):
            try:
                return await asyncio.wrap_future(pool.submit(run))
            finally:
                abandoned.set()

    @contextmanager
    def _room(self, size: int, most: int) -> Iterator[None]:
        if self._characters + size > most:
            raise Busy
        self._characters += size
        try:
            yield
        finally:
            self._characters -= size

    async def _work(self) -> None:
        while waiting := [one for one in self._waiting if not one.answer.done()]:
            batch: list[_Request] = []
            self._waiting, room = deque(), _BATCH
            for one in waiting:
                is_taken = one.translate == waiting[0].translate and (room := room - one.size) >= 0
                (batch if is_taken else self._waiting).append(one)
            await self._answer(batch)
            await self._gather(len(waiting))
        self._waiting.clear()

    async def _gather(self, clients: int) -> None:
        """Those just answered tend to ask again at once, and one large batch beats two small."""
        seen = -1
        while clients > 1 and seen < len(self._waiting) < clients:
            seen = len(self._waiting)
            await asyncio.sleep(_PAUSE)

    async def _answer(self, batch: list[_Request]) -> None:
        def run() -> list[Translation]:
            with self._turns.taken(is_urgent=True):
                return batch[0].translate([line for request in batch for line in request.lines])

        try:
            found = iter(await asyncio.wrap_future(self._short.submit(run)))
        except Exception as error:
            for request in batch:  # one request's fault must not reach the others
                if batch[1:]:
                    await self._answer([request])
                elif not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request in batch:
            own = [next(found) for _ in request.lines]
            if not request.answer.done():
                request.answer.set_result(own)


class _Turns:
    """A lock that is given in order of arrival. An urgent thread comes right after its holder."""

    def __init__(self) -> None:
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, is_urgent: bool) -> Iterator[None]:
        with self._changed:
            self._line.insert(1 if is_urgent else len(self._line), ticket := object())
            self._changed.wait_for(lambda: self._line[0] is ticket)
        try:
            yield
        finally:
            with self._changed:
                self._line.popleft()
                self._changed.notify_all()
