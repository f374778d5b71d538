"""What independent rows of equal weight get, as in R: Wilson's interval, McNemar and DeLong."""

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.uncertainty.bounds import ConfidenceCurve, as_p_value, z_value


def wilson(successes: float, trials: float, tail: float) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    z, failures = z_value(tail), max(trials - successes, 0)
    middle = (successes + z**2 / 2) / (trials + z**2)
    reach = z * (successes * failures / trials + z**2 / 4) ** 0.5 / (trials + z**2)
    return middle - reach if successes else 0.0, middle + reach if failures else 1.0


def mcnemar(gains: Array, repeats: Array) -> tuple[str, float]:
    """McNemar's exact test. A row gains 1 if only the candidate is right, or -1."""
    from scipy.special import betainc

    fewer, more = sorted(round(float(repeats @ (gains == gain))) for gain in (1, -1))
    return "mcnemar", as_p_value(2 * float(betainc(more, fewer + 1, 0.5))) if more else 1.0


def delong_error(without: Floats, positive: Array, repeats: Array) -> float:
    """DeLong's standard error of an AUC or of a difference: the jackknife within each class."""
    rows, squares = (np.bincount(positive, x) for x in (repeats, repeats * without**2))
    return float(np.sqrt(squares @ (1 - 1 / rows)))


def delong_curve(area: float, error: float) -> ConfidenceCurve:
    """The intervals that pROC gives."""

    def ends(tail: float) -> tuple[float, float]:
        reach = z_value(tail) * error
        return max(area - reach, 0), min(area + reach, 1)

    return ConfidenceCurve(area, ends, "delong")
