"""More candidates for the parts whose best translation the channel model can't account for."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from nc.backends import Backend
from nc.decoding.options import DecodingOptions
from nc.decoding.protected import Protector, Reading
from nc.decoding.searcher import Searcher
from nc.decoding.vouching import MemoryScorer
from nc.protection.layout import Part, Placement, Slot
from nc.protection.retries import Loss, Retry, has_other_items, word_key
from nc.protection.spelling import LETTERS
from nc.scoring.scorer import Scorer, ScoresPairs
from nc.selection.confidence import is_doubtful
from nc.selection.explain import word_log_probs
from nc.selection.nbest import NBest
from nc.selection.weights import PLAIN
from nc.text.sentences import Pairs, Sentences

# Chosen on validation sets, with the bundled system and with T5.
_OF_CHANCE = 0.45  # a token is suspect under this share of a random one's log-probability
_PER_LENGTH = 2.5  # by how much more, for each unit of its part's log length
_BEAMS, _BEAMS_FOR_SPANS = 2, 4  # for a retry


class SecondChances:
    def __init__(
        self,
        protector: Protector,
        scorers: Mapping[str, Scorer],
        features: Mapping[str, ScoresPairs],
        backend: Backend,
        memory: MemoryScorer | None = None,
    ) -> None:
        """`features` are what a new candidate is scored with."""
        self._memory, self._features = memory, features
        self._protector, self._scorers, self._backend = protector, scorers, backend
        quick = DecodingOptions(mode="direct", beam=_BEAMS)
        self._searcher = Searcher(
            {"direct": scorers["direct"]}, PLAIN, quick, backend, _BEAMS_FOR_SPANS
        )
        self._suspect = -_OF_CHANCE * math.log(len(protector.model.source or ()))

    def added_to(self, nbest: NBest, best: NBest, readings: Sequence[Reading]) -> NBest:
        """`nbest` with them, scored against the same sources. `best` has each one's winner."""
        losses, retries = dict(self._losses(best, readings)), self._protector.retries
        if not losses:
            return nbest
        tried = [(owner, one) for owner, loss in losses.items() for one in retries.of(loss)]
        texts = self._translated([retry for _, retry in tried])
        found: dict[tuple[int, str], Placement] = {}
        for (owner, retry), text in zip(tried, texts, strict=True):
            if not (text and losses[owner].is_worth_trying(text)):
                continue
            if not (placement := self._protector.placed(readings[owner], text)).fault:
                found.setdefault((owner, text), placement._replace(retry=retry.way))
        old, new = _least_faulty([nbest, self._listed(nbest.pairs.sources, found)], losses)
        return NBest.concatenate([old, new.rescored_in_batches(self._features, self._backend)])

    def _losses(self, best: NBest, readings: Sequence[Reading]) -> Iterator[tuple[int, Loss]]:
        # The LM has no say in this, since it dislikes any name.
        translators = replace(best, features={n: best.features[n] for n in ("direct", "channel")})
        doubts = np.array(list(map(is_doubtful, translators.confidences())), bool)
        # Where the models are confident, it takes more: some token of a long part is unlikely.
        bars = self._suspect - ~doubts * _PER_LENGTH * np.log(best.source_lengths)
        texts = best.pairs.sources.texts(), best.pairs.targets.texts()
        is_due = doubts | np.array(list(map(has_other_items, *texts)), bool)
        rows = np.flatnonzero(is_due | (best.worst_tokens < bars))
        pairs = best.pairs.take(rows)
        scored = word_log_probs(self._scorers["channel"], pairs, self._backend, self._suspect)
        for row, owner, words in zip(rows.tolist(), pairs.owners.tolist(), scored, strict=True):
            part, text = readings[owner].part, best.pairs.targets[row]
            lost = {word_key(word) for word, log_prob in words if log_prob < bars[row]}
            # The models may never have seen a word whose translation a memory has.
            hints = self._memory and self._memory.hints(pairs.sources[owner])
            known = hints.translated(text) if hints else set()
            lost -= {"", *map(word_key, [*text.split(), *known])}
            if (lost or is_due[row]) and not part.prefix:
                loss = Loss(part, text, lost, doubts[row] and not known)
                copies = self._protector.retries.copies(loss)
                unknown = [c for c in copies if not known.issuperset(LETTERS.findall(c.lower()))]
                yield owner, loss._replace(copies=unknown)

    def _translated(self, retries: Sequence[Retry]) -> Iterator[str]:
        """Nothing for one in which a piece has a fault."""
        protector, rows = self._protector, dict[Part, int]()
        for slot in (one for retry in retries for one in retry.pieces if isinstance(one, Slot)):
            rows.setdefault(slot.part, len(rows))
        best = protector.search(list(rows), self._searcher)[0].best(PLAIN)
        faulty = {
            part for part, one in zip(rows, best.placements, strict=True) if one and one.fault
        }
        for retry in retries:
            is_faulty = any(isinstance(one, Slot) and one.part in faulty for one in retry.pieces)
            yield (
                ""
                if is_faulty
                else "".join(
                    one if isinstance(one, str) else protector.restored(one, best, rows[one.part])
                    for one in retry.pieces
                )
            )

    def _listed(self, sources: Sentences, found: Mapping[tuple[int, str], Placement]) -> NBest:
        owners = np.array([owner for owner, _ in found], int)
        pairs = Pairs(sources, Sentences([text for _, text in found]), owners)
        listed = NBest.unscored(pairs, self._scorers["direct"])
        listed.placements[:] = np.fromiter(found.values(), object, len(found))
        return listed


def _least_faulty(lists: Sequence[NBest], losses: Mapping[int, Loss]) -> list[NBest]:
    """A candidate that lacks a name or an item gives way to one that has it, as with a span."""
    faults = [np.zeros(len(one)) for one in lists]
    least = np.full(len(lists[0].pairs.sources), np.inf)
    for (_, targets, owners), own in zip((one.pairs for one in lists), faults, strict=True):
        for row in np.flatnonzero(np.isin(owners, list(losses))).tolist():
            own[row] = losses[owners[row]].faults(targets[row])
        np.minimum.at(least, owners, own)
    kept = (own == least[one.pairs.owners] for one, own in zip(lists, faults, strict=True))
    return [one.take(np.flatnonzero(rows)) for one, rows in zip(lists, kept, strict=True)]
