"""The rates of each class, which a matrix and a multilabel result both have."""

from collections.abc import Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from tallymark.catalogue import RATES
from tallymark.catalogue.of_counts import Rate, fbeta_rate
from tallymark.counts.per_class import PerClass, PerClassRate
from tallymark.inputs.values import L_co, Label, codes_by_label
from tallymark.render.frames import FrameColumns, Framed
from tallymark.render.tables import Shown

R_co = TypeVar("R_co", bound=PerClassRate[Any], default=PerClassRate[Any], covariant=True)


class Rated(Shown, Framed, Generic[L_co, R_co]):
    """Counts of some labels, which add. Each label is scored against all the others."""

    labels: tuple[L_co, ...]

    def _support(self) -> PerClass[L_co]:
        raise NotImplementedError

    def _rate(self, rate: Rate) -> R_co:
        raise NotImplementedError

    @cached_property
    def precision(self) -> R_co:
        """Share of each class's predictions that were right: TP / (TP + FP).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).precision[0], 3)
        0.6
        """
        return self._rate(RATES["precision"])

    @cached_property
    def recall(self) -> R_co:
        """Share of each class's true rows that were found: TP / (TP + FN).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).recall[0], 3)
        0.75
        """
        return self._rate(RATES["recall"])

    @cached_property
    def f1(self) -> R_co:
        """Harmonic mean of precision and recall: 2 TP / (2 TP + FN + FP).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).f1[0], 3)
        0.667
        """
        return self._rate(RATES["f1"])

    def fbeta(self, beta: float) -> R_co:
        """Like `f1`, with recall valued `beta` times as much as precision.

        Args:
            beta: A positive number. Above 1, recall matters more.

        Returns:
            Each class's value, with their averages.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).fbeta(2)[0], 3)
        0.714
        """
        return self._rate(fbeta_rate(beta))

    @cached_property
    def specificity(self) -> R_co:
        """Share of other classes' rows that were not taken for each class: TN / (TN + FP).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).specificity[0], 3)
        0.667
        """
        return self._rate(RATES["specificity"])

    @cached_property
    def negative_predictive_value(self) -> R_co:
        """Share of rows not predicted as each class that indeed were not: TN / (TN + FN).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).negative_predictive_value[0], 3)
        0.8
        """
        return self._rate(RATES["negative_predictive_value"])

    @cached_property
    def false_positive_rate(self) -> R_co:
        """Share of other classes' rows taken for each class: FP / (FP + TN). Lower is better.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).false_positive_rate[0], 3)
        0.333
        """
        return self._rate(RATES["false_positive_rate"])

    @cached_property
    def false_negative_rate(self) -> R_co:
        """Share of each class's true rows that were missed: FN / (FN + TP). Lower is better.

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).false_negative_rate[0], 3)
        0.25
        """
        return self._rate(RATES["false_negative_rate"])

    @cached_property
    def jaccard(self) -> R_co:
        """Intersection over union: TP / (TP + FP + FN).

        >>> round(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).jaccard[0], 3)
        0.5
        """
        return self._rate(RATES["jaccard"])

    @cached_property
    def support(self) -> PerClass[L_co]:
        """The true rows of each class, or the sum of their weights.

        >>> dict(ConfusionMatrix.from_counts([[3, 1], [2, 4]]).support)
        {0: 4, 1: 6}
        """
        return self._support()

    def to_columns(self) -> FrameColumns:
        """A row for each class, with its support and every rate.

        Returns:
            A list for each column's name, which any data frame accepts.

        >>> ConfusionMatrix.from_counts([[3, 1], [2, 4]]).to_columns()["support"]
        [4, 6]
        """
        columns = self.support.to_columns()
        return columns | {name: self._rate(rate).array.tolist() for name, rate in RATES.items()}

    @cached_property
    def _codes(self) -> Mapping[Label, int]:
        """The position of each label."""
        return MappingProxyType(codes_by_label(self.labels))

    def __radd__(self, other: int) -> Self:
        return self if isinstance(other, int) and other == 0 else NotImplemented
