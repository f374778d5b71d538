"""Every formula, written once, over the four outcomes of each class.

Classes lie along the first axis. Further axes (resamples, thresholds) broadcast, so the same lines
serve dense, sparse and resampled counts, and the compiled core. Constants are integers, so that
arrays of exact fractions stay exact.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np

from tallymark._engine import inlined
from tallymark._engine.arrays import Floats


class Outcomes(NamedTuple):
    """The four counts of each class, from which every rate is made.

    Each array has an entry for each label, and a last one for missing predictions.

    Attributes:
        tp: True positives: rows of the class that were called it.
        fp: False positives: rows of other classes that were called it.
        fn: False negatives: rows of the class that were called something else.
        tn: True negatives: rows of other classes that were called something else.

    >>> confusion([0, 0, 1], [0, 1, 1]).outcomes.fp.tolist()
    [0.0, 1.0, 0.0]
    """

    tp: Floats
    fp: Floats
    fn: Floats
    tn: Floats


Fraction: TypeAlias = tuple[Floats, Floats]
"""A numerator and a denominator. They are kept apart for micro averages and intervals."""

Terms: TypeAlias = tuple[Floats, ...]
"""What each class adds to the sums from which a metric of the whole matrix is made."""


def share(part: Floats, whole: Floats) -> Floats:
    """`part / whole`, and NaN where the whole is zero."""
    if not isinstance(whole, np.ndarray):
        return part / (whole or np.nan)
    return part / np.where(whole == 0, np.nan, whole)


@inlined
def precision(o: Outcomes) -> Fraction:
    return o.tp, o.tp + o.fp


@inlined
def recall(o: Outcomes) -> Fraction:
    return o.tp, o.tp + o.fn


def fbeta(o: Outcomes, beta: float = 1) -> Fraction:
    weighted_tp = (1 + beta**2) * o.tp
    return weighted_tp, weighted_tp + beta**2 * o.fn + o.fp


def specificity(o: Outcomes) -> Fraction:
    return o.tn, o.tn + o.fp


def negative_predictive_value(o: Outcomes) -> Fraction:
    return o.tn, o.tn + o.fn


def false_positive_rate(o: Outcomes) -> Fraction:
    return o.fp, o.fp + o.tn


def false_negative_rate(o: Outcomes) -> Fraction:
    return o.fn, o.fn + o.tp


def jaccard(o: Outcomes) -> Fraction:
    return o.tp, o.tp + o.fp + o.fn


def support(o: Outcomes) -> Floats:
    return o.tp + o.fn


def occurs(o: Outcomes) -> Floats:
    """1 for a class that is some row's truth or prediction, else 0."""
    return np.sign(o.tp + o.fp + o.fn)


def average(values: Floats, weights: Floats, worst: float) -> Fraction:
    """The terms of a weighted mean. An undefined value counts as `worst`, so it cannot help."""
    return np.where(values != values, worst, values) * weights, weights


def balanced_accuracy(o: Outcomes) -> Fraction:
    return average(share(*recall(o)), np.sign(support(o)), 0)


def kappa(o: Outcomes) -> Fraction:
    return _covariance(o), (o.tp + o.fn) * (o.fn + o.tn)


def mcc(o: Outcomes) -> Terms:
    return _covariance(o), (o.tp + o.fn) * (o.fp + o.tn), (o.tp + o.fp) * (o.fn + o.tn)


def correlation(
    covariance: Floats,
    truth_variance: Floats,
    predicted_variance: Floats,
    root: Callable[[Floats], Floats] = np.sqrt,
) -> Floats:
    """The Matthews correlation, from the sums of the terms that `mcc` gives."""
    return share(covariance, root(truth_variance * predicted_variance))


def _covariance(o: Outcomes) -> Floats:
    # Equal to tp * total - row * column, without subtracting two huge, nearly equal numbers.
    return o.tp * o.tn - o.fp * o.fn


def distance_sums(totals: Floats, power: int) -> Floats:
    """For each class i, the sum over j of `totals[j] * abs(i - j) ** power`, in linear time."""

    def from_below(amounts: Floats) -> Floats:
        # Running sums of running sums weigh each class by its distance, then by 1 + ... + distance.
        linear = np.zeros_like(amounts)
        linear[1:] = amounts.cumsum(axis=0).cumsum(axis=0)[:-1]
        return linear if power == 1 else 2 * linear.cumsum(axis=0) - linear

    return from_below(totals) + from_below(totals[::-1])[::-1]


def weighted_kappa(distance: Floats, chance_distance: Floats, rows: Floats) -> Floats:
    """Weighted kappa, from two sums of distances between classes.

    `distance` is summed over the rows, and `chance_distance` over all pairings of a truth with a
    prediction.
    """
    return 1 - share(distance * rows, chance_distance)
