"""Metrics that depend on the set of classes, where a model predicts labels that are never true.

Such a label may be a class, or only a way to be wrong. Unless the classes were declared, both are
fair readings, and a model may not profit from either. Which metrics this moves is found by trying
them, so that users' own are covered too.

"No prediction" is such a label as well. Between two classes there is only one way to be wrong, so a
row without an answer may not profit from being a true negative.
"""

import re
from contextlib import suppress
from math import isclose, isnan
from typing import Any, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Mask
from tallymark.catalogue import Metric, MetricError
from tallymark.catalogue.metric import KnownMetric
from tallymark.counts.label_sums import with_true_negatives
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.multilabel import Multilabel, MultilabelMetric
from tallymark.errors import InputError, Option, TooFewRowsError, UnknownKeyError, Wording, listed
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import share

Counts: TypeAlias = ConfusionMatrix[Any] | Multilabel[Any]
_FAINT = 1e-12
_OF_NEGATIVES = re.compile(
    r"[a-z_]*(specificity|false_positive_rate|negative_predictive|likelihood_ratio|youden_j\[)"
)


def unflattered(counts: Counts, metric: Metric) -> float | None:
    """The metric with labels that are never true as mere mistakes, if that is worse. Else None."""
    if (answered := _answered_wrongly(counts, metric)) is not None:
        return _if_worse(metric, metric(counts), metric(answered))
    true = counts._presence[0] > 0
    if counts.declared_order or metric.label is not None or true.all():
        return None
    with suppress(InputError):  # then the metric needs those classes, and has no second reading
        if isinstance(counts, Multilabel):
            other = _of_true_labels(counts, metric, true)
        else:
            # A class whose rows weigh next to nothing can only matter by being there.
            cells = counts.cells
            scale = np.where(np.append(true, True)[cells.predicted], 1, _FAINT)
            faint = counts._with_cells(cells._replace(counts=cells.counts * scale))
            if _same(metric(faint), metric(_only(faint, true))):
                return None
            other = metric(_only(counts, true))
        return _if_worse(metric, metric(counts), other)
    return None


def _if_worse(metric: Metric, value: float, other: float) -> float | None:
    worse = other < value if metric.higher_is_better else other > value
    return other if worse and not _same(value, other) else None


def _answered_wrongly(counts: Counts, metric: Metric) -> ConfusionMatrix[Any] | None:
    """For a rate of true negatives: a matrix of two classes, with the wrong one for no answer."""
    if not (isinstance(counts, ConfusionMatrix) and isinstance(metric, KnownMetric)):
        return None
    size, truth, predicted, amounts = counts.cells
    if size != 2 or not (_OF_NEGATIVES.match(metric.name) and (predicted == size).any()):
        return None
    wrong = np.where(predicted == size, 1 - truth, predicted)
    return counts._with_cells(Cells.summed(size, truth, wrong, amounts))


def two_readings(counts: Counts, metric: Metric, other: float) -> Wording:
    """What to say of a value that is `other` once it is `unflattered`."""
    if _answered_wrongly(counts, metric) is not None:
        return (
            f"{metric.name} is {metric(counts):.3g} only if rows with no prediction count as true "
            f"negatives, and {other:.3g} if they count as the wrong class. Use the recall of each "
            "class, or fill in those predictions."
        )
    never = [label for label, rows in counts.support.items() if not rows]
    as_misses = (", with ", Option("unlisted", "wrong")) * isinstance(counts, ConfusionMatrix)
    return (
        f"The truth has no rows of {listed(never)}. With them as classes {metric.name} is "
        f"{metric(counts):.3g}, and as mere mistakes {other:.3g}. List the classes in ",
        Option("labels"),
        as_misses,
        ".",
    )


def refuse_flattered(counts: Counts, metric: Metric) -> None:
    """Refuse to compare a figure that has a worse reading."""
    if (value := unflattered(counts, metric)) is not None:
        raise TooFewRowsError(two_readings(counts, metric, value))


def refuse_unlike_classes(old: Counts, new: Counts, metric: Metric) -> None:
    """Refuse a comparison in which a label that only a model has would move a figure."""
    for own, others in ((old, new), (new, old)):
        refuse_flattered(own, metric)
        foreign = (others._presence[1] > 0) & (own._presence[1] == 0)
        if own.declared_order or not foreign.any():
            continue
        with suppress(UnknownKeyError, MetricError):  # the metric may be about such a label
            if not _same(metric(own), metric(_only(own, ~foreign))):
                extra = listed([own.labels[code] for code in np.flatnonzero(foreign)])
                raise TooFewRowsError(
                    f"{metric.name} depends on the set of classes, and only one model has {extra}. "
                    "List the classes in ",
                    Option("labels"),
                    ".",
                )


def _same(one: float, other: float) -> bool:
    return isclose(one, other, rel_tol=1e-7, abs_tol=1e-9) or (isnan(one) and isnan(other))


def _only(counts: Counts, kept: Mask) -> Counts:
    """The counts of some classes. In a matrix, a prediction of any other becomes a missing one."""
    labels = tuple(counts.labels[code] for code in np.flatnonzero(kept))
    if isinstance(counts, Multilabel):
        counted = counts._counted._replace(by_label=counts._counted.by_label[..., kept])
        return attrs.evolve(counts, labels=labels, counted=counted)
    codes = np.where(kept, kept.cumsum() - 1, len(labels)).tolist()
    return ConfusionMatrix(labels, counts.cells.moved(codes, len(labels)))


def _of_true_labels(counts: Multilabel[Any], metric: Metric, true: Mask) -> float:
    """Each row keeps its mistakes, but only true labels can be rightly left off it."""
    assert isinstance(metric, MultilabelMetric)
    if isinstance(metric.basis, KnownMetric):
        return metric(_only(counts, true))
    size, counted = int(true.sum()), counts._counted
    terms = metric.basis(with_true_negatives(counted.kinds, size), size)
    return float(share(*(terms * counted.kind_amounts[0]).sum(1)))
