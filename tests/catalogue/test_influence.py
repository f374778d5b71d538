import numpy as np
import pytest
import sklearn.metrics as sk
from pytest import approx  # noqa: PT013

from tallymark import curves, curves_by_class
from tallymark.catalogue import influence


def test_average_precisions_influence_is_that_of_leaving_each_row_out():
    truth = np.arange(50) < 20
    scores = np.round(np.random.default_rng(0).normal(size=50) + truth, 1)
    scores = np.append(np.sort(scores[:20]), np.sort(scores[20:]))
    without = [
        sk.average_precision_score(np.delete(truth, i), np.delete(scores, i)) for i in range(50)
    ]
    found = curves(truth, scores)
    of_rows = influence.of_average_precision(found)
    moves = of_rows(scores[:20], True, -1) * 20 / 19, of_rows(scores[20:], False, -1) * 30 / 29
    assert found.average_precision - np.concatenate(moves) == approx(without)


@pytest.mark.parametrize("label", range(3))
@pytest.mark.parametrize("row", [0, 17, 44])
def test_one_vs_one_influence_is_the_change_from_one_more_row(row, label):
    random = np.random.default_rng(1)
    truth, scores = np.arange(3).repeat([10, 15, 20]), random.dirichlet([1, 1, 1], 45)
    before = sk.roc_auc_score(truth, scores, multi_class="ovo")
    after = sk.roc_auc_score([*truth, label], [*scores, scores[row]], multi_class="ovo")
    size = np.count_nonzero(truth == label)
    of_rows = influence.of_pairwise_auc(curves_by_class(truth, scores, range(3))._rows)
    assert of_rows(np.full(45, label))[row] == approx((after - before) * (size + 1) / size)
