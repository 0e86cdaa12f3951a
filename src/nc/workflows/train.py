"""Adding one model to a system."""

import logging
from pathlib import Path
from typing import Any

from nc.backends import Backend, ranks
from nc.corpus.mixture import Weighted
from nc.corpus.prepare import Vocabularies
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.models.config import Role
from nc.models.model import Model, outline
from nc.system.config import FILE, Pretrained, SystemConfig, copy_system, located, locked
from nc.system.models import check_role, find_model
from nc.system.publishing import config_with, file_of, holds, publish, read_or
from nc.training.examples import SIDES
from nc.training.recipe import Recipe
from nc.training.run import Run, has_begun
from nc.training.settings import Situation, settings_of
from nc.workflows.workspace import Workspace

log = logging.getLogger(__name__)


def train(
    name: str,
    recipe: Recipe,
    system: Path,
    backend: Backend,
    overrides: dict[str, Any],
    corpus_folder: Path | None = None,
    init_from: Path | None = None,
    restart: bool = False,
) -> None:
    role, file = recipe.given(name)["role"], file_of(name)
    start = _file_to_adapt(init_from, role) if init_from else None
    adapted = outline(start) if start else None
    if adapted:
        check_role(adapted, role, SystemConfig(), start)
        recipe = _with_languages_of(adapted, role, recipe)
    work = Workspace(system)
    vocabularies = vocabularies_of(adapted, role) if adapted else None
    corpus = Corpus(corpus_folder) if corpus_folder else work.corpus(recipe, vocabularies)
    if corpus_folder:
        corpus.verify()
    log.info("%s", corpus.summary.report())
    shape = adapted.network.shape if adapted else None
    sized_for = work.sized_for(backend.device.type)
    situation = Situation(corpus.summary, sized_for, "init-from" if start else "new", shape)
    settings = settings_of(recipe.given(name) | overrides, situation)
    run = Run(work.folder / name, settings, [Weighted(corpus.folder)], start)
    new = SystemConfig(**corpus.summary.model_dump(include={"source_language", "target_language"}))

    def config_with_it(model: Model) -> SystemConfig:
        config = read_or(system, new)
        return config_with(config, system, name, role, model, restart and name == "direct")

    with ranks.connected(backend.device):
        if ranks.rank() == 0:
            if (system / file).exists() and not (has_begun(run.folder) or restart):
                raise Error(f"{system / file} has no run to resume: `train --restart` replaces it")
            system.mkdir(parents=True, exist_ok=True)
            if init_from and (located(init_from) / FILE).exists():
                _copy_other_models(located(init_from), system, role)
            config_with_it(run.new_model())  # a misfit is refused now, and not after its training
        run.train(backend, restart)
    if ranks.rank() == 0:
        with locked(system):
            is_listed = system / file in read_or(system, new).models.paths(system)
            if not (is_listed and holds(system, file, run.result)):
                config = config_with_it(Model.load(run.result))
                if role == "direct" and not start and not config.models.direct[1:]:
                    config = config.model_copy(update={"usual_length": corpus.summary.usual})
                publish(system, config, {file: run.result})


def vocabularies_of(model: Model, role: Role) -> Vocabularies:
    sides = dict(zip(SIDES[role], (model.source, model.target), strict=True))
    assert sides["target"]
    return sides.get("source"), sides["target"]


def _file_to_adapt(path: Path, role: Role) -> Path:
    file = find_model(path, role)
    if isinstance(file, Pretrained):
        raise Error(
            f"--init-from takes one of our systems or model files, and {path} has no such {role}"
        )
    return Path(file)


def _with_languages_of(model: Model, role: Role, recipe: Recipe) -> Recipe:
    """Languages that the user left unnamed are the adapted model's."""
    known = zip(SIDES[role], (model.source_language, model.target_language), strict=True)
    named = {f"{side}_language": language for side, language in known if side and language}
    unset = {key: value for key, value in named.items() if key not in recipe.data.model_fields_set}
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=unset)})


def _copy_other_models(original: Path, system: Path, role: Role) -> None:
    """So that adapting one model gives a whole system."""
    if not (system / FILE).exists():
        config = SystemConfig.read(original).alone()  # its router knows nothing of the new text
        others = config.models.model_copy(update={role: () if role == "direct" else None})
        copy_system(original, config.model_copy(update={"models": others}), system)
