"""Counting on a Dask cluster: each partition with our kernels, and the sums in a tree."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar, cast

from tallymark.counts.confusion import confusion as count
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.counts.rules import Ignore, Missing, Rules
from tallymark.errors import InputError, needs_extra
from tallymark.inputs.containers import check_shapes, is_a
from tallymark.inputs.values import Label

with needs_extra("dask"):
    import dask

__all__ = ["confusion"]
T = TypeVar("T")
_BRANCHES = 8


def confusion(
    truth: object,
    predicted: object,
    labels: Iterable[object] | None = None,
    weights: object = None,
    missing: Missing = "raise",
    *,
    ignore: Ignore = None,
) -> ConfusionMatrix[Label]:
    """`tallymark.confusion` for Dask arrays or series, on the current scheduler.

    Arrays may be chunked differently. Series must be partitioned alike, as columns of one frame
    are. Only the counts travel, and a lost worker's partitions are simply counted again.
    """
    rules = Rules.of(labels, missing, ignore)
    options = {
        "labels": rules.order and rules.order.labels,
        "missing": missing,
        "ignore": rules.ignore,
    }
    columns = {"truth": truth, "predicted": predicted} | (
        {} if weights is None else {"weights": weights}
    )
    parts = [
        dask.delayed(_count_partition)(number, dask.delayed(options, traverse=False), *pieces)
        for number, pieces in enumerate(zip(*_partitions(columns), strict=True))
    ]
    return cast(ConfusionMatrix[Label], in_a_tree(ConfusionMatrix.merged, parts).compute())


def in_a_tree(merge: Callable[[list[T]], T], parts: Sequence[Any]) -> Any:
    """Merge delayed parts a few at a time, so that no worker needs them all."""
    while len(parts) > 1:
        parts = [
            dask.delayed(merge)(list(parts[i : i + _BRANCHES]))
            for i in range(0, len(parts), _BRANCHES)
        ]
    return parts[0]


def _count_partition(
    number: int, options: dict[str, Any], truth: Any, predicted: Any, weights: Any = None
) -> ConfusionMatrix[Label]:
    try:
        matrix: ConfusionMatrix[Label] = count(truth, predicted, weights=weights, **options)
    except InputError as error:
        raise InputError(f"In partition {number}: {error}") from None
    return matrix


def _partitions(columns: dict[str, Any]) -> list[Sequence[Any]]:
    for name, column in columns.items():
        if not dask.is_dask_collection(column):
            raise InputError(f"{name} is no Dask array or series. Use tallymark.confusion.")
    arrays = all(is_a(column, "dask.array", "Array") for column in columns.values())
    if arrays and all(column.size == column.size for column in columns.values()):  # sizes are known
        check_shapes(**{name: column.shape for name, column in columns.items()})
        first = columns["truth"]
        columns = {
            name: column.reshape(first.shape).rechunk(first.chunks)
            for name, column in columns.items()
        }
    # Unoptimised, work that the columns share keeps its name, and is done only once.
    pieces = [
        column.to_delayed(optimize_graph=False).ravel()
        if is_a(column, "dask.array", "Array")
        else column.to_delayed()
        for column in columns.values()
    ]
    divisions = {
        column.divisions for column in columns.values() if getattr(column, "known_divisions", False)
    }
    if len(set(map(len, pieces))) > 1 or len(divisions) > 1:
        raise InputError(
            "The columns are partitioned differently, so their rows cannot be paired. Take them "
            "from one frame, or repartition them alike."
        )
    return pieces
