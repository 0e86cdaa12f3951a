"""JSON resource bundles: the values are translated, and the keys and what describes them stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nc.documents.document import Document, Edit, Mark, Passage
from nc.documents.messages import message_pieces
from nc.errors import Error

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
_LOCALE = re.compile(r"[a-z]{2,3}([-_]\w+)?")
_MESSAGE_KEYS = {"message", "defaultMessage"}


class _Object(list[tuple[str, Any]]):
    """Its members as they come, equal keys and all."""


def read_bundle(source: str, document: Document) -> list[Edit]:
    try:
        root = json.loads(source, object_pairs_hook=_Object, parse_int=float)
        strings = list(_strings(root, "described" if _is_described(root) else "text"))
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
            document.marks.append(Mark("source", text, "locale"))
            edits += document.relabelled(found.start() + 1, text)
        elif use == "text":
            pieces = message_pieces(text, document.target_language, escape)
            edits.append(document.edit(found.start() + 1, Passage(pieces, escape, found[0][1:-1])))
    return edits


def _is_described(root: Any) -> bool:
    """Whether each message is an object that also describes it, as in Chrome and FormatJS."""
    members = [member for _, member in root] if isinstance(root, _Object) else root
    return isinstance(members, list) and all(
        isinstance(one, _Object) and _MESSAGE_KEYS & dict(one).keys() for one in members
    )


def _strings(value: Any, use: str, is_root: bool = True) -> Iterator[tuple[str, str]]:
    """Every string in the file's order, and whether it is text, a language's name or data."""
    if isinstance(value, str):
        yield value, use
    elif isinstance(value, _Object):
        for key, member in value:
            yield key, "data"
            if is_root and key in ("@@locale", "locale") and _LOCALE.fullmatch(str(member)):
                own = "language"
            elif use == "described" and not is_root:
                own = "text" if key in _MESSAGE_KEYS else "data"
            else:
                own = "data" if key.startswith(("@", "$schema")) else use
            yield from _strings(member, own, False)
    elif isinstance(value, list):
        for member in value:
            yield from _strings(member, use, False)
