"""What a model's lexicon says of whole words."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nc.models.model import Model
from nc.text.vocabulary import Vocabulary

_LOANS = 12
_SURE = 0.25  # the probability of a translation
_FUNCTION_WORDS = 100  # the first ids


class Translations:
    """The lexicon as a dictionary of the words that are one token on both sides."""

    def __init__(self, model: Model) -> None:
        self._model = model

    def of(self, word: str, only_content: bool = True) -> str | None:
        model, commonest = self._model, _FUNCTION_WORDS * only_content
        if not (model.lexicon and model.source):
            return None
        for ids in (_ids(model.source, one) for one in (word, word.lower())):
            if len(ids) == 1 and ids[0] > commonest:
                token, prob = (one[ids[0], 0].item() for one in self._inverted)
                found = model.target.decode([token])
                is_word = found.isalpha() and _ids(model.target, found) == [token]
                return found if is_word and prob >= _SURE and token > commonest else None
        return None

    @cached_property
    def _inverted(self) -> tuple[np.ndarray, np.ndarray]:
        assert self._model.lexicon and self._model.source
        table = self._model.lexicon.inverted(len(self._model.source))
        return table.ids.cpu().numpy(), table.probs.cpu().numpy()


def similarity(model: Model, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
    """How well each source word (rows) goes with each target word, by spelling and the lexicon."""
    heads = [np.array([word[:4].lower() for word in side], str) for side in (sources, targets)]
    found = (heads[0][:, None] == heads[1]) / 2
    if model.lexicon and model.source:
        pieces = [_ids(model.source, word) for word in sources]
        for column, tokens in enumerate(_ids(model.target, word) for word in targets):
            ids, probs = (t[tokens].cpu().numpy() for t in (model.lexicon.ids, model.lexicon.probs))
            shares = np.bincount(ids.ravel(), probs.ravel(), len(model.source)) / max(
                len(tokens), 1
            )
            found[:, column] += [shares[list(set(own))].sum() for own in pieces]
    return found


def loans(model: Model) -> list[tuple[str, str]]:
    """Words that the lexicon translates as themselves, which are mostly nouns."""
    if not (model.lexicon and model.source):
        return []
    sure = (model.lexicon.probs[:, 0] > 0.4).nonzero()[:, 0].tolist()
    likeliest = model.lexicon.ids[:, 0].tolist()
    pairs = ((model.source.pieces[likeliest[token]], model.target.pieces[token]) for token in sure)
    words = ((source.lstrip("▁"), target.lstrip("▁")) for source, target in pairs)
    return [(s, t) for s, t in words if s.lower() == t and t.isalpha() and len(t) > 3][:_LOANS]


def _ids(vocabulary: Vocabulary, word: str) -> list[int]:
    return [i for i in vocabulary.encode([word[:40]])[0][:-1] if i not in vocabulary.blank]
