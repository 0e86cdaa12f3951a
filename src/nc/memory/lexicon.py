"""Which words translate which in a memory."""

import math
import random
from collections import defaultdict
from collections.abc import Callable, Sequence

from nc.protection.alignment import word_probabilities
from nc.protection.spelling import WORD

_LINKS = 4_000_000  # between the words of the units that are aligned, which takes a few seconds
_LEAST = 0.02  # probability
_ALIKE = 0.5  # the link of two words that start alike
_START = 5  # letters


class WordLinks:
    """By IBM Model 1 in both directions, on all of a small memory and a sample of a large one."""

    def __init__(
        self, sources: Sequence[str], targets: Sequence[str], plain: Callable[[str], str]
    ) -> None:
        rows: list[list[list[str]]] = []
        left = _LINKS
        for row in random.Random(0).sample(range(len(sources)), min(len(sources), _LINKS // 10)):
            sides = [words_of(plain(side[row][:2000]).lower()) for side in (sources, targets)]
            if (left := left - len(sides[0]) * len(sides[1])) < 0:
                break
            rows.append(sides)
        self._links: dict[str, dict[str, float]] = defaultdict(dict)
        if rows:
            firsts, seconds = zip(*rows, strict=True)
            forward, backward = word_probabilities(firsts, seconds, _LEAST)
            for (source, target), there in forward.items():
                if back := backward.get((target, source)):
                    self._links[source][target] = math.sqrt(there * back)

    def of(self, source: str) -> dict[str, float]:
        """A word's translations, each with a strength from 0 to 1. All are in lower case."""
        return self._links.get(source, {})

    def between(self, source: str, target: str) -> float:
        alike = 1.0 if source == target else _ALIKE * (source[:_START] == target[:_START])
        return max(alike, self.of(source).get(target, 0))


def words_of(text: str) -> list[str]:
    """With each sign as a word."""
    return WORD.findall(text)
