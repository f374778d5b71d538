"""What a loop collects with `append` or `extend`: lists of arrays, tensors and NumPy numbers."""

from collections import Counter, deque

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallymark
from tallymark import InputError, Tally, confusion

MASKED = np.ma.array([[0, 1, 1], [1, 1, 0]], mask=[[0, 0, 1], [0, 0, 0]])
MASKED_ROWS = {
    "a list": list(MASKED),
    "a tuple": tuple(MASKED),
    "a deque": deque(MASKED),
    "a dict's values": dict(enumerate(MASKED)).values(),
    "after a plain row": [MASKED.data[1], MASKED[0]],
    "of two dtypes": [MASKED[0], MASKED[1].astype("i1")],
}


def pairs(matrix):
    labels = [*matrix.labels, None]
    cells = zip(*(x.tolist() for x in matrix.cells[1:]), strict=True)
    return {(labels[true], labels[called]): count for true, called, count in cells}


@pytest.mark.parametrize("rows", MASKED_ROWS.values(), ids=MASKED_ROWS)
def test_a_list_of_masked_arrays_keeps_its_masks(rows):
    truth = np.array([[0, 1, 0], [1, 1, 0]])
    assert confusion(truth, rows, missing="drop").dropped == 1
    assert tallymark.curves(truth, rows, missing="drop").dropped == 1
    assert tallymark.multilabel(truth, rows, missing="drop").dropped == 1
    with pytest.raises(InputError, match="missing"):
        confusion(truth, truth, weights=rows)
    with pytest.raises(ValueError, match=r"only 0 and 1|an array or a list"):
        tallymark.sklearn.f1_score(truth, rows, average="macro")


def test_lists_of_lists_of_masked_arrays_keep_their_masks():
    assert confusion([list(MASKED)] * 2, [MASKED.data] * 2, missing="drop").dropped == 2


def test_arrays_of_unlike_dtypes_are_not_rounded_to_one():
    rows = [np.array([2**60, 2**60 + 1, 7]), np.array([1.0, 2.0, 3.0])]
    assert confusion(rows, rows).labels == (1, 2, 3, 7, 2**60, 2**60 + 1)


@pytest.mark.parametrize("shape", [(6,), (6, 1), (2, 3)])
def test_a_list_of_tensors_is_their_stack(shape):
    torch = pytest.importorskip("torch")
    truth = torch.tensor([0, 1, 1, 0, 1, 1]).reshape(shape)
    scores = torch.tensor([0.1, 0.7, 0.2, 0.4, 0.9, 0.8], requires_grad=True).reshape(shape)
    assert confusion(list(truth), list(scores > 0.5)).counts.tolist() == [[2, 0], [1, 3]]
    curves = tallymark.curves(list(truth), list(scores.bfloat16()))
    assert (curves.roc_auc, curves.at(0.7).counts.tolist()) == (7 / 8, [[2, 0], [1, 3]])
    with pytest.raises(InputError, match="cpu"):
        confusion(list(truth.to("meta")), truth)


KINDS = [float, np.float64, np.float32, np.int64, np.int32, np.int16, np.int8, np.uint8, int]


@given(st.lists(st.tuples(st.sampled_from(KINDS), st.integers(0, 3)), min_size=1, max_size=60))
def test_boxed_numbers_of_any_types_count_by_value(form, items):
    truth = [kind(value) for kind, value in items]
    values = [value for _, value in items]
    assert pairs(confusion(truth, truth[::-1])) == Counter(zip(values, values[::-1], strict=True))


def test_numbers_of_two_types_with_the_same_bits_stay_apart(form):
    bits = np.float64(2).view(np.int64)
    assert confusion([2.0, bits, 2.0], [bits, 2.0, -0.0]).labels == (0, 2, int(bits))


@given(st.lists(st.none() | st.sampled_from([-1, 0, 1, 255, 32767, 32768, 65537]), min_size=1))
def test_numbers_with_gaps_count_by_value(values):
    truth = [1] * len(values)
    expected = Counter((1, value) for value in values)
    for column in pd.Series(values, dtype="Int64"), np.array(values, float):
        assert pairs(confusion(truth, column, missing="wrong")) == expected


@pytest.mark.parametrize("wrap", [pd.Series, lambda x: x.astype("f4"), lambda x: x.astype("u8")])
def test_a_tally_copies_batches_of_whole_numbers_in_any_container(wrap):
    random, tally, expected = np.random.default_rng(0), Tally(ignore=3), Counter()
    for size in (5, 9000, 1, 40):
        truth, predicted, weights = random.integers(1, [[4], [3], [9]], (3, size))
        for true, called, weight in zip(truth, predicted, weights, strict=True):
            expected[true, called] += weight * (true != 3)
        batch = wrap(truth), wrap(predicted)
        tally.update(*batch, iter(weights.tolist()))
        batch[0][:] = 2
    assert pairs(tally.matrix) == +expected


def test_groups_and_clusters_may_be_lists_of_one_number_arrays():
    ids, truth, predicted = [np.array(x) for x in (7, 7, 8, 8)], [0, 1, 0, 1], [0, 1, 0, 0]
    assert dict(tallymark.confusion_by(ids, truth, predicted).metric("accuracy")) == {7: 1, 8: 0.5}
    assert confusion(truth, predicted, clusters=ids).clusters == "2 clusters"


def test_a_void_label_may_be_an_array_of_one_number():
    assert confusion([1, -100], [1, 0], ignore=np.array(-100)).ignored == 1


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([[1, -1], [-1, 1]], "other than 0 and 1"),
        ([[1, 0, -100], [0, 1, -100]], "other than 0 and 1"),
        ([np.eye(2, 3), np.eye(2, 3)], "list of batches"),
    ],
)
def test_rows_that_are_neither_sets_nor_indicators_are_refused(rows, cause):
    with pytest.raises(InputError, match=cause):
        tallymark.multilabel(rows, rows[::-1])


@pytest.mark.parametrize("wrap", [deque, pl.Series, list])
def test_the_drop_in_takes_rows_of_indicators_as_rows(wrap):
    truth = np.array([[1, 0, 1], [0, 1, 1], [1, 1, 0], [0, 0, 1]])
    predicted = np.array([[1, 0, 0], [0, 1, 1], [1, 0, 0], [0, 1, 1]])
    assert tallymark.sklearn.accuracy_score(wrap(truth), wrap(predicted)) == 1 / 4


def test_sample_weights_may_be_a_list_of_tensors():
    torch = pytest.importorskip("torch")
    weights = list(torch.tensor([1, 3], dtype=torch.bfloat16, requires_grad=True))
    assert tallymark.sklearn.accuracy_score([0, 1], [0, 0], sample_weight=weights) == 1 / 4
