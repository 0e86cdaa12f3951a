"""One queue for all clients, so that their lines share batches."""

import asyncio
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from nc import limits
from nc.decoding.inputs import Input
from nc.selection.choice import Translation

_PAUSE = 0.003  # seconds without a new request, after which a batch stops waiting for more


class Busy(Exception):
    pass


class _Request(NamedTuple):
    options: Hashable
    lines: Sequence[Input]
    answer: asyncio.Future


class Batcher:
    """A batch is what came while the last one was running. A lone request never waits."""

    def __init__(self, translate: Callable[[Hashable, list[Input]], list[Translation]]) -> None:
        self._translate, self._thread = translate, ThreadPoolExecutor(1)
        self._waiting: deque[_Request] = deque()
        self._characters = 0  # of the requests that are not yet answered
        self._worker: asyncio.Task | None = None

    async def __call__(self, options: Hashable, lines: Sequence[Input]) -> list[Translation]:
        size = sum(len(str(line.text)) + limits.QUEUED_LINE_OVERHEAD for line in lines)
        if self._characters + size > limits.QUEUED_CHARACTERS:
            raise Busy
        self._waiting.append(request := _Request(options, lines, asyncio.Future()))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        self._characters += size
        try:
            return await request.answer
        finally:
            self._characters -= size

    async def _work(self) -> None:
        while self._waiting:
            options = self._waiting[0].options
            batch = [one for one in self._waiting if one.options == options]
            self._waiting = deque(one for one in self._waiting if one.options != options)
            await self._answer([one for one in batch if not one.answer.done()])
            await self._gather(len(self._waiting) + len(batch))

    async def _gather(self, clients: int) -> None:
        """Those just answered tend to ask again at once, and one large batch beats two small."""
        seen = -1
        while clients > 1 and seen < len(self._waiting) < clients:
            seen = len(self._waiting)
            await asyncio.sleep(_PAUSE)

    async def _answer(self, batch: list[_Request]) -> None:
        lines = [line for request in batch for line in request.lines]
        try:
            work = self._thread.submit(self._translate, batch[0].options, lines) if batch else None
            found = iter(await asyncio.wrap_future(work) if work else ())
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
