"""Ways to make pairs that look like real text of those that a corpus has.

Each takes a batch of pairs, with what the model reads first, and gives the pairs to train on.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence

import regex

from nc.protection.placeholders import TAUGHT
from nc.training.dictionary import Dictionary, Link, Pair

SIGNS = "()/;:>|"
_SEPARATORS = (", ",) * 6 + ("; ", ";", " / ", "/", " > ", " | ", " - ")
_JOINTS = (", ", ", ", "; ", "; ", ": ", " - ", "")
_FULL_STOP = regex.compile(r"[.。]$")
_NUMBER = regex.compile(r"[0-9]{2,}|[3-9]")  # 1 and 2 often change the grammar around them
_BOUND = regex.compile(r"\d+(?=\p{L}|:\d)|(?<=\d:)\d+")  # by an ending, as in "3rd", or a clock

Pairs = Sequence[Pair]


class Modifiers:
    def __init__(self, dictionary: Dictionary, generator: random.Random) -> None:
        self._dictionary, self._random = dictionary, generator

    def names(self, pairs: Pairs) -> Iterator[Pair]:
        """A name or a noun that nobody has seen is copied."""
        for pair in pairs:
            links = self._nouns(pair, self._random.choice((1, 1, 2)))
            yield _replaced(pair, {link: (self._new_name(),) * 2 for link in links})

    def placeholders(self, pairs: Pairs) -> Iterator[Pair]:
        for pair in pairs:
            links = self._nouns(pair, self._random.choice((1, 1, 2, 3)))
            signs = self._random.sample(TAUGHT, len(links))
            yield _replaced(pair, {link: (s, s) for link, s in zip(links, signs, strict=True)})

    def loans(self, pairs: Pairs) -> Iterator[Pair]:
        """A word that is already in the target language takes its place in the translation."""
        for pair in pairs:
            links = self._some(self._content(pair), self._random.choice((1, 1, 2)))
            yield _replaced(pair, {link: (link.second[0],) * 2 for link in links})

    def untranslated(self, pairs: Pairs) -> Iterator[Pair]:
        return ((second, second) for _, second in pairs)

    def phrases(self, pairs: Pairs) -> Iterator[Pair]:
        """Words and phrases that stand alone."""
        for pair in pairs:
            if phrase := self._phrase(pair, self._random.choice((1, 1, 1, 2, 3))):
                stop = "." * (self._random.random() < 0.3)
                first, second = _opened(phrase) if self._random.random() < 0.6 else phrase
                yield first + stop, second + stop

    def lists(self, pairs: Pairs) -> Iterator[Pair]:
        """On their own, or where a sentence has a noun."""
        nouns = sorted({self._bare(link) for pair in pairs for link in self._nouns(pair, 2)})
        for pair in pairs:
            items = self._some(nouns, self._random.randint(2, 6))
            if self._random.random() < 0.5 and (links := self._nouns(pair, 1)):
                listed = _joined([links[0].words, *items], ", ")
                yield _replaced(pair, {links[0]: listed})
            elif items:
                items = list(map(_opened, items)) if self._random.random() < 0.3 else items
                yield _joined(items, self._random.choice(_SEPARATORS))

    def joined(self, pairs: Pairs) -> Iterator[Pair]:
        """Clauses in a row, and labels before a colon."""
        for pair in pairs:
            others = self._some(pairs, self._random.choice((1, 1, 2)))
            joint = self._random.choice(_JOINTS)
            if joint == ": " and (label := self._phrase(others[0], 1)):
                yield _joined([_opened(label), pair], joint)
            elif joint and all(_FULL_STOP.search(text) for one in others for text in one):
                first, *later = [*map(_unstopped, others), pair]
                yield _joined([first, *map(self._continued, later)], joint)
            else:
                yield _joined([*others, pair], " ")

    def brackets(self, pairs: Pairs) -> Iterator[Pair]:
        """An aside after a noun."""
        for pair in pairs:
            other = self._random.choice(pairs)
            phrase = self._random.random() < 0.6 and self._phrase(other, 3)
            aside = phrase or self._continued(_unstopped(other))
            first, second = (f"({text})" for text in aside)
            links = self._nouns(pair, 1)
            yield _replaced(pair, {one: _joined([one.words, (first, second)]) for one in links})

    def quotes(self, pairs: Pairs) -> Iterator[Pair]:
        """Around a word, in each language's own marks."""
        for pair in pairs:
            ours, theirs = (self._random.choice(side.quotes) for side in self._dictionary.sides)
            links = self._some(self._content(pair), 1)
            yield _replaced(
                pair, {one: (one.first[0].join(ours), one.second[0].join(theirs)) for one in links}
            )

    def all_caps(self, pairs: Pairs) -> Iterator[Pair]:
        return ((first.upper(), second.upper()) for first, second in pairs)

    def lower_case(self, pairs: Pairs) -> Iterator[Pair]:
        return ((first.lower(), second) for first, second in pairs)

    def with_other_numbers(self, pair: Pair) -> Pair:
        """A number that both sides have becomes another of its length. Its last digit stays."""
        first, second = (Counter(_NUMBER.findall(text)) for text in pair)
        shared = {number for number, _ in first.items() & second.items()}
        others = {}
        for number in sorted(shared - set(_BOUND.findall(" ".join(pair)))):
            drawn = str(self._random.randrange(max(3, 10 ** (len(number) - 1)), 10 ** len(number)))
            others[number] = drawn[:-1] + number[-1] if number[1:] else drawn
        source, target = (_NUMBER.sub(lambda m: others.get(m[0], m[0]), one) for one in pair)
        return source, target

    def _some(self, items: Sequence, count: int) -> list:
        return self._random.sample(items, min(count, len(items)))

    def _content(self, pair: Pair) -> list[Link]:
        return list(filter(self._dictionary.is_content, self._dictionary.links(pair)))

    def _nouns(self, pair: Pair, count: int) -> list[Link]:
        """Names and nouns where capitals show them, and now and then any content word."""
        dictionary, is_any = self._dictionary, self._random.random() < 0.1
        found = [
            link
            for link in dictionary.links(pair)
            if (capitals := dictionary.capitals(link)) == 2 <= len(link.first[0])
            or ((capitals or is_any) and dictionary.is_content(link))
        ]
        return self._some(found, count)

    def _phrase(self, pair: Pair, most_words: int) -> Pair | None:
        """A content word, after any words that come right before it on both sides."""
        links = self._dictionary.links(pair)
        if not (ends := [i for i, link in enumerate(links) if self._dictionary.is_content(link)]):
            return None
        counts = self._dictionary.sides[0].counts
        start = end = min(self._some(ends, 2), key=lambda i: counts[links[i].first[0].lower()])
        while start > max(0, end + 1 - most_words) and all(
            one.end() + 1 == other.start()
            for one, other in zip(*links[start - 1 : start + 1], strict=True)
        ):
            start -= 1
        return _joined(list(map(self._bare, links[start : end + 1])))

    def _bare(self, link: Link) -> Pair:
        return self._continued(link.words)

    def _continued(self, pair: Pair) -> Pair:
        first, second = self._dictionary.sides
        return first.continued(pair[0]), second.continued(pair[1])

    def _new_name(self) -> str:
        """One or two words, each spliced of bits of real ones, or else an acronym."""
        draw = self._random.random()
        if draw < 0.12:
            return "".join(self._bit()[0] for _ in range(self._random.randint(2, 5))).upper()
        return " ".join(self._new_word().capitalize() for _ in range(1 + (draw > 0.8)))

    def _new_word(self) -> str:
        word = "".join(self._bit() for _ in range(self._random.choice((1, 2, 2, 3))))
        while any(word in side.counts for side in self._dictionary.sides):
            word += self._bit()
        return word

    def _bit(self) -> str:
        """A few letters of a word, or now and then any one letter, so that rare ones come too."""
        side = self._random.choice(self._dictionary.sides)
        letters = "".join(filter(str.isalpha, self._random.choice(side.by_frequency or [""])))
        if not letters or self._random.random() < 0.1:
            return self._random.choice(side.letters)
        start = self._random.choice((0, self._random.randrange(len(letters))))
        return letters[start : start + self._random.randint(2, 5)]


def _replaced(pair: Pair, replacements: dict[Link, Pair]) -> Pair:
    texts = list(pair)
    for side in (0, 1):
        for link in sorted(replacements, key=lambda link: -link[side].start()):
            start, end = link[side].span()
            texts[side] = texts[side][:start] + replacements[link][side] + texts[side][end:]
    return texts[0], texts[1]


def _joined(pairs: Pairs, joint: str = " ") -> Pair:
    return joint.join(one[0] for one in pairs), joint.join(one[1] for one in pairs)


def _opened(pair: Pair) -> Pair:
    return pair[0][0].upper() + pair[0][1:], pair[1][0].upper() + pair[1][1:]


def _unstopped(pair: Pair) -> Pair:
    return _FULL_STOP.sub("", pair[0]), _FULL_STOP.sub("", pair[1])
