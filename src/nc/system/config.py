"""`system.toml`: the file in a system's folder that names its models and holds its weights."""

import filecmp
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from nc.errors import Error
from nc.models.config import ROLES, Role
from nc.selection.features import FeatureSet, Normalisation
from nc.selection.weights import Weights
from nc.storage.files import atomic, exclusive
from nc.storage.schema import Schema, check_format, read_toml
from nc.storage.toml import update_toml
from nc.system.migration import from_format_1
from nc.text.languages import Language
from nc.text.splitting import UsualLength

FORMAT = 2
FILE = "system.toml"
BUNDLED = Path(__file__).parents[1] / "bundled"


def located(system: str | Path | None) -> Path:
    """A system's folder. `bundled` is the one that comes with us, unless a folder has that name."""
    is_bundled = system is None or (str(system) == "bundled" and not Path(system).exists())
    return BUNDLED if system is None or is_bundled else Path(system)


def _inside_folder(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name!r} is outside the system's folder: copy the model in")
    return name


def _usual_spelling(name: str) -> str:
    try:
        return FeatureSet.parse(name).name
    except Error as error:
        raise ValueError(error) from None


ModelFile = Annotated[str, AfterValidator(_inside_folder)]
FeatureSetName = Annotated[str, AfterValidator(_usual_spelling)]


class Pretrained(Schema):
    """A Hugging Face model by name, or in a folder: absolute, or relative to the system's."""

    huggingface: str
    prompt: str = ""

    def located(self, system: Path) -> "Pretrained":
        """As it is named from anywhere."""
        local = (system / self.huggingface).resolve()
        return self.model_copy(update={"huggingface": str(local)}) if local.is_dir() else self


class ModelFiles(Schema):
    direct: Annotated[
        tuple[ModelFile, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ] = ()
    channel: ModelFile | Pretrained | None = None
    lm: ModelFile | Pretrained | None = None
    r2l: ModelFile | None = None

    def paths(self, folder: Path) -> list[Path]:
        """Every file on this machine that the models are read from."""
        paths: list[Path] = []
        for entry in (*self.direct, self.channel, self.lm, self.r2l):
            if isinstance(entry, Pretrained):
                paths += (folder / entry.huggingface).glob("*")
            elif entry:
                paths.append(folder / entry)
        return paths

    def renamed(self) -> tuple["ModelFiles", dict[str, Path]]:
        """With the usual names in place of full paths, and the file for each name."""
        direct = {
            f"direct{f'-{i}' * (i > 1)}.safetensors": one for i, one in enumerate(self.direct, 1)
        }
        others = {role: one for role in ROLES[1:] if isinstance(one := getattr(self, role), str)}
        names: dict[str, str] = {role: f"{role}.safetensors" for role in others}
        names |= {
            role: name for role in others for name, one in direct.items() if one == others[role]
        }
        files = direct | {names[role]: one for role, one in others.items()}
        renamed = self.model_copy(update={"direct": tuple(direct), **names})
        return renamed, {name: Path(file) for name, file in files.items()}


class SystemConfig(Schema):
    format: int = FORMAT
    source_language: str = "source"
    target_language: str = "target"
    models: ModelFiles = ModelFiles()
    usual_length: UsualLength = UsualLength()
    weights: dict[FeatureSetName, Weights] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _weights_fit_their_names(self) -> Self:
        for name, weights in self.weights.items():
            features = FeatureSet.parse(name)
            for key, weight in weights.features.items():
                if key not in features.roles and (key in ROLES or "FILE" not in features.parts):
                    raise ValueError(f"{name} has no feature {key}")
                if key in ROLES and weight < 0:
                    raise ValueError(f"{name}: the {key} weight can't be negative")
        return self

    @classmethod
    def read(cls, folder: Path) -> "SystemConfig":
        path = folder / FILE
        if not path.is_file():
            problem = f"it has no {FILE}" if folder.is_dir() else "there is no such folder"
            raise Error(f"{folder} is not a system: {problem}")
        values = read_toml(path)
        check_format(values.get("format"), FORMAT, path)
        return cls.parse(from_format_1(values, path) if values["format"] == 1 else values, path)

    @classmethod
    def unchecked(cls, values: dict[str, Any]) -> "SystemConfig":
        """The inverse of `model_dump`, also where models lie outside any system's folder."""
        models = {
            role: Pretrained(**one)
            if isinstance(one, dict)
            else tuple(one)
            if role == "direct"
            else one
            for role, one in values["models"].items()
        }
        config = cls.parse(values | {"models": {}})
        return config.model_copy(update={"models": ModelFiles().model_copy(update=models)})

    def anywhere(self, folder: Path) -> "SystemConfig":
        """With its models named by full paths."""

        def full(entry: str | Pretrained | None) -> str | Pretrained | None:
            return (
                str(folder.resolve() / entry)
                if isinstance(entry, str)
                else entry and entry.located(folder)
            )

        models: dict[str, Any] = {role: full(getattr(self.models, role)) for role in ROLES[1:]}
        models["direct"] = tuple(map(full, self.models.direct))
        return self.model_copy(update={"models": self.models.model_copy(update=models)})

    def write(self, folder: Path, like: Path | None = None) -> None:
        """It keeps the comments of the file that it replaces, or of the folder `like`."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, weights in values["weights"].items():
            if not weights["normalisation"] or not FeatureSet.parse(name).normalised:
                del weights["normalisation"]
        update_toml(folder / FILE, values, (like or folder) / FILE, inline_from=3)

    def is_other_way(self, source: str | None, target: str | None) -> bool:
        """Whether those of these languages that are given are its own, with their sides swapped."""
        own = [Language.named(name).code for name in (self.target_language, self.source_language)]
        asked = zip((source, target), own, strict=True)
        fits = [Language.named(name).code == code != "und" for name, code in asked if name]
        return bool(fits) and all(fits) and own[0] != own[1]

    def is_tuned(self, features: FeatureSet) -> bool:
        return features.name in self.weights

    def untuned_weights(self, features: FeatureSet) -> Weights:
        return Weights.untuned(features, has_borrowed_lm=isinstance(self.models.lm, Pretrained))

    def weights_of(
        self, features: FeatureSet, of_file: Mapping[str, Normalisation] | None = None
    ) -> Weights:
        """The stored weights, or else the general ones. `of_file` has a file's features."""
        weights = self.untuned_weights(features)
        if stored := self.weights.get(features.name):
            weights = stored.model_copy(update={"features": weights.features | stored.features})
        weights = weights.normalised(of_file or {})
        if features.normalised:
            return weights
        names = [*weights.features, *(of_file or ())]
        log_probs = [name for name in names if weights.normalisation_of(name) != "raw"]
        return weights.normalised(dict.fromkeys(log_probs, "sentence"))

    def with_model(self, role: Role, model: str | Pretrained) -> "SystemConfig":
        """With a new or changed model, and without the weights that were tuned for the old one."""
        direct = self.models.direct
        entry = tuple(dict.fromkeys([*direct, model])) if role == "direct" else model
        changed = {"channel": {"CH"}, "lm": {"LM"}, "r2l": {"RL"}}.get(role) or (
            {"ENS"} if direct and model != direct[0] else {"DIR", "ENS"}
        )
        weights = {
            name: tuned
            for name, tuned in self.weights.items()
            if not changed & FeatureSet.parse(name).parts
        }
        models = self.models.model_copy(update={role: entry})
        return self.model_copy(update={"models": models, "weights": weights})

    def with_weights(self, tuned: Mapping[FeatureSet, Weights]) -> "SystemConfig":
        added = {features.name: weights for features, weights in tuned.items()}
        return self.model_copy(update={"weights": self.weights | added})


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """For reading, changing and writing the file: several trainings may end at once."""
    with exclusive(folder / ".system.lock"):
        yield


def copy_model(source: Path, destination: Path) -> None:
    if not (destination.exists() and filecmp.cmp(source, destination, shallow=False)):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with atomic(destination) as draft:
            shutil.copyfile(source, draft)


def copy_system(folder: Path, config: SystemConfig, out: Path) -> None:
    """Write `config` and its models, some of which may lie outside `folder`, to `out`."""
    models, files = config.anywhere(folder).models.renamed()
    for name, file in files.items():
        copy_model(file, out / name)
    config.model_copy(update={"models": models}).write(out, folder)
