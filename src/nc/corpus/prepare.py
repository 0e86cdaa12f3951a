"""From raw text to a prepared corpus, in two streaming passes: sample, then encode."""

import logging
import math
import random
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nc import limits
from nc.corpus.checks import HeldOut, check
from nc.corpus.filtering import Preparation, RawRow, Row, RowFilter
from nc.corpus.prepared import (
    SUMMARY_FILE,
    VOCABULARY_FILE,
    Corpus,
    SentenceWriter,
    Summary,
    write_sentences,
)
from nc.corpus.processes import map_on_all_cores
from nc.corpus.sources import Reader
from nc.errors import Error
from nc.storage import tensor_file
from nc.storage.files import digest, new_folder
from nc.text.languages import Language
from nc.text.lines import chunks
from nc.text.splitting import UsualLength, sentences_of
from nc.text.vocabulary import Vocabulary, pack_vocabularies

log = logging.getLogger(__name__)

Vocabularies = tuple[Vocabulary | None, Vocabulary]


class Preparer:
    def __init__(
        self,
        reader: Reader,
        settings: Preparation,
        vocabularies: Vocabularies | None = None,
        held_out: HeldOut | None = None,
    ) -> None:
        """`vocabularies` are those of a model to be adapted. By default they are learned.

        `held_out` is for text of our own making, which needs no checks.
        """
        data = reader.data
        if not data.train and not data.mono:
            raise Error(
                "no training text: give --source and --target, --pairs, --dataset or --data"
            )
        if not data.valid:
            raise Error("no validation text: give --valid-source and --valid-target")
        self.reader, self.settings, self._given = reader, settings, vocabularies
        self._train, self._valid = data.train, data.valid
        given = [vocabulary.fingerprint for vocabulary in vocabularies or () if vocabulary]
        self.fingerprint = digest((reader.fingerprint(), settings.model_dump(), given))
        self._held_out = held_out
        self._dropped: dict[str, Counter[str]] = {}

    def prepare(self, folder: Path) -> Corpus:
        """Write the corpus, unless `folder` holds this very one."""
        if (folder / SUMMARY_FILE).exists():
            try:
                if (corpus := Corpus(folder)).summary.fingerprint == self.fingerprint:
                    corpus.verify()
                    return corpus
            except Error as error:
                is_this_one = self.fingerprint in folder.name + (folder / SUMMARY_FILE).read_text(
                    "utf-8", "replace"
                )
                if not is_this_one:
                    raise
                log.warning("%s", str(error).partition(": remove")[0] + ", so it is prepared again")
                shutil.rmtree(folder)
        with new_folder(folder) as draft:
            summary = self._write(draft)
            (draft / SUMMARY_FILE).write_text(summary.model_dump_json(indent=2), encoding="utf-8")
        return Corpus(folder)

    def rows(self, split: str) -> Iterator[Row]:
        """The clean text of `train`, `mono` or `valid`. The last has both its sides."""
        raw = self.reader.pairs(self._valid, "validation") if split == "valid" else self._raw(split)
        for chunk in chunks(raw, 10_000):
            yield from self._filter(split).cleaned(chunk)[0]

    def _write(self, folder: Path) -> Summary:
        pairs, pair_count = self._sample("train")
        source, target = self._given or self._learn_vocabularies(pairs, pair_count)
        source = source if self._train else None  # adapting a translator needs pairs
        tensor_file.write(
            folder / VOCABULARY_FILE, "vocabularies", {}, pack_vocabularies(source, target)
        )
        sides = {"source": source, "target": target} if source else {"target": target}
        kept = {}
        for split in ("train", "valid"):
            with ExitStack() as files:
                writers = [
                    files.enter_context(write_sentences(folder, f"{split}.{name}", side))
                    for name, side in sides.items()
                ]
                if self._train or split == "valid":
                    kept[split] = self._encode(split, writers)
                if self.reader.data.mono and split == "train":
                    kept["mono"] = self._encode("mono", writers[-1:])
        summary = Summary(
            fingerprint=self.fingerprint,
            source_language=self.reader.data.source_language,
            target_language=self.reader.data.target_language,
            usual=self._usual_length([row[0] for row in pairs[:50_000]], source),
            kept=kept,
            dropped={split: dict(self._dropped[split]) for split in kept},
        )
        if not kept["valid"] or not kept.get("train", kept.get("mono")):
            raise Error("no usable text is left: " + summary.report().replace("\n", "; "))
        return summary

    def _learn_vocabularies(self, pairs: list[Row], pair_count: int) -> Vocabularies:
        mono, mono_count = self._sample("mono")
        if not (pairs if self._train else mono):
            raise Error("the training text has no usable line: all are empty or too long")
        # Each piece should be seen often enough to be learned: 4,000 for 30,000 pairs.
        suited = 1000 * round(math.sqrt((pair_count or mono_count) / 1800))
        characters = len({character for row in pairs[:20_000] for character in "".join(row)})
        size = self.settings.vocabulary or min(max(suited, 1000, 2 * characters), 32_000)
        source = Vocabulary.train([row[0] for row in pairs], size) if pairs else None
        return source, Vocabulary.train([row[-1] for row in pairs + mono], size)

    def _sample(self, split: str) -> tuple[list[Row], int]:
        """A seeded uniform sample of clean rows in random order, and how many rows there are."""
        generator, size = random.Random(0), self.settings.sample
        sample: list[RawRow] = []
        seen = 0
        for seen, row in enumerate(self._with_progress(split, "sampling"), 1):
            if seen <= size:
                sample.append(row)
            elif (slot := int(generator.random() * seen)) < size:
                sample[slot] = row
        generator.shuffle(sample)
        return self._filter(split).cleaned(sample)[0], seen

    def _with_progress(self, split: str, job: str) -> Iterable[RawRow]:
        return tqdm(self._raw(split), f"{job} {split}", unit=" lines", leave=False, disable=None)

    def _raw(self, split: str) -> Iterable[RawRow]:
        reader = self.reader
        if split == "mono":
            return ((line,) for name in reader.data.mono for line in reader.lines(name))
        if split == "train":
            left_out = {row for stretch in self._checked().out_of_step for row in stretch}
            rows = reader.pairs(self._train, "train") if self._train else ()
            return (
                (() if i in left_out else row for i, row in enumerate(rows)) if left_out else rows
            )
        if self._train:
            return reader.pairs(self._valid, "validation")
        if self._valid.target:
            return ((line,) for line in reader.lines(self._valid.target))
        return (pair[1:] for pair in reader.pairs(self._valid, "validation"))

    def _checked(self) -> HeldOut:
        self._held_out = self._held_out or check(self.reader)
        return self._held_out

    def _filter(self, split: str) -> RowFilter:
        held_out = {"train": self._checked().pairs, "mono": self._checked().mono}
        return RowFilter(self.settings, held_out.get(split, frozenset()))

    def _encode(self, split: str, writers: Sequence[SentenceWriter]) -> int:
        encode = partial(self._filter(split).encoded, [writer.vocabulary for writer in writers])
        kept, self._dropped[split] = 0, Counter()
        for encoded in map_on_all_cores(
            encode, chunks(self._with_progress(split, "encoding"), 10_000)
        ):
            for writer, (ids, lengths) in zip(writers, encoded.sides, strict=True):
                writer.add(ids, lengths)
            kept += len(lengths)
            self._dropped[split] += encoded.dropped
        return kept

    def _usual_length(self, sources: list[str], vocabulary: Vocabulary | None) -> UsualLength:
        if vocabulary is None:
            return UsualLength()
        language = Language.named(self.reader.data.source_language)
        tokens = np.quantile(list(map(len, vocabulary.encode(sources))), 0.999, method="higher")
        sentences = np.quantile([len(sentences_of(text, language)) for text in sources], 0.9)
        longest = min(self.settings.max_tokens, limits.PART_TOKENS)
        return UsualLength(tokens=min(int(tokens), longest), sentences=max(1, int(sentences)))
