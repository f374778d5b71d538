"""Conformance checks for your own models. Call `check_model` from a test."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tallymark._engine.arrays import Array
from tallymark.errors import InputError, ModelError, TallymarkError, quoted
from tallymark.inputs.tables import Table, read_features
from tallymark.models.batches import largest_batch
from tallymark.models.protocol import (
    Fittable,
    Model,
    call_fit,
    call_predict,
    call_scores,
    declared_features,
    has_scores,
    inputs_of,
    name_of,
)

__all__ = ["ConformanceError", "check_model"]
_MOST_ROWS = 5000
_ROUNDING = 1e-2  # half precision, and padding to another length, move scores by less


class ConformanceError(ModelError, AssertionError):
    """A model failed some checks, which `failures` names, each with its reason."""

    def __init__(self, model_name: str, failures: dict[str, str]) -> None:
        super().__init__(model_name, failures)
        self.failures = failures

    def __str__(self) -> str:
        lines = (f"\n- {name}: {reason}" for name, reason in self.failures.items())
        return f"{self.args[0]} failed:{''.join(lines)}"


class _Trial(NamedTuple):
    """A model and the rows to check it on. Each call gets its own copy of the rows."""

    model: Model
    data: dict[str, Array]
    size: int

    def copy(self, rows: Array | slice = slice(None)) -> dict[str, Array]:
        return {name: column[rows].copy() for name, column in self.data.items()}

    def codes(self, rows: Array | slice = slice(None)) -> Array:
        return np.array(call_predict(self.model, self.copy(rows)))

    def scores(self, rows: Array | slice = slice(None)) -> Array:
        data = self.copy(rows)
        call_predict(self.model, data)  # as in any job, the codes come first
        return np.array(call_scores(self.model, data), np.float64)

    @property
    def batches(self) -> list[slice]:
        """Single rows, and then two large batches."""
        cuts = sorted({min(cut, self.size) for cut in (*range(20), self.size // 3, self.size)})
        return [slice(*ends) for ends in pairwise(cuts)]

    def fit(self, data: dict[str, Array]) -> Model:
        """Fit on made-up labels that reach every class, unlike anything the model has seen."""
        truth = np.random.default_rng(0).permutation(self.size) % len(self.model.labels)
        return call_fit(self.model, data, truth.astype(np.intp), np.ones(self.size))

    def is_untouched(self, data: dict[str, Array]) -> bool:
        """Whether a copy of the rows is unchanged. Comparing text makes NaN equal to NaN."""
        return all(
            repr(data[name].tolist()) == repr(column.tolist()) for name, column in self.data.items()
        )


def _require(holds: object, reason: str) -> None:
    if not holds:
        raise ModelError(reason)


def _codes_in_range(trial: _Trial) -> None:
    trial.codes()


def _deterministic(trial: _Trial) -> None:
    first = trial.codes()
    for _ in range(3):
        _require((trial.codes() == first).all(), "the same rows got other codes on another call")


def _independent_of_row_order(trial: _Trial) -> None:
    order = np.random.default_rng(0).permutation(trial.size)
    shuffled = trial.codes(order)
    _require((shuffled == trial.codes()[order]).all(), "shuffling the rows changed their codes")


def _independent_of_batching(trial: _Trial) -> None:
    batched = np.concatenate(list(map(trial.codes, trial.batches)))
    _require((batched == trial.codes()).all(), "predicting in batches changed the codes")


def _input_left_alone(trial: _Trial) -> None:
    data = trial.copy()
    call_predict(trial.model, data)
    _require(trial.is_untouched(data), "predict_codes changed its input")
    if has_scores(trial.model):
        call_scores(trial.model, data)
        _require(trial.is_untouched(data), "predict_scores changed its input")


def _no_rows(trial: _Trial) -> None:
    trial.codes(slice(0))


def _scores_are_probabilities(trial: _Trial) -> None:
    trial.scores(slice(0))
    sums = trial.scores().sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    _require(abs(worst - 1) <= _ROUNDING, f"a row's scores add up to {worst:g}, and not to 1")


def _scores_independent_of_other_rows(trial: _Trial) -> None:
    order = np.random.default_rng(0).permutation(trial.size)
    expected = trial.scores()
    for how, scores in (
        ("shuffling the rows", trial.scores(order)[order.argsort()]),
        ("predicting in batches", np.concatenate(list(map(trial.scores, trial.batches)))),
    ):
        _require(np.abs(scores - expected).max() <= _ROUNDING, f"{how} changed their scores")


def _scores_agree_with_codes(trial: _Trial) -> None:
    """A threshold may pick a class that is not the likeliest, but only where it is likelier."""
    codes, scores = trial.codes(), trial.scores()
    for code, (label, column) in enumerate(zip(trial.model.labels, scores.T, strict=True)):
        chosen = codes == code
        if 0 < np.count_nonzero(chosen) < trial.size:
            _require(
                column[chosen].mean() >= column[~chosen].mean() - _ROUNDING,
                f"{quoted(label)} scores lower where it is predicted than elsewhere. Are the "
                "columns in the order of the labels?",
            )


def _fitting_returns_a_new_model(trial: _Trial) -> None:
    if isinstance(trial.model, Fittable):
        before = _codes_or_none(trial)
        data = trial.copy()
        trial.fit(data)
        _require(trial.is_untouched(data), "fitted changed its input")
        _require(_codes_or_none(trial) == before, "fitted changed the model that it was called on")


def _codes_or_none(trial: _Trial) -> list[int] | None:
    try:
        return list(trial.codes())
    except ModelError:
        return None


_CHECKS: dict[str, Callable[[_Trial], None]] = {
    check.__name__.removeprefix("_"): check
    for check in (
        _codes_in_range,
        _deterministic,
        _independent_of_row_order,
        _independent_of_batching,
        _input_left_alone,
        _no_rows,
        _fitting_returns_a_new_model,
        _scores_are_probabilities,
        _scores_independent_of_other_rows,
        _scores_agree_with_codes,
    )
}


def check_model(model: Model, table: Table) -> tuple[str, ...]:
    """Check that a model keeps to the protocol, on some rows of a table.

    A model that can only predict once it is fitted is fitted first, on made-up labels.

    Args:
        model: Any `Model`. Its scores are checked too, if it has any.
        table: Two rows or more, as varied as possible. One batch of them is used, of up to 5,000.

    Returns:
        The names of the checks, all of which passed.

    Raises:
        ConformanceError: Naming each check that failed, and why.

    >>> import tallymark
    >>> check_model(tallymark.load_model("ratio"), tallymark.sample_paintings(100))[:2]
    ('codes_in_range', 'deterministic')
    """
    data = inputs_of(model, read_features(table, declared_features(model)))
    size = len(next(iter(data.values())))
    if size < 2:
        raise InputError("check_model needs a table of two rows or more, as varied as possible.")
    used = min(size, _MOST_ROWS, max(largest_batch(model), 64))
    rows = np.linspace(0, size - 1, used).astype(np.intp)
    trial = _Trial(model, {name: column[rows] for name, column in data.items()}, used)
    failures: dict[str, str] = {}
    names = tuple(name for name in _CHECKS if has_scores(model) or not name.startswith("scores_"))
    for name in names:
        check = _CHECKS[name]
        try:
            if check is _codes_in_range:
                trial = _fitted_if_needed(trial)
            check(trial)
        except TallymarkError as error:
            failures[name] = str(error)
            if check is _codes_in_range:  # the other checks would only say so again
                break
    if failures:
        raise ConformanceError(name_of(model), failures)
    return names


def _fitted_if_needed(trial: _Trial) -> _Trial:
    """The trial, with its model fitted if it cannot predict as it is."""
    try:
        trial.codes()
    except ModelError as error:
        if error.__cause__ is not None and isinstance(trial.model, Fittable):
            return trial._replace(model=trial.fit(trial.copy()))
    return trial
