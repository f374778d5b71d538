"""Find the header of a delimited file, and with it the delimiter."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from tallymark.errors import Option, listed, quoted
from tallymark.files.source import Fault
from tallymark.files.table import Layout, Wanted, wanted_columns

_NO_DELIMITER = "\x1f"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": _NO_DELIMITER}
_DELIMITERS = ",;\t|"
_MOST_TITLE_LINES = 100
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")
RULE = re.compile(rb"(?=.*(?:---|===)|\|.*-)[-:=+| \t]++(?:\r\n?|\n|$)")
"""A line that is only drawn, as below the header of a Markdown table."""
_USUAL_NAME = re.compile(r"(?i)id|truth|gold|target|labels?|pred(icted|ictions?)?|y_(true|pred)")


class Header(NamedTuple):
    """A record that names the columns, and the bytes of the text that it takes up.

    Where the delimiter is a space, those are bytes of the `with_tabs` text.
    """

    names: list[str]
    delimiter: str
    start: int
    end: int
    of_index: bool = False
    """Whether its first name is empty, above the row names that pandas and R write."""


def with_tabs(lines: bytes) -> bytes:
    """Whole lines with a tab for each run of spaces between words, and none at their ends."""
    octets = np.frombuffer(lines.replace(b" ", b"\t"), np.uint8)
    gaps, ends = octets == 9, (octets == 10) | (octets == 13)
    octets = octets[~(gaps & np.append(True, (gaps | ends)[:-1]))]
    return bytes(octets).replace(b"\t\n", b"\n").replace(b"\t\r", b"\r")


def _text(head: bytes, delimiter: str) -> bytes:
    """The text that is split into cells."""
    return with_tabs(head) if delimiter == " " else head


def find_header(head: bytes, layout: Layout) -> Header:
    """The first record with the most of the wanted names or, if none has any, the fullest one.

    The lines above it are titles. One that could be a row instead is a fault, since skipping it
    would lose that row. Told that there is no header, it numbers the columns, unless the file has
    one that was asked for by name: truth and predictions need not be saved alike.
    """
    given, wanted = _DELIMITER_NAMES.get(layout.delimiter or "", layout.delimiter), layout.wanted
    if not layout.header:
        wanted = [names for names in wanted if len(names) == 1 and not names[0].isdecimal()]
    header, records = _best(head, wanted, given or _DELIMITERS)
    needed = wanted_columns(header.names, wanted)
    if not given and len(needed) < len(wanted) and (not needed or len(header.names) == 1):
        spaced, others = _best(head, wanted, " ")
        found, below = wanted_columns(spaced.names, wanted), _rows(head, spaced)[:1]
        if len(found) > len(needed) and all(len(x) >= max(2, len(spaced.names) - 1) for x in below):
            header, records, needed = spaced, others, found
    if not needed and (indexed := next((x for x in records if _is_of_index(head, x)), None)):
        if layout.header or not any(x.isdecimal() for names in layout.wanted for x in names):
            return indexed._replace(of_index=True)
        if len(_rows(head, indexed)) > 2:
            raise Fault(
                0,
                "looks like the header that pandas or R writes above row names. Leave out ",
                Option("header", False),
                " and the columns' numbers or, if it is a row, move it down.",
            )
    if not layout.header and (not needed or header.start):
        return _numbered(head, layout.wanted, given)
    if needed:
        _refuse_rows_above(head, header, records, needed)
    return _fitted(head, _with_rule(head, header))


def _refuse_rows_above(
    head: bytes, header: Header, records: Sequence[Header], needed: Sequence[int]
) -> None:
    """Refuse a record above the header that is as wide as it, with the needed columns filled."""
    width = len(header.names)
    for above in records:
        if (
            above.end <= header.start
            and (above.delimiter, len(above.names)) == (header.delimiter, width)
            and all(above.names[column] for column in needed)
            and sum(map(bool, above.names)) >= min(2, width)
        ):
            raise Fault(
                above.start if header.delimiter != " " else _offset_in(head, above.start),
                f"looks like a row, yet lies above the header ({listed(header.names, 5)}). If the "
                "file has no header, pass ",
                Option("header", False),
                ", which numbers the columns from 1. If that line is a title, remove it.",
            )


def _is_of_index(head: bytes, record: Header) -> bool:
    """Whether the first line has no name above cells that all differ, and is itself no row."""
    if record.start or not record.names[1:] or record.names[0] or not all(record.names[1:]):
        return False
    rows, names = _rows(head, record), record.names[1:]
    numbered = names == [str(i) for i in range(len(names))]
    return (
        {*map(len, rows)} == {len(record.names)}
        and len({row[0] for row in rows} - {""}) == len(rows)
        and (numbered or not any({*names} & {*row} for row in rows))
    )


def _with_rule(head: bytes, header: Header) -> Header:
    """The header, with any rule that is drawn below it."""
    if header.delimiter not in "| " or not header.names[1:]:
        return header
    rule = RULE.match(_text(head, header.delimiter), header.end)
    return header._replace(end=rule.end()) if rule else header


def _offset_in(head: bytes, offset: int) -> int:
    """Where the line starts that starts at an offset of the `with_tabs` text."""
    return sum(map(len, head.splitlines(True)[: len(with_tabs(head)[:offset].splitlines())]))


def _best(head: bytes, wanted: Wanted, delimiters: str) -> tuple[Header, list[Header]]:
    """The likeliest header, and the records up to it."""
    head = _text(head, delimiters)

    def merit(record: Header) -> tuple[int, ...]:
        paired = head.count(b'"', record.start, record.end) % 2 == 0  # unlike a title's open quote
        found, filled = len(wanted_columns(record.names, wanted)), sum(map(bool, record.names))
        return (found, paired, -record.start, filled) if found else (0, filled)

    records: list[Header] = []
    for record in _records(head, delimiters):
        if records and record.start > records[-1].start and merit(records[-1]) > (len(wanted), 1):
            break
        records.append(record)
    return max(records, key=merit, default=Header([], delimiters[0], 0, 0)), records


def _lines(head: bytes, header: Header) -> list[str]:
    """The first lines below a header that are not blank."""
    lines = islice(_LINE.finditer(_text(head, header.delimiter), header.end), 2 * _MOST_TITLE_LINES)
    return [line[0].decode() for line in lines if line[0].strip()]


def _rows(head: bytes, header: Header) -> list[list[str]]:
    """The cells of those lines, each on its own. Quotes that do not pair up are plain text."""
    delimiter = header.delimiter.replace(" ", "\t")

    def cells(line: str) -> list[str]:
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=delimiter, strict=True))
        return line.rstrip("\r\n").split(delimiter)

    return list(map(cells, _lines(head, header)))


def _fitted(head: bytes, header: Header) -> Header:
    """The header, less the `#` that NumPy puts before it, or with R's nameless row names."""
    names, start = header.names, header.start
    text = _text(head, header.delimiter)
    if text[start : start + 1] not in b'#"' or not (rows := _rows(head, header)):
        return header
    widths = {len(row) - len(names) for row in rows}
    if names[:1] == ["#"] and widths == {-1}:
        return header._replace(names=names[1:])
    if (
        widths == {1}
        and all(line.startswith('"') for line in _lines(head, header))
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
    ):
        return header._replace(names=["", *names])
    return header


def _numbered(head: bytes, wanted: Wanted, given: str | None) -> Header:
    """Columns 1, 2 and so on. A mark that only some lines have is part of their labels."""
    several = any(x.isdecimal() and int(x) > 1 for names in wanted for x in names)
    lines = _lines(head, Header([], ",", 0, 0))
    decimals = all(re.fullmatch(r"-?(0,\d+|[01](,0+)?)\s*", x) for x in lines) and not several

    def splits(mark: str) -> bool:
        widths = [len(row) for row in _rows(head, Header([], mark, 0, 0))]
        if several or mark in "\t\x01":
            return 2 * sum(width > 1 for width in widths) > len(widths) or widths[0] > 1
        even = len({*widths}) == 1 or mark != " "
        return min(widths) > 1 and even and not decimals

    mark = given or next(filter(splits, "\t\x01;|, "), _NO_DELIMITER)
    first, *rest = _rows(head, Header([], mark, 0, 0))
    with suppress(csv.Error):  # the first row may have a cell of several lines
        first = next(csv.reader(lines, delimiter=mark)) if mark in ",;|" else first
    for i, cell in enumerate(first):
        if _USUAL_NAME.fullmatch(cell) and len(rest) > 1 and head.count(cell.encode()) == 1:
            problem = f"looks like a header, with {quoted(cell)} in column {i + 1}. Ask for its "
            raise Fault(0, problem, "columns by name or, if it is a row, move it down.")
    return Header([str(i + 1) for i in range(len(first))], mark, 0, 0)


def _records(head: bytes, marks: Sequence[str]) -> Iterator[Header]:
    """Each way to read a record that starts on one of the first lines."""
    found = list(islice(_LINE.finditer(head), 2 * _MOST_TITLE_LINES))
    lines = [line[0].decode() for line in found]
    delimiters = [mark for mark in marks if any(mark in line for line in lines)] or marks[:1]
    for first, line in enumerate(found[: _MOST_TITLE_LINES + 1]):
        for delimiter in delimiters:
            mark = delimiter.replace(" ", "\t")
            reader = csv.reader(lines[first:], delimiter=mark, skipinitialspace=True)
            with suppress(csv.Error):  # a cell too long for any name
                names = [name.strip() for name in next(reader)]
                names = [x.replace("\t", " ") for x in names] if delimiter == " " else names
                yield Header(
                    names, delimiter, line.start(), found[first + reader.line_num - 1].end()
                )
