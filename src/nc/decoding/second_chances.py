"""More candidates for the parts whose best translation the channel model can't account for."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from nc.backends import Backend
from nc.decoding.options import DecodingOptions
from nc.decoding.protected import Protector, Reading
from nc.decoding.searcher import Searcher
from nc.protection.layout import Part, Placement, Slot
from nc.protection.restoring import restored
from nc.protection.retries import Retry, word_key
from nc.scoring.scorer import Scorer
from nc.selection.explain import word_log_probs
from nc.selection.nbest import NBest
from nc.selection.weights import PLAIN, Weights
from nc.text.sentences import Pairs, Sentences

BEAMS = 2
LOST_BELOW = -5.0  # the channel's log-probability of a word's least likely token


class SecondChances:
    def __init__(
        self,
        protector: Protector,
        scorers: Mapping[str, Scorer],
        weights: Weights,
        backend: Backend,
    ) -> None:
        self.protector, self.scorers, self.weights, self.backend = (
            protector,
            scorers,
            weights,
            backend,
        )
        quick = DecodingOptions(mode="direct", beam=BEAMS)
        self.searcher = Searcher({"direct": scorers["direct"]}, PLAIN, quick, backend)

    def added_to(self, nbest: NBest, readings: Sequence[Reading]) -> NBest:
        """They are scored against the same source as the others, so the weights decide."""
        retries = [
            (owner, retry)
            for owner, lost in self._lost_words(nbest)
            if not readings[owner].part.prefix
            for retry in self.protector.retries.of(readings[owner].part, lost)
        ]
        texts = self._translated([retry for _, retry in retries])
        found: dict[tuple[int, str], Placement] = {}
        for (owner, retry), text in zip(retries, texts, strict=True):
            if not (placement := self.protector.placed(readings[owner], text)).fault:
                found.setdefault((owner, text), placement._replace(retry=retry.way))
        return (
            NBest.concatenate([nbest, self._scored(nbest.pairs.sources, found)]) if found else nbest
        )

    def _lost_words(self, nbest: NBest) -> Iterator[tuple[int, dict[str, float]]]:
        best = nbest.best(self.weights)
        pairs = best.pairs.take(np.flatnonzero(best.features["channel"] < LOST_BELOW))
        scored = word_log_probs(self.scorers["channel"], pairs, self.backend, LOST_BELOW)
        for row, (owner, words) in enumerate(zip(pairs.owners.tolist(), scored, strict=True)):
            copied = set(map(word_key, pairs.targets[row].split())) - {""} if words else set()
            if lost := {key: p for word, p in words if (key := word_key(word)) not in copied}:
                yield owner, lost

    def _translated(self, retries: Sequence[Retry]) -> Iterator[str]:
        slots = (piece for retry in retries for piece in retry.pieces if isinstance(piece, Slot))
        rows: dict[Part, int] = {}
        for slot in slots:
            rows.setdefault(slot.part, len(rows))
        best = self.protector.search(list(rows), self.searcher)[0].best(PLAIN)

        def text_of(slot: Slot) -> str:
            row = rows[slot.part]
            placement = best.placements[row] or Placement(best.pairs.targets[row])
            text = restored(slot, placement, self.protector.model)
            return self.protector.continued(text, slot.part) if slot.is_continuation else text

        for retry in retries:
            yield "".join(one if isinstance(one, str) else text_of(one) for one in retry.pieces)

    def _scored(self, sources: Sentences, found: Mapping[tuple[int, str], Placement]) -> NBest:
        owners, texts = zip(*found, strict=True)
        pairs = Pairs(sources, Sentences(texts), np.array(owners))
        placements = np.fromiter(found.values(), object, len(found))
        lengths = self.scorers["direct"].lengths(pairs)
        listed = NBest(pairs, {}, 0 * pairs.owners, *lengths, lengths[1] == 1, placements)
        return listed.rescored_in_batches(self.scorers, self.backend)
