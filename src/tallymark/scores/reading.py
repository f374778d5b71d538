"""Truth, scores and weights, checked and with their missing rows dealt with."""

import sys
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.counts.clusters import Clusters, read_clusters
from tallymark.counts.coding import Distinct
from tallymark.errors import InputError, check_choice, quoted
from tallymark.inputs.column import LabelColumn
from tallymark.inputs.containers import (
    Column,
    check_indexes,
    check_shapes,
    is_a,
    is_elementwise,
    native,
    only_column,
)
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_numbers, read_weights, type_name
from tallymark.inputs.one_hot import refuse_one_hot
from tallymark.inputs.policy import Ignore, Lack, Rules
from tallymark.inputs.values import Label, of_one_kind

MissingScores: TypeAlias = Literal["raise", "drop"]


class Origin(NamedTuple):
    """What became of the rows that were read, and whether they were the elements of arrays."""

    dropped: int = 0
    ignored: int = 0
    elementwise: bool = False

    @classmethod
    def of(cls, result: Any) -> "Origin":
        """That of anything with these three attributes."""
        return cls(result.dropped, result.ignored, result.elementwise)


class Scored(NamedTuple):
    """Complete rows of truth, scores, weights and clusters."""

    truth: Distinct
    scores: list[Array]
    weights: Array | None
    origin: Origin
    clusters: Clusters | None = None


def read_scored(
    truth: Column | LabelColumn,
    scores: Mapping[str, Column],
    weights: Column | None,
    missing: MissingScores,
    ignore: Ignore,
    clusters: Column | None = None,
) -> Scored:
    """Read the truth and some columns of scores, each under the name that errors call it."""
    check_choice("missing", missing, ("raise", "drop"))
    rules = Rules.of(None, missing, ignore)
    void = rules.ignore
    check_indexes(truth=truth, weights=weights, clusters=clusters, **scores)
    column = read_labels(truth, "truth")
    shaped = {name: read_numbers(values, name) for name, values in scores.items()}
    check_shapes(truth=column.shape, **{name: values.shape for name, values in shaped.items()})
    if len(column.shape) > 1:
        refuse_one_hot(column)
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
        lacks.append(Lack.of(column, found.spread(np.array([x is None for x in found.labels]))))
    lacks += ids.lacks() if ids else []
    if not lacks and void.isdisjoint(found.labels):
        return Scored(found, list(flat.values()), row_weights, Origin(0, 0, elementwise), ids)
    ignored = found.spread(np.array([label in void for label in found.labels]))
    dropped = rules.dropped(ignored, lacks)
    kept = ~(ignored | dropped)
    return Scored(
        Distinct.of(found.column.rows(kept)),
        [values[kept] for values in flat.values()],
        None if row_weights is None else row_weights[kept],
        Origin(int(np.count_nonzero(dropped)), int(np.count_nonzero(ignored)), elementwise),
        ids and ids.rows(kept),
    )


def _without_classes(column: LabelColumn, void: frozenset[Label]) -> LabelColumn:
    """A categorical may list a void label among its classes."""
    if column.order is None:
        return column
    labels = tuple(label for label in column.order.labels if label not in void)
    return column._replace(order=column.order._replace(labels=labels))


def has_nan(values: Array) -> bool:
    """Whether any value is NaN, in one pass that allocates nothing."""
    return bool(values.size and np.isnan(values.max()))


def check_logits(logits: object) -> None:
    """Refuse a value of `logits=` that is no answer to the question."""
    if logits is not None and not isinstance(logits, bool | np.bool_):
        raise InputError(f"Pass logits=True or logits=False, not {quoted(logits)}.")


class Precision(NamedTuple):
    """How finely scores were stored, which decides what meets a threshold and what adds up to 1.

    `eps` is the step just above 1, and `tiny` the least number that has all its digits.
    """

    eps: float
    tiny: float

    def rounded(self, values: Array | float) -> Floats:
        """The nearest numbers of this type, as float64."""
        floats = np.asarray(values, np.float64)
        step = np.ldexp(self.eps, np.frexp(np.maximum(np.abs(floats), self.tiny))[1] - 1)
        with np.errstate(over="ignore"):
            nearest: Floats = np.rint(floats / step) * step
        return nearest


BFLOAT16 = Precision(2.0**-7, 2.0**-126)
FLOAT16 = Precision(2.0**-10, 2.0**-14)
FLOAT32 = Precision(2.0**-23, 2.0**-126)


def narrow_precision(container: Any) -> Precision | None:
    """The precision of floats under 32 bits, which are widened as they are read. Else None."""
    while isinstance(container, list | tuple) and container:
        container = container[0]
    if type(container) is not np.ndarray:
        if is_a(container, "torch", "Tensor"):
            if not container.is_floating_point() or container.element_size() >= 4:
                return None
            limits = sys.modules["torch"].finfo(container.dtype)
            return Precision(limits.eps, limits.tiny)
        container = only_column(container, "scores")
    return FLOAT16 if type_name(container).startswith(("float16", "halffloat")) else None
