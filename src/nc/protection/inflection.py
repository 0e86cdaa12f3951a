"""A language's words in their other forms, by simplemma's dictionaries."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

from nc.text.languages import Language

_MOST_FORMS = 12  # of a word: the shortest, since the longer ones are mostly rare


class Inflection:
    """A language without a dictionary has one form of each word."""

    def __init__(self, language: Language) -> None:
        self._code = language.code
        self.lemma = lru_cache(1 << 16)(self._lemma)

    def lemmas(self, words: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(self.lemma, words))

    def forms(self, term: str) -> tuple[str, ...]:
        """The term with one of its words inflected. One that has no base form is meant as it is."""
        words = term.split(" ")
        if not self.is_base(words):
            return ()
        return tuple(
            " ".join([*words[:place], form, *words[place + 1 :]])
            for place, lemma in enumerate(self.lemmas(words))
            for form in self._inflected.get(lemma, ())
            if form not in words and (len(lemma) > 3 or place == len(words) - 1)
        )

    def is_base(self, words: Iterable[str]) -> bool:
        """In "rotes Auto" the adjective agrees with a base form, and "Autos" is none."""
        return any(len(word) > 2 and self.lemma(word) == word for word in words)

    def _lemma(self, word: str) -> str:
        import simplemma

        return simplemma.lemmatize(word, self._code) if self._dictionary else word

    @cached_property
    def _dictionary(self) -> Mapping[str, str]:
        from simplemma.strategies import DEFAULT_DICTIONARY_FACTORY

        try:
            return DEFAULT_DICTIONARY_FACTORY.get_dictionary(self._code)
        except ValueError:
            return {}

    @cached_property
    def _inflected(self) -> dict[str, list[str]]:
        forms = defaultdict(list)
        for form, lemma in self._dictionary.items():
            if form != lemma and form.isalpha() and form[0].isupper() == lemma[0].isupper():
                forms[lemma].append(form)
        return {lemma: sorted(own, key=len)[:_MOST_FORMS] for lemma, own in forms.items()}


inflection_of = lru_cache(8)(Inflection)


def analogous(form: str, paradigm: Sequence[str], others: Sequence[str]) -> tuple[str, ...]:
    """Which of a term's forms may be what `form` is in its own paradigm. Each has its base first.

    "buys" goes with "purchases" by its ending, and "bought" with "purchased" since that is left.
    """
    if form == paradigm[0]:
        return (others[0],)
    base = others[0].split(" ")
    changed = {other: next(w for w in other.split(" ") if w not in base) for other in others[1:]}

    def by_ending(one: str) -> tuple[str, ...]:
        endings = [one[start:] for start in range(len(one))]
        shared = {other: sum(map(word.endswith, endings)) for other, word in changed.items()}
        return tuple(other for other, size in shared.items() if 0 < size == max(shared.values()))

    taken = {other for one in paradigm[1:] for other in by_ending(one)}
    return by_ending(form) or tuple(one for one in changed if one not in taken) or tuple(changed)
