"""Count a piece of the rows at a time, so that clusters need no long arrays."""

from collections.abc import Sequence

import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Codes
from tallymark._engine.counting import Axis, Joint, count_joint
from tallymark._engine.dense import (
    BLOCK,
    Weights,
    Window,
    add_pairs,
    empty_table,
    filled_cells,
    lanes_for,
)
from tallymark._engine.jit import expecting
from tallymark._engine.rows import blocks, value_range
from tallymark._engine.sums import ranks

_ROWS = 1 << 21
_LARGE_MASK = 1 << 11  # a mask of this many pixels is worth a table of its own
_MASKS_AT_ONCE = 32
_SAMPLE_SIZE = 1 << 12


def count_by_cluster(
    keys: Sequence[Codes], clusters: Codes, rows_each: int, weights: Weights
) -> Joint:
    """Count as `count_joint` does, with the clusters as a first column.

    Each entry of `clusters` covers `rows_each` consecutive rows, such as the pixels of one mask.
    Every weighted count of the same rows lists its cells in the same order.
    """
    rows = len(keys[0])
    are_large_masks = rows_each >= _LARGE_MASK and len(keys) == 2
    if are_large_masks and rows and weights is None:
        joint = _count_masks(keys[0], keys[1], clusters, rows_each)
        if joint is not None:
            # Several masks of one cluster repeat its cells.
            has_repeats = np.bincount(clusters).max() > 1
            return _added([joint]) if has_repeats else joint
    rows_each = max(rows_each, 1)
    block_size = max(_ROWS // rows_each, 1) * rows_each
    # With no rows, one empty block still gives a count of the right form.
    row_blocks = blocks(slice(0, rows), block_size) if rows else [slice(0, 0)]
    parts = []
    with expecting(rows):
        for block in row_blocks:
            codes = clusters[block.start // rows_each : block.stop // rows_each]
            if rows_each > 1:
                codes = codes.repeat(rows_each)
            columns = [codes, *(column[block] for column in keys)]
            amounts = None if weights is None else weights[block].astype(np.float64, copy=False)
            parts.append(count_joint(columns, amounts))
            if len(parts) > 8:
                parts = [_added(parts)]
    return _added(parts) if len(parts) > 1 else parts[0]


def _added(parts: Sequence[Joint]) -> Joint:
    """Add up several counts. A cell may come more than once in each."""
    cell_keys = ([axis.keys[axis.positions] for axis in part.axes] for part in parts)
    keys = list(map(np.concatenate, zip(*cell_keys, strict=True)))
    counts = np.concatenate([part.counts for part in parts])
    axes, total = count_joint(keys, counts.real.astype(np.float64))
    if counts.dtype.kind != "c":
        return Joint(axes, total.real.astype(counts.dtype))
    total.imag = count_joint(keys, counts.imag.copy()).counts.real
    return Joint(axes, total)


def _count_masks(truth: Codes, predicted: Codes, clusters: Codes, pixels: int) -> Joint | None:
    """Count each mask in a table of its own, so that no pixel needs a cluster's code.

    Returns None if those tables would be too large.
    """
    step = len(truth) // _SAMPLE_SIZE | 1
    for stride in (step, 1):  # a sample guesses the range of the keys, and nearly always is right
        top, bottom = value_range(truth[::stride])
        left, right = value_range(predicted[::stride])
        height, width = bottom - top + 1, right - left + 1
        if height * width > 2 * pixels or pixels >= 1 << 31:
            return None
        joint = _count_in_window(truth, predicted, clusters, pixels, (top, height, left, width))
        if joint is not None:
            return joint
    return None


def _count_in_window(
    truth: Codes, predicted: Codes, clusters: Codes, pixels: int, window: Window
) -> Joint | None:
    """Count each mask in a table over the window. Returns None if a key lies outside it."""
    top, height, left, width = window
    size = height * width
    order = clusters.argsort(kind="stable")
    # The row and the column of each cell, for the tables of one run of masks laid end to end.
    rows_of, columns_of = np.tile(
        np.divmod(np.arange(size, dtype=np.int32), width), min(len(order), _MASKS_AT_ONCE)
    )
    outside_window: list[int] = []

    def count(run: slice) -> tuple[Array, ...]:
        masks = order[run]
        scratch = np.empty(BLOCK, np.uint32)
        tables = empty_table(len(masks) * size * lanes_for(size, pixels), None, np.int32)
        tables = tables.reshape(len(masks), -1)
        for mask, table in zip(masks.tolist(), tables, strict=True):
            rows = slice(mask * pixels, (mask + 1) * pixels)
            if (
                outside_window
                or add(truth[rows], predicted[rows], None, window, table, scratch) < pixels
            ):
                outside_window.append(mask)
                break
        counts = tables[:, :size].ravel()
        filled = filled_cells(counts)
        cells = filled.nonzero()[0]
        ends = cells.searchsorted(np.arange(0, len(counts) + 1, size))
        occupied = np.atleast_2d(filled.reshape(-1, size).any(axis=0))
        return (
            occupied,
            np.diff(ends),
            rows_of.take(cells),
            columns_of.take(cells),
            counts.take(cells),
        )

    tuned = add_pairs.pays(len(truth), (truth.dtype, predicted.dtype))
    add = add_pairs.tuned if tuned else add_pairs.plain
    runs = list(blocks(slice(0, len(order)), _MASKS_AT_ONCE))
    parts = fan_out(count, runs, pays=len(truth) > 1 << 20)
    if outside_window:
        return None
    occupied, cells_per_mask, truth_offsets, predicted_offsets, counts = map(
        np.concatenate, zip(*parts, strict=True)
    )
    axes = [Axis(np.arange(clusters.max() + 1), clusters[order].repeat(cells_per_mask))]
    for offsets, low, other_axes in (
        (truth_offsets, top, (0, 2)),
        (predicted_offsets, left, (0, 1)),
    ):
        seen = np.asarray(occupied.reshape(-1, height, width).any(axis=other_axes))
        positions = offsets if seen.all() else ranks(seen)[offsets]
        axes.append(Axis(seen.nonzero()[0] + low, positions))
    return Joint(tuple(axes), counts.astype(np.int64))
