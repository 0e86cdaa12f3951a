"""Writing a quantity in the target language, for when a model has to be made to."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from babel.numbers import format_compact_decimal, format_decimal, get_currency_name
from babel.units import format_unit

from nc.protection.notation import Notation, name_key
from nc.protection.quantities import Quantity, may_count, read_quantities
from nc.protection.skeleton import Found, Span
from nc.protection.spelling import Spelling

_LEAST_FORCED = 13  # of number words: a model knows the smaller ones, and inflects them


def quantity_spans(
    text: str, source: Notation, target: Notation, spelling: Spelling
) -> Iterator[Found]:
    for one in read_quantities(text, source) if may_count(text, source) else ():
        is_spelled = one.is_needed or (
            one.weight != "hint" and one.kind != "time" and (one.value or 0) >= _LEAST_FORCED
        )
        if not (one.weight == "digits" or (is_spelled and target.words.spellings(3))):
            continue
        amount = whole = written = text[one.start : one.end]
        is_roman = one.kind == "ordinal" and written.isupper() and not written.strip("IVX")
        is_copied = is_roman or one.kind == "label" or _may_be_version(one, text, source, spelling)
        if source.locale and target.locale and one.value is not None and not is_copied:
            amount = _amount(one, one.value, target)
            whole = _with_unit(one, amount, written, source, target) if one.unit else amount
        elif one.unit[3:] and written.endswith(one.unit):  # the model has to translate the unit
            amount = whole = written = written.removesuffix(one.unit).rstrip()
            one.unit = ""
        # A model inflects a unit that it knows, and finds its place in a compound.
        is_known = spelling.is_word(one.unit) or "-" in one.unit or "duration" in str(one.units)
        is_apart = (
            is_known and one.units and one.unit.rstrip(".")[3:] and written.endswith(one.unit)
        )
        own = written.removesuffix(one.unit).rstrip() if is_apart else written
        kind: Any = "number" if one.kind in ("amount", "label") or is_roman else one.kind
        has_unit = not is_apart and bool(one.unit or kind == "time")
        how = spelling.knows(written), True, has_unit, whole
        yield one.start, one.start + len(own), Span(kind, own, amount if is_apart else whole, *how)


def _may_be_version(one: Quantity, text: str, source: Notation, spelling: Spelling) -> bool:
    """As 3.10 may after a name, or with a zero that an amount would not need."""
    word = "".join(text[max(0, one.start - 30) : one.start].split()[-1:])
    is_named = word.isalpha() and not spelling.is_word(word.lower())
    is_dotted = (
        source.decimal == "." and "." in one.number[-3:] and one.end - one.start == len(one.number)
    )
    return is_dotted and (is_named or one.number[-1] == "0")


def _amount(one: Quantity, value: Decimal, target: Notation) -> str:
    words = target.words.spellings(int(value), one.kind == "ordinal")
    if one.kind == "time":
        hour, minute = divmod(int(value), 60)
        return one.number if one.number.startswith(f"{hour:02}:") else f"{hour}:{minute:02}"
    if one.kind == "ordinal":
        if words and (letters := target.conventions.ordinal_letters):
            return f"{value}{words[0][-letters:]}"
        return f"{value}." if target.has_dotted_ordinals or not words else words[0]
    if abs(value) >= 10**6 and (
        abs(one.scale) > 1 or (one.weight != "digits" and value % 10**5 == 0)
    ):
        return format_compact_decimal(
            value, format_type="long", locale=target.locale, fraction_digits=12
        )
    if one.weight != "digits" and value in range(100) and len(words) == 1:
        return words[0]
    if one.number.isdecimal() and one.scale == 1:
        return one.number
    digits = format(value.normalize() if abs(one.scale) > 1 else value, ",f")
    return digits.translate({ord(","): target.group, ord("."): target.decimal})


def _with_unit(one: Quantity, amount: str, written: str, source: Notation, target: Notation) -> str:
    """A symbol stays, and a name is translated. A dollar with no country stays so."""
    if one.kind == "time":  # a language with AM and PM has no word after 18:30
        return (
            f"{amount} {target.conventions.o_clock * ('am' not in target.periods.values())}".strip()
        )
    unit, count, symbol = one.units[0], abs(one.value or Decimal(0)), one.unit.lstrip("-")
    if source.is_currency(symbol) and not symbol.isalpha() and target.locale:
        is_first = target.locale.currency_formats["standard"].pattern[0] == "¤"
        sign, digits = amount[: amount.startswith("-")], amount.lstrip("-")
        return sign + symbol + digits if is_first else f"{amount} {symbol}"
    if name_key(symbol) in source.symbols:
        is_spaced = not written.removesuffix(symbol)[-1:].isdecimal() or unit.isupper()
        if symbol == "%" and target.locale:
            is_spaced &= "0%" not in target.locale.percent_formats[None].pattern
        return amount + " " * is_spaced + symbol
    if unit.isupper():
        name = get_currency_name(unit, count, target.locale)
        return f"{amount} {target.head(name) if symbol.isalpha() else name}"
    # The CLDR's English for plain degrees is "degrees temperature".
    named = format_unit(count, unit.replace("temperature-generic", "degree"), locale=target.locale)
    return named.replace(format_decimal(count, locale=target.locale), amount, 1)
