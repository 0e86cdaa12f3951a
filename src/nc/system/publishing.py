"""Putting finished models into a system's folder, without ever losing the system that was there."""

import filecmp
import logging
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from nc.errors import Error
from nc.models.config import Role
from nc.models.model import Model
from nc.storage.files import new_folder, unused_name
from nc.system.config import FILE, SystemConfig, copy_model
from nc.system.models import check_role

log = logging.getLogger(__name__)


def file_of(name: str) -> str:
    return f"{name}.safetensors"


def read_or(system: Path, default: SystemConfig) -> SystemConfig:
    """The folder's config, unless it is missing or damaged."""
    with suppress(Error):
        return SystemConfig.read(system)
    return default


def config_with(
    config: SystemConfig, system: Path, name: str, role: Role, model: Model, may_replace: bool
) -> SystemConfig:
    """Once the system has the model, which has to fit the others."""
    check_role(model, role, config, "a model of this corpus")
    peers = [one for one in config.models.direct if role == "direct" and one != file_of(name)]
    misfits = [
        peer for peer in peers if _vocabularies(system / peer) != (model.source, model.target)
    ]
    if misfits and not may_replace:
        raise Error(
            f"this text gives other vocabularies than {system / misfits[0]} has, and an ensemble "
            "needs the same: train on the same text, or choose another --out"
        )
    direct = tuple(one for one in config.models.direct if one not in misfits)
    models = config.models.model_copy(update={"direct": direct})
    return config.model_copy(update={"models": models}).with_model(role, file_of(name))


def holds(system: Path, name: str, file: Path) -> bool:
    own = system / name
    return own.is_file() and filecmp.cmp(own, file, shallow=False)


def publish(system: Path, config: SystemConfig, files: Mapping[str, Path]) -> None:
    """`files` are the new models, by their names in `config`. Call it with the system locked."""
    replaced = [
        n for n, file in files.items() if (system / n).exists() and not holds(system, n, file)
    ]
    is_unreadable = (system / FILE).exists() and read_or(system, config) is config
    if replaced or is_unreadable:
        _keep_earlier(system)
    if is_unreadable:
        (system / FILE).unlink()
    for name, file in files.items():
        copy_model(file, system / name)
    config.write(system)


def publish_whole(system: Path, config: SystemConfig) -> bool:
    """A whole system, whose models may lie anywhere. False if the folder has those already."""
    config, files = config.renamed()
    there = read_or(system, SystemConfig())
    is_there = all(holds(system, name, file) for name, file in files.items())
    is_whole = set(config.paths(system)) <= set(there.paths(system))
    if is_there and is_whole and there.weights and there.search == config.search:
        return False  # its weights may have been tuned again since
    if is_there and there.models.direct and set(there.paths(system)) - set(config.paths(system)):
        _keep_earlier(system)
    publish(system, config, files)
    return True


def _keep_earlier(system: Path) -> None:
    earlier = unused_name(system.resolve().with_name(f"{system.resolve().name}.earlier"))
    named = read_or(system, SystemConfig()).paths(system)
    with new_folder(earlier) as draft:
        for file in {*system.glob("*.safetensors"), *system.glob("*.md"), system / FILE, *named}:
            if file.is_file() and file.is_relative_to(system):
                (copy := draft / file.relative_to(system)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file, copy)
    log.info("the earlier system is kept in %s", earlier)


def _vocabularies(file: Path) -> tuple[object, object] | None:
    with suppress(Error):
        model = Model.load(file)
        return model.source, model.target
    return None
