"""A table read once for a model, and the three things done with it: predict, score and fit."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeAlias, TypeVar, get_args

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Mask
from tallymark.counts.confusion import count_columns
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, Option, RowError, check_choice, listed, quoted
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, check_indexes, check_shapes
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_weights, refusal
from tallymark.inputs.policy import Ignore, Lack, Missing, Policy, classes_of
from tallymark.inputs.tables import Feature, Table, column_of, read_features, read_only
from tallymark.inputs.values import Label
from tallymark.models.batches import Answers, Clock, PredictOptions, complete_rows
from tallymark.models.protocol import M, Model, call_fit, describe, inputs_of

Objective: TypeAlias = Literal["balanced_accuracy", "accuracy"]
"""What fitting makes as large as it can."""
R = TypeVar("R")


@attrs.frozen(eq=False)
class Dataset:
    """Features, truth and weights, row for row."""

    features: dict[str, Array]
    truth: LabelColumn
    weights: Array | None = None
    labels: tuple[Label, ...] = ()
    """Classes that the truth may hold although a model lacks them."""
    missing: Missing = "raise"
    _source: "Dataset | None" = None
    """The user's whole table, if these are only some of its rows. Errors name rows of that."""
    clusters: Clusters | None = None
    ignore: frozenset[Label] = frozenset()

    @classmethod
    def read(
        cls,
        features: Iterable[Feature | str],
        table: Table,
        truth: str | Column,
        labels: Iterable[object] | None = None,
        weights: str | Column | None = None,
        missing: Missing = "raise",
        clusters: str | Column | None = None,
        ignore: Ignore = None,
    ) -> "Dataset":
        """Take what is needed from a table. Truth, weights and clusters may be given by name."""
        policy = Policy.of(labels, missing, ignore)
        features = list(features)
        names = [feature if isinstance(feature, str) else feature.name for feature in features]
        if isinstance(truth, str) and truth in names:
            raise InputError(
                f"{quoted(truth)} is both the truth and a feature: the model could copy it."
            )
        data = read_features(table, features)
        true_column = column_of(table, truth) if isinstance(truth, str) else truth
        weight_column = column_of(table, weights) if isinstance(weights, str) else weights
        ids = column_of(table, clusters) if isinstance(clusters, str) else clusters
        check_indexes(
            table=column_of(table, names[0]), truth=true_column, weights=weight_column, clusters=ids
        )
        column = read_labels(true_column, quoted(truth) if isinstance(truth, str) else "truth")
        size = next(iter(data.values())).shape[:1]
        check_shapes(**{quoted(names[0]): size, column.name: column.shape})
        listed_labels = policy.order.labels if policy.order else ()
        row_clusters = read_clusters(
            ids, column.shape, clusters if isinstance(clusters, str) else None
        )
        row_weights = read_weights(weight_column, column.shape)
        return cls(
            data, column, row_weights, listed_labels, missing, None, row_clusters, policy.ignore
        )

    def __len__(self) -> int:
        return len(self.truth.keys)

    def rows(self, chosen: Array | slice) -> "Dataset":
        """Some of the rows."""
        return attrs.evolve(
            self,
            features=_rows_of(self.features, chosen),
            truth=self.truth.rows(chosen),
            weights=None if self.weights is None else self.weights[chosen],
            source=self._source or self,
            clusters=self.clusters.rows(chosen)._replace(numbered=False) if self.clusters else None,
        )

    def first(self, count: int) -> "Dataset":
        """The first rows, as a table of their own."""
        return attrs.evolve(self.rows(np.arange(min(count, len(self)))), source=None)

    def counts(self) -> tuple[int, int]:
        """How many rows fitting drops for a missing value, and how many it ignores."""
        void = self.void()
        lacking = ~complete_rows(self.features) | self.truth.rows_with([None])
        dropped = 0 if self.missing == "raise" else np.count_nonzero(lacking & ~void)
        return int(dropped), int(np.count_nonzero(void))

    def void(self) -> Mask:
        """Which rows are ignored."""
        return self.truth.rows_with(self.ignore)

    def predict(self, model: Model) -> LabelColumn:
        """A model's predictions.

        A lenient `missing` policy gives none where a feature is missing.
        """
        return self.answers(model, PredictOptions()).predicted

    def answers(self, model: Model, asking: PredictOptions, clock: Clock | None = None) -> Answers:
        """A model's predictions and, if asked for, its scores."""

        def ask(rows: "Dataset") -> Answers:
            void = rows.void() if self.ignore else None
            return asking.answers(model, rows.features, self.missing, void, clock)

        return self._with_users_row_numbers(ask)

    def score(self, model: Model, predicted: LabelColumn) -> ConfusionMatrix[Label]:
        """The matrix of a model's predictions."""
        classes = self.classes(model)
        try:
            policy = Policy.of(classes, self.missing, self.ignore or None)
            return count_columns(self.truth, predicted, self.weights, policy, self.clusters)
        except InputError:
            (self._source or self).known_truth(model)
            raise

    def fit(self, model: M, objective: Objective | None) -> M:
        """The model fitted on these rows. The objective, or else its default, sets row weights."""
        objective = objective_of(model, objective)
        return self._with_users_row_numbers(lambda rows: rows._fit(model, objective))

    def classes(self, model: Model) -> tuple[Label, ...]:
        """The classes of a result: in the order of `labels` if that has all of the model's."""
        return classes_of(describe(model)[1], self.labels, self.ignore)

    def known_truth(self, *models: Model) -> Distinct:
        """The distinct true labels, all of which each model has or `labels` lists."""
        truth = Distinct.of(self.truth)
        for model in models:
            classes = {None, *self.classes(model), *self.ignore}
            unknown = [label for label in dict.fromkeys(truth.labels) if label not in classes]
            if unknown:
                raise refusal(
                    self.truth.rows_with(set(unknown)),
                    f"{self.truth.name} holds a label that the model lacks ({listed(unknown)})",
                    (
                        f"The model's labels are {listed(model.labels)}. Respell one or the "
                        "other, or list the extra classes in ",
                        Option("labels"),
                        ".",
                    ),
                )
        if None in truth.labels:
            Policy(missing=self.missing).dropped(self.void(), [Lack.of(self.truth)])
        return truth

    def _fit(self, model: M, objective: Objective | None) -> M:
        codes = self.known_truth(model).codes(describe(model)[1])
        weights = self.weights
        data = inputs_of(model, self.features)
        usable = codes >= 0  # no model can get a class right that it does not have
        if self.ignore:
            usable &= ~self.void()
        if self.missing != "raise":
            usable &= complete_rows(data)
        if weights is not None:
            usable &= weights > 0
        if not usable.any():
            raise InputError("There are no rows to fit on.")
        rows = None if usable.all() else usable.nonzero()[0]
        if rows is not None:
            data, codes = _rows_of(data, rows), codes[rows]
            weights = None if weights is None else weights[rows]
        try:
            return call_fit(model, data, codes, _row_weights(codes, weights, objective))
        except RowError as error:
            raise (error if rows is None else error.at(int(rows[error.first]))) from None

    def _with_users_row_numbers(self, action: Callable[["Dataset"], R]) -> R:
        """Run an action. If it refuses a row, run it on the whole table for the right error."""
        try:
            return action(self)
        except RowError:
            if self._source is not None:
                action(self._source)
            raise


def objective_of(model: Model, asked: Objective | None) -> Objective | None:
    """What a model is fitted for. With None, it gets the rows' own weights as they are."""
    default: Objective | None = getattr(model, "default_objective", "balanced_accuracy")
    objective = default if asked is None else asked
    if objective is not None:
        check_choice("objective", objective, get_args(Objective))
    return objective


def _row_weights(codes: Array, weights: Array | None, objective: Objective | None) -> Array:
    """The weight of each row in fitting.

    With an objective the weights average 1, so that regularisation keeps its usual strength.
    """
    totals = np.bincount(codes, weights)
    if objective == "balanced_accuracy":
        each_class = 1 / np.count_nonzero(totals) * len(codes)
        scales: Array = (each_class / np.where(totals > 0, totals, 1)).take(codes)
    else:
        scales = np.full(len(codes), len(codes) / totals.sum() if objective else 1.0)
    if weights is not None:
        scales *= weights
    return scales


def _rows_of(data: dict[str, Array], rows: Array | slice) -> dict[str, Array]:
    return {name: read_only(feature[rows]) for name, feature in data.items()}
