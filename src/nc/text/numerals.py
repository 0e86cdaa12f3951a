"""How a language writes numbers, from the Unicode CLDR."""

import re
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

from nc.text.languages import Language

# Languages in which "4." is an ordinal.
_DOTTED_ORDINALS = {
    *("bs", "cs", "da", "de", "dsb", "et", "eu", "fi", "fo", "hr", "hsb", "hu", "is", "lb", "lv"),
    *("nb", "nn", "no", "pl", "sk", "sl", "sr", "tr"),
}
_MOST_SPELLED_DIGITS = 9
_IP_ADDRESS = re.compile(r"[12]?\d?\d(\.(1\d\d|2[0-4]\d|25[0-5])){3}")


class Numerals:
    def __init__(self, language: Language) -> None:
        self.language = language
        self.has_dotted_ordinals = language.code in _DOTTED_ORDINALS
        self.spellings = lru_cache(4096)(self._spellings)

    def rewritten(self, number: str, target: "Numerals") -> str:
        """With the target's separators. What is no number here, such as a date, stays as it is."""
        if (
            number.isdecimal()
            or _IP_ADDRESS.fullmatch(number)
            or not (self._separators and target._separators)
        ):
            return number
        group, decimal = map(re.escape, self._separators)
        if not re.fullmatch(rf"([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)({decimal}\d+)?", number):
            return number
        return number.translate(
            dict(zip(map(ord, self._separators), target._separators, strict=True))
        )

    def with_currency(self, amount: str, symbol: str) -> str | None:
        """None where the language is unknown."""
        if not self._locale:
            return None
        is_first = self._locale.currency_formats["standard"].pattern.startswith("¤")
        return symbol + amount if is_first else f"{amount} {symbol}"

    def whole_value(self, number: str) -> int | None:
        """Of a whole number that is small enough to be spelled out."""
        first, *groups = number.split(self._separators[0]) if self._separators else [number]
        digits = first + "".join(groups) if all(len(group) == 3 for group in groups) else number
        is_plain = digits.isdecimal() and (digits == "0" or not digits.startswith("0"))
        return int(digits) if is_plain and len(digits) <= _MOST_SPELLED_DIGITS else None

    def ordinal(self, value: int) -> str:
        spelled = next(iter(self.spellings(value, True)), None)
        if self.language.code == "en" and spelled:
            return f"{value}{spelled[-2:]}"
        return f"{value}." if self.has_dotted_ordinals or not spelled else spelled

    def _spellings(self, value: int, as_ordinal: bool = False) -> tuple[str, ...]:
        """In every gender and case, and as a year."""
        from unicode_rbnf import FormatPurpose as Purpose

        found: list[str] = []
        for purpose in [Purpose.ORDINAL] if as_ordinal else [Purpose.CARDINAL, Purpose.YEAR]:
            with suppress(Exception):  # the library lacks some languages, and rules in others
                found += self._rules.format_number(value, purpose).text_by_ruleset.values()
        return tuple(dict.fromkeys(one.replace("\xad", "").lower() for one in found if one))

    @cached_property
    def _rules(self) -> Any:
        from unicode_rbnf import RbnfEngine

        is_known = self.language.code in RbnfEngine.get_supported_languages()
        return RbnfEngine.for_language(self.language.code) if is_known else None

    @cached_property
    def _locale(self) -> Any:
        from babel import Locale, localedata

        names = [f"{self.language.code}_{self.language.territory}", self.language.code]
        known = filter(localedata.exists, names if self.language.is_known else ())
        return next(map(Locale.parse, known), None)

    @cached_property
    def _separators(self) -> tuple[str, str] | None:
        """Between thousands, and before decimals."""
        from babel.numbers import get_decimal_symbol, get_group_symbol

        return self._locale and (get_group_symbol(self._locale), get_decimal_symbol(self._locale))
