"""Any table to its columns, by name, and a column to the feature that a model reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.errors import InputError, UnknownKeyError, listed, quoted
from tallymark.inputs.containers import Column, as_array_or_list, check_shapes, is_a, stacked
from tallymark.inputs.numbers import read_numbers, refusal

FeatureType: TypeAlias = Literal["number", "text", "bytes", "vector"]
"""The form in which a model asks for a column, in its `feature_types`."""
_CATEGORICAL = "categorical"
DECLARE_IT = 'A model that reads "bytes" or a "vector" says so in its `feature_types`.'


class Table(Protocol):
    """A mapping of columns, a structured array, or a pandas, polars or Arrow table."""

    def __getitem__(self, name: Any, /) -> object: ...


def column_names(table: Any) -> list[Any] | None:
    """The names of a table's columns, or None if it is no table."""
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names) if table.dtype.names else None
    if is_a(table, "pyarrow", "Table", "RecordBatch"):
        return list(table.column_names)
    if is_a(table, "pandas", "DataFrame") or is_a(table, "polars", "DataFrame"):
        return list(table.columns)
    return None


def column_of(table: Any, name: Any) -> Column:
    """One column, in the table's own container."""
    names = column_names(table)
    if names is None:
        raise InputError(
            "A table is a mapping of columns, a structured array, or a pandas, polars or Arrow "
            f"table, not a {type(table).__name__}."
        )
    if name not in names:
        raise UnknownKeyError(
            f"There is no column {quoted(name)}. The columns are {listed(names, 30)}."
        )
    if names.count(name) > 1:
        raise InputError(f"The table has two columns named {quoted(name)}. Rename one.")
    column: Column = table[name]
    return column


def matches(header: Sequence[str], name: str) -> list[int]:
    """The positions of the columns that answer to a name."""
    exact = [i for i, column in enumerate(header) if column == name]
    return exact or [
        i for i, column in enumerate(header) if _normalized(column) == _normalized(name)
    ]


def _normalized(name: str) -> str:
    """A column's name without the differences of case and separators that do not matter."""
    name = name.removeprefix("# ")  # as NumPy starts a header
    return " ".join(name.replace("_", " ").replace("-", " ").split()).casefold()


class Feature(NamedTuple):
    """A column as a model reads it. With no type, it is numbers or text, as its values are.

    Attributes:
        guessed: Whether the type was guessed from a file's first rows, and not given by the model.
    """

    name: str
    type: FeatureType | None = None
    guessed: bool = False

    @property
    def key(self) -> str:
        """The key of its array, which allows two models to read one column in different ways."""
        plain = self.guessed or self.type in (None, "number")
        return self.name if plain else f"{self.name} ({self.type})"


def read_features(table: Table, features: Iterable[Feature | str]) -> dict[str, Array]:
    """Columns as read-only arrays, each under its feature's key."""
    wanted = [Feature(feature) if isinstance(feature, str) else feature for feature in features]
    arrays = {feature: as_feature(column_of(table, feature.name), feature) for feature in wanted}
    check_shapes(**{quoted(feature.name): array.shape[:1] for feature, array in arrays.items()})
    return {feature.key: array for feature, array in arrays.items()}


def as_feature(column: Any, feature: Feature) -> Array:
    """A column as an array. A missing number is NaN, and missing text or bytes are None."""
    name = quoted(feature.name)
    column = stacked(column)
    if is_a(column, "numpy.ma", "MaskedArray"):
        column = column.tolist() if np.ma.is_masked(column) else column.data
    # Through NumPy, a null would make integers floats, and a struct would lose its names.
    to_list = getattr(column, "to_pylist", None) or getattr(column, "to_list", None)
    if to_list and feature.type in ("text", "bytes"):
        items = to_list()
    else:
        items = as_array_or_list(column, name)
    if feature.type == "vector":
        return read_only(_as_vectors(items, name))
    if not isinstance(items, list):
        items = _flat(items, name)
    holds_objects = isinstance(items, list) or items.dtype == object
    must_guess = holds_objects and not feature.type
    if feature.type == "bytes":
        items = _as_bytes(items, name)
    elif feature.type == "text" or (must_guess and any(isinstance(item, str) for item in items)):
        items = np.fromiter((_as_text(item, name) for item in items), object, len(items))
    elif must_guess and any(isinstance(item, bytes | np.ndarray) for item in items[:9]):
        raise InputError(f"{name} holds neither numbers nor text. {DECLARE_IT}")
    elif holds_objects or (feature.type and np.asarray(items).dtype.kind not in "biuf"):
        items = read_numbers(items, name)
    items = _flat(np.asarray(items), name)
    dtype = getattr(column, "dtype", None)
    if not feature.type and is_a(dtype, "pandas", "CategoricalDtype"):
        items = _with_categories(items, dtype)
    return read_only(items)


def _with_categories(values: Array, kind: object) -> Array:
    """Note the values' pandas type in their dtype, where it survives taking some of the rows."""
    return values.astype(np.dtype(values.dtype.str, metadata={_CATEGORICAL: kind}))


def categories_of(feature: Array) -> object:
    """The pandas type of a feature that was a categorical, and otherwise None."""
    notes = feature.dtype.metadata
    return notes.get(_CATEGORICAL) if notes else None


def _flat(array: Array, name: str) -> Array:
    if array.ndim == 0 or array.size != len(array):
        raise InputError(
            f"{name} must have one value for each row, not the shape {array.shape}. {DECLARE_IT}"
        )
    return array.reshape(-1)


def read_only(array: Array) -> Array:
    """A view through which a model cannot change what the next one reads."""
    view = array.view()
    view.flags.writeable = False
    return view


def _is_missing(item: object) -> bool:
    if isinstance(item, float | np.floating | np.datetime64):
        return bool(item != item)
    return item is None or is_a(item, "pandas.api.typing", "NAType", "NaTType")


def _as_text(item: object, name: str) -> str | None:
    if isinstance(item, str):
        return str(item)
    if isinstance(item, bytes):
        try:
            return item.decode()
        except UnicodeDecodeError:
            raise InputError(f"{name} holds bytes that are no UTF-8 text. {DECLARE_IT}") from None
    if isinstance(item, list | dict | np.ndarray):
        raise InputError(f"{name} holds a {type(item).__name__} in each row, and not text.")
    if isinstance(item, float | np.floating):
        number = float(item)
        if number.is_integer() and abs(number) < 2**53:
            return str(int(item))  # one empty cell makes floats of a chunk's whole numbers
    return None if _is_missing(item) else str(item)


def _as_bytes(items: Array | list[Any], name: str) -> Array:
    if not isinstance(items, list) and items.dtype.kind == "S":
        raise InputError(f"{name} has NumPy's bytes type, which loses trailing zeros. Pass a list.")
    # Hugging Face keeps an image or a sound as its path and its bytes.
    cells = (item.get("bytes", item) if isinstance(item, Mapping) else item for item in items)
    values = np.fromiter(
        (None if _is_missing(item) else item for item in cells), object, len(items)
    )
    bad = np.array([not isinstance(item, bytes | None) for item in values], bool)
    if bad.any():
        problem = f"{name} is not bytes (such as {quoted(values[bad.argmax()])})"
        raise refusal(bad, problem, "Store the bytes themselves, as Parquet can.")
    return values


def _as_vectors(items: Array | list[Any], name: str) -> Array:
    if not isinstance(items, list) and items.dtype != object:
        if items.ndim < 2:
            raise InputError(f"{name} must have a vector of numbers for each row.")
        return items if items.dtype.kind in "biuf" else read_numbers(items, name)
    lengths = np.array([_vector_length(item) for item in items], np.intp)
    present = [item for item, length in zip(items, lengths, strict=True) if length > 0]
    return vectors_of(lengths, present, name)


def _vector_length(item: Any) -> int:
    """The length of a vector, -1 for a missing one, and 0 for anything else."""
    if _is_missing(item):
        return -1
    is_vector = isinstance(item, list | tuple) or getattr(item, "ndim", 0) > 0
    return len(item) if is_vector else 0


def vectors_of(lengths: Array, values: Any, name: str) -> Array:
    """A matrix with a vector in each row, and NaN in the rows that are missing.

    `lengths` has each row's length, or -1 if it is missing. `values` holds the other rows' numbers.
    """
    present = lengths >= 0
    width = int(lengths[present.argmax()]) if present.any() else 0
    bad = present & ((lengths != width) | (lengths == 0))
    if bad.any():
        problem = f"{name} is not a vector"
        if width:
            problem += f" of {width:,} numbers like the first"
        raise refusal(bad, problem, "Every row needs a list of numbers, all of one length.")
    if not width:
        return np.zeros((len(lengths), 0))
    numbers = read_numbers(values, name)
    if numbers.ndim == 1:
        numbers = numbers.reshape(-1, width)
    if present.all():
        return numbers
    vectors = np.full((len(lengths), *numbers.shape[1:]), np.nan, numbers.dtype)
    vectors[present] = numbers
    return vectors


def joined_feature(parts: Sequence[Array], name: str) -> Array:
    """Join one feature's parts. A part whose vectors are all missing takes the others' width."""
    shapes = {part.shape[1:] for part in parts}
    shape, *others = shapes - {(0,)} or shapes
    if others:
        raise InputError(f"The vectors of {quoted(name)} differ in length. They must all be alike.")
    parts = [
        part if part.shape[1:] == shape else np.full((len(part), *shape), np.nan) for part in parts
    ]
    if len(parts) == 1:
        return read_only(parts[0])
    joined = np.concatenate(parts)
    kinds = [*map(categories_of, parts)]
    if kinds[0] is not None:
        all_alike = kinds.count(kinds[0]) == len(kinds)
        joined = _with_categories(joined, kinds[0] if all_alike else "category")
    return read_only(joined)


def missing_rows(feature: Array) -> Mask:
    """Which rows of a feature have no value. A vector has none if it lacks any number."""
    missing: Mask = np.equal(feature, None) if feature.dtype == object else feature != feature  # type: ignore[call-overload]
    if feature.ndim > 1:
        missing = np.asarray(missing.any(tuple(range(1, feature.ndim))) | (not feature.shape[1]))
    return missing
