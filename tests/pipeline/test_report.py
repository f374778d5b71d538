"""A `Report` adds, checks, prints, and goes to JSON and back."""

import json
import pickle

import numpy as np
import pytest

import tallymark
from tallymark import InputError, Metric, Report, ScoreMetric, score


@pytest.fixture
def table():
    random = np.random.default_rng(1)
    truth = random.integers(2, size=300)
    columns = {"truth": truth, "site": random.choice([*"ab"], 300)}
    for name, noise in (("old", 0.9), ("new", 0.6)):
        columns[f"p_{name}"] = truth * (1 - noise) + random.random(300) * noise
        columns[name] = (columns[f"p_{name}"] >= 0.5).astype(int)
    return columns


@pytest.fixture
def report(table):
    both = {1: ["p_old", "p_new"]}
    return score(table, predicted=["old", "new"], scores=both, by="site", require="mcc>0")


def test_json_and_pickle_give_the_same_report(report):
    for again in (Report.from_json(report.to_json()), pickle.loads(pickle.dumps(report))):
        assert (again, again.to_dict(), str(again)) == (report, report.to_dict(), str(report))
        found, expected = again.results["new"], report.results["new"]
        assert (found.matrix, found.groups["a"]) == (expected.matrix, expected.groups["a"])
        assert (found.comparison, found.intervals) == (expected.comparison, expected.intervals)
        rules = "roc_auc>=0.9", "delta(accuracy)>0", "gap(roc_auc)<0.5", "recall[1]>=0.7"
        assert [*again.check(*rules[::2], rules[3])] == [*report.check(*rules[::2], rules[3])]


def without_evidence(report):
    document = json.loads(report.to_json())
    del document["evidence"]
    return Report.from_json(json.dumps(document))


def test_what_a_report_without_its_evidence_cannot_show_fails(report):
    assert Report.from_json(report.to_json()).check("new:delta(macro_f1)>0").passed
    (reason,) = {x.detail for x in without_evidence(report).check("delta(macro_f1)>0")}
    assert "needs" in reason


def test_reports_without_their_evidence_add_their_matrices(report):
    total = without_evidence(report) + report
    assert total.results["new"].matrix == sum([report.results["new"].matrix] * 2)
    assert (total.rows.read, total.results["new"].comparison) == (600, None)
    assert "left out" in total.notes[0]


def test_reports_that_differ_do_not_add(table, report):
    for other in (score(table, predicted="old"), score(table, predicted=["old", "new"])):
        with pytest.raises(InputError, match=r"results for|not grouped"):
            report + other


def test_failed_checks_are_false(report):
    assert not report.check("accuracy>0.4", "accuracy>0.999")
    assert report.check("accuracy>0.4")
    with pytest.raises(InputError, match="no rule"):
        report.check()


def test_it_prints_as_the_command_does(table, cli, write, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    name = write("f.csv", [list(table), *zip(*table.values(), strict=True)])
    printed = cli("score", name, "--predicted=old", "--by=site").out
    assert printed == f"{score(name, predicted='old', by='site')}\n"


def test_it_is_frozen_and_flat(report):
    with pytest.raises(TypeError):
        report.results["old"] = None
    flat = report.to_dict("val/")
    assert {type(x) for x in flat.values()} == {float}
    assert flat["val/new/site=a/accuracy"] == report.results["new"].groups["a"].accuracy


def test_a_users_metrics_get_everything(table):
    misses = Metric("misses", lambda m: m.counts[1, 0] / m.total, higher_is_better=False)
    gini = ScoreMetric("gini", lambda curves: 2 * curves.roc_auc - 1)
    options = {"predicted": ["old", "new"], "scores": {1: ["p_old", "p_new"]}, "by": "site"}
    report = score(table, metric=[misses, gini], **options)
    new = report.results["new"]
    assert new.metrics["misses"] == np.mean((table["truth"] == 1) & (table["new"] == 0))
    assert new.intervals["gini"].low < new.metrics["gini"] == 2 * new.curves.roc_auc - 1
    assert new.comparison.verdict == "better"
    assert report.check("new:misses<0.2", "gap(gini)<0.5", "delta(gini)>0").passed
    again = Report.from_json(report.to_json())
    assert (again.to_dict(), "misses" in str(again)) == (report.to_dict(), True)


def test_the_first_releases_results_open_whole(root):
    text = (root / "tests/stored/format-1/results.json").read_text()
    report = Report.from_json(text)
    added = "clusters", "unseen_cluster", "between"
    written = json.loads(
        report.to_json(),
        object_hook=lambda x: {
            k: v for k, v in x.items() if k != "noise" and (v or k not in added)
        },
    )
    assert written["results"] == json.loads(text)["results"]
    assert report.results["new"].comparison.verdict == "inconclusive"
    assert report.check("old:roc_auc>0.79").passed
    assert "west" in report.to_html()


def test_a_matrix_is_flat_too():
    flat = tallymark.confusion([0, 1, 1], [0, 1, 0]).to_dict("val/")
    assert flat["val/accuracy"] == 2 / 3


SMALL = {"truth": [1, 1, 0, 0], "predicted": [0, 1, 0, 0]}


def test_a_stored_figure_does_not_answer_for_another_metric_of_its_name():
    low, high = (tallymark.cost_metric({(1, 0): cost}) for cost in (1, 100))
    stored = Report.from_json(score(SMALL, metric=low).to_json())
    assert stored.results["predicted"].value(high) == 25
    assert not stored.check(f"{high.name}<=1", metrics=[high])
    with pytest.raises(InputError, match="Two metrics"):
        score(SMALL, metric=[low, high])


def test_a_sum_is_judged_again_and_no_rule_is_no_pass():
    failed, passed = (score(SMALL, require=f"accuracy>={bound}") for bound in (0.99, 0.5))
    verdicts = [x.checks.passed for x in (failed + failed, passed + passed, score(SMALL))]
    assert verdicts == [False, True, False]


def test_a_class_that_a_group_lacks_is_remembered_without_a_matrix():
    table = {"truth": [0, 1, 2, 0], "p": [0.1, 0.9, 0.2, 0.1], "g": [*"aaab"]}
    report = score(table, scores={1: "p"}, by="g")
    for found in (report, Report.from_json(report.to_json())):
        assert [check.passed for check in found.check("log_loss<=1")] == [True, True, False]


@pytest.mark.parametrize(("lost", "kept"), [("Dog", "dog"), ("dog", "Dog")])
def test_a_class_that_one_shard_lost_is_found_in_another_under_any_spelling(write, lost, kept):
    for name, row in {"a": f"{lost},", "b": f"{kept},0.1"}.items():
        path = write(f"{name}.csv", f"truth,p\n{row}\ncat,0.9\nfox,0.2\nowl,0.3\n")
        write(f"{name}.json", score(path, scores={"cat": "p"}, missing="drop").to_json())
    (check,) = tallymark.merge(["a.json", "b.json"], spelling="merge").check("roc_auc>=1")
    assert (check.passed, check.detail) == (True, "1")
