"""All that the beam loop knows about models and weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, Self

from torch import Tensor

from nc.models.packing import Packing


class Candidates(NamedTuple):
    parents: Tensor  # [B, n]
    tokens: Tensor  # [B, n]
    totals: dict[str, Tensor]  # by scorer, each [B, n]


class FollowsBeams(Protocol):
    """A named tuple of state for K beams of B sentences, which a step replaces with a new one.

    The first axis of each tensor in it is the sentences'.
    """

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        """Beam k is now beam `parents[:, k]` extended by `tokens[:, k]`."""


class FullScorer(FollowsBeams, Protocol):
    """Scores the whole vocabulary, and so proposes the candidates."""

    def log_probs(self, packing: Packing) -> tuple[Tensor, Self]:
        """Of every next token, [R, V]. The caller may overwrite them."""


class PartialScorer(FollowsBeams, Protocol):
    """Scores the candidates that were proposed, one token at a time."""

    def totals(self, packing: Packing, tokens: Tensor, so_far: Tensor) -> tuple[Tensor, Self]:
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
