"""`Total`: a running sum of tables, in memory that follows the sum and not the batches."""

from collections.abc import Sequence
from functools import reduce
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

_LEAST_ROOM = 1 << 17
_COST_OF_A_PART = 64


class Summable(Protocol):
    """What adds to others of its kind."""

    @property
    def size(self) -> int:
        """About how many entries it holds."""

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self: ...


S = TypeVar("S", bound=Summable)


class Total(NamedTuple, Generic[S]):
    """Parts wait until they outgrow the sum so far, so each costs about its own size to add.

    Adding gives a new total and leaves this one as it was, so no interrupt can damage it.
    """

    parts: tuple[S, ...] = ()
    room: int = _LEAST_ROOM

    def plus(self, part: S) -> "Total[S]":
        grown = Total((*self.parts, part), self.room - part.size - _COST_OF_A_PART)
        return grown if grown.room >= 0 else grown.settled()

    def joined(self, other: "Total[S]") -> "Total[S]":
        return reduce(Total.plus, other.parts, self)

    def settled(self) -> "Total[S]":
        """The same total in one part, or in none if nothing was added."""
        if len(self.parts) < 2 and self.room >= 0:
            return self
        whole = self.parts[0].sum(self.parts)
        return Total((whole,), max(_LEAST_ROOM, 3 * whole.size))
