"""From a call's data to its `Sources`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import chain
from typing import Any

import attrs

from tallymark.errors import InputError, ModelError, Option, RowError, listed, plural
from tallymark.evidence.batch import Selection
from tallymark.evidence.count_table import Role
from tallymark.evidence.covariates import Cut
from tallymark.files.byte_source import FileError
from tallymark.files.formats import open_source, open_table
from tallymark.files.layout import Request, WantedColumns
from tallymark.files.paths import expand, folder_values, skipped_note
from tallymark.files.table import FileTable, Remarks
from tallymark.inputs.containers import is_a
from tallymark.inputs.tables import column_names
from tallymark.sources.options import Data, Options, as_paths
from tallymark.sources.source import FileSource, Source, TableSource


@attrs.frozen
class Sources:
    """The tables or files of one job. An iterator of tables can be gone through only once.

    Attributes:
        patterns: The paths, globs and folders as they were named.
        opened: Every file as it is on its own, those of the truth too.
        frame: A Dask frame whose partitions are the rows. `first` then has only its columns.
        worker_remarks: The remarks that Dask's workers have made on each file, by its name.
        labels: Under `indicators`, the labels that have columns.
    """

    first: Source
    rest: Iterable[Source] = ()
    title: str = "Classifier report"
    notes: Sequence[str] = ()
    paths: Sequence[str] = ()
    truth_paths: Sequence[str] = ()
    patterns: Sequence[str] = ()
    request: Request = attrs.Factory(Request)
    opened: Sequence[FileTable] = ()
    frame: Any = None
    worker_remarks: dict[str, Remarks] = attrs.Factory(dict)
    labels: Sequence[str] = ()

    def __iter__(self) -> Iterator[Source]:
        return chain([self.first], self.rest)

    @property
    def files(self) -> list[FileTable]:
        """The open files, which are none for tables in memory."""
        if not self.paths:
            return []
        return [source.table for source in self if isinstance(source, FileSource)]

    def all_notes(self) -> list[str]:
        """What a report should say of the files, once they have been read."""
        remarks = {file.name: file.remarks() for file in self.opened} | self.worker_remarks
        notes = list(self.notes)
        for encoding in sorted({remark.encoding for remark in remarks.values()} - {"utf-8"}):
            names = [name for name, remark in remarks.items() if remark.encoding == encoding]
            notes.append(f"Read as {encoding}, not as UTF-8: {listed(names, 3)}.")
        empty = {name: remark.empty_rows for name, remark in remarks.items() if remark.empty_rows}
        if empty:
            rows = plural(sum(empty.values()), "empty row")
            notes.append(f"Skipped {rows}, in {listed(empty, 3)}.")
        return notes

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
    def in_memory(self) -> bool:
        """Whether all the rows are in memory already."""
        return self.repeatable and not self.paths

    def selection(
        self, options: Options, labels: Mapping[Role, str], taken: Iterable[str] = (), **more: Any
    ) -> Selection:
        """The columns to read: the `labels`, those in `more`, and those that the options name.

        With `slices=True`, every column is a covariate unless it has a role or is `taken`.
        """
        cuts: dict[Role, Cut] = {("group", name): cut for name, cut in options.cuts.items()}
        groups: dict[Role, str] = {
            ("group", name): name for name in (*options.by, options.groups) if name
        }
        groups |= {role: cut.column for role, cut in cuts.items()}
        covariates = options.slices or []
        if covariates is True:
            first = self.first
            others = self.rest if self.repeatable else ()
            roles = *labels.values(), *taken, options.weights, options.clusters, options.id
            roles += options.counts, *options.wanted
            used = {first.find(name) for name in roles if name and first.has(name)}
            free = (name for name in first.columns() if first.find(name) not in used)
            covariates = [name for name in free if all(other.has(name) for other in others)]
        return Selection(
            {**labels, **groups},
            weights=options.weights,
            clusters=options.clusters,
            where=options.wanted,
            counts=options.counts,
            cuts=cuts,
            covariates=covariates,
            **more,
        )

    def need_second_reading(self, option: str) -> None:
        """Refuse an option that reads the rows again, if they can be read only once."""
        if not self.repeatable:
            problem = " reads the rows twice, so it needs files, a table or a list of tables."
            raise InputError(Option(option), problem)

    def with_files(self, tables: Sequence[FileTable]) -> "Sources":
        """These sources with other tables, such as joined ones, in place of the files."""
        first, *rest = map(FileSource, tables)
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


def open_sources(data: Data, wanted: WantedColumns, stack: ExitStack, options: Options) -> Sources:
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

    has_sets = options.multilabel is not None
    by_row = options.id is None and bool(options.truth_file or options.model_per_file)
    empty_rows = by_row or (has_sets and options.id is None)
    request = Request(
        wanted, options.layout, empty_cells=has_sets, empty_rows=empty_rows, by_row=by_row
    )
    return open_files(as_paths([first, *items]), request, stack)


def open_files(patterns: Sequence[str], request: Request, stack: ExitStack) -> Sources:
    """Open the files that some paths, globs and folders name."""
    paths, skipped = expand(patterns)
    partitions = list(map(folder_values, paths))
    # A folder that all the files are in, such as lr=0.1, is a column only if it is asked for.
    common = set.intersection(*({*values.items()} for values in partitions))
    unused = {(name, value) for name, value in common if not request.wanted_in([name])}
    files = []
    for path, values in zip(paths, partitions, strict=True):
        folders = {name: value for name, value in values.items() if (name, value) not in unused}
        opener = partial(_open_file, os.path.abspath(path), request, folders)  # noqa: PTH100
        is_shared = os.path.isfile(path)  # noqa: PTH113
        table = _open_file(path, request, folders, stack)
        files.append(FileSource(table, opener if is_shared else None))
    title = files[0].table.name
    if len(paths) > 1:
        title += f" and {plural(len(paths) - 1, 'other file')}"
    return Sources(
        files[0],
        files[1:],
        title=title,
        notes=skipped_note(skipped),
        paths=paths,
        patterns=patterns,
        request=request,
        opened=[file.table for file in files],
    )


def _open_file(
    path: str, request: Request, folders: Mapping[str, str | None], stack: ExitStack
) -> FileTable:
    table = open_table(open_source(path, request, stack))
    if not folders:
        return table
    from tallymark.sources.combined import PartitionTable  # It needs Arrow, so it is imported late.

    return PartitionTable(table, folders)
