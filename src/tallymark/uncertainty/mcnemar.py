"""McNemar's exact test of two accuracies on the same rows, and an interval that agrees with it."""

import math

import numpy as np

from tallymark._engine.arrays import Floats
from tallymark.inputs.numbers import seeded
from tallymark.uncertainty.bounds import Interval, as_p_value, two_sided_p, z_value

_DRAWS, _MOST_DRAWS = 20_000, 10**6
_NEARLY_NORMAL = 500  # rows of each of two kinds, past which three moments beat the draws


def mcnemar(won: int, lost: int, rows: int, level: float, seed: int) -> tuple[Interval, float]:
    """The exact test, and an interval that rules out zero when the test does."""
    p = _sign_test(min(won, lost), won + lost)
    # With one unseen row against each end, these shares pass zero with the test's own chance.
    counts, tail = np.array([won, lost, rows - won - lost, 1.0]), (1 - level) / 2
    gains = np.array([[1.0, -1, 0, -1], [1, -1, 0, 1]])
    if np.sort(counts)[-2] >= _NEARLY_NORMAL:
        low, high = _by_moments(counts, gains, z_value(level))
    else:
        draws = round(min(max(50 / tail, _DRAWS), _MOST_DRAWS))  # enough to lie beyond each end
        shares = seeded(seed).standard_gamma(counts, (draws, 4)).T
        ends = np.sort(gains @ shares / shares.sum(axis=0))  # quicker than np.quantile
        low, high = ends[0, int(tail * draws)].item(), ends[1, -1 - int(tail * draws)].item()
    if (p < 1 - level) != (low > 0 or high < 0):  # the draws' own noise, in a borderline case
        nudge = 1e-12 if p < 1 - level else 0.0
        low, high = (nudge, high) if won > lost else (low, -nudge)
    return Interval((won - lost) / rows, low, high, "mcnemar", level), p


def _by_moments(counts: Floats, gains: Floats, z: float) -> list[float]:
    """Cornish and Fisher's quantiles of two means of gains under Dirichlet shares, at -z and z."""
    total = counts.sum()
    mean = gains @ counts / total
    second, third = ((gains - mean[:, None]) ** n @ counts / total / (total + 1) for n in (2, 3))
    skew = (z * z - 1) / 3 * third / second / (total + 2)
    ends: list[float] = (mean + np.sqrt(second) * [-z, z] + skew).tolist()
    return ends


def _sign_test(fewer: int, tosses: int) -> float:
    """The chance of a split at least this uneven, without the wait for SciPy's import."""
    if 2 * fewer + 1 >= tosses:
        return 1.0
    if tosses <= 1000:
        largest = math.comb(tosses, fewer) / 2**tosses
    elif tosses <= 1e8:
        ways = math.lgamma(tosses + 1) - math.lgamma(fewer + 1) - math.lgamma(tosses - fewer + 1)
        largest = math.exp(ways - tosses * math.log(2))
    else:  # the normal curve is now closer than the rounding of those logarithms
        return two_sided_p((tosses - 2 * fewer - 1) / tosses**0.5)
    heads = np.arange(fewer, max(0, fewer - 20 - 5 * math.isqrt(tosses)), -1)  # the rest are tiny
    return as_p_value(2 * largest * (1 + float((heads / (tosses - heads + 1)).cumprod().sum())))
