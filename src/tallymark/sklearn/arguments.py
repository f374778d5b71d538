"""Arguments read as scikit-learn reads them, and its warning."""

import sys
import warnings
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, quoted
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, as_array_or_list, is_a, is_elementwise, stacked
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_numbers, read_weights
from tallymark.inputs.values import Label, as_label, of_one_kind


class UndefinedMetricWarning(UserWarning):
    """A metric had no value, or a doubtful one, and scikit-learn's stand-in was returned.

    Where scikit-learn gives its own `UndefinedMetricWarning`, filters on either class catch ours.
    """


@cache
def _joint_warning_class(theirs: type[Warning]) -> type[Warning]:
    """A subclass of our warning and of theirs, so a filter on either works. It pickles as ours."""
    members = {
        "__module__": __name__,
        "__reduce__": lambda warning: (UndefinedMetricWarning, warning.args),
    }
    return type(UndefinedMetricWarning.__name__, (UndefinedMetricWarning, theirs), members)


def warn(message: str, *, undefined: bool = True) -> None:
    """Warn from the user's own line.

    `undefined` says whether scikit-learn would give its `UndefinedMetricWarning` in this case.
    """
    # Nobody can have a filter on scikit-learn's class before its module is loaded.
    theirs = getattr(sys.modules.get("sklearn.exceptions"), "UndefinedMetricWarning", None)
    category = _joint_warning_class(theirs) if theirs and undefined else UndefinedMetricWarning
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, category, stacklevel=level)


def check_flags(**flags: object) -> None:
    """Refuse a switch that is neither True nor False."""
    for name, flag in flags.items():
        if not isinstance(flag, bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {quoted(flag)}.")


def is_sparse(container: object) -> bool:
    return is_a(container, "scipy.sparse", "spmatrix", "sparray")


def read_target(container: Any, name: str) -> Any:
    """A column of labels or, for several columns, a dense or sparse matrix of indicators."""
    if not (
        isinstance(container, Sequence)
        or hasattr(container, "shape")
        or hasattr(container, "__array__")
    ):
        raise InputError(f"{name} must be an array or a list, not {quoted(container)}.")
    container = stacked(container)
    if is_a(container, "polars", "Series") and container.dtype.is_nested():
        container = container.to_numpy()  # rows of an Array type have two dimensions only now
    nested = isinstance(container, Sequence) and container and np.ndim(container[0])
    if nested or len(getattr(container, "shape", ())) > 1:
        matrix = container if is_sparse(container) else _as_matrix(container, name)
        if matrix.ndim == 2 and matrix.shape[0] and matrix.shape[1] > 1:
            return matrix
        if matrix.ndim > 2 or is_sparse(matrix):
            raise InputError(f"{name} has shape {matrix.shape}: pass labels, or 2-D indicators.")
    column = read_labels(container, name)
    if is_elementwise(column.shape):
        raise InputError(f"{name} has shape {column.shape}: pass labels, or 2-D indicators.")
    if not len(column.keys):
        raise InputError(f"{name} has no rows.")
    dtype = getattr(container, "dtype", None)
    is_object = isinstance(dtype, np.dtype) and dtype.kind == "O"
    if is_object and not isinstance(column.labels_of(column.keys[:1])[0], str):
        raise InputError(f"{name} has dtype object but holds no text. Convert it: .astype(int).")
    return column if column.order is None else column._replace(order=None)


def _as_matrix(container: Any, name: str) -> Array:
    if is_a(container, "numpy.ma", "MaskedArray"):
        return read_numbers(container, name)  # with NaN for a gap, which is then refused
    try:
        matrix = np.asarray(as_array_or_list(container, name))
    except ValueError:
        raise InputError(f"The rows of {name} differ in length. Pass 2-D indicators.") from None
    # A frame of nullable or mixed types gives objects.
    if matrix.dtype == object and is_a(container, "pandas", "DataFrame") and matrix.shape[1] > 1:
        return read_numbers(matrix, name)
    return matrix


def read_column(container: Column, name: str) -> LabelColumn:
    """Read a target that must have one label a row, and refuse indicators."""
    target = read_target(container, name)
    if not isinstance(target, LabelColumn):
        raise InputError(f"This metric takes one label for each row, but {name} is multilabel.")
    return target


def read_sample_weight(sample_weight: Column | None, rows: int) -> Array | None:
    """Row weights, of which some must be above zero."""
    if sample_weight is None:
        return None
    given = read_numbers(sample_weight, "sample_weight", apart=False)
    weights = read_weights(given, (rows,), "sample_weight")
    # Looking at the first weight nearly always saves a pass over the others.
    if weights is None or given.ndim != 1 or not (weights[0] or weights.any()):
        raise InputError("sample_weight must be flat, and some weight must be above zero.")
    return weights


def total_weight(weights: Array | None, rows: int) -> float:
    return float(rows if weights is None else weights.sum(dtype=np.float64))


def has_integer_weights(sample_weight: Any) -> bool:
    """Whether counts under these weights come back as integers."""
    return sample_weight is None or np.asarray(sample_weight).dtype.kind in "biu"


def read_label_list(labels: Iterable[object], present: Sequence[Label]) -> list[Label]:
    """`labels=`, which may repeat a label or name an absent one, but not change their kind."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise InputError(f"labels must be a list, not {quoted(labels)}.")
    given = [as_label(label, "labels") for label in labels]
    listed = [label for label in given if label is not None]
    if not listed or len(listed) < len(given):
        raise InputError("labels must list at least one label, and no missing value.")
    of_one_kind([*listed, *present[:1]])
    return listed
