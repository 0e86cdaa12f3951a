"""Laying a segment out as parts that a model can translate."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from nc import limits
from nc.errors import Error
from nc.protection.glossary import Glossary
from nc.protection.layout import Layout, Part, Slot, TagPair
from nc.protection.notation import Notation, name_key
from nc.protection.segment import Segment, Tag
from nc.protection.sentences import loose_brackets, sentence_ends, shortened
from nc.protection.skeleton import KEY, SPAN, SPANS, TAG, TAGS, Skeleton
from nc.protection.spelling import LETTERS, Spelling
from nc.protection.tokens import copied_tokens, footnote_marks, unknown_runs
from nc.protection.truecasing import ALL_CAPS, truecased
from nc.protection.wording import quantity_spans
from nc.text.lines import clean
from nc.text.splitting import UsualLength, sentences_of
from nc.text.vocabulary import Vocabulary

_LIST_MARK = regex.compile(
    rf"(?:[\s{TAGS}]*+(?:[-*+•·◦▪‣–—>]+|#{{1,6}}|\(?\d{{1,3}}[.)]|\d+(?:\.\d+)+\.|\p{{L}}\)|\[[ x]\])\s++)*\s*"
)
_IS_SUSPECT = regex.compile(r"[^\p{L} ,.!?'’\"„“”-]|\.\p{L}|-[-\s]|\s-|\p{Ll}\p{Lu}|(?<!\S)\S{80}")
# A model that never saw brackets would drop what they hold at a sentence's end.
_AFTERTHOUGHT = regex.compile(
    r"(?<=\w )(\()[^()]{0,300}\p{L}[^()]{0,300}(\))(?=[.!?]?(?: \p{Lu}| *$))"
)
_RUN_OF_SPANS = regex.compile(rf"[{SPANS}](?:[ \-–/:+*=×]{{0,3}}[{SPANS}])+")
_PHRASE_WORDS = 4
_MOST_ITEMS = 64  # tags and spans in one part

# Whether the text on the two sides of each full stop is likelier as two sentences.
EndsSentence = Callable[[Sequence[tuple[str, str]]], list[bool]]


class _Cell(NamedTuple):
    """What lies between tabs and breaks."""

    lead: str  # the break, indentation and list marks
    text: str
    ends: list[tuple[int, bool]]  # of its sentences, and whether each is sure


class Splitter:
    def __init__(
        self, vocabulary: Vocabulary, source: Notation, target: Notation, usual: UsualLength
    ):
        self._vocabulary, self._source, self._target = vocabulary, source, target
        self._usual, self.spelling = usual, Spelling(vocabulary)

    def bare(self, line: str) -> Layout:
        """The line as it is, cut only where a model could not read it."""
        texts = shortened(clean(line), lambda text: self._is_within(text, limits.PART_TOKENS))
        slots = [Slot(Part((text.strip(),))) for text in texts if text.strip()]
        space = " " * self._target.language.has_spaces
        return Layout(Skeleton([]), [piece for slot in slots for piece in (space, slot)][1:])

    def split(
        self, segments: Sequence[tuple[Segment, Glossary]], most_spans: int, ask: EndsSentence
    ) -> list[Layout]:
        layouts = [Layout(Skeleton(segment.pieces), []) for segment, _ in segments]
        cells = [
            list(self._cells(one.skeleton, glossary))
            for one, (_, glossary) in zip(layouts, segments, strict=True)
        ]
        doubts = [
            (
                layout.skeleton.source(cell.text[:end][-80:]),
                layout.skeleton.source(cell.text[end:][:80]),
            )
            for layout, own in zip(layouts, cells, strict=True)
            for cell in own
            for end, is_sure in cell.ends
            if not is_sure
        ]
        verdicts = iter(ask(doubts) if doubts else ())
        for layout, own, (segment, _) in zip(layouts, cells, segments, strict=True):
            is_text = segment.has_context or any(LETTERS.search(cell.text) for cell in own)
            for lead, text, ends in own:
                cuts = [end for end, is_sure in ends if is_sure or next(verdicts)]
                layout.pieces.append(lead)
                layout.pieces.extend(
                    self._sentences(layout.skeleton, text, cuts, most_spans) if is_text else [text]
                )
            if segment.has_context or own[2:] or own[0].lead.strip():  # a heading gets no full stop
                for slot in layout.slots:
                    if slot.ending is None and slot.part.source[-1].isalnum():
                        slot.ending = ""
        return layouts

    def start_with(self, layout: Layout, prefix: str) -> None:
        """Share a translation's given beginning out among the parts, a sentence to each."""
        if not (slots := layout.slots):
            raise Error(f"there is a prefix, {prefix[:60]!r}, for a line with nothing to translate")
        # What stays as it is will be put back around the parts.
        kept = [KEY.sub("", piece).strip() for piece in layout.pieces if isinstance(piece, str)]
        for piece in filter(None, [*(tag.code for tag in layout.skeleton.tags.values()), *kept]):
            prefix = prefix.replace(piece, "", 1)
        sentences = sentences_of(clean(prefix), self._target.language)
        for number, slot in enumerate(slots[: len(sentences)]):
            own = "".join(sentences[number:]) if slot is slots[-1] else sentences[number]
            slot.part = slot.part._replace(
                prefix=(own.capitalize() if slot.is_all_caps else own).strip()
            )

    def _cells(self, skeleton: Skeleton, glossary: Glossary) -> Iterator[_Cell]:
        text = skeleton.text
        if "(" in text and not self.spelling.knows("("):
            brackets = (one.span(n) for one in _AFTERTHOUGHT.finditer(text) for n in (1, 2))
            text = skeleton.replaced(text, ((*at, Tag(text[at[0]], "break")) for at in brackets))
        breaks = {"\t", *(key for key, tag in skeleton.tags.items() if tag.role == "break")}
        edges = (
            [i for i, c in enumerate(text) if c in breaks]
            if "\t" in text or len(breaks) > 1
            else []
        )
        for before, end in itertools.pairwise([-1, *edges, len(text)]):
            start = _LIST_MARK.match(text, before + 1, end).end()
            word = LETTERS.match(text, start, end)
            if word and name_key(word[0]) in self._source.months and text[:start].endswith(". "):
                start = end - len(text[before + 1 : end].lstrip())  # "3. Mai" is no list's item
            body = self._with_spans(skeleton, text[start:end].rstrip(), glossary)
            ends = sentence_ends(skeleton, body, self._source, self.spelling)
            yield _Cell(
                text[max(0, before) : start], body, list(ends) if LETTERS.search(body) else []
            )
            yield _Cell(text[start:end][len(text[start:end].rstrip()) :], "", [])

    def _with_spans(self, skeleton: Skeleton, text: str, glossary: Glossary) -> str:
        """With a character for each term and each token that is copied."""
        found = []
        if _IS_SUSPECT.search(text):
            text = regex.sub(self._source.conventions.unread, "", text)
            text = skeleton.replaced(text, footnote_marks(text, skeleton))
            found = list(copied_tokens(text, skeleton, self.spelling, self._source))
        text = skeleton.replaced(text, glossary.with_found(text, found) if glossary else found)
        return regex.sub(r"\s{2,}", " ", text) if LETTERS.search(text) else text

    def _sentences(
        self, skeleton: Skeleton, text: str, cuts: list[int], most_spans: int
    ) -> Iterator[str | Slot]:
        def fits(piece: str) -> bool:
            shown = SPAN.sub("0", TAG.sub("", piece)).strip()
            is_few = (
                len(SPAN.findall(piece)) <= most_spans and len(KEY.findall(piece)) <= _MOST_ITEMS
            )
            return not LETTERS.search(piece) or (
                is_few and self._is_within(shown, self._usual.tokens)
            )

        if len(cuts) < self._usual.sentences and cuts and fits(text):
            cuts = []
        for start, end in itertools.pairwise([0, *cuts, len(text)] if text else []):
            cased = truecased(
                self._with_quantities(skeleton, text[start:end]), skeleton, self.spelling
            )
            pieces: list[str | Slot] = []
            latest: Slot | None = None
            for stretch in _stretches(cased.text, bool(cuts), fits):
                if not LETTERS.search(stretch):
                    pieces.append(stretch)
                    continue
                before, words, after = _trimmed(skeleton, stretch, is_continuation=bool(latest))
                slot = _slot_of(skeleton, words)
                slot.is_all_caps, slot.has_guessed_capitals = cased.is_all_caps, cased.is_guessed
                is_phrase = len(words.split()) <= _PHRASE_WORDS and slot.part.source[-1].isalnum()
                if is_phrase and self.spelling.knows("."):
                    slot.part, slot.ending = slot.part._replace(added_stop="."), ""
                if latest:
                    slot.is_continuation = True
                    latest.ending = regex.search(r"(?r)\p{P}*$", latest.part.texts[-1])[0]
                pieces += filter(None, [before, latest := slot, after])
            if end < len(text):  # sentences are parted in the target's way
                if isinstance(pieces[-1], str):
                    pieces[-1] = pieces[-1].rstrip(" ")
                pieces.append(" " * (self._target.language.has_spaces or not latest))
            yield from pieces

    def _with_quantities(self, skeleton: Skeleton, text: str) -> str:
        """With a character for each quantity too, and for what the model never saw."""

        def merged(run: regex.Match) -> str:
            """Spans that follow each other, as in "3 * 4", are copied as one."""
            first, *_, last = spans = [skeleton.spans[key] for key in SPAN.findall(run[0])]
            is_name_and_count = last.is_quantity and not first.is_quantity
            if is_name_and_count or any(s.kind in ("term", "and") for s in spans):
                return run[0]
            head, source = run[0][:-1], skeleton.source(run[0])
            is_legible = all(span.is_quantity for span in spans) and self.spelling.knows(source)
            with_unit = last.with_unit and head + last.with_unit
            return skeleton.add(
                last._replace(
                    kind="number" if first.is_quantity else "name",
                    source=source,
                    target=head + last.target,
                    with_unit=with_unit,
                    is_legible=is_legible,
                )
            )

        spans = quantity_spans(TAG.sub("", text), self._source, self._target, self.spelling)
        text = _RUN_OF_SPANS.sub(merged, skeleton.replaced_between_tags(text, list(spans)))
        known = len(skeleton.tags)
        text = skeleton.replaced(text, unknown_runs(text, self.spelling))
        skeleton.pair(known)
        return text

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
            yield '"' if sentence[before] in "„“”«»" else sentence[before]
        for stretch in regex.split(f"([{TAGS}]{{16,}})", sentence[before + 1 : after]):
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
