"""Line breaks inside a sentence: taken out for the model, and put back at about the same places."""

import bisect
from collections.abc import Sequence
from dataclasses import dataclass

import regex

from nc.protection.spelling import UNSPACED
from nc.text.segment import Item, Piece

_ITEM = "\0"
# A line starts with a letter or an item, since a digit or a sign there may be syntax.
_GAP = regex.compile(rf"(?<=[^ ]) (?=[\p{{L}}{_ITEM}])|(?<=[{UNSPACED}，、。])(?=[{UNSPACED}])")
_UNSPACED = regex.compile(f"[{UNSPACED}，、。]")


@dataclass(frozen=True)
class Wrap(Item):
    """A line break that is only a space to its sentence, with what opens the next line."""

    is_needed: bool = False  # as the start of another subtitle is


def unwrapped(pieces: Sequence[Piece]) -> list[Piece]:
    found: list[Piece] = []
    for piece in pieces:
        if isinstance(piece, Wrap):
            piece = "" if found and _UNSPACED.match(str(found[-1])[-1:]) else " "
        found.append(piece)
    return found


def rewrapped(translation: Sequence[Piece], source: Sequence[Piece]) -> Sequence[Piece]:
    """The translation, with each of the source's wraps at a space that is as far into it."""
    wraps, length = [], 0
    for piece in source:
        wraps += [(piece, length)] if isinstance(piece, Wrap) else []
        length += len(piece) if isinstance(piece, str) else 1
    if not wraps:
        return translation
    units = [unit for one in translation for unit in (one if isinstance(one, str) else [one])]
    text = "".join(one if isinstance(one, str) else _ITEM for one in units)
    gaps = [gap.start() for gap in _GAP.finditer(text)]
    for _ in range(len(wraps) - len(gaps)):
        if spare := next((one for one in wraps[::-1] if not one[0].is_needed), None):
            wraps.remove(spare)
    found: list[Piece] = []
    position = first = 0
    for number, (wrap, place) in enumerate(wraps):
        if first == len(gaps):  # the words have run out, and a subtitle can't be empty
            found += [*units[position:], wrap, "…"]
            position = len(units)
            continue
        goal, last = place * len(text) / length, max(first, len(gaps) - len(wraps) + number)
        after = bisect.bisect(gaps, goal, first, last)
        first = min((max(first, after - 1), after), key=lambda i: abs(gaps[i] - goal))
        found += [*units[position : gaps[first]], wrap]
        position, first = gaps[first] + (text[gaps[first]] == " "), first + 1
    return [*found, *units[position:]]
