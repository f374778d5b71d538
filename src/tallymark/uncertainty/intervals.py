"""`interval`: a confidence interval for any metric."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import attrs
import numpy as np

from tallymark.catalogue import Metric, ScoreMetric, find_count_metric, find_score_metric
from tallymark.catalogue.forms import Form
from tallymark.counts.by_group import ByGroup, group_name
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel, find_multilabel_metric
from tallymark.errors import InputError, TooFewRowsError, quoted
from tallymark.evidence.clusters import Clusters
from tallymark.inputs.numbers import seeded
from tallymark.inputs.values import L, Label
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import (
    Interval,
    Intervals,
    check_level,
    holding,
    refuse_elements,
    refuse_weights,
    wilson,
    wilson_interval,
)
from tallymark.uncertainty.clustered import cluster_spread, has_few_errors, of_rows
from tallymark.uncertainty.multilabel import multilabel_intervals
from tallymark.uncertainty.overlap import OfClusters, correlations
from tallymark.uncertainty.resampling import Sample
from tallymark.uncertainty.score_spread import score_intervals

Result: TypeAlias = ConfusionMatrix[Any] | Curves[Any] | CurvesByClass[Any] | Multilabel[Any]
RESULTS = ConfusionMatrix, Curves, CurvesByClass, Multilabel
MOST_GROUPS = 2000


def interval(
    result: ConfusionMatrix[L] | Curves[L] | CurvesByClass[L] | ByGroup[L] | Multilabel[L],
    metric: str | Metric | ScoreMetric | None = None,
    level: float = 0.95,
    seed: int = 0,
) -> Interval:
    """The range in which a metric would lie on all data like this.

    Args:
        result: A matrix; curves, of one class or of several; groups, for their largest gap; or
            the result of `multilabel`, whose default metric is `"exact_match"`. Its clusters, or
            else its rows, are taken as independent, and its weights as sampling weights.
        metric: A name, a `Metric` or a `ScoreMetric`. By default it is `"accuracy"`, or `"roc_auc"`
            for curves.
        level: The confidence.
        seed: The same seed gives the same interval.

    Returns:
        The `estimate`, the `low` and `high` ends, and the `method` that gave them.

    Raises:
        TooFewRowsError: If the metric is undefined, or no honest interval can be given.
        InputError: If the counts are of the elements of masks or sequences and have no clusters,
            or are sums of weights that were stored without their squares.

    >>> print(interval(ConfusionMatrix.from_counts([[90, 10], [30, 70]]), "recall[1]"))
    0.700 (95%: 0.604 to 0.781)
    """
    check_level(level)
    if isinstance(result, ByGroup):
        of_groups = find_count_metric(metric or "accuracy")
        gap = _gap_interval(result, of_groups, level, seed)
        return gap._named(f"largest gap in {of_groups.name}")
    if not isinstance(result, RESULTS):
        raise InputError(f"interval takes a matrix, curves or groups, not {quoted(result)}.")
    found, intervals = intervals_of(result, metric, seed)
    return intervals(level)._named(found.name)


def intervals_of(
    result: Result, metric: str | Metric | ScoreMetric | None, seed: int
) -> tuple[Metric | ScoreMetric, Intervals]:
    """A metric, or else the default one for this kind of result, and its intervals there."""
    if isinstance(result, ConfusionMatrix):
        of_counts = find_count_metric(metric or "accuracy")
        return of_counts, _matrix_intervals(result, of_counts, seed)
    if isinstance(result, Multilabel):
        of_sets = find_multilabel_metric(metric or "exact_match")
        return of_sets, multilabel_intervals(result, of_sets)
    of_scores = find_score_metric(metric or "roc_auc")
    return of_scores, score_intervals(result, of_scores, seed)


def _matrix_intervals(matrix: ConfusionMatrix[Label], metric: Metric, seed: int) -> Intervals:
    """The intervals of any metric of counts."""
    sampling, name, limits = matrix._sampling, metric.name, (metric.low, metric.high)
    refuse_weights(matrix.weighted and sampling is None and matrix.total > 0)
    refuse_elements(matrix.elementwise and not (sampling and sampling.clusters))
    cells, outcomes, form = matrix.cells, matrix.outcomes, metric._form(matrix)
    estimate = float(form.of(cells, outcomes))
    if estimate != estimate or (matrix.weighted and not matrix.total):
        raise TooFewRowsError(f"{name} is undefined on these rows, so it has no interval.")
    sample = Sample(name, form, cells.size, cells[1:3], cells.counts)
    if sampling is not None:
        size, truth, predicted, amounts = sampling.cells
        if sampling.clusters is not None:
            sample = Sample(name, form, size, (truth, predicted), amounts)
            return _of_clusters(sample, sampling.clusters, estimate, limits, seed)
        sample = sample._replace(squares=amounts).unweighted()
        outcomes = outcomes if sample.squares is not None else sample.matrices()[0].outcomes()
    return _of_rows(sample, outcomes, estimate, limits, seed)


def _of_rows(
    sample: Sample, outcomes: Outcomes, estimate: float, limits: tuple[float, float], seed: int
) -> Intervals:
    name, form = sample[:2]
    of_proportions = form.ends(outcomes, _of_one_trial) is not None
    if sample.squares is not None:
        sample = sample.against_rest().summed()
    elif of_proportions:
        return partial(_from_proportions, form, outcomes, estimate)
    elif form.code is not None:
        cells = _against_rest(outcomes, form.code)
        sample = Sample(name, attrs.evolve(form, code=0), 2, cells[1:3], cells.counts)
    spread = sample.spread(seeded(seed))._replace(estimate=estimate)
    found = partial(spread.interval, least=limits[0], most=limits[1])
    if not (of_proportions and min(abs(estimate - end) for end in limits) < 1e-12):
        return found
    # At an end of the range, resamples reach less far than Wilson's interval does without weights.
    weight = sample.unseen_weights()[int(estimate < limits[0] + 1e-12)]
    rows = Outcomes(*(outcome / weight for outcome in outcomes))
    return holding(found, partial(_from_proportions, form, rows, estimate))


def _of_one_trial(part: float, whole: float) -> tuple[float, float]:
    """Some bounds of a proportion, whatever the unit of its weights."""
    return wilson(part / whole if whole else 0, 1, 0.5)


def _of_clusters(
    sample: Sample, clusters: Clusters, estimate: float, limits: tuple[float, float], seed: int
) -> Intervals:
    units = cluster_spread(sample, clusters, estimate, seeded(seed), limits)
    found: Intervals = partial(units.interval, least=limits[0], most=limits[1])
    if has_few_errors(sample) or not min(units.pulling):
        # An unseen row is no less likely for the clusters.
        rows = of_rows(sample)
        with suppress(TooFewRowsError):
            outcomes = rows.matrices()[0].outcomes()
            found = holding(found, _of_rows(rows, outcomes, estimate, limits, seed))
    return OfClusters(found, clusters.used_keys(), units.moves)


def _from_proportions(form: Form, outcomes: Outcomes, estimate: float, level: float) -> Interval:
    return wilson_interval(estimate, form.ends(outcomes, partial(wilson, level=level)) or (), level)


def _against_rest(outcomes: Outcomes, code: int) -> Cells:
    """One class's rate depends on four counts, however many classes there are."""
    tp, fp, fn, tn = (int(outcome[code]) for outcome in outcomes)
    truth, predicted = np.array([[0, 0, 1, 1], [0, 1, 0, 1]])
    return Cells.summed(2, truth, predicted, np.array([tp, fn, fp, tn]))


def _gap_interval(groups: ByGroup[L], metric: Metric, level: float, seed: int) -> Interval:
    """Pairs of groups are bounded by Zou and Donner's method, and the gap by its widest pair."""
    clusters = groups.overall.clusters
    refuse_elements(groups.overall.elementwise and not clusters)
    if len(groups) > MOST_GROUPS:
        raise InputError(
            f"A gap's interval takes up to {MOST_GROUPS:,} groups, not {len(groups):,}."
        )
    gap, name = groups.gap(metric), metric.name
    if gap.highest is None:
        raise TooFewRowsError(f"{name} is defined in fewer than two groups, so there is no gap.")
    undefined = set(gap.undefined)
    defined = [group for group in groups if group not in undefined]
    found = []
    for group in defined:
        try:
            found.append(_matrix_intervals(groups[group], metric, seed))
        except TooFewRowsError as error:
            raise TooFewRowsError(f"In the group {quoted(group_name(group))}: {error}") from None

    shared = correlations(found)

    def widest(confidence: float, sign: int) -> float:
        """The greatest of the pairs' lower ends (`sign` -1) or upper ends (1)."""
        each = (intervals(confidence) for intervals in found)
        value, low, high = np.array([(x.estimate, x.low, x.high) for x in each]).T
        first, second = (high - value, value - low)[::sign]
        squares = first[:, None] ** 2 + second**2 - 2 * shared * first[:, None] * second
        pairs = value[:, None] - value + sign * np.sqrt(squares.clip(0))
        np.fill_diagonal(pairs, 0)
        return float(pairs.max())

    # The widest of many pairs is wide by luck alone, so the lower end must hold for all at once.
    low = widest(1 - (1 - level) / math.comb(len(defined), 2), -1)
    high = min(widest(level, 1), metric.high - metric.low)
    return Interval(gap.value, low, high, "pairwise", level, clusters)
