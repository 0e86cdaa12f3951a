"""A prepared corpus: vocabularies and memory-mapped token ids, which serve every role."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from nc.errors import Error
from nc.storage import tensor_file
from nc.storage.schema import Schema, check_format
from nc.text.batches import Ragged
from nc.text.splitting import UsualLength
from nc.text.vocabulary import EOS, Vocabulary, unpack_vocabularies

FORMAT = 1
SUMMARY_FILE = "corpus.json"
VOCABULARY_FILE = "vocabularies.safetensors"


class Summary(Schema):
    format: int = FORMAT
    fingerprint: str
    source_language: str
    target_language: str
    usual: UsualLength
    kept: dict[str, int]  # lines of train, valid and mono
    dropped: dict[str, dict[str, int]]  # the same, by reason

    def report(self) -> str:
        rows = []
        for split, kept in self.kept.items():
            reasons = ", ".join(f"{n:,} {reason}" for reason, n in self.dropped[split].items())
            dropped = sum(self.dropped[split].values())
            rows.append(
                f"{split}: kept {kept:,}, dropped {dropped:,}" + (reasons and f" ({reasons})")
            )
        return "\n".join(rows)


class SentenceWriter:
    def __init__(self, ids: IO[bytes], starts: IO[bytes], vocabulary: Vocabulary) -> None:
        self._ids, self._starts, self.vocabulary = ids, starts, vocabulary
        self._written = 0
        starts.write(bytes(8))

    def add(self, ids: np.ndarray, lengths: np.ndarray) -> None:
        self._ids.write(ids.astype(_id_type(self.vocabulary)).tobytes())
        self._starts.write((self._written + lengths.cumsum()).astype("<i8").tobytes())
        self._written += len(ids)


@contextmanager
def write_sentences(folder: Path, name: str, vocabulary: Vocabulary) -> Iterator[SentenceWriter]:
    with (folder / f"{name}.ids").open("wb") as ids, (folder / f"{name}.starts").open("wb") as at:
        yield SentenceWriter(ids, at, vocabulary)


class Corpus:
    """`train.target` holds the target side of the training pairs, then the monolingual text."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        path = folder / SUMMARY_FILE
        if not path.is_file():
            raise Error(f"{folder} is not a prepared corpus: it has no {SUMMARY_FILE}")
        try:
            summary = json.loads(path.read_bytes())
            check_format(summary["format"], FORMAT, path)
        except (ValueError, KeyError, TypeError):
            raise Error(f"{path} is damaged: remove {folder} and prepare again") from None
        self.summary = Summary.parse(summary, path)
        _, tensors = tensor_file.read(folder / VOCABULARY_FILE, "vocabularies")
        self._vocabularies = dict(
            zip(("source", "target"), unpack_vocabularies(tensors), strict=True)
        )

    @property
    def has_source(self) -> bool:
        return self._vocabularies["source"] is not None

    def vocabulary(self, side: str) -> Vocabulary:
        if (vocabulary := self._vocabularies[side]) is None:
            raise Error("a translation model needs parallel text: give --source and --target")
        return vocabulary

    def verify(self) -> None:
        for split, side in itertools.product(("train", "valid"), ("source", "target")):
            vocabulary = self._vocabularies[side]
            if vocabulary and not _is_sound(self.sentences(split, side), len(vocabulary)):
                raise self._damaged(f"{split}.{side}")

    def _damaged(self, name: str) -> Error:
        return Error(f"{self.folder} is damaged ({name}): remove it and prepare again")

    def sentences(self, split: str, side: str) -> Ragged:
        name, vocabulary = f"{split}.{side}", self.vocabulary(side)
        try:
            starts = np.memmap(self.folder / f"{name}.starts", "<i8", "r")
            ids = np.memmap(self.folder / f"{name}.ids", _id_type(vocabulary), "r")
            if len(ids) != starts[-1]:
                raise ValueError
        except (ValueError, FileNotFoundError):
            raise self._damaged(name) from None
        return Ragged(ids, starts)


def _is_sound(sentences: Ragged, vocabulary_size: int) -> bool:
    """Each sentence has ids of the vocabulary, and one EOS, at its end."""
    for first in range(0, len(sentences), 1 << 18):
        starts = np.asarray(sentences.starts[first : first + (1 << 18) + 1])
        ids = np.asarray(sentences.values[max(0, starts[0]) : starts[-1]])
        ends = np.flatnonzero(ids == EOS) + starts[0] + 1
        if not np.array_equal(ends, starts[1:]) or ids.max() >= vocabulary_size:
            return False
    return True


def _id_type(vocabulary: Vocabulary) -> str:
    return "<u2" if len(vocabulary) <= 1 << 16 else "<u4"
