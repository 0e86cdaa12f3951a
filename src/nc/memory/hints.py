"""What a text's near matches say of its translation.

A stored word counts only as far as it translates words that the text has. So a match that says
something else earns nothing for being alike (after Zhang et al. 2018).
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from nc.memory.lexicon import words_of
from nc.memory.units import Memory, Unit, untagged
from nc.models.model import Model
from nc.protection import alignment
from nc.protection.spelling import WORD
from nc.text.lines import clean

# All chosen on units that were held out of a memory, and on text of other domains.
_MATCHES, _LEAST_SIMILAR, _NEAR = 8, 0.35, 0.5  # the best one has to be near
_BY_CHANCE, _RELEVANT = 1.1, 1.4  # its similarity, plus the share of the text that the matches have
_LONG_WORD = 10  # letters
_ORDERS = (2, 3)
_ENDING, _STEM = 2, 4  # letters in which two forms of a word may differ, and that they share
_OTHER_FORM = 0.7  # how far a text has a word that it has in another form
_RELATED, _TRANSLATES, _SURE = 0.1, 0.2, 0.3  # strengths of a link
_COPY = 0.27  # the link of an unknown word to itself: a copy is better than losing it
_NO_WORD = 0.005  # the link of each stored word to no word at all
_LETTERS_A_WORD = 6


class Aligned(NamedTuple):
    """A unit without its tags, and which of its words translate which."""

    source: str
    text: str
    sources: Sequence[str]  # in lower case
    words: Sequence[str]
    links: np.ndarray  # [sources, words]


def aligned(memory: Memory, model: Model, unit: Unit) -> Aligned:
    """By the memory, and by the model's lexicon, since a small memory knows too little."""
    source, text = (clean(untagged(side)) for side in unit)
    sources, words = words_of(source), words_of(text)
    links, lower = alignment.similarity(model, sources, words), [one.lower() for one in sources]
    for (row, own), (column, word) in itertools.product(enumerate(lower), enumerate(words)):
        links[row, column] = max(links[row, column], memory.links.between(own, word.lower()))
    return Aligned(source, text, lower, words, links.clip(max=1))


class Near(NamedTuple):
    unit: Unit
    similarity: float
    source: str  # without tags
    text: str  # its translation, likewise
    words: Sequence[str]
    supports: Sequence[float]  # for each word: how far it translates words of the new text


class Evidence(NamedTuple):
    """What speaks for a translation and against it, each counted in words."""

    covered: float  # the text's words of which it has a stored translation
    phrases: float  # the matches' n-grams in it
    spelled: float  # their words in it, in their case
    strays: float  # their words in it that translate nothing in the text
    repeated: float
    misfit: float  # between its length and the one that the matches suggest


_WORTH = Evidence(3.4, 3.6, 3.9, -1.5, -2.5, -1.6)


class Hints:
    def __init__(self, source: str, memory: Memory, align: Callable[[Unit], Aligned]) -> None:
        self._align, self._written = align, words_of(source)
        self._links, self._words = memory.links, words_of(source.lower())
        found = list(itertools.islice(memory.nearest(source, _LEAST_SIMILAR, _NEAR), _MATCHES))
        self._stored = {word for unit, _ in found for word in words_of(unit.source.lower())}
        self.relevance = self._relevance(found[0][1]) if found else 0.0  # from 0 to 1
        self.matches = [self._near(*one) for one in found] if self.relevance else []

    def __bool__(self) -> bool:
        return bool(self.matches)

    def score(self, translation: str) -> float:
        """How much a translation has of what the memory vouches for, less what it shouldn't."""
        terms = zip(_WORTH, self.evidence(translation), strict=True)
        return sum(worth * amount for worth, amount in terms)

    def evidence(self, translation: str) -> Evidence:
        spellings = {word.lower(): word for word in words_of(translation)}
        words, similarity = words_of(translation.lower()), self.matches[0].similarity
        phrases, spelled = self._rewards
        links = (max((one.get(w, 0) for w in spellings), default=0) for one in self._translations)
        return Evidence(
            similarity * sum(min(1, link / _SURE) for link in links),
            sum(phrases.get(one, 0) for one in set(_grams_of(words, ""))),
            sum(spelled.get(one, 0) for one in spellings.values()),
            sum(self._strays.get(word, 0) for word in words),
            max(0, len(words) - len(spellings) - len(self._words) + len(set(self._words))),
            similarity * abs(sum(map(len, words)) - self._length) / _LETTERS_A_WORD,
        )

    def new_words_in(self, translation: str) -> dict[str, float]:
        """The text's words that its best match lacks, and how surely the translation has each."""
        own = words_of(translation.lower())
        return {
            word: min(1, max((links.get(one, 0) for one in own), default=0) / _SURE)
            for word, links in self._new_words(self.matches[0]).items()
        }

    def is_match(self, translation: str) -> bool:
        return words_of(translation.lower()) == words_of(self.matches[0].text.lower())

    @cached_property
    def is_reordered(self) -> bool:
        """Whether the best match has the same words in another order, as "B to A" has."""
        words = words_of(self.matches[0].source.lower())
        return words != self._words and sorted(words) == sorted(self._words)

    def translated(self, translation: str) -> set[str]:
        """The text's words that the translation has a stored translation of."""
        own = words_of(translation.lower())
        found = zip(self._words, self._translations, strict=True)
        return {word for word, links in found if any(links.get(w, 0) >= _TRANSLATES for w in own)}

    def other_words(self) -> Iterator[tuple[str, float]]:
        """The best stored translation of each word that no match has one of, with its link."""
        offered = {word.lower() for word, support in self._supports() if support > 1 / 2}
        for word in dict.fromkeys(self._words):
            links = self._links.of(word)
            best = max(links, key=links.__getitem__, default="")
            if best.isalpha() and best not in offered and links[best] >= _TRANSLATES:
                yield best, links[best]

    def patched(self, match: Near) -> str:
        """Its text, with stored translations of the new words in place of its unsupported ones."""
        new = self._new_words(match)
        known = (max(links, key=links.__getitem__) for links in new.values())
        spelled = {word.lower(): word for word in (*self._written, *dict(self._supports()))}
        fillers, pieces, end = [spelled.get(word, word) for word in known], [], 0
        places = zip(WORD.finditer(match.text), match.supports, strict=True)
        runs = itertools.groupby(places, lambda one: one[1] < _SURE and one[0][0].isalpha())
        gaps = [[place for place, _ in run] for is_gap, run in runs if is_gap]
        for left, gap in zip(range(len(gaps), 0, -1), gaps, strict=True):
            own, fillers = (fillers, []) if left == 1 else (fillers[:1], fillers[1:])
            own = [word[0].upper() + word[1:] if gap[0][0].istitle() else word for word in own]
            pieces += [match.text[end : gap[0].start()], " ".join(own)]
            end = gap[-1].end()
        return clean("".join([*pieces, match.text[end:]]))

    def _new_words(self, match: Near) -> dict[str, dict[str, float]]:
        """The text's words that a match lacks, with their translations."""
        old = words_of(match.source.lower())
        return {
            word: links
            for word, links in zip(self._words, self._translations, strict=True)
            if word.isalpha() and word not in old and not any(_is_form(o, word) for o in old)
        }

    def _relevance(self, similarity: float) -> float:
        """Short sentences are often alike by chance, but then share only their short words."""
        sizes = {word: min(len(word), _LONG_WORD) ** 2 for word in self._words if word.isalpha()}
        shared = (w for w in sizes if w in self._stored or self._other_forms(w))
        share = sum(map(sizes.__getitem__, shared)) / max(1, sum(sizes.values()))
        return min(max((similarity + share - _BY_CHANCE) / (_RELEVANT - _BY_CHANCE), 0), 1)

    @cached_property
    def _length(self) -> float:
        """In letters, of a translation that is as much longer as the matches' are."""
        source, target = (sum(len(one.unit[side]) for one in self.matches) for side in (0, 1))
        return sum(map(len, self._words)) * target / source

    @cached_property
    def _translations(self) -> list[dict[str, float]]:
        """For each of the text's words."""

        def of_other_forms(word: str) -> dict[str, float]:
            links = (
                one for other in self._other_forms(word) for one in self._links.of(other).items()
            )
            return {target: _OTHER_FORM * link for target, link in links}

        return [self._links.of(w) or of_other_forms(w) or {w: _COPY} for w in self._words]

    @cached_property
    def _rewards(self) -> tuple[dict[tuple[str, ...], float], dict[str, float]]:
        """For the matches' n-grams in lower case, and for their words as they are spelled."""
        phrases: dict[tuple[str, ...], float] = {}
        spelled: dict[str, float] = {}
        for _, similarity, _, _, words, supports in self.matches:
            grams = _grams_of([word.lower() for word in words], "")
            for gram, own in zip(grams, _grams_of(supports, 1.0), strict=True):
                phrases[gram] = max(phrases.get(gram, 0), similarity * min(own))
            for word, support in zip(words, supports, strict=True):
                spelled[word] = max(spelled.get(word, 0), similarity * support)
        return phrases, spelled

    @cached_property
    def _strays(self) -> dict[str, float]:
        """The matches' words that translate nothing in the text, and how surely."""
        supports: Counter[str] = Counter()
        for word, support in self._supports():
            supports[word.lower()] = max(supports[word.lower()], support)  # type: ignore[assignment]
        linked = {t for links in self._translations for t, link in links.items() if link > _RELATED}
        return {word: max(0, 1 - 2 * s) for word, s in supports.items() if word not in linked}

    def _supports(self) -> Iterator[tuple[str, float]]:
        return (pair for one in self.matches for pair in zip(one.words, one.supports, strict=True))

    def _near(self, unit: Unit, similarity: float) -> Near:
        # A phrase is given to a model with a full stop, so its match gets one too.
        stop = "." * (self._words[-1] == "." and unit.source[-1].isalnum())
        aligned = self._align(Unit(unit.source + stop, unit.target + stop))
        has, links = np.array(list(map(self._has, aligned.sources))), aligned.links
        missing = (has == 0) & np.array(list(map(str.isalpha, aligned.sources)), bool)
        supports = (has @ links**2 + _NO_WORD * similarity) / ((links**2).sum(0) + _NO_WORD)
        # A missing word of which nothing is known may be translated by any such word.
        if (links[missing].max(1, initial=0) < _TRANSLATES).any():
            supports *= np.minimum(1, (has[:, None] * links).max(0, initial=0) / _SURE) ** 2
        return Near(
            unit, similarity, aligned.source, aligned.text, aligned.words, supports.tolist()
        )

    def _has(self, word: str) -> float:
        if word in self._words:
            return 1.0
        return _OTHER_FORM * any(_is_form(word, own) for own in self._words)

    def _other_forms(self, word: str) -> list[str]:
        return sorted(other for other in self._stored if _is_form(other, word))


def _is_form(word: str, other: str) -> bool:
    """Whether `other` has another ending, or is a compound of it. A prefix may negate a word."""
    if len(word) < _STEM or word[:_STEM] not in other:
        return False
    stem = max(_STEM, len(word) - _ENDING, len(other) - _ENDING - 1)
    is_part = len(other) - len(word) >= _STEM and word in other
    return is_part or (min(len(word), len(other)) >= stem and word[:stem] == other[:stem])


def _grams_of(items: Sequence, edge: object) -> list[tuple]:
    padded = (edge, *items, edge)
    return [padded[i : i + n] for n in _ORDERS for i in range(len(padded) - n + 1)]
