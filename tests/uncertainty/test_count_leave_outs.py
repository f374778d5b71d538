import numpy as np
import pytest
from pytest import approx  # noqa: PT013

from tallymark import (
    ConfusionMatrix,
    compare,
    confusion,
    interval,
)
from tallymark.catalogue import METRICS

NAMES = [*METRICS, "recall[1]", "f1[1]", "f2[1]", "specificity[0]", "support[2]"]

MATRIX = ConfusionMatrix.from_counts([[300, 60, 20], [50, 200, 40], [10, 70, 150]])


def ends(found):
    return found.low, found.high


@pytest.mark.compiled
@pytest.mark.parametrize("name", NAMES)
def test_on_many_rows_an_interval_is_the_central_range_of_a_plain_bootstrap(name):
    draws = np.random.default_rng(0).multinomial(900, MATRIX.normalized("all").ravel(), 1500)
    expected = np.quantile(
        [ConfusionMatrix.from_counts(x.reshape(3, 3)).metric(name) for x in draws], [0.025, 0.975]
    )
    found = interval(MATRIX, name)
    assert found.estimate == MATRIX.metric(name)
    assert ends(found) == approx(tuple(expected), abs=0.1 * np.ptp(expected))


@pytest.mark.compiled
def test_macro_f1_over_many_small_classes_is_covered():
    chances = (
        np.eye(300) * 0.7 + np.roll(np.eye(300), 1, 1) * 0.2 + np.roll(np.eye(300), 7, 1) * 0.1
    ) / 300
    draws = np.random.default_rng(0).multinomial(6000, chances.ravel(), 150)
    found = [interval(ConfusionMatrix.from_counts(x.reshape(300, 300)), "macro_f1") for x in draws]
    assert np.mean([each.low <= 0.7 <= each.high for each in found]) >= 0.9


@pytest.mark.parametrize("name", [name for name in METRICS if "false_" not in name])
def test_a_perfect_score_on_20_rows_is_not_certain(name):
    found = interval(ConfusionMatrix.from_counts([[10, 0], [0, 10]]), name)
    assert found.low < 0.92
    assert found.high == approx(1)


def test_a_billion_times_the_rows_shrinks_the_interval_by_its_root():
    small, large = (
        np.ptp(ends(interval(ConfusionMatrix.from_counts(MATRIX.counts * k), "macro_f1")))
        for k in (10, 10**10)
    )
    assert small / large == approx(10**4.5, rel=0.1)


@pytest.mark.parametrize("name", ["linear_kappa", "quadratic_kappa"])
@pytest.mark.parametrize("scale", [2.0**-10, 2.0**10])
def test_the_unit_of_the_weights_does_not_move_a_weighted_kappas_interval(name, scale):
    random = np.random.default_rng(0)
    truth, weights = random.integers(4, size=200), random.gamma(2, size=200)
    old, new = ((truth + random.normal(0, noise, 200)).round().clip(0, 3) for noise in (1, 0.7))
    plain, scaled = (
        ends(interval(confusion(truth, old, weights=x), name))
        + ends(compare(truth, old, new, name, weights=x).difference)
        for x in (weights, weights * scale)
    )
    assert scaled == approx(plain)
