"""CSV, TSV and JSON Lines. DuckDB reads the rows, with every guess of its own turned off."""

import csv
import glob
import io
import json
import re
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from itertools import islice

import charset_normalizer
import clevercsv
import duckdb

from tallymark.errors import plural
from tallymark.files.source import HEAD_BYTES, Source
from tallymark.files.table import BATCH_ROWS, MOST_COLUMNS, Batch, FileError, FileTable, matches

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 100
_LONGEST_LINE = 2_000_000
_UNTIDY = re.compile(
    r"Original Line: [\s,;|]*\nExpected|state machine|unicode|utf-?8", re.IGNORECASE
)
_SETTINGS = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


def open_text(source: Source, wanted: Sequence[str]) -> FileTable:
    """Open a file of text."""
    head = source.head()
    encoding = _encoding(source, head)
    text = head.decode(encoding, "ignore").removeprefix("\ufeff")
    if not text.strip():
        raise FileError(f"{source.name} is empty.")
    lines = io.StringIO(text, newline=None).readlines()
    if len(head) == HEAD_BYTES and len(lines) > 1:
        lines.pop()
    if re.match(r"\s*\[\s*\{", text):
        raise FileError(f"{source.name} is one JSON array. Write an object per line (JSON Lines).")
    table = (
        JsonLines(source, lines)
        if re.match(r'\s*\{\s*"', text)
        else Delimited(source, lines, wanted)
    )
    table.encoding, table.marked = encoding, head.startswith(b"\xef\xbb\xbf")
    if not source.gzipped:
        table.rows = source.path.stat().st_size * len(lines) // len(head)
    return table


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


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class _TextTable(FileTable):
    encoding = "utf_8"
    marked = False

    def __init__(self, source: Source) -> None:
        self.name, self._source = source.name, source

    @abstractmethod
    def _query(self, file: str, columns: Sequence[int]) -> str:
        """The SQL that reads some columns, given the arguments that name the file."""

    @abstractmethod
    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        """The line on which each row starts."""

    def batches(self, columns: Sequence[int], piece: range | None = None) -> Iterator[Batch]:
        done = 0
        if self.encoding == "utf_8" and not (self.marked and isinstance(self, JsonLines)):
            try:
                for batch in self._read(self._source, columns):
                    done += len(batch[0])
                    yield batch
            except duckdb.Error as error:
                if not _UNTIDY.search(str(error)):
                    raise self._explained(error) from None
            else:
                return
        with ExitStack() as stack:
            try:
                for batch in self._read(self._tidied(stack), columns):
                    if done < len(batch[0]):
                        yield [column[done:] for column in batch]
                    done = max(0, done - len(batch[0]))
            except duckdb.Error as error:
                raise self._explained(error) from None

    def _read(self, source: Source, columns: Sequence[int]) -> Iterator[Batch]:
        compression = "gzip" if source.gzipped else "uncompressed"
        file = f"{_literal(glob.escape(str(source.path)))}, compression='{compression}', hive_partitioning=false"
        with duckdb.connect(config=dict(_SETTINGS)) as connection:
            connection.execute("SET enable_progress_bar = false")
            reader = connection.sql(self._query(file, columns)).to_arrow_reader(BATCH_ROWS)
            try:
                for batch in reader:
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
                f"{where} is too long: the limit is {_LONGEST_LINE:,} bytes. Is a quote left open?"
            )
        elif "JSON" in message:
            problem = f"{where} is not a whole JSON object. JSON Lines has one object on each line."
        else:
            problem = f"it cannot be read: {message.splitlines()[0]}"
        return self.error(problem)

    def _record_place(self, record: int) -> str:
        return f"line {record:,}"


class Delimited(_TextTable):
    """The header is the first row that holds the columns asked for."""

    delimiter: str

    def __init__(self, source: Source, lines: list[str], wanted: Sequence[str]) -> None:
        super().__init__(source)
        csv.field_size_limit(_LONGEST_LINE)

        def hits(cells: list[str]) -> int:
            return sum(bool(matches(cells, name)) for name in wanted)

        top = [line for line in lines[:_MOST_TITLE_ROWS] if line.strip()]
        start = max(
            range(len(top)),
            key=lambda i: hits(re.split(f'"?[{_DELIMITERS}]"?', top[i].strip('"\n'))),
            default=0,
        )
        marks = [mark for mark in _DELIMITERS if top and mark in top[start]] or [","]
        dialect = (
            clevercsv.Detector().detect("".join(top[start : start + 20]), marks)
            if marks[1:]
            else None
        )
        self.delimiter = dialect.delimiter if dialect and dialect.delimiter else marks[0]
        records = list(islice(csv.reader(lines, delimiter=self.delimiter), _MOST_TITLE_ROWS))
        self._titles = max(
            range(len(records)),
            key=lambda i: (found := hits(records[i]), 0 if found else sum(map(bool, records[i]))),
        )
        self.header = [name.strip() for name in records[self._titles]]
        if len(self.header) > MOST_COLUMNS:
            raise self.error(
                f"it has {len(self.header):,} columns, and the limit is {MOST_COLUMNS:,}."
            )

    def _query(self, file: str, columns: Sequence[int]) -> str:
        names = [f"c{i}" for i in range(len(self.header))]
        types = ", ".join(f"{name}: 'VARCHAR'" for name in names)
        # A row of blank cells is an empty row. The first test spares nearly every row the second.
        filled = f"c{columns[0]} >= '!' OR trim(concat({', '.join(names)}), ' \t') != ''"
        return f"""
            SELECT {", ".join(f"c{column} AS r{i}" for i, column in enumerate(columns))}
            FROM read_csv({file}, auto_detect=false, strict_mode=true, header=true,
                skip={self._titles}, delim={_literal(self.delimiter)}, quote='"', escape='"',
                comment='', max_line_size={_LONGEST_LINE}, columns={{{types}}})
            WHERE {filled}"""

    def _records(self, text: Iterator[str]) -> Iterator[tuple[int, list[str]]]:
        reader, line = csv.reader(text, delimiter=self.delimiter), 1
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1

    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        rows = islice(self._records(text), self._titles + 1, None)
        return (line for line, cells in rows if "".join(cells).strip(" \t"))

    def _record_place(self, record: int) -> str:
        """DuckDB counts records, and a record with a quoted line break has several lines."""
        with self._source.open() as file, suppress(csv.Error):
            for line, _ in islice(self._records(self._decoded(file, "replace")), record - 1, None):
                return f"line {line:,}"
        return super()._record_place(record)


class JsonLines(_TextTable):
    """The columns are the keys that the first megabyte of objects has."""

    def __init__(self, source: Source, lines: list[str]) -> None:
        super().__init__(source)
        keys: dict[str, object] = {}
        for number, line in enumerate(lines, 1):
            try:
                keys |= json.loads(line.strip() or "{}")
            except (ValueError, TypeError, RecursionError):
                raise self._explained(ValueError(f"JSON in line {number}")) from None
        self.header = list(keys)

    def _query(self, file: str, columns: Sequence[int]) -> str:
        names = [self.header[column] for column in columns]
        types = ", ".join(f"{_literal(name)}: 'VARCHAR'" for name in dict.fromkeys(names))
        chosen = ", ".join(
            f"#{[*dict.fromkeys(names)].index(name) + 1} AS r{i}" for i, name in enumerate(names)
        )
        return f"""
            SELECT {chosen} FROM read_json({file}, format='newline_delimited', records=true,
                auto_detect=false, columns={{{types}}})"""

    def _first_lines(self, text: Iterator[str]) -> Iterator[int]:
        return (number for number, line in enumerate(text, 1) if line.strip())
