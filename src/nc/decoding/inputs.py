"""What programs hand to a system, checked so that a mistake is named and never misread."""

import math
from collections.abc import Iterable, Mapping, Sized
from numbers import Real
from typing import Any, NamedTuple

from nc import limits
from nc.errors import Error
from nc.models.config import ROLES
from nc.text.segment import Segment


class Input(NamedTuple):
    """A line, with what its translation has to have."""

    text: str | Segment
    prefix: str = ""  # how it starts
    terms: Mapping[str, str] = {}  # as in a glossary, for this line alone

    @property
    def words(self) -> str:
        """Its text without a document's inline items."""
        pieces = [self.text] if isinstance(self.text, str) else self.text.pieces
        return "".join(one for one in pieces if isinstance(one, str))


class Candidate(NamedTuple):
    """A translation from elsewhere, with any scores that came with it."""

    text: str
    features: Mapping[str, float] = {}
    is_summed: bool = False  # whether its `score` is a sum that the engine has not normalised


def checked_lines(lines: Iterable[str], what: str) -> list[str]:
    return [_text(line, f"{what} {i}") for i, line in enumerate(_listed(lines, f"the {what}s"))]


def checked_inputs(lines: Iterable[str | Segment | Input]) -> list[Input]:
    given = (one if isinstance(one, Input) else Input(one) for one in _listed(lines, "the lines"))
    return [
        Input(
            text if isinstance(text, Segment) else _text(text, f"line {i}"),
            _text(prefix, f"the prefix of line {i}"),
            terms,
        )
        for i, (text, prefix, terms) in enumerate(given)
    ]


def checked_candidates(lists: Iterable[Iterable[str | Candidate]]) -> list[list[Candidate]]:
    checked: list[list[Candidate]] = []
    names = None
    for i, offered in enumerate(_listed(lists, "the candidates")):
        checked.append([])
        for j, one in enumerate(_listed(offered, f"the candidates for source {i}")):
            item = f"candidate {j} for source {i}"
            one = one if isinstance(one, Candidate) else Candidate(one)
            _text(one.text, item)
            own = checked_numbers(one.features, item).keys()
            names = own if names is None else names
            if odd := own ^ names:
                raise Error(f"{item} and the first one differ in the feature {min(odd)}")
            checked[-1].append(one)
        if len(checked[-1]) > limits.CANDIDATES:
            raise Error(f"source {i} has over {limits.CANDIDATES:,} candidates")
    return checked


def checked_numbers(features: Mapping[str, float], item: str) -> Mapping[str, float]:
    if not isinstance(features, Mapping):
        raise Error(f"{item}: features are a dict of names and numbers")
    for name, value in features.items():
        if name in (*ROLES, "lenpen"):
            raise Error(f"{item}: {name} is one of our own, and a file's is named file_{name}")
        if not (isinstance(name, str) and isinstance(value, Real) and math.isfinite(value)):
            raise Error(f"{item}: {name} must be a finite number, not {value!r}")
    return features


def check_paired(sources: Sized, others: Sized, what: str) -> None:
    if len(sources) != len(others):
        raise Error(f"there are {len(sources)} sources and {len(others)} {what}")


def _listed(items: Iterable[Any], what: str) -> list[Any]:
    if isinstance(items, str | bytes | Input | Candidate | Mapping) or not isinstance(
        items, Iterable
    ):
        found = "one string" if isinstance(items, str) else type(items).__name__
        raise Error(f"give {what} as a list, not {found}")
    return list(items)


def _text(text: object, item: str) -> str:
    if not isinstance(text, str):
        raise Error(f"{item} is {type(text).__name__}, and not a string")
    if len(text) > limits.LINE_CHARACTERS:
        raise Error(f"{item} is longer than the limit of {limits.LINE_CHARACTERS:,} characters")
    return str(text)
