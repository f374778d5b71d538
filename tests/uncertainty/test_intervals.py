import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats

import tallymark
from tallymark import (
    ConfusionMatrix,
    InputError,
    TooFewRowsError,
    compare,
    confusion,
    curves,
    interval,
)

MATRIX = ConfusionMatrix.from_counts([[300, 60, 20], [50, 200, 40], [10, 70, 150]])


def ends(found):
    return found.low, found.high


@given(st.integers(0, 50), st.integers(1, 50), st.sampled_from([0.8, 0.95, 0.99]))
def test_a_proportion_gets_wilsons_interval(right, wrong, level):
    expected = stats.binomtest(right, right + wrong).proportion_ci(level, "wilson")
    matrix = ConfusionMatrix.from_counts([[right, wrong], [0, 0]])
    for name in ("accuracy", "recall[0]", "micro_f1", "weighted_recall"):
        assert ends(interval(matrix, name, level)) == approx(tuple(expected))


def test_the_level_widens_an_interval_and_the_seed_leaves_it():
    assert interval(MATRIX, "mcc") == interval(MATRIX, "mcc", seed=1)
    assert (
        interval(MATRIX, "mcc", 0.9999).low
        < interval(MATRIX, "mcc", 0.99).low
        < interval(MATRIX, "mcc").low
    )


@pytest.mark.parametrize(
    ("result", "name", "error", "message"),
    [
        (confusion([0, 1] * 3, [0, 1] * 3), "mcc", TooFewRowsError, "10 rows"),
        (confusion(range(50), range(50)), "macro_f1", TooFewRowsError, "50 of 50 classes"),
        (
            confusion(*[[0] * 900 + [*range(1, 30)]] * 2),
            "macro_f1",
            TooFewRowsError,
            "29 of 30 classes",
        ),
        (
            confusion([0, 1, 2] * 9, [0] * 25 + [1, 2]),
            "macro_precision",
            TooFewRowsError,
            "2 of 3 classes",
        ),
        (
            confusion([0, 1, 2] * 9, [0] * 27),
            "geometric_mean",
            TooFewRowsError,
            "no one row moves it",
        ),
        (confusion([0, 1], [0, 0]), "precision[1]", TooFewRowsError, "undefined"),
        (ConfusionMatrix.from_counts([[50.5, 9], [9, 50]]), "accuracy", InputError, "weighted"),
        (curves([0, 1], [0, 1]), "roc_auc", TooFewRowsError, "10 rows"),
        (curves([0, 1], [0, 1], weights=[50, 50]), "roc_auc", TooFewRowsError, "10 rows"),
    ],
)
def test_no_interval_is_given_where_none_is_honest(result, name, error, message):
    with pytest.raises(error, match=message):
        interval(result, name)


def test_published_figures(tate):
    model = tallymark.load_model("ratio")
    assert ends(interval(tallymark.evaluate(model, tate), "recall[portrait]")) == approx(
        (0.578614, 0.638898), abs=1e-6
    )
    result = compare(
        tate.label, *(tallymark.predict(m, tate) for m in (model, tallymark.fit(model, tate)))
    )
    assert (sum(result.won.values()), sum(result.lost.values()), result.p_value) == approx(
        (315, 330, 0.581497), abs=1e-6
    )


def test_a_gap_between_two_groups_gets_newcombes_interval():
    # Newcombe (1998), Statistics in Medicine 17:873, method 10: 56/70 against 48/80.
    predicted = [1] * 56 + [0] * 14 + [1] * 48 + [0] * 32
    groups = tallymark.confusion_by([0] * 70 + [1] * 80, [1] * 150, predicted)
    assert ends(interval(groups)) == approx((0.0524, 0.3339), abs=1e-4)


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda: interval([1, 2]), "takes a matrix"),
        (lambda: interval(MATRIX, level=95), "between 0 and 1"),
        (lambda: interval(MATRIX, unseen="rows"), "unseen"),
        (lambda: compare([], [], []), "no rows"),
        (lambda: compare([0] * 20, [0] * 20, [0] * 20, "mcc"), "undefined"),
        (lambda: interval(confusion([0] * 20 + [1], [0] * 20 + [1]), "mcc"), "a single row"),
        (lambda: interval(tallymark.confusion_by([0], [0], [0])), "needs two groups"),
        (lambda: interval(tallymark.confusion_by(range(2001), *[[0] * 2001] * 2)), "2,000 groups"),
        (
            lambda: interval(tallymark.confusion_by([*"aabb"], *[[0, 1] * 2] * 2), "mcc"),
            "In the group",
        ),
        (lambda: tallymark.safe_threshold(curves([0, 1], [0, 1])), "either precision= or recall="),
    ],
)
def test_what_has_no_honest_answer_is_refused(misuse, message):
    with pytest.raises(InputError, match=message):
        misuse()


def test_one_class_has_the_same_interval_however_the_others_are_merged():
    merged = ConfusionMatrix.from_counts([[200, 90], [130, 480]])
    assert ends(interval(MATRIX, "f2[1]")) == approx(ends(interval(merged, "f2[0]")))


def test_a_likelihood_ratio_is_near_its_log_interval_and_a_zero_has_an_upper_end():
    matrix = ConfusionMatrix.from_counts([[900, 100], [200, 800]])
    reach = 1.96 * (1 / 800 - 1 / 1000 + 1 / 100 - 1 / 1000) ** 0.5
    found = interval(matrix, "positive_likelihood_ratio[1]")
    assert ends(found) == approx(8 * np.exp([-reach, reach]), rel=0.005)
    found = interval(
        ConfusionMatrix.from_counts([[40, 10], [0, 50]]), "negative_likelihood_ratio[1]"
    )
    assert found.low == 0 < 0.07 < found.high < 0.11
