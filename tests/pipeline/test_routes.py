"""A report gives one answer, whether it is live, stored, added or merged."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as reference

import tallymark.sklearn
from tallymark import InputError, Metric, Report, merge, score


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(report):
    return Report.from_json(report.to_json())


def of_file(name, table, **options):
    pl.DataFrame(table).write_csv(f"{name}.csv")
    report = score(f"{name}.csv", **options)
    with open(f"{name}.json", "w") as file:  # noqa: PTH123
        file.write(report.to_json())
    return report


def test_booleans_and_bits_in_two_shards_are_refused_as_in_one_file():
    a, b = (
        of_file(name, {"truth": [x, x, y, y], "predicted": [x, y, x, y]})
        for name, x, y in (("a", True, False), ("b", 1, 0))
    )
    for route in (lambda: a + b, lambda: stored(a) + stored(b), lambda: merge("*.json")):
        with pytest.raises(InputError, match="one class or two"):
            route()
    assert merge("*.json", spelling="merge").to_dict()["mcc"] == 0


@pytest.mark.parametrize("spelling", ["ask", "merge"])
def test_a_sum_spells_groups_as_one_file_would(spelling):
    table = {"truth": [0, 1], "predicted": [0, 1]}
    a, b = (
        of_file(name, table | {"site": [site] * 2}, by="site", spelling=spelling)
        for name, site in (("a", "East"), ("b", "east"))
    )
    if spelling == "merge":
        assert (a + b).results["predicted"].group_names == ("east",)
    else:
        with pytest.raises(InputError, match="one group or two"):
            a + b


def test_a_sum_spells_sets_of_labels_as_one_file_would():
    for name, cell in (("a", "Sky|sea"), ("b", "sky")):
        of_file(name, {"truth": [cell], "predicted": [cell]}, multilabel="|")
    with pytest.raises(InputError, match="one class or two"):
        merge("*.json")
    tags = merge("*.json", spelling="merge").results["predicted"].multilabel
    assert dict(tags.support) == {"sea": 1, "sky": 2}


def test_merge_judges_the_stored_rules_unless_it_is_given_others():
    a = of_file("a", {"truth": [0, 1], "predicted": [0, 1]}, require="accuracy>=0.9")
    b = of_file("b", {"truth": [0, 1], "predicted": [0, 0]})
    assert [(x.passed, x.detail) for x in merge("*.json").checks] == [(False, "0.75")]
    assert list(merge("*.json").checks) == list((a + b).checks)
    assert merge("*.json", require="accuracy>=0.7").checks.passed


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"predicted": ["a", "b", None]}, {"missing": "drop"}),
        ({"predicted": [*"aba"], "w": [1, 1, 0]}, {"weights": "w"}),
        ({"truth": [{x} for x in "abc"], "predicted": [{"a"}, {"b"}, None]}, {"missing": "drop"}),
    ],
)
def test_a_class_that_lost_all_its_rows_fails_the_gate(columns, options):
    table, rule = {"truth": [*"abc"], "w": [1] * 3} | columns, "macro_recall>=0.99"
    report = score(table, **options)
    for route in (report, stored(report), report + report, stored(report) + report):
        assert "no rows of 'c'" in route.check(rule).failures[0].detail
    assert report.check("recall[a]>=0.99").passed
    whole = score(table | {"predicted": table["truth"], "w": [1] * 3}, **options)
    assert (whole + report).check(rule).passed
    assert (stored(whole) + report).check(rule).passed


def test_a_class_that_one_group_lost_fails_only_there():
    table = {"truth": [*"ababa"], "predicted": [*"aba", None, "a"], "site": [*"xxyyz"]}
    report = score(table, missing="drop", by="site")
    for route in (report, stored(report), stored(report) + report):
        assert [x.subject for x in route.check("macro_recall>=1").failures] == ["predicted, y"]


def test_a_difference_is_uncorrected_after_storing_too():
    table = {"truth": [1] * 20, "old": [0] * 6 + [1] * 14, "a": [1] * 20, "b": [1] * 20}
    report = score(table, predicted=["old", "a", "b"])
    for result in (report.results["a"], stored(report).results["a"]):
        assert result.difference("accuracy").p_value == pytest.approx(2 / 2**6)
        assert result.comparison.p_value == pytest.approx(4 / 2**6)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_only_the_drop_in_clips_log_loss_by_dtype(dtype):
    truth, scores = [1, 0], np.array([0, 0.5], dtype)
    both, expected = np.column_stack((1 - scores, scores)), 53 * math.log(2) / 2
    assert tallymark.curves(truth, scores).log_loss == pytest.approx(expected)
    assert tallymark.curves_by_class(truth, both, [0, 1]).log_loss == pytest.approx(expected)
    for given in (scores, both, pd.DataFrame(both), pd.Series(scores)):
        theirs = reference.log_loss(truth, given)
        assert tallymark.sklearn.log_loss(truth, given) == pytest.approx(theirs, rel=2e-3)


def test_a_report_says_why_it_has_no_verdict(monkeypatch):
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 1)
    table = {"truth": [0, 1] * 20, "p": [0.2, 0.9] * 20, "q": [0.4, 0.3] * 20}
    report = of_file("a", table, scores={1: ["p", "q"]}, metric="roc_auc")
    for route in (report, stored(report)):
        assert any("no verdict on 'q'" in x and "'exact'" in x for x in route.notes)


def test_rules_come_from_the_nearest_table_within_a_repository(tmp_path, monkeypatch):
    (inner := tmp_path / "package").mkdir()
    (tmp_path / "pyproject.toml").write_text('[tool.tallymark]\nrequire = ["accuracy>=0.9"]')
    (inner / "pyproject.toml").write_text("[tool.other]")
    monkeypatch.chdir(inner)
    table = {"truth": [0, 1], "predicted": [0, 0]}
    assert len(score(table, config=True).checks.failures) == 1
    (inner / ".git").mkdir()
    assert len(score(table, config=True).checks) == 0


def test_an_infinite_metric_survives_json():
    odds = Metric("odds", lambda m: math.inf if m.accuracy == 1 else m.accuracy / (1 - m.accuracy))
    table = {"truth": [0, 1], "a": [0, 0], "b": [0, 1], "c": [1, 1], "site": [*"xy"]}
    report = stored(score(table, predicted=[*"abc"], metric=odds, by="site"))
    assert report.results["b"].metrics["odds"] == report.ranking[0].value == math.inf
    assert report.results["b"].value("odds", "x") == math.inf


def test_flat_keys_never_overwrite_each_other():
    table = {"truth": [0, 1], "predicted": [0, 0]}
    with pytest.raises(InputError, match="key 'rows_read'"):
        score(table, metric=Metric("rows_read", lambda matrix: matrix.accuracy)).to_dict()
