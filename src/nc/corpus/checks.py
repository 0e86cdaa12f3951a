"""Mistakes in a corpus, caught before any time is spent on it."""

import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nc.corpus.sources import RawPair, Reader
from nc.errors import Error
from nc.text.languages import Language, likely_languages
from nc.text.lines import chunks, clean

log = logging.getLogger(__name__)

_MOST_LEFT_OUT = 0.25  # of the lines. More are worth putting right
_MARGIN = 5  # lines around a stretch, whose edges lengths can't tell exactly
_WINDOW = 200  # lines whose lengths are compared together
_SHIFTS = (1, -1, 2, -2, 3, -3)
_SAMPLE = 2000  # lines that show what a side's language looks like
_COMMON = 3  # a line that occurs this often is an everyday phrase, and no leak
_OWN_WORDS = 6  # a pair this long does not recur by chance


class HeldOut(NamedTuple):
    """What training has to leave out: rows of a valid or test set, and misaligned ones."""

    pairs: frozenset[tuple[str, ...]] = frozenset()
    mono: frozenset[tuple[str, ...]] = frozenset()
    out_of_step: Sequence[range] = ()  # rows whose targets belong to other sources


def check(reader: Reader) -> HeldOut:
    data = reader.data
    assert data.valid
    if data.valid.target and not data.valid.source:
        valid = [("", clean(line or "")) for line in reader.lines(data.valid.target)]
    else:
        rows = list(reader.pairs(data.valid, "validation"))
        _check_sides(rows, "validation")
        for stretch, shift in _out_of_step(_lengths(rows)):
            raise _shifted("validation", stretch, shift)
        valid = [(clean(source or ""), clean(target or "")) for source, target in rows]
    sources, targets = (_profile(row[side] for row in valid) for side in (0, 1))

    leaked: set[tuple[str, ...]] = set()
    stretches: dict[range, int] = {}
    if data.train:
        wanted, found = set(valid), set()
        sample: list[RawPair] = []
        lengths = [_lengths([])]
        for window in chunks(reader.pairs(data.train, "train"), _WINDOW):
            if not sample:  # later on, a stretch of copies is dirt. Here it is the wrong file
                _check_sides(window, "training")
            lengths.append(_lengths(window))
            found |= wanted.intersection((clean(s or ""), clean(t or "")) for s, t in window)
            sample += window if len(sample) < _SAMPLE else []
        stretches = dict(_out_of_step(np.concatenate(lengths)))
        for stretch, shift in stretches.items():
            if sum(map(len, stretches)) > _MOST_LEFT_OUT * sum(map(len, lengths)):
                raise _shifted("training", stretch, shift)
            first, last = stretch.start + 1, stretch.stop
            log.warning(
                "lines %d to %d of the training text are out of step: left out", first, last
            )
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
    return HeldOut(frozenset(leaked), frozenset(rare), list(stretches))


def refuse_language(lines: Sequence[str], wanted: str, other: str, what: str) -> None:
    """For where there is no validation text to compare with."""
    right, wrong = (Language.named(name) for name in (wanted, other))
    if right.code != wrong.code and len(text := " ".join(lines[:_WINDOW])) > _WINDOW:
        ranking = likely_languages(text)
        if ranking[0][0] == wrong.code and right.code in dict(ranking):
            raise Error(f"{what} is in {wrong.name}, and has to be in {right.name}")


def _check_sides(rows: Sequence[RawPair], split: str) -> None:
    if sum(bool(source) and source == target for source, target in rows) > 0.9 * len(rows):
        raise Error(f"the two sides of the {split} text are the same: is one file given twice?")


def _lengths(rows: Sequence[RawPair]) -> np.ndarray:
    """[rows, 2], as logarithms."""
    lengths = [len(text or "") for row in rows for text in row]
    return np.log1p(lengths, dtype=np.float32).reshape(-1, 2)


def _out_of_step(lengths: np.ndarray) -> Iterator[tuple[range, int]]:
    """Each stretch whose targets fit their neighbours' sources better, and by how many lines."""
    starts = range(0, max(1, len(lengths) - _WINDOW // 2), _WINDOW // 4)
    shifts = ((start, _shift(lengths[start : start + _WINDOW])) for start in starts)
    for shift, run in itertools.groupby(shifts, lambda one: one[1]):
        if shift:
            own = [start for start, _ in run]
            first = max(0, own[0] - _WINDOW)
            sources, targets = lengths[first : own[-1] + 2 * _WINDOW].T
            sources = sources + (targets - sources).mean()
            gains = np.abs(sources - targets) - np.abs(sources - np.roll(targets, -shift))
            sums = np.append(0, gains.cumsum())
            end = int((sums - np.minimum.accumulate(sums)).argmax())
            start = first + int(sums[: end + 1].argmin())
            yield range(max(0, start - _MARGIN), min(len(lengths), first + end + _MARGIN)), shift


def _shift(lengths: np.ndarray) -> int:
    if len(lengths) < 20:
        return 0
    sources, targets = lengths.T

    def agreement(shift: int) -> float:
        a, b = sources[3:-3] - sources[3:-3].mean(), targets[3 + shift : len(targets) - 3 + shift]
        return float(a @ b / (np.linalg.norm(a) * np.linalg.norm(b - b.mean()) + 1e-9))

    if (least := max(0.75 if len(lengths) < _WINDOW else 0.5, agreement(0) + 0.4)) > 1:
        return 0
    return shift if agreement(shift := max(_SHIFTS, key=agreement)) > least else 0


def _shifted(split: str, stretch: range, shift: int) -> Error:
    return Error(
        f"the {split} text is out of step from about line {stretch.start + 1:,}: by their "
        f"lengths, targets are {abs(shift)} {'after' if shift > 0 else 'before'} their sources"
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
