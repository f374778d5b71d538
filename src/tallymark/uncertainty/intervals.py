"""`interval`: a confidence interval for any metric."""

from typing import Literal

from tallymark.catalogue import Metric, ScoreMetric, find_count_metric
from tallymark.counts.by_group import ByGroup
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError, Option, check_choice
from tallymark.inputs.values import L
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import Interval, IntervalOptions, Noise, Unseen
from tallymark.uncertainty.classical import delong_curve
from tallymark.uncertainty.estimates import RESULTS, Estimate
from tallymark.uncertainty.samples import surest_gap
from tallymark.uncertainty.score_leave_outs import ScoreSample


def interval(
    result: ConfusionMatrix[L] | Curves[L] | CurvesByClass[L] | ByGroup[L] | Multilabel[L],
    metric: str | Metric | ScoreMetric | None = None,
    level: float = 0.95,
    seed: int = 0,
    *,
    unseen: Unseen = "cluster",
    method: Literal["delong"] | None = None,
) -> Interval:
    """The range in which a metric would lie on all data like this.

    Args:
        result: A matrix; curves, of one class or of several; groups, for their surest gap; or
            the result of `multilabel`, whose default metric is `"exact_match"`. Its clusters, or
            else its rows, are taken as independent, and its weights as sampling weights.
        metric: A name, a `Metric` or a `ScoreMetric`. By default it is `"accuracy"`, or `"roc_auc"`
            for curves.
        level: The confidence.
        seed: For the resamples of a metric of your own.
        unseen: With clusters, the default allows for a whole cluster that is unlike any in the
            sample. `"row"` allows only for clusters like those, and so is narrower.
        method: `"delong"` gives the interval of an AUC that pROC does, on rows without weights
            or clusters. It is too narrow on small samples and near 1.

    Returns:
        The `estimate`, the `low` and `high` ends, and the `method` that gave them. For groups
        it is the difference `between` the two that differ most surely, which allows for that pair
        having been picked from all.

    Raises:
        TooFewRowsError: If the metric is undefined, or no honest interval can be given.
        InputError: If the counts are of the elements of masks or sequences and have no clusters,
            or are sums of weights that were stored without their squares.

    >>> print(interval(ConfusionMatrix.from_counts([[90, 10], [30, 70]]), "recall[1]"))
    0.700 (95%: 0.604 to 0.781)
    """
    options = IntervalOptions(level, seed, unseen).checked()
    check_choice("method", method, (None, "delong"))
    if isinstance(result, ByGroup) and not method:
        return surest_gap(result, find_count_metric(metric or "accuracy"), options)
    if not isinstance(result, RESULTS):
        raise InputError(
            f"interval takes a matrix, curves, a Multilabel or groups, not a "
            f"{type(result).__name__}. Of multilabel curves, pass one label's, as in curves['cat']."
        )
    estimate = Estimate.of(result, metric, options)
    curve, sample = estimate.curve, estimate.sample
    if method:
        moves = estimate.leave_outs
        error = None
        if moves and isinstance(sample, ScoreSample):
            error = sample.delong_error(moves.without)
        if error is None:
            problem = " is for the AUC of one class, on rows without weights or clusters."
            raise InputError(Option("method", method), problem)
        curve = delong_curve(curve.estimate, error)._replace(noise=Noise(curve.noise.units, error))
    bounds = curve.interval(level)._named(estimate.metric.name)
    return bounds._of_rows(result.rows) if isinstance(result, Multilabel) else bounds
