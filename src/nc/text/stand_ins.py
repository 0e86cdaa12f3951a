"""Words that take the place of spans: a model translates them readily, and each is one token."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from nc.text.items import Kind, Span
from nc.text.layout import Part
from nc.text.numerals import Numerals
from nc.text.spelling import Spelling
from nc.text.vocabulary import EOS, Vocabulary

_NAMES = ("Tom", "John", "David", "Peter", "Anna", "Paul", "Boston", "London", "Paris", "China")
_NUMBERS = (10, 20, 30, 3, 4, 5, 6, 2, 7, 8, 9, 100)
_ORDINALS = (3, 2, 4, 5)
MOST_SPANS = 6  # in one part: each takes a share of the beam


class StandIn(NamedTuple):
    source: str
    target: str
    token: int


class StandIns:
    def __init__(
        self,
        vocabulary: Vocabulary,
        numerals: tuple[Numerals, Numerals],
        cognates: Sequence[tuple[str, str]],
        source: Spelling,
    ) -> None:
        """`vocabulary` is the target's. `cognates` are words that the model keeps as they are."""
        self._vocabulary, self._numerals, self._cognates = vocabulary, numerals, cognates

        self._source = source

    @property
    def capacity(self) -> int:
        """How many spans a part may have."""
        return min(MOST_SPANS, len(self._anything))

    def choose(self, part: Part) -> list[StandIn]:
        """One for each span, each of them different, and if possible none that the text has."""
        words = "".join([*part.texts, part.prefix]).lower()
        chosen: list[StandIn] = []
        for span in part.spans:
            free = [one for one in self._fitting(span) if all(one.token != c.token for c in chosen)]
            unused = (one for one in free if not self._is_in(one, words))
            chosen.append(next(unused, free[0]))
        return chosen

    def _fitting(self, span: Span) -> Iterator[StandIn]:
        if span.target == "1":  # which takes the singular
            yield from self._single([("1", "1")])
        if span.kind == "number" and regex.fullmatch(r"\d\d?:\d\d", span.target):
            yield from self._times
        is_proper = span.kind == "term" and span.target[0].isupper()
        yield from self._by_kind["name" if is_proper else span.kind]
        yield from self._anything

    def _is_in(self, one: StandIn, words: str) -> bool:
        spelled = self._numerals[0].spellings(int(one.source)) if one.source.isdecimal() else ()
        return any(word in words for word in (one.source.lower(), one.target.lower(), *spelled))

    @cached_property
    def _by_kind(self) -> dict[Kind, list[StandIn]]:
        numbers = self._single([(str(number), str(number)) for number in _NUMBERS])
        numbers.sort(key=lambda one: not self._source.is_word(one.source))
        names = self._single([(name, name) for name in _NAMES])
        nouns = self._single(self._cognates)
        spelled = [[side.spellings(n, True) for side in self._numerals] for n in _ORDINALS]
        ordinals = self._single(
            [(source[0], target[0]) for source, target in spelled if source and target]
        )
        return {
            "number": numbers + names + nouns,
            "ordinal": ordinals + numbers,
            "name": names + nouns + numbers,
            "term": nouns + names + numbers,
        }

    @cached_property
    def _times(self) -> list[StandIn]:
        times = (regex.fullmatch(r"▁?(\d\d?:\d\d)", piece) for piece in self._vocabulary.pieces)
        return self._single([(time[1], time[1]) for time in times if time])

    @cached_property
    def _anything(self) -> list[StandIn]:
        """For a vocabulary without digits or names: its rarest letters or words."""
        vocabulary, found = self._vocabulary, {}
        for token in reversed(range(2, len(vocabulary))):
            if (
                token not in vocabulary.never_emitted
                and (text := vocabulary.decode([token])).isalpha()
            ):
                found[text] = StandIn(text, text, token)
            if len(found) == 2 * MOST_SPANS:
                break
        return list(found.values())

    def _single(self, pairs: Sequence[tuple[str, str]]) -> list[StandIn]:
        """Those whose target is one token, after any that only spells a space."""
        vocabulary, found = self._vocabulary, []
        for (source, target), ids in zip(
            pairs, vocabulary.encode([t for _, t in pairs]), strict=True
        ):
            tokens = [token for token in ids if token != EOS and token not in vocabulary.blank]
            if len(tokens) == 1 and vocabulary.decode(tokens) == target:
                found.append(StandIn(source, target, tokens[0]))
        return found


def with_english_articles(text: str, part: Part, stand_ins: Sequence[StandIn]) -> str:
    """With "a" or "an" to suit each term, and not its stand-in."""
    for span, one in zip(part.spans, stand_ins, strict=True):
        if span.kind == "term":
            ending = "n" * bool(regex.match(r"(?i)[aio]|e(?!u)|u(?!ni|s|r[ai]|t)", span.target))
            text = regex.sub(rf"\b([Aa])n?(?= {regex.escape(one.target)}\b)", rf"\1{ending}", text)
    return text
