"""Copy rows out of files: only some of them, or with a column added."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, RowError, quoted
from tallymark.files.formats import writer_of
from tallymark.files.json_lines import JsonLines
from tallymark.files.table import Batch, FileTable, matches
from tallymark.files.writing import as_text, write_rows
from tallymark.inputs.arrow import decoded
from tallymark.inputs.values import Label


class Choice(NamedTuple):
    """Which rows to copy. `of` is given a batch of the `columns`, and the batch's place."""

    columns: Sequence[str]
    of: Callable[[Batch, slice], Mask]


class Addition(NamedTuple):
    """Columns to add.

    Attributes:
        columns: What they are made from.
        names: Their names.
        to: For a table, what makes them from each batch of the `columns` and its number of rows.
        check: Called after the last row, and before the old file is replaced.
    """

    columns: Sequence[str]
    names: Sequence[str]
    to: Callable[[FileTable], Callable[[Batch, int], Batch]]
    check: Callable[[], None]


def copy_rows(name: str, tables: Sequence[FileTable], change: Choice | Addition) -> int:
    """Replace a file with some of the tables' rows, or more columns. Returns the rows written."""
    choice, added = (change, None) if isinstance(change, Choice) else (None, change)
    needed, written = change.columns, 0
    # Taken apart into columns, JSON objects would lose their types.
    as_objects = writer_of(name) == writer_of(".jsonl") and all(
        isinstance(x, JsonLines) for x in tables
    )
    header, places = ([], [[]] * len(tables)) if as_objects else _all_columns(tables)
    typed = writer_of(name) == writer_of(".parquet")
    kinds = _shared_kinds(tables, places, len(header)) if typed else None

    numbered = choice and len(tables) == 1 and tables[0].positional and not matches(header, "row")
    new = added.names if added else ["row"] if numbered else ()

    def refuse_taken(table: FileTable, names: Iterable[str]) -> None:
        """A key of JSON may first appear long after the records that gave the header."""
        for taken in filter(new.__contains__, names):
            problem = f"there is a column {quoted(taken)} already. Name the new one with "
            raise table.error(problem, Option("column"), ".")

    def read(table: FileTable, place: list[int]) -> Iterator[Batch]:
        lead = [table.find(column) for column in needed]
        if as_objects and isinstance(table, JsonLines):
            for batch in table.with_objects(lead):
                for name in new:  # few lines hold the name, and only those are parsed
                    lines = batch[-1].filter(pc.match_substring(batch[-1], json.dumps(name)))
                    refuse_taken(table, (x for line in lines.to_pylist() for x in json.loads(line)))
                yield batch
            return
        refuse_taken(table, table.header)
        for batch in table.verbatim([*lead, *range(len(place))], len(lead)):
            own = dict(zip(place, batch[len(lead) :], strict=True))
            columns = [own.get(i, pa.nulls(len(batch[0]))) for i in range(len(header))]
            yield [*batch[: len(lead)], *(map(_as_kind, columns, kinds) if kinds else columns)]

    def batches() -> Iterator[Batch]:
        nonlocal written
        rows = slice(0, 0)
        for table, place in zip(tables, places, strict=True):
            extend, start, coming = added and added.to(table), rows.stop, read(table, place)
            for batch in coming:
                rows = slice(rows.stop, rows.stop + len(batch[0]))
                lead, columns = batch[: len(needed)], batch[len(needed) :]
                with table.blamed():
                    try:
                        columns += extend(lead, len(batch[0])) if extend else []
                    except RowError as error:
                        first = rows.start - start + error.first
                        raise error.at(first, more=error.more or any(coming)) from None
                if numbered:
                    columns.append(pa.array(np.arange(rows.start, rows.stop) + 1))
                if choice:
                    chosen = pa.array(choice.of(lead, rows))
                    columns = [column.filter(chosen) for column in columns]
                written += len(columns[0])
                yield columns
        if added:
            added.check()

    write_rows(name, [*header, *new], batches())
    return written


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
            found[i].add(decoded(column).type)
    return [kinds.pop() if len(kinds) == 1 else pa.string() for kinds in found]


def _as_kind(column: Any, kind: Any) -> Any:
    return (as_text(decoded(column)) if kind == pa.string() else decoded(column)).cast(kind)


def answer_columns(labels: Sequence[Label], codes: Array, scores: Array | None = None) -> Batch:
    """The label of each code, and any scores, as Arrow columns with nulls for a negative code."""
    gaps = codes < 0 if codes.min() < 0 else None
    predicted = pa.DictionaryArray.from_arrays(pa.array(codes, mask=gaps), pa.array(labels))
    return [
        predicted,
        *(pa.array(x, pa.float64(), gaps) for x in (() if scores is None else scores.T)),
    ]
