"""Truth, scores and weights, checked and with their missing rows dealt with."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, check_choice, quoted
from tallymark.evidence.clusters import Clusters, read_clusters
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import (
    Column,
    check_indexes,
    check_shapes,
    is_elementwise,
    native,
)
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import has_nan, read_numbers, read_weights
from tallymark.inputs.one_hot import OneHotRows
from tallymark.inputs.policy import Ignore, Lack, Policy
from tallymark.inputs.values import Label, of_one_kind

MissingScores: TypeAlias = Literal["raise", "drop"]


class LeftOut(NamedTuple):
    """What became of the rows that were read, and whether they were the elements of arrays."""

    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False

    @classmethod
    def of(cls, result: Any) -> "LeftOut":
        """That of anything with these three attributes."""
        return cls(result.dropped, result.ignored, result.elementwise)


class ScoredRows(NamedTuple):
    """Complete rows of truth, scores, weights and clusters."""

    truth: Distinct
    scores: list[Array]
    weights: Array | None
    left_out: LeftOut
    clusters: Clusters | None = None


def read_scored(
    truth: Column | LabelColumn,
    scores: Mapping[str, Column],
    weights: Column | None,
    missing: MissingScores,
    ignore: Ignore,
    clusters: Column | None = None,
    *,
    in_batches: bool = False,
) -> ScoredRows:
    """Read the truth and some columns of scores, each under the name that errors call it.

    A truth that comes `in_batches` is not refused here for being one-hot, but on their sum.
    """
    check_choice("missing", missing, ("raise", "drop"))
    policy = Policy.of(None, missing, ignore)
    void = policy.ignore
    check_indexes(truth=truth, weights=weights, clusters=clusters, **scores)
    column = read_labels(truth, "truth")
    shaped = {name: read_numbers(values, name) for name, values in scores.items()}
    check_shapes(truth=column.shape, **{name: values.shape for name, values in shaped.items()})
    if len(column.shape) > 1 and not in_batches:
        OneHotRows.of(column, void=void).refuse()
    row_weights = read_weights(weights, column.shape)
    ids = read_clusters(clusters, column.shape)
    ids = ids and ids.by_row()
    flat = {name: native(values) for name, values in shaped.items()}
    found, elementwise = Distinct.of(column), is_elementwise(column.shape)
    if void:
        of_one_kind([*void, *(label for label in found.labels if label is not None)])
        found = found._replace(column=_without_classes(column, void))
    lacks = [
        Lack(f"{name} is missing (NaN)", np.isnan(x)) for name, x in flat.items() if has_nan(x)
    ]
    if None in found.labels:
        lacks.append(Lack.of(column))
    lacks += ids.lacks() if ids else []
    if not lacks and void.isdisjoint(found.labels):
        return ScoredRows(found, list(flat.values()), row_weights, LeftOut(0, 0, elementwise), ids)
    ignored = found.spread(np.array([label in void for label in found.labels]))
    dropped = policy.dropped(ignored, lacks)
    kept = ~(ignored | dropped)
    return ScoredRows(
        Distinct.of(found.column.rows(kept)),
        [values[kept] for values in flat.values()],
        None if row_weights is None else row_weights[kept],
        LeftOut(int(np.count_nonzero(dropped)), int(np.count_nonzero(ignored)), elementwise),
        ids and ids.rows(kept),
    )


def _without_classes(column: LabelColumn, void: frozenset[Label]) -> LabelColumn:
    """A categorical may list a void label among its classes."""
    if column.order is None:
        return column
    labels = tuple(label for label in column.order.labels if label not in void)
    return column._replace(order=column.order._replace(labels=labels))


def check_logits(logits: object) -> None:
    """Refuse a value of `logits=` that is no answer to the question."""
    if logits is not None and not isinstance(logits, bool | np.bool_):
        raise InputError(f"Pass logits=True or logits=False, not {quoted(logits)}.")
