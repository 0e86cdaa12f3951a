"""The CPU backend: ONNX Runtime decodes, and PyTorch trains with two operations swapped."""

import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, Self

import torch
from torch import Tensor, nn

from nc.backends.devices import processor_has
from nc.backends.int8 import calibration_ids, quantise
from nc.backends.onnx.fallback import SafeCompiler, Settings
from nc.backends.plain import Backend, Result, State, Step
from nc.models.adaptive import AdaptiveSoftmax
from nc.models.model import Model
from nc.models.network import Transformer
from nc.models.ops import Ops, attend, causal_mask, join_heads, split_heads
from nc.models.softmax import FullSoftmax
from nc.text.batches import Padded, pad
from nc.text.vocabulary import EOS, Vocabulary


class CpuOps(Ops):
    @staticmethod
    def attend(
        queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, heads: int
    ) -> Tensor:
        if not queries.requires_grad:
            return attend(queries, keys, values, mask, heads)
        # On sentences, the fused kernel and its gradient take twice as long as these products.
        queries, keys, values = (split_heads(one, heads) for one in (queries, keys, values))
        if mask is None:
            mask = causal_mask(queries, keys)
        scores = torch.add(mask, queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
        return join_heads(scores.softmax(-1) @ values)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        # Drawing random numbers is the slow part, so each 64-bit draw serves eight elements.
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(1 << 63), None)
        dropped = min(round(256 * rate), 255)
        noise = draws.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
        return x * noise.ge_(dropped).mul_(256 / (256 - dropped))


class CpuBackend(Backend):
    ops = CpuOps()
    # A step's operations are too small to share out, so each core takes whole batches.
    most_workers = 16

    def __init__(self, device: torch.device, threads: int | None, int8_from: float) -> None:
        """`int8_from` is the least width of the networks that decode in int8."""
        super().__init__(device, torch.float32, threads)
        self._int8_from, self._compiler = int8_from, SafeCompiler()

    def quantises(self, width: int) -> bool:
        return width >= self._int8_from

    def adopt(self, model: Model) -> Model:
        network = super().adopt(model).network
        if self.quantises(network.shape.width):
            source = _calibration(model.source) if model.source else None
            target = _calibration(model.target)
            if isinstance(network.tokens, FullSoftmax):
                network.tokens.freeze()
            # An adaptive softmax reads its projections' weights itself.
            parts = nn.ModuleList(
                p for p in network.children() if not isinstance(p, AdaptiveSoftmax)
            )
            with self.running(self.threads):
                quantise(parts, lambda: network.tokens.log_probs(network(source, target.ids)))
        return model

    def unquantised(self) -> Self:
        return type(self)(self.device, self.threads, math.inf)

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        # Whole sentences have rows enough to repay packing, which spares wide weights a copy.
        packs = self.is_narrow or self.has_int8
        return self._compiler.call(self._settings(packs), function, *arguments)

    def call_often(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self._compiler.call(self._settings(packs=True), function, *arguments)

    def fuses(self, network: Transformer, rows: int) -> bool:
        """Wide networks stay apart, so that all kinds of search share their packed weights."""
        return self.is_narrow

    def repeat(self, step: Step[State], state: State, steps: int, is_fused: bool) -> State:
        if not is_fused:
            return super().repeat(step, state, steps, is_fused)
        plainly = partial(super().repeat, step, state, steps, False)
        return self._compiler.repeat(self._settings(packs=True), step, state, steps, plainly)

    def _settings(self, packs: bool) -> Settings:
        # A program keeps its threads, so there are just two kinds: for one core, and for all.
        is_alone = self.is_narrow or torch.get_num_threads() == 1
        return Settings(1 if is_alone else self.threads, packs)

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        """bfloat16 where the processor multiplies in it, and the products are large enough."""
        is_native = processor_has("avx512_bf16", "amx_bf16")
        # oneDNN would keep a thousand kernels, one for each shape of batch, in gigabytes.
        for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(name, "64")
        return torch.autocast("cpu", torch.bfloat16, is_native and network.shape.width >= 128)


def _calibration(vocabulary: Vocabulary) -> Padded:
    return pad([[*vocabulary.opening, *ids, EOS] for ids in calibration_ids(len(vocabulary))])
