"""One queue for all clients. Short requests share batches, and long ones take turns with them."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import NamedTuple, TypeVar

from nc import limits
from nc.backends.turns import on_share_of_cores, taking_turns
from nc.decoding.inputs import Input
from nc.selection.choice import Translation

Result = TypeVar("Result")
Translate = Callable[[Sequence[Input]], list[Translation]]

_SHORT = 600  # characters in a request
_BATCH = 6000  # and in a batch of short ones
_LONG_AT_ONCE, _FILES_AT_ONCE = 32, 3
_MOST_LANES, _FEWEST_A_LANE = 2, 4
_PAUSE = 0.008  # seconds without a new request, after which a batch stops waiting for more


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

    def __init__(self, lanes: int = 1) -> None:
        """With two `lanes`, one batch runs while the other's clients are answered and ask again."""
        self._turns, self._lanes = _Turns(), min(lanes, _MOST_LANES)
        self._short, self._long, self._files = map(
            ThreadPoolExecutor, (self._lanes, _LONG_AT_ONCE, _FILES_AT_ONCE)
        )
        self._waiting: deque[_Request] = deque()
        self._characters = 0  # of the requests that are not yet answered
        self._workers: set[asyncio.Task] = set()
        self._running = 0  # short requests

    async def translated(self, translate: Translate, lines: Sequence[Input]) -> list[Translation]:
        """A batch is the short requests that came while the last one was running."""
        size = sum(len(str(line.text)) + limits.QUEUED_LINE_OVERHEAD for line in lines)
        if size > _SHORT:
            return await self._in_turns(partial(translate, lines), size, self._long)
        with self._room(size, limits.QUEUED_CHARACTERS):
            self._waiting.append(request := _Request(translate, lines, size, asyncio.Future()))
            self._fill_lanes()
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

    def _fill_lanes(self) -> None:
        self._workers = {one for one in self._workers if not one.done()}
        if self._waiting and len(self._workers) < self._lanes:
            self._workers.add(asyncio.create_task(self._work()))

    async def _work(self) -> None:
        while batch := self._next_batch():
            self._running += len(batch)
            self._fill_lanes()
            await self._answer(batch, is_alone=self._running + len(self._waiting) == len(batch))
            self._running -= len(batch)
            await self._gather(len(batch) + len(self._waiting))

    def _next_batch(self) -> list[_Request]:
        """The first that waits and others for its decoder, up to a lane's share of the clients."""
        waiting = [one for one in self._waiting if not one.answer.done()]
        most = max(_FEWEST_A_LANE, math.ceil((len(waiting) + self._running) / self._lanes))
        batch: list[_Request] = []
        self._waiting, room = deque(), _BATCH
        for one in waiting:
            fits = one.translate == waiting[0].translate and len(batch) < most
            (batch if fits and (room := room - one.size) >= 0 else self._waiting).append(one)
        return batch

    async def _gather(self, clients: int) -> None:
        """Those just answered tend to ask again at once, and one large batch beats two small."""
        seen = -1
        while clients > 1 and seen < len(self._waiting) < clients:
            seen = len(self._waiting)
            await asyncio.sleep(_PAUSE)

    async def _answer(self, batch: list[_Request], is_alone: bool) -> None:
        def run() -> list[Translation]:
            share = 1 if is_alone else 1 / self._lanes
            with self._turns.taken(is_urgent=True), on_share_of_cores(share):
                return batch[0].translate([line for request in batch for line in request.lines])

        try:
            found = iter(await asyncio.wrap_future(self._short.submit(run)))
        except Exception as error:
            for request in batch:  # one request's fault must not reach the others
                if batch[1:]:
                    await self._answer([request], is_alone)
                elif not request.answer.done():
                    request.answer.set_exception(error)
            return
        for request in batch:
            own = [next(found) for _ in request.lines]
            if not request.answer.done():
                request.answer.set_result(own)


class _Ticket:
    def __init__(self, is_urgent: bool) -> None:
        self.is_urgent = is_urgent


class _Turns:
    """A lock that is given in order of arrival. Urgent threads share it, and wait for one other."""

    def __init__(self) -> None:
        self._line: deque[_Ticket] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, is_urgent: bool) -> Iterator[None]:
        line, ticket = self._line, _Ticket(is_urgent)

        def is_due() -> bool:
            place = line.index(ticket)
            return not place or all(one.is_urgent for one in islice(line, place + 1))

        with self._changed:
            first_long = next((i for i, one in enumerate(line) if not one.is_urgent), len(line))
            line.insert(first_long + 1 if is_urgent else len(line), ticket)
            self._changed.wait_for(is_due)
        try:
            yield
        finally:
            with self._changed:
                line.remove(ticket)
                self._changed.notify_all()
