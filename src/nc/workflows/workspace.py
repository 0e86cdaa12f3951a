"""The folder beside a system that holds its corpus and checkpoints, which are not to share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.corpus.sources import Reader
from nc.errors import Error
from nc.storage.files import digest, exclusive, write_atomically
from nc.training.recipe import Recipe


class Workspace:
    def __init__(self, system: Path) -> None:
        if system.is_file():
            raise Error(f"--out takes a folder, and {system} is a file")
        self.system = system
        named = system if system.name not in ("", "..") else system.resolve()
        self.folder = named.with_name(f"{named.name}.work")
        inside = system / "work"  # where release 0.1.0 kept it
        is_ours = any(inside.glob("*/checkpoint.safetensors")) or any(inside.glob("corpus-*"))
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        with exclusive(self.folder.with_name(f".{self.folder.name}.lock")):
            if is_ours and inside.exists() and not self.folder.exists():
                inside.rename(self.folder)
            self.folder.mkdir(exist_ok=True)

    def reader(self, recipe: Recipe) -> Reader:
        return Reader(recipe.data, self.folder / "downloads")

    def prepare(self, preparer: Preparer) -> Corpus:
        """In a folder that is named after its content."""
        with exclusive(self.folder / "prepare.lock"):  # others wait, and then reuse it
            return preparer.prepare(self.folder / f"corpus-{preparer.fingerprint}")

    def corpus(self, recipe: Recipe, vocabularies: Vocabularies | None = None) -> Corpus:
        return self.prepare(Preparer(self.reader(recipe), recipe.prepare, vocabularies))

    def sized_for(self, device: str) -> str:
        """The kind of device that a system was begun on: moving a run must not change its sizes."""
        note = self.folder / "sized-for"
        with exclusive(note.with_suffix(".lock")):
            if not note.exists():
                write_atomically(note, device)
        return note.read_text()

    def remembered(self, name: str, inputs: object, work: Callable[[], Any]) -> Any:
        """What `work` gave for these inputs in an earlier run, or else now. It has to be JSON."""
        note = self.folder / f"{name}-{digest(inputs)}.json"
        with exclusive(note.with_suffix(".lock")):
            if not note.exists():
                write_atomically(note, json.dumps(work()))
        return json.loads(note.read_bytes())
