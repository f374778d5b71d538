import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from tallymark import (
    Multilabel,
    TooFewRowsError,
    compare,
    compare_samples,
    interval,
    multilabel,
    score,
)

METRICS = "micro_f1", "macro_f1", "weighted_recall", "samples_f1", "hamming_loss", "exact_match"


def drawn(random, rows, labels=8, models=1, hard_rows=0.15):
    """Labels from common to rare, which go wrong together in the rows that are hard for a model."""
    truth = random.random((rows, labels)) < np.geomspace(0.5, 0.08, labels)
    hard = [
        np.where(random.random((rows, 1)) < hard_rows, 0.6, hard_rows / 8) for _ in range(models)
    ]
    return truth, *(truth ^ (random.random(truth.shape) < chance) for chance in hard)


def width(found):
    return found.high - found.low


@pytest.mark.parametrize(
    ("rows", "weighted", "hard_rows"), [(150, False, 0.15), (400, True, 0.15), (300, False, 0.008)]
)
def test_intervals_cover_and_equal_models_raise_few_alarms(rows, weighted, hard_rows):
    random, runs = np.random.default_rng(0), 200
    population = multilabel(*drawn(random, 300_000, hard_rows=hard_rows))
    covered, alarms = np.zeros((2, len(METRICS)))
    for run in range(runs):
        weights = random.lognormal(0, 0.7, rows) if weighted else None
        sides = drawn(random, rows, 8, 2, hard_rows)
        tags = multilabel(*sides[:2], weights=weights)
        for i, name in enumerate(METRICS):
            try:
                found = interval(tags, name)
                covered[i] += found.low <= population.metric(name) <= found.high
                if i == run % len(METRICS):
                    alarms[i] += (
                        compare(*sides, name, weights=weights, multilabel=True).p_value < 0.05
                    )
            except TooFewRowsError:
                pass
    assert covered.min() >= 0.92 * runs
    assert alarms.sum() <= 0.07 * runs


@pytest.mark.parametrize("name", METRICS[:5])
def test_the_width_is_that_of_leaving_out_each_row_in_turn(name):
    truth, old, new = drawn(np.random.default_rng(1), 300, 4, models=2)
    before, after = (
        np.array(
            [
                multilabel(np.delete(truth, i, 0), np.delete(x, i, 0)).metric(name)
                for i in range(300)
            ]
        )
        for x in (old, new)
    )
    reach = 2 * 1.96 * 299**0.5
    assert width(interval(multilabel(truth, old), name)) == pytest.approx(
        reach * before.std(), 0.15
    )
    found = compare(truth, old, new, name, multilabel=True).difference
    assert width(found) == pytest.approx(reach * (after - before).std(), 0.15)


@pytest.mark.parametrize("name", ["macro_f1", "weighted_f1", "micro_f1"])
def test_copies_of_labels_add_no_certainty_even_past_the_sample(name):
    truth, predicted = drawn(np.random.default_rng(2), 40_000, 14)
    copies = multilabel(np.tile(truth, 4), np.tile(predicted, 4))
    assert copies._counted.sample_amounts.sum() < copies.rows / 2
    once = interval(multilabel(truth, predicted), name)
    assert width(interval(copies, name)) == pytest.approx(width(once), 0.05)


def test_an_interval_does_not_depend_on_batches_or_storage():
    truth, predicted = drawn(np.random.default_rng(3), 9000, 12)
    parts = [multilabel(truth[i::3], predicted[i::3]).to_json() for i in range(3)]
    total = sum(map(Multilabel.from_json, parts))
    for name in METRICS:
        assert interval(total, name) == interval(multilabel(truth, predicted), name)


def test_one_label_has_the_interval_of_its_own_matrix():
    tags = multilabel(*drawn(np.random.default_rng(4), 100))
    assert interval(tags, "recall[2]") == interval(tags.matrix(2), "recall[true]")


@pytest.mark.parametrize("name", METRICS)
def test_a_perfect_result_is_not_taken_for_certainty(name):
    truth, _ = drawn(np.random.default_rng(5), 200)
    assert width(interval(multilabel(truth, truth), name)) > 0.001


def test_too_few_rows_or_scarce_labels_have_no_interval():
    with pytest.raises(TooFewRowsError, match="10 rows or more"):
        interval(multilabel([{"a"}] * 5, [{"a"}] * 5), "macro_f1")
    with pytest.raises(TooFewRowsError, match="3 true rows of a class"):
        interval(multilabel(np.eye(30), np.eye(30)), "macro_f1")


@pytest.mark.parametrize("name", METRICS)
def test_sets_sparse_rows_and_repeats_compare_alike(name):
    sides = drawn(np.random.default_rng(6), 400, 3, models=2)
    expected = compare(*sides, name, multilabel=True)
    truth, old, new = sides
    assert expected.won.array.tolist() == ((old != truth) & (new == truth)).sum(0).tolist()
    assert expected.lost.array.tolist() == ((old == truth) & (new != truth)).sum(0).tolist()
    sets = ([set(np.flatnonzero(row).tolist()) for row in x] for x in sides)
    table = dict(zip(("truth", "old", "new"), sets, strict=True))
    for found in (
        compare(*([set(np.flatnonzero(row)) for row in x] for x in sides), name),
        compare(*(pd.Series([*map(np.flatnonzero, x)]) for x in sides), name),
        compare(*(pl.Series([np.flatnonzero(row).tolist() for row in x]) for x in sides), name),
        compare(*map(sparse.csr_array, sides), name),
        score(table, predicted=["old", "new"]).results["new"].difference(name),
    ):
        assert found.p_value == pytest.approx(expected.p_value)
        assert found.difference.low == pytest.approx(expected.difference.low)
        assert found.won == expected.won


def test_a_better_candidate_is_found_among_several():
    truth, old = drawn(np.random.default_rng(7), 200)
    found = compare(truth, old, {"same": old, "right": truth}, "hamming_loss")
    assert [x.verdict for x in found.values()] == ["inconclusive", "better"]


def test_results_of_different_rows_are_compared_by_their_intervals():
    random = np.random.default_rng(8)
    first, alike, worse = (multilabel(*drawn(random, 800, hard_rows=x)) for x in (0.1, 0.1, 0.3))
    assert compare_samples(first, alike, "macro_f1").verdict == "inconclusive"
    assert compare_samples(first, Multilabel.from_json(worse.to_json())).verdict == "worse"


@pytest.mark.parametrize("name", ["support[0]", "recall[0]", "exact_match"])
def test_equal_weights_give_about_the_interval_of_no_weights(name):
    rows = drawn(np.random.default_rng(9), 2000)
    plain, weighted = (interval(multilabel(*rows, weights=x), name) for x in (None, np.ones(2000)))
    assert (weighted.low, weighted.high) == pytest.approx((plain.low, plain.high), 0.003)


def test_a_printed_comparison_counts_decisions_since_a_row_can_win_several():
    truth, old = [{"sea", "sky"}, set()] * 10, [set()] * 20
    for found in (compare(truth, old, truth), compare(truth, old, {"new": truth})["new"]):
        text = " ".join(repr(found).split())
        assert "label decisions won decisions lost sea 10 0 sky 10 0" in text
        assert text.endswith("sum over labels 20 0")
