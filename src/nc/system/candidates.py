"""Another engine's candidates as an n-best list."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nc.decoding.inputs import Candidate, checked_lines
from nc.errors import Error
from nc.scoring.scorer import Scorer
from nc.selection.choice import Lists
from nc.selection.features import Normalisation, usual_normalisation
from nc.selection.nbest import NBest
from nc.system.models import Models
from nc.text.lines import clean
from nc.text.sentences import Pairs, Sentences

log = logging.getLogger(__name__)


class _OfferedLine(NamedTuple):
    parts: Sequence[int]
    candidates: Sequence[Candidate]

    def pieces(self, nbest: NBest, rows: Sequence[int]) -> list[str]:
        """As it came, and not as the models read it."""
        return [str(self.candidates[nbest.indices[row]].text) for row in rows]


def file_features(
    offers: Sequence[Sequence[Candidate]], log_probs: Sequence[str] | None = None
) -> dict[str, Normalisation]:
    """The features that the candidates came with. Their names say what each is, or `log_probs`."""
    first = next((one for offered in offers for one in offered), Candidate(""))
    kinds = {name: usual_normalisation(name) for name in first.features}
    if log_probs is None:
        return kinds | ({"score": "target"} if first.is_summed and "score" in kinds else {})
    require_features(log_probs := checked_lines(log_probs, "feature name"), kinds)
    return {
        name: "target" if name in log_probs else "raw" if kind == "target" else kind
        for name, kind in kinds.items()
    }


def require_features(names: Iterable[str], in_file: Collection[str]) -> None:
    for name in names:
        if name not in in_file:
            known = ", ".join(in_file) or "no features"
            raise Error(f"the feature {name} is needed, but the candidates have {known}")


def scored_lists(
    sources: Sequence[str],
    offers: Sequence[Sequence[Candidate]],
    scorers: Mapping[str, Scorer],
    models: Models,
) -> Lists:
    candidates = [one for offered in offers for one in offered]
    counts = np.array(list(map(len, offers)), int)
    owners = np.arange(len(offers)).repeat(counts)
    texts = [clean(one.text) for one in candidates]
    pairs = Pairs(Sentences(list(map(clean, sources))), Sentences(texts), owners)
    nbest = NBest.of_pairs(
        pairs,
        {
            name: np.array([one.features[name] for one in candidates], float)
            for name in file_features(offers)
        },
        np.arange(len(owners)) - (counts.cumsum() - counts).repeat(counts),
        _lengths(pairs, models),
        np.array([not text for text in texts], bool),
    )
    fits = np.ones(len(nbest), bool)
    for scorer in scorers.values():
        fits &= scorer.fits(pairs)
    for owner in np.unique(owners[~fits]):
        if not fits[owners == owner].any():
            raise Error(
                f"too long for the models to score: {sources[owner][:60]!r} or its candidates"
            )
        log.warning("left out a candidate that is too long to score, of %r", sources[owner][:60])

    # Engines often agree, so each text of a list is scored once.
    seen: dict[tuple[int, str], int] = {}
    rows = np.flatnonzero(fits)
    copies = np.array([seen.setdefault((owners[r], texts[r]), len(seen)) for r in rows], int)
    distinct = nbest.take(rows[np.unique(copies, return_index=True)[1]])
    scored, nbest = distinct.rescored_in_batches(scorers, models.backend), nbest.take(rows)
    nbest.features.update({name: scored.features[name][copies] for name in scorers})
    nbest.worst_tokens[:] = scored.worst_tokens[copies]
    return Lists([_OfferedLine([i] if one else [], one) for i, one in enumerate(offers)], nbest)


def _lengths(pairs: Pairs, models: Models) -> tuple[np.ndarray, np.ndarray]:
    """In the tokens of the first model that there is, and otherwise in words."""
    for scorer in models.scorers(models.feature_set(None)).values():
        return scorer.lengths(pairs)
    sources, targets = (
        np.array([len(text.split()) + 1 for text in side.texts()], int) for side in pairs[:2]
    )
    return sources[pairs.owners], targets
