"""`where` and `counts`, which choose a batch's rows before any other column of it is read."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, RowError, quoted
from tallymark.evidence.batch import Chosen, RawBatch, Selection
from tallymark.inputs.containers import check_shapes, is_a
from tallymark.inputs.numbers import refusal

Reader: TypeAlias = Callable[[Mapping[str, Any]], RawBatch]
"""Reads a batch from its columns, by name."""
MOST_REPEATS = 10**15
"""Floats, in which the counts of a batch are added, hold whole numbers exactly up to 9e15."""


def choosing(selection: Selection, reader_of: Callable[[Selection], Reader]) -> Reader:
    """What reads only the rows that count, so that no value of another row can be refused."""
    read = reader_of(selection)
    if not (selection.where or selection.counts):
        return read
    deciding = Selection({("mark", x): x for x in selection.where}, weights=selection.counts)
    read_deciding = reader_of(deciding)

    def read_chosen(columns: Mapping[str, Any]) -> RawBatch:
        every = read_deciding(columns)
        kept = np.ones(every.rows, bool)
        for name, wanted in selection.where.items():
            kept &= wanted.rows(every.labels["mark", name])
        ignored, repeats = every.rows - int(np.count_nonzero(kept)), None
        if every.weights is not None:
            repeats = _as_repeats(every.weights, selection.counts)
            ignored = int(repeats[~kept].sum())
            kept &= repeats > 0
        positions = np.flatnonzero(kept)
        chosen = Chosen(
            positions, every.rows, ignored, None if repeats is None else repeats[positions]
        )
        if not kept.any():
            return RawBatch.empty(selection)._replace(chosen=chosen)
        check_shapes(**{quoted(name): (len(column),) for name, column in columns.items()})
        try:
            batch = read({name: _filtered(column, kept) for name, column in columns.items()})
        except RowError as error:
            raise error.at(int(chosen.positions[error.first])) from None
        return batch._replace(chosen=chosen)

    return read_chosen


def _as_repeats(numbers: Array, name: str | None) -> Array:
    if (bad := (numbers != np.floor(numbers)) | (numbers.cumsum(dtype=float) > MOST_REPEATS)).any():
        problem = f"{quoted(name)} is no whole number, or takes the total past {MOST_REPEATS:.0e},"
        raise refusal(bad, problem, ("If these are weights, pass ", Option("weights"), "."))
    return numbers.astype(np.int64)


def _filtered(column: Any, kept: Mask) -> Any:
    if kept.all():
        return column
    if is_a(column, "pyarrow", "Array", "ChunkedArray"):
        from tallymark.inputs.arrow import filtered

        return filtered(column, kept)
    if is_a(column, "polars", "Series"):
        return column.filter(kept)
    return column[kept] if hasattr(column, "shape") else list(compress(column, kept))
