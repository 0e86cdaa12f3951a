"""Why a translation won, and which source words it seems to leave out."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence

from nc.devices import tokens_at_once
from nc.search.hypothesis import Explanation, Hypothesis, Pair, Segment, Translation
from nc.search.objective import Objective
from nc.search.protocols import SentenceScorer
from nc.search.scorers import checked_log_probs, judge
from nc.search.workers import Workers

# A word is flagged when the channel gives one of its tokens a lower log-probability than this.
UNACCOUNTED_BELOW = -7.0


def explain(
    winners: Sequence[Translation],
    plain: Sequence[Translation],
    scorers: Mapping[str, SentenceScorer],
    objective: Objective,
    workers: Workers,
) -> None:
    """Give each winner its explanation. `plain` are the direct model's own choices."""

    def work(batch: Sequence[tuple[Translation, Translation]]) -> list[Explanation]:
        judge([part for _, rival in batch for part in rival.parts], scorers)
        pairs = [part.pair for winner, _ in batch for part in winner.parts]
        channel = scorers.get("channel")
        words = iter(word_log_probs(channel, pairs) if channel else [[]] * len(pairs))
        return [
            Explanation(
                _shares(winner.parts, objective),
                rival.text,
                _shares(rival.parts, objective),
                [word for _ in winner.parts for word in next(words) if word[1] < UNACCOUNTED_BELOW],
            )
            for winner, rival in batch
        ]

    sizes = [1 + sum(part.source_length for part in winner.parts) for winner in winners]
    rivalries = list(zip(winners, plain, strict=True))
    explanations = workers.map(work, rivalries, sizes, tokens_at_once(workers.device))
    for winner, explanation in zip(winners, explanations, strict=True):
        winner.explanation = explanation


def word_log_probs(channel: SentenceScorer, pairs: Sequence[Pair]) -> list[list[tuple[str, float]]]:
    """Each source word, with the channel's log-probability of its least likely token."""
    scored = []
    for pair, log_probs in zip(pairs, checked_log_probs("channel", channel, pairs), strict=True):
        words = pair.source.text.split()
        prefixes = (Pair(Segment(" ".join(words[: i + 1])), pair.target) for i in range(len(words)))
        ends = [len(channel.tokens(prefix)) - 1 for prefix in prefixes]
        spans = itertools.pairwise([0, *ends])
        scored.append(
            [(w, min(log_probs[a:b], default=0.0)) for w, (a, b) in zip(words, spans, strict=True)]
        )
    return scored


def _shares(parts: Sequence[Hypothesis], objective: Objective) -> dict[str, float]:
    total: Counter[str] = Counter()
    for part in parts:
        s, t = part.source_length, part.target_length
        shares = objective.shares(part.log_probs, s, t)
        total.update({name: share / t**objective.lenpen for name, share in shares.items()})
    return dict(total)
