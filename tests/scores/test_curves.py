import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.metrics as sk
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from sklearn.calibration import calibration_curve

import tallymark
from tallymark import InputError, confusion, curves, curves_by_class, interval, safe_threshold
from tallymark.catalogue import METRICS

values = st.sampled_from([-np.inf, -2.5, 0.0, 0.1, 0.7, 3.0, np.inf])
rows = st.lists(st.tuples(st.booleans(), values, st.floats(0.1, 5)), max_size=25).map(
    lambda some: [
        np.array(column) for column in zip((True, 0.1, 1.0), (False, 0.7, 2.0), *some, strict=True)
    ]
)


@given(rows, st.booleans())
def test_auc_is_the_share_of_pairs_in_order_whatever_the_row_order(rows, weighted):
    truth, scores, weights = rows
    given = weights if weighted else None
    high, low = scores[truth][:, None], scores[~truth]
    pairs = np.outer(weights[truth], weights[~truth]) if weighted else None
    found = curves(truth, scores, weights=given)
    assert found.roc_auc == approx(np.average((high > low) + (high == low) / 2, weights=pairs))
    assert found.average_precision == approx(
        sk.average_precision_score(truth, scores.clip(-9, 9), sample_weight=given)
    )
    assert curves(truth[::-1], scores[::-1]) == pickle.loads(pickle.dumps(curves(truth, scores)))


@given(rows, st.sampled_from([*METRICS, "recall[False]", "f2[True]"]))
def test_the_best_threshold_equals_brute_force(rows, name):
    truth, scores, weights = rows
    found, sign = curves(truth, scores, weights=weights), -1 if "false_" in name else 1
    merits = [
        sign * confusion(truth, scores >= t, weights=weights).metric(name)
        for t in (*scores, np.inf)
    ]
    if not np.isnan(merits).all():
        assert sign * found.at(found.best_threshold(name)).metric(name) == approx(np.nanmax(merits))


@given(rows, st.floats(0.1, 10))
def test_the_cheapest_threshold_equals_brute_force(rows, price):
    truth, scores, _ = rows

    def cost(threshold):
        return (~truth & (scores >= threshold)).sum() + price * (truth & (scores < threshold)).sum()

    assert cost(curves(truth, scores).best_threshold(false_negative_cost=price)) == approx(
        min(map(cost, (*scores, np.inf)))
    )


@pytest.mark.parametrize("size", [300, pytest.param(200_000, marks=pytest.mark.compiled)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_curves_and_calibration_match_scikit_learn(size, dtype):
    random = np.random.default_rng(0)
    scores, weights = random.random(size).astype(dtype), random.random(size)
    truth, options = random.random(size) < scores, {"sample_weight": weights}
    found = curves(truth, scores, weights=weights)
    for ours, theirs in zip(
        found.roc, sk.roc_curve(truth, scores, drop_intermediate=False, **options), strict=True
    ):
        np.testing.assert_allclose(ours, theirs)
    precision, recall, _ = sk.precision_recall_curve(truth, scores, **options)
    np.testing.assert_allclose(found.precision_recall[:2], [precision[-2::-1], recall[-2::-1]])
    assert (found.log_loss, found.brier_score) == approx(
        (sk.log_loss(truth, scores, **options), sk.brier_score_loss(truth, scores, **options))
    )
    for by, strategy in (("width", "uniform"), ("rows", "quantile")):
        table = curves(truth, scores).reliability(5, by)
        observed, predicted = calibration_curve(truth, scores, n_bins=5, strategy=strategy)
        np.testing.assert_allclose(
            [table.observed, table.predicted], [observed, predicted], rtol=1e-4
        )


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("size", "dtype", "tied"),
    [
        (70_000, "f4", 1),
        pytest.param(600_000, "f8", 1, marks=pytest.mark.compiled),
        pytest.param(600_000, "f8", 0.3, marks=pytest.mark.compiled),
    ],
)
def test_heavily_tied_scores_give_what_sorting_them_would(size, dtype, tied, weighted, monkeypatch):
    random = np.random.default_rng(0)
    scores = random.random(size)
    truth, weights = (
        random.random(size) < scores,
        random.integers(3, size=size) if weighted else None,
    )
    scores = np.where(random.random(size) < tied, scores.round(2), scores).astype(dtype)
    scores[:9] = -0.0

    def figures():
        found = curves(truth, scores, weights=weights)
        sure = [] if weighted else [interval(found).low, safe_threshold(found, recall=0.9)]
        bins = found.reliability(4, "rows").totals
        return [
            found.roc_auc,
            found.log_loss,
            found.at(0.5).mcc,
            found.at(0.5).weighted,
            *bins,
            *sure,
        ]

    counted = figures()
    monkeypatch.setattr("tallymark._engine.ranking._FEWEST_ROWS", np.inf)
    assert counted == approx(figures())
    assert counted[0] == approx(sk.roc_auc_score(truth, scores, sample_weight=weights))


@pytest.mark.parametrize("positive", ["ham", "spam"])
def test_a_threshold_gives_the_matrix_that_numpy_would(positive):
    truth, scores = pl.Series(["ham", "spam", "spam"]), np.array([0.2, 0.7, 0.4], np.float32)
    other = "spam" if positive == "ham" else "ham"
    found = curves(truth, scores, positive)
    assert found.at(0.7) == confusion(truth, np.where(scores >= 0.7, positive, other))
    assert found.at(found.best_threshold("f1")).f1[positive] == found.metric("f1").max()


def test_other_classes_are_pooled():
    assert curves([*"abc"], [1, 0, 0], "a").at(1).labels == ("not a", "a")
    assert curves(pd.Categorical([*"ab"], [*"abc"]), [1, 0], "a").at(1).labels == ("a", "b")
    assert curves([5, 6, 7], [1, 0, 0], 5).at(1).recall == {False: 1, True: 1}


def test_one_class_or_no_rows_have_no_auc():
    assert np.isnan(
        [
            curves([1, 1], [0.1, 0.2]).roc_auc,
            curves(["a"], [1], "b").roc_auc,
            curves([], []).log_loss,
        ]
    ).all()


def test_a_nan_score_is_missing():
    with pytest.raises(InputError, match="first at row 1"):
        curves([0, 1, 1], [0.1, np.nan, 0.3])
    found = curves([0, 1, 1, None], pl.Series([0.1, None, 0.3, 0.2]), missing="drop")
    assert (found.roc_auc, found.dropped) == (1, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: curves(["a", "b"], [0, 1]), "positive="),
        (lambda: curves([1, 2], [0, 1]), "positive="),
        (lambda: curves(["a", "b"], [0, 1], "A"), "the labels are"),
        (lambda: curves([0, 1], [2**53 + 1, 2**53]), "cannot tell apart"),
        (lambda: curves([0, 1], [-2, 3]).log_loss, "not probabilities"),
        (lambda: curves([0, 1], [0, 1.001]).reliability(), "not probabilities"),
        (lambda: curves([0, 1], [0, 1]).best_threshold(), "either"),
        (lambda: curves([1, 1], [0, 1]).best_threshold("mcc"), "undefined"),
        (lambda: curves_by_class([0, 1], np.eye(2)), "by name"),
        (lambda: curves_by_class([*"abc"], {"a": [1] * 3, "b": [1] * 3}), "holds 'c'"),
        (lambda: curves_by_class([*"ab"], {"a": [1, 1], "b": [1, 1]}).log_loss, "add up to 2"),
    ],
)
def test_what_has_no_right_answer_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_published_figures(data):
    two, hpc, imdb = (pd.read_csv(data / f"{name}.csv") for name in ("two_class", "hpc_cv", "imdb"))
    found = curves(two.truth, two.Class1, "Class1")
    figures = found.roc_auc, found.average_precision, found.log_loss, found.brier_score
    assert figures == approx((0.939314, 0.946557, 0.328310, 0.105619), abs=1e-6)
    several = curves_by_class(hpc.obs, hpc[["VF", "F", "M", "L"]])
    assert (several.roc_auc.macro, several.roc_auc_one_vs_one) == approx(
        (0.869264, 0.828867), abs=1e-6
    )
    found = curves(imdb.truth, imdb.score)
    assert (found.roc_auc, found.average_precision) == approx((0.9580490752, 0.954901), abs=1e-6)
    assert found.log_loss == approx(sk.log_loss(imdb.truth, imdb.score.clip(0, 1)))


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: curves([0, 1], [0, 1]).at(np.nan), "NaN"),
        (lambda: curves([0, 1], [0, 1]).best_threshold(false_positive_cost=-1), "from 0 up"),
        (lambda: curves([], []).best_threshold("f1"), "no rows"),
        (lambda: curves([0, 1], np.array([1j, 2j])), "a number for each row"),
        (lambda: curves([0, 1], np.ma.array([0, 1], mask=[1, 0])), "missing"),
        (lambda: curves_by_class([0, 1], np.eye(2), [0, 1, 2]), "3 labels"),
        (lambda: curves_by_class([0, 1], {0: [0, 1]}), "two or more"),
    ],
)
def test_misuse_of_scores_is_named(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


def test_far_apart_labels_are_coded_like_any_others():
    found = curves([10**12, 5, 10**12, 5], [0.9, 0.6, 0.4, 0.1], positive=10**12)
    assert found.roc_auc == 0.75
    assert "2 positive, 2 negative" in repr(found)


def test_a_curve_shows_its_points_as_a_table_in_jupyter():
    def text(curve):
        return " ".join(re.sub("<[^>]*>", " ", curve._repr_html_()).split())

    few, many = curves([0, 1], [0.25, 0.75]), curves([0, 1] * 500, range(1000))
    assert text(few.roc) == (
        "ROC curve threshold false_positive_rate true_positive_rate "
        "inf 0.000 0.000 0.75 0.000 1.000 0.25 1.000 1.000"
    )
    assert text(few.precision_recall).endswith("precision recall 0.75 1.000 1.000 0.25 0.500 1.000")
    assert text(many.roc).endswith("100 0.900 0.900 0 1.000 1.000 11 of 1,001 points")
    assert text(curves([], []).precision_recall) == "Precision-recall curve"


def test_class_1_does_not_pass_for_the_true_that_stands_in_for_class_2():
    table = {"truth": [0, 1, 2] * 20, "p": [0.1, 0.2, 0.9] * 20}
    found = tallymark.curves(*table.values(), positive=2)
    assert found.best_threshold("f1[2]") == 0.9
    with pytest.raises(InputError, match="scores of class 2, not of 1"):
        found.best_threshold("f1[1]")
    report = tallymark.score(table, scores={2: "p"})
    for each in (report, tallymark.Report.from_json(report.to_json()), report + report):
        assert [each.check(f"roc_auc[{x}]>=1").passed for x in (0, 1, 2)] == [False, False, True]


def test_rounding_does_not_decide_among_equally_good_thresholds():
    assert curves([0, 1, 0, 0, 0, 1, 0, 0], range(8)).best_threshold("balanced_accuracy") == 5
    tenths = curves([0, 0, 1, 0, 1, 1], range(6), weights=[0.1] * 6)
    assert tenths.best_threshold("accuracy") == tenths.best_threshold(false_positive_cost=1) == 4
