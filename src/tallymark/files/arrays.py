"""NumPy's `.npy` and `.npz` files, read a batch at a time and never unpickled."""

import math
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from tallymark._engine.arrays import Array
from tallymark.errors import quoted
from tallymark.files.byte_source import LONGEST_ROW, ByteSource
from tallymark.files.fields import TypedTable
from tallymark.files.layout import Layout
from tallymark.files.table import BATCH_BYTES, BATCH_ROWS, UNNAMED, Batch, arrays_of_one_length

_MOST_FORTRAN_BYTES = 1 << 31
"""An array in Fortran order must be read whole, since its rows are not stored together."""


class _Column(NamedTuple):
    """An array, or a part of one, that is read as a column.

    Attributes:
        member: The array's name in the archive, if it is in one.
        part: The index that takes this column from the array. By default it takes everything.
    """

    member: str | None
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    part: Any = ...

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def problem(self) -> str | None:
        """Why the array cannot be read as a column, or None if it can."""
        if self.dtype.hasobject:
            return "holds Python objects, which are never unpickled. Save it with astype(str)"
        if not self.shape or sum(size != 1 for size in self.shape[1:]) > 1 or not self.row_bytes:
            return f"has the shape {self.shape}, not a value or a vector a row. Save its ravel()"
        if self.dtype.kind not in "biufSUMmV" or self.dtype.char == "g":
            return f"holds {self.dtype} values. Save it as text, integers or float64"
        if self.row_bytes > LONGEST_ROW:
            return f"has rows past the limit of {LONGEST_ROW:,} bytes"
        if self.fortran_order and self.row_bytes * self.shape[0] > _MOST_FORTRAN_BYTES:
            return "is in Fortran order, and too large to turn. Save its ascontiguousarray()"
        return None


class NumpyTable(TypedTable):
    """A table in which each array is a column. An array of two dimensions has a vector a row."""

    _format_name = "NumPy"
    _has_lists = False
    positional = True
    _failures = (
        *TypedTable._failures,
        *(ValueError, EOFError, SyntaxError, RuntimeError, TypeError),
        *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
    )

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        with self._reading(), ExitStack() as stack:
            if source.head().startswith(npy.MAGIC_PREFIX):
                _, array = self._open(None, stack)
                columns = _split_array(array, header=layout.header is not False)
            else:
                members = stack.enter_context(zipfile.ZipFile(source.path)).namelist()
                columns = {
                    member.removesuffix(".npy"): self._open(member, stack)[1]
                    for member in members
                    if member.endswith(".npy")
                }
            lengths = {name: array.shape[0] for name, array in columns.items() if not array.problem}
            # An unusable array matters only if it is wanted, or if there is no other.
            for name in source.request.wanted_in(columns) if lengths else columns:
                if problem := columns[name].problem:
                    raise self.error(f"{quoted(name)} {problem}.")
            names = arrays_of_one_length(source, lengths)
            self._arrays = [columns[name] for name in names]
            self.rows = self._arrays[0].shape[0]
            types = (
                _as_arrow(np.zeros((0, *array.shape[1:]), array.dtype)[array.part]).type
                for array in self._arrays
            )
            self._describe(pa.schema(zip(names, types, strict=True)))

    def _open(self, member: str | None, stack: ExitStack) -> tuple[IO[bytes], _Column]:
        """Open an array at its first value, and check that its size agrees with its header."""
        file: IO[bytes]
        if member is None:
            file, size = stack.enter_context(self._source.open()), self._source.size
        else:
            archive = stack.enter_context(zipfile.ZipFile(self._source.path))
            file = stack.enter_context(archive.open(member))
            size = archive.getinfo(member).file_size
        version, _ = npy.read_magic(file)
        read_header = npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0
        shape, fortran_order, dtype = read_header(file)
        if version > 2 and dtype.names:  # The names are UTF-8, but were read as Latin-1.
            dtype.names = tuple(name.encode("latin-1").decode() for name in dtype.names)
        expected = file.tell() + math.prod(shape) * dtype.itemsize
        if expected != size and not dtype.hasobject:
            raise self.error(
                f"an array of the shape {shape} takes {expected:,} bytes, and it has "
                f"{size:,}. It is cut short or damaged, or several arrays were saved in a row."
            )
        return file, _Column(member, shape, fortran_order, dtype)

    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        arrays = [self._arrays[column] for column in columns]
        step = min(BATCH_ROWS, BATCH_BYTES // max(array.row_bytes for array in arrays))
        with ExitStack() as stack:
            readers = [_slices(self._open(array.member, stack)[0], array, step) for array in arrays]
            for batch in zip(*readers, strict=True):
                yield [
                    _as_arrow(rows[array.part]) for rows, array in zip(batch, arrays, strict=True)
                ]


def _split_array(array: _Column, header: bool) -> dict[str, _Column]:
    """The columns of a file that holds one array, by name."""
    if array.dtype.names:
        return {name: array._replace(part=name) for name in array.dtype.names}
    if header or len(array.shape) != 2 or array.dtype.kind == "f" or array.problem:
        return {UNNAMED: array}
    return {str(i + 1): array._replace(part=np.s_[:, i]) for i in range(array.shape[1])}


def _slices(file: IO[bytes], array: _Column, step: int) -> Iterator[Array]:
    """Read an array `step` rows at a time."""
    starts = range(0, array.shape[0], step)
    if array.fortran_order:
        values = np.frombuffer(file.read(), array.dtype).reshape(array.shape, order="F")
        return (values[start : start + step] for start in starts)
    blocks = (file.read(step * array.row_bytes) for _ in starts)
    return (np.frombuffer(block, array.dtype).reshape(-1, *array.shape[1:]) for block in blocks)


def _as_arrow(rows: Array) -> Any:
    values = pa.array(rows.astype(rows.dtype.newbyteorder("="), copy=False).ravel())
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    width = math.prod(rows.shape[1:])
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)
