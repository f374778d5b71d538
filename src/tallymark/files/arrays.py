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
from tallymark.files.fields import TypedTable
from tallymark.files.layout import Layout
from tallymark.files.source import LONGEST_ROW, ByteSource
from tallymark.files.table import BATCH_BYTES, BATCH_ROWS, UNNAMED, Batch, of_one_length

_MOST_HELD = 1 << 31


class _Column(NamedTuple):
    """A `part` of an array, or all of it. `member` is its name in the archive, if it is in one."""

    member: str | None
    shape: tuple[int, ...]
    by_columns: bool
    dtype: np.dtype[Any]
    part: Any = ...

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    @property
    def problem(self) -> str | None:
        """Why it cannot be a column."""
        if self.dtype.hasobject:
            return "holds Python objects, which are never unpickled. Save it with astype(str)"
        if not self.shape or sum(size != 1 for size in self.shape[1:]) > 1 or not self.row_bytes:
            return f"has the shape {self.shape}, not a value or a vector a row. Save its ravel()"
        if self.dtype.kind not in "biufSUMmV" or self.dtype.char == "g":
            return f"holds {self.dtype} values. Save it as text, integers or float64"
        if self.row_bytes > LONGEST_ROW:
            return f"has rows past the limit of {LONGEST_ROW:,} bytes"
        if self.by_columns and self.row_bytes * self.shape[0] > _MOST_HELD:
            return "is in Fortran order, and too large to turn. Save its ascontiguousarray()"
        return None


class Arrays(TypedTable):
    """Each array is a column. One of two dimensions has a vector in each row."""

    _kind, _has_lists, positional = "NumPy", False, True
    _failures = (
        *TypedTable._failures,
        *(ValueError, EOFError, SyntaxError, RuntimeError, TypeError),
        *(zipfile.BadZipFile, zlib.error, tokenize.TokenError),
    )

    def __init__(self, source: ByteSource, layout: Layout) -> None:
        super().__init__(source, layout)
        with self._reading(), ExitStack() as stack:
            if source.head().startswith(npy.MAGIC_PREFIX):
                found = _parts(self._open(None, stack)[1], layout.header is not False)
            else:
                members = stack.enter_context(zipfile.ZipFile(source.path)).namelist()
                found = {x[:-4]: self._open(x, stack)[1] for x in members if x.endswith(".npy")}
            usable = {name: x for name, x in found.items() if not x.problem}
            for name in source.request.found(found) if usable else found:
                if problem := found[name].problem:
                    raise self.error(f"{quoted(name)} {problem}.")
            names = of_one_length(source, {x: c.shape[0] for x, c in usable.items()})
            self._arrays = [found[name] for name in names]
            self.rows = self._arrays[0].shape[0]
            empty = (np.zeros((0, *x.shape[1:]), x.dtype)[x.part] for x in self._arrays)
            self._describe(pa.schema(zip(names, (_as_arrow(x).type for x in empty), strict=True)))

    def _open(self, member: str | None, stack: ExitStack) -> tuple[IO[bytes], _Column]:
        """A file at the first of an array's values, of which it has as many as it says."""
        file: IO[bytes]
        if member is None:
            file, size = stack.enter_context(self._source.open()), self._source.size
        else:
            archive = stack.enter_context(zipfile.ZipFile(self._source.path))
            file = stack.enter_context(archive.open(member))
            size = archive.getinfo(member).file_size
        version, _ = npy.read_magic(file)
        header = (npy.read_array_header_1_0 if version == 1 else npy.read_array_header_2_0)(file)
        if version > 2 and header[2].names:  # they are UTF-8, and were read as Latin-1
            header[2].names = tuple(x.encode("latin-1").decode() for x in header[2].names)
        column = _Column(member, *header)
        expected = file.tell() + math.prod(column.shape) * column.dtype.itemsize
        if expected != size and not column.dtype.hasobject:
            raise self.error(
                f"an array of the shape {column.shape} takes {expected:,} bytes, and it has "
                f"{size:,}. It is cut short or damaged, or several arrays were saved in a row."
            )
        return file, column

    def _columns(self, columns: Sequence[int], piece: range | None) -> Iterator[Batch]:
        chosen = [self._arrays[column] for column in columns]
        step = min(BATCH_ROWS, BATCH_BYTES // max(x.row_bytes for x in chosen))
        with ExitStack() as stack:
            parts = [_slices(self._open(x.member, stack)[0], x, step) for x in chosen]
            for batch in zip(*parts, strict=True):
                yield [_as_arrow(rows[x.part]) for rows, x in zip(batch, chosen, strict=True)]


def _parts(array: _Column, header: bool) -> dict[str, _Column]:
    """The columns of a file of one array."""
    if array.dtype.names:
        return {name: array._replace(part=name) for name in array.dtype.names}
    if header or len(array.shape) != 2 or array.dtype.kind == "f" or array.problem:
        return {UNNAMED: array}
    return {str(i + 1): array._replace(part=np.s_[:, i]) for i in range(array.shape[1])}


def _slices(file: IO[bytes], array: _Column, step: int) -> Iterator[Array]:
    starts = range(0, array.shape[0], step)
    if array.by_columns:
        whole = np.frombuffer(file.read(), array.dtype).reshape(array.shape, order="F")
        return (whole[start : start + step] for start in starts)
    blocks = (file.read(step * array.row_bytes) for _ in starts)
    return (np.frombuffer(block, array.dtype).reshape(-1, *array.shape[1:]) for block in blocks)


def _as_arrow(rows: Array) -> Any:
    values = pa.array(rows.astype(rows.dtype.newbyteorder("="), copy=False).ravel())
    values = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    width = math.prod(rows.shape[1:])
    return values if width == 1 else pa.FixedSizeListArray.from_arrays(values, width)
