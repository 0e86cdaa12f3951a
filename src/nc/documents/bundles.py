"""JSON resource bundles: the values are translated, and the keys and what describes them stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nc.documents.document import Document, Edit, Passage
from nc.documents.messages import message_pieces
from nc.errors import Error

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# In Chrome's and FormatJS's bundles, an object with one of these describes that one message.
_MESSAGE_KEYS = {"message", "defaultMessage"}
_DESCRIBING_KEYS = {"description", "placeholders", "id", "meaning", "context", "comment"}


class _Object(list[tuple[str, Any]]):
    """Its members as they come, equal keys and all."""


def read_bundle(source: str, document: Document) -> list[Edit]:
    try:
        strings = list(_strings(json.loads(source, object_pairs_hook=_Object, parse_int=float)))
    except ValueError as error:
        raise Error(f"it is not valid JSON: {error}") from None
    except RecursionError:
        raise Error("it nests too deep") from None
    is_ascii = source.isascii() and "\\u" in source

    def escape(text: str) -> str:
        return json.dumps(text, ensure_ascii=is_ascii)[1:-1]

    edits = []
    for (text, use), found in zip(strings, _STRING.finditer(source), strict=True):
        if use == "language":
            edits += document.relabelled(found.start() + 1, text)
        elif use == "text":
            pieces = message_pieces(text, document.target_language, escape)
            edits.append(document.edit(found.start() + 1, Passage(pieces, escape, found[0][1:-1])))
    return edits


def _strings(value: Any, use: str = "text") -> Iterator[tuple[str, str]]:
    """Every string in the file's order, and whether it is text, a language's name or data."""
    if isinstance(value, str):
        yield value, use
    elif isinstance(value, _Object):
        keys = {key for key, _ in value}
        is_message = keys & _MESSAGE_KEYS and keys <= _MESSAGE_KEYS | _DESCRIBING_KEYS
        for key, member in value:
            yield key, "data"
            is_data = key.startswith(("@", "$schema")) or (is_message and key not in _MESSAGE_KEYS)
            own = "language" if key in ("@@locale", "locale") else "data" if is_data else use
            is_code = isinstance(member, str) and re.fullmatch(r"[a-z]{2,3}([-_]\w+)?", member)
            yield from _strings(member, use if own == "language" and not is_code else own)
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member, use)
