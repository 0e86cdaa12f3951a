"""Giving text in all caps or in lower case the spelling that a model was trained on."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import regex

from nc.protection.layout import Slot
from nc.protection.skeleton import SPANS, Skeleton, Span
from nc.protection.spelling import LETTERS, Spelling
from nc.text.segment import Tag

ALL_CAPS = "all caps"  # the name of the tags around such a word
_ACRONYM_LETTERS = 4  # at most
_MOST_DOUBTS = 8  # about the capitals of one part
_GAP = "0"  # in place of a span. No other text of a part has a digit, since each is in a span
_TWO_CAPITALS = regex.compile(r"\p{Lu}{2}")
_FIRST_LETTER = regex.compile(rf"^[^\w{SPANS}]*\K\p{{Ll}}")

# Whether each other spelling of each text is likelier than the text.
IsLikelier = Callable[[Sequence[str], Sequence[Sequence[str]]], list[list[bool]]]


class Truecased(NamedTuple):
    text: str
    is_guessed: bool = False  # whether the text showed nothing of its ordinary capitals
    is_all_caps: bool = False


def truecased(text: str, skeleton: Skeleton, spelling: Spelling) -> Truecased:
    def opened(text: str) -> str:
        return (
            _FIRST_LETTER.sub(lambda one: one[0].upper(), text) if spelling.has_capitals else text
        )

    def is_emphatic(word: str) -> bool:
        if len(word) < 2 or not _is_upper(word) or spelling.is_word(word):
            return False
        is_common = spelling.is_word(word.lower())
        is_common |= spelling.is_word(word.title()) and (len(word) > 3 or _is_upper(text))
        return len(word) > _ACRONYM_LETTERS or (is_common and (len(word) > 2 or _is_upper(text)))

    def marked(word: regex.Match) -> str:
        if not is_emphatic(word[0]):
            return word[0]
        if not spelling.is_pronounceable(word[0]):
            return skeleton.add(Span("name", word[0], word[0], is_legible=True))
        opening, closing = (
            skeleton.add(Tag("", role, ALL_CAPS)) for role in ("opening", "closing")
        )
        skeleton.pair(len(skeleton.tags) - 2)
        ordinary = spelling.ordinary(word[0])
        return opening + (ordinary if word.start() else opened(ordinary)) + closing

    def ordinary() -> str:
        return opened(LETTERS.sub(lambda word: spelling.ordinary(word[0]), text))

    if text.islower() and spelling.has_capitals:
        return Truecased(ordinary(), is_guessed=True)
    if not _TWO_CAPITALS.search(text):
        return Truecased(text)
    first, *others = LETTERS.findall(text)
    if _is_upper(text) and (others or is_emphatic(first)):
        return Truecased(ordinary(), spelling.has_capitals, is_all_caps=True)
    return Truecased(LETTERS.sub(marked, text))


def settle_capitals(slots: Sequence[Slot], spelling: Spelling, ask: IsLikelier) -> None:
    """Try each word that the vocabulary would have in either case in the other one."""
    doubts = {}
    for text in (_GAP.join(slot.part.texts) for slot in slots):
        words = list(LETTERS.finditer(text))[1:]
        doubts[text] = [w.start() for w in words if spelling.is_either_case(w[0])][:_MOST_DOUBTS]
    rivals = [[_swapped(text, [place]) for place in own] for text, own in doubts.items()]
    wins = dict(zip(doubts, ask(list(doubts), rivals), strict=True)) if any(rivals) else {}
    for slot in slots if wins else ():
        text = _GAP.join(slot.part.texts)
        text = _swapped(text, list(itertools.compress(doubts[text], wins[text])))
        slot.part = slot.part._replace(texts=tuple(text.split(_GAP)))


def _swapped(text: str, places: list[int]) -> str:
    return "".join(c.swapcase() if i in places else c for i, c in enumerate(text))


def _is_upper(text: str) -> bool:
    return text.replace("ß", "").isupper()  # people leave this one as it is
