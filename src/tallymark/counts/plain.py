"""The short way for small arrays of integers, which have no missing values and no label order."""

import numpy as np

from tallymark.counts.matrix import ConfusionMatrix
from tallymark.inputs.containers import plain_integers
from tallymark.inputs.numbers import are_weights
from tallymark.inputs.values import Label
from tallymark.metrics.arrays import Array
from tallymark.metrics.cells import Cells
from tallymark.metrics.small import MOST_ROWS, Counted, count_few, count_scattered

_MOST_SORTED_ROWS = 1 << 10
_LIGHTEST = 5e-324


def count_small(
    truth: object, predicted: object, weights: object = None
) -> ConfusionMatrix[Label] | None:
    """The matrix of small plain integer arrays. None for other input, good or bad."""
    truth, predicted = plain_integers(truth), plain_integers(predicted)
    if truth is None or predicted is None or not 0 < len(truth) == len(predicted) <= MOST_ROWS:
        return None
    if truth.strides[0] != truth.itemsize or predicted.strides[0] != predicted.itemsize:
        truth, predicted = truth.copy(), predicted.copy()  # so that the loops are vectorised
    if weights is None:
        counted = (
            count_few(truth, predicted, None)
            or count_scattered(truth, predicted)
            or _count_far_apart(truth, predicted)
        )
    elif type(weights) is np.ndarray and weights.shape == truth.shape and weights.dtype == float:
        # A row that weighs nothing still names a class, which only the long way keeps track of.
        counted = count_few(truth, predicted, weights) if are_weights(weights, _LIGHTEST) else None
    else:
        return None
    if counted is None:
        return None
    values, rows, columns, counts = counted
    labels = values.tolist()
    if truth.dtype.kind == "b" == predicted.dtype.kind:
        labels = map(bool, labels)
    return ConfusionMatrix(tuple(labels), Cells(len(values), rows, columns, counts))


def _count_far_apart(truth: Array, predicted: Array) -> Counted:
    """For so few rows, sorting them takes less than setting up a hash table."""
    if len(truth) > _MOST_SORTED_ROWS:
        return None
    values = np.concatenate((truth, predicted), dtype=np.int64)
    values.sort()
    counted = count_scattered(values.searchsorted(truth), values.searchsorted(predicted))
    return counted and (values[counted[0]], *counted[1:])
