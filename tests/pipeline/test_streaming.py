"""Scores that are too many to hold, and scores that were stored."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference

import tallymark
from tallymark import score


def table(classes, rows=900, seed=0):
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.ones(len(classes)), rows)
    truth = np.array([*classes], object)[(chances.cumsum(1) < random.random((rows, 1))).sum(1)]
    truth[:5], truth[5:8] = "void", None
    columns = {"truth": truth, "site": random.choice([1, 2], rows), "w": random.random(rows)}
    return pd.DataFrame(columns | dict(zip(classes, chances.T, strict=True)))


def test_a_bad_row_among_streamed_scores_is_named(write, monkeypatch):
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 1)
    with pytest.raises(tallymark.InputError, match="'p' is empty in 1 row, first on line 4"):
        score(write("f.csv", "truth,p\n1,.9\n0,.2\n1,\n0,.1\n"), scores={1: "p"})


def test_the_gate_takes_the_worse_end_of_pooled_scores(tmp_path, monkeypatch):
    frame = table("ab")[8:]
    frame.to_parquet(name := tmp_path / "f.parquet")
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 16)
    true, report = reference.roc_auc_score(frame.truth, frame.b), score(name, scores={"b": "b"})
    low, high = report.results["b"].value_range("roc_auc")
    assert low < true < high
    assert "pooled" in str(report)
    rules = f"roc_auc>={low + 1e-6:.9f}", f"roc_auc<={high - 1e-6:.9f}"
    assert not any(check.passed for check in report.check(*rules))
    exact = score(name, scores={"b": "b"}, exact=True)
    assert exact.check(*rules).passed
    assert exact.results["b"].metrics["roc_auc"] == pytest.approx(true)
