"""Arrow columns of labels, read in place. Imported only once a user has handed us one."""

import ctypes
from typing import Any

import numpy as np
import pyarrow as pa

from tallymark.inputs.arrays import read_array, with_missing
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.hashing import number_strings
from tallymark.inputs.strings import OFFSETS_32, OFFSETS_64, VIEWS, Strings
from tallymark.inputs.values import as_labels
from tallymark.metrics.arrays import Array, Mask

_LAYOUTS = {
    pa.string().id: (OFFSETS_32, 4),
    pa.binary().id: (OFFSETS_32, 4),
    pa.large_string().id: (OFFSETS_64, 8),
    pa.large_binary().id: (OFFSETS_64, 8),
    pa.string_view().id: (VIEWS, 16),
    pa.binary_view().id: (VIEWS, 16),
}


def read_arrow(column: Any, name: str) -> LabelColumn:
    """Key an Arrow array or chunked array."""
    if column.type.id in _LAYOUTS:
        return _read_text(column, name)
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else _joined(column)
    if pa.types.is_dictionary(column.type):
        return _read_dictionary(column, name)
    if pa.types.is_boolean(column.type):
        return read_array(_bits(column, 1), name, null_rows(column))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return read_array(raw_numbers(column), name, null_rows(column))
    return read_array(np.fromiter(column.to_pylist(), object, len(column)), name)


def _joined(column: Any) -> Any:
    if pa.types.is_dictionary(column.type) and any(c.dictionary.null_count for c in column.chunks):
        # Arrow cannot unify dictionaries that hold nulls.
        return column.cast(column.type.value_type).combine_chunks().dictionary_encode()
    return column.combine_chunks()


def raw_numbers(array: Any) -> Array:
    """A view of an array's numbers, with whatever lies in its null rows.

    Arrow's own `to_numpy` turns integers with nulls into floats, and loads pandas.
    """
    kind = (
        "f" if pa.types.is_floating(array.type) else "iu"[pa.types.is_unsigned_integer(array.type)]
    )
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )


def _bits(array: Any, buffer: int) -> Mask:
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def null_rows(array: Any) -> Mask | None:
    """Which rows are null, or None if none is."""
    return ~_bits(array, 0) if array.null_count else None


def true_rows(array: Any) -> Mask:
    """Which rows of a boolean array are true, and not null."""
    nulls = null_rows(array)
    return _bits(array, 1) if nulls is None else _bits(array, 1) & ~nulls


def _read_dictionary(array: Any, name: str) -> LabelColumn:
    keys, dictionary = raw_numbers(array.indices), array.dictionary
    if keys.dtype == np.uint64:
        keys = keys.view(np.int64)
    if (nulls := null_rows(array.indices)) is not None:
        keys = with_missing(keys, nulls)

    def decode(keys: Array) -> list[object]:
        if 8 * len(keys) < len(dictionary):
            return [dictionary[key].as_py() for key in keys.tolist()]
        return list(decoder(dictionary.to_pylist())(keys))

    order = None
    if array.type.ordered:
        values = dict.fromkeys(value for value in dictionary.to_pylist() if value is not None)
        order = Order(as_labels(values, f"{name}'s dictionary"), declared=True)
    return LabelColumn(name, keys, (len(array),), decode, order)


def _read_text(column: Any, name: str) -> LabelColumn:
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    alive: list[Array] = []
    keys, addresses, lengths = number_strings([_strings(c, alive) for c in chunks])
    spans = zip(addresses.tolist(), lengths.tolist(), strict=True)
    values = [ctypes.string_at(*span).decode(errors="backslashreplace") for span in spans]
    if column.null_count:
        nulls = [null_rows(c) if c.null_count else np.zeros(len(c), bool) for c in chunks]
        keys = with_missing(keys, np.concatenate(nulls))  # type: ignore[arg-type]
    return LabelColumn(name, keys, (len(column),), decoder(values))


def _strings(chunk: Any, alive: list[Array]) -> Strings:
    """Where a chunk's strings lie. Arrays made on the way are kept `alive`."""
    layout, step = _LAYOUTS[chunk.type.id]
    _, index, *data = chunk.buffers()
    start = index.address + step * chunk.offset
    addresses = [buffer.address if buffer else 0 for buffer in data]
    if layout != VIEWS:
        return Strings(layout, len(chunk), start, addresses[0])
    if (nulls := null_rows(chunk)) is not None:  # the view of a null may point anywhere
        views = np.frombuffer(index, np.int64, 2 * len(chunk), step * chunk.offset).reshape(-1, 2)
        alive.append(views * ~nulls[:, None])
        start = alive[-1].ctypes.data
    alive.append(np.array([*addresses, 0], np.int64))
    return Strings(layout, len(chunk), start, alive[-1].ctypes.data)


def decoded(column: Any) -> Any:
    """An array with a dictionary's values in place of its codes."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def is_text(column: Any) -> bool:
    """Whether a column holds text."""
    return column.type in (pa.string(), pa.large_string(), pa.string_view())
