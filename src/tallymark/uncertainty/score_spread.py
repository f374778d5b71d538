"""The uncertainty of a metric of scores, or of its difference between two models.

Our metrics declare each row's influence, and the variance is summed from those. A user's metric
goes to `score_bootstrap`. The unit that is drawn at random is a cluster, or else a row.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from math import hypot, inf
from typing import Any

import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array, Floats
from tallymark._engine.rows import blocks
from tallymark.catalogue import ScoreMetric, code_of_text
from tallymark.catalogue.influence import Influence, check_rows, check_sides
from tallymark.catalogue.metric import KnownScoreMetric
from tallymark.errors import TooFewRowsError, quoted
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.scores.pooling import refuse_summed
from tallymark.uncertainty.bounds import (
    Interval,
    Intervals,
    Spread,
    holding,
    refuse_elements,
    refuse_tiny_weights,
    refuse_weights,
    row_weights,
    t_value,
    wilson,
    z_value,
)
from tallymark.uncertainty.overlap import OfClusters
from tallymark.uncertainty.score_bootstrap import bootstrap, bootstrap_clusters
from tallymark.uncertainty.score_rows import (
    ModelScores,
    Rows,
    Scores,
    by_row,
    without_equal_weights,
    without_weightless_rows,
)
from tallymark.uncertainty.units import ClassShares, UnitSpread, unit_spread

_HIGHEST_ROWS = 20


def score_intervals(scores: Scores, metric: ScoreMetric, seed: int) -> Intervals:
    """The intervals of any metric of scores."""
    refuse_summed(scores)
    estimate = metric(scores)
    (model,) = _prepared(metric, [ModelScores(scores)], estimate)
    if isinstance(metric, KnownScoreMetric):
        return _by_influence(metric, model, estimate)
    clusters = model.scores._clusters
    units = clusters and bootstrap_clusters(metric, [model], estimate, seed)
    spread = bootstrap(metric, [model], estimate, seed)
    of_rows = partial(spread.interval, least=metric.low, most=metric.high)
    if clusters is None or not units:
        return of_rows
    wide = partial(units.interval, least=metric.low, most=metric.high)
    return OfClusters(holding(wide, of_rows), clusters.used_keys(), None)


def _by_influence(metric: KnownScoreMetric, model: ModelScores, estimate: float) -> Intervals:
    clusters, limits = model.scores._clusters, (metric.low, metric.high)
    with _naming(metric):
        found = _influence(metric, model)
    of_rows = partial(_of_rows, metric, estimate, found, *_error(found.values, model))
    if clusters is None and not model.scores.weighted:
        return of_rows
    seen = (_of_clusters if clusters else _of_weights)(metric, estimate, found, model)

    def of_units(level: float) -> Interval:
        wide = seen.interval(level, *limits)
        low, high = max(wide.low + found.stairs[0], 0), min(wide.high + found.stairs[1], limits[1])
        if clusters and found.worst is not None:
            count = seen.equal_units
            part = _unseen_part(estimate, found, count)
            high = max(high, _with_mistake(metric, seen.spread, found, count, part, level))
        return wide._reaching(low, high)

    # The rows' interval allows for unseen rows, which clusters and weights make no less likely.
    both = holding(of_units, of_rows)
    return OfClusters(both, clusters.used_keys(), seen.moves) if clusters else both


def _unseen_part(loss: float, found: Influence, units: float) -> float:
    """How much of a wholly mistaken unit to allow for, which falls as the sample shows more."""
    return found.mistake / (found.mistake + units * loss) if found.mistake > 0 else 0.0


def _with_mistake(
    metric: ScoreMetric, spread: Spread, found: Influence, units: float, part: float, level: float
) -> float:
    """The upper end of a loss, with this `part` of one more unit that is a typical mistake."""
    move = max(found.mistake - spread.estimate, 0) / units
    error = (spread.error**2 + part * move**2) ** 0.5
    return min(spread.estimate + part * move + t_value(level, spread.degrees) * error, metric.high)


def _prepared(metric: ScoreMetric, models: list[ModelScores], estimate: float) -> list[ModelScores]:
    """The models without rows of no weight, and without weights that make no difference."""
    first = models[0].scores
    refuse_elements(first.elementwise and first._clusters is None)
    refuse_weights(first.weighted and isinstance(first, Curves) and first._squares is None)
    if first.weighted and np.isfinite(estimate):
        classes, counts, *_ = Rows.of(ModelScores(first))
        refuse_tiny_weights(np.bincount(classes, counts))
        models = [x._replace(scores=without_weightless_rows(x.scores)) for x in models]
        plain = [x._replace(scores=without_equal_weights(x.scores)) for x in models]
        if not plain[0].scores.weighted:
            with_weights, without = ([metric(x.scores) for x in some] for some in (models, plain))
            models = plain if np.allclose(with_weights, without, 1e-9, 1e-12) else models
    _check_possible(metric, models[0].scores, estimate)
    return models


def _of_clusters(
    metric: ScoreMetric, estimate: float, found: Influence, model: ModelScores
) -> UnitSpread:
    """A cluster's influence is its rows', enlarged to what leaving it out would do to a mean."""
    classes, counts, _, clusters = Rows.of(model)
    assert clusters is not None
    shares = ClassShares.of(clusters.codes, len(clusters.keys), classes * found.by_class, counts)
    if (shares.clusters == 1).any() and np.count_nonzero(shares.sizes) > 1:
        raise TooFewRowsError(
            f"Too few clusters: {metric.name} needs each class in several, and one is in only one."
        )
    moves = found.values / np.maximum(1 - shares.shares, 1e-9)[shares.pairs]
    if counts is not None:
        moves *= counts
    used = np.bincount(clusters.codes, minlength=len(clusters.keys)) > 0
    left_out = estimate - np.bincount(clusters.codes, moves, len(used)).astype(np.float64)[used]
    units = unit_spread(metric.name, estimate, left_out, shares.sizes[used], clusters.described())
    if found.worst is not None:  # every cluster has some loss, so their number says nothing
        units = units._replace(pulling=(inf, inf))
    return units.with_bias(found.bias)


def _of_weights(
    metric: ScoreMetric, estimate: float, found: Influence, model: ModelScores
) -> UnitSpread:
    """Rows of unequal weight are units of unequal size, as clusters are."""
    classes, counts, squares, _ = Rows.of(model)
    assert counts is not None
    assert squares is not None
    classes, each = classes * found.by_class, row_weights(counts, squares)
    shares, repeats = each / np.bincount(classes, counts)[classes], counts / each
    sizes = shares * np.bincount(classes, repeats * shares**2)[classes]
    left_out = estimate - found.values * each / np.maximum(1 - shares, 1e-9)
    units = unit_spread(metric.name, estimate, left_out, sizes, repeats=repeats)
    return units.with_bias(found.bias)


def _of_rows(
    metric: ScoreMetric,
    estimate: float,
    found: Influence,
    error: float,
    degrees: float,
    level: float,
) -> Interval:
    if found.worst is not None:
        # Losses have a long tail, which a sample that happens to miss it does not show.
        unseen = found.best, found.worst
        spread = Spread(estimate, estimate, error, unseen, found.method, degrees=degrees)
        high = _with_mistake(metric, spread, found, found.rows, 1, level)
        return spread.interval(level, metric.low, metric.high)._reaching(high)
    low = high = estimate
    if found.proportion and error and 0 < (centre := estimate - found.bias) < 1:
        rows = centre * (1 - centre) / (error * t_value(level, degrees) / z_value(level)) ** 2
        low, high = wilson(centre * rows, rows, level)  # of as many rows as would have this error
    elif 0 < estimate < 1:  # the logit scale suits a value near 0 or 1
        slope, reach = 1 / (estimate * (1 - estimate)), t_value(level, degrees) * error
        odds = (1 - estimate) / estimate * np.exp((found.bias + np.array([reach, -reach])) * slope)
        low, high = 1 / (1 + odds)
    # A sample with next to no errors has next to no variance, yet an unseen row could be one.
    doubt = z_value(level) ** 2 / found.trials
    if found.method == "delong":  # an area, which one hard row lowers however the rest vary
        low = estimate - hypot(estimate - low, estimate * doubt)
    low, high = min(low, estimate * (1 - doubt)), max(high, estimate + (1 - estimate) * doubt)
    low, high = low + found.stairs[0], high + found.stairs[1]
    return Interval(estimate, float(max(low, 0)), float(min(high, 1)), found.method, level)


def paired_spread(
    metric: ScoreMetric, old: ModelScores, new: ModelScores, seed: int
) -> tuple[float, float, Spread]:
    """Both models' values, and the uncertainty of the new one's less the old one's."""
    # A user's function is never called from two threads at once.
    threads = isinstance(metric, KnownScoreMetric) and _is_large(old)
    before, after = fan_out(metric, [old.scores, new.scores], pays=threads)
    change = after - before
    old, new = _prepared(metric, [old, new], change)
    if isinstance(metric, KnownScoreMetric):
        return before, after, _paired_influence(metric, old, new, before, after)
    units = old.scores._clusters and bootstrap_clusters(metric, [old, new], change, seed)
    spread = bootstrap(metric, [old, new], change, seed)
    if units:
        spread = units.of_difference(metric.high - metric.low).no_surer_than(spread)
    return before, after, spread


def _is_large(model: ModelScores) -> bool:
    """Whether two such models are worth a thread each. Several classes have threads already."""
    return model.order is not None and len(model.order) > 1 << 15


def _paired_influence(
    metric: KnownScoreMetric, old: ModelScores, new: ModelScores, before: float, after: float
) -> Spread:
    with _naming(metric):
        first, second = fan_out(partial(_influence, metric), [old, new], pays=_is_large(old))
    change, moves = after - before, second.values - first.values
    # Rows that all moved alike have no variance, yet one unseen row of the smallest class could
    # have moved as far the other way. The error is at least what that row would give.
    error, degrees = _error(moves, old)
    step, weight = max(first.step, second.step), old.scores._row_weight
    # An AUC has no `step`, so that it gets DeLong's own test wherever the rows vary enough.
    least = max(abs(change), 0 if step else 0.25)
    error = max(error, 8 * least / min(first.trials, second.trials))

    def mistake(units: float) -> float:
        """What an unseen mistake by one model does. Half of 1.5 reaches as far as a whole one."""
        pairs = (before, first), (after, second)
        return 1.5 * max(x.mistake * _unseen_part(loss, x, units) for loss, x in pairs) / units

    if first.worst is not None:
        seen = max(float(np.abs(moves).max()) * weight, abs(change) / len(moves))
        step = max(seen, mistake(first.rows))
    bias, jump = second.bias - first.bias, max(map(abs, (*first.stairs, *second.stairs)))
    spread = Spread(change, change - bias, error, (-step, step), first.method, slack=jump)
    if old.scores._clusters is None:
        return spread._replace(degrees=degrees) if old.scores.weighted else spread
    units = _of_clusters(metric, change, first._replace(values=moves, bias=bias), old)
    if first.worst is not None:
        step = max(abs(change) / units.equal_units, mistake(units.equal_units))
        units = units._replace(unlike=(-step, step))
    return units.of_difference(metric.high - metric.low).no_surer_than(spread)._replace(slack=jump)


@contextmanager
def _naming(metric: ScoreMetric) -> Iterator[None]:
    try:
        yield
    except TooFewRowsError as error:
        raise TooFewRowsError(f"{metric.name} has no honest interval or test: {error}.") from None


def _check_possible(metric: ScoreMetric, scores: Scores, estimate: float) -> None:
    with _naming(metric):
        if not np.isfinite(estimate):
            raise TooFewRowsError("it is undefined on these rows")
        if isinstance(metric, KnownScoreMetric):
            if metric.no_interval:
                raise TooFewRowsError(metric.no_interval)
        elif isinstance(scores, Curves):
            check_sides(scores.positives, scores.negatives, scores._row_weights)
        else:
            rows = Rows.of(ModelScores(scores)).of_each_class()
            check_rows(min(rows[rows > 0], default=0), "rows or more of each class")


def _influence(metric: KnownScoreMetric, model: ModelScores) -> Influence:
    scores, order = model
    if isinstance(scores, CurvesByClass):
        declared = metric.influence_by_class
        return declared(scores) if declared else _mean_over_classes(metric, scores)
    assert metric.influence is not None
    found = metric.influence(scores)
    if scores._squares is not None:
        found = found._replace(trials=found.trials / _heavier_below(scores, scores._squares))
    return found if order is None else found._replace(values=by_row(order, found.values))


def _heavier_below(scores: Curves[Any], squares: Array) -> float:
    """How many times heavier an unseen positive with a low score is than those that were seen.

    Where low scores were sampled thinly, it weighs as the negatives there do.
    """
    if (weights := scores.negatives.weights) is None:
        return 1.0
    positive, negative = scores._row_weights
    highest = slice(-min(_HIGHEST_ROWS, len(weights)), None)
    top = float(squares[highest].sum() / weights[highest].sum())
    return max(negative / max(top, positive), 1.0)


def _mean_over_classes(metric: KnownScoreMetric, scores: CurvesByClass[Any]) -> Influence:
    codes = scores._rows.codes
    chosen = np.flatnonzero(scores._rows.support()).tolist()
    if metric.label is not None:
        chosen = [code_of_text(metric.label, scores._codes)]

    def of_class(code: int) -> Influence:
        try:
            return _influence(metric, ModelScores(*scores._with_rows(code)))
        except TooFewRowsError as error:
            raise TooFewRowsError(f"for the class {quoted(scores.labels[code])}, {error}") from None

    values, each = np.zeros(len(codes)), []
    for some in blocks(slice(0, len(chosen)), 8):  # so that memory does not grow with the classes
        for found in fan_out(of_class, chosen[some], pays=len(codes) > 1 << 15):
            values += found.values
            each.append(found._replace(values=np.zeros(0)))
    if sum(1 / x.most_classes for x in each) > 1:
        raise TooFewRowsError(
            f"each class's value is a little biased, and a mean over {len(each):,} classes needs "
            "more rows of each for that to stay within its standard error"
        )
    down, up = np.mean([x.stairs for x in each], axis=0)
    return found._replace(
        values=values / len(each),
        bias=float(np.mean([x.bias for x in each])),
        trials=len(each) * min(x.trials for x in each),
        step=max(x.step for x in each) / len(each),
        stairs=(down, up),
    )


def _error(values: Floats, model: ModelScores) -> tuple[float, float]:
    """The standard error, and Welch's degrees of freedom: a small class's variance is unsure."""
    scores = model.scores
    if isinstance(scores, CurvesByClass) or scores.weighted:
        known = Rows.of(model)
        moved = values**2 if known.squares is None else values**2 * known.squares
        rows, squares = known.of_each_class(), np.bincount(known.classes, moved)
    else:
        sides = scores.positives, scores.negatives
        rows, parts = np.array([x.total for x in sides]), np.split(values, [len(sides[0].values)])
        weighed = [x if w is None else x * w for x, (_, w) in zip(parts, sides, strict=True)]
        squares = np.array([np.einsum("i,i", *pair) for pair in zip(parts, weighed, strict=True)])
    free = np.maximum(rows - 1, 1)
    variances = squares * rows / free
    variance, unsure = float(variances.sum()), float((variances**2 / free).sum())
    return variance**0.5, max(variance**2 / unsure, 5) if unsure else np.inf
