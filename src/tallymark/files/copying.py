"""Copy rows out of files: only some of them, or with a column added."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, quoted
from tallymark.files.atomic import OutputFiles
from tallymark.files.formats import writer_of
from tallymark.files.json_lines import JsonLines
from tallymark.files.layout import Layout
from tallymark.files.table import Batch, FileTable, blaming
from tallymark.files.writing import as_text, write_rows
from tallymark.inputs.arrow import decoded, filtered
from tallymark.inputs.containers import is_a
from tallymark.inputs.tables import column_names, column_of, matches
from tallymark.inputs.values import Label


class Choice(NamedTuple):
    """Which rows to copy.

    Attributes:
        columns: The columns that the choice is made from.
        names: The names of any columns that it adds.
        chooser_for: Given a table, returns a function of each batch of the `columns`. That
            function gives the mask of the rows to copy, and the added columns of those rows.
    """

    columns: Sequence[str]
    names: Sequence[str]
    chooser_for: Callable[[FileTable], Callable[[Batch], tuple[Mask, Batch]]]

    @classmethod
    def of_positions(cls, column: str, positions: Array, added: Mapping[str, Any]) -> "Choice":
        """Choose rows by their sorted positions in all the tables. `column` only counts rows."""
        done = 0

        def choose(batch: Batch) -> tuple[Mask, Batch]:
            nonlocal done
            start, done = done, done + len(batch[0])
            in_batch = slice(*positions.searchsorted([start, done]).tolist())
            chosen = np.zeros(done - start, bool)
            chosen[positions[in_batch] - start] = True
            return chosen, [values[in_batch] for values in added.values()]

        return cls([column], list(added), lambda _: choose)


class MemoryTable(FileTable):
    """A table in memory, to be copied from as a file is."""

    def __init__(self, table: Any) -> None:
        if is_a(table, "pandas", "DataFrame") and {*table.index.names} - {None, *table.columns}:
            table = table.reset_index()
        self._table = table
        self._names = column_names(table) or []
        self.name = "The table"
        self.layout = Layout()
        self.header = list(map(str, self._names))

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        yield [_as_arrow(column_of(self._table, self._names[i])) for i in columns]


def _as_arrow(column: Any) -> Any:
    """A column of any container, as text if its values have no one type that all tools know."""
    with suppress(pa.ArrowException, TypeError):
        array = pa.array(
            column.to_arrow() if hasattr(column, "to_arrow") else column, from_pandas=True
        )
        if "pandas." not in str(array.type):
            return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    cells = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in column)
    return pa.array(None if cell is None or cell != cell else str(cell) for cell in cells)


class Addition(NamedTuple):
    """Columns to add.

    Attributes:
        columns: The columns that the new ones are made from.
        names: The names of the new columns.
        maker_for: Given a table, returns a function that makes the new columns from each batch of
            the `columns` and its number of rows.
    """

    columns: Sequence[str]
    names: Sequence[str]
    maker_for: Callable[[FileTable], Callable[[Batch, int], Batch]]


def copy_rows(
    outputs: OutputFiles, name: str, tables: Sequence[FileTable], change: Choice | Addition
) -> int:
    """Write some of the tables' rows, or all with more columns. Returns the rows written."""
    writer = writer_of(name)
    needed = len(change.columns)
    # Taken apart into columns, JSON objects would lose their types.
    as_objects = writer == writer_of(".jsonl") and all(
        isinstance(table, JsonLines) for table in tables
    )
    header, places = ([], [[]] * len(tables)) if as_objects else _all_columns(tables)
    types = _shared_types(tables, places, len(header)) if writer == writer_of(".parquet") else None
    # Rows that are known only by their position would lose it, so it is added as a column.
    numbered = (
        isinstance(change, Choice)
        and len(tables) == 1
        and tables[0].positional
        and not matches(header, "row")
    )
    new_names = [*change.names, "row"] if numbered else list(change.names)
    done = written = 0

    def read(table: FileTable, place: list[int]) -> Iterator[Batch]:
        """The columns that the change needs, and then those to be copied, or whole objects."""
        inputs = [table.find(column) for column in change.columns]
        if as_objects and isinstance(table, JsonLines):
            return _objects(table, inputs, new_names)
        refuse_existing_columns(table, (column for column in table.header if column in new_names))
        if isinstance(table, JsonLines):
            return table.with_objects(inputs)
        return table.verbatim([*inputs, *range(len(place))], needed)

    def laid_out(table: FileTable, place: list[int], batch: Batch) -> Batch:
        """Arrange one table's columns under the shared header, with nulls for those it lacks."""
        width = len(batch) - len(new_names)
        copied, added = batch[:width], batch[width:]
        if isinstance(table, JsonLines):
            copied = table.columns_of_objects(copied[0])
        by_position = dict(zip(place, copied, strict=True))
        columns = [by_position.get(i, pa.nulls(len(batch[0]))) for i in range(len(header))]
        return [*(map(_as_type, columns, types) if types else columns), *added]

    def chosen(choose: Callable[[Batch], tuple[Mask, Batch]], batch: Batch) -> Batch:
        nonlocal done
        start, done = done, done + len(batch[0])
        wanted, added = choose(batch[:needed])
        numbers = [pa.array(np.flatnonzero(wanted) + start + 1)] if numbered else []
        return [*(filtered(column, wanted) for column in batch[needed:]), *added, *numbers]

    def extended(extend: Callable[[Batch, int], Batch], batch: Batch) -> Batch:
        return [*batch[needed:], *extend(batch[:needed], len(batch[0]))]

    def batches() -> Iterator[Batch]:
        nonlocal written
        for table, place in zip(tables, places, strict=True):
            if isinstance(change, Choice):
                changed = partial(chosen, change.chooser_for(table))
            else:
                changed = partial(extended, change.maker_for(table))
            with blaming(table.error):
                for batch in table.mapped(changed, read(table, place)):
                    written += len(batch[0])
                    yield batch if as_objects else laid_out(table, place, batch)

    write_rows(outputs, name, [*header, *new_names], batches())
    return written


def refuse_existing_columns(table: FileTable, names: Iterable[str]) -> None:
    """Refuse new columns whose `names`, if there are any, the table has already."""
    if (name := next(iter(names), None)) is not None:
        problem = f"there is a column {quoted(name)} already. Name the new one with "
        raise table.error(problem, Option("column"), ".")


def _objects(table: JsonLines, columns: Sequence[int], new_names: Sequence[str]) -> Iterator[Batch]:
    """The table's `with_objects`, refusing any object that has one of the new names as a key.

    The header cannot settle that, since it lists only the keys of the first objects.
    """
    for batch in table.with_objects(columns):
        objects = batch[-1]
        for name in new_names:
            # Few lines hold the name, and only those are parsed.
            lines = objects.filter(pc.match_substring(objects, json.dumps(name)))
            keys = (key for line in lines.to_pylist() for key in json.loads(line))
            refuse_existing_columns(table, (key for key in keys if key in new_names))
        yield batch


def _all_columns(tables: Sequence[FileTable]) -> tuple[list[str], list[list[int]]]:
    """The header that covers all the tables, and the position in it of each table's columns."""
    header: list[str] = []
    places = []
    for table in tables:
        names = table.all_columns()
        if names == header:
            places.append(list(range(len(names))))
            continue
        known = header.copy()
        place: dict[int, None] = {}  # This is an ordered set.
        for name in names:
            if free := [i for i in matches(known, name) if i not in place]:
                place[free[0]] = None
            else:
                place[len(header)] = None
                header.append(name)
        places.append(list(place))
    return header, places


def _shared_types(tables: Sequence[FileTable], places: list[list[int]], width: int) -> list[Any]:
    """The type of each column, which is text where the tables disagree, so that 007 stays 007."""
    seen: list[set[Any]] = [set() for _ in range(width)]
    for table, place in zip(tables, places, strict=True):
        first_batch = next(table.verbatim(range(len(place))), [])
        for i, column in zip(place, first_batch, strict=False):
            seen[i].add(decoded(column[:0]).type)
    return [types.pop() if len(types) == 1 else pa.string() for types in seen]


def _as_type(column: Any, arrow_type: Any) -> Any:
    if pa.types.is_dictionary(column.type) and column.type.value_type == arrow_type:
        return column  # The writer decodes it a few rows at a time.
    column = decoded(column)
    return (as_text(column) if arrow_type == pa.string() else column).cast(arrow_type)


def answer_columns(labels: Sequence[Label], codes: Array, scores: Array | None = None) -> Batch:
    """The label of each code, and any scores, as Arrow columns with nulls for a negative code."""
    missing = codes < 0 if codes.min() < 0 else None
    predicted = pa.DictionaryArray.from_arrays(pa.array(codes, mask=missing), pa.array(labels))
    columns = () if scores is None else scores.T
    return [predicted, *(pa.array(column, pa.float64(), missing) for column in columns)]
