"""From raw text to a prepared corpus, in two streaming passes: sample, then encode."""

import hashlib
import logging
import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from pydantic import Field
from tqdm import tqdm

from nc import limits, tensor_file
from nc.errors import Error
from nc.files import new_folder
from nc.schema import Schema
from nc.text.corpus import (
    SUMMARY_FILE,
    VOCABULARY_FILE,
    Corpus,
    SentenceWriter,
    Summary,
    write_sentences,
)
from nc.text.lines import chunks, clean
from nc.text.sources import Reader
from nc.text.splitting import UsualLength, sentences_of
from nc.text.vocabulary import Vocabulary, pack_vocabularies

log = logging.getLogger(__name__)

Row = tuple[str, ...]  # a clean source and target, or a target alone
Vocabularies = tuple[Vocabulary | None, Vocabulary]


class Preparation(Schema):
    vocabulary: int | None = Field(None, ge=300)  # pieces a language; by default to suit the corpus
    sample: int = Field(500_000, ge=1)  # lines of each kind that vocabularies are learned from
    max_tokens: int = Field(250, ge=2, le=limits.SEQUENCE_TOKENS)
    max_ratio: float = Field(3.0, ge=1)  # of the two sides' lengths, give or take five tokens


class Preparer:
    def __init__(
        self, reader: Reader, settings: Preparation, vocabularies: Vocabularies | None = None
    ) -> None:
        """`vocabularies` are those of a model to be adapted. By default they are learned."""
        data = reader.data
        if not data.train and not data.mono:
            raise Error("no training text: give --source and --target, --tsv, --dataset or --data")
        if not data.valid:
            raise Error("no validation text: give --valid-source and --valid-target")
        self._reader, self._settings, self._given = reader, settings, vocabularies
        self._train, self._valid = data.train, data.valid
        given = [vocabulary.fingerprint for vocabulary in vocabularies or () if vocabulary]
        identity = repr((reader.fingerprint(), settings.model_dump(), given))
        self.fingerprint = hashlib.sha256(identity.encode()).hexdigest()[:16]
        self._dropped: dict[str, Counter[str]] = {}

    def prepare(self, folder: Path) -> Corpus:
        """Write the corpus, unless `folder` holds this very one."""
        if (folder / SUMMARY_FILE).exists():
            corpus = Corpus(folder)
            if corpus.summary.fingerprint == self.fingerprint:
                return corpus
        with new_folder(folder) as draft:
            summary = self._write(draft)
            (draft / SUMMARY_FILE).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        return Corpus(folder)

    def _write(self, folder: Path) -> Summary:
        pairs, pair_count = _sample(self._rows("train"), self._settings.sample)
        source, target = self._given or self._learn_vocabularies(pairs, pair_count)
        source = source if self._train else None
        tensor_file.write(
            folder / VOCABULARY_FILE, "vocabularies", {}, pack_vocabularies(source, target)
        )
        sides = {"source": source, "target": target} if source else {"target": target}
        kept = {}
        for split in ("train", "valid"):
            with ExitStack() as files:
                writers = [
                    (side, files.enter_context(write_sentences(folder, f"{split}.{name}", side)))
                    for name, side in sides.items()
                ]
                if self._train or split == "valid":
                    kept[split] = self._encode(split, writers)
                if self._reader.data.mono and split == "train":
                    kept["mono"] = self._encode("mono", writers[-1:])
        summary = Summary(
            fingerprint=self.fingerprint,
            source_language=self._reader.data.source_language,
            target_language=self._reader.data.target_language,
            usual=self._usual_length([row[0] for row in pairs[:50_000]], source),
            kept=kept,
            dropped={split: dict(self._dropped[split]) for split in kept},
        )
        if not kept["valid"] or not kept.get("train", kept.get("mono")):
            raise Error("no usable text is left: " + summary.report().replace("\n", "; "))
        return summary

    def _learn_vocabularies(self, pairs: list[Row], pair_count: int) -> Vocabularies:
        mono, mono_count = _sample(self._rows("mono"), self._settings.sample)
        if not (pairs if self._train else mono):
            raise Error("the training text has no usable line: all are empty or too long")
        # Each piece should be seen often enough to be learned: 4,000 for 30,000 pairs.
        suited = 1000 * round(math.sqrt((pair_count or mono_count) / 1800))
        characters = len({character for row in pairs[:20_000] for character in "".join(row)})
        size = self._settings.vocabulary or min(max(suited, 1000, 2 * characters), 32_000)
        log.info("learning vocabularies of up to %d pieces", size)
        source = Vocabulary.train([row[0] for row in pairs], size) if pairs else None
        return source, Vocabulary.train([row[-1] for row in pairs + mono], size)

    def _rows(self, split: str) -> Iterator[Row]:
        """The clean rows of `train`, `valid` or `mono` that are worth encoding."""
        held_out = self._held_out() if split == "mono" else set()
        dropped = self._dropped[split] = Counter()
        longest = 30 * self._settings.max_tokens  # characters; spares encoding a huge line
        for raw in tqdm(self._raw(split), split, unit=" lines", leave=False, disable=None):
            row = tuple([clean(text) for text in raw if text is not None and len(text) <= longest])
            if len(row) < len(raw):
                dropped["too long"] += 1
            elif not all(row):
                dropped["empty"] += 1
            elif row[-1] in held_out:
                dropped["in a valid or test set"] += 1
            else:
                yield row

    def _raw(self, split: str) -> Iterable[Sequence[str | None]]:
        reader = self._reader
        if split == "mono":
            return ((line,) for name in reader.data.mono for line in reader.lines(name))
        if split == "train":
            return reader.pairs(self._train, "train") if self._train else ()
        if self._train:
            return reader.pairs(self._valid, "validation")
        if self._valid.target:
            return ((line,) for line in reader.lines(self._valid.target))
        return (pair[1:] for pair in reader.pairs(self._valid, "validation"))

    def _held_out(self) -> set[str]:
        tests = (line for name in self._reader.data.held_out for line in self._reader.lines(name))
        return {clean(line or "") for line in (*tests, *(row[-1] for row in self._raw("valid")))}

    def _encode(self, split: str, writers: Sequence[tuple[Vocabulary, SentenceWriter]]) -> int:
        kept = 0
        for rows in chunks(self._rows(split), 20_000):
            sides = [
                vocabulary.encode(texts, threads=-1)
                for (vocabulary, _), texts in zip(writers, zip(*rows, strict=True), strict=True)
            ]
            lengths = np.array([list(map(len, side)) for side in sides])
            too_long = lengths.max(0) > self._settings.max_tokens
            unequal = ~too_long & (lengths.max(0) > self._settings.max_ratio * lengths.min(0) + 5)
            self._dropped[split] += Counter(
                {"too long": int(too_long.sum()), "too unequal in length": int(unequal.sum())}
            )
            usable = np.flatnonzero(~too_long & ~unequal).tolist()
            for (_, writer), side in zip(writers, sides, strict=True):
                writer.add([side[i] for i in usable])
            kept += len(usable)
        return kept

    def _usual_length(self, sources: list[str], vocabulary: Vocabulary | None) -> UsualLength:
        if vocabulary is None:
            return UsualLength()
        language = self._reader.data.source_language
        tokens = np.quantile(list(map(len, vocabulary.encode(sources))), 0.999, method="higher")
        sentences = np.quantile([len(sentences_of(text, language)) for text in sources], 0.9)
        longest = min(self._settings.max_tokens, limits.PART_TOKENS)
        return UsualLength(tokens=min(int(tokens), longest), sentences=max(1, int(sentences)))


def _sample(rows: Iterable[Row], size: int) -> tuple[list[Row], int]:
    """A seeded uniform sample in random order, and how many rows there were."""
    generator = random.Random(0)
    sample: list[Row] = []
    seen = 0
    for seen, row in enumerate(rows, 1):
        if seen <= size:
            sample.append(row)
        elif (slot := int(generator.random() * seen)) < size:
            sample[slot] = row
    generator.shuffle(sample)
    return sample, seen
