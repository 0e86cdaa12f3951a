"""Letting the models say whether a word is a form of a glossary term, and its target's form."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from nc.backends import Backend
from nc.protection.alignment import Translations
from nc.protection.inflection import Inflection, analogous
from nc.protection.layout import Part, Place, Slot
from nc.protection.skeleton import Span
from nc.scoring.scorer import Scorer
from nc.selection.nbest import NBest
from nc.text.sentences import Pairs

_MARGIN = 1.0  # of the models' mean log-probability, by which a form has to beat the given one


class _Term(NamedTuple):
    row: int
    place: Place
    forms: tuple[str, ...]  # the given one first
    # Those of the models' own word for it. They can't judge the forms of one that they never saw.
    own_forms: tuple[str, ...]
    is_as_given: bool  # whether the source has it in its entry's form


@dataclass(frozen=True)
class Inflector:
    sides: Sequence[Inflection]
    translations: Translations
    scorers: Mapping[str, Scorer]
    backend: Backend

    def drop_homographs(
        self, slots: Sequence[Slot], draft: Callable[[list[str]], list[str]]
    ) -> None:
        """A common word may only look like a term's form, as "weiß" for white does one of "wissen".

        It does if a plain translation has neither the term nor the models' own word for that.
        """
        doubts = [
            (slot, span, {*own, *span.forms, span.target})
            for slot in slots
            for span in slot.part.spans
            if span.is_by_lemma and self._own(span.source) and (own := self._own_forms(span))
        ]
        drafts = draft([slot.part.source for slot, _, _ in doubts]) if doubts else []
        for (slot, span, expected), text in zip(doubts, drafts, strict=True):
            if not any(form.lower() in text.lower() for form in expected):
                slot.part = slot.part.without([span])

    def inflect(self, nbest: NBest, rows: Sequence[int], parts: Sequence[Part]) -> None:
        """Change the placements of these rows. Each form is scored in the real sentence."""
        owned = [(row, parts[nbest.pairs.owners[row]]) for row in rows]
        terms = [term for row, part in owned for term in self._terms(nbest, row, part)]
        trials = [(term, form) for term in terms for form in (*term.forms, *term.own_forms)]
        pairs = Pairs.of(
            [parts[nbest.pairs.owners[term.row]].source for term, _ in trials],
            [nbest.placements[t.row].rewritten({t.place: form}).text for t, form in trials],
        )
        scores = dict(zip(trials, self._scores(pairs), strict=True))
        chosen: dict[int, dict[Place, str]] = defaultdict(dict)
        for term in terms:
            of = {form: scores[term, form] for form in (*term.forms, *term.own_forms)}
            for base in {term.forms[0], *term.own_forms[:1]} if term.is_as_given else ():
                of[base] += _MARGIN
            fitting = term.forms
            if term.own_forms:
                fitting = analogous(
                    max(term.own_forms, key=of.__getitem__), term.own_forms, fitting
                )
            chosen[term.row][term.place] = max(fitting, key=of.__getitem__)
        for row, forms in chosen.items():
            nbest.placements[row] = nbest.placements[row].rewritten(forms)

    def _terms(self, nbest: NBest, row: int, part: Part) -> Iterator[_Term]:
        """Those that stand as the glossary has them. Any other form is the model's own."""
        placement, spans = nbest.placements[row], dict(zip(part.places, part.spans, strict=True))
        for anchor in placement.anchors if placement else ():
            span = spans.get(anchor.source)
            is_open = span and span.forms and span.target not in part.prefix
            if span and is_open and placement.text[slice(*anchor.target)] == span.target:
                yield _Term(
                    row,
                    anchor.target,
                    (span.target, *span.forms),
                    self._own_forms(span),
                    not span.is_by_lemma,
                )

    def _own(self, word: str) -> str | None:
        return self.translations.of(word, only_content=False)

    def _own_forms(self, span: Span) -> tuple[str, ...]:
        source, target = self.sides
        word = span.source.split(" ")[-1]
        word = word.capitalize() if word.isupper() else word
        own = self._own(source.lemma(word)) or self._own(word)
        forms = target.forms(target.lemma(own)) if own else ()
        return (target.lemma(own), *forms) if forms else ()

    def _scores(self, pairs: Pairs) -> list[float]:
        """Where a sentence is too long for a model, all its forms score the same."""
        totals = np.zeros(len(pairs.owners))
        for scorer in self.scorers.values() if len(totals) else ():
            rows = np.flatnonzero(scorer.fits(pairs))
            totals[rows] += list(map(sum, scorer.in_batches(pairs.take(rows), self.backend)))
        return (totals / len(self.scorers)).tolist()
