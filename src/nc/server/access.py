"""Who may ask, and reading what they ask."""

import hmac
import ipaddress
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import ImmutableMultiDict, QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import Message

from nc import limits
from nc.errors import Error

# Clients tell these two faults by their very words.
_NO_KEY, _WRONG_KEY = "Please contact the server operator to obtain an API key", "Invalid API key"


@lru_cache(64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def origin_of(url: str) -> str:
    """As a browser would name it."""
    parts = urlsplit(url.lower())
    if url != "*" and not (parts.scheme and parts.netloc):
        raise Error(f"--allow-origin takes an address such as https://example.org, not {url}")
    usual = {"http": ":80", "https": ":443"}.get(parts.scheme, "")
    return url if url == "*" else f"{parts.scheme}://{parts.netloc.removesuffix(usual)}"


@dataclass(frozen=True)
class Access:
    api_key: str | None = None
    origins: Sequence[str] = ()  # whose pages may call, beside our own

    @asynccontextmanager
    async def fields(self, request: Request, has_file: bool = False) -> AsyncIterator[dict]:
        """From JSON, or else from a form and the query, once the client has shown its right."""
        self._check_origin(request)
        most = limits.UPLOAD_BYTES if has_file else limits.REQUEST_BYTES
        request = _within(request, most)
        kind = request.headers.get("content-type", "")
        if "multipart" in kind:
            async with request.form(max_files=has_file) as form:
                yield self._authorised(request, _of_form(request.query_params, form))
        elif (body := await request.body()).lstrip().startswith(b"{") or "json" in kind:
            yield self._authorised(request, _of_json(body))
        else:  # Starlette would read what `curl -d` leaves unescaped as Latin-1
            fields = _of_form(request.query_params, QueryParams(body.decode(errors="replace")))
            yield self._authorised(request, fields)

    def _check_origin(self, request: Request) -> None:
        """Any page can make a browser send a form, though it can't read the answer."""
        origin, headers = request.headers.get("origin"), request.headers
        is_own = headers.get("sec-fetch-site") == "same-origin"
        is_own = is_own or (origin or "").partition("://")[2] == headers.get("host")
        if origin and not is_own and {origin, "*"}.isdisjoint(self.origins):
            raise HTTPException(403, "pages of other origins need the server's --allow-origin")
        if not (self.api_key or is_loopback(request.url.hostname or "")):  # a page's own name
            raise HTTPException(403, "without an API key, this server answers only as localhost")

    def _authorised(self, request: Request, fields: dict[str, Any]) -> dict[str, Any]:
        """Without those that are empty, which stands for their default."""
        bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
        given = str(fields.get("api_key") or bearer).encode(errors="replace")
        if self.api_key and not hmac.compare_digest(given, self.api_key.encode()):
            raise HTTPException(403, _WRONG_KEY if given else _NO_KEY)
        return {k: v for k, v in fields.items() if v is not None and (v != "" or k in ("q", "s"))}


def _within(request: Request, most: int) -> Request:
    refusal = HTTPException(413, f"the request is over the limit of {most:,} bytes")
    left = most

    async def receive() -> Message:
        nonlocal left
        message = await request.receive()
        if (left := left - len(message.get("body", b""))) < 0:
            raise refusal
        return message

    return Request(request.scope, receive)


def _of_form(query: QueryParams, form: ImmutableMultiDict) -> dict[str, Any]:
    texts = [*query.getlist("q"), *form.getlist("q")]
    return {**query, **form} | ({"q": texts if texts[1:] else texts[0]} if texts else {})


def _of_json(body: bytes) -> dict[str, Any]:
    try:
        return dict(json.loads(body).items())
    except (ValueError, AttributeError, RecursionError):
        raise Error("the request is not a JSON object") from None
