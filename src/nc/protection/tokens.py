"""What is not a word is copied: one rule about a token's shape serves for every syntax."""

from collections.abc import Iterator

import regex

from nc.protection.notation import Notation, may_be_symbol
from nc.protection.quantities import read_quantities
from nc.protection.skeleton import KEY, TAG, TAGS, Found, Skeleton, Span
from nc.protection.spelling import LETTER, UNSPACED, Spelling
from nc.text.segment import Tag

_LEGIBLE_LENGTH = 12
_BRACKETS = {"(": ")", "[": "]", "<": ">"}
_TOKEN = regex.compile(
    # A sign is an emoji, an emoticon, or a footnote's mark: in brackets, or in tags after a word.
    r"(?P<sign>(?:(?=[\p{Emoji_Presentation}\p{Extended_Pictographic}]|.[\ufe0f\u20e3])\X)++"
    rf"|(?<!\S)[:;<=]-?[^\s\w{TAGS}]?[^\s{TAGS}](?![^\s{TAGS}])|[:;]-?[()](?!\S)"
    rf"|(?:\[(?:\d{{1,3}}|\^\w{{1,20}})\])++(?![\w=])|(?<=(?:\p{{L}}{{3}}|\p{{L}}[.,;:!?])[{TAGS}]?)"
    rf"(?P<note>[{TAGS}](?:(?&note)|\[?[\d,*†]{{1,9}}\]?)[{TAGS}])(?![{TAGS}]*\w))"
    # Only telephone numbers and templates hold spaces.
    rf"|[\p{{Quotation_Mark}}{TAGS}]{{0,9}}+\K"
    r"(?P<telephone>(?=(?:[-+()/ ]{0,3}\d){7})(?:\+\d{1,3}|\(\d{3}\)|\(?0\d{2,5}\)?|\d{3}-\d{3}-)"
    r"(?:[-/ ]{0,3}(?:\(\d++\)|\d++)){1,7}+(?!\w|[.,:]\d))"
    r"|(?:\{\{?[^{}]{0,100}\}|<[%?][^<>]{0,100}[%?]>"
    rf"|(?!(?&sign))[^\s–—…，。、！？：；{UNSPACED}])++"
)
_OUTER = rf"\p{{Quotation_Mark}}()\[\]¿¡{TAGS}"
_CORE = regex.compile(rf"[{_OUTER}]*+(.*?)(?:(?<![{_OUTER}.,;:!?])[{_OUTER}.,;:!?]*+)?")
# Letters with no capital after a small first one, or a 0 for each quantity, with an ending.
_WORD = rf"(?:(?!\p{{Ll}}+\p{{Lu}}|\p{{Lu}}+-0){LETTER}{{1,79}}+|0++(?:\p{{Ll}}{{3,}}+|er|s)?)"
_JOINT = (
    r"(?:(?!(?<=0)-\p{Lu}{2})[-‐‑´`/,;!?()·\p{Quotation_Mark}\p{Cf}]{1,3}+|\.{2,}+"
    r"|\.-|(?<!\p{Ll}{3})\.(?=\p{L}(?:\.|$))"  # as in "z.B.", and not in "main.c"
    r"|[.:!?]\p{Quotation_Mark}?(?=\p{Lu}\p{Ll}++$|0)|(?<=0)[+x×*](?=0))"
)
_PROSE = regex.compile(
    r"(?V1)(?:\p{Sm}(?=0)|[*<>\p{So}]*+-?|\.{3})"
    rf"{_WORD}(?:{_JOINT}{_WORD})*+(?:(?<=0)[+x]|[-*<>)\p{{So}}]*+)"
)
# An option's letter, a pile of accents, and an index as in "m<sup>2</sup>" only look like prose.
_NO_PROSE = regex.compile(rf"^-\w\w?$|\p{{M}}{{5}}|\w[{TAGS}]+0|0[{TAGS}]+\w")
_UNTAGGED = regex.compile(f"[^{TAGS}]+")
_COMPOUND_ENDING = regex.compile(r"[^/@=_]*?[\w}]((?:-\p{L}\p{Ll}{2,}+)++)")
_IS_COUNT = regex.compile(r"^[\d+(]|^%.*[difun]$|(?i:count|num|total|amount)|^\W*n\W*$|^#\d")


def copied_tokens(
    text: str, skeleton: Skeleton, source: Notation, spelling: Spelling
) -> Iterator[Found]:
    """The spans and tags that a model is not to be trusted with, other than quantities."""
    masked, unit_starts = list(text), set()
    for one in read_quantities(text, source) if any(map(str.isdecimal, text)) else ():
        if one.weight == "digits":
            masked[one.start : one.end] = "0" * (one.end - one.start)
            unit_starts |= {one.end + 1} if one.kind == "amount" and not one.unit else set()

    def is_prose(start: int, end: int) -> bool:
        shape = "".join(masked[start:end])
        return bool(_PROSE.fullmatch(KEY.sub("", shape) or "a")) and not _NO_PROSE.search(shape)

    for token in _TOKEN.finditer(text):
        word = token[0].rstrip(".,;:!?)")
        if token.start() in unit_starts and may_be_symbol(word) and not spelling.is_word(word):
            yield token.start(), token.start() + len(word), Span("name", word, word)
        elif token["sign"] and skeleton.is_balanced(token[0]):
            yield token.start(), token.end(), Tag(token[0])
        elif token["telephone"]:
            yield token.start(), token.end(), Span("number", token[0], token[0])
        elif not (token[0].isalpha() and token[0][1:].islower() and len(token[0]) < 80):
            start, end = _core(text, *token.span())
            if is_prose(start, end):
                continue
            # Tags belong to a code, unless they mark a word or reach out of it.
            inner = "".join(
                skeleton.partners.get(tag, tag) for tag in TAG.findall(text, start, end)
            )
            ends = [text.find(partner, *token.span()) for partner in inner[:50]]
            start, end = min([start, *ends]), max([end, *(place + 1 for place in ends)])
            cores = [_core(text, *one.span()) for one in _UNTAGGED.finditer(text, *token.span())]
            has_word = any(b - a > 2 and text[a:b].isalpha() for a, b in cores)
            is_whole = start >= 0 and skeleton.is_balanced(text[start:end]) and not has_word
            for first, last in [(start, end)] if is_whole else cores:
                if not is_prose(first, last):
                    yield from _copied(
                        text[first:last], first, last < token.end(), skeleton, spelling
                    )


def unknown_runs(text: str, spelling: Spelling) -> Iterator[Found]:
    """Scripts and signs that the model never saw."""
    for start, end in spelling.unknown_runs(text):
        if (run := text[start:end]) == "&" or run[0].isalpha():
            yield start, end, Span("and" if run == "&" else "name", run, run)
        elif run in _BRACKETS:
            yield start, end, Tag(run, "opening", _BRACKETS[run])
        else:
            yield start, end, Tag(run, "closing" if run in ")]>" else "alone", run)


def _core(text: str, start: int, end: int) -> tuple[int, int]:
    """A token without its sentence's punctuation. It keeps the partner of a bracket."""
    start, last = _CORE.fullmatch(text, start, end).span(1)
    core, after = text[start:last], text[last:end]
    is_open = any(after[:1] == b and core.count(a) > core.count(b) for a, b in _BRACKETS.items())
    return start, last + (2 if after[:2] == "()" else is_open or core[:1] == after[:1] == ":")


def _copied(
    code: str, start: int, has_stop: bool, skeleton: Skeleton, spelling: Spelling
) -> Iterator[Found]:
    """Mere signs are no part of a sentence, unless its punctuation follows them."""
    if compound := _COMPOUND_ENDING.fullmatch(code[-200:]):  # as in "%s-Datei"
        code = code.removesuffix(compound[1])
    read, end = skeleton.source(code), start + len(code)
    is_signs = len(read) > 1 and set(read) != {"-"}
    if any(map(str.isalnum, read)) or (is_signs and (has_stop or read[0] in "{%")):
        is_plain = code.replace("-", "").isalnum() and len(code) <= _LEGIBLE_LENGTH
        span = Span("name", read, code, is_plain and spelling.knows(code))
        yield start, end, span._replace(kind="number") if _IS_COUNT.search(read) else span
    elif is_signs:
        yield start, end, Tag(code)
