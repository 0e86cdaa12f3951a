"""All that the beam loop knows about models and weights."""

from collections.abc import Mapping
from typing import Any, Protocol

from torch import Tensor


class FollowsBeams(Protocol):
    """Something with state for each of K beams of B sentences."""

    def reserve(self, steps: int) -> None:
        """Make room for `steps` more steps, which then change no shape."""

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        """Beam k is now beam `parents[:, k]` extended by `tokens[:, k]`. Works in place."""

    def select(self, sentences: Tensor) -> None:
        """Forget all other sentences."""


class FullScorer(FollowsBeams, Protocol):
    """Scores the whole vocabulary, and so proposes the candidates."""

    def log_probs(self) -> Tensor:
        """Of every next token, [B, K, V]. The caller may overwrite them."""


class PartialScorer(FollowsBeams, Protocol):
    """Scores the candidates that were proposed, one token at a time."""

    def totals(self, tokens: Tensor, so_far: Tensor) -> Tensor:
        """The log-probability of each beam extended by `tokens` [B, K, n], given its own [B, K]."""


class PrefixRescorer(Protocol):
    """Scores a prefix from scratch, so it sees only the candidates that could still be kept."""

    def __call__(self, sentences: Tensor, prefixes: Tensor, floors: Tensor | None) -> Tensor:
        """The log-probabilities [R] of `prefixes` [R, T]. One under its floor may be -inf."""


class SearchWeights(Protocol):
    """Ranks prefixes of t tokens for a source of s."""

    @property
    def lenpen(self) -> float: ...

    def factor(self, name: str, s: Any, t: Any) -> Any:
        """What a scorer's log-probability is multiplied by."""

    def prefix_score(self, log_probs: Mapping[str, Any], s: Any, t: Any) -> Any: ...
