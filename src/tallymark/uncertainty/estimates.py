"""From a sample of any kind to its intervals, or to the test of two models on it."""

from typing import Any, NamedTuple, TypeAlias

import attrs

from tallymark.catalogue import Metric, ScoreMetric, find_count_metric, find_score_metric
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel, find_multilabel_metric
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.scores.pooling import refuse_pooled
from tallymark.uncertainty.bounds import ConfidenceCurve, Interval, IntervalOptions
from tallymark.uncertainty.count_leave_outs import CountSample
from tallymark.uncertainty.multilabel_leave_outs import SetSample, multilabel_sample
from tallymark.uncertainty.rule import LeaveOuts, confidence_curve
from tallymark.uncertainty.sampling import refuse_elements, refusing
from tallymark.uncertainty.score_leave_outs import ModelScores, ScoreSample

Result: TypeAlias = ConfusionMatrix[Any] | Curves[Any] | CurvesByClass[Any] | Multilabel[Any]
RESULTS = ConfusionMatrix, Curves, CurvesByClass, Multilabel
Sample: TypeAlias = CountSample | ScoreSample | SetSample
_JUST_PAST_ZERO = 1e-12


class Estimate(NamedTuple):
    """A metric on one sample. A proportion of plain rows has Wilson's curve, and no leave-outs."""

    metric: Metric | ScoreMetric
    sample: Sample
    curve: ConfidenceCurve
    leave_outs: LeaveOuts | None = None

    @classmethod
    def of(
        cls, result: Result, name: str | Metric | ScoreMetric | None, options: IntervalOptions
    ) -> "Estimate":
        """Without a `name`, the metric is the usual one for this kind of result."""
        metric: Any
        if isinstance(result, ConfusionMatrix):
            metric = find_count_metric(name or "accuracy")
        elif isinstance(result, Multilabel):
            metric = find_multilabel_metric(name or "exact_match")
        else:
            refuse_pooled(result)
            metric = find_score_metric(name or "roc_auc")
        value = metric(result)
        with refusing(metric.name, value):
            sample = _sample_of(result, metric)
            if curve := sample.wilson(value):
                return cls(metric, sample, curve)
            (moves,) = sample.leave_outs((metric.low, metric.high), options.seed)
            return cls(metric, sample, confidence_curve(moves, options.unseen), moves)


def _sample_of(result: Result, metric: Any) -> Sample:
    if isinstance(result, Multilabel):
        return multilabel_sample(metric, [result])
    if not isinstance(result, ConfusionMatrix):
        return ScoreSample.of(metric, [ModelScores(result)])
    cells, squares, clusters = result._sampling or (result.cells, None, None)
    refuse_elements(result.elementwise and not clusters)
    codes = cells.truth, cells.predicted
    return CountSample.of(metric._form(result), cells.size, codes, cells.counts, squares, clusters)


def paired_test(
    sample: Sample, metric: Metric | ScoreMetric, options: IntervalOptions, rows: int
) -> tuple[Interval, float]:
    """The interval and the p-value of the second model's value minus the first's."""
    old, new = sample.leave_outs((metric.low, metric.high), options.seed)
    difference = new.minus(old)
    curve = confidence_curve(difference, options.unseen)
    interval = curve.interval(options.level)._of_rows(rows)
    test = sample.exact_test(difference)
    if test is None:
        return interval, curve.p_value(options.level)

    # The exact test decides whether zero is excluded, so the end nearer to zero is moved to agree.
    method, p_value = test
    near, far = sorted((interval.low, interval.high), reverse=interval.estimate < 0)
    sign = -1 if interval.estimate < 0 else 1
    if p_value < 1 - options.level:
        near = sign * max(sign * near, _JUST_PAST_ZERO)
    else:
        near = sign * min(sign * near, 0)
    # McNemar's exact test costs about one row, as the rule does. DeLong's allows for no such row.
    noise = attrs.evolve(interval.noise, step=0.0) if method == "delong" else interval.noise
    return attrs.evolve(
        interval, low=min(near, far), high=max(near, far), method=method, noise=noise
    ), p_value
