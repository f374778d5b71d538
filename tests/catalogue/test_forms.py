import numpy as np
import pytest

from tallymark import (
    confusion,
    confusion_by,
)
from tallymark.catalogue import METRICS, Metric, cost_metric, find_metric

NAMES = [
    *METRICS,
    "recall[1]",
    "f1[1]",
    "f2[1]",
    "specificity[0]",
    "youden_j[0]",
    "positive_likelihood_ratio[0]",
]


def with_each_cell(metric, matrix, step):
    rows = matrix.cells._replace(counts=np.full(len(matrix.cells.truth), float(step)))
    owners = np.arange(len(rows.truth))
    return metric._form(matrix).with_units(matrix.cells, matrix.outcomes, rows, owners)


@pytest.mark.parametrize("step", [-1, 1])
@pytest.mark.parametrize("name", NAMES)
def test_the_closed_form_equals_recounting_with_one_row_changed(name, step):
    truth, predicted = [0, 0, 0, 1, 1, 2, 2, 2, 3, 3], [0, 0, 1, 1, 3, 2, 2, None, 3, 0]
    matrix = confusion(truth, predicted, missing="wrong")
    expected = []
    for true, called in zip(*matrix.cells[1:3], strict=True):
        rows, row = (
            list(zip(truth, predicted, strict=True)),
            (true, None if called == 4 else called),
        )
        rows.append(row) if step > 0 else rows.remove(row)
        expected.append(
            confusion(*zip(*rows, strict=True), labels=range(4), missing="wrong").metric(name)
        )
    found = with_each_cell(find_metric(name), matrix, step)
    np.testing.assert_allclose(found, expected, atol=1e-12)


COST = cost_metric({(0, 1): 5, (2, 2): -1, (1, None): 0.5})
OWN = Metric("own", lambda matrix: matrix.mcc)


@pytest.mark.parametrize("classes", [4, 3000])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_gets_the_value_of_its_own_matrix(classes, weighted):
    random = np.random.default_rng(0)
    group = np.arange(30).repeat(np.arange(30) % 7 * 3 + 1)
    truth = random.integers(classes, size=len(group)) * random.integers(2, size=len(group))
    guess = np.where(random.random(len(group)) < 0.6, truth, truth // 2 + 1)
    predicted = np.ma.array(guess, mask=random.random(len(group)) < 0.1)
    weights = random.random(len(group)) if weighted else None
    groups = confusion_by(
        group, truth, predicted, labels=range(classes), weights=weights, missing="wrong"
    )
    for metric in [*NAMES, COST, OWN]:
        expected = [matrix.metric(metric) for matrix in groups.values()]
        np.testing.assert_allclose(
            groups.metric(metric).array, expected, atol=1e-9, err_msg=str(metric)
        )


@pytest.mark.compiled
@pytest.mark.parametrize("name", ["macro_f1", "recall[7]", "quadratic_kappa"])
def test_many_groups_of_many_classes_cost_only_their_cells(name, monkeypatch):
    from tallymark.metrics.cells import Cells

    rows = np.arange(6000)
    groups, entries, outcomes = confusion_by(rows % 2000, rows // 3, rows // 3), [], Cells.outcomes

    def counted(cells, starts=None):
        found = outcomes(cells, starts)
        entries.append(found.tp.size)
        return found

    monkeypatch.setattr(Cells, "outcomes", counted)
    assert np.nanmin(groups.metric(name).array) == 1
    assert sum(entries) < 10 * len(rows)


@pytest.mark.parametrize("step", [-0.01, 0.01, 7.0])
@pytest.mark.parametrize("name", [*NAMES, COST], ids=str)
def test_the_closed_form_equals_recounting_with_a_weighted_row(name, step):
    truth, predicted = [0, 0, 1, 1, 2, 2, 3], [0, 1, 1, 3, 0, 2, 3]
    weights, metric = np.arange(2, 9) / 100, find_metric(name)
    matrix = confusion(truth, predicted, weights=weights)
    expected = [metric(confusion(truth, predicted, weights=weights + x)) for x in step * np.eye(7)]
    found = with_each_cell(metric, matrix, step)
    np.testing.assert_allclose(found, expected, atol=1e-12)
