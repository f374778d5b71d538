"""How far each row moves a metric of scores.

To first order, a metric's error is the sum of its rows' influence values. So they give its variance
and, subtracted row by row, that of a difference between two models, without any resampling.
For one column of scores they are in the order of the sorted positives, then the sorted negatives.
With weights they are for each unit of weight, and `each` is what a row of a class weighs.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, sorted_order
from tallymark.errors import TooFewRowsError

FEWEST_OF_A_CLASS = 10
_FEWEST_PAST_THE_CUT = 5
Each: TypeAlias = tuple[float, float]
"""What a positive row weighs, and a negative one."""


class Influence(NamedTuple):
    """Each row's influence value, and what those cannot show."""

    values: Floats
    method: str = "influence"
    bias: float = 0.0
    trials: float = inf
    """A perfect value is as sure as a proportion without a miss in this many trials, less 4."""
    step: float = 0.0
    """How far one unseen row could move a difference between two models."""
    worst: float | None = None
    """For a mean of losses, how far one unseen row could raise it."""
    best: float = 0.0
    """And how far one could lower it."""
    mistake: float = 0.0
    """And the loss of a mistake that is as confident as the model's predictions are on average."""
    rows: float = inf
    """And how many rows of equal weight the mean is worth."""
    proportion: bool = False
    """Whether the value is a share of some rows, so that Wilson's interval suits it."""
    most_classes: float = inf
    """Over how many classes a mean can go before the bias that is left outgrows its error."""
    stairs: tuple[float, float] = (0.0, 0.0)
    """How far the value would jump down, and up, if its threshold passed a block of ties, or for an
    unseen row that weighs more than those of the other class."""
    by_class: bool = True
    """Whether a row counts as a share of its own class, as opposed to of all the rows."""


def check_rows(rows: float, what: str, fewest: float = FEWEST_OF_A_CLASS) -> None:
    """Refuse to take a variance from a handful of rows."""
    if rows < fewest - 1e-9:
        raise TooFewRowsError(f"it needs {fewest:,.0f} {what}, and there are {int(rows + 1e-9):,}")


def check_sides(positives: Ranked, negatives: Ranked, each: Each) -> tuple[float, float]:
    """The rows of each class, or an error if they are too few to show how its scores spread."""
    rows = positives.total / each[0], negatives.total / each[1]
    if min(rows) < FEWEST_OF_A_CLASS - 1e-9:
        are = "their weights are worth" if positives.weighted else "there are"
        raise TooFewRowsError(
            f"it needs {FEWEST_OF_A_CLASS} rows or more of each class, and {are} "
            f"{int(rows[0] + 1e-9):,} positive and {int(rows[1] + 1e-9):,} negative"
        )
    return rows


def _counts(side: Ranked) -> Array:
    return np.ones(len(side.values)) if side.weights is None else side.weights


def _below(side: Ranked, places: Array) -> Floats:
    """How much of a class lies before these places in its sorted scores."""
    found = places if side.weights is None else np.append(0, side.weights.cumsum())[places]
    return found.astype(np.float64, copy=False)


def _crossings(own: Array, other: Array) -> tuple[Array, Array]:
    """For each of some sorted scores, how many others lie below it, and how many up to it."""
    under = other.searchsorted(own)
    tied = np.flatnonzero(other.take(under, mode="clip") == own)
    if not len(tied):
        return under, under
    up_to = under.copy()
    up_to[tied] = other.searchsorted(own[tied], "right")
    return under, up_to


def _passed(places: Array, others: int) -> Array:
    """For each of the others, how many of these places among them come no later than it."""
    return np.bincount(places, minlength=others + 1)[:-1].cumsum()


def _placements(first: Ranked, second: Ranked) -> tuple[Floats, Floats]:
    """For each row of two classes, the share of the other that it outscores, with a tie as half."""
    if len(first.values) > len(second.values):  # only the fewer scores are searched for
        return _placements(second, first)[::-1]
    under, up_to = _crossings(first.values, second.values)
    others = len(second.values)
    if under is up_to:  # there are no ties
        beats, beaten = _below(second, under), _below(first, _passed(under, others))
        return beats / second.total, beaten / first.total
    beats = _below(second, under) + _below(second, up_to)
    beaten = _below(first, _passed(under, others)) + _below(first, _passed(up_to, others))
    return beats / (2 * second.total), beaten / (2 * first.total)


def of_auc(positives: Ranked, negatives: Ranked, each: Each = (1, 1)) -> Influence:
    """DeLong's placements."""
    rows = check_sides(positives, negatives, each)
    values = np.empty(len(positives.values) + len(negatives.values))
    sides, placements = (positives, negatives), _placements(positives, negatives)
    parts = np.split(values, [len(positives.values)])
    for side, shares, sign, out in zip(sides, placements, (1, -1), parts, strict=True):
        shares -= np.average(shares, weights=side.weights)
        np.multiply(shares, sign / side.total, out=out)
    return Influence(values, "delong", trials=4 * (min(rows) + 1))


def of_pairwise_auc(scores: Array, codes: Array, weights: Array | None = None) -> Influence:
    """The placements of every pair of classes, with one sort for each column."""
    sizes = np.bincount(codes, weights)
    each = np.ones(len(codes)) if weights is None else weights
    present, values = np.flatnonzero(sizes), np.zeros(len(codes))
    rows = sizes[present] ** 2 / np.bincount(codes, each**2)[present]
    check_rows(rows.min(), "rows or more of each class")
    for code in present:
        order, ordered = sorted_order(np.ascontiguousarray(scores[:, code]))
        is_own = codes[order] == code
        own, rest = order[is_own], order[~is_own]
        sides = (
            Ranked(ordered[is_own], None if weights is None else weights[own]),
            Ranked(ordered[~is_own], each[rest] / sizes[codes[rest]]),
        )
        beaten, beating = _placements(*sides)
        values[own] += beaten * (len(present) - 1)
        values[rest] -= beating
    values -= np.bincount(codes, values * each)[codes] / sizes[codes]
    values /= sizes[codes] * len(present) * (len(present) - 1)
    return Influence(values, "delong", trials=4 / np.mean(1 / (rows + 1)) * len(present))


def of_average_precision(positives: Ranked, negatives: Ranked, each: Each = (1, 1)) -> Influence:
    """The jackknife in closed form: a row changes the precision at every positive below it."""
    hits, alarms = check_sides(positives, negatives, each)
    scores, counts, total = positives.values, _counts(positives), positives.total
    firsts = np.flatnonzero(np.append(True, scores[1:] != scores[:-1]))  # of each run of ties
    lengths, under = np.diff(firsts, append=len(scores)), negatives.values.searchsorted(scores)
    tp = total - _below(positives, firsts.repeat(lengths))
    called = tp + negatives.total - _below(negatives, under)
    precision = tp / called
    estimate = float(np.average(precision, weights=positives.weights))
    left = [np.maximum(called - weight, called / 2) for weight in each]
    without_hit, without_alarm = (precision - 1) / left[0], precision / left[1]

    def changes(change: Floats, reached: Array) -> Floats:
        moved: Floats = np.append(0, (counts * change).cumsum())[reached]
        return moved

    own = precision + without_hit * np.minimum(counts, each[0])
    of_hits = estimate + changes(without_hit, (firsts + lengths).repeat(lengths)) - own
    of_alarms = changes(without_alarm, _passed(under, len(negatives.values)))
    moves = np.append(of_hits / (total - each[0]), of_alarms / total)
    both = None if positives.weights is None else np.append(counts, _counts(negatives))
    mean = float(np.average(moves, weights=both))
    bias = mean * (total + negatives.total) * (1 - 1 / (hits + alarms))
    # Where negatives were sampled thinly, those that outrank the best positives are mostly unseen.
    heavier = max(each[1] - each[0], 0)
    unseen = float(counts @ (tp / (called + heavier) - precision)) / total if heavier else 0.0
    stairs = unseen * heavier / (heavier + total / 3), 0.0
    return Influence(mean - moves, "jackknife", bias, 2 * (hits + 2), 0.5 / hits, stairs=stairs)


def of_mean(
    values: Floats,
    counts: Array | None,
    worst: float | None = None,
    *,
    each: float = 1,
    if_wrong: Floats | None = None,
) -> Influence:
    """For a mean of hits or, given the `worst` that an unseen row could have, of losses.

    `if_wrong` is what each row would have lost, had its confidence been in the wrong class.
    """
    total = len(values) if counts is None else float(counts.sum())
    check_rows(rows := total / each, "rows or more")
    mean = float(np.average(values, weights=counts))
    moves = Influence((values - mean) / total, by_class=False)
    if worst is None:
        return moves._replace(trials=rows + 4, step=1 / rows, proportion=True)
    best, worst = float(values.min()), max(worst, values.max())
    mistake = 0.0 if if_wrong is None else float(np.average(if_wrong, weights=counts))
    return moves._replace(
        best=(best - mean) / rows, worst=(worst - mean) / rows, mistake=mistake, rows=rows
    )


def at_operating_point(
    positives: Ranked,
    negatives: Ranked,
    each: Each,
    threshold: float,
    target: float,
    value_at: Callable[[float], float],
    held: tuple[bool, bool],
) -> Influence:
    """For recall or precision at the threshold where a share of some rows reaches a `target`.

    `held` says whether those rows include the positives, and the negatives. The value is recall if
    they are the negatives alone, and else precision. A row counts twice: in the value at a fixed
    threshold, and by moving the threshold. The slope of the value against the target is taken
    across the target's own 95% interval, as in Woodruff's interval for a quantile.
    """
    hit_rows, is_precision = check_sides(positives, negatives, each)[0], held[0]
    counts = np.concatenate((_counts(positives), _counts(negatives)))
    positive = np.arange(len(counts)) < len(positives.values)
    scores = np.concatenate((positives.values, negatives.values))
    called = scores >= np.float64(threshold)
    among, measured = np.where(positive, *held), called if is_precision else positive
    pool, whole = float(counts @ among), float(counts @ measured) or each[0]
    squares = counts * np.where(positive, *each)
    rows = pool**2 / float(squares @ among)
    trials = whole / (max(each) if is_precision else each[0])
    rarer = min(target, 1 - target)
    if rows * rarer < _FEWEST_PAST_THE_CUT - 1e-9:
        raise TooFewRowsError(
            f"its threshold must have {_FEWEST_PAST_THE_CUT} of the rows that set it on either "
            f"side, and has {rows * rarer:.2g} of {rows:,.0f} on one"
        )
    reach = 1.96 * (target * (1 - target) / rows) ** 0.5
    before, here, after = (value_at(target + side * reach) for side in (-1, 0, 1))
    slope, stairs = (after - before) / (2 * reach), (0.0, 0.0)
    neighbours = np.float64(threshold), scores[~called].max(initial=-inf)
    tied = 0 if all(held) else max(counts @ ((scores == score) & among) for score in neighbours)
    if tied > max(reach, 3 / rows) * pool * (1 + 1e-9):
        # The metric is a staircase. It has no slope, but the true value may be on the next stair.
        slope, stairs = 0.0, (min(before, after) - here, max(before, after) - here)
    hits = positive & called
    value = float(counts @ hits) / whole
    values = (hits - value * measured) / whole
    values -= slope * among * (called - float(counts @ (called & among)) / pool) / pool
    # A threshold that stops at a positive row ends on a hit, which flatters the precision.
    bias = (1 - value) / max(whole / each[0] - 1, 1) if is_precision and not held[1] else 0.0
    return Influence(
        values,
        "woodruff",
        bias,
        trials + 4,
        1 / trials,
        proportion=True,
        most_classes=hit_rows,
        stairs=stairs,
    )
