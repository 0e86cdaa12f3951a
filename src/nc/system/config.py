"""`system.toml`: the file in a system's folder that names its models and holds its weights."""

import filecmp
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from nc.errors import Error
from nc.models.config import ROLES, Role
from nc.selection.features import FeatureSet, Normalisation
from nc.selection.weights import Weights
from nc.storage.files import atomic, exclusive
from nc.storage.schema import Schema, check_format, read_toml
from nc.storage.toml import update_toml
from nc.system.migration import from_format_1
from nc.text.splitting import UsualLength

FORMAT = 2
FILE = "system.toml"
BUNDLED = Path(__file__).parents[1] / "bundled"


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

    def write(self, folder: Path, like: Path | None = None) -> None:
        """It keeps the comments of the file that it replaces, or of the folder `like`."""
        values = self.model_dump(mode="json", exclude_none=True)
        for name, weights in values["weights"].items():
            if not weights["normalisation"] or not FeatureSet.parse(name).normalised:
                del weights["normalisation"]
        update_toml(folder / FILE, values, (like or folder) / FILE, inline_from=3)

    def is_tuned(self, features: FeatureSet) -> bool:
        return features.name in self.weights

    def weights_of(
        self, features: FeatureSet, of_file: Mapping[str, Normalisation] | None = None
    ) -> Weights:
        """The stored weights, or else the general ones. `of_file` has a file's features."""
        weights = Weights.untuned(features)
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

    def copied(entry: str | Pretrained | None, role: str) -> str | Pretrained | None:
        if not isinstance(entry, str):
            return entry and entry.located(folder)
        name = f"{role}.safetensors" if Path(entry).is_absolute() else entry
        copy_model(folder / entry, out / name)
        return name

    models = {role: copied(getattr(config.models, role), role) for role in ROLES[1:]}
    direct = [copied(file, "direct") for file in config.models.direct]
    config.model_copy(update={"models": ModelFiles.parse(models | {"direct": direct})}).write(
        out, folder
    )
