"""Whether a translation has each span once, and no number that the source lacks."""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache

import regex

from nc.text.glossary import UNSPACED
from nc.text.items import Span
from nc.text.layout import Part
from nc.text.numerals import Numerals
from nc.text.spelling import LETTERS

Places = list[tuple[int, int]]

_LETTER = rf"[\p{{L}}--[{UNSPACED}]]"
_TOUCHING = regex.compile(rf"(?:{_LETTER}|\d){{2}}", regex.V1)
_NUMBER = regex.compile(r"\d+(?:[.,:]\d+)*")
_TIME = regex.compile(r"(\d\d?):\d\d")
_SPELLED = (
    *range(3, 21),
    *range(30, 100, 10),
)  # "one" and "two" also translate articles and "both"


class Checker:
    def __init__(self, source: Numerals, target: Numerals) -> None:
        self._source, self._target = source, target
        self._pattern = lru_cache(4096)(lambda span: regex.compile(self._forms(span), regex.V1))
        self._unfounded = lru_cache(256)(self._find_unfounded)

    def places(self, part: Part, text: str) -> Places | None:
        """Where each span is in the translation `text`, or None if anything is amiss."""
        found: Places = [(0, 0)] * len(part.spans)
        rest = text
        for i in sorted(range(len(found)), key=lambda i: -len(part.spans[i].target)):
            if not (match := self._pattern(part.spans[i]).search(rest)):
                return None
            found[i] = start, end = match.span()
            rest = rest[:start] + " " * (end - start) + rest[end:]
        words = f"{''.join(part.texts)} ".lower()
        numbers = (match[0] for match in _NUMBER.finditer(rest))
        if not all(number in part.prefix or self._is_spelled(number, words) for number in numbers):
            return None
        is_repeated = any(
            s.kind != "term" and self._pattern(s).search(rest)
            for s in part.spans
            if s.target != "1"
        )
        invented = set(LETTERS.findall(rest.lower())) & self.unfounded_words(part)
        return None if is_repeated or invented else found

    def unfounded_words(self, part: Part) -> set[str]:
        """The number words that would be invented. Only digits in a source confuse a model so."""
        if not any(span.kind in ("number", "ordinal") for span in part.spans):
            return set()
        return self._unfounded("".join(part.texts).lower())

    def _find_unfounded(self, words: str) -> set[str]:
        return {
            word
            for word, value in self._number_words.items()
            if not self._is_spelled(str(value), words)
        }

    @cached_property
    def _number_words(self) -> dict[str, int]:
        if not self._source.spellings(3):  # there is no telling what the source spells out
            return {}
        return {word: value for value in _SPELLED for word in self._target.spellings(value)}

    def _forms(self, span: Span) -> str:
        forms = {span.target}
        if span.kind == "term":
            forms.add(span.target[0].upper() + span.target[1:])
            return rf"(?<!{_LETTER}|\d)(?:{_any_of(forms)})(?!{_LETTER}|\d)"
        is_ordinal = span.kind == "ordinal"
        digits = regex.match(r"\d*", span.source)[0] if is_ordinal else span.target
        if not span.source[0].isdigit() or not span.source[-1].isdigit():  # as in "20 %"
            forms |= {span.source} if regex.fullmatch(r"\D*\d+\D*", span.source) else set()
        in_words = ""
        if (value := self._target.whole_value(digits)) is not None:
            forms = {span.target} if is_ordinal else {span.target, str(value)}
            if spelled := self._target.spellings(value, is_ordinal):
                in_words = rf"|(?<![\w-])(?i:{_any_of(spelled)})(?!\w|-(?:{self._units})\b)"
        written = _any_of(forms)
        if is_ordinal:  # beside the name of a month, it needs no ending
            written += rf"|(?<=\p{{Lu}}\p{{L}}+ ){digits}|{digits}(?= \p{{Lu}})"
        return rf"(?<!\d|\d[.,:])(?:{written})(?!\d|[.,:]\d|{_LETTER}){in_words}"

    @cached_property
    def _units(self) -> str:
        return _any_of(word for n in range(1, 10) for word in self._target.spellings(n))

    def _is_spelled(self, number: str, words: str) -> bool:
        """Whether the source has the number in words. "Half past two" is "halb drei" in German."""
        if time := _TIME.fullmatch(number):
            values: Sequence[int | None] = [int(time[1]), int(time[1]) % 12 + 1]
        else:
            values = [self._target.whole_value(number)]
        return any(
            spelling.replace(" ", "") in words.replace(" ", "")
            for value in values
            if value is not None
            for as_ordinal in (False, True)
            for spelling in self._source.spellings(value, as_ordinal)
        )


def with_spans(text: str, part: Part, stand_ins: Sequence[str]) -> tuple[str, Places]:
    """The translation `text` with each span in its stand-in's place, and where they now are."""
    rest, found = text, []
    for i in sorted(range(len(stand_ins)), key=lambda i: -len(stand_ins[i])):
        word = regex.escape(stand_ins[i])
        match = regex.search(rf"(?<!\w){word}(?!\w)", rest) or regex.search(word, rest)
        # The search has demanded the token, but a detokeniser is free to rewrite it.
        start, end = match.span() if match else (len(text), len(text))
        rest = rest[:start] + "\0" * (end - start) + rest[end:]
        found.append((start, end, i))
    places: Places = [(0, 0)] * len(found)
    written, position = "", 0
    for start, end, i in sorted(found):
        written = _joined(written, text[position:start])
        written = _joined(written, part.spans[i].target, apart=position == start > 0)
        places[i], position = (len(written) - len(part.spans[i].target), len(written)), end
    return _joined(written, text[position:]), places


def _any_of(texts: Iterable[str]) -> str:
    return "|".join(map(regex.escape, sorted(texts, key=len, reverse=True)))


def _joined(before: str, after: str, apart: bool = False) -> str:
    """A span never runs into a word, which would make another code or number of it."""
    touches = _TOUCHING.fullmatch(before[-1:] + after[:1])
    return f"{before} {after}" if touches or apart else before + after
