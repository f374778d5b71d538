from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from tallymark import InputError, Tally, confusion, curves, curves_by_class
from tallymark._engine.arrays import FLOAT16, FLOAT32


def test_an_ignored_row_needs_no_score_and_is_accounted_for():
    truth, scores = [0, 1, -100, -100, None, 1], [0.1, 0.9, np.nan, 77, 0.5, np.nan]
    found = curves(truth, scores, missing="drop", ignore=-100)
    columns = {0: 1 - np.array(scores), 1: scores}
    by_class = curves_by_class(truth, columns, missing="drop", ignore=-100)
    assert found == curves([0, 1, None, None], [0.1, 0.9, 0, 0], missing="drop")
    for result in (found, found.at(0.5), by_class, by_class[1]):
        assert (result.dropped, result.ignored) == (2, 2)
        for shown in (repr(result), result._repr_html_()):
            assert "2 rows dropped for a missing value, 2 rows ignored" in shown
    assert curves(truth[:4], scores[:4], ignore=-100).roc_auc == 1
    with pytest.raises(InputError, match="in 1 row, first at row 5"):
        curves(truth, scores, ignore=-100)


def test_a_void_category_is_no_class():
    truth = pd.Categorical(["ham", "ham", "void"], ["ham", "void"])
    for rows in (2, 3):
        assert curves(truth[:rows], [1, 2, 3][:rows], "spam", ignore="void").labels == (
            "ham",
            "spam",
        )
    with pytest.raises(InputError):
        curves([0, 1], [0, 1], ignore="0")


B = 2**53
LONG = np.array([1, 1 + np.finfo(np.longdouble).eps, np.nan], np.longdouble)
CLOSE = {
    "pandas": pd.Series([B, B + 1, None], dtype="Int64"),
    "pandas array": pd.array([B, B + 1, None], dtype="UInt64"),
    "pandas arrow": pd.Series([B, B + 1, None], dtype="int64[pyarrow]"),
    "categorical": pd.Series([B, B + 1, None], dtype="Int64").astype("category"),
    "polars": pl.Series([B, B + 1, None]),
    "polars frame": pl.DataFrame({"score": [B, B + 1, None]}),
    "int128": pl.Series([2**100, 2**100 + 1, None], dtype=pl.Int128),
    "polars decimal": pl.Series([Decimal(B), Decimal(B + 1), None]),
    "arrow": pa.chunked_array([[-B - 1, -B, None]]),
    "arrow decimal": pa.array([Decimal(B), Decimal(B + 1), None]),
    "masked": np.ma.array([B, B + 1, 0], mask=[0, 0, 1]),
    "beside nan": [B, B + 1, np.nan],
    "beside none": [np.int64(B), np.int64(B + 1), None],
    "huge": [10**30, 10**30 + 1, None],
    "past floats": [0, 10**400, None],
    "decimals": [Decimal("0.1"), Decimal("0.1" + "0" * 20 + "1"), None],
    "huge decimals": [Decimal("1e400"), Decimal("2e400"), None],
    "fractions": [Fraction(1), 1 + Fraction(1, 10**30), None],
} | ({"long doubles": LONG, "listed": list(LONG)} if LONG.itemsize > 8 else {})


@given(st.floats(-60000, 60000) | st.floats(-1e-4, 1e-4))
def test_rounding_to_a_precision_is_numpys(value):
    assert FLOAT16.rounded(value) == float(np.float16(value))
    assert FLOAT32.rounded(value) == float(np.float32(value))


@pytest.mark.parametrize("wrap", [np.asarray, list, pd.Series, pd.DataFrame, pa.array])
def test_a_float16_score_meets_the_threshold_that_it_was_rounded_from(wrap):
    scores = np.arange(1, 10, dtype=np.float16) / 10
    found = curves([1] * 9, wrap(scores))
    assert [found.at(n / 10).counts[1, 1] for n in range(1, 10)] == [*range(9, 0, -1)]
    assert found.reliability().totals == (1,) * 9 + (0,)
    assert found.at(np.inf).counts[1, 1] == 0


def test_a_float32_column_keeps_its_precision_beside_a_float64_one():
    found = curves_by_class([0, 1], {0: [0.8, 0.3], 1: np.array([0.2, 0.7], np.float32)})
    assert found[1].at(0.7).accuracy == 1


def test_bfloat16_is_compared_and_summed_at_its_own_precision():
    torch = pytest.importorskip("torch")
    scores = torch.tensor([[0.8, 0.2], [0.3, 0.7]], dtype=torch.bfloat16, requires_grad=True)
    for column in (scores[:, 1], list(scores[:, 1])):
        assert curves([0, 1], column).at(0.7).accuracy == 1
        assert curves([0, 1], column).at(0.705).accuracy == 0.5
    assert curves_by_class([0, 1], scores, [0, 1])[1].at(0.7).accuracy == 1
    truth, logits = np.arange(500) % 5, np.random.default_rng(0).normal(size=(500, 5))
    shares = torch.tensor(logits).bfloat16().softmax(1)
    expected = -np.log(shares.double().numpy()[np.arange(500), truth]).mean()
    for given_as in (shares, shares.float().numpy()):
        assert curves_by_class(truth, given_as, range(5)).log_loss == pytest.approx(expected)


@pytest.mark.parametrize("kind", CLOSE)
def test_scores_that_floats_would_merge_are_refused(kind):
    with pytest.raises(InputError, match="cannot tell apart"):
        curves([0, 1, 1], CLOSE[kind], missing="drop")


@pytest.mark.parametrize(
    "scores",
    [
        pl.Series([1, 2, None], dtype=pl.Int128),
        [Decimal("0.1"), Decimal("0.2"), Decimal("NaN")],
        np.array([1, 2, np.nan], np.longdouble) / 3,
        np.ma.array([1, 2, 2**62], mask=[0, 0, 1]),
        [1e300, np.inf, np.nan],
    ],
)
def test_unusual_scores_that_stay_apart_are_read(scores):
    found = curves([0, 1, 1], scores, missing="drop")
    assert (found.roc_auc, found.dropped) == (1, 1)


def test_a_huge_weight_is_rounded_or_refused_as_a_weight():
    assert confusion([0], [0], weights=[10**30 + 1]).total == 1e30
    with pytest.raises(InputError, match="weights"):
        confusion([0], [0], weights=[10**400])


@pytest.mark.parametrize("library", ["torch", "scipy"])
def test_sparse_containers_get_our_error(library):
    dense = np.array([[0, 1], [1, 1]])
    if library == "torch":
        thin = pytest.importorskip("torch").tensor(dense).to_sparse()
    else:
        thin = sparse.csr_array(dense)
    for call in (
        confusion,
        Tally().update,
        curves,
        lambda _, x: curves_by_class([0, 1], x, [0, 1]),
    ):
        with pytest.raises(InputError, match="sparse"):
            call(dense, thin)
