"""Two targets counted once: as a confusion matrix, or as multilabel indicators."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.counts.confusion import count_columns, count_small
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import FILL_OR_REMOVE, InputError, RowError, listed
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_shapes
from tallymark.inputs.policy import DEFAULTS
from tallymark.inputs.values import Label
from tallymark.metrics.formulas import Outcomes
from tallymark.sklearn import arguments

if TYPE_CHECKING:
    from tallymark._engine import indicators

Counted: TypeAlias = "ConfusionMatrix[Label] | Indicators"
NOT_INDICATORS = "A target of several columns must hold only 0 and 1: one column for each label."


def count(y_true: Column, y_pred: Column, sample_weight: Column | None) -> Counted:
    """Count targets of either kind. Labels come out sorted, and only those that occur."""
    if getattr(y_true, "ndim", 1) == 1:  # here several columns are indicators, not a mask
        matrix = count_small(y_true, y_pred, sample_weight, DEFAULTS)
        if matrix is not None:
            return matrix
    truth = arguments.read_target(y_true, "y_true")
    predicted = arguments.read_target(y_pred, "y_pred")
    if isinstance(truth, LabelColumn) != isinstance(predicted, LabelColumn):
        raise InputError("One of y_true and y_pred is multilabel and the other is not.")
    check_shapes(y_true=truth.shape, y_pred=predicted.shape)
    weights = arguments.read_sample_weight(sample_weight, truth.shape[0])
    if not isinstance(truth, LabelColumn):
        return Indicators(_indicator_matrix(truth), _indicator_matrix(predicted), weights)
    try:
        return count_columns(truth, predicted, weights, DEFAULTS)
    except RowError as error:  # its advice names options that these functions lack
        raise RowError(error.problem, error.count, error.first, FILL_OR_REMOVE) from None


def count_labels(
    y_true: Column, y_pred: Column, sample_weight: Column | None
) -> ConfusionMatrix[Label]:
    """Count the targets of a metric that has no multilabel form."""
    counted = count(y_true, y_pred, sample_weight)
    if isinstance(counted, Indicators):
        raise InputError(
            "This metric takes one label for each row, but the targets are multilabel."
        )
    return counted


def outcomes_of(counted: Counted, labels: Iterable[object] | None) -> Outcomes:
    """The outcomes of some labels, or of all. Rows of other labels still count against them."""
    if isinstance(counted, Indicators):
        return counted.only(labels).by_label()
    tp, fp, fn, tn = counted.outcomes
    if labels is None:
        return Outcomes(tp[:-1], fp[:-1], fn[:-1], tn[:-1])
    # An absent label gets the outcomes of the missing prediction, which never occurs here.
    chosen = arguments.read_label_list(labels, counted.labels)
    codes = np.array([counted._codes.get(label, -1) for label in chosen])
    return Outcomes(tp[codes], fp[codes], fn[codes], tn[codes])


class Indicators(NamedTuple):
    """Multilabel truth and predictions, each dense or sparse."""

    truth: Any
    predicted: Any
    weights: Array | None

    @property
    def labels(self) -> tuple[Label, ...]:
        return tuple(range(self.truth.shape[1]))

    @property
    def total(self) -> float:
        return arguments.total_weight(self.weights, self.truth.shape[0])

    def only(self, labels: Iterable[object] | None) -> "Indicators":
        """The columns of some labels."""
        if labels is None:
            return self
        chosen = arguments.read_label_list(labels, [0])
        if not set(chosen) <= set(self.labels):
            raise InputError(
                f"labels must be column numbers, 0 to {self.labels[-1]}: {listed(chosen)}."
            )
        columns = np.array(chosen, np.intp)
        return Indicators(self.truth[:, columns], self.predicted[:, columns], self.weights)

    def by_label(self) -> Outcomes:
        """The weighted outcomes of each label."""
        return self._outcomes(lambda pair: pair.by_label(self.weights), self.total)

    def by_sample(self) -> Outcomes:
        """The outcomes of each row's labels, unweighted."""
        return self._outcomes(lambda pair: pair.by_row(), self.truth.shape[1])

    def _outcomes(self, sums: "Callable[[indicators.Indicators], Array]", total: float) -> Outcomes:
        # Imported here, since most programs have one label a row and should not wait for it.
        from tallymark._engine.indicators import NotIndicatorsError, paired
        from tallymark.counts.label_sets import read_rows
        from tallymark.counts.label_sums import with_true_negatives

        truth, predicted, _ = self
        try:
            if type(truth) is type(predicted) is np.ndarray:  # arrays need no more reading
                pair = paired(truth, predicted, (len(truth), truth.shape[1]))
            else:
                pair = read_rows({"truth": truth, "y": predicted}, None, None, "raise").pair("y")
            return with_true_negatives(sums(pair), total)
        except (RowError, NotIndicatorsError):
            raise InputError(NOT_INDICATORS) from None


def _indicator_matrix(matrix: Any) -> Any:
    """A matrix of indicators whose columns can be chosen, in a dtype that the kernels take."""
    if matrix.dtype.kind not in "biuf":
        raise InputError(NOT_INDICATORS)
    if arguments.is_sparse(matrix):
        return matrix.tocsr()
    return matrix if matrix.dtype.isnative and matrix.dtype != np.float16 else matrix.astype(float)
