"""Count how often each combination of integer keys occurs, by the fastest way that fits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Codes
from tallymark._engine.dense import (
    BLOCK,
    Weights,
    Window,
    add_pairs,
    count_dense,
    empty_table,
    filled_cells,
    lanes_for,
    with_squares,
)
from tallymark._engine.jit import kernel
from tallymark._engine.numbering import number_items
from tallymark._engine.rows import blocks, value_range
from tallymark._engine.sums import Sums, Total, distinct, ranks, run_starts, sum_by_key
from tallymark._engine.threads import over_rows

_WIDEST = 1 << 20
"""Keys that span more than this are hashed into a narrow range first."""

FEW_ROWS = 1 << 15
"""The most rows for `count_few`."""

_MOST_FOLDED = 12
_SPARE_CELLS, _STEP = 1 << 10, 1 << 21
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


class Axis(NamedTuple):
    """The distinct keys of one column, and each cell's position among them."""

    keys: Array
    positions: Codes


class Joint(NamedTuple):
    """Every combination that some row has, even if its weights are all zero, in key order.

    With weights, the real part of a count is their sum, and the imaginary part that of the squares.
    """

    axes: tuple[Axis, ...]
    counts: Array


def count_joint(columns: Sequence[Codes], weights: Weights) -> Joint:
    """Count the rows of two or more equally long columns of keys."""
    if not len(columns[0]):
        nothing = Axis(np.zeros(0, np.int64), np.zeros(0, np.int32))
        return Joint(
            (nothing,) * len(columns), np.zeros(0, np.int64 if weights is None else complex)
        )
    if len(columns) == 2:
        return _count_pairs(columns[0], columns[1], weights)
    if len(columns) > _MOST_FOLDED:
        return _count_many(columns, weights)
    first, second = _narrowed(columns[0]), _narrowed(columns[1])
    size = first.span * second.span
    both = np.empty(len(first.keys), np.int8 if size < 128 else np.int32 if size < 1 << 31 else int)
    window = first.low, first.span, second.low, second.span
    over_rows(lambda x: _fold(first.keys[x], second.keys[x], window, both[x]), len(both))
    (folded, *rest), counts = count_joint([both, *columns[2:]], weights)
    rows, columns_ = np.divmod(folded.keys.astype(np.int64)[folded.positions], second.span)
    joint = Joint((first.axis(rows), second.axis(columns_), *rest), counts)
    return joint if first.originals is None and second.originals is None else _sorted(joint)


def _count_many(columns: Sequence[Codes], weights: Weights) -> Joint:
    """Pack each row's keys into one, and sort once. Folding would hash and sort for each column."""
    narrow, packed, span = [*map(_narrowed, columns)], np.zeros(len(columns[0]), np.int64), 1
    for column in narrow:
        if span * column.span >= 1 << 62:
            packed, span = distinct(packed, span)[1].astype(np.int64), len(packed)
        packed *= column.span
        packed += np.subtract(column.keys, column.low, dtype=np.int64)
        span *= column.span
    cells, positions = distinct(packed, span)
    examples = np.empty(len(cells), np.intp)
    examples[positions] = np.arange(len(positions))
    axes = (x.axis(np.subtract(x.keys[examples], x.low, dtype=np.int64)) for x in narrow)
    joint = Joint(tuple(axes), _count_pairs(positions, positions, weights).counts)
    return joint if all(column.originals is None for column in narrow) else _sorted(joint)


def _sorted(joint: Joint) -> Joint:
    """Cells in the order of their keys. Hashing has none, and two counts must line up."""
    axes = []
    for keys, positions in joint.axes:
        rising, rank = np.unique(keys, return_inverse=True)
        axes.append(Axis(rising, rank.astype(np.int32).take(positions)))
    order = np.lexsort([axis.positions for axis in reversed(axes)])
    return Joint(tuple(Axis(x.keys, x.positions[order]) for x in axes), joint.counts[order])


def _fold_plainly(first: Codes, second: Codes, window: Window, both: Array) -> None:
    top, _, left, width = window
    # Narrow integers wrap around, which is quick, and comes right since the result fits.
    offset = np.array((top * width + left) % (1 << 64), np.uint64).astype(both.dtype)
    for rows in blocks(slice(0, len(both))):
        cells = first[rows].astype(both.dtype)
        cells *= width
        cells += second[rows].astype(both.dtype, copy=False)
        np.subtract(cells, offset, out=both[rows])


@kernel(_fold_plainly, nanoseconds=1)
def _fold(first: Codes, second: Codes, window: Window, both: Array) -> None:
    """Write one key for each row's two, which lie in the window."""
    top, _, left, width = window
    for i in range(len(both)):
        both[i] = (np.int64(first[i]) - top) * width + (np.int64(second[i]) - left)


def count_few(truth: Array, predicted: Array) -> tuple[Sequence[int], Codes, Codes, Array]:
    """Count from one to `FEW_ROWS` rows of integers, in as few NumPy calls as can be.

    Returns the values that either column holds, and each cell's row, column and count.
    """
    if truth.dtype.kind == "b" or predicted.dtype.kind == "b":  # whose bytes may be above 1
        truth, predicted = (
            np.minimum(x.view(np.uint8), 1) if x.dtype.kind == "b" else x
            for x in (truth, predicted)
        )
    # As unsigned numbers, negative ones are the greatest.
    true = truth.item(truth.view(_UNSIGNED[truth.itemsize]).argmax())
    called = predicted.item(predicted.view(_UNSIGNED[predicted.itemsize]).argmax())
    top, rows = max(true, called), len(truth)
    size = top + 1
    values: Array | None = None
    if true < 0 or called < 0 or size > 16 * rows + _SPARE_CELLS:
        values = np.concatenate((truth, predicted), dtype=np.int64)
        values.sort()
        values = values[run_starts(values)]
        truth, predicted = values.searchsorted(truth), values.searchsorted(predicted)
        size = len(values)
    fits = size * size <= 4 * rows + _SPARE_CELLS
    if fits and add_pairs.pays(rows, (truth.dtype, predicted.dtype)):
        table: Array = np.zeros(size * size * lanes_for(size * size, rows), np.int32)
        room = np.empty(BLOCK, np.uint32)
        add_pairs.tuned(truth, predicted, None, (0, size, 0, size), table, room)
        table = table[: size * size].astype(np.int64)
    else:
        cells = truth.astype(np.int64, copy=False) * size
        cells += predicted
        table = np.bincount(cells) if fits else cells
    if fits:
        cells = table.nonzero()[0]
        counts = table[cells]
    else:
        cells, counts = sum_by_key(cells, None)
    row_of, column_of = np.divmod(cells, size)
    if values is None and len(cells) <= top * top:  # so few that a class may be absent
        codes = np.zeros(size, np.int32)
        codes[row_of] = codes[column_of] = 1
        if len(present := codes.nonzero()[0]) < size:
            codes[present] = np.arange(len(present), dtype=np.int32)
            return present.tolist(), codes.take(row_of), codes.take(column_of), counts
    found = range(size) if values is None else values.tolist()
    return found, row_of.astype(np.int32), column_of.astype(np.int32), counts


def _count_pairs(first: Codes, second: Codes, weights: Weights) -> Joint:
    if (dense := count_dense(first, second, weights)) is not None:
        return _listed(*dense)
    rows, columns = _narrowed(first), _narrowed(second)
    if rows.originals is None and columns.originals is None:
        return _count_sparse(rows, columns, weights)
    (row_axis, column_axis), counts = _count_pairs(rows.keys, columns.keys, weights)
    return _sorted(Joint((rows.restored(row_axis), columns.restored(column_axis)), counts))


def _listed(table: Array, window: Window) -> Joint:
    """The filled cells of a flat table."""
    top, height, left, width = window
    filled = filled_cells(table)
    cells = filled.nonzero()[0]
    ends = cells.searchsorted(np.arange(0, len(table) + 1, width))
    sizes = ends[1:] - ends[:-1]
    rows = sizes.nonzero()[0]
    row_of = np.arange(len(rows), dtype=np.int32).repeat(sizes[rows])
    column_of = cells.astype(np.int32)
    column_of -= np.arange(0, len(table), width, dtype=np.int32).repeat(sizes)
    seen: Array = np.logical_or.reduce(filled.reshape(height, width))
    columns = seen.nonzero()[0]
    column_of = column_of if len(columns) == width else ranks(seen).take(column_of)
    counts = table.take(cells).astype(np.promote_types(table.dtype, np.int64), copy=False)
    return Joint((Axis(rows + top, row_of), Axis(columns + left, column_of)), counts)


class _Narrow(NamedTuple):
    """Keys from `low` to `low + span`, with their originals if they were hashed to get there."""

    keys: Codes
    low: int
    span: int
    originals: Array | None

    def restored(self, axis: Axis) -> Axis:
        return axis if self.originals is None else Axis(self.originals[axis.keys], axis.positions)

    def axis(self, offsets: Array) -> Axis:
        """The axis of cells that lie these offsets above `low`."""
        seen, positions = distinct(offsets, self.span)
        return self.restored(Axis(seen + self.low, positions))


def _narrowed(keys: Codes) -> _Narrow:
    lows, highs = zip(*over_rows(lambda rows: value_range(keys[rows]), len(keys)), strict=True)
    low, span = min(lows), max(highs) - min(lows) + 1
    if span <= max(_WIDEST, len(keys)):
        return _Narrow(keys, low, span, None)
    numbers, originals = number_items(keys)
    return _Narrow(numbers, 0, len(originals), originals)


def _count_sparse(rows: _Narrow, columns: _Narrow, weights: Weights) -> Joint:
    """Count more cells than a table could hold, by sorting their numbers."""
    shift = columns.span.bit_length()

    def numbered(true: Array, called: Array) -> Array:
        cells: Array = (true - np.int64(rows.low)) << shift | (called - np.int64(columns.low))
        return cells

    def count(part: slice) -> Sums:
        # A useful classifier is mostly right, so a table of the diagonal leaves few rows to sort.
        pays = rows.span <= 4 * len(rows.keys)
        sums, diagonal = Total[Sums](), empty_table(rows.span * pays, weights, np.int64)
        for block in blocks(part, _STEP):
            true, called = rows.keys[block], columns.keys[block]
            some = None if weights is None else with_squares(weights[block])
            if pays:
                right = true == called
                hits = right.astype(np.int64) if some is None else np.where(right, some, -0.0)
                np.add.at(diagonal, true - np.int64(rows.low), hits)
                errors = (~right).nonzero()[0]
                true, called = true[errors], called[errors]
                some = None if some is None else some[errors]
            cells, counts = sum_by_key(numbered(true, called), some)
            sums = sums.plus(Sums([cells], [counts]))
        agreed = filled_cells(diagonal).nonzero()[0]
        values = agreed + rows.low
        return sums.plus(Sums([numbered(values, values)], [diagonal[agreed]])).settled().parts[0]

    (keys,), (counts,) = Sums.sum(over_rows(count, len(rows.keys)))
    return Joint((rows.axis(keys >> shift), columns.axis(keys & ((1 << shift) - 1))), counts)
