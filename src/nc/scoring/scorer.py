"""What every scorer of whole sentences does, whoever made its model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np
from torch import Tensor

from nc import limits
from nc.backends import Backend
from nc.errors import Error, not_a_number
from nc.text.batches import Padded, Ragged, by_length
from nc.text.sentences import Pairs

SAMPLED_AMONG = 500  # a language model's likeliest tokens: the others make nonsense


class ScoresPairs(Protocol):
    def token_log_probs(self, pairs: Pairs) -> Ragged:
        """For each pair, values that add up to its feature."""


class Scorer(ABC):
    limit = limits.SEQUENCE_TOKENS

    def __init__(self, role: str) -> None:
        self.role = role

    @abstractmethod
    def ids(self, pairs: Pairs) -> tuple[Ragged | None, Ragged]:
        """What the model reads, if anything, and what it predicts, for each pair."""

    @abstractmethod
    def lengths(self, pairs: Pairs) -> tuple[np.ndarray, np.ndarray]:
        """Sources and targets in this model's tokens, EOS included."""

    @abstractmethod
    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The names of tokens that it predicts."""

    @abstractmethod
    def _score(self, read: Ragged | None, predicted: Ragged, owners: np.ndarray) -> np.ndarray:
        """A log-probability for each of `predicted.values`."""

    def samples(self, count: int, tokens: int) -> list[str]:
        """Up to `count` texts that a language model draws, of up to that many tokens."""
        raise NotImplementedError

    def fits(self, pairs: Pairs) -> np.ndarray:
        return _longer_side(*self.ids(pairs)) <= self.limit

    def token_log_probs(self, pairs: Pairs) -> Ragged:
        """For each token that the model predicts, EOS last."""
        read, predicted = self.ids(pairs)
        if not len(predicted):
            return Ragged.cut(np.zeros(0), np.zeros(0, int))
        if _longer_side(read, predicted).max() > self.limit:
            raise Error(
                f"a sentence is over the {self.limit:,} tokens that the {self.role} model takes: "
                "lower usual_length.tokens in system.toml"
            )
        log_probs = self._score(read, predicted, pairs.owners)
        if np.isnan(log_probs).any():
            raise not_a_number(self.role)
        return Ragged(log_probs, predicted.starts)

    def in_batches(self, pairs: Pairs, backend: Backend) -> list[list[float]]:
        """`token_log_probs` for any number of pairs."""
        scored: list[list[float]] = [[]] * len(pairs.owners)
        lengths = _longer_side(*self.ids(pairs))
        for batch, found in backend.map(
            lambda rows: self.token_log_probs(pairs.take(rows)), lengths
        ):
            for place, row in enumerate(batch.tolist()):
                scored[row] = found[place]
        return scored


def score_as_rows(
    read: Ragged, predicted: Ragged, tokens: int, score: Callable[[Padded, Padded], Tensor]
) -> np.ndarray:
    """A value for each predicted token, from batches of about `tokens`."""
    lengths = np.array([read.lengths(), predicted.lengths()])
    batches = list(by_length(lengths.max(0), tokens, lengths.min(0)))
    padded = [(read.padded(batch), predicted.padded(batch)) for batch in batches]
    # All batches are started before any is read, so that a GPU never waits for the host.
    results = [score(*sides) for sides in padded]
    scored = np.empty(len(predicted.values))
    for batch, (_, target), result in zip(batches, padded, results, strict=True):
        scored[predicted.places(batch)] = result.cpu().numpy()[target.mask.numpy()]
    return scored


def _longer_side(read: Ragged | None, predicted: Ragged) -> np.ndarray:
    return np.maximum((read or predicted).lengths(), predicted.lengths())
