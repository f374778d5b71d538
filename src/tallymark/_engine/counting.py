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

_WIDEST_SPAN = 1 << 20
"""Keys that span more than this are hashed into a narrow range first."""

FEW_ROWS = 1 << 15
"""The most rows for `count_few`."""

_MOST_FOLDED = 12  # more columns than this are packed into one key, and not folded pair by pair
_SPARE_CELLS = 1 << 10  # a table of this size is cheap however few the rows are
_STEP = 1 << 21  # the rows that a sparse count sorts at once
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
        empty_axis = Axis(np.zeros(0, np.int64), np.zeros(0, np.int32))
        return Joint(
            (empty_axis,) * len(columns), np.zeros(0, np.int64 if weights is None else complex)
        )
    if len(columns) == 2:
        return _count_pairs(columns[0], columns[1], weights)
    if len(columns) > _MOST_FOLDED:
        return _count_many(columns, weights)
    # Fold the first two columns into one, count with a column fewer, and unfold the cells.
    first, second = _narrowed(columns[0]), _narrowed(columns[1])
    size = first.span * second.span
    folded_keys: Array = np.empty(len(first.keys), _folded_dtype(size))
    window = first.low, first.span, second.low, second.span
    over_rows(
        lambda rows: _fold(first.keys[rows], second.keys[rows], window, folded_keys[rows]),
        len(folded_keys),
    )
    (folded, *rest), counts = count_joint([folded_keys, *columns[2:]], weights)
    cell_keys = folded.keys.astype(np.int64)[folded.positions]
    first_offsets, second_offsets = np.divmod(cell_keys, second.span)
    joint = Joint((first.axis(first_offsets), second.axis(second_offsets), *rest), counts)
    return joint if first.originals is None and second.originals is None else _sorted(joint)


def _folded_dtype(size: int) -> type:
    """A narrow integer type that holds `size` keys."""
    if size < 128:
        return np.int8
    return np.int32 if size < 1 << 31 else int


def _count_many(columns: Sequence[Codes], weights: Weights) -> Joint:
    """Pack each row's keys into one, and sort once. Folding would hash and sort for each column."""
    narrow = [_narrowed(column) for column in columns]
    packed = np.zeros(len(columns[0]), np.int64)
    span = 1
    for column in narrow:
        if span * column.span >= 1 << 62:  # renumber the keys so far, or they would overflow
            packed = distinct(packed, span)[1].astype(np.int64)
            span = len(packed)
        packed *= column.span
        packed += np.subtract(column.keys, column.low, dtype=np.int64)
        span *= column.span
    cells, positions = distinct(packed, span)
    example_rows = np.empty(len(cells), np.intp)
    example_rows[positions] = np.arange(len(positions))
    axes = (
        column.axis(np.subtract(column.keys[example_rows], column.low, dtype=np.int64))
        for column in narrow
    )
    joint = Joint(tuple(axes), _count_pairs(positions, positions, weights).counts)
    return joint if all(column.originals is None for column in narrow) else _sorted(joint)


def _sorted(joint: Joint) -> Joint:
    """Put the cells in key order. Hashed keys come in no order, and two counts must line up."""
    axes = []
    for keys, positions in joint.axes:
        sorted_keys, rank = np.unique(keys, return_inverse=True)
        axes.append(Axis(sorted_keys, rank.astype(np.int32).take(positions)))
    order = np.lexsort([axis.positions for axis in reversed(axes)])
    return Joint(
        tuple(Axis(axis.keys, axis.positions[order]) for axis in axes), joint.counts[order]
    )


def _fold_plainly(first: Codes, second: Codes, window: Window, folded: Array) -> None:
    top, _, left, width = window
    # Narrow integers wrap around, which is quick, and comes right since the result fits.
    offset = np.array((top * width + left) % (1 << 64), np.uint64).astype(folded.dtype)
    for rows in blocks(slice(0, len(folded))):
        cells = first[rows].astype(folded.dtype)
        cells *= width
        cells += second[rows].astype(folded.dtype, copy=False)
        np.subtract(cells, offset, out=folded[rows])


@kernel(_fold_plainly, nanoseconds=1)
def _fold(first: Codes, second: Codes, window: Window, folded: Array) -> None:
    """Write one key for each row's pair of keys, which must lie in the window."""
    top, _, left, width = window
    for i in range(len(folded)):
        folded[i] = (np.int64(first[i]) - top) * width + (np.int64(second[i]) - left)


def count_few(truth: Array, predicted: Array) -> tuple[Sequence[int], Codes, Codes, Array]:
    """Count from one to `FEW_ROWS` rows of integers, in as few NumPy calls as can be.

    Returns the values that either column holds, and each cell's row, column and count.
    """
    if truth.dtype.kind == "b" or predicted.dtype.kind == "b":  # whose bytes may be above 1
        truth, predicted = (
            np.minimum(column.view(np.uint8), 1) if column.dtype.kind == "b" else column
            for column in (truth, predicted)
        )
    # As unsigned numbers, negative ones are the greatest.
    truth_max = truth.item(truth.view(_UNSIGNED[truth.itemsize]).argmax())
    predicted_max = predicted.item(predicted.view(_UNSIGNED[predicted.itemsize]).argmax())
    highest = max(truth_max, predicted_max)
    rows = len(truth)
    size = highest + 1
    values: Array | None = None
    if truth_max < 0 or predicted_max < 0 or size > 16 * rows + _SPARE_CELLS:
        # The values are negative or far apart, so their ranks are counted instead.
        values = np.concatenate((truth, predicted), dtype=np.int64)
        values.sort()
        values = values[run_starts(values)]
        truth, predicted = values.searchsorted(truth), values.searchsorted(predicted)
        size = len(values)
    table_fits = size * size <= 4 * rows + _SPARE_CELLS
    if table_fits and add_pairs.pays(rows, (truth.dtype, predicted.dtype)):
        table: Array = np.zeros(size * size * lanes_for(size * size, rows), np.int32)
        scratch = np.empty(BLOCK, np.uint32)
        add_pairs.tuned(truth, predicted, None, (0, size, 0, size), table, scratch)
        table = table[: size * size].astype(np.int64)
    else:
        cells = truth.astype(np.int64, copy=False) * size
        cells += predicted
        table = np.bincount(cells) if table_fits else cells
    if table_fits:
        cells = table.nonzero()[0]
        counts = table[cells]
    else:
        cells, counts = sum_by_key(cells, None)
    row_of, column_of = np.divmod(cells, size)
    if values is None and len(cells) <= highest * highest:  # so few that a class may be absent
        codes = np.zeros(size, np.int32)
        codes[row_of] = codes[column_of] = 1
        present = codes.nonzero()[0]
        if len(present) < size:
            codes[present] = np.arange(len(present), dtype=np.int32)
            return present.tolist(), codes.take(row_of), codes.take(column_of), counts
    labels = range(size) if values is None else values.tolist()
    return labels, row_of.astype(np.int32), column_of.astype(np.int32), counts


def _count_pairs(first: Codes, second: Codes, weights: Weights) -> Joint:
    """Count two columns in a dense table if one fits, and otherwise by hashing or sorting."""
    dense = count_dense(first, second, weights)
    if dense is not None:
        return _joint_of_table(*dense)
    rows, columns = _narrowed(first), _narrowed(second)
    if rows.originals is None and columns.originals is None:
        return _count_sparse(rows, columns, weights)
    (row_axis, column_axis), counts = _count_pairs(rows.keys, columns.keys, weights)
    return _sorted(Joint((rows.restored(row_axis), columns.restored(column_axis)), counts))


def _joint_of_table(table: Array, window: Window) -> Joint:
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
    if len(columns) < width:
        column_of = ranks(seen).take(column_of)
    counts = table.take(cells).astype(np.promote_types(table.dtype, np.int64), copy=False)
    return Joint((Axis(rows + top, row_of), Axis(columns + left, column_of)), counts)


class _NarrowKeys(NamedTuple):
    """Keys from `low` to `low + span`, with their originals if they were hashed to get there."""

    keys: Codes
    low: int
    span: int
    originals: Array | None

    def restored(self, axis: Axis) -> Axis:
        """The axis with its original keys in place of the hashed ones."""
        return axis if self.originals is None else Axis(self.originals[axis.keys], axis.positions)

    def axis(self, offsets: Array) -> Axis:
        """The axis of cells that lie these offsets above `low`."""
        seen, positions = distinct(offsets, self.span)
        return self.restored(Axis(seen + self.low, positions))


def _narrowed(keys: Codes) -> _NarrowKeys:
    """The keys as they are if their range is narrow, and otherwise numbered from 0."""
    lows, highs = zip(*over_rows(lambda rows: value_range(keys[rows]), len(keys)), strict=True)
    low = min(lows)
    span = max(highs) - low + 1
    if span <= max(_WIDEST_SPAN, len(keys)):
        return _NarrowKeys(keys, low, span, None)
    numbers, originals = number_items(keys)
    return _NarrowKeys(numbers, 0, len(originals), originals)


def _count_sparse(rows: _NarrowKeys, columns: _NarrowKeys, weights: Weights) -> Joint:
    """Count more cells than a table could hold, by sorting their numbers."""
    shift = columns.span.bit_length()

    def cell_numbers(row_keys: Array, column_keys: Array) -> Array:
        cells: Array = (row_keys - np.int64(rows.low)) << shift
        cells |= column_keys - np.int64(columns.low)
        return cells

    def count(part: slice) -> Sums:
        # A useful classifier is mostly right, so a table of the diagonal leaves few rows to sort.
        use_diagonal = rows.span <= 4 * len(rows.keys)
        diagonal = empty_table(rows.span if use_diagonal else 0, weights, np.int64)
        sums = Total[Sums]()
        for block in blocks(part, _STEP):
            row_keys, column_keys = rows.keys[block], columns.keys[block]
            amounts = None if weights is None else with_squares(weights[block])
            if use_diagonal:
                on_diagonal = row_keys == column_keys
                if amounts is None:
                    hits = on_diagonal.astype(np.int64)
                else:
                    hits = np.where(on_diagonal, amounts, -0.0)
                np.add.at(diagonal, row_keys - np.int64(rows.low), hits)
                errors = (~on_diagonal).nonzero()[0]
                row_keys, column_keys = row_keys[errors], column_keys[errors]
                amounts = None if amounts is None else amounts[errors]
            cells, counts = sum_by_key(cell_numbers(row_keys, column_keys), amounts)
            sums = sums.plus(Sums([cells], [counts]))
        diagonal_cells = filled_cells(diagonal).nonzero()[0]
        values = diagonal_cells + rows.low
        sums = sums.plus(Sums([cell_numbers(values, values)], [diagonal[diagonal_cells]]))
        return sums.settled().parts[0]

    (keys,), (counts,) = Sums.sum(over_rows(count, len(rows.keys)))
    return Joint((rows.axis(keys >> shift), columns.axis(keys & ((1 << shift) - 1))), counts)
