"""Giving each model its job in a search, and making an n-best list of what the search finds."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from nc.backends import Backend
from nc.backends.plain import OVERHEAD_TOKENS
from nc.models.model import Model
from nc.scoring.own import ModelScorer
from nc.scoring.prefixes import ChannelRescorer, RetokenisingRescorer
from nc.scoring.scorer import Scorer
from nc.search.beam import BeamSearch, Finished, Rules, Scorers, length_limit
from nc.search.constraints import NEVER, Constraints, Demand
from nc.search.followers import DirectScorer, LanguageModelScorer, LexiconScorer
from nc.search.protocols import PartialScorer, PrefixRescorer
from nc.search.sampling import Sampler
from nc.selection.nbest import NBest
from nc.selection.weights import Weights
from nc.system.options import DecodingOptions
from nc.text.batches import Padded, Ragged
from nc.text.sentences import Pairs, Sentences
from nc.text.vocabulary import EOS

# Hypotheses that the default search may finish beyond k1, since rescoring may prefer one.
EXTRA_FINISHED = 3
_CONSTRAINED_BEAMS = 8  # at least, since hypotheses that have met more or fewer demands share them


class Searcher:
    """docs/architecture.md has a table of each model's job in each mode."""

    def __init__(
        self,
        scorers: Mapping[str, Scorer],
        search_weights: Weights,
        options: DecodingOptions,
        backend: Backend,
    ) -> None:
        others = dict(scorers)
        direct = others.pop("direct")
        assert isinstance(direct, ModelScorer)
        self._direct, self._others = direct.models, others
        self._options, self._backend = options, backend
        self.vocabulary = direct.model.target
        is_online, is_exact = options.mode == "online", options.mode == "exact"
        self._lexicon = direct.model.lexicon if is_online and "channel" in others else None
        self._lm = self._on_our_tokens("lm") if is_online or is_exact else None
        unscored = {name: one for name, one in others.items() if not (name == "lm" and self._lm)}
        self._prefix_rescorers, self._rescorers = (unscored, {}) if is_exact else ({}, unscored)
        beams = max(options.beam, options.hypotheses)
        tokens = partial(torch.tensor, dtype=torch.long, device=backend.device)
        self._rules = Rules(
            search_weights,
            beams,
            options.k2,
            beams + EXTRA_FINISHED if is_online and others else beams,
            tokens(self.vocabulary.never_emitted),
            tokens(self.vocabulary.blank),
            *self.vocabulary.opening,
        )

    def search(self, sources: Sentences, demands: Sequence[Demand | None] = ()) -> NBest:
        """Each source's finished hypotheses, with the log-probability of every model."""
        assert self._direct[0].source
        ids = sources.ids(self._direct[0].source)
        stepped = [model.network for model in (*self._direct, self._lm) if model]
        demands = demands or [None] * len(sources)

        def in_batches(numbers: np.ndarray, rules: Rules) -> list[NBest]:
            batches = self._backend.map(
                lambda batch: self._search_batch(sources, ids, demands, rules, numbers[batch]),
                ids.lengths(numbers) + OVERHEAD_TOKENS,
                max(1, self._backend.beam_tokens(stepped) // rules.beams),
            )
            return [found for _, found in batches]

        # Sentences that are searched alike share batches, so no result depends on its company.
        kinds = np.array([0 if one is None else 1 + bool(one.required) for one in demands], int)
        beams = max(self._rules.beams, _CONSTRAINED_BEAMS)
        wider = replace(self._rules, beams=beams, finished=max(self._rules.finished, beams))
        found = [
            one
            for kind in np.unique(kinds)
            for one in in_batches(
                np.flatnonzero(kinds == kind), wider if kind == 2 else self._rules
            )
        ]
        return NBest.concatenate(found or [self._nothing(sources)])

    def _search_batch(
        self,
        sources: Sentences,
        ids: Ragged,
        demands: Sequence[Demand | None],
        rules: Rules,
        batch: np.ndarray,
    ) -> NBest:
        backend, beams = self._backend, rules.beams
        source = ids.padded(batch).to(backend.device)
        demanded = [one for number in batch if (one := demands[number]) is not None]
        scorers = Scorers(
            DirectScorer(
                [backend.stepper(m.network, source, len(batch), beams) for m in self._direct]
            ),
            self._partial_scorers(source, beams),
            {name: self._prefix_rescorer(name, sources, batch) for name in self._prefix_rescorers},
            Constraints(demanded, self.vocabulary, beams, backend.device) if demanded else None,
        )
        if self._options.sample and not demanded:
            texts, steps = [sources[number] for number in batch], length_limit(source.ids.shape[1])
            scorers = replace(
                scorers, sampler=Sampler(texts, self._options.seed, int(steps) + 1, backend.device)
            )
        is_static = not (scorers.rescorers or demanded or scorers.sampler)
        record = (
            backend.recorder(self._direct[0].network, len(batch) * beams) if is_static else None
        )
        finished, names = (
            BeamSearch(scorers, rules, source.mask, backend).run(record),
            scorers.names,
        )
        del scorers  # rescoring can use the caches' memory
        return self._nbest(finished, names, sources, ids, batch).rescored(self._rescorers)

    def _partial_scorers(self, source: Padded, beams: int) -> dict[str, PartialScorer]:
        scorers: dict[str, PartialScorer] = {}
        if self._lexicon:
            source_size = len(self._direct[0].source or ())
            scorers["channel"] = LexiconScorer(self._lexicon, source, source_size, beams)
        if self._lm:
            stepper = self._backend.stepper(self._lm.network, None, len(source.ids), beams)
            scorers["lm"] = LanguageModelScorer([stepper])
        return scorers

    def _prefix_rescorer(self, name: str, sources: Sentences, batch: np.ndarray) -> PrefixRescorer:
        if channel := self._on_our_tokens(name):
            predicted = sources.ids(channel.target).padded(batch)
            return ChannelRescorer(channel.network, predicted, self._backend)
        return RetokenisingRescorer(self._others[name], sources, batch, self.vocabulary)

    def _on_our_tokens(self, name: str) -> Model | None:
        """The model in that role, if it takes the ids that the direct model emits."""
        if not isinstance(scorer := self._others.get(name), ModelScorer):
            return None
        takes = scorer.model.source if name == "channel" else scorer.model.target
        return scorer.model if takes == self.vocabulary else None

    def _nbest(
        self,
        finished: Finished,
        names: list[str],
        sources: Sentences,
        ids: Ragged,
        batch: np.ndarray,
    ) -> NBest:
        scores, tokens, log_probs = (tensor.cpu().numpy() for tensor in finished)
        found = scores > NEVER
        if self._options.mode == "rerank":  # the list may be shorter than the beam is wide
            found[:, self._options.hypotheses :] = False
        rows, indices = found.nonzero()
        tokens = tokens[found]
        lengths = (tokens != EOS).sum(1) + 1
        targets = Ragged.cut(tokens[np.arange(tokens.shape[1]) < lengths[:, None]], lengths)
        return NBest(
            Pairs(sources, Sentences.of_ids(targets, self.vocabulary), batch[rows]),
            dict(zip(names, log_probs[found].T.astype(float), strict=True)),
            indices,
            ids.lengths(batch[rows]),
            lengths,
            lengths == 1,
        )

    def _nothing(self, sources: Sentences) -> NBest:
        none = np.zeros(0, int)
        pairs = Pairs(sources, Sentences.of_ids(Ragged.of([]), self.vocabulary), none)
        features = {name: np.zeros(0) for name in ("direct", *self._others)}
        return NBest(pairs, features, none, none, none, none > 0)
