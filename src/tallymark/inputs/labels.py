"""Any container of labels to a `LabelColumn`, using the codes that it already has."""

from typing import Any

import numpy as np

from tallymark.errors import InputError
from tallymark.inputs.arrays import read_array
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import (
    Column,
    as_array_or_list,
    is_a,
    only_column,
    plain_integers,
)
from tallymark.inputs.frames import (
    read_pandas,
    read_polars,
    read_pyarrow,
)
from tallymark.inputs.objects import read_objects


def read_labels(container: Column | LabelColumn, name: str) -> LabelColumn:
    """Key the labels of any container. `name` is what error messages call it."""
    if type(container) is np.ndarray:
        return read_array(container, name)
    if isinstance(container, LabelColumn):
        return container
    if (integers := plain_integers(container)) is not None:
        return read_array(integers, name)
    column: Any = container if type(container) is list else only_column(container, name)
    if type(container) is not list:
        if is_a(column, "pandas", "Series", "Index"):
            column = column.array
        if is_a(column, "pandas.api.extensions", "ExtensionArray"):
            return read_pandas(column, name)
        if is_a(column, "polars", "Series"):
            return read_polars(column, name)
        if is_a(column, "pyarrow", "Array", "ChunkedArray"):
            return read_pyarrow(column, name)
        if is_a(column, "numpy.ma", "MaskedArray"):
            return read_array(column.data, name, np.ma.getmaskarray(column))
    items = as_array_or_list(column, name)
    return _read_list(items, name) if isinstance(items, list) else read_array(items, name)


def _read_list(items: list[Any], name: str) -> LabelColumn:
    if not items or not (isinstance(items[0], list | tuple) or hasattr(items[0], "__array__")):
        return read_objects(items, name, (len(items),))
    if isinstance(items[0], np.generic):
        return read_objects(items, name, (len(items),))
    try:  # the rows of a mask, or tensors of one number each
        nested = np.array([as_array_or_list(item, name) for item in items], dtype=object)
    except (InputError, ValueError):
        return read_objects(items, name, (len(items),))
    return read_array(nested, name)
