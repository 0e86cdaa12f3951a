"""Searching so that every span comes through: as the model likes if it can, and else by force."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import regex

from nc import limits
from nc.errors import Error
from nc.models.model import Model
from nc.search.constraints import Demand
from nc.selection.nbest import NBest
from nc.system.searcher import Searcher
from nc.text.copying import Checker, Places, with_spans
from nc.text.languages import Language
from nc.text.layout import Layout, Part, Slot, Splitter
from nc.text.restoring import restored
from nc.text.sentences import Sentences
from nc.text.splitting import UsualLength
from nc.text.stand_ins import StandIn, StandIns, with_english_articles
from nc.text.vocabulary import UNK, Vocabulary

_MOST_LEGIBLE = 3  # spans in a part that is first tried as it is
_NEAR_THE_TOP = 5  # a hypothesis that is further down has its spans right by luck
_COGNATES = 12


class Protector:
    """All that protection has to know of a direct model. It is worked out when first needed."""

    def __init__(
        self, model: Model, source: Language, target: Language, usual: UsualLength
    ) -> None:
        assert model.source
        self._model, self._source, self._target = model, model.source, model.target
        self.splitter = Splitter(model.source, source, target, usual)
        self._checker = Checker(*self.splitter.numerals)

    @cached_property
    def stand_ins(self) -> StandIns:
        return StandIns(
            self._target, self.splitter.numerals, self._cognates(), self.splitter.spelling
        )

    @cached_property
    def _is_digit(self) -> np.ndarray:
        return np.isin(np.arange(len(self._target)), self._target.digits)

    def search(
        self, parts: Sequence[Part], searcher: Searcher, protects: bool
    ) -> tuple[NBest, list[Sequence[StandIn] | None]]:
        """A list for each part, and the stand-ins in its source, if it needed the second search."""
        tried = [i for i, part in enumerate(parts) if _may_come_out_right(part)]
        demands = [
            Demand(self._prefix(parts[i].prefix)) if parts[i].prefix else None for i in tried
        ]
        first = searcher.search(
            Sentences([parts[i].source + parts[i].added_stop for i in tried]), demands
        )
        if protects:
            first = first.take(self._faithful_rows(first, [parts[i] for i in tried]))
        done = {tried[owner]: owner for owner in sorted(set(first.pairs.owners.tolist()))}
        stand_ins: list[Sequence[StandIn] | None] = [None] * len(parts)
        if len(done) == len(parts):
            return first, stand_ins

        failed = [i for i in range(len(parts)) if i not in done]
        chosen = [self.stand_ins.choose(parts[i]) for i in failed]
        texts, demands = [], []
        for i, own in zip(failed, chosen, strict=True):
            stand_ins[i] = own
            texts.append(parts[i].with_words([one.source for one in own]) + parts[i].added_stop)
            demands.append(self._demand(parts[i], own))
        second = searcher.search(Sentences(texts), demands)

        places = [*done, *failed]
        read = [first.pairs.sources.take(np.array(list(done.values()), int)), second.pairs.sources]
        sources = Sentences.concatenate(read).take(np.argsort(places))
        lists = [
            replace(
                one,
                pairs=one.pairs._replace(
                    sources=sources, owners=np.array(numbers, int)[one.pairs.owners]
                ),
            )
            for one, numbers in ((first, tried), (second, failed))
        ]
        return NBest.concatenate(lists), stand_ins

    def restore(
        self, slot: Slot, text: str, stand_ins: Sequence[StandIn] | None, has_tags: bool
    ) -> str:
        places: Places = []
        if stand_ins:
            if self.splitter.numerals[1].language.code == "en":
                text = with_english_articles(text, slot.part, stand_ins)
            text, places = with_spans(text, slot.part, [one.target for one in stand_ins])
        elif slot.part.spans:
            if (found := self._checker.places(slot.part, text)) is None:
                return text  # plain beam search's, which nothing holds to the spans
            places = found
        return restored(slot, text, places, has_tags, self._similarity)

    def _faithful_rows(self, nbest: NBest, parts: Sequence[Part]) -> np.ndarray:
        """Only hypotheses with a digit, or for a source with spans, have to become text."""
        ids, owners = nbest.pairs.targets.ids(self._target), nbest.pairs.owners
        has_digits = replace(ids, values=self._is_digit[ids.values]).sums() > 0
        has_spans = np.array([bool(part.spans) for part in parts], bool)[owners]
        is_faithful = np.ones(len(nbest), bool)
        for row in np.flatnonzero(has_digits | has_spans).tolist():
            found = self._checker.places(parts[owners[row]], nbest.pairs.targets[row])
            is_faithful[row] = found is not None
        is_usable = np.bincount(owners, is_faithful & (nbest.indices < _NEAR_THE_TOP)) > 0
        return np.flatnonzero(is_faithful & is_usable[owners])

    def _demand(self, part: Part, stand_ins: Sequence[StandIn]) -> Demand:
        prefix = part.prefix
        for span, one in zip(part.spans, stand_ins, strict=True):
            prefix = regex.sub(
                rf"(?<!\w){regex.escape(span.target)}(?!\w)", one.target, prefix, count=1
            )
        words = sorted(self._checker.unfounded_words(part))
        spelled = self._target.encode([*words, *(word.capitalize() for word in words)])
        barred = [
            *self._target.digits,
            *(ids[-2] for ids in spelled if len(ids) == 2 + bool(self._target.tag)),
        ]
        return Demand(self._prefix(prefix), [one.token for one in stand_ins], barred)

    def _prefix(self, text: str) -> list[int]:
        ids = self._target.encode([text])[0][:-1] if text else []
        if UNK in ids or len(ids) > limits.PART_TOKENS:
            raise Error(
                f"the model can't write the prefix {text[:60]!r}: it is too long or foreign"
            )
        return ids

    def _cognates(self) -> list[tuple[str, str]]:
        """Words that the lexicon translates as themselves. Such loans are mostly nouns."""
        if not (lexicon := self._model.lexicon):
            return []
        sure = (lexicon.probs[:, 0] > 0.4).nonzero()[:, 0].tolist()
        likeliest = lexicon.ids[:, 0].tolist()
        pairs = (
            (self._source.pieces[likeliest[token]], self._target.pieces[token]) for token in sure
        )
        words = ((source.lstrip("▁"), target.lstrip("▁")) for source, target in pairs)
        kept = [(s, t) for s, t in words if s.lower() == t and t.isalpha() and len(t) > 3]
        return kept[:_COGNATES]

    def _similarity(self, sources: Sequence[str], targets: Sequence[str]) -> np.ndarray:
        """By the lexicon, and by spelling."""
        found = (
            np.array(
                [
                    [float(len(s) > 0 and s[:4].lower() == t[:4].lower()) for t in targets]
                    for s in sources
                ]
            ).reshape(len(sources), len(targets))
            / 2
        )
        if lexicon := self._model.lexicon:
            pieces = [self._word_ids(self._source, word) for word in sources]
            for column, word in enumerate(targets):
                tokens = self._word_ids(self._target, word)
                ids, probs = (table[tokens].cpu().numpy() for table in (lexicon.ids, lexicon.probs))
                found[:, column] += [
                    probs[np.isin(ids, own)].sum() / max(len(tokens), 1) for own in pieces
                ]
        return found

    @staticmethod
    def _word_ids(vocabulary: Vocabulary, word: str) -> list[int]:
        return [i for i in vocabulary.encode([word[:40]])[0][:-1] if i not in vocabulary.blank]


def _may_come_out_right(part: Part) -> bool:
    return (
        all(span.is_legible for span in part.spans)
        and sum(span.kind != "term" for span in part.spans) <= _MOST_LEGIBLE
    )


class ProtectedLine(NamedTuple):
    parts: Sequence[int]
    layout: Layout
    protector: Protector
    stand_ins: Sequence[Sequence[StandIn] | None]  # for every part of every line

    def text(self, nbest: NBest, rows: Sequence[int]) -> str:
        chosen, written = zip(self.parts, rows, strict=True), []
        for piece in self.layout.pieces:
            if isinstance(piece, Slot):
                part, row = next(chosen)
                text, stand_ins = nbest.pairs.targets[row], self.stand_ins[part]
                piece = self.protector.restore(piece, text, stand_ins, self.layout.has_tags)
            written.append(piece)
        return "".join(written)
