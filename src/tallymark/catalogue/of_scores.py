"""Our metrics of scores: each one's name, range and direction, and how far a row moves it."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Floats
from tallymark._engine.ranking import Ranked
from tallymark.catalogue import influence
from tallymark.catalogue.influence import Influence, at_operating_point
from tallymark.catalogue.metric import AnyCurves, KnownScoreMetric
from tallymark.catalogue.of_counts import code_of_text
from tallymark.errors import InputError, quoted

SCORE_HEADLINES = (
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score",
    "expected_calibration_error",
)
"""The metrics of scores that a report shows by default. The last three need probabilities."""


def _sides(curves: AnyCurves) -> tuple[Ranked, Ranked, influence.Each]:
    return curves.positives, curves.negatives, curves._row_weights


def _surprise_if_wrong(losses: Floats, _: int) -> Floats:
    # A probability of 1 stands for one within rounding of it, as it does in the loss itself.
    return -np.log(np.maximum(-np.expm1(-losses), np.finfo(float).eps))


def _squared_error_if_wrong(losses: Floats, classes: int) -> Floats:
    most = 2 if classes > 2 else 1
    errors: Floats = (most**0.5 - np.sqrt(np.abs(losses))) ** 2
    return errors


def _loss(
    name: str,
    description: str,
    high: float,
    losses: Callable[[Any], Any],
    if_wrong: Callable[[Floats, int], Floats],
) -> KnownScoreMetric:
    def value(curves: AnyCurves) -> float:
        return float(getattr(curves, name))

    def moves(curves: AnyCurves) -> Influence:
        values, counts, worst = losses(curves)
        columns = len(curves.labels) if hasattr(curves, "_true_labels") else 1
        wrong = if_wrong(values, columns)
        return influence.of_mean(values, counts, worst, each=curves._row_weight, if_wrong=wrong)

    return KnownScoreMetric(
        name,
        value,
        description,
        by_class=value,
        influence=moves,
        influence_by_class=moves,
        higher_is_better=False,
        high=high,
    )


SCORE_METRICS = {
    metric.name: metric
    for metric in (
        KnownScoreMetric(
            "roc_auc",
            lambda curves: curves.roc_auc,
            "chance that a positive row outscores a negative one",
            by_class=lambda curves: curves.roc_auc.macro,
            influence=lambda curves: influence.of_auc(*_sides(curves)),
        ),
        KnownScoreMetric(
            "average_precision",
            lambda curves: curves.average_precision,
            "mean precision at the scores of the positive rows",
            by_class=lambda curves: curves.average_precision.macro,
            influence=lambda curves: influence.of_average_precision(*_sides(curves)),
        ),
        KnownScoreMetric(
            "roc_auc_one_vs_one",
            lambda curves: curves.roc_auc,
            "mean AUC over all pairs of classes",
            by_class=lambda curves: curves.roc_auc_one_vs_one,
            influence=lambda curves: influence.of_auc(*_sides(curves)),
            influence_by_class=lambda curves: influence.of_pairwise_auc(*curves._rows),
        ),
        _loss(
            "log_loss",
            "mean of -ln(probability of the truth)",
            inf,
            lambda c: c._surprises(),
            _surprise_if_wrong,
        ),
        _loss(
            "brier_score",
            "mean squared error of probabilities",
            2,
            lambda c: c._squared_errors(),
            _squared_error_if_wrong,
        ),
        KnownScoreMetric(
            "expected_calibration_error",
            lambda curves: curves.expected_calibration_error,
            "mean distance of probability from frequency, in ten bins",
            by_class=lambda curves: curves.expected_calibration_error,
            higher_is_better=False,
            no_interval="noise alone raises it, by as much as its standard error or more, so an "
            "interval would miss a well calibrated model's value. Use brier_score or log_loss",
        ),
    )
}
"""The metrics of scores whose names have no brackets."""

OF_ONE_CLASS = ("roc_auc", "average_precision")
"""Those that take a label in brackets."""


def of_class(metric: KnownScoreMetric, text: str) -> KnownScoreMetric:
    """A metric of one class's curves against the rest."""
    name = f"{metric.name}[{text}]"

    def value(curves: AnyCurves) -> float:
        if curves.labels[code_of_text(curves._spelled(text), curves._codes)] != curves.positive:
            raise InputError(f"{name} needs scores for it, not for {quoted(curves.positive)}.")
        return metric(curves)

    def by_class(curves: Any) -> float:
        return metric(curves[curves.labels[code_of_text(text, curves._codes)]])

    return attrs.evolve(metric, name=name, function=value, by_class=by_class, text=text)


def _recall_at_fpr(name: str, rate: float) -> KnownScoreMetric:
    def moves(c: AnyCurves) -> Influence:
        threshold = c._best_recall(rate)[1]
        return at_operating_point(*_sides(c), threshold, rate, c.recall_at_fpr, (False, True))

    return KnownScoreMetric(name, lambda curves: curves.recall_at_fpr(rate), influence=moves)


def _precision_at_recall(name: str, recall: float) -> KnownScoreMetric:
    def moves(c: AnyCurves) -> Influence:
        threshold, value_at = c._best_precision(recall)[1], c.precision_at_recall
        return at_operating_point(*_sides(c), threshold, recall, value_at, (True, False))

    return KnownScoreMetric(name, lambda c: c.precision_at_recall(recall), influence=moves)


def _precision_at_k(name: str, k: int) -> KnownScoreMetric:
    def moves(c: AnyCurves) -> Influence:
        threshold, rows = c._top_precision(k)[1], c._total

        def value_at(top: float) -> float:
            return float(c._top_precision(top * rows)[0])

        return at_operating_point(*_sides(c), threshold, k / rows, value_at, (True, True))

    return KnownScoreMetric(name, lambda curves: curves.precision_at_k(k), influence=moves)


def _top_k_accuracy(name: str, k: int) -> KnownScoreMetric:
    def of_one_column(_: AnyCurves) -> float:
        raise InputError(f"{name} needs a column of scores for each class, and there is only one.")

    return KnownScoreMetric(
        name,
        of_one_column,
        by_class=lambda curves: curves.top_k_accuracy(k),
        influence_by_class=lambda c: influence.of_mean(
            c._top_k_hits(k), c._rows.weights, each=c._row_weight
        ),
    )


class Family(NamedTuple):
    """Metrics that take a number in brackets: a share `x`, or a whole number `k`."""

    make: Callable[[str, Any], KnownScoreMetric]
    letter: str
    example: str
    description: str

    def member(self, base: str, text: str) -> KnownScoreMetric:
        whole = self.letter == "k"
        try:
            number = int(text) if whole else float(text)
        except ValueError:
            number = -1
        if not (number >= 1 if whole else 0 <= number <= 1):
            wanted = "a whole number from 1 up" if whole else "a share from 0 to 1"
            raise InputError(
                f"{base} takes {wanted}, as in '{base}[{self.example}]', not {quoted(text)}."
            )
        return self.make(f"{base}[{text}]", number)


FAMILIES = {
    "recall_at_fpr": Family(
        _recall_at_fpr, "x", "0.01", "best recall with a false positive rate of x or less"
    ),
    "precision_at_recall": Family(
        _precision_at_recall, "x", "0.9", "best precision with a recall of x or more"
    ),
    "precision_at_k": Family(_precision_at_k, "k", "100", "share of positives in the top k rows"),
    "top_k_accuracy": Family(
        _top_k_accuracy, "k", "5", "share of rows whose class is among their top k"
    ),
}
