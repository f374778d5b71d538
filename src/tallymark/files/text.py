"""Files of text. DuckDB reads the rows, with every guess of its own turned off."""

import csv
import glob
import io
import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import charset_normalizer
import duckdb

from tallymark.errors import plural
from tallymark.files.source import HEAD_BYTES, Source
from tallymark.files.table import BATCH_ROWS, Batch, FileError, FileTable, Progress

SAMPLE_ROWS = 1000
LONGEST_LINE = 2_000_000
_UNTIDY = re.compile(
    r"Original Line: [\s,;|]*\nExpected|state machine|unicode|utf-?8", re.IGNORECASE
)
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class Head(NamedTuple):
    """The first whole lines of a file of text, and what they show of the rest."""

    lines: list[str]
    encoding: str
    size: int
    plain: bool
    """Whether it has neither a byte-order mark nor bare carriage returns."""

    @classmethod
    def of(cls, source: Source) -> "Head":
        head = source.head()
        encoding = _encoding(source, head)
        text = head.decode(encoding, "ignore")
        lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
        if not any(line.strip() for line in lines):
            raise FileError(f"{source.name} is empty.")
        whole = lines[:-1] if len(head) == HEAD_BYTES and len(lines) > 1 else lines
        return cls(whole, encoding, len(head), not re.search("^\ufeff|\r[^\n]", text[:1000]))


def _encoding(source: Source, sample: bytes) -> str:
    if len(sample) >= HEAD_BYTES and b"\0" not in sample:
        sample = sample[: sample.rfind(b"\n") + 1] or sample  # not in the middle of a character
    found = charset_normalizer.from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"],
        threshold=1.0,
        preemptive_behaviour=False,
    )
    encodings = [name for match in found for name in match.could_be_from_charset]
    # Text in one byte a character has no zero bytes, and a table in UTF-16 is full of them.
    fitting = [name for name in encodings if ("16" in name) == (b"\0" in sample[:1000])]
    if sample and not fitting:
        raise FileError(
            f"{source.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8."
        )
    return "utf_8" if "utf_8" in fitting or not sample else fitting[0]


def literal(text: str) -> str:
    """Text as an SQL string."""
    return "'" + text.replace("'", "''") + "'"


@contextmanager
def _watching(
    connection: duckdb.DuckDBPyConnection, rows: int, progress: Progress | None
) -> Iterator[None]:
    """Pass on DuckDB's progress as a share of so many rows, in place of its own bar."""
    connection.execute("SET enable_progress_bar_print = false; SET enable_progress_bar = true")
    finished = threading.Event()

    def watch() -> None:
        told = 0
        while progress and not finished.wait(0.1):
            done = max(told, int(rows * connection.query_progress() / 100))
            progress(done - told)
            told = done

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


class TextTable(FileTable):
    """A file whose rows DuckDB reads, from a tidied copy if it cannot read the file as it is."""

    def __init__(self, source: Source, head: Head) -> None:
        self.name, self._source, self.encoding = source.name, source, head.encoding
        self._sample: list[list[str]] = []  # the first rows, which a subclass fills in
        self._needs_copy = head.encoding != "utf_8"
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
        with (
            duckdb.connect(config=dict(_SETTINGS)) as connection,
            _watching(connection, self.rows or 0, progress),
        ):
            try:
                for batch in connection.sql(sql).to_arrow_reader(BATCH_ROWS):
                    yield batch.columns
            except OSError as error:  # how Arrow passes on DuckDB's errors in mid-stream
                raise duckdb.Error(str(error)) from None

    def _tidied(self, stack: ExitStack) -> Source:
        """A copy as DuckDB needs it: UTF-8, one kind of line end, and nothing on blank lines."""
        if self.encoding == "utf_8":  # judged by the head, which may have been plain ASCII
            with self._source.open() as file:
                blocks = iter(lambda: b"".join(file.readlines(HEAD_BYTES)), b"")
                sample = next((block for block in blocks if not block.isascii()), b"")
            self.encoding = _encoding(self._source, sample)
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
        if "GZIP" in message.upper().partition("\n")[0].replace(self._source.path.name.upper(), ""):
            return self._source.damaged()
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
