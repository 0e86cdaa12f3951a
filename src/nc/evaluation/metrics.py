"""BLEU and chrF by sacrebleu, as statistics for each sentence that add up to a corpus's score."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from nc.errors import Error
from nc.text.languages import Language
from nc.text.lines import clean

MetricName = Literal["bleu", "chrf"]


class Metric:
    def __init__(
        self, name: MetricName, references: Sequence[Sequence[str]], language: str
    ) -> None:
        """`references` has a list of lines for each reference translation."""
        if not references[0]:
            raise Error("the reference has no lines")
        self.label = {"bleu": "BLEU", "chrf": "chrF"}[name]
        self.size = len(references[0])
        streams = [[clean(line) for line in lines] for lines in references]
        self._metric: Any
        if name == "chrf":
            self._metric = CHRF(references=streams)
        else:
            tokeniser = _tokeniser(Language.named(language))
            self._metric = BLEU(tokenize=tokeniser, references=streams, force=True)
        self._known: dict[tuple[int, str], list[int]] = {}

    @property
    def signature(self) -> str:
        return str(self._metric.get_signature())

    def statistics(self, sentence: int, text: str) -> list[int]:
        # sacrebleu has no public call for chrF's statistics. A test holds these to its scores.
        if (sentence, text) not in self._known:
            self._known[sentence, text] = self._metric._compute_segment_statistics(
                self._metric._preprocess_segment(text), self._metric._ref_cache[sentence]
            )
        return self._known[sentence, text]

    def of_statistics(self, summed: np.ndarray) -> float:
        return self._metric._compute_score_from_stats(summed.tolist()).score

    def of_texts(self, texts: Sequence[str]) -> float:
        if len(texts) != self.size:
            raise Error(f"there are {len(texts)} translations and {self.size} references")
        return self.of_statistics(np.sum([self.statistics(*one) for one in enumerate(texts)], 0))

    def p_value(self, baseline: Sequence[str], texts: Sequence[str]) -> float:
        """By paired bootstrap resampling, which on its own calls identical systems different."""
        if all(
            self.statistics(i, a) == self.statistics(i, b)
            for i, (a, b) in enumerate(zip(baseline, texts, strict=True))
        ):
            return 1.0
        systems = [("baseline", baseline), ("system", texts)]
        test = PairedTest(systems, {self.label: self._metric}, references=None, test_type="bs")
        results: dict[str, list[Any]] = test()[1]
        return float(list(results.values())[-1][-1].p_value)

    def oracle(self, candidates: Sequence[Sequence[str]]) -> list[str]:
        """A choice from each list that no single change improves, or nearly so."""
        tables = [
            np.array([self.statistics(i, t) for t in texts]) for i, texts in enumerate(candidates)
        ]
        chosen = [0] * len(tables)
        total = np.sum([table[0] for table in tables], 0)
        for _ in range(3):
            for i, table in enumerate(tables):
                others = total - table[chosen[i]]
                chosen[i] = int(np.argmax([self.of_statistics(others + row) for row in table]))
                total = others + table[chosen[i]]
        return [texts[i] for texts, i in zip(candidates, chosen, strict=True)]


def _tokeniser(language: Language) -> str:
    """sacrebleu's own for Japanese and Korean need MeCab, and it has none for Thai or Khmer."""
    if language.is_chinese:
        return "zh"
    return "13a" if language.has_spaces and language.code != "ko" else "char"
