"""Writing a quantity in the target language, for when a model has to be made to."""

from collections.abc import Iterator
from decimal import Decimal

import regex
from babel.numbers import format_compact_decimal, format_decimal, get_currency_name
from babel.units import format_unit

from nc.protection.notation import Notation, name_key
from nc.protection.quantities import Quantity, read_quantities
from nc.protection.skeleton import Found, Span
from nc.protection.spelling import Spelling

_LEAST_FORCED = 13  # of number words: a model knows the smaller ones, and inflects them


def quantity_spans(
    text: str, source: Notation, target: Notation, spelling: Spelling
) -> Iterator[Found]:
    for one in read_quantities(text, source):
        is_small = one.weight == "small words" and (one.value or 0) < _LEAST_FORCED
        if one.weight == "hint" or is_small:
            continue
        written, end = text[one.start : one.end], one.end
        amount, whole = _translated(one, written, text[: one.start][-30:], source, target, spelling)
        is_number = one.kind in ("amount", "label") or written.isupper()  # as "IV" is
        span = Span("number" if is_number else one.kind, written, whole)  # type: ignore[arg-type]
        # A model inflects a unit that it knows, and finds its place in a compound.
        is_known = spelling.is_word(one.unit) or one.unit[:1] == "-"
        is_known |= any(unit.startswith("duration") for unit in one.units)
        if is_known and amount != whole and written.endswith(one.unit) and one.unit[2:]:
            end = one.start + len(written.removesuffix(one.unit).rstrip())
            span = span._replace(source=text[one.start : end], target=amount, with_unit=whole)
        is_legible, has_unit = spelling.knows(written), bool(one.unit) and end == one.end
        yield (
            one.start,
            end,
            span._replace(is_legible=is_legible, is_quantity=True, has_unit=has_unit),
        )


def _translated(
    one: Quantity, written: str, before: str, source: Notation, target: Notation, spelling: Spelling
) -> tuple[str, str]:
    """The amount alone, and with its unit."""
    if one.value is None or one.kind == "label" or not (source.locale and target.locale):
        return written, written
    if one.kind == "ordinal":
        return (whole := written if one.weight == "words" else _ordinal(one.value, target)), whole
    if one.kind == "time":
        hour, minute = divmod(int(one.value), 60)
        clock = one.number if one.number.startswith(f"{hour:02}:") else f"{hour}:{minute:02}"
        suffix = f" {target.conventions.o_clock}" * bool(
            one.unit and "am" not in target.periods.values()
        )
        whole = (clock + suffix).rstrip()
        return str(hour) if one.number == str(hour) and hour < 13 else whole, whole
    amount = _amount(one, target)
    if not one.units:
        # After a name, or with a zero that an amount would not need, 3.10 may be a version.
        word = "".join(before.split()[-1:])
        is_named = word.isalpha() and not spelling.is_ordinarily_lower(word)
        is_dotted = source.decimal == "." and regex.fullmatch(r"\d+\.\d\d?", written)
        amount = written if is_dotted and (is_named or written[-1] == "0") else amount
        return amount, amount
    return amount, _with_unit(one, amount, written, source, target)


def _ordinal(value: Decimal, target: Notation) -> str:
    spelled = next(iter(target.words.spellings(int(value), True)), "")
    if letters := target.conventions.ordinal_letters:
        return f"{value}{spelled[-letters:]}"
    return f"{value}." if target.has_dotted_ordinals or not spelled else spelled


def _amount(one: Quantity, target: Notation) -> str:
    value = one.value or Decimal(0)
    if abs(value) >= 10**6 and (one.scale > 1 or (one.weight != "digits" and value % 10**5 == 0)):
        return format_compact_decimal(
            value, format_type="long", locale=target.locale, fraction_digits=12
        )
    if (
        one.weight != "digits"
        and value < 100
        and len(words := target.words.spellings(int(value))) == 1
    ):
        return words[0]
    if one.number.isdecimal() and one.scale == 1 and value >= 0:
        return one.number
    digits = format(value.normalize() if one.scale > 1 else value, ",f")
    return digits.translate({ord(","): target.group, ord("."): target.decimal})


def _with_unit(one: Quantity, amount: str, written: str, source: Notation, target: Notation) -> str:
    """A symbol stays, and a name is translated. A dollar that could be several stays a dollar."""
    unit, count, symbol = one.units[0], abs(one.value or Decimal(0)), one.unit.lstrip("-")
    if source.is_currency(symbol) and not symbol.isalpha() and target.locale:
        is_first = target.locale.currency_formats["standard"].pattern[0] == "¤"
        return symbol + amount if is_first else f"{amount} {symbol}"
    if name_key(symbol) in source.symbols:
        is_spaced = not written.removesuffix(symbol)[-1:].isdecimal() or unit.isupper()
        if symbol == "%" and target.locale:
            is_spaced &= "0%" not in target.locale.percent_formats[None].pattern
        return amount + " " * is_spaced + symbol
    if unit.isupper():
        name = get_currency_name(unit, count, target.locale)
        return f"{amount} {target.head(name) if len(set(one.units)) > 1 else name}"
    # The CLDR's English for plain degrees is "degrees temperature".
    named = format_unit(count, unit.replace("temperature-generic", "degree"), locale=target.locale)
    return named.replace(format_decimal(count, locale=target.locale), amount, 1)
