"""Every guess about a delimited text. Together they give the `Layout` that its reader follows."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tallymark.errors import Wording, listed
from tallymark.files.delimited import Delimited
from tallymark.files.header import MOST_TITLE_LINES, FirstLines, Header
from tallymark.files.layout import Layout, Request, Wanted, wanted_columns
from tallymark.files.source import ByteSource, Fault
from tallymark.files.text import Block, byte_set

_NO_DELIMITER = "\x1f"
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "none": _NO_DELIMITER}
_DELIMITERS = ",;\t|"
_PROBABILITY_WITH_COMMA = re.compile(r"-?(0,\d+|[01](,0+)?)\s*")
_NO_WORDS = re.compile(rb"(?:NA|NaN|Inf|TRUE|FALSE)*+")
_LETTERS = byte_set(bytes([*range(65, 91), *range(97, 123), *range(128, 256)]))
_IN_NUMBERS, _DIGITS = byte_set(b"eETZ"), byte_set(b"0123456789")


def open_text(source: ByteSource, layout: Layout) -> Delimited:
    """A delimited text, read by the user's options and, for the rest, by what its lines show."""
    layout = sniffed(source, layout)
    table = (Delimited if layout.quoting else _WithQuotesToSniff)(source, layout)
    table.guessed_header = layout.header is None
    table.hint = _hint(table, source)
    return table


def sniffed(source: ByteSource, layout: Layout) -> Layout:
    """The layout with its delimiter, and with where its header is.

    The header is the first record with the most of the wanted names, and the lines above it are
    titles. Where nothing shows that the record is a header, `header` stays None.
    """
    head, wanted = FirstLines(source.text, layout), source.request.wanted
    given = _DELIMITER_NAMES.get(layout.delimiter or "", layout.delimiter)
    numbers = [int(name) for names in wanted for name in names if name.isdecimal()]
    if layout.header is False:
        wanted = [names for names in wanted if len(names) == 1 and not names[0].isdecimal()]
    header = _likeliest(head, layout, wanted, given or _DELIMITERS)
    found = wanted_columns(header.names, wanted)

    if not given and len(found) < len(wanted) and (not found or len(header.names) == 1):
        spaced = _likeliest(head, layout, wanted, " ")
        more, below = wanted_columns(spaced.names, wanted), head.rows(spaced.end, " ")[:1]
        if len(more) > len(found) and all(len(x) >= max(2, len(spaced.names) - 1) for x in below):
            header, found = spaced, more

    if layout.skip_lines is None:
        # Truth and predictions need not be saved alike, so a header that is plain to see is kept.
        firsts = (head.record(0, mark) for mark in given or _DELIMITERS)
        index = next((x for x in firsts if not found and _is_above_index(head, x)), None)
        if index and not (layout.header is False and numbers):
            header, layout = index, layout._replace(header=True)
        elif index and len(head.rows(index.end, index.delimiter)) > 2:
            raise Fault(
                0,
                "looks like the header that pandas or R writes above row names. Leave out ",
                source.request.option("header", False),
                " and the columns' numbers or, if it is a row, pass ",
                source.request.option("skip_lines", 0),
                ".",
            )
        elif found and layout.header is not False:
            _refuse_rows_above(head, header, found, source.request)
        elif found and not header.start:
            layout = layout._replace(header=True)

    if layout.header is False:
        start, needed = layout.skip_lines or 0, max(numbers, default=1)
        return layout._replace(delimiter=given or _delimiter_of_rows(head, start, needed))
    return layout._replace(
        delimiter=header.delimiter,
        skip_lines=header.start,
        header=layout.header or not all(map(str.isdecimal, found)) or None,
        row_names=_has_row_names(head, header) if layout.row_names is None else layout.row_names,
    )


def _likeliest(head: FirstLines, layout: Layout, wanted: Wanted, delimiters: str) -> Header:
    """The first record with the most of the wanted names or, if none has any, the fullest one."""

    def merit(record: Header) -> tuple[int, ...]:
        quotes = sum(line.count(b'"') for line in head.lines[record.start : record.end])
        found, filled = len(wanted_columns(record.names, wanted)), sum(map(bool, record.names))
        # A title's open quote takes in the lines below it, and leaves an odd number.
        return (found, quotes % 2 == 0, -record.start, filled) if found else (0, filled)

    starts = range(len(head.lines))[: MOST_TITLE_LINES + 1]
    records = []
    for start in starts if layout.skip_lines is None else [layout.skip_lines]:
        records.append(max((head.record(start, mark) for mark in delimiters), key=merit))
        if merit(records[-1]) > (len(wanted), 1):
            break
    return max(records, key=merit)


def _refuse_rows_above(
    head: FirstLines, header: Header, found: Sequence[str], request: Request
) -> None:
    """Refuse a line above the header that is as wide as it, and has the wanted columns filled."""
    for start in range(header.start):
        cells, _, _, end = head.record(start, header.delimiter)
        if (
            end <= header.start
            and len(cells) == len(header.names)
            and all(cells[header.names.index(name)] for name in found)
            and sum(map(bool, cells)) >= min(2, len(cells))
        ):
            raise Fault(
                head.offset(start),
                f"looks like a row, yet lies above the header ({listed(header.names, 5)}). If the "
                "file has no header, pass ",
                request.option("header", False),
                ", which numbers the columns from 1. If that line is a title, pass ",
                request.option("skip_lines", header.start),
                ".",
            )


def _is_above_index(head: FirstLines, record: Header) -> bool:
    """Whether a line has no name above cells that all differ, as pandas writes, and is no row."""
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
    """Whether each row has a first cell of its own, and so many others."""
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
        widths = [len(row) for row in head.rows(start, mark)] or [0]
        if min(widths) == max(widths) >= max(needed, 2):
            return 2
        if needed > 1 or mark in "\t\x01":
            return 2 * sum(width > 1 for width in widths) >= len(widths)
        return min(widths) > 1 and mark != " "

    return max(f"{_NO_DELIMITER}\t\x01;|, ", key=merit)


def _hint(table: Delimited, source: ByteSource) -> Wording:
    """What to try when a column is not found."""
    option, names = source.request.option, table.header
    if table.layout.header is False:
        return " Name one by its number. ", table.if_other_delimiter()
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


class _WithQuotesToSniff(Delimited):
    """Only the whole file shows what its quotes mean, so that is found when it first matters."""

    @cached_property
    def quotes_all_text(self) -> bool:
        try:
            return self._quoted_header and not any(map(_has_bare_word, self.cut(quoting=True)))
        except Fault:  # which reading the rows will report, if the quotes do enclose cells
            return True

    @cached_property
    def quotes_enclose(self) -> bool:
        """Between tabs or spaces, some programs leave the quotes of a text as they are."""
        if self._mark in b",;|" or self.quotes_all_text:
            return True
        fitting, unfit, first_unfit = 0, 0, np.inf
        for block in self.cut(quoting=False):
            widths = self.widths(block)
            odd = block.starts()[(widths != len(self.header)) & (widths > 0)]
            fitting, unfit = fitting + int(np.count_nonzero(widths)) - len(odd), unfit + len(odd)
            first_unfit = min([first_unfit, *(block.offset + odd[:1]).tolist()])
        rows, doubled, stray, first_quote = 0, False, False, 0
        try:
            for block in self.cut(quoting=True):
                rows += int(np.count_nonzero(self.checked_rows(block)))
                doubled |= bool((block.quotes[2::2] == block.quotes[1:-1:2] + 1).any())
                if not first_quote and len(block.quotes):
                    first_quote = block.offset + int(block.quotes[0])
                stray |= block.data.count(b'"') > len(block.quotes)
        except Fault as fault:  # the reading that gets further is the one that was meant
            return bool(fault.offset >= first_unfit)
        if doubled and not stray and not unfit and fitting > rows:
            raise Fault(
                first_quote,
                "has the first of some quotes that may enclose cells of several lines, or be part "
                "of the text, since every line is a whole row too. Pass ",
                self._request.option("quoting", "minimal"),
                " for the first, or ",
                self._request.option("quoting", "none"),
                ".",
            )
        # Quotes that swallow lines which are mostly whole rows are no enclosing ones, unless
        # every quote is as a program that quotes would write it, and some are doubled.
        return (doubled and not stray) or bool(fitting - rows < max(unfit, 1))


def _has_bare_word(block: Block) -> bool:
    """Whether letters outside quotes spell anything but R's own words and parts of numbers."""
    octets = block.octets
    places = block.unquoted(_LETTERS[octets])
    in_numbers = _IN_NUMBERS[octets[places]] & _DIGITS[octets[places - 1]]
    return not _NO_WORDS.fullmatch(octets[places[~in_numbers]].tobytes())
