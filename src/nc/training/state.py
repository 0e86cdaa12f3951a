"""All that a run needs to go on exactly, and the checkpoint file that holds it."""

import copy
from pathlib import Path
from typing import Any

import torch

from nc.errors import Error
from nc.models.network import Transformer
from nc.storage import tensor_file
from nc.storage.schema import Schema
from nc.training.examples import Position
from nc.training.recipe import Training

# These may change when a run is resumed.
_ADJUSTABLE = {"steps", "minutes", "validate_every", "patience", "save_minutes", "store"}


class Progress(Schema, frozen=False):
    step: int = 0
    position: Position = Position()
    best_loss: float | None = None  # on the validation set, per token
    seconds: float = 0  # spent on a schedule that ends by the clock
    stale: int = 0  # validations since the best one


class TrainingState:
    """Random numbers need no saving, since each step seeds its own."""

    def __init__(self, network: Transformer, settings: Training, origin: dict[str, Any]) -> None:
        """`origin` names the data and the first weights, which a checkpoint has to share."""
        self.network = network
        self._fixed = {name for name, one in network.named_parameters() if not one.requires_grad}
        shared = {id(one): one for name, one in network.named_parameters() if name in self._fixed}
        self.average = copy.deepcopy(network, dict(shared)).eval().requires_grad_(False)
        self.best = copy.deepcopy(self.average, shared).to(network.device if shared else "cpu")
        self.progress = Progress()
        matrices = [weight for weight in self.trained(network) if weight.dim() > 1]
        vectors = [weight for weight in self.trained(network) if weight.dim() <= 1]
        # A key's bias has no true gradient, and the usual eps would blow its rounding noise up.
        undecayed: dict[str, Any] = {"params": vectors, "weight_decay": 0.0, "eps": 1e-6}
        self.optimiser = torch.optim.AdamW(
            [{"params": matrices}, undecayed],
            betas=(0.9, 0.98),
            weight_decay=settings.weight_decay,
            fused=True,
        )
        self._identity = _identity(settings, origin)

    def trained(self, network: Transformer) -> list[torch.Tensor]:
        """The weights that change, of the network or of one of its copies."""
        return [one for name, one in network.named_parameters() if name not in self._fixed]

    def save(self, path: Path) -> None:
        tensors: dict[str, torch.Tensor] = {}
        for name in ("network", "average", "best"):
            weights = getattr(self, name).state_dict().items()
            tensors |= tensor_file.in_section(
                {k: w for k, w in weights if k not in self._fixed}, name
            )
        for number, moments in self.optimiser.state_dict()["state"].items():
            tensors |= tensor_file.in_section(moments, f"adam/{number}")
        header = {"identity": self._identity, "progress": self.progress.model_dump(mode="json")}
        tensor_file.write(path, "checkpoint", header, tensors)

    def resume(self, path: Path) -> None:
        header, tensors = tensor_file.read(path, "checkpoint")
        if changed := _differences(header["identity"], self._identity):
            raise Error(
                f"the {changed} changed since {path} was written: go back to resume it, "
                "or choose another --out, or start over with --restart"
            )
        for name in ("network", "average", "best"):
            getattr(self, name).load_state_dict(tensor_file.section(tensors, name), not self._fixed)
        moments = {
            number: {
                k: t.clone() for k, t in tensor_file.section(tensors, f"adam/{number}").items()
            }
            for number in range(len(self.trained(self.network)))
        }
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        self.progress = Progress.parse(header["progress"], path)


def changes_since(checkpoint: Path, settings: Training, origin: dict[str, Any]) -> str:
    """What stands in the way of resuming, if anything."""
    begun = begun_with(checkpoint)
    return _differences(begun, _identity(settings, origin)) if begun else ""


def begun_with(checkpoint: Path) -> dict[str, Any]:
    """Its settings and its `data`, or nothing if there is no such file."""
    return tensor_file.read(checkpoint, "checkpoint")[0]["identity"] if checkpoint.exists() else {}


def _identity(settings: Training, origin: dict[str, Any]) -> dict[str, Any]:
    return origin | settings.model_dump(mode="json", exclude=_ADJUSTABLE)


def _differences(stored: dict[str, Any], current: dict[str, Any]) -> str:
    stored = {"consistency": 0.0, "rank": 0} | stored  # a checkpoint that doesn't name one had none
    return " and ".join(key for key, value in stored.items() if current.get(key, value) != value)
