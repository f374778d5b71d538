"""Any container of labels to a `LabelColumn`, using the codes that it already has.

pandas, polars and Arrow are not imported before one of their columns is met.
"""

from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from tallymark.errors import InputError
from tallymark.inputs.arrays import read_array, read_objects
from tallymark.inputs.column import MISSING_KEY, LabelColumn, Order, decoder
from tallymark.inputs.containers import (
    Column,
    as_array_or_list,
    is_a,
    only_column,
    plain_integers,
    stacked,
)
from tallymark.inputs.values import as_labels


def read_labels(container: Column | LabelColumn, name: str) -> LabelColumn:
    """Give each label in any container a key. `name` is what error messages call it."""
    if type(container) is np.ndarray:
        return read_array(container, name)
    if isinstance(container, LabelColumn):
        return container
    integers = plain_integers(container)
    if integers is not None:
        return read_array(integers, name)
    column = stacked(container)
    if type(column) is not list:
        column = only_column(column, name)
        if is_a(column, "pandas", "Series", "Index"):
            column = column.array
        if is_a(column, "pandas.api.extensions", "ExtensionArray"):
            return _read_pandas(column, name)
        if is_a(column, "polars", "Series"):
            return _read_polars(column, name)
        if is_a(column, "pyarrow", "Array", "ChunkedArray"):
            return _read_pyarrow(column, name)
        if is_a(column, "numpy.ma", "MaskedArray"):
            return read_array(column.data, name, np.ma.getmaskarray(column))
    items = as_array_or_list(column, name)
    return _read_list(items, name) if isinstance(items, list) else read_array(items, name)


def _read_list(items: list[Any], name: str) -> LabelColumn:
    first = items[0] if items else None
    is_nested = isinstance(first, list | tuple) or hasattr(first, "__array__")
    if not is_nested or isinstance(first, np.generic):
        return read_objects(items, name, (len(items),))
    all_lists = isinstance(items[0], list) and {*map(type, items)} == {list}
    if all_lists and len({*map(len, items)}) == 1 and items[0] and np.isscalar(items[0][0]):
        return read_objects(list(chain.from_iterable(items)), name, (len(items), len(items[0])))
    try:  # deeper lists, or arrays and tensors that are not all alike
        nested = np.array([as_array_or_list(item, name) for item in items], dtype=object)
    except (InputError, ValueError):
        return read_objects(items, name, (len(items),))
    return read_array(nested, name)


def _read_pandas(array: Any, name: str) -> LabelColumn:
    if is_a(array, "pandas", "Categorical"):
        labels, is_sorted = _categories(array.categories, name)
        # pandas sorts the categories when nobody gives any, and that says nothing of their order.
        order = Order(labels, declared=bool(array.ordered) or not is_sorted)
        return LabelColumn(name, array.codes, array.shape, decoder(labels), order)
    if is_a(array, "pandas.arrays", "ArrowExtensionArray"):
        return _read_pyarrow(array.__arrow_array__(), name)
    if is_a(array, "pandas.arrays", "IntegerArray", "FloatingArray", "BooleanArray"):
        return read_array(array.to_numpy(array.dtype.numpy_dtype, na_value=0), name, array.isna())
    return read_array(np.asarray(array), name)


_last_categories: list[tuple[Any, tuple[Any, bool]]] = []


def _categories(index: Any, name: str) -> tuple[Any, bool]:
    """A categorical's labels, and whether they are sorted.

    The last few are remembered, since batch after batch comes with the same categories.
    """
    for cached_index, result in tuple(_last_categories):
        if cached_index is index:
            return result
    values = index.astype(str) if is_a(index, "pandas", "IntervalIndex") else index
    result = as_labels(values, f"{name}'s categories"), bool(values.is_monotonic_increasing)
    _last_categories[:] = [(index, result), *_last_categories[:3]]
    return result


def _read_polars(series: Any, name: str) -> LabelColumn:
    import polars as pl

    shape = (len(series),)
    if series.dtype == pl.String and find_spec("pyarrow"):
        return _read_pyarrow(series.to_arrow(compat_level=pl.CompatLevel.newest()), name)
    if series.dtype == pl.String:
        series = series.cast(pl.Categorical)
    if series.dtype not in (pl.Enum, pl.Categorical):
        if series.dtype.is_integer() and "128" in str(series.dtype):  # which NumPy lacks
            return read_objects(series.to_list(), name, shape)
        if series.has_nulls() and (series.dtype.is_integer() or series.dtype == pl.Boolean):
            filled = series.fill_null(strategy="zero")  # else NumPy would get rounded floats
            return read_array(filled.to_numpy(), name, series.is_null().to_numpy())
        return read_array(series.to_numpy(), name)
    codes = series.to_physical()
    keys = (codes.cast(pl.Int32).fill_null(MISSING_KEY) if codes.has_nulls() else codes).to_numpy()
    if series.dtype == pl.Enum:
        labels = tuple(series.dtype.categories.to_list())
        return LabelColumn(name, keys, shape, decoder(labels), Order(labels, declared=True))

    used = series.unique().drop_nulls()  # its categories are shared with every other column
    values = dict(zip(used.to_physical().to_list(), used.to_list(), strict=True))
    return LabelColumn(name, keys, shape, lambda chosen: [values[key] for key in chosen.tolist()])


def _read_pyarrow(column: Any, name: str) -> LabelColumn:
    from tallymark.inputs.arrow import read_arrow

    return read_arrow(column, name)
