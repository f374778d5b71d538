"""Curves over all thresholds, and the areas under them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from numbers import Real
from typing import Any, Literal, TypeAlias, overload

import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, Steps, areas, rank_by_class, steps
from tallymark._engine.sums import run_starts
from tallymark.errors import InputError, check_choice, listed, quoted
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_shapes
from tallymark.inputs.numbers import read_numbers
from tallymark.metrics.class_scores import ClassScores, pairwise_auc
from tallymark.metrics.formulas import share
from tallymark.sklearn.arguments import check_flags, read_target, warn
from tallymark.sklearn.scoring import ScoredIndicators, ScoredLabels

Average: TypeAlias = Literal["micro", "macro", "samples", "weighted"]
MultiClass: TypeAlias = Literal["raise", "ovr", "ovo"]
_Area: TypeAlias = Callable[[Ranked, Ranked], float]
_AVERAGES = ("micro", "macro", "samples", "weighted", None)


def _steps(rows: ScoredLabels, pos_label: object) -> Steps:
    """The distinct scores, with the true and false positives at each."""
    return steps(*rows.sides(rows.positive(pos_label)))


def _thinned(table: Steps, needed: Array) -> Steps:
    """The two ends, and those points between them that are needed."""
    if len(table.tp) <= 2:
        return table
    kept = np.flatnonzero(np.concatenate(([True], needed, [True])))
    return Steps(*(column.take(kept) for column in table))


def _without_flat_runs(table: Steps) -> Steps:
    """Leave out each point that has the same true positives as both of its neighbours."""
    return _thinned(table, table.tp[2:] != table.tp[:-2])


def _in_dtype_of(thresholds: Floats, y_score: Column) -> Array:
    """The thresholds in the dtype that the scores came in, as scikit-learn returns them."""
    dtype = np.asarray(y_score).dtype
    return thresholds.astype(dtype, copy=False) if dtype.kind in "biuf" else thresholds


def confusion_matrix_at_thresholds(
    y_true: Column,
    y_score: Column,
    *,
    pos_label: object = None,
    sample_weight: Column | None = None,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """TN, FP, FN and TP at each distinct score from high to low, and those scores.

    Args:
        y_true: The true labels.
        y_score: A score for each row, higher for the positive class.
        pos_label: The positive class.
        sample_weight: How much each row counts.

    Returns:
        Five arrays with an entry for each threshold.

    >>> confusion_matrix_at_thresholds([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])[3]
    array([1., 1., 2., 2.])
    """
    thresholds, tp, fp = _steps(ScoredLabels.read(y_true, y_score, sample_weight), pos_label)
    return fp[-1] - fp, fp, tp[-1] - tp, tp, _in_dtype_of(thresholds, y_score)


def metric_at_thresholds(
    y_true: Column,
    y_score: Column,
    metric_func: Callable[..., object],
    *,
    sample_weight: Column | None = None,
    metric_params: Mapping[str, object] | None = None,
) -> tuple[Floats, Floats]:
    """Any metric of labels at each distinct score, from high to low.

    It calls the metric for each threshold. `tallymark.curves(...).metric(name)` is far quicker.

    Args:
        y_true: The true labels.
        y_score: A score for each row, higher for the positive class.
        metric_func: Called with the truth and with predictions of 0 and 1, where 1 is a score at or
            above the threshold.
        sample_weight: How much each row counts.
        metric_params: More keywords for `metric_func`.

    Returns:
        The metric's values, and the thresholds.

    >>> metric_at_thresholds([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8], lambda _, y: y.mean())[0]
    array([0.25, 0.5 , 0.75, 1.  ])
    """
    if not callable(metric_func):
        raise InputError(f"metric_func must be a function, not {quoted(metric_func)}.")
    rows = ScoredLabels.read(y_true, y_score, sample_weight)
    rows.check_one_column()
    order = np.argsort(-rows.scores, kind="stable")
    options = dict(metric_params or {})
    if rows.weights is not None:
        order = order[rows.weights[order] > 0]
        options["sample_weight"] = rows.weights[order]
    truth = np.asarray(y_true).reshape(-1)[order]
    scores = rows.scores[order]
    thresholds = scores[run_starts(scores)]
    values = [metric_func(truth, (scores >= cut).astype(np.int32), **options) for cut in thresholds]
    return np.asarray(values), _in_dtype_of(thresholds, y_score)


def roc_curve(
    y_true: Column,
    y_score: Column,
    *,
    pos_label: object = None,
    sample_weight: Column | None = None,
    drop_intermediate: bool = True,
) -> tuple[Floats, Floats, Floats]:
    """False positive rates, true positive rates and thresholds.

    Args:
        y_true: The true labels.
        y_score: A score for each row, higher for the positive class.
        pos_label: The positive class.
        sample_weight: How much each row counts.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.

    Returns:
        Three arrays with an entry for each point. The first threshold is infinity.

    >>> roc_curve([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])[1]
    array([0. , 0.5, 0.5, 1. , 1. ])
    """
    check_flags(drop_intermediate=drop_intermediate)
    table = _steps(ScoredLabels.read(y_true, y_score, sample_weight), pos_label)
    if drop_intermediate:
        table = _thinned(table, (np.diff(table.fp, 2) != 0) | (np.diff(table.tp, 2) != 0))
    thresholds, tp, fp = table.from_origin()
    if not (tp[-1] and fp[-1]):
        warn("y_true lacks positive or negative rows, so one of the rates is NaN.")
    return share(fp, fp[-1]), share(tp, tp[-1]), thresholds


def precision_recall_curve(
    y_true: Column,
    y_score: Column,
    *,
    pos_label: object = None,
    sample_weight: Column | None = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """Precision and recall at rising thresholds, ending in the point (1, 0), and the thresholds.

    Args:
        y_true: The true labels.
        y_score: A score for each row, higher for the positive class.
        pos_label: The positive class.
        sample_weight: How much each row counts.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.

    Returns:
        Three arrays, of which the thresholds are one shorter.

    >>> precision_recall_curve([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])[1]
    array([1. , 1. , 0.5, 0.5, 0. ])
    """
    check_flags(drop_intermediate=drop_intermediate)
    table = _steps(ScoredLabels.read(y_true, y_score, sample_weight), pos_label)
    if drop_intermediate:
        table = _without_flat_runs(table)
    thresholds, tp, fp = (column[::-1] for column in table)
    if not tp[0]:
        warn("y_true has no positive row, so 1 stands in for recall.", undefined=False)
    recall = tp / tp[0] if tp[0] else np.ones_like(tp)
    return np.append(tp / (tp + fp), 1.0), np.append(recall, 0.0), _in_dtype_of(thresholds, y_score)


def det_curve(
    y_true: Column,
    y_score: Column,
    pos_label: object = None,
    sample_weight: Column | None = None,
    drop_intermediate: bool = False,
) -> tuple[Floats, Floats, Floats]:
    """False positive rates, false negative rates and rising thresholds.

    Args:
        y_true: The true labels.
        y_score: A score for each row, higher for the positive class.
        pos_label: The positive class.
        sample_weight: How much each row counts.
        drop_intermediate: Whether to leave out points that do not change the curve's shape.

    Returns:
        Three arrays with an entry for each point.

    >>> det_curve([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])[1]
    array([0. , 0.5, 0.5])
    """
    check_flags(drop_intermediate=drop_intermediate)
    rows = ScoredLabels.read(y_true, y_score, sample_weight)
    if len(rows.present) != 2:
        raise InputError(f"A DET curve needs two classes in y_true, not {len(rows.present)}.")
    table = _steps(rows, pos_label).from_origin()
    thresholds, tp, fp = _without_flat_runs(table) if drop_intermediate else table
    # From the last point with no false positive to the first with no false negative.
    part = slice(fp.searchsorted(0, "right") - 1, tp.searchsorted(tp[-1]) + 1)
    fpr = share(fp[part], fp[-1])
    fnr = share(tp[-1] - tp[part], tp[-1])
    return fpr[::-1], fnr[::-1], thresholds[part][::-1]


def auc(x: Column, y: Column) -> float:
    """The area under a curve whose x only rises or only falls, by the trapezoid rule.

    Args:
        x: The points' first coordinates.
        y: Their second coordinates.

    Returns:
        The area.

    >>> auc([0, 0.5, 1], [0, 1, 1])
    0.75
    """
    xs = np.squeeze(read_numbers(x, "x")).astype(float)
    ys = np.squeeze(read_numbers(y, "y")).astype(float)
    check_shapes(x=xs.shape, y=ys.shape)
    if xs.ndim != 1 or len(xs) < 2:
        raise InputError("An area needs two or more points, in flat arrays.")
    falls = (xs[1:] < xs[:-1]).any()
    rises = (xs[1:] > xs[:-1]).any()
    if falls and rises:
        raise InputError("x both rises and falls. Sort the points by x.")
    return float(np.trapezoid(ys, xs)) * (-1 if falls else 1)


@overload
def roc_auc_score(
    y_true: Column,
    y_score: Column,
    *,
    average: Average = "macro",
    sample_weight: Column | None = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: Iterable[object] | None = None,
) -> float: ...
@overload
def roc_auc_score(
    y_true: Column,
    y_score: Column,
    *,
    average: None,
    sample_weight: Column | None = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: Iterable[object] | None = None,
) -> float | Floats: ...
def roc_auc_score(
    y_true: Column,
    y_score: Column,
    *,
    average: Average | None = "macro",
    sample_weight: Column | None = None,
    max_fpr: float | None = None,
    multi_class: MultiClass = "raise",
    labels: Iterable[object] | None = None,
) -> float | Floats:
    """The area under the ROC curve. Of two classes, the greater label is the positive one.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_score: The positive class's scores, or a column for each class in sorted order.
        average: How several classes become one number: `"macro"`, `"weighted"`, `"micro"`,
            `"samples"`, or None for each one's value.
        sample_weight: How much each row counts.
        max_fpr: For two classes, the false positive rate up to which a standardised area is taken.
        multi_class: For more classes, `"ovr"` sets each against the rest, and `"ovo"` against each
            other.
        labels: The class of each column of scores, if the truth lacks some.

    Returns:
        A number from 0 to 1, where 0.5 is chance, or an array with one for each class.

    >>> roc_auc_score([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8])
    0.75
    """
    check_choice("average", average, _AVERAGES)
    check_choice("multi_class", multi_class, ("raise", "ovr", "ovo"))
    if max_fpr is not None and not (isinstance(max_fpr, Real) and 0 < max_fpr <= 1):
        raise InputError(f"max_fpr must be above 0 and at most 1, not {quoted(max_fpr)}.")
    area = partial(_roc_area, max_fpr=max_fpr or 1.0)
    truth = read_target(y_true, "y_true")
    if not isinstance(truth, LabelColumn):
        return _multilabel_area(area, truth, y_score, sample_weight, average)
    rows = ScoredLabels.read(truth, y_score, sample_weight)
    if len(rows.present) <= 2 and (rows.scores.ndim == 1 or rows.scores.shape[1] == 2):
        return _warn_if_nan(
            area(*rows.sides(rows.present[1])) if len(rows.present) == 2 else np.nan
        )
    if max_fpr not in (None, 1) or multi_class == "raise" or average == "samples":
        raise InputError(
            "More than two classes need multi_class='ovr' or 'ovo', and take neither max_fpr nor "
            "average='samples'."
        )
    if rows.scores.ndim != 2 or not np.allclose(1, rows.scores.sum(axis=1)):
        raise InputError("More than two classes need a column each, with rows that add up to 1.")
    scored = rows.by_class(labels)
    if multi_class == "ovo":
        return _one_vs_one(scored, average)
    return _averaged_area(area, _one_hot(scored), scored.scores, scored.weights, average)


@overload
def average_precision_score(
    y_true: Column,
    y_score: Column,
    *,
    average: Average = ...,
    pos_label: object = ...,
    sample_weight: Column | None = ...,
) -> float: ...
@overload
def average_precision_score(
    y_true: Column,
    y_score: Column,
    *,
    average: None,
    pos_label: object = ...,
    sample_weight: Column | None = ...,
) -> float | Floats: ...
def average_precision_score(
    y_true: Column,
    y_score: Column,
    *,
    average: Average | None = "macro",
    pos_label: object = 1,
    sample_weight: Column | None = None,
) -> float | Floats:
    """The mean precision at the score of each positive row, and 0 if there is none.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_score: The positive class's scores, or a column for each class in sorted order.
        average: How several classes become one number: `"macro"`, `"weighted"`, `"micro"`,
            `"samples"`, or None for each one's value.
        pos_label: The positive class.
        sample_weight: How much each row counts.

    Returns:
        A number from 0 to 1, or an array with one for each class.

    >>> average_precision_score([0, 1], [0.8, 0.3])
    0.5
    """
    check_choice("average", average, _AVERAGES)
    truth = read_target(y_true, "y_true")
    rows = (
        ScoredLabels.read(truth, y_score, sample_weight) if isinstance(truth, LabelColumn) else None
    )
    if rows is not None and len(rows.present) <= 2:
        if pos_label is None or (len(rows.present) == 2 and pos_label not in rows.present):
            raise InputError(f"pos_label={pos_label!r} is not among {listed(rows.present)}.")
        return _average_precision(*rows.sides(pos_label))
    if pos_label != 1:
        raise InputError("pos_label is for two classes only. Leave it out.")
    if rows is None:
        return _multilabel_area(_average_precision, truth, y_score, sample_weight, average)
    scored = rows.by_class(None)
    return _averaged_area(
        _average_precision, _one_hot(scored), scored.scores, scored.weights, average
    )


def _average_precision(positives: Ranked, negatives: Ranked) -> float:
    if not len(positives.values):
        warn("y_true has no positive row, so 0 stands in for average precision.", undefined=False)
        return 0.0
    return areas(positives, negatives)[1]


def _roc_area(positives: Ranked, negatives: Ranked, max_fpr: float) -> float:
    """The area under the ROC curve or, if `max_fpr` is below 1, the standardised partial area."""
    if max_fpr == 1 or not (len(positives.values) and len(negatives.values)):
        return areas(positives, negatives)[0]
    _, tp, fp = steps(positives, negatives)
    fpr = np.append(0.0, fp / fp[-1])
    tpr = np.append(0.0, tp / tp[-1])
    cut = int(fpr.searchsorted(max_fpr, "right"))
    tpr_at_cut = np.interp(max_fpr, fpr[cut - 1 : cut + 1], tpr[cut - 1 : cut + 1])
    area = float(np.trapezoid(np.append(tpr[:cut], tpr_at_cut), np.append(fpr[:cut], max_fpr)))
    chance = max_fpr**2 / 2  # McClish's scale, on which chance is 0.5 and perfection 1
    return 0.5 + (area - chance) / (max_fpr - chance) / 2


def _warn_if_nan(area: float | Floats) -> float | Floats:
    if np.isnan(area).any():
        warn("ROC AUC is NaN where the truth has only one class.")
    return area


def _one_hot(rows: ClassScores) -> Array:
    indicators: Array = (rows.codes == np.arange(rows.scores.shape[1])[:, None]).T
    return indicators


def _multilabel_area(
    area: _Area, truth: Any, y_score: Column, sample_weight: Column | None, average: Average | None
) -> float | Floats:
    rows = ScoredIndicators.read(truth, y_score, sample_weight)
    return _averaged_area(area, rows.truth, rows.scores, rows.weights, average)


def _averaged_area(
    area: _Area, truth: Array, scores: Array, weights: Array | None, average: Average | None
) -> float | Floats:
    """Take an area of indicators and scores that have a column for each label, and average it."""

    def area_of(is_positive: Array, scores: Array, weights: Array | None) -> float:
        negatives, positives = rank_by_class(scores, is_positive.view(np.int8), 2, weights)
        return area(positives, negatives)

    if average == "micro":
        repeated = None if weights is None else weights.repeat(truth.shape[1])
        return _warn_if_nan(area_of(truth.ravel(), scores.ravel(), repeated))
    if average == "samples":
        values = np.array([area_of(*row, None) for row in zip(truth, scores, strict=True)])
        return _mean(values, weights)
    by_label = fan_out(
        lambda code: area_of(truth[:, code], scores[:, code], weights),
        range(truth.shape[1]),
        pays=len(truth) > 4096,
    )
    values = np.array(by_label)
    if average == "weighted":
        return _mean(values, truth.sum(0) if weights is None else weights.astype(float) @ truth)
    return _warn_if_nan(values) if average is None else _mean(values, None)


def _mean(values: Floats, weights: Array | None) -> float:
    """The weighted mean. A value of no weight is left out, even if it is NaN."""
    _warn_if_nan(values)
    if weights is None:
        return float(values.mean())
    kept = weights > 0
    return float(np.average(values[kept], weights=weights[kept])) if kept.any() else 0.0


def _one_vs_one(rows: ClassScores, average: Average | None) -> float:
    if average is None:
        raise NotImplementedError("multi_class='ovo' needs average='macro' or 'weighted'.")
    if average == "micro" or rows.weights is not None:
        raise InputError("multi_class='ovo' takes neither average='micro' nor sample_weight.")
    pairs = pairwise_auc(rows)
    support = rows.support()
    known = ~np.isnan(pairs)
    sizes = (support[:, None] + support)[known] if average == "weighted" else None
    return float(np.average(pairs[known], weights=sizes)) if known.any() else np.nan
