"""Sums by integer key, for tables too large to lay out."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
        counts[:-1], counts[-1] = starts[1:], len(keys)
        return keys[starts], np.subtract(counts, starts, out=counts)
    keys, order = sorted_with_order(keys)
    starts = run_starts(keys)
    return keys[starts], np.add.reduceat(amounts[order], starts)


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
    new = np.diff(ordered, prepend=-1) > 0
    positions = np.empty(len(keys), np.int32)
    positions[order] = ranks(new)
    return ordered[new], positions


def ranks(seen: Array) -> Array:
    """For each true entry, how many true ones come before it."""
    before: Array = seen.cumsum(dtype=np.int32) - 1
    return before


class Sums(NamedTuple):
    """Rows of one or more codes from 0 up, with one or more amounts for each row."""

    codes: Sequence[Array]
    amounts: Sequence[Array]

    def summed(self) -> "Sums":
        """Each distinct row once, in order. Amounts that are integers stay exact."""
        if not len(self.codes[0]):
            return self
        if len(self.codes) == len(self.amounts) == 1:
            keys, sums = sum_by_key(self.codes[0].astype(np.int64, copy=False), self.amounts[0])
            return Sums([keys], [sums])
        keys, span = packed(self.codes)
        if span <= len(keys):  # a table is then quicker than a sort
            cells, places = distinct(keys, span)
            examples = np.empty(len(cells), np.intp)
            examples[places] = np.arange(len(places))
            totals = [np.zeros(len(cells), amounts.dtype) for amounts in self.amounts]
            for total, amounts in zip(totals, self.amounts, strict=True):
                np.add.at(total, places, amounts)
            return Sums([codes[examples] for codes in self.codes], totals)
        keys, order = sorted_with_order(keys)
        starts = run_starts(keys)
        firsts = order[starts]
        return Sums(
            [codes[firsts] for codes in self.codes],
            [np.add.reduceat(amounts[order], starts) for amounts in self.amounts],
        )


def packed(columns: Sequence[Array]) -> tuple[Array, int]:
    """One key for each row's codes, which sorts as they do, and a number above every key."""
    keys = columns[0].astype(np.int64)
    span = int(keys.max(initial=0)) + 1
    for codes in columns[1:]:
        width = int(codes.max(initial=0)) + 1
        if span * width >= 1 << 63:
            keys, span = distinct(keys, span)[1].astype(np.int64), len(keys)
        keys *= width
        keys += codes
        span *= width
    return keys, span


def run_starts(values: Array) -> Array:
    """The positions at which a value differs from the one before it."""
    new = np.empty(len(values), bool)
    new[:1] = True
    np.not_equal(values[1:], values[:-1], out=new[1:])
    return new.nonzero()[0]


class RunningSums(NamedTuple):
    """Sums that arrive in parts, in memory that follows the distinct rows.

    Adding gives a new one and leaves this one as it was, so no interrupt can damage it.
    """

    parts: tuple[Sums, Any]
    """The newest part and, in the same form, those before it."""
    waiting: int
    room: int

    @classmethod
    def empty(cls, columns: int, amounts: int = 1) -> "RunningSums":
        return _settled(Sums([np.zeros(0, np.int32)] * columns, [np.zeros(0, np.int64)] * amounts))

    def plus(self, part: Sums) -> "RunningSums":
        """Parts are summed once they outgrow the sums so far, so each costs about its own size."""
        size = len(part.codes[0])
        if not size:  # an empty part of floats must not turn integer sums into floats
            return self if len(self.parts[0].codes[0]) else _settled(part)
        grown = RunningSums((part, self.parts), self.waiting + size + 64, self.room)
        return grown if grown.waiting <= grown.room else _settled(grown.total())

    def total(self) -> Sums:
        """The sum of all the parts."""
        if not self.waiting:
            return self.parts[0]
        parts, link = [], self.parts
        while link is not None:
            part, link = link
            parts.append(part)
        codes, amounts = zip(*(x for x in reversed(parts) if len(x.codes[0])), strict=True)
        joined = ([*map(np.concatenate, zip(*x, strict=True))] for x in (codes, amounts))
        return Sums(*joined).summed()

    def settled(self) -> "RunningSums":
        """The same sums in one part, which `total` returns at no cost."""
        return _settled(self.total())


def _settled(total: Sums) -> RunningSums:
    return RunningSums((total, None), 0, max(1 << 17, 3 * len(total.codes[0])))
