import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import metrics

from tallymark import InputError, confusion, curves, interval, multilabel, multilabel_curves

RANDOM = np.random.default_rng(0)
TRUTH = RANDOM.random((80, 3)) < 0.3
SCORES = (TRUTH + RANDOM.normal(size=TRUTH.shape)).round(1)
NAMES = ["c", "a", "b"]
SETS = [{NAMES[i] for i in np.flatnonzero(row)} for row in TRUTH]


@pytest.mark.parametrize("weights", [None, RANDOM.random(80)])
@pytest.mark.parametrize(
    ("truth", "scores", "labels"),
    [
        (TRUTH, SCORES, None),
        (sparse.csr_array(TRUTH), SCORES.tolist(), NAMES),
        (SETS, SCORES, NAMES),
        (SETS, dict(zip(NAMES, SCORES.T, strict=True)), None),
        (
            pd.DataFrame(TRUTH, columns=NAMES)[sorted(NAMES)],
            pd.DataFrame(SCORES, columns=NAMES),
            None,
        ),
    ],
)
def test_areas_agree_with_scikit_learn(truth, scores, labels, weights):
    found = multilabel_curves(truth, scores, labels, weights)
    for name in ("roc_auc", "average_precision"):
        for ours, average in (("array", None), ("macro", "macro"), ("weighted", "weighted")):
            theirs = getattr(metrics, f"{name}_score")
            expected = theirs(TRUTH, SCORES, average=average, sample_weight=weights)
            assert getattr(getattr(found, name), ours) == pytest.approx(expected)


def test_no_threshold_gives_a_label_a_higher_f1_than_its_best():
    thresholds = multilabel_curves(TRUTH, SCORES).best_thresholds("f1").array
    tried = [multilabel(TRUTH, cut <= SCORES).f1.array for cut in np.unique(SCORES)]
    assert multilabel(TRUTH, thresholds <= SCORES).f1.array == pytest.approx(np.max(tried, axis=0))


def test_a_label_without_rows_is_never_predicted_nor_averaged():
    scores = {"a": [0.9, 0.1, np.nan], "b": [0.5, 0.4, 0.3]}
    found = multilabel_curves([{"a"}, set(), {"b"}], scores, missing="drop")
    assert found.best_thresholds("f1") == {"a": 0.9, "b": np.inf}
    assert found.roc_auc.macro == found.average_precision.macro == 1
    assert "1 row dropped" in str(found)


@pytest.mark.parametrize(
    ("truth", "scores", "message"),
    [
        (SETS, SCORES, "no names to match"),
        (TRUTH, SCORES[:, :2], "2 columns, but there are 3 labels"),
        (TRUTH, SCORES[:5], "80 rows but scores has 5"),
        (TRUTH, SCORES[:, 0], "a column for each label"),
        (TRUTH, SCORES * np.nan, "scores is missing"),
        (SCORES, TRUTH, "truth holds a value other than 0 and 1"),
    ],
)
def test_scores_that_do_not_fit_the_truth_are_refused(truth, scores, message):
    with pytest.raises(InputError, match=message):
        multilabel_curves(truth, scores)


def test_a_labels_weighted_curves_have_the_interval_of_its_column_alone():
    weights = np.linspace(1, 2, 80)
    alone = curves(TRUTH[:, 1], SCORES[:, 1], weights=weights)
    assert interval(multilabel_curves(TRUTH, SCORES, weights=weights)[1]) == interval(alone)


def test_many_tied_scores_keep_the_weights_of_their_own_rows():
    random = np.random.default_rng(0)
    truth, weights = random.random((70_000, 2)) < 0.3, random.gamma(2, size=70_000)
    scores = (truth + random.normal(size=truth.shape)).round()
    found = multilabel_curves(truth, scores, weights=weights)[0]
    counted = confusion(truth[:, 0], scores[:, 0] >= 0.5, weights=weights)
    for ours, theirs in (
        (interval(found.at(0.5)), interval(counted)),
        (interval(found), interval(curves(truth[:, 0], scores[:, 0], weights=weights))),
    ):
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high))
