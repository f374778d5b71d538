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

    def minus(self, baseline: "LeaveOuts") -> "LeaveOuts":
        """The leave-outs of the difference from a baseline that has the same units."""
        span = self.limits[1] - self.limits[0]
        units = baseline.units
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

    sizes, repeats, rows, clusters = moves.units
    limits = moves.limits
    effective_units = kish(sizes, repeats) if clusters else rows
    bias, error = _bias_and_error(moves)
    centre = min(max(moves.estimate - bias, limits[0]), limits[1])

    steps = []  # how far one more unit could move the metric down, and up
    unseen_cluster = False
    for sign, limit in zip((-1, 1), limits, strict=True):
        step = max(_largest(sign * moves.copied), _largest(sign * moves.unseen))
        room = abs(limit - centre)
        if clusters and unseen == "cluster":
            # Where the range has no end, the cluster is made of the worst unseen row.
            worst = room if room < inf else _largest(sign * moves.unseen / moves.unseen_shares)
            whole_cluster = worst / (effective_units + 1)
            unseen_cluster |= whole_cluster > step * (1 + 1e-9) + 1e-12
            step = max(step, whole_cluster)
        steps.append(sign * min(step, room))

    def ends(tail: float) -> tuple[float, float]:
        # Korn and Graubard's widening, for having fewer units than rows.
        t_units, t_rows = stdtrit(np.maximum([effective_units - 1, rows - 1], 1), tail).tolist()
        widened = error * min(t_units / t_rows, 1e100)
        return (
            _end(-1, centre, widened, steps[0], limits, tail),
            _end(1, centre, widened, steps[1], limits, tail),
        )

    described = clusters.described() if clusters else ""
    if clusters:
        units = clusters.count_ids()
    elif (repeats % 1).any():
        units = 0  # weights differ within an entry, so its number of rows is unknown
    else:
        units = round(repeats.sum())
    noise = Noise(int(units), error, float(steps[1] - steps[0]) / 2)
    return ConfidenceCurve(moves.estimate, ends, moves.method, described, unseen_cluster, noise)


def kish(sizes: Array, repeats: Array) -> float:
    """Kish's effective sample size: how many equal units would be as informative as these."""
    return _dot(repeats, sizes) ** 2 / _dot(repeats, sizes**2)


def _dot(repeats: Array, values: Array) -> float:
    """A dot product that wakes no threads of the linear algebra library."""
    return float(np.einsum("i,i", repeats, values))


def _bias_and_error(moves: LeaveOuts) -> tuple[float, float]:
    """The bias and the standard error, by the jackknife or the bootstrap."""
    without, units = moves.without, moves.units
    shares = units.sizes / _dot(units.repeats, units.sizes)
    repeats = units.repeats * (units.sizes > 0)
    count = float(repeats.sum())
    defined = np.isfinite(without)
    resampled = moves.method == "bootstrap"
    if count < 1.5 or defined.mean() < 1 - _MOST_UNDEFINED * resampled:
        unit = "cluster" if units.clusters else "row"
        raise TooFewRowsError(f"it hangs on a single {unit}, and is undefined without that")
    if resampled:
        variance = without[defined].var() * count / (count - 1)
        return float(without[defined].mean()), float(variance) ** 0.5
    mean = _dot(repeats, without) / count
    variance = _dot(repeats, (without - mean) ** 2) * (count - 1) / count
    bias = _dot(repeats, without * (1 - shares)) if count < _MOST_UNITS_WITH_A_BIAS else 0
    return float(bias), float(variance) ** 0.5


def _largest(moves: Array) -> float:
    """The largest upward move, or 0. A move that leaves the metric undefined counts as none."""
    return float(moves.max(initial=0, where=np.isfinite(moves)))


def _end(
    sign: int, centre: float, error: float, step: float, limits: tuple[float, float], tail: float
) -> float:
    """The lower or upper end, after one more unit has moved the centre by a `step` that way.

    It is a quantile of the beta if the range has two ends, of the gamma if it has one, and of the
    normal if it has none.
    """
    from scipy.special import betaincinv, gammainccinv, gammaincinv

    behind, ahead = limits[::sign]
    span = abs(ahead - behind)
    mean = centre + step
    share = step / (ahead - centre) if step and span < inf else 0
    variance = (1 - share) / (1 + share) * (max(1 - 2 * share, 0) * error**2 + step**2)
    from_behind = sign * (mean - behind)
    to_ahead = sign * (ahead - mean)
    if min(variance, from_behind, to_ahead) <= 0:
        return mean
    if isfinite(span):
        concentration = (from_behind * to_ahead / variance - 1) / span
        alpha, beta = concentration * to_ahead, concentration * from_behind
        quantile = betaincinv(alpha, beta, tail) if concentration > 0 else 0
        return float(ahead - sign * span * quantile)
    if isfinite(ahead):
        quantile = gammaincinv(to_ahead**2 / variance, tail)
        return float(ahead - sign * quantile * variance / to_ahead)
    if isfinite(behind):
        quantile = gammainccinv(from_behind**2 / variance, tail)
        return float(behind + sign * quantile * variance / from_behind)
    return float(mean + sign * z_value(tail) * variance**0.5)
