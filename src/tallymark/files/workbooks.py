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
from tallymark.files.byte_source import ByteSource, FileError, Rewritten, naming_lines
from tallymark.files.layout import Layout, Request
from tallymark.files.sniffing import open_text
from tallymark.files.table import FileTable, choose_part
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
            names = _sheet_names(book, layout.sheet)
            converted = {name: _as_csv(source, book, name) for name in names}
    except (calamine.CalamineError, OSError, OverflowError) as error:
        raise FileError(f"{source.name}: this workbook cannot be read ({error}). {_SAVE}") from None
    sheets = {
        name: Rewritten.of(source, text, "row") for name, (text, _) in converted.items() if text
    }
    if not sheets:
        raise FileError(f"{source.name} is empty.")

    def opened(name: str) -> FileTable:
        with naming_lines(sheets[name]):
            return open_text(sheets[name], layout._replace(delimiter=",", quoting="minimal"))

    def header(name: str) -> list[str]:
        try:
            return opened(name).header
        except FileError:  # The sheet has the columns, and its fault is reported if it is chosen.
            return [names[0] for names in source.request.wanted]

    name = choose_part(source, "sheet", layout.sheet, {name: header(name) for name in sheets})
    if len(sheets) > 1 or layout.sheet:
        sheets[name].name += f" (sheet {name})"
    table = opened(name)
    table.part = Option("sheet", name)
    text, unsaved = converted[name]
    titles = b"".join(text.splitlines(keepends=True)[: table.layout.skip_lines or 0])
    first_row = sheets[name].line_at(len(titles)) - (table.layout.header is False)
    table.unreadable = {
        column: f"has a formula with no saved value, first in row {row + 1:,}. Open the workbook "
        "in a spreadsheet program, recalculate it and save it."
        for row, column in reversed(unsaved)
        if row >= first_row
    }
    return table


def _check_archive(source: ByteSource) -> None:
    """Refuse a zip file that is no workbook, or too large. calamine judges the rest."""
    failures = zipfile.BadZipFile, NotImplementedError, UnicodeError
    with suppress(*failures), zipfile.ZipFile(source.path) as archive:
        members = archive.namelist()
        if not any(name == "content.xml" or name.startswith("xl/") for name in members):
            raise FileError(f"{source.name} is a zip archive, and no workbook. Unzip it.")
        if sum(member.file_size for member in archive.infolist()) > _MOST_UNZIPPED:
            raise FileError(f"{source.name} unzips to more than the limit of 1 GiB. {_SAVE}")
        if "content.xml" in members and _spans_too_much(archive.read("content.xml")):
            raise FileError(f"{source.name} spans more than the limit of {_MOST_CELLS:,} cells.")


def _spans_too_much(content: bytes) -> bool:
    """Whether the repeat counts of an `.ods` file, which calamine would expand, pass the limit."""
    rows = columns = width = 0
    for tag, attributes in map(re.Match.groups, _ODS_TAG.finditer(content)):
        repeats = _REPEATS.search(attributes)
        times = int(repeats[1]) if repeats else 1
        if tag == b"table":
            rows = width = 0
        elif tag == b"table-row":
            rows += times
            columns = 0
        else:
            columns += times
            if b"value-type" in attributes:
                width = max(width, columns)
                if rows * width > _MOST_CELLS:
                    return True
    return False


def _sheet_names(book: calamine.CalamineWorkbook, named: str | None) -> list[str]:
    """The sheets that match the given name or, if none does, all the visible ones."""
    worksheet = calamine.SheetTypeEnum.WorkSheet
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == worksheet]
    if named and (positions := matches([sheet.name for sheet in sheets], named)):
        return [sheets[i].name for i in positions]
    return [sheet.name for sheet in sheets if sheet.visible == calamine.SheetVisibleEnum.Visible]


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
    top, left = sheet.start or (0, 0)
    rows: list[list[Any]] = sheet.to_python(preserve_errors=True)
    spans = [(first - top, last - top, column - left) for (first, column), (last, _) in merged]
    for first, last, column in spans:  # A cell that spans rows gives its value to each.
        if first >= 0 and 0 <= column < sheet.width:
            for row in rows[first + 1 : last + 1]:
                row[column] = rows[first][column]
    if spans and source.request.layout.header is not False:
        _join_header(rows, spans, source.request)
    unsaved, totals = _marked_cells(source.path, name)
    for last, columns in totals:
        unsaved = [(row, column) for row, column in unsaved if row != last or column not in columns]
        if 0 <= last - top < len(rows):
            cells = enumerate(rows[last - top], left)
            rows[last - top] = ["" if column in columns else cell for column, cell in cells]
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_value, row) if row != [""] else () for row in rows)
    data = text.getvalue().encode()
    # Blank lines stand for the rows above the first cell, so that the rows keep their numbers.
    data = b"\n" * top + data if data.strip(b' \t\r\n,"') else b""
    return data, [(row, column - left) for row, column in unsaved]


def _join_header(
    rows: list[list[Any]], merged: list[tuple[int, int, int]], request: Request
) -> None:
    """Make one row of a header that is merged down several. A column takes its lowest name.

    `merged` has the first row, the last row and the first column of each merged cell.
    """
    for first, row in enumerate(rows[:_DEEPEST_HEADER]):
        wanted_names = request.wanted_in(cell for cell in row if isinstance(cell, str))
        if not wanted_names:
            continue
        wanted = list(map(row.index, wanted_names))
        spans = [(left, last) for top, last, left in merged if top == first]
        grouped = any(last == first for _, last in spans)  # One name is above several columns.
        ends = (last for left, last in spans if left in wanted or (grouped and last == first + 1))
        lines = rows[first : max(ends, default=first) + 1]
        names = [
            next((cell for cell in reversed(cells) if cell != ""), "")
            for cells in zip(*lines, strict=True)
        ]
        blank_rows = [[""] * len(row)] * (len(lines) - 1)
        rows[first : first + len(lines)] = [*blank_rows, names]
        return


def _csv_value(value: object) -> object:
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "#N/A" if isinstance(value, calamine.CellError) else value


_BOOK = "xl/workbook.xml"
_FORMULA = re.compile(
    rb"<(?:\w+:)?c ([^<>]*+)>\s*<(?:\w+:)?f\b[^<>]*+>(?:[^<]*+</(?:\w+:)?f>)?\s*"
    rb"(?:<(?:\w+:)?(v|is)\b[^<>]*+>([^<]*+))?"
)
_CELL = re.compile(r"\b([A-Z]{1,3})(\d{1,7})\b")


class _MarkedCells(NamedTuple):
    """Cells of a sheet, by row and column from 0.

    Attributes:
        unsaved: The formulas that have no saved value.
        totals: The last row of each table that declares it as totals, and the table's columns.
    """

    unsaved: list[tuple[int, int]]
    totals: list[tuple[int, range]]


def _marked_cells(path: Path, sheet: str) -> _MarkedCells:
    """The marked cells of one sheet of an `.xlsx` file.

    Other formats give none. So does a damaged file, which is left for calamine to refuse.
    """
    marks = _MarkedCells([], [])
    failures = zipfile.BadZipFile, LookupError, ParseError, ValueError
    with suppress(*failures), zipfile.ZipFile(path) as archive:
        book = _read_xml(archive, _BOOK)
        entries = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}
        attributes = {key.split("}")[-1]: value for key, value in entries[sheet].items()}
        member = _links(archive, _BOOK)[attributes["id"]]
        # Excel lists the formulas that it has worked out. Other writers ask for that to be done.
        settings = "{*}calcPr[@fullCalcOnLoad]", "{*}calcPr[@calcMode='manual']"
        stale = any(map(book.findall, settings)) and "xl/calcChain.xml" not in archive.namelist()
        marks.unsaved.extend(_unsaved_formulas(archive.read(member), stale))
        for link in _links(archive, member).values():
            if "/tables/" not in link:
                continue
            table = _read_xml(archive, link)
            if int(table.get("totalsRowCount", 0)):
                (_, left), (last, right) = _cell_references(table.attrib["ref"])
                marks.totals.append((last, range(left, right + 1)))
    return marks


def _unsaved_formulas(sheet: bytes, stale: bool) -> list[tuple[int, int]]:
    """The cells of a sheet's XML whose formulas have no saved value."""
    formulas = _FORMULA.findall(sheet) if b"f>" in sheet else []
    return [
        cell
        for attributes, tag, value in formulas
        # XlsxWriter saves a 0 for a formula that it was given no value for. A text may be empty.
        if (stale and value == b"0") or not (value or (tag and b"tr" in attributes))
        for cell in _cell_references(attributes.decode())[:1]
    ]


def _cell_references(text: str) -> list[tuple[int, int]]:
    """The row and column, from 0, of each reference such as `B7` in a text."""
    return [
        (int(row) - 1, reduce(lambda n, letter: 26 * n + ord(letter) - ord("@"), letters, 0) - 1)
        for letters, row in _CELL.findall(text)
    ]


def _read_xml(archive: zipfile.ZipFile, member: str) -> Element:
    return fromstring(archive.read(member))


def _links(archive: zipfile.ZipFile, member: str) -> dict[str, str]:
    """The members that one refers to, by their ids."""
    folder, name = posixpath.split(member)
    return {
        link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip(
            "/"
        )
        for link in _read_xml(archive, f"{folder}/_rels/{name}.rels")
    }
