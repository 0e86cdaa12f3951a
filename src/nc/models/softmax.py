"""The ordinary two ends of a decoder: an embedding in, and a softmax over all tokens out."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc.models.config import Architecture
from nc.models.ops import log_softmax


def embedding_table(tokens: int, width: int) -> nn.Parameter:
    bound = (3 / width) ** 0.5  # rows of length 1
    return nn.Parameter(torch.empty(tokens, width).uniform_(-bound, bound))


class FullSoftmax(nn.Module):
    def __init__(self, shape: Architecture, vocabulary_size: int) -> None:
        super().__init__()
        self.table = embedding_table(vocabulary_size, shape.width)
        self.output = None if shape.tied_output else embedding_table(vocabulary_size, shape.width)
        self.bias = nn.Parameter(torch.zeros(vocabulary_size)) if shape.output_bias else None
        self.projection: nn.Module | None = None

    def freeze(self) -> None:
        """Make the output table a linear layer, which a backend can swap as it does the others."""
        table = self._output_table()
        self.projection = layer = nn.Linear(table.shape[1], len(table), device="meta")
        layer.weight, layer.bias, self.output = table, self.bias, None  # type: ignore[assignment]

    def embed(self, tokens: Tensor) -> Tensor:
        return F.embedding(tokens, self.table)

    def log_probs(self, hidden: Tensor) -> Tensor:
        """[..., D] to [..., V], in float32."""
        return log_softmax(self._logits(hidden))

    def pick(self, hidden: Tensor, tokens: Tensor) -> Tensor:
        """The log-probabilities of `tokens` [R, n] after `hidden` [R, D]."""
        return self.log_probs(hidden).gather(1, tokens)

    def pick_at_most(self, hidden: Tensor, tokens: Tensor, common: int) -> Tensor:
        """An upper bound on `pick` for `tokens` [R]: the softmax of it and the commonest alone."""
        table = self._output_table()
        own = (hidden * F.embedding(tokens, table)).sum(-1)
        own = own if self.bias is None else own + self.bias[tokens]
        bias = None if self.bias is None else self.bias[:common]
        logits = F.linear(hidden, table[:common], bias)
        rivals = logits[:, 0] - torch.log_softmax(logits, -1)[:, 0]
        return own - torch.where(tokens < common, rivals, rivals.logaddexp(own))

    def loss(self, hidden: Tensor, tokens: Tensor, smoothing: float) -> Tensor:
        """The summed cross-entropy of `tokens` [R] after `hidden` [R, D]."""
        return _SmoothedCrossEntropy.apply(self._logits(hidden), tokens[:, None], smoothing)

    def _logits(self, hidden: Tensor) -> Tensor:
        if self.projection:
            return self.projection(hidden)
        return F.linear(hidden, self._output_table(), self.bias)

    def _output_table(self) -> Tensor:
        return self.table if self.output is None else self.output


class _SmoothedCrossEntropy(torch.autograd.Function):
    """Turns its one [R, V] buffer into the gradient, where autograd would allocate four."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, tokens: Tensor, smoothing: float) -> Tensor:
        log_probs = log_softmax(logits.data)  # nothing else needs the logits
        ctx.state = log_probs, tokens, smoothing
        right, uniform = log_probs.gather(1, tokens).sum(), log_probs.sum() / logits.shape[1]
        return -(1 - smoothing) * right - smoothing * uniform

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        log_probs, tokens, smoothing = ctx.state
        del ctx.state
        error = log_probs.exp_().sub_(smoothing / log_probs.shape[1])
        error.scatter_add_(1, tokens, error.new_full(tokens.shape, smoothing - 1))
        return error.mul_(grad), None, None
