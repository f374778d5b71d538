"""A square of counts, as a user wrote it down or as `pandas.crosstab` gave it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, listed
from tallymark.evidence.count_table import MOST_ROWS
from tallymark.inputs.containers import Column, as_array_or_list, is_a
from tallymark.inputs.numbers import MAX_WEIGHT
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.cells import Cells


def read_square(counts: Column, labels: Iterable[object] | None) -> tuple[tuple[Label, ...], Cells]:
    """The labels and cells of a square of counts."""
    if is_a(counts, "pandas", "DataFrame"):
        counts, labels = _align_crosstab(counts, labels)
    rows = as_array_or_list(counts, "counts")
    try:
        square = np.asarray(rows) if len(rows) else np.zeros((0, 0))
    except (TypeError, ValueError):
        raise InputError("counts must be a square, with rows of one length.") from None
    if square.ndim != 2 or square.shape[0] != square.shape[1]:
        raise InputError(f"counts must be a square, not of shape {square.shape}.")
    names = as_labels(range(len(square)) if labels is None else labels)
    if len(names) != len(square):
        raise InputError(f"counts has {len(square)} rows, but there are {len(names)} labels.")
    square = checked_counts(square, weighted=False)
    truth, predicted = square.nonzero()
    return names, Cells.summed(len(names), truth, predicted, square[truth, predicted])


def _align_crosstab(
    frame: Any, labels: Iterable[object] | None
) -> tuple[Column, Iterable[object] | None]:
    """Give a cross table the same labels, in the same order, in its rows and its columns."""
    if is_a(frame.index, "pandas", "RangeIndex") and frame.shape[0] == frame.shape[1]:
        return frame, labels
    rows = as_labels(frame.index, "counts' index")
    columns = as_labels(frame.columns, "counts' columns")
    names = tuple(dict.fromkeys(rows + columns)) if labels is None else as_labels(labels)
    if unlisted := set(rows + columns).difference(names):
        raise InputError(f"counts has a row or column for {listed(unlisted)}, which labels lacks.")
    named = frame.set_axis(rows, axis=0).set_axis(columns, axis=1)
    return named.reindex(index=names, columns=names, fill_value=0), names


def checked_counts(counts: Array, weighted: bool) -> Array:
    """Check counts, and return them as integers unless they are weights, as fractions must be."""
    floats = counts.astype(np.float64) if counts.dtype.kind in "iuf" else np.array(np.nan)
    if not ((floats >= 0) & (floats <= MAX_WEIGHT * 1e12)).all():
        raise InputError("Counts must be finite numbers from 0 up, and whole ones below 2**62.")
    if weighted or (floats != np.floor(floats)).any():
        return floats
    if floats.sum() >= MOST_ROWS:
        raise InputError(f"The counts add up to {floats.sum():.3g} rows, and the limit is 2**62.")
    return counts.astype(np.int64)
