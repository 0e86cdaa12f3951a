"""Letting the models choose where text can be read in more than one way."""

from collections.abc import Sequence

import numpy as np

from nc.selection.features import FeatureSet
from nc.selection.nbest import NBest
from nc.selection.weights import PLAIN
from nc.system.models import Models
from nc.system.options import DecodingOptions
from nc.system.searcher import Searcher
from nc.text.sentences import Pairs, Sentences

_CUT_MARGIN = 5.0  # of log-probability: a small model has seen few ordinals and abbreviations


class ModelArbiter:
    def __init__(self, models: Models) -> None:
        self._backend = models.backend
        self._direct = models.scorers(FeatureSet.parse("DIR"))
        channel = models.others.get("channel")
        self._channel = {"channel": channel} if channel else {}

    def sentence_ends(self, doubts: Sequence[tuple[str, str]]) -> list[bool]:
        readings = [text for left, right in doubts for text in (left, right, f"{left} {right}")]
        numbers = {text: i for i, text in enumerate(dict.fromkeys(readings))}
        drafts = self._drafts(list(numbers)).rescored_in_batches(self._channel, self._backend)
        totals = np.sum(list(drafts.features.values()), 0)
        left, right, whole = totals[[numbers[text] for text in readings]].reshape(-1, 3).T
        return (left + right > whole + _CUT_MARGIN).tolist()

    def likelier(self, texts: Sequence[str], rivals: Sequence[Sequence[str]]) -> list[list[bool]]:
        if not self._channel:
            return [[False] * len(own) for own in rivals]
        counts = np.array([1 + len(own) for own in rivals])
        readings = [one for text, own in zip(texts, rivals, strict=True) for one in (text, *own)]
        # Given an empty translation, the channel is a language model of the source.
        pairs = Pairs.of(readings, [""] * len(readings))
        totals = np.array(list(map(sum, self._channel["channel"].in_batches(pairs, self._backend))))
        return [(own[1:] > own[0]).tolist() for own in np.split(totals, counts.cumsum()[:-1])]

    def _drafts(self, texts: Sequence[str]) -> NBest:
        """A greedy translation of each text, in order."""
        options = DecodingOptions(mode="direct", beam=1)
        found = Searcher(self._direct, PLAIN, options, self._backend).search(Sentences(texts))
        return found.best(PLAIN)
