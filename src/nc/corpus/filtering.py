"""Which rows of a corpus are kept, and their token ids."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import Field

from nc import limits
from nc.storage.schema import Schema
from nc.text.lines import clean
from nc.text.vocabulary import Vocabulary

RawRow = Sequence[
    str | None
]  # with None for a line over the length limit. Empty if it is misaligned
Row = tuple[str, ...]  # a clean source and target, or a target alone


class Preparation(Schema):
    vocabulary: int | None = Field(None, ge=300)  # pieces a language; by default to suit the corpus
    sample: int = Field(500_000, ge=1)  # lines of each kind that vocabularies are learned from
    max_tokens: int = Field(250, ge=2, le=limits.SEQUENCE_TOKENS)
    max_ratio: float = Field(3.0, ge=1)  # of the two sides' lengths, give or take five tokens


class Encoded(NamedTuple):
    sides: list[tuple[np.ndarray, np.ndarray]]  # ids end to end, and each sentence's length
    dropped: Counter[str]


@dataclass(frozen=True)
class RowFilter:
    settings: Preparation
    held_out: frozenset[Row] = frozenset()

    def cleaned(self, rows: Iterable[RawRow]) -> tuple[list[Row], Counter[str]]:
        """The rows that are worth encoding, and why the others are not."""
        kept: list[Row] = []
        dropped: Counter[str] = Counter()
        longest = 30 * self.settings.max_tokens  # characters; spares encoding a huge line
        for raw in rows:
            row = tuple([clean(text) for text in raw if text is not None and len(text) <= longest])
            if not raw:
                dropped["out of step"] += 1
            elif len(row) < len(raw):
                dropped["too long"] += 1
            elif not all(row):
                dropped["empty"] += 1
            elif row in self.held_out:
                dropped["in a valid or test set"] += 1
            else:
                kept.append(row)
        return kept, dropped

    def encoded(self, vocabularies: Sequence[Vocabulary], raw: Iterable[RawRow]) -> Encoded:
        """With one vocabulary, only the target side is encoded."""
        rows, dropped = self.cleaned(raw)
        sides = [
            vocabulary.encode([row[side] for row in rows])
            for side, vocabulary in enumerate(vocabularies, -len(vocabularies))
        ]
        lengths = np.array([list(map(len, side)) for side in sides], dtype=np.int64)
        too_long = lengths.max(0) > self.settings.max_tokens
        unequal = ~too_long & (lengths.max(0) > self.settings.max_ratio * lengths.min(0) + 5)
        counts = {"too long": int(too_long.sum()), "too unequal in length": int(unequal.sum())}
        usable = ~too_long & ~unequal
        flat = (itertools.chain.from_iterable(itertools.compress(side, usable)) for side in sides)
        ids = [np.fromiter(side, np.uint32) for side in flat]
        return Encoded(list(zip(ids, lengths[:, usable], strict=True)), dropped + Counter(counts))
