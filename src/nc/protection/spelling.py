"""What a vocabulary shows of how its language is spelled: its characters, words and capitals."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property, lru_cache

import regex
from fontTools.unicodedata import script

from nc.text.languages import UNSPACED_SCRIPTS, Language
from nc.text.vocabulary import PLAIN_PUNCTUATION, UNK, Vocabulary

UNSPACED = "ー" + "".join(rf"\p{{sc={script}}}" for script in UNSPACED_SCRIPTS)
LETTER = rf"[[\p{{L}}\p{{M}}]--[{UNSPACED}]]"  # of a script that has spaces
# A word, or one character of a script that has no spaces, or one of anything else.
WORD = regex.compile(rf"[\w--[{UNSPACED}]]+(?:['’]{LETTER}+)*|\X(?<!\s)", regex.V1)
LETTERS = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_SHARED_SCRIPTS = ("Zyyy", "Zinh")  # Unicode's common and inherited characters
# A model that lacks one of these loses nothing of substance.
_PUNCTUATION = regex.compile(
    r"[\s\p{Quotation_Mark}\p{Dash}\p{Terminal_Punctuation}\p{Cf}\p{M}…¿¡/\p{Cn}]"
)
_PLAIN = PLAIN_PUNCTUATION | {"…": "..."}
_RARE_SCRIPT = 0.002  # of a vocabulary's letters: it has met the script, and not learned it


class Spelling:
    def __init__(
        self, vocabulary: Vocabulary, language: Language | None = None, signs: str = ""
    ) -> None:
        """`signs` are known to the model, though they may have no piece."""
        self.language, self._signs = language, signs
        self._own_scripts = language.scripts if language else ()
        self.vocabulary = vocabulary
        self._pieces = lru_cache(1 << 16)(lambda word: vocabulary.encode([word])[0][:-1])
        self._is_unknown = cache(self._is_foreign)

    def knows(self, text: str) -> bool:
        return self._characters.keys() >= set("".join(text.split()))

    def is_word(self, word: str) -> bool:
        """Whether it is common enough to have a piece of its own."""
        return len(self._pieces(word)) == 1 + bool(self.vocabulary.tag) and self.knows(word)

    def unknown_runs(self, text: str) -> Iterator[tuple[int, int]]:
        """Each symbol that the model never saw, and each stretch in such a script."""
        if not (rare := set(text) - self._familiar):
            return
        unknown = set(filter(self._is_unknown, rare))
        # A word with a letter that has no piece is copied, since the model can't read or write it.
        lost = "".join(c for c in rare - unknown if c.isalpha() and UNK in self._pieces(c.lower()))
        letters = regex.escape("".join(c for c in unknown if c.isalpha()))
        symbols = regex.escape("".join(c for c in unknown if not c.isalpha()))
        stretch = rf"[{letters}](?:[{letters}\p{{M}}\p{{Cf}}]|[ ,，、](?=[{letters}]))*"
        patterns = [stretch] * bool(letters) + [rf"(?=[{symbols}])\X"] * bool(symbols)
        patterns += [rf"(?<!{LETTER}){LETTER}*?[{lost}]{LETTER}*+"] * bool(lost)
        for match in regex.finditer("|".join(patterns), text, regex.V1) if patterns else ():
            yield match.span()

    def readable(self, text: str) -> str:
        """With a small letter for each capital that has no piece, as "Ö" has none in T5.

        Quotes, dashes and ellipses that the model never saw become plain ones.
        """
        if not (rare := set(text) - self._familiar):
            return text
        small = {c: c.lower()[0] for c in rare if c.isupper() and UNK in self._pieces(c)}
        plain = {c: _PLAIN[c] for c in rare & _PLAIN.keys() if self.knows(_PLAIN[c])}
        return text.translate(str.maketrans(small | plain))

    @cached_property
    def has_capitals(self) -> bool:
        capitals = sum(count for c, count in self._characters.items() if c.isupper())
        return capitals > self._characters.total() / 200

    def ordinary(self, word: str) -> str:
        """The spelling that the vocabulary has fewer pieces for. A tie goes to lower case."""
        lower = word.lower()
        spellings = dict.fromkeys([lower, lower.replace("ss", "ß")] if word.isupper() else [lower])
        choices = [*spellings, *(one.capitalize() for one in spellings), word.upper()]
        return min(choices, key=lambda one: len(self._pieces(one)))

    def is_pronounceable(self, word: str) -> bool:
        """A code falls apart into pieces of a letter or two."""
        return len(self._pieces(self.ordinary(word))) <= len(word) / 2

    def is_either_case(self, word: str) -> bool:
        """Whether a capital changes its number of pieces too little to tell."""
        lower, title = (len(self._pieces(one)) for one in (word.lower(), word.capitalize()))
        return word[0] != word[0].swapcase()[-1:] == word[0].swapcase() and abs(lower - title) <= (
            min(lower, title) > 1
        )

    def count_pieces(self, text: str) -> int:
        return len(self._pieces(text))

    def has_capital(self, word: str) -> bool:
        """Whether it keeps its capital inside a sentence, as far as ids by frequency show."""
        own, lower = self._pieces(word), self._pieces(word[0].lower() + word[1:])
        is_far_commoner = len(own) == len(lower) and 10 * own[-1] < lower[-1]
        return len(own) < len(lower) or is_far_commoner or word[1:2].isupper()

    def is_ordinarily_lower(self, word: str) -> bool:
        return self.is_word(word.lower())

    @cached_property
    def _characters(self) -> Counter[str]:
        special = set(self.vocabulary.never_emitted)
        pieces = (p for i, p in enumerate(self.vocabulary.pieces) if i and i not in special)
        spelled = "".join(p for p in pieces if not p.startswith("<0x")).replace("@@", "")
        return Counter(spelled + self._signs)

    @cached_property
    def _scripts(self) -> set[str]:
        counts: Counter[str] = Counter()
        for character, count in self._characters.items():
            counts[script(character)] += count * character.isalpha()
        return {name for name, count in counts.items() if count > _RARE_SCRIPT * counts.total()}

    @cached_property
    def _familiar(self) -> set[str]:
        return {" ", *(c for c in self._characters if not self._is_foreign(c))}

    def _is_foreign(self, character: str) -> bool:
        if character.isalpha():
            return script(character) not in (*self._scripts, *self._own_scripts, *_SHARED_SCRIPTS)
        # A tokeniser may normalise a character into others that the model knows.
        is_known = self.knows(character) or self.knows(unicodedata.normalize("NFD", character))
        is_lost = (
            character.isprintable() and UNK in self._pieces(character) and character not in ".,!?"
        )
        return not is_known and (is_lost or not _PUNCTUATION.match(character))
