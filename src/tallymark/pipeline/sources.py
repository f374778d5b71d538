"""Where rows come from: tables in memory or files, behind one interface."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeAlias, TypedDict, cast

import attrs

from tallymark.errors import InputError, Option, check_choice, listed, plural, quoted
from tallymark.files.chunks import Chunk, Selection
from tallymark.files.formats import expand, folder_values, open_table, skipped_note
from tallymark.files.table import FileTable, Layout, Wanted
from tallymark.inputs.tables import Table, column_names
from tallymark.pipeline.in_memory import InMemory

Path: TypeAlias = str | os.PathLike[str]
Data: TypeAlias = Table | Path | Iterable[Table] | Iterable[Path]
"""A table, an iterable of tables, or a path, glob or folder, or a list of them."""
Progress: TypeAlias = Callable[[int, int | None], None]
"""Called with each number of rows that has been read, and with the total if it is roughly known."""


class ReadOptions(TypedDict, total=False):
    """How files are to be read, where they do not show it. Every call that takes files has these.

    Attributes:
        header: False for text or a sheet whose first line is a row. Its columns are then named
            `"1"`, `"2"` and so on. True for a header that could be a row, such as pandas' `0`.
        delimiter: What stands between cells: one character, `"tab"`, `"space"` for any run of
            spaces, or `"none"` for one label a line.
        decimal: The decimal mark, `"."` or `","`.
        sheet: The sheet of a workbook, if several have the columns.
        array: The keys that lead to the records in a JSON document, such as `"splits.test"`, if
            several arrays have the columns.
        truth_header: `header` for the `truth_file` alone.
        truth_sheet: Its `sheet`.
        truth_array: Its `array`.

    >>> from pathlib import Path
    >>> _ = Path("labels.txt").write_text("cat cat\\ndog cat\\n")
    >>> score("labels.txt", "1", "2", header=False).rows.counted
    2
    """

    header: bool
    delimiter: str | None
    decimal: str | None
    sheet: str | None
    array: str | None
    truth_header: bool
    truth_sheet: str | None
    truth_array: str | None


def take_options(options: Mapping[str, object], kind: type) -> dict[str, Any]:
    """Remove the keys of a `TypedDict` from a call's keywords, and return them."""
    return {x: cast(dict[str, Any], options).pop(x) for x in kind.__annotations__ if x in options}


def take_read_options(options: Mapping[str, object]) -> ReadOptions:
    """Remove the `ReadOptions` from a call's keywords, and return them once they are checked."""
    taken = take_options(options, ReadOptions)
    check_choice("decimal", taken.get("decimal"), (None, ".", ","))
    for name in ("header", "truth_header"):
        check_choice(name, taken.get(name, True), (True, False))
    for name in ("delimiter", "sheet", "array", "truth_sheet", "truth_array"):
        if not isinstance(taken.get(name), str | None):
            raise InputError(Option(name), f" takes text, not {quoted(taken[name])}.")
    mark = taken.get("delimiter")
    if mark is not None and not re.fullmatch(r'tab|\\t|space|none|[^"\r\n\0\x80-\U0010ffff]', mark):
        problem = f" is one ASCII character, or tab, space or none, not {quoted(mark)}."
        raise InputError(Option("delimiter"), problem)
    return cast(ReadOptions, taken)


def refuse_keywords(unknown: Collection[str]) -> None:
    """Refuse what is left of a call's keywords, as Python would."""
    if unknown:
        raise TypeError(f"There is no keyword {listed(sorted(unknown))}.")


Source: TypeAlias = InMemory | FileTable


@attrs.define(slots=False)
class Sources:
    """The tables or files of one job. An iterator of tables can be gone through only once."""

    first: Source
    rest: Iterable[Source]
    paths: Sequence[str] = ()
    notes: Sequence[str] = ()
    decimal: str | None = None
    layout: Layout = attrs.Factory(Layout)
    folders: Sequence[Mapping[str, str | None]] = ()
    """For each file, the columns that the names of its folders give it."""
    patterns: Sequence[str] = ()
    """The paths, globs and folders as they were named."""
    empty_rows: bool = False
    truth_paths: Sequence[str] = ()
    of_truth: Mapping[str, Any] = attrs.Factory(dict)
    """The fields of the `layout` that were given for the truth file alone."""

    def keep_empty_rows(self) -> None:
        """Read a line of empty cells as a row, as it is where a cell may hold no label."""
        self.empty_rows = True
        for file in self.files:
            file.keep_empty_rows()

    def __iter__(self) -> Iterator[Source]:
        return chain([self.first], self.rest)

    @property
    def files(self) -> list[FileTable]:
        """The open files, which are none for tables in memory."""
        return cast(list[FileTable], list(self)) if self.paths else []

    @property
    def all_paths(self) -> list[str]:
        """Every file that is read, with those of the truth."""
        return [*self.paths, *self.truth_paths]

    @cached_property
    def title(self) -> str:
        """What a report calls the data."""
        if isinstance(self.first, InMemory):
            return "Classifier report"
        others = len(self.paths) - 1
        return self.first.name + f" and {plural(others, 'other file')}" * bool(others)

    @cached_property
    def rows(self) -> int | None:
        """About how many rows the files have, if that is known without reading them."""
        sizes = [file.rows for file in self.files]
        return None if None in sizes else sum(filter(None, sizes)) or None

    def chunks(
        self, source: Source, selection: Selection, piece: range | None = None
    ) -> Iterator[Chunk]:
        """The rows of one source, or of some pieces of a file."""
        if isinstance(source, InMemory):
            return iter([source.read(selection)])
        from tallymark.files.columns import read_chunks

        return read_chunks(source, selection, self.decimal, piece)

    def openers(self) -> list[Callable[[ExitStack], "Sources"]]:
        """For each file, what opens it again in another process that sees the same paths."""
        if self.truth_paths:
            raise InputError(
                Option("truth_file"), " needs one machine, not ", Option("scheduler"), "."
            )
        for table, name in zip(self.files, self.paths, strict=True):
            if not os.path.isfile(name):  # noqa: PTH113
                problem = f"Workers cannot read {table.name}. "
                raise InputError(problem, Option("scheduler"), " needs files that they share.")
        options = self.layout, self.decimal, self.empty_rows
        paths = map(os.path.abspath, self.paths)
        return [
            partial(_reopen, x, own, *options) for x, own in zip(paths, self.folders, strict=True)
        ]

    def replace(self, tables: Sequence[FileTable]) -> None:
        """Read these tables from now on, which are the files paired with others."""
        self.first, *self.rest = tables
        vars(self).pop("rows", None)

    def need_files(self, option: str) -> None:
        """Refuse an option that tables in memory cannot serve."""
        if not self.paths:
            raise InputError(Option(option), " needs files, and the data is in memory.")


def open_sources(
    data: Data,
    wanted: Wanted,
    stack: ExitStack,
    options: ReadOptions | None = None,
) -> Sources:
    """Open the data of a job. A file's header is the row that has the `wanted` columns."""
    if column_names(data) is not None:
        return Sources(InMemory(data), ())
    items: Iterator[Any] = iter(data if _is_several(data) else [data])  # type: ignore[arg-type]
    if (first := next(items, None)) is None:
        raise InputError("There is no table or file in the data.")
    if not isinstance(first, str | os.PathLike):
        rest = (InMemory(table, number) for number, table in enumerate(items, 1))
        return Sources(InMemory(first, 0), list(rest) if isinstance(data, Sequence) else rest)
    told: dict[str, Any] = dict(options or {})
    decimal = told.pop("decimal", None)
    of_truth = {x: told.pop(f"truth_{x}", None) for x in ("header", "sheet", "array")}
    layout = Layout(wanted, **told, sure_header=told.get("header", False))
    sources = open_files(as_paths([first, *items]), layout, stack, decimal)
    sources.of_truth = {name: value for name, value in of_truth.items() if value is not None}
    if of_truth["header"] is not None:
        sources.of_truth["sure_header"] = of_truth["header"]
    return sources


def open_files(
    patterns: Sequence[str], layout: Layout, stack: ExitStack, decimal: str | None = None
) -> Sources:
    """Open the files that some paths, globs and folders name."""
    paths, skipped = expand(patterns)
    named = list(map(folder_values, paths))
    # A folder that all the files are in, such as lr=0.1, is a column only if it is asked for.
    idle = set.intersection(*({*values.items()} for values in named))
    idle = {pair for pair in idle if not layout.found(pair[:1])}
    folders = [{x: value for x, value in some.items() if (x, value) not in idle} for some in named]
    head, *tail = (open_table(x, layout, stack, own) for x, own in zip(paths, folders, strict=True))
    return Sources(head, tail, paths, skipped_note(skipped), decimal, layout, folders, patterns)


def _reopen(
    path: str,
    folders: Mapping[str, str | None],
    layout: Layout,
    decimal: str | None,
    empty_rows: bool,
    stack: ExitStack,
) -> Sources:
    table = open_table(path, layout, stack, folders)
    sources = Sources(table, [], [path], (), decimal, layout, [folders])
    if empty_rows:
        sources.keep_empty_rows()
    return sources


def _is_several(data: object) -> bool:
    """Whether it is a collection of tables or paths. Some kinds of table iterate too."""
    return isinstance(data, Iterable) and not isinstance(data, str) and not hasattr(data, "columns")


def as_paths(paths: Path | Iterable[Path]) -> list[str]:
    """One path or several, as text."""
    several = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if strangers := [path for path in several if not isinstance(path, str | os.PathLike)]:
        raise InputError(f"Expected paths only, not a {type(strangers[0]).__name__} among them.")
    return [os.fspath(path) for path in several]


def as_names(names: str | Iterable[str] | None) -> list[str]:
    """The name of one column, or of several."""
    if isinstance(names, set | frozenset):
        raise InputError(
            f"Columns go in a list, since their order matters, not in {quoted(names)}."
        )
    several = [] if names is None else [names] if isinstance(names, str) else list(names)
    if strangers := [name for name in several if not isinstance(name, str)]:
        raise InputError(f"A column is named by text, not by {quoted(strangers[0])}.")
    if len(set(several)) < len(several):
        raise InputError(f"The same column is given twice in {quoted(several)}.")
    return several
