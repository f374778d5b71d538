"""Log loss, the Brier score and top-k accuracy."""

from collections.abc import Iterable
from functools import partial
from typing import Literal

import numpy as np

from tallymark._engine.arrays import FLOAT16, Array
from tallymark.errors import InputError, check_choice, check_integer, listed
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column
from tallymark.inputs.numbers import narrow_precision
from tallymark.inputs.tables import column_names
from tallymark.inputs.values import as_labels
from tallymark.metrics import class_scores
from tallymark.metrics.losses import squared_error_of_given, surprise, total_loss
from tallymark.sklearn.arguments import check_flags, read_target, total_weight, warn
from tallymark.sklearn.scoring import ScoredIndicators, ScoredLabels


def _read_probabilities(
    y_true: Column, y_proba: Column, sample_weight: Column | None, labels: object
) -> ScoredLabels | ScoredIndicators:
    """Read the truth with scores from 0 to 1, and warn of rows that do not add up to 1."""
    truth = read_target(y_true, "y_true")
    rows: ScoredLabels | ScoredIndicators
    if isinstance(truth, LabelColumn):
        rows = ScoredLabels.read(truth, y_proba, sample_weight)
    elif labels is None:
        rows = ScoredIndicators.read(truth, y_proba, sample_weight)
    else:
        raise InputError("y_true has a column for each class, so leave labels= out.")
    low, high = rows.low, rows.high
    if low < 0 or high > 1:
        raise InputError(
            f"Probabilities run from 0 to 1, but these reach {low if low < 0 else high}."
        )
    if rows.scores.ndim == 2:
        sums = np.einsum("ij->i", rows.scores)
        if max(sums.max() - 1, 1 - sums.min()) > np.finfo(sums.dtype).eps ** 0.5 + 1e-8:
            warn("The probabilities of some rows do not add up to 1.", undefined=False)
    return rows


def _sorted_labels(labels: Iterable[object] | None) -> Iterable[object] | None:
    """Sort `labels`, and warn if that changes them, since the columns are taken to be sorted."""
    if labels is None:
        return None
    given = list(as_labels(labels))
    if given != sorted(given):
        warn(
            f"The columns are taken to be in sorted order, {listed(sorted(given))}, not as listed.",
            undefined=False,
        )
    return sorted(given)


def _clipping_epsilon(given: Column, read: Array) -> float:
    """How far from 0 and 1 probabilities are clipped.

    scikit-learn takes the epsilon of the dtype that it was given, which reading may have widened.
    """
    if column_names(given) is None:
        narrow = narrow_precision(given)
    else:
        kinds = {str(kind).lower() for kind in getattr(given, "dtypes", ())}
        narrow = FLOAT16 if kinds == {"float16"} else None
    return float((narrow or np.finfo(read.dtype)).eps)


def log_loss(
    y_true: Column,
    y_proba: Column | None = None,
    *,
    normalize: bool = True,
    sample_weight: Column | None = None,
    labels: Iterable[object] | None = None,
    y_pred: Column | None = None,
) -> float:
    """The mean, or the sum, of -ln(probability of the true class).

    Args:
        y_true: The true labels, or one-hot rows.
        y_proba: The positive class's probability, or a column for each class in sorted order.
        normalize: Whether to give the mean, and not the sum.
        sample_weight: How much each row counts.
        labels: The class of each column of scores, if the truth lacks some.
        y_pred: The former name of `y_proba`.

    Returns:
        A number from 0 up. Lower is better.

    >>> log_loss([0, 1], [0.5, 0.5])
    0.6931471805599453
    """
    check_flags(normalize=normalize)
    given = [probabilities for probabilities in (y_proba, y_pred) if probabilities is not None]
    if len(given) != 1:
        raise InputError("Pass the probabilities once, as y_proba.")
    rows = _read_probabilities(y_true, given[0], sample_weight, labels)
    loss = partial(surprise, resolution=_clipping_epsilon(given[0], rows.scores))
    if isinstance(rows, ScoredIndicators):
        row, column = rows.truth.nonzero()
        weights = None if rows.weights is None else rows.weights[row]
        total = total_loss(rows.scores[row, column], weights, np.ones(len(row), bool), loss)
    elif rows.scores.ndim == 1:
        _, positive = rows.classes(_sorted_labels(labels))
        is_positive = rows.is_positive(positive).view(bool)
        total = total_loss(rows.scores, rows.weights, is_positive, loss)
    else:
        total = class_scores.total_log_loss(rows.by_class(_sorted_labels(labels)), loss)
    return total / total_weight(rows.weights, len(rows.scores)) if normalize else total


def brier_score_loss(
    y_true: Column,
    y_proba: Column,
    *,
    sample_weight: Column | None = None,
    pos_label: object = None,
    labels: Iterable[object] | None = None,
    scale_by_half: bool | Literal["auto"] = "auto",
) -> float:
    """The mean squared error, summed over the classes, and by default halved if there are two.

    Args:
        y_true: The true labels, or one-hot rows.
        y_proba: The positive class's probability, or a column for each class in sorted order.
        sample_weight: How much each row counts.
        pos_label: The positive class.
        labels: The class of each column of scores, if the truth lacks some.
        scale_by_half: Whether to halve the result. `"auto"` does so for two classes.

    Returns:
        A number from 0 to 2, or to 1 if halved. Lower is better.

    >>> brier_score_loss([0, 1], [0.5, 0.75])
    0.15625
    """
    check_choice("scale_by_half", scale_by_half, ("auto", True, False))
    rows = _read_probabilities(y_true, y_proba, sample_weight, labels)
    if isinstance(rows, ScoredIndicators):
        weights = None if rows.weights is None else rows.weights.repeat(rows.truth.shape[1])
        total = total_loss(rows.scores.ravel(), weights, rows.truth.ravel(), squared_error_of_given)
    elif rows.scores.ndim == 2:
        total = class_scores.total_squared_error(rows.by_class(_sorted_labels(labels)))
    elif len(rows.present) > 2:
        raise InputError(f"One column of probabilities cannot cover {listed(rows.present)}.")
    else:
        if pos_label is None and not isinstance(rows.present[0], str):
            pos_label = 1 if rows.present in ((0,), (-1,)) else rows.present[-1]
        is_positive = rows.is_positive(rows.positive(pos_label))
        total = 2 * total_loss(
            rows.scores, rows.weights, is_positive.view(bool), squared_error_of_given
        )
    two_classes = rows.scores.ndim == 1 or rows.scores.shape[1] == 2
    halved = two_classes if scale_by_half == "auto" else scale_by_half
    return total / total_weight(rows.weights, len(rows.scores)) / (2 if halved else 1)


def top_k_accuracy_score(
    y_true: Column,
    y_score: Column,
    *,
    k: int = 2,
    normalize: bool = True,
    sample_weight: Column | None = None,
    labels: Iterable[object] | None = None,
) -> float:
    """The share, or the number, of rows whose class is in the top `k`. Later columns win ties.

    Args:
        y_true: The true labels.
        y_score: The positive class's scores, or a column for each class in sorted order.
        k: How many of the highest scores count.
        normalize: Whether to give a share of the rows, and not their number.
        sample_weight: How much each row counts.
        labels: The class of each column of scores, if the truth lacks some.

    Returns:
        A share from 0 to 1, or a number of rows.

    >>> top_k_accuracy_score([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8], k=1)
    0.5
    """
    check_flags(normalize=normalize)
    check_integer("k", k, 1)
    rows = ScoredLabels.read(y_true, y_score, sample_weight)
    scored = rows.by_class(labels)
    scores = rows.scores
    if scores.shape[1:] == (2,):
        raise InputError("For two classes, pass the scores of the greater label alone.")
    if k >= (2 if scores.ndim == 1 else scores.shape[1]):
        warn(f"k={k} takes in every class, so the score is perfect and means nothing.")
    hits: Array
    if scores.ndim == 1:
        cut = 0.5 if rows.low >= 0 and rows.high <= 1 else 0
        hits = ((scores > cut) == scored.codes) | (k > 1)
    else:
        above, _, tied_later = class_scores.standings(scored)
        hits = above + tied_later < k
    total_hits = float(np.bincount(hits, rows.weights, 2)[1])
    return total_hits / total_weight(rows.weights, len(rows.scores)) if normalize else total_hits
