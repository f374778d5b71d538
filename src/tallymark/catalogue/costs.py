"""`cost_metric`: the mean cost of a row, from what each kind of error costs."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from functools import partial
from math import isfinite
from numbers import Real
from typing import Any, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark.catalogue.forms import Form, group_numbers
from tallymark.catalogue.metric import AnyMatrix, KnownMetric, Metric
from tallymark.errors import InputError, Option, UnknownKeyError, listed, quoted
from tallymark.inputs.containers import Column, as_array_or_list, is_a
from tallymark.inputs.values import Label, as_label, as_labels
from tallymark.metrics.cells import Cells
from tallymark.metrics.formulas import Outcomes, share

_Prices: TypeAlias = dict[tuple[Label, Label | None], float]


@attrs.frozen(eq=False)
class _MeanCost(Form):
    """The form of a mean cost, in which an error that has no price of its own costs `default`."""

    size: int
    keys: Array
    """The priced cells in rising order, each as `truth * (size + 1) + predicted`."""
    prices: Floats
    default: float

    def costs(self, cells: Cells) -> Floats:
        """The cost of one row in each cell."""
        keys = cells.truth.astype(np.int64) * (self.size + 1) + cells.predicted
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        unlisted = self.default * (cells.truth != cells.predicted)
        costs: Floats = np.where(self.keys[places] == keys, self.prices[places], unlisted)
        return costs

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        return share(cells.counts @ self.costs(cells), cells.counts.sum(axis=-1))

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        total = cells.counts @ self.costs(cells)
        unit_costs = np.bincount(owners, units.counts * self.costs(units))
        return share(total + unit_costs, cells.counts.sum() + np.bincount(owners, units.counts))

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        sum_by_group: Any = partial(np.bincount, group_numbers(starts), minlength=len(starts) - 1)
        return share(sum_by_group(cells.counts * self.costs(cells)), sum_by_group(cells.counts))

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        costs = (Fraction(str(cost)) for cost in self.costs(cells).tolist())  # 0.1 is a tenth
        total = sum(cost * count for cost, count in zip(costs, cells.counts, strict=True))
        return total / cells.counts.sum() if len(cells.counts) else np.nan

    def costly_classes(self, size: int) -> list[int]:
        answered = np.flatnonzero(self.keys % (self.size + 1) < self.size)
        by_price = self.keys[answered[self.prices[answered].argsort()]].tolist()
        cheapest_and_dearest = by_price[:1] + by_price[-1:]
        return [code for key in cheapest_and_dearest for code in divmod(key, self.size + 1)]


def _bind(name: str, prices: _Prices, default: float, matrix: AnyMatrix) -> Form:
    """Turn prices by label into a form that works on this matrix's codes."""
    size = len(matrix.labels)
    if not size:
        return _MeanCost(0, np.zeros(1, np.int64), np.zeros(1), default)
    codes = {**matrix._codes, None: size}
    unknown = dict.fromkeys(label for pair in prices for label in pair if label not in codes)
    if unknown:
        raise UnknownKeyError(
            f"{name} has a cost for {listed(unknown)}, but the labels are "
            f"{listed(matrix.labels)}. Respell it or, if it has no rows here, list it in ",
            Option("labels"),
            ".",
        )
    rows: dict[int, dict[int, float]] = {}
    for (truth, predicted), price in prices.items():
        rows.setdefault(codes[truth], {})[codes[predicted]] = price
    # Unless it has its own price, a missing prediction costs as much as the worst prediction.
    for code, row in rows.items():
        has_unpriced_error = len(row.keys() | {code}) < size
        worst = max(*row.values(), default) if has_unpriced_error else max(row.values())
        row.setdefault(size, worst)
    table = sorted(
        (truth * (size + 1) + predicted, price)
        for truth, row in rows.items()
        for predicted, price in row.items()
    )
    keys, amounts = map(np.array, zip(*table, strict=True))
    return _MeanCost(size, keys, amounts, default)


@attrs.frozen(repr=False)
class _CostMetric(KnownMetric):
    prices: _Prices = attrs.field(kw_only=True, hash=False)
    default: float = attrs.field(kw_only=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(cost_metric, default=self.default, name=self.name), (self.prices,)


def cost_metric(
    costs: Mapping[Any, Any] | Column,
    labels: Iterable[object] | None = None,
    *,
    default: float = 1,
    name: str = "mean_cost",
) -> Metric:
    """The mean cost of a row, from a cost matrix that is matched by label. Lower is better.

    Args:
        costs: A mapping from (truth, predicted) to a cost, a mapping from truth to a mapping from
            prediction to cost, a pandas frame with the truth as its index, or a square with the
            truth in rows. A gain is a negative cost. A prediction of None is a missing one, which
            otherwise costs as much as the worst prediction for that truth.
        labels: The classes of a square's rows and columns.
        default: The cost of an error that is not listed. An unlisted right prediction costs 0.
        name: What results call the metric.

    Returns:
        A metric, which goes wherever the name of one does.

    >>> import tallymark
    >>> cost = cost_metric({("sick", "well"): 10})
    >>> truth, predicted = ["sick", "well", "well", "well"], ["well", "sick", "well", "well"]
    >>> cost(tallymark.confusion(truth, predicted))
    2.75
    """
    prices: _Prices = {}
    for truth, predicted, price in _entries(costs, labels):
        label = as_label(truth, "costs")
        if label is None:
            raise InputError("costs has a truth that is missing. Only a prediction can be None.")
        prices[label, as_label(predicted, "costs")] = _price(price)
    if not prices:
        raise InputError("costs is empty. Give the cost of at least one (truth, predicted) pair.")
    default = _price(default)
    low = min(0, default, *prices.values())
    high = max(0, default, *prices.values())
    return _CostMetric(
        name,
        partial(_bind, name, prices, default),
        higher_is_better=False,
        low=low,
        high=high if high > low else low + 1,
        prices=prices,
        default=default,
    )


def _price(cost: object) -> float:
    if not (isinstance(cost, Real) and isfinite(cost)):
        raise InputError(f"A cost must be a finite number, not {quoted(cost)}.")
    return float(cost)


def _entries(costs: Any, labels: Iterable[object] | None) -> Iterator[tuple[Any, Any, Any]]:
    """Yield (truth, predicted, cost) from costs in any of the forms that `cost_metric` takes."""
    if labels is None and is_a(costs, "pandas", "DataFrame"):
        costs = costs.to_dict("index")
    if isinstance(costs, Mapping) == (labels is not None):
        raise InputError(
            "Costs are matched to classes by label, never by position. Pass either a mapping "
            "from (truth, predicted) to a cost, or a square and its classes as ",
            Option("labels"),
            ".",
        )
    if labels is not None:
        if is_a(costs, "pandas", "DataFrame"):
            raise InputError("A frame of costs is read by its own names, so it takes no labels.")
        classes = as_labels(labels)
        square = np.array(as_array_or_list(costs, "costs"), object)
        if square.shape != (len(classes),) * 2:
            raise InputError(
                f"costs has shape {square.shape}, but there are {len(classes)} labels."
            )
        costs = {
            truth: dict(zip(classes, row, strict=True))
            for truth, row in zip(classes, square, strict=True)
        }
    for key, value in costs.items():
        if isinstance(value, Mapping):
            yield from ((key, predicted, price) for predicted, price in value.items())
        elif isinstance(key, tuple) and len(key) == 2:
            yield key[0], key[1], value
        else:
            raise InputError(f"A key of costs is a pair (truth, predicted), not {quoted(key)}.")
