"""Users' corrections, in a file that `--memory` and `adapt` read too."""

import csv
import io
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from nc.corpus.formats import ending_of, read_sides
from nc.corpus.tables import LacksLanguages, Side
from nc.errors import Error
from nc.server.directions import Direction, Directions
from nc.text.lines import compression_of, on_one_line, read_lines

_FROM = "from"


class Suggestions:
    """JSON lines or a table, with a key for each language and one that says which is the source."""

    def __init__(self, path: Path, directions: Directions) -> None:
        self._path, self._lock = path, threading.Lock()
        ending = ending_of(path.name)
        if compression_of(path) or ending not in ("", "tsv", "csv", "jsonl", "ndjson"):
            raise Error(f"--suggestions writes TSV, CSV or JSONL, which {path} would not be")
        self._delimiter = None if "json" in ending else "," if ending == "csv" else "\t"
        path.touch()
        keys = [*directions.codes, _FROM]
        first = next(read_lines(path), None)
        if self._delimiter:
            if first is None:
                self._append(self._row(keys))
            self._columns = next(csv.reader(read_lines(path), delimiter=self._delimiter))
            if not set(keys) <= set(self._columns):
                needed = ", ".join(keys)
                raise Error(f"the first line of {path} has to name a column for each of {needed}")
        for (source, target), direction in directions.pairs.items():
            sides = [Side("source", source), Side("target", target), Side("source", _FROM)]
            with suppress(LacksLanguages):
                rows = read_sides(path, sides, use="memory")
                direction.remember((s, t) for s, t, own in rows if s and t and own == source)

    def add(self, direction: Direction, source: str, target: str) -> None:
        """They are on disk when it returns. Lines are paired, since lines are translated."""
        sides = [[*filter(None, map(_cell, text.splitlines()))] for text in (source, target)]
        if not sides[0] or len(sides[0]) != len(sides[1]):
            raise Error("a correction needs text, in as many lines as its source has")
        units, (own, other) = list(zip(*sides, strict=True)), (direction.source, direction.target)
        with self._lock:
            self._append("".join(self._record({own: s, other: t, _FROM: own}) for s, t in units))
            direction.remember(units)

    def _record(self, texts: Mapping[str, str]) -> str:
        if self._delimiter:
            return self._row([texts.get(code, "") for code in self._columns])
        return json.dumps(texts, ensure_ascii=False) + "\n"

    def _row(self, cells: list[str]) -> str:
        row = io.StringIO()
        csv.writer(row, delimiter=self._delimiter or "", lineterminator="\n").writerow(cells)
        return row.getvalue()

    def _append(self, text: str) -> None:
        with self._path.open("a+b", buffering=0) as file:
            file.seek(max(0, (size := file.tell()) - 1))
            content = b"\n" * (file.read(1) not in b"\n") + text.encode()  # an editor may omit it
            try:
                if file.write(content) < len(content):
                    raise OSError("the disk is full")
                os.fsync(file.fileno())
            except OSError:
                file.truncate(size)
                raise


def _cell(line: str) -> str:
    return on_one_line(line.encode(errors="replace").decode()).replace("\t", " ").strip()
