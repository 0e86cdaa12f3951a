"""Letting the models choose where text can be read in more than one way."""

from collections.abc import Sequence

import numpy as np

from nc.backends import Backend
from nc.decoding.options import DecodingOptions
from nc.decoding.searcher import Searcher
from nc.scoring.scorer import Scorer
from nc.selection.nbest import NBest
from nc.selection.weights import PLAIN
from nc.text.sentences import Pairs, Sentences

_CUT_MARGIN = 5.0  # of log-probability: a small model has seen few ordinals and abbreviations
# What the models read around a doubtful full stop. On more, a small one prefers any cut to none.
_WORDS_BEFORE, _WORDS_AFTER = 3, 2


class Arbiter:
    def __init__(self, direct: Scorer, channel: Scorer | None, backend: Backend) -> None:
        self._backend, self._channel = backend, {"channel": channel} if channel else {}
        self._direct = {"direct": direct}

    def sentence_ends(self, doubts: Sequence[tuple[str, str]]) -> list[bool]:
        sides = (
            (left.split()[-_WORDS_BEFORE:], right.split()[:_WORDS_AFTER]) for left, right in doubts
        )
        readings = [
            " ".join(words) for left, right in sides for words in (left, right, left + right)
        ]
        numbers = {text: i for i, text in enumerate(dict.fromkeys(readings))}
        drafts = self._drafts(list(numbers)).rescored_in_batches(self._channel, self._backend)
        totals = np.sum(list(drafts.features.values()), 0)
        left, right, whole = totals[[numbers[text] for text in readings]].reshape(-1, 3).T
        return (left + right > whole + _CUT_MARGIN).tolist()

    def draft(self, texts: list[str]) -> list[str]:
        return self._drafts(texts).pairs.targets.texts()

    def _drafts(self, texts: list[str]) -> NBest:
        options = DecodingOptions(mode="direct", beam=1)
        greedy = Searcher(self._direct, PLAIN, options, self._backend)
        return greedy.search(Sentences(texts)).best(PLAIN)

    def likelier(self, texts: Sequence[str], rivals: Sequence[Sequence[str]]) -> list[list[bool]]:
        if not self._channel:
            return [[False] * len(own) for own in rivals]
        counts = np.array([1 + len(own) for own in rivals])
        readings = [one for text, own in zip(texts, rivals, strict=True) for one in (text, *own)]
        # Given an empty translation, the channel is a language model of the source.
        pairs = Pairs.of(readings, [""] * len(readings))
        totals = np.array(list(map(sum, self._channel["channel"].in_batches(pairs, self._backend))))
        return [(own[1:] > own[0]).tolist() for own in np.split(totals, counts.cumsum()[:-1])]
