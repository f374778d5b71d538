"""`safe_threshold`: a threshold whose precision or recall will hold on new data."""

from bisect import bisect_left

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.errors import InputError, TooFewRowsError, plural
from tallymark.inputs.values import L
from tallymark.scores.curves import Curves
from tallymark.scores.pooling import refuse_pooled
from tallymark.uncertainty.bounds import check_level
from tallymark.uncertainty.sampling import refuse_elements

_CANDIDATES = 4096  # the most thresholds that are tested for a precision
_STARTS = 4  # how many starting points share the risk


def safe_threshold(
    curves: Curves[L],
    *,
    precision: float | None = None,
    recall: float | None = None,
    confidence: float = 0.95,
) -> float:
    """The threshold that keeps the most recall, or precision, while the other holds on new data.

    The threshold that just reaches a target on a sample misses it about half the time. This one
    misses it with a chance of at most `1 - confidence`, on new data like the sample.

    Args:
        curves: The result of `curves`, on rows without weights or clusters.
        precision: The precision to reach. Pass this or `recall`.
        recall: The recall to reach.
        confidence: How sure it must be that the target is reached.

    Returns:
        The score from which to predict the positive class.

    Raises:
        TooFewRowsError: If no threshold can be shown to reach the target.

    >>> import tallymark
    >>> scores = [i / 200 for i in range(200)]
    >>> safe_threshold(tallymark.curves([0] * 100 + [1] * 100, scores), recall=0.9)
    0.52
    """
    if not isinstance(curves, Curves):
        raise InputError(
            f"safe_threshold takes the curves of one class, not a {type(curves).__name__}. Pass "
            "the result of curves, or one class of several, as in by_class['cat']."
        )
    refuse_pooled(curves)
    if curves.weighted or curves.clusters:
        raise InputError(
            "safe_threshold counts independent rows of equal weight, and these curves are "
            f"{'clustered' if curves.clusters else 'weighted'}. Choose a threshold on some rows, "
            "and check it on others with interval(curves.at(threshold), ...)."
        )
    refuse_elements(curves.elementwise)
    check_level(confidence, "confidence")
    if recall is not None and precision is None:
        check_level(recall, "recall")
        return _for_recall(curves.positives.each_row(), recall, 1 - confidence)
    if precision is None or recall is not None:
        raise InputError("Pass either precision= or recall=, such as precision=0.9.")
    check_level(precision, "precision")
    return _for_precision(curves, precision, 1 - confidence)


def _binomial_tail(hits: Array, trials: Array | int, rate: float) -> Floats:
    """The chance of so many hits or more, if the true rate only just met the target."""
    from scipy.special import betainc

    chance: Floats = np.where(hits > 0, betainc(np.maximum(hits, 1), trials - hits + 1, rate), 1.0)
    return chance


def _fewest_rows(rate: float, risk: float) -> int:
    """How many rows without a miss it takes to show a rate."""
    return int(np.ceil(np.log(risk) / np.log(rate)))


def _for_recall(scores: Array, target: float, risk: float) -> float:
    """An order statistic of the positive scores, which is exact whatever their distribution."""
    rows = len(scores)

    def is_enough(hits: int) -> bool:
        return bool(_binomial_tail(np.array(hits), rows, target) <= risk)

    hits_needed = bisect_left(range(rows + 1), True, key=is_enough)
    if hits_needed > rows:
        raise TooFewRowsError(
            f"Showing a recall of {target:g} with confidence {1 - risk:g} takes "
            f"{plural(_fewest_rows(target, risk), 'positive row')}, and there are {rows:,}."
        )
    return float(scores[rows - hits_needed])


def _for_precision(curves: Curves[L], target: float, risk: float) -> float:
    """Test thresholds from the top down, and stop at the first that fails.

    Tests in a fixed order need no correction for their number. But the first ones have few rows
    and can fail by bad luck, so the risk is shared among a few starts further and further down.
    A walk that reaches the next start hands its share on.
    """
    thresholds, tp, fp = curves._steps
    flagged = tp + fp
    fewest = _fewest_rows(target, risk / _STARTS)
    if len(flagged) and flagged[-1] >= fewest:
        sizes = np.geomspace(fewest, flagged[-1], _CANDIDATES).clip(fewest, flagged[-1])
        candidates = np.unique(flagged.searchsorted(sizes))
        p_values = _binomial_tail(tp[candidates], flagged[candidates], target)
        starts = flagged[candidates].searchsorted(
            np.geomspace(fewest, flagged[-1], _STARTS + 1)[:-1]
        )
        allowed_risk = 0.0
        best = None
        for first, stop in zip(starts, [*starts[1:], len(candidates)], strict=True):
            allowed_risk += risk / _STARTS
            passed = int(np.append(p_values[first:stop] > allowed_risk, True).argmax())
            if passed:
                best = candidates[first + passed - 1]
            if first + passed < stop:  # a test failed, which uses up the risk so far
                allowed_risk = 0.0
        if best is not None:
            return float(thresholds[best])
    raise TooFewRowsError(
        f"No threshold can be shown to reach a precision of {target:g} with confidence "
        f"{1 - risk:g}. That takes at least {plural(fewest, 'top-scoring row')} that are all "
        "positive, or more rows that nearly all are. Add rows, or lower the target."
    )
