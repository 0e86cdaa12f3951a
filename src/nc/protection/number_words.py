"""Spelling numbers by the CLDR's rules, and reading them back."""

from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine

from nc.protection.conventions import conventions_of
from nc.protection.spelling import LETTERS
from nc.text.languages import Language

# A value, and whether its word is a cardinal, an ordinal, Roman, bare as "hundred" is, or a hint.
Spelled = tuple[float, str]
_ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_ROMAN = {value // 10 * "X" + _ONES[value % 10]: value for value in range(40)}


class NumberWords:
    def __init__(self, language: Language, scales: Mapping[str, int], months: Mapping[str, int]):
        is_known = language.code in RbnfEngine.get_supported_languages()
        self._rules = RbnfEngine.for_language(language.code) if is_known else None
        self._magnitudes, self._conventions = scales, conventions_of(language)
        self._hints = {**months, **self._conventions.number_words}
        self._derived = regex.compile(self._conventions.derivations)
        self.may_count = lru_cache(1 << 16)(self._may_count)
        self._is_part = lru_cache(1 << 16)(lambda w: w.lower() in self._parts or bool(self.hint(w)))
        self.spellings = lru_cache(4096)(self._spellings)
        self.read, self.hint = (lru_cache(1 << 16)(one) for one in (self._read, self._hint))

    def __contains__(self, letters: object) -> bool:
        return self.read(letters) is not None

    def may_go_on(self, letters: str, last_word: str) -> bool:
        """Whether `letters`, which end with that word, may be the start of a number."""
        return self._is_part(last_word)

    @cached_property
    def _parts(self) -> str:
        joints = self._conventions.conjunction, self._conventions.and_a_half
        return " ".join([*self._small, *(name for name, _ in self.scales), *joints, "-.'’"])

    def _spellings(self, value: int, as_ordinal: bool = False) -> tuple[str, ...]:
        """The word in every gender and case, the unmarked form first."""
        purpose = FormatPurpose.ORDINAL if as_ordinal else FormatPurpose.CARDINAL
        found: dict[str, str] = {}
        with suppress(Exception):  # the library lacks some languages, and rules in others
            found = self._rules.format_number(value, purpose).text_by_ruleset if self._rules else {}
        unmarked = sorted(found, key=lambda rules: len(rules.replace("-masculine", "")))
        return tuple(dict.fromkeys(found[rules].lower() for rules in unmarked if found[rules]))

    def _may_count(self, token: str) -> bool:
        hints = filter(None, map(self.hint, LETTERS.findall(token)))
        is_hour = token.lower() in (*self._conventions.hours, "p.m.", "pm", "a.m.")
        return is_hour or any(map(str.isdecimal, token)) or any(value > 1 for value, _ in hints)

    def _hint(self, word: str) -> Spelled | None:
        """The number that a word as it is written spells, stands for, or is derived from."""
        if word[1:] and word in _ROMAN:
            return _ROMAN[word], "Roman"
        if spelled := self.read(word := word.lower()):
            return spelled
        for cut in range(min(len(word) - 1, 30), 2, -1) if word[:3] in self._parts else ():
            stem = self.read(word[:cut]) or self.read(f"{word[:cut]}e")  # as "dritt" of "dritte"
            if stem and self._derived.fullmatch(word, cut):
                return stem[0], "hint"
        return (self._hints[word], "hint") if word in self._hints else None

    def _read(self, letters: str) -> Spelled | None:
        """The number that `letters` spell, in lower case and without spaces or hyphens."""
        half = self._conventions.and_a_half
        if half and letters.endswith(half) and (whole := self.read(letters.removesuffix(half))):
            return whole[0] + 0.5, "cardinal"
        for name, scale in self.scales * (letters not in self._small and len(letters) < 100):
            head, found, tail = letters.partition(name)
            tail = tail.removeprefix(self._conventions.conjunction) or tail
            times = found and (self.read(head) if head else (1, ""))
            rest = times and (self.read(tail) if tail else (0, "cardinal" if head else "bare"))
            if times and rest and times[1] != "ordinal" and max(times[0] - 1000, rest[0]) < scale:
                value = times[0] * scale + rest[0]
                return value if value % 1 else int(value), rest[1]
        return self._small.get(letters)

    @cached_property
    def _small(self) -> dict[str, Spelled]:
        others = self._conventions.number_words.items()
        return {word: (value, "cardinal") for word, value in others if value % 1} | {
            "".join(filter(str.isalpha, word)): (value, form)
            for form in ("ordinal", "cardinal")
            for value in range(100)
            for word in self.spellings(value, form == "ordinal")
        }

    @cached_property
    def scales(self) -> list[tuple[str, int]]:
        """Words such as "hundred", "doscientos" and "million", the largest first."""
        scales = dict(self._magnitudes) if self._rules else {}
        myriad = next((name for name, scale in scales.items() if scale == 10**4), "")
        for value in (100, 1000, *range(200, 1000, 100)):
            for word in ("".join(filter(str.isalpha, one)) for one in self.spellings(value)):
                if not any(word.rstrip("s").endswith(name) for name in scales):
                    ones = (one for one in self.spellings(1) if word.startswith(one))
                    scales[word.removeprefix(min(ones, key=len, default=""))] = value
        # Chinese has no word of its own for ten million, but a thousand myriads.
        scales |= {
            name + myriad: scale * 10**4
            for name, scale in scales.items()
            if myriad and scale in (100, 1000)
        }
        return sorted(scales.items(), key=lambda one: (-one[1], -len(one[0])))
