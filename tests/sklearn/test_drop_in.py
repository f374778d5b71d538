import numpy as np
import pandas as pd
import pytest
import sklearn.metrics
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

import tallymark.sklearn
from tallymark.sklearn import UndefinedMetricWarning, accuracy_score, auc, f1_score, precision_score


@pytest.mark.compiled
def test_scorers_work_in_a_parallel_grid_search():
    def search(module):
        scoring = {
            "f1": sklearn.metrics.make_scorer(module.f1_score, average="macro"),
            "auc": sklearn.metrics.make_scorer(
                module.roc_auc_score, response_method="predict_proba"
            ),
        }
        grid = GridSearchCV(
            LogisticRegression(),
            {"C": [0.01, 1]},
            scoring=scoring,
            refit=False,
            n_jobs=2,
            error_score="raise",
        )
        results = grid.fit(*make_classification(random_state=0)).cv_results_
        return [*results["mean_test_f1"], *results["mean_test_auc"]]

    assert search(tallymark.sklearn) == pytest.approx(search(sklearn.metrics), abs=1e-12)


def test_integers_past_2_to_the_53_stay_apart():
    big = 2**53
    truth, predicted = (pd.Series(x, dtype="Int64") for x in ([0, big, big + 1], [0, big + 1, big]))
    assert (
        accuracy_score(truth, predicted)
        == f1_score(truth, predicted, average="macro")
        == pytest.approx(1 / 3)
    )


def test_a_stand_in_warns_from_the_callers_line():
    with pytest.warns(UndefinedMetricWarning) as caught:
        assert precision_score([0, 1], [0, 0]) == 0
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("truth", "predicted"),
    [
        ([], []),
        ([0, 1], [0]),
        ([0, 1], [0.5, 1]),
        ([0, np.nan], [0, 1]),
        ([0, 1], ["0", "1"]),
        ([[0, 1]], [0]),
        ([[0, 2], [1, 0]], [[0, 1], [1, 0]]),
        (np.array([0, 1], object), [0, 1]),
        ([[0], [0, 1]], [[0], [0, 1]]),
        (np.zeros((2, 2, 2)), np.zeros((2, 2, 2))),
        ({0, 1}, [0, 1]),
    ],
)
def test_bad_targets_are_refused_as_scikit_learn_refuses_them(truth, predicted):
    for module in (tallymark.sklearn, sklearn.metrics):
        with np.errstate(invalid="ignore"), pytest.raises((ValueError, TypeError)):
            module.f1_score(truth, predicted, average="macro")


@pytest.mark.parametrize("x", [[0, 0.2, 1], [3, 1, 1]])
def test_auc_matches_scikit_learn(x):
    assert auc(x, [0.1, 0.5, 0.9]) == pytest.approx(sklearn.metrics.auc(x, [0.1, 0.5, 0.9]))
    with pytest.raises(ValueError, match="rises and falls"):
        auc([0, 2, 1], x)


EYE = np.eye(3, dtype=int)


@pytest.mark.parametrize(
    ("name", "arguments", "options"),
    [
        ("auc", ([1], [1]), {}),
        ("accuracy_score", ([0], [0]), {"normalize": "yes"}),
        ("accuracy_score", ([0], [0]), {"sample_weight": [0]}),
        ("brier_score_loss", ([0, 1], [0, 2]), {}),
        ("brier_score_loss", ([0, 1, 2], [0, 1, 1]), {}),
        ("class_likelihood_ratios", ([0, 1], [0, 1]), {"replace_undefined_by": 5.0}),
        ("classification_report", ([0, 1], [0, 1]), {"target_names": ["a"]}),
        ("confusion_matrix", ([0], [0]), {"labels": []}),
        ("confusion_matrix", ([0], [0]), {"labels": 0}),
        ("f1_score", (EYE, EYE), {"labels": [5], "average": "macro"}),
        ("f1_score", ([0, 1], [0, 1]), {"zero_division": 2}),
        ("fbeta_score", ([0, 1], [0, 1]), {"beta": -1}),
        ("roc_auc_score", ([0, 1], [0, 1]), {"max_fpr": 2}),
        ("roc_auc_score", ([0, 1], [0, np.nan]), {}),
        ("roc_auc_score", ([0, 1], np.zeros((2, 2, 2))), {}),
        ("roc_auc_score", ([0, 1, 2], 2 * EYE), {"multi_class": "ovr"}),
        ("roc_auc_score", (3 * EYE + EYE[::-1], EYE), {}),
        ("roc_curve", (EYE, [0, 1, 2]), {}),
    ],
)
def test_what_scikit_learn_refuses_is_refused(name, arguments, options):
    for module in (sklearn.metrics, tallymark.sklearn):
        with pytest.raises(ValueError):  # noqa: PT011  (the two libraries word it differently)
            getattr(module, name)(*arguments, **options)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("options", [{}, {"labels": [0, 1, 2]}])
def test_a_report_takes_names_for_its_classes(options):
    ours, theirs = (
        module.classification_report([0, 1], [1, 1], target_names=["no", "yes"], **options)
        for module in (tallymark.sklearn, sklearn.metrics)
    )
    assert ours == theirs
