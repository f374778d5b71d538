"""The one rule, against a naive twin that scikit-learn scores, and each of its terms in turn."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
import sklearn.metrics as sk
from pytest import approx  # noqa: PT013
from scipy import stats

import tallymark
from tallymark import Metric, compare, confusion, curves, interval, multilabel

RANDOM = np.random.default_rng(0)
ROWS = 60
IDS = np.sort(np.append(np.arange(12), (12 * RANDOM.random(ROWS - 12) ** 2).astype(int)))
TRUTH = RANDOM.integers(3, size=ROWS)
OLD, NEW = (
    np.where(RANDOM.random(ROWS) < x, TRUTH, RANDOM.integers(3, size=ROWS)) for x in (0.5, 0.7)
)
POSITIVE = (TRUTH == 1).astype(int)
SCORES = 1 / (1 + np.exp(1 - 2 * POSITIVE - RANDOM.normal(size=(2, ROWS))))


def ends(found):
    return found.low, found.high


def kish(sizes):
    return sizes.sum() ** 2 / (sizes**2).sum()


def naive(metric, columns, weights, ids, new_rows, limits, whole_cluster=False, leave_out=None):
    """The rule by brute force. Naming a term to `leave_out` gives the rule without it."""

    def value(weights, columns=columns):
        truth, *models = columns
        found = [metric(truth, x, sample_weight=weights) for x in models]
        return (np.diff(found, prepend=0)[-1] - limits[0]) / (limits[1] - limits[0])

    theta, units = value(weights), np.unique(ids)
    d = np.array([value(weights * (ids != unit)) for unit in units]) - theta
    added = [value(weights * (1 + (ids == unit))) for unit in units] * (leave_out != "copy")
    for row in new_rows * (leave_out != "row"):
        weight = weights[columns[0] == row[0]].max()
        added.append(value(np.append(weights, weight), list(map(np.append, columns, row))))
    sizes = np.bincount(ids, weights)
    centre = theta - (leave_out != "bias") * d @ (1 - sizes / sizes.sum())
    t_units, t_rows = stats.t.ppf(0.975, [kish(sizes) - 1, kish(weights) - 1])
    error = np.sqrt((len(d) - 1) * d.var()) * (1 if leave_out == "t" else t_units / t_rows)

    def upper(c, m):
        m = max(m, (1 - c) / (kish(sizes) + 1) * whole_cluster)
        h = m / (1 - c) * (leave_out != "share")
        variance = (1 - h) / (1 + h) * (max(1 - 2 * h, 0) * error**2 + m**2)
        k = (c + m) * (1 - c - m) / variance - 1
        return stats.beta.ppf(0.975, k * (c + m), k * (1 - c - m))

    found = 1 - upper(1 - centre, theta - min(added)), upper(centre, max(added) - theta)
    return tuple(limits[0] + np.array(found) * (limits[1] - limits[0]))


def macro_f1(*columns, sample_weight):
    return sk.f1_score(*columns, average="macro", sample_weight=sample_weight)


def quadratic_kappa(*columns, sample_weight):
    return sk.cohen_kappa_score(*columns, weights="quadratic", sample_weight=sample_weight)


SAMPLINGS = {
    "weights": (np.array([5.0, 1, 1]), None),
    "clusters": (np.ones(3), IDS),
    "both": (np.array([5.0, 1, 5]), IDS),
}


def options_of(sampling, truth):
    by_class, ids = SAMPLINGS[sampling]
    return (
        by_class[truth],
        np.arange(ROWS) if ids is None else ids,
        {"weights": by_class[truth], "clusters": ids},
    )


@pytest.mark.parametrize("sampling", SAMPLINGS)
@pytest.mark.parametrize(
    ("name", "twin", "least"),
    [
        ("accuracy", sk.accuracy_score, 0),
        ("macro_f1", macro_f1, 0),
        ("mcc", sk.matthews_corrcoef, -1),
        ("quadratic_kappa", quadratic_kappa, -1),
    ],
)
def test_a_metric_of_counts_and_its_difference_are_the_twins(name, twin, least, sampling):
    weights, ids, options = options_of(sampling, TRUTH)
    rows = list(product(range(3), repeat=2))
    expected = naive(twin, [TRUTH, OLD], weights, ids, rows, (least, 1), sampling != "weights")
    assert ends(interval(confusion(TRUTH, OLD, **options), name)) == approx(expected, abs=1e-8)
    rows = list(product(range(3), repeat=3))
    expected = naive(twin, [TRUTH, OLD, NEW], weights, ids, rows, (least - 1, 1 - least))
    assert ends(compare(TRUTH, OLD, NEW, name, **options).difference) == approx(expected, abs=1e-8)


@pytest.mark.parametrize("sampling", ["weights", "clusters"])
@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("roc_auc", sk.roc_auc_score),
        ("average_precision", sk.average_precision_score),
        ("brier_score", sk.brier_score_loss),
    ],
)
def test_a_metric_of_scores_and_its_difference_are_the_twins(name, twin, sampling):
    weights, ids, options = options_of(sampling, POSITIVE)
    rows = [(label, *scores) for label in (0, 1) for scores in SCORES.T]
    expected = naive(twin, [POSITIVE, SCORES[0]], weights, ids, rows, (0, 1))
    found = interval(curves(POSITIVE, SCORES[0], **options), name, unseen="row")
    assert ends(found) == approx(expected, abs=1e-8)
    expected = naive(twin, [POSITIVE, *SCORES], weights, ids, rows, (-1, 1))
    assert ends(compare(POSITIVE, *SCORES, name, **options).difference) == approx(
        expected, abs=1e-8
    )


@pytest.mark.parametrize("term", ["bias", "t", "share", "copy", "row"])
def test_each_term_moves_the_interval_so_the_twin_pins_it(term):
    # Clusters of few errors leave it to an unseen row, and those of many to a copy.
    predicted = np.where(np.arange(ROWS) == 0, TRUTH - 1, TRUTH) % 3 if term == "row" else OLD
    ids = np.arange(ROWS) // 2 if term == "row" else IDS
    arguments = (
        macro_f1,
        [TRUTH, predicted],
        np.ones(ROWS),
        ids,
        list(product(range(3), repeat=2)),
        (0, 1),
    )
    found = ends(interval(confusion(TRUTH, predicted, clusters=ids), "macro_f1", unseen="row"))
    assert found == approx(naive(*arguments), abs=1e-8)
    assert found != approx(naive(*arguments, leave_out=term), abs=1e-4)


def test_a_loss_takes_the_gamma_law_and_its_difference_the_normal():
    def moments(losses, if_flipped):
        steps = (np.append(losses, if_flipped) - losses.mean()) / (ROWS + 1)
        steps = np.array([steps.min(), steps.max()])
        return losses.mean() + steps, stats.sem(losses) ** 2 + steps**2

    losses, flipped = (-np.log(np.where(x, SCORES, 1 - SCORES)) for x in (POSITIVE, 1 - POSITIVE))
    mean, variance = moments(losses[0], flipped[0])
    expected = stats.gamma.ppf([0.025, 0.975], mean**2 / variance, scale=variance / mean)
    assert ends(interval(curves(POSITIVE, SCORES[0]), "log_loss")) == approx(tuple(expected))
    mean, variance = moments(losses[1] - losses[0], flipped[1] - flipped[0])
    expected = stats.norm.ppf([0.025, 0.975], mean, variance**0.5)
    assert ends(compare(POSITIVE, *SCORES, "log_loss").difference) == approx(tuple(expected))


def test_an_unseen_cluster_of_a_loss_is_made_of_the_worst_row():
    truth, ids = np.arange(300) % 2, np.arange(300) // 10
    found = interval(curves(truth, 0.01 + 0.98 * truth, clusters=ids), "log_loss")
    best, step = -np.log(0.99), (np.log(0.99) - np.log(0.01)) / 31
    mean = best + step
    assert found.high == approx(stats.gamma.ppf(0.975, (mean / step) ** 2, scale=step**2 / mean))


@pytest.mark.parametrize("wrong", [0, 1, 15, 30])
def test_for_a_proportion_the_rule_is_clopper_and_pearsons(wrong):
    matrix = confusion([0] * 30, np.arange(30) < wrong, weights=[1] * 29 + [1.002])
    expected = stats.binomtest(30 - wrong, 30).proportion_ci(method="exact")
    assert ends(interval(matrix)) == approx(tuple(expected), abs=2e-4)


def test_tates_paintings_by_artist_have_the_figures_of_the_rule_by_brute_force(data):
    table = pd.read_csv(data / "tate_paintings.csv")
    matrix = tallymark.evaluate(tallymark.load_model("ratio"), table, clusters="artist")
    assert matrix.clusters == "1,502 artists"
    assert ends(interval(matrix)) == approx((0.432795, 0.519813), abs=1e-6)
    assert ends(interval(matrix, "macro_f1")) == approx((0.440404, 0.509367), abs=1e-6)


@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "recall[1]", "roc_auc", "log_loss"])
def test_clusters_of_one_row_and_equal_weights_are_plain_rows(metric):
    is_of_scores = metric in ("roc_auc", "log_loss")
    count, rows = (curves, (POSITIVE, *SCORES)) if is_of_scores else (confusion, (TRUTH, OLD, NEW))
    for options in ({"clusters": range(ROWS)}, {"weights": [0.3] * ROWS}):
        found, expected = (interval(count(*rows[:2], **x), metric) for x in (options, {}))
        assert ends(found) == approx(ends(expected), abs=1e-9)
        found, expected = (compare(*rows, metric, **x) for x in (options, {}))
        assert (found.p_value, *ends(found.difference)) == approx(
            (expected.p_value, *ends(expected.difference))
        )


@pytest.mark.parametrize("clusters", [None, IDS])
@pytest.mark.parametrize("metric", ["accuracy", "macro_f1", "micro_f1", "recall[1]", "f2[1]"])
def test_a_set_of_one_label_is_that_label(metric, clusters):
    sets = [[{x} for x in column] for column in (TRUTH, OLD, NEW)]
    name = metric.replace("accuracy", "exact_match")
    expected = interval(confusion(TRUTH, OLD, clusters=clusters), metric)
    found = interval(multilabel(*sets[:2], clusters=clusters), name)
    assert ends(found) == approx(ends(expected), abs=1e-9)
    expected = compare(
        TRUTH, OLD, NEW, "accuracy" if metric == "micro_f1" else metric, clusters=clusters
    )
    assert ends(compare(*sets, name, clusters=clusters).difference) == approx(
        ends(expected.difference)
    )


OWN = Metric("own", lambda matrix: matrix.f1.macro, low=0, high=1)


@pytest.mark.parametrize("unseen", ["cluster", "row"])
@pytest.mark.parametrize("spread", [1, 101], ids=["in one cluster", "in many"])
@pytest.mark.parametrize("sampling", ["rows", "weights", "clusters"])
@pytest.mark.parametrize(
    "metric",
    ["accuracy", "macro_f1", "mcc", "recall[0]", "roc_auc", "brier_score", "samples_f1", OWN],
    ids=str,
)
def test_one_more_error_never_raises_the_lower_end(metric, sampling, spread, unseen):
    truth, lows = np.arange(3000) % 2, []
    weights, ids = 1 + 2 * truth * (metric != "samples_f1"), np.arange(3000) // 100
    options = {"rows": {}, "weights": {"weights": weights}, "clusters": {"clusters": ids}}[sampling]
    for errors in range(6):
        predicted = truth.copy()
        predicted[np.arange(errors) * spread] ^= 1
        if metric in ("roc_auc", "brier_score"):
            result = curves(truth, 0.1 + 0.8 * predicted, **options)
        elif metric == "samples_f1":
            result = multilabel(np.eye(2)[truth], np.eye(2)[predicted], **options)
        else:
            result = confusion(truth, predicted, **options)
        found = interval(result, metric, unseen=unseen)
        lows.append(-found.high if metric == "brier_score" else found.low)
    assert (np.diff(lows) <= 1e-12).all(), lows
    assert lows[-1] < lows[0]


def test_errors_do_not_help_a_model_through_the_gate():
    truth, ids = np.arange(3000) % 2, np.arange(3000) // 100
    for errors, low in enumerate((0.8843, 0.8842, 0.8840)):
        table = {
            "truth": truth,
            "predicted": truth ^ np.isin(np.arange(3000), [0, 100][:errors]),
            "id": ids,
        }
        report = tallymark.score(table, clusters="id", require="interval(accuracy)>=0.98")
        assert report.results["predicted"].intervals["accuracy"].low == approx(low, abs=5e-5)
        (check,) = report.checks
        assert not check.passed
        assert "'unseen' set to row" in check.detail
        assert tallymark.score(table, clusters="id", unseen="row").check(check.rule).passed


def test_a_verdict_is_about_clusters_like_these_and_a_rule_is_not():
    truth, ids = np.arange(3000) % 2, np.arange(3000) // 100
    table = {"truth": truth, "old": truth ^ (np.arange(3000) % 25 == 0), "new": truth, "id": ids}
    options = {"predicted": ["old", "new"], "clusters": "id"}
    live = tallymark.score(table, **options)
    for report in (live, tallymark.Report.from_json(live.to_json())):
        assert report.results["new"].comparison.verdict == "better"
        assert not report.check("delta(accuracy)>=0").passed
    narrow = tallymark.score(table, **options, unseen="row")
    assert tallymark.Report.from_json(narrow.to_json()).check("delta(accuracy)>=0").passed
    assert (narrow + narrow).check("delta(accuracy)>=0").passed
    wide = tallymark.score(table, **options, unseen="cluster")
    assert wide.results["new"].comparison.verdict == "inconclusive"


def test_a_loss_that_is_lower_on_every_row_of_30_clusters_is_better():
    truth, ids = np.arange(3000) % 2, np.arange(3000) // 100
    old, new = (np.where(truth, sure, 1 - sure) for sure in (0.917, 0.98))
    assert compare(truth, old, new, "log_loss", clusters=ids).verdict == "better"


@pytest.mark.parametrize("metric", ["balanced_accuracy", "macro_f1"])
def test_one_stray_label_does_not_undo_a_thousand_wins(metric):
    truth = np.array([*"abcd"] * 2500, object)
    old, new = np.where(np.arange(10_000) < 1000, np.roll(truth, 1), truth), truth.copy()
    old[-1] = new[-2] = "[invalid]"
    found = compare(truth, old, new, metric)
    assert found.verdict == "better"
    assert np.ptp(ends(found.difference)) < 0.015
    assert np.ptp(ends(interval(confusion(truth, old), metric))) < 0.015


def test_a_gap_names_the_surest_pair_and_gives_its_own_interval():
    alarms, rows = [2, 3, 488, 224], [6, 23, 1514, 1281]
    predicted = np.concatenate([np.arange(n) < k for k, n in zip(alarms, rows, strict=True)])
    table = {
        "truth": predicted * 0,
        "predicted": predicted * 1,
        "group": np.repeat([*"abcd"], rows),
    }
    report = tallymark.score(table, by="group", metric="false_positive_rate[1]")
    groups = report.results["predicted"].groups
    found = interval(groups, "false_positive_rate[1]")
    alone = tallymark.compare_samples(
        groups["d"], groups["c"], "false_positive_rate[1]", level=1 - 0.05 / 6
    )
    assert (found.between, found.estimate) == (("c", "d"), approx(488 / 1514 - 224 / 1281))
    assert ends(found) == approx(ends(alone.difference))
    for shown in (report, tallymark.Report.from_json(report.to_json())):
        assert f"0.147, between c and d ({found.span})" in " ".join(str(shown).split())


@pytest.mark.parametrize("clusters", [None, IDS])
def test_a_p_value_is_the_level_at_which_the_interval_reaches_zero(clusters):
    found = compare(TRUTH, OLD, NEW, "macro_f1", clusters=clusters)
    at_that_level = compare(TRUTH, OLD, NEW, "macro_f1", clusters=clusters, level=1 - found.p_value)
    assert at_that_level.difference.low == approx(0, abs=1e-7)


@pytest.mark.parametrize("metric", ["macro_f1", "balanced_accuracy"])
def test_a_missed_class_of_one_row_cannot_pull_the_lower_end_below_the_others(metric):
    matrix = tallymark.confusion(
        [0] * 10_000 + [1] * 10_000 + [2], [0] * 10_000 + [1] * 10_000 + [0]
    )
    found = tallymark.interval(matrix, metric)
    assert 0.66 < found.low <= 2 / 3 < 0.9 < found.high


@pytest.mark.parametrize("seed", range(25))
def test_rounding_does_not_choose_among_classes_of_equal_weight(seed):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 10, 200)
    predicted = np.where(random.random(200) < 0.7, truth, random.integers(0, 10, 200))
    weights = 1 / np.bincount(truth)[truth]
    one, other = (
        tallymark.interval(
            tallymark.confusion(truth, predicted, weights=weights * scale), "macro_f1"
        )
        for scale in (1, 200)
    )
    assert (one.low, one.high) == pytest.approx((other.low, other.high), abs=1e-9)
