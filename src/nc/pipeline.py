"""From text to a tuned system, stage by stage. A stage that is already done is skipped."""

import logging
from pathlib import Path
from typing import Any

import torch

from nc import ranks
from nc.errors import Error
from nc.evaluation.metrics import Metric
from nc.evaluation.tuning import Tuner, save_results
from nc.files import exclusive, write_atomically
from nc.lineup import check_role, find_model
from nc.manifest import FILE, Manifest, Pretrained, copy_system
from nc.models.config import Role
from nc.models.model import Model
from nc.search.options import MODES
from nc.system import System
from nc.text.corpus import Corpus
from nc.text.prepare import Preparer, Vocabularies
from nc.text.sources import Reader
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
    device: torch.device,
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
        _sized_for(system, device),
        overrides,
        start.network.shape if start else None,
    )
    with ranks.connected(device):
        if init_from and (init_from / FILE).exists() and ranks.rank() == 0:
            _copy_other_models(init_from, system, role)
        train_model(name, settings, corpus, system, device, start, restart)


def build(recipe: Recipe, system: Path, device: torch.device, overrides: dict[str, Any]) -> None:
    """Prepare, train every model of the recipe, and tune."""
    corpus, sized_for = prepare_for(recipe, system), _sized_for(system, device)
    with ranks.connected(device):
        for name in recipe.models:
            settings = recipe.settings(name, corpus.summary, sized_for, overrides)
            train_model(name, settings, corpus, system, device, follow_changes=True)
    if ranks.rank() == 0:
        _tune(recipe, system, device)


def _sized_for(system: Path, device: torch.device) -> str:
    """The kind of device that a system was begun on: moving a run must not change its sizes."""
    note = system / WORK / "sized-for"
    note.parent.mkdir(parents=True, exist_ok=True)
    with exclusive(note.with_suffix(".lock")):
        if not note.exists():
            write_atomically(note, device.type)
    return note.read_text()


def _tune(recipe: Recipe, folder: Path, device: torch.device) -> None:
    with exclusive(folder / WORK / "tune.lock", f"another run is tuning {folder}"):
        system = System.load(folder, device)
        if all(system.tuned_weights(system.lineup.configuration(None, way), way) for way in MODES):
            log.info("already tuned")  # a changed model would have taken its weights with it
            return
        assert recipe.data.valid
        pairs = Reader(recipe.data, folder / WORK / "downloads").pairs(
            recipe.data.valid, "validation"
        )
        usable = [(source, target) for source, target in pairs if source and target]
        sources, references = zip(*usable[:_TUNING_SENTENCES], strict=True)
        metric = Metric("bleu", [references], recipe.data.target_language)
        save_results(folder, list(Tuner(system, sources, metric).tune_all(MODES)))


def _model_to_adapt(path: Path, role: Role) -> Model:
    file = find_model(path, role)
    if isinstance(file, Pretrained):
        raise Error(
            f"--init-from takes one of our systems or model files, and {path} has no such {role}"
        )
    model = Model.load(Path(file))
    check_role(model, role, Manifest(), file)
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
        manifest = Manifest.read(original)
        others = manifest.models.model_copy(update={role: () if role == "direct" else None})
        copy_system(original, manifest.model_copy(update={"models": others}), system)
