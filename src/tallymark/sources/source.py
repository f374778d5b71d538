"""`Source`: a table in memory or a file, as batches of rows."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any, Protocol

import attrs
import numpy as np

from tallymark._engine.threads import read_ahead
from tallymark.errors import InputError, Wording, quoted
from tallymark.evidence.batch import RawBatch, ScoreColumn, Selection
from tallymark.evidence.clusters import read_clusters
from tallymark.evidence.count_table import TRUTH
from tallymark.evidence.covariates import Covariate
from tallymark.evidence.marks import as_bit
from tallymark.files.byte_source import FileError
from tallymark.files.table import FileTable
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import check_indexes, check_shapes, is_a, native
from tallymark.inputs.labels import read_labels
from tallymark.inputs.moments import read_groups
from tallymark.inputs.numbers import narrow_precision, read_numbers, read_weights, type_name
from tallymark.inputs.set_text import set_text
from tallymark.inputs.tables import column_names, column_of, read_features
from tallymark.inputs.values import Label, as_label
from tallymark.sources.row_choice import row_choosing_reader

_FEWEST_ROWS_AHEAD = 1 << 17
_ROWS_LOOKED_AT = 1000


class Source(Protocol):
    """Where some rows come from. A join is a file with more columns."""

    def has(self, name: str) -> bool:
        """Whether some column answers to a name."""

    def columns(self) -> list[str]:
        """The names of all the columns that can be read."""

    def find(self, name: str) -> object:
        """A key for a column. Two names give equal keys if they name the same column."""

    def parts(self, most: int) -> Sequence["Source"]:
        """Split the rows among at `most` so many sources, which can be read independently."""

    def batches(self, selection: Selection) -> Iterator[RawBatch]:
        """The selected columns, a batch of rows at a time."""

    def first_row(self) -> int | None:
        """For a part of a file, how many rows come before it. Otherwise None."""

    def error(self, *problem: Wording) -> InputError:
        """An error that names this source and, for bad rows, the place of the first."""


@attrs.frozen
class TableSource:
    """A table in memory, which is one of several if it has a number."""

    table: Any
    number: int | None = None

    def has(self, name: str) -> bool:
        return name in (column_names(self.table) or ())

    def columns(self) -> list[str]:
        names = column_names(self.table) or []
        return [name for name in names if isinstance(name, str) and names.count(name) == 1]

    def find(self, name: str) -> str:
        return name

    def parts(self, most: int) -> Sequence[Source]:
        return [self]

    def first_row(self) -> None:
        return None

    def batches(self, selection: Selection) -> Iterator[RawBatch]:
        columns = {name: column_of(self.table, name) for name in selection.names}
        check_indexes(**{quoted(name): column for name, column in columns.items()})
        read = row_choosing_reader(selection, lambda selected: partial(_read_columns, selected))
        yield read(columns)

    def error(self, *problem: Wording) -> InputError:
        if self.number is not None:
            return FileError(f"In table {self.number} (counting from 0): ", problem)
        return problem[0] if isinstance(problem[0], InputError) else InputError(*problem)


@attrs.frozen
class FileSource:
    """An open file, or some of its pieces.

    Attributes:
        opener: Opens the file again in another process with the same paths. None for a pipe.
    """

    table: FileTable
    opener: Callable[[ExitStack], FileTable] | None = None
    pieces: range | None = None

    def has(self, name: str) -> bool:
        return self.table.has(name)

    def columns(self) -> list[str]:
        return self.table.readable()

    def find(self, name: str) -> int:
        return self.table.find(name)

    def parts(self, most: int) -> Sequence["FileSource"]:
        pieces = self.table.pieces()
        count = min(most, pieces)
        if count < 2:
            return [self]
        runs = (range(pieces * i // count, pieces * (i + 1) // count) for i in range(count))
        return [attrs.evolve(self, pieces=run) for run in runs]

    def first_row(self) -> int | None:
        return None if self.pieces is None else self.table.first_row(self.pieces.start)

    def batches(self, selection: Selection) -> Iterator[RawBatch]:
        """Threads read a long file ahead, except for slices, whose many columns take memory."""
        is_long = self.table.rows is None or self.table.rows >= _FEWEST_ROWS_AHEAD
        if self.pieces is None and is_long and not selection.covariates:
            return read_ahead(part._read(selection) for part in self.parts(self.table.pieces()))
        return self._read(selection)

    def error(self, *problem: Wording) -> InputError:
        return self.table.error(*problem)

    def _read(self, selection: Selection) -> Iterator[RawBatch]:
        import pyarrow

        from tallymark.sources.file_columns import batch_reader

        table = self.table
        arrays = table.batches(list(map(table.find, selection.names)), self.pieces)
        yield from table.mapped(batch_reader(table, selection), arrays, self.pieces)
        if selection.covariates:  # The search for slices needs the memory that Arrow would keep.
            pyarrow.default_memory_pool().release_unused()


def columns_of_bits(
    source: Source, names: Sequence[str], marks: Set[str] = frozenset("01")
) -> list[str]:
    """The named columns whose first rows mostly hold 0 and 1, or booleans, or other `marks`."""
    first = next(source.batches(Selection(covariates=names)), None) if names else None
    if first is None:
        return []
    bit_columns = []
    for name, column in first.covariates.items():
        bits = column.rows(slice(_ROWS_LOOKED_AT)).as_text().mapped(as_bit)
        if 2 * bits.holding(marks).sum() > (~bits.holding([None])).sum():
            bit_columns.append(name)
    return bit_columns


def _read_columns(selection: Selection, columns: Mapping[str, Any]) -> RawBatch:
    """A batch from the columns of a table in memory."""
    covariates = {name: Covariate.of(columns[name], quoted(name)) for name in selection.covariates}
    labels = {}
    for role, name in selection.labels.items():
        if cut := selection.cuts.get(role):
            labels[role] = cut.groups(Covariate.of(columns[name], quoted(name)))
        elif role[0] == "group":
            labels[role] = read_groups(columns[name], quoted(name))
        elif TRUTH in selection.labels:
            labels[role] = _read_classes(columns[name], quoted(name))
        else:
            labels[role] = _read_marks(columns[name], quoted(name))
    numbers = {
        name: read_numbers(columns[name], quoted(name))
        for names in selection.scores.values()
        for name in names
    }
    features = read_features(columns, selection.features) if selection.features else {}

    shapes = {column.name: column.shape for column in labels.values()}
    shapes |= {quoted(name): array.shape for name, array in numbers.items()}
    shapes |= {name: array.shape[:1] for name, array in features.items()}
    shapes |= {quoted(name): column.values.shape for name, column in covariates.items()}
    if selection.weights and not shapes:  # Only the column of counts is being read.
        shapes = {quoted(selection.weights): (len(columns[selection.weights]),)}
    check_shapes(**shapes)
    name, shape = next(iter(shapes.items()))
    if shape[0] != np.prod(shape):
        raise InputError(f"{name} must have one value for each row, not the shape {shape}.")

    scores = {
        model: [
            ScoreColumn(name, native(numbers[name]), narrow_precision(columns[name]))
            for name in names
        ]
        for model, names in selection.scores.items()
    }
    weights = read_weights(columns.get(selection.weights or ""), shape, quoted(selection.weights))
    ids = read_clusters(columns.get(selection.clusters or ""), shape, selection.clusters)
    if ids:
        ids = ids._replace(numbered=False)  # The ids in a column are taken at their word.
    return RawBatch(shape[0], labels, scores, weights, ids, features, covariates)


def _read_marks(column: Any, name: str) -> LabelColumn:
    """A column for `correct` or `where`, which unlike classes may hold fractions."""
    with suppress(InputError):
        return read_groups(column, name)
    numbers = Covariate.of_numbers(read_numbers(column, name))
    return numbers.as_text()._replace(name=name).as_labels()


def _read_classes(column: Any, name: str) -> LabelColumn:
    """A column of labels, or of a list or set of them in each row."""
    rows = column
    if hasattr(column, "to_pylist") and "list" in str(column.type):
        rows = column.to_pylist()
    if not _holds_lists(rows):
        return read_labels(column, name)
    return read_labels([_as_set_text(row, name) for row in rows], name)


def _holds_lists(rows: Any) -> bool:
    if not (isinstance(rows, list | tuple) or re.search("object|list|array", type_name(rows))):
        return False
    first = next((row for row in rows if row is not None and not isinstance(row, float)), None)
    return (
        isinstance(first, list | tuple | Set)
        or is_a(first, "polars", "Series")
        or getattr(first, "ndim", 0) == 1
    )


def _as_set_text(row: Any, name: str) -> Label | None:
    if isinstance(row, str) or not isinstance(row, Iterable):
        return as_label(row, name)
    return set_text([as_label(item, name) for item in row])
