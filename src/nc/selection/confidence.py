"""How sure the models are that a translation says what its source says."""

import math
from collections.abc import Mapping

import regex

DOUBTFUL_BELOW = 0.5
# Chosen on Tatoeba, Multi30k and news. The scale puts 0.5 where chrF falls to about 45.
_WEIGHTS = {"channel": 1, "direct": 2}
_SCALE = 1.5
_LM_WEIGHT = 0.1  # both other models like a word that was left untranslated
_WIDE = regex.compile(r"\p{East_Asian_Width=Wide}")


def confidence(log_probs: Mapping[str, float | None], source: str, target: str) -> float | None:
    """From 0 to 1, by the log-probability for each character. None without a translation model."""
    predicted = {"channel": source, "direct": target}
    rates = {
        name: log_prob / _characters(text)
        for name, text in predicted.items()
        if (log_prob := log_probs.get(name)) is not None
    }
    if not rates:
        return None
    total = sum(_WEIGHTS[name] * rate for name, rate in rates.items())
    fluency = _LM_WEIGHT * (log_probs.get("lm") or 0) / _characters(target)
    return math.exp(_SCALE * total / sum(_WEIGHTS[name] for name in rates) + fluency)


def is_doubtful(confidence: float | None) -> bool:
    return (confidence or 0) < DOUBTFUL_BELOW


def _characters(text: str) -> int:
    """With its end. A Chinese, Japanese or Korean character says about as much as three letters."""
    return 1 + len(text) + (0 if text.isascii() else 2 * len(_WIDE.findall(text)))
