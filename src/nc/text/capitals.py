"""Giving shouted and lower-case text the spelling that a model was trained on."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from nc.text.items import Mark, Span
from nc.text.skeleton import SPANS, Skeleton
from nc.text.spelling import LETTERS, Spelling

SHOUTED = "shouted"  # the name of the marks around a word that was in capitals
_ACRONYM_LETTERS = 4  # at most
_TWO_CAPITALS = regex.compile(r"\p{Lu}{2}")
_FIRST_LETTER = regex.compile(rf"^[^\w{SPANS}]*\K\p{{Ll}}")


class Recased(NamedTuple):
    text: str
    is_guessed: bool = False  # whether the text showed nothing of its ordinary capitals
    is_shouted: bool = False


def recased(text: str, skeleton: Skeleton, spelling: Spelling) -> Recased:
    opened = capitalised if spelling.has_capitals else str

    def is_shouted(word: str) -> bool:
        if len(word) < 2 or not _is_upper(word) or spelling.is_word(word):
            return False
        is_common = spelling.is_word(word.lower())
        is_common |= spelling.is_word(word.title()) and (len(word) > 3 or _is_upper(text))
        return len(word) > _ACRONYM_LETTERS or (is_common and (len(word) > 2 or _is_upper(text)))

    def marked(word: regex.Match) -> str:
        if not is_shouted(word[0]):
            return word[0]
        if not spelling.is_pronounceable(word[0]):
            return skeleton.add(Span("name", word[0], word[0], is_legible=True))
        opening, closing = skeleton.add_pair(
            Mark("", "opening", SHOUTED), Mark("", "closing", SHOUTED)
        )
        ordinary = spelling.ordinary(word[0])
        return opening + (ordinary if word.start() else opened(ordinary)) + closing

    def ordinary() -> str:
        return opened(LETTERS.sub(lambda word: spelling.ordinary(word[0]), text))

    if text.islower() and spelling.has_capitals:
        return Recased(ordinary(), is_guessed=True)
    if not _TWO_CAPITALS.search(text):
        return Recased(text)
    first, *others = LETTERS.findall(text)
    if _is_upper(text) and (others or is_shouted(first)):
        return Recased(ordinary(), spelling.has_capitals, is_shouted=True)
    return Recased(LETTERS.sub(marked, text))


def doubtful_capitals(text: str, spelling: Spelling) -> Iterator[int]:
    """The places of first letters that the vocabulary would have in either case."""
    for word in list(LETTERS.finditer(text))[1:]:
        if spelling.is_either_case(word[0]) and len(word[0][0].swapcase()) == 1:
            yield word.start()


def swapped(text: str, places: list[int]) -> str:
    return "".join(c.swapcase() if i in places else c for i, c in enumerate(text))


def capitalised(text: str) -> str:
    """With a capital on its first word, unless a span comes before that."""
    return _FIRST_LETTER.sub(lambda letter: letter[0].upper(), text)


def _is_upper(text: str) -> bool:
    return text.replace("ß", "").isupper()  # people leave this one as it is
