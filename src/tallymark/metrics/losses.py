"""The losses of probabilities: log loss and the Brier score.

Logits are kept as log-odds, since as probabilities 40 and 50 would both round to 1.
"""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from tallymark._engine import over_rows
from tallymark._engine.arrays import BFLOAT16, FLOAT16, Array, Floats
from tallymark._engine.ranking import Ranked
from tallymark._engine.rows import given_probabilities
from tallymark.errors import InputError, Option

ROUNDING = 1e-4
"""How far outside 0 to 1 a probability may lie, as rounded model output does."""

_MOST_ROUNDING = 0.05
"""The most that rounding to a few decimals may take from a row's sum, or add to it."""

Loss: TypeAlias = Callable[[Floats], Floats]
_AT_ONCE = 1 << 15
_RESOLUTION = float(np.finfo(np.float64).eps)
"""How near to 0 or 1 a probability can be. It is the same for every dtype, so that a loss does not
depend on the format that the scores came in."""
_CERTAIN_MISTAKE = -np.log(_RESOLUTION)


def surprise(given: Floats, resolution: float = _RESOLUTION) -> Floats:
    """The log loss of each probability that was given to what happened, computed in place.

    Probabilities are first clipped to lie at least `resolution` from 0 and from 1.
    """
    np.log(given.clip(resolution, 1 - resolution, out=given), out=given)
    return np.negative(given, out=given)


def squared_error_of_given(given: Floats) -> Floats:
    """The squared error of each probability that was given to what happened, computed in place."""
    return np.square(np.subtract(1, given, out=given), out=given)


def outside_probabilities(low: float, high: float) -> float | None:
    """The end of a range of scores that cannot be a probability, or None if both can."""
    if low < -ROUNDING:
        return low
    return high if high > 1 + ROUNDING else None


def check_probabilities(low: float, high: float) -> None:
    """Refuse scores that reach from `low` to `high` unless they can be probabilities."""
    stray = outside_probabilities(low, high)
    if stray is not None:
        raise InputError(
            f"The scores reach {stray:g}, so they are not probabilities. Log loss, the Brier score "
            "and reliability need 0 to 1. If the scores are logits, pass ",
            Option("logits", True),
            ".",
        )


def check_sums(probabilities: Array) -> None:
    """Refuse rows whose sum is further from 1 than the rounding of their values can explain."""
    classes = probabilities.shape[1]
    sums = probabilities.sum(axis=1, dtype=np.float64)
    doubtful = np.abs(sums - 1) > ROUNDING * classes
    if not doubtful.any():
        return
    rows, sums = probabilities[doubtful], sums[doubtful]
    tolerance = np.zeros(len(rows))
    for precision in (FLOAT16, BFLOAT16):
        tolerance[(precision.rounded(rows) == rows).all(axis=1)] = 2 * precision.eps
    for decimals in (3, 2):
        fits = (np.abs(rows.round(decimals) - rows) < 1e-7).all(axis=1)
        rounding_error = min(classes * 0.5 / 10**decimals, _MOST_ROUNDING) + 1e-6
        tolerance[fits] = np.maximum(tolerance[fits], rounding_error)
    wrong = sums[np.abs(sums - 1) > tolerance]
    if len(wrong):
        raise InputError(
            f"A row's scores add up to {wrong[np.abs(wrong - 1).argmax()]:g}, not 1, so they are "
            "not the probabilities of the classes. Pass a column for every class, or divide each "
            "row by its sum."
        )


def sigmoid(log_odds: Array) -> Floats:
    """The probabilities that have these log-odds."""
    with np.errstate(over="ignore"):
        probabilities: Floats = 1 / (1 + np.exp(-log_odds, dtype=np.float64))
    return probabilities


def surprises(log_odds: Array) -> Floats:
    """The log loss of each of the log-odds that were given to what happened.

    Minus infinity stands for a probability of 0, and costs the same as that does.
    """
    losses: Floats = np.logaddexp(0, -log_odds, dtype=np.float64)
    losses[np.isinf(losses)] = _CERTAIN_MISTAKE
    return losses


def each_log_loss(scores: Array, positive: bool, logits: bool) -> Floats:
    """The log loss of each score, for rows that are all `positive` or all negative."""
    if logits:
        return surprises(scores if positive else -scores)
    return surprise(np.abs(scores.astype(np.float64).clip(0, 1) - (not positive)))


def each_squared_error(scores: Array, positive: bool, logits: bool) -> Floats:
    """The squared error of each score, for rows that are all `positive` or all negative."""
    probabilities = sigmoid(scores) if logits else scores.astype(np.float64).clip(0, 1)
    return np.square(probabilities - positive)


def total_surprise(log_odds: Array, weights: Array | None) -> float:
    """The weighted sum of the log losses of the log-odds that were given to what happened."""
    losses = surprises(log_odds)
    return float((losses if weights is None else losses * weights).sum())


def total_loss(scores: Array, weights: Array | None, happened: Array | bool, loss: Loss) -> float:
    """The sum of the losses of probabilities for events that `happened` or did not."""

    def add(rows: slice) -> float:
        total = 0.0
        scratch = np.empty(min(_AT_ONCE, len(scores)))
        for start in range(rows.start, rows.stop, _AT_ONCE):  # `blocks` would slow a small call
            block = slice(start, min(start + _AT_ONCE, rows.stop))
            given = scratch[: block.stop - start]
            outcomes = np.full(len(given), happened) if type(happened) is bool else happened[block]
            given_probabilities(np.ascontiguousarray(scores[block]), outcomes, given)
            losses = loss(given)
            total += float((losses if weights is None else losses * weights[block]).sum())
        return total

    return sum(over_rows(add, len(scores), 1 << 18))


def log_loss(positives: Ranked, negatives: Ranked, logits: bool) -> float:
    """The mean log loss of the sorted scores of one class."""
    if not logits:
        return _mean_loss(positives, negatives, surprise)
    total = total_surprise(*positives) + total_surprise(*negatives.negated())
    return total / (positives.total + negatives.total or np.nan)


def brier_score(positives: Ranked, negatives: Ranked, logits: bool) -> float:
    """The mean squared error of the sorted scores of one class."""
    return _mean_loss(*as_probabilities(positives, negatives, logits), squared_error_of_given)


def as_probabilities(positives: Ranked, negatives: Ranked, logits: bool) -> tuple[Ranked, Ranked]:
    """Sorted scores, with a sigmoid taken if they are logits."""
    if logits:
        positives = positives._replace(values=sigmoid(positives.values))
        negatives = negatives._replace(values=sigmoid(negatives.values))
    return positives, negatives


def _mean_loss(positives: Ranked, negatives: Ranked, loss: Loss) -> float:
    """The mean loss of the probabilities of the positive class."""
    check_sides(positives, negatives)
    rows = positives.total + negatives.total
    losses = total_loss(*positives, True, loss) + total_loss(*negatives, False, loss)
    return losses / rows if rows else np.nan


def check_sides(*sides: Ranked) -> None:
    """Refuse sorted scores that are not probabilities."""
    for values, _ in sides:
        if len(values):
            check_probabilities(values[0], values[-1])
