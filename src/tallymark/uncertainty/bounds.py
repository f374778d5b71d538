"""`Interval`, and the arithmetic that its methods share."""

import math
import sys
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from statistics import NormalDist
from typing import NamedTuple, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from tallymark._engine.arrays import Array, Floats
from tallymark.errors import InputError, Option, TooFewRowsError, quoted
from tallymark.render.tables import Record, Table, number

V = TypeVar("V", float, Floats)
UNSEEN_ROWS = 0.5
RECOMPUTATIONS = 500
"""On how many resamples a user's metric is computed."""
_MOST_UNDEFINED = 0.01
_STRICTEST_QUANTILE = 0.99
_FEWEST_FOR_HILL = 5
_LIGHTEST = 1e-100


@attrs.frozen
class Interval(Record):
    """A value on the sample, and the range that holds the true value with confidence `level`.

    Attributes:
        estimate: The value on the sample.
        low: The lower end.
        high: The upper end.
        method: How the ends were found, such as `"wilson"`.
        level: The confidence.
        clusters: What was taken as independent, such as `"1,502 artists"`, unless it was rows.

    >>> import tallymark
    >>> matrix = tallymark.ConfusionMatrix.from_counts([[90, 10], [30, 70]])
    >>> print(tallymark.interval(matrix, "recall[1]"))
    0.700 (95%: 0.604 to 0.781)
    """

    estimate: float
    low: float
    high: float
    method: str
    level: float = 0.95
    clusters: str = ""
    _metric: str = attrs.field(default="", eq=False, repr=False)

    def _named(self, metric: str) -> "Interval":
        """The same, which shows in Jupyter under the name of its metric."""
        return attrs.evolve(self, metric=metric)

    def _tables(self) -> list[Table]:
        header = ["metric", "estimate", f"{self.level * 100:g}% interval", "method"]
        row = [self._metric, number(self.estimate), self.span, self.method]
        note, start = self.clusters and f"From {self.clusters}.", not self._metric
        return [Table(header[start:], [row[start:]], note=note, labelled=1 - start)]

    def __str__(self) -> str:
        source = f", from {self.clusters}" if self.clusters else ""
        return f"{number(self.estimate)} ({self.level * 100:g}%: {self.span}{source})"

    def _reaching(self, *ends: float) -> "Interval":
        """The same, widened to hold these values."""
        low, high = min(self.low, *ends), max(self.high, *ends)
        return attrs.evolve(self, low=float(low), high=float(high))

    @property
    def span(self) -> str:
        """The two ends as text, with enough decimals to tell them apart.

        >>> Interval(0.5, 0.4996, 0.5004, "wilson").span
        '0.4996 to 0.5004'
        """
        width = self.high - self.low
        decimals = min(9, max(3, 1 - int(np.log10(width)))) if width > 0 else 3
        return f"{self.low:.{decimals}f} to {self.high:.{decimals}f}"


Intervals: TypeAlias = Callable[[float], Interval]
"""One sample's interval at any level."""


def holding(intervals: Intervals, others: Intervals) -> Intervals:
    """The first intervals, widened to hold the others."""

    def widened(level: float) -> Interval:
        other = others(level)
        return intervals(level)._reaching(other.low, other.high)

    return widened


def wilson_interval(estimate: float, ends: Iterable[float], level: float) -> Interval:
    """From ends that follow from those of proportions, and which rounding may have crossed."""
    reached = *ends, estimate
    return Interval(estimate, min(reached), max(reached), "wilson", level)


class Spread(NamedTuple):
    """How far the true value may lie from a sample's."""

    estimate: float
    centre: float
    """The estimate less its bias."""
    error: float
    unseen: tuple[float, float]
    """How far a row that the sample lacks could move the value down, and up."""
    method: str
    draws: Floats | None = None
    """Resampled distances from the centre: a row for the lower end, and one for the upper."""
    degrees: float = math.inf
    slack: float = 0.0
    """How far off the centre may be, either way, for doubt about the bias."""
    clusters: str = ""

    @classmethod
    def of_resamples(
        cls, name: str, estimate: float, values: Floats, unseen: tuple[float, float]
    ) -> "Spread":
        """The plain bootstrap, which unlike the jackknife suits a metric that has jumps."""
        defined = values[np.isfinite(values)]
        if len(defined) < (1 - _MOST_UNDEFINED) * len(values):
            raise TooFewRowsError(
                f"{name} hangs on a few rows, and is undefined without them, so it has no interval."
            )
        bias, error = float(defined.mean()) - estimate, float(defined.std(ddof=1))
        # Resamples show only roughly the bias of a maximum or a minimum.
        slack = min(abs(bias), 0.75 * error)
        return cls(estimate, estimate - bias, error, unseen, "bootstrap", slack=slack)

    def interval(self, level: float, least: float, most: float) -> Interval:
        """From the resamples if there are any. Otherwise it agrees with `p_value`."""
        if self.draws is None:
            (low, low_error), (high, high_error) = self._normals()
            reach = t_value(level, self.degrees)
            low, high = low - reach * low_error, high + reach * high_error
        else:
            reachable = min(level, _STRICTEST_QUANTILE)
            rank = round((1 - reachable) / 2 * (self.draws.shape[1] - 1))
            stretch = z_value(level) / z_value(reachable)
            down, up = (np.partition(row, rank)[rank] * stretch for row in self.draws * [[1], [-1]])
            low, high = self.centre + down, self.centre - up
        low, high = min(max(low, least), self.estimate), max(min(high, most), self.estimate)
        return Interval(self.estimate, float(low), float(high), self.method, level, self.clusters)

    def tested(self, level: float, reach: float) -> tuple[Interval, float]:
        """The interval and the p-value of a difference that lies within `reach` of zero."""
        return self.interval(level, -reach, reach), self.p_value()

    def no_surer_than(self, other: "Spread") -> "Spread":
        """For a difference, with the larger of the two errors and of the two unseen units."""
        step = max(map(abs, (*self.unseen, *other.unseen)))
        return self._replace(error=max(self.error, other.error), unseen=(-step, step))

    def p_value(self) -> float:
        """Two-sided, for a true value of zero."""
        (low, low_error), (high, high_error) = self._normals()
        if self.estimate > 0 and low_error:
            return two_sided_p(low / low_error, self.degrees)
        if self.estimate < 0 and high_error:
            return two_sided_p(-high / high_error, self.degrees)
        return 1.0

    def _normals(self) -> list[tuple[float, float]]:
        return [
            (
                self.centre + slack + UNSEEN_ROWS * move,
                (self.error**2 + UNSEEN_ROWS * move**2) ** 0.5,
            )
            for move, slack in zip(self.unseen, (-self.slack, self.slack), strict=True)
        ]


def check_level(level: float, name: str = "level") -> None:
    """Refuse a confidence that is no share."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {quoted(level)}.")


def refuse_weights(weighted: bool) -> None:
    """Sums of weights alone say nothing of how many rows there were."""
    if weighted:
        raise InputError(
            "These counts are weighted, and came without the weights' squares, so their "
            "uncertainty is unknown. For one label of a multilabel result, pass the result itself "
            "with a metric such as 'recall[label]'. Otherwise pass the rows to confusion or curves "
            "with ",
            Option("weights"),
            " or, if each weight is a number of identical rows, give whole numbers to "
            "ConfusionMatrix.from_counts.",
        )


def refuse_tiny_weights(totals: Iterable[float]) -> None:
    """The squares of such weights underflow."""
    if any(0 < total < _LIGHTEST for total in totals):
        raise InputError(
            f"Weights that add up to less than {_LIGHTEST:g} are too small for an interval or a "
            "test. Multiply them all by one number."
        )


def refuse_elements(elementwise: bool) -> None:
    """Neighbouring elements go wrong together, so they say far less than as many rows would."""
    if elementwise:
        raise InputError(
            "This data was counted element by element, and the elements of one mask or sequence "
            "are not independent rows, so any uncertainty would come out far too small. Pass an id "
            "for each mask or sequence, as in clusters=range(len(truth)); for scores, that takes "
            "curves and no ScoreTally. If the elements really are independent, assert it by "
            "passing ravel() of each array."
        )


def contrast(values: Sequence[V]) -> V:
    """One model's values, or a candidate's less a baseline's."""
    return values[0] if len(values) == 1 else values[1] - values[0]


def finite_moves(moves: ArrayLike) -> Floats:
    """An unseen row that would leave a metric undefined is taken not to move it."""
    finite: Floats = np.nan_to_num(moves, posinf=0, neginf=0)
    return finite


def row_weights(sums: Array, squares: Array) -> Floats:
    """For sums of weights, the one weight whose rows would give the same sums and squares."""
    return np.where(squares > 0, squares / sums, sums)  # the squares of tiny weights underflow


def whole_rows(sums: Array, squares: Array) -> Array | None:
    """The numbers of rows behind sums of weights if all the rows weigh the same. Else None."""
    each = row_weights(sums, squares)
    if not len(each) or each.max() > each.min() * (1 + 1e-8):
        return None
    rows = np.rint(sums / each)
    return rows.astype(np.int64) if np.allclose(rows, sums / each, 1e-8, 0) else None


def z_value(level: float) -> float:
    """How many standard errors a two-sided interval reaches each way."""
    return -NormalDist().inv_cdf((1 - level) / 2)


def t_value(level: float, degrees: float) -> float:
    """Student's counterpart of `z_value`.

    It inverts Hill's normalising transform, since importing SciPy takes longer than most jobs do.
    """
    z, half = z_value(level), degrees - 0.5
    if degrees > 1e12:
        return z
    if degrees < _FEWEST_FOR_HILL:
        from scipy.special import stdtrit

        return -float(stdtrit(degrees, (1 - level) / 2))
    y = z**2
    for _ in range(12):
        y = (z / _hill_factor(y, half)) ** 2
    return math.sqrt(degrees * math.expm1(y / half))


def _hill_factor(y: float, half: float) -> float:
    scale = 48 * half**2
    series = (((-0.4 * y - 3.3) * y - 24) * y - 85.5) / (0.8 * y**2 + 100 + scale)
    return (series + y + 3) / scale + 1


def two_sided_p(z: float, degrees: float = math.inf) -> float:
    """The chance of a normal deviate, or Student's, at least this far from zero. 1 up to 0."""
    if z > 0 and degrees < _FEWEST_FOR_HILL:
        from scipy.special import stdtr

        return as_p_value(2 * float(stdtr(degrees, -z)))
    if z > 0 and degrees <= 1e12:
        y = (degrees - 0.5) * math.log1p(min(z, 1e100) ** 2 / degrees)
        z = _hill_factor(y, degrees - 0.5) * math.sqrt(y)
    return as_p_value(math.erfc(z / math.sqrt(2)))  # 1 - erf would round to 0 past z = 8.3


def as_p_value(chance: float) -> float:
    """A chance, kept above 0 where floats underflow: no sample makes a difference certain."""
    return min(1.0, max(chance, sys.float_info.min))


def wilson(successes: float, trials: float, level: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    z = z_value(level)
    middle = (successes + z**2 / 2) / (trials + z**2)
    reach = z * (successes * (trials - successes) / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return middle - reach if successes else 0.0, middle + reach if successes < trials else 1.0
