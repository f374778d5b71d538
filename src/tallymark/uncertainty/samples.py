"""Differences between different rows: `compare_samples`, and the gap between groups."""

import math
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.catalogue import Metric, ScoreMetric
from tallymark.catalogue.forms import WeightedKappa
from tallymark.counts.by_group import group_name
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.counts.stricter import refuse_if_stricter_is_worse
from tallymark.errors import InputError, Option, TooFewRowsError, listed, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.uncertainty.bounds import ConfidenceCurve, Interval, IntervalOptions, Noise, Unseen
from tallymark.uncertainty.difference import Difference
from tallymark.uncertainty.estimates import RESULTS, Estimate, Result
from tallymark.uncertainty.rule import LeaveOuts, Units, confidence_curve

MOST_GROUPS = 2000


def compare_samples(
    baseline: Result,
    candidate: Result,
    metric: str | Metric | ScoreMetric | None = None,
    *,
    level: float = 0.95,
    seed: int = 0,
    unseen: Unseen = "row",
) -> Difference:
    """Test one sample against another on different rows, such as this week against last.

    The difference's interval combines the two samples' own, by Zou and Donner's method. The p-value
    is 1 less the level at which that interval just reaches zero. For two models on the same rows,
    `compare` is far more sensitive. Clusters that both samples have can widen the interval, and
    never narrow it.

    Args:
        baseline: A matrix or curves, which may have weights and clusters, or a `Multilabel`.
        candidate: A result of the same kind, for the other sample.
        metric: By default `"accuracy"`, or `"roc_auc"` for curves.
        level: The confidence of the interval and of the verdict.
        seed: For the resamples of a metric of your own.
        unseen: With `"cluster"`, each sample may lack a whole cluster that is unlike any seen.

    Returns:
        The candidate's value less the baseline's, with its interval, p-value and verdict.

    >>> last_week = ConfusionMatrix.from_counts([[450, 50], [50, 450]])
    >>> this_week = ConfusionMatrix.from_counts([[420, 80], [80, 420]])
    >>> change = compare_samples(last_week, this_week)
    >>> print(change.verdict, change.difference)
    worse -0.060 (95%: -0.089 to -0.031)
    """
    options = IntervalOptions(level, seed, unseen).checked()
    _check_alike(baseline, candidate)

    def estimate_of(name: str, result: Result) -> Estimate:
        try:
            return Estimate.of(result, metric, options)
        except TooFewRowsError as error:
            raise TooFewRowsError(f"In the {name}: ", error) from None

    old, new = estimate_of("baseline", baseline), estimate_of("candidate", candidate)
    _check_classes(baseline, candidate, old.metric)
    curve = independent = mover(old.curve, new.curve)
    # Two samples may give the same ids to different clusters, so sharing never narrows the result.
    if shared := _through_shared_clusters(old, new, unseen):

        def wider(tail: float) -> tuple[float, float]:
            lows, highs = zip(independent.ends(tail), shared.ends(tail), strict=True)
            return min(lows), max(highs)

        curve = independent._replace(ends=wider)
    tested = old.curve.estimate, new.curve.estimate, curve.interval(level), curve.p_value(level)
    left_out = baseline.dropped + candidate.dropped, baseline.ignored + candidate.ignored
    return Difference(old.metric.name, *tested, old.metric.higher_is_better, *left_out)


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
    """Refuse samples whose classes give the metric a different meaning in each."""
    for counts in (baseline, candidate):
        if isinstance(counts, ConfusionMatrix | Multilabel) and isinstance(metric, Metric):
            refuse_if_stricter_is_worse(counts, metric)
    old, new = baseline.labels, candidate.labels
    shared = set(old) & set(new)
    old_order, new_order = ([label for label in labels if label in shared] for labels in (old, new))
    ordinal = (
        isinstance(baseline, ConfusionMatrix)
        and isinstance(metric, Metric)
        and isinstance(metric._form(baseline), WeightedKappa)
    )
    if not shared or (ordinal and old_order not in (new_order, new_order[::-1])):
        raise InputError(
            f"The baseline's classes are {listed(old)} and the candidate's {listed(new)}, so "
            f"{metric.name} means another thing in each. Give both the same ",
            Option("labels"),
            ".",
        )


def surest_gap(
    groups: Mapping[Any, ConfusionMatrix[Any]], metric: Metric, options: IntervalOptions
) -> Interval:
    """The difference between the two groups that differ most surely, of those that have intervals.

    Any pair could have been the one, so its level has Bonferroni's correction.
    """
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"A gap's interval takes up to {MOST_GROUPS:,} groups, not {len(groups):,}."
        )
    intervals = {}
    refusal = ""
    for group, matrix in groups.items():
        try:
            intervals[group] = Estimate.of(matrix, metric, options).curve.interval(options.level)
        except TooFewRowsError as error:
            refusal = f" In the group {quoted(group_name(group))}: {error}"
    if len(intervals) < 2:
        raise TooFewRowsError(
            f"A gap needs two groups that have an interval of {metric.name}.{refusal}"
        )

    values, lows, highs = np.array(
        [(span.estimate, span.low, span.high) for span in intervals.values()]
    ).T
    margins = np.hypot((values - lows)[:, None], highs - values)
    sureness = (values[:, None] - values) / np.maximum(margins, np.finfo(float).eps)
    np.fill_diagonal(sureness, -np.inf)
    between = tuple(list(intervals)[i] for i in divmod(int(sureness.argmax()), len(intervals)))
    higher, lower = (Estimate.of(groups[group], metric, options) for group in between)

    curve = _through_shared_clusters(lower, higher, options.unseen)
    if curve is None:
        curve = mover(lower.curve, higher.curve)
    corrected_level = 1 - (1 - options.level) / math.comb(len(intervals), 2)
    gap = curve._replace(noise=Noise()).interval(corrected_level)
    return attrs.evolve(gap, level=options.level, between=between, metric=f"gap in {metric.name}")


def mover(old: ConfidenceCurve, new: ConfidenceCurve, *, opposed: bool = False) -> ConfidenceCurve:
    """The intervals of a difference, from those of two samples, by Zou and Donner's method.

    The samples are taken as independent or, if `opposed`, as perfectly negatively correlated.
    """
    change = new.estimate - old.estimate

    def ends(tail: float) -> tuple[float, float]:
        (old_low, old_high), (new_low, new_high) = (
            np.subtract(curve.ends(tail), curve.estimate) for curve in (old, new)
        )
        arms = np.maximum([[-new_low, old_high], [new_high, -old_low]], 0)
        down, up = arms.sum(axis=1) if opposed else np.hypot(*arms.T)
        return change - down, change + up

    units = [curve.clusters or "independent rows" for curve in (old, new)]
    clusters = " and ".join(units) if old.clusters or new.clusters else ""
    return ConfidenceCurve(
        change, ends, "mover", clusters, old.unseen_cluster or new.unseen_cluster
    )


def _through_shared_clusters(
    old: Estimate, new: Estimate, unseen: Unseen
) -> ConfidenceCurve | None:
    """If two samples share clusters, the intervals from leaving each out of both at once."""
    before, after = old.leave_outs, new.leave_outs
    if not (before and after and before.units.clusters and after.units.clusters):
        return None
    keys = np.append(before.units.clusters.keys, after.units.clusters.keys)
    all_clusters = Clusters.of_keys(keys, before.units.clusters.unit)
    count = len(all_clusters.keys)
    if count == len(keys):  # no cluster is in both
        return None
    if before.method == "bootstrap":  # resamples do not say what each cluster does
        return mover(old.curve, new.curve, opposed=True)
    rows = 4 / (1 / before.units.rows + 1 / after.units.rows)
    clusters = all_clusters._replace(codes=np.arange(count))

    def over_all(moves: LeaveOuts, codes: Array, unseen_moves: list[Floats]) -> LeaveOuts:
        """One sample's leave-outs, spread over the clusters of both."""
        by_cluster = moves.units.sizes / moves.units.sizes.sum(), moves.without, moves.copied
        sizes, without, copied = (np.bincount(codes, values, count) for values in by_cluster)
        units = Units(sizes, np.ones(count), rows, clusters)
        return moves._replace(
            units=units,
            without=without,
            copied=copied,
            unseen=np.concatenate(unseen_moves, None),
            unseen_shares=shares,
        )

    # An unseen row is of one sample, and leaves the other as it is.
    shares = np.concatenate(
        [np.broadcast_to(sample.unseen_shares, sample.unseen.shape) for sample in (before, after)],
        None,
    )
    old_codes, new_codes = np.split(all_clusters.codes, [len(before.without)])
    before_all = over_all(before, old_codes, [before.unseen, 0 * after.unseen])
    after_all = over_all(after, new_codes, [0 * before.unseen, after.unseen])
    return confidence_curve(after_all.minus(before_all), unseen)
