"""Letting the models choose the form of each glossary term that protection has put in."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from nc.backends import Backend
from nc.protection.layout import Part, Place
from nc.scoring.scorer import Scorer
from nc.selection.nbest import NBest
from nc.text.sentences import Pairs

_MARGIN = 1.0  # of log-probability for each model, by which a form has to beat the given one


def inflect_terms(
    nbest: NBest,
    rows: Sequence[int],
    parts: Sequence[Part],
    scorers: Mapping[str, Scorer],
    backend: Backend,
) -> None:
    """Change the placements of these rows. Each form is scored in the real sentence."""
    trials: list[tuple[int, Place, str]] = []
    for row in rows:
        part, placement = parts[nbest.pairs.owners[row]], nbest.placements[row]
        spans = dict(zip(part.places, part.spans, strict=True)) if part.spans else {}
        for anchor in placement.anchors if placement else ():
            span = spans.get(anchor.source)
            if span and span.forms and placement.text[slice(*anchor.target)] == span.target:
                trials += [(row, anchor.target, form) for form in (span.target, *span.forms)]
    if not trials:
        return
    pairs = Pairs.of(
        [parts[nbest.pairs.owners[row]].source for row, _, _ in trials],
        [nbest.placements[row].rewritten({place: form}).text for row, place, form in trials],
    )
    fitting = np.flatnonzero(np.all([one.fits(pairs) for one in scorers.values()], 0))
    each = [
        list(map(sum, one.in_batches(pairs.take(fitting), backend))) for one in scorers.values()
    ]
    scored: dict[int, dict[Place, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for trial, score in zip(fitting, np.mean(each, 0), strict=True):
        row, place, form = trials[trial]
        forms = scored[row][place]
        forms[form] = score - _MARGIN * bool(forms)
    for row, places in scored.items():
        best = {place: max(forms, key=forms.__getitem__) for place, forms in places.items()}
        nbest.placements[row] = nbest.placements[row].rewritten(best)
