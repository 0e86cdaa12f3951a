"""Other ways to go about a part, for when its translation has lost some of its words."""

import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import NamedTuple

import regex

from nc.protection.alignment import Translations
from nc.protection.layout import Part, Place, Slot
from nc.protection.skeleton import Span
from nc.protection.spelling import LETTER, LETTERS, Spelling
from nc.text.languages import likely_languages

_GAP = "\0"  # in place of a span
_QUOTES = '"„“”«»「」'
_JOINT = regex.compile(rf"((?:\s*+(?:[,;:/>|()，、；：（）{_QUOTES}]|(?<=\s)[-–—](?=\s)))++\s*+)")
_PLAIN_QUOTES = dict.fromkeys(map(ord, _QUOTES), '"')
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*(?:[-'’][\p{L}\p{M}]+)*")
_ALIKE, _NEARLY_THE_SAME = 0.5, 0.75  # of the letters of a name and of a garbled copy
_FOREIGN = 0.7  # the target vocabulary's pieces for each of the source one's, at most
_COMMA = regex.compile(r"[,،](?!\d)|[，、]")
_SEPARATORS = regex.compile(r"(?<= )[>|/](?= )")
_LIST = regex.compile(r"(?:[,،] [^\s,،]++){2}[,،] ")  # two items in a row are single words
_WORDS_AN_ITEM = 3
_RAMBLING = 1.5  # times the length of both the source and its best translation
_MOST_DEMANDED = 2  # with more, a translation is past mending


class Retry(NamedTuple):
    way: str  # as an explanation names it
    pieces: Sequence[str | Slot]


class Loss(NamedTuple):
    """A part whose best translation so far leaves some of its words unaccounted for."""

    part: Part
    translation: str
    words: Collection[str]  # by their `word_key`
    is_doubtful: bool
    copies: Sequence[str] = ()  # what has to come out as it is

    def is_worth_trying(self, translation: str) -> bool:
        """A search that can't place what it has to may write on until its limit."""
        longest = _RAMBLING * max(len(self.translation), len(self.part.source) + len("the "))
        return translation != self.translation and len(translation) <= longest

    def faults(self, translation: str) -> int:
        """How much a translation lacks of what can be checked without a model."""
        patterns = (rf"(?V1)(?<!{LETTER}){regex.escape(one)}(?!{LETTER})" for one in self.copies)
        lacking = sum(not regex.search(pattern, translation) for pattern in patterns)
        return lacking + has_other_items(self.part.source, translation)


@dataclass(frozen=True)
class Retries:
    source: Spelling
    target: Spelling
    translations: Translations
    most_spans: int

    def copies(self, loss: Loss) -> list[str]:
        """What has to come out as it is. Models that doubt their translation get less of a say."""
        words = _words_of(loss.part)
        plain = " ".join(word[0] for word in words)
        theirs, ours = (side.count_pieces(plain) for side in (self.target, self.source))
        if loss.is_doubtful and words[1:] and theirs <= _FOREIGN * ours:
            return [_as_written(loss.part)]  # it is already in the target language
        unknown = [one for one in _WORD.findall(loss.translation) if not self.target.is_word(one)]

        def signs(name: str) -> tuple[bool, bool]:
            """The channel model may be content with a copy that has a letter or two wrong."""
            is_garbled = bool(get_close_matches(name, unknown, 1, _NEARLY_THE_SAME))
            return word_key(name) in loss.words, is_garbled

        suffice = any if loss.is_doubtful else all
        return [word[0] for word in words if self._may_be_name(word) and suffice(signs(word[0]))]

    def of(self, loss: Loss) -> Iterator[Retry]:
        part, words, copies = loss.part, _words_of(loss.part), loss.copies
        lost = [word for word in words if word_key(word[0]) in loss.words]
        is_past_mending = loss.is_doubtful and 2 * len(lost) >= len(words)
        if _as_written(part) in copies or (is_past_mending and self._is_in_target_language(part)):
            yield Retry("the text as it is", [_as_written(part) + part.added_stop])

        garbled = [word[0] for word in lost if self._may_be_name(word)]
        respelled = _respelled(loss.translation, [*garbled, *copies], {word[0] for word in words})
        if respelled != loss.translation:
            yield Retry("a name spelled as in the source", [respelled])

        names = {word.span(): Span("name", word[0], word[0]) for word in words if word[0] in copies}
        named = self._with_spans(part, names)
        if names and loss.faults(respelled):
            yield Retry("its names copied", [Slot(named)])

        pieces = list(self._split(named))
        is_cut = sum(isinstance(one, Slot) or any(map(str.isalnum, one)) for one in pieces) > 1
        if is_cut and (lost or has_other_items(part.source, loss.translation)):
            yield Retry("the text split at its punctuation", pieces)
            if _LIST.search(part.source):  # its items may be names, which keep their capitals
                kept = [p if isinstance(p, str) else replace(p, starts_small=False) for p in pieces]
                yield Retry("the list split into its items", kept)

        terms = {
            word.span(): Span("term", word[0], own)
            for word in lost
            if (own := self.translations.of(word[0])) and own not in loss.translation
        }
        if 0 < len(terms) <= _MOST_DEMANDED:
            demanded = " and ".join(f'"{span.target}"' for span in terms.values())
            yield Retry(f"{demanded} demanded", [Slot(self._with_spans(part, names | terms))])

    def _is_in_target_language(self, part: Part) -> bool:
        """For where one vocabulary serves both languages, and so can't tell."""
        if self.source.vocabulary != self.target.vocabulary:
            return False
        sides = [side.language.code for side in (self.source, self.target) if side.language]
        likeliest = (code for code, _ in likely_languages(part.source) if code in sides)
        return [next(likeliest, None)] == sides[1:]

    def _may_be_name(self, word: regex.Match) -> bool:
        """The model has hardly seen it, and its capital is not just the sentence's."""
        spelling, name = self.source, word[0]
        if not name[0].isupper() or spelling.is_word(name) or spelling.is_ordinarily_lower(name):
            return False
        is_inside = bool(LETTERS.search(word.string, 0, word.start()))
        return is_inside or spelling.count_pieces(name) <= spelling.count_pieces(name.lower())

    def _split(self, part: Part) -> Iterator[str | Slot]:
        """Each piece is given to the model as a sentence."""
        left, stop = iter(part.spans), "." * self.source.knows(".")
        for number, piece in enumerate(_JOINT.split(_GAP.join(part.texts))):
            first, *others = piece.split(_GAP)
            spans = tuple(next(left) for _ in others)
            if number % 2:
                yield unicodedata.normalize("NFKC", piece.translate(_PLAIN_QUOTES))
            elif not LETTERS.search(piece):
                yield _as_written(Part((first, *others), spans))
            else:
                opened = first[:1].upper() + first[1:] if self.source.has_capitals else first
                is_open = piece[-1].isalnum() or piece[-1] == _GAP
                own = Part((opened, *others), spans, added_stop=stop * is_open)
                opens = first[:1].isupper() and self.source.is_ordinarily_lower(first.split()[0])
                slot = Slot(own, ending="" if is_open else None, is_continuation=number > 0)
                slot.starts_small = not opens if number else first[:1].islower()
                yield slot

    def _with_spans(self, part: Part, added: Mapping[Place, Span]) -> Part:
        """With as many of these as fit. Names in a row become one."""
        text, merged = _GAP.join(part.texts), dict[Place, Span]()
        for (start, end), span in sorted(added.items()):
            before = next(reversed(merged), None)
            follows_name = before and merged[before].kind == "name"
            if before and follows_name and span.kind == "name" and text[before[1] : start] == " ":
                start, name = before[0], text[before[0] : end]
                span = merged.pop(before)._replace(source=name, target=name)
            merged[start, end] = span
        gaps = [(place, place + 1) for place, sign in enumerate(text) if sign == _GAP]
        found = [*zip(gaps, part.spans, strict=True), *merged.items()]
        found = sorted(found[: max(self.most_spans, len(gaps))])
        edges = [0, *(edge for place, _ in found for edge in place), len(text)]
        texts = tuple(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        return part._replace(texts=texts, spans=tuple(span for _, span in found))


def word_key(word: str) -> str:
    """The same for a word with and without its punctuation and capitals."""
    return "".join(LETTERS.findall(word)).casefold()


def has_other_items(source: str, translation: str) -> bool:
    """Whether a list or a menu lost or gained one. The channel may guess it, and so miss that."""
    if any(translation.count(one) != source.count(one) for one in _SEPARATORS.findall(source)):
        return True
    commas = len(_COMMA.findall(source))
    # In a longer sentence, some commas part clauses, and those needn't carry over.
    if not _LIST.search(source) or source.count(" ") > _WORDS_AN_ITEM * commas:
        return False
    added = len(_COMMA.findall(translation)) - commas
    may_have_and = " " in source.rpartition(", ")[2]  # before which English may put one more
    return not 0 <= added <= may_have_and


def _respelled(translation: str, names: Sequence[str], own: Collection[str]) -> str:
    """With each name in the place of the word that is most like it, and not the source's `own`."""
    written = _WORD.findall(translation)
    others = [word for word in written if word[0].isupper() and word not in own]
    names = [name for name in names if name not in written]
    meant = {alike: name for name in names for alike in get_close_matches(name, others, 1, _ALIKE)}
    return _WORD.sub(lambda word: meant.pop(word[0], word[0]), translation)


def _words_of(part: Part) -> list[regex.Match]:
    """Their places are in its texts, joined with a gap for each span."""
    return list(_WORD.finditer(_GAP.join(part.texts)))


def _as_written(part: Part) -> str:
    return part.with_words([span.target for span in part.spans])[0]
