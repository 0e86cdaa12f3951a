"""Explaining each chosen translation beside plain beam search's, in the user's own words."""

from collections.abc import Iterator
from typing import cast

from nc.backends import Backend
from nc.decoding.protected import ProtectedLine
from nc.protection.retries import has_other_items, word_key
from nc.protection.spelling import WORD
from nc.scoring.scorer import Scorer
from nc.selection.choice import Lists, text_of
from nc.selection.confidence import is_doubtful
from nc.selection.explain import UNACCOUNTED_BELOW, Explanation, WordScores, word_log_probs
from nc.selection.nbest import NBest
from nc.selection.weights import Weights


def explanations(
    chosen: Lists, rivals: NBest, weights: Weights, channel: Scorer | None, backend: Backend
) -> list[Explanation]:
    """Row i of both lists is for part i."""
    pairs = chosen.nbest.pairs
    words = (
        word_log_probs(channel, pairs, backend, UNACCOUNTED_BELOW)
        if channel
        else [[]] * len(pairs.owners)
    )
    shares = [one.shares(weights) for one in (chosen.nbest, rivals)]
    found, confidences = [], chosen.nbest.confidences()
    for line in cast(list[ProtectedLine], chosen.lines):
        rows = list(line.parts)
        ours, theirs = ({n: float(of[rows].sum()) for n, of in one.items()} for one in shares)
        faults = [one.fault for one in rivals.placements[rows] if one and one.fault]
        rival = text_of(line, rivals, rows)
        text, source = text_of(line, chosen.nbest, rows), _source_of(line)
        copied = _keys(text) & _keys(source)
        lacking = [
            w
            for w in WORD.findall(source)
            if w[0].isupper() and word_key(w) in copied - _keys(rival)
        ]
        if rival == text:
            reason = ""
        elif faults:
            reason = faults[0]
        elif sum(theirs.values()) < sum(ours.values()):
            reason = "it has the lower score"
        elif lacking:
            reason = f"it lacks {lacking[0]}"
        elif has_other_items(source, rival) and not has_other_items(source, text):
            reason = "it has another number of items"
        else:
            reason = "the search did not find it"
        lost = _unaccounted(line, [words[row] for row in rows])
        unaccounted = [one for one in lost if word_key(one[0]) not in copied]
        retries = [one.retry for one in chosen.nbest.placements[rows] if one and one.retry]
        doubtful = [
            line.of_slot(slot, chosen.nbest, row)
            for slot, row in zip(line.layout.slots, rows, strict=True)
            if is_doubtful(confidences[row])
        ]
        found.append(
            Explanation(ours, rival, theirs, unaccounted, reason, retries, source, doubtful)
        )
    return found


def _unaccounted(line: ProtectedLine, scored: list[WordScores]) -> Iterator[tuple[str, float]]:
    """Words as the user wrote them. A span is there for sure, and is never among them."""
    written = {word_key(word): word for word in reversed(_source_of(line).split())}
    for slot, words in zip(line.layout.slots, scored, strict=True):
        own = set(map(word_key, " ".join(slot.part.texts).split()))
        for word, log_prob in words:
            if (key := word_key(word)) and key in own & written.keys():
                yield written[key], log_prob


def _source_of(line: ProtectedLine) -> str:
    return line.layout.skeleton.source(line.layout.skeleton.text)


def _keys(text: str) -> set[str]:
    return set(map(word_key, WORD.findall(text)))
