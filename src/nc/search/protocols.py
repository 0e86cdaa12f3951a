"""All that search knows about models."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from nc.search.hypothesis import Pair


class FollowsBeams(Protocol):
    """Something with state for each of K beams of B sentences."""

    def reserve(self, steps: int) -> None:
        """Make room for `steps` more steps, which then change no shape."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """Beam k is now beam `parents[:, k]` extended by `tokens[:, k]`. Works in place."""

    def select(self, sentences: Tensor) -> None:
        """Forget all other sentences."""


class Proposer(FollowsBeams, Protocol):
    def log_probs(self) -> Tensor:
        """Of every next token, [B, K, V]. The caller may overwrite them."""


class PrefixScorer(FollowsBeams, Protocol):
    """Cheap enough to see every candidate."""

    def totals(self, tokens: Tensor, so_far: Tensor) -> Tensor:
        """The log-probability of each beam extended by `tokens` [B, K, n], given its own [B, K]."""


class CostlyScorer(Protocol):
    """Scores a prefix from scratch, so it sees only the candidates that could still be kept."""

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        """The log-probabilities [R] of `prefixes` [R, T]. One under its floor may be -inf."""


class SentenceScorer(Protocol):
    """Scores whole sentences, in a vocabulary of its own."""

    def token_log_probs(self, pairs: Sequence[Pair]) -> list[list[float]]:
        """For each token of the side that the model predicts, EOS last."""

    def tokens(self, pair: Pair) -> list[str]:
        """The names of those tokens."""

    def lengths(self, pair: Pair) -> tuple[int, int]:
        """Source and target in this model's tokens, EOS included."""

    def fits(self, pair: Pair) -> bool:
        """Whether the pair is short enough for the model."""
