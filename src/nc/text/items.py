"""What a line holds beside ordinary words."""

from typing import Literal, NamedTuple

Kind = Literal["number", "ordinal", "name", "term"]  # what it is to its sentence


class Span(NamedTuple):
    """Takes part in its sentence, and comes out as `target`."""

    kind: Kind
    source: str
    target: str
    is_legible: bool = False  # whether a model might get it right unaided


class Mark(NamedTuple):
    """Is no part of its sentence: a tag, an emoji, or a sign that the model never saw.

    A `block` ends the sentence before it.
    """

    text: str
    role: Literal["opening", "closing", "alone", "block"] = "alone"
    name: str = ""  # the same in an opening and its closing


# A stretch of a line, and what it is. A string is the plain text that it stands for.
Found = tuple[int, int, Span | Mark | str]
