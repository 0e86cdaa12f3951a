"""Telling the lines of a domain from all others, which an adapted system leaves to its original."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F

from nc.storage import tensor_file
from nc.text.batches import Ragged
from nc.text.lines import clean
from nc.text.vocabulary import EOS, Vocabulary, pack_vocabularies, unpack_vocabularies

Result = TypeVar("Result")

_DECAY = 1e-4
_CAUTION = 0.75  # in log-odds: a general line loses more in the wrong place than a domain's does
_READ_CHARACTERS = 2000  # of a line


@dataclass(frozen=True, eq=False)
class Router:
    """A logistic regression on a line's tokens. EOS's weight is its bias."""

    vocabulary: Vocabulary
    weights: np.ndarray  # above 0 for the domain's tokens

    @classmethod
    def fit(cls, vocabulary: Vocabulary, domain: Sequence[str], general: Sequence[str]) -> Self:
        ids = _ids(vocabulary, [*domain, *general])
        tokens, starts = torch.from_numpy(ids.values), torch.from_numpy(ids.starts[:-1])
        weights = torch.zeros(len(vocabulary), 1, requires_grad=True)
        optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

        def loss() -> torch.Tensor:
            optimiser.zero_grad()
            logits = F.embedding_bag(tokens, weights, starts, mode="sum")
            ours, others = logits[: len(domain)], logits[len(domain) :]
            total = F.softplus(-ours).mean() + F.softplus(others).mean()
            (total := total + _DECAY * weights.square().sum()).backward()
            return total

        optimiser.step(loss)
        found = weights.detach().numpy()[:, 0]
        found[EOS] -= _CAUTION
        return cls(vocabulary, found)

    def logits(self, texts: Sequence[str]) -> np.ndarray:
        """The log-odds that each is of the domain."""
        ids = _ids(self.vocabulary, texts)
        return replace(ids, values=self.weights[ids.values]).sums()

    def routed(
        self,
        texts: Sequence[str],
        domain: Callable[[list[int]], Sequence[Result]],
        general: Callable[[list[int]], Sequence[Result]],
    ) -> list[Result]:
        """A result for each text, from the one of two functions of row numbers that suits it."""
        is_general, found = self.logits(texts) < 0, dict[int, Result]()
        for work, is_own in ((domain, ~is_general), (general, is_general)):
            if rows := np.flatnonzero(is_own).tolist():
                found.update(zip(rows, work(rows), strict=True))
        return [found[row] for row in range(len(texts))]


class Routers(NamedTuple):
    """One for each of a system's languages, since it can translate in reverse."""

    source: Router
    target: Router

    @classmethod
    def load(cls, path: Path) -> Self:
        _, tensors = tensor_file.read(path, "router")
        source, target = unpack_vocabularies(tensors)
        assert source
        weights = [tensors[side].numpy() for side in cls._fields]
        return cls(Router(source, weights[0]), Router(target, weights[1]))

    def save(self, path: Path) -> None:
        tensors = {side: torch.from_numpy(one.weights) for side, one in self._asdict().items()}
        tensors |= pack_vocabularies(self.source.vocabulary, self.target.vocabulary)
        tensor_file.write(path, "router", {}, tensors)


def _ids(vocabulary: Vocabulary, texts: Sequence[str]) -> Ragged:
    return Ragged.of(vocabulary.encode([clean(text[:_READ_CHARACTERS]) for text in texts]))
