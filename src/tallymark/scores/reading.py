"""Truth, scores and weights, checked and with their missing rows dealt with."""

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tallymark.counts.coding import Distinct
from tallymark.errors import FILL_OR_DROP, check_choice
from tallymark.inputs.containers import Column, check_indexes, check_shapes, native
from tallymark.inputs.labels import read_labels
from tallymark.inputs.numbers import read_numbers, read_weights, refusal
from tallymark.metrics.arrays import Array

MissingScores: TypeAlias = Literal["raise", "drop"]


class Scored(NamedTuple):
    """Complete rows of truth, scores and weights."""

    truth: Distinct
    scores: list[Array]
    weights: Array | None
    dropped: int


def read_scored(
    truth: Column, scores: Mapping[str, Column], weights: Column | None, missing: MissingScores
) -> Scored:
    """Read the truth and some columns of scores, each under the name that errors call it."""
    check_choice("missing", missing, ("raise", "drop"))
    check_indexes(truth=truth, weights=weights, **scores)
    column = read_labels(truth, "truth")
    shaped = {name: read_numbers(values, name) for name, values in scores.items()}
    check_shapes(truth=column.shape, **{name: values.shape for name, values in shaped.items()})
    row_weights = read_weights(weights, column.shape)
    flat = {name: native(values) for name, values in shaped.items()}
    found = Distinct.of(column)
    gaps = {name: np.isnan(values) for name, values in flat.items() if has_nan(values)}
    if missing == "raise":
        for name, gap in gaps.items():
            raise refusal(gap, f"{name} is missing (NaN)", FILL_OR_DROP)
        found.complete(FILL_OR_DROP)
    if not gaps and None not in found.labels:
        return Scored(found, list(flat.values()), row_weights, 0)
    kept = ~np.logical_or.reduce([column.rows_with([None]), *gaps.values()])
    return Scored(
        Distinct.of(column.rows(kept)),
        [values[kept] for values in flat.values()],
        None if row_weights is None else row_weights[kept],
        int(np.count_nonzero(~kept)),
    )


def has_nan(values: Array) -> bool:
    """Whether any value is NaN, in one pass that allocates nothing."""
    return bool(values.size and np.isnan(values.max()))
