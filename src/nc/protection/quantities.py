"""Reading what a text's numbers mean, whichever way they are written."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import regex

from nc.protection.notation import Names, Notation, name_key
from nc.protection.number_words import NumberWords
from nc.protection.spelling import LETTER

_DIGITS = r"(?:\d{1,3}(?:[^\S\t]\d{3}(?![\d:]))++(?! \d)|\d++)(?:[.,:/'’٫٬]\d++)*+"
_TOKEN = regex.compile(rf"([^\S\t]?-?)(?:({_DIGITS})(?:,[-–](?!\w))?|{LETTER}++|\S)", regex.V1)
# What may come before a number: a word or a span, a sign, and a currency. It is read backwards.
_BEFORE = regex.compile(
    r"(?r)(?:(?P<word>\p{L}{1,30}|[§_\p{Cn}])\.?\s?)?(?P<sign>(?<![^\s(])[-−–]|(?i:\bminus )|)"
    r"(?:(?P<currency>\p{Lu}{0,2}\p{Sc}|\b\p{Lu}{3})\s?(?P<sign>[-−])?)?"
)
_YEAR_BEFORE = regex.compile(r"(?r)\b(\d\d)\d\d[-–/](\d\d)")
# What makes a letter the start of something else, as in "m'a", "%s" or "v. Chr.".
GOES_ON = regex.compile(r"[\p{L}\d']|(?<=\p{Ll})\. ?\p{L}{1,3}\.")
_TIME = regex.compile(r"([01]?\d|2[0-4])(?:[:.]([0-5]\d))?")
# The hours that each period of the day may have, and what makes them those of a 24-hour clock.
_PERIODS = {
    "am": {hour: hour - 12 for hour in range(12, 24)},
    "pm": {hour: hour + 12 for hour in range(1, 12)},
    "afternoon": {hour: hour + 12 for hour in range(1, 7)},
    "evening": {hour: hour + 12 for hour in range(4, 12)},
    "night": {hour: (hour + 12) % 24 for hour in range(6, 13)},
}
_LONGEST_NAME, _LONGEST_NUMBER = 8, 24  # in tokens, and in characters
_MOST_IDIOMATIC = 20  # smaller words have other senses too, and "vierzehn Tage" are two weeks


@dataclass(eq=False)
class Quantity:
    start: int
    end: int
    number: str  # as it is written
    # All that it may mean: a number, the groups of a time or a date, or just a spelling.
    values: set[Decimal | tuple[int, ...] | str]
    value: Decimal | None = None  # the likeliest. That of a time is in minutes
    # A hint, such as "May" or "both", can answer for a number and demands none.
    weight: Literal["digits", "words", "small words", "hint"] = "digits"
    kind: Literal["amount", "ordinal", "time", "label"] = "amount"
    scale: int = 1
    unit: str = ""  # as it is written
    units: tuple[str, ...] = ()  # all that it may mean

    @property
    def is_needed(self) -> bool:
        return self.weight in ("digits", "words")

    @property
    def groups(self) -> tuple[int, ...]:
        """The whole numbers that it is written with, unless it has to stay in one piece."""
        whole = [(int(v),) for v in self.values if isinstance(v, Decimal) and v == int(v)]
        is_loose = self.kind != "label" and (" " in self.number or not self.unit)
        own = [value for value in self.values if isinstance(value, tuple)] or whole
        return min(own) if own and is_loose and self.scale == 1 else ()


def may_count(text: str, notation: Notation) -> bool:
    """A quick look, which spares most sentences their reading. Most languages' "a" is "one"."""
    words = text.split() if notation.language.has_spaces else text
    return any(map(notation.words.may_count, words))


def read_quantities(text: str, notation: Notation) -> list[Quantity]:
    """The quantities of a source or a translation, in order."""
    found: list[Quantity] = []
    for token in _TOKEN.finditer(text):
        taken = found[-1].end if found else 0
        if token.end() <= taken or not (token[2] or notation.words.hint(token[0][len(token[1]) :])):
            continue
        one = (_in_digits if token[2] else _in_words)(text, token, notation)
        if one.kind != "ordinal" and not _as_time(one, text, notation):
            # After another number, a dash is a range's, and "minus" subtracts.
            is_operand = found and text[taken : one.start].strip() in ("-", "–", "minus")
            _add_measure(
                one,
                text,
                _BEFORE.match(text, one.start if is_operand else taken, one.start),
                notation,
            )
        if found and one.start - taken < 7:
            _share(found[-1], one)
        found.append(one)
    return found


def _in_digits(text: str, token: regex.Match, notation: Notation) -> Quantity:
    one = Quantity(token.start(2), token.end(), number := token[2], set(), kind="label")
    if len(number) > _LONGEST_NUMBER or not (notation.locale or number.isdecimal()):
        return one
    one.kind, one.value = "amount", notation.value(number)
    groups = tuple(map(int, regex.split(r"\D", number)))
    if year := _YEAR_BEFORE.match(text, 0, one.end):  # as in "1998-99" or "1510/11"
        groups = (*groups[:-1], int(year[1] + year[2]))
    is_grouped = one.value is None or year or _TIME.fullmatch(number) or " " in number
    one.values = {
        value for value in (one.value, groups if is_grouped else None) if value is not None
    }
    # Three digits after a separator are thousands in one language, and decimals in the next.
    one.values |= {number} if one.value is None or number[-4:-3] not in (".", ",") else set()
    following = _TOKEN.match(text, one.end)
    if number.isdecimal() and following and not following[1]:
        if following[0] == notation.conventions.decades and number[-1] == "0":
            one.values.add(Decimal(number[-2:]))
        elif notation.is_ordinal(number, following[0], text[following.end() : following.end() + 1]):
            one.kind, one.end = "ordinal", following.end()
    return one


def _in_words(text: str, token: regex.Match, notation: Notation) -> Quantity:
    start, end, words = token.end(1), token.end(), notation.words
    value, form = words.hint(text[start:end]) or (0, "")
    letters, last = _name_at(text, start, words) if form not in ("hint", "Roman") else ("", end)
    whole = words.read(letters)
    # "vier zehn" is two numbers, and "twenty one" is one.
    if whole and (
        whole[0] > 99 or whole[0] % 1 or not "".join(words.spellings(whole[0])).isalpha()
    ):
        (value, form), end = whole, last - (text[last - 1] == ".")
    one = Quantity(start, end, text[start:end], {Decimal(value)}, Decimal(value))
    one.kind = "ordinal" if form in ("ordinal", "Roman") else "amount"
    is_large = form == "Roman" or value > _MOST_IDIOMATIC or value % 1
    is_number = form not in ("hint", "bare") and value > 1 + (form == "ordinal")
    one.weight = "hint" if not is_number else "words" if is_large else "small words"
    return one


def _as_time(one: Quantity, text: str, notation: Notation) -> bool:
    """Make a time of day of it, if that is what it is."""
    if not (time := _TIME.fullmatch(one.number if one.weight == "digits" else str(one.value))):
        return False
    o_clock, end = _name_at(text, one.end, notation.o_clock)
    name, end = _name_at(text, end, notation.periods)
    before, phrases = text[max(0, one.start - 24) : one.start].lower(), notation.conventions.hours
    phrase = next((one for one in phrases if f" {before}".endswith(f" {one} ")), "")
    period = notation.periods.get(name, "")
    hour, minute = divmod(60 * int(time[1]) + int(time[2] or 0) + phrases.get(phrase, 0), 60)
    hour = hour or 12 * bool(phrase)
    is_time = o_clock or phrase or period in ("am", "pm") or ":" in one.number
    if not (is_time or time[2]):
        return False
    # A period that is named further off may be another event's.
    far = notation.periods_in(text[max(0, one.start - 200) : end + 200])
    others = {_PERIODS.get(own, {}).get(hour, hour) for own in far}
    if not is_time:
        one.values |= {(other, minute) for other in others}
        return False
    period = period or next(iter(notation.periods_in(before.rpartition(",")[2])), "")
    own = _PERIODS.get(period, {}).get(hour, hour)
    one.values = set() if phrase or own != hour else one.values
    for value in {own} if period else {own, *others}:
        one.values |= {(value % 24, minute)} if minute else {(value % 24, 0), Decimal(value)}
    one.kind, one.value, one.unit = "time", Decimal(60 * own + minute), text[one.end : end].strip()
    one.start, one.end = one.start - len(phrase) - bool(phrase), end
    if one.weight != "digits" and (phrase or period in ("am", "pm")):
        one.weight = "words"
    return True


def _add_measure(one: Quantity, text: str, before: regex.Match, notation: Notation) -> None:
    """Take in a sign, a magnitude, and a currency or a unit on either side."""
    currency, start = before["currency"] or "", one.start
    if notation.is_currency(currency):
        one.start, one.unit = before.start("currency"), currency
    magnitude, end = _name_at(text, one.end, notation.magnitudes)
    if len(magnitude) == 1 and magnitude.isascii() and not one.unit:
        if text[one.end : end] == magnitude and one.value:  # "5m" may be metres, and "5B" is a seat
            one.units = (*notation.units.get(magnitude, ()), "")
            scaled = one.value * notation.magnitudes[magnitude]
            one.values = {scaled} | (one.values if one.units[1:] else set())
            one.end, one.value, one.unit = end, None, magnitude
            return
    elif magnitude:
        one.scale, one.end = notation.magnitudes[magnitude], end
    unit, end = _name_at(text, one.end, notation.units)
    if unit and (not one.unit or notation.units[unit][0].isupper()):
        one.unit, one.end = one.unit or text[one.end : end].lstrip(), end
    one.units = tuple(notation.units.get(name_key(one.unit), ["XXX"] * bool(one.unit)))
    if (
        one.value is None and one.values and (one.units or one.scale > 1)
    ):  # another language's point
        one.value = notation.value(one.number.replace(".", ",").replace(",", notation.decimal))
    below, end = _name_at(text, one.end, notation.below_zero)
    if any(before.captures("sign")) and (one.start < start or not currency):
        one.start, one.scale = before.starts("sign")[-1], -one.scale
    elif below and not {"temperature-generic", "celsius", "fahrenheit"}.isdisjoint(one.units):
        one.end, one.scale = end, -one.scale
    if one.value is not None:
        one.value *= one.scale
        one.values = {one.value} | (one.values if one.scale == 1 else set())
    is_glued = (
        text[start - 1 : start].isascii() and text[start - 1 : start].isalpha() and not one.unit
    )
    if one.weight == "digits" and (is_glued or _is_label(one, before, notation)):
        one.kind = "label"


def _is_label(one: Quantity, before: regex.Match, notation: Notation) -> bool:
    """Whether it names something, as a version, a section or a telephone number does."""
    number, word = one.number, before["word"] or before["currency"] or ""
    if one.scale != 1 or one.units:  # "$1" may be a placeholder
        return before["currency"] == "$" and len(number) == one.scale == 1
    if number.isdecimal() or number.count(" ") > 1:
        return number[-2:] != "00" if len(number) > 4 else len(number) > 2 and number[0] == "0"
    is_named = notation.decimal == "." and word and before.start() and not word.islower()
    is_labelled = (
        is_named and number[-4:-3] != "."
    ) or word.lower() in notation.conventions.labels.split()
    is_address = number.count(".") == 3 and not number.endswith("000")
    return number.replace(".", "").isdecimal() and bool(is_labelled or is_address)


def _share(first: Quantity, last: Quantity) -> None:
    """Give a range's start what only its end says: "5 to 10 million", "6 to 8 pm"."""
    if first.value is None or last.value is None or first.units:
        return
    if last.scale > 1:
        first.values.add(first.value * last.scale)
    elif last.kind == "time" and last.unit and not first.unit and first.kind != "ordinal":
        minutes = int(first.value * (1 if first.kind == "time" else 60)) + 720
        if 780 <= minutes < last.value and not last.number.startswith(str(last.value // 60)):
            first.kind, first.value, first.values = "time", Decimal(minutes), {divmod(minutes, 60)}
            first.values |= set() if minutes % 60 else {Decimal(minutes // 60)}


def _name_at(text: str, start: int, names: Names | NumberWords) -> tuple[str, int]:
    """The longest of the names that comes next, and its end."""
    found, end = ("", start), start
    for _ in range(_LONGEST_NAME * (text[start : start + 1] != ".")):
        if not (token := _TOKEN.match(text, end)) or token[2] or token[1] == " -":
            break
        key, end = name_key(text[start : token.end()]), token.end()
        if not names.may_go_on(key, token[0][len(token[1]) :]):
            break
        is_cut = len(key) == 1 and token[1] and GOES_ON.match(text, end)
        if key and key in names and token[0][-1] not in ".-" and not is_cut:
            # An abbreviation keeps its dot, unless that ends the sentence too.
            is_inner = text[end : end + 2] == ".," or (
                text[end : end + 2] == ". " and text[end + 2 : end + 4].strip()
            )
            found = key, end + bool(len(key) < 5 and is_inner)
    return found
