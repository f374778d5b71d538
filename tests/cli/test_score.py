import csv
import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from pytest import approx  # noqa: PT013

import tallymark
from tallymark import confusion


@pytest.fixture
def frame(write):
    random = np.random.default_rng(0)
    truth = random.choice(["cat", "dog"], 400)
    frame = pd.DataFrame(
        {
            "id": range(400),
            "truth": truth,
            "site": random.choice([*"xyz"], 400),
            "w": random.random(400),
        }
    )
    for name, accuracy in (("predicted", 0.7), ("new", 0.9)):
        frame[name] = np.where(
            random.random(400) < accuracy, truth, np.where(truth == "cat", "dog", "cat")
        )
    frame["p"] = ((truth == "dog") * 0.3 + random.random(400) * 0.7).round(3)
    frame.to_csv("f.csv", index=False)
    return frame


def test_published_figures(cli, data):
    def metrics(name, *options):
        return cli("score", data / name, *options, "--json").result["metrics"]

    found = metrics("two_class.csv", "--predicted", "predicted", "--score", "Class1=Class1")
    names = "accuracy", "kappa", "mcc", "roc_auc", "average_precision", "log_loss", "brier_score"
    assert [found[x] for x in names] == approx(
        [0.838, 0.674876, 0.676848, 0.939314, 0.946557, 0.328310, 0.105619], abs=1e-6
    )
    scores = [f"--score={label}={label}" for label in ("F", "L", "M", "VF")]
    hpc = cli(
        "score",
        data / "hpc_cv.csv",
        "--truth=obs",
        "--predicted=pred",
        "--labels=VF,F,M,L",
        "--by=Resample",
        *scores,
        "--json",
    ).result
    names = (
        "accuracy",
        "macro_precision",
        "macro_f1",
        "mcc",
        "quadratic_kappa",
        "roc_auc",
        "roc_auc_one_vs_one",
    )
    assert [hpc["metrics"][x] for x in names] == approx(
        [0.708682, 0.631422, 0.570451, 0.515308, 0.691892, 0.869264, 0.828867], abs=1e-6
    )
    assert [hpc["groups"][i]["metrics"]["accuracy"] for i in (2, 8)] == approx(
        [0.7579, 0.6734], abs=1e-4
    )
    imagenet = cli("score", data / "imagenet.csv", "--json").result
    assert [imagenet["metrics"][x] for x in ("accuracy", "macro_f1", "mcc")] == approx(
        [0.72732, 0.7204824837, 0.727073], abs=1e-6
    )
    assert imagenet["top_confusions"][0] == [66, 68, 29]
    found = metrics("imdb.csv", "--score", "1=score")
    assert (found["roc_auc"], found["average_precision"]) == approx(
        (0.9580490752, 0.954901), abs=1e-6
    )


def test_several_columns_get_the_librarys_verdict(cli, frame):
    options = "score", "f.csv", "--predicted", "predicted", "--predicted", "new", "--by", "site"
    found = cli(*options, "--json").json["results"][1]
    expected = tallymark.compare(frame.truth, frame.predicted, frame.new)
    assert (found["comparison"]["verdict"], found["comparison"]["p_value"]) == (
        "better",
        expected.p_value,
    )
    assert (
        found["gap"]["value"]
        == tallymark.confusion_by(frame.site, frame.truth, frame.new).gap("accuracy").value
    )
    assert all(text in cli(*options).out for text in ("better", "surely weak first", "largest gap"))


def test_weights_get_the_librarys_intervals(cli, frame):
    found = cli("score", "f.csv", "--weight", "w", "--json").result
    assert found["metrics"]["mcc"] == approx(
        confusion(frame.truth, frame.predicted, weights=frame.w).mcc
    )
    expected = tallymark.interval(confusion(frame.truth, frame.predicted, weights=frame.w))
    assert found["intervals"]["accuracy"]["low"] == approx(expected.low)


def test_scores_alone_are_enough(cli, frame):
    curves = tallymark.curves(frame.truth, frame.p, "dog")
    ran = cli("score", "f.csv", "--score", "Dog=p", "--by", "site", "--json")
    assert (ran.result["metrics"]["roc_auc"], ran.matrix.accuracy) == (
        curves.roc_auc,
        curves.at(0.5).accuracy,
    )
    part = frame[frame.site == "y"]
    assert (
        ran.result["groups"][1]["metrics"]["roc_auc"]
        == tallymark.curves(part.truth, part.p, "dog").roc_auc
    )
    assert cli(
        "score", "f.csv", "--score", "dog=p", "--threshold", 0.6, "--json"
    ).matrix == curves.at(0.6)
    ranked = cli("score", "f.csv", "--score", "dog=id", "--json").result
    assert (ranked["matrix"], ranked["metrics"]["log_loss"]) == (None, None)
    assert "the labels are" in cli("score", "f.csv", "--score", "cow=p").refusal


def test_missing_and_void_rows(cli, write):
    write("f.csv", "truth,predicted,new,p\na,a,a,0.1\na,,b,0.2\nb,b,b,\nvoid,,a,\nb,b,a,0.9\n")
    common = "score", "f.csv", "--ignore", "void", "--json"
    assert "1 row, first on line 3" in cli(*common).refusal
    assert cli(*common, "--missing", "wrong").matrix.accuracy == 3 / 4
    both = cli(
        *common, "--missing", "drop", "--predicted", "new", "--predicted", "predicted"
    ).matrix
    assert (both.total, both.dropped) == (3, 1)
    assert "'p' is empty in 1 row, first on line 4" in cli(*common, "--score", "b=p").refusal
    assert cli(*common, "--score", "b=p", "--missing", "drop").result["metrics"]["roc_auc"] == 1
    assert "unlisted label ('b')" in cli(*common, "--missing", "drop", "--labels", "a").refusal


@pytest.mark.parametrize("name", ["e.csv", "e.tsv.gz", "e.jsonl", "e.parquet"])
@pytest.mark.parametrize("options", [(), ("--predicted", "predicted", "--score", "dog=p")])
def test_errors_are_the_misclassified_rows(cli, frame, name, options):
    assert cli("score", "f.csv", *options, "--errors", name).status == 0
    readers = {
        "csv": pd.read_csv,
        "gz": pd.read_table,
        "jsonl": lambda x: pd.read_json(x, lines=True),
        "parquet": pd.read_parquet,
    }
    written = readers[name.rpartition(".")[2]](name)
    assert written.id.astype(int).tolist() == frame.id[frame.truth != frame.predicted].tolist()


def test_hostile_text_stays_text(cli, write):
    labels, column = ["<script>", "[red]x", "=1+1", "$x^$", "\x1b[2Jgone"], 'a"; --'
    write(
        "f.csv",
        [(column, "predicted"), *zip(labels * 2, [*labels, *labels[1:], "-1"], strict=True)],
    )
    ran = cli(
        "score",
        "f.csv",
        "--truth",
        column,
        "--errors",
        "e.csv",
        "--html",
        "r.html",
        "--plot",
        "p.png",
    )
    assert "[red]x" in ran.out
    assert "\x1b" not in ran.out + Path("e.csv").read_text()
    cells = {cell for row in csv.reader(Path("e.csv").read_text().splitlines()) for cell in row}
    assert {"'=1+1", "-1"} <= cells
    assert Path("r.html").read_text().count("<script>") == 1


def test_a_failed_run_leaves_old_outputs_whole(cli, write, tmp_path, monkeypatch):
    write("one.csv", "truth,predicted,x\na,b,1\na,a,1\n")
    write("two.csv", "truth,predicted\na,b\n")
    write("e.csv", "old")

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    assert "No space left" in cli("score", "one.csv", "two.csv", "--errors", "e.csv").refusal
    assert Path("e.csv").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3
    assert "also an input" in cli("score", "one.csv", "--errors", "./one.csv").refusal
    assert "cannot be written" in cli("score", "one.csv", "--html", "nowhere/r.html").refusal


def test_truth_is_joined_by_id(cli, frame):
    frame[["id", "truth", "site"]].sample(frac=1, random_state=0).astype({"id": float}).to_parquet(
        "t.parquet"
    )
    frame[["id", "predicted"]][:150].to_csv("p1.csv", index=False)
    frame[["id", "predicted"]][150:].to_csv("p2.csv", index=False)
    joined = cli(
        "score", "p?.csv", "--truth-file", "t.parquet", "--id", "id", "--by", "site", "--json"
    )
    assert joined.json["results"] == cli("score", "f.csv", "--by", "site", "--json").json["results"]


def test_ids_that_do_not_pair_up_are_counted_and_refused(cli, write):
    write("t.csv", "id,truth\n1,a\n1,a\n2,a\n3,a\n4,a\n")
    write("p.csv", "id,predicted\n1,a\n2,a\n2,a\n9,a\n")
    message = cli("score", "p.csv", "--truth-file", "t.csv", "--id", "id").refusal
    for fault in (
        "1 id duplicated in the truth",
        "1 id duplicated in the predictions",
        "2 ids missing",
        "1 id surplus",
    ):
        assert fault in message


TWO = "--predicted", "predicted", "--predicted", "new"


@pytest.mark.parametrize(
    ("rule", "options", "status"),
    [
        ("accuracy>=0.6", (), 0),
        ("accuracy >= 90%", (), 1),
        ("false_positive_rate[cat]<0.5", (), 0),
        ("recall[cow]>=0", (), 1),
        ("macro_f1>=0", ("--labels", "cat,dog,cow"), 1),
        ("acuracy>=0", (), 2),
        ("accuracy", (), 2),
        ("accuracy>=nan", (), 2),
        ("support[cat]>100", (), 0),
        ("support[cat]>100", ("--by", "site"), 1),
        ("recall[cat]>=0", ("--by", "truth"), 1),
        ("gap(accuracy)<=0.3", ("--by", "site"), 0),
        ("gap(recall[cat])<=1", ("--by", "truth"), 1),
        ("gap(accuracy)<=1", (), 1),
        ("interval(accuracy)>=0.6", (), 0),
        ("interval(accuracy)>=0.69", (), 1),
        ("interval(accuracy)>=0.7", ("--weight", "w"), 1),
        ("accuracy>=0.8", TWO, 1),
        ("new:accuracy>=0.8", TWO, 0),
        ("old:accuracy>=0", TWO, 2),
        ("delta(macro_f1)>=-0.01", (*TWO, "--by", "site"), 0),
        ("delta(macro_f1)>=0.2", TWO, 1),
        ("delta(macro_f1)>=-1", (), 2),
        ("roc_auc>=0.5", (), 2),
        ("interval(roc_auc)>=0.7", ("--score", "dog=p", "--by", "site"), 0),
        ("log_loss<=99", ("--score", "dog=id"), 1),
    ],
)
def test_the_gate_fails_closed(cli, frame, rule, options, status):
    assert cli("score", "f.csv", *options, "--require", rule).status == status


def test_rules_come_from_pyproject_and_go_to_junit(cli, frame, write):
    write("pyproject.toml", '[tool.tallymark]\nrequire = ["mcc>0.99"]')
    assert (
        cli("score", "f.csv", "--require", "mcc>0", "--junit", "j.xml", "--json").json["passed"]
        is False
    )
    cases = ElementTree.parse("j.xml").iter("testcase")
    assert {case.get("name"): len(case) for case in cases} == {"mcc>0.99": 1, "mcc>0": 0}
    write("pyproject.toml", '[tool.tallymark]\nrequires = ["mcc>0.99"]')
    assert "one setting" in cli("score", "f.csv").refusal


def test_merged_shards_equal_the_whole(cli, frame, write):
    options = *TWO, "--by", "site", "--json"
    for name, part in frame.groupby(frame.id // 150):
        part.to_csv("part.csv", index=False)
        write(f"{name}.json", cli("score", "part.csv", *options).out)
    merged, whole = (
        ran.json["results"]
        for ran in (cli("merge", "*.json", "--json"), cli("score", "f.csv", *options))
    )
    assert merged == whole
    write("other.json", cli("score", "f.csv", "--json").out)
    assert "has results for" in cli("merge", "0.json", "other.json").refusal


def test_shards_that_were_spelled_apart_are_merged_by_label(cli, write):
    write("a.json", confusion([1, 2], [1, 1]).to_json())
    write("b.json", confusion(["1", "x"], ["1", "1"]).to_json())
    assert cli("merge", "a.json", "b.json", "--json").matrix.support == {"1": 2, "2": 1, "x": 1}


@pytest.mark.parametrize(
    "content",
    [
        "",
        "{",
        "[" * 200_000,
        '{"format": 9}',
        b"\x80\x04pickle",
        json.dumps(
            {"format": 1, "results": [{"name": "a", "matrix": 3}], "model": 1, "parameters": 1}
        ),
    ],
    ids=range(6),
)
def test_malformed_json_is_refused(cli, write, content):
    write("x.json", content)
    assert "x.json" in cli("merge", "x.json").refusal
    assert "x.json" in cli("demo", "--model", "x.json").refusal


def test_oversized_json_is_refused(cli, write):
    with Path(write("x.json", "")).open("wb") as file:
        file.truncate(2**33)
    assert "256 MiB" in cli("merge", "x.json").refusal


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--id", "id"), "go together"),
        (("--threshold", 0.5), "one --score"),
        (("--max-classes", 1), "more than 1 different"),
        (("--scheduler", "tcp://127.0.0.1:1", "--errors", "e.csv"), "need one machine"),
        (("--predicted", "new", "--predicted", "new"), "twice"),
        (("--predicted", "Truth"), "the same column"),
        (("--score", "p"), "LABEL=COLUMN"),
        (("--score", "dog=id", "--errors", "e.csv"), "needs predicted labels"),
    ],
)
def test_options_that_make_no_sense_are_refused(cli, frame, options, cause):
    assert cause in cli("score", "f.csv", *options).refusal


def test_several_scores_predict_the_highest(cli, frame):
    frame.assign(q=0.9999 - frame.p).to_csv("f.csv", index=False)
    options = "score", "f.csv", "--score", "cat=q", "--score", "dog=p"
    assert cli(*options, "--json").matrix == confusion(
        frame.truth, np.where(frame.p >= 0.5, "dog", "cat")
    )
    assert "one class against the rest" in cli(*options).out


def test_an_empty_score_is_found_in_the_second_file(cli, write):
    write("a.csv", "truth,p\n0,0.1\n1,0.9\n")
    write("b.csv", "truth,p\n0,0.1\n1,\n")
    assert (
        "b.csv: 'p' is empty in 1 row, first on line 3"
        in cli("score", "a.csv", "b.csv", "--score", "1=p").refusal
    )


def test_a_terminal_gets_a_progress_bar_on_standard_error(cli, write, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    ran = cli("score", write("f.csv", "truth,predicted\na,a\nb,a\n"), "--json")
    assert "2 rows" in ran.err
    assert ran.matrix.total == 2


def test_parquet_columns_of_any_type_are_labels_groups_and_weights(cli, write):
    pd.DataFrame(
        {
            "truth": [1.0, 2.0, np.nan, 2.0],
            "predicted": [1, 1, 1, 2],
            "day": pd.to_datetime(["2020-01-01", "2020-01-02"] * 2).date,
            "dose": [0.5, 0.5, 1.5, 1.5],
            "w": [True, True, True, False],
        }
    ).to_parquet("f.parquet")
    options = "--by", "day", "--by", "dose", "--weight", "w", "--missing", "drop", "--json"
    ran = cli("score", "f.parquet", *options)
    assert (ran.matrix.counts.tolist(), ran.matrix.dropped) == ([[1, 0], [1, 0]], 1)
    assert ran.result["groups"][0]["group"] == ["2020-01-01", "0.5"]
