"""Count a piece of the rows at a time, so that clusters need no long arrays."""

from collections.abc import Sequence

import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Codes
from tallymark._engine.counting import Axis, Joint, count_joint
from tallymark._engine.dense import BLOCK, Weights, add_pairs, empty_table, filled_cells, lanes_for
from tallymark._engine.jit import expecting
from tallymark._engine.rows import blocks, value_range
from tallymark._engine.sums import ranks

_ROWS = 1 << 21
_LARGE_MASK, _MASKS_AT_ONCE, _SAMPLE = 1 << 11, 32, 1 << 12


def count_by_cluster(keys: Sequence[Codes], clusters: Codes, each: int, amounts: Weights) -> Joint:
    """`count_joint`, with the clusters as a first column. Each of those is for `each` rows.

    The cells come in the same order whatever the amounts are, so long as there are some.
    """
    rows = len(keys[0])
    plain = each >= _LARGE_MASK and len(keys) == 2 and rows and amounts is None
    if plain and (joint := _count_masks(keys[0], keys[1], clusters, each)):
        shared = np.bincount(clusters).max() > 1  # several masks of one cluster repeat its cells
        return _added([joint]) if shared else joint
    parts, each = [], max(each, 1)
    with expecting(rows):
        for some in blocks(slice(0, rows), max(_ROWS // each, 1) * each) if rows else [slice(0, 0)]:
            codes = clusters[some.start // each : some.stop // each]
            columns = [codes.repeat(each) if each > 1 else codes, *(x[some] for x in keys)]
            each_adds = None if amounts is None else amounts[some].astype(np.float64, copy=False)
            parts.append(count_joint(columns, each_adds))
            if len(parts) > 8:
                parts = [_added(parts)]
    return _added(parts) if parts[1:] else parts[0]


def _added(parts: Sequence[Joint]) -> Joint:
    """The sum of some counts, in which a cell may come more than once."""
    columns = zip(*([axis.keys[axis.positions] for axis in x.axes] for x in parts), strict=True)
    keys = list(map(np.concatenate, columns))
    counts = np.concatenate([part.counts for part in parts])
    axes, total = count_joint(keys, counts.real.astype(np.float64))
    if counts.dtype.kind != "c":
        return Joint(axes, total.real.astype(counts.dtype))
    total.imag = count_joint(keys, counts.imag.copy()).counts.real
    return Joint(axes, total)


def _count_masks(truth: Codes, predicted: Codes, clusters: Codes, each: int) -> Joint | None:
    """A table for each mask, so that no pixel needs an id. None if they would be too large."""
    step = len(truth) // _SAMPLE | 1
    for stride in (step, 1):  # a sample guesses the range of the keys, and nearly always is right
        (top, bottom), (left, right) = (value_range(x[::stride]) for x in (truth, predicted))
        height, width = bottom - top + 1, right - left + 1
        if height * width > 2 * each or each >= 1 << 31:
            return None
        if joint := _count_in_window(truth, predicted, clusters, each, (top, height, left, width)):
            return joint
    return None


def _count_in_window(
    truth: Codes, predicted: Codes, clusters: Codes, each: int, window: tuple[int, int, int, int]
) -> Joint | None:
    top, height, left, width = window
    size, order = height * width, clusters.argsort(kind="stable")
    rows_of, columns_of = np.tile(
        np.divmod(np.arange(size, dtype=np.int32), width), min(len(order), _MASKS_AT_ONCE)
    )
    missed: list[int] = []

    def count(some: slice) -> tuple[Array, ...]:
        masks, room = order[some], np.empty(BLOCK, np.uint32)
        tables = empty_table(len(masks) * size * lanes_for(size, each), None, np.int32)
        tables = tables.reshape(len(masks), -1)
        for mask, table in zip(masks.tolist(), tables, strict=True):
            rows = slice(mask * each, (mask + 1) * each)
            if missed or add(truth[rows], predicted[rows], None, window, table, room) < each:
                missed.append(mask)
                break
        filled = filled_cells(counts := tables[:, :size].ravel())
        cells = filled.nonzero()[0]
        ends = cells.searchsorted(np.arange(0, len(counts) + 1, size))
        met = np.atleast_2d(filled.reshape(-1, size).any(axis=0))
        return met, np.diff(ends), rows_of.take(cells), columns_of.take(cells), counts.take(cells)

    tuned = add_pairs.pays(len(truth), (truth.dtype, predicted.dtype))
    add = add_pairs.tuned if tuned else add_pairs.plain
    runs = list(blocks(slice(0, len(order)), _MASKS_AT_ONCE))
    parts = fan_out(count, runs, pays=len(truth) > 1 << 20)
    if missed:
        return None
    met, cells, true, called, counts = map(np.concatenate, zip(*parts, strict=True))
    axes = [Axis(np.arange(clusters.max() + 1), clusters[order].repeat(cells))]
    for offsets, low, others in ((true, top, (0, 2)), (called, left, (0, 1))):
        seen = np.asarray(met.reshape(-1, height, width).any(axis=others))
        axes.append(Axis(seen.nonzero()[0] + low, offsets if seen.all() else ranks(seen)[offsets]))
    return Joint(tuple(axes), counts.astype(np.int64))
