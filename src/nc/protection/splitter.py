"""Laying a segment out as parts that a model can translate."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import regex

from nc.protection.glossary import Glossary
from nc.protection.layout import Layout, Part, Slot, TagPair
from nc.protection.notation import Notation, name_key
from nc.protection.sentences import EndsSentence, loose_brackets, sentence_ends, shortened
from nc.protection.skeleton import KEY, SPAN, SPANS, TAG, TAGS, Skeleton
from nc.protection.spelling import LETTERS, Spelling
from nc.protection.tokens import copied_tokens, unknown_runs
from nc.protection.truecasing import ALL_CAPS, truecased
from nc.protection.wording import quantity_spans
from nc.text.segment import Segment, Tag
from nc.text.splitting import UsualLength

_LIST_MARK = regex.compile(
    rf"(?:[\s{TAGS}]*+"
    r"(?:[-*+•·◦▪‣–—>]+|#{1,6}|\(?\d{1,3}[.)]|\d+(?:\.\d+)+\.|\p{L}\)|\[[ x]\])\s++)*\s*"
    r"(?:-(?=\p{Lu}\p{Ll})|\.{3}(?=\p{L}))?"  # as subtitles have them
)
_IS_SUSPECT = regex.compile(r"[^\p{L} ,.!?'’\"„“”-]|\.\p{L}|(?<!\w)-|\p{Ll}\p{Lu}|(?<!\S)\S{80}")
# A model that never saw brackets would drop what they hold at a sentence's end.
_ASIDE = regex.compile(r"(?<=\w )(\()[^()]{0,300}\p{L}[^()]{0,300}(\))(?=[.!?]?(?: \p{Lu}| *$))")
_RUN_OF_SPANS = regex.compile(
    rf"\p{{Sm}}?[{SPANS}](?:[ \-–/:+*=×]{{0,3}}[{SPANS}])*(?:[+x](?!\w))?"
)
_RUN_OF_TAGS = regex.compile(f"([{TAGS}]{{16,}})")
_PHRASE_WORDS = 4
_MOST_ITEMS = 64  # tags and spans in one part


class _Cell(NamedTuple):
    """What lies between tabs and breaks."""

    lead: str  # the break, indentation and list marks
    text: str
    ends: list[tuple[int, bool]]  # of its sentences, and whether each is sure
    trail: str


@dataclass(frozen=True)
class Splitter:
    source: Notation
    target: Notation
    spelling: Spelling
    usual: UsualLength
    most_spans: int

    def split(
        self, segments: Sequence[tuple[Segment, Glossary]], ask: EndsSentence
    ) -> list[Layout]:
        skeletons = [Skeleton(segment.pieces) for segment, _ in segments]
        cells = list(map(self._cells, skeletons, (glossary for _, glossary in segments)))
        doubts = [
            (skeleton.source(text[max(0, end - 80) : end]), skeleton.source(text[end : end + 80]))
            for skeleton, own in zip(skeletons, cells, strict=True)
            for _, text, ends, _ in own
            for end, is_sure in ends
            if not is_sure
        ]
        verdicts, layouts = iter(ask(doubts) if doubts else ()), []
        for skeleton, own, (segment, _) in zip(skeletons, cells, segments, strict=True):
            layouts.append(layout := Layout(skeleton, []))
            is_text = segment.has_context or any(_has_words(skeleton, cell.text) for cell in own)
            for lead, text, ends, trail in own:
                cuts = [end for end, is_sure in ends if is_sure or next(verdicts)]
                sentences = self._sentences(skeleton, text, cuts) if is_text and text else [text]
                layout.pieces.extend([lead, *sentences, trail])
            for slot in (
                layout.slots if segment.has_context or own[1:] or own[0].lead.strip() else ()
            ):
                if slot.ending is None and slot.part.source[-1].isalnum():
                    slot.ending = ""  # a heading, an item or a cell gets no full stop
        return layouts

    def with_spans(self, skeleton: Skeleton) -> str:
        """Its whole text, with a character for each token that is copied and each quantity."""
        coded = self._with_codes(skeleton, skeleton.text, Glossary({}, ()))
        return self._with_quantities(skeleton, coded)

    def _cells(self, skeleton: Skeleton, glossary: Glossary) -> list[_Cell]:
        text, cells = skeleton.text, []
        if "(" in text and not self.spelling.knows("("):
            places = (one.start(n) for one in _ASIDE.finditer(text) for n in (1, 2))
            text = skeleton.replaced(text, ((i, i + 1, Tag(text[i], "break")) for i in places))
        breaks = {"\t", *(key for key, tag in skeleton.tags.items() if tag.role == "break")}
        edges = [] if breaks.isdisjoint(text) else [i for i, c in enumerate(text) if c in breaks]
        for before, end in itertools.pairwise([-1, *edges, len(text)]):
            start = _LIST_MARK.match(text, before + 1, end).end()
            word = text[start - 2 : start] == ". " and LETTERS.match(text, start, end)
            if word and name_key(word[0]) in self.source.months:  # "3. Mai" is no list's item
                start = end - len(text[before + 1 : end].lstrip())
            body = text[start:end].rstrip()
            trail, body = text[start + len(body) : end], self._with_codes(skeleton, body, glossary)
            ends = (
                sentence_ends(skeleton, body, self.source, self.spelling)
                if LETTERS.search(body)
                else ()
            )
            cells.append(_Cell(text[max(0, before) : start], body, list(ends), trail))
        return cells

    def _with_codes(self, skeleton: Skeleton, text: str, glossary: Glossary) -> str:
        """With a character for each term and each token that is copied."""
        found = []
        if _IS_SUSPECT.search(text):
            text = regex.sub(self.source.conventions.unread, "", text)
            found = list(copied_tokens(text, skeleton, self.source, self.spelling))
        text = skeleton.replaced(text, glossary.with_found(text, found) if glossary else found)
        return " ".join(filter(None, text.split(" "))) if LETTERS.search(text) else text

    def _with_quantities(self, skeleton: Skeleton, text: str) -> str:
        """With a character for each quantity too, and for what the model never saw."""

        def merged(run: regex.Match) -> str:
            """Spans that follow each other, as in "3 * 4", are one. So is "~5" with its sign."""
            spans = [skeleton.spans[key] for key in SPAN.findall(run[0])]
            first, last, source = spans[0], spans[-1], skeleton.source(run[0])
            is_name_and_count = last.is_quantity and not first.is_quantity
            if (
                len(run[0]) == 1
                or is_name_and_count
                or any(s.kind in ("term", "and") for s in spans)
            ):
                return run[0]
            head, tail = run[0].rsplit(SPAN.findall(run[0])[-1])
            last = last._replace(kind="number" if first.is_quantity else "name", source=source)
            last = last._replace(
                target=head + last.target + tail, with_unit=head + last.with_unit + tail
            )
            is_legible = all(s.is_quantity for s in spans) and self.spelling.knows(source)
            return skeleton.add(last._replace(is_legible=is_legible, example=""))

        spans = quantity_spans(TAG.sub("", text), self.source, self.target, self.spelling)
        text = skeleton.replaced(text, spans, skips_tags=True)
        text = _RUN_OF_SPANS.sub(merged, text) if skeleton.spans else text
        known = len(skeleton.tags)
        text = skeleton.replaced(text, unknown_runs(text, self.spelling))
        skeleton.pair(known)
        return text

    def _sentences(self, skeleton: Skeleton, text: str, cuts: list[int]) -> Iterator[str | Slot]:
        if cuts and len(cuts) < self.usual.sentences and self._fits(text):
            cuts = []
        for start, end in itertools.pairwise([0, *cuts, len(text)]):
            cased = truecased(
                self._with_quantities(skeleton, text[start:end]), skeleton, self.spelling
            )
            pieces: list[str | Slot] = []
            latest: Slot | None = None
            for stretch in _stretches(cased.text, bool(cuts), self._fits):
                if not _has_words(skeleton, stretch):
                    pieces += filter(None, [stretch])
                    continue
                before, words, after = _trimmed(skeleton, stretch, is_continuation=bool(latest))
                slot = _slot_of(skeleton, readable := self.spelling.readable(words))
                slot.lowered = (
                    [w for w in LETTERS.findall(words) if w not in readable]
                    if readable != words
                    else ()
                )
                slot.is_all_caps, slot.has_guessed_capitals = cased.is_all_caps, cased.is_guessed
                is_phrase = len(words.split()) <= _PHRASE_WORDS and slot.part.source[-1].isalnum()
                if is_phrase and self.spelling.knows("."):
                    slot.part, slot.ending = slot.part._replace(added_stop="."), ""
                if latest:
                    slot.is_continuation, slot.starts_small = True, words[0].islower()
                    latest.ending = regex.search(r"(?r)\p{P}*$", latest.part.texts[-1])[0]
                pieces += filter(None, [before, latest := slot, after])
            if end < len(text):  # sentences are parted in the target's way
                pieces[-1] = pieces[-1].rstrip(" ") if isinstance(pieces[-1], str) else pieces[-1]
                pieces.append(" " * (self.target.language.has_spaces or not latest))
            yield from pieces

    def _fits(self, text: str) -> bool:
        keys = KEY.findall(text)
        is_few = len(keys) <= _MOST_ITEMS and len(SPAN.findall("".join(keys))) <= self.most_spans
        shown = (SPAN.sub("0", TAG.sub("", text)) if keys else text).strip()
        return not LETTERS.search(text) or (
            is_few and self.spelling.vocabulary.is_within(shown, self.usual.tokens)
        )


def _has_words(skeleton: Skeleton, text: str) -> bool:
    """Whether a model has to see it. An inflected term needs one to find its target's form."""
    if LETTERS.search(text):
        return True
    keys = SPAN.findall(text)
    return len(keys) <= _PHRASE_WORDS and any(skeleton.spans[key].is_by_lemma for key in keys)


def _stretches(sentence: str, has_others: bool, fits: Callable[[str], bool]) -> Iterator[str]:
    """The sentence, cut where it is too long and around quotes that reach into others."""
    loose = loose_brackets(sentence) if has_others else []
    for before, after in itertools.pairwise([-1, *loose, len(sentence)]):
        if before >= 0:
            yield '"' if sentence[before] in "„“”«»" else sentence[before]
        for stretch in _RUN_OF_TAGS.split(sentence[before + 1 : after]):
            yield from shortened(stretch, fits)


def _trimmed(skeleton: Skeleton, text: str, is_continuation: bool) -> tuple[str, str, str]:
    """What comes before the words, the words with the tags around them, and what comes after."""
    tags = set(TAG.findall(text))
    outside = " " + "".join(tag for tag in tags if skeleton.partners.get(tag) not in tags)
    words = text.lstrip(outside + ",;:" * is_continuation)
    start, words = len(text) - len(words), words.rstrip(outside)
    return text[:start], words, text[start + len(words) :]


def _slot_of(skeleton: Skeleton, text: str) -> Slot:
    """The text without its tags, and where they were in it."""
    if not KEY.search(text):
        return Slot(Part((" ".join(text.split()),)))
    words, length = "", 0  # `length` counts each span as long as its source
    levels: list[tuple[str, int, list[TagPair]]] = [("", 0, [])]
    for key in text:
        if not (tag := skeleton.tags.get(key)):
            if not key.isspace() or words[-1:] not in ("", " "):
                words += " " if key.isspace() else key
                length += len(skeleton.spans[key].source) if key in skeleton.spans else 1
        elif key not in skeleton.partners:
            levels[-1][2].append(TagPair(length, length, key, partner="none"))
        elif tag.role == "opening":
            levels.append((key, length, []))
        elif not levels[1:]:
            levels[0][2][:] = [TagPair(0, length, "", key, tuple(levels[0][2]), "earlier")]
        else:
            opening, start, inner = levels.pop()
            pair = TagPair(start, length, opening, key, tuple(inner), "here", tag.name == ALL_CAPS)
            levels[-1][2].append(pair)
    while levels[1:]:
        opening, start, inner = levels.pop()
        levels[-1][2].append(TagPair(start, length, opening, "", tuple(inner), "later"))
    pieces = SPAN.split(words.rstrip(" "))
    spans = tuple(skeleton.spans[key] for key in pieces[1::2])
    return Slot(Part(tuple(pieces[::2]), spans), tuple(levels[0][2]))
