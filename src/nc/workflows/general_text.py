"""The step that has a system write text like that of its corpus, which is not at hand."""

import itertools
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch

from nc.models.model import Model
from nc.system.api import System
from nc.text.lines import clean
from nc.text.splitting import sentences_of
from nc.text.vocabulary import zipf_ids
from nc.workflows.job import Job
from nc.workflows.plan import Allowance, DecodingCost
from nc.workflows.translating import GREEDY

_LINES, _FEWEST = 8000, 100
_VALID_SHARE, _MOST_VALID = 5, 500
_TOKENS = 60  # of a sample
_WORDS = 10  # in a source of random words
_LOGITS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class SampleGeneralText:
    """Makes the text `general`, with validation pairs of its own."""

    def cost(self, job: Job) -> DecodingCost:
        lines = min(_LINES, max(_FEWEST, sum(job.texts.kept.values())))
        return DecodingCost("sample {} lines of general text", lines, _FEWEST, 0.05, 2.0, 0.001)

    def run(self, job: Job, allowance: Allowance) -> None:
        lines = allowance.lines or _FEWEST
        pairs = cache(lambda: general_pairs(job.request.load(job.config), lines))

        def held() -> int:
            return min(_MOST_VALID, len(pairs()) // _VALID_SHARE + 1)

        # A system that says a few things only has them all in both.
        training, valid = lambda: pairs()[held() :] or pairs(), lambda: pairs()[: held()]
        job.texts.add("general", (job.config, lines), training, valid)


def general_pairs(system: System, count: int) -> list[tuple[str, str]]:
    """Up to that many samples of the target language, each after a source for it."""
    pairs: list[tuple[str, str]] = []
    for one, share in _shares(system, count):
        sources = _sources_for(one, targets := _targets(one, share, 0))
        if not one.can_reverse:
            targets = [found.text for found in one.translate(sources, **GREEDY)]
        pairs += zip(sources, targets, strict=True)
    return random.Random(0).sample(pairs, len(pairs)) if system.general else pairs


def general_sources(system: System, count: int, seed: int = 0) -> list[str]:
    """Up to that many lines of the source language."""
    each = (_sources_for(one, _targets(one, share, seed)) for one, share in _shares(system, count))
    return list(itertools.chain(*each))


def _shares(system: System, count: int) -> list[tuple[System, int]]:
    """An adapted system's original writes half."""
    if system.general and count > 1:
        return [(system.alone, count // 2), *_shares(system.general, count - count // 2)]
    return [(system, count)] * (count > 0)


def _targets(system: System, count: int, seed: int) -> list[str]:
    with torch.random.fork_rng(), torch.inference_mode():
        torch.manual_seed(seed)
        drawn = itertools.islice(_samples(system, count, seed), 2 * count)
        return list(itertools.islice(_distinct(drawn), count))


def _sources_for(system: System, targets: list[str]) -> list[str]:
    if system.can_reverse:
        return [one.text for one in system.reversed().translate(targets, **GREEDY)]
    return list(map(partial(_word_for_word, system.models.direct[0]), targets))


def _samples(system: System, wanted: int, first_seed: int) -> Iterator[str]:
    """By its language model, or else by its direct model, which makes sentences of any words."""
    direct, lm = system.models.direct[0], system.models.others.get("lm")
    count = min(500, wanted, max(64, _LOGITS_AT_ONCE // len(direct.target)))
    for seed in itertools.count(first_seed << 20):
        if not (texts := lm.samples(count, _TOKENS) if lm else []):
            sources = map(
                _source_of(direct), zipf_ids(len(direct.source or ()), count, _WORDS, seed)
            )
            texts = [one.text for one in system.translate(sources, sample=True, protect=False)]
        for line in (line for text in texts for line in text.splitlines()):
            yield from map(clean, sentences_of(line, system.languages[1]))
        yield ""  # so that even a model with nothing to say comes to an end


def _distinct(texts: Iterator[str]) -> Iterator[str]:
    seen = {""}
    for text in texts:
        if text not in seen:
            seen.add(text)
            yield text


def _source_of(model: Model) -> Callable[[list[int]], str]:
    assert model.source
    return model.source.decode


def _word_for_word(model: Model, target: str) -> str:
    """By the lexicon, which is all that there is without a channel model."""
    ids = np.array(model.target.encode([target])[0][:-1], int)
    own = (
        model.lexicon.ids.cpu().numpy()[ids, 0] if model.lexicon else ids % len(model.source or ())
    )
    return _source_of(model)(own.tolist())
