"""One model's run from start to end, in a folder of its own."""

import logging
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from nc.backends import Backend, ranks
from nc.corpus.prepared import Corpus
from nc.errors import Error
from nc.models.config import Architecture
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.models.network import Transformer
from nc.protection.placeholders import TAUGHT
from nc.storage import tensor_file
from nc.storage.files import exclusive, unused_name
from nc.text.batches import by_length
from nc.text.vocabulary import UNK
from nc.training.augmenting import Kind
from nc.training.examples import SIDES, Examples
from nc.training.loop import CHECKPOINT, Trainer
from nc.training.modifiers import SIGNS
from nc.training.recipe import Training
from nc.training.state import changes_since

log = logging.getLogger(__name__)

_BATCHES_TO_LEARN = 200
_LEXICON_LINKS = 30_000_000  # about 1 GB while fitting


@dataclass(frozen=True)
class Run:
    """All that training one model takes, which can be sent to another process."""

    folder: Path
    settings: Training
    corpus: Path
    start: Path | None = None  # a model to go on from
    both_ways: bool = False  # a direct model that learns the channel's direction too
    turns_start: bool = False  # which `start` is, for a channel model

    @property
    def result(self) -> Path:
        return self.folder / "model.safetensors"

    @property
    def has_begun(self) -> bool:
        return (self.folder / CHECKPOINT).exists() or (
            self.folder.exists() and not self.result.exists()
        )

    @property
    def shape(self) -> Architecture:
        if self.start:
            return Model.load(self.start).network.shape
        predicted = SIDES[self.settings.role][1]
        return self.settings.shape(len(Corpus(self.corpus).vocabulary(predicted)))

    def new_model(self) -> Model:
        corpus, (read, predicted) = Corpus(self.corpus), SIDES[self.settings.role]
        start = Model.load(self.start) if self.start else None
        if start and self.turns_start:
            start = start.reversed()
            start.network.turn_around()
        # Before back-translation, a corpus to adapt to may have no source side.
        if start and start.source and not corpus.has_source:
            return start
        source, target = corpus.vocabulary(read) if read else None, corpus.vocabulary(predicted)
        if start and (start.source, start.target) != (source, target):
            raise Error(
                f"the model to start from has other vocabularies than {corpus.folder}: "
                "give the text itself in place of --corpus"
            )
        torch.manual_seed(self.settings.seed)
        sizes = len(source or ()), len(target)
        network = start.network if start else Transformer(self.settings.shape(len(target)), *sizes)
        summary = corpus.summary
        languages = {"source": summary.source_language, "target": summary.target_language}
        return Model(
            network,
            source,
            target,
            languages.get(read or ""),
            languages[predicted],
            self.settings.role == "r2l",
            start.lexicon if start else None,  # a narrow domain would leave most tokens out
            start.prompt if start else "",
            signs=start.signs if start else "",
            placeholders=start.placeholders if start else "",
        )

    def train(self, backend: Backend, restart: bool = False, follow_changes: bool = False) -> None:
        """Train or resume, and write `result`.

        A run with other data or settings is an error, unless `follow_changes` sets it aside.
        """
        corpus, model, folder = Corpus(self.corpus), self.new_model(), self.folder
        digest = tensor_file.checksum({}, model.network.state_dict()) if self.start else None
        origin = {"data": corpus.summary.fingerprint, "--init-from": digest}
        folder.parent.mkdir(parents=True, exist_ok=True)
        is_first = ranks.rank() == 0
        refusal = f"another run is training {folder.name} in {folder.parent}"
        with exclusive(folder.with_suffix(".lock"), refusal) if is_first else nullcontext():
            if is_first:
                changed = follow_changes and changes_since(
                    folder / CHECKPOINT, self.settings, origin
                )
                if changed:
                    log.info("%s: the %s changed, so training starts again", folder.name, changed)
                if folder.exists() and (changed or restart):
                    earlier = folder.rename(unused_name(folder.with_suffix(".earlier")))
                    log.info("the earlier run is kept in %s", earlier)
                folder.mkdir(exist_ok=True)
            ranks.total(0)  # the others wait here until the folder is ready

            trainer = Trainer(
                model.network, corpus, self.settings, folder, origin, backend, self.both_ways
            )
            if trainer.is_finished:
                log.info("%s: already trained", folder.name)
            # The file is written anew from the checkpoint, so it is never stale or damaged.
            model.network = trainer.run()
            if is_first:
                if self.settings.role == "direct":
                    model.lexicon = model.lexicon or fit_lexicon(corpus)
                model = taught(model, self.settings, trainer.state.progress.step)
                model.save(self.result, getattr(torch, self.settings.store))
            ranks.total(0)


def taught(model: Model, settings: Training, steps: int) -> Model:
    """With the signs that augmentation has shown it often enough to be relied on."""

    def learned(signs: str, *kinds: Kind) -> str:
        shown = steps * settings.accumulate * min((settings.rates or {}).get(k, 0) for k in kinds)
        sides = model.source or model.target, model.target
        is_spelled = all(UNK not in side.encode([signs])[0] for side in sides)
        return signs if is_spelled and shown >= _BATCHES_TO_LEARN else ""

    return replace(
        model,
        signs=model.signs or learned(SIGNS, "lists", "brackets"),
        placeholders=model.placeholders or learned(TAUGHT, "placeholders"),
    )


def fit_lexicon(corpus: Corpus) -> Lexicon:
    pairs = Examples(corpus, "train", "direct")
    assert pairs.read
    index = np.random.default_rng(0).choice(pairs.size, min(pairs.size, 500_000), replace=False)
    links = pairs.read.lengths(index) * pairs.predicted.lengths(index)
    index = index[links.cumsum() <= _LEXICON_LINKS]
    batches = [index[batch] for batch in by_length(pairs.read.lengths(index), 20_000)]
    padded = [(pairs.read.padded(batch), pairs.predicted.padded(batch)) for batch in batches]
    return Lexicon.fit(padded, len(corpus.vocabulary("target")))
