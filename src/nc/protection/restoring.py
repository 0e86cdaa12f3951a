"""Giving a part's translation the tags, capitals and punctuation that its source had."""

from collections.abc import Sequence

import numpy as np
import regex

from nc.models.model import Model
from nc.protection.alignment import similarity
from nc.protection.layout import Place, Placement, Slot, TagPair, blanked
from nc.protection.spelling import LETTERS, WORD, Spelling

_CHANCE = 0.01  # the similarity of any two words, so that the diagonal decides if nothing else does
_DIAGONAL = 4.0
_FULL_STOP = regex.compile(r"(?r)[.!?。]+$")


def restored(slot: Slot, placement: Placement, model: Model) -> str:
    text, anchors = placement.text, placement.anchors
    for word in slot.lowered:
        text = regex.sub(rf"(?i)\b{word}\b", word, text)
    if slot.ending is not None and all(one.target[1] < len(text) for one in anchors):
        text = _FULL_STOP.sub(slot.ending, text)
    opens = not slot.is_continuation and slot.part.source[0].isupper()
    if opens and any(one.target[0] == 0 and one.is_word for one in anchors):
        text = text[0].upper()[0] + text[1:]
    if not (slot.tags or slot.is_all_caps):
        return text
    words = _Words(text, [one.target for one in anchors])
    projection = _Projection(_Words(slot.part.source, [one.source for one in anchors]), words)
    projection.all_caps.update(range(len(words.texts)) if slot.is_all_caps else ())
    if slot.tags:
        projection.align(placement, model)
        projection.place(slot.tags, range(len(projection.source.texts)), range(len(words.texts)))
    return projection.text({one.target[0] for one in anchors if not one.is_word})


def continued(placement: Placement, source: str, written: Spelling) -> Placement:
    """Without the capital that it has only because a model opens any text as a sentence."""
    text, first = placement.text, LETTERS.match(placement.text)
    if not first or any(one.target[0] == 0 for one in placement.anchors):
        return placement
    is_copied = first[0] in source and not written.is_word(first[0].lower())
    is_kept = is_copied or written.has_capital(first[0])
    return placement if is_kept else placement._replace(text=text[0].lower()[0] + text[1:])


class _Words:
    """Text cut into words, of which each span is one."""

    def __init__(self, text: str, places: Sequence[Place]) -> None:
        self.text, words = text, WORD.finditer(blanked(text, places, " "))
        found = sorted([*places, *(word.span() for word in words)])
        self.starts, self.ends = [start for start, _ in found], [end for _, end in found]
        self.texts = [text[start:end] for start, end in found]


class _Projection:
    """Places tag pairs so that they nest as they did, which keeps them well-formed."""

    def __init__(self, source: _Words, target: _Words) -> None:
        self.source, self._target = source, target
        self.all_caps: set[int] = set()
        # For each gap between words: what clings to the word before it, and to the one after.
        self._gaps = [["", ""] for _ in range(len(target.texts) + 1)]

    def align(self, placement: Placement, model: Model) -> None:
        source, target = self.source, self._target
        links = similarity(model, source.texts, target.texts) + _CHANCE
        for one in placement.anchors:
            row, column = source.starts.index(one.source[0]), target.starts.index(one.target[0])
            links[row] = links[:, column] = _CHANCE / 10
            links[row, column] = 1
        ours, theirs = (np.array([w[0].isalnum() for w in s.texts], bool) for s in (source, target))
        links[ours[:, None] != theirs] /= 10  # a word seldom becomes punctuation
        rows, columns = (np.linspace(0, 1, size) for size in links.shape)
        self._links = links * np.exp(-_DIAGONAL * np.abs(rows[:, None] - columns))
        self._origins = self._links / self._links.sum(0)  # of each target word

    def text(self, fixed: set[int]) -> str:
        """The words that start at `fixed` keep their case."""
        words, pieces, position = self._target, [], 0
        for i, (start, word) in enumerate(zip(words.starts, words.texts, strict=True)):
            word = word.upper() if i in self.all_caps and start not in fixed else word
            pieces += [self._gaps[i][0], words.text[position:start], self._gaps[i][1], word]
            position = words.ends[i]
        return "".join([*pieces, *self._gaps[-1]])

    def place(self, siblings: Sequence[TagPair], sources: range, targets: range) -> None:
        insides = [self._inside(one) for one in siblings]
        found: dict[int, range] = {}
        for i, one in enumerate(siblings):  # these reach the part's edge, so they come first
            gains = np.append(0, self._gains(insides[i])[targets.start : targets.stop].cumsum())
            if one.partner == "earlier":
                found[i], targets = targets[: gains.argmax()], targets[gains.argmax() :]
            elif one.partner == "later":
                targets, found[i] = targets[: gains.argmin()], targets[gains.argmin() :]
        free = np.isin(np.arange(self._links.shape[1]), targets)
        for i in sorted(set(range(len(siblings))) - set(found), key=lambda i: (not insides[i], i)):
            if insides[i] == sources and free.sum() == len(targets):
                found[i] = targets
            elif insides[i] and free.any():
                found[i] = _best_stretch(np.where(free, self._gains(insides[i]), -1e6))
            else:
                gap = self._gap_after(insides[i].start - 1, sources, targets)
                gap = next((r.stop for r in found.values() if r.start < gap < r.stop), gap)
                found[i] = range(gap, gap)
            free[found[i].start : found[i].stop] = False
        for i in sorted(found, key=lambda i: (found[i].start, found[i].stop, i)):
            one, stretch = siblings[i], found[i]
            follows_space = self.source.text[one.start - 1 : one.start] == " "
            space = " " * (one.partner == "none" and follows_space and stretch.start > 0)
            self._insert(stretch.start, space + one.opening, bool(stretch))
            self.all_caps.update(stretch if one.is_all_caps else ())
            self.place(one.inner, insides[i], stretch)
            self._insert(stretch.stop, one.closing, False)

    def _insert(self, gap: int, text: str, clings_to_next: bool) -> None:
        self._gaps[gap][clings_to_next or bool(self._gaps[gap][1])] += text

    def _inside(self, one: TagPair) -> range:
        first = int(np.searchsorted(self.source.ends, one.start, "right"))
        last = int(np.searchsorted(self.source.starts, one.end)) if one.end > one.start else first
        return range(first, max(first, last))

    def _gains(self, inside: range) -> np.ndarray:
        """For each target word, by how much it likelier comes from `inside` than not."""
        return self._origins[inside.start : inside.stop].sum(0) - 0.5

    def _gap_after(self, word: int, sources: range, targets: range) -> int:
        if word < sources.start or not targets:
            return targets.start
        return targets.start + int(self._links[word, targets.start : targets.stop].argmax()) + 1


def _best_stretch(gains: np.ndarray) -> range:
    """The words in a row, one at least, whose gains add up to the most."""
    sums = np.append(0, gains.cumsum())
    totals = sums[None, 1:] - sums[:-1, None]  # by first and last word
    totals[np.tril_indices(len(gains), -1)] = -np.inf
    first, last = np.unravel_index(totals.argmax(), totals.shape)
    return range(first, last + 1)
