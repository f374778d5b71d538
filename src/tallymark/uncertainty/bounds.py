"""`Interval`, and `ConfidenceCurve`, which gives one at any level and so also a p-value."""

import math
import sys
from bisect import bisect_left
from collections.abc import Callable
from numbers import Real
from statistics import NormalDist
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import attrs
import numpy as np

from tallymark.errors import InputError, Option, check_choice, quoted, spelled_for_report
from tallymark.render.tables import DisplayTable, Record, number

Unseen: TypeAlias = Literal["row", "cluster"]
"""What a sample of clusters may lack: a row, or also a whole cluster that is unlike any seen."""
GroupKey: TypeAlias = str | int | bool | tuple[str | int | bool, ...]

UNSEEN_CLUSTER = (
    "One more cluster could be wholly wrong or wholly right, which widens intervals. To allow only "
    "for clusters like those that were seen, pass ",
    Option("unseen", "row"),
    ".",
)
FEWEST = 10
"""How many rows a sample needs, how many clusters, and for a ranking how many of each class."""
_NO_SAMPLE_SIZE = (
    "The size of this sample is not known. That is so for a gap or two samples, for over 15,000 "
    "clusters, for figures that 0.2 stored, and for a weighted matrix outside the report of score."
)
_LARGEST_Z = 37.5  # past this, the normal tail underflows
_HALVINGS = 30


@attrs.frozen
class Noise:
    """How much an estimate varies, in a form that scales to a sample of any other size.

    Attributes:
        units: How many rows the sample has, or clusters if it has those. 0 if that is not known.
        error: The standard error, which falls with the root of the units.
        step: How far one more unit could move the estimate, which falls with the units themselves.
    """

    units: int = 0
    error: float = 0.0
    step: float = 0.0

    def reach(self, units: int, tail: float, power: float) -> float:
        """The least true value that a sample of `units` tells from zero with the chance `power`."""
        share = self.units / units
        error = (self.error or self.step) * math.sqrt(share)
        step = self.step * share
        return step + z_value(tail) * math.hypot(error, step) + z_value(1 - power) * error

    def units_needed(self, distance: float, tail: float, power: float) -> int:
        """The fewest units whose `reach` is within a distance."""
        check_level(power, "power")
        if not (isinstance(distance, Real) and 0 < abs(distance) < math.inf):
            raise InputError(f"Pass a number other than 0, such as 0.01, not {quoted(distance)}.")
        if not self.units:
            raise InputError(_NO_SAMPLE_SIZE)
        sizes = range(FEWEST, sys.maxsize)
        return FEWEST + bisect_left(
            sizes, True, key=lambda units: self.reach(units, tail, power) <= abs(distance)
        )


@attrs.frozen(slots=False)
class Interval(Record):
    """A value on the sample, and the range that holds the true value with confidence `level`.

    Attributes:
        estimate: The value on the sample.
        low: The lower end.
        high: The upper end.
        method: How the ends were found, such as `"wilson"`.
        level: The confidence.
        clusters: What was taken as independent, such as `"1,502 artists"`, unless it was rows.
        unseen_cluster: Whether an end is set by a whole cluster that is unlike any seen. With
            `unseen="row"` the interval would then be narrower.
        between: For a gap, the group with the higher value and the one with the lower.
        noise: The size of the sample and the standard error, for `rows_needed`.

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
    unseen_cluster: bool = False
    between: tuple[GroupKey, ...] = ()
    _metric: str = attrs.field(default="", eq=False, repr=False)
    noise: Noise = attrs.field(default=Noise(), eq=False, repr=False)

    def rows_needed(self, margin: float) -> int:
        """How many rows like these would give an interval of plus or minus a margin.

        Args:
            margin: Half of the width that is wanted, such as 0.01.

        Returns:
            The rows in all or, if the sample has clusters, the number of clusters.

        >>> matrix = ConfusionMatrix.from_counts([[400, 100], [100, 400]])
        >>> interval(matrix, "accuracy").rows_needed(0.01)
        6136
        """
        return self.noise.units_needed(margin, (1 - self.level) / 2, power=0.5)

    def _of_rows(self, rows: int) -> "Interval":
        """A copy that knows the number of rows, which sums of weights do not show."""
        if self.clusters or not self.noise.error + self.noise.step:
            return self
        return attrs.evolve(self, noise=attrs.evolve(self.noise, units=rows))

    def _named(self, metric: str) -> "Interval":
        """A copy that shows in Jupyter under the name of its metric."""
        return attrs.evolve(self, metric=metric)

    def _tables(self) -> list[DisplayTable]:
        header = ["metric", "estimate", f"{self.level * 100:g}% interval", "method"]
        row = [self._metric, number(self.estimate), self.span, self.method]
        note = f"From {self.clusters}. " if self.clusters else ""
        if self.unseen_cluster:
            note += spelled_for_report(UNSEEN_CLUSTER)
        if self._metric:
            return [DisplayTable(header, [row], note=note.strip(), labelled=1)]
        return [DisplayTable(header[1:], [row[1:]], note=note.strip(), labelled=0)]

    def __str__(self) -> str:
        source = f", from {self.clusters}" if self.clusters else ""
        if self.unseen_cluster:
            source += " and an unseen one"
        return f"{number(self.estimate)} ({self.level * 100:g}%: {self.span}{source})"

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle may lack the attributes that later releases added."""
        Interval.__init__(self, **{name.lstrip("_"): value for name, value in state.items()})

    @property
    def span(self) -> str:
        """The two ends as text, with enough decimals to tell them apart.

        >>> Interval(0.5, 0.4996, 0.5004, "wilson").span
        '0.4996 to 0.5004'
        """
        width = self.high - self.low
        decimals = min(9, max(3, 1 - int(np.log10(width)))) if width > 0 else 3
        return f"{self.low:.{decimals}f} to {self.high:.{decimals}f}"


class IntervalOptions(NamedTuple):
    """The options that every interval and test takes."""

    level: float
    seed: int
    unseen: Unseen

    def checked(self) -> "IntervalOptions":
        check_level(self.level)
        check_choice("unseen", self.unseen, get_args(Unseen))
        return self


class ConfidenceCurve(NamedTuple):
    """One sample's intervals at every level.

    Attributes:
        ends: Gives the two ends, from the chance that the true value lies beyond one of them.
    """

    estimate: float
    ends: Callable[[float], tuple[float, float]]
    method: str
    clusters: str = ""
    unseen_cluster: bool = False
    noise: Noise = Noise()

    def interval(self, level: float) -> Interval:
        """The interval at one level. It always includes the estimate."""
        tail = (1 - level) / 2
        low, *_, high = sorted(map(float, (*self.ends(tail), self.estimate)))
        noise = self.noise
        if noise.units and not noise.error + noise.step:
            # A classical interval has only its width to go by.
            noise = Noise(noise.units, (high - low) / 2 / z_value(tail))
        return Interval(
            self.estimate,
            low,
            high,
            self.method,
            level,
            self.clusters,
            self.unseen_cluster,
            noise=noise,
        )

    def p_value(self, level: float) -> float:
        """1 less the level at which the interval just reaches zero."""

        def excludes_zero(tail: float) -> bool:
            return all(end * self.estimate > 0 for end in self.ends(tail))

        # The search starts from the verdict at this level, so that the two cannot disagree.
        tail = (1 - level) / 2
        start = z_value(tail)
        low, high = (start, _LARGEST_Z) if excludes_zero(tail) else (0, start)
        for _ in range(_HALVINGS):
            middle = (low + high) / 2
            if excludes_zero(two_sided_p(middle) / 2):
                low = middle
            else:
                high = middle
        return two_sided_p((low + high) / 2) if low else 1.0


def check_level(level: float, name: str = "level") -> None:
    """Refuse a level that does not lie strictly between 0 and 1."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"{name} must lie between 0 and 1, such as 0.95, not {quoted(level)}.")


def z_value(tail: float) -> float:
    """The normal deviate that is exceeded with this chance."""
    return -NormalDist().inv_cdf(tail)


def two_sided_p(z: float) -> float:
    """The chance of a normal deviate at least this far from zero."""
    return as_p_value(math.erfc(abs(z) / math.sqrt(2)))  # 1 - erf would round to 0 past z = 8.3


def as_p_value(chance: float) -> float:
    """A chance, kept above 0 where floats underflow: no sample makes a difference certain."""
    return min(1.0, max(chance, sys.float_info.min))
