"""Tables built from files: one file with added columns, or several files stacked as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa

from tallymark.files.layout import Layout
from tallymark.files.table import Batch, FileTable, Remarks

Feed: TypeAlias = Callable[[int], Batch]
"""Gives the next so many rows of some added columns. It is called with -1 at the file's end."""


class ExtendedTable(FileTable):
    """A table with columns added after its own. An added column hides one of the same name."""

    def __init__(self, table: FileTable, names: Sequence[str]) -> None:
        self.name = table.name
        self.rows = table.rows
        self.layout = table.layout
        self.typed = table.typed
        self.part = table.part
        self.positional = table.positional
        self.guessed_header = table.guessed_header
        self.hint = table.hint
        self._table = table
        self._names = names
        self.header = self._with_added(table.header)

    def _feed(self, added: Sequence[int]) -> Feed:
        """A feed of these added columns from the first row on, if they come from elsewhere."""
        raise NotImplementedError

    def _with_added(self, header: Sequence[str]) -> list[str]:
        renamed = (f"{name} (predictions)" if name in self._names else name for name in header)
        return [*renamed, *self._names]

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return self._extended(lambda inner: self._table.batches(inner, piece), columns)

    def verbatim(self, columns: Sequence[int], as_usual: int = 0) -> Iterator[Batch]:
        inner_as_usual = sum(column < len(self._table.header) for column in columns[:as_usual])
        return self._extended(lambda inner: self._table.verbatim(inner, inner_as_usual), columns)

    def _extended(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        """Batches of the columns, with those of the inner table taken from `read`."""
        width = len(self._table.header)
        inner = [column for column in columns if column < width] or [self.any_column()]
        feed = self._feed([column - width for column in columns if column >= width])
        for batch in self._inner_batches(read, inner):
            inner_arrays = iter(batch)
            added_arrays = iter(feed(len(batch[0])))
            yield [next(inner_arrays if column < width else added_arrays) for column in columns]
        feed(-1)

    def any_column(self) -> int:
        return self._table.any_column()

    def _inner_batches(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        """The inner table's columns. A join overrides this to add rows after the table's own."""
        return read(columns)

    def all_columns(self) -> list[str]:
        self.header = self._with_added(self._table.all_columns())
        return self.header

    def listed_columns(self) -> list[str]:
        return self._with_added(self._table.listed_columns())

    def field(self, name: str) -> int | None:
        return self._table.field(name)

    def vector(self, name: str) -> tuple[int, bool] | None:
        return None if name in self._names else self._table.vector(name)

    def remarks(self) -> Remarks:
        return self._table.remarks()

    def place(self, row: int) -> str:
        return self._table.place(row)


class PartitionTable(ExtendedTable):
    """A file whose rows all have the values that its folders are named for."""

    def __init__(self, table: FileTable, values: Mapping[str, str | None]) -> None:
        super().__init__(table, [name for name in values if not table.has(name)])
        self._values = [pa.array([values[name]], pa.string()) for name in self._names]

    def _feed(self, added: Sequence[int]) -> Feed:
        def repeated(rows: int) -> Batch:
            codes = pa.repeat(pa.scalar(0, pa.int8()), max(rows, 0))
            return [pa.DictionaryArray.from_arrays(codes, self._values[i]) for i in added]

        return repeated

    def pieces(self) -> int:
        return self._table.pieces()

    def first_row(self, piece: int) -> int:
        return self._table.first_row(piece)


class StackedTable(FileTable):
    """Several files, one below another. A column is known by its name in each."""

    def __init__(self, name: str, tables: Sequence[FileTable]) -> None:
        self.name = name
        self.header = tables[0].header
        self.typed = tables[0].typed
        self.layout = shared_layout(tables)
        self._tables = tables
        self._names = dict(enumerate(self.header))

    def field(self, name: str) -> int | None:
        if (column := self._tables[0].field(name)) is not None:
            self._names[column] = name
        return column

    def vector(self, name: str) -> tuple[int, bool] | None:
        return next(filter(None, (table.vector(name) for table in self._tables)), None)

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        for table in self._tables:
            yield from table.batches([table.find(self._names[column]) for column in columns])

    def place(self, row: int) -> str:
        for table in self._tables:
            rows = table.count_rows()
            if row < rows:
                break
            row -= rows
        return f"{table.place(row)} of {table.name}"


def shared_layout(tables: Sequence[FileTable]) -> Layout:
    """One layout for several files. Semicolons win, since such numbers need the most care."""
    return max((table.layout for table in tables), key=lambda layout: layout.delimiter == ";")
