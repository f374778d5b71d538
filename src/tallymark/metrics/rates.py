"""Compiled rates and normalisation of a dense matrix of counts, with the truth in rows."""

import numpy as np

from tallymark._jit import kernel
from tallymark.errors import InputError
from tallymark.metrics import formulas
from tallymark.metrics.arrays import Array, Counts, Floats
from tallymark.metrics.cells import add_cell, add_true_negatives


@kernel
def _check(counts: Array) -> None:
    if counts.shape[0] != counts.shape[1]:
        raise InputError("counts must be a square matrix.")
    for count in counts.flat:
        if not 0 <= count < np.inf:
            raise InputError("counts must be finite and not negative.")


@kernel
def _outcomes(counts: Array) -> formulas.Outcomes:
    _check(counts)
    sums = np.zeros((4, len(counts)))
    for row in range(len(counts)):
        for column in range(len(counts)):
            add_cell(sums, row, column, counts[row, column])
    add_true_negatives(sums)
    return formulas.Outcomes(sums[0], sums[1], sums[2], sums[3])


@kernel
def precision(counts: Counts) -> Floats:
    """Share of each class's predictions that were right: TP / (TP + FP).

    From 0 to 1; higher is better. NaN for a class that was never predicted.
    """
    right, predicted = formulas.precision(_outcomes(counts))
    return right / predicted


@kernel
def recall(counts: Counts) -> Floats:
    """Share of each class's true rows that were found: TP / (TP + FN).

    From 0 to 1; higher is better. NaN for a class with no true rows.
    """
    found, true = formulas.recall(_outcomes(counts))
    return found / true


@kernel
def normalize_rows(counts: Counts) -> Floats:
    """Each cell as a share of its row, so the diagonal is recall. NaN for an empty row."""
    _check(counts)
    shares = counts.astype(np.float64)
    for row in shares:
        row /= row.sum()
    return shares


@kernel
def normalize_columns(counts: Counts) -> Floats:
    """Each cell as a share of its column, so the diagonal is precision. NaN for an empty one."""
    return normalize_rows(counts.T).T
