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
_ROUNDING = 1e-12
_TINY = 1e-300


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
        numerators, denominators = self.terms(average)
        return float(share(numerators.sum(), denominators.sum()))


@attrs.frozen(kw_only=True)
class Form:
    """How to compute a metric, and what is known of it."""

    recounts: bool = False
    """Whether every value takes a call of a user's function, which expects whole counts."""
    weighs_classes_equally: bool = False
    """Whether a tiny class weighs as much as a large one, and so can bias the value."""
    jumping: Callable[[Outcomes], Terms] | None = None
    """For an average in which a class with no denominator jumps to the worst value, the fraction
    that has that denominator."""
    counts_right_rows: bool = False
    """Whether it is the share of rows that were right, which McNemar's test is for."""
    code: int | None = None
    """The class that the metric is of, if it is of one."""

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        """The metric of a matrix, or of each resample of one."""
        raise NotImplementedError

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        """The metric with each unit added in turn. Negative counts take a unit away instead.

        A unit is a row or a cluster. `owners` gives the unit of each of its entries, rising from 0.
        """
        raise NotImplementedError

    def leave_out_and_duplicate(
        self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array
    ) -> list[Floats]:
        """The metric without each of some units, and with a copy of each."""
        signed = (units._replace(counts=sign * units.counts) for sign in (-1.0, 1.0))
        return [self.with_units(cells, outcomes, changes, owners) for changes in signed]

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


def _unit_outcomes(units: Cells, owners: Array) -> tuple[Array, Array, Array, Array]:
    """Count the outcomes of each unit in each class that it has rows of.

    Returns:
        For each pair of a unit and a class: its unit, its class, and its TP, FP and FN as three
        rows. Then the size of each unit.
    """
    width = units.size + 1
    firsts = owners * width
    keys = np.concatenate([firsts + units.truth, firsts + units.predicted])
    span = (int(owners[-1]) + 1) * width
    pairs, places = (np.arange(span), keys) if span <= len(keys) else distinct(keys, span)
    counts = units.counts.astype(np.float64)
    hits = np.flatnonzero(units.truth == units.predicted)
    support, predicted = (np.bincount(side, counts, len(pairs)) for side in places.reshape(2, -1))
    tp = np.bincount(places[hits], counts[hits], len(pairs))
    tp_fp_fn = np.array([tp, predicted - tp, support - tp])
    pair_units = pairs // width
    return pair_units, pairs % width, tp_fp_fn, np.bincount(pair_units, support)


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
    """Whether fractions as counts give an exact value."""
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
        """The index of the classes that are summed."""
        if self.kept is not None:
            return self.kept
        if self.code is None:
            return slice(0, -1 if self.averaged else None)
        return slice(self.code, self.code + 1)

    def sums(self, outcomes: Outcomes) -> list[Floats]:
        """The sum of each term over the classes, which `finish` takes as its arguments."""
        classes = self.classes
        return [np.add.reduce(term[classes]) for term in self.terms(outcomes)]

    def of(self, cells: Cells, outcomes: Outcomes) -> Floats:
        return self.finish(*self.sums(outcomes))

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        if len(owners) <= units.size or np.ptp(units.counts) or owners[-1] + 1 < len(owners):
            return self.with_outcomes(outcomes, *_unit_outcomes(units, owners))
        # Many rows of one weight differ only in their two classes, so each is worked out once.
        size = units.counts[:1].astype(np.float64)
        hit, alarm, miss = (
            self._beyond_negatives(outcomes, slice(None), tp_fp_fn, size)
            for tp_fp_fn in np.eye(3) * size
        )
        as_errors = miss.take(units.truth, 1) + alarm.take(units.predicted, 1)
        is_hit = units.truth == units.predicted
        changes = np.where(is_hit, hit.take(units.truth, 1), as_errors)
        return self._with_changes(outcomes, size, changes)

    def leave_out_and_duplicate(
        self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array
    ) -> list[Floats]:
        if owners[-1] + 1 == len(owners):  # each unit is one entry
            return Form.leave_out_and_duplicate(self, cells, outcomes, units, owners)
        pair_units, classes, tp_fp_fn, sizes = _unit_outcomes(units, owners)
        return [
            self.with_outcomes(outcomes, pair_units, classes, sign * tp_fp_fn, sign * sizes)
            for sign in (-1, 1)
        ]

    def with_outcomes(
        self, outcomes: Outcomes, owners: Array, classes: Array, tp_fp_fn: Array, sizes: Array
    ) -> Floats:
        """`with_units`, from the TP, FP and FN of each unit in each class that it has rows of.

        To every other class, all of a unit's size is true negatives. So the cost follows the
        entries, and not the units times the classes.
        """
        changes = self._beyond_negatives(outcomes, classes, tp_fp_fn, sizes[owners])
        return self._with_changes(
            outcomes, sizes, [np.bincount(owners, change, len(sizes)) for change in changes]
        )

    def _beyond_negatives(
        self, outcomes: Outcomes, classes: Array | slice, tp_fp_fn: Any, sizes: Array
    ) -> Floats:
        """How a unit changes the terms of a class, beyond what as many true negatives would."""
        before = Outcomes(*(outcome[classes] for outcome in outcomes))
        as_negatives = self.terms(before._replace(tn=before.tn + sizes))
        as_they_are = self.terms(self.stepped(before, [*tp_fp_fn, sizes - sum(tp_fp_fn)]))
        return np.subtract(as_they_are, as_negatives) * self.counted(len(outcomes.tp))[classes]

    def _with_changes(self, outcomes: Outcomes, sizes: Array, changes: Iterable[Array]) -> Floats:
        """The metric with so many more true negatives of every class, and some further changes."""
        # Of very many sizes only some are tried. Between them the sums are linear, or nearly so.
        tried = np.unique(sizes)
        most = 16 + _CLASSES_AT_ONCE // len(outcomes.tp)
        stride = len(tried) // most + 1
        tried = np.append(tried[:-1:stride], tried[-1])
        tp, fp, fn, tn = (outcome[:, None] for outcome in outcomes)
        sums = self.sums(Outcomes(*np.broadcast_arrays(tp, fp, fn, tn + tried)))
        new_sums = (
            np.interp(sizes, tried, total) + change
            for total, change in zip(sums, changes, strict=True)
        )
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
            *(
                new * (new > (old + outcomes.tp) * _ROUNDING)
                for new, old in zip(sums, outcomes, strict=True)
            )
        )
        if self.jumping:
            stays = self.jumping(after)[1] >= np.minimum(self.jumping(outcomes)[1], _TINY)
            after = Outcomes(*(outcome * stays for outcome in after))
        if self.holds_classes:
            emptied = (formulas.support(after) == 0) & (formulas.support(outcomes) > 0)
            after = Outcomes(
                *(np.where(emptied, old, new) for old, new in zip(outcomes, after, strict=True))
            )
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
            truth = as_codes(cells.truth != self.code)
            predicted = as_codes(cells.predicted != self.code)
            outcomes = Cells(2, truth, predicted, cells.counts).outcomes(starts)
            return attrs.evolve(self, code=0).sums(outcomes)
        groups = len(starts) - 1
        if groups * cells.size <= max(_CLASSES_AT_ONCE, 4 * len(cells.counts)):
            return self.sums(cells.outcomes(starts))
        if self.kept is not None:
            by_group = [self.sums(matrix.outcomes()) for matrix in each_group(cells, starts)]
            return list(np.array(by_group).T)
        # Each group numbers its own classes, and groups with about as many are summed together.
        group = group_numbers(starts)
        width = cells.size + 1
        keys = np.concatenate([group * width + codes for codes in (cells.truth, cells.predicted)])
        present, places = np.unique(keys, return_inverse=True)
        firsts = present.searchsorted(np.arange(groups + 1) * width)
        local_truth, local_predicted = places.reshape(2, -1) - firsts[group]
        sizes = 1 << np.frexp(np.diff(firsts))[1]  # the next power of two
        term_count = len(self.terms(Outcomes(*np.zeros((4, 1)))))
        sums = np.empty((term_count, groups))
        for size in np.unique(sizes).tolist():
            chosen = sizes == size
            kept = chosen[group]
            predicted = as_codes(
                np.where(cells.predicted[kept] == cells.size, size, local_predicted[kept])
            )
            chosen_cells = Cells(size, as_codes(local_truth[kept]), predicted, cells.counts[kept])
            chosen_starts = np.append(0, np.diff(starts)[chosen].cumsum())
            sums[:, chosen] = self.sums(chosen_cells.outcomes(chosen_starts))
        return list(sums)

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        return self.of(cells, outcomes) if self.rational else np.nan

    def ends(self, outcomes: Outcomes, bounds: Bounds) -> tuple[float, float] | None:
        if self.through is None:
            return None
        return self.through(Outcomes(*(outcome[self.classes] for outcome in outcomes)), bounds)


@attrs.frozen
class Correlation(Summed):
    """A covariance over the root of two variances. `exactly` takes that root to 60 digits."""

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        def root(square: Any) -> Any:
            numerator, denominator = square.as_integer_ratio()
            return Fraction(
                isqrt(numerator * denominator * _ROOT_SCALE**2), denominator * _ROOT_SCALE
            )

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
        sum_by_unit = partial(np.bincount, owners)
        unit_distances = sum_by_unit(units.counts * cell_distances(units, self.power))
        sizes = sum_by_unit(units.counts)
        across = sum_by_unit(
            units.counts * (by_truth[units.truth] + by_prediction[units.predicted])
        )
        # Chance pairs every truth with every prediction, so a unit also meets itself.
        within = unit_distances * sizes
        for unit in np.flatnonzero(sum_by_unit() > 1):
            entries = slice(*owners.searchsorted([unit, unit + 1]))
            truth, predicted = units.truth[entries], units.predicted[entries]
            within[unit] = self._by_chance(
                Cells(units.size, truth, predicted, units.counts[entries])
            )
        return formulas.weighted_kappa(
            distance + unit_distances, by_chance + across + within, rows + sizes
        )

    def costly_classes(self, size: int) -> list[int]:
        return [0, size - 1]

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([self._of_sparse(group) for group in each_group(cells, starts)], float)

    def _of_sparse(self, cells: Cells) -> Floats:
        """`of`, without an array as long as the classes."""
        distance = cells.counts @ cell_distances(cells, self.power)
        return formulas.weighted_kappa(distance, self._by_chance(cells), cells.counts.sum())

    def _by_chance(self, cells: Cells) -> Any:
        """The total distance over all pairings of a truth and a prediction."""
        counts = cells.counts.astype(np.float64)
        answered = cells.predicted < cells.size
        unanswered = cells._replace(predicted=np.full_like(cells.truth, cells.size))
        by_chance = counts @ cell_distances(unanswered, self.power) * counts[~answered].sum()
        order = np.flatnonzero(answered)[cells.predicted[answered].argsort()]
        if not len(order):
            return by_chance

        # Running sums over the sorted predictions give each truth's distance to all of them.
        origin = float(cells.predicted[order[0]])
        truth = cells.truth - origin
        predicted = cells.predicted[order] - origin
        weights = counts[order]
        rows = np.append(0, weights.cumsum())
        moment = np.append(0, (weights * predicted).cumsum())
        if self.power == 1:
            below = predicted.searchsorted(truth)
            distances = truth * (2 * rows[below] - rows[-1]) + moment[-1] - 2 * moment[below]
        else:
            mean = moment[-1] / rows[-1]
            distances = rows[-1] * (truth - mean) ** 2 + weights @ (predicted - mean) ** 2
        return by_chance + counts @ distances


@attrs.frozen
class Recounted(Form):
    """A function of which nothing is known, so that every value takes a call."""

    function: Callable[[Cells], float]
    recounts: bool = attrs.field(default=True, kw_only=True)

    def of(self, cells: Cells, outcomes: Outcomes | None = None) -> Floats:
        rows = cells.counts.reshape(-1, len(cells.truth)) if len(cells.truth) else [cells.counts]
        values = [
            self.function(Cells.summed(cells.size, cells.truth, cells.predicted, counts.copy()))
            for counts in rows
        ]
        return np.array(values).reshape(cells.counts.shape[:-1])

    def with_units(self, cells: Cells, outcomes: Outcomes, units: Cells, owners: Array) -> Floats:
        cells = Cells.summed(*cells)
        values = []
        for unit in each_group(units, owners.searchsorted(np.arange(owners[-1] + 2))):
            joined = map(np.append, cells[1:], unit[1:])
            values.append(self.function(Cells.summed(cells.size, *joined)))
        return np.array(values)

    def of_groups(self, cells: Cells, starts: Array) -> Floats:
        return np.array([*map(self.function, each_group(cells, starts))], float)

    def exactly(self, cells: Cells, outcomes: Outcomes) -> Any:
        return np.nan
