"""A metric in rational arithmetic, for a comparison that rounding must not decide."""

from fractions import Fraction

import numpy as np

from tallymark.catalogue import Metric, ScoreMetric, find_metric
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.inputs.values import Label
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells


def exact_value(
    matrix: ConfusionMatrix[Label], metric: str | Metric | ScoreMetric
) -> Fraction | None:
    """Any metric of the catalogue as a fraction. It is slow, so ask only where floats are in doubt.

    An MCC that is irrational has 60 digits, and equal ones give the same fraction. The result is
    None if the metric is undefined or has no exact form, or if some count is not a whole number.

    >>> exact_value(ConfusionMatrix.from_counts([[7, 3], [3, 7]]), "macro_f1")
    Fraction(7, 10)
    """
    metric = find_metric(metric)
    if isinstance(metric, ScoreMetric):
        return None
    form = metric._form(matrix)
    counts = matrix.cells.counts
    if (counts % 1).any():
        return None
    cells = matrix.cells._replace(counts=np.array([*map(int, counts.tolist())], object))
    value = form.exactly(cells, _exact_outcomes(cells))
    return Fraction(value) if value == value else None


def _exact_outcomes(cells: Cells) -> formulas.Outcomes:
    """`Cells.outcomes` in Python's integers, since its floats round past 2**53."""
    size, truth, predicted, counts = cells
    tp, fp, fn = np.zeros((3, size + 1), object)
    right = truth == predicted
    np.add.at(tp, truth[right], counts[right])
    np.add.at(fp, predicted[~right], counts[~right])
    np.add.at(fn, truth[~right], counts[~right])
    tn = counts.sum() - tp - fp - fn
    return formulas.Outcomes(
        *(np.array([*map(Fraction, outcome)], object) for outcome in (tp, fp, fn, tn))
    )
