"""Our metrics of scores: each one's name, range and direction, and how far a row moves it."""

from collections.abc import Callable
from math import inf
from typing import Any, NamedTuple

import attrs

from tallymark._engine.arrays import Array, Floats
from tallymark.catalogue import influence
from tallymark.catalogue.influence import Influence, InfluenceByClass, at_operating_point
from tallymark.catalogue.metric import AnyCurves, KnownScoreMetric
from tallymark.catalogue.of_counts import code_of_text
from tallymark.errors import InputError, quoted
from tallymark.metrics import losses
from tallymark.metrics.class_scores import ClassScores

SCORE_HEADLINES = (
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score",
    "expected_calibration_error",
)
"""The metrics of scores that a report shows by default. The last three need probabilities."""


def _influence_on_mean(
    curves: AnyCurves, values: Callable[[Array], Floats], mean: float
) -> InfluenceByClass:
    """The influence on a mean of the rows' `values`, which follow from their true classes."""
    total = curves._rows.support().sum()
    return lambda codes: (values(codes) - mean) / total


def _loss(
    name: str,
    description: str,
    of_one_column: Callable[[Array, bool, bool], Floats],
    of_columns: Callable[[ClassScores, bool], Floats],
    **limits: Any,
) -> KnownScoreMetric:
    """A mean loss, from each row's loss with one column of scores and with several."""

    def value(curves: AnyCurves) -> float:
        return float(getattr(curves, name))

    def of_row(curves: AnyCurves) -> Influence:
        mean = value(curves)
        total = curves._total
        return lambda scores, positive, _: (
            (of_one_column(scores, positive, curves.logits) - mean) / total
        )

    def of_row_by_class(curves: AnyCurves) -> InfluenceByClass:
        rows = curves._rows
        return _influence_on_mean(
            curves,
            lambda codes: of_columns(rows._replace(codes=codes), curves.logits),
            value(curves),
        )

    return KnownScoreMetric(
        name,
        value,
        description,
        by_class=value,
        influence=of_row,
        influence_by_class=of_row_by_class,
        shape="mean",
        higher_is_better=False,
        **limits,
    )


SCORE_METRICS = {
    metric.name: metric
    for metric in (
        KnownScoreMetric(
            "roc_auc",
            lambda curves: curves.roc_auc,
            "chance that a positive row outscores a negative one",
            by_class=lambda curves: curves.roc_auc.macro,
            influence=influence.of_auc,
            shape="area",
        ),
        KnownScoreMetric(
            "average_precision",
            lambda curves: curves.average_precision,
            "mean precision at the scores of the positive rows",
            by_class=lambda curves: curves.average_precision.macro,
            influence=influence.of_average_precision,
        ),
        KnownScoreMetric(
            "roc_auc_one_vs_one",
            lambda curves: curves.roc_auc,
            "mean AUC over all pairs of classes",
            by_class=lambda curves: curves.roc_auc_one_vs_one,
            influence=influence.of_auc,
            shape="area",
            influence_by_class=lambda curves: influence.of_pairwise_auc(curves._rows),
        ),
        _loss(
            "log_loss",
            "mean of -ln(probability of the truth)",
            losses.each_log_loss,
            ClassScores.each_log_loss,
            high=inf,
        ),
        _loss(
            "brier_score",
            "mean squared error of probabilities",
            losses.each_squared_error,
            ClassScores.each_squared_error,
            high=2,
            high_for_two=1,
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
"""The metrics of scores that take a label in brackets."""


def of_class(metric: KnownScoreMetric, text: str) -> KnownScoreMetric:
    """A metric of one class's curves against the rest."""
    name = f"{metric.name}[{text}]"

    def value(curves: AnyCurves) -> float:
        label = curves.labels[code_of_text(curves._spelled(text), curves._codes)]
        if label != curves.positive:
            raise InputError(f"{name} needs scores for it, not for {quoted(curves.positive)}.")
        return metric(curves)

    def by_class(curves: Any) -> float:
        return metric(curves[curves.labels[code_of_text(text, curves._codes)]])

    return attrs.evolve(metric, name=name, function=value, by_class=by_class, text=text)


def _recall_at_fpr(name: str, rate: float) -> KnownScoreMetric:
    def influence_of(curves: AnyCurves) -> Influence:
        threshold = curves._best_recall(rate)[1]
        return at_operating_point(curves, threshold, rate, curves.recall_at_fpr, held=(False, True))

    return KnownScoreMetric(
        name,
        lambda curves: curves.recall_at_fpr(rate),
        influence=influence_of,
        shape="operating point",
    )


def _precision_at_recall(name: str, recall: float) -> KnownScoreMetric:
    def influence_of(curves: AnyCurves) -> Influence:
        threshold = curves._best_precision(recall)[1]
        return at_operating_point(
            curves, threshold, recall, curves.precision_at_recall, held=(True, False)
        )

    return KnownScoreMetric(
        name,
        lambda curves: curves.precision_at_recall(recall),
        influence=influence_of,
        shape="operating point",
    )


def _precision_at_k(name: str, k: int) -> KnownScoreMetric:
    def influence_of(curves: AnyCurves) -> Influence:
        threshold = curves._top_precision(k)[1]
        rows = curves._total

        def value_at(top: float) -> float:
            return float(curves._top_precision(top * rows)[0])

        return at_operating_point(curves, threshold, k / rows, value_at, held=(True, True))

    return KnownScoreMetric(
        name,
        lambda curves: curves.precision_at_k(k),
        influence=influence_of,
        shape="operating point",
    )


def _top_k_accuracy(name: str, k: int) -> KnownScoreMetric:
    def of_one_column(_: AnyCurves) -> float:
        raise InputError(f"{name} needs a column of scores for each class, and there is only one.")

    def value(curves: AnyCurves) -> float:
        return float(curves.top_k_accuracy(k))

    def influence_of(curves: AnyCurves) -> InfluenceByClass:
        return _influence_on_mean(
            curves, lambda codes: curves._rows._replace(codes=codes).top_k_hits(k), value(curves)
        )

    return KnownScoreMetric(
        name, of_one_column, by_class=value, influence_by_class=influence_of, shape="mean"
    )


class Family(NamedTuple):
    """Metrics that take a number in brackets: a share `x`, or a whole number `k`."""

    make: Callable[[str, Any], KnownScoreMetric]
    letter: str
    example: str
    description: str

    def member(self, base: str, text: str) -> KnownScoreMetric:
        is_count = self.letter == "k"
        try:
            number = int(text) if is_count else float(text)
        except ValueError:
            number = -1
        if not (number >= 1 if is_count else 0 <= number <= 1):
            wanted = "a whole number from 1 up" if is_count else "a share from 0 to 1"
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
