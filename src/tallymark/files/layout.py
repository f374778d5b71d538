"""`Layout`: all that a reader needs to know of a file. Options set it, and sniffing fills it in."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from tallymark.errors import Option
from tallymark.inputs.tables import matches

FileFormat: TypeAlias = Literal["csv", "jsonl", "json", "parquet", "arrow", "numpy", "workbook"]
"""The kinds of file. `"csv"` is text with any delimiter."""
Quoting: TypeAlias = Literal["none", "minimal", "all"]
"""Whether quotes enclose no cell, those that need them, or all text (so a bare NA is missing)."""
WantedColumns: TypeAlias = Sequence[Sequence[str]]
"""The columns that identify a header. Each is given as the names that it may have."""


class Layout(NamedTuple):
    """Each field is one of the `ReadOptions`, and is None where it is left to sniffing.

    The `encoding`, the `quoting` and the `decimal` mark can take a pass over the whole file to
    find. They are therefore sniffed only once a cell is met whose meaning depends on them.
    """

    format: FileFormat | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quoting: Quoting | None = None
    skip_lines: int | None = None
    header: bool | None = None
    row_names: bool | None = None
    decimal: str | None = None
    sheet: str | None = None
    array: str | None = None


class Request(NamedTuple):
    """What a job asks of a file.

    Attributes:
        wanted: The columns that the job needs, by which the file's header is recognised.
        layout: The parts of the layout that the user gave.
        prefix: What the names of the file's options start with: `truth_` for a truth file.
        other_encoding: The encoding of text that is neither UTF-8 nor UTF-16.
        empty_cells: Whether an empty cell of text is a set of no labels, and not a missing value.
        empty_rows: Whether a line of empty cells is a row.
        by_row: Whether rows are paired by position, so that in one column a blank line is a row.
    """

    wanted: WantedColumns = ()
    layout: Layout = Layout()
    prefix: str = ""
    other_encoding: str = "cp1252"
    empty_cells: bool = False
    empty_rows: bool = False
    by_row: bool = False

    def option(self, name: str, value: object = None) -> Option:
        """The option that sets a field of this file's layout."""
        return Option(self.prefix + name, value)

    def wanted_in(self, header: Iterable[str]) -> list[str]:
        """The wanted columns that a header has. A field counts as the column that holds it."""
        return wanted_columns(list(header), self.wanted, _matches_or_parent)


def wanted_columns(
    header: Sequence[str],
    wanted: WantedColumns,
    matching: Callable[[Sequence[str], str], list[int]] = matches,
) -> list[str]:
    """The wanted columns that a header has, as it spells them."""
    candidates = ([i for name in names for i in matching(header, name)] for names in wanted)
    return [header[positions[0]] for positions in candidates if positions]


def _matches_or_parent(header: Sequence[str], name: str) -> list[int]:
    """`matches` for a name or, failing that, for the column that it may be a field of."""
    return matches(header, name) or matches(header, re.split(r"[.\[]", name)[0] or name)
