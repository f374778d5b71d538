import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tallymark
from tallymark import ConfusionMatrix, InputError, Tally, compare, confusion, confusion_by

MASKS, GUESSES = np.random.default_rng(0).integers(0, 2, (2, 4, 6, 6))


def tallied(truth, predicted):
    tally = Tally()
    tally.update(truth, predicted)
    return tally.matrix


CALLS = {
    "confusion": confusion,
    "tally": tallied,
    "groups": lambda truth, predicted: confusion_by(np.zeros(np.shape(truth)), truth, predicted),
    "compare": lambda truth, predicted: compare(truth, predicted, predicted),
}
WRAPS = {
    "integers": lambda x: x,
    "floats": lambda x: x.astype(np.float32),
    "booleans": lambda x: x.astype(bool),
    "lists": lambda x: x.tolist(),
    "tensors": lambda x: pytest.importorskip("torch").tensor(x),
}


@pytest.mark.parametrize("wrap", WRAPS)
def test_a_matrix_remembers_and_says_that_it_counts_elements(wrap):
    masks, guesses = WRAPS[wrap](MASKS), WRAPS[wrap](GUESSES)
    matrix, tally = confusion(masks, guesses), Tally()
    for batch in ([0], [0]), (masks, guesses), ([0], [0]):
        tally.update(*batch)
    for found in (
        matrix,
        confusion([0], [0]) + matrix,
        tally.matrix,
        confusion_by(MASKS, masks, guesses)[1],
        pickle.loads(pickle.dumps(matrix)),
        ConfusionMatrix.from_json(matrix.to_json()),
        tallymark.curves(masks, guesses).at(0.5),
    ):
        assert found.elementwise
        assert "counted element by element" in repr(found)
    assert matrix == confusion(MASKS.ravel(), GUESSES.ravel())


@pytest.mark.parametrize("shape", [(-1,), (-1, 1), (1, -1, 1)])
def test_axes_of_length_one_leave_rows_independent(shape):
    matrix = confusion(MASKS.reshape(shape), GUESSES.reshape(shape))
    assert tallymark.interval(matrix).estimate == (MASKS == GUESSES).mean()


@pytest.mark.parametrize(
    "call",
    [
        lambda: tallymark.interval(confusion(MASKS, GUESSES)),
        lambda: tallymark.interval(confusion_by(GUESSES, MASKS, GUESSES)),
        lambda: tallymark.interval(tallymark.curves(MASKS, GUESSES)),
        lambda: tallymark.safe_threshold(tallymark.curves(MASKS, GUESSES), recall=0.5),
        lambda: compare(MASKS, GUESSES, MASKS),
        lambda: tallymark.compare_auc(MASKS, GUESSES, MASKS),
    ],
)
def test_no_uncertainty_is_given_for_elements(call):
    with pytest.raises(InputError, match=r"not independent.*clusters=.*ravel\(\)"):
        call()


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("wrap", WRAPS)
@pytest.mark.parametrize(("shape", "axis"), [((20,), 1), ((1,), 1), ((2, 5), 2), ((2, 3, 3), 1)])
def test_one_hot_rows_on_both_sides_are_refused(call, wrap, shape, axis):
    codes = np.arange(np.prod(shape)).reshape(shape)
    sides = (np.moveaxis(np.eye(10, dtype=int)[x % 10], -1, axis) for x in (codes, codes + 1))
    with pytest.raises(InputError, match=rf"one-hot.*argmax\({axis}\).*ravel\(\)"):
        CALLS[call](*map(WRAPS[wrap], sides))


@pytest.mark.parametrize("call", CALLS)
def test_a_one_hot_truth_of_ten_rows_is_refused_whatever_is_predicted(call):
    truth = np.eye(2, dtype=int)[[0] * 9 + [1]]
    with pytest.raises(InputError, match="one-hot"):
        CALLS[call](truth, np.zeros_like(truth))
    with pytest.raises(InputError, match=r"one-hot.*curves_by_class"):
        tallymark.curves(truth, [[0.9, 0.1]] * 10)
    with pytest.raises(InputError, match="one-hot"):
        tallymark.ScoreTally().update(truth, [[0.9, 0.1]] * 10)


@given(array_shapes(min_dims=2, max_dims=4, min_side=2, max_side=6), st.data())
def test_one_stray_element_anywhere_makes_it_a_mask(shape, data):
    truth = np.zeros(shape, int)
    truth[..., 0] = 1
    predicted = truth.copy()
    place = data.draw(st.integers(0, truth.size - 1))
    predicted.flat[place] = data.draw(st.sampled_from([1 + truth.flat[place], 2]))
    assert confusion(predicted, truth).accuracy == (truth.size - 1) / truth.size
    if truth.size < 10 * shape[-1]:
        assert confusion(truth, predicted).total == truth.size
    assert confusion(predicted.tolist(), truth.tolist()).total == truth.size


def test_a_tally_of_tags_takes_batches_that_look_one_hot():
    tally = Tally()
    for batch in ([[0, 1, 0, 0]], [[0, 1, 1, 0]], np.eye(10, 10)):
        tally.update(batch, batch)
    assert tally.matrix.total == 108


@pytest.mark.parametrize("kind", [Tally, tallymark.ScoreTally])
@pytest.mark.parametrize("wrap", [np.array, list, np.ndarray.tolist])
def test_a_one_hot_truth_is_refused_however_small_its_batches(kind, wrap):
    tally, batch = kind(), (wrap(np.eye(3, dtype=int)), np.zeros((3, 3), int))
    tally.update([[0], [1]], [[0], [1]])
    for _ in range(3):
        tally.update(*batch)
    with pytest.raises(InputError, match="one-hot"):
        tally.update(*batch)
