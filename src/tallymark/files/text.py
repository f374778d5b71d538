"""Files of text. DuckDB reads the rows, with every guess of its own turned off."""

import csv
import glob
import io
import re
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from itertools import islice

import duckdb

from tallymark.errors import plural
from tallymark.files.database import literal, run_query
from tallymark.files.head import Head, encoding_of
from tallymark.files.source import HEAD_BYTES, Source
from tallymark.files.table import Batch, FileError, FileTable, Progress

SAMPLE_ROWS = 1000
LONGEST_LINE = 2_000_000
_UNTIDY = re.compile(
    r"Original Line: [\s,;|]*\nExpected|state machine|unicode|utf-?8", re.IGNORECASE
)


class TextTable(FileTable):
    """A file whose rows DuckDB reads, from a tidied copy if it cannot read the file as it is."""

    def __init__(self, source: Source, head: Head) -> None:
        self.name, self._source, self.encoding = source.name, source, head.encoding
        self._sample: list[list[str]] = []  # the first rows, which a subclass fills in
        self._needs_copy = head.encoding != "utf_8"
        self._verify = cache(source.verify)
        if not source.gzipped:
            self.rows = source.path.stat().st_size * len(head.lines) // head.size

    @abstractmethod
    def _query(self, file: str, columns: Sequence[int]) -> str:
        """The SQL that reads some columns, given the arguments that name the file."""

    @abstractmethod
    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        """The line on which each row starts."""

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        return self._batches(partial(self._query, columns=columns), None)

    def counted(self, columns: Sequence[int], progress: Progress) -> Iterator[Batch] | None:
        sample = [tuple(row[i] if i < len(row) else "" for i in columns) for row in self._sample]
        # Rows that seldom repeat may be ids, which are better refused at the first batch.
        if self._source.path.stat().st_size < HEAD_BYTES or 2 * len(set(sample)) > len(sample):
            return None
        # DuckDB counts on all the threads that it parses on, while rows reach us through only one.
        return self._batches(
            lambda file: f"SELECT *, count(*) FROM ({self._query(file, columns)}) GROUP BY ALL",
            progress,
        )

    def _batches(self, query: Callable[[str], str], progress: Progress | None) -> Iterator[Batch]:
        done = 0
        if not self._needs_copy:
            self._verify()
            try:
                for batch in self._read(self._source, query, progress):
                    done += len(batch[0])
                    yield batch
            except duckdb.Error as error:
                if not _UNTIDY.search(str(error)):
                    raise self._explained(error) from None
            else:
                return
        with ExitStack() as stack:
            try:
                for batch in self._read(self._tidied(stack), query, progress):
                    if done < len(batch[0]):
                        yield [column[done:] for column in batch]
                    done = max(0, done - len(batch[0]))
            except duckdb.Error as error:
                raise self._explained(error) from None

    def _read(
        self, source: Source, query: Callable[[str], str], progress: Progress | None
    ) -> Iterator[Batch]:
        compression = "gzip" if source.gzipped else "uncompressed"
        path = literal(glob.escape(str(source.path)))
        sql = query(f"{path}, compression='{compression}', hive_partitioning=false")
        return run_query(sql, self.rows or 0, progress)

    def _tidied(self, stack: ExitStack) -> Source:
        """A copy as DuckDB needs it: UTF-8, one kind of line end, and nothing on blank lines."""
        if self.encoding == "utf_8":  # judged by the head, which may have been plain ASCII
            with self._source.open() as file:
                blocks = iter(lambda: b"".join(file.readlines(HEAD_BYTES)), b"")
                sample = next((block for block in blocks if not block.isascii()), b"")
            self.encoding = encoding_of(self._source, sample)
        copy, blank = Source.temporary(self.name, stack), " \t\n" + (self.delimiter or "")
        with self._source.open() as file, copy.path.open("w", encoding="utf-8") as out:
            try:
                out.writelines(line if line.strip(blank) else "\n" for line in self._decoded(file))
            except UnicodeError as error:
                raise self.error(f"the text mixes encodings ({error}). Save it as UTF-8.") from None
        return copy

    def _decoded(self, file: object, errors: str = "strict") -> Iterator[str]:
        encoding = "utf_8_sig" if self.encoding == "utf_8" else self.encoding
        return io.TextIOWrapper(file, encoding, errors)  # type: ignore[type-var]

    def place(self, row: int) -> str:
        with self._source.open() as file, suppress(csv.Error):
            for line in islice(self._first_lines(self._decoded(file, "replace")), row, None):
                return f"on line {line:,}"
        return super().place(row)

    def _explained(self, error: Exception) -> FileError:
        message = str(error)
        line = re.search(r"(?:on Line:|in line) (\d+)", message)
        where = self._record_place(int(line[1])) if line else "a line"
        if cells := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
            found = "more cells" if int(cells[2]) > int(cells[1]) else plural(int(cells[2]), "cell")
            problem = f"{where} has {found}, but the header has {cells[1]}. Mend or remove it."
        elif "unterminated quote" in message:
            problem = (
                f"{where} has a quote that is not closed where its cell ends. Close or double it."
            )
        elif "line size" in message.lower() or "maximum_object_size" in message:
            problem = (
                f"{where} is too long: the limit is {LONGEST_LINE:,} bytes. Is a quote left open?"
            )
        elif "JSON" in message:
            problem = f"{where} is not a whole JSON object. JSON Lines has one object on each line."
        else:
            problem = f"it cannot be read: {message.splitlines()[0]}"
        return self.error(problem)

    def _record_place(self, record: int) -> str:
        return f"line {record:,}"
