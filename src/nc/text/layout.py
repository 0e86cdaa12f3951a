"""A line as parts to translate, and the text between them that stays as it is."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import regex

from nc import limits
from nc.errors import Error
from nc.text.capitals import SHOUTED, doubtful_capitals, recased, swapped
from nc.text.glossary import Glossary
from nc.text.items import Span
from nc.text.languages import Language
from nc.text.lines import clean, visible
from nc.text.numerals import Numerals
from nc.text.skeleton import ITEM, MARK, MARKS, SPAN, SPANS, Skeleton
from nc.text.spans import Recogniser
from nc.text.spelling import LETTERS, Spelling
from nc.text.splitting import (
    UsualLength,
    is_month,
    loose_brackets,
    sentence_ends,
    sentences_of,
    shortened,
)
from nc.text.vocabulary import Vocabulary

_LIST_MARK = regex.compile(
    r"(?:\s*+(?:[-*+•·◦▪‣–—>]+|#{1,6}|\(?\d{1,3}[.)]|\d+(?:\.\d+)+\.|\p{L}\)|\[[ x]\])\s++)*\s*"
)
_DAY = regex.compile(r"\s*\d\d?\. (\w+)")
_TAB_OR_MARK = regex.compile(f"[\t{MARKS}]")
_SPACES = regex.compile(r"\s{2,}|[^\S ]")
_DOTTED_SPAN = regex.compile(rf"([{SPANS}])\.(?=[{MARKS}]* [{MARKS}]*\p{{L}})")
_RUN_OF_MARKS = regex.compile(f"([{MARKS}]{{16,}})")
_RUN_OF_SPANS = regex.compile(rf"[{SPANS}](?:[ \-–/:+*=×]{{0,3}}[{SPANS}])+")
# What the models read around a doubtful full stop. On more, a small one prefers any cut to none.
_WORDS_BEFORE, _WORDS_AFTER = 3, 2
_GAP = "0"  # in place of a span. No other text of a part has a digit, since each is a span
_PHRASE_WORDS = 4
_MOST_ITEMS = 64  # marks and spans in one part
_MOST_DOUBTS = 8  # about the capitals of one part


class Part(NamedTuple):
    """What a model translates at once. Equal parts are translated once."""

    texts: tuple[str, ...]  # before, between and after the spans
    spans: tuple[Span, ...] = ()
    prefix: str = ""  # of its translation
    added_stop: str = ""  # for the model alone, which would make a sentence of a few words

    def with_words(self, words: Sequence[str]) -> str:
        """With `words` in place of the spans."""
        return "".join(itertools.chain(*zip(self.texts, [*words, ""], strict=True)))

    @property
    def source(self) -> str:
        return self.with_words([span.source for span in self.spans])

    @property
    def places(self) -> list[tuple[int, int]]:
        """Of the spans in `source`."""
        found, end = [], 0
        for text, span in zip(self.texts, self.spans, strict=False):
            found.append((end + len(text), end := end + len(text) + len(span.source)))
        return found


class Enclosure(NamedTuple):
    """Marks around a stretch of a part's source. A mark that stands alone has an empty one."""

    start: int
    end: int
    opening: str = ""
    closing: str = ""
    is_shouted: bool = False
    inner: tuple["Enclosure", ...] = ()
    # A mark may stand alone, or have its partner in an earlier or a later part.
    partner: Literal["here", "none", "earlier", "later"] = "here"

    def marks(self) -> list[str]:
        return [self.opening, *(mark for one in self.inner for mark in one.marks()), self.closing]


@dataclass
class Slot:
    """A part's place in its line."""

    part: Part
    enclosures: tuple[Enclosure, ...] = ()
    is_shouted: bool = False
    ending: str | None = None  # takes the place of a full stop, where the part is no sentence
    is_continuation: bool = False
    has_guessed_capitals: bool = False


@dataclass
class Layout:
    pieces: list[str | Slot] = field(default_factory=list)
    has_tags: bool = False

    @property
    def slots(self) -> list[Slot]:
        return [piece for piece in self.pieces if isinstance(piece, Slot)]

    def start_with(self, prefix: str, language: Language) -> None:
        """Share a translation's given beginning out among the parts, a sentence to each."""
        if not (prefix := clean(prefix)):
            return
        if not (slots := self.slots):
            raise Error(f"there is a prefix, {prefix[:60]!r}, for a line with nothing to translate")
        # What stays as it is will be put back around the parts.
        kept = [piece.strip() for piece in self.pieces if isinstance(piece, str)]
        kept += [mark for slot in slots for one in slot.enclosures for mark in one.marks()]
        for piece in filter(None, kept):
            prefix = prefix.replace(piece, "", 1)
        sentences = sentences_of(clean(prefix), language)
        for number, slot in enumerate(slots[: len(sentences)]):
            own = "".join(sentences[number:]) if slot is slots[-1] else sentences[number]
            own = own.capitalize() if slot.is_shouted else own
            slot.part = slot.part._replace(prefix=own.strip())


class Arbiter(Protocol):
    """Settles what rules can't."""

    def sentence_ends(self, doubts: Sequence[tuple[str, str]]) -> list[bool]:
        """Whether the text on the two sides of each full stop is likelier as two sentences."""

    def likelier(self, texts: Sequence[str], rivals: Sequence[Sequence[str]]) -> list[list[bool]]:
        """Whether each other spelling of each text is likelier than the text."""


class Splitter:
    def __init__(
        self, vocabulary: Vocabulary, source: Language, target: Language, usual: UsualLength
    ) -> None:
        self._vocabulary, self._source, self._target = vocabulary, source, target
        self._usual = usual
        self.spelling, self.numerals = Spelling(vocabulary), (Numerals(source), Numerals(target))
        self._recogniser = Recogniser(self.spelling, *self.numerals)

    def bare(self, line: str) -> Layout:
        """The line as it is, cut only where a model could not read it."""
        texts = shortened(clean(line), lambda text: self._is_within(text, limits.PART_TOKENS))
        slots = [Slot(Part((text.strip(),))) for text in texts if text.strip()]
        space = " " * self._target.has_spaces
        return Layout([piece for slot in slots for piece in (space, slot)][1:])

    def split(
        self,
        lines: Sequence[str],
        glossaries: Sequence[Glossary],
        most_spans: int,
        arbiter: Arbiter,
    ) -> list[Layout]:
        skeletons = [
            Skeleton(text, self._recogniser.find(text, glossary))
            for text, glossary in zip(map(visible, lines), glossaries, strict=True)
        ]
        cells = [list(self._cells(skeleton)) for skeleton in skeletons]
        doubts = [
            (skeleton.source(left), skeleton.source(right))
            for skeleton, own in zip(skeletons, cells, strict=True)
            for _, text, ends in own
            for left, right in _doubts(text, ends)
        ]
        verdicts = iter(arbiter.sentence_ends(doubts) if doubts else ())
        layouts = []
        for skeleton, own in zip(skeletons, cells, strict=True):
            layout = Layout(has_tags=any(m.text[0] == "<" for m in skeleton.marks.values()))
            for lead, text, ends in own:
                layout.pieces.append(skeleton.verbatim(lead))
                cuts = [end for end, is_sure in ends if is_sure or next(verdicts)]
                layout.pieces += self._cell(skeleton, text, cuts, most_spans)
            if len(own) > 1 or own[0][0].strip():  # a heading, an item or a cell gets no full stop
                for slot in layout.slots:
                    if slot.ending is None and slot.part.source[-1].isalnum():
                        slot.ending = ""
            layouts.append(layout)
        slots = [slot for layout in layouts for slot in layout.slots]
        self._settle_capitals([slot for slot in slots if slot.has_guessed_capitals], arbiter)
        return layouts

    def _settle_capitals(self, slots: list[Slot], arbiter: Arbiter) -> None:
        """Each word that could have either case is tried in the other one."""
        texts = list(dict.fromkeys(_GAP.join(slot.part.texts) for slot in slots))
        places = [list(doubtful_capitals(text, self.spelling))[:_MOST_DOUBTS] for text in texts]
        rivals = [
            [swapped(text, [i]) for i in own] for text, own in zip(texts, places, strict=True)
        ]
        if not any(rivals):
            return
        settled = {
            text: tuple(swapped(text, list(itertools.compress(own, wins))).split(_GAP))
            for text, own, wins in zip(texts, places, arbiter.likelier(texts, rivals), strict=True)
        }
        for slot in slots:
            slot.part = slot.part._replace(texts=settled[_GAP.join(slot.part.texts)])

    def _cells(self, skeleton: Skeleton) -> Iterator[tuple[str, str, list[tuple[int, bool]]]]:
        """Between tabs and block tags: what leads up to the text, the text, and its sentences."""
        start, text = 0, skeleton.text.rstrip(" ") if skeleton.text.strip() else ""
        for match in [*_TAB_OR_MARK.finditer(text), None]:
            if match and match[0] != "\t" and skeleton.marks[match[0]].role != "block":
                continue
            end = match.start() if match else len(text)
            cell = text[start:end]
            indent = start + self._list_mark(skeleton, cell)
            words = text[indent:end]
            has_words = LETTERS.search(words)
            body = _SPACES.sub(" ", words) if has_words else words
            has_ordinals = self.numerals[0].has_dotted_ordinals
            ends = sentence_ends(skeleton, body, self._source, self.spelling, has_ordinals)
            yield text[max(0, start - 1) : indent], body, list(ends) if has_words else []
            start = end + 1

    def _list_mark(self, skeleton: Skeleton, cell: str) -> int:
        """How much of the cell is indentation and list marks."""
        if cell[:2].isalpha():
            return 0
        head = cell[:40]
        length = _LIST_MARK.match(skeleton.verbatim(head)).end()
        day = _DAY.match(skeleton.verbatim(head))
        if day and self.numerals[0].has_dotted_ordinals and is_month(day[1], self._source):
            length = 0
        widths = itertools.accumulate(len(skeleton.verbatim(character)) for character in head)
        marked = sum(width <= length for width in widths) if length else 0
        return len(cell) - len(cell[marked:].lstrip())

    def _cell(
        self, skeleton: Skeleton, text: str, cuts: list[int], most_spans: int
    ) -> Iterator[str | Slot]:
        def fits(piece: str) -> bool:
            if not LETTERS.search(piece):
                return True
            if not ITEM.search(piece):
                return self._is_within(piece.strip(), self._usual.tokens)
            if len(ITEM.findall(piece)) > _MOST_ITEMS:
                return False
            spans = len(SPAN.findall(self._merged(skeleton, piece)))
            shown = SPAN.sub(_GAP, MARK.sub("", piece)).strip()
            return spans <= most_spans and self._is_within(shown, self._usual.tokens)

        if cuts and len(cuts) < self._usual.sentences and fits(text):
            cuts = []
        for start, end in itertools.pairwise([0, *cuts, len(text)]):
            sentence = recased(text[start:end], skeleton, self.spelling)
            pieces: list[str | Slot] = []
            slots: list[Slot] = []
            for stretch in _stretches(sentence.text, bool(cuts), fits):
                if not LETTERS.search(stretch):
                    pieces.append(skeleton.verbatim(stretch))
                    continue
                before, words, after = _trimmed(skeleton, stretch, is_continuation=bool(slots))
                slot = _slot_of(
                    skeleton, self._merged(skeleton, self._with_ordinals(skeleton, words))
                )
                is_phrase = len(words.split()) <= _PHRASE_WORDS and slot.part.source[-1].isalnum()
                if is_phrase and self.spelling.knows("."):
                    slot.part, slot.ending = slot.part._replace(added_stop="."), ""
                slot.is_shouted, slot.has_guessed_capitals = (
                    sentence.is_shouted,
                    sentence.is_guessed,
                )
                if slots:
                    slot.is_continuation = True
                    slots[-1].ending = regex.search(r"(?r)\p{P}*$", slots[-1].part.texts[-1])[0]
                slots.append(slot)
                pieces += [skeleton.verbatim(before), slot, skeleton.verbatim(after)]
            pieces = [piece for piece in pieces if piece]
            if end < len(text):  # sentences are parted in the target's way
                if isinstance(pieces[-1], str):
                    pieces[-1] = pieces[-1].rstrip(" ")
                pieces.append(" " * (self._target.has_spaces or not slots))
            yield from pieces

    def _with_ordinals(self, skeleton: Skeleton, text: str) -> str:
        """A full stop that has not ended the sentence makes an ordinal of its number."""

        def joined(match: regex.Match) -> str:
            digits = skeleton.spans[match[1]].source
            if not (digits.isdecimal() and len(digits) <= 3):
                return match[0]
            return skeleton.add(self._recogniser.ordinal(f"{digits}.", int(digits)))

        if not (skeleton.spans and self.numerals[0].has_dotted_ordinals):
            return text
        return _DOTTED_SPAN.sub(joined, text)

    def _merged(self, skeleton: Skeleton, text: str) -> str:
        """Spans that follow each other, as in a telephone number, are copied as one."""

        def merged(run: regex.Match) -> str:
            spans = [skeleton.spans[key] for key in SPAN.findall(run[0])]
            if any(span.kind == "term" for span in spans):
                return run[0]
            source = skeleton.source(run[0])
            target = SPAN.sub(lambda key: skeleton.spans[key[0]].target, run[0])
            is_legible = all(span.is_legible for span in spans) and len(spans) <= 2
            return skeleton.add(Span(spans[-1].kind, source, target, is_legible))

        return _RUN_OF_SPANS.sub(merged, text) if skeleton.spans else text

    def _is_within(self, text: str, tokens: int) -> bool:
        # A token has at least a byte, and hardly ever more than 30 characters.
        if len(text.encode()) + 3 <= tokens or len(text) > 30 * tokens:
            return len(text) < tokens
        return len(self._vocabulary.encode([text])[0]) <= tokens


def _stretches(sentence: str, has_others: bool, fits: Callable[[str], bool]) -> Iterator[str]:
    """The sentence, cut where it is too long and around quotes that reach into others."""
    loose = loose_brackets(sentence) if has_others else []
    for before, after in itertools.pairwise([-1, *loose, len(sentence)]):
        if before >= 0:
            yield regex.sub("[„“”«»]", '"', sentence[before])
        for stretch in _RUN_OF_MARKS.split(sentence[before + 1 : after]):
            yield from shortened(stretch, fits)


def _trimmed(skeleton: Skeleton, text: str, is_continuation: bool) -> tuple[str, str, str]:
    """What comes before the words, the words with the marks around them, and what comes after."""
    marks = set(MARK.findall(text))
    outside = " " + "".join(mark for mark in marks if skeleton.partners.get(mark) not in marks)
    words = text.lstrip(outside + ",;:" * is_continuation)
    start, words = len(text) - len(words), words.rstrip(outside)
    return text[:start], words, text[start + len(words) :]


def _doubts(text: str, ends: list[tuple[int, bool]]) -> Iterator[tuple[str, str]]:
    edges = [0, *(end for end, _ in ends), len(text)]
    for place, (end, is_sure) in enumerate(ends):
        if not is_sure:
            left, right = text[edges[place] : end].split(), text[end : edges[place + 2]].split()
            yield " ".join(left[-_WORDS_BEFORE:])[-80:], " ".join(right[:_WORDS_AFTER])[:80]


def _slot_of(skeleton: Skeleton, text: str) -> Slot:
    """The text without its marks, and where they were in it."""
    if not ITEM.search(text):
        return Slot(Part((text,)))
    words, length = "", 0  # `length` counts each span as long as its source
    levels: list[tuple[str, int, list[Enclosure]]] = [("", 0, [])]
    for character in text:
        if not (mark := skeleton.marks.get(character)):
            if character != " " or words[-1:] not in ("", " "):
                words += character
                length += len(skeleton.source(character))
        elif character not in skeleton.partners:
            levels[-1][2].append(Enclosure(length, length, mark.text, partner="none"))
        elif mark.role == "opening":
            levels.append((mark.text, length, []))
        elif not levels[1:]:
            inner = levels[0][2]
            inner[:] = [Enclosure(0, length, "", mark.text, False, tuple(inner), "earlier")]
        else:
            opening, start, inner = levels.pop()
            is_shouted = mark.name == SHOUTED
            levels[-1][2].append(
                Enclosure(start, length, opening, mark.text, is_shouted, tuple(inner))
            )
    while levels[1:]:
        opening, start, inner = levels.pop()
        levels[-1][2].append(Enclosure(start, length, opening, "", False, tuple(inner), "later"))
    words = words.rstrip(" ")
    spans = tuple(skeleton.spans[key] for key in SPAN.findall(words))
    return Slot(Part(tuple(SPAN.split(words)), spans), tuple(levels[0][2]))
