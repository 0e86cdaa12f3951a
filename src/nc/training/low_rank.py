"""Training a network through small updates of low rank (LoRA, Hu et al. 2022).

Its own weights stay fixed, so they need no gradients, no optimiser state and no checkpoint.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from nc.models.network import Transformer
from nc.models.stack import Stack

_GAIN = 15  # gives a learning rate about the effect that it has in published LoRA recipes


class LowRank(nn.Module):
    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        outputs, inputs = layer.weight.shape
        self.layer, bound = layer, inputs**-0.5
        self.down = nn.Parameter(torch.empty(rank, inputs).uniform_(-bound, bound))
        self.up = nn.Parameter(torch.zeros(outputs, rank))
        # T5's weights are ten times the size of Marian's, so each row's update follows its own.
        scales = _GAIN * bound * layer.weight.norm(dim=1, keepdim=True)
        self.scales = nn.Parameter(scales, requires_grad=False)

    def forward(self, x: Tensor) -> Tensor:
        return self.layer(x) + F.linear(F.linear(x, self.down), self.up * self.scales)


def add_updates(network: Transformer, rank: int, seed: int) -> None:
    """Fix all its weights, and give each of its stacks' linear layers an update to train."""
    network.requires_grad_(False)
    torch.manual_seed(seed)
    stacks = (child for child in network.children() if isinstance(child, Stack))
    for parent in [module for stack in stacks for module in stack.modules()]:
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear):
                setattr(parent, name, LowRank(child, rank))


@torch.no_grad()
def merge_updates(network: Transformer) -> None:
    """Make it an ordinary network again."""
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, LowRank):
                child.layer.weight.addmm_(child.up * child.scales, child.down)
                setattr(parent, name, child.layer)
