"""What every reader of a format hands to the decoder: text with typed inline items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Role = Literal["opening", "closing", "alone", "break"]


@dataclass(frozen=True)
class Item:
    """Something in a segment that is no text. It comes out once, as it went in."""

    code: str  # as its format writes it

    def __str__(self) -> str:
        return self.code


@dataclass(frozen=True)
class Tag(Item):
    """An item that the model doesn't read. The text on each side of a `break` stands alone."""

    role: Role = "alone"
    name: str = ""  # the same in an opening and its closing


@dataclass(frozen=True)
class Verbatim(Item):
    """An item that takes a word's place in its sentence, such as inline code."""

    word: str = ""  # what it stands for, if that is "&" or a number with the right plural form


Piece = str | Item


class Segment(NamedTuple):
    """A line, a paragraph or a message. Its translation is pieces too."""

    pieces: Sequence[Piece]
    escape: Callable[[str], str] = str  # for the translation's text
    has_context: bool = False  # whether it is part of a text, so that a lone number is the source's

    def __str__(self) -> str:
        return "".join(map(str, self.pieces))
