"""A long output that is kept as it grows, so that a stopped job can go on where it was."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nc.errors import Error
from nc.storage.files import exclusive, named_in_errors, write_atomically


class Journal:
    """Hidden files beside the output. `job` names all that the output depends on."""

    def __init__(self, output: Path, job: str) -> None:
        self.path = output.with_name(f".{output.name}.so-far")
        self._note, self._job = self.path.with_name(f"{self.path.name}.json"), job
        self.counts: dict[str, int] = {}  # the job's own record of how far it is
        size = 0
        with suppress(OSError, ValueError, KeyError, TypeError):
            note = json.loads(self._note.read_bytes())
            if note["job"] == job and note["size"] <= self.path.stat().st_size:
                self.counts, size = note["counts"], note["size"]
        if not size:
            self._note.unlink(missing_ok=True)
        with self.path.open("ab") as file:
            file.truncate(size)

    def append(self, lines: Iterable[str], counts: dict[str, int]) -> None:
        with self.path.open("ab") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())
            file.flush()
            os.fsync(file.fileno())
            note = {"job": self._job, "size": file.tell(), "counts": counts}
        write_atomically(self._note, json.dumps(note))
        self.counts = counts

    def copy_to(self, output: IO[str]) -> None:
        with self.path.open(encoding="utf-8", newline="") as file:
            shutil.copyfileobj(file, output)

    def discard(self) -> None:
        self._note.unlink(missing_ok=True)
        self.path.unlink(missing_ok=True)


@contextmanager
def journal(output: Path, job: str) -> Iterator[Journal]:
    """It is removed when the block succeeds, or if it holds nothing."""
    if not output.parent.is_dir():
        raise Error(f"cannot write {output}: there is no folder {output.parent}")
    with (
        named_in_errors(output),
        exclusive(output.with_name(f".{output.name}.turn"), f"another run is writing {output}"),
    ):
        opened = Journal(output, job)
        try:
            yield opened
            opened.counts = {}
        finally:
            if not opened.counts:
                opened.discard()
