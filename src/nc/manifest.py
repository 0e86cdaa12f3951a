"""`system.toml`: the file in a system's folder that names its models and holds its weights."""

import filecmp
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import tomli_w
from pydantic import AfterValidator, BeforeValidator

from nc.errors import Error
from nc.files import atomic, exclusive, write_atomically
from nc.models.config import ROLES, Role
from nc.schema import Schema, check_format, read_toml
from nc.search.objective import Weights
from nc.search.options import Configuration, Way
from nc.text.splitting import UsualLength

FORMAT = 1
FILE = "system.toml"
BUNDLED = Path(__file__).parent / "bundled"


def _inside_folder(name: str) -> str:
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise ValueError(f"{name!r} is outside the system's folder: copy the model in")
    return name


def _usual_spelling(name: str) -> str:
    try:
        return Configuration.named(name).name
    except Error as error:
        raise ValueError(error) from None


ModelFile = Annotated[str, AfterValidator(_inside_folder)]
ConfigurationName = Annotated[str, AfterValidator(_usual_spelling)]


class Pretrained(Schema):
    """A Hugging Face model by name, or in a folder: absolute, or relative to the system's."""

    huggingface: str
    prompt: str = ""

    def located(self, system: Path) -> "Pretrained":
        """As it is named from anywhere."""
        local = (system / self.huggingface).resolve()
        return self.model_copy(update={"huggingface": str(local)}) if local.is_dir() else self


class Models(Schema):
    direct: Annotated[
        tuple[ModelFile, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one)
    ] = ()
    channel: ModelFile | Pretrained | None = None
    lm: ModelFile | Pretrained | None = None
    r2l: ModelFile | None = None

    @property
    def files(self) -> list[str]:
        return [*self.direct, *(m for m in (self.channel, self.lm, self.r2l) if isinstance(m, str))]


class Manifest(Schema):
    format: int = FORMAT
    source_language: str = "source"
    target_language: str = "target"
    models: Models = Models()
    usual_length: UsualLength = UsualLength()
    weights: dict[ConfigurationName, dict[Way, Weights]] = {}  # noqa: RUF012

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / FILE
        if not path.is_file():
            problem = f"it has no {FILE}" if folder.is_dir() else "there is no such folder"
            raise Error(f"{folder} is not a system: {problem}")
        values = read_toml(path)
        check_format(values.get("format"), FORMAT, path)
        return cls.parse(values, path)

    def write(self, folder: Path) -> None:
        values: dict[str, Any] = self.model_dump(exclude_none=True, exclude={"weights"})
        values["weights"] = {
            name: {way: weights.model_dump(exclude_unset=True) for way, weights in ways.items()}
            for name, ways in self.weights.items()
        }
        write_atomically(folder / FILE, tomli_w.dumps(values))

    def with_model(self, role: Role, model: str | Pretrained) -> "Manifest":
        """With a new or changed model, and without the weights that were tuned for the old one."""
        direct = self.models.direct
        entry = tuple(dict.fromkeys([*direct, model])) if role == "direct" else model
        changed = {"channel": {"CH"}, "lm": {"LM"}, "r2l": {"RL"}}.get(role) or (
            {"ENS"} if direct and model != direct[0] else {"DIR", "ENS"}
        )
        weights = {
            name: ways
            for name, ways in self.weights.items()
            if not changed & Configuration.named(name).parts
        }
        models = self.models.model_copy(update={role: entry})
        return self.model_copy(update={"models": models, "weights": weights})

    def with_weights(self, configuration: Configuration, way: Way, weights: Weights) -> "Manifest":
        ways = self.weights.get(configuration.name, {}) | {way: weights}
        if way == "online":
            ways.pop("exact", None)  # tuned from the old ones, it now follows these
        return self.model_copy(update={"weights": self.weights | {configuration.name: ways}})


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


def copy_system(folder: Path, manifest: Manifest, out: Path) -> None:
    """Write `manifest` and its models, some of which may lie outside `folder`, to `out`."""

    def copied(entry: str | Pretrained | None, role: str) -> str | Pretrained | None:
        if not isinstance(entry, str):
            return entry and entry.located(folder)
        name = f"{role}.safetensors" if Path(entry).is_absolute() else entry
        copy_model(folder / entry, out / name)
        return name

    models = {role: copied(getattr(manifest.models, role), role) for role in ROLES[1:]}
    direct = [copied(file, "direct") for file in manifest.models.direct]
    manifest.model_copy(update={"models": Models.parse(models | {"direct": direct})}).write(out)
