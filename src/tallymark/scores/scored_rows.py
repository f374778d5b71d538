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
        """Read the three attributes off any result that has them."""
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

    A truth that looks one-hot is refused. If it comes `in_batches`, the caller checks that instead,
    on all the batches together.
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
    if ids:
        ids = ids.by_row()
    flat = {name: native(values) for name, values in shaped.items()}
    distinct = Distinct.of(column)
    elementwise = is_elementwise(column.shape)
    if void:
        of_one_kind([*void, *(label for label in distinct.labels if label is not None)])
        distinct = distinct._replace(column=_without_classes(column, void))
    lacks = [
        Lack(f"{name} is missing (NaN)", np.isnan(values))
        for name, values in flat.items()
        if has_nan(values)
    ]
    if None in distinct.labels:
        lacks.append(Lack.of(column))
    if ids:
        lacks += ids.lacks()
    if not lacks and void.isdisjoint(distinct.labels):
        return ScoredRows(
            distinct, list(flat.values()), row_weights, LeftOut(0, 0, elementwise), ids
        )
    ignored = distinct.spread(np.array([label in void for label in distinct.labels]))
    dropped = policy.dropped(ignored, lacks)
    kept = ~(ignored | dropped)
    return ScoredRows(
        Distinct.of(distinct.column.rows(kept)),
        [values[kept] for values in flat.values()],
        None if row_weights is None else row_weights[kept],
        LeftOut(int(np.count_nonzero(dropped)), int(np.count_nonzero(ignored)), elementwise),
        ids.rows(kept) if ids else None,
    )


def _without_classes(column: LabelColumn, void: frozenset[Label]) -> LabelColumn:
    """Take the void labels out of a categorical's list of classes."""
    if column.order is None:
        return column
    labels = tuple(label for label in column.order.labels if label not in void)
    return column._replace(order=column.order._replace(labels=labels))


def check_logits(logits: object) -> None:
    """Refuse a value of `logits=` that is not True, False or None."""
    if logits is not None and not isinstance(logits, bool | np.bool_):
        raise InputError(f"Pass logits=True or logits=False, not {quoted(logits)}.")
