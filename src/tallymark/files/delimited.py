"""CSV and its kin. Arrow splits the cells; which quotes enclose cells is settled here, strictly.

Left to itself, Arrow lets a quote that is not closed swallow the rows up to the next one.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
from pyarrow import csv

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import Option, Wording, listed, plural, quoted
from tallymark.files.header import RULE, find_header, with_tabs
from tallymark.files.source import LONGEST_ROW, ByteSource, Fault, Rewritten, too_long
from tallymark.files.table import MOST_COLUMNS, Batch, Layout
from tallymark.files.text import Block, TextTable, byte_set, starts_and_octets
from tallymark.inputs.arrow import joined

_QUOTE, _SPACE = b'" '
_QUOTED = re.compile(rb'"(?:[^"]++|"")*+(" *+)?')
_NO_WORDS = re.compile(rb"(?:NA|NaN|Inf|TRUE|FALSE)*+")
_LETTERS = byte_set(bytes([*range(65, 91), *range(97, 123), *range(128, 256)]))
_IN_NUMBERS, _DIGITS = byte_set(b"eETZ"), byte_set(b"0123456789")
_SAMPLE_BYTES = 1 << 14
_TOTAL = re.compile(rb"(?i)(grand |sub)?totals?:?|(sum|count|average|mean|accuracy):?")
_NUMBER = re.compile(rb"[-+]?[\d.,]+ ?%?")
_ONE_LABEL = "If each line is one label, pass ", Option("delimiter", "none"), "."
_NOT_CLOSED = (
    "has a quote that is not closed where its cell ends. Close it, or write a quote inside a "
    'quoted cell twice (""), not after a backslash.'
)


class Delimited(TextTable):
    """The header is the first row that holds the columns asked for."""

    delimiter: str
    _every_line = _keeps_empty = False

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        self.header, mark, start, self._start, of_index = find_header(source.text, layout)
        self.delimiter, self._spaced = mark.replace(" ", "\t"), mark == " "
        if self._spaced:
            lines = source.lines
            source = Rewritten(source, lambda: map(self._with_tabs, lines()), source.size, "line")
        super().__init__(source)
        head = source.text
        self.positional = len(self.header) == 1
        self._sure = layout.sure_header or of_index
        self.guessed_header = bool(self._start) and not (self._sure or layout.found(self.header))
        self._readings = _both_readings(self.header, f"{layout.prefix}header")
        if self.guessed_header and self.name.lower().removesuffix(".gz").endswith(".json"):
            self.hint = " It does not start as JSON does. Remove what is before its first bracket."
        elif self.guessed_header:
            self.hint = " ", self._readings
        elif not self._start and self.header[1:]:
            self.hint = " Name one by its number. ", _ONE_LABEL
        if len(self.header) > MOST_COLUMNS:
            raise self.error(
                f"it has {len(self.header):,} columns, and the limit is {MOST_COLUMNS:,}."
            )
        self._mark = self.delimiter.encode()
        self._blanks = self._mark + b"\t"
        """The bytes, besides spaces, of which an empty row may be made."""
        bare_names = _QUOTED.sub(b"", head[start : self._start]).strip(self._mark + b" \r\n")
        self._header_quoted = head[start] == _QUOTE and not bare_names
        self._empty = [] if layout.empty_cells else [""]
        if layout.empty_rows:
            self._keep_empty_rows()

    @cached_property
    def _all_text_quoted(self) -> bool:
        """Whether the whole file is as R writes it, where a bare NA is missing and "NA" a word."""
        try:
            return self._header_quoted and not any(map(_has_bare_word, self._cut(quoting=True)))
        except Fault:  # which reading the rows will report, if the quotes do enclose cells
            return True

    def _with_tabs(self, lines: bytes) -> bytes:
        if self._keeps_empty and re.search(rb"(?m)^ +\r?\n\s*\S", lines):
            raise self.error(
                "a line of only spaces may be a row of missing values, or no row. Remove it, or "
                "save the file as CSV."
            )
        return with_tabs(lines)

    def _keep_empty_rows(self) -> None:
        self._keeps_empty = True
        self._blanks = b"" if self._mark == b"\t" and self.header[1:] else b"\t"

    def keep_every_line(self) -> None:
        self._keep_empty_rows()
        self._every_line, below = len(self.header) == 1, self._source.text[self._start :]
        doubtful = self._every_line and self._start and not self._sure
        if doubtful and self.header[0].encode() in below.splitlines():
            raise self.error("its first line is also a label further down. ", self._readings)

    def _are_rows(self, block: Block) -> Mask:
        return np.ones(block.records(), bool) if self._every_line else self._filled(block)

    def _filled(self, block: Block) -> Mask:
        """In a file of one column, `""` is how a row with an empty cell is written."""
        filled = block.filled(self._blanks)
        if len(self.header) == 1:
            filled[block.ends().searchsorted(block.quotes, "right")] = True
        return filled

    def _blocks(self) -> Iterator[Block]:
        blocks, last = self._cut(None), None
        for block in _without_last_blanks(blocks) if self._every_line else blocks:
            yield block
            last = last if block.data.isspace() else block
        if last and self.header[1:]:
            _refuse_footer(last, self._mark)

    def _cut(self, quoting: bool | None) -> Iterator[Block]:
        """Blocks that end where a record does. With None, quotes mean what the file shows."""
        offset, rest, skip = self._start, b"", self._start
        for lines in self._source.lines():
            block, rest, skip = Block(rest + lines[skip:], offset), b"", max(0, skip - len(lines))
            if _QUOTE in block.data and (self._quoting if quoting is None else quoting):
                block, broken = _with_quotes(block, self._mark)
                if len(block.quotes) % 2:  # a cell is still open, so its record waits for more
                    opened, cut = offset + block.quotes[-1], int(block.ends().max(initial=0))
                    rest = block.data[cut:]
                    block = Block(block.data[:cut], offset, block.quotes[block.quotes < cut])
            if block.data:
                yield block
            if rest and broken:
                break
            offset += len(block.data)
            if len(rest) > LONGEST_ROW:
                raise too_long(offset, " Is a quote left open?")
        if rest:
            raise Fault(opened, _NOT_CLOSED)

    @cached_property
    def _quoting(self) -> bool:
        """Whether quotes enclose cells. In TSV they may instead be characters like any other."""
        if self.delimiter in ",;|" or self._all_text_quoted:
            return True
        fitting, unfit, first_unfit = 0, 0, np.inf
        for block in self._cut(quoting=False):
            widths = self._widths(block)
            odd = block.starts()[(widths != len(self.header)) & (widths > 0)]
            fitting, unfit = fitting + int(np.count_nonzero(widths)) - len(odd), unfit + len(odd)
            first_unfit = min([first_unfit, *(block.offset + odd[:1]).tolist()])
        rows, doubled, stray, first_quote = 0, False, False, 0
        try:
            for block in self._cut(quoting=True):
                rows += int(np.count_nonzero(self._check(block)))
                doubled |= bool((block.quotes[2::2] == block.quotes[1:-1:2] + 1).any())
                if not first_quote and len(block.quotes):
                    first_quote = block.offset + int(block.quotes[0])
                stray |= block.data.count(_QUOTE) > len(block.quotes)
        except Fault as fault:  # the reading that gets further is the one that was meant
            return bool(fault.offset >= first_unfit)
        if doubled and not stray and not unfit and fitting > rows:
            raise Fault(
                first_quote,
                "has the first of some quotes that may enclose cells of several lines, or be part "
                "of the text, since every line is a whole row too. Save the file as CSV.",
            )
        # Quotes that swallow lines which are mostly whole rows are no enclosing ones, unless
        # every quote is as a program that quotes would write it, and some are doubled.
        return (doubled and not stray) or bool(fitting - rows < max(unfit, 1))

    def _widths(self, block: Block) -> Array:
        """The cells in each record, and 0 for a blank one."""
        delimiters = block.unquoted(block.octets == self._mark[0])
        cells: Array = np.diff(delimiters.searchsorted(block.ends()), prepend=0) + 1
        return cells * self._filled(block)

    def _check(self, block: Block) -> Mask:
        """Which records are rows, all of which must be as wide as the header."""
        widths = self._widths(block)
        for record in np.flatnonzero((widths != len(self.header)) & (widths > 0))[:1]:
            raise Fault(
                block.offset + block.starts()[record],
                f"has {plural(widths[record], 'cell')}, but the "
                f"{'header' if self._start else 'first line'} has {len(self.header)}. ",
                self._remedy(widths[record]),
            )
        return widths > 0

    def _remedy(self, cells: int) -> Wording:
        if len(self.header) == 1:
            return _ONE_LABEL
        if cells < len(self.header):
            return "Mend or remove it."
        mark = "space" if self._spaced else "comma" if self.delimiter == "," else "delimiter"
        return f"Put a cell that has a {mark} in double quotes, or give every column a name."

    def _parse(self, columns: Sequence[int], block: Block) -> Batch:
        quoting = bool(len(block.quotes))
        with suppress(pa.ArrowInvalid):  # as nearly all blocks are: no blank, short or long row
            batch = self._split(block.data, columns, quoting)
            if self._every_line or not _may_have_blank_row(batch):
                return batch
        rows = block.only(self._check(block))
        return self._split(rows, columns, quoting) if rows else [pa.nulls(0)] * len(columns)

    def _split(self, data: bytes, columns: Sequence[int], quoting: bool) -> Batch:
        names = list(map(str, range(len(self.header))))
        types = {names[column]: pa.string() for column in columns}
        bare_gaps = self._header_quoted and b"NA" in data and self._all_text_quoted
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
            csv.ParseOptions(
                delimiter=self.delimiter,
                quote_char=quoting and '"',
                newlines_in_values=quoting,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                check_utf8=False,
                include_columns=list(types),
                column_types=types,
                null_values=[*self._empty, "NA"] if bare_gaps else self._empty,
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        batch = [joined(table[names[column]]) for column in columns]
        if self._spaced and quoting:
            import pyarrow.compute as pc

            return [pc.replace_substring(column, "\t", " ") for column in batch]
        return batch


def _has_bare_word(block: Block) -> bool:
    """Whether letters outside quotes spell anything but R's own words and parts of numbers."""
    octets = block.octets
    places = block.unquoted(_LETTERS[octets])
    in_numbers = _IN_NUMBERS[octets[places]] & _DIGITS[octets[places - 1]]
    return not _NO_WORDS.fullmatch(octets[places[~in_numbers]].tobytes())


def _both_readings(first: Sequence[str], option: str) -> Wording:
    """How to say whether the first line is a header or a row."""
    return (
        f"If {listed(first, 5)} is a header, as pandas writes 0 for no name, ",
        "name its columns" if first[1:] else ("pass ", Option(option, True)),
        ". If it is a row, pass ",
        Option(option, False),
        ".",
    )


def _refuse_footer(block: Block, mark: bytes) -> None:
    """Refuse a last row that is a rule, or a word such as Total beside numbers unlike the rows'."""
    data = block.data.rstrip(b" \r\n" + mark)
    *lines, last = data[-_SAMPLE_BYTES:].splitlines() or [b""]
    cells, *rows = ([x.strip(b' "') for x in line.split(mark)] for line in (last, *lines[-99:]))
    above = [{row[i] for row in rows if row[i:]} for i in range(len(cells))]
    word, *numbers = [i for i, cell in enumerate(cells) if cell] or [0]
    if (mark in b"|\t" and RULE.match(last) and last not in lines) or (
        _TOTAL.fullmatch(cells[word])
        and cells[word] not in above[word]
        and numbers
        and all(_NUMBER.fullmatch(cells[i]) for i in numbers)
        and (any(cells[i] not in above[i] for i in numbers) or b"".join(above[word]).isdigit())
    ):
        raise Fault(
            block.offset + len(data) - len(last),
            f"looks like totals or a rule ({quoted(cells[word].decode())}), and no row. Remove it "
            "or, if it is a row, move it up.",
        )


def _without_last_blanks(blocks: Iterator[Block]) -> Iterator[Block]:
    """The blocks, but for the blank lines that end the file."""
    held: list[Block] = []
    for block in blocks:
        if block.data.strip():
            yield from held
            held = []
        held.append(block)
    for last in held[:1]:
        if filled := len(last.data.rstrip()):
            ends = last.ends()
            yield last._replace(data=last.data[: ends[ends > filled][0]])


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
    """The block with its enclosing quotes found, and whether it stops at one that is closed badly.

    The last quote has no partner if its cell is closed badly, or not yet.
    """
    octets, borders = block.octets, delimiter + b"\r\n"
    quotes, fits = np.flatnonzero(octets == _QUOTE), byte_set(borders + b'"')
    # As programs write them, quotes just alternate, and a doubled one closes and opens again.
    if fits[octets[quotes[0::2] - 1]].all() and fits[octets[quotes[1::2] + 1]].all():
        return block._replace(quotes=quotes), False
    data, found, position, broken = bytearray(block.data), [], 0, False
    while not broken and (quote := data.find(_QUOTE, position)) >= 0:
        start = quote
        while data[start - 1] == _SPACE:
            start -= 1
        position = quote + 1
        if data[start - 1] in borders and (cell := _QUOTED.match(data, quote)):
            data[quote], data[start] = _SPACE, _QUOTE  # Arrow needs it before any spaces
            position, closed = cell.end(), cell.start(1) >= 0
            broken = closed and data[position] not in borders
            found += [start, cell.start(1)] if closed and not broken else [start]
    return Block(bytes(data), block.offset, np.array(found, np.intp)), broken
