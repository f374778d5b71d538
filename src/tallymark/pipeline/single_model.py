"""`predict`, `evaluate`, `fit` and `cross_validate`: one model, on any kind of data.

The code that reads files and iterables is imported only when the data is not one table.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import check_integer
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import Column, reusable
from tallymark.inputs.moments import read_groups
from tallymark.inputs.policy import Ignore, Missing
from tallymark.inputs.tables import column_names, column_of, read_features
from tallymark.inputs.values import Label
from tallymark.models.batches import Labels, PredictOptions, as_labels_array
from tallymark.models.dataset import Dataset, Objective
from tallymark.models.folds import CrossValidation, Plan, run_folds
from tallymark.models.protocol import (
    M,
    Model,
    check_fittable,
    check_has_scores,
    declared_features,
    describe,
)
from tallymark.models.splits import UNUSED

if TYPE_CHECKING:
    from tallymark.sources.options import Data, FileOptions, Progress, ReadOptions


def predict(
    model: Model,
    table: "Data",
    *,
    batch_size: int | None = None,
    progress: "Progress | None" = None,
    **options: "Unpack[ReadOptions]",
) -> Labels:
    """A model's label for each row. `save_predictions` writes them to a file instead.

    Args:
        model: Any `Model`.
        table: A table, an iterable of tables, or a path, glob or folder, or a list of those.
        batch_size: The most rows that the model is asked about in one call.
        progress: Called with each number of rows done, and the total if that is roughly known.
        **options: How to read files: see `ReadOptions`.

    Returns:
        The labels, in the order of the rows. Text comes as an array of Python strings.

    >>> import tallymark
    >>> predict(tallymark.load_model("ratio"), {"width": [2, 1], "height": [1, 2]}).tolist()
    ['landscape', 'portrait']
    """
    codes = _answers(model, table, PredictOptions(False, batch_size), progress, options)[0]
    return as_labels_array(describe(model)[1], codes)


def predict_scores(
    model: Model,
    table: "Data",
    *,
    batch_size: int | None = None,
    progress: "Progress | None" = None,
    **options: "Unpack[ReadOptions]",
) -> NDArray[np.floating[Any]]:
    """A model's probability of each class, for each row.

    Args:
        model: A model that has `predict_scores`.
        table: A table, an iterable of tables, or a path, glob or folder, or a list of those.
        batch_size: The most rows that the model is asked about in one call.
        progress: Called with each number of rows done, and the total if that is roughly known.
        **options: How to read files: see `ReadOptions`.

    Returns:
        An array of rows by the model's labels, in their order.

    >>> import tallymark
    >>> from sklearn.dummy import DummyClassifier
    >>> model = tallymark.from_estimator(DummyClassifier().fit([[0]] * 4, [*"abbb"]), ["x"])
    >>> predict_scores(model, {"x": [7]}).tolist()
    [[0.25, 0.75]]
    """
    describe(model)
    check_has_scores(model)
    return _answers(model, table, PredictOptions(True, batch_size), progress, options)[1]


def _answers(
    model: Model,
    data: Any,
    asking: PredictOptions,
    progress: "Progress | None",
    options: "ReadOptions",
) -> list[Array]:
    features = declared_features(model)
    if _is_one_table(data) and not options:
        columns = read_features(data, features)
        rows = len(next(iter(columns.values())))
        return asking.reporting(progress, rows).answers(model, columns).arrays
    from tallymark.pipeline.save_predictions import all_answers

    return all_answers(model, data, asking, progress, options)


def evaluate(
    model: Model,
    table: "Data",
    truth: str | Column = "label",
    *,
    labels: Iterable[object] | None = None,
    weights: str | Column | None = None,
    missing: Missing = "raise",
    clusters: str | Column | None = None,
    ignore: Ignore = None,
    batch_size: int | None = None,
    scheduler: str | None = None,
    progress: "Progress | None" = None,
    **options: "Unpack[FileOptions]",
) -> ConfusionMatrix[Label]:
    """The confusion matrix of a model's predictions. `benchmark` gives a whole report.

    Args:
        model: Any `Model`.
        table: A mapping of columns, a structured array, or a pandas, polars or Arrow table. An
            iterable of those, or a path, glob or folder, or a list of paths, is read in chunks.
        truth: The name of the column of true labels or, for one table, the labels themselves.
        labels: Classes that the truth may hold although the model lacks them.
        weights: The name of a column of row weights or, for one table, the weights themselves.
        missing: With `"drop"`, a row that lacks its truth or a feature is left out. With
            `"wrong"`, a row that lacks a feature is a miss.
        clusters: The name of a column of ids that say which rows belong together, or the ids.
        ignore: A void label, or several. The model does not see their rows.
        batch_size: The most rows that the model is asked about in one call.
        scheduler: The address of a Dask scheduler whose workers are to run the model on files.
        progress: Called with each number of rows done, and the total if that is roughly known.
        **options: How to read files, and pair them with their truth: see `DataOptions`.

    Returns:
        The matrix, in the order of the model's labels.

    >>> import tallymark
    >>> table = {"width": [2, 1], "height": [1, 2], "label": ["landscape", "other"]}
    >>> evaluate(tallymark.load_model("ratio"), table).accuracy
    0.5
    """
    features = declared_features(model)
    asking = PredictOptions(False, batch_size, borrows=True)
    if _is_one_table(table) and not (scheduler or options):
        rows = Dataset.read(features, table, truth, labels, weights, missing, clusters, ignore)  # type: ignore[arg-type]
        asking = asking.reporting(progress, len(rows))
        return rows.score(model, rows.answers(model, asking).predicted)
    from tallymark.counts.matrix import matrix_of
    from tallymark.sources.model_runs import open_for_models, run_on_batches
    from tallymark.sources.model_set import ModelSet
    from tallymark.sources.options import FileOptions, Options

    given = Options.of(locals(), FileOptions)
    model_set = ModelSet.of(model)
    with ExitStack() as stack:
        loop, runs = open_for_models(model_set, table, given, stack, batch_size)
        evidence = run_on_batches(runs, loop, progress).evidence
        if not evidence.rows:
            raise loop.sources.no_rows()
        counts = loop.resolved(evidence).counts
    return matrix_of(counts.coded(*counts.table.of_kind("predicted")))


def fit(
    model: M,
    table: "Data",
    truth: str | Column = "label",
    objective: Objective | None = None,
    *,
    labels: Iterable[object] | None = None,
    weights: str | Column | None = None,
    missing: Missing = "raise",
    ignore: Ignore = None,
    **options: "Unpack[FileOptions]",
) -> M:
    """Fit a model to all the rows. Score the result on other rows: see `split`.

    Args:
        model: A model that can be fitted. It stays as it is.
        table: The data, as for `evaluate`. The columns that the model reads are held whole.
        truth: The name of the column of true labels or, for one table, the labels themselves.
        objective: `"balanced_accuracy"` or `"accuracy"`. Without it, fitting is for the first, but
            scikit-learn's estimators are fitted as they are.
        labels: Classes that the truth may hold although the model lacks them.
        weights: The name of a column of row weights or, for one table, the weights themselves.
        missing: Unless it is `"raise"`, a row that lacks a feature is left out. With `"drop"`, so
            is one that lacks its truth.
        ignore: A void label, or several, whose rows are left out.
        **options: How to read files, and pair them with their truth: see `DataOptions`.

    Returns:
        A new, fitted model.

    >>> import tallymark
    >>> table = {"width": [10, 10], "height": [5, 7], "label": ["landscape", "other"]}
    >>> fit(tallymark.load_model("ratio"), table).t_land
    0.6
    """
    features = declared_features(model)
    check_fittable(model)
    if _is_one_table(table) and not options:
        rows = Dataset.read(features, table, truth, labels, weights, missing, None, ignore)  # type: ignore[arg-type]
        return rows.fit(model, objective)
    with held_rows(model, table, locals()) as (rows, _):
        return rows.fit(model, objective)


def cross_validate(
    model: Model,
    table: "Data",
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
    **options: "Unpack[FileOptions]",
) -> CrossValidation:
    """Fit on all but one of some stratified folds, predict that one, and take turns.

    Args:
        model: A model that can be fitted.
        table: The data, as for `evaluate`. The columns that the model reads are held whole.
        truth: The name of the column of true labels or, for one table, the labels themselves.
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
        **options: How to read files, and pair them with their truth: see `DataOptions`.

    Returns:
        The out-of-fold predictions and scores, their matrix, and each fold's.

    >>> import tallymark
    >>> result = cross_validate(tallymark.load_model("ratio"), tallymark.sample_paintings(1000))
    >>> result.matrix.total, len(result.folds)
    (1000, 5)
    """
    features = declared_features(model)
    asking = PredictOptions(True, batch_size)
    check_fittable(model)
    check_integer("folds", folds, 2)  # `Plan.of` would accept None, and make one split.
    groups, clusters = reusable(groups), reusable(clusters)
    groups = clusters if groups is None else groups
    clusters = groups if clusters is None else clusters
    if not _is_one_table(table) or options:
        with held_rows(model, table, locals()) as (rows, row_groups):
            plan = Plan.of(rows, folds, groups=row_groups, seed=seed)
            return _in_folds(model, rows, plan, objective, asking)
    rows = Dataset.read(features, table, truth, labels, weights, missing, clusters, ignore)  # type: ignore[arg-type]
    rows.known_truth(model)
    groups = column_of(table, groups) if isinstance(groups, str) else groups
    row_groups = None if groups is None else read_groups(groups, "groups")
    return _in_folds(
        model, rows, Plan.of(rows, folds, groups=row_groups, seed=seed), objective, asking
    )


def _in_folds(
    model: Model, rows: Dataset, plan: Plan, objective: Objective | None, asking: PredictOptions
) -> CrossValidation:
    predicted, scores = run_folds(model, rows, plan, objective, asking).answers
    fold_of_row = np.full(len(rows), UNUSED, np.int32)
    matrices = []
    for fold, (_, held_out) in enumerate(plan.turns):
        fold_of_row[held_out] = fold
        matrices.append(rows.rows(held_out).score(model, predicted.rows(held_out)))
    labelled = as_labels_array(describe(model)[1], predicted.keys)
    matrix = rows.score(model, predicted)
    return CrossValidation(matrix, tuple(matrices), labelled, fold_of_row, scores)


@contextmanager
def held_rows(
    model: Model, data: Any, arguments: Mapping[str, Any]
) -> Iterator[tuple[Dataset, LabelColumn | None]]:
    """All the rows of any data under a call's `arguments`, and their column of `groups`."""
    from tallymark.evidence.count_table import GROUP
    from tallymark.sources.model_runs import open_for_models, spelled
    from tallymark.sources.model_set import ModelSet
    from tallymark.sources.options import FileOptions, Options

    given = Options.of(arguments, FileOptions)
    with ExitStack() as stack:
        loop, runs = open_for_models(ModelSet.of(model), data, given, stack)
        with loop.whole() as batch:
            groups = given.groups and spelled(GROUP, batch.labels["group", given.groups], runs.job)
            yield runs.dataset(batch), groups or None


def _is_one_table(data: object) -> bool:
    """Whether the data is a single table.

    Anything that is neither a path nor a collection counts as one, so that it is refused as one.
    """
    return column_names(data) is not None or not isinstance(data, Iterable | os.PathLike)
