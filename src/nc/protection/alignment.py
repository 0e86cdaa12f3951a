"""What a model's lexicon says of whole words."""

from collections.abc import Sequence

import numpy as np

from nc.models.model import Model
from nc.text.vocabulary import Vocabulary

_LOANS = 12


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
