"""Finding what a model must not be trusted with: spans to be copied, and markup around words."""

import itertools
from collections.abc import Iterator
from functools import cache
from typing import Any, Literal, NamedTuple

import regex

from nc.text.glossary import UNSPACED, Glossary
from nc.text.numerals import Numerals
from nc.text.spelling import Spelling

Kind = Literal["number", "ordinal", "name", "term"]


class Span(NamedTuple):
    """Takes part in its sentence, and comes out as `target`."""

    kind: Kind
    source: str
    target: str
    is_legible: bool = False  # whether a model might get it right unaided


class Mark(NamedTuple):
    """Is no part of its sentence: a tag, an emoji, or a bracket that the model never saw."""

    text: str
    role: Literal["opening", "closing", "alone", "block"] = "alone"
    name: str = ""  # the same in an opening and its closing


Found = tuple[int, int, Span | Mark]

_LEGIBLE_LENGTH = 12
_VERBATIM_ELEMENTS = "code|kbd|samp|var|pre|script|style"
_BRACKETS = {"(": ")", "[": "]"}
_ALNUM = r"[\p{Lu}\p{Ll}\d]"
_NUMBER = r"\d++(?:[.,:/'’-]\d++|[\xa0\u202f\u2009]\d{3}(?!\d))*+"
_EMOJI = (
    r"(?:(?=\p{Emoji_Presentation}|\p{Emoji}\ufe0f|[#*\d]\u20e3|\p{Extended_Pictographic})\X)++"
    r"|(?<!\S)[:;]-?[()DP](?!\S)"
)
# The first that matches wins. Runs are possessive and start at an edge, to keep time linear.
_PATTERNS = {
    "markup": "<(?=[A-Za-z/!?])",
    "blob": rf"(?<![^\s<>])(?![^\s<>]{{0,9}}://)[^\s<>{UNSPACED}]{{80,}}+",  # no word is this long
    "address": r"(?<![\w@.+-])(?=[\w.+-]{1,64}+(?:@\w|://)|[\w-]{1,63}+\.\p{Ll}{2}|mailto:)",
    "placeholder": (
        r"\{\{[^{}]{1,100}\}\}|[$%#]?\{[^{}]{0,100}\}|`[^`]{1,200}`|&(?:#\d+|#x[\da-fA-F]+|\w{2,32});"
        r"|(?<!\d)%(?:\d+\$|\(\w{1,64}\))?[-+#0]?\d{0,3}(?:\.\d)?(?:ll?)?[sdifuxXgc@](?!\p{Ll})"
        r"|%[A-Z_]{2,64}%|%\d(?!\d)|\$[A-Za-z_]\w*+|\\[nrt]"
    ),
    "emoji": _EMOJI,
    "emphasis": r"(?<![\w*])\*{1,2}(?=\w)|(?<=[\w.!?])\*{1,2}(?![\w*])",
    "path": r"(?<![\w/.~])(?:[A-Z]:\\|~?/|\.\.?/)(?:\.?[\w-]++[/\\]?)++(?:\.\w++)*+",
    "code": (
        rf"(?<!\w)[#@]\w++|(?<![\w-])_*+{_ALNUM}++(?:_++{_ALNUM}*+)++"
        r"|\X(?<=\p{M}{5})"
    ),
    "amount": (
        rf"(?<!{_ALNUM})(?P<before>\p{{Sc}} ?|(?<!\S)[-+−]|\(\d{{2,5}}\) ?)?(?P<number>{_NUMBER})"
        rf"(?!{_ALNUM}|-\p{{Lu}}{{2}})(?P<after>[ \xa0\u202f]?(?:\p{{Sc}}|[%‰°])(?!\w))?"
    ),
    "mixed": (
        rf"(?<!{_ALNUM})(?=(?:\p{{L}}{{1,20}}+-?){{0,3}}\d)"
        rf"{_ALNUM}++(?:[-_/.:]{_ALNUM}++|,\d++)*+"
    ),
    "digits": _NUMBER,
}
_FILE = regex.compile(r"[\w-]++(?:\.[\w-]++)++")
_IS_SUSPECT = regex.compile(r"[^\p{L} ,.!?'’\"„“”-]|\.\p{Ll}|(?<!\S)\S{80}")


class Recogniser:
    def __init__(self, spelling: Spelling, source: Numerals, target: Numerals) -> None:
        self._spelling, self._source, self._target = spelling, source, target

    def find(self, text: str, glossary: Glossary) -> list[Found]:
        """In order, and without overlaps."""
        found = list(self._by_pattern(text)) if _IS_SUSPECT.search(text) else []
        if glossary:
            found = _with_terms(text, found, glossary)
        edges = [0, *itertools.chain.from_iterable(one[:2] for one in found), len(text)]
        for start, end in zip(edges[::2], edges[1::2], strict=True):
            found += self._unknown(text, start, end)
        return sorted(found, key=lambda one: one[0])

    def _by_pattern(self, text: str) -> Iterator[Found]:
        position = 0
        while match := _pattern().search(text, position):
            kind, start = str(match.lastgroup), match.start()
            if kind == "markup":
                found = _markup(text, start)
            elif kind == "address":
                found = self._address(text, start)
                if not found and (match := _pattern("address").match(text, start)):
                    found = list(self._items(str(match.lastgroup), match))
            else:
                found = list(self._items(kind, match))
            yield from found
            position = found[-1][1] if found else start + 1

    def _items(self, kind: str, match: Any) -> Iterator[Found]:
        text, (start, end) = match[0], match.span()
        if kind == "emoji":
            yield start, end, Mark(text)
        elif kind == "emphasis":
            opens = match.string[end : end + 1].isalnum()
            yield start, end, Mark(text, "opening" if opens else "closing", text)
        elif kind == "amount":
            yield start, end, self._amount(match)
        elif kind == "mixed" and (ordinal := regex.fullmatch(r"(\d{1,4})(?:st|nd|rd|th)", text)):
            yield start, end, self.ordinal(text, int(ordinal[1]))
        elif kind == "mixed" and regex.fullmatch(
            r"[\d.,]+\p{Ll}+|.*-\p{L}\p{Ll}{2,}|\p{L}\p{Ll}{3,}-\d+", text
        ):
            # A unit, an ending or a compound, whose words want translating.
            for one in regex.finditer(rf"(?<![^-])\p{{Lu}}+\d\w*|{_NUMBER}", text):
                yield start + one.start(), start + one.end(), self._number(one[0])
        elif kind in ("mixed", "digits"):
            yield start, end, self._number(text)
        else:
            is_count = regex.search(r"^%.*[dif]$|(?i:count|num|total|amount)|^\W*n\W*$|^#\d", text)
            yield start, end, Span("number" if is_count else "name", text, text)

    def ordinal(self, text: str, value: int) -> Span:
        return Span("ordinal", text, self._target.ordinal(value), True)

    def _number(self, text: str) -> Span:
        target = self._source.rewritten(text, self._target)
        return Span(
            "name" if text[0].isalpha() else "number", text, target, len(text) <= _LEGIBLE_LENGTH
        )

    def _amount(self, match: Any) -> Span:
        before, after = match["before"] or "", match["after"] or ""
        number = self._number(match["number"])
        if not (before or after):
            return number
        target, symbol = before + number.target + after, (before + after).strip()
        if regex.fullmatch(r"\p{Sc}", symbol):
            target = self._target.with_currency(number.target, symbol) or target
        elif symbol == "%" and self._target.language.code == "en":
            target = f"{number.target}%"
        return Span("number", match[0], target, number.is_legible and self._spelling.knows(symbol))

    def _address(self, text: str, start: int) -> list[Found]:
        """A URL, an e-mail address or a file's name."""
        word = regex.compile(r"[^\s<>\"]{1,2000}").match(text, start)[0]
        links = _linkify().match(word) or []
        if links and links[0].index == 0:
            found = links[0].raw
        elif scheme := regex.match(r"[\w+.-]+://.*[\w/]|[\w.+-]+@[\w.-]*\w", word):
            found = scheme[0]
        elif (name := _FILE.match(word)) and self._is_extension(name[0].rpartition(".")[2]):
            found = name[0]
        else:
            return []
        return [(start, start + len(found), Span("name", found, found))]

    def _is_extension(self, ending: str) -> bool:
        """And not the first word of a sentence that someone typed without a space."""
        is_word = len(ending) > 2 and self._spelling.is_word(ending)
        return ending.isascii() and ending.islower() and len(ending) <= 5 and not is_word

    def _unknown(self, text: str, start: int, end: int) -> Iterator[Found]:
        """Scripts and symbols that the model never saw."""
        for first, last in self._spelling.unknown_runs(text, start, end):
            run = text[first:last]
            if run in _BRACKETS or run in _BRACKETS.values():
                role: Any = "opening" if run in _BRACKETS else "closing"
                yield first, last, Mark(run, role, _BRACKETS.get(run, run))
            else:
                yield first, last, Span("name", run, run)


def _with_terms(text: str, found: list[Found], glossary: Glossary) -> list[Found]:
    """A term may take in whole numbers and codes, but cuts none and holds no markup."""
    inner = {place for start, end, _ in found for place in range(start + 1, end)}
    marked = {start for start, _, item in found if isinstance(item, Mark)}
    terms: list[Found] = [
        (start, end, Span("term", text[start:end], target, True))
        for start, end, target in glossary.find(text, inner)
        if marked.isdisjoint(range(start, end))
    ]
    covered = {place for start, end, _ in terms for place in range(start, end)}
    return sorted([*terms, *(one for one in found if one[0] not in covered)], key=lambda t: t[0])


def _markup(text: str, start: int) -> list[Found]:
    tags, blocks = _html()
    if not (
        tag := tags.match(
            text, start, start + 10_000 if ">" in text[start : start + 10_000] else start
        )
    ):
        return []
    name = regex.match(r"</?([\w:-]*)", tag[0])[1].lower()
    is_closing = tag[0].startswith("</")
    if not is_closing and regex.fullmatch(_VERBATIM_ELEMENTS, name):
        closing = f"</{tag[0][1 : len(name) + 1]}>"
        if (end := text.find(closing, tag.end())) >= 0:
            element = text[start : (end := end + len(closing))]
            is_block = name in ("pre", "script", "style")
            return [
                (start, end, Mark(element, "block") if is_block else Span("name", element, element))
            ]
    if name in blocks:
        mark = Mark(tag[0], "block")
    elif tag[0].endswith("/>") or name in ("", "img", "input", "wbr"):
        mark = Mark(tag[0])
    else:
        mark = Mark(tag[0], "closing" if is_closing else "opening", name)
    return [(start, tag.end(), mark)]


@cache
def _pattern(without: str = "") -> Any:
    kinds = (f"(?P<{kind}>{one})" for kind, one in _PATTERNS.items() if kind != without)
    return regex.compile("|".join(kinds))


@cache
def _linkify() -> Any:
    from linkify_it import LinkifyIt

    return LinkifyIt(options={"fuzzy_link": True})


@cache
def _html() -> tuple[Any, set[str]]:
    """CommonMark's pattern for a tag, which here allows XML's names too, and its block elements."""
    from markdown_it.common.html_blocks import block_names
    from markdown_it.common.html_re import HTML_TAG_RE

    pattern = HTML_TAG_RE.pattern.removeprefix("^").replace(r"[A-Za-z0-9\-]*", r"[\w:.\-]*")
    return regex.compile(pattern), {*block_names, "br"}
