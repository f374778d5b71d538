"""Do the probabilities mean what they say? Log loss, the Brier score and reliability.

Logits are kept as log-odds, since as probabilities 40 and 50 would both round to 1.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Literal, TypeAlias

import attrs
import numpy as np

from tallymark._engine import over_rows
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked
from tallymark._engine.rows import given_probabilities
from tallymark.errors import InputError, Option, check_choice, check_whole
from tallymark.metrics.formulas import share
from tallymark.render.frames import FrameColumns, Framed
from tallymark.render.tables import Shown, Table, amount, number
from tallymark.scores.reading import BFLOAT16, FLOAT16, Precision

ROUNDING = 1e-4
"""How far outside 0 to 1 a probability may lie, as rounded model output does."""

_MOST_ROUNDING = 0.05
"""Decimals that lose more of a row than this no longer give its probabilities."""

Binning: TypeAlias = Literal["width", "rows"]
"""Whether bins of probability have equal width, or equal numbers of rows."""
Loss: TypeAlias = Callable[[Floats], Floats]
Losses: TypeAlias = tuple[Floats, Array | None, float]
"""Each row's loss, how many rows each stands for, and the worst loss of an unseen row."""
_MOST_BINS = 10_000
_AT_ONCE = 1 << 15
_RESOLUTION = float(np.finfo(np.float64).eps)
"""It is the same for every dtype, or a loss would depend on the format that scores came in."""
_CERTAIN_MISTAKE = -np.log(_RESOLUTION)


def surprise(given: Floats, resolution: float = _RESOLUTION) -> Floats:
    """-ln of the probability given to what happened, in place. 0 stands for the `resolution`."""
    np.log(given.clip(resolution, 1 - resolution, out=given), out=given)
    return np.negative(given, out=given)


def likely_surprise(worst: float, rows: float) -> float:
    """The loss of an unseen mistake, which is at most that of one made once in so many rows."""
    return float(min(worst, np.log(rows) + 1))


def squared_shortfall(given: Floats) -> Floats:
    """The square of how far that probability fell short of 1, in place."""
    return np.square(np.subtract(1, given, out=given), out=given)


def outside_probabilities(low: float, high: float) -> float | None:
    """The end of a range of scores that cannot be a probability, if either."""
    return low if low < -ROUNDING else high if high > 1 + ROUNDING else None


def check_probabilities(low: float, high: float) -> None:
    """Refuse scores that reach from `low` to `high` unless they can be probabilities."""
    if (stray := outside_probabilities(low, high)) is not None:
        raise InputError(
            f"The scores reach {stray:g}, so they are not probabilities. Log loss, the Brier score "
            "and reliability need 0 to 1. If the scores are logits, pass ",
            Option("logits", True),
            ".",
        )


def check_sums(probabilities: Array) -> None:
    """Refuse rows that miss a sum of 1 by more than the rounding that their own digits show."""
    classes = probabilities.shape[1]
    sums = probabilities.sum(axis=1, dtype=np.float64)
    doubtful = np.abs(sums - 1) > ROUNDING * classes
    if not doubtful.any():
        return
    rows, sums = probabilities[doubtful], sums[doubtful]
    allowed = np.zeros(len(rows))
    for narrow in (FLOAT16, BFLOAT16):
        allowed[(narrow.rounded(rows) == rows).all(axis=1)] = 2 * narrow.eps
    for decimals in (3, 2):
        fits = (np.abs(rows.round(decimals) - rows) < 1e-7).all(axis=1)
        lost = min(classes * 0.5 / 10**decimals, _MOST_ROUNDING) + 1e-6
        allowed[fits] = np.maximum(allowed[fits], lost)
    if len(wrong := sums[np.abs(sums - 1) > allowed]):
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

    Minus infinity is a probability of 0, and costs as much as one.
    """
    losses: Floats = np.logaddexp(0, -log_odds, dtype=np.float64)
    losses[np.isinf(losses)] = _CERTAIN_MISTAKE
    return losses


def total_surprise(log_odds: Array, weights: Array | None) -> float:
    """The sum of the `surprises`."""
    losses = surprises(log_odds)
    return float((losses if weights is None else losses * weights).sum())


def total_loss(scores: Array, weights: Array | None, happened: Array | bool, loss: Loss) -> float:
    """The sum of the losses of probabilities for events that `happened` or did not."""

    def add(rows: slice) -> float:
        total, room = 0.0, np.empty(min(_AT_ONCE, len(scores)))
        for start in range(rows.start, rows.stop, _AT_ONCE):  # `blocks` would slow a small call
            some = slice(start, min(start + _AT_ONCE, rows.stop))
            given = room[: some.stop - start]
            outcomes = np.full(len(given), happened) if type(happened) is bool else happened[some]
            given_probabilities(np.ascontiguousarray(scores[some]), outcomes, given)
            losses = loss(given)
            total += float((losses if weights is None else losses * weights[some]).sum())
        return total

    return sum(over_rows(add, len(scores), 1 << 18))


def mean_loss(positives: Ranked, negatives: Ranked, loss: Loss) -> float:
    """The mean loss of the probabilities of the positive class."""
    _check(positives, negatives)
    rows = positives.total + negatives.total
    losses = total_loss(*positives, True, loss) + total_loss(*negatives, False, loss)
    return losses / rows if rows else np.nan


def _check(*sides: Ranked) -> None:
    for values, _ in sides:
        if len(values):
            check_probabilities(values[0], values[-1])


@attrs.frozen(repr=False)
class Reliability(Shown, Framed):
    """Rows in bins of probability. A bin holds its upper edge, and the first one 0 too.

    Attributes:
        edges: The edges of the bins: one more than there are bins.
        totals: The rows, or weight, in each bin.
        predicted: The mean probability in each bin. NaN for an empty bin.
        observed: The share of each bin's rows that were positive. NaN for an empty bin.

    >>> table = curves([0, 1, 1, 1], [0.25, 0.25, 0.75, 0.75]).reliability(bins=2)
    >>> table.predicted, table.observed, table.expected_calibration_error
    ((0.25, 0.75), (0.5, 1.0), 0.25)
    """

    edges: tuple[float, ...]
    totals: tuple[float, ...]
    predicted: tuple[float, ...] = attrs.field(eq=repr)
    observed: tuple[float, ...] = attrs.field(eq=repr)

    @property
    def expected_calibration_error(self) -> float:
        """The mean distance between predicted and observed, weighted by the bins' rows."""
        distances = np.abs(np.subtract(self.predicted, self.observed))
        rows = sum(self.totals)
        return float(np.nansum(distances * self.totals)) / rows if rows else np.nan

    def to_columns(self) -> FrameColumns:
        """A row for each bin."""
        columns = self.edges[:-1], self.edges[1:], self.totals, self.predicted, self.observed
        names = "low", "high", "total", "predicted", "observed"
        return {name: list(column) for name, column in zip(names, columns, strict=True)}

    def _tables(self) -> list[Table]:
        bins = zip(pairwise(self.edges), self.totals, self.predicted, self.observed, strict=True)
        rows = [
            [f"{number(low)} to {number(high)}", amount(total), number(said), number(seen)]
            for (low, high), total, said, seen in bins
        ]
        note = f"expected calibration error {number(self.expected_calibration_error)}"
        return [Table(["probability", "total", "predicted", "observed"], rows, note=note)]


def reliability(
    positives: Ranked, negatives: Ranked, precision: Precision | None, bins: int, by: Binning
) -> Reliability:
    """Cut sorted probabilities into bins, whose edges are compared at the scores' `precision`."""
    check_choice("by", by, ("width", "rows"))
    check_whole("bins", bins, 1, _MOST_BINS)
    _check(positives, negatives)
    edges = np.arange(bins + 1) / bins
    if by == "rows" and positives.total + negatives.total:
        sides = np.concatenate((positives.values, negatives.values))
        weights = [np.ones(len(x)) if w is None else w for x, w in (positives, negatives)]
        edges = np.quantile(
            sides.clip(0, 1), edges, method="inverted_cdf", weights=np.concatenate(weights)
        )
    cuts = edges if precision is None else precision.rounded(edges)
    (found, found_sums), (rest, rest_sums) = (_bin(side, cuts) for side in (positives, negatives))
    return of_bins(edges, found, rest, found_sums + rest_sums)


def of_bins(edges: Floats, found: Floats, rest: Floats, said: Floats) -> Reliability:
    """From each bin's positive rows, its other rows, and the sum of all their probabilities."""
    totals = found + rest
    columns = edges, totals, share(said, totals), share(found, totals)
    return Reliability(*(tuple(column.tolist()) for column in columns))


def _bin(side: Ranked, edges: Floats) -> tuple[Floats, Floats]:
    """Each bin's rows, and the sum of their probabilities."""
    values = side.values.clip(0, 1)
    inner = values.searchsorted(edges[1:-1].astype(values.dtype), "right")
    bins = [slice(*ends) for ends in pairwise([0, *inner.tolist(), len(values)])]
    amounts = values if side.weights is None else values * side.weights
    totals = np.array([side.rows(rows).total for rows in bins])
    return totals, np.array([amounts[rows].sum(dtype=np.float64) for rows in bins])
