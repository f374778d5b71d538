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
_MOST_RECOMPUTED, _ROWS_A_CALL = 1 << 18, 1 << 12
"""Up to this many scores in all, a ranking is computed again for each cluster. Past that, the sum
of its rows' influence is near enough. A call costs as much as so many rows do."""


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
        """The scores with so many of each row or, if they are weighted, with these weights."""
        scores, order = self
        if isinstance(scores, CurvesByClass):
            if scores.weighted:
                return attrs.evolve(
                    scores, rows=scores._rows._replace(weights=counts), clusters=None
                )
            return _some_rows(scores, np.arange(len(counts)).repeat(counts))
        parts = np.split(counts if order is None else counts[order], [len(scores.positives.values)])
        return _with_sides(
            scores,
            (
                Ranked(values.repeat(part), None)
                if weights is None
                else Ranked(values[part > 0], part[part > 0])
                for (values, weights), part in zip(
                    (scores.positives, scores.negatives), parts, strict=True
                )
            ),
        )

    def with_row(self, row: int, code: int, weight: float) -> Scores:
        """The scores with one more row, which has a seen row's scores and any class."""
        scores = self.scores
        if isinstance(scores, CurvesByClass):
            grown = _some_rows(scores, np.append(np.arange(len(scores._rows.codes)), row))
            grown._rows.codes[-1] = code
            if grown._rows.weights is not None:
                grown._rows.weights[-1] = weight
            return grown
        sides, score = [scores.positives, scores.negatives], self.column(code)[row]
        values, weights = sides[1 - code]
        place = values.searchsorted(score)
        weights = None if weights is None else np.insert(weights, place, weight)
        sides[1 - code] = Ranked(np.insert(values, place, score), weights)
        return _with_sides(scores, sides)

    def column(self, code: int) -> Array:
        """The scores of a class, or the only ones, in the order of the rows."""
        if isinstance(scores := self.scores, CurvesByClass):
            return scores._rows.scores[:, code]
        return self.by_row(np.append(scores.positives.values, scores.negatives.values))


def _with_sides(scores: Curves[Any], sides: Iterable[Ranked]) -> Scores:
    positives, negatives = sides
    return attrs.evolve(
        scores, positives=positives, negatives=negatives, squares=None, clusters=None
    )


def _some_rows(scores: CurvesByClass[Any], chosen: Array) -> CurvesByClass[Any]:
    columns, codes, weights = scores._rows
    rows = (
        columns.T.take(chosen, axis=1).T,
        codes[chosen],
        None if weights is None else weights[chosen],
    )
    return attrs.evolve(
        scores, rows=ClassScores(*rows), clusters=scores._clusters and scores._clusters.rows(chosen)
    )


class ScoreSample(NamedTuple):
    """The models, and the true class of each row. With one column of scores, 1 is positive."""

    metric: ScoreMetric
    models: Sequence[ModelScores]
    truth: Array
    rows: SampledRows

    @classmethod
    def of(cls, metric: ScoreMetric, models: Sequence[ModelScores]) -> "ScoreSample":
        refuse_elements(models[0].scores.elementwise and not models[0].scores._clusters)
        models = [_as_needed(metric, model) for model in models]
        scores, by_row = models[0].scores, models[0].by_row
        clusters = scores._clusters
        if isinstance(scores, CurvesByClass):
            _, truth, counts = scores._rows
            squares = None if counts is None else np.square(counts, dtype=float)
        else:
            refuse_weights(scores.weighted and scores._squares is None)
            truth = by_row(
                np.repeat([1, 0], [len(scores.positives.values), len(scores.negatives.values)])
            )
            counts, squares = (
                None if x is None else by_row(x) for x in (scores._counts(), scores._squares)
            )
            clusters = clusters and clusters._replace(codes=by_row(clusters.codes))
        counts = np.broadcast_to(1, len(truth)) if counts is None else counts
        return cls(metric, models, truth, SampledRows.of(counts, squares, clusters))

    def delong_error(self, without: Array) -> float | None:
        """For the AUC of one class on plain rows, from the leave-outs of it or of a difference."""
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
        """Those of each model."""
        metric, models, truth, rows = self
        known = metric if isinstance(metric, KnownScoreMetric) else None
        if known and known.no_interval:
            raise TooFewRowsError(known.no_interval)
        classes, high = len(models[0].scores.labels), limits[1]
        of_class = np.bincount(truth, rows.repeats, classes)
        if (
            not (known and known.shape == "mean")
            and (fewest := round(of_class[of_class > 0].min())) < FEWEST
        ):
            raise TooFewRowsError(
                f"it needs {FEWEST} rows or more of each class, and the smallest has {fewest}"
            )
        if known and classes == 2:
            high = known.high_for_two or high

        units, weights = rows.units(), rows.unseen_weights(truth, classes)
        codes = sensitive_classes(weights, of_class)
        codes = codes[(of_class[codes] > 0) | (np.count_nonzero(of_class) < 2)]
        shares = (weights / (rows.counts.sum() + weights))[codes, None]

        def of_model(model: ModelScores) -> LeaveOuts:
            estimate, method = metric(model.scores), "bootstrap"
            if known:
                method = "woodruff" if known.shape == "operating point" else "jackknife"
                moves = self._by_influence(known, model, estimate, codes, weights)
            else:
                moves = [x - estimate for x in self._recomputed(model, seed, codes, weights)]
            return LeaveOuts(estimate, (limits[0], high), units, *moves, shares, method)  # type: ignore

        # A user's function is never called from two threads at once.
        return fan_out(of_model, models, pays=bool(known) and len(truth) > _WORTH_THREADS)

    def _values(self, model: ModelScores, samples: Iterable[Array]) -> Array:
        return np.array([self.metric(model.with_counts(counts)) for counts in samples])

    def _recomputed(
        self, model: ModelScores, seed: int, codes: Array, weights: Array
    ) -> list[Array]:
        """A user's metric on each resample, with a copy of some units, and with unseen rows."""
        smallest = codes[np.bincount(self.truth, minlength=len(weights))[codes].argmin()]
        columns = [x.column(smallest) for x in self.models]
        extremes = {int(row) for x in columns for row in (x.argmin(), x.argmax())}
        unseen = [
            [self.metric(model.with_row(row, code, weights[code])) for row in extremes]
            for code in codes
        ]
        samples = self.rows.resampled(seed), self.rows.with_copies()
        return [*(self._values(model, some) for some in samples), np.array(unseen)]

    def _by_influence(
        self,
        metric: KnownScoreMetric,
        model: ModelScores,
        estimate: float,
        codes: Array,
        weights: Array,
    ) -> list[Array]:
        """The moves without each unit, with a copy of each, and with unseen rows."""
        (counts, each, _, clusters), truth = self.rows, self.truth
        unseen: Sequence[Array] | Array
        if isinstance(model.scores, Curves):
            seen, unseen = _of_one_column(metric, model, {code: weights[code] for code in codes})
        elif metric.influence_by_class:
            influence = metric.influence_by_class(model.scores)
            seen, unseen = (
                influence(truth),
                [influence(np.full_like(truth, code)) for code in codes],
            )
        else:
            seen, unseen = _mean_over_classes(metric, model.scores, codes, weights)

        # A unit's influence is scaled by what is left of its class without it, or with it twice.
        strata = np.arange(len(weights)) * (metric.shape != "mean")
        totals = np.bincount(strata, np.bincount(truth, counts, len(weights)))[strata]
        added = np.array(unseen) * (weights * totals / (totals + weights))[codes, None]
        if clusters is None:
            return [-seen * each / (1 - each / totals[truth]), NO_MOVES, added]
        count, columns = len(clusters.keys), 1 if isinstance(model.scores, Curves) else len(weights)
        pairs, places = distinct(
            clusters.codes.astype(np.int64) * len(strata) + strata[truth], count * len(strata)
        )
        shares = np.bincount(places, counts / totals[truth])
        if shares.max() > 1 - 1e-9:
            raise TooFewRowsError("it needs each class in several clusters, and one is in only one")
        small = count * columns * (len(truth) + _ROWS_A_CALL) <= _MOST_RECOMPUTED
        moves: list[Array]
        if small and metric.shape in ("ranking", "area"):
            moves = [
                self._values(
                    model, (counts * (1 + sign * (clusters.codes == x)) for x in range(count))
                )
                - estimate
                for sign in (-1, 1)
            ]
        else:
            sums = np.bincount(places, seen * counts)
            moves = [np.bincount(pairs // len(strata), sums / (sign + shares)) for sign in (-1, 1)]
        return [*moves, added]


def _as_needed(metric: ScoreMetric, model: ModelScores) -> ModelScores:
    """Scores of several classes without rows of no weight, and only any class that is named."""
    scores = model.scores
    if isinstance(scores, Curves):
        return model
    if (weights := scores._rows.weights) is not None and not weights.all():
        scores = _some_rows(scores, np.flatnonzero(weights))
    if metric.label is None:
        return ModelScores(scores)
    return ModelScores(*scores._with_rows(code_of_text(metric.label, scores._codes)))


def _of_one_column(
    metric: KnownScoreMetric, model: ModelScores, new_weights: dict[int, float]
) -> tuple[Array, list[Array]]:
    """The influence of each row, and of unseen rows that are negative (0) or positive (1)."""
    curves: Any = model.scores
    assert metric.influence is not None
    influence, sides = metric.influence(curves), (curves.positives.values, curves.negatives.values)
    seen = map(influence, sides, (True, False), np.negative(curves._row_weights))
    # Alone, a model is moved most by its highest and lowest scores. Beside another, by any.
    runs = sides if model.order is not None else [np.append(x[:1], x[-1:]) for x in sides]
    unseen = [
        model.by_row(np.concatenate([influence(scores, bool(code), weight) for scores in runs]))
        for code, weight in new_weights.items()
    ]
    return model.by_row(np.concatenate(list(seen))), unseen


def _mean_over_classes(
    metric: KnownScoreMetric, scores: CurvesByClass[Any], codes: Array, weights: Array
) -> tuple[Array, Array]:
    """The same, as the mean over each class against the rest. Unseen rows are of the `codes`."""
    present, rows = np.flatnonzero(scores._rows.support()), len(scores._rows.codes)

    def of_class(code: int) -> tuple[Array, list[Array]]:
        new_weights = {0: weights.max()} | ({1: weights[code]} if code in codes else {})
        try:
            return _of_one_column(metric, ModelScores(*scores._with_rows(code)), new_weights)
        except TooFewRowsError as error:
            raise TooFewRowsError(f"for the class {quoted(scores.labels[code])}, {error}") from None

    seen, unseen = np.zeros(rows), np.zeros((len(codes), rows))
    for some in blocks(slice(0, len(present)), 8):  # so that memory does not grow with the classes
        found = fan_out(of_class, present[some].tolist(), pays=rows > _WORTH_THREADS)
        for code, (own, (as_negative, *as_positive)) in zip(present[some], found, strict=True):
            seen += own
            for total, new_code in zip(unseen, codes, strict=True):
                total += as_positive[0] if new_code == code else as_negative
    return seen / len(present), unseen / len(present)
