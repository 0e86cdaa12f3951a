"""`system.toml`: the file in a system's folder that names its models and holds its weights."""

import filecmp
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, model_validator

from nc.corpus.formats import read_glossary
from nc.corpus.tables import Side
from nc.decoding.options import DecodingOptions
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

FORMAT = 3
FILE = "system.toml"
BUNDLED = Path(__file__).parents[1] / "bundled"


def located(system: str | Path | None) -> Path:
    """A system's folder. `bundled` is the one that comes with us, unless a folder has that name."""
    is_bundled = system is None or (str(system) == "bundled" and not Path(system).exists())
    return BUNDLED if system is None or is_bundled else Path(system)


def _usual_spelling(name: str) -> str:
    try:
        return FeatureSet.parse(name).name
    except Error as error:
        raise ValueError(error) from None


Place = Callable[[str, str], str]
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
        tuple[str, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ] = ()
    channel: str | Pretrained | None = None
    lm: str | Pretrained | None = None
    r2l: str | None = None

    def paths(self, folder: Path) -> list[Path]:
        """Every file on this machine that the models are read from."""
        paths: list[Path] = []
        for entry in (*self.direct, self.channel, self.lm, self.r2l):
            if isinstance(entry, Pretrained):
                paths += (folder / entry.huggingface).glob("*")
            elif entry:
                paths.append(folder / entry)
        return paths

    def mapped(self, place: Place) -> "ModelFiles":
        """With what `place` makes of each file and its usual name."""
        numbered = enumerate(self.direct, 1)
        direct = [place(one, f"direct{f'-{i}' * (i > 1)}.safetensors") for i, one in numbered]
        others = {
            role: place(one, f"{role}.safetensors") if isinstance(one, str) else one
            for role, one in self
            if role != "direct"
        }
        return ModelFiles.parse({"direct": direct, **others})


class SystemConfig(Schema):
    """Files are named from the system's folder, or by full paths. A stored one has the first."""

    format: int = FORMAT
    source_language: str = "source"
    target_language: str = "target"
    glossary: str | None = None
    router: str | None = None  # sends the lines that are not of the domain to `general`
    precision: Literal["int8", "float32"] | None = None  # on a CPU
    models: ModelFiles = ModelFiles()
    search: dict[str, Any] = {}  # `decode`'s options by default  # noqa: RUF012
    usual_length: UsualLength = UsualLength()
    weights: dict[FeatureSetName, Weights] = {}  # noqa: RUF012
    general: "SystemConfig | None" = None  # the system that this one was adapted from

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        DecodingOptions.parse(self.search, "[search] in system.toml")
        if bool(self.router) != bool(self.general):
            raise ValueError("router and general go together")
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
        values = from_format_1(values, path) if values["format"] == 1 else values

        def inside(file: str, _: str) -> str:
            if Path(file).is_absolute() or ".." in Path(file).parts:
                raise Error(f"{path}: {file!r} is outside the system's folder: copy the model in")
            return file

        return cls.parse(values | {"format": FORMAT}, path).mapped(inside)

    def mapped(self, place: Place, prefix: str = "") -> "SystemConfig":
        """With what `place` makes of each file and its usual name, the general system's first."""

        def placed(file: str, name: str) -> str:
            return place(file, prefix + name)

        changes = {
            "general": self.general and self.general.mapped(place, f"general-{prefix}"),
            "models": self.models.mapped(placed),
            "glossary": self.glossary and placed(self.glossary, "glossary.csv"),
            "router": self.router and placed(self.router, "router.safetensors"),
        }
        return self.model_copy(update=changes)

    def anywhere(self, folder: Path) -> "SystemConfig":
        """With everything named by full paths."""
        config = self.mapped(lambda file, _: str(folder.resolve() / file))
        borrowed = {r: one.located(folder) for r, one in self.models if isinstance(one, Pretrained)}
        general = self.general and self.general.anywhere(folder)
        return config.with_models(borrowed).model_copy(update={"general": general})

    def renamed(self) -> tuple["SystemConfig", dict[str, Path]]:
        """With the usual names in place of full paths, and the file for each name."""
        names: dict[str, str] = {}
        config = self.mapped(names.setdefault)
        return config, {name: Path(file) for file, name in names.items()}

    def paths(self, folder: Path) -> list[Path]:
        """Every file on this machine that it names."""
        own = [folder / name for name in (self.glossary, self.router) if name]
        general = self.general.paths(folder) if self.general else []
        return [*self.models.paths(folder), *own, *general]

    def write(self, folder: Path, like: Path | None = None) -> None:
        """It keeps the comments of the file that it replaces, or of the folder `like`."""
        update_toml(folder / FILE, self._values(), (like or folder) / FILE, inline_from=3)

    def _values(self) -> dict[str, Any]:
        values = self.model_dump(mode="json", exclude_none=True)
        for name, weights in values["weights"].items():
            if not weights["normalisation"] or not FeatureSet.parse(name).normalised:
                del weights["normalisation"]
        if not self.search:
            del values["search"]
        if self.general:
            values["general"] = self.general._values()
            del values["general"]["format"]
        return values

    @property
    def sides(self) -> list[Side]:
        return [Side("source", self.source_language), Side("target", self.target_language)]

    def terms(self, folder: Path) -> dict[str, str]:
        return read_glossary(folder / self.glossary, self.sides) if self.glossary else {}

    def reversed(self) -> "SystemConfig":
        """The languages and weights for the other direction. It names no models."""
        config = SystemConfig(
            source_language=self.target_language,
            target_language=self.source_language,
            usual_length=self.usual_length,
            router=self.router,
            general=self.general and self.general.reversed(),
        )
        # `tune` can't store weights for this direction, so the general ones count as its own.
        features = FeatureSet.parse("CH+DIR")
        return config.with_weights({features: Weights.untuned(features)})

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
        is_left_out = role != "direct" and self.search.get("mode") == "direct"
        search = {} if is_left_out else self.search
        return self.model_copy(update={"models": models, "weights": weights, "search": search})

    def with_models(self, changes: Mapping[str, Any]) -> "SystemConfig":
        """With other models in some roles, and the same weights."""
        return self.model_copy(update={"models": ModelFiles.parse(dict(self.models) | {**changes})})

    def alone(self) -> "SystemConfig":
        """Without a general system."""
        return self.model_copy(update={"general": None, "router": None})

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
    config, files = config.anywhere(folder).renamed()
    for name, file in files.items():
        copy_model(file, out / name)
    config.write(out, folder)
