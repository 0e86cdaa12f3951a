"""Whether a translation has what its source has: each span, and the same quantities."""

from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache

import regex

from nc.protection.layout import Anchor, Part, Placement
from nc.protection.notation import Notation, name_key
from nc.protection.quantities import Quantity, read_quantities
from nc.protection.spelling import LETTER, WORD

_SPELLED = (*range(3, 21), *range(30, 100, 10))  # "one" and "two" also translate "a" and "both"


class Checker:
    def __init__(self, source: Notation, target: Notation) -> None:
        self.source, self.target = source, target
        self.quantities = lru_cache(256)(self._quantities)

    def check(self, part: Part, text: str) -> Placement:
        """Where the translation `text` has each span and quantity, or else what is amiss."""
        rest, anchors = text, []
        copied = [
            one for one in zip(part.spans, part.places, strict=True) if not one[0].is_quantity
        ]
        for span, place in sorted(copied, key=lambda one: -len(one[0].target)):
            if not (found := _find(span.target, rest, span.kind == "term")):
                return Placement(text, fault=f"it lacks {span.source}")
            anchors.append(Anchor(place, found, span.kind == "term"))
            rest = _blanked(rest, [found])
        for span, _ in copied:
            if span.kind != "term" and _find(span.target, rest, False):
                return Placement(text, fault=f"it repeats {span.source}")
        ours, theirs = self.quantities(part), read_quantities(rest, self.target)
        lacking, added = list(ours), list(theirs)
        for _, i, j in sorted(
            (_distance(one, other), i, j)
            for i, one in enumerate(ours)
            for j, other in enumerate(theirs)
            if self.agree(one, other, part.source, text)
        ):
            if ours[i] in lacking and theirs[j] in added:
                lacking.remove(ours[i])
                added.remove(theirs[j])
                if ours[i].weight in ("digits", "words"):
                    anchors.append(Anchor(*((q.start, q.end) for q in (ours[i], theirs[j]))))
        lacking, added = _without_regrouped(lacking, added), _without_regrouped(added, lacking)
        for one in lacking:
            if one.weight in ("digits", "words"):
                return Placement(text, fault=f"it lacks {part.source[one.start : one.end]}")
        for one in added:
            is_spelled = self.is_counting(part) and one.weight != "hint" and (one.value or 0) > 2
            if (one.weight == "digits" or is_spelled) and not self._is_founded(one, part, text):
                return Placement(text, fault=f"it adds {text[one.start : one.end]}")
        return Placement(text, tuple(anchors))

    def agree(self, one: Quantity, other: Quantity, source: str, text: str) -> bool:
        """Whether `other` in the translation `text` says what `one` does in `source`."""
        if one.kind == "label" or not other.values:
            return one.number == other.number and (not one.unit or one.unit == other.unit)
        if (
            one.kind == "ordinal" != other.kind
            and one.weight == "digits"
            and other.weight != "hint"
        ):
            # Beside the name of a month or a rank, an ordinal needs no ending.
            before, after = text[: other.start].split()[1:][-1:], text[other.end :].split()[:3]
            months = self.target.months.keys() & set(map(name_key, WORD.findall(" ".join(after))))
            if not (months or any(word[0].isupper() for word in before + after[:1])):
                return False
        if not one.values & other.values:
            return False
        ours, theirs = set(one.units), set(other.units)
        if ours - {""} and theirs - {""}:
            return bool(ours & theirs - {""})
        # One side may name a unit elsewhere, as in "€5 to €10" for "5 bis 10 Euro", or an age none.
        units, named = (
            (ours, _units_in(text, self.target))
            if ours
            else (theirs, _units_in(source, self.source))
        )
        return not units or any(not u or u in named or u.startswith("duration") for u in units)

    def is_counting(self, part: Part) -> bool:
        """Whether it has a number. Only then is a model apt to invent one in words."""
        return any(one.weight != "hint" for one in self.quantities(part))

    def unfounded_words(self, part: Part) -> list[str]:
        """The number words that a translation with placeholders would be inventing."""
        own = read_quantities(" _ ".join(part.texts), self.source)
        if not (self.source.words.spellings(3) and self.is_counting(part)):
            return []
        values = (value for value in _SPELLED if all(value not in one.values for one in own))
        return [word for value in values for word in self.target.words.spellings(value)]

    def _is_founded(self, added: Quantity, part: Part, text: str) -> bool:
        """Whether the source has it in some way. A word may be said twice, and digits may not."""
        others = (q for q in self.quantities(part) if {q.weight, added.weight} != {"digits"})
        if added.number in part.prefix or any(
            self.agree(q, added, part.source, text) for q in others
        ):
            return True
        # It may be a name, or open a compound such as "Dreizylinder".
        starts = (added.number.lower(), *self.source.words.spellings(int(added.value or 0)))
        words = (
            WORD.findall(part.source.lower())
            if added.weight != "digits" and not added.units
            else []
        )
        return any(word.startswith(starts) and not self.source.words.hint(word) for word in words)

    def _quantities(self, part: Part) -> list[Quantity]:
        places = zip(part.spans, part.places, strict=True)
        copied = (place for span, place in places if not span.is_quantity)
        return read_quantities(_blanked(part.source, copied), self.source)


def _find(wanted: str, text: str, may_be_capitalised: bool) -> tuple[int, int] | None:
    forms = {wanted, wanted[0].upper() + wanted[1:]} if may_be_capitalised else {wanted}
    edge = rf"(?:{LETTER}|\d)"
    # "A5" may be written "A 5".
    pattern = regex.sub(r"(?<=\p{Lu})(?=\d)", "[ -]?", "|".join(map(regex.escape, forms)))
    found = regex.search(rf"(?V1)(?<!{edge})(?:{pattern})(?!{edge})", text)
    return found.span() if found else None


def _blanked(text: str, places: Iterable[tuple[int, int]]) -> str:
    for start, end in places:
        text = text[:start] + "_" * (end - start) + text[end:]
    return text


def _distance(one: Quantity, other: Quantity) -> tuple[int, ...]:
    """Digits are paired first, so that a hint never takes their partner."""
    ranks = [("digits", "words", "small words", "hint").index(q.weight) for q in (one, other)]
    return sum(ranks), not set(one.units) & set(other.units), one.kind != other.kind


def _without_regrouped(ours: list[Quantity], theirs: list[Quantity]) -> list[Quantity]:
    """Less those whose digits the other side groups otherwise: 4:0 as 4-0, or a date's."""

    def groups(one: Quantity) -> list[int]:
        is_plain = one.kind != "label" and (not one.unit or " " in one.number) and one.scale == 1
        whole = [(int(v),) for v in one.values if isinstance(v, Decimal) and v == int(v)]
        own = [v for v in one.values if isinstance(v, tuple)] or whole
        return list(max(own) if one.kind != "time" else min(own)) if own and is_plain else []

    def is_regrouped(own: list[int]) -> bool:
        spare = [g for one in map(groups, theirs) if len(one) + len(own) > 2 for g in one]
        return bool(own) and Counter(own) <= Counter(spare)

    return [one for one in ours if not is_regrouped(groups(one))]


def _units_in(text: str, notation: Notation) -> set[str]:
    """The units that a text names anywhere, in compounds too."""
    words = WORD.findall(text.lower())
    names = [word for word in words if not (word.isalpha() and len(word) == 1)]
    names += [
        part for word in words for n in range(4, len(word[:30])) for part in (word[:n], word[-n:])
    ]
    return {unit for name in names for unit in notation.units.get(name, ())}
