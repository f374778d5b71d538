"""The uncertainty of a user's metric of scores, which is computed again on resampled rows."""

from collections.abc import Callable, Sequence
from typing import Any

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.ranking import Ranked
from tallymark.catalogue import ScoreMetric, find_score_metric
from tallymark.inputs.numbers import seeded
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import (
    RECOMPUTATIONS,
    Spread,
    contrast,
    finite_moves,
)
from tallymark.uncertainty.score_rows import ModelScores, Rows, Scores, with_rows
from tallymark.uncertainty.units import ClassShares, UnitSpread, resampled_units


def _recounted(
    metric: ScoreMetric, models: Sequence[ModelScores], each: Floats | None, times: Array
) -> float:
    return contrast([metric(_repeated(model, times, each)) for model in models])


def bootstrap_clusters(
    metric: ScoreMetric, models: Sequence[ModelScores], estimate: float, seed: int
) -> UnitSpread:
    """From resamples of whole clusters."""
    classes, counts, _, clusters = known = Rows.of(models[0])
    assert clusters is not None
    each, (used, owners) = known.each(), np.unique(clusters.codes, return_inverse=True)
    units = resampled_units(
        metric.name,
        estimate,
        lambda times: _recounted(metric, models, each, times[owners]),
        ClassShares.of(owners, len(used), classes, counts).sizes,
        clusters.described(),
        seeded(seed),
    )
    flawless = [x.scores for x in models if find_score_metric("roc_auc")(x.scores) > 1 - 1e-12]
    if not flawless:
        return units
    # No seen cluster shows what a mistake does, so an unseen one has its share of a class wrong.
    rows = known.of_each_class()
    moves = finite_moves([_unseen_moves(metric, x) for x in flawless])
    moves *= rows[rows > 0].min() / (units.equal_units + 1)
    return units._replace(unlike=(float(moves.min(initial=0)), float(moves.max(initial=0))))


def bootstrap(
    metric: ScoreMetric, models: Sequence[ModelScores], estimate: float, seed: int
) -> Spread:
    """From resamples of the rows, as if they were independent."""
    known, random = Rows.of(models[0]), seeded(seed)
    each, units, repeats = known.each(), len(known.classes), known.counts
    if repeats is not None and each is not None:
        repeats = repeats / each

    def drawn() -> Array:
        if repeats is None:
            return np.bincount(random.integers(units, size=units), minlength=units)
        return random.multinomial(round(repeats.sum()), repeats / repeats.sum())

    draws = np.array([_recounted(metric, models, each, drawn()) for _ in range(RECOMPUTATIONS)])
    moves = finite_moves([_unseen_moves(metric, model.scores) for model in models])
    unseen = min(float(moves.min()), 0), max(float(moves.max()), 0)
    if len(models) > 1:  # a row that is extreme for one model is seldom the opposite for the other
        unseen = (unseen[0] - unseen[1]) / 4, (unseen[1] - unseen[0]) / 4
    return Spread.of_resamples(metric.name, estimate, draws, unseen)


def _repeated(model: ModelScores, times: Array, each: Floats | None) -> Scores:
    """The scores with each row so many times, where a row weighs `each`."""
    scores, order = model
    if isinstance(scores, CurvesByClass):
        return with_rows(scores, np.arange(len(times)).repeat(times))
    amounts: Array = times if each is None else times * each
    parts = np.split(amounts if order is None else amounts[order], [len(scores.positives.values)])
    positives, negatives = (
        Ranked(values.repeat(part), None)
        if counts is None
        else Ranked(values[part > 0], part[part > 0])
        for (values, counts), part in zip((scores.positives, scores.negatives), parts, strict=True)
    )
    return _with_sides(scores, positives, negatives)


def _with_sides(scores: Curves[Any], positives: Ranked, negatives: Ranked) -> Scores:
    return attrs.evolve(
        scores, positives=positives, negatives=negatives, squares=None, clusters=None
    )


def _unseen_moves(metric: Callable[[Scores], float], scores: Scores) -> Floats:
    """What one more row does at either end of the smallest class's scores, in or out of it."""
    changed: list[Scores] = []
    if isinstance(scores, CurvesByClass):
        support = scores._rows.support()
        present = np.flatnonzero(support)
        smallest, largest = present[support[present].argsort()][[0, -1]]
        column = scores._rows.scores[:, smallest]
        for end in (column.argmin(), column.argmax()):
            rows = np.append(np.arange(len(column)), end)
            changed += [with_rows(scores, rows, code) for code in (smallest, largest)]
    else:
        positives, negatives = scores.positives, scores.negatives
        ends = np.sort(np.append(positives.values[[0, -1]], negatives.values[[0, -1]]))
        hit, alarm = scores._row_weights
        for end in (ends[0], ends[-1]):
            changed.append(_with_sides(scores, _with_score(positives, end, hit), negatives))
            changed.append(_with_sides(scores, positives, _with_score(negatives, end, alarm)))
    moves: Floats = np.array([*map(metric, changed)]) - metric(scores)
    return moves


def _with_score(side: Ranked, score: float, weight: float) -> Ranked:
    place = side.values.searchsorted(score)
    counts = None if side.weights is None else np.insert(side.weights, place, weight)
    return Ranked(np.insert(side.values, place, score), counts)
