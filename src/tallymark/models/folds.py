"""The one loop that fits on some rows and predicts others, and what cross-validation finds."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Mask, ReadOnlyArrays
from tallymark.counts.matrix import ConfusionMatrix
from tallymark.errors import InputError, Option, TallymarkError, check_integer
from tallymark.inputs.column import MISSING_KEY, LabelColumn
from tallymark.inputs.containers import check_shapes
from tallymark.inputs.policy import Lack, Policy
from tallymark.inputs.values import Label
from tallymark.models.batches import WARM_UP_ROWS, Answers, Clock, Labels, PredictOptions
from tallymark.models.dataset import Dataset, Objective
from tallymark.models.protocol import Fittable, Model
from tallymark.models.splits import TEST, TRAIN, UNUSED, VALIDATION, deal, split_shares
from tallymark.render.tables import DisplayTable, Shown, number

UNFITTED = "Scored on all rows, without fitting."
NO_REFITTING = (
    "Intervals hold the fitted models fixed: they do not include how refitting on other rows "
    "would change them."
)


class Plan(NamedTuple):
    """Which rows each turn fits on, if any, and predicts.

    Attributes:
        turns: The masks of the rows to fit on and to predict.
        reported: The rows to score.
        dropped: The rows that are in no part for lack of a truth or a group. Void rows are in no
            part either, but are not counted here.
        note: The plan in words.
        validation: The rows to choose among models on.
    """

    turns: list[tuple[Mask | None, Mask]]
    reported: Mask
    dropped: Mask
    note: str
    validation: Mask | None = None

    def set_aside(self, void: Mask) -> dict[str, int]:
        """How many rows are neither scored, dropped nor void, by what becomes of them."""
        train = self.turns[0][0] if len(self.turns) == 1 else None
        fitted = 0 if train is None else int(train.sum())
        validation = 0 if self.validation is None else int(self.validation.sum())
        aside = int((~(self.reported | self.dropped | void)).sum())
        return {"fitted": fitted, "validation": validation, "unused": aside - fitted - validation}

    @classmethod
    def whole(cls, rows: Dataset) -> "Plan":
        """Predict every row, without fitting."""
        every = np.ones(len(rows), bool)
        return cls([(None, every)], every, ~every, UNFITTED)

    @classmethod
    def of(
        cls,
        rows: Dataset,
        folds: int | None,
        test: float | None = None,
        validation: float | None = None,
        groups: LabelColumn | None = None,
        seed: int = 0,
        balance: bool = False,
    ) -> "Plan":
        """Hold out each of some folds in turn or, without `folds`, split the rows once."""
        if folds is None:
            shares = split_shares(0.2 if test is None else test, validation or 0.0)
        elif test is None and validation is None:
            check_integer("folds", folds, 2, 10_000)
            shares = [1 / folds] * folds
        else:
            others = Option("test"), " or ", Option("validation")
            raise InputError(
                Option("folds"), " holds out every row in turn, so it takes no ", others, "."
            )
        if groups is not None:
            check_shapes(truth=rows.truth.shape, groups=groups.shape)
        lacks = map(Lack.of, filter(None, (rows.truth, groups)))
        void = rows.void()
        dropped = Policy(missing=rows.missing).dropped(void, lacks)
        known = ~(dropped | void)
        known_groups = groups.rows(known) if groups else None
        parts = np.full(len(rows), UNUSED, np.int32)
        parts[known] = deal(rows.truth.rows(known), shares, known_groups, seed, balance=balance)
        used = parts != UNUSED
        details = ["balanced" if balance else "stratified"]
        if groups:
            details.append(f"grouped by {groups.name}")
        details.append(f"seed {seed}")
        if unused := (known & ~used).sum():
            details.append(f"{unused:,} rows unused")
        if folds is not None:
            note = (
                f"Scored on {used.sum():,} out-of-fold rows: each of {folds} folds is held out of "
                f"the fitting in turn ({', '.join(details)})."
            )
            held_out = (parts == fold for fold in range(folds))
            return cls([(used & ~in_fold, in_fold) for in_fold in held_out], used, dropped, note)
        train, tested, validating = (parts == part for part in (TRAIN, TEST, VALIDATION))
        validation_note = (
            f", with {validating.sum():,} more for validation" if validating.any() else ""
        )
        note = (
            f"Scored on {tested.sum():,} held-out test rows, after fitting on {train.sum():,} "
            f"others{validation_note} ({', '.join(details)})."
        )
        return cls(
            [(train, tested | validating)],
            tested,
            dropped,
            note,
            validating if validation_note else None,
        )


class Turns(NamedTuple):
    """What a model did under a plan: its last fitted form, its answers, and its speed."""

    model: Model
    answers: Answers
    fit_seconds: float | None

    @property
    def predicted(self) -> LabelColumn:
        return self.answers.predicted


class InMemoryRun(NamedTuple):
    """The rows of a run, kept in memory with what each model did on them, to draw pictures of."""

    rows: Dataset
    reported: Mask
    turns: Mapping[str, Turns]
    folds: int


def run_folds(
    model: Model,
    rows: Dataset,
    plan: Plan,
    objective: Objective | None,
    asking: PredictOptions,
    clock: Clock | None = None,
) -> Turns:
    """Fit and predict as the plan says. With a `clock`, a warm-up keeps loading untimed."""
    codes = np.full(len(rows), MISSING_KEY, np.int32)
    scores = None
    fit_seconds: list[float] = []
    for train, held_out in plan.turns:
        fitted = model
        held_out_rows = rows if held_out.all() else rows.rows(held_out)
        if train is not None and isinstance(model, Fittable):
            training = rows.rows(train)
            if clock and not fit_seconds:
                with suppress(TallymarkError):
                    training.first(WARM_UP_ROWS).fit(model, objective)
            start = time.perf_counter()
            fitted = training.fit(model, objective)
            fit_seconds.append(time.perf_counter() - start)
        answers = held_out_rows.answers(fitted, asking, clock)
        codes[held_out] = answers.predicted.keys
        if answers.scores is not None:
            if scores is None:
                scores = np.full((len(rows), len(model.labels)), np.nan, answers.scores.dtype, "F")
            scores[held_out] = answers.scores
    answers = Answers(answers.predicted.with_keys(codes), scores)
    return Turns(fitted, answers, float(np.mean(fit_seconds)) if fit_seconds else None)


@attrs.frozen(repr=False, unsafe_hash=False)
class CrossValidation(Shown, ReadOnlyArrays):
    """Out-of-fold predictions and their matrices.

    Attributes:
        matrix: The matrix of all rows, each predicted by the model that did not see it.
        folds: The matrix of each fold.
        predicted: Each row's out-of-fold label, in the table's order.
        fold_of_row: The fold that each row was held out in.
        scores: Each row's out-of-fold probabilities, as rows by labels, if the model has any.

    >>> result = cross_validate(load_model("ratio"), sample_paintings(1000), folds=4)
    >>> [fold.total for fold in result.folds] == np.bincount(result.fold_of_row).tolist()
    True
    """

    matrix: ConfusionMatrix[Label]
    folds: tuple[ConfusionMatrix[Label], ...]
    predicted: Labels = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    fold_of_row: NDArray[np.int32] = attrs.field(eq=attrs.cmp_using(eq=np.array_equal))
    scores: NDArray[np.floating[Any]] | None = attrs.field(default=None, eq=False)

    def _tables(self) -> list[DisplayTable]:
        rows = [
            [str(i), number(fold.accuracy), number(fold.balanced_accuracy)]
            for i, fold in enumerate(self.folds)
        ]
        header = ["fold", "accuracy", "balanced_accuracy"]
        return [*self.matrix._tables(), DisplayTable(header, rows, note=NO_REFITTING)]
