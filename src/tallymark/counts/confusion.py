"""`confusion`: count predictions against the truth."""

from collections.abc import Iterable, Sequence
from typing import Any, Never, overload

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array
from tallymark._engine.counting import FEW_ROWS, count_few
from tallymark.counts.matrix import ConfusionMatrix, matrix_of
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.evidence.count_table import PREDICTED, TRUTH
from tallymark.evidence.resolve import count_and_resolve
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import (
    Column,
    check_indexes,
    check_shapes,
    is_elementwise,
    plain_integers,
)
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_weights
from tallymark.inputs.one_hot import OneHotRows, may_be_one_hot
from tallymark.inputs.policy import DEFAULTS, Ignore, Missing, Policy, Unlisted
from tallymark.inputs.values import L, Label
from tallymark.metrics.cells import Cells


# Only an array of unknown dtype fits the first form. Otherwise it would pass for integers.
@overload
def confusion(
    truth: NDArray[Never],
    predicted: NDArray[Never],
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    clusters: Column | None = None,
) -> ConfusionMatrix[Any]: ...
@overload
def confusion(
    truth: NDArray[np.integer[Any]],
    predicted: NDArray[np.integer[Any]],
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    clusters: Column | None = None,
) -> ConfusionMatrix[int]: ...
@overload
def confusion(
    truth: Sequence[L],
    predicted: Sequence[L | None],
    labels: Iterable[L] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    clusters: Column | None = None,
) -> ConfusionMatrix[L]: ...
@overload
def confusion(
    truth: Column,
    predicted: Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    clusters: Column | None = None,
) -> ConfusionMatrix[Label]: ...
def confusion(
    truth: Column,
    predicted: Column,
    labels: Iterable[object] | None = None,
    weights: Column | None = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    unlisted: Unlisted = "raise",
    clusters: Column | None = None,
) -> ConfusionMatrix[Label]:
    """Count how often each true label was given each predicted label.

    Args:
        truth: The true labels: a list, an array of any shape, a pandas, polars or Arrow column,
            or a CPU tensor.
        predicted: The predicted labels, in the same shape. Arrays of several dimensions count
            element by element, and one-hot rows on both sides are an error.
        labels: The classes, in order. Any other value is an error. By default, a categorical's
            own order, or else the sorted values.
        weights: How much each row counts. Intervals read them as sampling weights.
        missing: What None, NaN or a null does. `"raise"` refuses it, `"drop"` leaves its row out,
            and `"wrong"` counts a missing prediction as a miss of its true class.
        ignore: A void label, or several. Rows whose truth is void are left out, and a void
            prediction in another row is a miss.
        unlisted: With `"wrong"`, a prediction outside `labels` is a miss of its true class, as a
            missing one can be. A true label outside them is still an error. Without `labels`, the
            classes are then the true labels.
        clusters: An id for each row, or for each mask or sequence, that says which rows belong
            together. It changes no count. Intervals then take the clusters as the units.

    Returns:
        The matrix, off which every metric is read.

    >>> confusion([0, 1, 1], [0, 1, 0], clusters=["ann", "ann", "bo"]).clusters
    '2 clusters'
    """
    policy = Policy.of(labels, missing, ignore, unlisted)
    if clusters is None:
        matrix = count_small(truth, predicted, weights, policy)
        if matrix is not None:
            return matrix
    columns, row_weights, ids = read_columns(weights, clusters, truth=truth, predicted=predicted)
    OneHotRows.of(*columns, void=policy.ignore).refuse()
    return count_columns(columns[0], columns[1], row_weights, policy, ids)


def read_columns(
    weights: Column | None, clusters: Column | None, /, **containers: Column | LabelColumn
) -> tuple[list[LabelColumn], Array | None, Clusters | None]:
    """Read columns of labels with their weights and ids, and check that all their rows pair up."""
    check_indexes(**containers, weights=weights, clusters=clusters)
    columns = [read_labels(container, name) for name, container in containers.items()]
    check_shapes(**{column.name: column.shape for column in columns})
    shape = columns[0].shape
    return columns, read_weights(weights, shape), read_clusters(clusters, shape)


def count_columns(
    truth: LabelColumn,
    predicted: LabelColumn,
    weights: Array | None,
    policy: Policy,
    clusters: Clusters | None = None,
) -> ConfusionMatrix[Label]:
    """The matrix of two columns that have been read."""
    columns = {TRUTH: truth, PREDICTED: predicted}
    resolved = count_and_resolve(columns, weights, policy, clusters)
    return matrix_of(resolved.coded(PREDICTED))


def count_small(
    truth: object, predicted: object, weights: object, policy: Policy
) -> ConfusionMatrix[Label] | None:
    """A fast path for small arrays of integers, which have no missing values and no label order.

    It returns None for any job that it cannot do or would refuse, and the general path takes over.
    """
    if weights is not None:
        return None
    truth = plain_integers(truth)
    if truth is None:
        return None
    predicted = plain_integers(predicted)
    if predicted is None or truth.shape != predicted.shape:
        return None
    if truth.size > FEW_ROWS or (policy.unlisted == "wrong" and policy.order is None):
        return None

    original = truth
    elementwise = False
    if truth.ndim > 1:
        elementwise = is_elementwise(truth.shape)
        truth, predicted = truth.ravel(), predicted.ravel()
    boolean = truth.dtype.kind == predicted.dtype.kind == "b"
    for void in policy.ignore:
        if isinstance(void, str) or truth.dtype.kind == "b":
            return None
        kept = truth != void
        truth, predicted = truth[kept], predicted[kept]
    if not len(truth) or (original.ndim > 1 and truth.max() <= 1 and may_be_one_hot(original)):
        return None

    values, true_codes, predicted_codes, counts = count_few(truth, predicted)
    labels = tuple(map(bool, values) if boolean else values)
    cells = Cells(len(labels), true_codes, predicted_codes, counts)
    ignored = original.size - len(truth)
    if policy is DEFAULTS or (policy.order is None and policy.ignore.isdisjoint(labels)):
        return ConfusionMatrix(labels, cells, False, 0, ignored, elementwise)
    if policy.order is None or policy.order.labels != labels:
        return None
    return ConfusionMatrix(policy.order.labels, cells, True, 0, ignored, elementwise)
