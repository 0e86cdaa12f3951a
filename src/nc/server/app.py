"""The routes."""

import asyncio
import json
import logging
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from nc import limits
from nc.errors import Error
from nc.server.access import Access
from nc.server.directions import Directions
from nc.server.protocol import DetectRequest, FileRequest, SuggestRequest, TranslateRequest
from nc.server.queue import Busy, Queue
from nc.server.spec import specification
from nc.server.suggestions import Suggestions
from nc.server.uploads import FILE_ENDINGS, Downloads, file_name, translated_file
from nc.text.languages import Language

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_KINDS = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self'; "
    "img-src data:; frame-ancestors 'none'; form-action 'none'"
)
_STREAM, _PROGRESS_SECONDS = "application/x-ndjson", 0.25
_TYPING_PAUSE = 250  # milliseconds


def application(
    directions: Directions, access: Access, suggestions: Suggestions | None = None
) -> Starlette:
    api = _Api(directions, access, suggestions)
    handlers: dict[str, tuple[Callable, list[str]]] = {
        "/translate": (api.translate, ["POST"]),
        "/translate_file": (api.translate_file, ["POST"]),
        "/download_file/{token}/{name}": (api.download_file, ["GET"]),
        "/detect": (api.detect, ["POST"]),
        "/suggest": (api.suggest, ["POST"]),
        "/languages": (api.languages, ["GET", "POST"]),
        "/frontend/settings": (api.settings, ["GET"]),
        "/spec": (partial(_constant, specification()), ["GET"]),
        "/health": (partial(_constant, {"status": "ok"}), ["GET"]),
    }
    for file in Path(__file__).with_name("page").iterdir():
        handlers["/" + file.name.removesuffix("index.html")] = partial(_page, file), ["GET"]
    cors = Middleware(
        CORSMiddleware,
        allow_origins=access.origins,
        allow_methods=["GET", "POST"],
        allow_headers=["Authorization"],
        expose_headers=["Content-Disposition", "Retry-After"],
    )
    return Starlette(
        routes=[
            Route(path, _in_json(handler), methods=methods, name=path.split("/")[1])
            for path, (handler, methods) in handlers.items()
        ],
        middleware=[cors],
        exception_handlers={HTTPException: lambda _, error: _refusal(error)},
    )


class _Api:
    def __init__(self, directions: Directions, access: Access, suggestions: Suggestions | None):
        self._directions, self._access, self._suggestions = directions, access, suggestions
        lanes = min(one.system.models.backend.lanes for one in directions.pairs.values())
        self._queue, self._downloads = Queue(lanes), Downloads()

    async def translate(self, request: Request) -> Any:
        async with self._access.fields(request) as fields:
            asked = TranslateRequest.parse(fields)
        asked.check_size()

        @cache
        def stays(text: str) -> bool:
            return asked.is_auto and self._directions.is_in(asked.target, text)

        detected = None
        if asked.is_auto:  # on a thread, since many lines would hold up other requests
            words = await asyncio.to_thread(asked.words, stays)
            detected = self._directions.source_of(words, asked.target)
        source = detected.language if detected else asked.source
        if not (direction := self._directions.between(source, asked.target)):
            return asked.unchanged(detected)
        read = partial(asked.read, *direction.system.languages, stays)
        lines, respond = await asyncio.to_thread(read) if asked.is_auto else read()
        wishes = asked.alternatives, asked.explain
        decoder = direction.ready_decoder(*wishes) or await asyncio.to_thread(
            direction.decoder, *wishes
        )
        return respond(
            await _while_connected(request, self._queue.translated(decoder, lines)), detected
        )

    async def translate_file(self, request: Request) -> Any:
        async with self._access.fields(request, has_file=True) as fields:
            asked = FileRequest.parse(fields)
            if not isinstance(upload := fields.get("file"), UploadFile):
                raise Error("file: send one, in a multipart form")
            name, content = file_name(upload.filename), await upload.read()
        progress: dict[str, int] = {}

        def report(done: int, total: int) -> None:
            if total > limits.UPLOAD_PASSAGES:
                raise Error(f"it is over the limit of {limits.UPLOAD_PASSAGES:,} passages")
            progress.update(done=done, total=total)

        async def answer() -> dict[str, Any]:
            work = partial(translated_file, name, content, asked, self._directions, report)
            self._downloads.make_room()
            found = await self._queue.of_file(work)
            token = self._downloads.add(found)
            url = request.url_for("download_file", token=token, name=quote(found.name))
            own = {"source": found.source_language, **found.summary._asdict()}
            return {"translatedFileUrl": str(url), **own}

        if _STREAM in request.headers.get("accept", ""):
            return StreamingResponse(_with_progress(answer(), progress), media_type=_STREAM)
        return await _while_connected(request, answer())

    async def download_file(self, request: Request) -> Response:
        if not (found := self._downloads.fetched(request.path_params["token"])):
            raise HTTPException(404, "there is no such file, or it has been deleted")
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(found[0])}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(found[1], headers=headers, media_type="application/octet-stream")

    async def detect(self, request: Request) -> Any:
        async with self._access.fields(request) as fields:
            asked = DetectRequest.parse(fields)
        return [one._asdict() for one in self._directions.detected(" ".join(asked.texts))]

    async def suggest(self, request: Request) -> Any:
        async with self._access.fields(request) as fields:
            if not self._suggestions:
                raise HTTPException(403, "suggestions are off: the server needs --suggestions")
            asked = SuggestRequest.parse(fields)
        source = asked.source
        if asked.is_auto:
            source = self._directions.source_of(asked.q, asked.target).language
        if not (direction := self._directions.between(source, asked.target)):
            raise Error("a suggestion needs two languages")
        await asyncio.to_thread(self._suggestions.add, direction, asked.q, asked.s)
        return {"success": True}

    async def languages(self, request: Request) -> Any:
        pairs = self._directions.pairs
        return [
            _described(code) | {"targets": [target for source, target in pairs if source == code]}
            for code in self._directions.codes
        ]

    async def settings(self, request: Request) -> Any:
        source, target = map(_described, next(iter(self._directions.pairs)))
        return {
            "charLimit": limits.REQUEST_CHARACTERS,
            "lineLimit": limits.REQUEST_LINES,
            "fileLimit": limits.UPLOAD_BYTES,
            "frontendTimeout": _TYPING_PAUSE,
            "apiKeys": bool(self._access.api_key),
            "keyRequired": bool(self._access.api_key),
            "suggestions": bool(self._suggestions),
            "filesTranslation": True,
            "supportedFilesFormat": FILE_ENDINGS,
            "language": {"source": source, "target": target},
        }


def _described(code: str) -> dict[str, Any]:
    name, variety = Language.named(code).name, code.partition("-")[2]
    return {"code": code, "name": f"{name} ({variety})" if name and variety else name or code}


async def _constant(answer: object, request: Request) -> object:
    return answer


async def _page(file: Path, request: Request) -> Response:
    headers = {"Content-Security-Policy": _POLICY, "Cache-Control": "no-cache"}
    return Response(file.read_bytes(), headers=headers, media_type=_KINDS[file.suffix])


async def _while_connected(request: Request, work: Coroutine[Any, Any, Result]) -> Result:
    """Once a request is read, all that can still come of it is that its client has left."""
    task, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not task.done():
            raise ClientDisconnect
        return task.result()
    finally:
        task.cancel()
        leaving.cancel()


async def _with_progress(work: Coroutine, progress: dict[str, int]) -> AsyncIterator[bytes]:
    """Lines of JSON, the last of which is the answer or the error."""
    task = asyncio.ensure_future(work)
    try:
        while (await asyncio.wait([task], timeout=_PROGRESS_SECONDS))[1]:
            yield json.dumps(progress).encode() + b"\n"
        yield json.dumps(task.result()).encode() + b"\n"
    except Exception as error:
        yield bytes(_refusal(error).body) + b"\n"
    finally:
        task.cancel()


def _in_json(handler: Callable[[Request], Awaitable[Any]]) -> Callable:
    async def respond(request: Request) -> Response:
        try:
            answer = await handler(request)
            return answer if isinstance(answer, Response) else JSONResponse(answer)
        except Exception as error:
            return _refusal(error)

    return respond


def _refusal(error: Exception) -> Response:
    if isinstance(error, Busy):
        return JSONResponse(
            {"error": "the queue is full: try again soon"}, 429, {"Retry-After": "1"}
        )
    if isinstance(error, HTTPException):
        return JSONResponse({"error": error.detail}, error.status_code, error.headers)
    if isinstance(error, Error | ClientDisconnect):
        return JSONResponse({"error": str(error).encode(errors="replace").decode()}, 400)
    # Without its message, which may quote someone's text.
    log.error("%s%s", "".join(traceback.format_tb(error.__traceback__)), type(error).__name__)
    return JSONResponse({"error": "the server failed on this request: its log says where"}, 500)
