"""Columns of several labels a row, of the ids of clusters, or of booleans beside bits."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn import metrics as reference
from sklearn.preprocessing import MultiLabelBinarizer

import tallymark
from tallymark import InputError, Report, score


@pytest.fixture
def tagged():
    random = np.random.default_rng(0)
    truth = random.random((200, 4)) < 0.3
    marks = {"truth": truth} | {
        x: truth ^ (random.random((200, 4)) < p) for x, p in (("old", 0.3), ("new", 0.1))
    }
    names = np.array(["sea", "sky", "sun", "two words"])
    return {
        x: [random.permutation(names[row]).tolist() for row in rows] for x, rows in marks.items()
    }


def test_sets_of_labels_give_scikit_learns_figures_from_every_source(tagged, write):
    texts = {name: ["|".join(row) for row in rows] for name, rows in tagged.items()}
    pd.DataFrame(texts).to_csv("f.csv", index=False)
    pl.DataFrame(tagged).write_parquet("f.parquet")
    pl.DataFrame(tagged).write_ndjson("f.jsonl")
    truth, new = map(MultiLabelBinarizer().fit_transform, (tagged["truth"], tagged["new"]))
    expected = reference.accuracy_score(truth, new), reference.f1_score(truth, new, average="macro")
    sources = [tagged, pd.DataFrame(tagged), pl.DataFrame(tagged), "f.parquet", "f.jsonl"]
    for data, separator in [*((x, None) for x in sources), ("f.csv", "|"), (texts, "|")]:
        report = score(data, predicted=["old", "new"], multilabel=separator)
        result = report.results["new"]
        assert (result.metrics["exact_match"], result.metrics["macro_f1"]) == pytest.approx(
            expected
        )
        assert (report.rows.counted, result.comparison.verdict) == (200, "better")
        assert report.check("new:interval(recall[sky])>0.5", "delta(samples_f1)>0").passed


def test_sets_of_labels_are_grouped_stored_and_added(tagged):
    frame = pd.DataFrame(tagged).assign(site=[*"xy"] * 100)
    whole = score(frame, predicted="new", by="site")
    parts = (score(part, predicted="new", by="site") for part in (frame[:50], frame[50:]))
    total = sum(Report.from_json(part.to_json()) for part in parts)
    assert total.to_dict() == pytest.approx(whole.to_dict())
    assert "two words" in total.to_html()


def test_the_command_reads_cells_of_several_labels(cli, write):
    write("f.csv", 'truth,predicted\na|b,b|a\na,a\n"b",b\na|c,a\n')
    ran = cli(
        "score",
        "f.csv",
        "--multilabel=|",
        "--json",
        "--errors=e.jsonl",
        "--require=exact_match>0.75",
    )
    assert (ran.result["metrics"]["exact_match"], ran.status) == (0.75, 1)
    with open("e.jsonl") as file:  # noqa: PTH123
        assert json.load(file) == {"truth": "a|c", "predicted": "a"}


def test_lists_of_marks_are_not_taken_for_labels():
    with pytest.raises(InputError, match="only 0 and 1"):
        score({"truth": [[0, 1], [1, 0]], "predicted": [[1, 0], [0, 1]]})


@pytest.mark.parametrize(
    "rows", ["1|0|0,0|1|0", "1|0,0|1", "1.0|0.0|0.0,", "True|False,False|True"]
)
def test_marks_between_separators_are_not_taken_for_labels(tmp_path, rows):
    (path := tmp_path / "k.csv").write_text(f"truth,predicted\n{rows}\n")
    with pytest.raises(InputError, match="only 0 and 1"):
        score(path, multilabel="|")


def test_labels_may_be_called_0_and_1(tmp_path):
    (path := tmp_path / "k.csv").write_text("truth,predicted\n0|1,1\n0,0\n")
    assert score(path, multilabel="|").results["predicted"].multilabel.exact_match == 0.5


@pytest.mark.parametrize("kind", [list, set, tuple, np.array])
def test_lists_that_pandas_printed_into_a_csv_are_refused(tmp_path, kind):
    tags = [kind(x) for x in (["a"], ["a", "b"], [])]
    pd.DataFrame({"truth": tags, "predicted": tags}).to_csv(tmp_path / "p.csv", index=False)
    with pytest.raises(InputError, match="printed with their brackets"):
        score(tmp_path / "p.csv", multilabel=",")


@pytest.mark.parametrize(
    ("step", "zone", "first"),
    [
        ("1D", None, "2020-01-01"),
        ("1500ms", None, "2020-01-01"),
        ("1h", "UTC", "2020-01-01T00:00:00+00:00"),
        ("1h", "Asia/Kolkata", "2020-01-01T00:00:00+05:30"),
    ],
)
def test_a_time_is_one_cluster_and_one_group_in_every_format(tmp_path, step, zone, first):
    days = pd.date_range("2020-01-01", periods=20, freq=step, tz=zone).repeat(4)
    frame = pd.DataFrame({"truth": [0, 1] * 40, "predicted": [0, 1, 1, 1] * 20, "day": days})
    for unit in ("ms", "us", "ns"):
        frame.assign(day=days.as_unit(unit)).to_parquet(tmp_path / f"{unit}.parquet")
    frame.to_csv(tmp_path / "pandas.csv", index=False)
    pl.from_pandas(frame).write_csv(tmp_path / "polars.csv")
    files = sorted(tmp_path.iterdir())
    report = score(files, clusters="day") + score(frame, clusters="day")
    assert tallymark.interval(report.results["predicted"].matrix, "accuracy").clusters == "20 days"
    groups = (score(files, by="day") + score(frame, by="day")).results["predicted"].groups
    assert [matrix.total for matrix in groups.values()] == [24] * 20
    assert next(iter(groups)) == first


@pytest.fixture
def visits():
    random = np.random.default_rng(0)
    patient = random.integers(60, size=1200)
    truth = random.integers(2, size=1200)
    skill = random.beta(4, 2, 60)[patient]
    columns = {"truth": truth, "patient": patient, "w": random.random(1200), "site": patient % 2}
    columns["p"] = (truth * skill + random.random(1200)) / 2
    return pd.DataFrame(
        columns | {x: truth ^ (random.random(1200) > skill) for x in ("old", "new")}
    )


@pytest.mark.parametrize("weights", [None, "w"])
def test_clusters_reach_intervals_verdicts_and_sums(visits, weights, write):
    given = {"clusters": visits.patient, "weights": weights and visits.w}
    expected = tallymark.interval(
        tallymark.confusion(visits.truth, visits.new, **given), "macro_f1"
    )
    test = tallymark.compare(visits.truth, visits.old, visits.new, **given)
    options = {"predicted": ["old", "new"], "clusters": "patient", "weights": weights, "by": "site"}
    visits[:500].to_csv("a.csv", index=False)
    visits[500:].to_parquet("b.parquet")
    shards = [score(name, **options) for name in ("a.csv", "b.parquet")]
    stored = sum(Report.from_json(shard.to_json()) for shard in shards)
    for report in (
        score(visits, **options),
        score(["a.csv", "b.parquet"], **options),
        sum(shards),
        stored,
    ):
        found = report.results["new"].intervals["macro_f1"]
        assert (found.low, found.high) == pytest.approx((expected.low, expected.high))
        assert "60 patients" in str(report)
        assert report.results["new"].interval("accuracy", 1).clusters == "30 patients"
        if report is not stored:
            assert report.results["new"].comparison.p_value == pytest.approx(test.p_value)


def test_clustered_scores_are_not_stored_as_independent_rows(visits):
    report = score(visits, scores={1: "p"}, clusters="patient")
    expected = tallymark.interval(tallymark.curves(visits.truth, visits.p, clusters=visits.patient))
    stored = Report.from_json(report.to_json())
    assert (
        report.results["p"].intervals["roc_auc"]
        == stored.results["p"].intervals["roc_auc"]
        == expected
    )
    assert (stored + stored).results["p"].intervals["roc_auc"].clusters == expected.clusters


def test_groups_of_a_split_are_its_clusters(paintings):
    table = {**paintings, "artist": np.arange(600) // 6}
    report = tallymark.benchmark("ratio", table, folds=3, groups="artist")
    assert report.results["ratio"].intervals["accuracy"].clusters == "100 artists"
    assert "refitting" in str(report)
    assert (
        report.to_dict()
        == tallymark.benchmark("ratio", table, folds=3, clusters="artist").to_dict()
    )


def test_booleans_and_bits_that_are_kept_apart_stay_so_beside_scores(write):
    scores = {"truth": [0, 1], "predicted": [0, 1], "p": [0.2, 0.9]}
    pd.DataFrame(scores | {"site": [True, True]}).to_parquet("a.parquet")
    pd.DataFrame(scores | {"site": [1, 1], "predicted": [1, 1]}).to_parquet("b.parquet")
    report = score("*.parquet", "truth", "predicted", scores={1: "p"}, by="site", spelling="keep")
    assert dict(report.results["predicted"].by_group("accuracy")) == {"True": 1.0, "1": 0.5}
