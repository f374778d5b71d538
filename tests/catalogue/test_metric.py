from functools import partial

import numpy as np
import pytest
import sklearn.metrics as sk
from pytest import approx  # noqa: PT013

from tallymark import (
    InputError,
    compare,
    confusion,
    confusion_by,
    curves,
    curves_by_class,
    interval,
)
from tallymark.catalogue import Metric, MetricError, ScoreMetric, find_metric
from tallymark.counts.exact import exact_value

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(2, size=120)
SCORES = RANDOM.normal(size=120) + TRUTH
OLD, NEW = (SCORES > 1.2) * 1, (SCORES > 0.4) * 1
TWIN = Metric("twin", lambda matrix: matrix.mcc, low=-1, high=1)


def ends(found):
    return found.estimate, found.low, found.high


def test_a_users_twin_of_a_metric_gets_all_its_results():
    matrix, groups = confusion(TRUTH, OLD), confusion_by(np.arange(120) % 3, TRUTH, OLD)
    for found in (partial(interval, matrix), lambda m: compare(TRUTH, OLD, NEW, m).difference):
        expected = ends(found("mcc"))
        assert ends(found(TWIN)) == approx(expected, abs=0.1 * np.ptp(expected))
    assert groups.gap(TWIN).value == approx(groups.gap("mcc").value)
    found = curves(TRUTH, SCORES)
    assert found.best_threshold(TWIN) == found.best_threshold("mcc")
    assert exact_value(matrix, TWIN) is None


@pytest.mark.parametrize("positive", ["ham", "spam"])
def test_at_each_threshold_a_users_metric_sees_the_real_labels(positive):
    found = curves(np.where(TRUTH, "spam", "ham"), SCORES, positive)
    missed = Metric("missed", lambda matrix: matrix.counts[matrix.labels.index("spam"), 0])
    assert found.metric(missed).tolist() == [missed(found.at(t)) for t in found.thresholds]


def test_a_total_gets_the_interval_of_its_mean_times_the_rows():
    matrix = confusion(TRUTH, OLD)
    total, mean = (
        Metric("a", lambda m: m.counts[1, 0]),
        Metric("b", lambda m: m.counts[1, 0] / m.total),
    )
    expected = np.multiply(ends(compare(TRUTH, OLD, NEW, mean).difference), matrix.total)
    assert ends(compare(TRUTH, OLD, NEW, total).difference) == approx(expected, abs=0.5)


def test_on_many_cells_a_users_metric_is_called_a_bounded_number_of_times():
    truth, predicted = np.random.default_rng(1).integers(40, size=(2, 3000))
    matrix, calls = confusion(truth, np.where(predicted % 2, truth, predicted)), []
    found = interval(matrix, Metric("twin", lambda m: calls.append(1) or m.kappa))
    expected = interval(matrix, "kappa")
    assert ends(found) == approx(ends(expected), abs=0.1 * (expected.high - expected.low))
    assert len(calls) < 600 < len(matrix.cells.counts)


def test_a_score_metric_is_averaged_over_classes_with_rows_unless_it_has_its_own_form():
    truth, scores = np.arange(30) % 3, np.random.default_rng(2).random((30, 4))
    found = curves_by_class(truth, scores, range(4))
    expected = np.mean([sk.roc_auc_score(truth == code, scores[:, code]) for code in range(3)])
    assert ScoreMetric("twin", lambda c: c.roc_auc)(found) == approx(expected)
    assert ScoreMetric("own", lambda c: 0, by_class=len)(found) == 4


@pytest.mark.parametrize("value", [None, "0.5", True, [0.5], np.ones(2), 1j, 2.0])
def test_what_is_no_number_in_range_is_refused(value):
    with pytest.raises(MetricError, match="'odd' returned"):
        Metric("odd", lambda _: value, high=1)(confusion([0], [0]))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: Metric(len, "cost"), "name is text"),
        (lambda: Metric("cost", 3), "needs a function"),
        (lambda: Metric("cost", len, low=1, high=0), "low below high"),
        (lambda: Metric("cost", len, higher_is_better="no"), "True or False"),
        (lambda: TWIN(curves(TRUTH, SCORES)), "of a confusion matrix"),
        (lambda: find_metric("roc_auc")(confusion(TRUTH, OLD)), "of curves"),
        (lambda: confusion(TRUTH, OLD).metric("roc_auc"), "a metric of scores"),
        (lambda: interval(curves(TRUTH, SCORES), TWIN), "of predicted labels"),
        (lambda: find_metric("top_k_accuracy[2]")(curves(TRUTH, SCORES)), "for each class"),
        (lambda: find_metric("roc_auc[0]")(curves(TRUTH, SCORES)), "needs scores for it"),
    ],
)
def test_misuse_of_a_metric_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()
