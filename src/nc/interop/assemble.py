"""Making a system of converted models, with the lexicon that the default search needs."""

import logging
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from nc.backends import Backend
from nc.decoding.options import DecodingOptions
from nc.decoding.searcher import Searcher
from nc.models.config import Role
from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.scoring.own import ModelScorer
from nc.selection.weights import PLAIN
from nc.storage.files import new_folder
from nc.system.config import Pretrained, SystemConfig, copy_model
from nc.system.models import check_role
from nc.text.batches import pad
from nc.text.lines import chunks
from nc.text.sentences import Sentences

log = logging.getLogger(__name__)

_SEED_TOKENS = 4
_MOST_WEIGHTS = 150e6  # larger models write fewer sentences, in about the same time


def write_system(
    out: Path,
    languages: tuple[str, str],
    direct: Sequence[Model],
    channel: Model | None,
    lm: Model | str | Pretrained | None,
    backend: Backend,
    lexicon_sentences: int,
) -> None:
    """`lm` may also be one of our model files, or a Hugging Face model."""
    config = SystemConfig(source_language=languages[0], target_language=languages[1])
    members: list[tuple[Role, str, Model | str | Pretrained | None]] = [
        ("direct", f"direct-{number}" if number > 1 else "direct", model)
        for number, model in enumerate(direct, 1)
    ]
    members += [("channel", "channel", channel), ("lm", "lm", lm)]
    for role, name, model in members:
        if isinstance(model, Model):
            check_role(model, role, config, f"--{name}")
    with new_folder(out) as folder:
        if direct and channel and lexicon_sentences:
            direct[0].lexicon = lexicon_from_models(direct[0], channel, backend, lexicon_sentences)
        for role, name, model in members:
            file = f"{name}.safetensors"
            if (
                role == "channel"
                and channel
                and direct
                and channel.network.tokens is direct[0].network.tokens
            ):
                file = "direct.safetensors"
            elif isinstance(model, Model):
                model.save(folder / file)
            elif isinstance(model, str):
                copy_model(Path(model), folder / file)
            if model:
                config = config.with_model(role, model if isinstance(model, Pretrained) else file)
        config.write(folder)


def lexicon_from_models(direct: Model, channel: Model, backend: Backend, sentences: int) -> Lexicon:
    """A converted system has no corpus, so its models write one.

    The direct model turns a few random tokens into a target sentence. What the channel model makes
    of that is a sample of the very distribution that the lexicon stands in for.
    """
    assert direct.source
    # With one vocabulary for both languages, the channel can read the random tokens themselves.
    is_direct_needed = not direct.network.shape.tied_source
    models = [channel, direct][: 1 + is_direct_needed]
    weights = sum(one.numel() for model in models for one in model.network.parameters())
    sentences = min(sentences, int(sentences * _MOST_WEIGHTS / weights) + 1)
    log.info("learning a lexicon from %d sentences that the models write", sentences)
    usable = np.setdiff1d(np.arange(1, len(direct.source)), direct.source.never_emitted)
    # Ids are by frequency, and rare tokens need their turn too.
    likelihood = 1 / np.sqrt(np.arange(len(usable)) + 10)
    seeds = np.random.default_rng(0).choice(
        usable, (sentences, _SEED_TOKENS), p=likelihood / likelihood.sum()
    )
    targets = [direct.source.decode(ids) for ids in seeds.tolist()]
    targets = _greedy(direct, targets, backend) if is_direct_needed else targets
    targets = sorted(set(targets), key=lambda text: (len(text), text))
    sources = _greedy(channel, targets, backend)
    batches = [
        (pad(direct.source.encode(source)), pad(direct.target.encode(target)))
        for source, target in zip(chunks(sources, 500), chunks(targets, 500), strict=True)
    ]
    return Lexicon.fit(batches, len(direct.target))


def _greedy(model: Model, texts: list[str], backend: Backend) -> list[str]:
    # Adopting may round the weights, which are yet to be saved.
    if backend.dtype != torch.float32 or backend.quantises(model.network.shape.width):
        model = replace(model, network=deepcopy(model.network))
    scorers = {"direct": ModelScorer("direct", [backend.adopt(model)], backend)}
    searcher = Searcher(scorers, PLAIN, DecodingOptions(mode="direct", beam=1), backend)
    found = searcher.search(Sentences(texts))
    return found.best(PLAIN).pairs.targets.texts()
