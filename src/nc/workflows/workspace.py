"""The folder beside a system that holds its corpus and checkpoints, which are not to share."""

import csv
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.corpus.sources import Data, Parallel, Reader
from nc.errors import Error
from nc.storage.files import atomic, digest, exclusive, new_folder, write_atomically
from nc.text.lines import open_output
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

    def reader(self, data: Data) -> Reader:
        ours = set(map(str, self.folder.resolve().glob("text-*/*")))
        return Reader(data, self.folder / "downloads", ours)

    def written(
        self, name: str, inputs: object, rows: Callable[[], Iterable[Sequence[str]]]
    ) -> Parallel:
        """Files of the pairs, or of the lone targets, that `rows` gave for these inputs."""
        folder = self.folder.resolve() / f"text-{name}-{digest(inputs)}"
        with exclusive(folder.with_suffix(".lock")):
            if not folder.exists():
                with new_folder(folder) as draft:
                    _write_sides(draft, rows())
        source, target = folder / "source", folder / "target"
        return Parallel(source=str(source) if source.stat().st_size else None, target=str(target))

    def glossary(self, terms: Mapping[str, str]) -> str | None:
        """A file of the terms, if there are any. As CSV it holds any text."""
        if not terms:
            return None
        path = self.folder.resolve() / f"glossary-{digest(terms)}.csv"
        with (
            exclusive(path.with_suffix(".lock")),
            atomic(path) as draft,
            draft.open("w", encoding="utf-8", newline="") as file,
        ):
            csv.writer(file).writerows([("source", "target"), *terms.items()])
        return str(path)

    def prepare(self, preparer: Preparer) -> Corpus:
        """In a folder that is named after its content."""
        with exclusive(self.folder / "prepare.lock"):  # others wait, and then reuse it
            return preparer.prepare(self.folder / f"corpus-{preparer.fingerprint}")

    def corpus(self, recipe: Recipe, vocabularies: Vocabularies | None = None) -> Corpus:
        return self.prepare(Preparer(self.reader(recipe.data), recipe.prepare, vocabularies))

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


def _write_sides(folder: Path, rows: Iterable[Sequence[str]]) -> None:
    with open_output(folder / "source") as sources, open_output(folder / "target") as targets:
        for *source, target in rows:
            sources.writelines(f"{one}\n" for one in source)
            targets.write(f"{target}\n")
