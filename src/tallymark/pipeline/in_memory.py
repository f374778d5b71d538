"""A table in memory, as a source of chunks that reads like a file."""

import re
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Any

import attrs
import numpy as np

from tallymark.counts.clusters import read_clusters
from tallymark.counts.moments import read_groups
from tallymark.errors import InputError, ModelError, Wording, quoted
from tallymark.files.chunks import Chunk, Selection, set_text
from tallymark.files.table import FileError
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import check_indexes, check_shapes, is_a, native
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_numbers, read_weights, type_name
from tallymark.inputs.tables import column_names, column_of, read_features
from tallymark.inputs.values import Label, as_label


@attrs.frozen
class InMemory:
    """A table, which is one of several if it has a number."""

    table: Any
    number: int | None = None

    def has(self, name: str) -> bool:
        return name in (column_names(self.table) or ())

    def find(self, name: str) -> str:
        return name

    def read(self, selection: Selection) -> Chunk:
        columns = {name: column_of(self.table, name) for name in selection.names}
        check_indexes(**{quoted(name): column for name, column in columns.items()})
        labels = [
            (_read_classes if i < selection.classes else read_groups)(columns[name], quoted(name))
            for i, name in enumerate(selection.labels)
        ]
        numbers = {quoted(x): read_numbers(columns[x], quoted(x)) for x in selection.numbers}
        features = read_features(self.table, selection.features) if selection.features else {}
        shapes = {column.name: column.shape for column in labels}
        shapes |= {name: array.shape for name, array in numbers.items()}
        shapes |= {name: array.shape[:1] for name, array in features.items()}
        check_shapes(**shapes)
        name, shape = next(iter(shapes.items()))
        if shape[0] != np.prod(shape):
            raise InputError(f"{name} must have one value for each row, not the shape {shape}.")
        weights = columns[selection.weights] if selection.weights else None
        flat = [native(numbers[quoted(name)]) for name in selection.numbers]
        return Chunk(
            labels,
            flat,
            read_weights(weights, shape, quoted(selection.weights)),
            list(features.values()),
            selection.reached(map(columns.get, selection.numbers), flat),
            read_clusters(columns.get(selection.clusters or ""), shape, selection.clusters),
        )

    def error(self, *problem: Wording) -> InputError:
        if self.number is not None:
            return FileError(f"In table {self.number} (counting from 0): ", problem)
        return problem[0] if isinstance(problem[0], InputError) else InputError(*problem)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if self.number is None or isinstance(error, FileError | ModelError):
                raise
            raise self.error(error) from None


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
    first = next((x for x in rows if x is not None and not isinstance(x, float)), None)
    return (
        isinstance(first, list | tuple | Set)
        or is_a(first, "polars", "Series")
        or getattr(first, "ndim", 0) == 1
    )


def _as_set_text(row: Any, name: str) -> Label | None:
    if isinstance(row, str) or not isinstance(row, Iterable):
        return as_label(row, name)
    return set_text([as_label(item, name) for item in row])
