"""Combinations of keys, which two passes over the same rows must list alike."""

from collections import Counter

import numpy as np
import pytest

from tallymark._engine.counting import count_joint


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("spread", [1, 1000, 10**15])
@pytest.mark.parametrize("step", [1, 2])
def test_cells_come_in_key_order_with_their_sums(form, columns, spread, step):
    random = np.random.default_rng(0)
    rows = 120_000
    keys = [(random.zipf(2, rows * step) % 40 * spread - 7)[::step] for _ in range(columns)]
    weights = random.integers(4, size=rows).astype(float)
    for given, amounts in ((None, weights**0), (weights, weights + 1j * weights**2)):
        expected = Counter()
        for *cell, amount in zip(*(x.tolist() for x in (*keys, amounts)), strict=True):
            expected[tuple(cell)] += amount
        axes, counts = count_joint(keys, given)
        cells = zip(*(axis.keys[axis.positions].tolist() for axis in axes), strict=True)
        assert list(zip(cells, counts.tolist(), strict=True)) == sorted(expected.items())


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("width", [13, 70])
def test_many_columns_are_counted_as_python_counts_them(form, width, weighted):
    random = np.random.default_rng(0)
    kinds = [[-1, 0, 5], np.array([0, 255], "u1"), [-(2**62), 7, 2**62], [False, True]]
    rows = random.integers(40, size=300)
    columns = [random.choice(kinds[i % 4], 40)[rows] for i in range(width)]
    weights = random.integers(3, size=300).astype(float) if weighted else None
    expected = Counter()
    for i, row in enumerate(zip(*(column.tolist() for column in columns), strict=True)):
        expected[row] += complex(weights[i], weights[i] ** 2) if weighted else 1
    axes, counts = count_joint(columns, weights)
    cells = zip(*(axis.keys[axis.positions].tolist() for axis in axes), strict=True)
    assert list(zip(cells, counts.tolist(), strict=True)) == sorted(expected.items())
