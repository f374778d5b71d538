"""`Metric` and `ScoreMetric`: a function with its name, direction and range."""

from collections.abc import Callable
from math import inf
from numbers import Real
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np

from tallymark.catalogue.forms import ClassValues, Form, Recounted
from tallymark.catalogue.influence import Influence, InfluenceByClass
from tallymark.errors import InputError, line_of, quoted

# The results that metrics read are built on the catalogue, so it cannot import their classes.
AnyMatrix: TypeAlias = Any
AnyCurves: TypeAlias = Any
_ROUNDING = 1e-9


class MetricError(InputError):
    """A user's metric could not be loaded, raised an exception, or returned no number.

    >>> try:
    ...     Metric("broken", lambda matrix: None)(confusion([0], [0]))
    ... except MetricError as error:
    ...     print(error)
    The metric 'broken' returned None. It must return one number, or NaN.
    """


@attrs.frozen(repr=False)
class _Declared:
    """What `Metric` and `ScoreMetric` share: their fields, and the checks of them."""

    name: str
    function: Callable[[Any], float]
    higher_is_better: bool = attrs.field(default=True, kw_only=True)
    low: float = attrs.field(default=-inf, kw_only=True)
    high: float = attrs.field(default=inf, kw_only=True)
    _distribution: str = attrs.field(default="", init=False, eq=False)

    def __attrs_post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise InputError(f"A metric's name is text, such as 'cost', not {quoted(self.name)}.")
        if not callable(self.function):
            raise InputError(f"{self.name} needs a function, not {quoted(self.function)}.")
        if not isinstance(self.higher_is_better, bool | np.bool_):
            raise InputError(f"{self.name}: higher_is_better must be True or False.")
        if not (
            isinstance(self.low, Real) and isinstance(self.high, Real) and self.low < self.high
        ):
            raise InputError(
                f"{self.name}: low and high must be numbers, with low below high, not "
                f"{quoted(self.low)} and {quoted(self.high)}."
            )

    @property
    def label(self) -> str | None:
        """For one class's metric, such as `recall[cat]`, the text in the brackets. Else None."""
        return None

    def _checked(self, function: Callable[[Any], object], result: object) -> float:
        """Call a user's function, and refuse anything but a number in the declared range."""
        try:
            value = function(result)
        except (Exception, SystemExit) as error:
            raise self._broken(f"raised {type(error).__name__}: {error}{line_of(error)}") from error
        if getattr(value, "shape", None) == () and hasattr(value, "item"):
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, Real):
            raise self._broken(f"returned {quoted(value)}. It must return one number, or NaN.")
        number = float(value)
        if number < self.low - _ROUNDING or number > self.high + _ROUNDING:
            raise self._broken(
                f"returned {number:g}, but declares a range from {self.low:g} to {self.high:g}."
            )
        return number

    def _broken(self, problem: str) -> MetricError:
        origin = f" from {self._distribution}" if self._distribution else ""
        return MetricError(f"The metric {quoted(self.name)}{origin} {problem}")

    def __repr__(self) -> str:
        kind = "Metric" if isinstance(self, Metric) else "ScoreMetric"
        return f"<{kind} {self.name}: {'higher' if self.higher_is_better else 'lower'} is better>"


@attrs.frozen(repr=False)
class Metric(_Declared):
    """One number for a `ConfusionMatrix`. It goes wherever the name of a metric does.

    Attributes:
        name: What results call it. It may not be one of tallymark's own names.
        function: Takes a matrix and returns a number, or NaN where the metric is undefined. For an
            interval it is called on some 500 resampled matrices.
        higher_is_better: The direction, for verdicts and best thresholds.
        low: The least value that it can take. No interval reaches below it.
        high: The greatest value that it can take.

    >>> import tallymark
    >>> worst = Metric("worst_recall", lambda matrix: min(matrix.recall.values()), low=0, high=1)
    >>> worst(tallymark.confusion([0, 0, 1, 1], [0, 0, 0, 1]))
    0.5
    """

    def __call__(self, matrix: AnyMatrix) -> float:
        """The value for a matrix, which is NaN where the metric is undefined."""
        if not hasattr(matrix, "outcomes"):
            raise InputError(
                f"{self.name} is a metric of a confusion matrix, not {quoted(matrix)}."
            )
        return self._of(matrix)

    def _of(self, matrix: AnyMatrix) -> float:
        return self._checked(self.function, matrix)

    def _form(self, matrix: AnyMatrix) -> Form:
        """How to compute the metric from cells that are coded like this matrix's."""
        return Recounted(lambda cells: self._of(matrix._with_cells(cells)))


@attrs.frozen(repr=False)
class KnownMetric(Metric):
    """A metric of ours, whose form is known.

    Attributes:
        bind: Gives the form for a matrix's labels.
        text: For one class's metric, the text in the brackets.
        reads_truth: Whether the value depends on the truth.
    """

    function: Callable[[Any], float] = attrs.field(
        init=False, eq=False, default=attrs.Factory(lambda self: self._of, takes_self=True)
    )
    bind: Callable[[AnyMatrix], Form] = attrs.field(eq=False)
    description: str = ""
    text: str | None = None
    reads_truth: bool = True

    @property
    def label(self) -> str | None:
        return self.text

    def _of(self, matrix: AnyMatrix) -> float:
        return float(self.bind(matrix).of(matrix.cells, matrix.outcomes))

    def _form(self, matrix: AnyMatrix) -> Form:
        return self.bind(matrix)


@attrs.frozen(repr=False)
class ScoreMetric(_Declared):
    """One number for `Curves`. It goes wherever the name of a metric of scores does.

    Attributes:
        name: What results call it. It may not be one of tallymark's own names.
        function: Takes curves and returns a number, or NaN where the metric is undefined.
        higher_is_better: The direction, for verdicts.
        low: The least value that it can take. No interval reaches below it.
        high: The greatest value that it can take.
        by_class: Takes a `CurvesByClass`. Without it, several classes get the mean of `function`
            over the classes that have rows, each against the rest.

    >>> import tallymark
    >>> gini = ScoreMetric("gini", lambda curves: 2 * curves.roc_auc - 1, low=-1, high=1)
    >>> gini(tallymark.curves([0, 1, 0, 1], [0.1, 0.2, 0.3, 0.4]))
    0.5
    """

    by_class: Callable[[Any], float] | None = attrs.field(default=None, kw_only=True)

    def __call__(self, curves: AnyCurves) -> float:
        """The value for `Curves` or a `CurvesByClass`, which is NaN where it is undefined."""
        if not hasattr(curves, "reliability"):
            raise InputError(f"{self.name} is a metric of curves, not of {quoted(curves)}.")
        if not hasattr(curves, "_true_labels"):
            return self._checked(self.function, curves)
        if self.by_class is not None:
            return self._checked(self.by_class, curves)
        values = np.array([self(curves[label]) for label in curves._true_labels()])
        if np.isnan(values).all():
            return np.nan
        worst = self.low if self.higher_is_better else self.high
        ones = np.ones(len(values))
        by_class = ClassValues(values, ones, ones, worst if abs(worst) < inf else np.nan)
        return by_class.mean("macro")


@attrs.frozen(repr=False)
class KnownScoreMetric(ScoreMetric):
    """A metric of ours, which declares how far each row moves it."""

    function: Callable[[Any], float] = attrs.field(eq=False)
    by_class: Callable[[Any], float] | None = attrs.field(default=None, eq=False, kw_only=True)
    low: float = attrs.field(default=0.0, kw_only=True)
    high: float = attrs.field(default=1.0, kw_only=True)
    description: str = ""
    text: str | None = None
    influence: Callable[[AnyCurves], Influence] | None = attrs.field(default=None, eq=False)
    influence_by_class: Callable[[Any], InfluenceByClass] | None = attrs.field(
        default=None, eq=False
    )
    """Without it, the influence on several classes is the mean of that on each."""
    shape: Literal["ranking", "area", "mean", "operating point"] = "ranking"
    """What kind of statistic it is, which decides how it gets an interval.

    In a mean, a row counts as a share of all the rows, and otherwise as a share of its class. An
    area has DeLong's test. An operating point has jumps, so its influence can be trusted and a
    leave-out cannot.
    """
    high_for_two: float | None = None
    """The greatest value with two classes, if that is less than `high`."""
    no_interval: str = ""
    """Why no interval or test would be honest, if none would."""

    @property
    def label(self) -> str | None:
        return self.text

    def _checked(self, function: Callable[[Any], Any], result: object) -> float:
        return float(function(result))
