"""`confusion_by`: a matrix for each group, from one count."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tallymark.counts.by_group import ByGroup, groups_of
from tallymark.counts.confusion import read_columns
from tallymark.errors import InputError, quoted
from tallymark.evidence.count_table import PREDICTED, TRUTH
from tallymark.evidence.resolve import count_and_resolve
from tallymark.inputs.containers import (
    Column,
    check_indexes,
    check_shapes,
)
from tallymark.inputs.moments import read_groups
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Missing, Policy, Unlisted
from tallymark.inputs.tables import Table, column_names, column_of
from tallymark.inputs.values import Label, as_labels


def confusion_by(
    groups: Column | Table,
    truth: Column,
    predicted: Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    missing_group: Label | None = None,
    clusters: Column | None = None,
) -> ByGroup[Label]:
    """A confusion matrix for each group of rows, all with the same labels.

    Args:
        groups: One column, or several as a table or a list of columns, whose groups are then
            tuples. Dates, times and periods become text such as `"2026-01-31"`.
        truth: The true labels.
        predicted: The predicted labels.
        labels: The classes, in order, as for `confusion`.
        weights: How much each row counts.
        missing: What a missing value does, as for `confusion`.
        ignore: A void label, or several, whose rows are left out.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss.
        clusters: An id for each row that says which rows belong together.
        missing_group: The group of the rows that have none. Without it they are refused or, under
            `missing="drop"`, left out of the overall figures too.

    Returns:
        A mapping from each group to its matrix, with the overall matrix and the gaps.

    >>> groups = confusion_by(["a", None, "a"], [1, 1, 0], [1, 0, 0], missing_group="unknown")
    >>> dict(groups.metric("accuracy"))
    {'a': 1.0, 'unknown': 0.0}
    """
    policy = Policy.of(labels, missing, ignore, unlisted)
    if missing_group is not None:
        policy = policy._replace(missing_group=as_labels([missing_group], "missing_group")[0])
    labelled, row_weights, ids = read_columns(weights, clusters, truth=truth, predicted=predicted)
    OneHotRows.of(*labelled, void=policy.ignore).refuse()
    shape = labelled[0].shape

    named = _grouping_columns(groups, shape)
    check_indexes(truth=truth, **{f"groups[{name!r}]": column for name, column in named.items()})
    columns = dict(zip((TRUTH, PREDICTED), labelled, strict=True))
    for name, column in named.items():
        columns["group", name] = read = read_groups(column, f"The group column {quoted(name)}")
        check_shapes(**{"truth": shape, read.name: read.shape})
    resolved = count_and_resolve(columns, row_weights, policy, ids)
    return groups_of(resolved, PREDICTED)


def _grouping_columns(groups: Any, shape: tuple[int, ...]) -> dict[str, Column]:
    if (names := column_names(groups)) is not None:
        if not names:
            raise InputError("groups has no columns.")
        return {str(name): column_of(groups, name) for name in names}
    several = None
    if len(shape) == 1 and isinstance(groups, np.ndarray) and groups.ndim == 2:
        several = list(groups.T)
    elif len(shape) == 1 and isinstance(groups, list | tuple) and groups:
        if isinstance(groups[0], tuple) and len(groups) == shape[0]:
            several = list(np.array(groups, object).T)
        elif _is_column(groups[0]):
            several = list(groups)
    if several is None:
        return {"group": groups}
    return {f"group_{i + 1}": column for i, column in enumerate(several)}


def _is_column(item: object) -> bool:
    """A tensor of one number has a `__len__` too, which fails."""
    sized = hasattr(item, "__len__") and not isinstance(item, str | bytes)
    return sized and getattr(item, "shape", None) != ()
