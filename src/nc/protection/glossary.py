"""Terms that have to be translated in a given way."""

from collections.abc import Iterator, Mapping, Sequence

import regex

from nc.errors import Error
from nc.protection.inflection import Inflection
from nc.protection.skeleton import Found, Span
from nc.protection.spelling import UNSPACED
from nc.text.lines import clean

# A term's edges: those of a number, a word, or any other character.
_WORD = regex.compile(rf"\d+(?:[.,:]\d+)+|[\w--[{UNSPACED}]]+|\S", regex.V1)
_OPENERS = set('.!?:"„“«»')  # after which any word may have a capital
_SENTENCE = regex.compile(r"[^.!?\t]+")


class Glossary:
    """A lookup takes as long for any number of terms."""

    def __init__(
        self,
        terms: Mapping[str, str],
        sides: Sequence[Inflection],
        general: "Glossary | None" = None,
    ) -> None:
        """`terms` come before those of the `general` one."""
        if not isinstance(terms, Mapping):
            raise Error("`glossary=` is a file, or a dict from source terms to target terms")
        self._general, self.sides = general, sides
        self._by_lemmas: dict[tuple[str, ...], str] = {}
        self._word_counts: dict[str, set[int]] = {}  # of the terms that start with a lemma
        self._terms: dict[str, dict[str, str]] = {}  # by the source in lower case, then as it is
        self._lengths: dict[str, set[int]] = {}  # of the terms that start with a word
        for source, target in terms.items():
            if not all(isinstance(side, str) and clean(side) for side in (source, target)):
                raise Error(f"`glossary=` needs text on both sides, not {source!r}: {target!r}")
            source = clean(source)
            self._terms.setdefault(source.lower(), {})[source] = clean(target)
            first = next(_WORD.finditer(source))[0]
            self._lengths.setdefault(first.lower(), set()).add(len(source))
            if source != clean(target) and sides[0].is_base(words := _WORD.findall(source)):
                self._by_lemmas.setdefault(lemmas := sides[0].lemmas(words), clean(target))
                self._word_counts.setdefault(lemmas[0], set()).add(len(words))

    def __bool__(self) -> bool:
        return bool(self._terms or self._general)

    def with_terms(self, terms: Mapping[str, str]) -> "Glossary":
        return Glossary(terms, self.sides, self) if terms else self

    def with_found(self, text: str, copied: list[Found]) -> list[Found]:
        """`copied`, and the terms, longest first. One may take in a code, but cuts none."""
        text = text.replace("\xa0", " ").replace("\u202f", " ")
        words = list(_WORD.finditer(text))
        sentences = (one for one in _SENTENCE.finditer(text) if one[0].islower())
        in_lower_case = {place for one in sentences for place in range(*one.span())}
        inner = {place for start, end, _ in copied for place in range(start + 1, end)}
        ends, terms = {word.end() for word in words} - inner, []
        for word in words:
            start = word.start()
            for length in self._lengths_after(word[0].lower()) if start not in inner else ():
                source = text[start : start + length]
                if start + length in ends and (
                    target := self._translation(source, start in in_lower_case)
                ):
                    terms.append((start, start + length, self._span(source, target)))
        for start, end, target in self._inflected(words):
            if start not in inner and end in ends:
                span = self._span(text[start:end], target)._replace(is_by_lemma=True)
                terms.append((start, end, span))
        found, taken = [], set[int]()
        for one in [*sorted(terms, key=lambda term: term[0] - term[1]), *copied]:
            if taken.isdisjoint(range(*one[:2])):
                taken.update(range(*one[:2]))
                found.append(one)
        return sorted(found, key=lambda one: one[0])

    def _span(self, source: str, target: str) -> Span:
        """A name stays as it is: one that both languages have, or one like "iPhone"."""
        span = Span("term", source, target, True)
        is_name = source == target or not span.is_word
        return span if is_name else span._replace(forms=self.sides[1].forms(target))

    def _inflected(self, words: Sequence[regex.Match]) -> Iterator[tuple[int, int, str]]:
        """The places of terms in any form, with their targets."""
        for place, word in enumerate(words if self._by_lemmas else ()):
            lemma = self.sides[0].lemma
            opens = not place or words[place - 1][0] in _OPENERS
            cases = word[0], word[0].lower(), word[0].capitalize()
            for first in dict.fromkeys(map(lemma, cases[: 3 if word[0].isupper() else 1 + opens])):
                for count in self._word_counts.get(first, ()):
                    others = words[place + 1 : place + count]
                    if target := self._by_lemmas.get((first, *(lemma(one[0]) for one in others))):
                        yield word.start(), words[place + len(others)].end(), target
        if self._general:
            yield from self._general._inflected(words)

    def _lengths_after(self, word: str) -> set[int]:
        own = self._lengths.get(word, set())
        return own | self._general._lengths_after(word) if self._general else own

    def _translation(self, written: str, ignores_case: bool) -> str | None:
        """Text may add capitals to a term, as at a sentence's start, but not take them away."""
        entries = self._terms.get(written.lower(), {})
        fitting = (
            target
            for source, target in entries.items()
            if ignores_case or written in (source[0].upper() + source[1:], source.upper())
        )
        general = self._general and self._general._translation(written, ignores_case)
        return entries.get(written) or next(fitting, general or None)


def reversed_terms(terms: Mapping[str, str]) -> dict[str, str]:
    """For the other direction. Of the sources that share a target, the first counts."""
    return {target: source for source, target in reversed(list(terms.items()))}
