"""Giving a part's translation the tags, capitals and punctuation that its source had."""

import html
from collections.abc import Callable, Sequence

import numpy as np
import regex

from nc.text.copying import Places
from nc.text.glossary import UNSPACED
from nc.text.layout import Enclosure, Slot

# How well each source word (rows) goes with each target word, from 0 to 1.
Similarity = Callable[[Sequence[str], Sequence[str]], np.ndarray]

_CHANCE = 0.01  # the similarity of any two words, so that the diagonal decides if nothing else does
_DIAGONAL = 4.0
_FULL_STOP = regex.compile(r"(?r)[.!?。]+$")
_WORD = regex.compile(rf"[\w--[{UNSPACED}]]+(?:['’][\w--[{UNSPACED}]]+)*|\X(?<!\s)", regex.V1)


def restored(slot: Slot, text: str, places: Places, has_tags: bool, similarity: Similarity) -> str:
    """`places` are those of the part's spans in `text`, which stay as they are."""
    spans = list(zip(slot.part.spans, places, strict=True))
    ends_with_span = any(end == len(text) for _, end in places)
    if slot.ending is not None and not ends_with_span:
        text = _FULL_STOP.sub(slot.ending, text)
    starts_with_term = any(span.kind == "term" and start == 0 for span, (start, _) in spans)
    if starts_with_term and slot.part.source[0].isupper() and not slot.is_continuation:
        text = text[0].upper()[0] + text[1:]
    if not (slot.enclosures or slot.is_shouted or has_tags):
        return text
    words = _Words(text, places)
    fixed = {words.starts.index(start) for span, (start, _) in spans if span.kind != "term"}
    writer = _Writer(words, fixed, has_tags)
    writer.shouted.update(range(len(words.texts)) if slot.is_shouted else ())
    if slot.enclosures:
        source = _Words(slot.part.source, slot.part.places)
        links = similarity(source.texts, words.texts) + _CHANCE
        for (start, _), (place, _) in zip(source.places, places, strict=True):
            links[source.starts.index(start)] = links[:, words.starts.index(place)] = _CHANCE / 10
            links[source.starts.index(start), words.starts.index(place)] = 1
        rows, columns = (np.linspace(0, 1, size) for size in links.shape)
        is_word = [
            np.array([one[0].isalnum() for one in side.texts], bool) for side in (source, words)
        ]
        links[is_word[0][:, None] != is_word[1]] /= 10  # a word seldom becomes punctuation
        links *= np.exp(-_DIAGONAL * np.abs(rows[:, None] - columns))
        _Projection(source, links, writer).place(
            slot.enclosures, range(len(source.texts)), range(len(words.texts))
        )
    return writer.text()


class _Words:
    """Text cut into words, of which each span is one."""

    def __init__(self, text: str, places: Places) -> None:
        self.text, self.places = text, places
        blanked = text
        for start, end in places:
            blanked = blanked[:start] + " " * (end - start) + blanked[end:]
        found = sorted([*places, *(word.span() for word in _WORD.finditer(blanked))])
        self.starts, self.ends = [start for start, _ in found], [end for _, end in found]
        self.texts = [text[start:end] for start, end in found]


class _Writer:
    def __init__(self, words: _Words, fixed: set[int], escapes: bool) -> None:
        self._words, self._fixed, self._escapes = words, fixed, escapes
        self.shouted: set[int] = set()
        # For each gap between words: what clings to the word before it, and to the one after.
        self._gaps = [["", ""] for _ in range(len(words.texts) + 1)]

    def insert(self, gap: int, text: str, clings_to_next: bool) -> None:
        """Calls have to come in reading order."""
        self._gaps[gap][clings_to_next or bool(self._gaps[gap][1])] += text

    def text(self) -> str:
        words, pieces, position = self._words, [], 0
        for i, (start, word) in enumerate(zip(words.starts, words.texts, strict=True)):
            if i not in self._fixed:
                word = word.upper() if i in self.shouted else word
                word = html.escape(word, quote=False) if self._escapes else word
            pieces += [self._gaps[i][0], words.text[position:start], self._gaps[i][1], word]
            position = words.ends[i]
        return "".join([*pieces, *self._gaps[-1]])


class _Projection:
    """Places enclosures so that they nest as they did, which keeps tags well-formed."""

    def __init__(self, source: _Words, links: np.ndarray, writer: _Writer) -> None:
        self._source, self._writer = source, writer
        self._origins = links / links.sum(0)  # of each target word
        self._links = links

    def place(self, siblings: Sequence[Enclosure], sources: range, targets: range) -> None:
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
            follows_space = self._source.text[one.start - 1 : one.start] == " "
            space = " " * (one.partner == "none" and follows_space and stretch.start > 0)
            self._writer.insert(stretch.start, space + one.opening, bool(stretch))
            self._writer.shouted.update(stretch if one.is_shouted else ())
            self.place(one.inner, insides[i], stretch)
            self._writer.insert(stretch.stop, one.closing, False)

    def _inside(self, one: Enclosure) -> range:
        first = int(np.searchsorted(self._source.ends, one.start, "right"))
        last = int(np.searchsorted(self._source.starts, one.end)) if one.end > one.start else first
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
