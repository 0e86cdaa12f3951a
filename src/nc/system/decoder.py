"""A line's way to its translation: split, search, score, select and join."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nc.selection.choice import Lists, Translation
from nc.selection.explain import UNACCOUNTED_BELOW, Explanation, word_log_probs
from nc.selection.features import FeatureSet
from nc.selection.nbest import NBest
from nc.selection.weights import Weights
from nc.system.config import SystemConfig
from nc.system.inputs import checked_lines
from nc.system.models import Models
from nc.system.options import DecodingOptions
from nc.system.searcher import Searcher
from nc.text.lines import clean
from nc.text.sentences import Sentences
from nc.text.splitting import join_parts, split_line

PLAIN = Weights(features={"direct": 1.0})


class _SplitLine(NamedTuple):
    parts: Sequence[int]
    language: str

    def text(self, nbest: NBest, rows: Sequence[int]) -> str:
        return join_parts([nbest.pairs.targets[row] for row in rows], self.language)


class Decoder:
    """Translates with settled options and weights. Several threads may call it at once."""

    def __init__(
        self,
        models: Models,
        config: SystemConfig,
        features: FeatureSet,
        weights: Weights,
        options: DecodingOptions,
    ) -> None:
        self._models, self._config, self._features = models, config, features
        self.weights, self.options = weights, options
        self._scorers = models.scorers(features, weights)
        self._searcher = Searcher(self._scorers, self._search_weights(), options, models.backend)

    def __call__(self, lines: Iterable[str]) -> list[Translation]:
        """One translation for each line, in order."""
        return self.choose(self.search(lines))

    def search(self, lines: Iterable[str]) -> Lists:
        vocabulary, config = self._models.direct[0].source, self._config
        assert vocabulary
        numbers: dict[str, int] = {}

        def split(line: str) -> _SplitLine:
            parts = split_line(
                clean(line),
                config.source_language,
                config.usual_length,
                lambda text: len(vocabulary.encode([text])[0]),
            )
            places = [numbers.setdefault(part, len(numbers)) for part in parts]
            return _SplitLine(places, config.target_language)

        split_lines = list(map(split, checked_lines(lines, "line")))
        return Lists(split_lines, self._searcher.search(Sentences(list(numbers))))

    def choose(self, lists: Lists) -> list[Translation]:
        lists = self._winners(lists, self.weights, self.options.nbest or 1)
        translations = lists.translations(self.weights, self.options.nbest)
        if self.options.explain:
            for translation, explanation in zip(translations, self._explain(lists), strict=True):
                translation.explanation = explanation
        return translations

    def _search_weights(self) -> Weights:
        if self.options.mode == "rerank":
            return PLAIN  # so that one list serves any weights, in tuning and in tables
        # The paper's search ranks prefixes by the very weights that it is given.
        given = self.options.overrides(self._features.roles) if self.options.mode == "exact" else {}
        return self.weights.for_search().updated(given)

    def _winners(self, lists: Lists, weights: Weights, size: int) -> Lists:
        """The best of each list, with the features of their text.

        A search may spell a word in other pieces than the tokeniser does. Those few are scored
        again, so that a pair has one score whichever way it was found.
        """
        lists, vocabulary = lists.shortlist(weights, size), self._searcher.vocabulary
        found, written = lists.nbest.pairs.targets, Sentences(lists.nbest.pairs.targets.texts())
        before, after = found.ids(vocabulary), written.ids(vocabulary)
        nbest = replace(
            lists.nbest,
            pairs=lists.nbest.pairs._replace(targets=written),
            target_lengths=after.lengths(),
            features={name: lists.nbest.features[name] for name in self._scorers},
        )
        rows = np.array([row for row in range(len(nbest)) if before[row] != after[row]], int)
        respelled = nbest.take(rows).rescored_in_batches(self._scorers, self._models.backend)
        for name, values in respelled.features.items():
            nbest.features[name][rows] = values
        return replace(lists, nbest=nbest)

    def _explain(self, lists: Lists) -> list[Explanation]:
        backend, direct = self._models.backend, self._features.direct
        options = DecodingOptions(mode="direct", beam=self.options.beam)
        plain = self._config.weights_of(direct)
        searcher = Searcher(self._models.scorers(direct), plain, options, backend)
        found = searcher.search(lists.nbest.pairs.sources)
        found = found.take(found.rank(plain, only_best=True)[:, 0])
        rivals = replace(lists, nbest=found.rescored_in_batches(self._scorers, backend))
        rivals = self._winners(rivals, self.weights, 1)
        lists = lists.shortlist(self.weights, 1)  # so row i is for source i, as among the rivals

        channel, pairs = self._scorers.get("channel"), lists.nbest.pairs
        words = word_log_probs(channel, pairs, backend) if channel else [[]] * len(pairs.owners)
        shares, rival_shares = (one.nbest.shares(self.weights) for one in (lists, rivals))
        return [
            Explanation(
                {name: float(of[list(line.parts)].sum()) for name, of in shares.items()},
                line.text(rivals.nbest, line.parts),
                {name: float(of[list(line.parts)].sum()) for name, of in rival_shares.items()},
                [
                    word
                    for part in line.parts
                    for word in words[part]
                    if word[1] < UNACCOUNTED_BELOW
                ],
            )
            for line in lists.lines
        ]
