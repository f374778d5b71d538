"""The one loop that fits on some rows and predicts others, and `cross_validate`, which uses it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Mask, ReadOnlyArrays
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.moments import read_groups
from tallymark.errors import InputError, Option, TallymarkError, check_whole
from tallymark.inputs.column import MISSING_KEY, LabelColumn
from tallymark.inputs.containers import Column, check_shapes
from tallymark.inputs.policy import Ignore, Lack, Missing, Rules
from tallymark.inputs.tables import Table, column_of
from tallymark.inputs.values import Label
from tallymark.models.batches import WARM_UP_ROWS, Answers, Asking, Clock, Labels, as_labels_array
from tallymark.models.dataset import Dataset, Objective
from tallymark.models.protocol import Fittable, Model, check_fittable, describe, own_features
from tallymark.models.splits import TEST, TRAIN, UNUSED, VALIDATION, deal, split_shares
from tallymark.render.tables import Shown, number
from tallymark.render.tables import Table as TextTable

UNFITTED = "Scored on all rows, without fitting."
NO_REFITTING = (
    "Intervals hold the fitted models fixed: they do not include how refitting on other rows "
    "would change them."
)


class Plan(NamedTuple):
    """Which rows each turn fits on, if any, and predicts.

    Attributes:
        turns: The masks of the rows to fit on and to predict.
        reported: The rows to score.
        dropped: The rows that are in no part, for lack of a truth or a group. Nor are void rows.
        note: The plan in words.
        validation: The rows to choose among models on.
    """

    turns: list[tuple[Mask | None, Mask]]
    reported: Mask
    dropped: Mask
    note: str
    validation: Mask | None = None

    @classmethod
    def whole(cls, rows: Dataset) -> "Plan":
        """Predict every row, without fitting."""
        every = np.ones(len(rows), bool)
        return cls([(None, every)], every, ~every, UNFITTED)

    @classmethod
    def of(
        cls,
        rows: Dataset,
        folds: int | None,
        test: float | None = None,
        validation: float | None = None,
        groups: LabelColumn | None = None,
        seed: int = 0,
        balance: bool = False,
    ) -> "Plan":
        """Hold out each of some folds in turn or, without `folds`, split the rows once."""
        if folds is None:
            shares = split_shares(0.2 if test is None else test, validation or 0.0)
        elif test is None and validation is None:
            check_whole("folds", folds, 2, 10_000)
            shares = [1 / folds] * folds
        else:
            others = Option("test"), " or ", Option("validation")
            raise InputError(
                Option("folds"), " holds out every row in turn, so it takes no ", others, "."
            )
        if groups is not None:
            check_shapes(truth=rows.truth.shape, groups=groups.shape)
        lacks = map(Lack.of, filter(None, (rows.truth, groups)))
        dropped = Rules(missing=rows.missing).dropped(void := rows.void(), lacks)
        parts, known = np.full(len(rows), UNUSED, np.int32), ~(dropped | void)
        parts[known] = deal(
            rows.truth.rows(known), shares, groups and groups.rows(known), seed, balance=balance
        )
        used = parts != UNUSED
        how = ["balanced" if balance else "stratified"]
        how += [f"grouped by {groups.name}"] if groups else []
        how += [f"seed {seed}"]
        how += [f"{spare:,} rows unused"] if (spare := (known & ~used).sum()) else []
        if folds is not None:
            note = (
                f"Scored on {used.sum():,} out-of-fold rows: each of {folds} folds is held out of "
                f"the fitting in turn ({', '.join(how)})."
            )
            held_out = (parts == fold for fold in range(folds))
            return cls([(used & ~some, some) for some in held_out], used, dropped, note)
        train, tested, chosen = (parts == part for part in (TRAIN, TEST, VALIDATION))
        more = f", with {chosen.sum():,} more for validation" if chosen.any() else ""
        note = (
            f"Scored on {tested.sum():,} held-out test rows, after fitting on {train.sum():,} "
            f"others{more} ({', '.join(how)})."
        )
        return cls([(train, tested | chosen)], tested, dropped, note, chosen if more else None)


class Turns(NamedTuple):
    """What a model did under a plan: its last fitted form, its answers, and its speed."""

    model: Model
    answers: Answers
    fit_seconds: float | None

    @property
    def predicted(self) -> LabelColumn:
        return self.answers.predicted


def take_turns(
    model: Model,
    rows: Dataset,
    plan: Plan,
    objective: Objective | None,
    asking: Asking,
    clock: Clock | None = None,
) -> Turns:
    """Fit and predict as the plan says. With a `clock`, a warm-up keeps loading untimed."""
    codes, scores = np.full(len(rows), MISSING_KEY, np.int32), None
    fitting: list[float] = []
    for train, held_out in plan.turns:
        fitted, some = model, rows if held_out.all() else rows.rows(held_out)
        if train is not None and isinstance(model, Fittable):
            training = rows.rows(train)
            if clock and not fitting:
                with suppress(TallymarkError):
                    training.first(WARM_UP_ROWS).fit(model, objective)
            start = time.perf_counter()
            fitted = training.fit(model, objective)
            fitting.append(time.perf_counter() - start)
        answers = some.answers(fitted, asking, clock)
        codes[held_out] = answers.predicted.keys
        if answers.scores is not None:
            if scores is None:
                scores = np.full((len(rows), len(model.labels)), np.nan, answers.scores.dtype, "F")
            scores[held_out] = answers.scores
    answers = Answers(answers.predicted.with_keys(codes), scores)
    return Turns(fitted, answers, float(np.mean(fitting)) if fitting else None)


@attrs.frozen(repr=False, unsafe_hash=False)
class CrossValidation(Shown, ReadOnlyArrays):
    """Out-of-fold predictions and their matrices.

    Attributes:
        matrix: The matrix of all rows, each predicted by the model that did not see it.
        folds: The matrix of each fold.
        predicted: Each row's out-of-fold label, in the table's order.
        fold_of_row: The fold that each row was held out in.
        scores: Each row's out-of-fold probabilities, as rows by labels, if the model has any.

    >>> result = cross_validate(load_model("ratio"), sample_paintings(1000), folds=4)
    >>> [fold.total for fold in result.folds] == np.bincount(result.fold_of_row).tolist()
    True
    """

    matrix: ConfusionMatrix[Label]
    folds: tuple[ConfusionMatrix[Label], ...]
    predicted: Labels = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    fold_of_row: NDArray[np.int32] = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    scores: NDArray[np.floating[Any]] | None = attrs.field(default=None, eq=False)

    def _tables(self) -> list[TextTable]:
        rows = [
            [str(i), number(fold.accuracy), number(fold.balanced_accuracy)]
            for i, fold in enumerate(self.folds)
        ]
        header = ["fold", "accuracy", "balanced_accuracy"]
        return [*self.matrix._tables(), TextTable(header, rows, note=NO_REFITTING)]


def cross_validate(
    model: Model,
    table: Table,
    truth: str | Column = "label",
    folds: int = 5,
    seed: int = 0,
    *,
    objective: Objective | None = None,
    groups: str | Column | None = None,
    labels: Iterable[object] | None = None,
    weights: str | Column | None = None,
    missing: Missing = "raise",
    clusters: str | Column | None = None,
    ignore: Ignore = None,
    batch_size: int | None = None,
) -> CrossValidation:
    """Fit on all but one of some stratified folds, predict that one, and take turns.

    Args:
        model: A model that can be fitted.
        table: A mapping of columns, a structured array, or a pandas, polars or Arrow table.
        truth: The name of the column of true labels, or the labels themselves.
        folds: How many folds there are.
        seed: What decides the folds.
        objective: What fitting makes as large as it can, as for `fit`.
        groups: A column, or its name, whose groups each stay in one fold. They are also the
            `clusters`, unless others are given.
        labels: Classes that the truth may hold although the model lacks them.
        weights: The name of a column of row weights, or the weights themselves.
        missing: What a missing value does, as for `evaluate`.
        clusters: Ids that say which rows belong together, or their column's name. They are also
            the `groups`, unless others are given, since such rows must share a fold.
        ignore: A void label, or several. Their rows are in no fold.
        batch_size: The most rows that the model is asked about in one call.

    Returns:
        The out-of-fold predictions and scores, their matrix, and each fold's.

    >>> import tallymark
    >>> result = cross_validate(tallymark.load_model("ratio"), tallymark.sample_paintings(1000))
    >>> result.matrix.total, len(result.folds)
    (1000, 5)
    """
    features, classes = own_features(model), describe(model)[1]
    check_fittable(model)
    groups, clusters = (list(x) if isinstance(x, Iterator) else x for x in (groups, clusters))
    groups = clusters if groups is None else groups
    ids = groups if clusters is None else clusters
    rows = Dataset.read(features, table, truth, labels, weights, missing, ids, ignore)
    rows.known_truth(model)
    groups = column_of(table, groups) if isinstance(groups, str) else groups
    by = None if groups is None else read_groups(groups, "groups")
    check_whole("folds", folds, 2)  # to a plan, None means one split
    plan = Plan.of(rows, folds, groups=by, seed=seed)
    predicted, scores = take_turns(model, rows, plan, objective, Asking(True, batch_size)).answers
    fold_of_row = np.full(len(rows), UNUSED, np.int32)
    matrices = []
    for fold, (_, held_out) in enumerate(plan.turns):
        fold_of_row[held_out] = fold
        matrices.append(rows.rows(held_out).score(model, predicted.rows(held_out)))
    labelled = as_labels_array(classes, predicted.keys)
    matrix = rows.score(model, predicted)
    return CrossValidation(matrix, tuple(matrices), labelled, fold_of_row, scores)
