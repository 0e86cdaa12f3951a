"""One model's run from start to end, in a folder of its own."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from nc.backends import Backend, ranks
from nc.corpus.mixture import Mixture, Weighted
from nc.errors import Error
from nc.models.config import Architecture
from nc.models.lexicon import Lexicon
from nc.models.model import Model, outline
from nc.models.network import Transformer
from nc.protection.placeholders import TAUGHT
from nc.storage import tensor_file
from nc.storage.files import exclusive, unused_name
from nc.text.batches import by_length
from nc.text.vocabulary import UNK
from nc.training.augmenting import Kind, sample_to_align
from nc.training.examples import SIDES
from nc.training.loop import CHECKPOINT, Trainer
from nc.training.modifiers import SIGNS
from nc.training.recipe import Training
from nc.training.state import changes_since

log = logging.getLogger(__name__)

RESULT = "model.safetensors"
_BATCHES_TO_LEARN = 200
_LEXICON_LINKS = 30_000_000  # about 1 GB while fitting


@dataclass(frozen=True)
class Run:
    """All that training one model takes."""

    folder: Path
    settings: Training
    corpora: Sequence[Weighted]
    start: Path | None = None  # a model to go on from
    both_ways: bool = False  # a direct model that learns the channel's direction too
    turns_start: bool = False  # which `start` is, for a channel model

    @property
    def result(self) -> Path:
        return self.folder / RESULT

    @property
    def shape(self) -> Architecture:
        if self.start:
            return outline(self.start).network.shape
        predicted = SIDES[self.settings.role][1]
        return self.settings.shape(len(Mixture(self.corpora).main.vocabulary(predicted)))

    def new_model(self) -> Model:
        corpus, (read, predicted) = Mixture(self.corpora).main, SIDES[self.settings.role]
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
            start.lexicon if start else None,
            start.prompt if start else "",
            signs=start.signs if start else "",
            placeholders=start.placeholders if start else "",
        )

    def train(self, backend: Backend, restart: bool = False, follow_changes: bool = False) -> None:
        """Train or resume, and write `result`.

        A run with other data or settings is an error, unless `follow_changes` sets it aside.
        """
        mixture, model, folder = Mixture(self.corpora), self.new_model(), self.folder
        digest = tensor_file.checksum({}, model.network.state_dict()) if self.start else None
        origin = {"data": mixture.fingerprint, "--init-from": digest}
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
                model.network, mixture, self.settings, folder, origin, backend, self.both_ways
            )
            if trainer.is_finished:
                log.info("%s: already trained", folder.name)
            # The file is written anew from the checkpoint, so it is never stale or damaged.
            model.network = trainer.run()
            if is_first:
                if self.settings.role == "direct":
                    # A narrow domain would leave most tokens out, so any old lexicon stays in.
                    old, fitted = model.lexicon, fit_lexicon(mixture)
                    model.lexicon = old.blended(fitted) if old else fitted
                model = taught(model, self.settings, trainer.state.progress.step)
                model.save(self.result, getattr(torch, self.settings.store))
            ranks.total(0)


def has_begun(folder: Path) -> bool:
    """Whether a run has, and can go on."""
    return (folder / CHECKPOINT).exists() or (folder.exists() and not (folder / RESULT).exists())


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


def fit_lexicon(mixture: Mixture) -> Lexicon:
    sides = mixture.sentences("train", ("source", "target"))
    rows = sample_to_align(sides[0], sides[1], _LEXICON_LINKS)
    sources, targets = (side.take(rows) for side in sides)
    batches = by_length(sources.lengths(), 20_000)
    padded = [(sources.padded(batch), targets.padded(batch)) for batch in batches]
    return Lexicon.fit(padded, len(mixture.main.vocabulary("target")))
