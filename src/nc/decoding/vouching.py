"""A memory's near matches as one more feature of a translation.

The memory vouches for its wording. Where the source differs from its match, the models say
whether a translation follows the source or the match, and that counts for more than any wording.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np

from nc.memory.hints import Hints, aligned
from nc.memory.lexicon import words_of
from nc.memory.units import Memory
from nc.scoring.own import ModelScorer
from nc.scoring.scorer import Scorer
from nc.selection.explain import least_of_words
from nc.selection.weights import Weights
from nc.text.batches import Ragged
from nc.text.sentences import Pairs

MEMORY = "memory"  # the feature's name
_WEIGHT = 2.0  # relative to that of all the models
_FAULT = 25.0  # what a word costs that is lost or carried over, in the units of `Hints.score`
_SURPRISE, _LEAST_NEED = (1.0, 3.0), 0.04  # at each token of a match
_SURELY_LOST = 0.5
_EXPECTED = (-7.0, -2.0)  # log-probabilities: of what a model surely doesn't expect, and does
_CARRIED = (2.5, 6.0)  # by how much the match makes a token likelier: harmless, and surely not
_REMEMBERED = 8192


class MemoryScorer:
    def __init__(self, memory: Memory, direct: ModelScorer, channel: Scorer | None) -> None:
        align = lru_cache(_REMEMBERED)(partial(aligned, memory, direct.model))
        self.hints = lru_cache(_REMEMBERED)(lambda source: Hints(source, memory, align))
        self._direct, self._channel = direct, channel

    def token_log_probs(self, pairs: Pairs) -> Ragged:
        """One value for each pair, which is 0 without a match."""
        hints = [self.hints(pairs.sources[owner]) for owner in pairs.owners.tolist()]
        scores = np.zeros(len(hints))
        if rows := [row for row, one in enumerate(hints) if one]:
            near, hints = pairs.take(np.array(rows)), [hints[row] for row in rows]
            needs, carried = self._by_direct_model(near, hints)
            lost = np.array(list(self._lost(near, hints)))
            worth = np.array([one.score(near.targets[i]) for i, one in enumerate(hints)])
            # Where all candidates have a fault, the one that is most like the match must not win.
            worth -= (carried + lost).clip(max=1) * worth.clip(min=0) + _FAULT * (carried + lost)
            scores[rows] = needs * [one.relevance for one in hints] * worth
            for i, one in enumerate(hints):
                if (one.is_reordered or lost[i] > _SURELY_LOST) and one.is_match(near.targets[i]):
                    scores[rows[i]] -= _FAULT  # however little the models need a memory
        return Ragged(scores, np.arange(len(scores) + 1))

    def _by_direct_model(self, pairs: Pairs, hints: Sequence[Hints]) -> list[np.ndarray]:
        """For each pair, from 0 to 1: the need for a memory, and whether a word was carried over.

        A model that would have written the match itself needs just a nudge.
        """
        _, firsts, owners = np.unique(pairs.owners, return_index=True, return_inverse=True)
        best = [hints[row].matches[0] for row in firsts]
        stored = Pairs.of([one.source for one in best], [one.text for one in best])
        as_stored = Pairs(stored.sources, pairs.targets, owners)
        own, theirs, units = map(self._direct.token_log_probs, (pairs, as_stored, stored))
        surprise = -units.sums() / units.lengths()
        # Of a token that the model doesn't expect for either source, it knows nothing.
        losses = (own.values - theirs.values) * np.interp(theirs.values, _EXPECTED, (0, 1))
        gains = -Ragged(losses, own.starts).minima()
        needs = np.interp(surprise, _SURPRISE, (_LEAST_NEED, 1))
        return [needs[owners], np.interp(gains, _CARRIED, (0, 1))]

    def _lost(self, pairs: Pairs, hints: Sequence[Hints]) -> Iterator[float]:
        """How many of the words that the match lacks each translation lacks too."""
        scored = self._channel and self._channel.token_log_probs(pairs)
        for row, one in enumerate(hints):
            source, kept = pairs.sources[pairs.owners[row]], one.new_words_in(pairs.targets[row])
            if self._channel and scored and min(kept.values(), default=1) < 1:
                for word, log_prob in least_of_words(self._channel, source, scored[row]):
                    for new in kept.keys() & words_of(word.lower()):
                        kept[new] = max(kept[new], np.interp(log_prob, _EXPECTED, (0, 1)))
            yield len(kept) - sum(kept.values())


def with_memory(weights: Weights) -> Weights:
    weight = _WEIGHT * sum(weights.features.values())
    return weights.updated({MEMORY: weight}).normalised({MEMORY: "source"})
