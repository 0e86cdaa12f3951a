"""A network that reads the beams of a search one token at a time."""

from typing import NamedTuple, Self

from torch import Tensor

from nc.backends.cache import FixedCache, GrowingCache
from nc.backends.plain import Backend
from nc.models.attention import Memory
from nc.models.network import Transformer
from nc.models.packing import Packing
from nc.text.batches import Padded


class Stepper(NamedTuple):
    """Each step calls either `log_probs` or `pick`, and then `advance` on what that returned."""

    network: Transformer
    backend: Backend
    memory: Memory | None
    cache: GrowingCache | FixedCache
    latest: Tensor  # [B, K]

    @classmethod
    def start(
        cls,
        network: Transformer,
        backend: Backend,
        source: Padded | None,
        cache: GrowingCache | FixedCache,
    ) -> Self:
        memory = backend.call(network.encode, source) if source else None
        first = cache.position.new_zeros(cache.mask.shape[:2])
        stepper = cls(network, backend, memory, cache, first + network.shape.start_id)
        if network.shape.lead_in is None:
            return stepper
        leading = stepper._replace(latest=first + network.shape.lead_in)
        _, led_in = leading.log_probs(backend.packing(first == 0))
        return led_in.advance(first, stepper.latest)

    def log_probs(self, packing: Packing) -> tuple[Tensor, Self]:
        """Of every next token, [R, V]."""
        return self.backend.call_often(Stepper._step, self, packing, None)

    def pick(self, packing: Packing, tokens: Tensor) -> tuple[Tensor, Self]:
        """The log-probabilities of some next tokens, [R, n]."""
        return self.backend.call_often(Stepper._step, self, packing, tokens)

    def advance(self, parents: Tensor, tokens: Tensor) -> Self:
        return self._replace(cache=self.cache.follow(parents), latest=tokens)

    def _step(self, packing: Packing, tokens: Tensor | None) -> tuple[Tensor, Self]:
        """In attention, beams lie along the query axis."""
        network, cache = self.network, self.cache.opened()
        embedded = network.tokens.embed(packing.pack(self.latest))
        position, mask = cache.position[0], cache.visible[:, None]
        states = network.decoder(embedded, position, mask, self.memory, cache, packing)
        softmax = network.tokens
        found = softmax.log_probs(states) if tokens is None else softmax.pick(states, tokens)
        return found, self._replace(cache=cache)
