"""What independent rows of equal weight get, as in R: Wilson's interval, McNemar and DeLong."""

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.uncertainty.bounds import ConfidenceCurve, as_p_value, z_value


def wilson(successes: float, trials: float, tail: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    z = z_value(tail)
    failures = max(trials - successes, 0)
    middle = (successes + z**2 / 2) / (trials + z**2)
    margin = z * (successes * failures / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    low = middle - margin if successes else 0.0
    high = middle + margin if failures else 1.0
    return low, high


def mcnemar(gains: Array, repeats: Array) -> tuple[str, float]:
    """McNemar's exact test, as its name and its p-value.

    A gain is 1 if only the candidate is right, and -1 if only the
    baseline is.
    """
    from scipy.special import betainc

    fewer, more = sorted(round(float(repeats @ (gains == gain))) for gain in (1, -1))
    return "mcnemar", as_p_value(2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0


def delong_error(without: Floats, positive: Array, repeats: Array) -> float:
    """DeLong's standard error of an AUC or of a difference: the jackknife within each class."""
    rows = np.bincount(positive, repeats)
    squares = np.bincount(positive, repeats * without**2)
    return float(np.sqrt(squares @ (1 - 1 / rows)))


def delong_curve(area: float, error: float) -> ConfidenceCurve:
    """The intervals that pROC gives."""

    def ends(tail: float) -> tuple[float, float]:
        margin = z_value(tail) * error
        return max(area - margin, 0), min(area + margin, 1)

    return ConfidenceCurve(area, ends, "delong")
