"""Whether a translation has what its source has: each span, and the same quantities."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache

import regex

from nc.protection.layout import Anchor, Part, Place, Placement, blanked
from nc.protection.notation import Notation
from nc.protection.quantities import Quantity, may_count, read_quantities
from nc.protection.skeleton import Span
from nc.protection.spelling import LETTER, WORD

_SPELLED = (*range(3, 21), *range(30, 100, 10))  # "one" and "two" also translate "a" and "both"


class Checker:
    def __init__(self, source: Notation, target: Notation, placeholders: str = "") -> None:
        self.source, self.target, self._placeholders = source, target, placeholders
        self.quantities = lru_cache(1 << 13)(self._quantities)  # the parts of a chunk of lines

    def check(self, part: Part, text: str) -> Placement:
        """Where the translation `text` has each span and quantity, or else what is amiss."""
        rest, anchors, copied = text, [], _copied(part)
        for span, place in sorted(copied, key=lambda one: -len(one[0].target)):
            if not (found := _find(span, rest)):
                return Placement(text, fault=f"it lacks {span.source}")
            anchors.append(Anchor(place, found, span.is_word))
            rest = blanked(rest, [found])
        for span in (span for span, _ in copied if span.kind != "term" and _find(span, rest)):
            return Placement(text, fault=f"it repeats {span.source}")
        for sign in (sign for sign in self._placeholders if sign in rest):
            if sign not in "".join(part.texts):
                return Placement(text, fault=f"it adds {sign}")
        source, lacking, added = (
            part.source,
            list(self.quantities(part)),
            read_quantities(rest, self.target),
        )
        for one, other in sorted(itertools.product(lacking, added), key=_distance):
            if one in lacking and other in added and self.agree(one, other, source, text):
                lacking.remove(one)
                added.remove(other)
                anchors += [Anchor((one.start, one.end), (other.start, other.end))] * one.is_needed
        for one in (one for one in _without_regrouped(lacking, added) if one.is_needed):
            return Placement(text, fault=f"it lacks {source[one.start : one.end]}")
        for low, high in itertools.pairwise(sorted(anchors)):
            is_range = source[low.source[1] : high.source[0]].strip() in ("-", "–")
            if is_range and text[low.target[1] : high.target[0]].strip()[-1:] in tuple(".!?"):
                return Placement(text, fault=f"it splits {source[low.source[0] : high.source[1]]}")
        for one in _without_regrouped(added, lacking):
            is_spelled = self.is_counting(part) and one.weight != "hint" and (one.value or 0) > 2
            if (one.weight == "digits" or is_spelled) and not self._is_founded(one, part, text):
                return Placement(text, fault=f"it adds {text[one.start : one.end]}")
        return Placement(text, tuple(anchors))

    def agree(self, one: Quantity, other: Quantity, source: str, text: str) -> bool:
        """Whether `other` in the translation `text` says what `one` does in `source`."""
        if one.kind == "label" or not other.values:
            return one.number == other.number and (not one.unit or one.unit == other.unit)
        if not one.values & other.values:
            return False
        if (
            one.kind == "ordinal" != other.kind
            and one.weight == "digits"
            and other.weight != "hint"
        ):
            # Beside the name of a month or a rank, an ordinal needs no ending.
            before, after = text[: other.start].split()[1:][-1:], WORD.findall(text, other.end)[:3]
            joined = itertools.takewhile(lambda word: word not in ".,:;", after)
            has_month = any(word.lower() in self.target.months for word in joined)
            is_named = has_month or any(word[0].isupper() for word in before + after[:1])
            return is_named and not text[other.end : other.end + 1].isalpha()
        ours, theirs = set(one.units), set(other.units)
        if ours - {""} and theirs - {""}:
            return bool(ours & theirs - {""})
        # An age needs no unit, and one may be named elsewhere: "€5 to €10" for "5 bis 10 Euro".
        side, units = (text, self.target) if ours else (source, self.source), ours or theirs
        return not units or any(not u or "duration" in u or u in _units_in(*side) for u in units)

    def is_counting(self, part: Part) -> bool:
        """Whether it has a number. Only then is a model apt to invent one in words."""
        is_read = self.source.words.spellings(3) and may_count(part.source, self.source)
        found = self.quantities(part) if is_read else ()
        return any(one.weight != "hint" or (one.value or 0) > 2 for one in found)

    def unfounded_words(self, part: Part) -> list[str]:
        """The number words that a translation with placeholders would be inventing."""
        own = read_quantities(" _ ".join(part.texts), self.source)
        if not self.is_counting(part):
            return []
        values = (value for value in _SPELLED if all(value not in one.values for one in own))
        return [word for value in values for word in self.target.words.spellings(value)]

    def _is_founded(self, added: Quantity, part: Part, text: str) -> bool:
        """Whether the source has it in some way. A word may be said twice, and digits may not."""
        others = (q for q in self.quantities(part) if {q.weight, added.weight} != {"digits"})
        # A word may be a name, or open a compound such as "Dreizylinder".
        starts = (added.number.lower(), *self.source.words.spellings(int(added.value or 0)))
        words = (word for word in WORD.findall(part.source.lower()) if word.startswith(starts))
        is_part = (
            added.weight != "digits"
            and not added.units
            and not all(map(self.source.words.hint, words))
        )
        is_given = is_part or added.number in part.prefix
        return is_given or any(self.agree(one, added, part.source, text) for one in others)

    def _quantities(self, part: Part) -> list[Quantity]:
        found = read_quantities(blanked(part.source, (at for _, at in _copied(part))), self.source)
        for one in found:  # we can't demand what we can't read in the target language
            one.weight = (
                one.weight if one.weight == "digits" or self.target.words.spellings(3) else "hint"
            )
            one.units = one.units if self.target.locale or not one.unit[3:] else ()
        return found


def _copied(part: Part) -> list[tuple[Span, Place]]:
    spans = zip(part.spans, part.places, strict=True) if part.spans else ()
    return [(span, place) for span, place in spans if not span.is_quantity]


def _find(span: Span, text: str) -> Place | None:
    forms = [span.target, *span.forms]
    forms += [form[0].upper() + form[1:] for form in forms if span.is_word]
    # "A5" may be written "A 5".
    pattern = regex.sub(r"(?<=\p{Lu})(?=\d)", "[ -]?", "|".join(map(regex.escape, forms)))
    found = regex.search(rf"(?V1)(?<!{LETTER}|\d)(?:{pattern})(?!{LETTER}|\d)", text)
    return found.span() if found else None


def _distance(pair: tuple[Quantity, Quantity]) -> tuple[int, ...]:
    """Digits are paired first, so that a hint never takes their partner."""
    ranks = [("digits", "words", "small words", "hint").index(one.weight) for one in pair]
    return sum(ranks), set(pair[0].units).isdisjoint(pair[1].units), pair[0].kind != pair[1].kind


def _without_regrouped(ours: list[Quantity], theirs: list[Quantity]) -> Iterator[Quantity]:
    """Less those whose digits the other side groups otherwise: 4:0 as 4-0, or a date's."""
    for one in ours:
        spare = [g for other in theirs if len(other.groups + one.groups) > 2 for g in other.groups]
        if not (one.groups and Counter(one.groups) <= Counter(spare)):
            yield one


def _units_in(text: str, notation: Notation) -> set[str]:
    """The units that a text names anywhere, in compounds too."""
    words = WORD.findall(text.lower())
    names = [word for word in words if not (word.isalpha() and len(word) == 1)]
    names += [
        w[cut] for w in words for n in range(4, len(w[:30])) for cut in (slice(n), slice(-n, None))
    ]
    return {unit for name in names for unit in notation.units.get(name, ())}
