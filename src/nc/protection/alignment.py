"""What a lexicon says of whole words."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from nc.models.lexicon import Lexicon
from nc.models.model import Model
from nc.text.batches import Ragged, by_length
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


def word_probabilities(
    firsts: Sequence[Sequence[str]], seconds: Sequence[Sequence[str]], least: float
) -> list[dict[tuple[str, str], float]]:
    """p(first word | second word) and then the reverse, by IBM Model 1 on aligned rows."""
    names, ids = [], []
    for rows in (firsts, seconds):
        counts = Counter(word for row in rows for word in row)
        names.append(own := ["", *(word for word, _ in counts.most_common())])  # 0 is NULL
        numbers = {word: i for i, word in enumerate(own)}
        ids.append(Ragged.of([[*map(numbers.__getitem__, row), 0] for row in rows]))
    batches = by_length(ids[0].lengths() + ids[1].lengths(), 20_000)
    padded, found = [(ids[0].padded(rows), ids[1].padded(rows)) for rows in batches], []
    turned = [(second, first) for first, second in padded]
    for words, given, own_batches in ((names[0], names[1], padded), (names[1], names[0], turned)):
        table = Lexicon.fit(own_batches, len(given))
        places = ((table.probs >= least) & (table.ids > 0)).nonzero().T
        columns = table.ids[*places].tolist(), places[0].tolist(), table.probs[*places].tolist()
        found.append({(words[i], given[j]): p for i, j, p in zip(*columns, strict=True) if j})
    return found


def _ids(vocabulary: Vocabulary, word: str) -> list[int]:
    return [i for i in vocabulary.encode([word[:40]])[0][:-1] if i not in vocabulary.blank]
