"""The leave-outs of a metric of scores, for one model or for each of two on the same rows.

Our metrics declare each row's influence, from which the leave-outs follow. A user's metric is
computed again on resamples.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine import fan_out
from tallymark._engine.arrays import Array
from tallymark._engine.ranking import Ranked
from tallymark._engine.rows import blocks
from tallymark._engine.sums import distinct
from tallymark.catalogue import ScoreMetric, code_of_text
from tallymark.catalogue.metric import KnownScoreMetric
from tallymark.errors import TooFewRowsError, quoted
from tallymark.metrics.class_scores import ClassScores
from tallymark.scores.by_class import CurvesByClass
from tallymark.scores.curves import Curves
from tallymark.uncertainty.bounds import FEWEST, two_sided_p
from tallymark.uncertainty.classical import delong_error
from tallymark.uncertainty.rule import NO_MOVES, LeaveOuts
from tallymark.uncertainty.sampling import (
    SampledRows,
    refuse_elements,
    refuse_weights,
    sensitive_classes,
)

Scores: TypeAlias = Curves[Any] | CurvesByClass[Any]
_WORTH_THREADS = 1 << 15
_MOST_RECOMPUTED = 1 << 18
"""Up to this many scores in all, a ranking is computed again for each cluster. Past that, the sum
of its rows' influence is near enough."""
_ROWS_A_CALL = 1 << 12
"""The fixed cost of one call of a metric, in rows."""


class ModelScores(NamedTuple):
    """One model's scores. `order` gives the row of each sorted score, where that matters."""

    scores: Scores
    order: Array | None = None

    def by_row(self, values: Array) -> Array:
        """Values in the order of the rows, from those in the order of the sorted scores."""
        if self.order is None:
            return values
        moved = np.empty_like(values)
        moved[self.order] = values
        return moved

    def with_counts(self, counts: Array) -> Scores:
        """The scores with each row repeated `counts` times or, if weighted, given that weight."""
        scores, order = self
        if isinstance(scores, CurvesByClass):
            if scores.weighted:
                return attrs.evolve(
                    scores, rows=scores._rows._replace(weights=counts), clusters=None
                )
            return _take_rows(scores, np.arange(len(counts)).repeat(counts))
        parts = np.split(counts if order is None else counts[order], [len(scores.positives.values)])
        sides = [
            Ranked(values.repeat(part), None)
            if weights is None
            else Ranked(values[part > 0], part[part > 0])
            for (values, weights), part in zip(
                (scores.positives, scores.negatives), parts, strict=True
            )
        ]
        return _with_sides(scores, sides)

    def with_row(self, row: int, code: int, weight: float) -> Scores:
        """The scores with one more row, which has a seen row's scores and any class."""
        scores = self.scores
        if isinstance(scores, CurvesByClass):
            grown = _take_rows(scores, np.append(np.arange(len(scores._rows.codes)), row))
            grown._rows.codes[-1] = code
            if grown._rows.weights is not None:
                grown._rows.weights[-1] = weight
            return grown
        sides = [scores.positives, scores.negatives]
        score = self.column(code)[row]
        values, weights = sides[1 - code]
        place = values.searchsorted(score)
        weights = None if weights is None else np.insert(weights, place, weight)
        sides[1 - code] = Ranked(np.insert(values, place, score), weights)
        return _with_sides(scores, sides)

    def column(self, code: int) -> Array:
        """The scores of a class, or the only ones, in the order of the rows."""
        scores = self.scores
        if isinstance(scores, CurvesByClass):
            return scores._rows.scores[:, code]
        return self.by_row(np.append(scores.positives.values, scores.negatives.values))


def _with_sides(scores: Curves[Any], sides: Iterable[Ranked]) -> Scores:
    positives, negatives = sides
    return attrs.evolve(
        scores, positives=positives, negatives=negatives, squares=None, clusters=None
    )


def _take_rows(scores: CurvesByClass[Any], chosen: Array) -> CurvesByClass[Any]:
    columns, codes, weights = scores._rows
    rows = ClassScores(
        columns.T.take(chosen, axis=1).T,  # which keeps each class's scores contiguous
        codes[chosen],
        None if weights is None else weights[chosen],
    )
    clusters = scores._clusters.rows(chosen) if scores._clusters else None
    return attrs.evolve(scores, rows=rows, clusters=clusters)


class ScoreSample(NamedTuple):
    """The models, and the true class of each row. With one column of scores, 1 is positive."""

    metric: ScoreMetric
    models: Sequence[ModelScores]
    truth: Array
    rows: SampledRows

    @classmethod
    def of(cls, metric: ScoreMetric, models: Sequence[ModelScores]) -> "ScoreSample":
        refuse_elements(models[0].scores.elementwise and not models[0].scores._clusters)
        models = [_trimmed(metric, model) for model in models]
        scores = models[0].scores
        by_row = models[0].by_row
        clusters = scores._clusters
        if isinstance(scores, CurvesByClass):
            _, truth, counts = scores._rows
            squares = None if counts is None else np.square(counts, dtype=float)
        else:
            refuse_weights(scores.weighted and scores._squares is None)
            sizes = len(scores.positives.values), len(scores.negatives.values)
            truth = by_row(np.repeat([1, 0], sizes))
            counts, squares = (
                None if amounts is None else by_row(amounts)
                for amounts in (scores._counts(), scores._squares)
            )
            if clusters:
                clusters = clusters._replace(codes=by_row(clusters.codes))
        counts = np.broadcast_to(1, len(truth)) if counts is None else counts
        return cls(metric, models, truth, SampledRows.of(counts, squares, clusters))

    def delong_error(self, without: Array) -> float | None:
        """DeLong's standard error, from the leave-outs of an AUC or of a difference of two.

        It is None unless the metric is the AUC of one class, and the rows are plain.
        """
        is_area = isinstance(self.metric, KnownScoreMetric) and self.metric.shape == "area"
        if is_area and isinstance(self.models[0].scores, Curves) and self.rows.is_plain:
            return delong_error(without, self.truth, self.rows.repeats)
        return None

    def wilson(self, estimate: float) -> None:
        """No metric of scores is a plain proportion."""

    def exact_test(self, difference: LeaveOuts) -> tuple[str, float] | None:
        """DeLong's paired test, unless all the rows moved alike, and it has no variance."""
        error = self.delong_error(difference.without) or 0
        return ("delong", two_sided_p(difference.estimate / error)) if error > 1e-12 else None

    def leave_outs(self, limits: tuple[float, float], seed: int) -> list[LeaveOuts]:
        """The leave-outs of each model."""
        metric, models, truth, rows = self
        known = metric if isinstance(metric, KnownScoreMetric) else None
        if known and known.no_interval:
            raise TooFewRowsError(known.no_interval)
        classes = len(models[0].scores.labels)
        support = np.bincount(truth, rows.repeats, classes)
        if not (known and known.shape == "mean"):
            fewest = round(support[support > 0].min())
            if fewest < FEWEST:
                raise TooFewRowsError(
                    f"it needs {FEWEST} rows or more of each class, and the smallest has {fewest}"
                )
        low, high = limits
        if known and classes == 2:
            high = known.high_for_two or high

        units = rows.units()
        weights = rows.unseen_weights(truth, classes)
        codes = sensitive_classes(weights, support)
        codes = codes[(support[codes] > 0) | (np.count_nonzero(support) < 2)]
        shares = (weights / (rows.counts.sum() + weights))[codes, None]

        def of_model(model: ModelScores) -> LeaveOuts:
            estimate = metric(model.scores)
            if known:
                method = "woodruff" if known.shape == "operating point" else "jackknife"
                moves = self._by_influence(known, model, estimate, codes, weights)
            else:
                method = "bootstrap"
                recomputed = self._recomputed(model, seed, codes, weights)
                moves = [values - estimate for values in recomputed]
            return LeaveOuts(estimate, (low, high), units, *moves, shares, method)  # type: ignore

        # A user's function is never called from two threads at once.
        return fan_out(of_model, models, pays=bool(known) and len(truth) > _WORTH_THREADS)

    def _values(self, model: ModelScores, samples: Iterable[Array]) -> Array:
        return np.array([self.metric(model.with_counts(counts)) for counts in samples])

    def _recomputed(
        self, model: ModelScores, seed: int, codes: Array, weights: Array
    ) -> list[Array]:
        """A user's metric on each resample, with a copy of some units, and with unseen rows."""
        smallest = codes[np.bincount(self.truth, minlength=len(weights))[codes].argmin()]
        columns = [each_model.column(smallest) for each_model in self.models]
        extremes = {int(row) for column in columns for row in (column.argmin(), column.argmax())}
        unseen = [
            [self.metric(model.with_row(row, code, weights[code])) for row in extremes]
            for code in codes
        ]
        resampled = self._values(model, self.rows.resampled(seed))
        copied = self._values(model, self.rows.with_copies())
        return [resampled, copied, np.array(unseen)]

    def _by_influence(
        self,
        metric: KnownScoreMetric,
        model: ModelScores,
        estimate: float,
        codes: Array,
        weights: Array,
    ) -> list[Array]:
        """The moves without each unit, with a copy of each, and with unseen rows."""
        counts, row_weights, _, clusters = self.rows
        truth = self.truth
        unseen: Sequence[Array] | Array
        if isinstance(model.scores, Curves):
            new_weights = {code: weights[code] for code in codes}
            seen, unseen = _influence_of_one_column(metric, model, new_weights)
        elif metric.influence_by_class:
            influence = metric.influence_by_class(model.scores)
            seen = influence(truth)
            unseen = [influence(np.full_like(truth, code)) for code in codes]
        else:
            seen, unseen = _influence_over_classes(metric, model.scores, codes, weights)

        # A unit's influence is scaled by what is left of its class without it, or with it twice.
        strata = np.arange(len(weights)) * (metric.shape != "mean")
        totals = np.bincount(strata, np.bincount(truth, counts, len(weights)))[strata]
        added = np.array(unseen) * (weights * totals / (totals + weights))[codes, None]
        if clusters is None:
            return [-seen * row_weights / (1 - row_weights / totals[truth]), NO_MOVES, added]

        count = len(clusters.keys)
        columns = 1 if isinstance(model.scores, Curves) else len(weights)
        pairs, places = distinct(
            clusters.codes.astype(np.int64) * len(strata) + strata[truth], count * len(strata)
        )
        shares = np.bincount(places, counts / totals[truth])
        if shares.max() > 1 - 1e-9:
            raise TooFewRowsError("it needs each class in several clusters, and one is in only one")
        cost = count * columns * (len(truth) + _ROWS_A_CALL)
        moves: list[Array] = []
        if cost <= _MOST_RECOMPUTED and metric.shape in ("ranking", "area"):
            for sign in (-1, 1):
                samples = (counts * (1 + sign * (clusters.codes == code)) for code in range(count))
                moves.append(self._values(model, samples) - estimate)
        else:
            sums = np.bincount(places, seen * counts)
            moves = [np.bincount(pairs // len(strata), sums / (sign + shares)) for sign in (-1, 1)]
        return [*moves, added]


def _trimmed(metric: ScoreMetric, model: ModelScores) -> ModelScores:
    """Of scores by class, drop the rows of no weight, and the classes that the metric ignores."""
    scores = model.scores
    if isinstance(scores, Curves):
        return model
    weights = scores._rows.weights
    if weights is not None and not weights.all():
        scores = _take_rows(scores, np.flatnonzero(weights))
    if metric.label is None:
        return ModelScores(scores)
    return ModelScores(*scores._with_rows(code_of_text(metric.label, scores._codes)))


def _influence_of_one_column(
    metric: KnownScoreMetric, model: ModelScores, new_weights: dict[int, float]
) -> tuple[Array, list[Array]]:
    """The influence of each row, and of unseen rows that are negative (0) or positive (1)."""
    curves: Any = model.scores
    assert metric.influence is not None
    influence = metric.influence(curves)
    sides = curves.positives.values, curves.negatives.values
    seen = map(influence, sides, (True, False), np.negative(curves._row_weights))
    # One model is moved most by its highest and lowest scores, but a difference by any score.
    tried: Sequence[Array] = sides
    if model.order is None:
        tried = [np.append(side[:1], side[-1:]) for side in sides]
    unseen = [
        model.by_row(np.concatenate([influence(scores, bool(code), weight) for scores in tried]))
        for code, weight in new_weights.items()
    ]
    return model.by_row(np.concatenate(list(seen))), unseen


def _influence_over_classes(
    metric: KnownScoreMetric, scores: CurvesByClass[Any], codes: Array, weights: Array
) -> tuple[Array, Array]:
    """The influence of each row, and of unseen rows of the `codes`, on a mean over the classes."""
    present = np.flatnonzero(scores._rows.support())
    rows = len(scores._rows.codes)

    def of_class(code: int) -> tuple[Array, list[Array]]:
        new_weights = {0: weights.max()}
        if code in codes:
            new_weights[1] = weights[code]
        try:
            return _influence_of_one_column(
                metric, ModelScores(*scores._with_rows(code)), new_weights
            )
        except TooFewRowsError as error:
            raise TooFewRowsError(f"for the class {quoted(scores.labels[code])}, {error}") from None

    seen, unseen = np.zeros(rows), np.zeros((len(codes), rows))
    for block in blocks(slice(0, len(present)), 8):  # so that memory stays bounded
        by_class = fan_out(of_class, present[block].tolist(), pays=rows > _WORTH_THREADS)
        for code, (influence, (as_negative, *as_positive)) in zip(
            present[block], by_class, strict=True
        ):
            seen += influence
            for total, new_code in zip(unseen, codes, strict=True):
                total += as_positive[0] if new_code == code else as_negative
    return seen / len(present), unseen / len(present)
