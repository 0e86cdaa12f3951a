"""One model's run from start to end: set it up, train it, and add it to a system."""

import logging
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch

from nc.backends import Backend, ranks
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.models.config import Role
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.storage import tensor_file
from nc.storage.files import exclusive, unused_name, write_atomically
from nc.system.config import FILE, SystemConfig, locked
from nc.system.models import check_role
from nc.text.batches import by_length
from nc.training.examples import SIDES, Examples
from nc.training.loop import CHECKPOINT, Trainer
from nc.training.recipe import Training
from nc.training.state import changes_since

log = logging.getLogger(__name__)

WORK = "work"  # the folder in a system that only training needs
# Written last, it tells a model that is in the system from one whose run was killed first.
_RECEIPT = "added-at-step"
_LEXICON_LINKS = 30_000_000  # about 1 GB while fitting


def train_model(
    name: str,
    settings: Training,
    corpus: Corpus,
    system: Path,
    backend: Backend,
    start: Model | None = None,
    restart: bool = False,
    follow_changes: bool = False,
) -> None:
    """Train or resume the model `name`, perhaps from the model `start`.

    A run with other data or settings is an error, unless `follow_changes` sets it aside.
    """
    origin = {"data": corpus.summary.fingerprint, "--init-from": start and _digest(start)}
    folder, file = system / WORK / name, system / f"{name}.safetensors"
    receipt = folder / _RECEIPT
    model = _new_model(settings, corpus, start)
    folder.parent.mkdir(parents=True, exist_ok=True)
    may_replace = follow_changes or (restart and name == "direct")
    is_first = ranks.rank() == 0
    refusal = f"another run is training {name} in {system}"
    with exclusive(folder.with_suffix(".lock"), refusal) if is_first else nullcontext():
        if is_first:
            # A model that won't fit the system is refused now, and not after its training.
            _config_with(model, settings.role, file, corpus, may_replace)
            _clear_the_way(folder, file, settings, origin, restart, follow_changes)
        ranks.total(0)  # the others wait here until the folder is ready

        trainer = Trainer(model.network, corpus, settings, folder, origin, backend)
        added_at = receipt.read_text() if file.exists() and receipt.exists() else None
        if trainer.is_finished and added_at == str(trainer.state.progress.step):
            log.info("%s: already trained", name)
            return
        model.network = trainer.run()
        if is_first:
            if settings.role == "direct":
                # A narrow domain would leave most of an adapted model's tokens out.
                model.lexicon = (start and start.lexicon) or _fit_lexicon(corpus)
            with locked(system):
                config = _config_with(model, settings.role, file, corpus, may_replace)
                if settings.role == "direct" and not start and not config.models.direct[1:]:
                    config = config.model_copy(update={"usual_length": corpus.summary.usual})
                model.save(file, getattr(torch, settings.store))
                config.write(system)
            write_atomically(receipt, str(trainer.state.progress.step))


def _clear_the_way(
    folder: Path,
    file: Path,
    settings: Training,
    origin: dict[str, Any],
    restart: bool,
    follow_changes: bool,
) -> None:
    """Days of training are never deleted because of one changed flag."""
    has_run = (folder / CHECKPOINT).exists()
    # A restart that was killed before its first checkpoint has a folder and no receipt.
    is_under_way = folder.exists() and not (folder / _RECEIPT).exists()
    if file.exists() and not (has_run or is_under_way or restart):
        raise Error(f"{file} exists and has no run to resume: `train --restart` replaces it")
    if changed := follow_changes and changes_since(folder / CHECKPOINT, settings, origin):
        log.info("%s: the %s changed, so training starts again", folder.name, changed)
    if folder.exists() and (changed or restart):
        earlier = folder.rename(unused_name(folder.with_suffix(".earlier")))
        log.info("the earlier run is kept in %s", earlier)
    folder.mkdir(exist_ok=True)


def _digest(model: Model) -> int:
    return tensor_file.checksum({}, model.network.state_dict())


def _new_model(settings: Training, corpus: Corpus, start: Model | None) -> Model:
    read, predicted = SIDES[settings.role]
    source, target = corpus.vocabulary(read) if read else None, corpus.vocabulary(predicted)
    if start and (start.source, start.target) != (source, target):
        raise Error(
            f"the model to start from has other vocabularies than {corpus.folder}: "
            "give the text itself in place of --corpus"
        )
    torch.manual_seed(settings.seed)
    network = (
        start.network
        if start
        else Transformer(settings.shape(len(target)), len(source or ()), len(target))
    )
    languages = {"source": corpus.summary.source_language, "target": corpus.summary.target_language}
    return Model(
        network,
        source,
        target,
        languages.get(read or ""),
        languages[predicted],
        settings.role == "r2l",
    )


def _config_with(
    model: Model, role: Role, file: Path, corpus: Corpus, may_replace: bool
) -> SystemConfig:
    """The system's config once it has the model, which has to fit the others."""
    system, summary = file.parent, corpus.summary
    languages = summary.model_dump(include={"source_language", "target_language"})
    config = SystemConfig.read(system) if (system / FILE).exists() else SystemConfig(**languages)
    check_role(model, role, config, "a model of this corpus")
    peers = [name for name in config.models.direct if role == "direct" and name != file.name]
    misfits = [
        name
        for name, peer in ((name, Model.load(system / name)) for name in peers)
        if (peer.source, peer.target) != (model.source, model.target)
    ]
    if misfits and not may_replace:
        raise Error(
            f"this text gives other vocabularies than {system / misfits[0]} has, and an ensemble "
            "needs the same: train on the same text, or choose another --out"
        )
    direct = tuple(name for name in config.models.direct if name not in misfits)
    models = config.models.model_copy(update={"direct": direct})
    return config.model_copy(update={"models": models}).with_model(role, file.name)


def _fit_lexicon(corpus: Corpus) -> Lexicon:
    pairs = Examples(corpus, "train", "direct")
    assert pairs.read
    index = np.random.default_rng(0).choice(pairs.size, min(pairs.size, 500_000), replace=False)
    links = pairs.read.lengths(index) * pairs.predicted.lengths(index)
    index = index[links.cumsum() <= _LEXICON_LINKS]
    batches = [index[batch] for batch in by_length(pairs.read.lengths(index), 20_000)]
    padded = [(pairs.read.padded(batch), pairs.predicted.padded(batch)) for batch in batches]
    return Lexicon.fit(padded, len(corpus.vocabulary("target")))
