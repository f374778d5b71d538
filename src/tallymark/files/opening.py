"""From a path, a glob or standard input to an open table."""

import glob
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import ExitStack, nullcontext
from pathlib import Path

from tallymark.errors import InputError, needs_extra
from tallymark.files.source import Source
from tallymark.files.table import FileError, FileTable

STANDARD_INPUT = "-"
_JSON_LINE = re.compile(r'\s*\{"[^\t]*\}\s*')
_NOT_TABLES = {
    b"PK\x03\x04": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "a spreadsheet",
    b"ARROW1": "an Arrow file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}


def expand(patterns: Sequence[str]) -> list[str]:
    """The files that some paths and globs name, each of them once."""
    names: dict[Path | str, str] = {}
    for pattern in patterns:
        found = [pattern]
        if pattern != STANDARD_INPUT and not Path(pattern).exists():
            found = sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        if not found:
            raise InputError(f"{pattern}: there is no such file.")
        for name in found:
            key = name if name == STANDARD_INPUT else Path(name).resolve()
            if key in names:
                raise InputError(f"{name} is named twice, and its rows would count double.")
            names[key] = name
    return list(names.values())


def open_source(name: str, stack: ExitStack) -> Source:
    """A file that can be read more than once. A pipe is copied to a temporary file first."""
    path, piped = Path(name), name == STANDARD_INPUT
    if not piped:
        if path.is_dir():
            raise FileError(f"{name} is a folder. Name its files, as in '{path / '*.parquet'}'.")
        if not path.exists():
            raise FileError(f"{name}: there is no such file.")
        if path.is_file():
            return Source(name, path.absolute())
    source = Source.temporary("standard input" if piped else name, stack)
    with (
        nullcontext(sys.stdin.buffer) if piped else path.open("rb") as pipe,
        source.path.open("wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return source


def open_table(name: str, wanted: Sequence[str], stack: ExitStack) -> FileTable:
    """Open a file of any kind, told by its content. Its header is the row that has `wanted`."""
    source = open_source(name, stack)
    head = source.head()
    for magic, kind in _NOT_TABLES.items():
        if head.startswith(magic):
            raise FileError(f"{source.name} is {kind}. Save it as CSV, JSON Lines or Parquet.")
    with needs_extra("cli"):
        if head.startswith(b"PAR1"):
            from tallymark.files.parquet import ParquetTable

            return ParquetTable(source)
        from tallymark.files.database import connect
        from tallymark.files.delimited import Delimited
        from tallymark.files.head import Head
        from tallymark.files.json_lines import JsonLines
    stack.enter_context(connect())  # so that all files and passes share one database
    text = Head.of(source)
    start = "".join("".join(text.lines[:20]).split())
    if start.startswith("[{"):
        raise FileError(f"{source.name} is one JSON array. Write an object per line (JSON Lines).")
    if start.startswith('{"') or any(map(_JSON_LINE.fullmatch, text.lines[:5])):
        return JsonLines(source, text)
    return Delimited(source, text, wanted)
