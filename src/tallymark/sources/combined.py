"""Tables made of files: one with more columns, such as its folders name, and several as one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeAlias

import pyarrow as pa

from tallymark.files.layout import Layout
from tallymark.files.table import Batch, FileTable, Remarks

Feed: TypeAlias = Callable[[int], Batch]
"""Gives so many more rows of some columns. At the end of the file it is asked for -1."""


class Extended(FileTable):
    """An added column wins over one of its name in the file."""

    def __init__(self, table: FileTable, names: Sequence[str]) -> None:
        self.name, self.rows, self.layout = table.name, table.rows, table.layout
        self.typed, self.part = table.typed, table.part
        self.positional = table.positional
        self.guessed_header, self.hint = table.guessed_header, table.hint
        self._table, self._names = table, names
        self.header = self._with_added(table.header)

    def _feed(self, added: Sequence[int]) -> Feed:
        """Some of the added columns from the first row on, if they come from outside the file."""
        raise NotImplementedError

    def _with_added(self, own: Sequence[str]) -> list[str]:
        return [*(f"{x} (predictions)" if x in self._names else x for x in own), *self._names]

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return self._extended(lambda own: self._table.batches(own, piece), columns)

    def verbatim(self, columns: Sequence[int], usual: int = 0) -> Iterator[Batch]:
        own_usual = sum(x < len(self._table.header) for x in columns[:usual])
        return self._extended(lambda own: self._table.verbatim(own, own_usual), columns)

    def _extended(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        width = len(self._table.header)
        own = [x for x in columns if x < width] or [self.any_column()]
        feed = self._feed([x - width for x in columns if x >= width])
        for batch in self._own(read, own):
            ours, added = iter(batch), iter(feed(len(batch[0])))
            yield [next(ours if column < width else added) for column in columns]
        feed(-1)

    def any_column(self) -> int:
        return self._table.any_column()

    def _own(
        self, read: Callable[[Sequence[int]], Iterator[Batch]], columns: Sequence[int]
    ) -> Iterator[Batch]:
        return read(columns)

    def all_columns(self) -> list[str]:
        self.header = self._with_added(self._table.all_columns())
        return self.header

    def offered(self) -> list[str]:
        return self._with_added(self._table.offered())

    def field(self, name: str) -> int | None:
        return self._table.field(name)

    def vector(self, name: str) -> tuple[int, bool] | None:
        return None if name in self._names else self._table.vector(name)

    def remarks(self) -> Remarks:
        return self._table.remarks()

    def place(self, row: int) -> str:
        return self._table.place(row)


class Partition(Extended):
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


class Stacked(FileTable):
    """Several files, one below another. A column is known by its name in each."""

    def __init__(self, name: str, tables: Sequence[FileTable]) -> None:
        self.name, self.header, self.typed = name, tables[0].header, tables[0].typed
        self.layout = shared_layout(tables)
        self._tables, self._names = tables, dict(enumerate(self.header))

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
            if row < (rows := table.count_rows()):
                break
            row -= rows
        return f"{table.place(row)} of {table.name}"


def shared_layout(tables: Sequence[FileTable]) -> Layout:
    """That of a file with semicolons, if there is one, since its numbers need the most care."""
    return max((table.layout for table in tables), key=lambda layout: layout.delimiter == ";")
