"""The matrices, and the metrics that take no `average`."""

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Literal

import numpy as np

from tallymark._engine.arrays import Counts
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.per_class import PerClass
from tallymark.errors import InputError, check_choice, listed, quoted
from tallymark.inputs.containers import Column
from tallymark.inputs.values import Label, codes_by_label
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells
from tallymark.sklearn.arguments import check_flags, has_integer_weights, read_label_list, warn
from tallymark.sklearn.counting import Counted, Indicators, count, count_labels, outcomes_of


def _right_and_wrong(counted: Counted, normalize: bool) -> tuple[float, float]:
    """The rows that are wholly right, and the others: as shares if `normalize`, else as counts."""
    check_flags(normalize=normalize)
    if isinstance(counted, Indicators):
        _, fp, fn, _ = counted.by_sample()
        right, wrong = np.bincount(fp + fn > 0, counted.weights, 2).tolist()
    else:
        right, wrong = float(counted.outcomes.tp.sum()), float(counted.outcomes.fn.sum())
    total = right + wrong if normalize else 1.0
    return right / total, wrong / total


def accuracy_score(
    y_true: Column, y_pred: Column, *, normalize: bool = True, sample_weight: Column | None = None
) -> float:
    """The share, or the number, of rows that are wholly right.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        normalize: Whether to give a share of the rows, and not their number.
        sample_weight: How much each row counts.

    Returns:
        A share from 0 to 1, or a number of rows. Higher is better.

    >>> accuracy_score([0, 1, 1, 1], [0, 1, 0, 0])
    0.5
    """
    right, _ = _right_and_wrong(count(y_true, y_pred, sample_weight), normalize)
    return right


def zero_one_loss(
    y_true: Column, y_pred: Column, *, normalize: bool = True, sample_weight: Column | None = None
) -> float:
    """The share, or the number, of rows with any error.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        normalize: Whether to give a share of the rows, and not their number.
        sample_weight: How much each row counts.

    Returns:
        A share from 0 to 1, or a number of rows. Lower is better.

    >>> zero_one_loss([0, 1, 1, 1], [0, 1, 0, 0])
    0.5
    """
    _, wrong = _right_and_wrong(count(y_true, y_pred, sample_weight), normalize)
    return wrong


def hamming_loss(y_true: Column, y_pred: Column, *, sample_weight: Column | None = None) -> float:
    """The share of labels that are wrong.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        sample_weight: How much each row counts.

    Returns:
        A share from 0 to 1. Lower is better.

    >>> hamming_loss([[1, 0], [1, 1]], [[1, 0], [0, 1]])
    0.25
    """
    counted = count(y_true, y_pred, sample_weight)
    if not isinstance(counted, Indicators):
        return _right_and_wrong(counted, normalize=True)[1]
    _, fp, fn, _ = counted.by_label()
    return float((fp + fn).mean() / counted.total)


def balanced_accuracy_score(
    y_true: Column, y_pred: Column, *, sample_weight: Column | None = None, adjusted: bool = False
) -> float:
    """The mean recall of the classes with true rows. If `adjusted`, chance scores 0.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: How much each row counts.
        adjusted: Whether to rescale so that chance scores 0.

    Returns:
        A number up to 1. Higher is better.

    >>> balanced_accuracy_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.75
    """
    check_flags(adjusted=adjusted)
    matrix = count_labels(y_true, y_pred, sample_weight)
    classes = np.count_nonzero(formulas.support(matrix.outcomes))
    if classes < len(matrix.labels):
        warn(
            "Some classes have no true rows, and are left out of balanced accuracy.",
            undefined=False,
        )
    chance = 1 / classes if adjusted else 0.0
    with np.errstate(all="ignore"):
        return float(np.divide(matrix.balanced_accuracy - chance, 1 - chance))


def matthews_corrcoef(
    y_true: Column, y_pred: Column, *, sample_weight: Column | None = None
) -> float:
    """The correlation of truth and prediction, and 0 where that is undefined.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        sample_weight: How much each row counts.

    Returns:
        A number from -1 to 1, where 0 is chance.

    >>> matthews_corrcoef([0, 0, 1, 1], [1, 1, 0, 0])
    -1.0
    """
    mcc = count_labels(y_true, y_pred, sample_weight).mcc
    return mcc if mcc == mcc else 0.0


def _restricted_to(
    matrix: ConfusionMatrix[Label], labels: Iterable[object] | None
) -> ConfusionMatrix[Label]:
    """The matrix of these labels, in this order. Rows with any other label are dropped."""
    if labels is None:
        return ConfusionMatrix(matrix.labels, matrix.cells, declared_order=True)
    chosen = read_label_list(labels, matrix.labels)
    position = codes_by_label(chosen)
    new_codes = np.array([position.get(label, -1) for label in matrix.labels])
    truth, predicted = new_codes[matrix.cells.truth], new_codes[matrix.cells.predicted]
    if not (truth >= 0).any():
        raise InputError(f"None of labels ({listed(chosen)}) occurs in the truth.")
    kept = (truth >= 0) & (predicted >= 0)
    cells = Cells.summed(len(chosen), truth[kept], predicted[kept], matrix.cells.counts[kept])
    return ConfusionMatrix(tuple(chosen), cells, declared_order=True)


def confusion_matrix(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    sample_weight: Column | None = None,
    normalize: Literal["true", "pred", "all"] | None = None,
) -> Counts:
    """The counts, with the truth in rows. Rows with a label outside `labels` are dropped.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: The labels to include, in order. By default, all that occur, sorted.
        sample_weight: How much each row counts.
        normalize: Whether to divide by each `"true"` row, each `"pred"` column, or `"all"`.

    Returns:
        A square array, with a row and a column for each label.

    >>> confusion_matrix([0, 1, 1, 1], [0, 1, 0, 0])
    array([[1, 0],
           [2, 1]])
    """
    check_choice("normalize", normalize, ("true", "pred", "all", None))
    matrix = _restricted_to(count_labels(y_true, y_pred, sample_weight), labels)
    if len(matrix.labels) == 1:
        warn(
            "Only one label was found. Pass labels= for a matrix of the full shape.",
            undefined=False,
        )
    square = matrix.cells.square()
    if normalize is None:
        return square.astype(np.int64, copy=False) if has_integer_weights(sample_weight) else square
    axis = {"true": 1, "pred": 0, "all": None}[normalize]
    totals = square.sum(axis=axis, keepdims=True)
    return np.nan_to_num(formulas.share(square, totals), copy=False)


def multilabel_confusion_matrix(
    y_true: Column,
    y_pred: Column,
    *,
    sample_weight: Column | None = None,
    labels: Iterable[object] | None = None,
    samplewise: bool = False,
) -> Counts:
    """`[[TN, FP], [FN, TP]]` for each label or, if `samplewise`, for each row.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        sample_weight: How much each row counts.
        labels: The labels to include, in order. By default, all that occur, sorted.
        samplewise: Whether to count within each row of multilabel targets.

    Returns:
        An array of shape (labels, 2, 2), or (rows, 2, 2).

    >>> multilabel_confusion_matrix([0, 1, 1, 1], [0, 1, 0, 0], labels=[1])
    array([[[1, 0],
            [2, 1]]])
    """
    check_flags(samplewise=samplewise)
    counted = count(y_true, y_pred, sample_weight)
    if not samplewise:
        outcomes = np.array(outcomes_of(counted, labels))
    elif isinstance(counted, Indicators):
        scale = 1 if counted.weights is None else counted.weights
        outcomes = np.array(counted.only(labels).by_sample()) * scale
    else:
        raise InputError("samplewise=True needs multilabel targets.")
    as_integers = has_integer_weights(sample_weight) if samplewise else sample_weight is None
    tp, fp, fn, tn = outcomes
    blocks: Counts = np.array([tn, fp, fn, tp]).T.reshape(-1, 2, 2)
    return blocks.astype(np.int64) if as_integers else blocks


def cohen_kappa_score(
    y1: Column,
    y2: Column,
    *,
    labels: Iterable[object] | None = None,
    weights: Literal["linear", "quadratic"] | None = None,
    sample_weight: Column | None = None,
    replace_undefined_by: float = np.nan,
) -> float:
    """Agreement beyond chance. With `weights`, the order is that of `labels`, or else sorted.

    Args:
        y1: The labels that one rater gave.
        y2: The labels that the other gave.
        labels: The labels to include, in order. By default, all that occur, sorted.
        weights: Whether an error costs its `"linear"` or `"quadratic"` distance in the label order.
        sample_weight: How much each row counts.
        replace_undefined_by: What stands in for an undefined value.

    Returns:
        A number from -1 to 1, where 0 is chance.

    >>> cohen_kappa_score([0, 0, 1, 1], [0, 0, 0, 1])
    0.5
    """
    check_choice("weights", weights, ("linear", "quadratic", None))
    if not isinstance(replace_undefined_by, float | Real) or abs(replace_undefined_by) > 1:
        raise InputError(
            f"replace_undefined_by must be -1 to 1, not {quoted(replace_undefined_by)}."
        )
    matrix = count_labels(y1, y2, sample_weight)
    if weights or labels is not None:
        matrix = _restricted_to(matrix, labels)
    kappa = matrix.metric(f"{weights}_kappa" if weights else "kappa")
    if kappa == kappa:
        return kappa
    warn(f"Kappa is undefined here, and {replace_undefined_by} stands in.")
    return replace_undefined_by


def class_likelihood_ratios(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    sample_weight: Column | None = None,
    replace_undefined_by: float | Mapping[str, float] = np.nan,
) -> tuple[float, float]:
    """LR+ and LR-, for two classes of which the second is positive.

    Args:
        y_true: The true labels.
        y_pred: The predicted labels.
        labels: The negative and the positive class.
        sample_weight: How much each row counts.
        replace_undefined_by: What stands in for an undefined ratio: NaN, 1.0, or a dict by `"LR+"`
            and `"LR-"`.

    Returns:
        Recall over the false positive rate, and the false negative rate over specificity.

    >>> class_likelihood_ratios([0, 0, 1, 1], [0, 1, 1, 1])
    (2.0, 0.0)
    """
    for_plus, for_minus = _read_replacements(replace_undefined_by)
    counted = count_labels(y_true, y_pred, sample_weight)
    matrix = _restricted_to(counted, labels)
    if len(counted.labels) > 2 or len(matrix.labels) != 2:
        raise InputError(f"Likelihood ratios need two classes, not {listed(counted.labels)}.")

    def ratio(
        name: str, numerator: PerClass[Label], denominator: PerClass[Label], stand_in: float
    ) -> float:
        of_positives, of_negatives = float(numerator.array[1]), float(denominator.array[1])
        value = of_positives / of_negatives if of_negatives > 0 else stand_in
        if not of_negatives > 0 or value != value:
            warn(f"{name} is undefined here, and {value} stands in.")
        return value

    return (
        ratio("LR+", matrix.recall, matrix.false_positive_rate, for_plus),
        ratio("LR-", matrix.false_negative_rate, matrix.specificity, for_minus),
    )


def _read_replacements(given: float | Mapping[str, float]) -> tuple[float, float]:
    """What stands in for an undefined LR+, and for an undefined LR-."""
    if isinstance(given, Mapping):
        plus, minus = given.get("LR+"), given.get("LR-")
        if (
            isinstance(plus, int | float)
            and isinstance(minus, int | float)
            and not (plus < 1 or minus < 0 or minus > 1)
        ):
            return float(plus), float(minus)
    elif given == 1 or given != given:
        return float(given), float(given)
    raise InputError(
        "replace_undefined_by must be NaN, 1.0, or a dict with 'LR+' from 1 up and 'LR-' from 0 "
        f"to 1, not {quoted(given)}."
    )
