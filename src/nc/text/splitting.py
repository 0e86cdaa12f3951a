"""Cutting a line into parts like those a model was trained on, since it drops content otherwise."""

import re
from collections.abc import Callable, Sequence

import sentencex
from pydantic import Field

from nc import limits
from nc.storage.schema import Schema

# Where to cut a sentence that is too long, best first.
_BREAKS = [
    re.compile(r"[.!?…;:][\"'’”“»«)]* |[。！？；：]"),
    re.compile(r", | [-–—] |[，、]"),
    re.compile(r" "),
]
_UNSPACED_LANGUAGES = ("zh", "ja")


class UsualLength(Schema):
    """The most that a line of the training data usually held."""

    tokens: int = Field(200, ge=2, le=limits.PART_TOKENS)
    sentences: int = Field(1, ge=1)


def sentences_of(text: str, language: str) -> list[str]:
    return [sentence for sentence in sentencex.segment(language, text) if sentence.strip()]


def split_line(
    line: str, language: str, usual: UsualLength, count_tokens: Callable[[str], int]
) -> list[str]:
    """Parts that hold all of a clean line, in order. A blank line has none."""
    sentences = sentences_of(line, language)
    if len(sentences) <= usual.sentences and count_tokens(line) <= usual.tokens:
        return [line] if line else []

    def shorten(text: str) -> list[str]:
        if len(text) <= 1 or count_tokens(text) <= usual.tokens:
            return [text]
        cut = _best_cut(text)
        return shorten(text[:cut].strip()) + shorten(text[cut:].strip())

    return [part for sentence in sentences for part in shorten(sentence.strip())]


def join_parts(parts: Sequence[str], language: str) -> str:
    return ("" if language.startswith(_UNSPACED_LANGUAGES) else " ").join(parts)


def _best_cut(text: str) -> int:
    """The best kind of break that is not at the very edge, nearest the middle."""
    middle, margin = len(text) // 2, len(text) // 8
    for pattern in _BREAKS:
        cuts = [m.end() for m in pattern.finditer(text) if margin < m.end() < len(text) - margin]
        if cuts:
            return min(cuts, key=lambda cut: abs(2 * cut - 1 - len(text)))
    return middle
