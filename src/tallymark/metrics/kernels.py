"""The five public kernels, on codes and on a dense matrix of counts with the truth in rows."""

import numpy as np
from numpy.typing import NDArray

from tallymark._engine import inlined
from tallymark._engine.arrays import Array, Codes, Counts, Floats
from tallymark._engine.compiler import compiled
from tallymark._engine.dense import BLOCK, add_pairs, lanes_for
from tallymark.errors import InputError
from tallymark.metrics import formulas
from tallymark.metrics.cells import MOST_SQUARE_CLASSES

_add_pairs = add_pairs.tuned


@compiled
def confusion_matrix(
    truth_codes: Codes | NDArray[np.bool_],
    predicted_codes: Codes | NDArray[np.bool_],
    n_classes: int,
) -> NDArray[np.int64]:
    """Count each pair of true and predicted codes, with the truth in rows.

    Codes are integers from 0 to `n_classes - 1`. Any other code is a `ValueError`.

    Args:
        truth_codes: The true class of each row, as an array of integers or booleans.
        predicted_codes: The predicted class of each row, in the same form.
        n_classes: How many classes there are, up to 32,768.

    Returns:
        A square array of int64, with a row and a column for each class.

    >>> confusion_matrix(np.array([0, 1, 1]), np.array([0, 1, 0]), 2).tolist()
    [[1, 0], [1, 1]]
    """
    if len(truth_codes) != len(predicted_codes):
        raise InputError("truth_codes and predicted_codes differ in length.")
    if not 0 <= n_classes <= MOST_SQUARE_CLASSES:
        raise InputError("n_classes must be from 0 to 32,768. For more, use tallymark.confusion.")
    if not (_holds_integers(truth_codes) and _holds_integers(predicted_codes)):
        raise InputError("Codes must be integers. For other labels, use tallymark.confusion.")
    size = int(np.int64(n_classes))
    table = np.zeros(lanes_for(size * size, len(truth_codes)) * size * size, np.int64)
    window, scratch = (0, size, 0, size), np.empty(BLOCK, np.uint32)
    if _add_pairs(truth_codes, predicted_codes, None, window, table, scratch) < len(truth_codes):
        raise InputError(
            "A code is outside 0 to n_classes - 1. For labels, use tallymark.confusion."
        )
    return table[: size * size].reshape(size, size)


@inlined
def _holds_integers(codes: Array) -> bool:
    """Whether the dtype holds only whole numbers: such a dtype cannot keep a half."""
    probe = np.empty(1, codes.dtype)
    probe[0] = 0.5
    return bool(probe[0] != 0.5)


@compiled
def _check_counts(counts: Array) -> None:
    if counts.shape[0] != counts.shape[1]:
        raise InputError("counts must be a square matrix.")
    for count in counts.flat:
        if not 0 <= count < np.inf:
            raise InputError("counts must be finite and not negative.")


@compiled
def _outcomes(counts: Array) -> formulas.Outcomes:
    """All but the true negatives, which neither precision nor recall needs."""
    _check_counts(counts)
    sums = np.zeros((4, len(counts)))
    for row in range(len(counts)):
        for column in range(len(counts)):
            if row == column:
                sums[0, row] += counts[row, column]
            else:
                sums[1, column] += counts[row, column]
                sums[2, row] += counts[row, column]
    return formulas.Outcomes(sums[0], sums[1], sums[2], sums[3])


@compiled
def precision(counts: Counts) -> Floats:
    """Share of each class's predictions that were right: TP / (TP + FP).

    From 0 to 1; higher is better. NaN for a class that was never predicted.

    Args:
        counts: A square matrix of counts, with the truth in rows.

    Returns:
        An array with a value for each class.

    >>> precision(np.array([[3, 2], [1, 3]])).tolist()
    [0.75, 0.6]
    """
    tp, predictions = formulas.precision(_outcomes(counts))
    return tp / predictions


@compiled
def recall(counts: Counts) -> Floats:
    """Share of each class's true rows that were found: TP / (TP + FN).

    From 0 to 1; higher is better. NaN for a class with no true rows.

    Args:
        counts: A square matrix of counts, with the truth in rows.

    Returns:
        An array with a value for each class.

    >>> recall(np.array([[3, 2], [1, 3]])).tolist()
    [0.6, 0.75]
    """
    tp, support = formulas.recall(_outcomes(counts))
    return tp / support


@compiled
def normalize_rows(counts: Counts) -> Floats:
    """Each cell as a share of its row, so the diagonal is recall. NaN for an empty row.

    Args:
        counts: A square matrix of counts, with the truth in rows.

    Returns:
        A new array of floats, in which each row adds up to 1.

    >>> normalize_rows(np.array([[3, 2], [1, 3]])).tolist()
    [[0.6, 0.4], [0.25, 0.75]]
    """
    _check_counts(counts)
    shares = counts.astype(np.float64)
    for row in shares:
        row /= row.sum()
    return shares


@compiled
def normalize_columns(counts: Counts) -> Floats:
    """Each cell as a share of its column, so the diagonal is precision. NaN for an empty one.

    Args:
        counts: A square matrix of counts, with the truth in rows.

    Returns:
        A new array of floats, in which each column adds up to 1.

    >>> normalize_columns(np.array([[3, 2], [1, 3]])).tolist()
    [[0.75, 0.4], [0.25, 0.6]]
    """
    return normalize_rows(counts.T).T
