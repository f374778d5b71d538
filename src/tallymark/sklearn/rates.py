"""Precision, recall and their kin, averaged as scikit-learn does, and the report of them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeAlias, cast, overload

import numpy as np

from tallymark._engine.arrays import Array, Counts, Floats
from tallymark.errors import InputError, check_choice, check_integer, listed, quoted
from tallymark.inputs.containers import Column
from tallymark.metrics import formulas
from tallymark.metrics.formulas import Fraction, Outcomes
from tallymark.sklearn.arguments import check_flags, warn
from tallymark.sklearn.counting import Counted, Indicators, count, outcomes_of

Average: TypeAlias = Literal["binary", "micro", "macro", "weighted", "samples"]
ZeroDivision: TypeAlias = Literal["warn"] | float
Formula: TypeAlias = Callable[[Outcomes], Fraction]
_AVERAGES = ("binary", "micro", "macro", "weighted", "samples", None)
WARNINGS = ("precision", "recall", "f-score")
_COLUMNS = ("precision", "recall", "f1-score", "support")
_Row = tuple[str, Sequence[float]]

if TYPE_CHECKING:

    class ClassificationReport(dict[str, Any]):
        """A plain dict, in which every key but one has a row of figures."""

        @overload
        def __getitem__(self, key: Literal["accuracy"], /) -> float: ...  # type: ignore[overload-overlap]
        @overload
        def __getitem__(self, key: str, /) -> dict[str, float]: ...
        def __getitem__(self, key: str, /) -> object: ...

else:
    ClassificationReport = dict


class Averaging(NamedTuple):
    """The outcomes that a rate is taken over, and how its values become one."""

    outcomes: Outcomes
    average: Average | None
    weights: Array | None

    @classmethod
    def of(
        cls,
        counted: Counted,
        labels: Iterable[object] | None,
        pos_label: object,
        average: Average | None,
    ) -> "Averaging":
        check_choice("average", average, _AVERAGES)
        if average == "binary":
            return cls(_positive_outcomes(counted, pos_label), average, None)
        if pos_label not in (None, 1):
            warn(
                f"pos_label is ignored with average={average!r}. Pass labels=[{pos_label!r}].",
                undefined=False,
            )
        if average == "samples":
            if not isinstance(counted, Indicators):
                raise InputError("average='samples' needs multilabel targets.")
            return cls(counted.only(labels).by_sample(), average, counted.weights)
        outcomes = outcomes_of(counted, labels)
        return cls(outcomes, average, formulas.support(outcomes) if average == "weighted" else None)

    def rate(
        self, name: str, formula: Formula, zero_division: ZeroDivision, *, warns: bool = True
    ) -> float | Floats:
        """A rate, with `zero_division` in the place of 0 / 0."""
        if zero_division not in ("warn", 0, 1) and zero_division == zero_division:  # NaN is allowed
            raise InputError(
                f"zero_division must be 'warn', 0, 1 or NaN, not {quoted(zero_division)}."
            )
        numerator, denominator = formula(self.outcomes)
        if self.average == "binary" and denominator:
            return float(numerator / denominator)
        if self.average in ("binary", "micro"):
            numerator, denominator = np.atleast_1d(np.sum(numerator), np.sum(denominator))
        weights = self.weights
        if np.count_nonzero(denominator) == len(denominator):
            values = numerator / denominator
        else:
            if zero_division == "warn" and warns:
                warn(f"{name} is 0 / 0 somewhere, and 0 stands in. Choose with zero_division=.")
            values = formulas.share(numerator, denominator)
            values[denominator == 0] = 0 if zero_division == "warn" else zero_division
            if self.average is not None:  # a NaN that stands in is left out of the average
                defined = ~np.isnan(values)
                values = values[defined]
                if weights is not None:
                    weights = weights[defined]
        if self.average is None:
            return values
        if weights is not None and weights.any():
            return float((values * weights).sum() / weights.sum(dtype=np.float64))
        if len(values) == 1:
            return float(values[0])
        return float(values.sum() / (len(values) or np.nan))

    def precision_recall_fbeta(
        self, beta: float, zero_division: ZeroDivision, warn_for: Collection[str] = WARNINGS
    ) -> list[float | Floats]:
        """Precision, recall and F-beta."""
        chosen = formulas.precision, formulas.recall, _fbeta_formula(beta)
        if beta in (0, np.inf):  # it is then precision or recall, which has its own warning
            warn_for = set(warn_for) - {"f-score"}
        return [
            self.rate(name, formula, zero_division, warns=name in warn_for)
            for name, formula in zip(WARNINGS, chosen, strict=True)
        ]


def _positive_outcomes(counted: Counted, pos_label: object) -> Outcomes:
    """The positive class's outcomes, as plain numbers: NumPy would cost more than the sums."""
    labels = counted.labels
    if isinstance(counted, Indicators) or len(labels) > 2:
        raise InputError(
            "average='binary' needs one label for each row and at most two classes. Choose "
            "average='micro', 'macro', 'weighted' or None."
        )
    if len(labels) == 2 and pos_label not in labels:
        raise InputError(f"pos_label={pos_label!r} is not among the labels, {listed(labels)}.")
    # An absent label gets the last outcomes, those of the missing prediction, which never occurs.
    code = labels.index(pos_label) if pos_label in labels else -1
    return Outcomes._make([outcome.item(code) for outcome in counted.outcomes])


def _fbeta_formula(beta: float) -> Formula:
    if not (isinstance(beta, Real) and beta >= 0):
        raise InputError(f"beta must be a number from 0 up, not {quoted(beta)}.")
    return formulas.recall if beta == np.inf else partial(formulas.fbeta, beta=beta)


def support_of(outcomes: Outcomes, counted: Counted, sample_weight: Column | None) -> Counts:
    """Each label's true rows, in the dtype that scikit-learn gives."""
    support = formulas.support(outcomes)
    as_integers = sample_weight is None and (
        isinstance(counted, Indicators) or counted.outcomes.tp.any()
    )
    return support.astype(np.int64) if as_integers else support


@overload
def precision_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float: ...
@overload
def precision_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> Floats: ...
def precision_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Floats:
    """The share of a label's predictions that were right: TP / (TP + FP).

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        A number from 0 to 1 or, with `average=None`, an array with one for each label.

    >>> precision_score([0, 1, 1, 1], [0, 1, 0, 0])
    1.0
    """
    averaging = Averaging.of(count(y_true, y_pred, sample_weight), labels, pos_label, average)
    return averaging.rate("precision", formulas.precision, zero_division)


@overload
def recall_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float: ...
@overload
def recall_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> Floats: ...
def recall_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Floats:
    """The share of a label's true rows that were found: TP / (TP + FN).

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        A number from 0 to 1 or, with `average=None`, an array with one for each label.

    >>> recall_score([0, 1, 1, 1], [0, 1, 0, 0], average=None)
    array([1.        , 0.33333333])
    """
    averaging = Averaging.of(count(y_true, y_pred, sample_weight), labels, pos_label, average)
    return averaging.rate("recall", formulas.recall, zero_division)


@overload
def f1_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float: ...
@overload
def f1_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> Floats: ...
def f1_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Floats:
    """The harmonic mean of precision and recall: 2 TP / (2 TP + FN + FP).

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        A number from 0 to 1 or, with `average=None`, an array with one for each label.

    >>> f1_score([0, 1, 1, 1], [0, 1, 0, 0])
    0.5
    """
    averaging = Averaging.of(count(y_true, y_pred, sample_weight), labels, pos_label, average)
    return averaging.rate("f1", formulas.fbeta, zero_division)


@overload
def jaccard_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float: ...
@overload
def jaccard_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> Floats: ...
def jaccard_score(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Floats:
    """Intersection over union: TP / (TP + FP + FN).

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, or `"warn"` for 0 with a warning.

    Returns:
        A number from 0 to 1 or, with `average=None`, an array with one for each label.

    >>> jaccard_score([0, 1, 1, 1], [0, 1, 0, 0], average=None)
    array([0.33333333, 0.33333333])
    """
    check_choice("zero_division", zero_division, ("warn", 0, 1))
    averaging = Averaging.of(count(y_true, y_pred, sample_weight), labels, pos_label, average)
    return averaging.rate("jaccard", formulas.jaccard, zero_division)


@overload
def fbeta_score(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float: ...
@overload
def fbeta_score(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> Floats: ...
def fbeta_score(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = "binary",
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> float | Floats:
    """F1 with recall valued `beta` times as much as precision.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        beta: How many times as much recall matters as precision.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        A number from 0 to 1 or, with `average=None`, an array with one for each label.

    >>> fbeta_score([0, 1, 1, 1], [0, 1, 0, 0], beta=0)
    1.0
    """
    averaging = Averaging.of(count(y_true, y_pred, sample_weight), labels, pos_label, average)
    return averaging.rate("f-score", _fbeta_formula(beta), zero_division, warns=0 < beta < np.inf)


@overload
def precision_recall_fscore_support(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float = 1.0,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: None = None,
    warn_for: Collection[str] = WARNINGS,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[Floats, Floats, Floats, Counts]: ...
@overload
def precision_recall_fscore_support(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float = 1.0,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average,
    warn_for: Collection[str] = WARNINGS,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[float, float, float, None]: ...
def precision_recall_fscore_support(
    y_true: Column,
    y_pred: Column,
    *,
    beta: float = 1.0,
    labels: Iterable[object] | None = None,
    pos_label: object = 1,
    average: Average | None = None,
    warn_for: Collection[str] = WARNINGS,
    sample_weight: Column | None = None,
    zero_division: ZeroDivision = "warn",
) -> tuple[float | Floats, float | Floats, float | Floats, Counts | None]:
    """Precision, recall, F-beta and, without an average, each label's true rows.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        beta: How many times as much recall matters as precision.
        labels: The labels to include, in order. By default, all that occur, sorted.
        pos_label: The positive class.
        average: `"binary"` for `pos_label` alone, `"micro"` to pool the labels' counts, `"macro"`
            for their mean, `"weighted"` for the mean by true rows, `"samples"` for the mean over
            multilabel rows, or None for each label's value.
        warn_for: The rates that may warn of 0 / 0.
        sample_weight: How much each row counts.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        Four arrays with an entry for each label or, with an average, three numbers and None.

    >>> precision_recall_fscore_support([0, 1, 1, 1], [0, 1, 0, 0], average="micro")
    (0.5, 0.5, 0.5, None)
    """
    counted = count(y_true, y_pred, sample_weight)
    averaging = Averaging.of(counted, labels, pos_label, average)
    precision, recall, fscore = averaging.precision_recall_fbeta(beta, zero_division, warn_for)
    support = None if average else support_of(averaging.outcomes, counted, sample_weight)
    return precision, recall, fscore, support


@overload
def classification_report(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    target_names: Iterable[str] | None = None,
    sample_weight: Column | None = None,
    digits: int = 2,
    output_dict: Literal[False] = False,
    zero_division: ZeroDivision = "warn",
) -> str: ...
@overload
def classification_report(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    target_names: Iterable[str] | None = None,
    sample_weight: Column | None = None,
    digits: int = 2,
    output_dict: Literal[True],
    zero_division: ZeroDivision = "warn",
) -> ClassificationReport: ...
@overload
def classification_report(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    target_names: Iterable[str] | None = None,
    sample_weight: Column | None = None,
    digits: int = 2,
    output_dict: bool,
    zero_division: ZeroDivision = "warn",
) -> str | ClassificationReport: ...
def classification_report(
    y_true: Column,
    y_pred: Column,
    *,
    labels: Iterable[object] | None = None,
    target_names: Iterable[str] | None = None,
    sample_weight: Column | None = None,
    digits: int = 2,
    output_dict: bool = False,
    zero_division: ZeroDivision = "warn",
) -> str | ClassificationReport:
    """Precision, recall, F1 and support for each label, and their averages, as text or a dict.

    Args:
        y_true: The true labels, or multilabel indicators.
        y_pred: The predictions, in the same form.
        labels: The labels to include, in order. By default, all that occur, sorted.
        target_names: What to call each label.
        sample_weight: How much each row counts.
        digits: The decimals of the text.
        output_dict: Whether to give a dict, and not text.
        zero_division: What stands in for 0 / 0: 0, 1, NaN, or `"warn"` for 0 with a warning.

    Returns:
        A table as text, or a dict with a row of figures for each label and average. Its
        `"accuracy"` is one number.

    >>> classification_report([0, 1, 1, 1], [0, 1, 0, 0], output_dict=True)["accuracy"]
    0.5
    """
    check_flags(output_dict=output_dict)
    check_integer("digits", digits, 0)
    counted = count(y_true, y_pred, sample_weight)
    chosen = None if labels is None else list(labels)
    by_label = Averaging.of(counted, chosen, pos_label=None, average=None)
    support = support_of(by_label.outcomes, counted, sample_weight)
    rates = cast(list[Floats], by_label.precision_recall_fbeta(1.0, zero_division))
    names = _row_names(counted, chosen, target_names, (y_true, y_pred))
    figures = zip(*(column.tolist() for column in (*rates, support)), strict=True)
    rows: list[_Row] = list(zip(names, figures, strict=False))

    multilabel = isinstance(counted, Indicators)
    # Over all the labels of single-label rows, every micro average equals the accuracy.
    has_accuracy = not multilabel and (chosen is None or set(chosen) >= set(counted.labels))
    averages: list[Average] = ["micro", "macro", "weighted"]
    if multilabel:
        averages.append("samples")
    summary: list[_Row] = []
    for average in averages:
        means = Averaging.of(counted, chosen, None, average).precision_recall_fbeta(
            1.0, zero_division
        )
        name = "accuracy" if average == "micro" and has_accuracy else f"{average} avg"
        summary.append((name, [*cast(list[float], means), support.sum().item()]))
    if not output_dict:
        return _as_text(rows, summary, digits)
    report: dict[str, object] = {
        name: dict(zip(_COLUMNS, map(float, row), strict=True)) for name, row in rows + summary
    }
    if has_accuracy:
        _, micro_averages = summary[0]
        report["accuracy"] = micro_averages[0]
    return ClassificationReport(report)


def _row_names(
    counted: Counted,
    labels: list[object] | None,
    names: Iterable[str] | None,
    targets: Iterable[Any],
) -> list[str]:
    """The name of each label's row in the report, as scikit-learn spells it."""
    size = len(counted.labels if labels is None else labels)
    if names is not None:
        given = list(names)
        if len(given) != size:
            mismatch = f"There are {size} labels but {len(given)} target_names."
            if labels is None:
                raise InputError(f"{mismatch} Pass labels= as well.")
            warn(mismatch, undefined=False)
        return given
    if labels is not None:
        return [str(label) for label in np.asarray(labels)]
    floats = not isinstance(counted, Indicators) and any(map(_holds_floats, targets))
    return [f"{label:d}.0" if floats else str(label) for label in counted.labels]


def _holds_floats(target: Any) -> bool:
    """Whether scikit-learn would name the labels as floats, as for pandas' nullable types."""
    nullable = str(getattr(target, "dtype", "")).startswith(("Int", "UInt", "boolean"))
    if nullable and hasattr(target, "isna"):
        return True
    head = target.iloc[:1] if hasattr(target, "iloc") else target[:1]
    return np.asarray(head).dtype.kind == "f"


def _as_text(rows: list[_Row], summary: list[_Row], digits: int) -> str:
    """Lay out the report as scikit-learn does, in which the row of accuracy has one figure."""
    width = max(digits, *(len(name) for name, _ in rows + summary))

    def line(name: str, cells: Iterable[object]) -> str:
        return f"{name:>{width}} " + "".join(f" {cell:>9}" for cell in cells) + "\n"

    def block(block_rows: list[_Row], one_figure: str | None) -> Iterator[str]:
        for name, (*rates, support) in block_rows:
            shown = [f"{rate:.{digits}f}" for rate in rates]
            if name == one_figure:
                shown[:2] = "", ""
            yield line(name, [*shown, support])

    blocks = [line("", _COLUMNS)], block(rows, None), block(summary, "accuracy")
    return "\n".join(map("".join, blocks))
