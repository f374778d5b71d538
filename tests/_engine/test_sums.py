import numpy as np
import pytest

from tallymark._engine.sums import Sums, Total, sum_by_key


@pytest.mark.parametrize("largest", [50, 2**62])
def test_sums_by_key_equal_numpys(largest):
    random = np.random.default_rng(0)
    keys, amounts = random.choice(random.integers(largest, size=40), 2000), random.random(2000)
    expected, positions = np.unique(keys, return_inverse=True)
    sums = Total()
    for part in np.split(np.arange(2000), 4):
        found, totals = sum_by_key(keys[part], amounts[part])
        earlier, sums = sums, sums.plus(Sums([found], [totals]))
    (found,), (totals,) = Sums.sum(sums.parts)
    assert found.tolist() == expected.tolist()
    np.testing.assert_allclose(totals, np.bincount(positions, amounts))
    assert Sums.sum(earlier.parts).amounts[0].sum() == pytest.approx(amounts[:1500].sum())
