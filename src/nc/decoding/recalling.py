"""Answering from a memory where it has the very words, which needs no model."""

from collections.abc import Callable

from nc.decoding.protected import Protector
from nc.memory.index import similarity
from nc.memory.repair import Repairer
from nc.memory.units import Memory, Unit, untagged
from nc.protection.layout import Layout, Placement, Slot
from nc.protection.restoring import restored
from nc.protection.skeleton import Skeleton
from nc.selection.choice import Match
from nc.text.lines import clean, on_one_line
from nc.text.segment import Item, Piece, Segment

_ENDINGS = ".…:"


class Recaller:
    def __init__(
        self, memory: Memory, protector: Protector, read: Callable[[str], Segment]
    ) -> None:
        """`read` finds the markup in a unit."""
        self._memory, self._protector = memory, protector
        self._repairer = Repairer(protector.splitter, read)

    def whole(
        self, given: str | Segment, segment: str | Segment
    ) -> tuple[list[Piece], Match] | None:
        """The stored translation of a line or a passage, ready to be written.

        `segment` is what the decoder has read of the `given` text.
        """
        text = str(given)
        is_text = isinstance(given, str) or not any(isinstance(one, Item) for one in given.pieces)
        exact = self._memory.exact(text)
        if is_text and (literal := _as_stored(exact, text) if exact else self._with_ending(text)):
            unit, found = literal
            return [found if isinstance(given, str) else given.escape(found)], _match(unit, text)
        if isinstance(segment, str):
            return None
        blanked = "".join(one if isinstance(one, str) else "<x>" for one in segment.pieces)
        alike = (one for own in {text: 0, blanked: 0} for one in self._memory.with_words_of(own))
        if not (units := [*filter(None, [exact]), *alike]):
            return None
        wanted = self._repairer.of_segment(skeleton := Skeleton(segment.pieces))
        if not (repaired := self._repairer.repaired(units, wanted, is_part=False)):
            return None
        found = repaired[1] if "\n" in text else on_one_line(repaired[1])
        written = skeleton.written(_spaced_as(skeleton.text, found), segment.escape)
        return written, _match(repaired[0], text)

    def _with_ending(self, text: str) -> tuple[Unit, str] | None:
        """The unit of a label that this text has with an ellipsis or a colon, and its result."""
        label = text.strip().rstrip(_ENDINGS)
        ending = text.strip()[len(label) :]
        unit = self._memory.exact(label) if ending in ("...", "…", ":") else None
        if not (unit and unit.target[-1].isalnum()):
            return None
        return unit, _spaced_as(text, on_one_line(unit.target) + ending)

    def sentences(self, layout: Layout) -> list[Unit]:
        """Put a stored translation in the place of each part that has one, and return the units."""
        used, protector = [], self._protector
        for place, slot in enumerate(layout.pieces):
            if not isinstance(slot, Slot) or slot.part.prefix or slot.has_guessed_capitals:
                continue
            part = slot.part
            units = [
                *filter(None, [self._memory.exact(part.source)]),
                *self._memory.with_words_of(part.source),
            ]
            if units and (
                found := self._repairer.repaired(units, self._repairer.of_part(part), True)
            ):
                placement = protector.checker.check(part, text := " ".join(found[1].split()))
                placement = Placement(text) if placement.fault else placement
                layout.pieces[place] = restored(slot, placement, protector.model)
                used.append(found[0])
        return used


def best_match(units: list[Unit], text: str) -> Match | None:
    return max((_match(one, text) for one in units), key=lambda m: m.similarity, default=None)


def _as_stored(unit: Unit, text: str) -> tuple[Unit, str]:
    target = unit.target if "\n" in text else on_one_line(unit.target)
    return unit, target if text == unit.source else _spaced_as(text, target)


def _match(unit: Unit, text: str) -> Match:
    """Only an exact one has a similarity of 1."""
    if clean(unit.source) == clean(text):
        return Match(*unit, 1.0)
    return Match(
        *unit,
        min(0.99, round(similarity(*(clean(untagged(one)) for one in (unit.source, text))), 2)),
    )


def _spaced_as(source: str, target: str) -> str:
    lead, trail = source[: -len(source.lstrip())], source[len(source.rstrip()) :]
    return lead + target.strip() + trail
