"""One model's run from start to end: set it up, train it, and add it to a system."""

import logging
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch

from nc import ranks, tensor_file
from nc.errors import Error
from nc.files import exclusive, unused_name, write_atomically
from nc.manifest import FILE, Manifest, locked
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.text.batches import by_length
from nc.text.corpus import Corpus
from nc.training.examples import SIDES, Examples
from nc.training.loop import CHECKPOINT, Trainer
from nc.training.recipe import Training
from nc.training.state import changes_since

log = logging.getLogger(__name__)

WORK = "work"  # the folder in a system that only training needs
_LEXICON_LINKS = 30_000_000  # about 1 GB while fitting


def train_model(
    name: str,
    settings: Training,
    corpus: Corpus,
    system: Path,
    device: torch.device,
    start: Model | None = None,
    restart: bool = False,
    follow_changes: bool = False,
) -> None:
    """Train or resume the model `name`, perhaps from the model `start`.

    A run with other data or settings is an error, unless `follow_changes` sets it aside.
    """
    origin = {"data": corpus.summary.fingerprint, "--init-from": start and _digest(start)}
    folder, file = system / WORK / name, system / f"{name}.safetensors"
    folder.parent.mkdir(parents=True, exist_ok=True)
    is_first = ranks.rank() == 0
    refusal = f"another run is training {name} in {system}"
    with exclusive(folder.with_suffix(".lock"), refusal) if is_first else nullcontext():
        if is_first:
            _manifest_for(corpus, system)
            if file.exists() and not folder.exists() and not restart:
                raise Error(
                    f"{file} exists and has no run to resume: `train --restart` replaces it"
                )
            changed = follow_changes and changes_since(folder / CHECKPOINT, settings, origin)
            if changed:
                log.info("%s: the %s changed, so training starts again", name, changed)
            if (changed or restart) and (folder / CHECKPOINT).exists():
                _set_aside(folder)
            folder.mkdir(exist_ok=True)
        ranks.total(0)  # the others wait here until the folder is ready

        model = _new_model(settings, corpus, start)
        trainer = Trainer(model.network.to(device), corpus, settings, folder, origin)
        # Written last, it tells a model that is in the system from one whose run was killed first.
        receipt, progress = folder / "added-at-step", trainer.state.progress
        was_added = file.exists() and receipt.exists() and receipt.read_text() == str(progress.step)
        if trainer.is_finished and was_added:
            log.info("%s: already trained", name)
            return
        model.network = trainer.run()
        if is_first:
            model.lexicon = _fit_lexicon(corpus) if settings.role == "direct" else None
            with locked(system):
                model.save(file, getattr(torch, settings.store))
                _manifest_for(corpus, system).with_model(settings.role, file.name).write(system)
            write_atomically(receipt, str(progress.step))


def _set_aside(folder: Path) -> None:
    """Days of training are never deleted because of one changed flag."""
    earlier = folder.rename(unused_name(folder.with_suffix(".earlier")))
    folder.mkdir()
    log.info("the earlier run is kept in %s", earlier)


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


def _manifest_for(corpus: Corpus, system: Path) -> Manifest:
    summary = corpus.summary
    if not (system / FILE).exists():
        return Manifest(
            source_language=summary.source_language,
            target_language=summary.target_language,
            usual_length=summary.usual,
        )
    manifest = Manifest.read(system)
    if manifest.target_language != summary.target_language:
        raise Error(
            f"{system} translates into {manifest.target_language}, and this corpus into "
            f"{summary.target_language}: choose another --out, or set --target-language"
        )
    return (
        manifest
        if manifest.models.direct
        else manifest.model_copy(update={"usual_length": summary.usual})
    )


def _fit_lexicon(corpus: Corpus) -> Lexicon:
    pairs = Examples(corpus, "train", "direct")
    assert pairs.read
    index = np.random.default_rng(0).choice(pairs.size, min(pairs.size, 500_000), replace=False)
    links = pairs.read.lengths(index) * pairs.predicted.lengths(index)
    index = index[links.cumsum() <= _LEXICON_LINKS]
    batches = [index[batch] for batch in by_length(pairs.read.lengths(index), 20_000)]
    padded = [(pairs.read.padded(batch), pairs.predicted.padded(batch)) for batch in batches]
    return Lexicon.fit(padded, len(corpus.vocabulary("target")))
