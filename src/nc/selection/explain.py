"""Why a translation won, and which source words it seems to leave out."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from nc.backends import Backend
from nc.scoring.scorer import Scorer
from nc.text.sentences import Pairs

# A word is flagged when the channel gives one of its tokens a lower log-probability than this.
UNACCOUNTED_BELOW = -7.0

WordScores = list[tuple[str, float]]


@dataclass(slots=True)
class Explanation:
    shares: dict[str, float]  # of the score, by model
    direct_choice: str  # what plain beam search gives
    direct_choice_shares: dict[str, float]
    unaccounted: WordScores  # source words, with the channel's log-probability
    direct_choice_lost_because: str = ""  # empty if it is the chosen one
    second_tries: list[str] = field(default_factory=list)  # the way of each one that won
    source: str = ""  # without its markup
    doubtful: list[str] = field(default_factory=list)  # sentences of the translation


def word_log_probs(
    channel: Scorer, pairs: Pairs, backend: Backend, below: float
) -> list[WordScores]:
    """The source words that have a token with a lower log-probability, each with its lowest."""
    scored: list[WordScores] = []
    for owner, log_probs in zip(pairs.owners, channel.in_batches(pairs, backend), strict=True):
        is_low = min(log_probs) < below
        words = least_of_words(channel, pairs.sources[owner], log_probs) if is_low else []
        scored.append([one for one in words if one[1] < below])
    return scored


def least_of_words(channel: Scorer, source: str, log_probs: list[float]) -> WordScores:
    """Each word of a source, with the lowest of its tokens' log-probabilities."""
    words = source.split()
    prefixes = [" ".join(words[:count]) for count in range(1, len(words) + 1)]
    ends = channel.lengths(Pairs.of(prefixes, [""] * len(words)))[0] - 1
    spans = itertools.pairwise(np.append(0, ends))
    least = (min(log_probs[start:end], default=0.0) for start, end in spans)
    return list(zip(words, least, strict=True))
