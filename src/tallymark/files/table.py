"""What every kind of file offers: named columns, in batches, and the place of a row."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tallymark.errors import InputError, ModelError, Option, RowError, Wording, listed, quoted
from tallymark.inputs.spelling import matches

Batch: TypeAlias = list[Any]
"""Arrow arrays of equal length, one for each column that was asked for."""

Wanted: TypeAlias = Sequence[Sequence[str]]
"""The columns by which a header is known, each by the names that it may have."""
BATCH_ROWS, BATCH_BYTES = 1 << 18, 1 << 24
MOST_COLUMNS = 50_000
NOT_ONE_LABEL = "not a label, a number or a list of labels."
UNNAMED = "array"
"""The column of a file that is one bare array."""
T = TypeVar("T")


class Layout(NamedTuple):
    """What a reader is told of a file: the columns wanted, and the user's `ReadOptions`."""

    wanted: Wanted = ()
    header: bool = True
    delimiter: str | None = None
    sheet: str | None = None
    array: str | None = None
    sure_header: bool = False
    """Whether the user said that there is a header, which is otherwise only supposed."""
    prefix: str = ""
    """What the names of this file's options start with, which is `truth_` for a truth file."""
    empty_cells: bool = False
    """Whether an empty cell of delimited text is a set of no labels, and not a missing value."""
    empty_rows: bool = False
    """Whether a line of such cells is a row."""

    def found(self, header: Sequence[str]) -> list[int]:
        """The position of each wanted column that is there, or of the one that it is a field of."""
        return wanted_columns(header, self.wanted, _roots)

    def found_names(self, header: Iterable[str]) -> list[str]:
        """The names of the columns that are `found`."""
        names = list(header)
        return [names[i] for i in self.found(names)]


class FileError(InputError):
    """Bad input whose message already names its file."""


class NoSuchPartError(FileError):
    """A file lacks the sheet or array that was named."""


class NotNumbersError(RowError):
    """A column holds text that is no number in any spelling."""


class FileTable(ABC):
    """An open file. Columns are asked for by their position in `header`.

    A field inside a column, such as `doc.gold`, has a negative position once `find` has given it.
    """

    name: str
    header: list[str]
    typed = False
    """Whether it stores each column's type, so that its text is never a number."""
    positional = False
    """Whether a row is known only by its position, as in an array or a list of labels."""
    rows: int | None = None
    """How many rows there are, exactly or roughly, if that is known without reading them."""
    delimiter: str | None = None
    guessed_header: bool = False
    """Whether the header is only the first line, which could as well be a row."""
    hint: Wording = ""
    """What to try when a column is not found."""
    part: Option | None = None
    """The sheet or array of the file that it is."""

    @abstractmethod
    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        """The rows of the file, or of some of its `pieces`, in order."""

    def all_columns(self) -> list[str]:
        """The header, once it has any column that only later rows have."""
        return self.header

    def verbatim(self, columns: Sequence[int], usual: int = 0) -> Iterator[Batch]:
        """`batches` for copying. All but the first `usual` columns are spelled as in the file."""
        return self.batches(columns)

    def mapped(
        self, work: Callable[[Batch], T], batches: Iterator[Batch], piece: range | None = None
    ) -> Iterator[T]:
        """What `work` makes of each of its batches. A bad row gets its number in the whole file."""
        done = 0
        for batch in batches:
            try:
                result = work(batch)
            except RowError as error:
                done += self.first_row(piece.start) if piece else 0
                more = error.more or any(batches) or bool(piece and piece.stop < self.pieces())
                raise error.at(done + error.first, more=more) from None
            done += len(batch[0])
            yield result

    def keep_every_line(self) -> None:  # noqa: B027
        """Read a line of empty cells as a row and, in a file of one column, even a blank line."""

    def pieces(self) -> int:
        """How many parts of the file can be read apart."""
        return 1

    def first_row(self, piece: int) -> int:
        """How many rows come before a piece."""
        return 0

    def place(self, row: int) -> str:
        """Where a row is, for an error message."""
        return f"in row {row + 1:,}"

    def field(self, name: str) -> int | None:
        """The position of a field inside a column, if the format has such and there is one."""
        return None

    def offered(self) -> list[str]:
        """The names that a message lists, with the fields in place of a nested column."""
        return [column for column in self.header if column.strip()]

    def any_column(self) -> int:
        """One that can be read, for when only the number of rows matters."""
        name = next(iter(self.offered()), "")
        return 0 if name in self.header else self.field(name) or 0

    def count_rows(self) -> int:
        """The exact number of rows, for which the file is read."""
        return sum(len(batch[0]) for batch in self.batches([self.any_column()]))

    def vector(self, name: str) -> tuple[int, bool] | None:
        """For an array of two dimensions, the length of a row and whether it holds floats."""
        return None

    def has(self, name: str) -> bool:
        """Whether some column answers to a name."""
        return bool(matches(self.header, name)) or self.field(name) is not None

    def find(self, name: str) -> int:
        """A column's position. The exact name wins, and else case and spaces do not matter."""
        found = tuple(matches(self.header, name))
        if not found and (field := self.field(name)) is not None:
            return field
        if not found:
            raise self.error(
                f"there is no column {quoted(name)}. The columns are {listed(self.offered(), 40)}.",
                self.hint,
            )
        if len(found) > 1 and found not in self._twins:
            if not all(_same(x[0], other) for x in self.batches(found) for other in x[1:]):
                problem = f"{len(found)} columns are named {quoted(name)}, and they differ."
                raise self.error(f"{problem} Rename all but one.")
            self._twins.add(found)
        return found[0]

    @cached_property
    def _twins(self) -> set[tuple[int, ...]]:
        """The columns of one name that were found to have the same values."""
        return set()

    def error(self, *problem: Wording) -> FileError:
        """An error that names this file and, for bad rows, the place of the first."""
        if isinstance(rows := problem[0], RowError):
            empty = re.sub(r" is missing( \(NaN\))?$", " is empty", rows.problem)
            problem = (RowError(empty, *rows.args[1:]).located(self.place(rows.first)),)
        return FileError(f"{self.name}: ", problem)


@contextmanager
def blaming(named: Callable[[InputError], InputError]) -> Iterator[None]:
    """Name a file or a table in errors about its content, by passing them to its `error`."""
    try:
        yield
    except (FileError, ModelError):
        raise
    except InputError as error:
        raise named(error) from None


def _roots(header: Sequence[str], name: str) -> list[int]:
    """`matches` for a name or, failing that, for the column that it may be a field of."""
    return matches(header, name) or matches(header, re.split(r"[.\[]", name)[0] or name)


def wanted_columns(
    header: Sequence[str],
    wanted: Wanted,
    matching: Callable[[Sequence[str], str], list[int]] = matches,
) -> list[int]:
    """The position of each wanted column that a header has."""
    found = ([i for name in names for i in matching(header, name)] for names in wanted)
    return [positions[0] for positions in found if positions]


def _same(one: Any, other: Any) -> bool:
    return bool(one.equals(other) or one.to_pylist() == other.to_pylist())


def chosen_part(
    name: str, option: Option, headers: Mapping[str, Sequence[str]], layout: Layout
) -> str:
    """The sheet or array that the option names, or else the one with the most wanted columns."""
    merits = {part: len(layout.found(header)) for part, header in headers.items()}
    best = [part for part, merit in merits.items() if merit == max(merits.values())]
    if isinstance(option.value, str):
        if len(named := matches(list(headers), option.value)) != 1:
            problem = f"there is no {option.name} {quoted(option.value)}. It has {listed(headers)}."
            raise NoSuchPartError(f"{name}: {problem}")
        return list(headers)[named[0]]
    if len(best) > 1:
        choices = " or ".join(map(quoted, best[:12]))
        problem = f"{name}: the table could be the {option.name} {choices}. Name one, as in "
        raise FileError(problem, Option(layout.prefix + option.name, best[0]), ".")
    return best[0]


def of_one_length(name: str, lengths: Mapping[str, int], layout: Layout) -> list[str]:
    """The arrays that are columns: those as long as the wanted ones, or as the longest."""
    wanted = {x: lengths[x] for x in layout.found_names(lengths)}
    if len({*wanted.values()}) > 1:
        sizes = ", ".join(f"{quoted(x)} has {rows:,}" for x, rows in wanted.items())
        raise FileError(f"{name}: the arrays must have a value for each row, but {sizes}.")
    rows = max((wanted or lengths).values(), default=0)
    return [x for x, length in lengths.items() if length == rows]


def refuse_repeats(header: Sequence[str]) -> None:
    """Refuse to write a format in which one column would hide another of its name."""
    if twice := [column for column, count in Counter(header).items() if count > 1]:
        raise InputError(
            f"Only CSV and TSV can hold two columns named {quoted(twice[0])}. Rename one."
        )
