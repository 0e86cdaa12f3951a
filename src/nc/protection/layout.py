"""A segment as parts to translate, and what stays as it is between them."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from nc.errors import Error
from nc.protection.skeleton import KEY, Skeleton, Span
from nc.text.languages import Language
from nc.text.splitting import sentences_of

Place = tuple[int, int]  # a start and an end


def blanked(text: str, places: Iterable[Place], blank: str = "_") -> str:
    for start, end in places:
        text = text[:start] + blank * (end - start) + text[end:]
    return text


class Part(NamedTuple):
    """What a model translates at once. Equal parts are translated once."""

    texts: tuple[str, ...]  # before, between and after the spans
    spans: tuple[Span, ...] = ()
    prefix: str = ""  # of its translation
    added_stop: str = ""  # for the model alone, which would make a sentence of a few words
    draw: int = 0  # how often its line has been sampled before

    def with_words(self, words: Sequence[str]) -> tuple[str, list[Place]]:
        """The text with `words` in place of the spans, and where they are."""
        pieces = list(itertools.chain(*zip(self.texts, [*words, ""], strict=True)))
        ends = list(itertools.accumulate(map(len, pieces)))
        return "".join(pieces), list(zip(ends[:-2:2], ends[1:-2:2], strict=True))

    def without(self, dropped: Collection[Span]) -> "Part":
        """With these spans as ordinary text."""
        texts = [self.texts[0]]
        for span, text in zip(self.spans, self.texts[1:], strict=True):
            texts.append(texts.pop() + span.source + text if span in dropped else text)
        kept = (span for span in self.spans if span not in dropped)
        return self._replace(texts=tuple(texts), spans=tuple(kept))

    @property
    def source(self) -> str:
        return self.with_words([s.source for s in self.spans])[0] if self.spans else self.texts[0]

    @property
    def places(self) -> list[Place]:
        return self.with_words([span.source for span in self.spans])[1]


class Anchor(NamedTuple):
    """A span's place in its part's source, and in a translation."""

    source: Place
    target: Place
    is_word: bool = False  # which takes the case of its sentence


class Placement(NamedTuple):
    """A hypothesis as text with its spans, and their places. It is carried in the n-best list."""

    text: str
    anchors: tuple[Anchor, ...] = ()
    fault: str = ""  # why it can't be used
    retry: str = ""  # the way in which a second chance found it

    def rewritten(self, words: Mapping[Place, str]) -> "Placement":
        """With other words at some of its anchors."""
        text, anchors, shift = self.text, [], 0
        for one in sorted(self.anchors, key=lambda one: one.target):
            start, end = (place + shift for place in one.target)
            word = words.get(one.target, text[start:end])
            text, shift = text[:start] + word + text[end:], shift + len(word) - (end - start)
            anchors.append(one._replace(target=(start, start + len(word))))
        return self._replace(text=text, anchors=tuple(anchors))


class TagPair(NamedTuple):
    """Inline tags around a stretch of a part's source. A lone tag has an empty one."""

    start: int
    end: int
    opening: str = ""
    closing: str = ""
    inner: tuple["TagPair", ...] = ()
    # A tag may stand alone, or have its partner in an earlier or a later part.
    partner: Literal["here", "none", "earlier", "later"] = "here"
    is_all_caps: bool = False


@dataclass
class Slot:
    """A part's place in its segment."""

    part: Part
    tags: tuple[TagPair, ...] = ()
    ending: str | None = None  # takes the place of a full stop, where the part is no sentence
    is_continuation: bool = False
    starts_small: bool = False  # as the rest of a sentence does
    is_all_caps: bool = False
    has_guessed_capitals: bool = False
    lowered: Sequence[str] = ()  # words whose capitals the model can't read, nor write if it copies


class Layout(NamedTuple):
    skeleton: Skeleton
    pieces: list[str | Slot]

    @property
    def slots(self) -> list[Slot]:
        return [piece for piece in self.pieces if isinstance(piece, Slot)]

    def start_with(self, prefix: str, language: Language) -> None:
        """Share a translation's given beginning out among the parts, a sentence to each."""
        if not (slots := self.slots):
            raise Error(f"there is a prefix, {prefix[:60]!r}, for a line with nothing to translate")
        # What stays as it is will be put back around the parts.
        kept = [KEY.sub("", piece).strip() for piece in self.pieces if isinstance(piece, str)]
        for piece in filter(None, [*(tag.code for tag in self.skeleton.tags.values()), *kept]):
            prefix = prefix.replace(piece, "", 1)
        sentences = sentences_of(" ".join(prefix.split()), language)
        for number, slot in enumerate(slots[: len(sentences)]):
            own = "".join(sentences[number : None if slot is slots[-1] else number + 1]).strip()
            slot.part = slot.part._replace(prefix=own.capitalize() if slot.is_all_caps else own)
