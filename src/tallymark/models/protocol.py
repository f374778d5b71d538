"""What a model is, and the checked calls through which tallymark uses one."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any, Protocol, Self, TypeAlias, TypeVar, cast, get_args, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array, Codes
from tallymark._engine.rows import value_range
from tallymark.errors import InputError, ModelError, TallymarkError, line_of, listed, quoted
from tallymark.inputs.containers import is_a, native, stacked
from tallymark.inputs.tables import Feature, FeatureType, column_names
from tallymark.inputs.values import Label, as_labels

Columns: TypeAlias = Mapping[str, NDArray[Any]]
"""A model's features: read-only arrays of numbers or vectors (NaN if missing), or of text or bytes
(None if missing)."""


@runtime_checkable
class Model(Protocol):
    """Anything that sorts rows into classes. It needs no base class and no import of ours."""

    @property
    def features(self) -> tuple[str, ...]:
        """The columns that it reads."""

    @property
    def labels(self) -> tuple[Label, ...]:
        """The classes that it can predict."""

    def predict_codes(self, data: Columns) -> NDArray[np.integer[Any]]:
        """Predict a class for each row.

        Args:
            data: A batch of rows: an array for each of the `features`.

        Returns:
            For each row, the position in `labels` of its class.
        """


@runtime_checkable
class Fittable(Model, Protocol):
    """A model that can learn from labelled rows."""

    def fitted(
        self, data: Columns, truth_codes: NDArray[np.intp], *, weights: NDArray[np.float64]
    ) -> Self:
        """Learn from some rows, and stay unchanged.

        Args:
            data: All the rows to fit on: an array for each of the `features`.
            truth_codes: For each row, the position in `labels` of its true class.
            weights: How much each row counts, which is how the objective arrives.

        Returns:
            A new model that gets as much of the rows' weight right as it can.
        """


@runtime_checkable
class Probabilistic(Model, Protocol):
    """A model that also says how likely each class is."""

    def predict_scores(self, data: Columns) -> NDArray[np.floating[Any]]:
        """Say how likely each class is for each row.

        Args:
            data: A batch of rows: an array for each of the `features`.

        Returns:
            Probabilities from 0 to 1, as rows by `labels`.
        """


M = TypeVar("M", bound=Model)


def name_of(model: object) -> str:
    """How errors name a model."""
    return f"The model {kind_of(model)}"


def kind_of(model: object) -> str:
    """The name of a model's class or, if it wraps an estimator, of the estimator's class."""
    wraps = type(model).__module__ == f"{__package__}.estimator"
    return type(cast(Any, model).estimator if wraps else model).__name__


def describe(model: object) -> tuple[tuple[str, ...], tuple[Label, ...]]:
    """A model's features and labels, checked."""
    if isinstance(model, type | str):
        remedy = "Call it first." if isinstance(model, type) else "Use tallymark.load_model."
        raise ModelError(f"Expected a model, not {quoted(model)}. {remedy}")
    with _blaming(model, "describe itself"):
        absent = [
            name for name in ("features", "labels", "predict_codes") if not hasattr(model, name)
        ]
        if absent:
            hint = (
                " Wrap an estimator with tallymark.from_estimator." if hasattr(model, "fit") else ""
            )
            raise ModelError(
                f"{name_of(model)} is not a tallymark Model: it lacks {listed(absent)}.{hint}"
            )
        features, labels = cast(Model, model).features, cast(Model, model).labels
        is_collection = features and not isinstance(features, str)
        if not (is_collection and all(isinstance(name, str) for name in features)):
            raise ModelError(f"{name_of(model)} must have a tuple of column names as its features.")
    try:
        return tuple(features), as_labels(labels)
    except InputError as error:
        raise ModelError(f"{name_of(model)} has unusable labels: {error}") from None


def declared_features(model: Model) -> list[Feature]:
    """What a model reads, with the types that it declares."""
    names, _ = describe(model)
    types = getattr(model, "feature_types", None) or {}
    choices = get_args(FeatureType)
    if not isinstance(types, Mapping) or any(
        name not in names or kind not in choices for name, kind in types.items()
    ):
        raise ModelError(
            f"{name_of(model)} must map some of {listed(names)} to one of {listed(choices)} in "
            f"its feature_types, which are {quoted(types)}."
        )
    return [Feature(name, types.get(name)) for name in names]


def features_of(models: Iterable[Model]) -> list[Feature]:
    """What some models read, each feature once."""
    by_key: dict[str, Feature] = {}
    for feature in chain.from_iterable(map(declared_features, models)):
        if feature.type or feature.key not in by_key:
            by_key[feature.key] = feature
    return list(by_key.values())


def inputs_of(model: Model, features: Mapping[str, Array]) -> dict[str, Array]:
    """One model's data, out of the arrays of `features_of`."""
    return {
        feature.name: features[feature.key if feature.key in features else feature.name]
        for feature in declared_features(model)
    }


def has_scores(model: Model) -> bool:
    """Whether a model gives probabilities."""
    return callable(getattr(model, "predict_scores", None))


def check_has_scores(model: Model) -> None:
    """Refuse a model that gives no probabilities."""
    if not has_scores(model):
        raise ModelError(f"{name_of(model)} gives no scores: it has no `predict_scores` method.")


def call_scores(model: Model, data: Columns) -> Array:
    """A model's probabilities: a row of them for each row, and a column for each label."""
    from tallymark.metrics.losses import ROUNDING  # slow to import, and codes do without it

    shape = len(next(iter(data.values()))), len(model.labels)
    with _blaming(model, "give scores"):
        output = cast(Probabilistic, model).predict_scores(dict(data))
        scores = _as_array(output)
    if scores.shape != shape or scores.dtype.kind not in "fiu":
        raise ModelError(
            f"{name_of(model)} returned {scores.dtype} scores of shape {scores.shape}. They must "
            f"be numbers of shape {shape}: rows by labels."
        )
    if scores.size:
        for score in (scores.min(), scores.max()):
            if not -ROUNDING <= float(score) <= 1 + ROUNDING:
                raise ModelError(
                    f"{name_of(model)} returned the score {score:g}. Scores must be probabilities, "
                    "from 0 to 1, so take the softmax of logits."
                )
    # Columns that are named after the labels go by name. A frame's default numbers are no names.
    columns = column_names(output)
    if columns and list(columns) != list(range(len(columns))):
        names = [str(column) for column in columns]
        labels = [str(label) for label in describe(model)[1]]
        if sorted(names) == sorted(labels):
            return scores[:, [names.index(label) for label in labels]]
    return scores


def _as_array(output: object) -> Array:
    """A model's output. NumPy alone would read the values that lie under a mask."""
    output = stacked(output)
    if is_a(output, "numpy.ma", "MaskedArray") and np.ma.is_masked(output):
        raise ValueError("its output has masked entries, and every row needs an answer")
    return np.asarray(output)


def call_predict(model: Model, data: Columns) -> Codes:
    """A model's codes: for each row, one position in its labels."""
    rows = len(next(iter(data.values())))
    with _blaming(model, "predict"):
        codes = _as_array(model.predict_codes(dict(data)))
    if codes.shape != (rows,):
        raise ModelError(
            f"{name_of(model)} returned codes of shape {codes.shape} for {rows:,} rows."
        )
    if not rows:
        return native(codes.astype(np.int64))
    if codes.dtype.kind not in "iu":
        raise ModelError(
            f"{name_of(model)} returned {codes.dtype} values. Codes must be integers: positions in "
            "its labels."
        )
    classes = len(model.labels)
    codes = native(codes.astype(np.int64) if codes.dtype == np.uint64 else codes)
    for code in value_range(codes):
        if not 0 <= code < classes:
            raise ModelError(
                f"{name_of(model)} returned the code {code}, but with {classes} labels its codes "
                f"must be from 0 to {classes - 1}."
            )
    return codes


def check_fittable(model: Model) -> None:
    """Refuse a model that cannot learn."""
    if not callable(getattr(model, "fitted", None)):
        raise ModelError(f"{name_of(model)} cannot be fitted: it has no `fitted` method.")


def call_fit(model: M, data: Columns, truth_codes: Array, weights: Array) -> M:
    """The fitted model, which must have the same features and labels."""
    check_fittable(model)
    with _blaming(model, "fit"):
        fitted = cast(Fittable, model).fitted(dict(data), truth_codes, weights=weights)
    if fitted is model or fitted is None:
        raise ModelError(
            f"{name_of(model)} must return a new model from `fitted`, and stay as it was."
        )
    if describe(fitted) != describe(model):
        raise ModelError(f"{name_of(model)} changed its features or labels when it was fitted.")
    return cast(M, fitted)


@contextmanager
def _blaming(model: object, action: str) -> Iterator[None]:
    """Turn an exception from a model's own code into a `ModelError` that names the model."""
    try:
        yield
    except TallymarkError:
        raise
    except Exception as error:
        raise ModelError(
            f"{name_of(model)} failed to {action}: {error!r}{line_of(error)}"
        ) from error
