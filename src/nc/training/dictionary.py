"""What a sample of a corpus shows of its words: their case, their frequency and their partners."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import regex

from nc.protection.alignment import word_probabilities

_WORD = regex.compile(r"\w+(?:['’-]\w+)*")
_QUOTED = regex.compile(r"(?<!\S)(\p{QMark})\w\P{QMark}*(\p{QMark})(?!\w)")
_FUNCTION_WORDS = 100  # a language's commonest
_FEWEST_SIGHTINGS = 3
# Of p(word | partner) and p(partner | word). One is low where a word has many forms.
_LIKELIER, _LESS_LIKELY = 0.4, 0.1

Pair = tuple[str, str]


class Link(NamedTuple):
    """A word of each side of a pair, which translate each other."""

    first: regex.Match
    second: regex.Match

    @property
    def words(self) -> Pair:
        return self.first[0], self.second[0]


class Words:
    """One language's."""

    def __init__(self, texts: Sequence[str]) -> None:
        rows = list(map(_WORD.findall, texts))
        self._inner = Counter(word for row in rows for word in row[1:])
        self.rows = [[word.lower() for word in row] for row in rows]
        self.counts = Counter(word for row in self.rows for word in row)
        self.by_frequency = [word for word, _ in self.counts.most_common()]
        self._common = set(self.by_frequency[: min(_FUNCTION_WORDS, len(self.counts) // 10)])
        self.letters = sorted(filter(str.isalpha, set("".join(self.counts)))) or ["x"]
        self.quotes = [marks for text in texts for marks in _QUOTED.findall(text)] or [('"', '"')]

    def is_content(self, word: str) -> bool:
        return word.isalpha() and word.lower() not in self._common

    def has_capital(self, word: str) -> bool:
        """Whether it has one inside a sentence too."""
        return word[0].isupper() and self._inner[word] > self._inner[word.lower()]

    def continued(self, text: str) -> str:
        """Without the capital that it has only as a sentence's start."""
        first = _WORD.match(text)
        return text[0].lower() + text[1:] if first and not self.has_capital(first[0]) else text


class Dictionary:
    """Without a second side, as for a language model, each word is its own partner."""

    def __init__(self, firsts: Sequence[str], seconds: Sequence[str] | None) -> None:
        first = Words(firsts)
        self.sides = first, Words(seconds) if seconds else first
        self._partners = _partners(*self.sides) if seconds else None

    def links(self, pair: Pair) -> list[Link]:
        """Those that are beyond doubt, in the order of the first side."""
        firsts, seconds = (list(_WORD.finditer(text)) for text in pair)
        if self._partners is None:
            return list(map(Link, firsts, seconds))
        lower = [word[0].lower() for word in seconds]
        found = [
            (i, j)
            for i, word in enumerate(firsts)
            if (partners := self._partners.get(word[0].lower()))
            for j, other in enumerate(lower)
            if other in partners
        ]
        rows, columns = Counter(i for i, _ in found), Counter(j for _, j in found)
        return [Link(firsts[i], seconds[j]) for i, j in found if rows[i] == columns[j] == 1]

    def is_content(self, link: Link) -> bool:
        return all(side.is_content(word) for side, word in zip(self.sides, link.words, strict=True))

    def capitals(self, link: Link) -> int:
        """2 for a name, and 1 for a noun where one of the languages marks those."""
        return sum(s.has_capital(word) for s, word in zip(self.sides, link.words, strict=True))


def _partners(first: Words, second: Words) -> dict[str, set[str]]:
    forward, backward = word_probabilities(first.rows, second.rows, _LESS_LIKELY)
    partners = defaultdict(set)
    for (word, other), there in forward.items():
        is_seen = min(first.counts[word], second.counts[other]) >= _FEWEST_SIGHTINGS
        if is_seen and max(there, back := backward.get((other, word), 0)) >= _LIKELIER and back:
            partners[word].add(other)
    return partners
