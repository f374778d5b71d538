"""A confusion matrix as its non-empty cells, so that its size follows the data, not the square."""

from math import prod
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array, Codes, Floats
from tallymark._engine.sums import Sums
from tallymark.errors import InputError
from tallymark.metrics import formulas
from tallymark.metrics.formulas import Outcomes, Terms

MOST_SQUARE_CLASSES = 1 << 15
"""The most classes for which the square is built. It then takes 8.6 GB."""


class Cells(NamedTuple):
    """The non-empty cells of a confusion matrix, in row order. A code is a label's position.

    Attributes:
        size: How many classes there are.
        truth: The code of each cell's true class.
        predicted: The code of its predicted class, or `size` for a missing prediction.
        counts: One number for each cell or, for resamples, a row of them for each resample.

    >>> cells = confusion([0, 0, 1], [1, 1, 1]).cells
    >>> cells.truth.tolist(), cells.predicted.tolist(), cells.counts.tolist()
    ([0, 1], [1, 1], [2, 1])
    """

    size: int
    truth: Codes
    predicted: Codes
    counts: Array

    @classmethod
    def summed(cls, size: int, truth: Codes, predicted: Codes, counts: Array) -> "Cells":
        """Cells from entries in any order, which may be repeated or zero.

        Args:
            size: How many classes there are.
            truth: The code of each entry's true class.
            predicted: The code of its predicted class.
            counts: Its count.

        Returns:
            The cells in row order, with repeats added up and zeros left out.

        >>> codes = np.array([1, 0, 1])
        >>> Cells.summed(2, codes, codes, np.array([2, 5, 1])).counts.tolist()
        [5, 3]
        """
        keys = truth.astype(np.int64) << size.bit_length() | predicted
        if np.count_nonzero(keys[1:] <= keys[:-1]):
            (truth, predicted), (counts,) = Sums([truth, predicted], [counts]).summed()
        if np.count_nonzero(counts) < len(counts):
            filled = counts > 0
            truth, predicted, counts = truth[filled], predicted[filled], counts[filled]
        return cls(size, as_codes(truth), as_codes(predicted), counts)

    def moved(self, codes: list[int], size: int) -> "Cells":
        """Give the classes new codes, as when a matrix gains labels or changes their order.

        Args:
            codes: The new code of each class.
            size: How many classes the new matrix has.

        Returns:
            The same counts, as cells of the new matrix.

        >>> cells = confusion([0, 0, 1], [1, 1, 1]).cells
        >>> cells.moved([1, 0], 2).square().tolist()
        [[1, 0], [2, 0]]
        """
        new_codes = np.array([*codes, size])
        return Cells.summed(size, new_codes[self.truth], new_codes[self.predicted], self.counts)

    def square(self) -> Array:
        """The dense matrix, without the missing predictions."""
        size, truth, predicted, counts = self
        if size > MOST_SQUARE_CLASSES:
            raise InputError(
                f"The square of {size:,} classes would need {size**2 * 8 / 1e9:,.1f} GB. "
                "A ConfusionMatrix's cells, top_confusions() and rates never build it."
            )
        square = np.zeros((size, size), counts.dtype)
        answered = slice(None) if predicted.max(initial=0) < size else predicted < size
        square[truth[answered], predicted[answered]] = counts[answered]
        return square

    def outcomes(self, starts: Array | None = None) -> Outcomes:
        """Each class's outcomes. The missing prediction comes last, as a class that is never true.

        Args:
            starts: To cut the cells into those of several matrices: where each begins, and then
                where the last ends.

        Returns:
            Four arrays with classes along the first axis. Resamples or `starts` add a second.

        >>> cells = confusion([0, 0, 1], [1, 1, 1]).cells
        >>> cells.outcomes().fn.tolist()
        [2.0, 0.0, 0.0]
        """
        if starts is not None and (starts[0] or starts[-1] < len(self.counts)):
            covered = slice(starts[0], starts[-1])
            cells = Cells(
                self.size, self.truth[covered], self.predicted[covered], self.counts[covered]
            )
            return cells.outcomes(starts - starts[0])
        classes = self.size + 1
        shape: tuple[int, ...] = (classes,)
        if starts is not None:
            shape = classes, len(starts) - 1
            matrix = np.arange(shape[1]).repeat(np.diff(starts))
        elif self.counts.ndim > 1:
            shape = classes, len(self.counts)
            matrix = np.arange(shape[1])[:, None]
        counts = self.counts.astype(np.float64, copy=False).ravel()
        # Hits go in a second set of bins, so that one bincount gives both errors and hits.
        hit_offsets = (self.truth == self.predicted) * classes

        def errors_and_hits(codes: Codes) -> Floats:
            bins = hit_offsets + codes
            if len(shape) > 1:
                bins = (bins * shape[1] + matrix).ravel()
            sums = np.bincount(bins, counts, 2 * prod(shape)).astype(np.float64, copy=False)
            sums.setflags(write=False)  # a matrix keeps these, and hands them out
            return sums.reshape(2, *shape)

        by_truth = errors_and_hits(self.truth)
        fn, tp = by_truth[0], by_truth[1]
        fp = errors_and_hits(self.predicted)[0]
        tn = _true_negatives(tp + fn, fp, whole=self.counts.dtype.kind == "i")
        tn.setflags(write=False)
        return Outcomes(tp, fp, fn, tn)


def as_codes(positions: Array) -> Codes:
    """Positions in the one dtype that cells use."""
    return positions.astype(np.int32, copy=False)


def _true_negatives(support: Floats, fp: Floats, *, whole: bool) -> Floats:
    """For each class, the rows of other classes that are not its false positives."""
    total = np.add.reduce(support)
    if whole and (total if support.ndim == 1 else total.max(initial=0)) < 1 << 53:
        exact: Floats = total - support - fp
        return exact
    # The other classes are summed from both ends. Taking one class from the total instead would
    # lose the small classes beside a huge one.
    others = np.zeros_like(support)
    others[1:] = support[:-1].cumsum(axis=0)
    others[:-1] += support[:0:-1].cumsum(axis=0)[::-1]
    rest = others - fp
    # A rounding error from fractional weights must not turn 0 / 0 into a number.
    return np.where((rest >= 1) | (rest > others * 1e-13), rest, 0.0)


def cell_distances(cells: Cells, power: int) -> Floats:
    """How far off each cell's prediction is. A missing one is as far off as any could be."""
    farthest = np.maximum(cells.truth, cells.size - 1 - cells.truth)
    steps = np.where(cells.predicted == cells.size, farthest, abs(cells.truth - cells.predicted))
    distances: Floats = steps.astype(np.result_type(cells.counts, np.float64)) ** power
    return distances


def chance_distances(outcomes: Outcomes, power: int) -> tuple[Floats, Floats]:
    """Each class's total distance from all the predictions, and from all the truths."""
    support = formulas.support(outcomes)[:-1]
    predictions = outcomes.tp + outcomes.fp
    codes = np.arange(len(support), dtype=support.dtype)
    farthest = (np.maximum(codes, codes[::-1]) ** power).reshape(-1, *[1] * (support.ndim - 1))
    by_truth = formulas.distance_sums(predictions[:-1], power) + farthest * predictions[-1]
    to_missing = (farthest * support).sum(axis=0, keepdims=True)
    return by_truth, np.concatenate((formulas.distance_sums(support, power), to_missing))


def disagreement(cells: Cells, outcomes: Outcomes, power: int) -> Terms:
    """The observed distance, the chance distance and the rows, for `formulas.weighted_kappa`."""
    support = formulas.support(outcomes)[:-1]
    by_chance = (support * chance_distances(outcomes, power)[0]).sum(axis=0)
    observed = (cells.counts * cell_distances(cells, power)).sum(axis=-1)
    return observed, by_chance, support.sum(axis=0)
