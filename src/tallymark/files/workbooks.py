"""Excel and OpenDocument workbooks. calamine reads a sheet, which is then treated as CSV."""

import csv
import io
import posixpath
import re
import zipfile
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

import python_calamine as calamine

from tallymark.errors import Option
from tallymark.files.layout import Layout, Request
from tallymark.files.sniffing import open_text
from tallymark.files.source import ByteSource, FileError, Rewritten, naming_lines
from tallymark.files.table import FileTable, chosen_part
from tallymark.inputs.tables import matches

_MOST_UNZIPPED, _MOST_CELLS = 1 << 30, 20_000_000
_DEEPEST_HEADER = 101
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([ />][^<]*+)")
_REPEATS = re.compile(rb"-repeated=.(\d{1,30})")
_SAVE = "Save the sheet as CSV."


def open_sheet(source: ByteSource, layout: Layout) -> FileTable:
    """The sheet that was named, or else the one visible sheet that has the wanted columns."""
    _check_archive(source)
    try:
        # Given a file and not a path, calamine tells the format by the content.
        with source.open() as file, calamine.CalamineWorkbook.from_filelike(file) as book:
            read = {name: _as_csv(source, book, name) for name in _sheet_names(book, layout.sheet)}
    except (calamine.CalamineError, OSError, OverflowError) as error:
        raise FileError(f"{source.name}: this workbook cannot be read ({error}). {_SAVE}") from None
    sheets = {name: Rewritten.of(source, text, "row") for name, (text, _) in read.items() if text}
    if not sheets:
        raise FileError(f"{source.name} is empty.")

    def opened(name: str) -> FileTable:
        with naming_lines(sheets[name]):
            return open_text(sheets[name], layout._replace(delimiter=",", quoting="minimal"))

    def header(name: str) -> list[str]:
        try:
            return opened(name).header
        except FileError:  # it has the columns, and its fault is told if it is chosen
            return [names[0] for names in source.request.wanted]

    name = chosen_part(source, "sheet", layout.sheet, {name: header(name) for name in sheets})
    sheets[name].name += f" (sheet {name})" * (len(sheets) > 1 or bool(layout.sheet))
    table = opened(name)
    table.part = Option("sheet", name)
    titles = b"".join(read[name][0].splitlines(True)[: table.layout.skip_lines or 0])
    first_row = sheets[name].line_at(len(titles)) - (table.layout.header is False)
    table.unreadable = {
        column: f"has a formula with no saved value, first in row {row + 1:,}. Open the workbook "
        "in a spreadsheet program, recalculate it and save it."
        for row, column in reversed(read[name][1])
        if row >= first_row
    }
    return table


def _check_archive(source: ByteSource) -> None:
    """Refuse a zip file that is no workbook, or too large. calamine judges the rest."""
    failures = zipfile.BadZipFile, NotImplementedError, UnicodeError
    with suppress(*failures), zipfile.ZipFile(source.path) as archive:
        if not any(x == "content.xml" or x.startswith("xl/") for x in archive.namelist()):
            raise FileError(f"{source.name} is a zip archive, and no workbook. Unzip it.")
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNZIPPED:
            raise FileError(f"{source.name} unzips to more than the limit of 1 GiB. {_SAVE}")
        if "content.xml" in archive.namelist() and _spans_too_much(archive.read("content.xml")):
            raise FileError(f"{source.name} spans more than the limit of {_MOST_CELLS:,} cells.")


def _spans_too_much(content: bytes) -> bool:
    """Whether the repeat counts of an `.ods` file, which calamine would expand, pass the limit."""
    rows = columns = width = 0
    for tag, attributes in map(re.Match.groups, _ODS_TAG.finditer(content)):
        times = int(found[1]) if (found := _REPEATS.search(attributes)) else 1
        if tag == b"table":
            rows = width = 0
        elif tag == b"table-row":
            rows, columns = rows + times, 0
        else:
            columns += times
            if b"value-type" in attributes and rows * (width := max(width, columns)) > _MOST_CELLS:
                return True
    return False


def _sheet_names(book: calamine.CalamineWorkbook, named: str | None) -> list[str]:
    sheets = [x for x in book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]
    found = matches([sheet.name for sheet in sheets], named) if named else ()
    shown = [x.name for x in sheets if x.visible == calamine.SheetVisibleEnum.Visible]
    return [sheets[i].name for i in found] or shown


def _as_csv(
    source: ByteSource, book: calamine.CalamineWorkbook, name: str
) -> tuple[bytes, list[tuple[int, int]]]:
    """The text of a sheet, and the row and column in it of each formula that has no value."""
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except calamine.MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.height * sheet.width > _MOST_CELLS:
        raise OverflowError(f"{name} spans more than the limit of {_MOST_CELLS:,} cells")
    (top, left), text = sheet.start or (0, 0), io.StringIO()
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    spans = [(first - top, last - top, column - left) for (first, column), (last, _) in merged]
    for first, last, column in spans:  # a cell that spans rows is the value of each
        if first >= 0 and 0 <= column < sheet.width:
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
    if spans and source.request.layout.header is not False:
        _join_header(rows, spans, source.request)
    unsaved, totals = marks_of(source.path, name)
    for last, columns in totals:
        unsaved = [x for x in unsaved if x[0] != last or x[1] not in columns]
        if 0 <= last - top < len(rows):
            rows[last - top] = [
                "" if i in columns else x for i, x in enumerate(rows[last - top], left)
            ]
    csv.writer(text).writerows(map(_cell, row) if row != [""] else () for row in rows)
    data = text.getvalue().encode()
    data = b"\n" * top + data if data.strip(b' \t\r\n,"') else b""  # the rows keep their numbers
    return data, [(row, column - left) for row, column in unsaved]


def _join_header(
    rows: list[list[Any]], merged: list[tuple[int, int, int]], request: Request
) -> None:
    """Make one row of a header that is merged down several. A column takes its lowest name."""
    for first, row in enumerate(rows[:_DEEPEST_HEADER]):
        if wanted := [*map(row.index, request.found(x for x in row if isinstance(x, str)))]:
            spans = [(left, last) for top, last, left in merged if top == first]
            grouped = any(last == first for _, last in spans)  # one name above several columns
            ends = (x for left, x in spans if left in wanted or (grouped and x == first + 1))
            lines = rows[first : max(ends, default=first) + 1]
            names = [
                next((x for x in cells[::-1] if x != ""), "") for cells in zip(*lines, strict=True)
            ]
            rows[first : first + len(lines)] = [*[[""] * len(row)] * (len(lines) - 1), names]
            return


def _cell(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "#N/A" if isinstance(value, calamine.CellError) else value


_BOOK = "xl/workbook.xml"
_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^<>]*+)>\s*<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?(v|is)\b[^<>]*+>([^<]*+))?"
)
_CELL = re.compile(r"\b([A-Z]{1,3})(\d{1,7})\b")


class MarkedCells(NamedTuple):
    """Cells of a sheet, by row and column from 0.

    Attributes:
        unsaved: The formulas that have no saved value.
        totals: The last row of each table that declares it as totals, and the table's columns.
    """

    unsaved: list[tuple[int, int]]
    totals: list[tuple[int, range]]


def marks_of(path: Path, sheet: str) -> MarkedCells:
    """Those of one sheet. Other formats have none, and calamine judges a damaged file."""
    marks, failures = MarkedCells([], []), (zipfile.BadZipFile, LookupError, ParseError, ValueError)
    with suppress(*failures), zipfile.ZipFile(path) as archive:
        book = _parsed(archive, _BOOK)
        entry = {x.get("name"): x.attrib for x in book.iterfind(".//{*}sheet")}[sheet]
        member = _links(archive, _BOOK)[{k.split("}")[-1]: x for k, x in entry.items()}["id"]]
        # Excel lists the formulas that it has worked out. Other writers ask for that to be done.
        settings = "{*}calcPr[@fullCalcOnLoad]", "{*}calcPr[@calcMode='manual']"
        stale = any(map(book.findall, settings)) and "xl/calcChain.xml" not in archive.namelist()
        marks.unsaved.extend(_unsaved(archive.read(member), stale))
        for link in _links(archive, member).values():
            if "/tables/" in link and int((x := _parsed(archive, link)).get("totalsRowCount", 0)):
                (_, left), (last, right) = _cells(x.attrib["ref"])
                marks.totals.append((last, range(left, right + 1)))
    return marks


def _unsaved(sheet: bytes, stale: bool) -> list[tuple[int, int]]:
    formulas = _FORMULA.findall(sheet) if b"f>" in sheet else []
    return [
        cell
        for attributes, tag, value in formulas
        # XlsxWriter saves a 0 for a formula that it was given no value for. A text may be empty.
        if (stale and value == b"0") or not (value or (tag and b"tr" in attributes))
        for cell in _cells(attributes.decode())[:1]
    ]


def _cells(text: str) -> list[tuple[int, int]]:
    return [
        (int(row) - 1, reduce(lambda n, x: 26 * n + ord(x) - ord("@"), letters, 0) - 1)
        for letters, row in _CELL.findall(text)
    ]


def _parsed(archive: zipfile.ZipFile, member: str) -> Element:
    return fromstring(archive.read(member))


def _links(archive: zipfile.ZipFile, member: str) -> dict[str, str]:
    """The members that one refers to, by their ids."""
    folder, name = posixpath.split(member)
    return {
        x.attrib["Id"]: posixpath.normpath(posixpath.join(folder, x.attrib["Target"])).lstrip("/")
        for x in _parsed(archive, f"{folder}/_rels/{name}.rels")
    }
