"""What an `.xlsx` file says of a sheet that calamine does not pass on."""

import posixpath
import re
import zipfile
from contextlib import suppress
from functools import reduce
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError, fromstring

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
