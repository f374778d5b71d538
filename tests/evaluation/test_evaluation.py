import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallymark
from tallymark import (
    InputError,
    confusion,
    cross_validate,
    evaluate,
    fit,
    load_model,
    predict,
    split,
)

RATIO = load_model("ratio")


@pytest.mark.parametrize(
    "wrap",
    [
        pd.DataFrame,
        lambda t: pd.DataFrame(t).astype({"width": "Int64", "label": "category"}),
        pl.DataFrame,
        pa.table,
        lambda t: pd.DataFrame(t).to_records(index=False),
    ],
)
def test_every_kind_of_table_gives_the_same_matrix(wrap, paintings):
    table = {name: column.tolist() for name, column in paintings.items()}
    expected = confusion(table["label"], predict(RATIO, table), labels=RATIO.labels)
    assert evaluate(RATIO, wrap(table)) == evaluate(RATIO, table, table["label"]) == expected


@pytest.mark.parametrize(
    ("table", "truth", "message"),
    [
        (
            {"Width": [1], "height": [1]},
            "label",
            "no column 'width'. The columns are 'Width', 'height'",
        ),
        ({"width": [1], "height": [1, 2], "label": ["other"]}, "label", "rows"),
        ({"width": [1], "height": [1]}, "width", "both the truth and a feature"),
        ([[1, 1]], "label", "A table is"),
    ],
)
def test_a_bad_table_is_refused(table, truth, message):
    with pytest.raises(InputError, match=message):
        evaluate(RATIO, table, truth)


def test_a_listed_extra_class_counts_as_missed():
    table = {"width": [2, 2], "height": [1, 1], "label": ["landscape", "still life"]}
    matrix = evaluate(fit(RATIO, table, labels=["still life"]), table, labels=["still life"])
    assert (matrix.labels, matrix.accuracy) == ((*RATIO.labels, "still life"), 0.5)


def test_rows_without_a_size_follow_the_missing_policy():
    table = {"width": [2, None, 2], "height": [1, 1, 1], "label": ["landscape"] * 3}
    assert evaluate(fit(RATIO, table, missing="drop"), table, missing="drop").dropped == 1
    assert evaluate(RATIO, table, missing="wrong").accuracy == 2 / 3
    with pytest.raises(InputError, match="first at row 2"):
        evaluate(RATIO, table | {"height": [1, 1, 0]}, missing="drop")


@given(st.lists(st.integers(3, 60), min_size=1, max_size=8), st.integers(0, 9))
def test_a_split_is_disjoint_complete_stratified_and_seeded(sizes, seed):
    truth = np.repeat(range(len(sizes)), sizes)
    parts = split(truth, validation=0.1, seed=seed)
    assert parts == split(truth.tolist(), validation=0.1, seed=seed)
    assert sorted([*parts.train, *parts.validation, *parts.test]) == list(range(len(truth)))
    for rows, share in ((parts.train, 0.7), (parts.validation, 0.1), (parts.test, 0.2)):
        counts = np.bincount(truth[rows], minlength=len(sizes))
        assert counts.min() >= 1
        assert np.abs(counts - np.array(sizes) * share).max() <= 1.2


def test_rounding_over_many_small_classes_keeps_the_overall_share():
    truth = np.repeat(range(100), 7)
    assert len(split(truth).test) == 140
    assert split(truth, seed=1) != split(truth)


def test_every_row_is_as_likely_to_be_held_out():
    held = np.bincount(np.concatenate([split([0] * 10, seed=seed).test for seed in range(500)]))
    assert held.min() > 70
    assert held.max() < 130


@pytest.mark.parametrize("grouped", [False, True])
def test_balance_gives_every_class_the_same_rows(paintings, grouped):
    parts = split(
        paintings["label"],
        validation=0.2,
        balance=True,
        groups=np.arange(600) // 4 if grouped else None,
    )
    for rows in (parts.train, parts.validation, parts.test):
        assert len(set(np.unique(paintings["label"][rows], return_counts=True)[1])) == 1


@pytest.mark.parametrize("seed", range(4))
def test_groups_stay_on_one_side(paintings, seed):
    groups = np.random.default_rng(0).zipf(1.3, 600) % 97
    parts = split(paintings["label"], groups=groups, seed=seed)
    assert not set(groups[parts.train]) & set(groups[parts.test])
    assert len(parts.train) + len(parts.test) == 600
    assert 100 < len(parts.test) < 140


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation": 0.2}, "'rare' has only 2 rows"),
        ({"groups": [1, 2, 3, 4, 4]}, "'rare' has only 1 group"),
        ({"test": 20}, "shares"),
        ({"seed": None}, "seed"),
    ],
)
def test_a_split_that_cannot_be_made_says_why(options, message):
    with pytest.raises(InputError, match=message):
        split(["a", "a", "a", "rare", "rare"], **options)


def test_a_split_refuses_several_labels_a_row():
    with pytest.raises(InputError, match="one label for each row"):
        split(np.eye(4, dtype=int))


class Memoriser:
    features, labels = ("id",), ("landscape", "portrait", "other")

    def __init__(self, seen=()):
        self.seen = dict(seen)

    def predict_codes(self, data):
        return np.array([self.seen.get(row, 2) for row in data["id"]], int)

    def fitted(self, data, truth_codes, *, weights):
        return Memoriser(zip(data["id"], truth_codes, strict=True))


def test_cross_validation_never_predicts_a_row_or_group_that_it_saw(paintings):
    table = {"id": np.arange(600) // 3, "label": paintings["label"]}
    assert set(cross_validate(Memoriser(), table).predicted) != {"other"}
    assert set(cross_validate(Memoriser(), table, groups="id").predicted) == {"other"}


def test_folds_add_up_to_the_matrix_of_the_predictions(paintings):
    result = cross_validate(RATIO, paintings, folds=4)
    assert (
        sum(result.folds)
        == result.matrix
        == confusion(paintings["label"], result.predicted, RATIO.labels)
    )
    assert [fold.total for fold in result.folds] == [150] * 4
    assert result == cross_validate(RATIO, paintings, folds=4)
    assert "fold" in repr(result)


def test_a_bad_row_inside_a_fold_is_named_by_its_place_in_the_table(paintings):
    width = paintings["width"].copy()
    width[[412, 500, 599]] = 0
    with pytest.raises(InputError, match="3 rows, first at row 412"):
        cross_validate(RATIO, {**paintings, "width": width})


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame([[1, 1, 1]], columns=["width", "width", "height"]), "two columns named"),
        ({"width": np.ones((2, 2)), "height": [1, 1]}, "one value for each row"),
        ({"width": np.ma.array([1, 2], mask=[0, 1]), "height": [1, 1]}, "missing in 1 row"),
        ({"width": [[1], [1, 2]], "height": [1, 1]}, "differ in length"),
    ],
)
def test_a_malformed_table_is_refused(table, message):
    with pytest.raises(InputError, match=message):
        tallymark.predict(tallymark.load_model("ratio"), table)


def test_numbers_as_labels_are_predicted_as_numbers():
    model = tallymark.load_model("ratio", labels=[7, 8, 9])
    predicted = tallymark.predict(model, {"width": [2, 1, 1], "height": [1, 2, 1]})
    assert (predicted.dtype.kind, predicted.tolist()) == ("i", [7, 8, 9])


def test_rows_without_a_group_are_dropped_from_the_folds(paintings):
    groups = [None if row < 10 else row % 30 for row in range(600)]
    model = tallymark.load_model("ratio")
    found = tallymark.cross_validate(model, paintings, groups=groups, missing="drop")
    assert (found.matrix.total, found.matrix.dropped) == (590, 10)


def test_nothing_to_fit_or_split_is_refused(paintings):
    with pytest.raises(InputError, match="no rows to fit on"):
        tallymark.fit(tallymark.load_model("ratio"), paintings, weights=np.zeros(600))
    with pytest.raises(InputError, match="no rows to split"):
        tallymark.split([])


def test_classes_that_groups_cannot_carry_to_both_parts_are_named():
    # Each pair of three groups shares a class, so some class has both of its groups in one part.
    with pytest.raises(InputError, match="too few groups"):
        tallymark.split([*"aabbcc"], groups=[0, 1, 1, 2, 2, 0])
