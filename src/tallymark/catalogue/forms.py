"""The forms that a metric of counts can take, and the one way to average over classes.

A form works on codes, not labels. It gives the metric of a matrix, of many resamples or groups at
once, and of a matrix with one row more or less. Intervals, tests and thresholds need no more.
"""

from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import pairwise
from math import isqrt
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Codes, Floats
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes, cell_distances, chance_distances, disagreement
from tallymark.metrics.formulas import Outcomes, Terms, share

Average: TypeAlias = Literal["macro", "micro", "weighted"]
Bounds: TypeAlias = Callable[[float, float], tuple[float, float]]
"""The ends of a proportion's interval, from its successes and trials."""

_ROOT_SCALE = 10**60
_CLASSES_AT_ONCE = 1 << 16


class ClassValues(NamedTuple):
    """Each class's value, with all that decides its part in an average."""

    values: Floats
    support: Floats
    occurs: Floats
    worst: float
    fraction: Terms = ()
    """The numerators and denominators of the values, which a micro average pools."""

    def terms(self, average: Average) -> Terms:
        """What each class adds to the numerator and the denominator of an average."""
        if average == "micro":
            return tuple(term * self.occurs for term in self.fraction)
        weights = self.occurs if average == "macro" else self.support
        return formulas.average(self.values, weights, self.worst)

    def mean(self, average: Average) -> float:
        part, whole = self.terms(average)
        return float(share(part.sum(), whole.sum()))


@attrs.frozen(kw_only=True)
class Form:
    """How to compute a metric, and what is known of it."""

    recounts: bool = False
    """Whether every value takes a call of a user's function, which expects whole counts."""
    classes_count_alike: bool = False
    """Whether a tiny class weighs as much as a large one, and so can bias the value."""
    counts_right_rows: bool = False
    """Whether it is the share of rows that were right, which McNemar's test is for."""
    code: int | None = None
    """The class that the metric is of, if it is of one."""

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        """The metric of a matrix, or of each resample of one."""
        raise NotImplementedError

    def with_one_row(self, cells: Cells, truth: Codes, predicted: Codes, step: float) -> Floats:
        """For each pair, the metric with one more row of weight `step`, or below 0 one fewer."""
        raise NotImplementedError

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        """The metric of each of the matrices whose cells begin at `starts`."""
        raise NotImplementedError

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        """`of` for counts that are fractions. NaN if the metric has no exact form."""
        return self.of(cells, outcomes)

    def ends(self, outcomes: Outcomes, bounds: Bounds) -> tuple[float, float] | None:
        """The ends of an interval, if they follow from those of proportions."""
        return None

    def costly_classes(self) -> list[int]:
        """Classes in which one more row could matter most, whatever the counts."""
        return [] if self.code is None else [self.code]


def each_group(cells: Cells, starts: Array) -> Iterator[Cells]:
    """The matrices whose cells begin at `starts`."""
    for first, stop in pairwise(starts.tolist()):
        yield Cells(cells.size, *(part[first:stop] for part in cells[1:]))


def group_numbers(starts: Array) -> Array:
    """For each cell, the position of its group."""
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


@attrs.frozen
class Summed(Form):
    """`finish` applied to the sums, over some classes, of `terms`.

    A class that occurs nowhere must add nothing, unless the metric is of that class.
    """

    terms: Callable[[Outcomes], Terms]
    finish: Callable[..., Floats] = share
    averaged: bool = False
    """Whether the missing prediction, which is the last entry of the outcomes, is left out."""
    rational: bool = True
    through: Callable[[Outcomes, Bounds], tuple[float, float] | None] | None = None
    """Gives `ends` from the outcomes of the classes that are summed."""
    out_of: Callable[[Outcomes], Terms] | None = None
    """The fraction whose denominator says what the value rests on, if that is not all rows."""
    kept: Array | None = attrs.field(default=None, eq=False)
    """The codes of the classes that an average is over, if those are not all."""

    @property
    def classes(self) -> slice | Array:
        if self.kept is not None:
            return self.kept
        if self.code is None:
            return slice(0, -1 if self.averaged else None)
        return slice(self.code, self.code + 1)

    def sums(self, outcomes: Outcomes) -> list[Floats]:
        """What `finish` takes."""
        classes = self.classes
        return [np.add.reduce(term[classes]) for term in self.terms(outcomes)]

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        return self.finish(*self.sums(outcomes))

    def with_one_row(self, cells: Cells, truth: Codes, predicted: Codes, step: float) -> Floats:
        outcomes, counted = cells.outcomes(), np.zeros(cells.size + 1)
        counted[self.classes] = 1

        def terms(changed: str) -> Floats:
            stepped = outcomes._replace(**{changed: getattr(outcomes, changed) + step})
            return np.array(self.terms(stepped)) * counted

        # A row is a true negative of every class but its own two, so only their terms differ.
        bystanders = terms("tn")
        hit, miss, alarm = (terms(outcome) - bystanders for outcome in ("tp", "fn", "fp"))
        change = np.where(truth == predicted, hit[:, truth], miss[:, truth] + alarm[:, predicted])
        with np.errstate(invalid="ignore"):  # rounding can leave a variance just below zero
            return self.finish(*(bystanders.sum(axis=1, keepdims=True) + change))

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return self.finish(*self.group_sums(cells, starts))

    def group_sums(self, cells: Cells, starts: Array) -> list[Floats]:
        """`sums` for each group, at a cost that follows the cells and not groups times classes."""
        if self.code is not None:
            truth, predicted = (as_codes(codes != self.code) for codes in cells[1:3])
            outcomes = Cells(2, truth, predicted, cells.counts).outcomes(starts)
            return attrs.evolve(self, code=0).sums(outcomes)
        groups = len(starts) - 1
        if groups * cells.size <= max(_CLASSES_AT_ONCE, 4 * len(cells.counts)):
            return self.sums(cells.outcomes(starts))
        if self.kept is not None:
            return list(np.array([self.sums(x.outcomes()) for x in each_group(cells, starts)]).T)
        # Each group numbers its own classes, and groups with about as many are summed together.
        group, width = group_numbers(starts), cells.size + 1
        keys = np.concatenate([group * width + codes for codes in cells[1:3]])
        present, places = np.unique(keys, return_inverse=True)
        firsts = present.searchsorted(np.arange(groups + 1) * width)
        own_truth, own_predicted = places.reshape(2, -1) - firsts[group]
        sizes = 1 << np.frexp(np.diff(firsts))[1]
        sums = np.empty((len(self.terms(Outcomes(*np.zeros((4, 1))))), groups))
        for size in np.unique(sizes).tolist():
            chosen = sizes == size
            kept = chosen[group]
            called = np.where(cells.predicted[kept] == cells.size, size, own_predicted[kept])
            some = Cells(size, as_codes(own_truth[kept]), as_codes(called), cells.counts[kept])
            their_starts = np.append(0, np.diff(starts)[chosen].cumsum())
            sums[:, chosen] = self.sums(some.outcomes(their_starts))
        return list(sums)

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        return self.of(cells, outcomes) if self.rational else np.nan

    def ends(self, outcomes: Outcomes, bounds: Bounds) -> tuple[float, float] | None:
        if self.through is None:
            return None
        return self.through(Outcomes(*(outcome[self.classes] for outcome in outcomes)), bounds)


@attrs.frozen
class Correlation(Summed):
    """A covariance over the root of two variances, which has 60 digits where it is irrational."""

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        def root(square: Any) -> Any:
            above, below = square.as_integer_ratio()
            return Fraction(isqrt(above * below * _ROOT_SCALE**2), below * _ROOT_SCALE)

        sums = self.sums(outcomes)
        # With the covariance scaled to 1, equal correlations take the root of the same fraction.
        return self.finish(*(term / (abs(sums[0]) or 1) for term in sums), root)


@attrs.frozen
class WeightedKappa(Form):
    """Kappa where an error costs its distance in the label order, raised to a `power`."""

    power: int

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        return formulas.weighted_kappa(*disagreement(cells, outcomes, self.power))

    def with_one_row(self, cells: Cells, truth: Codes, predicted: Codes, step: float) -> Floats:
        outcomes = cells.outcomes()
        distance, by_chance, rows = disagreement(cells, outcomes, self.power)
        by_truth, by_prediction = chance_distances(outcomes, self.power)
        own = cell_distances(cells._replace(truth=truth, predicted=predicted), self.power)
        # Chance pairs every truth with every prediction, so the row also meets itself.
        new_chance = by_chance + step * (by_truth[truth] + by_prediction[predicted] + step * own)
        return formulas.weighted_kappa(distance + step * own, new_chance, rows + step)

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([self._of_sparse(group) for group in each_group(cells, starts)], float)

    def _of_sparse(self, cells: Cells) -> Floats:
        """`of`, without an array as long as the classes."""
        counts, answered = cells.counts.astype(np.float64), cells.predicted < cells.size
        unanswered = cells._replace(predicted=np.full_like(cells.truth, cells.size))
        by_chance = counts @ cell_distances(unanswered, self.power) * counts[~answered].sum()
        order = np.flatnonzero(answered)[cells.predicted[answered].argsort()]
        if len(order):
            origin = float(cells.predicted[order[0]])
            true, called = cells.truth - origin, cells.predicted[order] - origin
            calls = counts[order]
            rows, moment = (np.append(0, x.cumsum()) for x in (calls, calls * called))
            if self.power == 1:
                below = called.searchsorted(true)
                far = true * (2 * rows[below] - rows[-1]) + moment[-1] - 2 * moment[below]
            else:
                mean = moment[-1] / rows[-1]
                far = rows[-1] * (true - mean) ** 2 + calls @ (called - mean) ** 2
            by_chance += counts @ far
        distance = counts @ cell_distances(cells, self.power)
        return formulas.weighted_kappa(distance, by_chance, counts.sum())


@attrs.frozen
class Recounted(Form):
    """A function of which nothing is known, so that every value takes a call."""

    function: Callable[[Cells], float]
    recounts: bool = attrs.field(default=True, kw_only=True)

    def of(self, cells: Cells, outcomes: Outcomes | None = None) -> Floats:
        rows = cells.counts.reshape(-1, len(cells.truth)) if len(cells.truth) else [cells.counts]
        values = [self.function(Cells.summed(*cells[:3], counts.copy())) for counts in rows]
        return np.array(values).reshape(cells.counts.shape[:-1])

    def with_one_row(self, cells: Cells, truth: Codes, predicted: Codes, step: float) -> Floats:
        counts, values = np.append(cells.counts, step), []
        for true, called in zip(truth, predicted, strict=True):
            codes = np.append(cells.truth, true), np.append(cells.predicted, called)
            values.append(self.function(Cells.summed(cells.size, *codes, counts.copy())))
        return np.array(values)

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([*map(self.function, each_group(cells, starts))], float)

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        return np.nan
