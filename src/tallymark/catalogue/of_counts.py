"""Our metrics of a confusion matrix: each one's name, formula, range and direction."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import partial
from itertools import pairwise
from math import inf, sqrt
from typing import Any, TypeAlias, get_args

import attrs
import numpy as np

from tallymark._engine.arrays import Floats
from tallymark.catalogue.forms import (
    Average,
    Bounds,
    ClassValues,
    Correlation,
    Form,
    Summed,
    WeightedKappa,
)
from tallymark.catalogue.metric import AnyMatrix, KnownMetric
from tallymark.errors import InputError, Option, UnknownKeyError, listed, quoted
from tallymark.inputs.values import Label
from tallymark.metrics import formulas
from tallymark.metrics.formulas import Outcomes, Terms, share

AVERAGES: tuple[Average, ...] = get_args(Average)
HEADLINES = ("accuracy", "balanced_accuracy", "macro_f1", "mcc", "kappa")
"""The metrics of counts that a report shows by default."""

Quotient: TypeAlias = Callable[[Outcomes], formulas.Fraction]
Ends: TypeAlias = tuple[float, float]


def _proportion_ends(fraction: Quotient, outcomes: Outcomes, bounds: Bounds) -> Ends:
    return bounds(*(float(term.sum()) for term in fraction(outcomes)))


def _f1_ends(outcomes: Outcomes, bounds: Bounds) -> Ends:
    """F1 is 2J / (1 + J) for the Jaccard index J, which is a proportion."""
    low, high = _proportion_ends(formulas.jaccard, outcomes, bounds)
    return 2 * low / (1 + low), 2 * high / (1 + high)


def _ratio_ends(
    numerator: Quotient, denominator: Quotient, outcomes: Outcomes, bounds: Bounds
) -> Ends:
    """The ends for a ratio of independent proportions, recovered from each one's own (MOVER)."""
    (p, p_low, p_high), (q, q_low, q_high) = (
        (float(share(*fraction(outcomes))[0]), *_proportion_ends(fraction, outcomes, bounds))
        for fraction in (numerator, denominator)
    )

    def least(top: float, top_low: float, bottom: float, bottom_high: float) -> float:
        shrunk = top_low * (2 * top - top_low)
        grown = bottom_high * (2 * bottom - bottom_high)
        root = sqrt(max((top * bottom) ** 2 - shrunk * grown, 0))
        return shrunk / (top * bottom + root) if top else 0.0

    return least(p, p_low, q, q_high), 1 / least(q, q_low, p, p_high)


@attrs.frozen
class Rate:
    """A fraction for each class."""

    name: str
    formula: str
    fraction: Quotient
    higher_is_better: bool = True
    through: Callable[[Outcomes, Bounds], Ends] | None = attrs.Factory(
        lambda self: partial(_proportion_ends, self.fraction), takes_self=True
    )
    """Gives one class's interval from those of proportions. By default the rate is a proportion."""
    of_true_rows: bool = False
    """Whether the denominator is the support, so that pooling the classes gives the accuracy."""
    low: float = 0
    high: float = 1
    reads_truth: bool = True

    @property
    def worst(self) -> float:
        return self.low if self.higher_is_better else self.high

    def form(self, code: int) -> Summed:
        """The form of one class's rate."""
        # A rate with another range has a product as its denominator, which is no number of rows.
        out_of = self.fraction if (self.low, self.high) == (0, 1) else None
        return Summed(self.fraction, through=self.through, out_of=out_of, code=code)

    def of_class(self, text: str) -> KnownMetric:
        return self._metric(
            f"{self.name}[{text}]",
            lambda matrix: self.form(code_of_text(text, matrix._codes)),
            text,
        )

    def averaged(self, average: Average) -> KnownMetric:
        def terms(outcomes: Outcomes) -> Terms:
            fraction = self.fraction(outcomes)
            by_class = ClassValues(
                share(*fraction),
                formulas.support(outcomes),
                formulas.occurs(outcomes),
                self.worst,
                fraction,
            )
            return by_class.terms(average)

        # A class may occur and yet lack this rate's denominator, unless that is also its weight.
        # Two classes show whether it can: one has only a false positive, one a false negative.
        _, denominators = self.fraction(Outcomes(*np.array([[0, 0], [1, 0], [0, 1], [1, 1]])))
        is_smooth = average == "micro" or (average == "weighted" and self.of_true_rows)
        form = Summed(
            terms,
            averaged=True,
            jumping=None if is_smooth or denominators.all() else self.fraction,
            through=None if average == "macro" else partial(self._through_accuracy, average),
            weighs_classes_equally=average == "macro",
        )
        return self._metric(f"{average}_{self.name}", lambda _: form)

    def _through_accuracy(
        self, average: Average, outcomes: Outcomes, bounds: Bounds
    ) -> Ends | None:
        """The ends of an average that depends on the accuracy alone."""
        tp, fp, fn, _ = (float(outcome.sum()) for outcome in outcomes)
        classes = np.count_nonzero(formulas.occurs(outcomes))
        if not (self.of_true_rows or (average == "micro" and fp == fn and classes > 1)):
            return None
        accuracy = np.array(bounds(tp, tp + fn))
        errors = 1 - accuracy
        ends = share(*self.fraction(Outcomes(accuracy, errors, errors, classes - 2 + accuracy)))
        return float(ends.min()), float(ends.max())

    def _metric(
        self, name: str, bind: Callable[[Any], Form], text: str | None = None
    ) -> KnownMetric:
        return KnownMetric(
            name,
            bind,
            self.formula,
            text,
            self.reads_truth,
            higher_is_better=self.higher_is_better,
            low=self.low,
            high=self.high,
        )


def fbeta_rate(beta: float) -> Rate:
    """F-beta, which values recall `beta` times as much as precision."""
    if not 0 < beta < 1e100:
        raise InputError(f"beta must be a positive number, not {beta}.")

    def fraction(outcomes: Outcomes) -> formulas.Fraction:
        exact: Any = Fraction(str(beta)) if outcomes.tp.dtype == object else beta
        return formulas.fbeta(outcomes, exact)

    square = float(beta**2)
    formula = f"{1 + square:g} TP / ({1 + square:g} TP + {square:g} FN + FP)"
    return Rate(f"f{float(beta):g}", formula, fraction, through=_f1_ends if beta == 1 else None)


def _likelihood_ratio(
    name: str, formula: str, numerator: Quotient, denominator: Quotient, higher_is_better: bool
) -> Rate:
    def fraction(outcomes: Outcomes) -> formulas.Fraction:
        of_positives, positives = numerator(outcomes)
        of_negatives, negatives = denominator(outcomes)
        return of_positives * negatives, of_negatives * positives

    return Rate(
        name,
        formula,
        fraction,
        higher_is_better,
        partial(_ratio_ends, numerator, denominator),
        high=inf,
    )


def _informedness(outcomes: Outcomes) -> formulas.Fraction:
    tp, fp, fn, tn = outcomes
    return tp * tn - fp * fn, (tp + fn) * (fp + tn)


def _selection_rate(outcomes: Outcomes) -> formulas.Fraction:
    tp, fp, fn, tn = outcomes
    return tp + fp, tp + fp + fn + tn


def _above_chance(recalls: Floats, classes: Floats) -> Floats:
    return share(recalls - 1, np.maximum(classes - 1, 0))


def _log_recalls(outcomes: Outcomes) -> Terms:
    """For each class: the log of its recall, whether that recall is 0, and whether it has one."""
    has_hits = outcomes.tp > 0
    has_rows = np.sign(formulas.support(outcomes))
    logs = np.log(np.where(has_hits, share(*formulas.recall(outcomes)), 1))
    return logs, has_rows * ~has_hits, has_rows


def _geometric_mean(logs: Floats, never_found: Floats, classes: Floats) -> Floats:
    mean: Floats = np.exp(share(logs, classes)) * (never_found == 0)
    return mean


RATES = {
    rate.name: rate
    for rate in (
        Rate("precision", "TP / (TP + FP)", formulas.precision),
        Rate("recall", "TP / (TP + FN)", formulas.recall, of_true_rows=True),
        Rate("f1", "2 TP / (2 TP + FN + FP)", formulas.fbeta, through=_f1_ends),
        Rate("specificity", "TN / (TN + FP)", formulas.specificity),
        Rate("negative_predictive_value", "TN / (TN + FN)", formulas.negative_predictive_value),
        Rate(
            "false_positive_rate",
            "FP / (FP + TN)",
            formulas.false_positive_rate,
            higher_is_better=False,
        ),
        Rate(
            "false_negative_rate",
            "FN / (FN + TP)",
            formulas.false_negative_rate,
            higher_is_better=False,
            of_true_rows=True,
        ),
        Rate("jaccard", "TP / (TP + FP + FN)", formulas.jaccard),
    )
}
"""The rates that have averages over classes."""

UNAVERAGED = {
    rate.name: rate
    for rate in (
        Rate("selection_rate", "(TP + FP) / all rows", _selection_rate, reads_truth=False),
        Rate("youden_j", "recall + specificity - 1", _informedness, through=None, low=-1),
        _likelihood_ratio(
            "positive_likelihood_ratio",
            "recall / false positive rate",
            formulas.recall,
            formulas.false_positive_rate,
            higher_is_better=True,
        ),
        _likelihood_ratio(
            "negative_likelihood_ratio",
            "false negative rate / specificity",
            formulas.false_negative_rate,
            formulas.specificity,
            higher_is_better=False,
        ),
    )
}
"""The rates that are only of one class."""


def _overall(name: str, formula: str, form: Form, low: float = 0) -> KnownMetric:
    return KnownMetric(name, lambda _: form, formula, low=low, high=1)


def _weighted_kappa(name: str, formula: str, power: int) -> KnownMetric:
    def bind(matrix: AnyMatrix) -> Form:
        labels = [] if matrix.declared_order else list(matrix.labels)
        if len(labels) > 2 and (isinstance(labels[0], str) or labels != sorted(labels)):
            raise InputError(
                f"{name} depends on the order of the classes, and nobody declared one for "
                f"{listed(labels)}. Pass them in order as ",
                Option("labels"),
                ".",
            )
        if len(labels) > 2 and len({high - low for low, high in pairwise(labels)}) > 1:
            raise InputError(
                f"{name} counts the steps between classes, and {listed(labels)} are not evenly "
                "spaced. List every step of the scale, with any that has no rows, in ",
                Option("labels"),
                ".",
            )
        return WeightedKappa(power)

    return KnownMetric(name, bind, formula, low=-1, high=1)


_KAPPA = "1 - (disagreement / disagreement by chance)"
OVERALL = (
    _overall(
        "accuracy",
        "right rows / all rows",
        Summed(formulas.recall, through=RATES["recall"].through, counts_right_rows=True),
    ),
    _overall(
        "balanced_accuracy",
        "mean recall of classes with true rows",
        Summed(formulas.balanced_accuracy, weighs_classes_equally=True),
    ),
    _overall(
        "geometric_mean",
        "geometric mean of those recalls",
        Summed(_log_recalls, _geometric_mean, rational=False, weighs_classes_equally=True),
    ),
    _overall(
        "youden_j",
        "(sum of those K recalls - 1) / (K - 1)",
        Summed(formulas.balanced_accuracy, _above_chance, weighs_classes_equally=True),
        low=-1,
    ),
    _overall(
        "mcc",
        "correlation of truth and prediction",
        Correlation(formulas.mcc, formulas.correlation),
        low=-1,
    ),
    _overall("kappa", _KAPPA, Summed(formulas.kappa), low=-1),
    _weighted_kappa("linear_kappa", f"{_KAPPA}, by distance", 1),
    _weighted_kappa("quadratic_kappa", f"{_KAPPA}, by distance squared", 2),
)
METRICS = {
    metric.name: metric
    for metric in (
        *OVERALL,
        *(rate.averaged(average) for rate in RATES.values() for average in AVERAGES),
    )
}
"""The metrics of counts whose names have no brackets, but for the F-betas."""


def find_rate(name: str) -> Rate | None:
    """The per-class rate of this name, if there is one."""
    if name not in RATES and re.fullmatch(r"f\d+(\.\d+)?", name):
        return attrs.evolve(fbeta_rate(float(name[1:])), name=name)
    return RATES.get(name) or UNAVERAGED.get(name)


def excluding_classes(metric: KnownMetric, texts: Iterable[str]) -> KnownMetric:
    """A macro, micro or weighted average without some classes. Other metrics stay as they are."""

    def bind(matrix: AnyMatrix) -> Form:
        form = metric.bind(matrix)
        kept = np.ones(len(matrix.labels), bool)
        kept[codes_of_texts(texts, matrix._codes)] = False
        assert isinstance(form, Summed)
        return attrs.evolve(form, kept=np.flatnonzero(kept), through=None)

    return attrs.evolve(metric, bind=bind) if metric.name.partition("_")[0] in AVERAGES else metric


def support_of(text: str) -> KnownMetric:
    """The true rows of one class."""

    def terms(outcomes: Outcomes) -> formulas.Fraction:
        return formulas.support(outcomes), sum(outcomes[1:], outcomes.tp)

    def through(outcomes: Outcomes, bounds: Bounds) -> Ends:
        low, high = _proportion_ends(terms, outcomes, bounds)
        rows = float(terms(outcomes)[1][0])
        return low * rows, high * rows

    def bind(matrix: AnyMatrix) -> Form:
        code = code_of_text(text, matrix._codes)
        return Summed(terms, lambda rows, _: rows, through=through, code=code, is_total=True)

    return KnownMetric(f"support[{text}]", bind, "TP + FN", text, low=0)


def codes_of_texts(texts: Iterable[str], codes: Mapping[Label, int]) -> list[int]:
    """The codes of those of the labels that are there. A part of the rows may lack some."""
    present = []
    for text in texts:
        with suppress(UnknownKeyError):
            present.append(code_of_text(text, codes))
    return present


def code_of_text(text: str, codes: Mapping[Label, int]) -> int:
    """The code of the label that is spelled so."""
    number = int(text) if re.fullmatch(r"\s*[-+]?\d{1,100}\s*", text) else None
    boolean = {"true": True, "false": False}.get(text.lower())
    for label in (text, text.strip(), number, boolean):
        if label is not None and label in codes:
            return codes[label]
    raise UnknownKeyError(f"There is no class {quoted(text)}. The labels are {listed(codes)}.")
