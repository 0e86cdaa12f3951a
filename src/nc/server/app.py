"""The routes, and who may use them."""

import hmac
import ipaddress
import json
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from nc import limits
from nc.decoding.decoder import Decoder
from nc.decoding.inputs import Input
from nc.errors import Error
from nc.selection.choice import Translation
from nc.server.batcher import Batcher, Busy
from nc.server.protocol import TranslateRequest
from nc.system.api import System
from nc.text.languages import Language

_PAGE = {"/": ("page.html", "text/html"), "/page.js": ("page.js", "text/javascript")}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; "
    "img-src data:; frame-ancestors 'none'"
)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def application(
    system: System, options: Mapping[str, Any], glossary: Mapping[str, str], api_key: str | None
) -> Starlette:
    names = system.config.source_language, system.config.target_language
    source, target = (
        Language.named(name).code if Language.named(name).is_known else name for name in names
    )

    @cache
    def decoder(alternatives: int, explain: bool) -> Decoder:
        nbest = alternatives + 1 if alternatives else None
        return system.decoder(glossary, **{**options, "nbest": nbest, "explain": explain})

    def decode(wishes: Any, lines: list[Input]) -> list[Translation]:
        return decoder(*wishes)(lines)

    decoder(0, False)(["1"])  # refuses what it can't do before any client comes
    batcher = Batcher(decode)

    async def translate(request: Request) -> Response:
        fields = await _fields(request)
        _authorise(request, str(fields.get("api_key", "")), api_key)
        asked = TranslateRequest.parse(fields)
        if sum(map(len, asked.texts)) > limits.REQUEST_CHARACTERS:
            raise HTTPException(
                413, f"q is over the limit of {limits.REQUEST_CHARACTERS:,} characters"
            )
        if (
            sum(1 + t.count("\n") * (asked.format == "text") for t in asked.texts)
            > limits.REQUEST_LINES
        ):
            raise HTTPException(413, f"q is over the limit of {limits.REQUEST_LINES:,} lines")
        if not (
            (asked.source == "auto" or _is(asked.source, source)) and _is(asked.target, target)
        ):
            raise Error(f"this server translates from {source} to {target}")
        lines, respond = asked.read(*system.languages)
        found = await batcher((asked.alternatives, asked.explain), lines)
        return JSONResponse(respond(found, source))

    async def languages(request: Request) -> Response:
        targets = {source: [target], target: []}
        return JSONResponse(
            [
                {"code": code, "name": Language.named(code).name or code, "targets": own}
                for code, own in targets.items()
            ]
        )

    async def page(request: Request) -> Response:
        file, kind = _PAGE[request.url.path]
        content = Path(__file__).with_name(file).read_bytes()
        return Response(content, headers={"Content-Security-Policy": _POLICY}, media_type=kind)

    return Starlette(
        routes=[
            Route("/translate", translate, methods=["POST"]),
            Route("/languages", languages, methods=["GET", "POST"]),
            *(Route(path, page) for path in _PAGE),
        ],
        exception_handlers=dict.fromkeys([HTTPException, Error, Busy, ClientDisconnect], _refusal),
    )


def _is(given: str, ours: str) -> bool:
    return given == ours or (Language.named(ours).is_known and Language.named(given).code == ours)


def _authorise(request: Request, given: str, api_key: str | None) -> None:
    if api_key:
        given = given or request.headers.get("authorization", "").removeprefix("Bearer ")
        if not hmac.compare_digest(given.encode(errors="replace"), api_key.encode()):
            raise HTTPException(403, "give this server's API key as api_key")
    elif not is_loopback(request.url.hostname or ""):  # a web page may point its own name here
        raise HTTPException(403, "without an API key, this server answers only as localhost")


async def _fields(request: Request) -> dict[str, Any]:
    """From JSON, or else from a form and the query."""
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > limits.REQUEST_BYTES:
            raise HTTPException(
                413, f"the request is over the limit of {limits.REQUEST_BYTES:,} bytes"
            )
    if "json" in request.headers.get("content-type", "") or body.lstrip().startswith(b"{"):
        try:
            return {key: value for key, value in json.loads(body).items() if value is not None}
        except (ValueError, AttributeError, RecursionError):
            raise Error("the request is not a JSON object") from None

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": bytes(body)}

    async with Request(request.scope, receive).form(max_files=0) as form:
        texts = [*request.query_params.getlist("q"), *form.getlist("q")]
        fields = {key: value for key, value in {**request.query_params, **form}.items() if value}
        return fields | ({"q": texts if texts[1:] else texts[0]} if texts else {})


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, Busy):
        return JSONResponse(
            {"error": "the queue is full: try again soon"}, 429, {"Retry-After": "1"}
        )
    status, message = (
        (error.status_code, error.detail) if isinstance(error, HTTPException) else (400, str(error))
    )
    return JSONResponse({"error": message.encode(errors="replace").decode()}, status)
