"""Swapping a network's matrix products for int8 ones.

No scale comes from a whole batch, so rows don't affect each other.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from nc.backends.devices import processor_has
from nc.models.ops import primitive
from nc.text.vocabulary import zipf_ids

Result = TypeVar("Result")

INPUT_LEVELS = 127
TINY = 1e-12
_NARROW = 256  # up to this width, finding each row's largest value costs more than int8 saves
_HEADROOM = 1.25  # over the largest input that calibration saw
_ROWS_AT_ONCE = 256  # few enough for the cache
_CALIBRATION = 6, 24  # sentences and tokens


@primitive
def int8_linear(
    x: Tensor, input_scales: Tensor | None, levels: Tensor, scales: Tensor, bias: Tensor | None
) -> Tensor:
    """`input_scales` bring `x` into [-1, 1]. Without them, each row gets a scale of its own."""
    largest = x.abs().amax(-1, keepdim=True) + TINY if input_scales is None else 1.0
    x = x / largest if input_scales is None else x * input_scales
    rounded = (x * INPUT_LEVELS).round().clamp(-INPUT_LEVELS - 1, INPUT_LEVELS)
    product = rounded @ levels.float() * (scales / INPUT_LEVELS) * largest
    return product if bias is None else product + bias


class Int8Linear(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, reach: Tensor | None) -> None:
        """`weight` is [out, in]. `reach` has each input's largest size, if that is bounded."""
        super().__init__()
        self.input_scales, self.bias, ranges = None, bias, weight.new_ones(())
        if reach is not None:
            # A few inputs are far larger than the rest. The weights take over half of that
            # imbalance (SmoothQuant, Xiao et al. 2023).
            ranges = ((reach + reach.mean() / 1000 + TINY) / (weight.norm(dim=0) + TINY)).sqrt()
            ranges *= _HEADROOM * (reach / ranges).max() + TINY
            self.input_scales = 1 / ranges
        self.weight = weight.data.to("meta")  # for code that asks for its type or shape
        self.levels = weight.new_empty(weight.shape[::-1], dtype=torch.int8)
        self.scales = weight.new_empty(len(weight))
        for start in range(0, len(weight), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            some = weight[rows] * ranges
            self.scales[rows] = (some.abs().amax(1) + TINY) / _weight_levels()
            self.levels[:, rows] = some.div_(self.scales[rows, None]).round_().to(torch.int8).T

    def forward(self, x: Tensor) -> Tensor:
        return int8_linear(x, self.input_scales, self.levels, self.scales, self.bias)


def calibration_ids(vocabulary_size: int) -> list[list[int]]:
    """Words in no order show a network's large inputs as well as sentences do."""
    return zipf_ids(vocabulary_size, *_CALIBRATION)


def quantise(
    network: nn.Module, calibrate: Callable[[], Result], head: nn.Module | None = None
) -> Result:
    """What `calibrate` gave, which runs the network once. The float weights then go one by one.

    A `head` reads normalised states too, though they may have been scaled since.
    """
    with _reaches(network, head) as reaches, torch.no_grad():
        result = calibrate()
    for parent in list(network.modules()):
        for name, child in list(parent.named_children()):
            if (weight := _matrix_of(child)) is not None:
                reach = reaches.pop(child, None)
                if reach is not None or min(weight.shape) > _NARROW:
                    setattr(parent, name, Int8Linear(weight, child.bias, reach))  # type: ignore[arg-type]
                    child.weight = None  # type: ignore[assignment]
    return result


def _matrix_of(module: nn.Module) -> Tensor | None:
    if isinstance(module, nn.Linear):
        return module.weight
    return module.weight.T if type(module).__name__ == "Conv1D" else None  # type: ignore[return-value]


@contextmanager
def _reaches(network: nn.Module, head: nn.Module | None) -> Iterator[dict[nn.Module, Tensor]]:
    """The largest size of each input of each product that follows a normalisation."""
    normalised: dict[int, Tensor] = {}  # holding a tensor keeps its address from being used again
    reaches: dict[nn.Module, Tensor] = {}

    def watch(module: nn.Module, inputs: tuple, output: Any) -> None:
        if "Norm" in type(module).__name__:
            normalised[output.untyped_storage().data_ptr()] = output
        elif _matrix_of(module) is None:
            return
        elif module is head or inputs[0].untyped_storage().data_ptr() in normalised:
            reaches[module] = inputs[0].flatten(0, -2).abs().amax(0)

    hooks = [module.register_forward_hook(watch) for module in network.modules()]
    yield reaches
    normalised.clear()
    for hook in hooks:
        hook.remove()


def _weight_levels() -> int:
    """On an x86 processor without VNNI, sums of two products overflow with more than 63."""
    return 127 if processor_has("avx512_vnni", "avx_vnni") else 63
