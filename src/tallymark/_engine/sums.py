"""Sums by integer key, for tables too large to lay out, and running totals of any tables."""

from collections.abc import Sequence
from functools import reduce
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from tallymark._engine.arrays import Array

_FEW = 512


def sum_by_key(keys: Array, amounts: Array | None) -> tuple[Array, Array]:
    """The distinct keys (int64, not negative) in order, and the sum of each one's amounts.

    Without amounts, each key counts 1, and `keys` is sorted in place.
    """
    if not len(keys):
        return keys.copy(), np.zeros(0, np.int64 if amounts is None else amounts.dtype)
    if amounts is None:
        keys.sort()
        starts = run_starts(keys)
        counts = np.empty(len(starts), np.int64)
        counts[:-1] = starts[1:]
        counts[-1] = len(keys)
        return keys[starts], np.subtract(counts, starts, out=counts)
    keys, order = sorted_with_order(keys)
    starts = run_starts(keys)
    return keys[starts], run_sums(amounts[order], starts)


def sorted_with_order(keys: Array) -> tuple[Array, Array]:
    """The keys (int64, not negative) in order, and the stable order that sorts them."""
    bits = len(keys).bit_length()
    if len(keys) <= _FEW or int(keys.max()).bit_length() + bits > 63:
        order = keys.argsort(kind="stable")
        return keys[order], order
    # With its position in its low bits, a key goes through the vectorised sort: no argsort.
    packed = keys << bits
    packed |= np.arange(len(keys))
    packed.sort()
    order = packed & ((1 << bits) - 1)
    packed >>= bits
    return packed, order


def distinct(keys: Array, span: int) -> tuple[Array, Array]:
    """The distinct keys (int64, from 0 to below `span`) in order, and each key's position there."""
    if span <= 64 * len(keys):
        seen = np.zeros(span, bool)
        seen[keys] = True
        return seen.nonzero()[0], keys.astype(np.int32) if seen.all() else ranks(seen)[keys]
    ordered, order = sorted_with_order(keys)
    starts_run = np.diff(ordered, prepend=-1) > 0
    positions = np.empty(len(keys), np.int32)
    positions[order] = ranks(starts_run)
    return ordered[starts_run], positions


def ranks(seen: Array) -> Array:
    """For each true entry, how many true ones come before it."""
    before: Array = seen.cumsum(dtype=np.int32) - 1
    return before


class Sums(NamedTuple):
    """Rows of one or more codes from 0 up, with one or more amounts for each row."""

    codes: Sequence[Array]
    amounts: Sequence[Array]

    @property
    def size(self) -> int:
        return len(self.codes[0])

    @classmethod
    def sum(cls, parts: Sequence["Sums"]) -> "Sums":
        """The sums of some parts, each of which is summed already."""
        filled = [part for part in parts if part.size] or parts[-1:]
        if len(filled) == 1:
            return filled[0]
        codes, amounts = zip(*filled, strict=True)
        return cls(_concatenated(codes), _concatenated(amounts)).summed()

    def summed(self) -> "Sums":
        """Each distinct row once, in order. Amounts that are integers stay exact."""
        if not self.size:
            return self
        if len(self.codes) == len(self.amounts) == 1:
            keys, sums = sum_by_key(self.codes[0].astype(np.int64, copy=False), self.amounts[0])
            return Sums([keys], [sums])
        keys, span = packed(self.codes)
        if span <= len(keys):  # a table is then quicker than a sort
            cells, positions = distinct(keys, span)
            example_rows = np.empty(len(cells), np.intp)
            example_rows[positions] = np.arange(len(positions))
            totals = [np.zeros(len(cells), amounts.dtype) for amounts in self.amounts]
            for total, amounts in zip(totals, self.amounts, strict=True):
                np.add.at(total, positions, amounts)
            return Sums([codes[example_rows] for codes in self.codes], totals)
        keys, order = sorted_with_order(keys)
        starts = run_starts(keys)
        first_rows = order[starts]
        return Sums(
            [codes[first_rows] for codes in self.codes],
            [run_sums(amounts[order], starts) for amounts in self.amounts],
        )


def _concatenated(parts: Sequence[Sequence[Array]]) -> list[Array]:
    """Join several lists of columns, column by column."""
    return list(map(np.concatenate, zip(*parts, strict=True)))


def packed(columns: Sequence[Array]) -> tuple[Array, int]:
    """One key for each row's codes, which sorts as they do, and a number above every key."""
    keys = columns[0].astype(np.int64)
    span = int(keys.max(initial=0)) + 1
    for codes in columns[1:]:
        width = int(codes.max(initial=0)) + 1
        if span * width >= 1 << 63:  # renumber the keys so far, or they would overflow
            keys = distinct(keys, span)[1].astype(np.int64)
            span = len(keys)
        keys *= width
        keys += codes
        span *= width
    return keys, span


def run_starts(values: Array) -> Array:
    """The positions at which a value differs from the one before it."""
    starts_run = np.empty(len(values), bool)
    starts_run[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts_run[1:])
    return starts_run.nonzero()[0]


def run_sums(values: Array, starts: Array) -> Array:
    """The sum of each run of values. A running total is quicker, and exact only for integers."""
    sums: Array
    if values.dtype == np.int64:
        sums = np.diff(values.cumsum()[starts[1:] - 1], prepend=0, append=values.sum())
    else:
        sums = np.add.reduceat(values, starts)
    return sums


_LEAST_ROOM = 1 << 17
_COST_OF_A_PART = 64


class Summable(Protocol):
    """A table that can be added to others of its kind."""

    @property
    def size(self) -> int:
        """About how many entries it holds."""

    @classmethod
    def sum(cls, parts: Sequence[Self]) -> Self: ...


S = TypeVar("S", bound=Summable)


class Total(NamedTuple, Generic[S]):
    """A running total of tables.

    New parts wait until they outgrow the sum so far, so each costs about its own size to add.
    `room` is how many more entries may wait.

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
        total = self.parts[0].sum(self.parts)
        return Total((total,), max(_LEAST_ROOM, 3 * total.size))
