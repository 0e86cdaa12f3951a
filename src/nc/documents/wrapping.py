"""Line breaks inside a sentence: taken out for the model, and put back at about the same places."""

import bisect
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import regex

from nc.protection.spelling import UNSPACED
from nc.text.segment import Item, Piece, Tag

_ITEM = "\0"
# A line starts with a letter or an item, since a digit or a sign there may be syntax.
_GAP = regex.compile(rf"(?<=[^ ]) (?=[\p{{L}}{_ITEM}])|(?<=[{UNSPACED}，、。])(?=[{UNSPACED}])")
_UNSPACED = regex.compile(f"[{UNSPACED}，、。]")


@dataclass(frozen=True)
class Wrap(Item):
    """A line break that is only a space to its sentence, with what opens the next line."""

    # If it stays even when the words run out: what then follows it, so that no subtitle is empty.
    filler: str | None = None


def goes_on(before: str, after: str) -> bool:
    """Whether a sentence plainly goes on from one line to the next."""
    if not ((before[-1:].isalnum() or before[-1:] == ",") and after[:1].isalpha()):
        return False
    is_open = before.split()[-1].islower() and before[-1] != "," and " " in before
    return (after[0].islower() and " " in before) or (is_open and after[-1] in ".?!")


def with_wraps(pieces: Sequence[Piece], is_line_break: Callable[[Tag], bool]) -> list[Piece]:
    """With a wrap in the place of each hard line break that is inside a sentence."""
    found = list(pieces)
    for i, piece in enumerate(pieces):
        if isinstance(piece, Tag) and is_line_break(piece):
            before, after = _line(pieces[max(0, i - 8) : i][::-1]), _line(pieces[i + 1 : i + 9])
            if (
                goes_on("".join(before[::-1]).strip(), "".join(after).strip())
                and after[0][:2] != "  "
            ):
                found[i] = Wrap(piece.code, filler="")
    return found


def _line(pieces: Sequence[Piece]) -> list[str]:
    own = itertools.takewhile(
        lambda one: not (isinstance(one, Tag) and one.role == "break"), pieces
    )
    return [one for one in own if isinstance(one, str)]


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
        if spare := next((one for one in wraps[::-1] if one[0].filler is None), None):
            wraps.remove(spare)
    found: list[Piece] = []
    position = first = 0
    for number, (wrap, place) in enumerate(wraps):
        if first == len(gaps):  # the words have run out
            found += [*units[position:], wrap, wrap.filler or ""]
            position = len(units)
            continue
        goal, last = place * len(text) / length, max(first, len(gaps) - len(wraps) + number)
        after = bisect.bisect(gaps, goal, first, last)
        first = min((max(first, after - 1), after), key=lambda i: abs(gaps[i] - goal))
        found += [*units[position : gaps[first]], wrap]
        position, first = gaps[first] + (text[gaps[first]] == " "), first + 1
    return [*found, *units[position:]]
