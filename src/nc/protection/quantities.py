"""Reading what a text's numbers mean, whichever way they are written."""

from collections.abc import Container
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import regex

from nc.protection.notation import Notation, name_key
from nc.protection.spelling import LETTER

_DIGITS = r"(?:\d{1,3}(?:[^\S\t]\d{3}(?![\d:]))++|\d++)(?:[.,:/'’]\d++)*+"
_TOKEN = regex.compile(rf"([^\S\t]?-?)(?:({_DIGITS})(?:,[-–](?!\w))?|{LETTER}++|\S)", regex.V1)
_WORD_BEFORE = regex.compile(r"(?r)(\p{Lu}{0,2}\p{Sc}|\p{L}{1,30}|[§_\p{Cn}])\.?\s?")
_YEAR_BEFORE = regex.compile(r"(?r)\b(\d\d)\d\d[-–/](\d\d)")
_INNER_DOT = regex.compile(r"\.(?=,| \W?\w)")
_TIME = regex.compile(r"([01]?\d|2[0-4])(?:[:.]([0-5]\d))?")
_LATE = ("afternoon", "evening", "night")
_LONGEST_NAME, _LONGEST_NUMBER = 6, 24  # in tokens, and in characters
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
        is_loose = (
            self.kind != "label" and self.scale == 1 and (" " in self.number or not self.unit)
        )
        return min([v for v in self.values if isinstance(v, tuple)] or whole or [()]) * is_loose


def read_quantities(text: str, notation: Notation) -> list[Quantity]:
    """The quantities of a source or a translation, in order."""
    found: list[Quantity] = []
    for token in _TOKEN.finditer(text):
        taken = found[-1].end if found else 0
        if token.end() <= taken or not (token[2] or notation.words.hint(token[0][len(token[1]) :])):
            continue
        one = (_in_digits if token[2] else _in_words)(text, token, notation)
        word = _WORD_BEFORE.match(text, taken, one.start)
        if one.kind == "amount" and not _as_time(one, text, notation):
            _add_measure(one, text, word, notation)
            if one.weight == "digits" and _is_label(one, word, notation):
                one.kind = "label"
        if found and one.scale > 1 and one.start - taken < 7 and found[-1].value is not None:
            found[-1].values.add(found[-1].value * one.scale)  # as in "5 to 10 million"
        found.append(one)
    return found


def _in_digits(text: str, token: regex.Match, notation: Notation) -> Quantity:
    one = Quantity(token.start(2), token.end(), number := token[2], set(), kind="label")
    if len(number) > _LONGEST_NUMBER or not (notation.locale or number.isdecimal()):
        return one
    one.kind, one.value = "amount", notation.value(number)
    groups = tuple(map(int, regex.split(r"\D", number)))
    one.values = {groups if one.value is None else one.value}
    # Three digits after a separator are thousands in one language, and decimals in the next.
    if one.value is None or number[-4:-3] not in (".", ","):
        one.values |= {number, groups} if _TIME.fullmatch(number) or " " in number else {number}
    if year := _YEAR_BEFORE.match(text, 0, one.end):  # as in "1998-99" or "1510/11"
        one.values = one.values - {groups} | {(*groups[:-1], int(year[1] + year[2]))}
    following = _TOKEN.match(text, one.end)
    if number.isdecimal() and following and not following[1]:
        if following[0] == notation.conventions.decades and number[-1] == "0":
            one.values.add(Decimal(number[-2:]))
        elif notation.is_ordinal(number, following[0], text[following.end() :][:3]):
            one.kind, one.end = "ordinal", following.end()
    if text[max(0, one.start - 2) : one.start].lstrip(" (") in ("-", "−") and one.value:
        one.start, one.value, one.values = one.start - 1, -one.value, {-one.value}
    return one


def _in_words(text: str, token: regex.Match, notation: Notation) -> Quantity:
    start, end = token.end(1), token.end()
    value, form = notation.words.hint(text[start:end]) or (0, "")
    if form not in ("hint", "Roman"):
        letters, end = _name_at(text, start, notation.words)
        whole = notation.words.read(letters) or (value, form)
        # "vier zehn" is two numbers, and "twenty one" is one.
        is_one = (
            whole[0] > 99
            or " " not in text[start:end]
            or not "".join(notation.words.spellings(whole[0])).isalpha()
        )
        (value, form), end = (whole, end) if is_one else ((value, form), start)
    one = Quantity(start, end := max(end, token.end()), text[start:end], {Decimal(value)})
    one.value, one.kind = Decimal(value), "ordinal" if form in ("ordinal", "Roman") else "amount"
    is_large = form == "Roman" or value > _MOST_IDIOMATIC
    is_number = form in ("cardinal", "Roman") and value > 1
    one.weight = "hint" if not is_number else "words" if is_large else "small words"
    return one


def _as_time(one: Quantity, text: str, notation: Notation) -> bool:
    """Make a time of day of it, if that is what it is."""
    if not (time := _TIME.fullmatch(one.number if one.weight == "digits" else str(one.value))):
        return False
    o_clock, end = _name_at(text, one.end, [name_key(notation.conventions.o_clock)])
    name, end = _name_at(text, end, notation.periods)
    period, (hour, minute) = notation.periods.get(name), map(int, time.groups("0"))
    phrases = notation.conventions.before_hours
    phrase = next(filter(text[max(0, one.start - 20) : one.start].lower().endswith, phrases), "")
    nearby = name_key(text[max(0, one.start - 200) : end + 200])
    is_late = any(own in _LATE and key in nearby for key, own in notation.periods.items())
    if not (o_clock or phrase or period in ("am", "pm") or ":" in one.number):
        one.values |= {(hour + 12, minute)} if is_late and time[2] else set()
        return False
    if phrase:
        hour, minute = divmod(
            60 * (13 if hour == 1 and phrases[phrase] < 0 else hour or 24) + phrases[phrase], 60
        )
        one.start, one.values, one.weight = one.start - len(phrase), set(), "words"
    if period in ("am", "pm", "afternoon", "evening"):
        hour, one.values = hour % 12 + 12 * (period != "am"), set()
    for h in (hour, hour + 12) if is_late and hour < 12 and period != "am" else (hour,):
        one.values |= {(h % 24, minute)} if minute else {(h % 24, 0), Decimal(h)}
    one.kind, one.value = "time", Decimal(60 * hour + minute)
    one.unit, one.end = text[one.end : end].strip(), end
    return True


def _add_measure(one: Quantity, text: str, word: regex.Match | None, notation: Notation) -> None:
    """Take in a magnitude, and a currency or a unit on either side."""
    if word and notation.is_currency(word[1]) and "." not in word[0]:
        one.start, one.unit = word.start(), word[1]
    elif word and word[1].lower() == "minus" and one.value:
        one.values.add(-one.value)
    magnitude, end = _name_at(text, one.end, notation.magnitudes)
    scale, is_letter = notation.magnitudes.get(magnitude, 1), len(magnitude) == 1
    if is_letter and magnitude.isascii() and not one.unit:  # "5m" may be metres, and "5B" a seat
        if text[one.end : end] == magnitude and one.value:
            one.units = (*notation.units.get(magnitude, ()), "")
            one.values = {one.value * scale} | (one.values if one.units[1:] else set())
            one.end, one.value, one.unit = end, None, magnitude
            return
    elif magnitude:
        one.scale, one.end = scale, end
    unit, end = _name_at(text, one.end, notation.units)
    if unit and not (one.unit and not notation.units[unit][0].isupper()):
        one.unit, one.end = one.unit or text[one.end : end].lstrip(), end
    one.units = tuple(notation.units.get(name_key(one.unit), ()))
    if one.value is None and (one.units or one.scale > 1):  # it has another language's point
        one.value = notation.value(one.number.replace(".", ",").replace(",", notation.decimal))
    if one.value is not None:
        one.value *= one.scale
        one.values = {one.value} | (one.values if one.scale == 1 else set())


def _is_label(one: Quantity, word: regex.Match | None, notation: Notation) -> bool:
    """Whether it names something, as a version, a section or an order's number does."""
    number, before = one.number, word[1] if word else ""
    if one.scale > 1 or one.units:  # "$1" may be a placeholder
        return before == "$" and len(number) == one.scale == 1
    if number.isdecimal():
        return number[-2:] != "00" if len(number) > 4 else len(number) > 2 and number[0] == "0"
    is_named = notation.decimal == "." and word and word.start() and not before.islower()
    is_labelled = is_named or before.lower() in notation.conventions.labels.split()
    is_address = number.count(".") == 3 and not number.endswith("000")
    return number.replace(".", "").isdecimal() and bool(is_labelled or is_address)


def _name_at(text: str, start: int, names: Container[str]) -> tuple[str, int]:
    """The longest of the names that comes next, and its end."""
    found, end = ("", start), start
    for _ in range(_LONGEST_NAME * (text[start : start + 1] != ".")):
        if not (token := _TOKEN.match(text, end)) or token[2] or token[1] == " -":
            break
        key, end = name_key(text[start : token.end()]), token.end()
        # One character may open something else, as in "m'a" or "%s".
        is_cut = len(key) == 1 and token[1] and text[end : end + 1].replace("'", "a").isalnum()
        if key and key in names and token[0][-1] not in ".-" and not is_cut:
            # An abbreviation keeps its dot, unless that ends the sentence too.
            found = key, end + bool(len(key) < 4 and _INNER_DOT.match(text, end))
    return found
