"""The table of file formats, and the way from a file's name to its open table."""

import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from tallymark.errors import InputError, needs_extra
from tallymark.files.byte_source import ByteSource, FileError, naming_lines
from tallymark.files.layout import FileFormat, Request
from tallymark.files.paths import STANDARD_INPUT
from tallymark.files.table import FileTable
from tallymark.inputs.documents import MOST_BYTES, parse_json


class Format(NamedTuple):
    """A kind of file. Its code is named, not imported, so that only what a job needs is loaded.

    Attributes:
        start: A pattern for how its content starts. The first format that matches is the file's.
        reader: The `module:name` of what makes its `FileTable` from a `ByteSource` and a `Layout`.
        text: Whether `start` is matched against decoded text, which may also be gzipped.
    """

    start: bytes
    reader: str
    text: bool = False


_JSON_SCALAR = rb'(?:"(?:[^"\\]|\\.)*+"|[-+.\deE]++|true|false|null|NaN)'
FORMATS: dict[FileFormat, Format] = {
    "parquet": Format(b"PAR1[^ -~]", "parquet:ParquetTable"),
    "arrow": Format(b"ARROW1\0|\xff\xff\xff\xff", "arrow_ipc:ArrowTable"),
    "numpy": Format(rb"\x93NUMPY|(?s:PK\x03\x04.{26})[^\0]*?\.npy", "arrays:NumpyTable"),
    "workbook": Format(b"PK\x03\x04|\xd0\xcf\x11\xe0", "workbooks:open_sheet"),
    # An object that ends with its line, and a next line that does not go on with it.
    "jsonl": Format(
        rb'\s*(?:null\s+)*+\{ *["}][^\r\n]*+(?<=[} \t])\s++[^],}]', "json_lines:JsonLines", True
    ),
    # An object, or an array of objects or of plain values. A cell [1, 2] has more beside it.
    "json": Format(
        rb'\s*(?:\[\s*)*+(?:\{\s*"|\{\s*\}\s*[,\]])'
        rb"|(?!\[(?: *%b,?)*+\] *[^ \r\n])\s*(?:\[\s*)++(?:%b\s*(?:,|\]\s*[,\]])|%b?[\s\]]+$)"
        % (_JSON_SCALAR, _JSON_SCALAR, _JSON_SCALAR),
        "json_documents:open_document",
        True,
    ),
    "csv": Format(b"", "sniffing:open_text", True),
}
_WRITERS = {
    ".csv": "writing:csv",
    ".tsv": "writing:tsv",
    ".jsonl": "writing:json_lines",
    ".ndjson": "writing:json_lines",
    ".parquet": "parquet:write",
}
_NOT_READ = {
    b"FEA1": "in the first version of Feather",
    b"\x89HDF": "an HDF5 file",
    **dict.fromkeys((b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"), "a pickle"),
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh91AY": "compressed with bzip2",
}
_NOT_WRITTEN = re.compile(
    r"(?i).*\.((json|xlsx?|ods|arrow|feather|np[yz]|zip|bz2|xz|zst)(\.gz)?|parquet\.gz)"
)


def writer_of(name: str) -> str:
    """The `module:name` of the writer for a file. It is CSV's, unless the ending says otherwise."""
    if _NOT_WRITTEN.fullmatch(name):
        raise InputError(
            f"{name}: rows can be written as .csv, .tsv, .jsonl or .parquet, and text as .gz too."
        )
    return _WRITERS.get(_ending(name), _WRITERS[".csv"])


def _ending(name: str) -> str:
    return "." + name.lower().removesuffix(".gz").rpartition(".")[2]


def import_member(name: str) -> Any:
    """Import a reader or a writer, given as `module:name`."""
    module, _, member = name.partition(":")
    with needs_extra("cli"):
        return getattr(import_module(f"{__package__}.{module}"), member)


def open_source(name: str, request: Request, stack: ExitStack) -> ByteSource:
    """A file that can be read more than once. A pipe is copied to a private file first."""
    path = Path(name)
    piped = name == STANDARD_INPUT
    if not piped and path.is_file():
        return ByteSource(name, path.absolute(), request)
    if not piped and (path.is_dir() or not path.exists()):
        raise FileError(f"{name}: there is no such file.")
    copy = Path(stack.enter_context(tempfile.TemporaryDirectory()), "table")
    with (
        nullcontext(sys.stdin.buffer) if piped else path.open("rb") as pipe,
        copy.open("wb") as target,
    ):
        shutil.copyfileobj(pipe, target)
    return ByteSource("standard input" if piped else name, copy, request)


def open_table(source: ByteSource) -> FileTable:
    """Open a file of any format."""
    with naming_lines(source):
        layout = source.request.layout
        kind = layout.format or _sniffed_format(source)
        if source.gzipped and not FORMATS[kind].text:
            raise FileError(f"{source.name} is no text, and cannot be read inside gzip. Unzip it.")
        open_reader = import_member(FORMATS[kind].reader)
        table: FileTable = open_reader(source, layout._replace(format=kind))
    return table


def _sniffed_format(source: ByteSource) -> FileFormat:
    """Tell a file's format by its content.

    The name matters only for a lone object, which may be a document or one row of JSON Lines.
    """
    head = source.head()
    for magic, what in _NOT_READ.items():
        if head.startswith(magic):
            raise FileError(f"{source.name} is {what}. Save it as CSV, JSON Lines or Parquet.")
    kind = next(
        name
        for name, spec in FORMATS.items()
        if re.match(spec.start, source.text if spec.text else head)
    )
    is_lone_object = kind == "json" and re.fullmatch(rb"\s*\{[^\r\n]*+\s*", source.text)
    return "jsonl" if is_lone_object and _ending(source.name) in (".jsonl", ".ndjson") else kind


@contextmanager
def reading_json(name: str) -> Iterator[object]:
    """A JSON file's value. Errors, here or in the block, name the file."""
    try:
        with ExitStack() as stack, open_source(name, Request(), stack).open() as file:
            text = file.read(MOST_BYTES + 1)
        yield parse_json(text)
    except FileError:
        raise
    except InputError as error:
        raise FileError(f"{name}: ", error) from None
