"""Classes that averages leave out, and answers that are no class."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score

import tallymark
from tallymark import InputError, Report, score

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame({x: RANDOM.choice([*"abo"], 200) for x in ("truth", "old", "new")})
FRAME["site"] = RANDOM.choice([*"xy"], 200)


def f1(frame, model="old", average="macro"):
    return pytest.approx(f1_score(frame.truth, frame[model], labels=[*"ab"], average=average))


@pytest.mark.parametrize("average", ["macro", "micro", "weighted"])
def test_averages_leave_a_class_out_everywhere_and_its_rows_count(average):
    name = f"{average}_f1"
    report = score(FRAME, predicted=["old", "new"], by="site", without="o", metric=name)
    parts = [
        score(x, predicted=["old", "new"], by="site", without="o") for x in (FRAME[:90], FRAME[90:])
    ]
    stored = [Report.from_json(x.to_json()) for x in (report, *parts)]
    for whole in (report, stored[0], parts[0] + parts[1], stored[1] + stored[2]):
        result = whole.results["old"]
        assert (result.metrics[name], result.without) == (f1(FRAME, average=average), ("o",))
        assert result.interval(name).estimate == f1(FRAME, average=average)
        assert result.by_group(name)["x"] == f1(FRAME[FRAME.site == "x"], average=average)
        assert result.metrics[f"{average}_precision"] == pytest.approx(
            precision_score(FRAME.truth, FRAME.old, labels=[*"ab"], average=average)
        )
        assert result.metrics["accuracy"] == np.mean(FRAME.truth == FRAME.old)
        assert sum("leave out 'o'" in note for note in whole.notes) == 1
    gain = report.results["new"].comparison.difference.estimate
    assert report.results["old"].metrics[name] + gain == f1(FRAME, "new", average)


def test_the_interval_of_a_micro_average_rests_on_the_classes_that_are_kept():
    table = {
        "truth": [*"ab"] * 20 + ["o"] * 5000,
        "predicted": [*"aabb"] * 10 + ["o"] * 5000,
        "id": range(5040),
    }
    for clusters in (None, "id"):
        found = (
            score(table, without="o", clusters=clusters).results["predicted"].interval("micro_f1")
        )
        assert (found.low, found.high) == pytest.approx((0.35, 0.65), abs=0.04)  # as 20 of 40


def test_many_groups_of_many_classes_leave_the_same_class_out():
    site = np.arange(400).repeat(2)
    table = {"truth": site * np.tile([0, 1], 400), "predicted": site, "site": site}
    values = score(table, by="site", without=0).results["predicted"].by_group("macro_f1").array
    assert values[1:] == pytest.approx(2 / 3)
    assert np.isnan(values[0])


def test_the_gate_and_merge_follow_without(cli, write):
    write("f.csv", "truth,predicted\nrel,rel\nother,rel\nother,rel\nother,other\nother,other\n")
    rules = "--require=macro_f1>=0.5", "--require=macro_f1<=0.5"
    assert [cli("score", "f.csv", *x, *rules).status for x in ([], ["--without=other"])] == [1, 0]
    write("all.json", cli("score", "f.csv", "--json").out)
    write("some.json", cli("score", "f.csv", "--json", "--without=other").out)
    assert cli("merge", "some.json", *rules).status == 0
    assert "--without" in cli("merge", "all.json", "some.json").refusal
    assert cli("merge", "all.json", "some.json", "--without=other", *rules).status == 0
    assert "names 'others'" in cli("score", "f.csv", "--without=others").refusal


@settings(max_examples=25)
@given(st.sampled_from([("yes", "no"), (0, 1)]), st.data())
def test_an_answer_off_the_list_is_a_miss(write, labels, data):
    odd = ["I cannot say", "Maybe", "maybe.", "0.5", "a b", "b a", "None?", "7"]
    row = st.tuples(st.sampled_from(labels), st.sampled_from([*labels, *odd]))
    truth, predicted = zip(*data.draw(st.lists(row, min_size=1, max_size=20)), strict=True)
    known = [x if x in labels else None for x in predicted]
    expected = tallymark.confusion(truth, known, labels, missing="wrong")
    write(
        "f.csv",
        [("truth", "predicted"), *zip(truth, (f"{x} ".title() for x in predicted), strict=True)],
    )
    report = score("f.csv", labels=labels, unlisted="wrong")
    assert report.results["predicted"].matrix == expected
    assert any(f" {known.count(None)} prediction" in x for x in report.notes) == (None in known)
    answers = [{str: "x", int: 9}[type(labels[0])] if x is None else x for x in known]
    tally = tallymark.Tally(labels, unlisted="wrong")
    tally.update(truth, answers)
    assert tally.matrix == tallymark.confusion(truth, answers, labels, unlisted="wrong") == expected


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((["a", "x"], ["a", "a"], ["a"]), "truth holds an unlisted label"),
        (([1], ["1"], [1]), "'1'"),
        ((["a"], [None], ["a"]), "is missing"),
    ],
)
def test_unlisted_forgives_nothing_else(arguments, said):
    with pytest.raises(InputError, match=said):
        tallymark.confusion(*arguments, unlisted="wrong")


def test_a_refused_label_names_the_option_that_takes_it(cli, write):
    write("f.csv", 'truth,predicted\na,a\n"no, thanks",a\na,x\n')
    assert "--unlisted wrong" in cli("score", "f.csv", '--labels=a,"no, thanks"').refusal
    assert '"no, thanks"' in cli("score", "f.csv", "--ignore=no, thanks").refusal
    assert cli("score", "f.csv", '--ignore="no, thanks"', "--json").matrix.ignored == 1
