"""A run's files change together, and one that gives no verdict leaves no passing JUnit."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import tallymark

OUTPUTS = {"errors": "wrong.csv", "html": "page.html", "plot": "plot.svg", "junit": "junit.xml"}
FLAGS = [word for name, path in OUTPUTS.items() for word in (f"--{name}", path)]
COMMAND = "score", "f.csv", "--require", "accuracy>0", *FLAGS


def error():
    suite = ElementTree.parse("junit.xml").find("testsuite")
    found = suite.find("testcase/error")
    assert suite.get("errors") == ("0" if found is None else "1")
    return None if found is None else found.get("message")


def contents():
    return {
        x.name: x.read_bytes() for x in Path().iterdir() if x.name not in ("junit.xml", "f.csv")
    }


@pytest.fixture
def passed(cli, write):
    write("f.csv", "truth,predicted\na,a\nb,a\n")
    assert (cli(*COMMAND).status, error()) == (0, None)
    write("f.csv", "truth,predicted\na,a\nb,a\na,<&>\n")
    return contents()


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("--truth nothing", "no column 'nothing'"),
        ("--labels a,b", "'<&>'"),
        ("--without c", "--without names 'c'"),
        ("--score p", "LABEL=COLUMN"),
        ("--require nonsense", "is not a requirement"),
    ],
)
def test_an_error_goes_into_junit_and_changes_no_other_file(more, said, passed, cli):
    assert said in cli(*COMMAND, *more.split()).refusal
    assert said in error()
    assert contents() == passed


def test_a_mistyped_option_leaves_no_passing_junit(passed, cli):
    with pytest.raises(SystemExit, match="2"):
        cli(*COMMAND, "--wieght", "w")
    assert error()


def test_a_failure_while_writing_changes_no_file(passed, monkeypatch):
    monkeypatch.setattr(tallymark.Report, "to_html", lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        tallymark.score("f.csv", require="accuracy>0", **OUTPUTS)
    assert (error(), contents()) == ("division by zero", passed)


def test_a_run_that_is_killed_would_leave_no_passing_junit(passed):
    during = []
    tallymark.score(
        "f.csv", require="accuracy>0", junit="junit.xml", progress=lambda *_: during.append(error())
    )
    assert (during, error()) == (["The run did not finish."], None)


def test_an_input_that_is_named_as_junit_stays(cli, write):
    write("f.csv", text := "truth,predicted\na,a\n")
    assert "also an input" in cli("score", "f.csv", "--require=accuracy>0", "--junit=f.csv").refusal
    assert Path("f.csv").read_text() == text


def test_names_that_numpy_holds_are_stored_as_text():
    name, mark = np.array(["mine", "|"])
    table = {"truth": ["a|b", "a"], "predicted": ["a", "a"]}
    metric = tallymark.Metric(name, lambda matrix: matrix.accuracy)
    assert '"mine": 0.5' in tallymark.score(table, metric=metric, title=name).to_json()
    stored = tallymark.score(table, multilabel=mark, require=np.array(["exact_match>0"])).to_json()
    assert tallymark.Report.from_json(stored).to_dict()["exact_match"] == 0.5


def test_shards_of_one_saved_model_with_their_own_truths_merge(write):
    tallymark.save_model(tallymark.load_model("ratio"), "model.json")
    for shard in "ab":
        write(f"{shard}.csv", f"id,width,height\n{shard},2,1\n")
        write(f"{shard}.truth", f"id,label\n{shard},landscape\n")
        paired = {"truth_file": f"{shard}.truth", "id": "id", "missing": "wrong"}
        report = tallymark.benchmark("model.json", f"{shard}.csv", **paired)
        write(f"{shard}.result", report.to_json())
    assert tallymark.merge("*.result").rows.counted == 2
