import numpy as np
import pytest
from scipy import stats

import tallymark
from tallymark import (
    TooFewRowsError,
    curves,
)


def test_a_safe_recall_is_an_exact_order_statistic():
    threshold = tallymark.safe_threshold(curves([1] * 200, range(200)), recall=0.9)
    found = 200 - threshold
    assert stats.binom.sf(found - 1, 200, 0.9) <= 0.05 < stats.binom.sf(found - 2, 200, 0.9)


@pytest.mark.compiled
def test_a_safe_precision_holds_on_new_data_at_a_modest_cost():
    random, thresholds = np.random.default_rng(0), []
    for _ in range(200):
        truth = random.random(3000) < 0.5
        thresholds.append(
            tallymark.safe_threshold(
                curves(truth, random.normal(size=3000) + 3 * truth), precision=0.95
            )
        )
    found, false = stats.norm.sf(np.array(thresholds) - 3), stats.norm.sf(thresholds)
    assert np.mean(found / (found + false) < 0.95) <= 0.07
    assert found.mean() > 0.85


@pytest.mark.parametrize("goal", ["precision", "recall"])
def test_too_few_rows_support_no_safe_threshold(goal):
    with pytest.raises(TooFewRowsError, match="takes"):
        tallymark.safe_threshold(curves([0] * 20 + [1] * 20, range(40)), **{goal: 0.95})


def test_a_safe_precision_stops_short_of_the_negatives():
    found = curves([1] * 100 + [0] * 100, np.arange(200)[::-1])
    matrix = found.at(tallymark.safe_threshold(found, precision=0.9))
    assert matrix.recall[1] == 1
    assert stats.binomtest(100, int(matrix.counts[:, 1].sum()), 0.9, "greater").pvalue <= 0.05


def test_the_curves_of_several_classes_are_refused_with_advice():
    by_class = tallymark.curves_by_class([0, 1], [[0.5, 0.5], [0.4, 0.6]], [0, 1])
    with pytest.raises(tallymark.InputError, match="one class, not a CurvesByClass"):
        tallymark.safe_threshold(by_class, recall=0.5)
