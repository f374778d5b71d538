"""Every guess about a delimited text. Together they give the `Layout` that its reader follows."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tallymark.errors import Wording, listed
from tallymark.files.byte_source import ByteSource, LineFault
from tallymark.files.delimited import Delimited
from tallymark.files.header import MOST_TITLE_LINES, FirstLines, Header
from tallymark.files.layout import Layout, Request, WantedColumns, wanted_columns
from tallymark.files.text import Block, byte_set

_NO_DELIMITER = "\x1f"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": _NO_DELIMITER}
_DELIMITERS = ",;\t|"
_PROBABILITY_WITH_COMMA = re.compile(r"-?(0,\d+|[01](,0+)?)\s*")
_R_CONSTANTS = re.compile(rb"(?:NA|NaN|Inf|TRUE|FALSE)*+")
_LETTERS = byte_set(bytes([*range(65, 91), *range(97, 123), *range(128, 256)]))
_IN_NUMBERS, _DIGITS = byte_set(b"eETZ"), byte_set(b"0123456789")


def open_text(source: ByteSource, layout: Layout) -> Delimited:
    """A delimited text, read by the user's options and, for the rest, by what its lines show."""
    layout = sniff_layout(source, layout)
    reader = Delimited if layout.quoting else _QuoteSniffingTable
    table = reader(source, layout)
    table.guessed_header = layout.header is None
    table.hint = _hint(table, source)
    return table


def sniff_layout(source: ByteSource, layout: Layout) -> Layout:
    """The layout with its delimiter, and with where its header is.

    The header is the first record with the most of the wanted names, and the lines above it are
    titles. Where nothing shows that the record is a header, `header` stays None.
    """
    head = FirstLines(source.text, layout)
    request = source.request
    wanted = request.wanted
    given_delimiter = _DELIMITER_NAMES.get(layout.delimiter or "", layout.delimiter)
    column_numbers = [int(name) for names in wanted for name in names if name.isdecimal()]
    if layout.header is False:
        wanted = [names for names in wanted if len(names) == 1 and not names[0].isdecimal()]
    header = _likeliest_header(head, layout, wanted, given_delimiter or _DELIMITERS)
    matched = wanted_columns(header.names, wanted)

    if (
        not given_delimiter
        and len(matched) < len(wanted)
        and (not matched or len(header.names) == 1)
    ):
        # The usual delimiters do not show the wanted columns, so try runs of spaces.
        spaced = _likeliest_header(head, layout, wanted, " ")
        spaced_matched = wanted_columns(spaced.names, wanted)
        below = head.rows(spaced.end, " ")
        row_fits = not below or len(below[0]) >= max(2, len(spaced.names) - 1)
        if len(spaced_matched) > len(matched) and row_fits:
            header, matched = spaced, spaced_matched

    if layout.skip_lines is None:
        # Truth and predictions need not be saved alike, so a header that is plain to see is kept.
        firsts = (head.record(0, mark) for mark in given_delimiter or _DELIMITERS)
        indexed = next(
            (first for first in firsts if not matched and _is_above_index(head, first)), None
        )
        if indexed and not (layout.header is False and column_numbers):
            header = indexed
            layout = layout._replace(header=True)
        elif indexed and len(head.rows(indexed.end, indexed.delimiter)) > 2:
            raise LineFault(
                0,
                "looks like the header that pandas or R writes above row names. Leave out ",
                request.option("header", False),
                " and the columns' numbers or, if it is a row, pass ",
                request.option("skip_lines", 0),
                ".",
            )
        elif matched and layout.header is not False:
            _refuse_rows_above(head, header, matched, request)
        elif matched and not header.start:
            layout = layout._replace(header=True)

    if layout.header is False:
        start = layout.skip_lines or 0
        needed = max(column_numbers, default=1)
        return layout._replace(delimiter=given_delimiter or _delimiter_of_rows(head, start, needed))
    is_surely_header = layout.header or not all(map(str.isdecimal, matched))
    return layout._replace(
        delimiter=header.delimiter,
        skip_lines=header.start,
        header=True if is_surely_header else None,
        row_names=_has_row_names(head, header) if layout.row_names is None else layout.row_names,
    )


def _likeliest_header(
    head: FirstLines, layout: Layout, wanted: WantedColumns, delimiters: str
) -> Header:
    """The first record with the most of the wanted names or, if none has any, the fullest one."""

    def merit(record: Header) -> tuple[int, ...]:
        quotes = sum(line.count(b'"') for line in head.lines[record.start : record.end])
        matched = len(wanted_columns(record.names, wanted))
        filled = sum(map(bool, record.names))
        # A title's open quote takes in the lines below it, and leaves an odd number.
        return (matched, quotes % 2 == 0, -record.start, filled) if matched else (0, filled)

    starts = range(len(head.lines))[: MOST_TITLE_LINES + 1]
    records = []
    for start in starts if layout.skip_lines is None else [layout.skip_lines]:
        records.append(max((head.record(start, mark) for mark in delimiters), key=merit))
        if merit(records[-1]) > (len(wanted), 1):
            break
    return max(records, key=merit)


def _refuse_rows_above(
    head: FirstLines, header: Header, matched: Sequence[str], request: Request
) -> None:
    """Refuse a line above the header that is as wide as it, and has the wanted columns filled."""
    for start in range(header.start):
        cells, _, _, end = head.record(start, header.delimiter)
        if (
            end <= header.start
            and len(cells) == len(header.names)
            and all(cells[header.names.index(name)] for name in matched)
            and sum(map(bool, cells)) >= min(2, len(cells))
        ):
            raise LineFault(
                head.offset(start),
                f"looks like a row, yet lies above the header ({listed(header.names, 5)}). If the "
                "file has no header, pass ",
                request.option("header", False),
                ", which numbers the columns from 1. If that line is a title, pass ",
                request.option("skip_lines", header.start),
                ".",
            )


def _is_above_index(head: FirstLines, record: Header) -> bool:
    """Whether a record is a header as pandas writes it, with no name above the index.

    The cells of the index must all differ, and the record must not look like one of the rows.
    """
    index, *names = record.names or [""]
    if index or not (names and all(names)):
        return False
    rows = head.rows(record.end, record.delimiter)
    numbered = names == [str(i) for i in range(len(names))]
    return _start_with_names(rows, len(names)) and (
        numbered or not any({*names} & {*row} for row in rows)
    )


def _has_row_names(head: FirstLines, header: Header) -> bool:
    """Whether each row starts with a quoted name that the header has no cell for, as R writes."""
    lines = head.texts(header.start, header.delimiter)
    if not all(line.startswith('"') for line in lines if line.strip()):
        return False
    rows = head.rows(header.end, header.delimiter)
    return _start_with_names(rows, len(header.names)) and any(row[-1].strip() for row in rows)


def _start_with_names(rows: Sequence[Sequence[str]], others: int) -> bool:
    """Whether each row has a distinct, non-empty first cell, followed by `others` more."""
    return {*map(len, rows)} == {others + 1} and len({row[0] for row in rows} - {""}) == len(rows)


def _delimiter_of_rows(head: FirstLines, start: int, needed: int) -> str:
    """With no header, the first mark that cuts every row into as many columns as are `needed`.

    A mark that only some rows have is part of their labels. Where it is a tab, or several columns
    are needed, the other rows are faulty instead.
    """
    lines = filter(str.strip, head.texts(start, ","))
    if needed < 2 and all(map(_PROBABILITY_WITH_COMMA.fullmatch, lines)):
        return _NO_DELIMITER

    def merit(mark: str) -> int:
        """2 if the mark gives all rows one width that is enough, 1 if it is plausible, else 0."""
        widths = [len(row) for row in head.rows(start, mark)] or [0]
        if min(widths) == max(widths) >= max(needed, 2):
            return 2
        if needed > 1 or mark in "\t\x01":
            return 2 * sum(width > 1 for width in widths) >= len(widths)
        return min(widths) > 1 and mark != " "

    return max(f"{_NO_DELIMITER}\t\x01;|, ", key=merit)


def _hint(table: Delimited, source: ByteSource) -> Wording:
    """What to try when a column is not found."""
    option = source.request.option
    names = table.header
    if table.layout.header is False:
        return " Name one by its number. ", table.delimiter_hint()
    if not table.guessed_header:
        return ""
    if re.search(r"(?i)\.(nd)?jsonl?(\.gz)?$", table.name):
        return " It does not start as JSON does. Remove what is before its first bracket."
    top, *rows = FirstLines(source.text, table.layout).rows(0, table.layout.delimiter or ",")
    if len(rows) > 1 and [row[0] for row in rows] == top[1:]:
        return (
            " It looks like a confusion matrix, and not a row for each prediction. Pass its "
            "counts to ConfusionMatrix.from_counts."
        )
    return (
        f" If {listed(names, 5)} is a header, as pandas writes 0 for no name, ",
        "name its columns" if names[1:] else ("pass ", option("header", True)),
        ". If it is a row, pass ",
        option("header", False),
        ".",
    )


class _QuoteSniffingTable(Delimited):
    """A text whose quoting is sniffed when it first matters, since that takes a whole pass."""

    @cached_property
    def quotes_all_text(self) -> bool:
        try:
            return self._quoted_header and not any(map(_has_bare_word, self.cut(quoting=True)))
        except LineFault:  # Reading the rows will report it, if the quotes do enclose cells.
            return True

    @cached_property
    def quotes_enclose(self) -> bool:
        """Read the file both ways, and keep the reading whose rows fit the header.

        Between tabs or spaces, some programs leave the quotes of a text as they are.
        """
        if self._delimiter in b",;|" or self.quotes_all_text:
            return True

        # First, take quotes as plain characters.
        fitting = unfit = 0
        first_unfit = np.inf
        for block in self.cut(quoting=False):
            widths = self.widths(block)
            ragged = block.starts()[(widths != len(self.header)) & (widths > 0)]
            fitting += int(np.count_nonzero(widths)) - len(ragged)
            unfit += len(ragged)
            if len(ragged):
                first_unfit = min(first_unfit, block.offset + int(ragged[0]))

        # Then let them enclose cells.
        rows = first_quote = 0
        doubled = stray = False
        try:
            for block in self.cut(quoting=True):
                rows += int(np.count_nonzero(self.checked_rows(block)))
                doubled |= bool((block.quotes[2::2] == block.quotes[1:-1:2] + 1).any())
                if not first_quote and len(block.quotes):
                    first_quote = block.offset + int(block.quotes[0])
                stray |= block.data.count(b'"') > len(block.quotes)
        except LineFault as fault:  # The reading that gets further is the one that was meant.
            return bool(fault.offset >= first_unfit)
        if doubled and not stray and not unfit and fitting > rows:
            raise LineFault(
                first_quote,
                "has the first of some quotes that may enclose cells of several lines, or be part "
                "of the text, since every line is a whole row too. Pass ",
                self._request.option("quoting", "minimal"),
                " for the first, or ",
                self._request.option("quoting", "none"),
                ".",
            )
        # Quotes do not enclose cells if the lines that they swallow are mostly whole rows, unless
        # every quote is as a program that quotes would write it, and some are doubled.
        return (doubled and not stray) or bool(fitting - rows < max(unfit, 1))


def _has_bare_word(block: Block) -> bool:
    """Whether letters outside quotes spell anything but R's constants and parts of numbers."""
    octets = block.octets
    places = block.unquoted(_LETTERS[octets])
    in_numbers = _IN_NUMBERS[octets[places]] & _DIGITS[octets[places - 1]]
    return not _R_CONSTANTS.fullmatch(octets[places[~in_numbers]].tobytes())
