"""Each check refuses its mistake in any order of rows, and its override lets honest input pass."""

import json
import random
import runpy
from pathlib import Path

import pytest

import tallymark
from tallymark import InputError
from tallymark.evidence.checks import CHECKS

HEAD = ["truth", "predicted"]
PLAIN = [["a", "a"], ["b", "a"], ["b", "b"]]
BITS = [[1, 1], [0, 1], [0, 0], [1, 1]]
# For each check: rows, other options, what the refusal says, and the value of the override.
MISTAKES = {
    "_sequences": ([[["a", "a"], ["a"]], [["b"], ["b"]]], {}, "repeats a label", ","),
    "_lists_of_one": ([["a", ["a"]], ["b", ["a"]]], {}, r"predicted\[0\]", ","),
    "_lists_of_marks": ([[[0, 1], [1, 0]], [[1, 0], [1, 0]]], {}, "only 0 and 1", "keep"),
    "_printed_lists": ([["[a, b]", "[a]"]], {"multilabel": ","}, "brackets", "keep"),
    "_ids_as_labels": ([[i % 2, i] for i in range(200)], {}, "looks like an id", 200),
    "_headers": ([*PLAIN, HEAD], {}, "header were repeated", ["a", "b", *HEAD]),
    "_totals": ([*BITS, [2, 3]], {}, "totals", [0, 1, 2, 3]),
    "_scores_as_labels": ([[0, "0.5"], [1, 1]], {}, "looks like a score", "keep"),
    "_split_names": ([["a", "a"], ["x, y", "a"]], {"ignore": ["x", "y"]}, "double quotes", "keep"),
    "_two_orders": ([["a|b", "b|a"], ["a", "a"]], {}, "two orders", "keep"),
    "_wrong_encodings": ([["café", "cafÃ©"], ["a", "a"]], {}, "saved as utf-8", "keep"),
    "_nothing_in_common": ([["a", "x"], ["b", "y"]], {}, "no label in common", "wrong"),
    "_other_marks": (
        [[1, 1], [1, 0], [1, 0.5]],
        {"correct": "predicted"},
        "partial credit",
        "wrong",
    ),
    "_alike_classes": ([*PLAIN, ["a", "A"]], {}, "one class or two", "keep"),
    "_alike_groups": (
        [["a", "a", "Battery"], ["a", "a", "battery"]],
        {"by": "part"},
        "groups 'Battery' and 'battery' of 'part' may be one group",
        "keep",
    ),
}


def saved(rows):
    records = (dict(zip([*HEAD, "part"], row, strict=False)) for row in rows)
    Path("f.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in records))
    return "f.jsonl"


@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.find.__name__)
def test_a_check_refuses_its_mistake_until_it_is_overridden(check, write):
    rows, options, said, value = MISTAKES[check.find.__name__]
    for seed in range(4):
        name = saved(random.Random(seed).sample(rows, len(rows)))
        with pytest.raises(InputError, match=said) as refusal:
            tallymark.score(name, **options)
        assert str(refusal.value).endswith(f"{check.override}.")
        report = tallymark.score(name, **options, **{check.override.name: value})
        assert report.rows.counted == len(rows)


def test_the_manual_lists_the_checks(root):
    script = runpy.run_path(str(root / "docs" / "make_checks.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert script["up_to_date"](page) == page
    assert all(check.finds.replace("|", "\\|") in page for check in CHECKS)


FENCED = '```json\n{"label": "a"}\n```'
HONEST = {
    "preferences": ([["A > B", "A > B"], ["B > A", "tie"]], 1 / 2),
    "relations": ([["Cause-Effect(e1,e2)", "Cause-Effect(e2,e1)"], ["Other", "Other"]], 1 / 2),
    "sentences": ([["dog bites man", "man bites dog"], ["no", "no"]], 1 / 2),
    "JSON in cells": ([[FENCED, FENCED], ["b", FENCED]], 1 / 2),
    "free text": ([[f"a {i}", f"a {i if i % 5 else -i - 1}"] for i in range(250)], 4 / 5),
    "sums": ([[i * i, i * i + (i % 2)] for i in range(2, 252)], 1 / 2),
    "a class called total": ([*PLAIN, ["total", "total"]], 3 / 4),
    "a last class that is the sum of the others": ([[0, 0], [1, 1], [1, 0], [2, 2]], 3 / 4),
    "the names of the columns": ([["truth", "a"], ["a", "predicted"], ["a", "a"]], 1 / 3),
    "letters that share a byte": ([["é", "é"], ["й", "é"]], 1 / 2),
}


@pytest.mark.parametrize("name", HONEST)
def test_ordinary_work_needs_no_option(name, write):
    rows, accuracy = HONEST[name]
    assert tallymark.score(write("f.csv", [HEAD, *rows])).to_dict()["accuracy"] == accuracy


@pytest.mark.parametrize(
    "totals", [["Total", 2, 3], ["n", 4, 3], ["Mean", 0.5, 0.75], ["", "Accuracy", 0.75]]
)
def test_totals_are_refused_wherever_they_stand(totals, write):
    rows = [[i, *row] for i, row in enumerate(BITS)]
    for place in range(5):
        with pytest.raises(InputError, match=r"totals|like a score"):
            tallymark.score(write("f.csv", [["id", *HEAD], *rows[:place], totals, *rows[place:]]))


def test_a_listed_label_is_never_in_doubt(cli, write):
    write("f.csv", [["truth", "p"], *[["good", 0.9], ["bad", 0.1]] * 9, ["average", 0.4]])
    command = "score", "f.csv", "--score", "good=p", "--json"
    assert "--labels" in cli(*command).refusal
    assert cli(*command, "--labels", "good,average,bad").json["rows"]["counted"] == 19
    write("f.csv", [HEAD, ["[bug]", "[bug]"], ["[ui]", "[bug]"]])
    for labels in (None, ["[bug]", "[ui]"]):
        assert (
            tallymark.score("f.csv", multilabel="|", labels=labels).to_dict()["exact_match"] == 0.5
        )


def test_lists_that_python_printed_are_not_taken_for_classes(write):
    with pytest.raises(InputError, match="two orders"):
        tallymark.score(write("f.csv", [HEAD, [["a", "b"], ["b", "a"]], [["a"], ["a"]]]))


def test_grades_are_classes_once_they_are_named_by_text(cli, write):
    with pytest.raises(InputError, match=r"name them by text, as '0\.5'"):
        tallymark.confusion([0, 0.5, 1], [0, 0.5, 1], labels=[0, 0.5, 1])
    write("f.csv", [HEAD, [0, 0], ["0.50", 0.5], [1.0, 0.5]])
    assert "--labels" in cli("score", "f.csv").refusal
    matrix = cli("score", "f.csv", "--labels", "0,0.5,1", "--json").matrix
    assert (matrix.labels, matrix.accuracy) == (("0", "0.5", "1"), 2 / 3)


def test_a_missing_group_gets_advice_about_groups(cli, write):
    write("f.csv", [[*HEAD, "part"], ["a", "a", "x"], ["a", "b", ""]])
    assert "name it with --missing-group" in cli("score", "f.csv", "--by", "part").refusal


def test_a_group_for_each_row_gives_no_wrong_number_and_is_allowed(write):
    write("f.csv", [[*HEAD, "part"], *(["a", "a", i] for i in range(300))])
    assert len(tallymark.score("f.csv", by="part").results["predicted"].group_names) == 300


def test_codes_that_differ_in_their_zeros_are_not_merged_unasked(write):
    write("f.csv", "truth,predicted\n250.0,250.00\n250.00,250.0\nV10,V10\n")
    with pytest.raises(tallymark.InputError, match="may be one class or two"):
        tallymark.score("f.csv")
    meant = {"keep": 1 / 3, "merge": 1}
    for spelling, accuracy in meant.items():
        assert (
            tallymark.score("f.csv", spelling=spelling).results["predicted"].matrix.accuracy
            == accuracy
        )
    listed = tallymark.score("f.csv", labels=["250.0", "250.00", "V10"])
    assert listed.results["predicted"].matrix.accuracy == 1 / 3


def test_a_total_with_no_prediction_is_not_counted_as_a_miss(write):
    write("f.csv", "truth,predicted\n0,0\n1,1\n0,0\n1,1\nTotal,\n")
    with pytest.raises(tallymark.InputError, match="looks like totals in 1 row, first on line 6"):
        tallymark.score("f.csv", missing="wrong")
