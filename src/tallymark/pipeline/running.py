"""`predict`, `evaluate` and `fit`: one model, on a table in memory or on any other data.

The code that reads files and iterables is imported only when the data is not one table.
"""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError
from tallymark.inputs.containers import Column
from tallymark.inputs.policy import Ignore, Missing
from tallymark.inputs.tables import column_names, read_features
from tallymark.inputs.values import Label
from tallymark.models.batches import Asking, Labels, as_labels_array
from tallymark.models.dataset import Dataset, Objective
from tallymark.models.protocol import (
    M,
    Model,
    check_fittable,
    check_has_scores,
    describe,
    own_features,
)

if TYPE_CHECKING:
    from tallymark.pipeline.labelled import FileOptions
    from tallymark.pipeline.sources import Data, Progress, ReadOptions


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
    codes = _answers(model, table, Asking(False, batch_size), progress, options)[0]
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
    return _answers(model, table, Asking(True, batch_size), progress, options)[1]


def _answers(
    model: Model, data: Any, asking: Asking, progress: "Progress | None", options: "ReadOptions"
) -> list[Array]:
    features = own_features(model)
    if _is_one_table(data) and not options:
        columns = read_features(data, features)
        rows = len(next(iter(columns.values())))
        return asking.reporting(progress, rows).answers(model, columns).arrays
    from tallymark.pipeline.predicting import all_answers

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
    features, asking = own_features(model), Asking(False, batch_size)
    if _is_one_table(table) and not (scheduler or options):
        rows = Dataset.read(features, table, truth, labels, weights, missing, clusters, ignore)  # type: ignore[arg-type]
        asking = Asking(False, batch_size, borrows=True).reporting(progress, len(rows))
        return rows.score(model, rows.answers(model, asking).predicted)
    from tallymark.pipeline.labelled import open_labelled
    from tallymark.pipeline.panel import Panel
    from tallymark.pipeline.trials import Trials

    panel, named = Panel.of(model), _by_name(truth=truth, weights=weights, clusters=clusters)
    named |= {"labels": labels, "missing": missing, "ignore": ignore, **options}
    with open_labelled([model], table, **named) as opened:
        record = Trials(panel, opened.labelling, asking).streamed(opened, scheduler, progress)
    (name,) = panel.models
    return cast(ConfusionMatrix[Label], record.stream.result().screened().matrices(name)[0])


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
    features = own_features(model)
    check_fittable(model)
    if _is_one_table(table) and not options:
        rows = Dataset.read(features, table, truth, labels, weights, missing, None, ignore)  # type: ignore[arg-type]
        return rows.fit(model, objective)
    from tallymark.pipeline.labelled import open_labelled

    named = _by_name(truth=truth, weights=weights)
    named |= {"labels": labels, "missing": missing, "ignore": ignore, **options}
    with open_labelled([model], table, **named) as opened, opened.whole() as (rows, _):
        return rows.fit(model, objective)


def _is_one_table(data: object) -> bool:
    """Whatever is no path and no collection is taken for a table, and refused as one."""
    return column_names(data) is not None or not isinstance(data, Iterable | os.PathLike)


def _by_name(**columns: object) -> dict[str, Any]:
    for option, column in columns.items():
        if not isinstance(column, str | None):
            raise InputError(f"With files or several tables, {option} must be a column's name.")
    return columns
