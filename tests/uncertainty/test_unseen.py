"""What a sample may well lack must not make its interval or its verdict too sure."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import norm

import tallymark
from tallymark import InputError, compare, compare_samples, confusion, curves, interval
from tallymark.catalogue.of_counts import METRICS, RATES, UNAVERAGED

TRUTH = np.repeat([1, 0], [25, 475])
ALARMS = TRUTH | (np.arange(500) % 16 == 15)


@pytest.mark.parametrize("weights", [None, np.full(500, 0.3), 1 + np.arange(500) % 3])
@pytest.mark.parametrize("each", [1, 10])
def test_clusters_do_not_hide_that_a_small_class_has_no_errors_yet(each, weights):
    options = {"weights": weights, "clusters": np.arange(500) % (500 // each)}
    of_rows = interval(confusion(TRUTH, ALARMS, weights=weights), "balanced_accuracy")
    found = interval(confusion(TRUTH, ALARMS, **options), "balanced_accuracy")
    assert found.low < of_rows.low + 0.01 < 0.935  # a recall of 0.9 is likely after 25 of 25
    assert compare(TRUTH, ALARMS, TRUTH, "balanced_accuracy", **options).verdict == "inconclusive"


def covered(true, intervals):
    return np.mean([x.low <= true <= x.high for x in intervals])


@pytest.mark.parametrize("weight", [100, 1000])
def test_average_precision_is_covered_where_negatives_were_downsampled(weight):
    cuts, step = np.linspace(-8, 12, 20001, retstep=True)
    hits, alarms = norm.sf(cuts - 2), weight * norm.sf(cuts)
    true = (hits / (hits + alarms)) @ norm.pdf(cuts - 2) * step
    truth, random = np.repeat([1, 0], 200), np.random.default_rng(0)
    weights = np.where(truth, 1, weight)
    samples = (curves(truth, 2 * truth + random.normal(size=400), 1, weights) for _ in range(300))
    assert covered(true, [interval(x, "average_precision") for x in samples]) > 0.92


def test_the_auc_is_covered_where_a_few_positives_look_like_negatives():
    random = np.random.default_rng(0)
    means = 2.5 * TRUTH * (random.random((600, 500)) > 0.06)
    found = [interval(curves(TRUTH, x + random.normal(size=500))) for x in means]
    assert covered(0.94 * norm.cdf(2.5 / 2**0.5) + 0.06 / 2, found) > 0.92


def test_two_samples_must_have_their_classes_alike():
    scale = ["low", "mid", "high"]
    rows = scale * 40, [*scale, "mid", "mid", "high"] * 20
    one, other = confusion(*rows, scale), confusion(*rows, sorted(scale))
    assert compare_samples(one, other, "macro_f1").difference.estimate == pytest.approx(0)
    for second, name in ((other, "quadratic_kappa"), (confusion(TRUTH, ALARMS), "macro_f1")):
        with pytest.raises(InputError, match="means another thing in each"):
            compare_samples(one, second, name)


def test_tiny_weights_give_a_likelihood_ratio_its_usual_interval():
    rows, weights = ([0, 0, 0, 1, 1, 1] * 10, [0, 0, 1, 1, 1, 0] * 10), np.arange(60) % 5 + 1
    usual, tiny = (
        tallymark.interval(confusion(*rows, weights=weights * x), "positive_likelihood_ratio[1]")
        for x in (1, 1e-20)
    )
    assert (tiny.low, tiny.high) == pytest.approx((usual.low, usual.high))


def test_an_unseen_miss_weighs_as_the_rows_that_were_not_flagged():
    truth, flagged = np.repeat([[1, 0, 0], [1, 1, 0]], [370, 1300, 365], axis=1)
    weights, one_miss = np.where(flagged, 1, 50), 370 / 420
    assert interval(confusion(truth, flagged, weights=weights), "recall[1]").low < one_miss
    in_pairs = confusion(truth, flagged, weights=weights, clusters=np.arange(len(truth)) // 2)
    assert interval(in_pairs, "recall[1]").low < one_miss
    scores = flagged + truth + np.random.default_rng(0).random(len(truth))
    assert interval(curves(truth, scores, weights=weights)).low < (1 + one_miss) / 2
    by_class = confusion(truth, flagged, weights=np.where(truth, 1, 50))
    assert interval(by_class, "recall[1]").low > 0.98


def test_not_answering_is_no_gain_between_two_samples():
    truth = [0] * 100 + [1] * 100
    wrong, silent = (confusion(truth, [x] * 30 + truth[30:], missing="wrong") for x in (1, None))
    with pytest.raises(InputError, match="true negatives"):
        compare_samples(wrong, silent, "specificity[1]")


@pytest.mark.parametrize("own", [set(), {"0"}])
def test_models_with_labels_of_their_own_are_compared(own):
    truth = [{"a"}, {"b"}, {"a", "b"}, {"c"}] * 10
    old, new = [{"a"} | own, *truth[1:]], [{"a", "z"}, *truth[1:]]
    found, back = (compare(truth, *x, "weighted_f1").difference for x in ((old, new), (new, old)))
    assert found.low < found.estimate == 0 < found.high
    assert (found.low, found.high) == pytest.approx((-back.high, -back.low))


@pytest.mark.parametrize("name", [*METRICS, *(f"{x}[1]" for x in (*RATES, *UNAVERAGED))])
def test_empty_cells_give_an_interval_wherever_no_single_unit_holds_the_value_up(name):
    rows, given = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], 12, axis=1), 0
    for kept in map(np.array, list(product([False, True], repeat=4))[1:]):
        truth, predicted = rows[:, kept.repeat(12)]
        is_one_sided = min(len(set(truth)), len(set(predicted))) < 2 or all(truth != predicted)
        places = np.arange(len(truth))
        for options in ({}, {"weights": 1 + places % 3 / 7}, {"clusters": places % 12}):
            matrix = confusion(truth, predicted, [0, 1], **options)
            try:
                found = interval(matrix, name)
            except tallymark.TooFewRowsError:
                # Every cell has 12 rows, so only a matrix that lacks a whole kind may be refused.
                assert np.isnan(matrix.metric(name)) or is_one_sided
                continue
            assert found.low <= matrix.metric(name) + 1e-12 <= found.high + 2e-12
            assert found.high - found.low > 0.01 or is_one_sided
            given += 1
    assert given >= 12
