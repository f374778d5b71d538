"""The stricter reading of counts in which a model gives labels that are never true, or no answer.

Say that the truth has cats and dogs, and a model sometimes answers "fox". That stray label may be a
third class, or only a way to be wrong, and the model must not profit from either reading. So the
counts are resolved a second time, with stray labels as misses. Between two classes there is only
one way to be wrong, so there a miss must not profit from being a true negative.

Which metrics could profit is found by trying them, so that users' own metrics are covered too.
"""

from collections.abc import Collection
from contextlib import suppress
from itertools import compress
from math import isclose, isnan
from typing import Any, TypeAlias

import attrs
import numpy as np

from tallymark.catalogue import Metric, MetricError
from tallymark.counts.matrix import ConfusionMatrix, matrix_of, table_of
from tallymark.counts.multilabel import Multilabel
from tallymark.errors import InputError, Option, TooFewRowsError, UnknownKeyError, Wording, listed
from tallymark.evidence.count_table import PREDICTED, TRUTH, CountTable
from tallymark.evidence.resolve import resolve
from tallymark.inputs.policy import Policy
from tallymark.inputs.values import Label
from tallymark.metrics.cells import Cells

Counts: TypeAlias = ConfusionMatrix[Any] | Multilabel[Any]
_TINY_WEIGHT = 1e-12
_TYPICAL_CELLS = Cells(
    2, np.array([0, 0, 1, 1]), np.array([0, 1, 0, 1]), np.array([80, 20, 10, 90])
)


def true_classes(counts: Counts) -> tuple[Label, ...]:
    """The labels that are real classes: all if they were declared, else those with true rows."""
    if counts.declared_order:
        return counts.labels
    return tuple(compress(counts.labels, counts.support.array))


def with_strays_as_misses(table: CountTable, classes: Collection[Label]) -> CountTable:
    """A coded table, resolved again with only these classes."""
    (order,) = table.columns[TRUTH].orders
    kept = order._replace(labels=tuple(label for label in order.labels if label in classes))
    policy = Policy(kept, frozenset(classes), missing="wrong", unlisted="wrong")
    return resolve(table.filled().pruned(), policy).coded(*table.of_kind("predicted"))


def stricter(
    counts: Counts, metric: Metric, classes: Collection[Label] | None = None
) -> Counts | None:
    """The stricter reading of some counts, or None if the metric is no worse on it.

    For one group's counts, `classes` are the true classes of all the rows.
    """
    classes = set(true_classes(counts) if classes is None else classes)
    has_strays = not classes.issuperset(counts.labels)
    strict: Counts | None = None
    with suppress(InputError):  # a metric that needs the stray labels has no second reading
        if isinstance(counts, Multilabel):
            if has_strays and metric.label is None:
                strict = _restricted_to(counts, classes)
        elif has_strays or len(classes) == 2:
            strict = _stricter_matrix(counts, metric, classes)
        if strict is not None and _is_better(metric, metric(counts), metric(strict)):
            return strict
    return None


def _stricter_matrix(
    matrix: ConfusionMatrix[Any], metric: Metric, classes: set[Label]
) -> ConfusionMatrix[Any] | None:
    """The matrix with its strays as misses or, of two classes, its misses as the wrong class.

    It returns None if neither change could matter to the metric.
    """
    size, _, predicted, counts = matrix.cells
    strays = np.array([label not in classes for label in matrix.labels] + [False])
    unanswered = bool((predicted == size).any())
    if not (strays.any() or unanswered):
        return None
    strict = _restricted_to(matrix, classes)
    # A class whose rows weigh next to nothing can only matter by being there.
    faint_counts = counts * np.where(strays[predicted], _TINY_WEIGHT, 1)
    faint = matrix._with_cells(matrix.cells._replace(counts=faint_counts))
    depends_on_classes = not same_value(metric(faint), metric(_restricted_to(faint, classes)))
    if (
        len(classes) == 2
        and (unanswered or not depends_on_classes)
        and _rewards_misses(metric, strict)
    ):
        table = table_of(strict)
        truth, answers = table.columns.values()
        # Code 2 is a missing prediction, and it becomes the class that the row does not have.
        codes = np.where(answers.codes == 2, 1 - truth.codes, answers.codes)
        wrong = answers._replace(codes=codes)
        return matrix_of(table._replace(columns={TRUTH: truth, PREDICTED: wrong}).summed())
    return strict if depends_on_classes else None


def _rewards_misses(metric: Metric, matrix: ConfusionMatrix[Any]) -> bool:
    """Whether more rows with no answer would improve the metric, for a typical model."""
    before = metric(matrix._with_cells(_TYPICAL_CELLS))
    _, truth, predicted, counts = _TYPICAL_CELLS
    for code in (0, 1):
        # Add 10 rows of this class with code 2, the missing prediction.
        cells = Cells.summed(
            2, np.append(truth, code), np.append(predicted, 2), np.append(counts, 10)
        )
        if _is_better(metric, metric(matrix._with_cells(cells)), before):
            return True
    return False


def _restricted_to(counts: Any, classes: Collection[Label]) -> Any:
    """The counts of some classes. Each row keeps its mistakes, whatever they were called."""
    if isinstance(counts, ConfusionMatrix):
        return matrix_of(with_strays_as_misses(table_of(counts), classes))
    kept = np.array([label in classes for label in counts.labels])
    counted = counts._counted._replace(by_label=counts._counted.by_label * kept)
    return attrs.evolve(counts, counted=counted, strays=int((~kept).sum()))


def stricter_reading_message(counts: Counts, strict: Counts, metric: Metric) -> Wording:
    """What to say of a metric that is worse on the stricter reading."""
    shown, other = f"{metric(counts):.3g}", f"{metric(strict):.3g}"
    if isinstance(counts, ConfusionMatrix) and counts.labels == strict.labels:
        return (
            f"{metric.name} is {shown} only if rows with no prediction count as true negatives, "
            f"and {other} if they count as the wrong class. Use the recall of each class, or fill "
            "in those predictions."
        )
    never_true = [label for label, rows in counts.support.items() if not rows]
    as_misses = (
        (", with ", Option("unlisted", "wrong")) if isinstance(counts, ConfusionMatrix) else ()
    )
    return (
        f"The truth has no rows of {listed(never_true)}. With them as classes {metric.name} is "
        f"{shown}, and as mere mistakes {other}. List the classes in ",
        Option("labels"),
        as_misses,
        ".",
    )


def refuse_if_stricter_is_worse(
    counts: Counts, metric: Metric, classes: Collection[Label] | None = None
) -> None:
    """Refuse to compare a figure that has a worse reading."""
    if (strict := stricter(counts, metric, classes)) is not None:
        raise TooFewRowsError(stricter_reading_message(counts, strict, metric))


def refuse_unlike_classes(
    old: Counts, new: Counts, metric: Metric, classes: Collection[Label] | None = None
) -> None:
    """Refuse a comparison in which a label that only one model has would move a figure."""
    for counts, other in ((old, new), (new, old)):
        refuse_if_stricter_is_worse(counts, metric, classes)
        _, occurs_here = counts._presence
        _, occurs_there = other._presence
        only_there = np.flatnonzero((occurs_there > 0) & (occurs_here == 0))
        foreign = [counts.labels[i] for i in only_there if counts.labels[i] not in (classes or ())]
        if counts.declared_order or not foreign:
            continue
        with suppress(UnknownKeyError, MetricError):  # the metric may be about such a label
            remaining = set(counts.labels).difference(foreign)
            if not same_value(metric(counts), metric(_restricted_to(counts, remaining))):
                raise TooFewRowsError(
                    f"{metric.name} depends on the set of classes, and only one model has "
                    f"{listed(foreign)}. List the classes in ",
                    Option("labels"),
                    ".",
                )


def same_value(one: float, other: float) -> bool:
    """Whether two values of a metric differ by no more than rounding."""
    return isclose(one, other, rel_tol=1e-7, abs_tol=1e-9) or (isnan(one) and isnan(other))


def _is_better(metric: Metric, value: float, other: float) -> bool:
    better = value > other if metric.higher_is_better else value < other
    return better and not same_value(value, other)
