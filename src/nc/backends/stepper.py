"""A network that reads the beams of a search one token at a time."""

import torch
from torch import Tensor

from nc.backends.cache import TreeCache
from nc.models.network import Transformer
from nc.text.batches import Padded


class Stepper:
    """Each step calls either `log_probs` or `pick`, once, and then `advance`."""

    def __init__(self, network: Transformer, source: Padded | None, cache: TreeCache) -> None:
        self._network, self._cache = network, cache
        self._memory = network.encode(source)
        self._latest = torch.full(cache.size, network.shape.start_id, device=network.device)
        if network.shape.lead_in is not None:
            cache.reserve(1)
            network.step(torch.full_like(self._latest, network.shape.lead_in), cache, self._memory)
            cache.follow(torch.zeros_like(self._latest))

    def log_probs(self) -> Tensor:
        """Of every next token, [B, K, V]."""
        return self._network.tokens.log_probs(self._states())

    def pick(self, tokens: Tensor) -> Tensor:
        """The log-probabilities of some next tokens, [B, K, n]."""
        states = self._states().flatten(0, 1)
        return self._network.pick(states, tokens.flatten(0, 1)).view_as(tokens)

    def reserve(self, steps: int) -> None:
        self._cache.reserve(steps)

    def advance(self, parents: Tensor, tokens: Tensor) -> None:
        self._cache.follow(parents)
        self._latest.copy_(tokens)

    def select(self, sentences: Tensor) -> None:
        self._memory = self._memory.select(sentences) if self._memory else None
        self._cache.select(sentences)
        self._latest = self._latest[sentences]

    def _states(self) -> Tensor:
        return self._network.step(self._latest, self._cache, self._memory)
