"""Where training text comes from: files, URLs or a `datasets` id."""

import hashlib
import logging
import urllib.parse
import urllib.request
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Self

from pydantic import AliasChoices, Field, PositiveInt, model_validator

from nc.corpus.formats import Texts, on_disk, picked, read_sides, side_or_none
from nc.corpus.tables import Side
from nc.errors import Error, first_line, import_extra
from nc.storage.files import atomic, exclusive, file_digest
from nc.storage.schema import Schema
from nc.text.languages import Language, language_of_file
from nc.text.lines import aligned

log = logging.getLogger(__name__)

RawPair = tuple[str | None, str | None]  # None stands for a line over the length limit


class Parallel(Schema):
    """One of: `source` and `target` files, a file of `pairs` in any format, or a `dataset`."""

    source: str | None = None
    target: str | None = None
    # Its name is part of a prepared corpus's fingerprint.
    tsv: str | None = Field(None, validation_alias=AliasChoices("pairs", "tsv"))
    columns: tuple[PositiveInt, PositiveInt] | None = None  # source and target, counted from 1
    dataset: str | None = None
    config: str | None = None
    split: str | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if [bool(self.target), bool(self.tsv), bool(self.dataset)].count(True) != 1:
            raise ValueError("give source and target files, or a file of pairs, or a dataset")
        return self


class Data(Schema):
    """All the text for one system. `{source}` and `{target}` in a name stand for the languages."""

    source_language: str = "source"
    target_language: str = "target"
    train: Parallel | None = None
    valid: Parallel | None = None
    mono: list[str] = []  # noqa: RUF012
    held_out: list[str] = []  # test sets, whose lines are kept out of `mono`  # noqa: RUF012
    encoding: str = "utf-8"

    @property
    def sides(self) -> list[Side]:
        return [Side("source", self.source_language), Side("target", self.target_language)]

    def in_folder(self, folder: Path) -> "Data":
        """The files `train`, `valid` and `mono` of a folder, in place of ours."""
        if not folder.is_dir():
            raise Error(f"there is no folder {folder}")

        def find(name: str) -> str | None:
            """A file's ending may spell the language in another way."""
            split, _, language = name.partition(".")
            wanted = Language.named(language)
            spellings = [language] + [
                ending
                for path in sorted(folder.glob(f"{split}.*"))
                if (ending := language_of_file(path.name))
                and Language.named(ending).code == wanted.code
            ]
            compressions = ("", ".gz", ".bz2", ".xz", ".zst")
            paths = (folder / f"{split}.{one}{end}" for one in spellings for end in compressions)
            return next((str(path) for path in paths if path.is_file()), None)

        def parallel(split: str) -> Parallel | None:
            names = [f"{split}.{self.source_language}", f"{split}.{self.target_language}"]
            source, target = map(find, names)
            if source and target:
                return Parallel(source=source, target=target)
            endings = ("tsv", "tmx", "csv", "jsonl", "parquet", "xml", "xlf", "po", "zip")
            if pairs := next(filter(None, (find(f"{split}.{one}") for one in endings)), None):
                return Parallel(tsv=pairs)
            if not any(folder.glob(f"{split}.*")) and (split == "valid" or mono):
                return None
            raise Error(
                f"{folder} needs {' and '.join(names)}, or {split}.tsv; the endings are "
                "--source-language and --target-language"
            )

        mono = find(f"mono.{self.target_language}")
        found = {"train": parallel("train"), "valid": parallel("valid")}
        return self.model_copy(update={**found, "mono": [mono] if mono else [], "held_out": []})


class Reader:
    """Streams the text that `data` names, as often as asked. URLs are fetched once."""

    def __init__(self, data: Data, downloads: Path, ours: Collection[str] = ()) -> None:
        """`ours` names files that we wrote, which are UTF-8 whatever the user's are."""
        self.data, self._downloads, self._ours = data, downloads, ours

    def pairs(self, parallel: Parallel, split: str) -> Iterator[RawPair]:
        rows: Iterable[Sequence[str | None]]
        if parallel.dataset:
            rows = self._dataset_pairs(parallel, parallel.split or split)
        elif parallel.tsv:
            file = self._local(parallel.tsv)
            rows = read_sides(file, self.data.sides, self.data.encoding, parallel.columns)
        elif parallel.source and parallel.target:
            streams = [self.lines(parallel.source, 0), self.lines(parallel.target)]
            rows = aligned(streams, [parallel.source, parallel.target])
        else:
            raise Error(f"{parallel.target} has no source file to go with it")
        yield from ((source, target) for source, target in rows)

    def lines(self, name: str, side: int = 1) -> Iterator[str | None]:
        encoding = "utf-8" if name in self._ours else self.data.encoding
        return side_or_none(self._local(name), self.data.sides[side], encoding)

    def fingerprint(self) -> str:
        """Changes with the content of any input, and not with where it lies."""

        def content(name: str) -> str:
            file = on_disk(path := self._local(name))
            return file_digest(file) + ("" if file == path else path.relative_to(file).as_posix())

        described = self.data.model_dump()
        for parallel in filter(None, (described["train"], described["valid"])):
            parallel |= {
                k: content(parallel[k]) for k in ("source", "target", "tsv") if parallel[k]
            }
            if parallel["dataset"] and (folder := Path(parallel["dataset"])).is_dir():
                files = sorted(file for file in folder.rglob("*") if file.is_file())
                parallel["dataset"] = [content(str(file)) for file in files]
        for key in ("mono", "held_out"):
            described[key] = [content(name) for name in described[key]]
        return hashlib.sha256(repr(described).encode()).hexdigest()

    def _dataset_pairs(self, parallel: Parallel, split: str) -> Iterator[Texts]:
        datasets = import_extra("datasets", "datasets")
        try:
            rows = datasets.load_dataset(parallel.dataset, parallel.config, split=split)
        except Exception as error:  # the hub client has many error types
            raise Error(f"cannot load dataset {parallel.dataset}: {first_line(error)}") from None
        return picked(rows, f"dataset {parallel.dataset}", self.data.sides)

    def _local(self, name: str) -> Path:
        name = name.replace("{source}", self.data.source_language)
        name = name.replace("{target}", self.data.target_language)
        if name.startswith(("http://", "https://")):
            return self._downloaded(name)
        if not on_disk(Path(name)).is_file():
            problem = "is not a regular file" if Path(name).exists() else "does not exist"
            raise Error(f"{name} {problem}")
        return Path(name)

    def _downloaded(self, url: str) -> Path:
        name = Path(urllib.parse.urlsplit(url).path).name  # whose ending says its format
        path = self._downloads / f"{hashlib.sha256(url.encode()).hexdigest()[:8]}-{name}"
        self._downloads.mkdir(parents=True, exist_ok=True)
        with exclusive(self._downloads / ".lock"):
            if not path.exists():
                log.info("downloading %s", url)
                try:
                    with atomic(path) as draft:
                        urllib.request.urlretrieve(url, draft)
                except OSError as error:
                    raise Error(
                        f"cannot download {url}: {first_line(error)}; --data (DATA= with make) "
                        "takes a local folder"
                    ) from None
        return path
