"""From a call's data to its `Sources`."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import attrs

from tallymark.errors import InputError, ModelError, Option, RowError, plural
from tallymark.files.formats import expand, folder_values, open_table, skipped_note
from tallymark.files.table import FileError, FileTable, Layout, Wanted
from tallymark.inputs.containers import is_a
from tallymark.inputs.tables import column_names
from tallymark.sources.options import Data, Options, as_paths
from tallymark.sources.source import FileSource, Source, TableSource


@attrs.frozen
class Sources:
    """The tables or files of one job. An iterator of tables can be gone through only once.

    Attributes:
        patterns: The paths, globs and folders as they were named.
        frame: A Dask frame whose partitions are the rows. `first` then has only its columns.
    """

    first: Source
    rest: Iterable[Source] = ()
    title: str = "Classifier report"
    notes: Sequence[str] = ()
    paths: Sequence[str] = ()
    truth_paths: Sequence[str] = ()
    patterns: Sequence[str] = ()
    layout: Layout = attrs.Factory(Layout)
    frame: Any = None

    def __iter__(self) -> Iterator[Source]:
        return chain([self.first], self.rest)

    @property
    def files(self) -> list[FileTable]:
        """The open files, which are none for tables in memory."""
        return [x.table for x in self if isinstance(x, FileSource)] if self.paths else []

    @property
    def decimal(self) -> str | None:
        """The decimal mark that the user gave for the files."""
        return self.first.decimal if isinstance(self.first, FileSource) else None

    @property
    def all_paths(self) -> list[str]:
        """Every file that is read, with those of the truth."""
        return [*self.paths, *self.truth_paths]

    @property
    def rows(self) -> int | None:
        """About how many rows the files have, if that is known without reading them."""
        sizes = [file.rows for file in self.files]
        return None if None in sizes else sum(filter(None, sizes)) or None

    @property
    def repeatable(self) -> bool:
        """Whether this process can read the rows a second time."""
        return isinstance(self.rest, Sequence) and self.frame is None

    @property
    def at_hand(self) -> bool:
        """Whether all the rows are in memory already."""
        return self.repeatable and not self.paths

    def with_files(self, tables: Sequence[FileTable]) -> "Sources":
        """With these tables in place of the files, which they pair with others."""
        first, *rest = (FileSource(table, self.decimal) for table in tables)
        return attrs.evolve(self, first=first, rest=rest)

    def need_files(self, option: str) -> None:
        """Refuse an option that tables in memory cannot serve."""
        if not self.paths:
            raise InputError(Option(option), " needs files, and the data is in memory.")

    def no_rows(self) -> InputError:
        """The error for a job that needs rows, and has none."""
        return no_rows_error(self.title, of_files=bool(self.paths))

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Name the files in errors about all their rows together."""
        try:
            yield
        except InputError as error:
            if not self.paths or isinstance(error, FileError | ModelError | RowError):
                raise
            raise FileError(f"{self.title}: ", error) from None


def no_rows_error(title: str, *, of_files: bool) -> InputError:
    """The error for files, or tables in memory, that have no rows."""
    empty = f"{title}: there are no rows below the header."
    return InputError(empty if of_files else "There are no rows in the data.")


def open_sources(data: Data, wanted: Wanted, stack: ExitStack, options: Options) -> Sources:
    """Open the data of a job. A file's header is the row that has the `wanted` columns."""
    if is_a(data, "dask.dataframe", "DataFrame"):
        return Sources(TableSource(data._meta), frame=data)  # type: ignore[union-attr]
    if column_names(data) is not None:
        return Sources(TableSource(data))
    # Some kinds of table iterate too.
    several = (
        isinstance(data, Iterable) and not isinstance(data, str) and not hasattr(data, "columns")
    )
    items: Iterator[Any] = iter(data if several else [data])  # type: ignore[arg-type]
    if (first := next(items, None)) is None:
        raise InputError("There is no table or file in the data.")
    if not isinstance(first, str | os.PathLike):
        rest = (TableSource(table, number) for number, table in enumerate(items, 1))
        return Sources(TableSource(first, 0), list(rest) if isinstance(data, Sequence) else rest)

    sets = options.multilabel is not None
    layout = Layout(
        wanted,
        header=options.header is not False,
        delimiter=options.delimiter,
        sheet=options.sheet,
        array=options.array,
        sure_header=bool(options.header),
        empty_cells=sets,
        empty_rows=sets and options.id is None,
    )
    return open_files(as_paths([first, *items]), layout, stack, options.decimal)


def open_files(
    patterns: Sequence[str], layout: Layout, stack: ExitStack, decimal: str | None
) -> Sources:
    """Open the files that some paths, globs and folders name."""
    paths, skipped = expand(patterns)
    named = list(map(folder_values, paths))
    # A folder that all the files are in, such as lr=0.1, is a column only if it is asked for.
    idle = set.intersection(*({*values.items()} for values in named))
    idle = {pair for pair in idle if not layout.found(pair[:1])}
    files = []
    for path, values in zip(paths, named, strict=True):
        folders = {name: value for name, value in values.items() if (name, value) not in idle}
        opener = partial(open_table, os.path.abspath(path), layout, folders=folders)  # noqa: PTH100
        is_shared = os.path.isfile(path)  # noqa: PTH113
        table = open_table(path, layout, stack, folders)
        files.append(FileSource(table, decimal, opener if is_shared else None))
    others = f" and {plural(len(paths) - 1, 'other file')}" if paths[1:] else ""
    title = files[0].table.name + others
    return Sources(files[0], files[1:], title, skipped_note(skipped), paths, (), patterns, layout)
