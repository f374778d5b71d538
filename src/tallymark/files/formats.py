"""The table of file formats, and the way from a path, glob or folder to open tables."""

import glob
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from fnmatch import fnmatch
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple, cast
from urllib.parse import unquote

from tallymark.errors import InputError, listed, needs_extra, plural
from tallymark.files.source import ByteSource, naming_lines
from tallymark.files.table import FileError, FileTable, Layout
from tallymark.inputs.documents import MOST_BYTES, parse_json

STANDARD_INPUT = "-"


class Format(NamedTuple):
    """A kind of file. Its code is named, not imported, so that only what a job needs is loaded.

    Attributes:
        start: A pattern for how its content starts, by which it is told when it is read.
        reader: What makes its `FileTable` from a `ByteSource` and a `Layout`.
        writers: The function that writes it, for each ending of a file's name.
        text: Whether `start` is matched against decoded text, which may also be gzipped.
    """

    start: bytes
    reader: str
    writers: dict[str, str]
    text: bool = True


_BARE = rb'(?:"(?:[^"\\]|\\.)*+"|[-+.\deE]++|true|false|null|NaN)'
FORMATS = (
    Format(b"PAR1", "parquet:ParquetTable", {".parquet": "parquet:write"}, text=False),
    Format(b"ARROW1|\xff\xff\xff\xff", "arrow_ipc:ArrowFile", {}, text=False),
    Format(rb"\x93NUMPY|(?s:PK\x03\x04.{26})[^\0]*?\.npy", "arrays:Arrays", {}, text=False),
    Format(b"PK\x03\x04|\xd0\xcf\x11\xe0", "workbooks:open_sheet", {}, text=False),
    Format(
        # An array or object at the start or, below a comment, an object alone on a line.
        rb'\s*(?:\[\s*)*+(?:\{\s*"|\{\s*\}\s*[,\]])|\s*(?:\[\s*)++(?:%b\s*(?:,|\]\s*[,\]])|%b?[\s\]]+$)'
        rb'|(?:[^\r\n]*+\s++){1,4}\{"[^\t\r\n]*\} *[\r\n]' % (_BARE, _BARE),
        "json_documents:open_json",
        {".jsonl": "writing:json_lines", ".ndjson": "writing:json_lines"},
    ),
    Format(b"", "delimited:Delimited", {".csv": "writing:csv", ".tsv": "writing:tsv"}),
)
_NOT_READ = {
    b"FEA1": "in the first version of Feather",
    b"\x89HDF": "an HDF5 file",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle"),
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}
_PART = re.compile(r"_SUCCESS$|part-\d|\d{6}_\d")
_SHARD = re.compile(r"(part|shard)[-.]\d|data_\d+\.parq|0{3}\d{3}_\d|[\da-f]{32}-\d|.*\d{3}-of-\d")
"""How Spark, Dask, DuckDB, Hive, Arrow and Hugging Face name the parts of a table."""
_NOT_WRITTEN = (
    *(".json", ".xlsx", ".xls", ".ods", ".arrow", ".feather", ".npy", ".npz"),
    *(".zip", ".bz2", ".xz", ".zst"),
)
WRITTEN = ".csv, .tsv, .jsonl or .parquet"


def writer_of(name: str) -> str:
    """The writer for a file's name. It is CSV's, unless the ending says otherwise."""
    plain = name.lower().removesuffix(".gz")
    found = [(x, w) for x in FORMATS for ending, w in x.writers.items() if plain.endswith(ending)]
    if plain.endswith(_NOT_WRITTEN) or (found and not found[0][0].text and plain != name.lower()):
        raise InputError(f"{name}: rows can be written as {WRITTEN}, and text as .gz too.")
    return found[0][1] if found else FORMATS[-1].writers[".csv"]


def loaded(name: str) -> Any:
    """A reader or writer of `FORMATS`."""
    module, _, member = name.partition(":")
    with needs_extra("cli"):
        return getattr(import_module(f"{__package__}.{module}"), member)


def expand(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """The files that paths, globs and folders name, each of them once, and those passed over.

    Spark and Hadoop keep work in progress under names that start with `_`, which a wildcard
    therefore does not match. `_temporary` is left out even if the shell expanded the wildcard.
    """
    names: dict[Path | str, str] = {}
    skipped: list[str] = []
    for pattern in patterns:
        found = [pattern]
        folder = pattern != STANDARD_INPUT and Path(pattern).is_dir()
        if folder or (pattern != STANDARD_INPUT and not Path(pattern).exists()):
            wild = str(Path(glob.escape(pattern), "**", "*")) if folder else pattern
            found = sorted(x for x in glob.glob(wild, recursive=True) if not Path(x).is_dir())  # noqa: PTH207
            hidden = {name for name in found if _is_hidden(name, wild)}
            if any("_delta_log" in Path(name).parts for name in hidden):
                problem = "a Delta table keeps the files of deleted rows, which would be counted"
                raise InputError(f"{pattern}: {problem}. Export it as plain Parquet.")
            found = [name for name in found if name not in hidden]
            skipped += sorted(name for name in hidden if Path(name).stat().st_size)
        if not found:
            raise InputError(f"{pattern}: there is no such file.")
        for name in found:
            key = name if name == STANDARD_INPUT else Path(name).resolve()
            if key in names:
                raise InputError(f"{name} is named twice, and its rows would count double.")
            names[key] = name
    finished = [name for name in names.values() if "_temporary" not in Path(name).parts]
    kept = finished or list(names.values())
    filled = [name for name in kept if not _is_empty_part(name)] or kept
    return filled, skipped + sorted({*names.values()} - {*kept})


def wholes(patterns: Sequence[str], paths: Sequence[str]) -> list[tuple[str, list[int]]]:
    """The tables that files make up: the path of each, and which of the files are its parts.

    Parts belong to their folder, or to the one above any unnamed partitions such as `day=1`.
    """
    named = {folder for x in patterns for folder in (Path(x), *Path(x).parents)}
    pattern_of = {name: x for x in patterns if x not in paths for name in expand([x])[0]}
    found: dict[tuple[str, str | None], list[int]] = {}
    for i, name in enumerate(paths):
        roots = (x for x in Path(name).parents if "=" not in x.name or x in named)
        whole = str(next(roots)) if _SHARD.match(Path(name).name) else name
        found.setdefault((whole, pattern_of.get(name)), []).append(i)
    apart = len({whole for whole, _ in found}) == len(found)
    return [(whole if apart else paths[parts[0]], parts) for (whole, _), parts in found.items()]


def _is_empty_part(name: str) -> bool:
    """Whether it is what Spark or Hive writes for no rows. Any other empty file is a failure."""
    path = Path(name)
    return bool(_PART.match(path.name)) and path.is_file() and not ByteSource(name, path).head()


def _is_hidden(name: str, pattern: str) -> bool:
    meant = [part for part in Path(pattern).parts if part.startswith("_")]
    return any(
        part.startswith("_") and "=" not in part and not any(fnmatch(part, x) for x in meant)
        for part in Path(name).parts
    )


def skipped_note(skipped: Sequence[str]) -> list[str]:
    """What a report says of the files that `expand` passed over."""
    files = f"{plural(len(skipped), 'file')} under names that start with _"
    return [f"Passed over {files}: {listed(skipped, 3)}."] if skipped else []


def open_source(name: str, stack: ExitStack) -> ByteSource:
    """A file that can be read more than once. A pipe is copied to a temporary file first."""
    path, piped = Path(name), name == STANDARD_INPUT
    if not piped and path.is_file():
        return ByteSource(name, path.absolute())
    if not piped and (path.is_dir() or not path.exists()):
        raise FileError(f"{name}: there is no such file.")
    source = ByteSource.temporary("standard input" if piped else name, stack)
    with (
        nullcontext(sys.stdin.buffer) if piped else path.open("rb") as pipe,
        source.path.open("wb") as copy,
    ):
        shutil.copyfileobj(pipe, copy)
    return source


def folder_values(path: str) -> dict[str, str | None]:
    """The value of each column that a folder of the path is named for, as in `day=1`."""
    pairs = (map(unquote, x.split("=", 1)) for x in Path(path).parent.parts if "=" in x[1:])
    return {name: None if x == "__HIVE_DEFAULT_PARTITION__" else x for name, x in pairs}


def open_table(
    name: str, layout: Layout, stack: ExitStack, folders: Mapping[str, str | None] | None = None
) -> FileTable:
    """Open a file of any kind, told by its content, with the columns of its `folder_values`."""
    source = open_source(name, stack)
    head = source.head()
    for magic, kind in _NOT_READ.items():
        if head.startswith(magic):
            raise FileError(f"{source.name} is {kind}. Save it as CSV, JSON Lines or Parquet.")
    with naming_lines(source):
        found = next(x for x in FORMATS if re.match(x.start, source.text if x.text else head))
        if source.gzipped and not found.text:
            raise FileError(f"{source.name} is no text, and cannot be read inside gzip. Unzip it.")
        table: FileTable = loaded(found.reader)(source, layout)
    return cast(FileTable, loaded("extended:Partition")(table, folders)) if folders else table


@contextmanager
def reading_json(name: str) -> Iterator[object]:
    """A JSON file's value. Errors, here or in the block, name the file."""
    try:
        with ExitStack() as stack, open_source(name, stack).open() as file:
            text = file.read(MOST_BYTES + 1)
        yield parse_json(text)
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{name}: ", error) from None
