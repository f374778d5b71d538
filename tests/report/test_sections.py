"""A report as text."""

import re

import attrs
import numpy as np

import tallymark
from tallymark import Run, score


def test_ten_fitted_models_fit_a_hundred_columns_with_matrices_for_the_best_three():
    random = np.random.default_rng(0)
    truth = random.integers(2, size=2000)
    names = [f"experiments/sentiment/distilbert_lr{i}e-5_warmup500_batch32" for i in range(10)]
    table = {
        name: (0.5 + (truth - 0.5) * i / 12 + random.normal(0, 0.2, 2000)).clip(0, 1)
        for i, name in enumerate(names)
    }
    report = score(table | {"truth": truth}, scores={1: names})
    settings = {"cut": 0.123456, "knots": [*range(50)], "api_key": "hunter2"}
    run = Run(parameters=settings, rows_per_second=1.23e8, fit_seconds=75, validation_score=0.5)
    results = {name: attrs.evolve(result, run=run) for name, result in report.results.items()}
    text = str(report := attrs.evolve(report, results=results))
    assert max(map(len, text.splitlines())) <= 100
    assert re.search(r"model +accuracy +verdict +rows per second +fit time\n", text)
    line = r"(?m)^ (\d+) .*lr(\d)e-5.* 0\.\d+ \(0\.\d+ to 0\.\d+\) +(\w+).* +120,000,000 +75.0 s$"
    assert re.findall(line, text) == [
        (str(i + 1), str(9 - i), ["best", "may", "worse"][min(i, 2)]) for i in range(10)
    ]
    assert re.findall(r"== .*lr(\d)e-5.* ==\n\nConfusion matrix", text) == [*"987"]
    assert len(re.findall(r"cut=0.1235, knots=\[0, 1, 2, 3, and\s+46\s+more\]", text)) == 10
    assert "hunter2" not in text + report.to_html()


def test_a_fitted_models_parameters_are_shown(paintings):
    report = tallymark.benchmark("ratio", paintings, fit=True)
    fitted = report.results["ratio"].run.parameters["t_land"]
    assert f"Fitted parameters\n ratio  t_land={fitted:.4g}," in str(report)


def test_the_rules_are_summed_up_before_their_failures_are_listed():
    table = {"truth": [0, 1] * 3, "predicted": [0, 1, 0, 0, 1, 0], "site": [*"aabbcc"]}
    lines = str(score(table, by="site").check("accuracy>=0", "accuracy>0.4", "accuracy>0.9"))
    assert [" ".join(line.split()) for line in lines.splitlines()[:10]] == [
        "Requirements: 4 of 12 checks failed",
        "outcome rule checks failed for example",
        "FAIL accuracy>0.4 1 of 4 predicted, c: 0. It holds on all the rows, but must hold in",
        "each group too.",
        "FAIL accuracy>0.9 3 of 4 predicted: 0.5",
        "pass accuracy>=0 0 of 4 predicted: 0.5",
        "",
        "Failed checks",
        "outcome rule where found",
        "FAIL accuracy>0.4 predicted, c 0",
    ]


def test_each_auc_stands_beside_its_column():
    table = {"truth": [*"abc"], "pa": [0.8, 0.1, 0.1], "pb": [0.1, 0.8, 0.1], "pc": [0.1, 0.1, 0.8]}
    text = str(score(table | {"m": [*"abc"]}, "truth", "m", scores={x: f"p{x}" for x in "abc"}))
    assert re.search(r"scores in +pa, pb, pc\n roc_auc +1.000", text)
    assert re.search(r"\n b +pb +1.000", text)


def test_no_model_is_best_at_a_metric_that_is_undefined():
    table = {"truth": [1, 1], "a": [0.2, 0.4], "b": [0.1, 0.9], "c": [0.3, 0.3]}
    assert "best" not in str(score(table, scores={1: [*"abc"]}, metric="roc_auc"))


def words(report):
    return " ".join(str(report).split())


def test_what_is_won_and_lost_is_named():
    table = {"truth": ["a|b", "a"], "x": ["c", "c"], "y": ["a|b", "a"], "w": [1.23456, 2]}
    table, models = {name: x * 20 for name, x in table.items()}, {"predicted": ["x", "y"]}
    assert re.search(
        r"decisions lost y .* 100 0 Each", words(score(table, multilabel="|", **models))
    )
    table |= {"truth": [*"ab"] * 20, "x": [*"bb"] * 20, "y": [*"ab"] * 20}
    text = words(score(table, weights="w", **models))
    assert re.search(r"weight won weight lost y .*? 24.69 0 ", text)
    assert "40 rows of total weight 64.69, 2 classes" in text
    assert "as % of each row's weight" in text


def test_each_model_has_its_own_count_of_missing_predictions():
    table = {"truth": [*"aabv"], "x": [*"aaba"], "y": [None, None, *"ba"], "z": [None, *"aba"]}
    assert (
        "3 rows, 2 classes: a (66.7%), b (33.3%). 1 row ignored. "
        "y: 2 with no prediction, counted as misses. z: 1 with no prediction"
    ) in words(score(table, predicted=[*"xyz"], missing="wrong", ignore="v"))


def test_each_average_says_whether_it_leaves_a_class_out():
    table = {"truth": [*"abc"], "m": [*"abb"]} | dict(zip("abc", np.eye(3), strict=True))
    report = score(table, "truth", "m", scores={x: x for x in "abc"}, without="c")
    for text in (str(report), report.to_html()):
        for said in ("c (not averaged)", "The averages leave out", "macro average, all classes"):
            assert said in text


def test_a_corrected_verdict_says_that_its_interval_is_not():
    table = {"truth": [0, 1] * 9, "x": [0] * 18, "y": [1] * 18, "z": [0, 1] * 9}
    report = score(table, predicted=[*"xyz"])
    for shown in (report, report.results["y"].comparison):
        assert "Intervals are uncorrected, and the verdict follows the p-value." in words(shown)
