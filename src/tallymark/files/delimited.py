"""CSV and TSV: finding the delimiter and the header."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from tallymark.files.database import literal
from tallymark.files.head import Head
from tallymark.files.source import Source
from tallymark.files.table import MOST_COLUMNS, matches
from tallymark.files.text import LONGEST_LINE, SAMPLE_ROWS, TextTable

_DELIMITERS = ",;\t|"
_MOST_TITLE_ROWS = 100


def _delimiter(lines: list[str], marks: list[str]) -> str:
    """Which of the marks in the header divides the cells."""
    if len(marks) == 1:
        return marks[0]
    import clevercsv  # slow to import, and seldom needed

    dialect = clevercsv.Detector().detect("".join(lines), marks)
    return str(dialect.delimiter) if dialect and dialect.delimiter else marks[0]


def _header_row(rows: Iterable[list[str]], wanted: Sequence[str]) -> int | None:
    """The first of the rows that hold the most wanted names, or None if none holds any."""
    best, most = None, 0
    for number, cells in enumerate(rows):
        if (found := sum(bool(matches(cells, name)) for name in wanted)) > most:
            best, most = number, found
        if most == len(wanted):
            break
    return best


class Delimited(TextTable):
    """The header is the first row that holds the columns asked for."""

    delimiter: str

    def __init__(self, source: Source, head: Head, wanted: Sequence[str]) -> None:
        super().__init__(source, head)
        lines = head.lines
        csv.field_size_limit(LONGEST_LINE)
        top = [line for line in lines[:_MOST_TITLE_ROWS] if line.strip()]
        roughly = (re.split(f'"?[{_DELIMITERS}]"?', line.strip('"\n')) for line in top)
        start = _header_row(roughly, wanted) or 0
        marks = [mark for mark in _DELIMITERS if top and mark in top[start]] or [","]
        self.delimiter = _delimiter(top[start : start + 20], marks)
        self._sample = list(islice(csv.reader(lines, delimiter=self.delimiter), SAMPLE_ROWS))
        records = self._sample[:_MOST_TITLE_ROWS]
        if (titles := _header_row(records, wanted)) is None:  # the fullest row, for the error
            titles = max(range(len(records)), key=lambda i: sum(map(bool, records[i])))
        self._titles = titles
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
                skip={self._titles}, delim={literal(self.delimiter)}, quote='"', escape='"',
                comment='', max_line_size={LONGEST_LINE}, columns={{{types}}})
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
