"""Mistakes in a corpus, caught before any time is spent on it."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nc.corpus.sources import RawPair, Reader
from nc.errors import Error
from nc.text.lines import chunks, clean

_WINDOW = 200  # lines whose lengths are compared together
_SHIFTS = (1, -1, 2, -2, 3, -3)
_SAMPLE = 2000  # lines that show what a side's language looks like
_COMMON = 3  # a line that occurs this often is an everyday phrase, and no leak
_OWN_WORDS = 6  # a pair this long does not recur by chance


class HeldOut(NamedTuple):
    """What training has to leave out, since validation or a test set has it."""

    pairs: frozenset[tuple[str, ...]] = frozenset()
    mono: frozenset[tuple[str, ...]] = frozenset()


def check(reader: Reader) -> HeldOut:
    data = reader.data
    assert data.valid
    if data.valid.target and not data.valid.source:
        valid = [("", clean(line or "")) for line in reader.lines(data.valid.target)]
    else:
        rows = list(reader.pairs(data.valid, "validation"))
        _check_pairs(rows, "validation")
        valid = [(clean(source or ""), clean(target or "")) for source, target in rows]
    sources, targets = (_profile(row[side] for row in valid) for side in (0, 1))

    leaked: set[tuple[str, ...]] = set()
    if data.train:
        wanted, found = set(valid), set()
        sample: list[RawPair] = []
        for number, window in enumerate(chunks(reader.pairs(data.train, "train"), _WINDOW)):
            _check_pairs(window, "training", number * _WINDOW)
            found |= wanted.intersection((clean(s or ""), clean(t or "")) for s, t in window)
            sample += window if len(sample) < _SAMPLE else []
        own = [_profile(row[side] for row in sample) for side in (0, 1)]
        if _is_nearer(own[0], targets, sources) and _is_nearer(own[1], sources, targets):
            raise Error("the sides of the validation text and of the training text are swapped")
        is_inside = 2 * len(found) > len(wanted)
        leaked = {row for row in found if is_inside or len(row[0].split()) >= _OWN_WORDS}

    tests = (clean(line or "") for name in data.held_out for line in reader.lines(name))
    held_out = {*tests, *(target for _, target in valid)}
    counts: Counter[str] = Counter()
    for name in data.mono:
        if _is_nearer(_profile(reader.lines(name)), sources, targets):
            raise Error(
                f"{name} is in the language of the validation source: monolingual text has to be "
                "in the target language, unless the validation sides are swapped"
            )
        counts.update(filter(held_out.__contains__, (clean(x or "") for x in reader.lines(name))))
    rare = ((line,) for line, count in counts.items() if count < _COMMON)
    return HeldOut(frozenset(leaked), frozenset(rare))


def _check_pairs(rows: Sequence[RawPair], split: str, before: int = 0) -> None:
    pairs = [(source or "", target or "") for source, target in rows]
    # Later on, a stretch of copies is dirt. At the start it is the wrong file.
    if not before and sum(source == target != "" for source, target in pairs) > 0.9 * len(pairs):
        raise Error(f"the two sides of the {split} text are the same: is one file given twice?")
    if len(pairs) < 20:
        return
    sources, targets = np.log1p([[len(text) for text in pair] for pair in pairs]).T

    def agreement(shift: int) -> float:
        a, b = sources[3:-3] - sources[3:-3].mean(), np.roll(targets, -shift)[3:-3]
        return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b - b.mean()) + 1e-9))

    shift = max(_SHIFTS, key=agreement)
    if agreement(shift) > max(0.75 if len(pairs) < _WINDOW else 0.5, agreement(0) + 0.4):
        raise Error(
            f"the {split} text is out of step by line {before + len(pairs):,}: by their lengths, "
            f"targets are {abs(shift)} {'after' if shift > 0 else 'before'} their sources"
        )


def _profile(lines: Iterable[str | None]) -> Counter[str]:
    """The counts of three letters in a row."""
    text = " ".join(line[:200] for line in itertools.islice(lines, _SAMPLE) if line).lower()
    return Counter(text[i : i + 3] for i in range(len(text) - 2))


def _is_nearer(text: Counter[str], wrong: Counter[str], right: Counter[str]) -> bool:
    def shared(other: Counter[str]) -> float:
        own, theirs = max(text.total(), 1), max(other.total(), 1)
        return sum(min(count / own, other[key] / theirs) for key, count in text.items())

    return shared(wrong) > shared(right) + 0.05
