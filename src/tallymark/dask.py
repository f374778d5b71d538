"""Counting, and running models, on the partitions of Dask's arrays and frames."""

from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from math import isnan, prod
from typing import TYPE_CHECKING, Any, cast

import attrs
import numpy as np

from tallymark.counts.confusion import confusion as count
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, Option, needs_extra, quoted
from tallymark.evidence.clusters import read_clusters, rows_per_id
from tallymark.inputs.containers import (
    SHUFFLE,
    as_array_or_list,
    check_shapes,
    is_a,
    is_elementwise,
    shuffles_in,
)
from tallymark.inputs.labels import read_labels
from tallymark.inputs.one_hot import OneHotRows, class_axes
from tallymark.inputs.policy import Ignore, Missing, Policy
from tallymark.inputs.tables import column_of
from tallymark.inputs.values import Label
from tallymark.models.batches import as_labels_array
from tallymark.models.protocol import Model, describe
from tallymark.pipeline import single_model
from tallymark.sources.dask_tasks import lowered, tree_reduce, with_fixed_plan

with needs_extra("dask"):
    import dask

if TYPE_CHECKING:
    from tallymark.pipeline.report import Report
    from tallymark.sources.model_set import Models, ModelSet
    from tallymark.sources.options import Path

__all__ = ["benchmark", "confusion", "evaluate", "predict"]
_ONE_FRAME_ADVICE = (
    "Pass columns of one frame, as series: merge frames on an id first, persist the frame and not "
    "its columns, and leave out .values and .to_dask_array()."
)


def confusion(
    truth: object,
    predicted: object,
    labels: Iterable[object] | None = None,
    weights: object = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
    clusters: object = None,
) -> ConfusionMatrix[Label]:
    """`tallymark.confusion` for Dask arrays or series, on the current scheduler.

    Only the counts travel, and a lost worker's partitions are simply counted again.

    Args:
        truth: The true labels, as a Dask array of any shape or a Dask series.
        predicted: The predicted labels. Arrays may be chunked differently. Series are columns of
            one frame, or are partitioned alike. Columns that Dask shuffles apart are refused.
        labels: The classes, in order, as for `tallymark.confusion`.
        weights: How much each row counts, as a Dask array or series like the others.
        missing: What a missing label does, as for `tallymark.confusion`.
        ignore: A void label, or several, as for `tallymark.confusion`.
        clusters: An id for each row, as a Dask array or series like the others. For arrays it may
            also be an id for each mask or sequence, and need not be a Dask array.

    Returns:
        The matrix that `tallymark.confusion` gives for the whole columns.

    Examples:
        >>> import dask.array as da, tallymark.dask
        >>> tallymark.dask.confusion(da.arange(6, chunks=2) % 2, da.ones(6, chunks=3)).accuracy
        0.5
    """
    policy = Policy.of(labels, missing, ignore)
    options = {
        "labels": policy.order.labels if policy.order else None,
        "missing": missing,
        "ignore": policy.ignore,
    }
    columns = {"truth": truth, "predicted": predicted}
    if weights is not None:
        columns["weights"] = weights
    columns, shape = _chunked_alike(columns)
    id_axes = 0
    if clusters is not None:
        columns["clusters"], id_axes = _ids_like(columns["truth"], clusters, shape)
    partitions = _partitions(columns)
    if len(shape) > 1:
        _refuse_one_hot(columns["truth"], columns["predicted"], policy.ignore)
    shared = dask.delayed(options, traverse=False)
    parts = [
        dask.delayed(_count_partition)(number, shared, [*columns], pieces, len(shape) > 1, id_axes)
        for number, pieces in enumerate(partitions)
    ]
    matrix = cast(ConfusionMatrix[Label], tree_reduce(ConfusionMatrix.merged, parts).compute())
    return attrs.evolve(matrix, elementwise=True) if is_elementwise(shape) else matrix


def evaluate(
    model: Model, frame: Any, truth: str = "label", **options: Any
) -> ConfusionMatrix[Label]:
    """`tallymark.evaluate` for a Dask frame, on the current scheduler.

    Args:
        model: Any `Model`. It is pickled for the workers, each of which loads it once.
        frame: A Dask data frame with the model's features and the truth.
        truth: The name of the column of true labels.
        **options: The keywords of `tallymark.evaluate`, with columns given by name.

    Returns:
        The matrix that `tallymark.evaluate` gives for the whole frame.

    >>> import dask.dataframe as dd, tallymark.dask
    >>> frame = dd.from_dict(tallymark.sample_paintings(1000), npartitions=4)
    >>> tallymark.dask.evaluate(tallymark.load_model("ratio"), frame).total
    1000
    """
    return single_model.evaluate(model, _checked_frame(frame), truth, **options)


def benchmark(models: "Models", frame: Any, truth: str | None = None, **options: Any) -> "Report":
    """`tallymark.benchmark` for a Dask frame, on the current scheduler.

    Args:
        models: As for `tallymark.benchmark`. Each worker loads each once: by its name, if it was
            given so, and otherwise from a pickle.
        frame: A Dask data frame with the models' features and the truth.
        truth: The name of the column of true labels. By default `label`, or else `truth`.
        **options: The keywords of `tallymark.benchmark`. Fitting brings the columns that it needs
            to this process.

    Returns:
        A report with a result for each model.

    >>> import dask.dataframe as dd, tallymark.dask
    >>> frame = dd.from_dict(tallymark.sample_paintings(1000), npartitions=4)
    >>> tallymark.dask.benchmark(["ratio", "bumpy"], frame).rows.counted
    1000
    """
    from tallymark.pipeline.benchmark import benchmark as run

    return run(models, _checked_frame(frame), truth, **options)


def predict(
    model: "Model | Path", frame: Any, *, column: str = "predicted", batch_size: int | None = None
) -> Any:
    """A Dask frame with a column of a model's labels added.

    Each partition gets its own labels, so no merge or shuffle can put one on another row.

    Args:
        model: A `Model`, or what `load_model` takes. Each worker loads it once.
        frame: A Dask data frame with the model's features.
        column: The name of the new column.
        batch_size: The most rows that the model is asked about in one call.

    Returns:
        The frame with one more column, yet to be computed.

    >>> import dask.dataframe as dd, tallymark.dask
    >>> frame = dd.from_dict({"width": [2, 1], "height": [1, 2]}, npartitions=2)
    >>> tallymark.dask.predict("ratio", frame)["predicted"].compute().tolist()
    ['landscape', 'portrait']
    """
    from tallymark.sources.model_set import ModelSet

    model_set = ModelSet.of(model)
    features, labels = describe(model_set.only)
    for name in features:
        column_of(
            _checked_frame(frame)._meta, name
        )  # which refuses a missing column before any work
    if column in frame.columns:
        raise InputError(
            f"There is a column {quoted(column)} already. Name the new one with ",
            Option("column"),
            ".",
        )
    meta = _with_labels(frame._meta, column, as_labels_array(labels, np.zeros(0, np.int8)))
    shared = dask.delayed(model_set, traverse=False)
    return with_fixed_plan(frame).map_partitions(
        _predict_partition, shared, column, batch_size, meta=meta
    )


def _predict_partition(
    table: Any, model_set: "ModelSet", column: str, batch_size: int | None
) -> Any:
    with model_set.lock:
        labels = single_model.predict(model_set.only, table, batch_size=batch_size)
    return _with_labels(table, column, labels)


def _with_labels(table: Any, column: str, labels: Any) -> Any:
    import pandas as pd

    return table.assign(**{column: pd.Series(labels, table.index, labels.dtype)})


def _checked_frame(frame: Any) -> Any:
    if not is_a(frame, "dask.dataframe", "DataFrame"):
        raise InputError(f"Expected a Dask data frame, not a {type(frame).__name__}.")
    return frame


def _count_partition(
    number: int,
    options: dict[str, Any],
    names: Sequence[str],
    pieces: Sequence[Any],
    flatten: bool,
    id_axes: int,
) -> ConfusionMatrix[Label]:
    """The matrix of one partition, on a worker. The ids vary along the first `id_axes` axes."""
    columns = dict(zip(names, pieces, strict=True))
    ids = columns.pop("clusters", None)
    try:
        if flatten:  # a chunk's shape says nothing of the array's, which is judged as a whole
            shape = columns["truth"].shape
            columns = {name: piece.ravel() for name, piece in columns.items()}
            if ids is not None:
                # The ids were broadcast along the later axes, so one of each is enough.
                once = (slice(None),) * id_axes + (slice(1),) * (len(shape) - id_axes)
                ids = read_clusters(ids[once], shape) if prod(shape) else None
        return cast(ConfusionMatrix[Label], count(**columns, clusters=ids, **options))
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None


def _chunked_alike(columns: dict[str, Any]) -> tuple[dict[str, Any], tuple[int, ...]]:
    """The arrays with the truth's shape and chunks, and that shape.

    Series, bags and flat arrays of unknown length are returned as they are, with the shape `()`.
    """
    if not all(map(_is_array, columns.values())):
        return columns, ()
    if any(isnan(column.size) for column in columns.values()):  # Dask's unknown size is NaN
        if all(size == 1 for size in columns["truth"].shape[1:]):
            return columns, ()
        columns = {name: column.copy().compute_chunk_sizes() for name, column in columns.items()}
    check_shapes(**{name: column.shape for name, column in columns.items()})
    truth = columns["truth"]
    alike = {
        name: column.reshape(truth.shape).rechunk(truth.chunks) for name, column in columns.items()
    }
    return alike, truth.shape


def _ids_like(truth: Any, ids: Any, shape: tuple[int, ...]) -> tuple[Any, int]:
    """Ids that are partitioned like the truth, and along how many of its axes they vary."""
    if not shape or _is_series(ids):
        return ids, 1
    import dask.array as da

    if not _is_array(ids):
        items = as_array_or_list(ids, "clusters")
        ids = da.from_array(np.array(items, object) if isinstance(items, list) else items, -1)
    elif isnan(ids.size):
        ids = ids.copy().compute_chunk_sizes()
    rows_each = rows_per_id(ids.shape, shape)
    axes = next(i for i in range(1, len(shape) + 1) if rows_each == prod(shape[i:]))
    unit_axes = (1,) * (len(shape) - axes)
    ids = ids.reshape(shape[:axes] + unit_axes).rechunk(truth.chunks[:axes] + unit_axes)
    return da.broadcast_to(ids, shape, truth.chunks), axes


def _refuse_one_hot(truth: Any, predicted: Any, void: Collection[Label]) -> None:
    """Refuse one-hot arrays. The first chunk nearly always shows that they are not one-hot."""

    def of_chunk(axis: int, *pieces: Any) -> OneHotRows:
        one_hot = OneHotRows.of(*map(read_labels, pieces, ("truth", "predicted")), void=void)
        return one_hot._replace(
            axes={key: lines for key, lines in one_hot.axes.items() if key == axis}
        )

    for axis in class_axes(truth.shape):
        arrays = (array.rechunk({axis % truth.ndim: -1}) for array in (truth, predicted))
        chunks = (array.to_delayed(optimize_graph=False).ravel() for array in arrays)
        first, *rest = (dask.delayed(of_chunk)(axis, *pair) for pair in zip(*chunks, strict=True))
        one_hot = first.compute()
        if not one_hot.cleared:
            one_hot = reduce(OneHotRows.plus, dask.compute(*rest), one_hot)
            one_hot._replace(shape=truth.shape).refuse()


def _partitions(columns: dict[str, Any]) -> Sequence[Any]:
    """For each partition, the delayed pieces of the columns, which hold the same rows."""
    for name, column in columns.items():
        if not (_is_array(column) or _is_series(column) or is_a(column, "dask.bag", "Bag")):
            raise InputError(f"{name} is no Dask array or series. Use tallymark.confusion.")
    if all(map(_is_series, columns.values())):
        return _series_partitions(list(columns.values()))
    # Unoptimised, work that arrays share keeps its name, and is done only once.
    pieces = [
        column.to_delayed(optimize_graph=False).ravel()
        if _is_array(column)
        else column.to_delayed()
        for column in columns.values()
    ]
    _check_partitioned_alike(columns.values(), map(len, pieces))
    # An array that was made from a series has had its own shuffle planned, and has no index.
    if len({shuffles_in(column_pieces[0].dask) for column_pieces in pieces}) > 1:
        raise _shuffled_apart()
    return list(zip(*pieces, strict=True))


def _is_array(column: object) -> bool:
    return is_a(column, "dask.array", "Array")


def _is_series(column: object) -> bool:
    return is_a(column, "dask.dataframe", "Series", "DataFrame")


def _check_partitioned_alike(columns: Iterable[Any], partitions: Iterable[int]) -> None:
    divisions = {
        column.divisions for column in columns if _is_series(column) and column.known_divisions
    }
    if len(set(partitions)) > 1 or len(divisions) > 1:
        raise InputError(
            "The columns are partitioned differently, so their rows cannot be paired. Take them "
            "from one frame, or repartition them alike."
        )


def _shuffled_apart() -> InputError:
    return InputError(
        "Dask shuffles or persists these columns separately, so their rows may come in different "
        f"orders and cannot be paired. {_ONE_FRAME_ADVICE}"
    )


def _series_partitions(columns: list[Any]) -> Sequence[Any]:
    """Plan the series as one query, so that a shuffle which they share happens once."""
    import dask.dataframe as dd

    _check_partitioned_alike(columns, (column.npartitions for column in columns))

    def query(by_index: bool) -> Any:
        options = {"align_dataframes": False, "enforce_metadata": False, "meta": (None, object)}
        return dd.map_partitions(_paired, *columns, by_index=by_index, **options).expr

    plan = lowered(query(by_index=False))
    if not _in_one_order(plan):
        plan = query(by_index=False).lower_completely()
    if not _in_one_order(plan):
        if not all(column.known_divisions for column in columns):
            raise _shuffled_apart()
        plan = lowered(query(by_index=True))
    return list(dd.Series(plan.fuse()).to_delayed(optimize_graph=False))


def _in_one_order(plan: Any) -> bool:
    """Whether a plan's inputs share every shuffle, and all persisted data, which may hide one."""
    sources = {
        frozenset(
            step._name
            for step in column.walk()
            if SHUFFLE.match(step._name) or type(step).__name__ == "FromGraph"
        )
        for column in plan.dependencies()
    }
    return len(sources) == 1


def _paired(*pieces: Any, by_index: bool) -> tuple[Any, ...]:
    """The pieces of one partition. They are refused if their indexes put the pairing in doubt."""
    indexes = [getattr(piece, "index", piece) for piece in pieces]
    if not by_index:  # an index that only counts from 0, as a model's output has, names no rows
        indexes = [index for index in indexes if not _counts_from_zero(index)]
    same_rows = all(index.equals(indexes[0]) for index in indexes[1:])
    if not same_rows or (by_index and not indexes[0].is_unique):
        raise InputError(
            f"The columns' indexes do not show that their rows pair up. {_ONE_FRAME_ADVICE}"
        )
    return pieces


def _counts_from_zero(index: Any) -> bool:
    import pandas as pd

    return bool(index.equals(pd.RangeIndex(len(index))))
