"""Copy rows out of files: only some of them, or with a column added."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from tallymark.files.endings import format_of
from tallymark.files.json_lines import JsonLines
from tallymark.files.table import Batch, FileTable
from tallymark.files.writing import write_rows
from tallymark.metrics.arrays import Mask


class Choice(NamedTuple):
    """Which rows to copy. `of` is given a batch of the `columns`, and the batch's place."""

    columns: Sequence[str]
    of: Callable[[Batch, slice], Mask]


def copy_rows(
    name: str, tables: Sequence[FileTable], added: Mapping[str, Any], choice: Choice | None = None
) -> int:
    """Replace a file with the tables' rows and some more columns. Returns how many it wrote."""
    header, needed, written = tables[0].header, choice.columns if choice else (), 0
    # Taken apart into columns, JSON objects would lose their types and their rarer keys.
    as_objects = format_of(name) == "jsonl" and all(
        isinstance(table, JsonLines) for table in tables
    )

    def read(table: FileTable) -> Iterator[Batch]:
        lead = [table.find(column) for column in needed]
        if as_objects and isinstance(table, JsonLines):
            return table.with_objects(lead)
        order = range(len(header)) if table.header == header else map(table.find, header)
        return table.batches([*lead, *order])

    def batches() -> Iterator[Batch]:
        nonlocal written
        rows = slice(0, 0)
        for batch in (batch for table in tables for batch in read(table)):
            rows = slice(rows.stop, rows.stop + len(batch[0]))
            columns = [*batch[len(needed) :], *(column[rows] for column in added.values())]
            if choice:
                chosen = pa.array(choice.of(batch[: len(needed)], rows))
                columns = [column.filter(chosen) for column in columns]
            written += len(columns[0])
            yield columns

    write_rows(name, [*([] if as_objects else header), *added], batches(), onto_objects=as_objects)
    return written
