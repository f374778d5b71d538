"""The strict reader of CSV and its kin, which follows a `Layout` and guesses nothing.

Arrow splits the cells. Left to itself, it lets a quote that is not closed swallow the rows up to
the next one, so the quotes that enclose cells are found here first.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import csv

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Wording, plural
from tallymark.files.byte_source import LONGEST_ROW, ByteSource, LineFault, Rewritten, too_long
from tallymark.files.header import FirstLines, with_tabs
from tallymark.files.layout import Layout
from tallymark.files.table import MOST_COLUMNS, Batch, Remarks
from tallymark.files.text import Block, TextTable, byte_set, starts_and_octets
from tallymark.inputs.arrow import joined

_QUOTE, _SPACE = b'" '
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+(" *+)?')


class Delimited(TextTable):
    """Rows of cells, each as wide as the header. A row of only empty cells is skipped."""

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        self._request = request = source.request
        if layout.delimiter == " ":
            lines = source.lines
            source = Rewritten(source, lambda: map(self._with_tabs, lines()), source.size, "line")
        super().__init__(source, layout)

        head = FirstLines(source.text, layout)
        self.header, delimiter, start, end = head.header(layout)
        if not self.header:
            raise self.error(f"there is no table on line {start + 1:,}.")
        if len(self.header) > MOST_COLUMNS:
            problem = f"it has {len(self.header):,} columns, and the limit is {MOST_COLUMNS:,}."
            raise self.error(problem)
        self.positional = len(self.header) == 1
        self._start = head.offset(end)
        self._delimiter = delimiter.replace(" ", "\t").encode()
        names = b"".join(head.lines[start:end])
        bare_names = _QUOTED.sub(b"", names).strip(self._delimiter + b" \r\n")
        self._quoted_header = layout.quoting == "all" or (bool(names) and not bare_names)

        self._every_line_is_row = request.by_row and self.positional
        """Whether even a blank line is a row, as in a single column that is paired by row."""
        self._null_values = [] if request.empty_cells else [""]
        self._blanks = self._delimiter + b"\t"
        """A line of only spaces and these bytes is not a row."""
        if request.empty_rows:
            self._blanks = b"" if self._delimiter == b"\t" and not self.positional else b"\t"
        self._empty_rows: dict[int, int] = {}
        """The empty rows of each block, by its offset, so that a second pass counts none twice."""

    @cached_property
    def quotes_enclose(self) -> bool:
        """Whether quotes enclose cells, and are not characters like any other."""
        return self.layout.quoting != "none"

    @cached_property
    def quotes_all_text(self) -> bool:
        """Whether the file is as R writes it, where a bare NA is missing and "NA" is a word."""
        return self.layout.quoting == "all"

    def _with_tabs(self, lines: bytes) -> bytes:
        if self._request.empty_rows and re.search(rb"(?m)^ +\r?\n\s*\S", lines):
            raise self.error(
                "a line of only spaces may be a row of missing values, or no row. Remove it, or "
                "save the file as CSV."
            )
        return with_tabs(lines)

    def remarks(self) -> Remarks:
        return super().remarks()._replace(empty_rows=sum(self._empty_rows.values()))

    def _are_rows(self, block: Block) -> Mask:
        return np.ones(block.records(), bool) if self._every_line_is_row else self.widths(block) > 0

    def _blocks(self) -> Iterator[Block]:
        return (
            _without_trailing_blanks(self.cut(None)) if self._every_line_is_row else self.cut(None)
        )

    def cut(self, quoting: bool | None) -> Iterator[Block]:
        """Cut the text into blocks that end where a record does.

        `quoting` says whether quotes enclose cells. If it is None, `quotes_enclose` decides.
        """
        offset = skip = self._start
        rest = b""
        for lines in self._source.lines():
            block = Block(rest + lines[skip:], offset)
            rest = b""
            skip = max(0, skip - len(lines))
            if _QUOTE in block.data and (self.quotes_enclose if quoting is None else quoting):
                block, broken = _with_quotes(block, self._delimiter)
                if len(block.quotes) % 2:  # A cell is still open, so its record waits for more.
                    opened = offset + block.quotes[-1]
                    end = int(block.ends().max(initial=0))
                    rest = block.data[end:]
                    block = Block(block.data[:end], offset, block.quotes[block.quotes < end])
            if block.data:
                yield block
            if rest and broken:
                break
            offset += len(block.data)
            if len(rest) > LONGEST_ROW:
                raise too_long(offset, " Is a quote left open?")
        if rest:
            raise LineFault(
                opened,
                "has a quote that is not closed where its cell ends. Close it, or write a quote "
                'inside a quoted cell twice (""), not after a backslash. If quotes never enclose '
                "cells, pass ",
                self._request.option("quoting", "none"),
                ".",
            )

    def _cell_counts(self, block: Block) -> Array:
        delimiters = block.unquoted(block.octets == self._delimiter[0])
        return np.diff(delimiters.searchsorted(block.ends()), prepend=0) + 1

    def widths(self, block: Block) -> Array:
        """The number of cells in each record, or 0 for a record that is not a row."""
        filled = block.filled(self._blanks)
        if self.positional:  # In a file of one column, "" is a row with an empty cell.
            filled[block.ends().searchsorted(block.quotes, "right")] = True
        widths: Array = self._cell_counts(block) * filled
        return widths

    def checked_rows(self, block: Block) -> Mask:
        """Which records are rows. A row that is not as wide as the header is refused."""
        widths = self.widths(block)
        ragged = np.flatnonzero((widths != len(self.header)) & (widths > 0))
        if len(ragged):
            record = ragged[0]
            raise LineFault(
                block.offset + block.starts()[record],
                f"has {plural(widths[record], 'cell')}, but the "
                f"{'first line' if self.layout.header is False else 'header'} has "
                f"{len(self.header)}. ",
                self._remedy(widths[record] - len(self.header)),
            )
        return widths > 0

    def delimiter_hint(self) -> Wording:
        """What to try when there is no header to show which delimiter is meant."""
        option = self._request.option
        no_delimiter = "If each line is one label, pass ", option("delimiter", "none"), "."
        other = " If another mark parts the cells, name it with "
        return no_delimiter, other, option("delimiter"), "."

    def _remedy(self, surplus: int) -> Wording:
        """What to do about a row that has `surplus` more cells than the header."""
        if self.positional or self.layout.header is False:
            return self.delimiter_hint()
        if surplus < 0:
            return "Mend or remove it."
        row_names = (
            " If each row starts with a name of its own, pass ",
            self._request.option("row_names", True),
            ".",
        )
        mend = "Put a cell that has the delimiter in double quotes, or give every column a name."
        return mend, row_names if surplus == 1 else ""

    def _parse(self, columns: Sequence[int], block: Block) -> Batch:
        quoting = bool(len(block.quotes))
        # Nearly all blocks have no blank, short or long row, and need only this first attempt.
        with suppress(pa.ArrowInvalid):
            batch = self._split(block.data, columns, quoting)
            if self._every_line_is_row or not _may_have_blank_row(batch):
                return batch
        are_rows = self.checked_rows(block)
        empty = ~are_rows & (self._cell_counts(block) >= min(2, len(self.header)))
        self._empty_rows[block.offset] = int(np.count_nonzero(empty))
        rows = block.only(are_rows)
        return self._split(rows, columns, quoting) if rows else [pa.nulls(0)] * len(columns)

    def _split(self, data: bytes, columns: Sequence[int], quoting: bool) -> Batch:
        names = list(map(str, range(len(self.header))))
        types = {names[column]: pa.string() for column in columns}
        bare_na_is_null = self._quoted_header and b"NA" in data and self.quotes_all_text
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self._delimiter.decode(),
                quote_char=quoting and '"',
                newlines_in_values=quoting,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(types),
                column_types=types,
                null_values=[*self._null_values, "NA"] if bare_na_is_null else self._null_values,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        batch = [joined(table[names[column]]) for column in columns]
        if self.layout.delimiter == " " and quoting:
            import pyarrow.compute as pc

            return [pc.replace_substring(column, "\t", " ") for column in batch]
        return batch


def _without_trailing_blanks(blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks, without the blank lines that end the file."""
    held: list[Block] = []
    for block in blocks:
        if block.data.strip():
            yield from held
            held = []
        held.append(block)
    if held and (content_end := len(held[0].data.rstrip())):
        last = held[0]
        ends = last.ends()
        yield last._replace(data=last.data[: ends[ends > content_end][0]])


def _may_have_blank_row(batch: Batch) -> bool:
    """Whether some row's cells are all empty or start with white space."""
    blank = np.ones(len(batch[0]), bool)
    for column in batch:
        starts, octets = starts_and_octets(column)
        if len(octets):
            firsts = octets.take(starts[:-1], mode="clip")
            blank &= (firsts <= _SPACE) | (starts[1:] == starts[:-1])
        if not blank.any():
            return False
    return True


def _with_quotes(block: Block, delimiter: bytes) -> tuple[Block, bool]:
    """Find the quotes that enclose cells, and say whether the search ended at a badly closed one.

    The last quote has no partner if its cell is closed badly, or is still open.
    """
    octets = block.octets
    borders = delimiter + b"\r\n"
    quotes = np.flatnonzero(octets == _QUOTE)
    fits = byte_set(borders + b'"')
    # As programs write them, quotes just alternate, and a doubled one closes and opens again.
    if fits[octets[quotes[0::2] - 1]].all() and fits[octets[quotes[1::2] + 1]].all():
        return block._replace(quotes=quotes), False
    data = bytearray(block.data)
    enclosing = []
    position = 0
    broken = False
    while not broken and (quote := data.find(_QUOTE, position)) >= 0:
        start = quote
        while data[start - 1] == _SPACE:
            start -= 1
        position = quote + 1
        if data[start - 1] in borders and (cell := _QUOTED.match(data, quote)):
            data[quote], data[start] = _SPACE, _QUOTE  # Arrow needs the quote before any spaces.
            position = cell.end()
            closed = cell.start(1) >= 0
            broken = closed and data[position] not in borders
            enclosing.append(start)
            if closed and not broken:
                enclosing.append(cell.start(1))
    return Block(bytes(data), block.offset, np.array(enclosing, np.intp)), broken
