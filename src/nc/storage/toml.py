"""Rewriting a TOML file that a person may have edited, so that their comments stay."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AbstractTable, Item, Null, Whitespace

from nc.storage.files import write_atomically


def update_toml(path: Path, values: Mapping[str, Any], like: Path, inline_from: int) -> None:
    """Write `values`, laid out as the file `like` is. New tables are inline from that depth on."""
    document = tomlkit.parse(like.read_text("utf-8-sig") if like.exists() else "")
    comments = list(_comments(document.body))
    _update(document, values, inline_from)
    # A table that is added to an existing one comes without a blank line.
    text = re.sub(r"(?m)^([^#\s].*\n)(?=\[)", r"\1\n", tomlkit.dumps(document)).rstrip() + "\n"
    # Those whose key has gone move to the end.
    moved = "".join(f"{comment}\n" for comment in comments if comment not in text)
    write_atomically(path, text + (moved and f"\n{moved}"))


def _update(table: Any, values: Mapping[str, Any], inline_from: int) -> None:
    for key in [key for key in table if key not in values]:
        del table[key]
    for key, value in values.items():
        # tomlkit can't safely edit a table that is scattered over the file, so that is replaced.
        if isinstance(value, Mapping) and isinstance(table.get(key), AbstractTable):
            _update(table[key], value, inline_from - 1)
        elif isinstance(value, Mapping):
            new = tomlkit.table() if inline_from > 1 else tomlkit.inline_table()
            _update(new, value, inline_from - 1)
            table.pop(key, None)
            table[key] = new
        elif table.get(key) != value:
            table[key] = value


def _comments(body: list[tuple[Any, Item]]) -> Iterator[str]:
    for _, item in body:
        if not isinstance(item, Whitespace | Null) and item.trivia.comment:
            yield item.trivia.comment.rstrip()
        if isinstance(item, AbstractTable):
            yield from _comments(item.value.body)
