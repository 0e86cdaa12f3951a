"""The interface as an OpenAPI document."""

from importlib import metadata
from typing import Any

from nc.server.protocol import DetectRequest, FileRequest, SuggestRequest, TranslateRequest

_POSTED = {
    "/translate": (TranslateRequest, "The translation of a text, or of each of a list."),
    "/translate_file": (FileRequest, "The address of a file's translation."),
    "/detect": (DetectRequest, "The languages that a text may be in, likeliest first."),
    "/suggest": (SuggestRequest, "The correction is stored."),
}
_FETCHED = {
    "/languages": "Each language, and those that it can be translated into.",
    "/frontend/settings": "What this server allows.",
    "/health": "The server is up.",
    "/spec": "This document.",
}


def specification() -> dict[str, Any]:
    def responses(description: str) -> dict[str, Any]:
        refusal = {"description": "An object whose `error` says why not."}
        return {"responses": {"200": {"description": description}, "default": refusal}}

    paths = {path: {"get": responses(description)} for path, description in _FETCHED.items()}
    for path, (request, description) in _POSTED.items():
        schema = request.model_json_schema()  # type: ignore[attr-defined]
        schema["properties"]["api_key"] = {"type": "string"}
        kinds = ["application/json", "application/x-www-form-urlencoded"]
        if request is FileRequest:
            schema["properties"]["file"] = {"type": "string", "format": "binary"}
            kinds = ["multipart/form-data"]
        body = {"required": True, "content": {kind: {"schema": schema} for kind in kinds}}
        paths[path] = {"post": {"requestBody": body, **responses(description)}}
    info = {
        "title": "LibreTranslate",  # by which clients know the interface
        "description": "noisy-channel's server, which has LibreTranslate's interface.",
        "version": metadata.version("noisy-channel"),
    }
    return {"openapi": "3.1.0", "info": info, "paths": paths}
