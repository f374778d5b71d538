"""`where` and `counts`, which choose a batch's rows before any other column of it is read."""

from collections.abc import Callable, Mapping
from itertools import compress
from typing import Any, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, RowError, quoted
from tallymark.evidence.batch import Chosen, RawBatch, Selection
from tallymark.evidence.count_table import Role
from tallymark.inputs.containers import check_shapes, is_a
from tallymark.inputs.numbers import refusal

Reader: TypeAlias = Callable[[Mapping[str, Any]], RawBatch]
"""Reads a batch from its columns, by name."""
_MOST_REPEATS = 10**15
"""Floats, in which the counts of a batch are added, hold whole numbers exactly up to 9e15."""


def row_choosing_reader(selection: Selection, reader_of: Callable[[Selection], Reader]) -> Reader:
    """A reader of only the rows that count, so that no value of another row can be refused."""
    read = reader_of(selection)
    if not (selection.where or selection.counts):
        return read
    marks: dict[Role, str] = {("mark", name): name for name in selection.where}
    read_deciding = reader_of(Selection(marks, weights=selection.counts))

    def read_chosen(columns: Mapping[str, Any]) -> RawBatch:
        deciding = read_deciding(columns)
        kept = np.ones(deciding.rows, bool)
        for name, wanted in selection.where.items():
            kept &= wanted.rows(deciding.labels["mark", name])
        if deciding.weights is None:
            repeats = None
            ignored = deciding.rows - int(np.count_nonzero(kept))
        else:
            repeats = _as_repeats(deciding.weights, selection.counts)
            ignored = int(repeats[~kept].sum())
            kept &= repeats > 0
        positions = np.flatnonzero(kept)
        chosen = Chosen(
            positions, deciding.rows, ignored, None if repeats is None else repeats[positions]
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
    """The `counts` column as integers: how many rows each row stands for."""
    bad = (numbers != np.floor(numbers)) | (numbers.cumsum(dtype=float) > _MOST_REPEATS)
    if bad.any():
        problem = f"{quoted(name)} is no whole number, or takes the total past {_MOST_REPEATS:.0e},"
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
