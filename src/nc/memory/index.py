"""Finding the texts that are equal to a given one, or like it, among millions."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from rapidfuzz import fuzz, process

from nc.text.lines import chunks

_GRAM = 4  # characters
_MOST_GRAMS = 30_000_000  # in the index, at eight bytes each
_POSTINGS = 1500  # that a lookup reads, of its rarest grams
_COMPARED = 40  # texts with the most grams in common, which are then compared in full
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_NO_LETTERS = re.compile(r"[\W_]+")


class KeyIndex:
    """The rows that have a key. It holds no key, only sixteen bytes for each row."""

    def __init__(self, texts: Sequence[str], key: Callable[[str], str]) -> None:
        self._texts, self._key = texts, key
        hashes = np.fromiter(map(hash, map(key, texts)), np.int64, len(texts))
        self._rows = hashes.argsort(stable=True)
        self._hashes = hashes[self._rows]

    def rows(self, text: str) -> Iterator[int]:
        """Those with the text's key, the latest first."""
        wanted = hash(key := self._key(text))
        first, end = (self._hashes.searchsorted(wanted, side) for side in ("left", "right"))
        rows = map(int, self._rows[first:end][::-1])
        return (row for row in rows if self._key(self._texts[row]) == key)


class NearIndex:
    """An inverted index of runs of characters, which also finds a compound's parts."""

    def __init__(self, texts: Sequence[str], plain: Callable[[str], str]) -> None:
        """`plain` gives what is compared of a text."""
        self._texts, self._plain = texts, plain
        # A large memory keeps only the grams with some hashes, and a lookup skips the others too.
        self._stride = np.uint64(1 + sum(map(len, texts)) // _MOST_GRAMS)
        entries, first = [np.zeros(0, np.uint64)], 0
        for some in chunks(map(plain, texts), 20_000):
            grams, rows = self._grams(some)
            entries.append(grams << np.uint64(32) | (rows + first).astype(np.uint64))
            first += len(some)
        self._entries = np.concatenate(entries)  # a gram in the high half, and its row in the low
        self._entries.sort()

    def nearest(self, text: str, least: float) -> list[tuple[int, float]]:
        """Rows with their `similarity`, best first, and the latest first among equals."""
        grams = np.unique(self._grams([text := self._plain(text)])[0]) << np.uint64(32)
        starts, ends = self._entries.searchsorted([grams, grams | np.uint64(0xFFFFFFFF)])
        order = (counts := ends - starts).argsort()
        order = order[counts[order] > 0]
        order = order[: max(1, int((counts[order].cumsum() <= _POSTINGS).sum()))]
        if not len(order):
            return []
        read = np.minimum(counts[order], _POSTINGS)
        places = (ends[order] - read.cumsum()).repeat(read) + np.arange(read.sum())
        rows, which = np.unique(self._entries[places].astype(np.uint32), return_inverse=True)
        votes = np.bincount(which, np.log1p(len(self._texts) / counts[order]).repeat(read))
        rows = np.sort(rows[votes.argsort(stable=True)[-_COMPARED:]])[::-1].tolist()
        texts = [self._plain(self._texts[row]) for row in rows]
        found = process.extract(
            text, texts, scorer=fuzz.ratio, limit=None, score_cutoff=100 * least
        )
        return [(rows[place], score / 100) for _, score, place in found]

    def _grams(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """A hash of 32 bits for each, and the number of its text."""
        spaced = [f" {_NO_LETTERS.sub(' ', text).strip()} " for text in texts]
        codes = np.frombuffer(("".join(spaced) + " " * _GRAM).encode("utf-32-le"), np.uint32)
        rows = np.arange(len(texts)).repeat(list(map(len, spaced)))
        hashes = np.zeros(len(rows), np.uint64)
        for place in range(_GRAM):
            hashes = (hashes + codes[place : place + len(rows)]) * _MULTIPLIER
        hashes >>= np.uint64(32)
        is_kept = hashes % self._stride == 0
        is_kept[1 - _GRAM :] = False
        is_kept[: 1 - _GRAM] &= rows[: 1 - _GRAM] == rows[_GRAM - 1 :]
        return hashes[is_kept], rows[is_kept]


def similarity(first: str, second: str) -> float:
    """The share of both texts' characters that they have in common, in order."""
    return fuzz.ratio(first, second) / 100
