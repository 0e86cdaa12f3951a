"""The loaded models of a system, each in its role, checked to fit together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from nc.backends import Backend
from nc.decoding.options import Mode
from nc.decoding.routing import Routers
from nc.errors import Error
from nc.models.config import ROLES, Role
from nc.models.model import Model
from nc.scoring.own import ModelScorer
from nc.scoring.scorer import Scorer
from nc.selection.features import FeatureSet
from nc.selection.weights import Weights
from nc.system.config import FILE, Pretrained, SystemConfig, located
from nc.text.languages import Language

_DESCRIPTIONS = {
    "ENS": "second direct model",
    "DIR": "direct model",
    "CH": "channel model",
    "LM": "language model",
    "RL": "right-to-left model",
    "FILE": "file of candidates",
}
_UNUSABLE: dict[Mode | None, set[str]] = {
    "direct": {"CH", "LM", "RL"},
    "online": {"RL"},
    "exact": {"RL"},
}


@dataclass(frozen=True)
class Models:
    direct: list[Model]
    others: dict[str, Scorer]  # channel, lm and r2l
    backend: Backend
    load_unquantised: Callable[[], "Models"] | None = None  # if any of these is in int8
    general: "tuple[Routers, Models] | None" = None  # for the lines that are not of the domain

    @classmethod
    def load(
        cls, config: SystemConfig, folder: Path, backend: Backend, loaded: dict | None = None
    ) -> "Models":
        """`loaded` has the models so far by their entries, and gets the new ones."""
        known: dict[Any, Any] = {} if loaded is None else loaded

        def own(role: Role, name: str) -> Model:
            if name not in known:
                known[name] = backend.adopt(Model.load(folder / name))
            model = known[name]
            reads, source = map(Language.named, (model.source_language, config.source_language))
            if role == "channel" and model.is_reversible and reads.code == source.code:
                model = model.reversed()
            check_role(model, role, config, folder / name)
            return model

        others: dict[str, Scorer] = {}
        with backend.running(backend.threads):
            direct = [own("direct", name) for name in config.models.direct]
            for role in ROLES[1:]:
                entry = getattr(config.models, role)
                if isinstance(entry, Pretrained) and (role, entry) in known:
                    others[role] = known[role, entry]
                elif isinstance(entry, Pretrained):
                    from nc.scoring.huggingface import load_scorer

                    languages = config.source_language, config.target_language
                    name = entry.located(folder).huggingface
                    others[role] = load_scorer(name, role, entry.prompt, languages, backend)
                    known[role, entry] = others[role]
                elif entry:
                    others[role] = ModelScorer(role, [own(role, entry)], backend)
        if len({(model.source, model.target) for model in direct}) > 1:
            raise Error(
                f"the direct models of {folder} have different vocabularies, so they can't be an "
                "ensemble: train them on one prepared corpus"
            )
        exact = partial(cls.load, config.alone(), folder.absolute(), backend.unquantised())
        general = None
        if config.router and config.general:
            routers = Routers.load(folder / config.router)
            general = routers, cls.load(config.general, folder, backend, known)
        return cls(direct, others, backend, exact if backend.has_int8 else None, general)

    def reversed(self) -> "Models":
        """The channel model as the direct one, and the first direct one as its channel."""
        if not isinstance(scorer := self.others.get("channel"), ModelScorer):
            raise Error("translating in reverse needs a trained or converted channel model")
        direct, others = scorer.model, dict[str, Scorer]()
        for channel in self.direct[:1]:
            others["channel"] = ModelScorer("channel", [channel], self.backend)
            is_mirror = (direct.source, direct.target) == (channel.target, channel.source)
            if channel.lexicon and is_mirror and not direct.lexicon:
                direct = replace(direct, lexicon=channel.lexicon.inverted(len(direct.target)))
        exact = self.load_unquantised and (lambda: self.unquantised.reversed())
        general = self.general and (Routers(*self.general[0][::-1]), self.general[1].reversed())
        return Models([direct], others, self.backend, exact, general)

    @cached_property
    def unquantised(self) -> "Models":
        """Loaded when first needed, so that decoding never holds a weight twice."""
        return self.load_unquantised() if self.load_unquantised else self

    @property
    def parts(self) -> frozenset[str]:
        """What a feature set can name."""
        present = {
            "DIR": len(self.direct) > 0,
            "ENS": len(self.direct) > 1,
            "CH": "channel" in self.others,
            "LM": "lm" in self.others,
            "RL": "r2l" in self.others,
        }
        return frozenset(part for part, is_present in present.items() if is_present)

    def feature_set(
        self, name: str | None, mode: Mode | None = None, normalised: bool = True
    ) -> FeatureSet:
        """The one named, or else all that the mode can use. With no mode, nothing is searched."""
        unusable = _UNUSABLE.get(mode, set())
        usable = self.parts - unusable - ({"DIR"} if "ENS" in self.parts else set())
        named = FeatureSet(usable) if name is None else FeatureSet.parse(name)
        if missing := named.parts - self.parts:
            raise Error(f"{name} needs a {_DESCRIPTIONS[min(missing)]}, and the system has none")
        if mode == "direct" and named.parts & unusable:
            raise Error(f"`mode=direct` uses the direct model alone, not {name}")
        if named.parts & unusable:
            raise Error(
                f"{name} can't run online: a right-to-left model starts from the end of a "
                "translation, so it can't score a prefix; use `mode=rerank`"
            )
        if mode and not named.direct.parts:
            raise Error("translating needs a direct model; `rerank` and `score` work without one")
        return FeatureSet(named.parts, normalised and named.normalised)

    def scorers(self, features: FeatureSet, weights: Weights | None = None) -> dict[str, Scorer]:
        """Given `weights`, only those that have one."""
        scorers = dict(self.others)
        if direct := self.direct if "ENS" in features.parts else self.direct[:1]:
            scorers["direct"] = ModelScorer("direct", direct, self.backend)
        used = [role for role in features.roles if not weights or role in weights.features]
        return {role: scorers[role] for role in used}


def check_role(model: Model, role: Role, config: SystemConfig, origin: object) -> None:
    kinds = {"lm": "a language model", "r2l": "a right-to-left model"}
    ordinary = "a left-to-right translation model"
    kind = "lm" if not model.source else "r2l" if model.right_to_left else "direct"
    if kinds.get(kind) != kinds.get(role):
        raise Error(
            f"{origin} is {kinds.get(kind, ordinary)}, and the {role} role needs "
            f"{kinds.get(role, ordinary)}"
        )
    wanted = [config.source_language, config.target_language]
    wanted = wanted[::-1] if role == "channel" else wanted
    found = [model.source_language, model.target_language]
    for verb, has, needs, other in zip(
        ("reads", "writes"), found, wanted, wanted[::-1], strict=True
    ):
        given, right = Language.named(has), Language.named(needs)
        if given.is_known and right.is_known:
            is_misfit = given.code != right.code
        else:  # a name such as "target" may mean any language
            is_misfit = has != needs and has == other
        if is_misfit:
            raise Error(f"{origin} {verb} {has}, but this system's {role} model {verb} {needs}")


def find_model(name: str | Path, role: Role, prompt: str = "") -> str | Pretrained:
    """What `--channel` or `--lm` means: a model file, that role in a system, or Hugging Face's."""
    path = located(name)
    if (path / FILE).is_file():
        entry = getattr(SystemConfig.read(path).models, role)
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
