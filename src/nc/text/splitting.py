"""Where to cut text into parts like those a model was trained on: it drops content otherwise."""

from collections.abc import Callable, Iterator
from functools import lru_cache

import regex
import sentencex
from pydantic import Field

from nc import limits
from nc.storage.schema import Schema
from nc.text.languages import Language
from nc.text.skeleton import MARKS, SPANS, Skeleton
from nc.text.spelling import Spelling

_QUOTES = r"\p{Quotation_Mark}"
_STOP = regex.compile(
    rf"(?<![\p{{STerm}}…])(?P<stop>[\p{{STerm}}…]++)(?:[{_QUOTES}\p{{Pe}}{MARKS}]| »(?!\w))*+"
    r"(?: ++|(?<=[。！？][^ ]{0,3})|"
    rf"(?<=(?:\p{{Ll}}\p{{Ll}}|[{SPANS}])[.!?])(?=\p{{Lu}}\p{{Ll}}))(?=.)"
)
_WORD_BEFORE = regex.compile(rf"(?r)[\w.{SPANS}]{{0,40}}")
_WORD_AFTER = regex.compile(rf"[^\w{SPANS}]{{0,20}}+(\w+|.?)")
# German gives nouns capitals, so it takes the word before a number to show that it is an ordinal.
_GERMAN_ARTICLE = regex.compile(
    r"(?ri)\b(d(er|ie|as|en|em|es)|(a|i|zu|vo|bei)m|zur|ins|([mdsk]?ein|ihr|unser|eur|jed|dies)"
    r"(e[mnrs]?)?) \S{1,3}"
)
# Where to cut a sentence that is too long, best first.
_BREAKS = [
    regex.compile(r"[.!?…;:][\"'’”“»«)]* |[。！？；：]"),
    regex.compile(r", | [-–—] |[，、]"),
    regex.compile(r" "),
]
_DOUBLE_QUOTES = '"„“”«»'
_BRACKETED = regex.compile(rf"[{_DOUBLE_QUOTES}()\[\]（）「」]")
_CLOSES = {")": "(", "]": "[", "）": "（", "」": "「"}


class UsualLength(Schema):
    """The most that a line of the training data usually held."""

    tokens: int = Field(200, ge=2, le=limits.PART_TOKENS)
    sentences: int = Field(1, ge=1)


def sentences_of(text: str, language: Language) -> list[str]:
    """By rule alone, which leaves quoted and lower-case sentences together."""
    return [sentence for sentence in sentencex.segment(language.code, text) if sentence.strip()]


def sentence_ends(
    skeleton: Skeleton, text: str, language: Language, spelling: Spelling, has_ordinals: bool
) -> Iterator[tuple[int, bool]]:
    """Where a sentence may start in `text`, and whether that is sure. Quotes make no difference."""
    is_lower = text.islower()
    for stop in _STOP.finditer(text):
        before = skeleton.source(_WORD_BEFORE.match(text, 0, stop.start())[0])
        after = _WORD_AFTER.match(text, stop.end())[1]
        goes_on = after[:1].islower() and not is_lower
        # A capital on a word that usually has none is there for the sentence's sake.
        opens = after[:1].isupper() and len(after) > 1 and spelling.is_ordinarily_lower(after)
        if not after.strip():
            yield stop.end(), True
        elif stop["stop"] != ".":
            is_quoted = len(stop[0].strip()) > len(stop["stop"])
            if not (after[:1].islower() and (is_quoted or stop["stop"][-1] in ".…")):
                yield stop.end(), True
        elif has_ordinals and regex.fullmatch(r"\d{1,3}|\d\d?\.\d\d?", before):
            has_article = language.code == "de" and _GERMAN_ARTICLE.match(text, 0, stop.start())
            if not (goes_on or is_month(after, language) or (has_article and not opens)):
                yield stop.end(), opens
        elif _is_abbreviation(before, language):
            # The lists of abbreviations hold ordinary words too, as "mich" for Michigan.
            is_word = len(before) > 2 and before.islower() and spelling.is_word(before)
            opens = opens and (before.islower() or spelling.is_word(after))  # not "Dr. Klein"
            if opens or (is_word and not goes_on):
                yield stop.end(), opens and before.islower() and len(before) > 2
        else:
            is_short = before.isalpha() and len(before) < 5 and not spelling.is_word(before)
            yield stop.end(), opens or not is_short or spelling.is_word(before.title())


def is_month(word: str, language: Language) -> bool:
    return len(sentences_of(f"Xxx 1. {word.title()} xxx", language)) == 1 and word.isalpha()


@lru_cache(1 << 14)
def _is_abbreviation(word: str, language: Language) -> bool:
    if regex.fullmatch(r"(\p{L}{1,2}\.)*\p{L}", word) and word.lower() != word.upper():
        return True
    return word[-1:].isalpha() and len(sentences_of(f"Xxx {word}. Xxx", language)) == 1


def loose_brackets(sentence: str) -> list[int]:
    """The places of quotes and brackets whose partner is in another sentence."""
    loose: list[int] = []
    opened: list[int] = []
    for match in _BRACKETED.finditer(sentence):
        sign, place = match[0], match.start()
        latest = sentence[opened[-1]] if opened else "\0"
        if latest == _CLOSES.get(sign) or (sign in _DOUBLE_QUOTES and latest in _DOUBLE_QUOTES):
            opened.pop()
        else:
            (loose if sign in _CLOSES else opened).append(place)
    return sorted(loose + opened)


def shortened(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Pieces that each fit, and that add up to `text`."""
    if len(text) <= 1 or fits(text):
        return [text]
    cut = _best_cut(text)
    return shortened(text[:cut], fits) + shortened(text[cut:], fits)


def _best_cut(text: str) -> int:
    """The best kind of break that is not at the very edge, nearest the middle."""
    middle, margin = len(text) // 2, len(text) // 8
    for pattern in _BREAKS:
        cuts = [m.end() for m in pattern.finditer(text) if margin < m.end() < len(text) - margin]
        if cuts:
            return min(cuts, key=lambda cut: abs(2 * cut - 1 - len(text)))
    return middle
