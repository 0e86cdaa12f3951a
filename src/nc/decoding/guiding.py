"""Searching with a memory's near matches: they guide the search, and join what it finds."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

import numpy as np

from nc import limits
from nc.backends import Backend
from nc.decoding.options import DecodingOptions
from nc.decoding.searcher import Searcher
from nc.decoding.vouching import MEMORY, MemoryScorer
from nc.memory.hints import Hints
from nc.memory.lexicon import words_of
from nc.scoring.scorer import Scorer
from nc.search.constraints import LexicalConstraint
from nc.search.guide import Hint
from nc.selection.nbest import NBest
from nc.selection.weights import PLAIN
from nc.text.sentences import Pairs, Sentences
from nc.text.vocabulary import EOS, UNK

_SUPPORTED = 0.3  # the least for a word to be hinted at
_JOINING = 3  # matches
_BEAMS = 6
# The probability that a hint gains: anywhere, after its neighbour, and inside a word.
_ANYWHERE, _IN_TURN, _IN_A_WORD = 0.02, 1.5, 4.0
_AFTER_A_GAP, _AT_THE_END = 0.3, 0.05  # shares of the second
_MOST_HINTS = 400


class GuidedSearcher:
    """It adds to what the usual searcher finds, for the sources that have a near match."""

    def __init__(
        self,
        usual: Searcher,
        memory: MemoryScorer,
        scorers: Mapping[str, Scorer],
        options: DecodingOptions,
        backend: Backend,
    ) -> None:
        self._usual, self._memory, self._scorers, self._backend = usual, memory, scorers, backend
        size = max(options.beam or _BEAMS, options.nbest or 1)
        size = options.hypotheses if options.mode == "rerank" else size
        listing = DecodingOptions(mode="rerank", beam=size, list_size=size)
        self._guided = Searcher({"direct": scorers["direct"]}, PLAIN, listing, backend)
        self._pieces = lru_cache(1 << 16)(self._pieces_of_words)

    def search(
        self,
        sources: Sentences,
        constraints: Sequence[LexicalConstraint | None],
        draws: Sequence[int],
    ) -> NBest:
        hints = list(map(self._memory.hints, sources.texts()))
        lists = [self._usual.search(sources, constraints, draws)]
        if len(near := np.flatnonzero(list(map(bool, hints)))):
            guides = [list(self._guide(hints[row]))[:_MOST_HINTS] for row in near]
            own = [constraints[row] for row in near.tolist()]
            found = self._guided.search(sources.take(near), own, guides=guides).of(sources, near)
            free = {row: hints[row] for row in near.tolist() if not constraints[row]}
            found = NBest.concatenate([found, self._joining(sources, free)])
            lists.append(found.rescored_in_batches(self._scorers, self._backend))
        return NBest.concatenate(lists).rescored_in_batches({MEMORY: self._memory}, self._backend)

    def _joining(self, sources: Sentences, hints: Mapping[int, Hints]) -> NBest:
        """The best matches, as they are and patched."""
        found = dict.fromkeys(
            (row, text)
            for row, own in hints.items()
            for match in own.matches[:_JOINING]
            for text in (match.text, own.patched(match))
            if text and self._usual.vocabulary.is_within(text, limits.PART_TOKENS)
        )
        owners = np.array([row for row, _ in found], int)
        pairs = Pairs(sources, Sentences([text for _, text in found]), owners)
        return NBest.unscored(pairs, self._scorers["direct"], {"direct": np.zeros(len(found))})

    def _guide(self, hints: Hints) -> Iterator[Hint]:
        for word, link in hints.other_words():
            for spelling in (word, word.capitalize()):
                yield from _hints_of(self._pieces(spelling)[0], _ANYWHERE * link, 0, link)
        for one in hints.matches:
            weight, turn, opens = hints.relevance * one.similarity**2, 1.0, True
            pieces = (ids for chunk in one.text.split() for ids in self._pieces(chunk))
            for ids, support in zip(pieces, one.supports, strict=False):
                if support < _SUPPORTED:
                    turn = _AFTER_A_GAP  # the model has to say something else here
                    continue
                own = weight * support
                yield from _hints_of(ids, _ANYWHERE * own, _IN_TURN * own * turn, own, opens)
                turn, opens = 1.0, False
            yield Hint(EOS, 0, _IN_TURN * weight * turn * _AT_THE_END)

    def _pieces_of_words(self, chunk: str) -> list[list[int]]:
        """The tokens of each word and sign in a stretch without spaces."""
        vocabulary, words = self._usual.vocabulary, words_of(chunk)
        starts = ["".join(words[: count + 1]) for count in range(len(words))]
        *shorter, whole = (
            ids[len(vocabulary.opening) : -1] for ids in vocabulary.encode(starts or [""])
        )
        ends = [0, *map(len, shorter), len(whole)]
        return [whole[ends[i] : ends[i + 1]] for i in range(len(words))]


def _hints_of(
    ids: Sequence[int], anywhere: float, in_turn: float, sureness: float, opens: bool = False
) -> Iterator[Hint]:
    if ids and UNK not in ids:
        yield Hint(ids[0], anywhere, in_turn, opens)
        yield from (Hint(token, 0, _IN_A_WORD * sureness) for token in ids[1:])
