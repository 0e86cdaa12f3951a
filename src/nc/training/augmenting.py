"""Teaching a translator what a corpus seldom shows: any number is copied, and capitals are read."""

import random
import re
from collections.abc import Callable

import numpy as np

from nc.protection.spelling import Spelling
from nc.text.batches import Padded, pad
from nc.text.vocabulary import Vocabulary

_NEW_NUMBERS = 0.5  # of the pairs that have one
_ALL_CAPS, _LOWER_CASE = 0.01, 0.02  # of the batches
_NUMBER = re.compile(r"\d{2,}|[3-9]")  # 1 and 2 often change the grammar around them


class Augmenter:
    def __init__(self, read: Vocabulary, predicted: Vocabulary) -> None:
        self._vocabularies = read, predicted
        self._has_capitals = Spelling(read).has_capitals

    def __call__(self, read: Padded, predicted: Padded, seed: int) -> tuple[Padded, Padded]:
        generator = random.Random(seed)
        casing = generator.random() if self._has_capitals else 1
        has_digits = np.isin(read.ids.numpy(), self._vocabularies[0].digits).any(1)
        changed = [
            i for i in np.flatnonzero(has_digits).tolist() if generator.random() < _NEW_NUMBERS
        ]
        if not changed and casing >= _ALL_CAPS + _LOWER_CASE:
            return read, predicted
        sides = [
            [row[:length] for row, length in zip(ids.tolist(), mask.sum(1).tolist(), strict=True)]
            for ids, mask in (read, predicted)
        ]

        def rewrite(row: int, change: Callable[[str, str], tuple[str, str]]) -> None:
            texts = [v.decode(side[row]) for v, side in zip(self._vocabularies, sides, strict=True)]
            for vocabulary, side, text in zip(
                self._vocabularies, sides, change(*texts), strict=True
            ):
                [side[row]] = vocabulary.encode([text])

        for row in changed:
            rewrite(row, lambda source, target: _with_other_numbers(source, target, generator))
        if casing < _ALL_CAPS:  # capitals take about three times the tokens
            sides = [side[: 1 + len(side) // 3] for side in sides]
            for row in range(len(sides[0])):
                rewrite(row, lambda source, target: (source.upper(), target.upper()))
        elif casing < _ALL_CAPS + _LOWER_CASE:
            for row in range(len(sides[0])):
                rewrite(row, lambda source, target: (source.lower(), target))
        return pad(sides[0]), pad(sides[1])


def _with_other_numbers(source: str, target: str, generator: random.Random) -> tuple[str, str]:
    """A number that both sides have becomes another of its length. Its last digit stays."""
    shared = sorted(set(_NUMBER.findall(source)) & set(_NUMBER.findall(target)))
    others = {}
    for number in shared:
        drawn = str(generator.randrange(max(3, 10 ** (len(number) - 1)), 10 ** len(number)))
        others[number] = drawn[:-1] + number[-1] if number[1:] else drawn
    source, target = (
        _NUMBER.sub(lambda m: others.get(m[0], m[0]), one) for one in (source, target)
    )
    return source, target
