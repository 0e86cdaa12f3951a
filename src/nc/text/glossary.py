"""Terms that have to be translated in a given way."""

from collections.abc import Iterator, Mapping

import regex

from nc.errors import Error
from nc.text.languages import UNSPACED_SCRIPTS
from nc.text.lines import clean

UNSPACED = "".join(rf"\p{{scx={script}}}" for script in UNSPACED_SCRIPTS)
# A word, or one character of a script that has no spaces, or one of anything else.
WORD = regex.compile(rf"[\w--[{UNSPACED}]]+|\S", regex.V1)
_SENTENCE = regex.compile(r"[^.!?\t]+")


class Glossary:
    """A lookup takes as long for any number of terms."""

    def __init__(self, terms: Mapping[str, str], general: "Glossary | None" = None) -> None:
        """`terms` come before those of the `general` one."""
        if not isinstance(terms, Mapping):
            raise Error("`glossary=` is a dict from source terms to target terms")
        self._general = general
        self._terms: dict[str, dict[str, str]] = {}  # by the source in lower case, then as it is
        self._lengths: dict[str, set[int]] = {}  # of the terms that start with a word
        for source, target in terms.items():
            if not all(isinstance(side, str) and clean(side) for side in (source, target)):
                raise Error(f"`glossary=` needs text on both sides, not {source!r}: {target!r}")
            source = clean(source)
            self._terms.setdefault(source.lower(), {})[source] = clean(target)
            first = next(WORD.finditer(source))[0]
            self._lengths.setdefault(first.lower(), set()).add(len(source))

    def __bool__(self) -> bool:
        return bool(self._terms or self._general)

    def with_terms(self, terms: Mapping[str, str]) -> "Glossary":
        return Glossary(terms, self) if terms else self

    def find(self, text: str, inner: set[int]) -> Iterator[tuple[int, int, str]]:
        """The start, end and translation of terms, longest first. None has an edge in `inner`."""
        text = text.replace("\xa0", " ").replace("\u202f", " ")
        words = list(WORD.finditer(text))
        sentences = (one for one in _SENTENCE.finditer(text) if one[0].islower())
        in_lower_case = {place for one in sentences for place in range(*one.span())}
        ends = {word.end() for word in words} - inner
        found = []
        for word in words:
            start = word.start()
            for length in self._lengths_after(word[0].lower()) if start not in inner else ():
                target = self._translation(text[start : start + length], start in in_lower_case)
                if target and start + length in ends:
                    found.append((start, start + length, target))
        taken: set[int] = set()
        for start, end, target in sorted(found, key=lambda term: term[0] - term[1]):
            if taken.isdisjoint(range(start, end)):
                taken.update(range(start, end))
                yield start, end, target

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
