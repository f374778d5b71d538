"""`compare_samples`: did a metric really change between two sets of different rows?"""

import math

from tallymark.catalogue import Metric, ScoreMetric
from tallymark.catalogue.forms import WeightedKappa
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.counts.stricter import refuse_flattered
from tallymark.errors import InputError, Option, TooFewRowsError, listed, quoted
from tallymark.uncertainty.bounds import Interval, Intervals, check_level
from tallymark.uncertainty.difference import Difference
from tallymark.uncertainty.intervals import RESULTS, Result, intervals_of
from tallymark.uncertainty.overlap import correlations

_LEAST_P = 1e-9
_HALVINGS = 24


def compare_samples(
    baseline: Result,
    candidate: Result,
    metric: str | Metric | ScoreMetric | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
) -> Difference:
    """Test one sample against another on different rows, such as this week against last.

    The difference's interval combines the two samples' own, by Zou and Donner's method. The p-value
    is 1 less the level at which that interval just reaches zero, and is at least 1e-9. For two
    models on the same rows, `compare` is far more sensitive. Clusters that both samples have can
    widen the interval, and never narrow it.

    Args:
        baseline: A matrix or curves, which may have weights and clusters, or a `Multilabel`.
        candidate: The same of the other sample.
        metric: By default `"accuracy"`, or `"roc_auc"` for curves.
        level: The confidence of the interval and of the verdict.
        seed: The same seed gives the same result.

    Returns:
        The candidate's value less the baseline's, with its interval, p-value and verdict.

    >>> last_week = ConfusionMatrix.from_counts([[450, 50], [50, 450]])
    >>> this_week = ConfusionMatrix.from_counts([[420, 80], [80, 420]])
    >>> change = compare_samples(last_week, this_week)
    >>> print(change.verdict, change.difference)
    worse -0.060 (95%: -0.089 to -0.031)
    """
    check_level(level)
    _check_alike(baseline, candidate)

    def of(name: str, result: Result) -> tuple[Metric | ScoreMetric, Intervals]:
        try:
            return intervals_of(result, metric, seed)
        except TooFewRowsError as error:
            raise TooFewRowsError(f"In the {name}: ", error) from None

    (found, before), (_, after) = of("baseline", baseline), of("candidate", candidate)
    _check_classes(baseline, candidate, found)
    old, new = before(level), after(level)
    # Two samples may give the same ids to different clusters, so sharing never narrows the result.
    shared = min(float(correlations([before, after])[0, 1]), 0.0)
    difference = difference_between(old, new, shared)

    def clear_at(p: float) -> bool:
        return _excludes_zero(difference_between(before(1 - p), after(1 - p), shared))

    # The search starts from the verdict at this level, so that the two cannot disagree.
    clear = _excludes_zero(difference)
    low, high = (min(_LEAST_P, (1 - level) / 2), 1 - level) if clear else (1 - level, 1.0)
    for _ in range(_HALVINGS if difference.estimate else 0):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if clear_at(middle) else (middle, high)
    values, p = (old.estimate, new.estimate), low if clear else high
    left_out = baseline.dropped + candidate.dropped, baseline.ignored + candidate.ignored
    return Difference(found.name, *values, difference, p, found.higher_is_better, *left_out)


def _check_alike(baseline: object, candidate: object) -> None:
    if not any(isinstance(baseline, kind) and isinstance(candidate, kind) for kind in RESULTS):
        raise InputError(
            "compare_samples takes two matrices or two curves of one kind, not a "
            f"{type(baseline).__name__} and a {type(candidate).__name__}. For two models' "
            "predictions on the same rows, use compare."
        )
    first, second = (getattr(result, "positive", None) for result in (baseline, candidate))
    if first != second:
        raise InputError(
            f"The baseline's scores are for {quoted(first)} and the candidate's for "
            f"{quoted(second)}. Make both with the same positive class."
        )


def _check_classes(baseline: Result, candidate: Result, metric: Metric | ScoreMetric) -> None:
    for counts in (baseline, candidate):
        if isinstance(counts, ConfusionMatrix | Multilabel) and isinstance(metric, Metric):
            refuse_flattered(counts, metric)
    old, new = baseline.labels, candidate.labels
    known = set(old) & set(new)
    shared = [[label for label in labels if label in known] for labels in (old, new)]
    of_matrices = isinstance(baseline, ConfusionMatrix) and isinstance(metric, Metric)
    ordinal = of_matrices and isinstance(metric._form(baseline), WeightedKappa)  # type: ignore[union-attr]
    if not known or (ordinal and shared[0] not in (shared[1], shared[1][::-1])):
        raise InputError(
            f"The baseline's classes are {listed(old)} and the candidate's {listed(new)}, so "
            f"{metric.name} means another thing in each. Give both the same ",
            Option("labels"),
            ".",
        )


def difference_between(old: Interval, new: Interval, correlation: float = 0.0) -> Interval:
    """The interval of a difference, from those of two samples whose values are so correlated."""

    def reach(first: float, second: float) -> float:
        return math.sqrt(first**2 + second**2 - 2 * correlation * first * second)

    change = new.estimate - old.estimate
    down = reach(new.estimate - new.low, old.high - old.estimate)
    up = reach(new.high - new.estimate, old.estimate - old.low)
    units = [x.clusters or "independent rows" for x in (old, new)]
    clusters = " and ".join(units) if old.clusters or new.clusters else ""
    return Interval(change, change - down, change + up, "mover", old.level, clusters)


def _excludes_zero(difference: Interval) -> bool:
    return difference.low > 0 or difference.high < 0
