"""What the last release of format 1 wrote from synthetic rows opens whole, and adds to new work."""

import pickle
from pathlib import Path

import pandas as pd
import pytest
from sklearn import metrics as reference

import tallymark
from tallymark import ConfusionMatrix, Multilabel, Report, ScoreTally, confusion, interval, score

STORED = Path(__file__).parent / "format-1-later"
ROWS = pd.read_csv(STORED / "rows.csv", keep_default_na=False)
TWICE = pd.concat([ROWS, ROWS], ignore_index=True)
AUC = reference.roc_auc_score(ROWS.truth, ROWS.p_new)


def opened(name, kind):
    content = (STORED / name).read_bytes()
    return pickle.loads(content) if name.endswith("pickle") else kind.from_json(content)


def tags(rows):
    return [[set(cell.split("|")) - {""} for cell in rows[x]] for x in ("tags", "guessed")]


def auc(tally):
    found = tally.curves.roc_auc
    return found if isinstance(found, float) else found["spam"]


def ends(found):
    return pytest.approx((found.low, found.high))


@pytest.mark.parametrize("name", ["clustered.json", "clustered.pickle"])
def test_a_matrix_keeps_its_clusters(name):
    matrix = opened(name, ConfusionMatrix)
    assert matrix.accuracy == 222 / 240
    assert "40" in interval(matrix, "accuracy").clusters
    total = matrix + confusion(ROWS.truth, ROWS.new, clusters=ROWS.patient)
    expected = interval(confusion(TWICE.truth, TWICE.new, clusters=TWICE.patient), "accuracy")
    assert ends(interval(total, "accuracy")) == (expected.low, expected.high)


def test_a_matrix_keeps_its_squared_weights():
    matrix = opened("weighted.json", ConfusionMatrix)
    assert matrix.accuracy == pytest.approx(0.936533, abs=1e-6)
    total = matrix + confusion(ROWS.truth, ROWS.new, weights=ROWS.w)
    expected = interval(confusion(TWICE.truth, TWICE.new, weights=TWICE.w), "accuracy")
    assert ends(interval(total, "accuracy")) == (expected.low, expected.high)


@pytest.mark.parametrize("name", ["multilabel.json", "multilabel.pickle"])
def test_sets_of_labels_open(name):
    result = opened(name, Multilabel)
    assert result.exact_match == 153 / 240
    total = result + tallymark.multilabel(*tags(ROWS))
    expected = interval(tallymark.multilabel(*tags(TWICE)), "macro_f1")
    assert ends(interval(total, "macro_f1")) == (expected.low, expected.high)


@pytest.mark.parametrize("name", ["scores.json", "scores.pickle", "scores_by_class.json"])
def test_an_exact_tally_opens_and_takes_more_rows(name):
    tally = opened(name, ScoreTally)
    assert auc(tally) == pytest.approx(AUC) == pytest.approx(0.981014, abs=1e-6)
    both = pd.DataFrame({"ham": 1 - ROWS.p_old, "spam": ROWS.p_old})
    tally.update(ROWS.truth, both if "class" in name else ROWS.p_old)
    expected = reference.roc_auc_score(TWICE.truth, [*ROWS.p_new, *ROWS.p_old])
    assert auc(tally) == pytest.approx(expected)


def test_a_pooled_tally_keeps_its_bound():
    tally = opened("scores_pooled.json", ScoreTally)
    assert tally.curves.roc_auc == pytest.approx(0.980979, abs=1e-6)
    assert tally.curves.roc_auc_error == pytest.approx(0.005455, abs=1e-6)
    tally.update(ROWS.truth, ROWS.p_new)
    assert abs(tally.curves.roc_auc - AUC) <= tally.curves.roc_auc_error


@pytest.mark.parametrize("name", ["report.json", "report.pickle"])
def test_a_report_keeps_its_verdict_and_the_scores_of_its_groups(name):
    report = opened(name, Report)
    old, new = report.results.values()
    assert (old.matrix.accuracy, new.matrix.accuracy) == (188 / 240, 222 / 240)
    assert (new.comparison.verdict, report.checks.passed) == ("better", True)
    assert Report.from_json(report.to_json()) == report

    options = {"predicted": ["old", "new"], "scores": {"spam": ["p_old", "p_new"]}, "by": "site"}
    total = report + score(STORED / "rows.csv", **options)
    assert total.to_dict() == pytest.approx(score(TWICE, **options).to_dict())
    for merged in (total, tallymark.merge(STORED / "report.json")):
        for site, some in ROWS.groupby("site"):
            expected = reference.roc_auc_score(some.truth, some.p_new)
            assert merged.results["new"].value("roc_auc", site) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "metric", "value", "options"),
    [
        (
            "report_clustered.json",
            "accuracy",
            0.936533,
            {"predicted": "new", "clusters": "patient", "weights": "w"},
        ),
        (
            "report_multilabel.json",
            "exact_match",
            153 / 240,
            {"truth": "tags", "predicted": "guessed", "multilabel": "|", "by": "site"},
        ),
    ],
)
def test_other_reports_open_and_add(name, metric, value, options):
    report = opened(name, Report)
    assert report.to_dict()[metric] == pytest.approx(value, abs=1e-6)
    (total,) = (report + score(STORED / "rows.csv", **options)).results.values()
    (expected,) = score(TWICE, **options).results.values()
    assert dict(total.metrics) == pytest.approx(dict(expected.metrics))
    wanted = expected.interval(metric)
    found = total.interval(metric)
    if "weights" in options:  # format 1 has no squares, so each entry is taken as one heavy row
        assert wanted.low - 0.03 < found.low <= wanted.low
        assert found.high == pytest.approx(wanted.high, abs=0.001)
    else:
        assert ends(found) == (wanted.low, wanted.high)
