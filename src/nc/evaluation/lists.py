"""N-best lists that the rows of a reranking table share, since decoding is most of its cost."""

import time
from collections.abc import Sequence

from nc.search.hypothesis import Translation, joined, ranked
from nc.search.objective import DIRECT_ALONE, Objective
from nc.search.options import Configuration, SearchOptions
from nc.search.scorers import judge_lists
from nc.system import System


class SharedLists:
    """Decoded once, and scored once by each model that is asked for."""

    def __init__(
        self, system: System, sources: Sequence[str], direct: Configuration, size: int
    ) -> None:
        self._system, self._size = system, size
        started = time.perf_counter()
        options = SearchOptions(mode="rerank", nbest=size)
        self._lines = system.search(sources, direct, DIRECT_ALONE, options)
        self._seconds = {"direct": time.perf_counter() - started}

    def rerank(self, objective: Objective) -> tuple[list[Translation], float]:
        """What `decode --mode rerank` gives, and the seconds that the models in it took."""
        for name in objective.weights.keys() - self._seconds.keys():
            self._score_with(name)
        language = self._system.manifest.target_language
        translations = [
            joined([ranked(part, objective) for part in parts], self._size, language, self._seconds)
            for parts in self._lines
        ]
        return translations, sum(self._seconds[name] for name in objective.weights)

    def _score_with(self, name: str) -> None:
        started, system = time.perf_counter(), self._system
        parts = [part for parts in self._lines for part in parts]
        judge_lists(parts, {name: system.lineup.others[name]}, system.workers)
        self._seconds[name] = time.perf_counter() - started
