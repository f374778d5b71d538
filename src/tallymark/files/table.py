"""What every kind of file offers: named columns, in batches, and the place of a row."""

import codecs
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

from tallymark.errors import InputError, ModelError, Option, RowError, Wording, listed, quoted
from tallymark.files.byte_source import ByteSource, FileError
from tallymark.files.layout import Layout
from tallymark.inputs.tables import matches

Batch: TypeAlias = list[Any]
"""Arrow arrays of equal length, one for each column that was asked for."""

BATCH_ROWS = 1 << 18
BATCH_BYTES = 1 << 24
MOST_COLUMNS = 50_000
NOT_ONE_LABEL = "not a label, a number or a list of labels."
UNNAMED = "array"
"""The column of a file that is one bare array."""
T = TypeVar("T")


class NoSuchPartError(FileError):
    """A file lacks the sheet or array that was named."""


class NotNumbersError(RowError):
    """A column holds text that is no number in any spelling."""


class Remarks(NamedTuple):
    """What reading a file has shown that its user may not know."""

    encoding: str = "utf-8"
    empty_rows: int = 0


class FileTable(ABC):
    """An open file. Columns are asked for by their position in `header`.

    A field inside a column, such as `doc.gold`, has a negative position once `find` has given it.
    """

    name: str
    layout: Layout
    header: list[str]
    typed = False
    """Whether it stores each column's type, so that its text is never a number."""
    positional = False
    """Whether a row is known only by its position, as in an array or a list of labels."""
    rows: int | None = None
    """How many rows there are, exactly or roughly, if that is known without reading them."""
    guessed_header: bool = False
    """Whether the header is only the first line, which could as well be a row."""
    hint: Wording = ""
    """What to try when a column is not found."""
    part: Option | None = None
    """Which sheet or array of its file this table is, as the option that would name it."""
    unreadable: Mapping[int, str] = {}
    """What is wrong with some columns, which matters only if they are asked for."""

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        self.name, self.layout, self._source = source.name, layout, source

    @abstractmethod
    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        """The rows of the file, or of some of its `pieces`, in order."""

    def remarks(self) -> Remarks:
        """What the rows that have been read so far have shown."""
        encoding = codecs.lookup(self._source.original.encoding or "utf-8")
        return Remarks(encoding.name.removesuffix("-sig"))

    def all_columns(self) -> list[str]:
        """Extend the header with any column that only later rows have, and return it."""
        return self.header

    def verbatim(self, columns: Sequence[int], as_usual: int = 0) -> Iterator[Batch]:
        """Like `batches`, but spelled as in the file, except for the first `as_usual` columns."""
        return self.batches(columns)

    def mapped(
        self, work: Callable[[Batch], T], batches: Iterator[Batch], piece: range | None = None
    ) -> Iterator[T]:
        """Apply `work` to each batch. An error about a row gets its number in the whole file."""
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
        """The position of a field inside a column, or None if there is no such field."""
        return None

    def listed_columns(self) -> list[str]:
        """The names that a message lists. A nested column is replaced by its fields."""
        return [column for column in self.header if column.strip()]

    def readable(self) -> list[str]:
        """The `listed_columns` that `find` does not refuse, without the items of lists."""
        names = []
        header = set(self.header)
        for name in dict.fromkeys(self.listed_columns()):
            if "[" in name and name not in header:
                continue
            with suppress(FileError):
                self.find(name)
                names.append(name)
        return names

    def any_column(self) -> int:
        """The position of some readable column, for when only the number of rows matters."""
        name = next(iter(self.listed_columns()), "")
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
        positions = tuple(matches(self.header, name))
        if not positions:
            if (field := self.field(name)) is not None:
                return field
            raise self.error(
                f"there is no column {quoted(name)}. "
                f"The columns are {listed(self.listed_columns(), 40)}.",
                self.hint,
            )
        if len(positions) > 1 and positions not in self._equal_duplicates:
            for first, *others in self.batches(positions):
                if not all(_same_values(first, other) for other in others):
                    problem = f"{len(positions)} columns are named {quoted(name)}, and they differ."
                    raise self.error(f"{problem} Rename all but one.")
            self._equal_duplicates.add(positions)
        position = positions[0]
        if position in self.unreadable:
            raise self.error(f"{quoted(name)} {self.unreadable[position]}")
        return position

    @cached_property
    def _equal_duplicates(self) -> set[tuple[int, ...]]:
        """The columns of one name that were found to have the same values."""
        return set()

    def error(self, *problem: Wording) -> FileError:
        """An error that names this file and, for bad rows, the place of the first."""
        cause = problem[0]
        if isinstance(cause, RowError):
            reworded = re.sub(r" is missing( \(NaN\))?$", " is empty", cause.problem)
            problem = (RowError(reworded, *cause.args[1:]).located(self.place(cause.first)),)
        return FileError(f"{self.name}: ", problem)


@contextmanager
def blaming(with_name: Callable[[InputError], InputError]) -> Iterator[None]:
    """Name a file or a table in errors about its content, by passing them to its `error`."""
    try:
        yield
    except (FileError, ModelError):
        raise
    except InputError as error:
        raise with_name(error) from None


def _same_values(one: Any, other: Any) -> bool:
    return bool(one.equals(other) or one.to_pylist() == other.to_pylist())


def choose_part(
    source: ByteSource, kind: str, named: str | None, headers: Mapping[str, Sequence[str]]
) -> str:
    """The sheet or array that was named, or else the one with the most wanted columns."""
    parts = list(headers)
    if named is not None:
        positions = matches(parts, named)
        if len(positions) != 1:
            problem = f"there is no {kind} {quoted(named)}. It has {listed(parts)}."
            raise NoSuchPartError(f"{source.name}: {problem}")
        return parts[positions[0]]
    merits = [len(source.request.wanted_in(header)) for header in headers.values()]
    best = [part for part, merit in zip(parts, merits, strict=True) if merit == max(merits)]
    if len(best) > 1:
        choices = " or ".join(map(quoted, best[:12]))
        problem = f"{source.name}: the table could be the {kind} {choices}. Name one, as in "
        raise FileError(problem, source.request.option(kind, best[0]), ".")
    return best[0]


def arrays_of_one_length(source: ByteSource, lengths: Mapping[str, int]) -> list[str]:
    """The arrays that are columns: those as long as the wanted ones, or as the longest."""
    wanted = {name: lengths[name] for name in source.request.wanted_in(lengths)}
    if len({*wanted.values()}) > 1:
        sizes = ", ".join(f"{quoted(name)} has {rows:,}" for name, rows in wanted.items())
        raise FileError(f"{source.name}: the arrays must have a value for each row, but {sizes}.")
    rows = max((wanted or lengths).values(), default=0)
    return [name for name, length in lengths.items() if length == rows]


def refuse_repeated_names(header: Sequence[str]) -> None:
    """Refuse to write a format in which one column would hide another of its name."""
    if twice := [column for column, count in Counter(header).items() if count > 1]:
        raise InputError(
            f"Only CSV and TSV can hold two columns named {quoted(twice[0])}. Rename one."
        )
