import pytest
from pytest import approx  # noqa: PT013
from scipy import stats

from tallymark.uncertainty.mcnemar import _sign_test


@pytest.mark.parametrize("tosses", [7, 1000, 1001, 10**6, 10**8, 10**12])
@pytest.mark.parametrize("z", [0.1, 2, 2.6])
def test_the_sign_test_is_scipys_at_any_size(tosses, z):
    if tosses > 10**9:
        pytest.importorskip("scipy", "1.17", "older ones have only four digits here")
    fewer = int(tosses / 2 - z * tosses**0.5 / 2)
    assert _sign_test(fewer, tosses) == approx(
        min(1, 2 * stats.binom.cdf(fewer, tosses, 0.5)), rel=1e-6
    )
