"""Finding the weights of each configuration and each way of searching, on a validation set."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nc.evaluation.metrics import Metric
from nc.evaluation.pool import Point, Pool
from nc.manifest import Manifest, locked
from nc.models.config import ROLES
from nc.search.hypothesis import Translation
from nc.search.objective import Weights, tempered
from nc.search.options import Configuration, SearchOptions, Way, untuned_weights
from nc.system import Candidate, System

log = logging.getLogger(__name__)

PAPER = [
    Configuration.parse(name)
    for name in ("DIR", "DIR ENS", "DIR+LM", "DIR+RL", "DIR+RL+LM", "CH+DIR", "CH+DIR+LM")
]
ABLATION = Configuration.parse("CH+DIR+LM", per_word=False)

_RANGES = {"channel": (0.0, 2.0), "lm": (0.0, 2.0), "r2l": (0.0, 2.0), "lenpen": (-1.0, 1.5)}
_ONLINE_ROUNDS = 2
_ENGINE_SCORES = ("F0", "log_prob", "score")  # the features of which higher is surely better


class Tuned(NamedTuple):
    configuration: Configuration
    way: Way
    weights: Weights
    score: float  # on the validation set


def configurations(system: System, way: Way) -> list[Configuration]:
    """Those of the paper that the system can run this way, then the default if it is another."""
    default = system.lineup.configuration(None, way)
    usable = default.parts | (system.lineup.parts & {"DIR"})
    paper = [one for one in PAPER if one.parts <= usable]
    if way == "candidates":
        paper += [Configuration(frozenset([part])) for part in ("CH", "LM") if part in usable]
    ablation = [ABLATION] if ABLATION.parts <= usable and way in ("online", "exact") else []
    return list(dict.fromkeys([*paper, *ablation, default]))


def keywords(configuration: Configuration, way: Way, weights: Weights) -> dict[str, Any]:
    """What to pass to `System.translate`, or for candidates to `System.rerank`."""
    chosen = {f"{role}_weight": getattr(weights, role) for role in configuration.roles}
    if way == "candidates":
        searching: dict[str, Any] = {"feature_weights": weights.features}
    else:
        searching = {"mode": "online", "exact": True} if way == "exact" else {"mode": way}
    return configuration.options | chosen | searching | {"lenpen": weights.lenpen}


def with_results(manifest: Manifest, results: Iterable[Tuned]) -> Manifest:
    for configuration, way, weights, _ in results:
        manifest = manifest.with_weights(configuration, way, weights)
        if way == "online" and (exact := _for_exact_search(configuration, weights)) != weights:
            manifest = manifest.with_weights(configuration, "exact", exact)
    return manifest


def _for_exact_search(configuration: Configuration, online: Weights) -> Weights:
    """Until it is tuned itself, it takes the weights that the default search steers with."""
    if "channel" not in configuration.roles or not online.channel:
        return online
    steering = tempered({role: getattr(online, role) for role in configuration.roles})
    del steering["direct"]
    return online.model_copy(update={role: round(w, 3) for role, w in steering.items()})


def save_results(folder: Path, results: Iterable[Tuned]) -> None:
    with locked(folder):
        with_results(Manifest.read(folder), results).write(folder)


class Tuner:
    def __init__(
        self,
        system: System,
        sources: Sequence[str],
        metric: Metric,
        trials: int = 1000,
        candidates: Sequence[Sequence[Candidate]] | None = None,
    ) -> None:
        self._system, self._sources, self._metric = system, sources, metric
        self._trials, self._candidates = trials, candidates
        self._pools: dict[tuple[bool, Way, int], Pool] = {}
        self._tuned: dict[tuple[Configuration, Way, int], Tuned] = {}

    def tune_all(self, ways: Sequence[Way], nbest: int = 50) -> Iterator[Tuned]:
        for way in ways:
            for configuration in configurations(self._system, way):
                if configuration.effective(way) == way:
                    yield self.tune(configuration, way, nbest)

    def tune(self, configuration: Configuration, way: Way, nbest: int = 50) -> Tuned:
        way = configuration.effective(way)
        key = configuration, way, nbest if way == "rerank" else 0
        if key not in self._tuned:
            if way in ("online", "exact"):
                point, score = self._tune_online(configuration, way, nbest)
            else:
                point, score = self._tune_on_lists(configuration, way, nbest)
            rivals = [(point, score), *self._with_fewer_models(*key)]
            point, score = max(rivals, key=lambda one: one[1])
            self._tuned[key] = Tuned(configuration, way, _as_weights(point, way), score)
            label = f"rerank {nbest}" if way == "rerank" else way
            log.info(
                "tuned %s, %s: %.2f %s on the validation set",
                configuration.name,
                label,
                score,
                self._metric.label,
            )
        return self._tuned[key]

    def _with_fewer_models(
        self, configuration: Configuration, way: Way, size: int
    ) -> Iterator[tuple[Point, float]]:
        """What was found for its subsets, which it can match by giving a model no weight."""
        setting = configuration.direct, configuration.per_word, way, size
        for (other, *search), tuned in self._tuned.items():
            if (
                other.parts < configuration.parts
                and (other.direct, other.per_word, *search) == setting
            ):
                point = _as_point(tuned.weights, other.roles) | tuned.weights.features
                yield dict.fromkeys(configuration.roles, 0.0) | point, tuned.score

    def _tune_on_lists(
        self, configuration: Configuration, way: Way, nbest: int
    ) -> tuple[Point, float]:
        """Where weights don't change the candidates, one decoding serves every trial."""
        pool = self._pool("ENS" in configuration.parts, way, nbest)
        features = [name for name in pool.log_probs if name not in ROLES and pool.spread(name)]
        # Scaling all weights changes nothing, so the first stays at 1.
        anchor, *free = [*configuration.roles, *features] or ["score"]
        ranges = {name: _RANGES[name] for name in (*free, "lenpen") if name in _RANGES}
        ranges |= {name: _feature_range(pool, name, anchor) for name in features}
        points = [pool.search({anchor: 1.0}, ranges, self._trials, configuration.per_word)]
        # Never worse than the anchor alone, or than the order that an engine's list came in.
        nothing = dict.fromkeys([anchor, *free, "lenpen"], 0.0)
        points += [nothing | {name: 1.0} for name in (anchor, *_ENGINE_SCORES) if name in nothing]
        if free and anchor == "direct":
            lenpen = self.tune(configuration.direct, way, nbest).weights.lenpen
            points.append(nothing | {"direct": 1.0, "lenpen": lenpen})
        scores = [pool.score(point, configuration.per_word) for point in points]
        return points[scores.index(max(scores))], max(scores)

    def _tune_online(
        self, configuration: Configuration, way: Way, nbest: int
    ) -> tuple[Point, float]:
        """Weights steer an online search, so each guess is checked by running it."""
        roles, per_word = configuration.roles, configuration.per_word
        lists: list[dict[str, Translation]] = [{} for _ in self._sources]
        tried: list[tuple[Point, float]] = []

        def run(point: Point) -> None:
            # A weight of 0 would leave the model's scores out of the lists.
            point = point | {role: max(point[role], 0.01) for role in roles}
            options = keywords(configuration, way, _as_weights(point, way))
            found = self._system.translate(self._sources, **options, nbest=SearchOptions().beam)
            for known, best in zip(lists, found, strict=True):
                known.update({one.text: one for one in best.nbest})
            tried.append((point, self._metric.of_texts([best.text for best in found])))

        if way == "exact":
            online = self.tune(configuration, "online", nbest).weights
            run(_as_point(_for_exact_search(configuration, online), roles))
        else:
            untuned = _as_point(untuned_weights(configuration), roles)
            reranking, _ = self._tune_on_lists(configuration, "rerank", nbest)
            run(untuned)
            run(reranking)
        ranges = {name: _RANGES[name] for name in (*roles[1:], "lenpen")}
        for _ in range(_ONLINE_ROUNDS if way == "online" else 1):
            best, _ = max(tried, key=lambda one: one[1])
            pool = Pool([list(known.values()) for known in lists], self._metric)
            aim = pool.search({"direct": 1.0}, ranges, self._trials, per_word)
            # The lists show how weights rank, and not how they steer: go only halfway.
            halfway = {name: round((best[name] + aim[name]) / 2, 3) for name in roles}
            run(pool.search(halfway, {"lenpen": ranges["lenpen"]}, self._trials // 5, per_word))
        direct = self.tune(configuration.direct, "direct", nbest)
        lenpen = direct.weights.lenpen + (0 if per_word else 1)
        alone = dict.fromkeys(roles, 0.0) | {"direct": 1.0, "lenpen": lenpen}
        return max([*tried, (alone, direct.score)], key=lambda one: one[1])

    def _pool(self, is_ensemble: bool, way: Way, nbest: int) -> Pool:
        """Lists that every model has scored."""
        size = {"direct": SearchOptions().beam, "rerank": nbest}.get(way, 0)
        if (key := (is_ensemble, way, size)) not in self._pools:
            parts = self._system.lineup.configuration(None, way).parts
            everything = Configuration(
                parts if is_ensemble or "ENS" not in parts else parts - {"ENS"} | {"DIR"}
            )
            options = keywords(everything, way, Weights())
            if self._candidates is None:
                found = self._system.translate(self._sources, **options, nbest=size)
            else:
                found = self._system.rerank(
                    self._sources, self._candidates, **options | _any_feature(self._candidates)
                )
            self._pools[key] = Pool([best.nbest for best in found], self._metric)
        return self._pools[key]


def _feature_range(pool: Pool, name: str, anchor: str) -> tuple[float, float]:
    """Not knowing a feature's sign or scale, let it outweigh the anchor either way."""
    scale = 2 * (pool.spread(anchor) or 1) / pool.spread(name)
    return 0 if name in _ENGINE_SCORES else -scale, scale


def _any_feature(candidates: Sequence[Sequence[Candidate]]) -> dict[str, Any]:
    """Something to rank by, even with no model at all."""
    first = next((one for offered in candidates for one in offered), Candidate(""))
    return {"feature_weights": dict.fromkeys(first.features, 1.0)}


def _as_weights(point: Point, way: Way) -> Weights:
    known = {name: point[name] for name in (*ROLES, "lenpen") if name in point}
    features = {name: weight for name, weight in point.items() if name not in known}
    if way != "candidates":
        del known["direct"]  # always 1
    return Weights.parse(known | ({"features": features} if features else {}))


def _as_point(weights: Weights, roles: Sequence[str]) -> Point:
    return {name: getattr(weights, name) for name in (*roles, "lenpen")}
