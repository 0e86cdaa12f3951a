"""How a language writes numbers, units, currencies and times of day, from the Unicode CLDR."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, cached_property, lru_cache
from itertools import product
from typing import Any, TypeVar

from babel import Locale, localedata
from babel.numbers import (
    format_compact_decimal,
    get_currency_name,
    get_currency_symbol,
    get_decimal_symbol,
    get_group_symbol,
)
from babel.units import format_unit

from nc.protection.conventions import DOTTED_ORDINALS, conventions_of
from nc.protection.number_words import NumberWords
from nc.protection.spelling import LETTERS
from nc.text.languages import Language

_UNITS = """kilometer length-meter centimeter millimeter length-mile length-yard length-foot
    length-inch square-kilometer square-meter square-mile square-foot hectare acre liter milliliter
    cubic-meter volume-gallon tonne kilogram gram milligram mass-pound mass-ounce mile-per-hour
    kilometer-per-hour temperature-generic celsius fahrenheit terabyte gigabyte megabyte kilobyte
    gigawatt megawatt kilowatt watt horsepower gigahertz megahertz hertz energy-kilowatt-hour
    percent permille duration-year duration-month duration-week duration-day duration-hour
    duration-minute duration-second millisecond deciliter electric-volt"""
# Other currencies' names are ordinary words too, such as "won" and "real".
_CURRENCIES = "USD EUR GBP CHF JPY CNY INR RUB SEK NOK DKK PLN CZK TRY CAD AUD MXN"
Meaning = TypeVar("Meaning")
_COUNTS = (1, 2, 3, 5)  # which show the plural forms of most languages
_IGNORED = dict.fromkeys(map(ord, ".-'’ \xa0\u202f\u2009"))


@lru_cache(1 << 14)
def name_key(name: str) -> str:
    """One spelling for "p.m." and "PM", or for "per cent" and "percent". Tables are by it."""
    return name.lower().translate(_IGNORED)


def may_be_symbol(word: str) -> bool:
    """Whether it may stand for a unit that we have no names of, as "µg", "Nm" and "dpi" do."""
    letters = unicodedata.normalize("NFKD", word).replace("μ", "u")
    is_short = len(letters) == 2 or (len(letters) == 3 and word in _short_names())
    return word.isalpha() and letters[0].isascii() and is_short


@cache
def _short_names() -> set[str | None]:
    return {one.get("short") for one in Locale("en").unit_display_names.values()}


class Names(dict[str, Meaning]):
    """What each name means, by its `name_key`."""

    def may_go_on(self, key: str, last_word: str) -> bool:
        """Whether any name starts so."""
        return key in self._starts

    @cached_property
    def _starts(self) -> set[str]:
        return {name[:end] for name in self for end in range(len(name) + 1)}


class Notation:
    def __init__(self, language: Language) -> None:
        self.language, self.conventions = language, conventions_of(language)
        self.has_dotted_ordinals = language.code in DOTTED_ORDINALS
        names = [f"{language.code}_{language.territory}", language.code] * language.is_known
        known = [*filter(localedata.exists, names)][:1] + self.conventions.variants.split()
        self._locales = list(map(Locale.parse, known))
        self.locale = next(iter(self._locales), None)  # None if the CLDR lacks the language
        self.group = get_group_symbol(self.locale) if self.locale else ""
        self.decimal = get_decimal_symbol(self.locale) if self.locale else "."
        tables = [one.months["format"][w] for one in self._locales for w in ("wide", "abbreviated")]
        self.months = {name_key(name): month for table in tables for month, name in table.items()}
        self.words = NumberWords(language, self._magnitudes("long"), self.months)
        self.magnitudes = Names({**self.conventions.magnitudes, **self._magnitudes("short")})
        for name, scale in self.words.scales:
            endings = ["", *self.conventions.inflections.split() * (scale > 1000)]
            self.magnitudes |= {name + ending: scale for ending in endings if str(scale)[0] == "1"}
        self.magnitudes |= self._magnitudes("long")
        self.o_clock = Names({name_key(self.conventions.o_clock): True})
        self.below_zero = Names(dict.fromkeys(self.conventions.below_zero.split(), True))

    @cached_property
    def symbols(self) -> dict[str, list[str]]:
        """The units and currencies that each symbol or code may mean, in any language."""
        found = defaultdict(list, {"$": ["USD", "CAD", "AUD", "MXN"], "us$": ["USD"]})
        found |= {sign: ["XXX"] for sign in "₽₩₺₴₪฿₫₱"}  # the code for any other currency
        for code in _CURRENCIES.split():
            for symbol in {code, get_currency_symbol(code, "en")}:
                found[name_key(symbol)].append(code)
        for name, unit in self._unit_names("short", [Locale("en")]):
            found[name] += [unit] * (not unit.startswith("duration") and name != "in")
        return {name: own for name, own in found.items() if own}

    @cached_property
    def units(self) -> Names[list[str]]:
        """The same for this language's names too, with the likeliest meaning first."""
        found = defaultdict(list, {name: list(own) for name, own in self.symbols.items()})
        names = [*self._unit_names("long", self._locales), *self.conventions.units.items()]
        for code, count in product(_CURRENCIES.split() * bool(self.locale), _COUNTS):
            name = get_currency_name(code, count, self.locale)
            names += [(name_key(name), code), (name_key(self.head(name)), code)]
        for (name, unit), ending in product(names, ["", *self.conventions.inflections.split()]):
            found[name + ending].append(unit)
        for name, unit in self._unit_names("short", self._locales):
            found[name] += [unit] * (len(name.encode()) > 2)
        return Names({name: own for name, own in found.items() if own})

    @cached_property
    def periods(self) -> Names[str]:
        """The period of the day that each word names. A 24-hour language has no AM and PM."""
        has_suffix = self.locale and "H" not in self.locale.time_formats["short"].pattern
        own = {
            name_key(word): period.rstrip("12")
            for locale, context in product(self._locales, ("format", "stand-alone"))
            for period, word in locale.day_periods[context]["wide"].items()
            if has_suffix or period not in ("am", "pm") or not word.isascii()
        }
        return Names({**self.conventions.periods, **own})

    def periods_in(self, text: str) -> list[str]:
        words = set(LETTERS.findall(text.lower())) if self.language.has_spaces else text
        return [
            period
            for name, period in self.periods.items()
            if name in words and name not in ("am", "pm")
        ]

    def value(self, number: str) -> Decimal | None:
        """None for what is no number in this language, such as a date."""
        whole, _, fraction = number.partition(self.decimal)
        first, *groups = whole.translate(dict.fromkeys(map(ord, f"'’{self.group}"), " ")).split()
        is_grouped = len(first) < 4 and first[0] != "0" and all(len(one) == 3 for one in groups)
        digits = first + "".join(groups)
        is_number = (digits + fraction).isdecimal() and (is_grouped or not groups)
        return Decimal(f"{digits}.{fraction}") if is_number else None

    def is_currency(self, symbol: str) -> bool:
        is_known = self.symbols.get(symbol.lower(), [""])[0].isupper()
        return is_known or "Sc" in map(unicodedata.category, symbol)

    def is_ordinal(self, digits: str, ending: str, rest: str) -> bool:
        """Whether the ending makes one of them. `rest` follows it in its sentence."""
        if ending == ".":
            return self.has_dotted_ordinals and len(digits) < 4 and rest in tuple(" ,/-–)")
        is_ending = len(ending) > 1 or not self.conventions.decades  # else "22d" is a seat
        return is_ending and any(
            w.endswith(ending) for w in self.words.spellings(int(digits), True)
        )

    def head(self, currency: str) -> str:
        """The "dollars" of "US dollars" or "dollars canadiens"."""
        one, other = (get_currency_name(code, 2, self.locale).split() for code in ("CAD", "AUD"))
        return currency.replace("-", " ").split()[0 if one[0] == other[0] else -1]

    def _magnitudes(self, length: Any) -> dict[str, int]:
        found = {}
        for locale, power, count in product(self._locales, range(3, 13), _COUNTS):
            text = format_compact_decimal(count * 10**power, format_type=length, locale=locale)
            name = name_key(text.removeprefix(str(count)))
            found[name] = 10**power
        return {name: scale for name, scale in found.items() if name[:1].isalpha()}

    def _unit_names(self, length: Any, locales: list[Locale]) -> Iterator[tuple[str, str]]:
        for locale, unit, count in product(locales, _UNITS.split(), _COUNTS):
            text = format_unit(count, unit, length, locale=locale)
            yield name_key(text.replace(str(count), "", 1)), unit
