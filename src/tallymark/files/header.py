"""The first lines of a delimited text, and the header that a `Layout` says is among them."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import numpy as np

from tallymark.files.layout import Layout

MOST_TITLE_LINES = 100
_LINE = re.compile(rb"[^\r\n]*+(?:\r\n?|\n)")
_RULE = re.compile(r"(?=.*(?:---|===)|\|.*-)[-:=+| \t]++[\r\n]")
"""A line that is only drawn, as below the header of a Markdown table."""


class Header(NamedTuple):
    """A record's cells, and the lines that it spans, from `start` up to `end`, counted from 0."""

    names: list[str]
    delimiter: str
    start: int
    end: int


def with_tabs(lines: bytes) -> bytes:
    """Whole lines with a tab for each run of spaces between words, and none at their ends."""
    octets = np.frombuffer(lines.replace(b" ", b"\t"), np.uint8)
    tabs = octets == ord("\t")
    line_ends = (octets == ord("\n")) | (octets == ord("\r"))
    follows_break = np.append(True, (tabs | line_ends)[:-1])
    octets = octets[~(tabs & follows_break)]
    return bytes(octets).replace(b"\t\n", b"\n").replace(b"\t\r", b"\r")


class FirstLines:
    """Enough lines for the titles, the header and some rows, and the ways to cut them in cells."""

    def __init__(self, text: bytes, layout: Layout) -> None:
        lines = islice(_LINE.finditer(text), (layout.skip_lines or 0) + 2 * MOST_TITLE_LINES)
        self.lines = [line[0] for line in lines]
        self._quote = None if layout.quoting == "none" else '"'

    def offset(self, line: int) -> int:
        """How many bytes come before a line."""
        return sum(map(len, self.lines[:line]))

    def texts(self, start: int, delimiter: str) -> Iterator[str]:
        """The lines from `start` on, with tabs between the cells if spaces separate them."""
        lines = self.lines[start:]
        return map(bytes.decode, map(with_tabs, lines) if delimiter == " " else lines)

    def record(self, start: int, delimiter: str) -> Header:
        """The record that starts on a line. It has no cells if one is too long for any name."""
        mark = delimiter.replace(" ", "\t")
        names = []
        reader = csv.reader(
            self.texts(start, delimiter),
            delimiter=mark,
            quotechar=self._quote,
            skipinitialspace=True,
        )
        with suppress(csv.Error):
            names = [name.strip().replace(mark, delimiter) for name in next(reader, [])]
        return Header(names, delimiter, start, start + reader.line_num)

    def rows(self, start: int, delimiter: str) -> list[list[str]]:
        """The cells of each row from `start` on.

        Between tabs or spaces, quotes are plain text if only that gives the rows one width.
        """
        mark = delimiter.replace(" ", "\t")
        lines = list(filter(str.strip, self.texts(start, delimiter)))
        plain = [line.rstrip("\r\n").split(mark) for line in lines]
        quoted: list[list[str]] = []
        try:
            quoted.extend(csv.reader(lines, delimiter=mark, quotechar=self._quote, strict=True))
        except csv.Error as error:
            if "end of data" not in str(error):  # The first lines may well end inside a cell.
                quoted = []
        if mark in ",;|":
            return quoted or plain
        return max(quoted or plain, plain, key=lambda rows: len({*map(len, rows)}) == 1)

    def header(self, layout: Layout) -> Header:
        """The names of the columns, which are numbers if there is no header. The rows follow it."""
        start = layout.skip_lines or 0
        delimiter = layout.delimiter or ","
        if layout.header is False:
            cells = next(iter(self.rows(start, delimiter)), [])
            return Header([str(i + 1) for i in range(len(cells))], delimiter, start, start)

        names, _, _, end = self.record(start, delimiter)
        if delimiter in "| " and names[1:] and _RULE.match(next(self.texts(end, delimiter), "")):
            end += 1
        if names[:1] == ["#"] and len(names) - 1 in map(len, self.rows(end, delimiter)[:1]):
            names = names[1:]  # NumPy writes its header as a comment.
        if layout.row_names:
            names = ["", *names]
        return Header(names, delimiter, start, end)
