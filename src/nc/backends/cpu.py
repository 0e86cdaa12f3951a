"""The CPU backend: operations where PyTorch's default leaves much speed unused."""

from contextlib import AbstractContextManager

import torch
import torch.nn.functional as F
from torch import Tensor

from nc.backends import onednn
from nc.backends.cache import KEY_ALIGNMENT, TreeCache
from nc.backends.plain import Backend
from nc.models.network import Transformer
from nc.models.ops import Ops


class CpuOps(Ops):
    pack = staticmethod(onednn.pack)
    linear = staticmethod(onednn.linear)

    def align(self, keys_values: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
        """Filling the last vector triples attention's speed."""
        if not (missing := -keys_values.shape[-2] % KEY_ALIGNMENT):
            return keys_values, mask
        longer = None if mask is None else F.pad(mask, (0, missing), value=-torch.inf)
        return F.pad(keys_values, (0, 0, 0, missing)), longer

    def attend(self, queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None) -> Tensor:
        if not queries.requires_grad:
            return super().attend(queries, keys, values, mask)
        # On sentences, the fused kernel and its gradient take twice as long as these products.
        if mask is None:
            mask = queries.new_full((queries.shape[2], keys.shape[2]), -torch.inf).triu(1)
        scores = torch.add(mask, queries @ keys.mT, alpha=keys.shape[-1] ** -0.5)
        return scores.softmax(-1) @ values

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        # Drawing random numbers is the slow part, so each 64-bit draw serves eight elements.
        draws = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(1 << 63), None)
        dropped = min(round(256 * rate), 255)
        noise = draws.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
        return x * noise.ge_(dropped).mul_(256 / (256 - dropped))


class CompactingCache(TreeCache):
    """Drops the slots of dead branches, which are most. Steps have to be reserved one by one."""

    def _store(self, stored: Tensor, keys_values: Tensor) -> None:
        # A slice is four times as fast as an index.
        stored[..., self._used - len(self._beams) : self._used, :] = keys_values

    def _slots_to_keep(self, mask: Tensor) -> Tensor:
        dead = mask.amax(1) < 0  # [B, N]
        return dead.argsort(dim=1, stable=True)[:, : int((~dead).sum(1).max())]


class CpuBackend(Backend):
    ops = CpuOps()
    cache_type = CompactingCache
    # A step's operations are too small to share out, so each core takes whole batches. More
    # workers than these would only queue for the interpreter.
    most_workers = 4

    def training_precision(self, network: Transformer) -> AbstractContextManager:
        """bfloat16 where the processor multiplies in it, and the products are large enough."""
        features: dict = getattr(torch.cpu, "get_capabilities", dict)()
        is_native = features.get("avx512_bf16") or features.get("amx_bf16")
        return torch.autocast("cpu", torch.bfloat16, bool(is_native) and network.shape.width >= 128)
