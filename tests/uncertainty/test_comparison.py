import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats
from scipy.special import softmax

from tallymark import (
    InputError,
    compare,
    compare_auc,
    curves,
    curves_by_class,
)
from tallymark.catalogue import ScoreMetric, find_metric
from tallymark.inputs.labels import read_labels


def paired(won, lost, both=40):
    truth = np.arange(won + lost + both) % 2
    baseline, candidate = truth.copy(), truth.copy()
    baseline[:won] ^= 1
    candidate[won : won + lost] ^= 1
    return truth, baseline, candidate


@settings(max_examples=40)
@given(st.integers(0, 40), st.integers(1, 40))
def test_accuracy_gets_the_exact_mcnemar_test(won, lost):
    result = compare(*paired(won, lost))
    assert result.p_value == approx(stats.binomtest(won, won + lost).pvalue)
    assert result.difference.estimate == approx(result.candidate - result.baseline)
    assert (sum(result.won.values()), sum(result.lost.values())) == (won, lost)
    assert (result.verdict == "inconclusive") == (
        result.difference.low <= 0 <= result.difference.high
    )


@pytest.mark.parametrize(
    "name", ["accuracy", "mcc", "macro_false_positive_rate", "linear_kappa", "recall[1]"]
)
def test_a_verdict_respects_the_metrics_direction(name):
    truth, worse, better = paired(40, 4)
    assert compare(truth, worse, better, name).verdict == "better"
    assert compare(truth, better, worse, name).verdict == "worse"
    same = compare(truth, worse, worse, name)
    assert (same.verdict, same.p_value) == ("inconclusive", 1)
    assert same.difference.low < 0 < same.difference.high


def test_a_row_that_one_model_lacks_is_dropped_for_both():
    result = compare([0, 1, 1], [1, 1, 1], [None, 1, 1], missing="drop")
    assert (result.baseline, result.candidate) == (1, 1)


@pytest.mark.parametrize("side", [1 - 1e-9, 1 + 1e-9])
def test_on_the_border_the_interval_still_agrees_with_the_exact_test(side):
    truth, old, new = [0] * 60, [1] * 14 + [0] * 46, [0] * 14 + [1] * 5 + [0] * 41
    level = 1 - stats.binomtest(14, 19).pvalue * side
    found = compare(truth, old, new, level=level)
    assert (found.difference.low > 0) == (found.verdict == "better") == (side > 1)


def test_perfect_against_constant_is_not_certain_and_its_interval_agrees():
    truth = [0, 1] * 10
    found = compare_auc(truth, [0.5] * 20, truth)
    assert 0 < found.p_value < 0.001
    assert 0 < found.difference.low < 0.4 < 0.5 <= found.difference.high


def test_no_test_gives_a_p_value_of_zero():
    truth = np.arange(5000) % 2
    for metric in ("accuracy", "macro_f1"):
        assert 0 < compare(truth, 1 - truth, truth, metric).p_value < 1e-300
    assert 0 < compare_auc(truth, 1 - truth, truth).p_value < 1e-300


def test_comparing_aucs_leaves_out_ignored_rows():
    truth, (old, new) = [0, 1] * 15, np.random.default_rng(0).normal(size=(2, 30))
    found = compare_auc([*truth, 9], [*old, np.nan], [*new, 1], logits=True, ignore=9)
    assert (found, found.ignored) == (compare_auc(truth, old, new), 1)
    assert "1 row ignored" in repr(found)


RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.integers(3, size=300)
OLD, NEW = (softmax(RANDOM.normal(size=(300, 3)) + k * np.eye(3)[TRUTH], axis=1) for k in (0.5, 2))
TWIN = ScoreMetric("twin", lambda curves: curves.roc_auc)


@pytest.mark.parametrize(
    "metric",
    [
        "roc_auc",
        "average_precision",
        "log_loss",
        "brier_score",
        "recall_at_fpr[0.1]",
        pytest.param(TWIN, marks=pytest.mark.compiled),
    ],
)
@pytest.mark.parametrize("several", [False, True])
def test_better_scores_are_found_better_and_the_same_scores_are_not(metric, several):
    old, new = (OLD, NEW) if several else (OLD[:, 1], NEW[:, 1])
    options = {"labels": range(3)} if several else {"positive": 1}
    found = compare(read_labels(TRUTH, "truth"), old, {"new": new, "same": old}, metric, **options)
    assert [(x.verdict, x.family) for x in found.values()] == [("better", 2), ("inconclusive", 2)]
    assert found["same"].p_value == 1
    alone = (curves_by_class if several else curves)(TRUTH, new, **options)
    assert found["new"].candidate == approx(find_metric(metric)(alone))


def test_a_mapping_of_columns_is_one_model_and_a_mapping_of_tables_is_several():
    expected = compare(TRUTH, OLD, NEW, "top_k_accuracy[2]", labels=range(3))
    old, new = dict(enumerate(OLD.T)), {code: NEW[:, code].tolist() for code in (2, 0, 1)}
    assert compare(TRUTH, old, new, "top_k_accuracy[2]") == expected
    assert (
        compare(TRUTH, OLD.tolist(), pd.DataFrame(new), "top_k_accuracy[2]", labels=iter(range(3)))
        == expected
    )
    assert compare(TRUTH, old, {"only": new}, "top_k_accuracy[2]") == {"only": expected}


def test_a_row_that_one_model_did_not_score_is_dropped_for_both():
    new = NEW.copy()
    new[0, 2] = np.nan
    found = compare(TRUTH, OLD, new, "brier_score", labels=range(3), missing="drop")
    expected = compare(TRUTH[1:], OLD[1:], NEW[1:], "brier_score", labels=range(3))
    assert (found.baseline, found.difference, found.dropped) == (
        expected.baseline,
        expected.difference,
        1,
    )
    with pytest.raises(InputError, match="The candidate's score of 2 is missing"):
        compare(TRUTH, OLD, new, "brier_score", labels=range(3))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: compare(TRUTH, OLD, NEW, "roc_auc"), "labels="),
        (lambda: compare(TRUTH, TRUTH, TRUTH, "mcc", positive=1), "in brackets"),
        (lambda: compare(TRUTH, TRUTH, TRUTH, logits=True), "takes labels"),
        (lambda: compare(*[np.eye(20)] * 3, "roc_auc"), "element by element"),
    ],
)
def test_options_that_do_not_fit_the_metric_are_refused(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


@pytest.mark.parametrize("level", [0.95, 0.999])
@pytest.mark.parametrize(
    "counts", [(500, 0, 500), (500, 500, 0), (3, 600, 10**5), (900, 700, 5000), (499, 2, 900)]
)
def test_the_mcnemar_interval_is_near_the_quantiles_of_its_dirichlet_shares(counts, level):
    old, new = np.repeat([[0, 1, 1], [1, 0, 1]], counts, axis=1)
    found = compare(np.ones_like(old), old, new, level=level).difference
    shares = np.random.default_rng(1).dirichlet(np.maximum([*counts, 1], 1e-9), 10**6)
    low, high = shares @ [1, -1, 0, -1], shares @ [1, -1, 0, 1]
    expected = np.quantile(low, (1 - level) / 2), np.quantile(high, (1 + level) / 2)
    assert (found.low, found.high) == pytest.approx(expected, abs=low.std() * 0.15)


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc"])
@pytest.mark.parametrize("once", ["truth", "baseline", "ignore", "weights", "clusters"])
def test_every_candidate_sees_what_came_as_an_iterator(metric, once):
    given = {"truth": [0, 1, 2] * 20, "baseline": [0] * 60, "ignore": [2]}
    given |= {"weights": [1, 2] * 30, "clusters": range(60)}
    given[once] = iter(given[once])
    found = compare(**given, candidate=dict.fromkeys("ab", [0, 1, 1] * 20), metric=metric)
    assert [(x.baseline, x.candidate, x.ignored) for x in found.values()] == [(0.5, 1, 20)] * 2


def test_the_unit_of_the_weights_moves_no_interval():
    truth, old, new = paired(30, 20)
    weights = np.random.default_rng(0).random(len(truth))
    one, other = (compare(truth, old, new, "mcc", weights=weights * x) for x in (1, 0.007))
    assert (other.p_value, other.difference.low) == approx((one.p_value, one.difference.low))
