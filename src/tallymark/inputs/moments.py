"""Dates, times and periods as the names of groups and clusters."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np

from tallymark._engine.numbering import number_items
from tallymark.inputs.column import LabelColumn, decoder
from tallymark.inputs.containers import as_array_or_list, is_a, native, only_column, stacked
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import type_name

_MOMENTS = re.compile("date|timestamp|period")
_OF_OBJECTS = "object", "object_", "category"
_WRITTEN = re.compile(
    r"(?:(\d{4}-\d\d-\d\d)[ T]|(?=\d\d:\d\d:\d\d\.))"
    r"(\d\d:\d\d)(:\d\d)?(\.\d+)?(?:(Z)|([+-]\d\d):?(\d\d)?)?"
)


def read_groups(container: Any, name: str) -> LabelColumn:
    """`read_labels` for a column that may also hold dates, times or periods."""
    column = only_column(stacked(container), name)
    if is_a(column, "pyarrow", "Array", "ChunkedArray") and hasattr(column.type, "freq"):
        column = column.to_pandas()  # only pandas makes periods of that type
    listed = isinstance(column, list | tuple) or type_name(column) in _OF_OBJECTS
    values = column if listed else ()
    first = next((x for x in values if isinstance(x, str | Integral) or _is_moment(x)), None)
    if not (_MOMENTS.search(type_name(column)) or _is_moment(first)):
        return read_labels(column, name)
    array = (
        np.fromiter(column, object, len(column))
        if listed
        else np.asarray(as_array_or_list(column, name))
    )
    if array.dtype.kind == "M":
        keys, values = number_items(native(array))
        return LabelColumn(name, keys, array.shape, decoder([*map(as_group, values)]))
    return read_labels(np.frompyfunc(cache(as_group), 1, 1)(array), name)


def _is_moment(value: object) -> bool:
    return isinstance(value, date | np.datetime64) or is_a(value, "pandas", "Period")


def as_group(value: Any) -> Any:
    """A date, time or period as text, which sorts as they do. Midnight is the date alone."""
    if not _is_moment(value):
        return value
    if value != value:
        return None
    return one_spelling(value.isoformat() if isinstance(value, date) else str(value))


def one_spelling(text: str) -> str:
    """Any text, with an ISO 8601 time written one way, whatever its precision and its writer."""
    if ":" not in text or not (found := _WRITTEN.fullmatch(text.strip())):
        return text
    day, minute, second, fraction, utc, hours, minutes = found.groups("")
    zone = "+00:00" if utc else hours and f"{hours}:{minutes or '00'}"
    time = f"{minute}{second or ':00'}{fraction.rstrip('0').rstrip('.')}{zone}"
    return f"{day}T{time}".removesuffix("T00:00:00") if day else time


def in_utc(text: str) -> str:
    """`one_spelling`, in which a time with a zone is the same whatever that zone."""
    text = one_spelling(text)
    if (found := ":" in text and _WRITTEN.fullmatch(text)) and found[1] and found[6]:
        with suppress(ValueError, OverflowError):
            minute = datetime.fromisoformat(text).astimezone(UTC).isoformat()[:16]
            return f"{minute}{text[16:-6]}+00:00"
    return text


def as_text(value: object) -> str:
    """A value as a file would spell it."""
    return "" if value is None else one_spelling(str(value))
