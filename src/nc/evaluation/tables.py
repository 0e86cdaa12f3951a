"""The paper's tables for a system: each configuration run on a test set, and measured."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np

from nc.evaluation.lists import SharedLists
from nc.evaluation.metrics import Metric
from nc.evaluation.pool import Pool
from nc.evaluation.tuning import Tuner, configurations, keywords
from nc.search.hypothesis import Translation
from nc.search.options import Configuration, SearchOptions, Way, untuned_weights
from nc.system import Candidate, System
from nc.text.lines import clean

log = logging.getLogger(__name__)

_LANDSCAPE_WEIGHTS = np.linspace(0, 2, 21).round(2).tolist()

_Timed = tuple[list[Translation], float]  # and the seconds that they took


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
    nbest: int | None = None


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
        self,
        system: System,
        sources: Sequence[str],
        references: Sequence[Sequence[str]],
        tuner: Tuner | None = None,
    ) -> None:
        """With a `tuner`, each row is tuned afresh. Otherwise it takes the system's own weights."""
        self._system, self._sources, self._tuner = system, list(map(clean, sources)), tuner
        language = system.manifest.target_language
        self._bleu, self._chrf = (Metric(name, references, language) for name in ("bleu", "chrf"))
        signatures = {metric.label: metric.signature for metric in (self._bleu, self._chrf)}
        self.evaluation = Evaluation(len(sources), signatures, str(system.workers.device))

    def add_online(self, exact: bool) -> None:
        way: Way = "exact" if exact else "online"
        self._system.translate(self._sources[:200], mode="direct")  # keeps warm-up out of the times
        decode = partial(_timed, self._system.translate, self._sources)
        rows = [self._row(one, way, decode) for one in configurations(self._system, way)]
        self._add(Table("Exact online search" if exact else "Online search", rows))

    def add_reranking(self, nbest: int) -> None:
        lists = cache(partial(SharedLists, self._system, self._sources, size=nbest))

        def rerank(configuration: Configuration, **options: Any) -> _Timed:
            objective = self._system.objective(
                configuration, "rerank", SearchOptions.parse(options)
            )
            return lists(configuration.direct).rerank(objective)

        rows = [
            self._row(one, "rerank", partial(rerank, one), nbest)
            for one in configurations(self._system, "rerank")
        ]
        self._add(Table(f"Reranking {nbest}-best lists", rows, nbest))

    def add_candidates(
        self, candidates: Sequence[Sequence[Candidate]], files: dict[str, list[str]]
    ) -> None:
        """`files` has each file's first choices. The best file is the one to beat."""
        singles = sorted((self._measured(*one) for one in files.items()), key=lambda row: -row.bleu)
        rows = singles[:1]
        if singles[1:]:
            rows[0].name = f"best file ({rows[0].name})"
            means = np.mean([(row.bleu, row.chrf) for row in singles], 0).tolist()
            rows.append(Row(f"mean of {len(singles)} files", *means))
        rerank = partial(_timed, self._system.rerank, self._sources, candidates)
        for configuration in configurations(self._system, "candidates"):
            rows.append(self._row(configuration, "candidates", rerank))
        texts = [[one.text for one in offered] or [""] for offered in candidates]
        rows.append(self._measured("oracle", self._bleu.oracle(texts)))
        self._add(Table("Choosing among the candidates", rows))

    def _row(
        self,
        configuration: Configuration,
        way: Way,
        run: Callable[..., _Timed],
        nbest: int | None = None,
    ) -> Row:
        tuned = self._system.tuned_weights(configuration, way)
        if self._tuner:
            tuned = self._tuner.tune(configuration, way, nbest or 50).weights
        weights = tuned or untuned_weights(configuration)
        found, seconds = run(**keywords(configuration, way, weights))

        row = self._measured(configuration.name, [best.text for best in found])
        row.seconds, row.tuned = seconds, tuned is not None
        row.weights = {name: getattr(weights, name) for name in (*configuration.roles, "lenpen")}
        row.weights |= weights.features
        log.info(
            "%s, %s: %.2f BLEU on the test set",
            row.name,
            f"rerank {nbest}" if nbest else way,
            row.bleu,
        )
        if row.name in ("CH+DIR+LM", "CH+LM") and (way == "candidates" or (nbest and nbest <= 50)):
            self._map_landscape(row, found, f"{nbest}-best lists" if nbest else "the candidates")
        return row

    def _measured(self, name: str, texts: list[str]) -> Row:
        return Row(name, self._bleu.of_texts(texts), self._chrf.of_texts(texts), translations=texts)

    def _add(self, table: Table) -> None:
        baseline, *others = table.rows
        for row in others:
            if row.translations:
                row.p_value = self._bleu.p_value(baseline.translations, row.translations)
        self.evaluation.tables.append(table)

    def _map_landscape(self, row: Row, found: Sequence[Translation], lists: str) -> None:
        pool = Pool([best.nbest for best in found], self._bleu)
        if {"channel", "lm"} <= pool.log_probs.keys():
            grid = [
                [
                    pool.score(row.weights | {"channel": channel, "lm": lm})
                    for channel in _LANDSCAPE_WEIGHTS
                ]
                for lm in _LANDSCAPE_WEIGHTS
            ]
            chosen = row.weights["channel"], row.weights["lm"]
            self.evaluation.landscape = Landscape(
                f"{row.name} on {lists}", _LANDSCAPE_WEIGHTS, grid, chosen
            )


def _timed(run: Callable[..., list[Translation]], *inputs: Any, **options: Any) -> _Timed:
    started = time.perf_counter()
    return run(*inputs, **options), time.perf_counter() - started
