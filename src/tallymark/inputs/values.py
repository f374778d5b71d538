"""What a label is, and which of users' values are labels, missing, or neither."""

import enum
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np
from typing_extensions import TypeVar

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, listed, quoted

Label: TypeAlias = str | int | bool
"""The value that names a class."""
L = TypeVar("L", bound=Label, default=Label)
H = TypeVar("H", bound=Label | None)
L_co = TypeVar("L_co", bound=Label, default=Label, covariant=True)
_ESCAPE = re.compile(r"\\x[89a-f][0-9a-f]")


def as_label(value: object, name: str) -> Label | None:
    """A user's value as a plain Python label, or None if it marks a missing one."""
    if type(value) in (str, int, bool) or value is None:
        return value  # type: ignore[return-value]
    if isinstance(value, enum.Enum):
        return as_label(value.value if isinstance(value.value, str | int) else value.name, name)
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int(value)
    if isinstance(value, bytes | bytearray):
        return bytes_as_text(value)
    if isinstance(value, float | np.floating | Decimal):
        return _whole_number(value, name)
    if isinstance(value, getattr(sys.modules.get("uuid"), "UUID", ())):
        return str(value)
    if _is_missing_marker(value):
        return None
    if getattr(value, "shape", None) in ((), (1,)) and np.asarray(value).dtype.kind in "biufUS":
        return as_label(np.asarray(value).item(), name)
    raise InputError(
        f"{name} holds {quoted(value)}, a {type(value).__name__}. "
        "Labels must be text, whole numbers, booleans, bytes, UUIDs or enum members."
    )


def bytes_as_text(value: bytes | bytearray) -> str:
    """Bytes as UTF-8, with escapes for what is not. Different bytes give different text."""
    text = value.decode(errors="backslashreplace")
    if "\\" in text and _ESCAPE.search(text):  # then a real backslash must not pass for an escape
        return value.replace(b"\\", b"\\\\").decode(errors="backslashreplace")
    return text


def _whole_number(value: "float | np.floating | Decimal", name: str) -> int | None:
    if value != value:
        return None
    if abs(value) == np.inf or value != int(value):
        raise InputError(
            f"{name} holds {value}: these look like scores, not labels. "
            "Apply a threshold or argmax first, or use tallymark.curves. If they are classes, such "
            f"as grades, name them by text, as '{value}', in the data and in any labels."
        )
    return int(value)


def _is_missing_marker(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    if pandas is not None and (value is pandas.NA or value is pandas.NaT):
        return True
    return "numpy.ma" in sys.modules and value is np.ma.masked


def codes_by_label(labels: Iterable[H]) -> dict[H, int]:
    """The position of each label."""
    return dict(zip(labels, count(), strict=False))


def as_labels(values: Iterable[object], name: str = "labels") -> tuple[Label, ...]:
    """A user's list of classes: all present, all different, and all text or all numbers."""
    if type(values) in (tuple, list):
        given: tuple[Any, ...] = tuple(values)
        if set(map(type, given)) in ({str}, {int}) and len(set(given)) == len(given):
            return given  # the usual case, with nothing to convert
    elif isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of labels, not {quoted(values)}.")
    labels: dict[Label, None] = {}
    for value in values.tolist() if hasattr(values, "tolist") else values:
        label = as_label(value, name)
        if label is None:
            raise InputError(f"{name} lists {quoted(value)}, which is never a class. Remove it.")
        if label in labels:
            raise InputError(f"{name} lists {quoted(label)} twice. List each class once.")
        labels[label] = None
    return of_one_kind(labels)


def of_one_kind(labels: Collection[Label]) -> tuple[Label, ...]:
    """The labels, with booleans as numbers if both occur. Text beside numbers is refused."""
    kinds = set(map(type, labels))
    if len(kinds) < 2:
        return tuple(labels)
    if str not in kinds:
        return tuple(map(int, labels))
    text = [label for label in labels if isinstance(label, str)]
    numbers = [label for label in labels if not isinstance(label, str)]
    raise InputError(
        f"The labels mix text ({listed(text, 5)}) with numbers ({listed(numbers, 5)}), "
        "which never match. Convert them to one kind."
    )


def numbered(parts: Sequence[Sequence[Any]]) -> tuple[Array, list[Any]]:
    """A code for each value of some lists, and the distinct values in order of appearance.

    Whether True and 1 are one class is decided later, so here they get different codes.
    """
    values: Iterable[Any] = chain(*parts)
    has_booleans = bool in map(type, chain(*parts))
    if has_booleans:  # wrapped in a tuple, True no longer equals 1
        values = ((value,) if type(value) is bool else value for value in values)
    # One look at each value gives the place where it first appeared.
    first_places: dict[Any, int] = {}
    total = sum(map(len, parts))
    places = np.fromiter(map(first_places.setdefault, values, range(total)), np.int32, total)
    codes = (np.cumsum(places == np.arange(total), dtype=np.int32) - 1)[places]
    if has_booleans:
        return codes, [value[0] if type(value) is tuple else value for value in first_places]
    return codes, list(first_places)
