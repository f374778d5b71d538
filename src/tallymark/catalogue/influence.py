"""How far one row, with any scores and any label, moves a metric of scores.

A row's influence is that move for each unit of its weight. Its own share of its class is left for
the caller to allow for, so that the rows of a cluster can be added up first.
"""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any, Literal, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked, sorted_order
from tallymark._engine.sums import run_starts
from tallymark.errors import TooFewRowsError
from tallymark.metrics.class_scores import ClassScores, pairwise_auc

Influence: TypeAlias = Callable[[Array, bool, float], Floats]
"""For one column: takes sorted scores, whether their rows are positive, and a row's weight, which
is negative for one that is left out."""
InfluenceByClass: TypeAlias = Callable[[Array], Floats]
"""For a column for each class: takes a true class for each of the seen rows."""

_FEWEST_PAST_THE_CUT = 5


def _below(side: Ranked, places: Array) -> Array:
    """How much of a class lies before these places in its sorted scores."""
    return places if side.weights is None else np.append(0, side.weights.cumsum())[places]


def _places(values: Array, scores: Array, side: Literal["left", "right"] = "left") -> Array:
    """`values.searchsorted(scores, side)` for sorted scores. Only the fewer are searched for."""
    if len(scores) <= len(values):
        return values.searchsorted(scores, side)
    passed = scores.searchsorted(values, "right" if side == "left" else "left")
    return np.bincount(passed, minlength=len(scores) + 1)[:-1].cumsum()


def _beaten(side: Ranked, scores: Array) -> Floats:
    """For each of some sorted scores, the share of a class that it outscores. A tie is half."""
    under = _places(side.values, scores)
    tied = np.flatnonzero(side.values.take(under, mode="clip") == scores)
    shares: Floats = _below(side, under) / side.total
    up_to = _places(side.values, scores[tied], "right")
    shares[tied] = (shares[tied] + _below(side, up_to) / side.total) / 2
    return shares


def of_auc(curves: Any) -> Influence:
    """DeLong's placements."""
    positives, negatives, area = curves.positives, curves.negatives, curves.roc_auc

    def influence(scores: Array, positive: bool, _: float) -> Any:
        if positive:
            return (_beaten(negatives, scores) - area) / positives.total
        return (1 - area - _beaten(positives, scores)) / negatives.total

    return influence


def of_pairwise_auc(rows: ClassScores) -> InfluenceByClass:
    """The placements among every other class, in a row's own column and in theirs."""
    sizes, areas = rows.support(), np.nan_to_num(pairwise_auc(rows))
    weights = np.ones(len(rows.codes)) if rows.weights is None else rows.weights
    present = np.flatnonzero(sizes)
    others = len(present) - 1
    as_own, as_other = np.zeros((2, len(sizes), len(weights))).transpose(0, 2, 1)
    for code in present:
        order, column = sorted_order(np.ascontiguousarray(rows.scores[:, code]))
        codes, each = rows.codes[order], weights[order]
        own = codes == code
        as_own[order, code] = others * _beaten(
            Ranked(column[~own], (each / sizes[codes])[~own]), column
        )
        as_other[order, code] = 1 - _beaten(Ranked(column[own], each[own]), column)
    placements = as_own - as_other + as_other.sum(axis=1, keepdims=True)
    placements -= areas.sum(axis=0) + areas.sum(axis=1)

    def influence(codes: Array) -> Any:
        return placements[np.arange(len(codes)), codes] / (sizes[codes] * len(present) * others)

    return influence


def of_average_precision(curves: Any) -> Influence:
    """A row changes the precision at every positive that scores no higher than it does."""
    positives, negatives = curves.positives, curves.negatives
    starts = run_starts(positives.values)
    levels = positives.values[starts]
    tp = positives.total - _below(positives, starts)
    fp = negatives.total - _below(negatives, negatives.values.searchsorted(levels))
    gains, precision = tp - np.append(tp[1:], 0), tp / (tp + fp)

    def share_of_hits(hits: Array, alarms: Array) -> Any:
        hits, alarms = np.maximum(hits, 0), np.maximum(alarms, 0)
        return hits / np.maximum(hits + alarms, np.finfo(float).tiny)

    def influence(scores: Array, positive: bool, weight: float) -> Any:
        changed = share_of_hits(tp + weight * positive, fp + weight * (not positive))
        below = np.append(0, (gains * (changed - precision)).cumsum())
        others = below[_places(levels, scores, "right")] / weight
        if not positive:  # the caller's allowance for the row's share of its class is undone
            return others * ((1 + weight / negatives.total) / positives.total)
        hits, alarms = (
            side.total - _below(side, _places(side.values, scores))
            for side in (positives, negatives)
        )
        own = share_of_hits(hits + weight, alarms)
        return (others + own - curves.average_precision) / positives.total

    return influence


def at_operating_point(
    curves: Any,
    threshold: float,
    target: float,
    value_at: Callable[[float], float],
    held: tuple[bool, bool],
) -> Influence:
    """For recall or precision at the threshold where a share of some rows reaches a `target`.

    `held` says whether those rows include the positives, and the negatives. The value is recall if
    they are the negatives alone, and else precision. A row counts twice: in the value at a fixed
    threshold, and by moving the threshold. How far that moves the value is read off the longer arm
    of Woodruff's interval, which holds the values across the target's own 95% interval.
    """
    thresholds, tp, fp = curves._steps.from_origin()
    pool, is_precision = held[0] * tp + held[1] * fp, held[0]
    totals = np.multiply(held, (tp[-1], fp[-1]))
    rows = totals.sum() ** 2 / (totals @ curves._row_weights)
    if (past_the_cut := rows * min(target, 1 - target)) < _FEWEST_PAST_THE_CUT - 1e-9:
        raise TooFewRowsError(
            f"its threshold must have {_FEWEST_PAST_THE_CUT} of the rows that set it on either "
            f"side, and has {past_the_cut:.2g} of {rows:,.0f} on one"
        )
    reach = NormalDist().inv_cdf(0.975) * (target * (1 - target) / rows) ** 0.5
    arms = np.diff([value_at(target + side * reach) for side in (-1, 0, 1)])
    slope = max(arms, key=abs) / reach
    cut = np.abs(pool / pool[-1] - target).argmin()
    tied = np.diff(pool[max(cut - 1, 0) : cut + 2]).max() / pool[-1]
    if slope and tied > reach and not all(held):  # a top k takes a part of a tie, and has no stairs
        raise TooFewRowsError(
            "so many scores tie at its threshold that the true value could be either of two. "
            "Choose a threshold, and judge the matrix that it gives"
        )

    place = np.count_nonzero(thresholds >= threshold) - 1
    whole = tp[place] + fp[place] if is_precision else tp[-1]
    value = tp[place] / whole

    def influence(scores: Array, positive: bool, _: float) -> Any:
        called = scores >= np.float64(threshold)
        own = (called * positive - value * (called if is_precision else positive)) / whole
        pull = ((scores >= thresholds[cut]) - pool[cut] / pool[-1]) / pool[-1]
        return own - slope * pull * held[not positive]

    return influence
