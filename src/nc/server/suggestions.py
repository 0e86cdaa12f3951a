"""Users' corrections, in a file that `--memory` and `adapt` read too."""

import csv
import io
import json
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from nc.corpus.formats import ending_of, read_units
from nc.corpus.tables import LacksLanguages, Side
from nc.errors import Error
from nc.server.directions import Direction, Directions
from nc.text.lines import compression_of, on_one_line, read_lines


class Suggestions:
    """JSON lines, or a table with a column for each language. A pair counts in both directions."""

    def __init__(self, path: Path, directions: Directions) -> None:
        self._path, self._directions, self._lock = path, directions, threading.Lock()
        ending = ending_of(path.name)
        if compression_of(path) or ending not in ("", "tsv", "csv", "jsonl", "ndjson"):
            raise Error(f"--suggestions writes TSV, CSV or JSONL, which {path} would not be")
        self._delimiter = None if "json" in ending else "," if ending == "csv" else "\t"
        path.touch()
        first = next(read_lines(path), None)
        if self._delimiter:
            if first is None:
                self._append(self._row(directions.codes))
            self._columns = next(csv.reader(read_lines(path), delimiter=self._delimiter))
            if not set(directions.codes) <= set(self._columns):
                needed = ", ".join(directions.codes)
                raise Error(f"the first line of {path} has to name a column for each of {needed}")
        for (source, target), direction in directions.pairs.items():
            with suppress(LacksLanguages):
                direction.remember(
                    read_units(path, [Side("source", source), Side("target", target)])
                )

    def add(self, direction: Direction, source: str, target: str) -> None:
        """They are on disk when it returns. Lines are paired, since lines are translated."""
        sides = [[*filter(None, map(_cell, text.splitlines()))] for text in (source, target)]
        if not sides[0] or len(sides[0]) != len(sides[1]):
            raise Error("q and s need text, and the same number of lines")
        units, pair = list(zip(*sides, strict=True)), (direction.source, direction.target)
        with self._lock:
            self._append("".join(self._record(dict(zip(pair, one, strict=True))) for one in units))
            direction.remember(units)
            if back := self._directions.pairs.get(pair[::-1]):
                back.remember((target, source) for source, target in units)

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
