"""The paper's tables for a system: each configuration run on a test set, and measured."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import TypeVar

import numpy as np

from nc.decoding.inputs import Candidate
from nc.decoding.options import Mode, ScoringOptions
from nc.evaluation.metrics import Metric
from nc.evaluation.trials import Trials
from nc.evaluation.tuning import feature_sets
from nc.selection.choice import Lists, Translation
from nc.selection.features import FeatureSet
from nc.selection.weights import Weights
from nc.system.api import System
from nc.system.candidates import scored_lists

log = logging.getLogger(__name__)

ORACLE = "oracle"
_LANDSCAPE_WEIGHTS = np.linspace(0, 2, 21).round(2).tolist()

Result = TypeVar("Result")


@dataclass
class Row:
    name: str
    bleu: float
    chrf: float
    p_value: float | None = None  # of the BLEU difference from the table's first row
    seconds: float | None = None
    weights: dict[str, float] = field(default_factory=dict)
    tuned: bool = True
    translations: list[str] = field(default_factory=list)


@dataclass
class Table:
    title: str
    rows: list[Row]
    nbest: int | None = None  # the size of the lists that were reranked


@dataclass
class Landscape:
    """BLEU on the test lists, for each LM weight (rows) and channel weight (columns)."""

    title: str
    weights: list[float]
    bleu: list[list[float]]
    chosen: tuple[float, float]  # channel, LM


@dataclass
class Evaluation:
    sentences: int
    signatures: dict[str, str]
    device: str
    tables: list[Table] = field(default_factory=list)
    landscape: Landscape | None = None


class Evaluator:
    def __init__(
        self, system: System, sources: Sequence[str], references: Sequence[Sequence[str]]
    ) -> None:
        self._system, self._sources = system, sources
        language, device = system.config.target_language, system.models.backend.device
        self._bleu, self._chrf = (Metric(name, references, language) for name in ("bleu", "chrf"))
        signatures = {metric.label: metric.signature for metric in (self._bleu, self._chrf)}
        self.evaluation = Evaluation(len(sources), signatures, str(device))

    def add_online(self, mode: Mode) -> None:
        title = "Exact online search" if mode == "exact" else "Online search"
        rows = self._decoded(mode)
        if self._system.config.search:
            found, seconds = _timed(partial(self._system.translate, self._sources))
            rows.append(self._measured("the stored search", [one.text for one in found]))
            rows[-1].seconds = seconds
        self._add(Table(title, rows))

    def _decoded(self, mode: Mode, list_size: int | None = None) -> list[Row]:
        self._system.translate(self._sources[:200], mode="direct")  # keeps warm-up out of the times
        rows = []
        for features in feature_sets(self._system, mode):
            decoder = self._system.decoder(mode=mode, models=features.name, list_size=list_size)
            rows.append(
                self._row(features, decoder.weights, *_timed(partial(decoder, self._sources)))
            )
        return rows

    def add_reranking(self, size: int) -> None:
        is_routed = self._system.config.general  # then no one set of models made all the lists
        rows = self._decoded("rerank", size) if is_routed else self._reranked(size)
        self._add(Table(f"Reranking {size}-best lists", rows, size))

    def _reranked(self, size: int) -> list[Row]:
        """Rows share their lists and each model's scores, so a row's seconds are sums."""
        models, decoder = (
            self._system.models,
            partial(self._system.decoder, mode="rerank", list_size=size),
        )

        @cache
        def search(direct: FeatureSet) -> tuple[Lists, float]:
            return _timed(lambda: decoder(models=direct.name).search(self._sources))

        @cache
        def column(direct: FeatureSet, name: str) -> tuple[np.ndarray, float]:
            nbest, scorers = search(direct)[0].nbest, {name: models.others[name]}
            return _timed(lambda: nbest.rescored_in_batches(scorers, models.backend).features[name])

        rows = []
        for features in feature_sets(self._system, "rerank"):
            (lists, seconds), chooser = search(features.direct), decoder(models=features.name)
            columns = {name: column(features.direct, name) for name in features.roles[1:]}
            scores = lists.nbest.features | {name: values for name, (values, _) in columns.items()}
            lists = replace(lists, nbest=replace(lists.nbest, features=scores))
            seconds += sum(taken for _, taken in columns.values())
            rows.append(self._row(features, chooser.weights, chooser.choose(lists), seconds))
            if size <= 50:
                self._map_landscape(features, chooser.weights, lists, f"{size}-best lists")
        return rows

    def add_files(self, files: dict[str, list[str]]) -> None:
        self._add(Table("Files", [self._measured(*one) for one in files.items()]))

    def add_candidates(
        self,
        candidates: Sequence[Sequence[Candidate]],
        files: dict[str, list[str]],
        log_probs: Sequence[str] | None = None,
    ) -> None:
        """`files` has each file's first choices. The best file is the one to beat."""
        singles = sorted((self._measured(*one) for one in files.items()), key=lambda row: -row.bleu)
        rows = singles[:1]
        if singles[1:]:
            rows[0].name = f"best file ({rows[0].name})"
            means = np.mean([(row.bleu, row.chrf) for row in singles], 0).tolist()
            rows.append(Row(f"mean of {len(singles)} files", *means))
        system = self._system
        for features in feature_sets(system, None):
            weights = system.reranking_weights(
                features, candidates, ScoringOptions(), {}, log_probs
            )
            if system.general:  # then no one set of models scores all the lists
                how = {"log_probs": log_probs, "models": features.name}
                rerank = partial(system.rerank, self._sources, candidates, **how)  # type: ignore[arg-type]
                rows.append(self._row(features, weights, *_timed(rerank)))
                continue
            scorers = system.models.scorers(features, weights)
            lists, seconds = _timed(
                partial(scored_lists, self._sources, candidates, scorers, system.models)
            )
            rows.append(self._row(features, weights, lists.translations(weights, None), seconds))
            rows[-1].tuned |= system.config.is_tuned(features.with_file)
            self._map_landscape(features, weights, lists, "the candidates")
        texts = [[one.text for one in offered] or [""] for offered in candidates]
        rows.append(self._measured(ORACLE, self._bleu.oracle(texts)))
        self._add(Table("Choosing among the candidates", rows))

    def _row(
        self, features: FeatureSet, weights: Weights, found: list[Translation], seconds: float
    ) -> Row:
        row = self._measured(features.name or "features", [best.text for best in found])
        row.seconds, row.tuned = seconds, self._system.config.is_tuned(features)
        row.weights = dict.fromkeys(features.roles, 0.0) | weights.features
        row.weights["lenpen"] = weights.lenpen
        log.info("%s: %.2f BLEU on the test set", row.name, row.bleu)
        return row

    def _measured(self, name: str, texts: list[str]) -> Row:
        return Row(name, self._bleu.of_texts(texts), self._chrf.of_texts(texts), translations=texts)

    def _add(self, table: Table) -> None:
        baseline, *others = table.rows
        for row in others:
            if row.translations:
                row.p_value = self._bleu.p_value(baseline.translations, row.translations)
        self.evaluation.tables.append(table)

    def _map_landscape(self, features: FeatureSet, weights: Weights, lists: Lists, of: str) -> None:
        if features.name in ("CH+DIR+LM", "CH+LM") and {"channel", "lm"} <= weights.features.keys():
            channel, lm = np.meshgrid(_LANDSCAPE_WEIGHTS, _LANDSCAPE_WEIGHTS)
            changes = {"channel": channel.flatten(), "lm": lm.flatten()}
            grid = Trials(lists, self._bleu).run(weights, changes).reshape(lm.shape).tolist()
            chosen = weights.features["channel"], weights.features["lm"]
            title = f"{features.name} on {of}"
            self.evaluation.landscape = Landscape(title, _LANDSCAPE_WEIGHTS, grid, chosen)


def _timed(run: Callable[[], Result]) -> tuple[Result, float]:
    started = time.perf_counter()
    return run(), time.perf_counter() - started
