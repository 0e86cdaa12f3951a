"""From text to a tuned system, stage by stage. A stage that is already done is skipped."""

import logging
from pathlib import Path
from typing import Any

from nc.backends import Backend, ranks
from nc.corpus.prepare import Preparer, Vocabularies
from nc.corpus.prepared import Corpus
from nc.corpus.sources import Reader
from nc.errors import Error
from nc.evaluation import tuning
from nc.evaluation.metrics import Metric
from nc.models.config import Role
from nc.models.model import Model
from nc.storage.files import exclusive, write_atomically
from nc.system.api import System
from nc.system.config import FILE, Pretrained, SystemConfig, copy_system
from nc.system.models import check_role, find_model
from nc.training.examples import SIDES
from nc.training.recipe import Recipe
from nc.training.run import WORK, train_model

log = logging.getLogger(__name__)

_TUNING_SENTENCES = 3000


def prepare_for(recipe: Recipe, system: Path, vocabularies: Vocabularies | None = None) -> Corpus:
    """The recipe's corpus, in a folder of the system that is named after its content."""
    work = system / WORK
    preparer = Preparer(Reader(recipe.data, work / "downloads"), recipe.prepare, vocabularies)
    work.mkdir(parents=True, exist_ok=True)
    with exclusive(work / "prepare.lock"):  # other ranks and other trainings wait, then reuse it
        corpus = preparer.prepare(work / f"corpus-{preparer.fingerprint}")
    log.info("%s", corpus.summary.report())
    return corpus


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
    """Add one model to a system."""
    role = recipe.given(name)["role"]
    start, vocabularies = None, None
    if init_from:
        start = _model_to_adapt(init_from, role)
        sides = dict(zip(SIDES[role], (start.source, start.target), strict=True))
        assert sides["target"]
        vocabularies = sides.get("source"), sides["target"]
        recipe = _with_languages_of(start, role, recipe)
    corpus = Corpus(corpus_folder) if corpus_folder else prepare_for(recipe, system, vocabularies)
    settings = recipe.settings(
        name,
        corpus.summary,
        _sized_for(system, backend),
        overrides,
        start.network.shape if start else None,
    )
    with ranks.connected(backend.device):
        if init_from and (init_from / FILE).exists() and ranks.rank() == 0:
            _copy_other_models(init_from, system, role)
        train_model(name, settings, corpus, system, backend, start, restart)


def build(recipe: Recipe, system: Path, backend: Backend, overrides: dict[str, Any]) -> None:
    """Prepare, train every model of the recipe, and tune."""
    corpus, sized_for = prepare_for(recipe, system), _sized_for(system, backend)
    with ranks.connected(backend.device):
        for name in recipe.models:
            settings = recipe.settings(name, corpus.summary, sized_for, overrides)
            train_model(name, settings, corpus, system, backend, follow_changes=True)
    if ranks.rank() == 0:
        _tune(recipe, system, backend)


def _sized_for(system: Path, backend: Backend) -> str:
    """The kind of device that a system was begun on: moving a run must not change its sizes."""
    note = system / WORK / "sized-for"
    note.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(note.with_suffix(".lock")):
        if not note.exists():
            write_atomically(note, backend.device.type)
    return note.read_text()


def _tune(recipe: Recipe, folder: Path, backend: Backend) -> None:
    with exclusive(folder / WORK / "tune.lock", f"another run is tuning {folder}"):
        system = System.load(folder, backend.device, threads=backend.threads)
        if all(map(system.config.is_tuned, tuning.feature_sets(system, "rerank"))):
            log.info("already tuned")  # a changed model would have taken its weights with it
            return
        assert recipe.data.valid
        pairs = Reader(recipe.data, folder / WORK / "downloads").pairs(
            recipe.data.valid, "validation"
        )
        usable = [(source, target) for source, target in pairs if source and target]
        sources, references = zip(*usable[:_TUNING_SENTENCES], strict=True)
        metric = Metric("bleu", [references], recipe.data.target_language)
        tuning.save(folder, tuning.tune_decoding(system, sources, metric))


def _model_to_adapt(path: Path, role: Role) -> Model:
    file = find_model(path, role)
    if isinstance(file, Pretrained):
        raise Error(
            f"--init-from takes one of our systems or model files, and {path} has no such {role}"
        )
    model = Model.load(Path(file))
    check_role(model, role, SystemConfig(), file)
    return model


def _with_languages_of(model: Model, role: Role, recipe: Recipe) -> Recipe:
    """Languages that the user left unnamed are the adapted model's."""
    known = zip(SIDES[role], (model.source_language, model.target_language), strict=True)
    named = {f"{side}_language": language for side, language in known if side and language}
    unset = {key: value for key, value in named.items() if key not in recipe.data.model_fields_set}
    return recipe.model_copy(update={"data": recipe.data.model_copy(update=unset)})


def _copy_other_models(original: Path, system: Path, role: Role) -> None:
    """So that adapting one model gives a whole system."""
    if not (system / FILE).exists():
        config = SystemConfig.read(original)
        others = config.models.model_copy(update={role: () if role == "direct" else None})
        copy_system(original, config.model_copy(update={"models": others}), system)
