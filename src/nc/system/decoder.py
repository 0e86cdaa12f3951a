"""A line's way to its translation: split, search, score, select and join."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from nc.errors import Error
from nc.selection.choice import Lists, Translation
from nc.selection.explain import UNACCOUNTED_BELOW, Explanation, word_log_probs
from nc.selection.features import FeatureSet
from nc.selection.weights import PLAIN, Weights
from nc.system.arbiter import ModelArbiter
from nc.system.config import SystemConfig
from nc.system.inputs import Input, checked_inputs
from nc.system.models import Models
from nc.system.options import DecodingOptions
from nc.system.protection import ProtectedLine, Protector
from nc.system.searcher import Searcher
from nc.text.glossary import Glossary
from nc.text.languages import Language
from nc.text.layout import Part
from nc.text.sentences import Sentences


class Decoder:
    """Translates with settled options and weights. Several threads may call it at once."""

    def __init__(
        self,
        models: Models,
        config: SystemConfig,
        features: FeatureSet,
        weights: Weights,
        options: DecodingOptions,
        protector: Protector,
        glossary: Glossary,
    ) -> None:
        self._models, self._config, self._features = models, config, features
        self._protector, self._glossary = protector, glossary
        self.weights, self.options = weights, options
        self._scorers = models.scorers(features, weights)
        self._searcher = Searcher(self._scorers, self._search_weights(), options, models.backend)

    def __call__(self, lines: Iterable[str | Input]) -> list[Translation]:
        """One translation for each line, in order."""
        return self.choose(self.search(lines))

    def search(self, lines: Iterable[str | Input]) -> Lists:
        inputs, protector = checked_inputs(lines), self._protector
        texts = [one.text for one in inputs]
        if self.options.protect:
            glossaries = [self._glossary.with_terms(one.terms) for one in inputs]
            most_spans = protector.stand_ins.capacity
            layouts = protector.splitter.split(
                texts, glossaries, most_spans, ModelArbiter(self._models)
            )
        elif self._glossary or any(one.terms for one in inputs):
            raise Error("a glossary needs the protection that was turned off")
        else:
            layouts = list(map(protector.splitter.bare, texts))
        for one, layout in zip(inputs, layouts, strict=True):
            layout.start_with(one.prefix, Language.named(self._config.target_language))
        numbers: dict[Part, int] = {}
        parts = [[numbers.setdefault(s.part, len(numbers)) for s in one.slots] for one in layouts]
        nbest, stand_ins = protector.search(list(numbers), self._searcher, self.options.protect)
        lines_ = [
            ProtectedLine(*one, protector, stand_ins) for one in zip(parts, layouts, strict=True)
        ]
        return Lists(lines_, nbest)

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
        found = searcher.search(lists.nbest.pairs.sources).best(plain)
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
