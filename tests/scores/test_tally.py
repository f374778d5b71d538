import copy
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import attrs
import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit, softmax

import tallymark
from tallymark import InputError, ScoreTally, TooFewRowsError, value_range
from tallymark._engine import pools
from tallymark.evidence import summaries

RANKING = (
    "roc_auc",
    "average_precision",
    "recall_at_fpr[0]",
    "recall_at_fpr[0.3]",
    "precision_at_recall[0]",
    "precision_at_recall[0.6]",
    "precision_at_recall[1]",
    "precision_at_k[1]",
    "precision_at_k[17]",
)
SUMMED = "log_loss", "brier_score", "expected_calibration_error"


def binary(rows=3000, spread=1.0, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(2, size=rows)
    return truth, (random.normal(size=rows) + truth - 0.5) * spread, random.random(rows)


def several(rows=600, classes=4):
    random = np.random.default_rng(1)
    truth = random.integers(classes, size=rows)
    logits = random.normal(size=(rows, classes)) + np.eye(classes)[truth]
    return truth, logits, random.random(rows)


def filled(*columns, size=97, **options):
    tally = ScoreTally(**options)
    for start in range(0, len(columns[0]), size):
        tally.update(*(None if x is None else x[start : start + size] for x in columns))
    return tally


def assert_within(curves, exact, name):
    low, high = value_range(curves, name)
    metric = tallymark.find_metric(name)
    for value in (metric(exact), metric(curves)):
        assert low - 1e-12 <= value <= high + 1e-12 or np.isnan([low, value, high]).all(), name


@pytest.mark.parametrize("options", [{}, {"capacity": 128}, {"capacity": 16, "exact": True}])
def test_few_distinct_scores_give_the_curves_and_intervals_of_one_call(options):
    truth, logits, _ = binary()
    scores = expit(logits).round(2)
    curves, whole = filled(truth, scores, **options).curves, tallymark.curves(truth, scores)
    assert curves == whole
    assert curves.roc_auc == pytest.approx(sklearn.metrics.roc_auc_score(truth, scores))
    assert curves.roc_auc_error == 0
    for name in ("roc_auc", "log_loss"):
        mine, theirs = tallymark.interval(curves, name), tallymark.interval(whole, name)
        assert (mine.low, mine.high) == pytest.approx((theirs.low, theirs.high))


SCORES = st.one_of(
    st.floats(allow_nan=False),
    st.floats(0, 1),
    st.floats(1 - 1e-14, 1 + 1e-14),
    st.sampled_from([0.0, -0.0, 0.5, 1.0, np.inf, -np.inf, 5e-324, -5e-324]),
)
ROWS = st.tuples(st.integers(0, 1), SCORES, st.sampled_from([0, 0.25, 1, 3]))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(ROWS, min_size=33, max_size=90), st.booleans(), st.integers(1, 40), st.randoms())
def test_bounds_hold_and_neither_batches_nor_order_nor_shards_matter(rows, weighted, size, random):
    def columns(some):
        truth, scores, weights = map(np.array, zip(*some, strict=True))
        return truth, scores, weights if weighted else None

    truth, scores, weights = columns(rows)
    curves = filled(truth, scores, weights, size=1000, capacity=16).curves
    random.shuffle(rows)
    shards = [filled(*columns(x), size=size, capacity=16) for x in (rows[:9], rows[9:])]
    other = sum(ScoreTally.from_json(shard.to_json()) for shard in shards).curves
    assert (other, other.roc_auc_error) == (curves, curves.roc_auc_error)
    assert len(curves.thresholds) <= 16
    exact = tallymark.curves(truth, scores, weights=weights)
    assert not abs(curves.roc_auc - exact.roc_auc) > curves.roc_auc_error + 1e-12
    for name in RANKING:
        assert_within(curves, exact, name)
    for threshold in curves.thresholds:
        assert curves.at(threshold) == exact.at(threshold)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_pool_holds_just_the_rows_between_its_ends(form, weighted, monkeypatch):
    monkeypatch.setattr(pools, "_AT_ONCE", 7)  # so that pools lie across the cuts
    truth, logits, weights = binary(1500, spread=5)
    scores = np.where(weights < 0.5, logits.round(1), expit(logits))
    scores[:3], weights = (np.inf, -np.inf, -0.0), weights if weighted else np.ones(1500)
    tally = filled(truth, scores, weights if weighted else None, capacity=200)
    low, high, found, rest = (tally + tally).curves._summary.pools.table
    assert 100 <= len(low) <= 200
    inside = (low[:, None] <= scores) & (scores <= high[:, None])
    assert (inside.sum(axis=0) == 1).all()
    assert np.isin([low, high], scores).all()
    assert found == pytest.approx(2 * inside @ (weights * truth))
    assert rest == pytest.approx(2 * inside @ (weights * (1 - truth)))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_bounds_are_reached_by_the_best_and_worst_order_in_each_pool(sign):
    truth = np.tile([0, 1], 16 * 3)
    scores = np.arange(2, 18).repeat(6) + (1 + sign * truth) * 1e-9
    curves, end = filled(truth, scores, capacity=16).curves, int(sign > 0)
    exact = sklearn.metrics.roc_auc_score(truth, scores)
    assert value_range(curves, "roc_auc")[end] == pytest.approx(exact)
    assert curves.roc_auc + sign * curves.roc_auc_error == pytest.approx(exact)
    apart = scores if sign > 0 else scores + np.arange(len(scores)) * 1e-13
    precision = sklearn.metrics.average_precision_score(truth, apart)
    reach = 1e-9 if sign > 0 else 0.02  # the worst end allows for rows of any small weight
    assert value_range(curves, "average_precision")[end] == pytest.approx(precision, abs=reach)


@pytest.mark.parametrize(
    "squeeze",
    [lambda x: x, lambda x: expit(x + 25), lambda x: expit(x - 300), lambda x: 0.3 + x * 1e-9],
    ids=["logits", "near 1", "near 0", "narrow"],
)
def test_the_resolution_follows_the_scores(squeeze):
    truth, logits, _ = binary(20_000)
    curves = filled(truth, squeeze(logits), size=3000, capacity=2048).curves
    exact = sklearn.metrics.roc_auc_score(truth, squeeze(logits))
    assert abs(curves.roc_auc - exact) <= curves.roc_auc_error < 3e-3
    assert "pooled" in str(curves)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("logits", [False, True])
def test_calibration_stays_exact_when_pooled(logits, weighted, monkeypatch):
    monkeypatch.setattr(summaries, "_AT_ONCE", 4)
    truth, odds, weights = binary(spread=3)
    weights, chances = weights if weighted else None, expit(odds)
    curves = filled(truth, odds if logits else chances, weights, capacity=16, logits=logits).curves
    assert (curves.log_loss, curves.brier_score) == pytest.approx(
        (
            sklearn.metrics.log_loss(truth, chances, sample_weight=weights),
            sklearn.metrics.brier_score_loss(truth, chances, sample_weight=weights),
        )
    )
    exact = tallymark.curves(truth, chances, weights=weights).reliability(15)
    for name, column in curves.reliability(15).to_columns().items():
        assert column == pytest.approx(exact.to_columns()[name])


@pytest.mark.parametrize("capacity", [64, 1 << 20])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("logits", [None, True])
def test_several_classes_agree_with_one_call(logits, weighted, capacity):
    truth, scores, weights = several()
    scores = scores.round() if logits else softmax(scores, axis=1)
    weights, options = weights if weighted else None, {"labels": range(4), "logits": logits}
    halves = [
        filled(truth[x], scores[x], weights[x] if weighted else None, capacity=capacity, **options)
        for x in (slice(300, None), slice(300))
    ]
    curves = pickle.loads(pickle.dumps(sum(halves))).curves
    exact = tallymark.curves_by_class(truth, scores, weights=weights, **options)
    assert (curves.roc_auc_error > 0) == (capacity == 64)
    assert abs(curves.roc_auc.macro - exact.roc_auc.macro) <= curves.roc_auc_error + 1e-12
    for name in (*RANKING, "roc_auc[2]"):
        assert_within(curves, exact, name)
    for name in (*SUMMED, "top_k_accuracy[1]", "top_k_accuracy[3]", "top_k_accuracy[9]"):
        assert value_range(curves, name) == pytest.approx(value_range(exact, name))
    assert curves[2].log_loss == pytest.approx(exact[2].log_loss)
    assert curves.to_columns()["support"] == pytest.approx(exact.to_columns()["support"])
    assert "macro average" in str(curves)


@pytest.mark.parametrize("labels", [None, range(4)])
def test_pooled_curves_pickle_and_copy_with_their_bounds(labels):
    truth, logits, _ = binary() if labels is None else several()
    curves = filled(truth, logits, labels=labels, logits=True, capacity=64).curves
    for twin in (pickle.loads(pickle.dumps(curves)), copy.deepcopy(curves)):
        assert twin == curves
        for name in ("roc_auc", "log_loss"):
            assert value_range(twin, name) == value_range(curves, name)


def test_what_needs_rows_is_refused_once_they_are_summed():
    truth, logits, weights = binary()
    one = filled(truth, logits, capacity=16).curves
    tied = filled(truth, logits.round(), weights, capacity=16).curves
    many = filled(*several()[:2], labels=range(4), logits=False, capacity=64).curves
    for call in (
        lambda: tallymark.interval(one),
        lambda: tallymark.interval(tied),
        lambda: tallymark.interval(many),
        lambda: tallymark.safe_threshold(one, recall=0.5),
        lambda: many.roc_auc_one_vs_one,
        lambda: value_range(one, tallymark.ScoreMetric("mine", lambda c: c.roc_auc)),
    ):
        with pytest.raises(TooFewRowsError, match="exact=True"):
            call()
    with pytest.raises(InputError, match="were pooled"):
        one.at(0.3)
    for curves in (one, many):
        with pytest.raises(InputError, match="not probabilities"):
            curves.log_loss  # noqa: B018
    with pytest.raises(InputError, match="divides 300"):
        filled(truth, logits, capacity=16, logits=True).curves.reliability(7)
    halved = softmax(several()[1], axis=1) / 2
    with pytest.raises(InputError, match="add up"):
        filled(several()[0], halved, labels=range(4), capacity=64).curves.brier_score  # noqa: B018


@pytest.mark.parametrize("capacity", [16, 1 << 20])
def test_half_precision_tensors_meet_thresholds_and_bins_at_their_own_precision(capacity):
    torch = pytest.importorskip("torch")
    scores = torch.tensor([0.7, 0.1] * 40, dtype=torch.bfloat16, requires_grad=True)
    tally = filled(torch.tensor([1, 0] * 40), scores, torch.ones(80), size=7, capacity=capacity)
    curves = ScoreTally.from_json(tally.to_json()).curves
    assert curves.at(0.7).accuracy == 1
    assert curves.reliability().totals == (40, 0, 0, 0, 0, 0, 40, 0, 0, 0)


def test_float32_batches_join_float64_ones_without_rounding_them(monkeypatch):
    monkeypatch.setattr(pools, "_AT_ONCE", 1)
    wide = np.array([0.1, 0.1 + 1e-12, 0.7, 1e300] * 20)
    narrow = np.array([0.1, 0.7, 0.7, 0.2] * 20, np.float32)
    truth, tally = [0, 1, 1, 0] * 20, ScoreTally(capacity=16)
    for scores in (wide, narrow):
        tally.update(truth, scores)
    assert tally.curves == tallymark.curves(truth * 2, np.append(wide, narrow))


def test_padded_sequences_are_counted_by_element_and_get_no_interval():
    truth, logits, _ = several()
    truth[::3] = -100
    options = {"labels": range(4), "logits": True, "ignore": -100}
    tally = filled(truth.reshape(30, 20), logits.reshape(30, 20, 4), size=8, **options)
    kept = truth >= 0
    expected = sklearn.metrics.log_loss(truth[kept], softmax(logits[kept], axis=1))
    assert tally.curves.log_loss == pytest.approx(expected)
    assert (tally.rows, tally.ignored, tally.curves.ignored) == (400, 200, 200)
    with pytest.raises(InputError, match="element"):
        tallymark.interval(tally.curves)
    with pytest.raises(InputError, match="shape"):
        tally.update(truth.reshape(30, 20), logits.reshape(30, 4, 20))


def test_a_batch_may_lack_the_positive_class_but_the_whole_may_not():
    tally = ScoreTally("spam", missing="drop")
    tally.update([], [])
    tally.update(["ham", "eggs", None], [0.1, 0.5, 0.2])
    with pytest.raises(InputError, match="positive is 'spam'"):
        tally.curves  # noqa: B018
    tally.update(pd.Series(["spam", "spam"]), [0.3, np.nan], [2, 1])
    curves = tally.curves
    assert (curves.labels, curves.roc_auc, curves.dropped) == (("not spam", "spam"), 0.5, 2)
    assert (curves.positives.total, curves.negatives.total) == (2, 2)


def test_a_categorical_keeps_its_order_and_columns_are_matched_by_name():
    one = ScoreTally("a")
    one.update(pd.Categorical(["a"], ["b", "a"]), [0.5])
    assert ScoreTally.from_json(one.to_json()).curves.labels == ("b", "a")
    many = ScoreTally(labels=["a", "b"])
    many.update(["a"], pd.DataFrame({"b": [0.1], "a": [0.9]}))
    many.update(["b"], {"a": [0.2], "b": [0.8]})
    assert many.curves.top_k_accuracy(1) == 1


@pytest.mark.parametrize(
    "batch",
    [([0, 1], [0.5]), ([0, 1], [0.5, np.nan]), (["a"], [0.5]), ([2], [0.5]), ([0], [0.5], [-1])],
)
def test_a_refused_batch_changes_nothing(batch):
    tally = filled([0, 1], [0.1, 0.2])
    before = tally.to_json()
    with pytest.raises(InputError):
        tally.update(*batch)
    assert tally.to_json() == before


def test_a_batch_that_is_interrupted_while_pooling_changes_nothing(monkeypatch):
    truth, logits, _ = binary(200)
    tally = filled(truth, logits, capacity=16)
    before = tally.to_json()

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(summaries.CalibrationSums, "plus", interrupt)
        with pytest.raises(KeyboardInterrupt):
            tally.update(truth, logits)
    assert tally.to_json() == before


@pytest.mark.parametrize("labels", [None, [0, 1]])
def test_buffers_copies_and_earlier_curves_are_independent(labels):
    truth, weights = np.array([0, 1], np.int8), np.ones(2)
    scores = np.array([0.2, 0.9] if labels is None else [[0.8, 0.2], [0.1, 0.9]])
    tally = ScoreTally(labels=labels)
    tally.update(truth, scores, weights)
    truth[:], scores[:], weights[:] = 1, 0.5, 7
    twins, curves = [copy.copy(tally), copy.deepcopy(tally), sum([tally])], tally.curves
    tally.update(truth, scores)
    tally.reset()
    assert tally.rows == 0
    assert np.isnan(tally.curves.brier_score)
    for found in (curves, *(twin.curves for twin in twins)):
        assert found.brier_score == pytest.approx(0.025)


def test_threads_can_share_a_tally_and_batches_may_be_single_rows():
    truth, logits, _ = binary(400)
    tally = ScoreTally(capacity=64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(tally.update, truth[:, None], logits[:, None]))
    assert tally.curves == filled(truth, logits, capacity=64).curves


def test_what_is_kept_does_not_grow_with_the_rows():
    truth, logits, _ = several(2000, 20)
    options = {"labels": range(20), "logits": True, "capacity": 2000, "size": 500}
    few, many = (filled(truth[:n], logits[:n], **options) for n in (500, 2000))
    assert len(pickle.dumps(many)) < 1.2 * len(pickle.dumps(few))


@pytest.mark.parametrize(
    "options",
    [
        {"positive": 1, "labels": [0, 1]},
        {"labels": [0]},
        {"missing": "wrong"},
        {"logits": "yes"},
        {"exact": "no"},
        {"capacity": 0},
        {"labels": [0, 1], "ignore": 1},
    ],
)
def test_bad_options_are_refused_at_once(options):
    with pytest.raises(InputError):
        ScoreTally(**options)


def test_tallies_with_other_options_do_not_add():
    with pytest.raises(InputError, match="logits is True in one"):
        ScoreTally(logits=True) + ScoreTally()


@pytest.mark.parametrize("capacity", [16, 1000])
def test_damaged_json_is_refused_whichever_part_is_hit(capacity):
    text = filled(*binary(100)[:2], capacity=capacity).to_json()

    def paths(node, path=()):
        keys = node if isinstance(node, dict) else range(len(node)) if type(node) is list else ()
        for key in keys:
            yield (*path, key)
            yield from paths(node[key], (*path, key))

    for *path, last in paths(json.loads(text)):
        node = document = json.loads(text)
        for key in path:
            node = node[key]
        node[last] = -1.5
        with pytest.raises(InputError):
            ScoreTally.from_json(json.dumps(document))
    with pytest.raises(InputError, match="upgrade"):
        ScoreTally.from_json(text.replace('"format": 1', '"format": 2'))


def test_rows_whose_class_is_settled_last_can_wait_in_a_tally_for_each_reading():
    truth, logits, _ = several()
    options, late = {"labels": range(4), "logits": True, "capacity": 64}, truth == 3
    sure = filled(truth[~late], logits[~late], **options)
    readings = {code: filled([code] * late.sum(), logits[late], **options) for code in (0, 3)}
    curves = attrs.evolve((sure + readings[3]).curves, labels=tuple("abcd"), dropped=5)
    assert curves["d"].roc_auc == filled(truth, logits, **options).curves[3].roc_auc
    assert curves["d"].dropped == 5


def test_a_one_hot_truth_is_refused_in_a_sum_of_small_tallies():
    tally = ScoreTally()
    tally.update(np.eye(3, dtype=int), np.eye(3))
    with pytest.raises(InputError, match="looks one-hot"):
        sum([tally] * 4)
