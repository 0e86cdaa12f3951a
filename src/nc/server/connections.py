"""Listening, and hanging up on clients that stall."""

import asyncio
import socket
import time

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from nc import limits
from nc.errors import Error


def listener(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        opened = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise Error(f"cannot listen on {host}, port {port}: {error.strerror}") from None
    opened.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return opened


def server_of(app: ASGIApp) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_Impatient,
        ws="none",
        access_log=False,  # a query may hold someone's text
        log_level="error",
        limit_concurrency=limits.CONNECTIONS,
        timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
    )
    return uvicorn.Server(config)


class _Impatient(H11Protocol):
    """A client has some seconds to send or to read, and more for each byte that it gets through."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._due, self._unsent = time.monotonic() + limits.STALLED_SECONDS, 0
        self._watch()

    def data_received(self, data: bytes) -> None:
        self._credit(len(data))
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        if self.cycle and self.cycle.more_body:  # its request was never accepted
            self.transport.abort()
        else:
            super().shutdown()

    def _credit(self, size: int) -> None:
        earned = self._due + size / limits.SLOWEST_BYTES_A_SECOND
        self._due = min(earned, time.monotonic() + limits.STALLED_SECONDS)

    def _watch(self) -> None:
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        self._credit(max(0, self._unsent - unsent))
        self._unsent = unsent
        if cycle and not (cycle.more_body or cycle.response_complete or unsent):  # it waits for us
            self._due = time.monotonic() + limits.STALLED_SECONDS
        if time.monotonic() > self._due:
            self.transport.abort()
        self._timer = self.loop.call_later(limits.STALLED_SECONDS / 10, self._watch)

    def on_response_complete(self) -> None:
        self._due = time.monotonic() + limits.STALLED_SECONDS
        super().on_response_complete()
