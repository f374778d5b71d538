import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import metrics

import tallymark
from tallymark import InputError, Multilabel, multilabel, score
from tallymark.counts.multilabel import find_multilabel_metric

NAMES = ["cloud", "sea", "sky"]
TRUTH = np.array([[0, 1, 1], [0, 0, 1], [1, 0, 0], [0, 0, 0]])
PREDICTED = np.array([[0, 0, 1], [0, 0, 1], [1, 1, 0], [0, 0, 0]])


def as_sets(matrix, names=NAMES):
    return [{names[i] for i in np.flatnonzero(row)} for row in matrix]


def as_lists(matrix):
    return list(map(sorted, as_sets(matrix)))


def drawn(seed, rows, labels):
    random = np.random.default_rng(seed)
    truth = random.random((rows, labels)) < 0.3
    return truth, truth ^ (random.random((rows, labels)) < 0.2)


@pytest.mark.parametrize("form", ["always", "never"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_every_average_agrees_with_scikit_learn(monkeypatch, form, weighted, container):
    monkeypatch.setenv("TALLYMARK_JIT", form)
    truth, predicted = drawn(0, 300, 6)
    truth[:, 0] |= ~(truth | predicted).any(axis=1)  # scikit-learn gives an empty row 0
    weights = np.random.default_rng(1).random(300) if weighted else None
    tags = multilabel(container(truth), container(predicted), weights=weights)
    for name in ("precision", "recall", "f1", "jaccard"):
        for average in ("macro", "micro", "weighted", "samples"):
            expected = getattr(metrics, f"{name}_score")(
                truth, predicted, average=average, sample_weight=weights, zero_division=0
            )
            assert getattr(getattr(tags, name), average) == pytest.approx(expected)
            assert tags.metric(f"{average}_{name}") == pytest.approx(expected)
    options = {"sample_weight": weights}
    assert tags.exact_match == pytest.approx(metrics.accuracy_score(truth, predicted, **options))
    assert tags.hamming_loss == pytest.approx(metrics.hamming_loss(truth, predicted, **options))
    squares = metrics.multilabel_confusion_matrix(truth, predicted, **options)
    assert np.allclose([tags.matrix(label).counts for label in tags.labels], squares)
    (tn, fp), _ = squares.sum(axis=0)
    assert tags.metric("micro_specificity") == pytest.approx(tn / (tn + fp))
    assert tags.specificity.micro == pytest.approx(tn / (tn + fp))


FORMS = {
    "sets": as_sets,
    "lists": as_lists,
    "lists with repeats": lambda x: [row * 2 for row in as_lists(x)],
    "generator": lambda x: iter(as_sets(x)),
    "pandas lists": lambda x: pd.Series(as_lists(x)),
    "polars lists": lambda x: pl.Series(as_lists(x)),
    "arrow lists": lambda x: pa.array(as_lists(x)),
    "frame of lists": lambda x: pd.DataFrame({"tags": as_lists(x)}),
    "floats": lambda x: x.astype(np.float16),
    "nested lists": lambda x: x.tolist(),
    "list of arrays": list,
    "sparse": sparse.coo_matrix,
    "shuffled frame": lambda x: pd.DataFrame(x, columns=NAMES).iloc[:, ::-1],
    "numbered frame": lambda x: pd.DataFrame(x).astype("Int64"),
    "polars frame": lambda x: pl.DataFrame(x.astype(bool), NAMES, orient="row"),
    "tensor": lambda x: pytest.importorskip("torch").tensor(x),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_input_gives_the_same_result(form):
    expected, convert = multilabel(TRUTH, PREDICTED, NAMES), FORMS[form]
    assert multilabel(convert(TRUTH), convert(PREDICTED), NAMES) == expected
    assert multilabel(TRUTH, convert(PREDICTED), NAMES) == expected
    assert dict(expected.recall) == {"cloud": 1, "sea": 0, "sky": 1}


def test_a_row_with_no_label_on_either_side_is_exact_but_in_no_samples_average():
    tags = multilabel(TRUTH, PREDICTED)
    assert (tags.exact_match, tags.hamming_loss) == (2 / 4, 2 / 12)
    assert tags.f1.samples == pytest.approx((2 / 3 + 1 + 2 / 3) / 3)
    assert tags.specificity.samples == pytest.approx((1 + 1 + 1 / 2 + 1) / 4)


def test_lists_of_0_and_1_are_read_only_where_they_have_one_reading():
    with pytest.raises(InputError, match="could be indicators, or the labels 0 and 1"):
        multilabel([[0, 1], [1, 0]], [[1, 0], [1, 0]])
    assert multilabel([[0, 1], [1, 0]], [[1, 1], [1, 0]]).exact_match == 0.5
    assert multilabel([[0, 1], [1, 0]], [[1, 0], [1]]).recall[0] == 0.5
    assert multilabel([{0, 1}], [{1, 0}]).support == {0: 1, 1: 1}


@pytest.mark.parametrize(
    ("truth", "predicted", "options", "message"),
    [
        (TRUTH, PREDICTED * 0.7, {}, "predicted holds a value other than 0 and 1.*threshold"),
        (TRUTH * 2, sparse.csr_array(PREDICTED), {}, "truth holds a value other than 0 and 1"),
        (TRUTH, sparse.csr_array(PREDICTED * 2), {}, "in 3 rows, first at row 0"),
        (TRUTH, PREDICTED[:, :2], {}, "predicted has 2 columns, but there are 3 labels"),
        (TRUTH, PREDICTED[:3], {}, "truth has 4 rows but predicted has 3"),
        (TRUTH[None], PREDICTED[None], {}, "needs two dimensions"),
        (["a|b"], ["a"], {}, "single value.*use confusion"),
        ([[1, 0, 0], [1, 0]], [[1, 0, 0]] * 2, {}, "differ in length"),
        ([{"a"}], [{"b"}], {"labels": ["a"]}, "unlisted label \\('b'\\)"),
        ([[1, 0, -100], [0, 0, 1]], [[1, 0, 0]] * 2, {}, "other than 0 and 1 \\(such as -100"),
        ([{"a"}], [{1}], {}, "mix text"),
        ([{"a"}, None], [{"a"}] * 2, {}, "truth is missing in 1 row, first at row 1"),
        ([{"a"}], [None], {"missing": "wrong"}, "has an empty set"),
        ({"a": [1], "b": [0]}, {"a": [1], "c": [0]}, {}, "differs in 'b', 'c'"),
    ],
)
def test_bad_input_is_refused_with_a_remedy(truth, predicted, options, message):
    with pytest.raises(InputError, match=message):
        multilabel(truth, predicted, **options)


def test_a_dropped_row_is_accounted_for_and_brings_no_label():
    tags = multilabel([{"a"}, None, ["a", None], {"c"}], [{"a"}, {"b"}, [], np.nan], missing="drop")
    assert (tags.labels, tags.rows, tags.dropped) == (("a",), 1, 3)
    assert "3 rows dropped" in str(tags)
    assert tags.to_dict("val/")["val/rows_dropped"] == 3
    gapped = np.where([[0], [1], [0], [0]], np.nan, PREDICTED)
    kept = multilabel(TRUTH, gapped, weights=[1, 2, 3, 4], missing="drop")
    assert (kept.dropped, kept.total, kept.exact_match) == (1, 8, 0.5)


ROWS = st.lists(st.tuples(*[st.sets(st.sampled_from("abcde"))] * 2), max_size=12)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.lists(ROWS, min_size=1, max_size=4))
def test_batches_add_by_label_through_json_and_pickle(batches):
    def count(rows):
        return multilabel([row[0] for row in rows], [row[1] for row in rows])

    whole = count([row for batch in batches for row in batch])
    total = sum(Multilabel.from_json(count(batch).to_json()) for batch in batches)
    assert total == whole == pickle.loads(pickle.dumps(whole))
    assert total.to_json() == whole.to_json()


def test_what_is_kept_is_the_same_however_many_rows_are_batched_and_stops_growing():
    truth, predicted = drawn(2, 60_000, 12)
    whole = multilabel(truth, predicted)
    parts = [multilabel(sparse.csr_array(truth[i::7]), predicted[i::7]) for i in range(7)]
    assert Multilabel.merged(parts).to_json() == whole.to_json()
    assert len(json.loads(whole.to_json())["sample_sizes"]) < 256 * 4**3


def test_repeats_count_as_the_rows_that_they_stand_for():
    counts, weights = np.array([3, 1, 20, 2]), np.array([0.5, 2, 1, 4])
    rows = [x.repeat(counts, axis=0) for x in (TRUTH, PREDICTED)]
    table = {"truth": as_sets(rows[0]), "new": as_sets(rows[1]), "w": weights.repeat(counts)}
    for name in (None, "w"):
        found = score(table, predicted="new", labels=NAMES, weights=name).results["new"].multilabel
        assert found == multilabel(*rows, NAMES, table.get(name))


@pytest.mark.parametrize("key", ["by_label", "kinds", "kind_amounts", "sample_marks", "rows"])
@pytest.mark.parametrize("value", [None, "x", -1, 7, [[1], [2, 3]], [[9] * 4]])
def test_damaged_json_is_refused(key, value):
    document = json.loads(multilabel(TRUTH, PREDICTED).to_json()) | {key: value}
    with pytest.raises(InputError, match="damaged"):
        Multilabel.from_json(json.dumps(document))


@pytest.mark.parametrize("name", ["accuracy", "mcc", "youden_j", "roc_auc", "samples_nothing"])
def test_a_metric_of_one_label_a_row_is_refused_without_data(name):
    with pytest.raises(InputError, match="Choose exact_match"):
        find_multilabel_metric(name)


def test_a_metric_knows_its_direction_and_pickles():
    metric = pickle.loads(pickle.dumps(find_multilabel_metric("samples_false_negative_rate")))
    assert not metric.higher_is_better
    assert metric(multilabel(TRUTH, PREDICTED)) == pytest.approx(0.5 / 3)
    assert multilabel(TRUTH, PREDICTED, NAMES).metric(tallymark.find_metric("f2[sky]")) == 1


def test_taking_a_label_out_leaves_no_stale_samples_average():
    recall = multilabel(TRUTH, PREDICTED, NAMES).recall.without("sea")
    assert recall.macro == recall.micro == 1
    with pytest.raises(InputError, match="count again"):
        _ = recall.samples
