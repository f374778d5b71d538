"""The forms that a metric of counts can take, and the one way to average over classes.

A form works on codes, not labels. It gives the metric of a matrix, of many resamples or groups at
once, and of a matrix with one row or cluster more or less. Intervals and thresholds need no more.
"""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from itertools import pairwise
from math import isqrt
from typing import Any, Literal, NamedTuple, TypeAlias

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Floats
from tallymark._engine.sums import distinct
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes, cell_distances, chance_distances, disagreement
from tallymark.metrics.formulas import Outcomes, Terms, share

Average: TypeAlias = Literal["macro", "micro", "weighted"]
Bounds: TypeAlias = Callable[[float, float], tuple[float, float]]
"""The ends of a proportion's interval, from its successes and trials."""

_ROOT_SCALE = 10**60
_CLASSES_AT_ONCE = 1 << 16
_ROUNDING, _TINY = 1e-12, 1e-300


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
    jumping: Callable[[Outcomes], Terms] | None = None
    """The fraction of an average in which a class drops to the worst value with no denominator."""
    counts_right_rows: bool = False
    """Whether it is the share of rows that were right, which McNemar's test is for."""
    code: int | None = None
    """The class that the metric is of, if it is of one."""

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        """The metric of a matrix, or of each resample of one."""
        raise NotImplementedError

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        """The metric with each unit added in turn. One whose counts are negative is left out.

        A unit is a row or a cluster. `owners` gives the unit of each of its entries, rising from 0.
        """
        raise NotImplementedError

    def without_and_with(
        self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array
    ) -> list[Floats]:
        """The metric without each of some units, and with a copy of each."""
        both = (units._replace(counts=sign * units.counts) for sign in (-1.0, 1.0))
        return [self.with_units(cells, outcomes, some, owners) for some in both]

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        """The metric of each of the matrices whose cells begin at `starts`."""
        raise NotImplementedError

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        """`of` for counts that are fractions. NaN if the metric has no exact form."""
        return self.of(cells, outcomes)

    def ends(self, outcomes: Outcomes, bounds: Bounds) -> tuple[float, float] | None:
        """The ends of an interval, if they follow from those of proportions."""
        return None

    def costly_classes(self, size: int) -> list[int]:
        """Classes in which one more row could matter most, whatever the counts."""
        return [] if self.code is None else [self.code]


def each_group(cells: Cells, starts: Array) -> Iterator[Cells]:
    """The matrices whose cells begin at `starts`."""
    for first, stop in pairwise(starts.tolist()):
        yield Cells(cells.size, *(part[first:stop] for part in cells[1:]))


def group_numbers(starts: Array) -> Array:
    """For each cell, the position of its group."""
    return np.arange(len(starts) - 1).repeat(np.diff(starts))


def _own_outcomes(units: Cells, owners: Array) -> tuple[Array, Array, Array, Array]:
    """The unit and class of some pairs, the TP, FP and FN of each pair, and each unit's size."""
    width, firsts = units.size + 1, owners * (units.size + 1)
    keys = np.concatenate([firsts + codes for codes in units[1:3]])
    span = (int(owners[-1]) + 1) * width
    pairs, places = (np.arange(span), keys) if span <= len(keys) else distinct(keys, span)
    counts, hits = units.counts.astype(np.float64), np.flatnonzero(units.truth == units.predicted)
    true, called = (np.bincount(some, counts, len(pairs)) for some in places.reshape(2, -1))
    tp = np.bincount(places[hits], counts[hits], len(pairs))
    own = np.array([tp, called - tp, true - tp])
    return pairs // width, pairs % width, own, np.bincount(pairs // width, true)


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
    is_total: bool = False
    """Whether the value grows with the rows, and so is compared at the size of the whole sample."""
    holds_classes: bool = False
    """Whether a class whose last true row is left out keeps its value, and does not drop out."""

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

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        if len(owners) <= units.size or np.ptp(units.counts) or owners[-1] + 1 < len(owners):
            return self.with_outcomes(outcomes, *_own_outcomes(units, owners))
        # Many rows of one weight differ only in their two classes, so each is worked out once.
        size = units.counts[:1].astype(np.float64)
        hit, alarm, miss = (
            self._beyond_negatives(outcomes, slice(None), own, size) for own in np.eye(3) * size
        )
        as_errors = miss.take(units.truth, 1) + alarm.take(units.predicted, 1)
        is_hit = units.truth == units.predicted
        return self._with(outcomes, size, np.where(is_hit, hit.take(units.truth, 1), as_errors))

    def without_and_with(
        self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array
    ) -> list[Floats]:
        if owners[-1] + 1 == len(owners):
            return Form.without_and_with(self, cells, outcomes, units, owners)
        *pairs, own, sizes = _own_outcomes(units, owners)
        return [
            self.with_outcomes(outcomes, pairs[0], pairs[1], x * own, x * sizes) for x in (-1, 1)
        ]

    def with_outcomes(
        self, outcomes: Outcomes, owners: Array, classes: Array, own: Array, sizes: Array
    ) -> Floats:
        """`with_units`, from the TP, FP and FN of each unit in each class that it has rows of.

        To every other class, all of a unit's size is true negatives. So the cost follows the
        entries, and not the units times the classes.
        """
        changes = self._beyond_negatives(outcomes, classes, own, sizes[owners])
        return self._with(outcomes, sizes, [np.bincount(owners, x, len(sizes)) for x in changes])

    def _beyond_negatives(
        self, outcomes: Outcomes, classes: Array | slice, own: Any, sizes: Array
    ) -> Floats:
        """How a unit changes the terms of a class, beyond what as many true negatives would."""
        before = Outcomes(*(outcome[classes] for outcome in outcomes))
        as_negatives = self.terms(before._replace(tn=before.tn + sizes))
        as_they_are = self.terms(self.stepped(before, [*own, sizes - sum(own)]))
        return np.subtract(as_they_are, as_negatives) * self.counted(len(outcomes.tp))[classes]

    def _with(self, outcomes: Outcomes, sizes: Array, changes: Iterable[Array]) -> Floats:
        """The metric with so many more true negatives of every class, and some further changes."""
        # Of very many sizes only some are tried. The sums are straight between them, or nearly so.
        tried, most = np.unique(sizes), 16 + _CLASSES_AT_ONCE // len(outcomes.tp)
        tried = np.append(tried[: -1 : len(tried) // most + 1], tried[-1])
        tp, fp, fn, tn = (outcome[:, None] for outcome in outcomes)
        sums = self.sums(Outcomes(*np.broadcast_arrays(tp, fp, fn, tn + tried)))
        new_sums = (np.interp(sizes, tried, x) + y for x, y in zip(sums, changes, strict=True))
        with np.errstate(invalid="ignore"):  # rounding can leave a variance just below zero
            values = self.finish(*new_sums)
        if self.is_total:
            values = share(values, 1 + sizes / sum(outcome[0] for outcome in outcomes))
        return values

    def stepped(self, outcomes: Outcomes, steps: Iterable[Array]) -> Outcomes:
        """The outcomes with some more or fewer of each, for the leave-outs of an average.

        A class that loses all of its rate's denominator drops out, and does not jump to the worst
        value. A label that is never true has that value anyway, and stays.
        """
        sums = (before + step for before, step in zip(outcomes, steps, strict=True))
        # What weights leave over in rounding must not keep a class alive.
        after = Outcomes(
            *(x * (x > (y + outcomes.tp) * _ROUNDING) for x, y in zip(sums, outcomes, strict=True))
        )
        if self.jumping:
            stays = self.jumping(after)[1] >= np.minimum(self.jumping(outcomes)[1], _TINY)
            after = Outcomes(*(outcome * stays for outcome in after))
        if self.holds_classes:
            emptied = (formulas.support(after) == 0) & (formulas.support(outcomes) > 0)
            after = Outcomes(*(np.where(emptied, *x) for x in zip(outcomes, after, strict=True)))
        trace = outcomes.fp * _ROUNDING * (formulas.support(outcomes) == 0)
        return after._replace(fp=np.maximum(after.fp, trace))

    def counted(self, width: int) -> Floats:
        """1 for each class that is summed, and 0 for the others."""
        counted = np.zeros(width)
        counted[self.classes] = 1
        return counted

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

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        distance, by_chance, rows = disagreement(cells, outcomes, self.power)
        by_truth, by_prediction = chance_distances(outcomes, self.power)
        of_units = partial(np.bincount, owners)
        own, sizes = (
            of_units(units.counts * cell_distances(units, self.power)),
            of_units(units.counts),
        )
        across = of_units(units.counts * (by_truth[units.truth] + by_prediction[units.predicted]))
        # Chance pairs every truth with every prediction, so a unit also meets itself.
        within = own * sizes
        for unit in np.flatnonzero(of_units() > 1):
            entries = slice(*owners.searchsorted([unit, unit + 1]))
            within[unit] = self._by_chance(Cells(units.size, *(x[entries] for x in units[1:])))
        return formulas.weighted_kappa(distance + own, by_chance + across + within, rows + sizes)

    def costly_classes(self, size: int) -> list[int]:
        return [0, size - 1]

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([self._of_sparse(group) for group in each_group(cells, starts)], float)

    def _of_sparse(self, cells: Cells) -> Floats:
        """`of`, without an array as long as the classes."""
        distance = cells.counts @ cell_distances(cells, self.power)
        return formulas.weighted_kappa(distance, self._by_chance(cells), cells.counts.sum())

    def _by_chance(self, cells: Cells) -> Any:
        """The distances of all pairings of a truth and a prediction."""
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
        return by_chance


@attrs.frozen
class Recounted(Form):
    """A function of which nothing is known, so that every value takes a call."""

    function: Callable[[Cells], float]
    recounts: bool = attrs.field(default=True, kw_only=True)

    def of(self, cells: Cells, outcomes: Outcomes | None = None) -> Floats:
        rows = cells.counts.reshape(-1, len(cells.truth)) if len(cells.truth) else [cells.counts]
        values = [self.function(Cells.summed(*cells[:3], counts.copy())) for counts in rows]
        return np.array(values).reshape(cells.counts.shape[:-1])

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        cells, values = Cells.summed(*cells), []
        for unit in each_group(units, owners.searchsorted(np.arange(owners[-1] + 2))):
            joined = map(np.append, cells[1:], unit[1:])
            values.append(self.function(Cells.summed(cells.size, *joined)))
        return np.array(values)

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([*map(self.function, each_group(cells, starts))], float)

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        return np.nan
