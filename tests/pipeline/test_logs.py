"""Logs of right and wrong rows, filters, tables of counts, and a column for each label."""

import json
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import stats
from sklearn import metrics

from tallymark import InputError, ModelError, Report, benchmark, compare, sample_paintings, score

CONTAINERS = [dict, pd.DataFrame, pl.DataFrame, pa.table]


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def harness_log(strict, flexible=None):
    """Each question once for each filter, as lm-evaluation-harness writes it."""
    marks = {"strict-match": strict, "flexible-extract": flexible or [0.5] * len(strict)}
    return lines(
        {"doc_id": i, "doc": {"level": i % 3}, "resps": [[["-1", "False"]]], "filter": name}
        | {"exact_match": float(mark)}
        for name, own in marks.items()
        for i, mark in enumerate(own)
    )


def figures(report):
    return json.loads(report.to_json())["results"], report.rows


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize(
    ("right", "wrong", "spec"),
    [(True, False, "ok"), (1, 0, "ok"), (1.0, 0.0, "ok"), ("TRUE", "0", "ok"), ("C", "I", "ok=C")],
)
def test_right_and_wrong_rows_give_accuracy_with_wilsons_interval(container, right, wrong, spec):
    result = score(container({"ok": [right] * 32 + [wrong] * 8}), correct=spec).results["ok"]
    found, expected = (
        result.intervals["accuracy"],
        stats.binomtest(32, 40).proportion_ci(method="wilson"),
    )
    assert (dict(result.metrics), result.matrix) == ({"accuracy": 0.8}, None)
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("sampling", [{}, {"clusters": "id"}, {"weights": "w"}])
def test_marks_give_the_accuracy_verdicts_groups_and_slices_of_labels(sampling):
    random = np.random.default_rng(0)
    table = {"task": random.choice([*"abcd"], 4000), "id": np.arange(4000) // 4}
    table |= {"w": random.random(4000) + 0.5, "truth": np.ones(4000, int)}
    table["old"] = (random.random(4000) < 0.8) * 1
    table["new"] = (random.random(4000) < np.where(table["task"] == "b", 0.5, 0.85)) * 1
    options = {"by": "task", "slices": "task", "require": "gap(accuracy)<=0.1", **sampling}
    reports = (score(table, **{how: ["old", "new"]}, **options) for how in ("correct", "predicted"))

    def found(report):
        new = report.results["new"]
        spans = [new.interval("accuracy", "b"), new.gap_interval("accuracy")]
        spans += [new.comparison.difference, new.regressions[0].interval]
        tests = [x.p_value for x in new.differences_by_group("accuracy").values()]
        ends = [end for x in spans for end in (x.estimate, x.low, x.high)]
        return [*ends, *tests, new.by_group("accuracy").mean, len(report.checks.failures)]

    marked, labelled = reports
    assert found(marked) == pytest.approx(found(labelled))
    assert str(Report.from_json(marked.to_json())) == str(marked)
    assert not any(word in marked.to_html() for word in ("recall", "kappa", "Confusion"))
    assert marked.plot().axes[0].get_title().startswith("accuracy")


@pytest.mark.parametrize(
    ("marks", "options", "words"),
    [
        ([1, 0, 0.5], {}, "partial credit .* first at row 2"),
        (["C", "P", "C"], {"correct": "ok=C"}, "partial credit"),
        (["C", "I", "C"], {}, "ok=MARK"),
        ([1, 2, 1], {}, "has 2 in rows"),
        (["C", "I", "N"], {"correct": "ok=C"}, 'unlisted="wrong"'),
        ([1, None, 0], {}, "is missing"),
        ([1, 0, 1], {"metric": "macro_f1"}, "macro_f1 needs classes"),
        ([1, 0, 1], {"require": "recall[1]>0.5"}, "needs classes"),
        ([1, 0, 1], {"truth": "ok"}, "does not go with truth="),
    ],
)
def test_what_is_not_plainly_right_or_wrong_is_refused(marks, options, words):
    with pytest.raises(InputError, match=words):
        score({"ok": marks}, **{"correct": "ok"} | options)


def test_other_marks_and_missing_ones_can_count_as_wrong():
    table = {"ok": ["C", "P", "N", None]}
    report = score(table, correct="ok=C", unlisted="wrong", missing="wrong")
    assert report.results["ok"].metrics["accuracy"] == 0.25


def test_a_log_without_a_truth_offers_correct_and_takes_it(cli, write):
    write("log.jsonl", harness_log([1, 0] * 50, [1] * 100))
    assert "--correct exact_match" in cli("score", "log.jsonl").refusal
    options = "--correct", "exact_match", "--all-slices", "--where"
    ran = cli("score", "log.jsonl", *options, "filter=strict-match", "--json")
    assert ran.result["metrics"] == {"accuracy": 0.5}
    assert ran.json["rows"] == {"read": 200, "counted": 100, "dropped": 0, "ignored": 100}
    assert "'strict-match'" in cli("score", "log.jsonl", *options, "filter=strict").refusal
    assert "COLUMN=VALUE" in cli("score", "log.jsonl", *options, "filter!=a").refusal


@pytest.mark.parametrize("pairing", [{}, {"id": "doc_id"}])
def test_logs_of_two_models_pair_within_the_filter(write, pairing):
    write("old.jsonl", harness_log([1] * 10 + [0] * 20))
    write("new.jsonl", harness_log([0] * 3 + [1] * 27))
    options = {"correct": "exact_match", "where": {"filter": "strict-match"}, **pairing}
    report = score(["old.jsonl", "new.jsonl"], model_per_file=True, **options)
    assert report.results["new"].comparison.p_value == pytest.approx(stats.binomtest(3, 23).pvalue)
    assert (report.rows.counted, report.rows.ignored) == (30, 30)


def test_logs_of_other_questions_are_not_paired_by_row(write):
    write("old.jsonl", lines({"doc_id": i, "acc": 1} for i in range(20)))
    write("new.jsonl", lines({"doc_id": i + 1, "acc": 1} for i in range(20)))
    with pytest.raises(InputError, match="'doc_id' differs"):
        score(["old.jsonl", "new.jsonl"], correct="acc", model_per_file=True)


def test_rows_that_where_leaves_out_need_no_partner(write):
    write("truth.csv", "id,truth,split\n1,a,train\n2,a,test\n3,b,test\n4,b,test\n")
    write("some.csv", "id,predicted\n3,b\n2,b\n")
    options = {"truth_file": "truth.csv", "id": "id", "where": {"split": "test"}}
    with pytest.raises(InputError, match=r"1 id missing from the predictions \(such as '4'"):
        score("some.csv", **options)
    result = score("some.csv", missing="wrong", **options).results["predicted"]
    assert result.metrics["accuracy"] == 1 / 3


def test_an_id_without_a_prediction_is_never_lost_to_the_predictions_filter(write):
    write("truth.csv", "id,truth\n1,a\n2,b\n")
    write("some.csv", "id,predicted,run\n1,a,x\n1,b,y\n")
    with pytest.raises(InputError, match="1 id missing"):
        score("some.csv", truth_file="truth.csv", id="id", where={"run": "x"}, missing="wrong")


def test_under_where_errors_and_wrong_rows_keep_their_places(write):
    write("rows.csv", "truth,predicted,w,k\na,b,oops,0\na,a,1,1\nb,a,2,1.0\nb,,1,2\nb,b,-1,3\n")
    report = score("rows.csv", weights="w", where={"k": 1}, errors="wrong.csv")
    assert report.results["predicted"].metrics["accuracy"] == 1 / 3
    assert pd.read_csv("wrong.csv").to_numpy().tolist() == [["b", "a", 2, 1]]
    for kept, line in ((2, 5), (3, 6)):
        with pytest.raises(InputError, match=f"on line {line}"):
            score("rows.csv", weights="w", where={"k": [1, kept]})


@pytest.mark.parametrize("container", CONTAINERS)
def test_where_takes_fractions_booleans_and_dates(container):
    days = [date(2026, 1, day) for day in (1, 1, 1, 2)]
    table = {"ok": [1, 0, 0, 0], "t": [0.7, 0.2, 0.7, 0.7], "on": [True, True, False, True]}
    where = {"t": 0.7, "on": True, "day": "2026-01-01"}
    report = score(container(table | {"day": days}), correct="ok", where=where)
    assert (report.results["ok"].metrics["accuracy"], report.rows.ignored) == (1, 3)


def test_a_table_of_counts_is_not_written_out(cli, write):
    write("counts.csv", "truth,predicted,n\na,a,9000000000000\na,b,1000000000000\nb,b,5\nc,c,0\n")
    ran = cli("score", "counts.csv", "--counts", "n", "--json")
    assert (ran.json["rows"]["counted"], ran.matrix.labels) == (10**13 + 5, ("a", "b"))
    assert "--count," in cli("score", "counts.csv", "--weights=n").out
    with pytest.raises(InputError, match=r"no whole number.* row 1"):
        score({"truth": [0, 1], "predicted": [0, 1], "n": [2, 0.5]}, counts="n")


@pytest.mark.parametrize("fitting", [{}, {"fit": True}, {"slices": True}])
def test_models_run_on_counted_and_filtered_rows_as_on_those_written_out(fitting, write):
    table = pd.DataFrame(sample_paintings(3000)).assign(n=[0, 1, 4] * 1000, k=[1, 1, 1, 2] * 750)
    rows = table.loc[table.index.repeat(table.n)].drop(columns="n")
    found = benchmark("ratio", table, counts="n", where={"k": 1}, errors="a.csv", **fitting)
    expected = benchmark("ratio", rows[rows.k == 1].drop(columns="k"), errors="b.csv", **fitting)
    ours, theirs = found.results["ratio"], expected.results["ratio"]
    assert (ours.matrix.to_columns(), ours.slices and ours.slices[0].interval) == (
        theirs.matrix.to_columns(),
        theirs.slices and theirs.slices[0].interval,
    )
    assert (found.rows.read, found.rows.ignored) == (5000, 1250)
    assert {*pd.read_csv("a.csv").width} == {*pd.read_csv("b.csv").width}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_indicators_are_matched_by_name_and_agree_with_scikit_learn(write, suffix):
    random = np.random.default_rng(0)
    truth, said = (pd.DataFrame(random.integers(2, size=(60, 11))).add_prefix("t") for _ in "ab")
    truth["t3"] = said["t3"] = 0
    truth.assign(id=range(60), text="words").to_csv("truth.csv", index=False)
    backwards = said.astype(bool).assign(id=range(60)).iloc[::-1, ::-1]
    getattr(backwards, f"to_{suffix}")(name := f"said.{suffix}", index=False)
    report = score(name, truth_file="truth.csv", id="id", indicators=True, errors="wrong.csv")
    tags = report.results["predicted"].multilabel
    assert tags.labels == tuple(truth.columns)
    assert tags.f1.micro == pytest.approx(metrics.f1_score(truth, said, average="micro"))
    assert len(pd.read_csv("wrong.csv")) == (truth != said).any(axis=1).sum()


@pytest.mark.parametrize(
    ("predicted", "words"),
    [
        ("rain\n1\n0\n", "no column 'wind'"),
        ("rain,wind\n1,0\n0,0.7\n", "'wind' is neither 0 nor 1 .* line 3"),
        ("rain,wind\n1,0\n0,\n", "is empty .* line 3"),
    ],
)
def test_indicators_that_are_lacking_or_are_scores_are_refused(write, predicted, words):
    write("truth.csv", "rain,wind\n1,0\n0,1\n")
    write("said.csv", predicted)
    with pytest.raises(InputError, match=words):
        score("said.csv", truth_file="truth.csv", pair_by_row=True, indicators=True)


def test_no_figure_credits_a_model_with_telling_tasks_apart():
    random = np.random.default_rng(0)
    task = random.integers(27, size=5000)
    truth, guess = (task * 4 + random.integers(4, size=5000) for _ in "ab")
    assert metrics.cohen_kappa_score(truth, guess) > 0.2
    report = score({"task": task, "truth": truth, "predicted": guess}, by="task")
    result = report.results["predicted"]
    assert list(result.metrics) == ["accuracy", "balanced_accuracy", "macro_f1"]
    assert abs(result.by_group("kappa").mean) < 0.03
    assert "Always guessing" not in str(report)
    assert not any("kappa" in name for name in figures(report)[0][0]["metrics"])

    mixed = {"task": task, "truth": truth, "predicted": random.permutation(guess)}
    assert "kappa" in score(mixed, by="task").results["predicted"].metrics


def test_a_plugins_failure_shows_its_own_line():
    class Broken:
        features, labels = ("width",), ("a", "b")

        def predict_codes(self, data):
            return np.stack([data["width"], []])

    with pytest.raises(ModelError, match=r"line \d+ of .*test_logs.py: return np.stack"):
        benchmark({"broken": Broken()}, {"width": [1.0], "label": ["a"]})


def test_an_interval_needs_the_rows_of_the_textbook():
    found = score({"ok": [1, 1, 1, 1, 0] * 2000}, correct="ok").results["ok"].intervals["accuracy"]
    assert found.rows_needed(0.005) == pytest.approx(1.96**2 * 0.16 / 0.005**2, rel=0.002)
    assert found.rows_needed((found.high - found.low) / 2) == pytest.approx(10_000, abs=1)


def test_a_comparison_needs_the_rows_of_connors_formula_and_of_a_correction_for_continuity():
    old, new = [1, 0] + [1] * 8, [0, 1] + [1] * 8
    report = score({"old": old * 100, "new": new * 100}, correct=["old", "new"])
    found = Report.from_json(report.to_json()).results["new"].comparison
    connor = (1.96 * 0.2**0.5 + 0.8416 * (0.2 - 0.01**2) ** 0.5) ** 2 / 0.01**2
    assert found.rows_needed(0.01) == pytest.approx(connor + 2 / 0.01, rel=0.005)
    assert found.rows_needed(-0.01, power=0.9) > found.rows_needed(0.01)
    assert "would show a true difference of 0.041 or more" in " ".join(str(report).split())
    with pytest.raises(InputError, match="power must lie"):
        found.rows_needed(0.01, power=80)


def test_the_answer_is_in_clusters_or_else_in_rows_whatever_they_weigh():
    random = np.random.default_rng(0)
    old, new = random.integers(2, size=(2, 500))
    truth, weights = np.ones(500, int), random.lognormal(size=500)
    alone = compare(truth, old, new).rows_needed(0.02)
    copies = [np.repeat(x, 7) for x in (truth, old, new, np.arange(500))]
    assert compare(*copies[:3], clusters=copies[3]).rows_needed(0.02) == pytest.approx(
        alone, rel=0.02
    )
    kish = 500 * (weights**2).sum() / weights.sum() ** 2
    weighted = compare(truth, old, new, weights=weights).rows_needed(0.02)
    changes = new - old - np.average(new - old, weights=weights)
    variance = 500 * (weights**2 * changes**2).sum() / weights.sum() ** 2
    assert weighted == pytest.approx(2.8**2 * variance / 0.02**2, rel=0.06)
    result = score({"ok": old, "w": weights}, correct="ok", weights="w").results["ok"]
    assert result.intervals["accuracy"].rows_needed(0.01) == pytest.approx(9604 * kish, rel=0.2)


@pytest.mark.parametrize("container", [np.array, pd.Series, pd.Index, pl.Series, dict.fromkeys])
def test_where_takes_any_collection_of_values(container):
    table = {"ok": [1, 0, 1, 1], "subject": ["art", "law", "law", "maths"]}
    report = score(table, correct="ok", where={"subject": container(["art", "law"])})
    assert (report.rows.counted, report.results["ok"].metrics["accuracy"]) == (3, 2 / 3)


def test_a_mark_that_no_row_has_gets_a_note():
    report = score({"grade": ["C", "C"]}, correct="grade=Correct")
    assert "no row has the mark 'Correct'" in str(report)


def test_a_stray_value_does_not_hide_a_column_of_indicators(write):
    write("truth.csv", "id,a,b,c\n1,1,0,1\n2,0,1,0\n3,1,-1,0\n")
    write("said.csv", "id,a,b,c\n1,1,1,1\n2,0,1,0\n3,1,-1,0\n")
    options = {"truth_file": "truth.csv", "id": "id", "indicators": True}
    with pytest.raises(InputError, match="'b' is neither 0 nor 1"):
        score("said.csv", **options)
    report = score("said.csv", ignore=-1, errors="wrong.jsonl", **options)
    assert (report.rows.ignored, report.results["predicted"].metrics["exact_match"]) == (1, 0.5)
    wrong = pd.read_json("wrong.jsonl", lines=True)
    assert (wrong.truth.tolist(), wrong.predicted.tolist()) == ([["a", "c"]], [["a", "b", "c"]])


def test_too_many_scores_to_write_out_are_refused_at_once():
    table = {"truth": [0, 1], "p": [0.2, 0.7], "n": [10**12] * 2}
    with pytest.raises(InputError, match="up to 200,000,000 rows"):
        score(table, scores={1: "p"}, counts="n")
