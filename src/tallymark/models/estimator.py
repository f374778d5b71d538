"""scikit-learn classifiers and pipelines as tallymark models."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from typing import Any, ClassVar, Self, cast

import attrs
import numpy as np
from numpy.typing import NDArray

from tallymark._engine.arrays import Array, Floats
from tallymark.errors import ModelError, listed
from tallymark.inputs.containers import is_a
from tallymark.inputs.distinct import Distinct
from tallymark.inputs.labels import read_labels
from tallymark.inputs.tables import FeatureType, categories_of, missing_rows
from tallymark.inputs.values import Label, as_labels
from tallymark.models.protocol import Columns, Fittable, declared_features

_WEIGHT = "sample_weight"


def from_estimator(
    estimator: object,
    features: Iterable[str],
    labels: Iterable[object] | None = None,
    *,
    feature_types: Mapping[str, FeatureType] | None = None,
) -> Fittable:
    """A scikit-learn classifier or pipeline, fitted or not, as a model. Fitting uses a clone.

    It is fitted as scikit-learn would fit it, unless an objective is asked for. That, and any row
    weights, go to the classifier's `sample_weight`. One that takes none, such as nearest
    neighbours, is then fitted on rows repeated in proportion to their weights.

    Args:
        estimator: Anything with scikit-learn's `fit` and `predict`. It gets the features as a
            pandas data frame, so that a pipeline can pick columns by name, or as a 2-D array if
            pandas is not installed or there are vectors. A lone text feature is passed flat, as
            vectorisers want it, unless the estimator takes only a table.
        features: The columns that it reads.
        labels: Its classes. By default, the `classes_` of an estimator that is already fitted.
        feature_types: How some of the columns are read: `"number"`, `"text"`, `"bytes"` or
            `"vector"`.

    Returns:
        A model, which has scores if the estimator has `predict_proba`.

    >>> import tallymark
    >>> from sklearn.linear_model import LogisticRegression
    >>> model = from_estimator(LogisticRegression(), ["x"], labels=["low", "high"])
    >>> table = {"x": [1, 2, 8, 9], "label": ["low", "low", "high", "high"]}
    >>> tallymark.predict(tallymark.fit(model, table), {"x": [0, 10]}).tolist()
    ['low', 'high']
    """
    # A stack of classifiers has no `predict` until it is fitted.
    predicts = hasattr(estimator, "predict") or is_a(estimator, "sklearn.base", "ClassifierMixin")
    if not (hasattr(estimator, "fit") and predicts):
        raise ModelError(
            f"A {type(estimator).__name__} is no classifier: it needs fit and predict."
        )
    classes = getattr(estimator, "classes_", None) if labels is None else labels
    if classes is None:
        raise ModelError("The estimator is not fitted, so its classes are unknown. Pass labels=.")
    names = (features,) if isinstance(features, str) else tuple(features)
    if feature_types is None and len(names) == 1 and _reads_documents(estimator):
        feature_types = {names[0]: "text"}
    model = _model_class(estimator)(estimator, names, as_labels(classes), feature_types or {})
    declared_features(model)
    return model


@attrs.frozen
class EstimatorModel:
    """What `from_estimator` returns."""

    estimator: Any
    features: tuple[str, ...]
    labels: tuple[Label, ...]
    feature_types: Mapping[str, FeatureType] = attrs.field(factory=dict, hash=False)
    default_objective: ClassVar[None] = None

    def predict_codes(self, data: Columns) -> NDArray[np.intp]:
        if not len(data[self.features[0]]):
            return np.zeros(0, np.intp)
        return self._codes(self._call(self.estimator.predict, data))

    def _codes(self, labels: Any) -> NDArray[np.intp]:
        predicted = Distinct.of(read_labels(labels, "predict's result"))
        if unknown := [label for label in predicted.labels if label not in self.labels]:
            raise ModelError(
                f"The {type(self.estimator).__name__} predicted {listed(unknown)}, but the "
                f"model's labels are {listed(self.labels)}."
            )
        return predicted.codes(self.labels)

    def fitted(self, data: Columns, truth_codes: NDArray[np.intp], *, weights: Floats) -> Self:
        from sklearn import config_context, get_config
        from sklearn.base import clone
        from sklearn.utils.metadata_routing import get_routing_for_object

        estimator = clone(self.estimator)
        options = {}
        routing = get_config()["enable_metadata_routing"]
        if estimator is self.estimator:
            raise ModelError(
                f"A {type(estimator).__name__} learns nothing anew, so held-out rows may be ones "
                "that it has seen. Evaluate it as it is, or pass the estimator inside it."
            )
        if not np.allclose(weights, 1, rtol=1e-12, atol=0):
            # Where the user has routed no weights, they go where they would without routing.
            routing = routing and bool(get_routing_for_object(estimator).consumes("fit", [_WEIGHT]))
            parameter = _WEIGHT if routing else _weight_parameter(estimator)
            if parameter:
                options[parameter] = weights
            elif weights.min() < weights.max():
                _refuse_inner_folds(estimator)
                rows = _rows_repeated_by_weight(weights)
                data = {name: column[rows] for name, column in data.items()}
                truth_codes = truth_codes[rows]
        truth = np.array(self.labels)[truth_codes]
        named = find_spec("pandas") is not None
        with config_context(enable_metadata_routing=routing):
            self._call(lambda inputs: estimator.fit(inputs, truth, **options), data, named=named)
        # A search or a stack may have probabilities only now.
        kind = _model_class(estimator)
        return cast(Self, kind(estimator, self.features, self.labels, self.feature_types))

    def _call(self, method: Callable[[Any], Any], data: Columns, *, named: bool = False) -> Any:
        """Call a method of the estimator on the features, as a data frame if `named`.

        Nothing says for sure whether a pipeline takes a lone text feature flat or as a table, so
        both are tried, the likelier first.
        """
        named = named or hasattr(self.estimator, "feature_names_in_")
        first = data[self.features[0]]
        if len(self.features) > 1 or first.dtype.kind not in "OUT":
            return method(self._table(data, named=named))
        forms = [partial(_flat, first, self.features[0]), partial(self._table, data, named=named)]
        likelier, other = forms if _reads_documents(self.estimator) else reversed(forms)
        try:
            return method(likelier())
        except Exception:
            with suppress(Exception):
                return method(other())
            raise

    def _table(self, data: Columns, *, named: bool) -> object:
        columns = [_with_nan_for_missing(data[name]) for name in self.features]
        if named and all(column.ndim == 1 for column in columns):
            import pandas as pd

            frame = pd.DataFrame(dict(zip(self.features, columns, strict=True)))
            kinds = {name: categories_of(data[name]) for name in self.features}
            return frame.astype({name: kind for name, kind in kinds.items() if kind is not None})
        text = any(column.dtype.kind in "OUT" for column in columns)
        return np.column_stack([column.astype(object) for column in columns] if text else columns)


@attrs.frozen
class ProbabilisticEstimatorModel(EstimatorModel):
    """What `from_estimator` returns for an estimator that has `predict_proba`."""

    def predict_scores(self, data: Columns) -> Floats:
        """A class that the training rows lacked has no column in scikit-learn, and here has 0."""
        scores = np.zeros((len(data[self.features[0]]), len(self.labels)))
        if len(scores):
            probabilities = self._call(self.estimator.predict_proba, data)
            scores[:, self._codes(self.estimator.classes_)] = probabilities
        return scores


def _model_class(estimator: object) -> type[EstimatorModel]:
    return ProbabilisticEstimatorModel if hasattr(estimator, "predict_proba") else EstimatorModel


def _with_nan_for_missing(column: Array) -> Array:
    """A feature with NaN for a missing text, since scikit-learn knows no other missing value."""
    column = column.astype(column.dtype.str) if column.dtype.metadata else column
    return np.where(missing_rows(column), np.nan, column) if column.dtype == object else column


def _flat(column: Array, name: str) -> object:
    """A lone text feature. With pandas it is a series, for transformers that use its `.str`."""
    if find_spec("pandas") is None:
        return _with_nan_for_missing(column)
    import pandas as pd

    return pd.Series(_with_nan_for_missing(column), name=name)


def _reads_documents(estimator: Any) -> bool:
    """Whether the text reaches a vectoriser whole, and not as a column that is picked by name."""
    if hasattr(estimator, "transformers") or hasattr(estimator, "feature_names_in_"):
        return False
    parts = [getattr(estimator, "estimator", None)]
    for listing in ("steps", "transformer_list", "estimators"):
        parts += [part for _, part in getattr(estimator, listing, ())]
    return hasattr(estimator, "build_analyzer") or any(
        _reads_documents(part) for part in parts if part is not None
    )


def _weight_parameter(estimator: Any) -> str | None:
    """The name by which `fit` takes row weights, through any nesting of pipelines."""
    if hasattr(estimator, "steps"):
        step, last = estimator.steps[-1]
        name = _weight_parameter(last)
        return f"{step}__{name}" if name else None
    if hasattr(estimator, "param_grid") or hasattr(estimator, "param_distributions"):  # a search
        return _weight_parameter(estimator.estimator)
    if is_a(estimator, "sklearn.ensemble", "StackingClassifier", "VotingClassifier"):
        # These pass the weights on to all their parts.
        parts = [*dict(estimator.estimators).values(), getattr(estimator, "final_estimator", None)]
        takes = (part in (None, "drop") or _weight_parameter(part) == _WEIGHT for part in parts)
        return _WEIGHT if all(takes) else None
    return _WEIGHT if _WEIGHT in inspect.signature(estimator.fit).parameters else None


def _refuse_inner_folds(estimator: Any) -> None:
    if any(name.rpartition("__")[2] == "cv" for name in estimator.get_params()):
        raise ModelError(
            f"This {type(estimator).__name__} takes no weights, and repeating rows in their place "
            "would put copies on both sides of its own folds. Fit it with no objective and no "
            "weights. A search can have a scoring of its own."
        )


def _rows_repeated_by_weight(weights: Floats) -> Array:
    """Row numbers, each repeated in proportion to its weight, up to 10x the rows."""
    unit = max(weights[weights > 0].min(), weights.mean() / 10)
    times = np.diff((weights / unit).cumsum().round(), prepend=0).astype(np.intp)
    return np.repeat(np.arange(len(weights)), times)
