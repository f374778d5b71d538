"""The one rule that makes an interval from a metric's leave-outs. `docs/methods.md` states it.

A unit is a row, a weighted row or a cluster. Leaving out each unit gives the bias and the standard
error. Each end then adds the one more unit that would move the metric furthest that way, and reads
a beta quantile off the resulting mean and variance.
"""

from math import inf, isfinite
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import TooFewRowsError
from tallymark.evidence.clusters import Clusters
from tallymark.uncertainty.bounds import ConfidenceCurve, Noise, Unseen, z_value

NO_MOVES = np.zeros(0)
_MOST_UNDEFINED = 0.01
_MOST_UNITS_WITH_A_BIAS = 1e9  # past that, the sum of the leave-outs is only rounding


class Units(NamedTuple):
    """What was drawn at random. Rows that are alike have one entry.

    Attributes:
        sizes: How much of the metric rests on a unit: its weight or, for a rate, its denominator.
        repeats: How many units each entry stands for.
        rows: How many rows of equal weight the sample is worth, by Kish's formula.
        clusters: The cluster of each entry, if the units are clusters.
    """

    sizes: Array
    repeats: Array
    rows: float
    clusters: Clusters | None = None


class LeaveOuts(NamedTuple):
    """How far a metric moves as the sample changes by one unit.

    Attributes:
        limits: The range of the metric.
        without: The move from leaving out each unit. For the bootstrap, that of each resample.
        copied: The move from a copy of each unit, where no unseen row could do as much.
        unseen: The move from each of some rows that the sample may lack.
        unseen_shares: The share of all the weight that each such row would have.
    """

    estimate: float
    limits: tuple[float, float]
    units: Units
    without: Array
    copied: Array
    unseen: Array
    unseen_shares: Array | float
    method: str = "jackknife"

    def less(self, baseline: "LeaveOuts") -> "LeaveOuts":
        """The leave-outs of the difference from a baseline that has the same units."""
        span, units = self.limits[1] - self.limits[0], baseline.units
        return self._replace(
            estimate=self.estimate - baseline.estimate,
            limits=(-span, span),
            units=units._replace(sizes=units.sizes + self.units.sizes),
            without=self.without - baseline.without,
            copied=self.copied - baseline.copied,
            unseen=self.unseen - baseline.unseen,
        )


def confidence_curve(moves: LeaveOuts, unseen: Unseen) -> ConfidenceCurve:
    """The intervals of a metric, or of a difference."""
    from scipy.special import stdtrit  # which is slow to import

    (sizes, repeats, rows, clusters), limits = moves.units, moves.limits
    equal_units = kish(sizes, repeats) if clusters else rows
    bias, error = _bias_and_error(moves)
    centre = min(max(moves.estimate - bias, limits[0]), limits[1])

    steps, unseen_cluster = [], False
    for sign, limit in zip((-1, 1), limits, strict=True):
        step = max(_largest(sign * moves.copied), _largest(sign * moves.unseen))
        room = abs(limit - centre)
        if clusters and unseen == "cluster":
            # Where the range has no end, the cluster is made of the worst unseen row.
            worst = room if room < inf else _largest(sign * moves.unseen / moves.unseen_shares)
            whole_cluster = worst / (equal_units + 1)
            unseen_cluster |= whole_cluster > step * (1 + 1e-9) + 1e-12
            step = max(step, whole_cluster)
        steps.append(sign * min(step, room))

    def ends(tail: float) -> tuple[float, float]:
        of_units, of_rows = stdtrit(np.maximum([equal_units - 1, rows - 1], 1), tail).tolist()
        widened = error * min(of_units / of_rows, 1e100)
        return (
            _end(-1, centre, widened, steps[0], limits, tail),
            _end(1, centre, widened, steps[1], limits, tail),
        )

    described = clusters.described() if clusters else ""
    # Weights that differ within an entry leave its number of rows unknown, and so no whole number.
    units = clusters.count_ids() if clusters else round(repeats.sum()) * (not (repeats % 1).any())
    noise = Noise(int(units), error, float(steps[1] - steps[0]) / 2)
    return ConfidenceCurve(moves.estimate, ends, moves.method, described, unseen_cluster, noise)


def kish(sizes: Array, repeats: Array) -> float:
    """How many units of one size would say as much as these."""
    return _total(repeats, sizes) ** 2 / _total(repeats, sizes**2)


def _total(repeats: Array, values: Array) -> float:
    """A dot product that wakes no threads of the linear algebra library."""
    return float(np.einsum("i,i", repeats, values))


def _bias_and_error(moves: LeaveOuts) -> tuple[float, float]:
    without, (sizes, repeats, *_) = moves.without, moves.units
    shares, repeats = sizes / _total(repeats, sizes), repeats * (sizes > 0)
    count, defined = float(repeats.sum()), np.isfinite(without)
    resampled = moves.method == "bootstrap"
    if count < 1.5 or defined.mean() < 1 - _MOST_UNDEFINED * resampled:
        unit = "cluster" if moves.units.clusters else "row"
        raise TooFewRowsError(f"it hangs on a single {unit}, and is undefined without that")
    if resampled:
        variance = without[defined].var() * count / (count - 1)
        return float(without[defined].mean()), float(variance) ** 0.5
    mean = _total(repeats, without) / count
    variance = _total(repeats, (without - mean) ** 2) * (count - 1) / count
    bias = _total(repeats, without * (1 - shares)) if count < _MOST_UNITS_WITH_A_BIAS else 0
    return float(bias), float(variance) ** 0.5


def _largest(moves: Array) -> float:
    """One more unit that would leave a metric undefined is taken not to move it."""
    return float(moves.max(initial=0, where=np.isfinite(moves)))


def _end(
    sign: int, centre: float, error: float, step: float, limits: tuple[float, float], tail: float
) -> float:
    """The lower or upper end, after one more unit has moved the centre by a `step` that way.

    The law is the beta on a range with two ends, the gamma with one, and the normal with none.
    """
    from scipy.special import betaincinv, gammainccinv, gammaincinv

    behind, ahead = limits[::sign]
    span, mean = abs(ahead - behind), centre + step
    share = step / (ahead - centre) if step and span < inf else 0
    variance = (1 - share) / (1 + share) * (max(1 - 2 * share, 0) * error**2 + step**2)
    come, to_go = sign * (mean - behind), sign * (ahead - mean)
    if min(variance, come, to_go) <= 0:
        return mean
    if isfinite(span):
        size = (come * to_go / variance - 1) / span
        left = betaincinv(size * to_go, size * come, tail) if size > 0 else 0
        return float(ahead - sign * span * left)
    if isfinite(ahead):
        return float(ahead - sign * gammaincinv(to_go**2 / variance, tail) * variance / to_go)
    if isfinite(behind):
        return float(behind + sign * gammainccinv(come**2 / variance, tail) * variance / come)
    return float(mean + sign * z_value(tail) * variance**0.5)
