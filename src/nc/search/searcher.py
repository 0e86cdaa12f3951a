"""Giving each model its job in a search, and turning the search's tensors into hypotheses."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch

from nc.models.model import Model
from nc.search.beam import BeamSearch, Finished, Rules, Scorers
from nc.search.costly import ChannelScorer, RetokenisingScorer
from nc.search.hypothesis import Hypothesis, Pair, Segment, ranked
from nc.search.objective import DIRECT_ALONE, Objective, tempered
from nc.search.options import SearchOptions
from nc.search.protocols import CostlyScorer, PrefixScorer, SentenceScorer
from nc.search.scorers import ModelScorer, judge
from nc.search.steppers import DirectProposer, LanguageModelScorer, LexiconScorer
from nc.search.workers import Workers
from nc.text.batches import Padded, pad
from nc.text.vocabulary import EOS

_CPU_BEAM_TOKENS = 14_000  # source tokens times beams in a batch
_CUDA_BEAM_TOKENS = 1_000_000
_OVERHEAD_TOKENS = 10  # what a sentence costs whatever its length, in logits above all
# Below this many multiplications a step, a GPU should be waiting for launches: an estimate.
_REPLAY_BELOW = 2e10
SPARES = 3  # hypotheses that a steered search may finish beyond k1, since the judges may prefer one


class Searcher:
    """One way of decoding with given models: `scorers` are all but the direct ones."""

    def __init__(
        self,
        direct: Sequence[Model],
        scorers: Mapping[str, SentenceScorer],
        objective: Objective,
        options: SearchOptions,
    ) -> None:
        self._direct, self._scorers, self._options = direct, scorers, options
        self._objective = objective
        self._vocabulary = direct[0].target
        self._device = direct[0].network.device
        self._is_steered = options.way == "online" and "channel" in scorers
        self._lexicon = direct[0].lexicon if self._is_steered else None
        self._lm = self._on_our_tokens("lm") if options.mode == "online" else None
        # Whatever has not scored the prefixes judges the finished hypotheses.
        self._judges = {
            name: scorer
            for name, scorer in scorers.items()
            if not options.exact and not (name == "lm" and self._lm)
        }
        self._rules = Rules(
            self._prefix_objective(),
            options.width,
            options.k2,
            options.width + (SPARES if options.way == "online" and self._judges else 0),
            torch.tensor(self._vocabulary.never_emitted, dtype=torch.long, device=self._device),
            torch.tensor(self._vocabulary.blank, dtype=torch.long, device=self._device),
        )

    def search(self, sources: Sequence[Segment], workers: Workers) -> list[list[Hypothesis]]:
        """Each source's hypotheses, best first."""
        lengths = [len(source.ids) + _OVERHEAD_TOKENS for source in sources]
        search = partial(self._search_batch, may_replay=workers.cuda_graphs)
        return workers.map(search, sources, lengths, self._batch_tokens())

    def _prefix_objective(self) -> Objective:
        if self._options.mode == "rerank":
            return DIRECT_ALONE  # so that one list serves any weights, in tuning and in tables
        if not self._is_steered:
            return self._objective
        steers = {"direct": True, "channel": self._lexicon, "lm": self._lm}
        weights = {name: w for name, w in self._objective.weights.items() if steers[name]}
        return replace(self._objective, weights=tempered(weights))

    def _search_batch(self, sources: Sequence[Segment], may_replay: bool) -> list[list[Hypothesis]]:
        source = pad([one.ids for one in sources]).to(self._device)
        scorers = Scorers(
            DirectProposer([model.network for model in self._direct], source, self._rules.beams),
            self._cheap_scorers(source),
            self._costly_scorers(sources) if self._options.exact else {},
        )
        replay = may_replay and not scorers.costly and self._is_bound_by_launches(len(sources))
        finished, names = BeamSearch(scorers, self._rules, source.mask).run(replay), scorers.names
        del scorers  # the judges can use the caches' memory
        lists = self._hypotheses(sources, finished, names)
        if self._options.mode == "rerank":
            lists = [
                ranked(hypotheses, DIRECT_ALONE)[: self._options.nbest] for hypotheses in lists
            ]
        judge([one for hypotheses in lists for one in hypotheses], self._judges)
        return [ranked(hypotheses, self._objective) for hypotheses in lists]

    def _cheap_scorers(self, source: Padded) -> dict[str, PrefixScorer]:
        scorers: dict[str, PrefixScorer] = {}
        if self._lexicon:
            source_size = len(self._direct[0].source or ())
            scorers["channel"] = LexiconScorer(
                self._lexicon, source, source_size, self._rules.beams
            )
        if self._lm:
            scorers["lm"] = LanguageModelScorer(
                self._lm.network, len(source.ids), self._rules.beams
            )
        return scorers

    def _costly_scorers(self, sources: Sequence[Segment]) -> dict[str, CostlyScorer]:
        scorers: dict[str, CostlyScorer] = {
            name: RetokenisingScorer(scorer, sources, self._vocabulary, name == "lm")
            for name, scorer in self._scorers.items()
            if not self._on_our_tokens(name)
        }
        if channel := self._on_our_tokens("channel"):
            predicted = pad(channel.target.encode([one.text for one in sources]))
            scorers["channel"] = ChannelScorer(channel.network, predicted.to(self._device))
        return scorers

    def _on_our_tokens(self, name: str) -> Model | None:
        """The model in that role, if it takes the ids that the direct model emits."""
        if not isinstance(scorer := self._scorers.get(name), ModelScorer):
            return None
        takes = scorer.model.source if name == "channel" else scorer.model.target
        return scorer.model if takes == self._vocabulary else None

    def _hypotheses(
        self, sources: Sequence[Segment], finished: Finished, names: list[str]
    ) -> list[list[Hypothesis]]:
        scores, tokens, log_probs = (tensor.cpu() for tensor in finished)
        found = scores > -torch.inf
        tokens = tokens[found]
        lengths = (tokens != EOS).sum(1) + 1
        columns = found.nonzero()[:, 0], tokens[:, : lengths.max()], lengths, log_probs[found]
        lists: list[list[Hypothesis]] = [[] for _ in sources]
        is_order_final = not self._judges and self._options.mode != "rerank"
        only_best = is_order_final and not self._options.nbest
        for row, ids, length, totals in zip(*(c.tolist() for c in columns), strict=True):
            if only_best and lists[row] and lists[row][-1].pair.target.text:
                continue
            target = Segment(self._vocabulary.decode(ids), ids[:length], self._vocabulary)
            named = dict(zip(names, totals, strict=True))
            lists[row].append(
                Hypothesis(Pair(sources[row], target), len(sources[row].ids), length, named)
            )
        return lists

    def _stepped_models(self) -> list[Model]:
        return [*self._direct, self._lm] if self._lm else list(self._direct)

    def _is_bound_by_launches(self, sentences: int) -> bool:
        shape = self._direct[0].network.shape
        weights = shape.width * (len(self._vocabulary) + shape.decoder_layers * 4 * shape.ffn)
        return sentences * self._rules.beams * weights < _REPLAY_BELOW

    def _batch_tokens(self) -> int:
        """Bounded by memory: half of what is free on CUDA, and 600 MB a worker on CPU."""
        networks = [model.network for model in self._stepped_models()]
        number_size = networks[0].decoder.sinusoids.element_size()
        # Keys and values, for up to two target tokens a source token, and twice while copied.
        cache = sum(8 * n.shape.decoder_layers * n.shape.width * number_size for n in networks)
        logits = 12 * len(self._vocabulary) * len(networks) // _OVERHEAD_TOKENS
        if self._device.type == "cpu":
            most, memory = _CPU_BEAM_TOKENS, 600 << 20
        else:
            unused = torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(
                self._device
            )
            most, memory = (
                _CUDA_BEAM_TOKENS,
                (torch.cuda.mem_get_info(self._device)[0] + unused) // 2,
            )
        return min(most, memory // (cache + logits)) // self._rules.beams
