"""Arrow columns of labels, read in place. Imported only once a user has handed us one."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from tallymark._engine.arrays import Array, Mask
from tallymark._engine.numbering import number_arrow
from tallymark.errors import InputError
from tallymark.inputs.arrays import read_array, with_missing
from tallymark.inputs.column import LabelColumn, Order, decoder
from tallymark.inputs.values import as_label, as_labels, bytes_as_text

_TEXT = pa.string(), pa.large_string(), pa.string_view()
_BYTES = pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(1)
_STRING_IDS = {kind.id for kind in (*_TEXT, *_BYTES)}


def read_arrow(column: Any, name: str) -> LabelColumn:
    """Give each row of an Arrow array or chunked array a key."""
    if column.type.id in _STRING_IDS or _is_uuid(column):
        return _read_text(column, name)
    column = joined(column)
    if pa.types.is_dictionary(column.type):
        return _read_dictionary(column, name)
    if pa.types.is_boolean(column.type):
        return read_array(_bitmap(column, 1), name, null_rows(column))
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return read_array(raw_numbers(column), name, null_rows(column))
    return read_array(np.fromiter(_python_values(column, name), object, len(column)), name)


def _is_uuid(column: Any) -> bool:
    return getattr(column.type, "extension_name", None) == "arrow.uuid"


def _python_values(array: Any, name: str) -> list[object]:
    try:
        return list(array.to_pylist())
    except (pa.ArrowException, ValueError, OverflowError, KeyError) as error:
        raise InputError(
            f"{name} holds {array.type} values that cannot be read as labels ({error}). "
            "Cast them to text, bytes or whole numbers."
        ) from None


def joined(column: Any) -> Any:
    """A column of any type as one array, of a wider type if its own cannot hold all the chunks.

    Dictionaries may come back with 32-bit codes, and text or lists with 64-bit offsets.
    """
    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks < 2:
        return column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)
    if pa.types.is_dictionary(column.type):
        return _joined_dictionaries(column.chunks)
    with suppress(pa.ArrowInvalid, pa.ArrowCapacityError, pa.ArrowNotImplementedError):
        return pa.concat_arrays(column.chunks)
    try:
        return pa.concat_arrays(column.cast(retyped(column.type, _large_type)).chunks)
    except pa.ArrowException as error:
        raise InputError(
            f"The chunks of a column of {column.type} cannot be joined ({error}). "
            "Cast it to a plainer type."
        ) from None


def retyped(kind: Any, new_leaf: Callable[[Any], Any]) -> Any:
    """Apply `new_leaf` to each plain type inside a nested one, and widen its lists and codes."""
    if pa.types.is_dictionary(kind):
        return pa.dictionary(pa.int32(), retyped(kind.value_type, new_leaf), kind.ordered)
    if pa.types.is_struct(kind):
        return pa.struct([field.with_type(retyped(field.type, new_leaf)) for field in kind])
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(retyped(kind.value_type, new_leaf), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return pa.large_list(retyped(kind.value_type, new_leaf))
    return new_leaf(kind)


def _large_type(leaf: Any) -> Any:
    """The type for the same values with 64-bit offsets, so that it holds any amount of them."""
    return {pa.string().id: pa.large_string(), pa.binary().id: pa.large_binary()}.get(leaf.id, leaf)


def _joined_dictionaries(chunks: list[Any]) -> Any:
    """Join chunks of dictionary type into one array with one dictionary."""
    if all(chunk.dictionary.equals(chunks[0].dictionary) for chunk in chunks):
        codes = pa.concat_arrays([chunk.indices for chunk in chunks])
        return _dictionary_array(codes, chunks[0].dictionary, chunks[0].type.ordered)
    # The fullest dictionary goes first. Its order stands if every other one agrees with it.
    fullest = max(chunks, key=lambda chunk: len(chunk.dictionary))
    ordered = fullest.type.ordered and all(
        _is_subsequence(chunk.dictionary, fullest.dictionary) for chunk in chunks
    )
    chunks = [fullest[:0], *chunks]
    values = joined(pa.chunked_array([chunk.dictionary for chunk in chunks]))
    positions = pa.py_buffer(np.arange(len(values), dtype=np.int32))
    places = pa.Array.from_buffers(pa.int32(), len(values), [None, positions])
    with suppress(pa.ArrowNotImplementedError):  # values that Arrow cannot hash stay repeated
        if not pa.types.is_dictionary(values.type):
            distinct = values.dictionary_encode()
            values, places = distinct.dictionary, distinct.indices
    parts = []
    start = 0
    for chunk in chunks:
        parts.append(places[start:].take(chunk.indices))
        start += len(chunk.dictionary)
    return _dictionary_array(pa.concat_arrays(parts), values, ordered)


def _dictionary_array(codes: Any, values: Any, ordered: bool) -> Any:
    return pa.DictionaryArray.from_arrays(codes, values, ordered=ordered, safe=False)


def _is_subsequence(values: Any, order: Any) -> bool:
    """Whether some values all occur among others, in the same order."""
    remaining = iter(order)
    return all(value in remaining for value in values if value.is_valid)


def raw_numbers(array: Any) -> Array:
    """A view of an array's numbers, with whatever lies in its null rows.

    Arrow's own `to_numpy` turns integers with nulls into floats, and loads pandas.
    """
    if pa.types.is_floating(array.type):
        kind = "f"
    else:
        kind = "u" if pa.types.is_unsigned_integer(array.type) else "i"
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    return np.frombuffer(
        array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize
    )


def _bitmap(array: Any, buffer: int) -> Mask:
    """Unpack a bitmap of an array: buffer 0 says which rows are valid, and 1 holds booleans."""
    first, skip = divmod(array.offset, 8)
    packed = np.frombuffer(array.buffers()[buffer] or b"", np.uint8)[first:]
    return np.unpackbits(packed, count=skip + len(array), bitorder="little")[skip:].view(bool)


def null_rows(array: Any) -> Mask | None:
    """Which rows are null, or None if none is."""
    return ~_bitmap(array, 0) if array.null_count else None


def true_rows(array: Any) -> Mask:
    """Which rows of a boolean array are true, and not null."""
    nulls = null_rows(array)
    return _bitmap(array, 1) if nulls is None else _bitmap(array, 1) & ~nulls


def _read_dictionary(array: Any, name: str) -> LabelColumn:
    keys = raw_numbers(array.indices)
    dictionary = array.dictionary
    if keys.dtype == np.uint64:
        keys = keys.view(np.int64)
    nulls = null_rows(array.indices)
    if nulls is not None:
        keys = with_missing(keys, nulls)

    def decode(keys: Array) -> list[object]:
        if 8 * len(keys) < len(dictionary):  # few are needed, so leave the rest unconverted
            return [_python_values(dictionary.slice(key, 1), name)[0] for key in keys.tolist()]
        return list(decoder(_python_values(dictionary, name))(keys))

    order = None
    if array.type.ordered:
        values = (
            as_label(value, f"{name}'s dictionary") for value in _python_values(dictionary, name)
        )
        labels = dict.fromkeys(value for value in values if value is not None)
        order = Order(as_labels(labels, f"{name}'s dictionary"), declared=True)
    return LabelColumn(name, keys, (len(array),), decode, order)


def _read_text(column: Any, name: str) -> LabelColumn:
    chunks = [chunk for chunk in getattr(column, "chunks", [column]) if len(chunk)]
    if _is_uuid(column):
        chunks = [chunk.storage for chunk in chunks]
    nulls = list(map(null_rows, chunks))
    keys, values = number_arrow(chunks, nulls)
    if column.null_count:
        pairs = zip(chunks, nulls, strict=True)
        gaps = [np.zeros(len(chunk), bool) if rows is None else rows for chunk, rows in pairs]
        keys = with_missing(keys, np.concatenate(gaps))
    return LabelColumn(name, keys, (len(column),), decoder(_bytes_as_labels(values, column)))


def _bytes_as_labels(values: list[bytes], column: Any) -> list[str]:
    """The labels that a column's distinct byte strings stand for."""
    if _is_uuid(column):
        from uuid import UUID

        return [str(UUID(bytes=value.ljust(16, b"\0"))) for value in values]
    if is_text(column):
        with suppress(UnicodeDecodeError):  # Arrow does not check what a file calls text
            return [value.decode() for value in values]
    return list(map(bytes_as_text, values))


def decoded(column: Any) -> Any:
    """An array with a dictionary's values in place of its codes."""
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def filtered(column: Any, kept: Mask) -> Any:
    """The rows that a mask keeps. Arrow would import pandas if it were given the NumPy mask."""
    bits = pa.py_buffer(np.packbits(kept, bitorder="little"))
    return column.filter(pa.Array.from_buffers(pa.bool_(), len(kept), [None, bits]))


def is_text(column: Any) -> bool:
    """Whether a column holds text."""
    return column.type in _TEXT


def period_frequency(field: Any) -> str | None:
    """For a field of pandas' periods, their frequency, whether or not pandas is loaded."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    if metadata.get(b"ARROW:extension:name") == b"pandas.period":
        return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"])
    return None


def periods_as_text(column: Any, frequency: str) -> Any:
    """Turn periods, which are stored as their number since 1970, into pandas' names for them."""
    numbers = getattr(column, "storage", column).dictionary_encode()
    names = [period_name(number, frequency) for number in numbers.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(numbers.indices)


_NUMPY_UNITS = {"Y": "Y", "A": "Y", "M": "M", "D": "D", "ms": "ms", "us": "us", "ns": "ns"}
_WEEKDAYS = "SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"


def period_name(number: int, frequency: str) -> str:
    """A period by its number since 1970 and its frequency, such as `M` or `W-SUN`."""
    unit, _, last_day = frequency.lstrip("0123456789").partition("-")
    if unit == "Q":
        return f"{1970 + number // 4}Q{number % 4 + 1}"
    if unit == "W":
        end = np.datetime64(7 * number - 4 + _WEEKDAYS.index(last_day), "D")
        return f"{end - np.timedelta64(6, 'D')}/{end}"
    if unit == "B":
        return str(np.busday_offset(np.datetime64("1970-01-01"), number))
    seconds = {"h": 3600, "H": 3600, "min": 60, "T": 60}.get(unit, 1)
    return str(np.datetime64(number * seconds, _NUMPY_UNITS.get(unit, "s")))  # type: ignore[call-overload]
