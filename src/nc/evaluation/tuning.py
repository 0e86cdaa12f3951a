"""Finding the weights of each feature set, on lists that are decoded once for all of them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nc.decoding.inputs import Candidate
from nc.decoding.options import LIST_SIZE, DecodingOptions, Mode
from nc.errors import Error
from nc.evaluation.metrics import Metric
from nc.evaluation.trials import Trials, best_region
from nc.selection.features import FeatureSet, Normalisation
from nc.selection.weights import Weights
from nc.system.api import System
from nc.system.candidates import file_features, scored_lists
from nc.system.config import SystemConfig, locked

log = logging.getLogger(__name__)

_PAPER = ("DIR", "DIR ENS", "DIR+LM", "DIR+RL", "DIR+RL+LM", "CH+DIR", "CH+DIR+LM")
_ABLATION = "CH+DIR+LM unnormalised"
_RANGES = {"channel": (0.0, 4.0), "lm": (0.0, 2.0), "r2l": (0.0, 2.0), "lenpen": (-1.0, 1.5)}
_ENGINE_SCORES = ("F0", "log_prob", "score")  # the features of which higher is surely better
TRIALS = 1000


class Tuned(NamedTuple):
    weights: Weights
    score: float  # on the validation set: the mean over the lists that it was tuned on


def feature_sets(system: System, mode: Mode | None) -> list[FeatureSet]:
    """Those of the paper that the mode can run, then its default. No mode is for candidates."""
    default = system.models.feature_set(None, mode)
    usable = default.parts | (system.models.parts & {"DIR"})
    more = {None: ["CH", "LM"], "online": [_ABLATION], "exact": [_ABLATION]}.get(mode, [])
    named = map(FeatureSet.parse, [*_PAPER, *more])
    return list(dict.fromkeys([*(one for one in named if one.parts <= usable), default]))


def tune_decoding(
    system: System,
    sources: Sequence[str],
    metric: Metric,
    modes: Sequence[Mode] = ("rerank", "online"),
    list_size: int = LIST_SIZE,
    trials: int = TRIALS,
) -> dict[FeatureSet, Tuned]:
    """Weights that suit all of `modes` at once. Each mode is decoded once, with all its models."""
    models = system.models
    defaults = {mode: models.feature_set(None, mode) for mode in modes}
    # Stored weights may leave a model out, and would make each tuning depend on the last.
    untuned = system.with_weights(
        {one: system.config.untuned_weights(one) for one in defaults.values()}
    )
    found = {}
    for mode, default in defaults.items():
        log.info("decoding %d lines with %s, mode %s", len(sources), default.name, mode)
        size = list_size if mode == "rerank" else None
        found[mode] = untuned.decoder(mode=mode, list_size=size).search(sources)

    @cache
    def trials_on(mode: Mode, direct: FeatureSet) -> Trials:
        nbest = found[mode].nbest
        if direct != defaults[mode].direct:  # one model of the ensemble
            nbest = nbest.rescored_in_batches(models.scorers(direct), models.backend)
        return Trials(replace(found[mode], nbest=nbest), metric)

    @cache
    def trials_on_beam(direct: FeatureSet) -> Trials:
        lists = trials_on("rerank", direct).lists
        rows = np.flatnonzero(lists.nbest.indices < DecodingOptions().beams)
        return Trials(replace(lists, nbest=lists.nbest.take(rows)), metric)

    def trials_for(features: FeatureSet) -> list[Trials]:
        """A search's lists suit its own models. For others, the top of the long list stands in."""
        return [
            trials_on_beam(features.direct)
            if mode != "rerank" and "rerank" in modes and features.roles != default.roles
            else trials_on(mode, features.direct)
            for mode, default in defaults.items()
        ]

    wanted = dict.fromkeys(one for mode in modes for one in feature_sets(system, mode))
    return _tune(list(wanted), trials_for, {}, trials, metric)


def tune_candidates(
    system: System,
    sources: Sequence[str],
    offers: Sequence[Sequence[Candidate]],
    metric: Metric,
    trials: int = TRIALS,
    log_probs: Sequence[str] | None = None,
) -> dict[FeatureSet, Tuned]:
    """Weights for the models and the file's features together."""
    models, in_file = system.models, file_features(offers, log_probs)
    everything = models.feature_set(None)
    if not (everything.parts or in_file):
        raise Error("there is nothing to tune: give a model, or candidates that have scores")
    log.info("scoring %d candidates", sum(map(len, offers)))
    lists = scored_lists(sources, offers, models.scorers(everything), models)

    @cache
    def trials_on(direct: FeatureSet) -> Trials:
        scorers = models.scorers(direct) if direct != everything.direct else {}
        nbest = lists.nbest.rescored_in_batches(scorers, models.backend)
        return Trials(replace(lists, nbest=nbest), metric)

    wanted = [one.with_file for one in feature_sets(system, None)]
    return _tune(wanted, lambda features: [trials_on(features.direct)], in_file, trials, metric)


def weights_of(tuned: Mapping[FeatureSet, Tuned]) -> dict[FeatureSet, Weights]:
    return {features: one.weights for features, one in tuned.items()}


def save(folder: Path, tuned: Mapping[FeatureSet, Tuned]) -> None:
    with locked(folder):
        SystemConfig.read(folder).with_weights(weights_of(tuned)).write(folder)


def _tune(
    wanted: Sequence[FeatureSet],
    trials_for: Callable[[FeatureSet], list[Trials]],
    in_file: Mapping[str, Normalisation],
    trials: int,
    metric: Metric,
) -> dict[FeatureSet, Tuned]:
    tuned: dict[FeatureSet, Tuned] = {}
    for features in sorted(wanted, key=lambda one: len(one.parts)):
        sets = trials_for(features)
        base = SystemConfig().weights_of(features, in_file)
        varying = [name for name in in_file if sets[0].spread(name, base)]
        # Scaling all weights changes nothing, so the first stays at 1.
        engine = [name for name in _ENGINE_SCORES if name in varying]
        anchor, *free = dict.fromkeys([*features.roles, *engine, *varying] or in_file)
        zeros = base.updated(dict.fromkeys([anchor, *free, "lenpen"], 0.0))
        ranges = {name: _RANGES[name] for name in (*free, "lenpen") if name in _RANGES}
        for name in varying:
            # Not knowing a feature's sign or scale, let it outweigh the anchor either way.
            scale = 2 * (sets[0].spread(anchor, base) or 1) / sets[0].spread(name, base)
            ranges[name] = 0 if name in engine else -scale, scale
        rivals = [best_region(sets, zeros.updated({anchor: 1.0}), ranges, trials)]

        # Never worse than fewer models, or than the order that an engine's list came in.
        rivals += [
            zeros.updated(one.weights.features | {"lenpen": one.weights.lenpen})
            for other, one in tuned.items()
            if other.parts < features.parts and other.direct == features.direct
        ]
        rivals += [
            zeros.updated({name: 1.0, "lenpen": lenpen})
            for name in (anchor, *engine)
            for lenpen in (0.0, -1.0, 1.0)  # -1 undoes a division by length, and 1 makes one
        ]
        scores = [float(np.mean([one.score(weights) for one in sets])) for weights in rivals]
        tuned[features] = Tuned(rivals[scores.index(max(scores))], max(scores))
        log.info(
            "tuned %s: %.2f %s on the validation set", features.name, max(scores), metric.label
        )
    return {features: tuned[features] for features in wanted}
