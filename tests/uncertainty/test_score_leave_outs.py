from contextlib import suppress

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats
from scipy.special import expit, softmax

from tallymark import (
    TooFewRowsError,
    curves,
    curves_by_class,
    interval,
)
from tallymark.catalogue import ScoreMetric, find_metric


def ends(found):
    return found.low, found.high


ONE_COLUMN = [
    "roc_auc",
    "average_precision",
    "log_loss",
    "brier_score",
    "recall_at_fpr[0.1]",
    "precision_at_recall[0.8]",
    "precision_at_k[300]",
]
GINI = ScoreMetric("gini", lambda curves: 2 * curves.roc_auc - 1, low=-1, high=1)


def sample(seed, classes, rows=1500):
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=rows)
    scores = softmax(random.normal(size=(rows, classes)) + np.eye(classes)[truth], axis=1)
    return curves(truth, scores[:, 1]) if classes == 2 else curves_by_class(truth, scores, range(3))


@pytest.mark.compiled
@pytest.mark.parametrize(
    ("name", "classes"),
    [(name, 2) for name in ONE_COLUMN]
    + [
        (name, 3) for name in (*ONE_COLUMN, "roc_auc_one_vs_one", "top_k_accuracy[2]", "roc_auc[1]")
    ],
)
def test_an_interval_is_as_wide_as_the_spread_of_fresh_samples(name, classes):
    samples = [sample(seed, classes) for seed in range(150)]
    values = list(map(find_metric(name), samples))
    widths = [np.ptp(ends(interval(each, name))) for each in samples[:15]]
    assert np.mean(widths) == approx(2 * 1.96 * np.std(values), rel=0.2)


@pytest.mark.compiled
def test_recall_at_a_false_positive_rate_allows_for_its_threshold():
    random, truth = np.random.default_rng(0), np.arange(4000) < 3000
    true = stats.norm.sf(stats.norm.isf(0.01) - 2.5)
    found = [
        interval(curves(truth, random.normal(size=4000) + 2.5 * truth), "recall_at_fpr[0.01]")
        for _ in range(200)
    ]
    assert np.mean([each.low <= true <= each.high for each in found]) >= 0.91


@pytest.mark.compiled
@pytest.mark.parametrize("name", [*ONE_COLUMN[:5], GINI])
def test_tied_scores_that_were_counted_get_the_interval_of_their_rows(name):
    import attrs

    from tallymark._engine.ranking import Ranked

    random = np.random.default_rng(0)
    truth = random.integers(2, size=900)
    rows = curves(truth, expit(random.normal(size=900) + truth).round(2))
    positives, negatives = (
        Ranked(*np.unique(x.values, return_counts=True)) for x in (rows.positives, rows.negatives)
    )
    counted = attrs.evolve(rows, positives=positives, negatives=negatives)
    assert ends(interval(counted, name)) == approx(
        ends(interval(rows, name)), abs=0.015 if name is GINI else 1e-9
    )


@pytest.mark.compiled
@pytest.mark.parametrize("classes", [2, 3])
def test_a_users_twin_of_the_auc_gets_about_delongs_interval(classes):
    found = sample(0, classes, 400)
    expected = 2 * np.array(ends(interval(found))) - 1
    assert ends(interval(found, GINI)) == approx(expected, abs=0.12 * np.ptp(expected))


def test_logits_and_their_probabilities_get_one_interval():
    truth, logits = np.arange(60) % 2, np.random.default_rng(0).normal(size=60)
    for name in ("log_loss", "brier_score"):
        expected = ends(interval(curves(truth, expit(logits)), name))
        assert ends(interval(curves(truth, logits, logits=True), name)) == approx(expected)


@pytest.mark.parametrize(
    "name", [*ONE_COLUMN[:5], "precision_at_recall[0.5]", "precision_at_k[10]"]
)
def test_a_perfect_sample_is_not_certain(name):
    truth = np.arange(100) % 2
    assert np.ptp(ends(interval(curves(truth, truth * 1.0), name))) > 0.01


@pytest.mark.parametrize(
    ("name", "classes", "rows", "message"),
    [
        ("expected_calibration_error", 2, 100, "Use brier_score"),
        ("recall_at_fpr[0.01]", 2, 300, "5 of the rows that set it"),
        ("precision_at_k[200]", 2, 100, "undefined"),
        ("average_precision", 3, 20, "10 rows or more of each class"),
        ("log_loss", 2, 9, "10 rows"),
        (GINI, 2, 12, "gini .*10 rows"),
    ],
)
def test_too_little_gets_a_refusal_that_says_why(name, classes, rows, message):
    with pytest.raises(TooFewRowsError, match=message):
        interval(sample(0, classes, rows), name)


@pytest.mark.parametrize("rate", [0.045, 0.09])
def test_with_coarse_scores_an_operating_point_is_refused_near_a_stair_or_else_covered(rate):
    random, truth = np.random.default_rng(0), np.arange(1000) % 2
    # Scores are cut to halves, and 6.7% of negatives reach 1.5.
    true = stats.norm.sf((2 if rate < stats.norm.sf(1.5) else 1.5) - 1.5)
    samples = (np.floor(2 * (random.normal(size=1000) + 1.5 * truth)) for _ in range(100))
    covered = []
    for scores in samples:
        with suppress(TooFewRowsError):
            found = interval(curves(truth, scores), f"recall_at_fpr[{rate}]")
            covered.append(found.low <= true <= found.high)
    assert 20 < len(covered) < 90
    assert np.mean(covered) >= 0.9
