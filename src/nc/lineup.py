"""The loaded models of a system, each in its role, checked to fit together."""

from dataclasses import dataclass
from pathlib import Path

import torch

from nc.errors import Error
from nc.manifest import FILE, Manifest, Pretrained
from nc.models.config import ROLES, Role
from nc.models.model import Model
from nc.search.options import Configuration, Way
from nc.search.protocols import SentenceScorer
from nc.search.scorers import EnsembleScorer, ModelScorer

_DESCRIPTIONS = {
    "ENS": "second direct model",
    "DIR": "direct model",
    "CH": "channel model",
    "LM": "language model",
    "RL": "right-to-left model",
}


@dataclass(frozen=True)
class Lineup:
    direct: list[Model]
    others: dict[str, SentenceScorer]  # channel, lm and r2l

    @classmethod
    def load(
        cls, manifest: Manifest, folder: Path, device: torch.device, dtype: torch.dtype
    ) -> "Lineup":
        def own(role: Role, name: str) -> Model:
            model = Model.load(folder / name)
            check_role(model, role, manifest, folder / name)
            return model.to(device, dtype).frozen()

        direct = [own("direct", name) for name in manifest.models.direct]
        if len({(model.source, model.target) for model in direct}) > 1:
            raise Error(
                f"the direct models of {folder} have different vocabularies, so they can't be an "
                "ensemble: train them on one prepared corpus"
            )
        others: dict[str, SentenceScorer] = {}
        for role in ROLES[1:]:
            entry = getattr(manifest.models, role)
            if isinstance(entry, Pretrained):
                from nc.search.huggingface import load_scorer

                name = entry.located(folder).huggingface
                others[role] = load_scorer(name, role, entry.prompt, device)
            elif entry:
                others[role] = ModelScorer(own(role, entry), is_channel=role == "channel")
        return cls(direct, others)

    @property
    def parts(self) -> frozenset[str]:
        """What a configuration can name."""
        present = {
            "DIR": len(self.direct) > 0,
            "ENS": len(self.direct) > 1,
            "CH": "channel" in self.others,
            "LM": "lm" in self.others,
            "RL": "r2l" in self.others,
        }
        return frozenset(part for part, is_present in present.items() if is_present)

    @property
    def everything(self) -> Configuration:
        return self.configuration(None, "candidates")

    def configuration(self, models: str | None, way: Way, per_word: bool = True) -> Configuration:
        """The configuration that `models` names, or else all that this way of searching can use."""
        unusable = {"direct": {"CH", "LM", "RL"}, "online": {"RL"}, "exact": {"RL"}}.get(way, set())
        if models is None:
            parts = self.parts - unusable - ({"DIR"} if "ENS" in self.parts else set())
        else:
            parts = Configuration.parse(models).parts
        if missing := parts - self.parts:
            raise Error(f"{models} needs a {_DESCRIPTIONS[min(missing)]}, and the system has none")
        if way == "direct" and parts & unusable:
            raise Error(f"--mode direct uses the direct model alone, not {models}")
        if parts & unusable:
            raise Error(
                f"{models} can't run online: a right-to-left model starts from the end of a "
                "translation, so it can't score a prefix; use --mode rerank"
            )
        if way != "candidates" and not parts & {"DIR", "ENS"}:
            raise Error("translating needs a direct model; `rerank` and `score` work without one")
        return Configuration(parts, per_word)

    def direct_models(self, configuration: Configuration) -> list[Model]:
        return self.direct if "ENS" in configuration.parts else self.direct[:1]

    def scorers(self, configuration: Configuration) -> dict[str, SentenceScorer]:
        scorers = dict(self.others)
        if direct := self.direct_models(configuration):
            scorers["direct"] = EnsembleScorer(direct) if direct[1:] else ModelScorer(direct[0])
        return {role: scorers[role] for role in configuration.roles}


def check_role(model: Model, role: Role, manifest: Manifest, origin: object) -> None:
    kinds = {"lm": "a language model", "r2l": "a right-to-left model"}
    ordinary = "a left-to-right translation model"
    kind = "lm" if not model.source else "r2l" if model.right_to_left else "direct"
    if kinds.get(kind) != kinds.get(role):
        raise Error(
            f"{origin} is {kinds.get(kind, ordinary)}, and the {role} role needs "
            f"{kinds.get(role, ordinary)}"
        )
    wanted = [manifest.source_language, manifest.target_language]
    wanted = wanted[::-1] if role == "channel" else wanted
    found = [model.source_language, model.target_language]
    for verb, has, needs, other in zip(
        ("reads", "writes"), found, wanted, wanted[::-1], strict=True
    ):
        # Names such as "eng" or "target" may mean the same language as another name.
        if has and has != needs and (has == other or len(has) == len(needs) == 2):
            raise Error(f"{origin} {verb} {has}, but this system's {role} model {verb} {needs}")


def find_model(name: str | Path, role: Role, prompt: str = "") -> str | Pretrained:
    """What `--channel` or `--lm` means: a model file, that role in a system, or Hugging Face's."""
    path = Path(name)
    if (path / FILE).is_file():
        entry = getattr(Manifest.read(path).models, role)
        entry = next(iter(entry), None) if role == "direct" else entry
        if entry is None:
            raise Error(f"the system {path} has no {role} model")
        return entry.located(path) if isinstance(entry, Pretrained) else str(path.resolve() / entry)
    if path.suffix == ".pt":
        raise Error(f"{name} is another toolkit's checkpoint: `convert fairseq` makes it a system")
    if path.is_file() or path.suffix == ".safetensors":
        return str(path.resolve())
    if str(name).startswith((".", "/")) and not path.exists():
        raise Error(f"there is no {role} model {name}")
    return Pretrained(huggingface=str(path.resolve() if path.is_dir() else name), prompt=prompt)
