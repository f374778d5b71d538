"""A value for each class, and the rates that a matrix and a multilabel result both have."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import compress
from types import MappingProxyType
from typing import Any, Generic, Self, cast

import attrs
import numpy as np
from typing_extensions import TypeVar

from tallymark._engine.arrays import Array, Floats
from tallymark.catalogue import RATES
from tallymark.catalogue.forms import Average, ClassValues
from tallymark.catalogue.of_counts import Rate, fbeta_rate
from tallymark.errors import InputError, UnknownKeyError, listed, quoted
from tallymark.inputs.values import L, L_co, Label, as_label, codes_by_label
from tallymark.render.frames import DataFrameMixin, FrameColumns
from tallymark.render.tables import DisplayTable, Shown, number

_CLASSES_SHOWN = 30


def code_of(label: object, codes: Mapping[Label, int]) -> int:
    """The position of a user's label, or an error that lists the labels."""
    try:
        return codes[cast(Label, as_label(label, "The key"))]
    except (KeyError, InputError):
        message = f"There is no class {quoted(label)}. The labels are {listed(codes)}."
        raise UnknownKeyError(message) from None


@attrs.frozen(slots=False, eq=False, repr=False)
class PerClass(Mapping[L, float], Shown, DataFrameMixin, Generic[L]):
    """A read-only mapping from each label to its value, which is NaN where undefined.

    An average leaves out a class that occurs nowhere, and counts an undefined value of a class
    that does occur as the worst possible.

    Attributes:
        name: What the values are, such as `"recall"`.
        labels: The classes, in order.

    >>> import tallymark
    >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
    >>> dict(matrix.support)
    {'cat': 3, 'dog': 1}
    """

    name: str
    labels: tuple[L, ...]
    _values: Array
    _support: Floats
    _occurs: Floats
    _worst: float = 0.0

    @property
    def array(self) -> Floats:
        """The values, in the order of the labels.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.array.tolist()
        [1.0, 0.5]
        """
        return self._values.astype(np.float64)

    @property
    def macro(self) -> float:
        """The mean, with every class counting the same.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.macro
        0.75
        """
        return self._mean("macro")

    @property
    def weighted(self) -> float:
        """The mean, with each class counting as much as its true rows.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.weighted
        0.875
        """
        return self._mean("weighted")

    def without(self, *labels: object) -> Self:
        """These values less those of some classes, whose rows still count against the others.

        Args:
            labels: The classes to leave out, such as a background.

        Returns:
            The values of the other classes, whose averages are over those alone.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.without("cat").macro
        0.5
        """
        kept = np.ones(len(self), bool)
        kept[[code_of(label, self._codes) for label in labels]] = False
        fields = {field.alias: getattr(self, field.name) for field in attrs.fields(type(self))}
        changes: dict[str, Any] = {
            name: value[kept] for name, value in fields.items() if isinstance(value, np.ndarray)
        }
        return attrs.evolve(self, labels=tuple(compress(self.labels, kept)), **changes)

    def to_columns(self) -> FrameColumns:
        """The labels and their values, as columns that any data frame accepts.

        Returns:
            A list for each column, by its name.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.to_columns()
        {'label': ['cat', 'dog'], 'precision': [1.0, 0.5]}
        """
        return {"label": list(self.labels), self.name: self._values.tolist()}

    def _mean(self, average: Average, *fraction: Floats) -> float:
        values = ClassValues(self._values, self._support, self._occurs, self._worst, fraction)
        return values.mean(average)

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return codes_by_label(self.labels)

    def __getitem__(self, label: object) -> float:
        return cast(float, self._values[code_of(label, self._codes)].item())

    def __iter__(self) -> Iterator[L]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Mapping):
            return NotImplemented
        return self._codes.keys() == other.keys() and all(
            value == other[label] or (value != value and other[label] != other[label])
            for label, value in zip(self.labels, self._values.tolist(), strict=True)
        )

    def _tables(self) -> list[DisplayTable]:
        shown = zip(self.labels[:_CLASSES_SHOWN], self._values.tolist(), strict=False)
        rows = [[str(label), number(value)] for label, value in shown]
        hidden = len(self) - _CLASSES_SHOWN
        note = f"and {hidden:,} more classes" if hidden > 0 else ""
        return [DisplayTable(["", self.name], rows, note=note)]


@attrs.frozen(slots=False, eq=False, repr=False)
class PerClassRate(PerClass[L]):
    """A `PerClass` of fractions, such as precision or recall.

    >>> import tallymark
    >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
    >>> matrix.recall["dog"], matrix.recall.micro
    (1.0, 0.75)
    """

    _numerators: Floats = attrs.field(kw_only=True)
    _denominators: Floats = attrs.field(kw_only=True)

    @property
    def micro(self) -> float:
        """The fraction of all the classes' counts, pooled.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> matrix.precision.micro
        0.75
        """
        return self._mean("micro", self._numerators, self._denominators)

    @property
    def denominators(self) -> PerClass[L]:
        """What each class's fraction is out of.

        >>> import tallymark
        >>> matrix = tallymark.confusion(["cat", "cat", "cat", "dog"], ["cat", "cat", "dog", "dog"])
        >>> dict(matrix.precision.denominators)
        {'cat': 2.0, 'dog': 2.0}
        """
        return PerClass("denominator", self.labels, self._denominators, self._support, self._occurs)


R_co = TypeVar("R_co", bound=PerClassRate[Any], default=PerClassRate[Any], covariant=True)


class Rated(Shown, DataFrameMixin, Generic[L_co, R_co]):
    """The base of `ConfusionMatrix` and `Multilabel`: each label's rates against all the others."""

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
        """Let `sum` work, which starts from 0."""
        return self if isinstance(other, int) and other == 0 else NotImplemented
