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
"""The influence of rows on a metric of one column. It takes their sorted scores, whether they are
positive, and a row's weight, which is negative for one that is left out."""
InfluenceByClass: TypeAlias = Callable[[Array], Floats]
"""The influence of rows that have a column for each class. It takes a true class for each row."""

_FEWEST_PAST_THE_CUT = 5


def _weight_below(side: Ranked, places: Array) -> Array:
    """How much of a class lies before these places in its sorted scores."""
    return places if side.weights is None else np.append(0, side.weights.cumsum())[places]


def _places(values: Array, scores: Array, side: Literal["left", "right"] = "left") -> Array:
    """`values.searchsorted(scores, side)` for sorted scores, looking up the shorter array."""
    if len(scores) <= len(values):
        return values.searchsorted(scores, side)
    passed = scores.searchsorted(values, "right" if side == "left" else "left")
    return np.bincount(passed, minlength=len(scores) + 1)[:-1].cumsum()


def _share_outscored(side: Ranked, scores: Array) -> Floats:
    """For each of some sorted scores, the share of a class that it outscores. A tie is half."""
    under = _places(side.values, scores)
    tied = np.flatnonzero(side.values.take(under, mode="clip") == scores)
    shares: Floats = _weight_below(side, under) / side.total
    up_to = _places(side.values, scores[tied], "right")
    shares[tied] = (shares[tied] + _weight_below(side, up_to) / side.total) / 2
    return shares


def of_auc(curves: Any) -> Influence:
    """The influence on ROC AUC, which is given by DeLong's placements."""
    positives, negatives = curves.positives, curves.negatives
    area = curves.roc_auc

    def influence(scores: Array, positive: bool, _: float) -> Any:
        if positive:
            return (_share_outscored(negatives, scores) - area) / positives.total
        return (1 - area - _share_outscored(positives, scores)) / negatives.total

    return influence


def of_pairwise_auc(rows: ClassScores) -> InfluenceByClass:
    """The influence on the mean AUC over pairs of classes.

    It comes from a row's placements among every other class, in its own column and in theirs.
    """
    sizes = rows.support()
    areas = np.nan_to_num(pairwise_auc(rows))
    weights = np.ones(len(rows.codes)) if rows.weights is None else rows.weights
    present = np.flatnonzero(sizes)
    others = len(present) - 1
    as_own, as_other = np.zeros((2, len(sizes), len(weights))).transpose(0, 2, 1)
    for code in present:
        order, column = sorted_order(np.ascontiguousarray(rows.scores[:, code]))
        codes = rows.codes[order]
        sorted_weights = weights[order]
        in_class = codes == code
        negatives = Ranked(column[~in_class], (sorted_weights / sizes[codes])[~in_class])
        as_own[order, code] = others * _share_outscored(negatives, column)
        positives = Ranked(column[in_class], sorted_weights[in_class])
        as_other[order, code] = 1 - _share_outscored(positives, column)
    placements = as_own - as_other + as_other.sum(axis=1, keepdims=True)
    placements -= areas.sum(axis=0) + areas.sum(axis=1)

    def influence(codes: Array) -> Any:
        return placements[np.arange(len(codes)), codes] / (sizes[codes] * len(present) * others)

    return influence


def of_average_precision(curves: Any) -> Influence:
    """The influence on average precision.

    A row changes the precision at every positive that scores no higher than it does.
    """
    positives, negatives = curves.positives, curves.negatives
    starts = run_starts(positives.values)
    levels = positives.values[starts]
    tp = positives.total - _weight_below(positives, starts)
    fp = negatives.total - _weight_below(negatives, negatives.values.searchsorted(levels))
    gains = tp - np.append(tp[1:], 0)
    precision = tp / (tp + fp)

    def share_of_hits(hits: Array, alarms: Array) -> Any:
        hits, alarms = np.maximum(hits, 0), np.maximum(alarms, 0)
        return hits / np.maximum(hits + alarms, np.finfo(float).tiny)

    def influence(scores: Array, positive: bool, weight: float) -> Any:
        changed = share_of_hits(tp + weight * positive, fp + weight * (not positive))
        below = np.append(0, (gains * (changed - precision)).cumsum())
        at_lower_scores = below[_places(levels, scores, "right")] / weight
        if not positive:  # the caller's allowance for the row's share of its class is undone
            return at_lower_scores * ((1 + weight / negatives.total) / positives.total)
        hits, alarms = (
            side.total - _weight_below(side, _places(side.values, scores))
            for side in (positives, negatives)
        )
        at_own_score = share_of_hits(hits + weight, alarms)
        return (at_lower_scores + at_own_score - curves.average_precision) / positives.total

    return influence


def at_operating_point(
    curves: Any,
    threshold: float,
    target: float,
    value_at: Callable[[float], float],
    held: tuple[bool, bool],
) -> Influence:
    """The influence on recall or precision at the threshold where some rows reach a `target` share.

    `held` says whether those rows include the positives, and the negatives. The value is recall if
    they are the negatives alone, and else precision. A row counts twice: in the value at a fixed
    threshold, and by moving the threshold. How far that moves the value is read off the longer arm
    of Woodruff's interval, which holds the values across the target's own 95% interval.
    """
    thresholds, tp, fp = curves._steps.from_origin()
    has_positives, has_negatives = held
    pool = has_positives * tp + has_negatives * fp
    is_precision = has_positives
    totals = np.multiply(held, (tp[-1], fp[-1]))
    effective_rows = totals.sum() ** 2 / (totals @ curves._row_weights)
    past_the_cut = effective_rows * min(target, 1 - target)
    if past_the_cut < _FEWEST_PAST_THE_CUT - 1e-9:
        raise TooFewRowsError(
            f"its threshold must have {_FEWEST_PAST_THE_CUT} of the rows that set it on either "
            f"side, and has {past_the_cut:.2g} of {effective_rows:,.0f} on one"
        )
    half_width = NormalDist().inv_cdf(0.975) * (target * (1 - target) / effective_rows) ** 0.5
    arms = np.diff([value_at(target + side * half_width) for side in (-1, 0, 1)])
    slope = max(arms, key=abs) / half_width
    cut = np.abs(pool / pool[-1] - target).argmin()
    tied = np.diff(pool[max(cut - 1, 0) : cut + 2]).max() / pool[-1]
    if (
        slope and tied > half_width and not all(held)
    ):  # a top k takes a part of a tie, and has no stairs
        raise TooFewRowsError(
            "so many scores tie at its threshold that the true value could be either of two. "
            "Choose a threshold, and judge the matrix that it gives"
        )

    place = np.count_nonzero(thresholds >= threshold) - 1
    denominator = tp[place] + fp[place] if is_precision else tp[-1]
    value = tp[place] / denominator

    def influence(scores: Array, positive: bool, _: float) -> Any:
        predicted = scores >= np.float64(threshold)
        at_fixed_threshold = (
            predicted * positive - value * (predicted if is_precision else positive)
        ) / denominator
        threshold_shift = ((scores >= thresholds[cut]) - pool[cut] / pool[-1]) / pool[-1]
        return at_fixed_threshold - slope * threshold_shift * held[not positive]

    return influence
