"""A segment's way to its translation: split, search, score, select and restore."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from nc import limits
from nc.backends import Backend
from nc.decoding.arbiter import Arbiter
from nc.decoding.explaining import explanations
from nc.decoding.guiding import GuidedSearcher
from nc.decoding.inflecting import Inflector
from nc.decoding.inputs import Input, checked_inputs
from nc.decoding.options import DecodingOptions
from nc.decoding.protected import ProtectedLine, Protector, Reading
from nc.decoding.recalling import Recaller, best_match
from nc.decoding.routing import Router
from nc.decoding.searcher import Searcher, Searches
from nc.decoding.second_chances import SecondChances
from nc.decoding.vouching import MEMORY, MemoryScorer, with_memory
from nc.errors import Error
from nc.protection.glossary import Glossary
from nc.protection.layout import Layout, Part, Slot
from nc.protection.sentences import shortened
from nc.protection.skeleton import Skeleton
from nc.protection.truecasing import settle_capitals
from nc.scoring.scorer import Scorer, ScoresPairs
from nc.selection.choice import Lists, Translation
from nc.selection.explain import Explanation
from nc.selection.nbest import ABSENT, NBest
from nc.selection.weights import PLAIN, Weights
from nc.text.lines import clean
from nc.text.segment import Segment
from nc.text.sentences import Sentences

_NOTHING = Segment([])
_MANY_LINES = 200


class Engine(NamedTuple):
    """What a system lends to its decoders."""

    scorers: Mapping[str, Scorer]  # those that have a weight
    backend: Backend
    protector: Protector
    arbiter: Arbiter
    plain_weights: Weights  # of plain beam search, which explanations compare with


class Decoder:
    """Translates with settled options and weights. Several threads may call it at once."""

    def __init__(
        self,
        engine: Engine,
        weights: Weights,
        options: DecodingOptions,
        glossary: Glossary,
        read: Callable[[str], Segment],
        general: "tuple[Router, Decoder] | None" = None,
        memory: tuple[Recaller, MemoryScorer] | None = None,
    ) -> None:
        """`general` is for the lines that its router finds not to be of these models' domain."""
        self._engine, self._glossary, self._read, self._general = engine, glossary, read, general
        self.weights, self.options = weights, options
        self._searcher = Searcher(engine.scorers, self._search_weights(), options, engine.backend)
        self._recaller = memory[0] if memory else None
        self._near = near = memory[1] if memory and not options.sample else None
        self._searches: Searches = self._searcher
        self._features: dict[str, ScoresPairs] = dict(engine.scorers)
        if near:
            self._searches = GuidedSearcher(
                self._searcher, near, engine.scorers, options, engine.backend
            )
            self._features[MEMORY], self.weights = near, with_memory(weights)
        translations = engine.protector.translations
        self._inflector = Inflector(glossary.sides, translations, engine.scorers, engine.backend)
        self._second_chances = None
        if options.mode == "online" and "channel" in engine.scorers:
            self._second_chances = SecondChances(
                engine.protector, engine.scorers, self._features, engine.backend, near
            )

    def __call__(
        self, lines: Iterable[str | Segment | Input], draws: Iterable[int] | None = None
    ) -> list[Translation]:
        """One translation for each line, in order. `draws` says which sample of each is wanted."""
        inputs, backend = checked_inputs(lines), self._engine.backend
        with _uncollected() if backend.is_narrow and len(inputs) > _MANY_LINES else nullcontext():
            if self.options.sample:
                return self._translated(inputs, draws)
            return backend.side_by_side(self._translated, inputs)

    def _translated(
        self, inputs: list[Input], draws: Iterable[int] | None = None
    ) -> list[Translation]:
        if not self._general:
            return self.choose(self._searched(inputs, draws))
        router, general = self._general
        given = None if draws is None else list(draws)

        def of(rows: list[int]) -> tuple[list[Input], list[int] | None]:
            return [inputs[row] for row in rows], given and [given[row] for row in rows]

        return router.routed(
            [one.words for one in inputs],
            lambda rows: self.choose(self._searched(*of(rows))),
            lambda rows: general(*of(rows)),
        )

    def search(
        self, lines: Iterable[str | Segment | Input], draws: Iterable[int] | None = None
    ) -> Lists:
        return self._searched(checked_inputs(lines), draws)

    def _searched(self, inputs: list[Input], draws: Iterable[int] | None) -> Lists:
        protector = self._engine.protector
        segments = [
            self._read(t) if isinstance(t, str) and self.options.protect else t for t, *_ in inputs
        ]
        stored = [
            self._recaller.whole(one.text, segment) if self._recaller and not one.prefix else None
            for one, segment in zip(inputs, segments, strict=True)
        ]
        layouts = self._layouts(
            inputs, [_NOTHING if s else x for s, x in zip(stored, segments, strict=True)]
        )
        recaller = self._recaller if self.options.protect else None
        units = [recaller.sentences(one) if recaller else [] for one in layouts]
        if self.options.sample:
            given = repetitions(str(one.text) for one in inputs) if draws is None else draws
            for layout, draw in zip(layouts, given, strict=True):
                for slot in layout.slots:
                    slot.part = slot.part._replace(draw=draw)
        numbers: dict[Part, int] = {}
        protected = [
            ProtectedLine(
                [numbers.setdefault(slot.part, len(numbers)) for slot in layout.slots],
                layout,
                segment.escape if isinstance(segment, Segment) else str,
                protector,
            )
            for layout, segment in zip(layouts, segments, strict=True)
        ]
        if not self.options.protect:
            nbest, readings = (
                protector.search_freely(list(numbers), self._searches),
                list[Reading](),
            )
        else:
            nbest, readings = protector.search(list(numbers), self._searches)
        for i, line in enumerate(protected if self._recaller else ()):
            hints = (self._near.hints(nbest.pairs.sources[p]) for p in line.parts if self._near)
            used = [*units[i], *(one.matches[0].unit for one in hints if one)]
            pieces, match = stored[i] or (None, best_match(used, str(inputs[i].text)))
            protected[i] = line._replace(match=match, stored=pieces)
        if self._second_chances and readings:
            best = self._with_one_score(nbest.best(self.weights))
            nbest = self._second_chances.added_to(nbest, best, readings)
        if any(span.forms for part in numbers for span in part.spans):
            rows = nbest.rank(self.weights)[:, : None if self.options.nbest else 1]
            self._inflector.inflect(nbest, rows[rows != ABSENT].tolist(), list(numbers))
        return Lists(protected, nbest)

    def choose(self, lists: Lists) -> list[Translation]:
        lists = lists.shortlist(self.weights, self.options.nbest or 1)
        lists = replace(lists, nbest=self._with_one_score(lists.nbest))
        translations = lists.translations(self.weights, self.options.nbest)
        for translation, line in zip(
            translations, cast(list[ProtectedLine], lists.lines), strict=True
        ):
            translation.match = line.match
        if self.options.explain:
            for translation, explanation in zip(translations, self._explain(lists), strict=True):
                translation.explanation = explanation
        return translations

    def _layouts(self, inputs: Sequence[Input], segments: Sequence) -> list[Layout]:
        protector, arbiter = self._engine.protector, self._engine.arbiter
        splitter = protector.splitter
        if self.options.protect:
            glossaries = (self._glossary.with_terms(one.terms) for one in inputs)
            given = list(zip(segments, glossaries, strict=True))
            layouts = splitter.split(given, arbiter.sentence_ends)
            slots = [slot for layout in layouts for slot in layout.slots]
            self._inflector.drop_homographs(slots, arbiter.draft)
            guessed = [slot for slot in slots if slot.has_guessed_capitals]
            settle_capitals(guessed, splitter.spelling, arbiter.likelier)
        elif self._glossary or any(one.terms or isinstance(one.text, Segment) for one in inputs):
            raise Error("a glossary or a document needs the protection that was turned off")
        else:
            layouts = [self._bare(str(one)) for one in segments]
        for one, layout in zip(inputs, layouts, strict=True):
            if one.prefix and (prefix := clean(one.prefix)):
                layout.start_with(prefix, splitter.target.language)
        return layouts

    def _bare(self, line: str) -> Layout:
        """The line as it is, cut only where a model could not read it."""
        splitter = self._engine.protector.splitter
        fits = partial(splitter.spelling.vocabulary.is_within, tokens=limits.PART_TOKENS)
        slots = [Slot(Part((one.strip(),))) for one in shortened(clean(line), fits) if one.strip()]
        space = " " * splitter.target.language.has_spaces
        return Layout(Skeleton([]), [piece for slot in slots for piece in (space, slot)][1:])

    def _search_weights(self) -> Weights:
        if self.options.mode == "rerank":
            return PLAIN  # so that one list serves any weights, in tuning and in tables
        # The paper's search ranks prefixes by the very weights that it is given.
        is_exact = self.options.mode == "exact"
        given = self.options.overrides(list(self._engine.scorers)) if is_exact else {}
        return self.weights.for_search().updated(given)

    def _with_one_score(self, nbest: NBest) -> NBest:
        """The hypotheses with the features of their text.

        A search may spell a word in other pieces than the tokeniser does. Those few are scored
        again, so that a pair has one score whichever way it was found.
        """
        scorers, vocabulary = self._features, self._searcher.vocabulary
        found, written = nbest.pairs.targets, Sentences(nbest.pairs.targets.texts())
        before, after = found.ids(vocabulary), written.ids(vocabulary)
        nbest = replace(nbest, features={name: nbest.features[name] for name in scorers})
        rows = np.array([row for row in range(len(nbest)) if before[row] != after[row]], int)
        if not len(rows):
            return nbest
        nbest = replace(
            nbest,
            pairs=nbest.pairs._replace(targets=written),
            target_lengths=after.lengths(),
            features={name: values.copy() for name, values in nbest.features.items()},
            worst_tokens=nbest.worst_tokens.copy(),
        )
        respelled = nbest.take(rows).rescored_in_batches(scorers, self._engine.backend)
        for name, values in respelled.features.items():
            nbest.features[name][rows] = values
        nbest.worst_tokens[rows] = respelled.worst_tokens
        return nbest

    def _explain(self, lists: Lists) -> list[Explanation]:
        scorers, backend, protector, _, plain = self._engine
        lines = cast(list[ProtectedLine], lists.lines)
        own = list(dict.fromkeys(slot.part for line in lines for slot in line.layout.slots))
        options = DecodingOptions(mode="direct", beam=self.options.beam)
        searcher = Searcher({"direct": scorers["direct"]}, plain, options, backend)
        rivals = protector.search_freely(own, searcher).best(plain)
        rivals = protector.checked(rivals, own) if self.options.protect else rivals
        rivals = self._with_one_score(rivals.rescored_in_batches(self._features, backend))
        chosen = lists.shortlist(self.weights, 1)
        return explanations(chosen, rivals, self.weights, scorers.get("channel"), backend)


@contextmanager
def _uncollected() -> Iterator[None]:
    """Each line's records would set off searches of the whole heap, and they make no cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def repetitions(lines: Iterable[str]) -> Iterator[int]:
    """How often each line has come before, so that equal lines get different samples."""
    seen: Counter[int] = Counter()
    for key in map(hash, lines):
        yield seen[key]
        seen[key] += 1
