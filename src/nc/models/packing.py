"""Leaving out the beams that have died, wherever their order doesn't matter."""

from typing import NamedTuple, Protocol, Self

from torch import Tensor

from nc.models.ops import positions_of, take_pairs


class Packing(Protocol):
    def pack(self, x: Tensor) -> Tensor:
        """[B, K, ...] to [R, ...]."""

    def unpack(self, rows: Tensor) -> Tensor:
        """[R, ...] to [B, K, ...]."""


def sentences_of_rows(packing: Packing, beams: Tensor) -> Tensor:
    """[R], given any tensor [B, K]."""
    return packing.pack(positions_of(beams, 0)[:, None].expand_as(beams))


class LiveBeams(NamedTuple):
    pairs: Tensor  # [R, 2]: each row's sentence and beam
    rows: Tensor  # [B, K]. A dead beam borrows another's.

    @classmethod
    def of(cls, is_alive: Tensor) -> Self:
        rows = is_alive.flatten().long().cumsum(0) - 1
        return cls(is_alive.nonzero(), rows.view_as(is_alive))

    def pack(self, x: Tensor) -> Tensor:
        return take_pairs(x, self.pairs)

    def unpack(self, rows: Tensor) -> Tensor:
        return rows[self.rows]


class AllBeams(NamedTuple):
    """For a device on which no shape may depend on values."""

    beams: int

    def pack(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1)

    def unpack(self, rows: Tensor) -> Tensor:
        return rows.unflatten(0, (-1, self.beams))


class Unpacked:
    """For whole sentences, which stay as they are."""

    def pack(self, x: Tensor) -> Tensor:
        return x

    def unpack(self, rows: Tensor) -> Tensor:
        return rows
