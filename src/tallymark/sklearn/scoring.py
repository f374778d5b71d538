"""Truth and scores, read as scikit-learn reads them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tallymark._engine import over_rows
from tallymark._engine.arrays import Array
from tallymark._engine.ranking import Ranked, rank_binary
from tallymark.errors import InputError, listed
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_shapes
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.numbers import read_numbers
from tallymark.inputs.tables import column_names
from tallymark.inputs.values import Label, as_labels
from tallymark.metrics.class_scores import ClassScores
from tallymark.sklearn.arguments import is_sparse, read_column, read_sample_weight
from tallymark.sklearn.counting import NOT_INDICATORS


def read_scores(y_score: Column, rows: int) -> tuple[Array, float, float]:
    """Read finite scores, with their minimum and maximum. One column comes back flat."""
    is_frame = not isinstance(y_score, np.ndarray | Mapping) and column_names(y_score) is not None
    scores = read_numbers(np.asarray(y_score) if is_frame else y_score, "The scores")
    if scores.ndim > 2 or not scores.size:
        raise InputError(f"The scores must be flat or 2-D, not of shape {scores.shape}.")
    check_shapes(y_true=(rows,), scores=scores.shape[:1])
    rows_per_thread = max(1, (1 << 19) * rows // scores.size)
    ends = over_rows(lambda part: (scores[part].min(), scores[part].max()), rows, rows_per_thread)
    if not all(-np.inf < low and high < np.inf for low, high in ends):
        raise InputError("The scores hold NaN or infinity. tallymark.curves can take both.")
    lows, highs = zip(*ends, strict=True)
    if scores.size == rows:
        scores = scores.reshape(-1)
    return scores, min(lows), max(highs)


class ScoredIndicators(NamedTuple):
    """A column of booleans and one of scores for each label. Scores reach from `low` to `high`."""

    truth: Array
    scores: Array
    low: float
    high: float
    weights: Array | None

    @classmethod
    def read(cls, truth: Any, y_score: Column, sample_weight: Column | None) -> "ScoredIndicators":
        dense_numbers = not is_sparse(truth) and truth.dtype.kind in "biuf"
        if not dense_numbers or ((truth != 0) & (truth != 1)).any():
            raise InputError(f"{NOT_INDICATORS} It must be dense here.")
        scores, low, high = read_scores(y_score, len(truth))
        check_shapes(y_true=truth.shape, y_score=scores.shape)
        weights = read_sample_weight(sample_weight, len(truth))
        return cls(truth == 1, scores.reshape(truth.shape), low, high, weights)


class ScoredLabels(NamedTuple):
    """One label for each row, with weights, and scores that reach from `low` to `high`."""

    truth: Distinct
    present: tuple[Label, ...]
    scores: Array
    low: float
    high: float
    weights: Array | None

    @classmethod
    def read(
        cls, y_true: Column | LabelColumn, y_score: Column, sample_weight: Column | None
    ) -> "ScoredLabels":
        column = y_true if isinstance(y_true, LabelColumn) else read_column(y_true, "y_true")
        truth = Distinct.of(column).complete()
        rows = len(column.keys)
        scores, low, high = read_scores(y_score, rows)
        weights = read_sample_weight(sample_weight, rows)
        return cls(truth, truth.order().labels, scores, low, high, weights)

    def positive(self, pos_label: object) -> object:
        """The positive label, which goes without saying only for 0 and 1, or -1 and 1."""
        if pos_label is None and not (set(self.present) <= {0, 1} or set(self.present) <= {-1, 1}):
            raise InputError(f"y_true holds {listed(self.present)}. Pass pos_label= one of them.")
        return 1 if pos_label is None else pos_label

    def check_one_column(self) -> None:
        if self.scores.ndim != 1:
            raise InputError(
                f"Pass the positive class's scores alone, not shape {self.scores.shape}."
            )

    def is_positive(self, pos_label: object) -> Array:
        """1 for the rows of this label and 0 for the others, for a single column of scores."""
        self.check_one_column()
        return self.truth.spread(
            np.array([label == pos_label for label in self.truth.labels], np.int8)
        )

    def sides(self, pos_label: object) -> tuple[Ranked, Ranked]:
        """The sorted scores of this label's rows, and of the others."""
        negatives, positives = rank_binary(self.scores, self.is_positive(pos_label), self.weights)
        return positives, negatives

    def classes(self, labels: Iterable[object] | None) -> tuple[Label, ...]:
        """The class of each score column: the sorted labels. A lone column is the second of two."""
        classes = self.present if labels is None else as_labels(labels)
        if list(classes) != sorted(classes):
            raise InputError("labels must be sorted, as the columns of the scores are taken to be.")
        if unlisted := [label for label in self.present if label not in classes]:
            raise InputError(f"y_true holds {listed(unlisted)}, which labels does not list.")
        columns = 2 if self.scores.ndim == 1 else self.scores.shape[1]
        if len(classes) != columns:
            raise InputError(
                f"The scores are for {columns} classes, but the labels are {listed(classes)}. "
                "Pass labels= with the class of every column."
            )
        return classes

    def by_class(self, labels: Iterable[object] | None) -> ClassScores:
        """The scores with each row's true column."""
        return ClassScores(self.scores, self.truth.codes(self.classes(labels)), self.weights)
