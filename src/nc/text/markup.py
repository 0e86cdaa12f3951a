"""Markup in a line: HTML and XML tags, Markdown, and the structure of templates and messages."""

import html
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import regex

from nc.text.items import Found, Mark, Span

_LONGEST_TAG = 10_000
_TAG_START = regex.compile(r"<(/?)([A-Za-z!?][\w:.-]*+|\d++(?=/?>))")
_VOID = ("img", "input", "wbr")
# Elements whose content is no text. XLIFF keeps another format's tags in the last four.
_VERBATIM: dict[str, Any] = {
    **dict.fromkeys(["code", "kbd", "samp", "var"], "name"),
    **dict.fromkeys(["pre", "script", "style"], "block"),
    **{"ph": "alone", "it": "alone", "bpt": "opening", "ept": "closing"},
}
_ICU_OPENING = r"\{ *\w+ *, *(?:plural|select|selectordinal) *, *(?:offset:\d+ *)?[=\w]+ *\{"
_ICU = regex.compile(rf"{_ICU_OPENING}|\}} *[=\w]+ *\{{|\}} *\}}(?! *[=\w]+ *\{{| *\}})")
_STRUCTURE = regex.compile(
    r"(?P<block>\{\{[#/^>!][^{}]{0,100}\}\}|\{\{else\}\}|\{%[^{}]{0,200}%\}|(?<!\S)\|(?!\S)"
    r"|\\[nrt](?<![A-Z]:\\\S{0,200}))"
    r"|(?P<verbatim>`[^`]{1,200}`)"
    r"|(?P<link>(!?\[)[^\[\]]{0,500}"
    r"(\]\((?:[^()\s]|\([^()\s]*\)){0,2000}+(?: \"[^\"]{0,200}\")?\)))"
    r"|(?P<entity>&(?:#\d+|#x[\da-fA-F]+|\w{2,32});)"
)
# As in CommonMark, a run opens before text and closes after it.
_EMPHASIS = regex.compile(
    r"(?<![\w*~])(\*{1,3}+|_|~~)(?=[^\s_])|(?<=[^\s*_~])(\*{1,3}+|_|~~)(?![\w*~])"
)


def tags(text: str, start: int, end: int) -> Iterator[Found]:
    unclosed: set[str] = set()
    while opening := _TAG_START.search(text, start, end):
        first, is_closing, name = opening.start(), bool(opening[1]), opening[2].lower()
        reach = min(end, first + _LONGEST_TAG)
        pattern, blocks = _html()
        if text.find(">", first, reach) < 0 or not (tag := pattern.match(text, first, reach)):
            start = opening.end()
            continue
        start, closing = tag.end(), f"</{opening[2]}>"
        role: Any = "closing" if is_closing else "opening"
        if name in blocks:
            role = "block"
        elif tag[0].endswith("/>") or name in _VOID or name[0] in "!?":
            role = "alone"
        if name in _VERBATIM and not (is_closing or role == "alone" or closing in unclosed):
            if (last := text.find(closing, start, end)) < 0:
                unclosed.add(closing)
            else:
                start, role, name = last + len(closing), _VERBATIM[name], "native"
        whole = text[first:start]
        yield (
            first,
            start,
            Span("name", whole, whole) if role == "name" else Mark(whole, role, name),
        )


def messages(text: str, start: int, end: int) -> Iterator[Found]:
    """In ICU's plural and select messages, each branch is a text of its own."""
    if _has_messages(text):
        for match in _ICU.finditer(text, start, end):
            yield match.start(), match.end(), Mark(match[0], "block")


@lru_cache(1)
def _has_messages(line: str) -> bool:
    return "{" in line and bool(regex.search(_ICU_OPENING, line))


def structure(text: str, start: int, end: int) -> Iterator[Found]:
    for match in _STRUCTURE.finditer(text, start, end):
        if match["block"]:
            yield match.start(), match.end(), Mark(match[0], "block")
        elif match["verbatim"]:
            yield match.start(), match.end(), Span("name", match[0], match[0])
        elif match["link"]:
            yield match.start(4), match.end(4), Mark(match[4], "opening", "link")
            yield match.start(5), match.end(5), Mark(match[5], "closing", "link")
        else:
            yield match.start(), match.end(), _entity(match)


def emphasis(text: str, start: int, end: int) -> Iterator[Found]:
    """Only runs that have a partner, which may lie beyond `end`."""
    for match in _EMPHASIS.finditer(text, start, end + 1):
        run, (first, last) = match[0], match.span()
        opens = bool(match[1]) and run in text[last : last + 1000]
        closes = bool(match[2] or not opens) and run in text[max(0, first - 1000) : first]
        is_after_text = first > 0 and not text[first - 1].isspace()
        if last <= end and closes and is_after_text and not text[last : last + 1].isalnum():
            yield first, last, Mark(run, "closing", run)
        elif last <= end and opens:
            yield first, last, Mark(run, "opening", run)


def _entity(match: Any) -> str | Mark:
    """A letter, a quote or a space inside a sentence is text. Any other stays as it is written."""
    character = html.unescape(match[0])
    neighbours = (
        match.string[match.start() - 1 : match.start()]
        + match.string[match.end() : match.end() + 1]
    )
    is_space = character.isspace() and len(neighbours) == 2 and neighbours.isalnum()
    is_text = character.isalpha() or is_space or character in "\"'’„“”«»"
    return character if is_text else Mark(match[0])


@cache
def _html() -> tuple[Any, set[str]]:
    """CommonMark's pattern for a tag, here with XML's names and numbers, and its block elements."""
    from markdown_it.common.html_blocks import block_names
    from markdown_it.common.html_re import HTML_TAG_RE

    pattern = HTML_TAG_RE.pattern.removeprefix("^").replace(
        r"[A-Za-z][A-Za-z0-9\-]*", r"\w[\w:.\-]*"
    )
    return regex.compile(pattern), {*block_names, "br"}
