"""Clusters and weights, against leaving out rows and counting again."""

import numpy as np
import pytest
from scipy import stats

import tallymark
from tallymark import (
    InputError,
    Metric,
    ScoreMetric,
    TooFewRowsError,
    compare,
    confusion,
    curves,
    curves_by_class,
    find_metric,
    interval,
)
from tallymark.paintings.ratio import RatioModel
from tallymark.uncertainty.bounds import IntervalOptions
from tallymark.uncertainty.estimates import Estimate

RANDOM = np.random.default_rng(0)
ROWS = 900
IDS, TRUTH = RANDOM.integers(30, size=ROWS), RANDOM.integers(3, size=ROWS)
WEIGHTS = RANDOM.lognormal(0, 0.7, ROWS)
SKILL = np.eye(3)[TRUTH] * (IDS[:, None] / 10)
OLD, NEW = (np.exp(SKILL * gain + RANDOM.normal(size=(ROWS, 3))) for gain in (1, 1.2))
OLD, NEW = (x / x.sum(axis=1, keepdims=True) for x in (OLD, NEW))
COUNTED = ["accuracy", "macro_f1", "mcc", "recall[1]", "f2[0]", "quadratic_kappa"]
COUNTED += ["positive_likelihood_ratio[2]", tallymark.cost_metric({(0, 1): 5})]
SCORED = ["roc_auc", "average_precision", "log_loss", "brier_score", "recall_at_fpr[0.1]"]
SCORED += ["precision_at_recall[0.8]"]
OWN = Metric("own", lambda m: m.accuracy, low=0, high=1)
OWN_AUC = ScoreMetric("own_auc", lambda c: c.roc_auc, low=0, high=1)


def results(metric, **options):
    """An interval and a comparison, for each form of input that the metric takes."""
    if isinstance(find_metric(metric), Metric):
        old, new = OLD.argmax(1), NEW.argmax(1)
        yield (
            interval(confusion(TRUTH, old, **options), metric),
            compare(TRUTH, old, new, metric, **options),
        )
        return
    if "top_k" not in str(metric):
        binary = TRUTH == 1, OLD[:, 1]
        yield (
            interval(curves(*binary, **options), metric),
            compare(*binary, NEW[:, 1], metric, **options),
        )
    if metric is not OWN_AUC:
        options["labels"] = [0, 1, 2]
        yield (
            interval(curves_by_class(TRUTH, OLD, **options), metric),
            compare(TRUTH, OLD, NEW, metric, **options),
        )


def figures(found, test):
    return found.low, found.high, test.difference.low, test.difference.high, test.p_value


def width(found):
    return found.high - found.low


def leave_outs(result, metric):
    return Estimate.of(result, metric, IntervalOptions(0.95, 0, "row")).leave_outs


@pytest.mark.parametrize("metric", COUNTED)
@pytest.mark.parametrize("weights", [np.ones(ROWS), WEIGHTS])
def test_the_leave_outs_are_those_of_counting_again_without_each_cluster(metric, weights):
    rows = TRUTH, OLD.argmax(1)
    values = [confusion(*rows, weights=weights * (id != IDS)).metric(metric) for id in range(30)]
    found = leave_outs(confusion(*rows, weights=weights, clusters=IDS), metric)
    assert np.sort(found.without + found.estimate) == pytest.approx(np.sort(values))


@pytest.mark.parametrize("metric", SCORED[:4])
def test_on_many_clusters_summed_influence_is_near_the_leave_outs(metric):
    metric, rows, ids = find_metric(metric), (TRUTH == 1, OLD[:, 1]), np.arange(ROWS) // 6
    values = [metric(curves(*rows, weights=WEIGHTS * (id != ids))) for id in range(150)]
    found = leave_outs(curves(*rows, weights=WEIGHTS, clusters=ids), metric)
    assert found.without.std() == pytest.approx(np.std(values), rel=0.03)


def test_weighted_accuracy_has_the_variance_of_a_weighted_mean():
    right = OLD.argmax(1) == TRUTH
    error = np.linalg.norm(WEIGHTS * (right - np.average(right, weights=WEIGHTS))) / WEIGHTS.sum()
    found = interval(confusion(TRUTH, OLD.argmax(1), weights=WEIGHTS))
    assert width(found) == pytest.approx(2 * 1.96 * error, rel=0.07)


def test_tied_scores_keep_their_squared_weights():
    truth, scores, weights = (np.tile(x, 80) for x in (TRUTH == 1, OLD[:, 1].round(1), WEIGHTS))
    pooled = curves(truth, scores, weights=weights)
    apart = curves_by_class(truth, {False: 1 - scores, True: scores}, weights=weights)[True]
    assert len(pooled.positives.values) < 20 < len(apart.positives.values)
    assert width(interval(pooled)) == pytest.approx(width(interval(apart)), rel=0.03)


@pytest.mark.parametrize(
    "metric", [*COUNTED, *SCORED, "top_k_accuracy[2]", "roc_auc_one_vs_one", OWN, OWN_AUC]
)
@pytest.mark.parametrize("clusters", [None, IDS])
def test_one_constant_weight_gives_the_unweighted_answer(metric, clusters):
    plain = results(metric, clusters=clusters)
    weighted = results(metric, clusters=clusters, weights=np.full(ROWS, 0.3))
    for expected, found in zip(plain, weighted, strict=True):
        assert figures(*found) == pytest.approx(figures(*expected), rel=1e-8)


@pytest.mark.parametrize(
    "metric", ["accuracy", "macro_f1", *SCORED, "roc_auc_one_vs_one", OWN, OWN_AUC]
)
@pytest.mark.parametrize("clusters", [None, IDS])
def test_the_scale_of_the_weights_makes_no_difference(metric, clusters):
    weights = WEIGHTS * (np.arange(ROWS) % 9 > 0)
    both = (results(metric, clusters=clusters, weights=weights * scale) for scale in (1, 2.0**-20))
    for expected, (found, test) in zip(*both, strict=True):
        assert figures(found, test) == pytest.approx(figures(*expected), rel=1e-6)
        assert (test.p_value < 0.05) == (test.difference.low > 0 or test.difference.high < 0)
        assert found.clusters == test.clusters == ("" if clusters is None else "30 clusters")


@pytest.mark.parametrize("metric", ["accuracy", "roc_auc", "log_loss", OWN, OWN_AUC])
def test_copies_of_a_row_say_no_more_than_the_row(metric):
    counted = isinstance(find_metric(metric), Metric)
    count, rows = (
        (confusion, (TRUTH, OLD.argmax(1))) if counted else (curves, (TRUTH == 1, OLD[:, 1]))
    )
    copies = count(*(x.repeat(5) for x in rows), clusters=np.arange(ROWS).repeat(5))
    assert width(interval(copies, metric)) == pytest.approx(
        width(interval(count(*rows), metric)), rel=0.15
    )


def test_a_perfect_score_is_as_sure_as_its_clusters_make_it():
    found = interval(confusion([0, 1] * 500, [0, 1] * 500, clusters=np.arange(1000) // 50))
    assert found.low == pytest.approx(stats.binomtest(20, 20).proportion_ci(method="exact").low)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "recall[1]", "roc_auc", OWN])
@pytest.mark.parametrize("ids", [IDS % 9, IDS * 0])
def test_too_few_clusters_are_refused(metric, ids):
    with pytest.raises(TooFewRowsError, match="10 clusters or more"):
        next(results(metric, clusters=ids))


@pytest.mark.parametrize("metric", ["accuracy", "log_loss"])
def test_weights_whose_squares_underflow_are_refused(metric):
    with pytest.raises(InputError, match="Multiply them all"):
        next(results(metric, weights=WEIGHTS * 1e-200))


def test_several_labels_a_row_are_compared_by_weight():
    truth, old, new = (
        np.column_stack((x == 0, x > 0, x == 2)) for x in (TRUTH, OLD.argmax(1), NEW.argmax(1))
    )
    found = compare(truth, old, new, multilabel=True, weights=WEIGHTS)
    assert found.baseline == pytest.approx(np.average((truth == old).all(1), weights=WEIGHTS))
    clustered = compare(truth, old, new, multilabel=True, clusters=IDS).difference
    right = ((truth == x).all(1) for x in (old, new))
    expected = compare(np.ones(len(truth), bool), *right, clusters=IDS).difference
    assert clustered.clusters == expected.clusters
    assert (clustered.low, clustered.high) == pytest.approx((expected.low, expected.high))


def test_a_gap_is_surer_where_the_groups_share_their_clusters():
    rows, groups = (TRUTH, np.where(IDS % 3, TRUTH, OLD.argmin(1))), np.arange(ROWS) % 2
    shared, apart = (
        interval(tallymark.confusion_by(groups, *rows, clusters=ids), unseen="row")
        for ids in (IDS, IDS + 30 * groups)
    )
    assert shared.high - shared.estimate < 0.7 * (apart.high - apart.estimate)
    assert (shared.clusters, apart.clusters) == ("30 clusters", "30 clusters and 30 clusters")


def test_a_safe_threshold_is_for_plain_rows():
    for options in ({"clusters": IDS}, {"weights": WEIGHTS}):
        with pytest.raises(InputError, match="independent rows of equal weight"):
            tallymark.safe_threshold(curves(TRUTH == 1, OLD[:, 1], **options), recall=0.5)


def test_the_groups_of_a_cross_validation_are_its_clusters(paintings):
    table = {**paintings, "artist": np.arange(len(paintings["label"])) % 25}
    for option in ("groups", "clusters"):
        found = tallymark.cross_validate(RatioModel(), table, **{option: "artist"})
        assert found.matrix.clusters == "25 artists"
        assert sum(int(fold.clusters.split()[0]) for fold in found.folds) == 25
        assert "refitting" in repr(found)
