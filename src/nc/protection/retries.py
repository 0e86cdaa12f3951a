"""Other ways to go about a part, for when its translation has lost some of its words."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from nc.protection.alignment import Translations
from nc.protection.layout import Part, Slot
from nc.protection.skeleton import Span
from nc.protection.spelling import LETTERS, Spelling

_GAP = "\0"  # in place of a span
_DOUBLE_QUOTES = '"„“”«»「」'
_JOINT = regex.compile(
    rf"((?:\s*+(?:[,;:/>|()，、；：（）{_DOUBLE_QUOTES}]|(?<=\s)[-–—](?=\s)))++\s*+)"
)
_PLAIN_QUOTES = dict.fromkeys(map(ord, _DOUBLE_QUOTES), '"')
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:[-'’][\p{L}\p{M}]+)*")


class Retry(NamedTuple):
    way: str  # as an explanation names it
    pieces: Sequence[str | Slot]


@dataclass(frozen=True)
class Retries:
    spelling: Spelling
    translations: Translations
    most_spans: int

    def of(self, part: Part, lost: Mapping[str, float]) -> Iterator[Retry]:
        """`lost` has the words that the channel can't account for, with their log-probabilities."""
        text = _GAP.join(part.texts)
        if _JOINT.search(text):
            yield Retry("split at its punctuation", list(self._split(text, part.spans)))
        words = list(_WORD.finditer(text))
        missing = [(word, lost[key]) for word in words if (key := word_key(word[0])) in lost]
        if 2 * len(missing) >= len(words):
            yield Retry("left as it is", [_as_written(part) + part.added_stop])
        if demanded := self._demanded(text, missing, self.most_spans - len(part.spans)):
            named = ", ".join(span.source for span in demanded.values())
            yield Retry(f"with {named} demanded", [Slot(_with_spans(part, demanded))])

    def _split(self, text: str, spans: Sequence[Span]) -> Iterator[str | Slot]:
        """Each piece is given to the model as a sentence."""
        left, stop = iter(spans), "." * self.spelling.knows(".")
        for number, piece in enumerate(_JOINT.split(text)):
            first, *others = piece.split(_GAP)
            own = tuple(next(left) for _ in others)
            if number % 2:
                yield unicodedata.normalize("NFKC", piece.translate(_PLAIN_QUOTES))
            elif not LETTERS.search(piece):
                yield _as_written(Part((first, *others), own))
            else:
                opened = first[:1].upper() + first[1:] if self.spelling.has_capitals else first
                is_open = piece[-1].isalnum() or piece[-1] == _GAP
                part = Part((opened, *others), own, added_stop=stop * is_open)
                yield Slot(part, ending="" if is_open else None, is_continuation=number > 0)

    def _demanded(
        self, text: str, missing: Sequence[tuple[regex.Match, float]], most: int
    ) -> dict[tuple[int, int], Span]:
        """The lexicon's translation of a word that it knows, and a copy of a name."""
        found: dict[tuple[int, int], Span] = {}
        for word, _ in missing:
            start, end = word.span()
            if translation := self.translations.of(word[0]):
                found[start, end] = Span("term", word[0], translation)
            elif word[0][0].isupper() and not self.spelling.is_ordinarily_lower(word[0]):
                latest = next(reversed(found), None)
                if latest and latest[1] + 1 == start and found[latest].kind == "name":
                    start, _ = latest
                    del found[latest]
                found[start, end] = Span("name", text[start:end], text[start:end])
        kept = sorted(found, key=lambda place: found[place].kind != "name")[: max(most, 0)]
        return {place: found[place] for place in sorted(kept)}


def word_key(word: str) -> str:
    """The same for a word with and without its punctuation and capitals."""
    return "".join(LETTERS.findall(word)).casefold()


def _as_written(part: Part) -> str:
    return part.with_words([span.target for span in part.spans])[0]


def _with_spans(part: Part, added: Mapping[tuple[int, int], Span]) -> Part:
    """The places are in its texts, joined with a gap for each span."""
    text = _GAP.join(part.texts)
    gaps = [(place, place + 1) for place, sign in enumerate(text) if sign == _GAP]
    spans = dict(zip(gaps, part.spans, strict=True)) | dict(added)
    places = sorted(spans)
    edges = [0, *(edge for place in places for edge in place), len(text)]
    texts = tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
    return part._replace(texts=texts, spans=tuple(spans[place] for place in places))
