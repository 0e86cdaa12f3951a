"""Giving each model its job in a search, and making an n-best list of what the search finds."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from nc.backends import Backend
from nc.backends.plain import OVERHEAD_TOKENS
from nc.backends.stepper import Stepper
from nc.decoding.options import DecodingOptions
from nc.models.model import Model
from nc.scoring.own import ModelScorer
from nc.scoring.prefixes import ChannelRescorer, RetokenisingRescorer
from nc.scoring.scorer import Scorer
from nc.search import beam
from nc.search.beam import BeamSearch, Finished, Scorers
from nc.search.constraints import Constraints, LexicalConstraint
from nc.search.followers import DirectScorer, LanguageModelScorer, LexiconScorer
from nc.search.greedy import GreedySearch
from nc.search.guide import Guided, Hint
from nc.search.logit_mask import NEVER, logit_mask_of
from nc.search.protocols import PartialScorer, PrefixRescorer
from nc.search.rescoring import Rescoring
from nc.search.rules import Margins, Rules
from nc.search.running import finish
from nc.search.sampling import Sampler
from nc.selection.nbest import NBest
from nc.selection.weights import Weights
from nc.text.batches import Ragged
from nc.text.sentences import Pairs, Sentences
from nc.text.vocabulary import EOS

# Hypotheses that the default search may finish beyond k1, since rescoring may prefer one.
EXTRA_FINISHED = 3
_LIGHT = 0.35  # of the direct model's search weight
_CONSTRAINED_BEAMS = 8  # at least, since hypotheses that have met more or fewer share them


class Searches(Protocol):
    def search(
        self,
        sources: Sentences,
        constraints: Sequence[LexicalConstraint | None],
        draws: Sequence[int],
    ) -> NBest: ...


class Searcher:
    """docs/architecture.md has a table of each model's job in each mode."""

    def __init__(
        self,
        scorers: Mapping[str, Scorer],
        search_weights: Weights,
        options: DecodingOptions,
        backend: Backend,
        constrained_beams: int = _CONSTRAINED_BEAMS,
    ) -> None:
        others = dict(scorers)
        direct = others.pop("direct")
        assert isinstance(direct, ModelScorer)
        self._direct, self._others = direct.models, others
        self._options, self._backend, self._constrained_beams = options, backend, constrained_beams
        self.vocabulary = direct.model.target
        is_online, is_exact = options.mode == "online", options.mode == "exact"
        lexicon = direct.model.lexicon if is_online and "channel" in others else None
        # With one vocabulary for both languages, a lexicon leads a search towards copying.
        self._lexicon = None if direct.model.network.shape.tied_source else lexicon
        self._lm = self._on_our_tokens("lm") if is_online or is_exact else None
        unscored = {name: one for name, one in others.items() if not (name == "lm" and self._lm)}
        self._prefix_rescorers, self._rescorers = (unscored, {}) if is_exact else ({}, unscored)
        # Pruning is for finding one winner. Each model that counts needs its say on prefixes,
        # though a model with one vocabulary was measured to do without the channel's.
        weights = search_weights.features
        unheard = self._rescorers.keys() - ({"channel"} if lexicon else set())
        prunes = options.mode in ("online", "direct") and (options.nbest or 1) == 1
        prunes = prunes and all(
            name == "lm" and weights[name] <= _LIGHT * weights["direct"] for name in unheard
        )
        beams = max(options.beams, options.hypotheses)
        is_int8 = backend.quantises(direct.model.network.shape.width)
        self._rules = Rules(
            search_weights,
            beams,
            options.fan_out,
            beams + EXTRA_FINISHED if is_online and others else beams,
            logit_mask_of(self.vocabulary, backend.device),
            Margins.suited(beams, not others, bool(self._lexicon), is_int8) if prunes else None,
        )

    def search(
        self,
        sources: Sentences,
        constraints: Sequence[LexicalConstraint | None] = (),
        draws: Sequence[int] = (),
        guides: Sequence[Sequence[Hint]] = (),
    ) -> NBest:
        """Each source's finished hypotheses, with the log-probability of every model."""
        assert self._direct[0].source
        ids = sources.ids(self._direct[0].source)
        stepped = [model.network for model in (*self._direct, self._lm) if model]
        constraints, draws = constraints or [None] * len(sources), draws or [0] * len(sources)

        def in_batches(numbers: np.ndarray, rules: Rules) -> list[NBest]:
            batches = self._backend.map(
                lambda batch: self._search_batch(
                    sources, ids, constraints, draws, guides, rules, numbers[batch]
                ),
                ids.lengths(numbers) + OVERHEAD_TOKENS,
                self._backend.search_tokens(stepped, rules.beams),
            )
            return [found for _, found in batches]

        # Sentences that are searched alike share batches, so no result depends on its company.
        kinds = np.array([0 if one is None else 1 + bool(one.required) for one in constraints], int)
        beams = max(self._rules.beams, self._constrained_beams)
        finished = max(self._rules.finished, beams)
        # A beam that has paid for a required token trails those that have not.
        margins = self._rules.margins and self._rules.margins._replace(beam=math.inf)
        wider = replace(self._rules, beams=beams, finished=finished, margins=margins)
        found = [
            one
            for kind in sorted(set(kinds.tolist()))
            for one in in_batches(
                np.flatnonzero(kinds == kind),
                wider if kind == 2 and not self._options.sample else self._rules,
            )
        ]
        return NBest.concatenate(found or [self._nothing(sources)])

    def _search_batch(
        self,
        sources: Sentences,
        ids: Ragged,
        constraints: Sequence[LexicalConstraint | None],
        draws: Sequence[int],
        guides: Sequence[Sequence[Hint]],
        rules: Rules,
        batch: np.ndarray,
    ) -> NBest:
        backend, beams, options = self._backend, rules.beams, self._options
        source = ids.padded(batch).to(backend.device)
        constrained = [one for number in batch if (one := constraints[number]) is not None]
        steps = int(beam.length_limit(source.ids.shape[1])) + 1
        steps += max((len(one.prefix) for one in constrained), default=0)
        rows = len(batch) * beams
        is_fused = not self._prefix_rescorers and backend.fuses(self._direct[0].network, rows)

        def stepper(model: Model) -> Stepper:
            cache = backend.cache(model.network, len(batch), beams, steps, is_fused)
            return Stepper.start(model.network, backend, source if model.source else None, cache)

        def start() -> BeamSearch:
            partial: dict[str, PartialScorer] = {}
            if self._lexicon:
                size = len(self._direct[0].source or ())
                partial["channel"] = LexiconScorer.start(self._lexicon, source, size, beams)
            if self._lm:
                partial["lm"] = LanguageModelScorer(stepper(self._lm))
            scorers = Scorers(DirectScorer(tuple(map(stepper, self._direct))), partial)
            if guides:
                own = [guides[number] for number in batch]
                guided = Guided.start(scorers.direct, own, beams, backend.device)
                scorers = scorers._replace(direct=guided)
            if names := self._prefix_rescorers:
                rescorers = {name: self._prefix_rescorer(name, sources, batch) for name in names}
                scorers = scorers._replace(rescoring=Rescoring.start(rescorers, source.ids, beams))
            if constrained:
                follower = Constraints.start(constrained, rules.logit_mask, beams, backend.device)
                scorers = scorers._replace(constraints=follower)
            if options.sample:
                texts = [(sources[number], draws[number]) for number in batch]
                sampler = Sampler.start(texts, options.seed, steps, backend.device)
                scorers = scorers._replace(sampler=sampler)
            return BeamSearch.start(rules, scorers, source.mask, steps)

        finished, names = finish(GreedySearch.in_place_of(start()), backend, is_fused)
        return self._nbest(finished, names, rules, sources, ids, batch).rescored(self._rescorers)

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
        rules: Rules,
        sources: Sentences,
        ids: Ragged,
        batch: np.ndarray,
    ) -> NBest:
        scores, tokens, log_probs = (tensor.cpu().numpy() for tensor in finished)
        found = scores > NEVER
        if self._options.mode == "rerank":  # the list may be shorter than the beam is wide
            found[:, self._options.hypotheses :] = False
        if rules.margins and self._rescorers:  # one that trails far is not worth their time
            unit = rules.unit(ids.lengths(batch)[:, None], (tokens[:, :1] != EOS).sum(2) + 1)
            found &= scores > scores[:, :1] - rules.margins.finished * unit
        rows, indices = found.nonzero()
        tokens = np.concatenate([tokens[found], np.full((len(rows), 1), EOS)], 1)
        is_real = tokens != EOS
        is_real[:, -1] = True
        targets = Ragged.cut(tokens[is_real], lengths := is_real.sum(1))
        return NBest.of_pairs(
            Pairs(sources, Sentences.of_ids(targets, self.vocabulary), batch[rows]),
            dict(zip(names, log_probs[found].T.astype(float), strict=True)),
            indices,
            (ids.lengths(batch[rows]), lengths),
            lengths == 1,
        )

    def _nothing(self, sources: Sentences) -> NBest:
        none = np.zeros(0, int)
        pairs = Pairs(sources, Sentences.of_ids(Ragged.of([]), self.vocabulary), none)
        features = {name: np.zeros(0) for name in ("direct", *self._others)}
        return NBest.of_pairs(pairs, features, none, (none, none), none > 0)
