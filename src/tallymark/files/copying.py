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
        columns: What the choice is made from.
        names: Any columns that it adds.
        of: For a table, what chooses among a batch of the `columns`, and adds to the chosen rows.
    """

    columns: Sequence[str]
    names: Sequence[str]
    of: Callable[[FileTable], Callable[[Batch], tuple[Mask, Batch]]]

    @classmethod
    def of_positions(cls, column: str, positions: Array, added: Mapping[str, Any]) -> "Choice":
        """Rows by their rising positions in all the tables, which any one `column` can count."""
        done = 0

        def choose(batch: Batch) -> tuple[Mask, Batch]:
            nonlocal done
            start, done = done, done + len(batch[0])
            own = slice(*positions.searchsorted([start, done]).tolist())
            chosen = np.zeros(done - start, bool)
            chosen[positions[own] - start] = True
            return chosen, [values[own] for values in added.values()]

        return cls([column], list(added), lambda _: choose)


class MemoryTable(FileTable):
    """A table in memory, to be copied from as a file is."""

    def __init__(self, table: Any) -> None:
        if is_a(table, "pandas", "DataFrame") and {*table.index.names} - {None, *table.columns}:
            table = table.reset_index()
        self._table, self._names = table, column_names(table) or []
        self.name, self.layout, self.header = "The table", Layout(), list(map(str, self._names))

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
    cells = (x.tolist() if hasattr(x, "tolist") else x for x in column)
    return pa.array(None if x is None or x != x else str(x) for x in cells)


class Addition(NamedTuple):
    """Columns to add.

    Attributes:
        columns: What they are made from.
        names: Their names.
        to: For a table, what makes them from each batch of the `columns` and its number of rows.
    """

    columns: Sequence[str]
    names: Sequence[str]
    to: Callable[[FileTable], Callable[[Batch, int], Batch]]


def copy_rows(
    outputs: OutputFiles, name: str, tables: Sequence[FileTable], change: Choice | Addition
) -> int:
    """Write some of the tables' rows, or all with more columns. Returns the rows written."""
    writer, needed = writer_of(name), len(change.columns)
    # Taken apart into columns, JSON objects would lose their types.
    as_objects = writer == writer_of(".jsonl") and all(isinstance(x, JsonLines) for x in tables)
    header, places = ([], [[]] * len(tables)) if as_objects else _all_columns(tables)
    kinds = _shared_kinds(tables, places, len(header)) if writer == writer_of(".parquet") else None
    numbered = (
        isinstance(change, Choice)
        and len(tables) == 1
        and tables[0].positional
        and not matches(header, "row")
    )
    new = [*change.names, *["row"] * numbered]
    done = written = 0

    def read(table: FileTable, place: list[int]) -> Iterator[Batch]:
        """The columns that the change needs, and then those to be copied, or whole objects."""
        lead = [table.find(column) for column in change.columns]
        if as_objects and isinstance(table, JsonLines):
            return _objects(table, lead, new)
        refuse_taken(table, filter(new.__contains__, table.header))
        if isinstance(table, JsonLines):
            return table.with_objects(lead)
        return table.verbatim([*lead, *range(len(place))], needed)

    def laid_out(table: FileTable, place: list[int], batch: Batch) -> Batch:
        """Rows that will be written, with the columns of all the tables."""
        copied, added = batch[: len(batch) - len(new)], batch[len(batch) - len(new) :]
        if isinstance(table, JsonLines):
            copied = table.taken_apart(copied[0])
        own = dict(zip(place, copied, strict=True))
        columns = [own.get(i, pa.nulls(len(batch[0]))) for i in range(len(header))]
        return [*(map(_as_kind, columns, kinds) if kinds else columns), *added]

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
                changed = partial(chosen, change.of(table))
            else:
                changed = partial(extended, change.to(table))
            with blaming(table.error):
                for batch in table.mapped(changed, read(table, place)):
                    written += len(batch[0])
                    yield batch if as_objects else laid_out(table, place, batch)

    write_rows(outputs, name, [*header, *new], batches())
    return written


def refuse_taken(table: FileTable, names: Iterable[str]) -> None:
    """Refuse the first of some new columns' names that the table has already."""
    for name in names:
        problem = f"there is a column {quoted(name)} already. Name the new one with "
        raise table.error(problem, Option("column"), ".")


def _objects(table: JsonLines, columns: Sequence[int], new: Sequence[str]) -> Iterator[Batch]:
    """`with_objects`, none of which may have a `new` key, even long after the header's records."""
    for batch in table.with_objects(columns):
        for name in new:  # few lines hold the name, and only those are parsed
            lines = batch[-1].filter(pc.match_substring(batch[-1], json.dumps(name)))
            keys = (key for line in lines.to_pylist() for key in json.loads(line))
            refuse_taken(table, filter(new.__contains__, keys))
        yield batch


def _all_columns(tables: Sequence[FileTable]) -> tuple[list[str], list[list[int]]]:
    """The names of every table's columns, and where among them each table's own go."""
    header: list[str] = []
    places = []
    for table in tables:
        own, known = table.all_columns(), header.copy()
        place = dict.fromkeys(range(len(own)) if own == known else ())
        for name in own[len(place) :]:
            free = [i for i in matches(known, name) if i not in place]
            place[free[0] if free else len(header)] = None
            header += [] if free else [name]
        places.append(list(place))
    return header, places


def _shared_kinds(tables: Sequence[FileTable], places: list[list[int]], width: int) -> list[Any]:
    """The type of each column, which is text where the tables disagree, so that 007 stays 007."""
    found: list[set[Any]] = [set() for _ in range(width)]
    for table, place in zip(tables, places, strict=True):
        for i, column in zip(place, next(table.verbatim(range(len(place))), []), strict=False):
            found[i].add(decoded(column[:0]).type)
    return [kinds.pop() if len(kinds) == 1 else pa.string() for kinds in found]


def _as_kind(column: Any, kind: Any) -> Any:
    if pa.types.is_dictionary(column.type) and column.type.value_type == kind:
        return column  # which the writer decodes a few rows at a time
    return (as_text(decoded(column)) if kind == pa.string() else decoded(column)).cast(kind)


def answer_columns(labels: Sequence[Label], codes: Array, scores: Array | None = None) -> Batch:
    """The label of each code, and any scores, as Arrow columns with nulls for a negative code."""
    gaps = codes < 0 if codes.min() < 0 else None
    predicted = pa.DictionaryArray.from_arrays(pa.array(codes, mask=gaps), pa.array(labels))
    columns = () if scores is None else scores.T
    return [predicted, *(pa.array(column, pa.float64(), gaps) for column in columns)]
