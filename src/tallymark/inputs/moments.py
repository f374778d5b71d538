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

_MOMENT_TYPES = re.compile("date|timestamp|period")
_OBJECT_TYPES = "object", "object_", "category"
_ISO_TIME = re.compile(
    r"(?:(?P<day>\d{4}-\d\d-\d\d)[ T]|(?=\d\d:\d\d:\d\d\.))"
    r"(?P<minute>\d\d:\d\d)(?P<second>:\d\d)?(?P<fraction>\.\d+)?"
    r"(?:(?P<utc>Z)|(?P<zone_hours>[+-]\d\d):?(?P<zone_minutes>\d\d)?)?"
)


def read_groups(container: Any, name: str) -> LabelColumn:
    """`read_labels` for a column that may also hold dates, times or periods."""
    column = only_column(stacked(container), name)
    if is_a(column, "pyarrow", "Array", "ChunkedArray") and hasattr(column.type, "freq"):
        column = column.to_pandas()  # only pandas makes periods of that type
    holds_objects = isinstance(column, list | tuple) or type_name(column) in _OBJECT_TYPES
    first = None
    if holds_objects:  # the first value that is a label or a moment says what the column holds
        candidates = (
            item for item in column if isinstance(item, str | Integral) or _is_moment(item)
        )
        first = next(candidates, None)
    if not (_MOMENT_TYPES.search(type_name(column)) or _is_moment(first)):
        return read_labels(column, name)
    if holds_objects:
        array = np.fromiter(column, object, len(column))
    else:
        array = np.asarray(as_array_or_list(column, name))
    if array.dtype.kind == "M":
        keys, values = number_items(native(array))
        return LabelColumn(name, keys, array.shape, decoder([*map(as_group, values)]))
    return read_labels(np.frompyfunc(cache(as_group), 1, 1)(array), name)


def _is_moment(value: object) -> bool:
    return isinstance(value, date | np.datetime64) or is_a(value, "pandas", "Period")


def as_group(value: Any) -> Any:
    """A date, time or period as text that sorts in time order. Midnight is the date alone."""
    if not _is_moment(value):
        return value
    if value != value:
        return None
    return normalize_iso_time(value.isoformat() if isinstance(value, date) else str(value))


def normalize_iso_time(text: str) -> str:
    """Spell an ISO 8601 time one way, whatever wrote it. Any other text is left as it is."""
    match = _ISO_TIME.fullmatch(text.strip()) if ":" in text else None
    if match is None:
        return text
    day, minute, second, fraction, utc, zone_hours, zone_minutes = match.groups("")
    zone = ""
    if utc:
        zone = "+00:00"
    elif zone_hours:
        zone = f"{zone_hours}:{zone_minutes or '00'}"
    time = f"{minute}{second or ':00'}{fraction.rstrip('0').rstrip('.')}{zone}"
    return f"{day}T{time}".removesuffix("T00:00:00") if day else time


def in_utc(text: str) -> str:
    """Like `normalize_iso_time`, but a time with a zone is also converted to UTC."""
    text = normalize_iso_time(text)
    match = _ISO_TIME.fullmatch(text) if ":" in text else None
    if match and match["day"] and match["zone_hours"]:
        with suppress(ValueError, OverflowError):
            minute = datetime.fromisoformat(text).astimezone(UTC).isoformat()[:16]
            return f"{minute}{text[16:-6]}+00:00"
    return text


def as_text(value: object) -> str:
    """A value as a file would spell it."""
    return "" if value is None else normalize_iso_time(str(value))
