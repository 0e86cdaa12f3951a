"""What training minimises, summed over a batch's tokens."""

from contextlib import ExitStack

import torch
from torch import Tensor, nn

from nc.backends import Backend
from nc.models.network import Transformer
from nc.text.batches import Padded
from nc.training.examples import Batch


class Loss(nn.Module):
    """The whole forward pass as one module, which is what DDP has to wrap."""

    def __init__(
        self,
        network: Transformer,
        backend: Backend,
        smoothing: float = 0.0,
        consistency: float = 0.0,
    ) -> None:
        super().__init__()
        self.network, self.backend = network, backend
        self.smoothing, self.consistency = smoothing, consistency

    def forward(self, batch: Batch, is_turned: bool = False) -> Tensor:
        network, passes = self.network, 2 if self.consistency else 1
        with self.backend.training_precision(network), ExitStack() as stack:
            if is_turned:
                network.turn_around()
                stack.callback(network.turn_around)
            source = batch.source and Padded(*(one.repeat(passes, 1) for one in batch.source))
            states = network(source, batch.target.repeat(passes, 1))
            tokens = batch.target.flatten()[batch.real]
            tiles = (
                self.backend.tiles(network, one.flatten(0, 1).index_select(0, batch.real), tokens)
                for one in states.chunk(passes)
            )
            return torch.stack([self._of_tile(*one) for one in zip(*tiles, strict=True)]).sum()

    def _of_tile(
        self, first: tuple[Tensor, Tensor], second: tuple[Tensor, Tensor] | None = None
    ) -> Tensor:
        """Two passes differ by their dropout, and should agree (R-Drop, Liang et al. 2021)."""
        softmax, (hidden, tokens) = self.network.tokens, first
        if second is None:
            return softmax.loss(hidden, tokens, self.smoothing)
        p, q = softmax.log_probs(hidden), softmax.log_probs(second[0])
        mean = (p + q) / 2
        right, uniform = mean.gather(1, tokens[:, None]).sum(), mean.mean(1).sum()
        divergence = ((p.exp() - q.exp()) * (p - q)).sum() / 2  # the mean of both KL divergences
        return self.consistency * divergence - right.lerp(uniform, self.smoothing)
