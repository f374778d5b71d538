"""The uncertainty of a metric of counts, or of its difference between two models.

Three things go into it:

- The jackknife gives the bias. Macro averages over small classes are biased by more than their
  standard error, and a percentile bootstrap doubles that bias where it should remove it.
- Resampling the cells (the Bayesian bootstrap) gives the shape. Past a few hundred cells the shape
  is normal, and the jackknife's standard error is enough.
- Part of an unseen row is added where it would hurt most for the lower end, and where it would
  help most for the upper end, so that a sample without errors is not taken for certainty.

A user's metric may have jumps, which mislead the jackknife, so it gets the plain bootstrap.

Weighted rows of one cell are taken as so many of one weight, with the same sum and sum of squares.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import attrs
import numpy as np

from tallymark._engine.arrays import Array, Codes, Floats
from tallymark._engine.sums import Sums
from tallymark.catalogue.forms import Form
from tallymark.errors import TooFewRowsError, plural
from tallymark.metrics import formulas
from tallymark.metrics.cells import Cells, as_codes
from tallymark.uncertainty.bounds import (
    RECOMPUTATIONS,
    UNSEEN_ROWS,
    Spread,
    contrast,
    finite_moves,
    refuse_tiny_weights,
    row_weights,
    whole_rows,
)

FEWEST_ROWS = 10
_SCARCE = 2
_RESAMPLES = 2000
_MOST_RESAMPLED_CELLS = 300


class Sample(NamedTuple):
    """Distinct rows: the truth, then one prediction, or a baseline's and a candidate's."""

    name: str
    form: Form
    size: int
    codes: Sequence[Codes]
    counts: Array
    squares: Array | None = None
    """For weighted counts, the sums of the squared weights."""

    def matrices(self) -> list[Cells]:
        """The cells of each prediction, which may repeat."""
        return [Cells(self.size, self.codes[0], column, self.counts) for column in self.codes[1:]]

    def value(self) -> Floats:
        """The metric, or the candidate's less the baseline's."""
        return contrast([self.form.of(cells, cells.outcomes()) for cells in self.matrices()])

    def is_flawless(self) -> bool:
        """Whether no row is wrong."""
        return not any(self.counts[self.codes[0] != column].any() for column in self.codes[1:])

    def unseen_weights(self) -> Floats:
        """The weights of the unseen rows that would lower the value most, and raise it most."""
        rows, _ = self._unseen_rows(float(self.value()))
        return self._weights_of(rows)

    def against_rest(self) -> "Sample":
        """For one class's metric, the same entries with all the other classes as one."""
        if (code := self.form.code) is None:
            return self
        codes = [as_codes(column != code) for column in self.codes]
        return self._replace(form=attrs.evolve(self.form, code=0), size=2, codes=codes)

    def summed(self) -> "Sample":
        """Each distinct row once."""
        amounts = [self.counts] if self.squares is None else [self.counts, self.squares]
        codes, (counts, *squares) = Sums(self.codes, amounts).summed()
        return self._replace(codes=codes, counts=counts, squares=squares[0] if squares else None)

    def unweighted(self) -> "Sample":
        """Without its weights if they are all the same, and so make no difference."""
        if self.squares is None or (rows := whole_rows(self.counts, self.squares)) is None:
            return self
        plain = self._replace(counts=rows, squares=None)
        return plain if self._agrees_with(plain) else self

    def _agrees_with(self, other: "Sample") -> bool:
        """Whether each model has the same value there, which a total or a count would not."""
        mine, theirs = ([x.form.of(c, c.outcomes()) for c in x.matrices()] for x in (self, other))
        return bool(np.allclose(mine, theirs, 1e-9, 1e-12, equal_nan=True))

    def moves(self, codes: Sequence[Codes], steps: Floats | int, estimate: float) -> Floats:
        """How far each of some rows moves the value, as it is added or, below zero, taken away."""

        def stepped(some: Array | slice, step: float) -> Floats:
            truth, *columns = (column[some] for column in codes)
            pairs = zip(self.matrices(), columns, strict=True)
            values = [self.form.with_one_row(cells, truth, called, step) for cells, called in pairs]
            return contrast(values) - estimate

        if isinstance(steps, int):
            return stepped(slice(None), steps)
        # A form takes one step for all its rows, so steps of about one size share the least.
        # Sizes are relative, so that the unit of the weights makes no difference.
        relative = np.abs(steps) / np.abs(steps).max(initial=0)
        moves, sizes = np.empty(len(steps)), np.floor(2 * np.log2(relative) + 1e-6)
        for size in np.unique(sizes):
            some = np.flatnonzero(sizes == size)
            step = steps[some][np.abs(steps[some]).argmin()]
            moves[some] = stepped(some, step) * steps[some] / step
        return moves

    def spread(self, random: "np.random.Generator", resample: bool = True) -> Spread:
        """The uncertainty of `value`."""
        refuse_tiny_weights([float(self.counts.sum())])
        each = 1 if self.squares is None else row_weights(self.counts, self.squares)
        weighted, estimate = self.squares is not None, float(self.value())
        self._check_enough(estimate, round((self.counts / each).sum()))
        unseen_codes, unseen = self._unseen_rows(estimate)
        degrees = np.inf
        if weighted:  # the rows are worth so many of equal weight, by Kish's formula
            total = self.counts.sum()
            degrees = max(float(total / np.dot(self.counts, each) * total) - 1, 5)
        # A metric that grows with the weights, such as a total, has no jackknife either.
        doubled = self._replace(counts=self.counts * 2)
        if self.form.recounts or (weighted and not self._agrees_with(doubled)):
            spread = Spread.of_resamples(self.name, estimate, self._recounted(each, random), unseen)
            return spread._replace(degrees=degrees)
        bias, error = self._jackknife(each, estimate)
        spread = Spread(estimate, estimate - bias, error, unseen, "jackknife", degrees=degrees)
        if not (resample and len(self.counts) <= _MOST_RESAMPLED_CELLS):
            return spread
        plain, ends = self._draws(unseen_codes, each, random)
        if weighted and self.form.code is not None:  # a ratio of four counts needs no correction
            return spread._replace(centre=estimate, method="bootstrap", draws=ends - estimate)
        # The bootstrap understates the spread of small classes, and the jackknife does not.
        stretch = np.clip(error / plain.std(), 1, 2) if plain.std() > 0 else 1.0
        draws = (plain - plain.mean()) * stretch + (ends - plain)
        return spread._replace(method="bootstrap", draws=draws)

    def _recounted(self, each: Floats | int, random: "np.random.Generator") -> Floats:
        """The value on resamples of whole rows, where a row of a cell weighs `each`."""
        repeats = self.counts / each
        rows, chances = round(repeats.sum()), repeats / repeats.sum()
        scale = 1 if self.squares is None else each * repeats.sum() / rows
        resamples = (random.multinomial(rows, chances) * scale for _ in range(RECOMPUTATIONS))
        return np.array([self._replace(counts=counts).value() for counts in resamples])

    def _jackknife(self, each: Floats | int, estimate: float) -> tuple[float, float]:
        """The bias and the standard error, from leaving out one row of each cell."""
        moves, repeats = self.moves(self.codes, -each, estimate), self.counts / each
        if np.isnan(moves).any():
            raise TooFewRowsError(f"{self.name} hangs on a single row, so it has no interval.")
        rows = round(repeats.sum())
        mean = float((moves * repeats).sum()) / rows
        error = float(((moves - mean) ** 2 * repeats).sum() * (rows - 1) / rows) ** 0.5
        if self.squares is not None:
            # A heavy row moves a mean by more than its share, which is no bias.
            return float((moves * repeats) @ (1 - each / self.counts.sum())), error
        return (rows - 1) * mean if rows < 1e9 else 0.0, error  # past that a bias is only rounding

    def _class_weights(self) -> Floats:
        """What an unseen row of each true class would weigh."""
        if self.squares is None:
            return np.ones(self.size)
        sums, squares = (
            np.bincount(self.codes[0], x, self.size) for x in (self.counts, self.squares)
        )
        return row_weights(*(np.where(sums > 0, x, x.sum()) for x in (sums, squares)))

    def _weights_of(self, rows: Array) -> Floats:
        """What unseen rows would weigh: as their true class does, unless predictions set weights.

        Where flagged rows were all labelled and the rest sampled, a class's right rows outweigh its
        wrong ones. A row of another class that is taken for it is heavier by as much.
        """
        own: Floats = self._class_weights()[rows[0]]
        if self.squares is None:
            return own
        weights, amounts = own, (self.counts, self.squares)
        for column, called in zip(self.codes[1:], rows[1:], strict=True):
            bins = 2 * self.codes[0] + (self.codes[0] == column)
            sums, squares = (np.bincount(bins, x, 2 * self.size + 2).astype(float) for x in amounts)
            wrong, right = formulas.share(squares, sums).reshape(-1, 2)[called].T
            heavier = np.minimum(formulas.share(own * right, wrong), right)
            weights = np.fmax(weights, np.where(called == rows[0], own, heavier))
        return weights

    def _unseen_rows(self, estimate: float) -> tuple[Array, tuple[float, float]]:
        """The rows that would lower and raise the value most, and by how much."""
        classes = {code for cells in self.matrices() for code in _sensitive_classes(cells)}
        classes.update(self.form.costly_classes())
        if self.squares is not None:
            classes.add(int(self._class_weights().argmax()))
        guesses = sorted(classes) + [self.size] * (self.size == 1)
        rows = np.array([*product(sorted(classes), *[guesses] * (len(self.codes) - 1))], np.int32).T
        steps = 1 if self.squares is None else self._weights_of(rows)
        moves = finite_moves(self.moves(list(rows), steps, estimate))
        return rows[:, [moves.argmin(), moves.argmax()]], (min(moves.min(), 0), max(moves.max(), 0))

    def _draws(
        self, unseen: Array, each: Floats | int, random: "np.random.Generator"
    ) -> tuple[Floats, Floats]:
        """Resampled values: as they are, and with the unseen row of each end."""
        # Gamma weights resample the rows of a cell all at once, and never empty a class.
        shapes = np.append(self.counts / each, [UNSEEN_ROWS] * 2)
        weights = random.standard_gamma(shapes, (_RESAMPLES, len(shapes)))
        if self.squares is not None:
            weights *= np.append(each, self._weights_of(unseen))
        codes = [np.append(old, new) for old, new in zip(self.codes, unseen, strict=True)]

        def values(*unseen_rows: int) -> Floats:
            counts = weights * np.append(np.ones(len(self.counts)), unseen_rows)
            return self._replace(codes=codes, counts=counts).value()

        return values(0, 0), np.array([values(1, 0), values(0, 1)])

    def _check_enough(self, estimate: float, rows: int) -> None:
        true = None
        if self.form.classes_count_alike:
            outcomes = self.matrices()[-1].outcomes()
            true = formulas.support(outcomes)[:-1] / self._class_weights()
            true = true[formulas.occurs(outcomes)[:-1] > 0]
        check_enough(self.name, estimate, rows, true)


def check_enough(name: str, estimate: float, rows: int, true: Floats | None) -> None:
    """Refuse too small a sample. `true` has each class's rows, if the classes count alike."""
    if not np.isfinite(estimate):
        raise TooFewRowsError(f"{name} is undefined on these rows, so it has no interval.")
    if rows < FEWEST_ROWS:
        raise TooFewRowsError(
            f"An interval for {name} needs {FEWEST_ROWS} rows or more, and there are {rows}."
        )
    if true is not None:
        check_scarce(name, true, "true rows")


def check_scarce(name: str, sizes: Array, what: str) -> None:
    """Refuse a mean over classes of these sizes if many are tiny.

    Each such class biases the mean by an amount that the sample cannot show.
    """
    scarce = int(np.count_nonzero(sizes <= _SCARCE + 1e-9))
    if scarce > len(sizes) ** 0.5 / 2:
        raise TooFewRowsError(
            f"{name} counts every class alike, but {scarce:,} of {plural(len(sizes), 'class')} "
            f"have {_SCARCE} {what} or fewer: too few for an honest interval. Add rows, or use a "
            "weighted average."
        )


def _sensitive_classes(cells: Cells) -> list[int]:
    """The few classes where one more row could matter most: the smallest, largest and outermost."""
    tp, fp, fn, _ = (outcome[:-1] for outcome in cells.outcomes())
    present = np.flatnonzero(tp + fp + fn)
    true = np.flatnonzero(tp + fn)
    chosen = [*present[[0, -1]], *true[np.argsort((tp + fn)[true])[:2]], (tp + fn).argmax()]
    chosen.append(present[(tp + fp)[present].argmin()])
    if len(present) == 1 and cells.size > 1:
        chosen.append((present[0] + 1) % cells.size)
    return [int(code) for code in chosen]
