"""Where sentences end, and where to cut one that is too long: a model drops content otherwise."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import regex

from nc.protection.notation import Notation, name_key
from nc.protection.quantities import GOES_ON
from nc.protection.skeleton import SPANS, TAGS, Skeleton
from nc.protection.spelling import Spelling
from nc.text.languages import Language
from nc.text.splitting import sentences_of

_STOP = regex.compile(
    rf"(?<![\p{{STerm}}…])(?P<stop>[\p{{STerm}}…]++)(?:[\p{{Quotation_Mark}}\p{{Pe}}{TAGS}]"
    r"| »(?!\w))*+(?:\s++|(?<=[。！？][^ ]{0,3})|"
    rf"(?<=(?:\p{{Ll}}\p{{Ll}}|[\d{SPANS}])[.!?][{TAGS}]*)(?=\p{{Lu}}\p{{Ll}}))(?=.)"
)
_WORDS_BEFORE = regex.compile(rf"(?r)(?:(\w{{1,12}}) )?([\w.{SPANS}{TAGS}]{{0,40}})")
_WORD_AFTER = regex.compile(rf"[^\w{SPANS}]{{0,20}}+(\w+|.?)")
# Where to cut a sentence that is too long, best first.
_BREAKS = [r"[.!?…;:][\"'’”“»«)]* |[。！？；：]", r", | [-–—] |[，、]", r" "]
# Whether the text on the two sides of each full stop is likelier as two sentences.
EndsSentence = Callable[[Sequence[tuple[str, str]]], list[bool]]
_DOUBLE_QUOTES = '"„“”«»'
_CLOSES = {")": "(", "]": "[", "）": "（", "」": "「"}


def sentence_ends(
    skeleton: Skeleton, text: str, notation: Notation, spelling: Spelling
) -> Iterator[tuple[int, bool]]:
    """Where a sentence may start in `text`, and whether that is sure. Quotes make no difference."""
    is_lower = text.islower()
    for stop in _STOP.finditer(text):
        earlier, before = map(
            skeleton.source, _WORDS_BEFORE.match(text, 0, stop.start()).groups("")
        )
        after = _WORD_AFTER.match(text, stop.end())[1]
        goes_on = after[:1].islower() and not is_lower
        # A capital on a word that usually has none is there for the sentence's sake.
        opens = after[:1].isupper() and len(after) > 1 and spelling.is_ordinarily_lower(after)
        if earlier.isdecimal() and 1 < len(before) < 5 and before.lower() in notation.magnitudes:
            yield from [(stop.end(), True)] * (opens and name_key(after) not in notation.units)
        elif not after.strip():
            yield stop.end(), True
        elif stop["stop"] != ".":
            is_quoted = len(stop[0].strip()) > len(stop["stop"])
            if not (after[:1].islower() and (is_quoted or stop["stop"][-1] in ".…")):
                yield stop.end(), True
        elif notation.has_dotted_ordinals and regex.fullmatch(
            r"\d{1,3}|\d\d?\.\d\d?|[IVX]+", before
        ):
            has_article = earlier and regex.fullmatch(
                notation.conventions.before_ordinals, earlier.lower()
            )
            is_article = has_article and (not opens or spelling.is_word(after) or "m" in earlier)
            if not (goes_on or name_key(after) in notation.months or is_article):
                yield stop.end(), opens and not has_article
        elif _is_abbreviation(before, notation.language) and not (
            earlier.isdecimal()
            and before in notation.symbols
            and not GOES_ON.match(text, stop.start())
        ):
            # The lists of abbreviations hold ordinary words too, as "mich" for Michigan.
            is_word = len(before) > 2 and before.islower() and spelling.is_word(before)
            opens = opens and (before.islower() or spelling.is_word(after))  # not "Dr. Klein"
            if opens or (is_word and not goes_on):
                yield stop.end(), opens and before.islower() and len(before) > 2
        else:
            is_short = before.isalpha() and 1 < len(before) < 5 and not spelling.is_word(before)
            yield stop.end(), opens or not is_short or spelling.is_word(before.title())


@lru_cache(1 << 14)
def _is_abbreviation(word: str, language: Language) -> bool:
    if regex.fullmatch(r"(\p{L}{1,2}\.)*\p{L}", word) and word.lower() != word.upper():
        return True
    return word[-1:].isalpha() and len(sentences_of(f"Xxx {word}. Xxx", language)) == 1


def loose_brackets(sentence: str) -> list[int]:
    """The places of quotes and brackets whose partner is in another sentence."""
    loose: list[int] = []
    opened: list[int] = []
    for place, sign in enumerate(sentence):
        if sign in _DOUBLE_QUOTES or sign in "()[]（）「」":
            latest = sentence[opened[-1]] if opened else "\0"
            if latest == _CLOSES.get(sign) or (sign in _DOUBLE_QUOTES and latest in _DOUBLE_QUOTES):
                opened.pop()
            else:
                (loose if sign in _CLOSES else opened).append(place)
    return sorted(loose + opened)


def shortened(text: str, fits: Callable[[str], bool]) -> list[str]:
    """Pieces that each fit, and that add up to `text`. Cuts are near the middle."""
    if len(text) <= 1 or fits(text):
        return [text]
    inner = range(len(text) // 8 + 1, len(text) - len(text) // 8)
    kinds = ([m.end() for m in regex.finditer(one, text) if m.end() in inner] for one in _BREAKS)
    cuts = next(filter(None, kinds), [len(text) // 2])
    cut = min(cuts, key=lambda cut: abs(2 * cut - 1 - len(text)))
    return shortened(text[:cut], fits) + shortened(text[cut:], fits)
