"""What plain rows get, against SciPy and against pROC's published figures."""

import numpy as np
import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from tallymark import InputError, compare_auc, confusion, curves, interval
from tallymark.uncertainty.bounds import two_sided_p
from tallymark.uncertainty.classical import mcnemar


@pytest.mark.parametrize("z", [0, 2, 8.4, 30])
def test_the_normal_tail_keeps_its_digits(z):
    assert two_sided_p(z) == approx(2 * stats.norm.sf(z), rel=1e-9, abs=0)


@pytest.mark.parametrize("tosses", [7, 1000, 10**6, 10**8])
@pytest.mark.parametrize("z", [0.1, 2, 2.6])
def test_mcnemars_test_is_the_binomial_one_at_any_size(tosses, z):
    fewer = int(tosses / 2 - z * tosses**0.5 / 2)
    _, p_value = mcnemar(np.array([1, -1, 0]), np.array([fewer, tosses - fewer, 99]))
    assert p_value == approx(stats.binomtest(fewer, tosses).pvalue, rel=1e-6)


def test_delongs_interval_and_test_are_their_definition_over_all_pairs():
    random = np.random.default_rng(0)
    truth = random.random(500) < 0.4
    old, new = (np.round(random.normal(size=500) + truth * shift, 1) for shift in (1, 1.2))

    def wins(scores):
        return (np.sign(scores[truth][:, None] - scores[~truth]) + 1) / 2

    def error(pairs):
        return sum(pairs.mean(axis).var(ddof=1) / pairs.shape[1 - axis] for axis in (0, 1)) ** 0.5

    found = interval(curves(truth, old), method="delong")
    expected = stats.norm.interval(0.95, wins(old).mean(), error(wins(old)))
    assert (found.low, found.high) == approx(expected, abs=1e-10)
    change = wins(new) - wins(old)
    expected = 2 * stats.norm.sf(abs(change.mean()) / error(change))
    assert compare_auc(truth, old, new).p_value == approx(expected, abs=1e-10)


def test_delongs_interval_is_procs_on_its_own_example():
    # The WFNS grades of pROC's aSAH data, for which ci.auc prints 0.7485-0.8988 (DeLong).
    good, poor = [37, 20, 3, 8, 4], [2, 12, 1, 8, 18]
    grades = np.tile(np.arange(5), 2).repeat(good + poor)
    found = interval(curves([0] * 72 + [1] * 41, grades), method="delong")
    assert (found.estimate, found.low, found.high) == approx((0.8237, 0.7485, 0.8988), abs=5e-5)


@pytest.mark.parametrize(
    ("result", "metric"),
    [
        (confusion([0, 1] * 20, [0, 1] * 20), "mcc"),
        (curves([0, 1] * 20, np.linspace(0, 1, 40)), "log_loss"),
        (curves([0, 1] * 20, range(40), clusters=np.arange(40) // 2), "roc_auc"),
    ],
)
def test_delongs_interval_is_only_for_an_auc_on_plain_rows(result, metric):
    with pytest.raises(InputError, match="is for the AUC"):
        interval(result, metric, method="delong")
