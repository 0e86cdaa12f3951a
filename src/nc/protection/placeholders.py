"""Words that take the place of spans: a model translates them readily, and each is one token."""

import itertools
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import regex

from nc.models.model import Model
from nc.protection.alignment import Translations, loans
from nc.protection.checking import Checker
from nc.protection.layout import Anchor, Part, Place, Placement, blanked
from nc.protection.quantities import read_quantities
from nc.protection.skeleton import Span
from nc.protection.spelling import LETTER, LETTERS, Spelling
from nc.text.vocabulary import EOS

TAUGHT = "^~`\\@#"  # which our training shows in place of names and nouns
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
        self, model: Model, source: Spelling, checker: Checker, translations: Translations
    ) -> None:
        self._translations = translations
        self._model, self._spelling, self._checker = model, source, checker
        self._sides = checker.source, checker.target
        self._read = lru_cache(16)(read_quantities)
        # For a vocabulary without digits or names: its rarest letters or words.
        texts = (model.target.decode([token]) for token in range(len(model.target))[:1:-1])
        rarest = itertools.islice(filter(str.isalpha, texts), 10 * _MOST_SPANS)
        self._anything = self._single((text, text) for text in dict.fromkeys(rarest))
        self.taught = self._single((sign, sign) for sign in model.placeholders)
        self.capacity = min(_MOST_SPANS, len(self._anything))  # how many spans a part may have

    def choose(self, part: Part) -> list[Placeholder]:
        """One for each span, each of them different, and if possible none that the text has."""
        text, source = " ".join([*part.texts, part.prefix]).lower(), self._sides[0]
        used = {*LETTERS.findall(text), *(str(q.value) for q in read_quantities(text, source))}
        used |= set(text) & set(self._model.placeholders)
        chosen: list[Placeholder] = []
        for span, before in zip(part.spans, part.texts, strict=False):
            example = span.example or "1" * (span.target == "1")  # which takes the singular
            kind: str = "name" if span.kind == "term" and span.target[0].isupper() else span.kind
            kind = "singular" if span.example == "1" and "1" not in used else kind
            # A term that the model can read stays, so that a verb is still a verb.
            own = span.kind == "term" and self._translations.of(span.source)
            fitting = [
                *self._single([(span.source, own)] if own else []),
                *self._single([(example, example)] * (kind != "singular")),
                *self._by_kind[kind],
                *self._anything,
            ]
            free = [one for one in fitting if all(one.target != c.target for c in chosen)]
            unused = (o for o in free if used.isdisjoint({o.source.lower(), o.target.lower()}))
            one = free[0] if kind == "and" else next(unused, free[0])
            if before[-1:] in ("(", "[") and one.target in (pieces := self._model.target.pieces):
                one = one._replace(token=pieces.index(one.target))  # which has no space before it
            pattern, ending = source.conventions.inflected_ordinals
            is_inflected = (
                kind == "ordinal" and one.source.isalpha() and regex.search(pattern, before)
            )
            chosen.append(one._replace(source=one.source + ending) if is_inflected else one)
        return chosen

    def filled(self, part: Part, chosen: Sequence[Placeholder], text: str) -> Placement:
        """The translation `text` with each span in its placeholder's place."""
        rest, found = text, list[tuple[int, int, int]]()
        for i in sorted(range(len(chosen)), key=lambda i: -len(chosen[i].target)):
            word = regex.escape(chosen[i].target)
            match = regex.search(rf"(?<!\w){word}(?!\w)", rest) or regex.search(word, rest)
            # The search has demanded the token, but a detokeniser is free to rewrite it.
            start, end = match.span() if match else (len(text), len(text))
            rest, found = blanked(rest, [(start, end)]), [*found, (start, end, i)]
        source, places = part.with_words([one.source for one in chosen])
        # A program fills "%s" and "%d" in by their order, so they have to keep it.
        ordered = [i for i, span in enumerate(part.spans) if _UNNUMBERED.search(span.source)]
        written, position, anchors, in_order = "", 0, [], iter(ordered)
        stray = set(LETTERS.findall(rest.title())) - set(
            LETTERS.findall("".join(part.texts).title())
        )
        fault = "it repeats a placeholder" * any(
            o.target in stray for o in chosen if o.target in _NAMES
        )
        for start, end, own in sorted(found):
            span = part.spans[i := next(in_order) if own in ordered else own]
            fault = fault or "it changes the order of placeholders" * (i != own)
            start, end, target = self._mended(span, source, places[own][0], text, (start, end))
            before = self._with_article(text[position:start], span)
            written = _joined(_joined(written, before), target, apart=position >= start > 0)
            anchors.append(
                Anchor(part.places[i], (len(written) - len(target), len(written)), span.is_word)
            )
            position = end + (target.endswith(".") and text[end : end + 1] == ".")
        return Placement(_joined(written, text[position:]), tuple(anchors), fault)

    def _mended(
        self, span: Span, source: str, start: int, text: str, place: Place
    ) -> tuple[int, int, str]:
        """What a span replaces, and with what: also a unit that the model changed or made up."""
        if span.kind in ("number", "time"):
            ours = [q for q in self._read(source, self._sides[0]) if q.start <= start < q.end]
            theirs = [q for q in self._read(text, self._sides[1]) if q.start <= place[0] < q.end]
            if (
                ours
                and theirs
                and (span.has_unit or not self._checker.agree(ours[0], theirs[0], source, text))
            ):
                return (
                    theirs[0].start,
                    theirs[0].end,
                    span.with_unit if span.is_quantity else span.target,
                )
        return *place, span.target

    def _with_article(self, before: str, span: Span) -> str:
        """With the "a" or "an" that suits a term, and not its placeholder."""
        articles, (head, _, last) = self._sides[1].conventions.articles, before[:-1].rpartition(" ")
        if span.kind != "term" or not articles or last.lower() not in articles[:2]:
            return before
        article = articles[bool(regex.match(articles[2], span.target.lower()))]
        return f"{head} {last[0]}{article[1:]} "[not head :]

    @cached_property
    def _by_kind(self) -> dict[str, list[Placeholder]]:
        numbers, names = (self._single(zip(own, own, strict=True)) for own in (_NUMBERS, _NAMES))
        numbers.sort(key=lambda one: not self._spelling.is_word(one.source))
        spelled = [[side.words.spellings(n, True) for side in self._sides] for n in _ORDINALS]
        times = (p.lstrip("▁") for p in self._model.target.pieces if ":" in p[2:-2])
        # A model has seldom seen the digit 1, and its word all the more.
        ones = [min(side.words.spellings(1), key=len, default="1") for side in self._sides]
        ours, theirs = (side.conventions for side in self._sides)
        nouns = self._single(loans(self._model))
        return {
            "number": numbers + names + nouns,
            "singular": self._single([(ones[0], (theirs.articles or ones[1:])[0]), ("1", "1")]),
            "time": self._single((one, one) for one in times if one[-1].isdigit()) + numbers,
            "ordinal": self._single((a[0], b[0]) for a, b in spelled if a and b) + numbers,
            "and": self._single([(ours.conjunction or "&", theirs.conjunction)]) + names,
            "name": self.taught + names + nouns + numbers,
            "term": self.taught + nouns + names + numbers,
        }

    def _single(self, pairs: Iterable[tuple[str, str]]) -> list[Placeholder]:
        """Those whose target is one token, after any that only spells a space."""
        vocabulary, found = self._model.target, []
        unread = {EOS, *vocabulary.blank}
        for source, target in pairs:
            tokens = [token for token in vocabulary.encode([target])[0] if token not in unread]
            if len(tokens) == 1 and vocabulary.decode(tokens) == target != "":
                found.append(Placeholder(source, target, tokens[0]))
        return found


def _joined(before: str, after: str, apart: bool = False) -> str:
    """A span never runs into a word, which would make another code or number of it."""
    touches = _TOUCHING.fullmatch(before[-1:] + after[:1])
    return f"{before} {after}" if touches or apart else before + after
