"""An interval or a test from leaving out one unit at a time, where a unit is a cluster or a row.

Units are few, unequal, and often lopsided: most have no error, and some have many. So the quantile
is Student's for as many equal units as would be as informative, the scale is the logit, and part
of an unseen unit is added against each end.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.sums import distinct
from tallymark.errors import TooFewRowsError
from tallymark.uncertainty.bounds import RECOMPUTATIONS, Interval, Spread, z_value

FEWEST_CLUSTERS = 10
_FEWEST_EQUAL_CLUSTERS = 4
_LESS_DOUBT = 0.25
_MOST_SCALED = 16
_ROUNDING = 1e-13


class UnitSpread(NamedTuple):
    """A `Spread` over units.

    Attributes:
        equal_units: How many units of one size would be as informative.
        pulling: How many units pull the value down, and up.
        unseen: How far an unseen unit could move a single model's value down, and up.
        moves: What leaving out each unit does, if that was tried.
        unlike: How far an unseen unit that is unlike any seen one, such as a wholly wrong one,
            could move the value down, and up.
    """

    spread: Spread
    equal_units: float
    pulling: tuple[float, float]
    unseen: tuple[float, float]
    moves: Floats | None = None
    unlike: tuple[float, float] = (0.0, 0.0)

    def interval(self, level: float, least: float, most: float) -> Interval:
        """For a metric with this range."""
        # For few units, Student's quantile already allows for much of what is unseen.
        down, up = (move * max(1 - 5 / self.equal_units, 0) for move in self.unseen)
        straight = self.spread._replace(unseen=(down, up)).interval(level, -math.inf, math.inf)
        value = straight.estimate
        low, high = (_bent(value, end, least, most) for end in (straight.low, straight.high))
        # With no unit that errs, all that is known is that few do, and this is Wilson's bound on
        # how many. Each one that does err says more of how badly they do, and quarters it.
        doubt = 1 / (1 + self.equal_units / z_value(level) ** 2)
        if least > -math.inf:
            low = min(low, value - (value - least) * doubt * _LESS_DOUBT ** self.pulling[0])
        if most < math.inf:
            high = max(high, value + (most - value) * doubt * _LESS_DOUBT ** self.pulling[1])
        down, up = (value + move * doubt * (self.equal_units + 1) for move in self.unlike)
        low, high = min(low, down), max(high, up)
        return attrs.evolve(straight, low=max(low, least), high=min(high, most))

    def with_bias(self, bias: float) -> "UnitSpread":
        """With this bias in place of the one that leaving out units gave."""
        return self._replace(spread=self.spread._replace(centre=self.spread.estimate - bias))

    def beyond(self, moves: Floats, least: float, most: float) -> "UnitSpread":
        """With these moves of an unseen unit, on each side where the range has no end."""
        down = float(moves.min(initial=0)) * _LESS_DOUBT ** self.pulling[0]
        up = float(moves.max(initial=0)) * _LESS_DOUBT ** self.pulling[1]
        return self._replace(unlike=(down * (least == -math.inf), up * (most == math.inf)))

    def allowing_for(self, moves: Floats) -> "UnitSpread":
        """With an unseen unit that could also move the value by any of these amounts."""
        paired, alone = (
            (float(moves.min(initial=down)), float(moves.max(initial=up)))
            for down, up in (self.spread.unseen, self.unseen)
        )
        return self._replace(spread=self.spread._replace(unseen=paired), unseen=alone)

    def of_difference(self, reach: float) -> Spread:
        """For a difference between two models that lies within `reach` of zero.

        The result's `interval` agrees with its `p_value`.
        """
        scale = reach if reach < math.inf else abs(self.spread.estimate)
        step = max(
            *map(abs, (*self.spread.unseen, *self.unlike)),
            scale / self.equal_units * _LESS_DOUBT ** min(self.pulling),
        )
        return self.spread._replace(unseen=(-step, step))


def unit_spread(
    name: str,
    estimate: float,
    left_out: Floats,
    sizes: Array,
    clusters: str = "",
    repeats: Array | None = None,
) -> UnitSpread:
    """The uncertainty of a metric, or of a difference in one between two models.

    Args:
        name: The metric's, for errors.
        estimate: Its value on all the units.
        left_out: Its value without each unit in turn. To first order, that is the estimate less
            the unit's influence.
        sizes: How much of the metric rests on each unit, such as its rows or their weight.
        clusters: The units in words, if they are clusters.
        repeats: How many alike units each of these stands for, if not one.
    """
    times = np.ones(len(sizes)) if repeats is None else repeats.astype(np.float64)
    unit = "cluster" if clusters else "row"
    equal_units = _equal_units(name, sizes, times, unit)
    moves = left_out - estimate
    if not np.isfinite(moves).all():
        raise TooFewRowsError(f"{name} hangs on a single {unit}, so it has no interval.")
    moves[np.abs(moves) < _ROUNDING * max(abs(estimate), 1)] = 0
    units = float(times @ (sizes > 0))
    error = float(times @ (moves - times @ moves / times.sum()) ** 2 * (1 - 1 / units)) ** 0.5
    bias = float(times @ (moves * (1 - sizes / (times @ sizes))))  # which is zero for a mean
    spread = Spread(
        estimate,
        estimate - bias,
        error,
        _extremes(moves),
        "jackknife",
        degrees=equal_units - 1,
        clusters=clusters,
    )
    # A sample may lack a large unit that does as badly as its small ones. Their noise grows with
    # the root of their size, so that is how they are scaled up to the size of a typical row's unit.
    smaller = (times @ sizes) / equal_units / np.where(sizes > 0, sizes, np.inf)
    unseen = _extremes(moves * np.sqrt(smaller.clip(1, _MOST_SCALED)))
    pulling = float(times @ (moves > 0)), float(times @ (moves < 0))
    return UnitSpread(spread, equal_units, pulling, unseen, moves)


def _extremes(moves: Floats) -> tuple[float, float]:
    """What one more unit does, down and up, if it is the most extreme of these."""
    return -float(moves.max(initial=0)), -float(moves.min(initial=0))


def resampled_units(
    name: str,
    estimate: float,
    value: Callable[[Array], float],
    sizes: Array,
    clusters: str,
    random: "np.random.Generator",
) -> UnitSpread:
    """For a user's metric, whose `value` is computed with each cluster so many times.

    It gets the bootstrap, which unlike the jackknife suits a metric that has jumps.
    """
    count = len(sizes)
    equal_units = _equal_units(name, sizes, np.ones(count))
    drawn = (random.integers(count, size=count) for _ in range(RECOMPUTATIONS))
    values = np.array([value(np.bincount(some, minlength=count)) for some in drawn])
    resampled = Spread.of_resamples(name, estimate, values, (0.0, 0.0))
    error = resampled.error * (equal_units / (equal_units - 1)) ** 0.5
    # An unseen unit is taken to be as large as a seen one that is a standard deviation out.
    step = error / equal_units**0.5
    spread = resampled._replace(
        error=error, unseen=(-step, step), degrees=equal_units - 1, clusters=clusters
    )
    # A resample lacks k given clusters with a chance of exp(-k), which shows how many pull.
    slack = _ROUNDING * max(abs(estimate), 1)
    unmoved = (values >= np.nanmax(values) - slack), (values <= np.nanmin(values) + slack)
    down, up = (-math.log(x.mean()) if x.sum() > 1 else math.inf for x in unmoved)
    return UnitSpread(spread, equal_units, (down, up), spread.unseen)


def _equal_units(name: str, sizes: Array, times: Floats, unit: str = "cluster") -> float:
    """Kish's effective number of units, or an error if there are too few."""
    if (units := int(times @ (sizes > 0))) < FEWEST_CLUSTERS:
        raise TooFewRowsError(
            f"Too few {unit}s: an interval or test for {name} needs {FEWEST_CLUSTERS} or more "
            f"that bear on it, and there are {units}."
        )
    shares = sizes / (times @ sizes)
    if (equal_units := 1 / float(times @ shares**2)) < _FEWEST_EQUAL_CLUSTERS:
        raise TooFewRowsError(
            f"Too few {unit}s: {name} rests so much on the largest of {units:,} that they are "
            f"worth {math.floor(equal_units * 10) / 10} of equal size, and an interval or test "
            f"needs {_FEWEST_EQUAL_CLUSTERS}. Add {unit}s."
        )
    return equal_units


class ClassShares(NamedTuple):
    """How the classes are spread over the clusters.

    Attributes:
        sizes: For each cluster, its part in the variance of a metric that counts classes alike.
        shares: For each pair of a cluster and a class, the share of the class that is there.
        pairs: For each row or cell, its position among those.
        clusters: For each class, how many clusters have it.
    """

    sizes: Floats
    shares: Floats
    pairs: Array
    clusters: Array

    @classmethod
    def of(
        cls, clusters: Array, count: int, classes: Array, amounts: Array | None
    ) -> "ClassShares":
        width = int(classes.max(initial=0)) + 1
        places = clusters.astype(np.int64, copy=False) * width + classes
        few = count * width <= len(places)
        pairs, places = (
            (np.arange(count * width), places) if few else distinct(places, count * width)
        )
        owner, own_class = np.divmod(pairs, width)
        held = np.bincount(places, amounts, len(pairs))
        shares = held / np.where(held > 0, np.bincount(own_class, held)[own_class], 1)
        variances = np.bincount(own_class, shares**2)  # of a class's mean, as units vary alike
        sizes = np.bincount(owner, shares * variances[own_class], count).astype(np.float64)
        return cls(sizes, shares, places, np.bincount(own_class[held > 0]))


def _bent(value: float, end: float, least: float, most: float) -> float:
    """Where a step from `value` to `end` leads on the logit scale, or with no `most` on the log."""
    if not -math.inf < least < value < most:
        return end
    below, above = value - least, most - value
    growth = math.exp(min((end - value) * (1 / below + 1 / above), 700))
    if most == math.inf:
        return least + below * growth
    return least + (most - least) * below * growth / (below * growth + above)
