"""What is not a word is copied: one rule about a token's shape serves for every syntax."""

from collections.abc import Iterator
from typing import Any

import regex

from nc.protection.notation import Notation
from nc.protection.quantities import read_quantities
from nc.protection.segment import Tag
from nc.protection.skeleton import KEY, TAG, TAGS, Found, Skeleton, Span
from nc.protection.spelling import LETTER, UNSPACED, Spelling

_LEGIBLE_LENGTH = 12
_BRACKETS = {"(": ")", "[": "]", "<": ">"}
_EMOJI = r"[\p{Emoji_Presentation}\p{Extended_Pictographic}]"
_TOKEN = regex.compile(
    # An emoji, an emoticon, a footnote's mark after its word, or a telephone number; or else what
    # lies between those, spaces and dashes. Braces may hold spaces.
    rf"(?P<sign>(?:(?={_EMOJI}|.\ufe0f?\u20e3|.\ufe0f)\X)++|(?<!\S)[:;<=]-?[^\s\w{TAGS}]?[^\s{TAGS}](?![^\s{TAGS}])"
    rf"|[:;]-?[()](?!\S)|(?:\[\d{{1,3}}\])++(?![\w=]))"
    r"|(?P<telephone>(?=(?:[-+()/ ]{0,3}\d){7})(?:\+\d{1,3}|\(\d{3}\)|\(?0\d{2,5}\)?|\d{3}(?=-\d{3}-))"
    r"(?:[-/ ]{0,3}(?:\(\d++\)|\d++)){1,7}+(?![\w]|[.,:]\d))"
    rf"|(?:\{{\{{?[^{{}}]{{0,100}}\}}|(?!(?&sign))[^\s–—…，。、！？：；{UNSPACED}])++"
)
_OUTER = rf"\p{{Quotation_Mark}}()\[\]¿¡{TAGS}"
_CORE = regex.compile(rf"[{_OUTER}]*+(.*?)(?:(?<![{_OUTER}.,;:!?])[{_OUTER}.,;:!?]*+)?", regex.S)
# Letters, or a 0 for each quantity, and what may join them or stand around them in prose.
_WORD = rf"(?:(?!\p{{Ll}}+\p{{Lu}}){LETTER}{{1,79}}+|0(?:\p{{Ll}}{{3,}}+|er|s)?)"
_WORDS = regex.compile(
    rf"[*<\p{{So}}]*+(?:-(?=\p{{Ll}}{{3}}))?{_WORD}(?:(?:[-‐‑'’´`/,;!?()\p{{Quotation_Mark}}\p{{Cf}}·]{{1,3}}+|\.{{2,}}+"
    rf"|\.-?(?={LETTER}{{1,2}}(?:\.|$)(?<!\w\w\w\.\w\w))|[.:!?](?=\p{{Lu}}\p{{Ll}}++$)|(?<=0)[:+x×*]?(?=0)|(?<=\.0|[.:])(?=0)"
    rf"){_WORD})*+[-*>\p{{So}}]*+",
    regex.V1,
)
_CODE_WITH_NUMBER = regex.compile(r"(?<!\p{L})\p{Lu}++-0|0-\p{Lu}{2}|\p{M}{5}")
_INDEX = regex.compile(rf"(?<=\w)[{TAGS}]+(?=0)|(?<=0)[{TAGS}]+(?=\w)")  # as in "m<sup>2</sup>"
_FOOTNOTE = regex.compile(
    rf"(?<=(?:\p{{L}}{{3}}|\p{{L}}[.,;:!?])[{TAGS}]?)([{TAGS}](?:(?1)|\[?[\d,*†]{{1,9}}\]?)[{TAGS}])"
)
_COMPOUND_ENDING = regex.compile(r"(?<=^[^/@=_]*)(?:-\p{L}\p{Ll}{2,})+$")
_IS_COUNT = regex.compile(r"^\d|^%.*[difun]$|(?i:count|num|total|amount)|^\W*n\W*$|^#\d")


def copied_tokens(
    text: str, skeleton: Skeleton, spelling: Spelling, notation: Notation
) -> Iterator[Found]:
    """The spans and tags that a model is not to be trusted with, other than quantities."""
    masked = ""
    for token in _TOKEN.finditer(text):
        if token[0].isalpha() and token[0][1:].islower() and len(token[0]) < 80:
            continue
        if token["sign"]:
            yield *token.span(), Tag(token[0])
            continue
        masked = masked or _with_quantities_masked(text, notation)
        for start, end in _cores(text, *token.span(), skeleton, spelling):
            shape = regex.sub("0+", "0", KEY.sub("", _INDEX.sub("^", masked[start:end])))
            is_prose = _WORDS.fullmatch(shape) and not _CODE_WITH_NUMBER.search(shape)
            if not token["telephone"] and (is_prose or not shape):
                continue
            if ending := _COMPOUND_ENDING.search(text[start:end]):  # as in "%s-Datei"
                end = start + ending.start()
            written, read = text[start:end], skeleton.source(text[start:end])
            is_signs = len(set(read)) > 1 or (read[1:] and read[0] not in "-.")
            if any(map(str.isalnum, read)) or (is_signs and (end < token.end() or read[0] in "{%")):
                is_plain = read.replace("-", "").isalnum() and read == written
                is_legible = is_plain and len(read) <= _LEGIBLE_LENGTH and spelling.knows(read)
                kind: Any = "number" if _IS_COUNT.search(read) or token["telephone"] else "name"
                yield start, end, Span(kind, read, written, is_legible)
            elif is_signs:
                yield start, end, Tag(written)


def footnote_marks(text: str, skeleton: Skeleton) -> Iterator[Found]:
    """A pair of tags around a number that clings to a word is no part of its sentence."""
    for mark in _FOOTNOTE.finditer(text):
        if skeleton.partners.get(mark[0][0]) == mark[0][-1]:
            yield *mark.span(), Tag(mark[0])


def unknown_runs(text: str, spelling: Spelling) -> Iterator[Found]:
    """Scripts and signs that the model never saw."""
    for start, end in spelling.unknown_runs(text):
        run = text[start:end]
        if run in "([<)]>":
            yield (
                start,
                end,
                Tag(run, "opening" if run in "([<" else "closing", _BRACKETS.get(run, run)),
            )
        elif run == "&" or run[0].isalpha():
            yield start, end, Span("and" if run == "&" else "name", run, run)
        else:
            yield start, end, Tag(run)


def _with_quantities_masked(text: str, notation: Notation) -> str:
    characters = list(text)
    for one in read_quantities(text, notation):
        if one.weight == "digits":
            characters[one.start : one.end] = "0" * (one.end - one.start)
    return "".join(characters)


def _cores(
    text: str, start: int, end: int, skeleton: Skeleton, spelling: Spelling
) -> Iterator[tuple[int, int]]:
    """A token without its sentence's punctuation. It keeps the partners of its brackets and tags."""
    first, last = _CORE.fullmatch(text, start, end).span(1)
    for opening, closing in _BRACKETS.items():
        last += text[last:end].startswith(closing) and text.count(
            opening, first, last
        ) > text.count(closing, first, last)
    for tag in TAG.finditer(text, first, last):
        partner = text.find(skeleton.partners.get(tag[0], tag[0]), start, end)
        before = text[first : tag.start()]
        is_note = before[-1:] in ".,;:!?" or (before.isalpha() and len(before) > 2)
        if partner < 0 or (is_note and not text[tag.end()].islower()):  # the tag parts two tokens
            yield from _cores(text, start, tag.start(), skeleton, spelling)
            yield from _cores(text, tag.end(), end, skeleton, spelling)
            return
        first, last = min(first, partner), max(last, partner + 1)
    yield first, last
