"""Finding what a model must not be trusted with."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import regex

from nc.text import markup
from nc.text.glossary import UNSPACED, Glossary
from nc.text.items import Found, Mark, Span
from nc.text.numerals import Numerals
from nc.text.spelling import Spelling

Finder = Callable[[str, int, int], Iterable[Found]]

_LEGIBLE_LENGTH = 12
_BRACKETS = {"(": ")", "[": "]"}
_ALNUM = r"[\p{Lu}\p{Ll}\d]"
_NUMBER = r"\d++(?:[.,:/'’-]\d++|[\xa0\u202f\u2009]\d{3}(?!\d))*+"
_UNIT = r"\p{Sc}|[%‰]|°[CF]?|km/h|[kcm]?m[²³]?|[km]?g|ml|[kMGT]B|k?Wh?|[kMG]?Hz"
# Runs are possessive and start at an edge, which keeps the time linear.
_ADDRESS = regex.compile(
    r"(?<![\w@.+-])(?=[\w.+-]{1,64}+(?:@\w|://)|[\w-]{1,63}+\.\p{L}{2}|mailto:|www\.)"
    r"[^\s<>\"]{1,2000}"
)
_BLOB = regex.compile(rf"(?<![^\s<>])(?![^\s<>]{{0,20}}://)[^\s<>{UNSPACED}]{{80,}}+")  # no word
_EMOJI = regex.compile(
    r"(?:(?=\p{Emoji_Presentation}|\p{Emoji}\ufe0f|[#*\d]\u20e3|\p{Extended_Pictographic})\X)++"
    r"|(?<!\S)[:;]-?[()DP](?!\S)|(?<=\p{L})[:;]-?\)(?!\S)"
)
_PLACEHOLDER = regex.compile(
    r"\{\{[^{}]{1,100}\}\}|[$%#]?\{[^{}]{0,100}\}|%[A-Z_]{2,64}%|\$[A-Za-z_]\w*+|(?<!\S):[a-z_]++:?"
    r"|(?<!\d)%(?:\d+\$|\(\w{1,64}\))?[-+#0]?\d{0,3}(?:\.\d\d?)?(?:ll?|z)?[sdifuxXgc@](?!\p{Ll})"
    r"|%\d(?!\d)"
)
_PATH = regex.compile(
    r"(?<![\w/.~<])(?:[A-Z]:\\|~?/|\.\.?/)(?:\.?[\w-]++[/\\]?)++(?:\.\w++)*+"
    r"|(?<![\w/.:@-])(?:[\w-]++/)++[\w-]++(?:\.\w++)++"
)
_CODE = regex.compile(
    rf"(?<!\w)[#@]\w++|(?<!\S)(?:--|\.)[a-z]{{2}}[\w-]*+|(?<![\w-])_*+{_ALNUM}++(?:_++{_ALNUM}*+)++"
    r"|(?<!\w)(?:[a-z]++(?:[A-Z][a-z]++)++(?:\(\))?|\w++\(\)|\p{Lu}\p{L}*+(?:\+\w++)++)"
    r"|\X(?<=\p{M}{5})"
)
_WITH_DIGITS = regex.compile(
    rf"(?<!{_ALNUM})(?P<before>\p{{Sc}} ?|(?<!\S)[-+−]|\(\d{{2,5}}\) ?)?(?P<number>{_NUMBER})"
    rf"(?:(?:,[-–])?(?P<after>[ \xa0\u202f]?(?:{_UNIT}))(?![\w'’])|(?!{_ALNUM}|-\p{{Lu}}{{2}}))"
    rf"|(?P<mixed>(?<!{_ALNUM})(?=(?:\p{{L}}{{1,20}}+-?){{0,3}}\d)"
    rf"{_ALNUM}++(?:[-_/.:]{_ALNUM}++|,\d++)*+)|{_NUMBER}"
)
_IS_COUNT = regex.compile(r"^%.*[difu]$|(?i:count|num|total|amount)|^\W*n\W*$|^#\d")
_ENGLISH_ORDINAL = regex.compile(r"(\d{1,4})(?:st|nd|rd|th)")
# A number with an ending or in a compound, whose words want translating.
_WORDY = regex.compile(r"[\d.,]+\p{Ll}+|.*-\p{L}\p{Ll}{2,}")
_IN_WORD = regex.compile(rf"(?<![^-])\p{{Lu}}+\d\w*|{_NUMBER}")
_GENDER_SIGN = regex.compile(r"(?<=\p{Ll}{3})[*_:](?=in(?:nen)?\b)")
_AFTERTHOUGHT = regex.compile(r"(?<=\w )\([^()]{0,300}\p{L}[^()]{0,300}\)(?=[.!?]?(?: \p{Lu}| *$))")
_IS_SUSPECT = regex.compile(r"[^\p{L} ,.!?'’\"„“”-]|\.\p{L}|--|\p{Ll}\p{Lu}|(?<!\S)\S{80}")


class Recogniser:
    def __init__(self, spelling: Spelling, source: Numerals, target: Numerals) -> None:
        self._spelling, self._source, self._target = spelling, source, target
        # Each looks only at what those before it have left.
        self._finders: list[Finder] = [
            markup.tags,
            markup.messages,
            markup.structure,
            _copied(_BLOB),
            _copied(_PATH),
            self._addresses,
            _copied(_PLACEHOLDER),
            _as(_EMOJI, Mark),
            *([_as(_GENDER_SIGN, lambda sign: "")] if source.language.code == "de" else []),
            markup.emphasis,
            _as(_CODE, self._code),
            self._numbers,
        ]

    def find(self, text: str, glossary: Glossary) -> list[Found]:
        """In order, and without overlaps."""
        found: list[Found] = []
        for finder in self._finders if _IS_SUSPECT.search(text) else ():
            found = _with_gaps_searched(text, found, finder)
        if glossary:
            found = _with_terms(text, found, glossary)
        if "(" in text and not self._spelling.knows("("):
            found = _with_afterthoughts(text, found)
        return _with_gaps_searched(text, found, self._unknown)

    def ordinal(self, text: str, value: int) -> Span:
        return Span("ordinal", text, self._target.ordinal(value), True)

    def _numbers(self, text: str, start: int, end: int) -> Iterator[Found]:
        for match in _WITH_DIGITS.finditer(text, start, end):
            if match["number"]:
                yield match.start(), match.end(), self._amount(match)
            elif ordinal := _ENGLISH_ORDINAL.fullmatch(match[0]):
                yield match.start(), match.end(), self.ordinal(match[0], int(ordinal[1]))
            elif _WORDY.fullmatch(match[0]):
                for one in _IN_WORD.finditer(match[0]):
                    yield (
                        match.start() + one.start(),
                        match.start() + one.end(),
                        self._number(one[0]),
                    )
            else:
                yield match.start(), match.end(), self._number(match[0])

    def _code(self, text: str) -> Span:
        is_legible = len(text) <= _LEGIBLE_LENGTH and text.isalpha()
        return Span("number" if _IS_COUNT.search(text) else "name", text, text, is_legible)

    def _number(self, text: str) -> Span:
        target = "-".join(self._source.rewritten(one, self._target) for one in text.split("-"))
        is_legible = len(text) <= _LEGIBLE_LENGTH
        return Span("name" if text[0].isalpha() else "number", text, target, is_legible)

    def _amount(self, match: Any) -> Span:
        before, after = match["before"] or "", match["after"] or ""
        number = self._number(match["number"])
        target, symbol = before + number.target + after, (before + after).strip()
        if regex.fullmatch(r"\p{Sc}", symbol):
            target = self._target.with_currency(number.target, symbol) or target
        elif symbol == "%" and self._target.language.code == "en":
            target = f"{number.target}%"
        return Span("number", match[0], target, number.is_legible and self._spelling.knows(symbol))

    def _addresses(self, text: str, start: int, end: int) -> Iterator[Found]:
        """URLs, e-mail addresses and the names of files."""
        while match := _ADDRESS.search(text, start, end):
            word, first = match[0], match.start()
            links = _linkify().match(word) or []
            other = regex.match(r"[\w+.-]+://.*[\w/]|[\w.+-]+@[\w.-]*\w", word)
            file = regex.match(r"[\w-]++(?:\.([\w-]++))++", word)
            if links and links[0].index == 0:
                found = links[0].raw
            else:
                found = (
                    other[0] if other else file[0] if file and self._is_extension(file[1]) else ""
                )
            if found:
                yield first, first + len(found), Span("name", found, found)
            start = first + max(len(found), 1)

    def _is_extension(self, ending: str) -> bool:
        """And not the first word of a sentence that someone typed without a space."""
        is_word = len(ending) > 2 and self._spelling.is_word(ending.lower())
        is_one_case = ending.islower() or ending.isupper()
        return ending.isascii() and is_one_case and len(ending) <= 4 and not is_word

    def _unknown(self, text: str, start: int, end: int) -> Iterator[Found]:
        """Scripts and signs that the model never saw."""
        for first, last in self._spelling.unknown_runs(text, start, end):
            run = text[first:last]
            if run in _BRACKETS or run in _BRACKETS.values():
                role: Any = "opening" if run in _BRACKETS else "closing"
                yield first, last, Mark(run, role, _BRACKETS.get(run, run))
            else:
                yield first, last, Span("name", run, run) if run[0].isalpha() else Mark(run)


def _as(pattern: Any, make: Callable[[str], Span | Mark | str]) -> Finder:
    return lambda *where: ((*one.span(), make(one[0])) for one in pattern.finditer(*where))


def _copied(pattern: Any) -> Finder:
    return _as(
        pattern, lambda text: Span("number" if _IS_COUNT.search(text) else "name", text, text)
    )


def _with_gaps_searched(text: str, found: list[Found], finder: Finder) -> list[Found]:
    edges = [0, *itertools.chain.from_iterable(one[:2] for one in found), len(text)]
    gaps = (gap for gap in zip(edges[::2], edges[1::2], strict=True) if gap[0] < gap[1])
    more = [one for gap in gaps for one in finder(text, *gap)]
    return sorted(found + more, key=lambda one: one[0]) if more else found


def _covered(found: Iterable[Found]) -> set[int]:
    return {place for start, end, _ in found for place in range(start, end)}


def _with_terms(text: str, found: list[Found], glossary: Glossary) -> list[Found]:
    """A term may take in whole numbers and codes, but cuts none and holds no markup."""
    inner = _covered(found) - {start for start, _, _ in found}
    marked = _covered(one for one in found if isinstance(one[2], Mark))
    terms: list[Found] = [
        (start, end, Span("term", text[start:end], target, True))
        for start, end, target in glossary.find(text, inner)
        if marked.isdisjoint(range(start, end))
    ]
    covered = _covered(terms)
    return sorted([*terms, *(one for one in found if one[0] not in covered)], key=lambda t: t[0])


def _with_afterthoughts(text: str, found: list[Found]) -> list[Found]:
    """Brackets at a sentence's end are translated apart, or a model would drop what they hold."""
    covered = _covered(found)
    edges = ((one.start(), one.end() - 1) for one in _AFTERTHOUGHT.finditer(text))
    places = (place for pair in edges if covered.isdisjoint(pair) for place in pair)
    blocks: list[Found] = [(place, place + 1, Mark(text[place], "block")) for place in places]
    return sorted(found + blocks, key=lambda one: one[0])


@cache
def _linkify() -> Any:
    from linkify_it import LinkifyIt

    return LinkifyIt(options={"fuzzy_link": True})
