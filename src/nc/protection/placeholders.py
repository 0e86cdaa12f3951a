"""Words that take the place of spans: a model translates them readily, and each is one token."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import regex

from nc.protection.checking import Checker
from nc.protection.layout import Anchor, Part, Placement
from nc.protection.quantities import read_quantities
from nc.protection.skeleton import Span
from nc.protection.spelling import LETTER, LETTERS, Spelling
from nc.text.vocabulary import EOS, Vocabulary

_NAMES = ("Tom", "John", "David", "Peter", "Anna", "Paul", "Boston", "London", "Paris", "China")
_NUMBERS = ("10", "20", "30", "3", "4", "5", "6", "2", "7", "8", "9", "100")
_ORDINALS = (3, 2, 4, 5)
_MOST_SPANS = 6  # in one part: each takes a share of the beam
_UNNUMBERED = regex.compile(r"%[-+#\d.lhz]*[a-zA-Z@](?![\w$])|\{\}")
_TOUCHING = regex.compile(rf"(?:{LETTER}|\d){{2}}", regex.V1)


class Placeholder(NamedTuple):
    source: str
    target: str
    token: int


class Placeholders:
    def __init__(
        self,
        vocabulary: Vocabulary,
        source: Spelling,
        checker: Checker,
        loans: Sequence[tuple[str, str]],
    ) -> None:
        """`vocabulary` is the target's. `loans` are words that the model keeps as they are."""
        self._vocabulary, self._source, self._checker, self._loans = (
            vocabulary,
            source,
            checker,
            loans,
        )
        # For a vocabulary without digits or names: its rarest letters or words.
        texts = (vocabulary.decode([token]) for token in range(len(vocabulary))[:1:-1][:2000])
        rarest = [text for text in dict.fromkeys(texts) if text.isalpha()][: 8 * _MOST_SPANS]
        self._anything = self._single(zip(rarest, rarest, strict=True))
        self.capacity = min(_MOST_SPANS, len(self._anything))  # how many spans a part may have

    def choose(self, part: Part) -> list[Placeholder]:
        """One for each span, each of them different, and if possible none that the text has."""
        text = " ".join([*part.texts, part.prefix]).lower()
        words = set(LETTERS.findall(text))
        values = {str(one.value) for one in read_quantities(text, self._checker.source)}
        chosen: list[Placeholder] = []
        pattern, ending = self._checker.source.conventions.inflected_ordinals
        for span, before in zip(part.spans, part.texts, strict=False):
            example = span.example or "1" * (span.target == "1")  # which takes the singular
            example = "" if example in values else example
            kind = "name" if span.kind == "term" and span.target[0].isupper() else span.kind
            kind = "number" if kind == "time" and ":" not in span.target else kind
            fitting = [
                *self._single(self._examples(example)),
                *self._by_kind[kind],
                *self._anything,
            ]
            free = [one for one in fitting if all(one.token != c.token for c in chosen)]
            unused = (
                o
                for o in free
                if not (o.source in values or {o.source.lower(), o.target.lower()} & words)
            )
            one = free[0] if kind == "and" else next(unused, free[0])
            is_inflected = (
                kind == "ordinal" and one.source.isalpha() and regex.search(pattern, before)
            )
            chosen.append(one._replace(source=one.source + ending) if is_inflected else one)
        return chosen

    def filled(self, part: Part, chosen: Sequence[Placeholder], text: str) -> Placement:
        """The translation `text` with each span in its placeholder's place."""
        rest, found = text, []
        for i in sorted(range(len(chosen)), key=lambda i: -len(chosen[i].target)):
            word = regex.escape(chosen[i].target)
            match = regex.search(rf"(?<!\w){word}(?!\w)", rest) or regex.search(word, rest)
            # The search has demanded the token, but a detokeniser is free to rewrite it.
            start, end = match.span() if match else (len(text), len(text))
            rest = rest[:start] + "\0" * (end - start) + rest[end:]
            found.append((start, end, i))
        source, places = part.with_words([one.source for one in chosen])
        written, position, anchors, fault = "", 0, [], ""
        # A program fills "%s" and "%d" in by their order, so they have to keep it.
        ordered = [i for i, span in enumerate(part.spans) if _UNNUMBERED.search(span.source)]
        remaining = iter(ordered)
        for start, end, own in sorted(found):
            i = next(remaining) if own in ordered else own
            fault = fault or "it changes the order of placeholders" * (i != own)
            span = part.spans[i]
            start, end, target = self._mended(span, source, places[own][0], text, start, end)
            before = self._with_article(text[position:start], span)
            written = _joined(_joined(written, before), target, apart=position >= start > 0)
            place = len(written) - len(target), len(written)
            anchors.append(
                Anchor(
                    part.places[i],
                    place,
                    span.kind == "term"
                    or (span.is_quantity and target.islower() and target[0].isalpha()),
                )
            )
            position = end + (target.endswith(".") and text[end : end + 1] == ".")
        return Placement(_joined(written, text[position:]), tuple(anchors), fault)

    def _examples(self, number: str) -> Iterator[tuple[str, str]]:
        """A model has seldom seen the digit 1, and its word all the more."""
        sides = [side.words.spellings(1) for side in (self._checker.source, self._checker.target)]
        if number == "1" and all(sides):
            articles = self._checker.target.conventions.articles
            yield min(sides[0], key=len), articles[0] if articles else min(sides[1], key=len)
        yield number, number

    def _mended(
        self, span: Span, source: str, place: int, text: str, start: int, end: int
    ) -> tuple[int, int, str]:
        """What a span replaces, and with what: also a unit that the model changed or made up."""
        checker = self._checker
        ours = [q for q in read_quantities(source, checker.source) if q.start <= place < q.end]
        theirs = [q for q in read_quantities(text, checker.target) if q.start <= start < q.end]
        if not (ours and theirs) or ours[0].kind == "ordinal":
            return start, end, span.target
        has_own = span.has_unit or (span.kind == "time" and not span.with_unit)
        if checker.agree(ours[0], theirs[0], source, text) and not has_own:
            return start, end, span.target
        return theirs[0].start, theirs[0].end, span.with_unit or span.target

    def _with_article(self, before: str, span: Span) -> str:
        """With the "a" or "an" that suits a term, and not its placeholder."""
        if span.kind != "term" or not (articles := self._checker.target.conventions.articles):
            return before
        article = articles[bool(regex.match(articles[2], span.target.lower()))]
        return regex.sub(
            rf"(?i)\b(?=(.))(?:{articles[0]}|{articles[1]}) $", rf"\1{article[1:]} ", before
        )

    @cached_property
    def _by_kind(self) -> dict[str, list[Placeholder]]:
        numbers, names = (self._single(zip(own, own, strict=True)) for own in (_NUMBERS, _NAMES))
        numbers.sort(key=lambda one: not self._source.is_word(one.source))
        nouns, sides = self._single(self._loans), (self._checker.source, self._checker.target)
        spelled = [[side.words.spellings(n, True) for side in sides] for n in _ORDINALS]
        ordinals = self._single((ours[0], theirs[0]) for ours, theirs in spelled if ours and theirs)
        times = [
            p.lstrip("▁") for p in self._vocabulary.pieces if ":" in p[2:-2] and p[-1].isdigit()
        ]
        return {
            "number": numbers + names + nouns,
            "time": self._single(zip(times, times, strict=True)) + numbers + names,
            "ordinal": ordinals + numbers,
            "and": self._single(
                [(sides[0].conventions.conjunction or "&", sides[1].conventions.conjunction)]
            )
            + names,
            "name": names + nouns + numbers,
            "term": nouns + names + numbers,
        }

    def _single(self, pairs: Iterable[tuple[str, str]]) -> list[Placeholder]:
        """Those whose target is one token, after any that only spells a space."""
        vocabulary, found = self._vocabulary, []
        for source, target in pairs:
            tokens = [
                t for t in vocabulary.encode([target])[0] if t != EOS and t not in vocabulary.blank
            ]
            if len(tokens) == 1 and vocabulary.decode(tokens) == target != "":
                found.append(Placeholder(source, target, tokens[0]))
        return found


def _joined(before: str, after: str, apart: bool = False) -> str:
    """A span never runs into a word, which would make another code or number of it."""
    touches = _TOUCHING.fullmatch(before[-1:] + after[:1])
    return f"{before} {after}" if touches or apart else before + after
