"""Parts that were scored apart must not add up to what one call would never give."""

import json

import pytest

import tallymark
from tallymark import InputError, Report, score


def shard(other, **options):
    table = {"truth": [other, "spam"] * 20, "p": [0.1, 0.9] * 20}
    return score(table, scores={"spam": "p"}, **options)


@pytest.mark.parametrize("kept", [lambda x: x, lambda x: Report.from_json(x.to_json())])
def test_one_score_does_not_tell_apart_the_other_classes_of_two_parts(kept):
    three = (kept(shard("cat")) + kept(shard("dog"))).results["p"]
    assert (three.matrix, three.curves.roc_auc) == (None, 1)
    assert (kept(shard("cat")) + kept(shard("cat"))).results["p"].matrix.total == 80
    labels = ["cat", "dog", "spam"]
    total = (kept(shard("cat", labels=labels)) + kept(shard("dog", labels=labels))).results["p"]
    assert (total.matrix, total.curves.roc_auc) == (None, 1)


def test_none_is_not_missing_in_one_part_and_a_class_in_another(write):
    write("a.csv", "truth,predicted\n" + "1,1\n2,2\nNone,1\n" * 20)
    write("b.csv", "truth,predicted\n" + "1,1\n3+,3+\nNone,None\n" * 20)

    def merged(**options):
        for name in "ab":
            write(f"{name}.json", score(f"{name}.csv", missing="drop", **options).to_json())
        return tallymark.merge(["a.json", "b.json"]).results["predicted"].matrix

    assert merged().accuracy == 100 / 120
    assert merged(labels=["1", "2", "3+", "None"]).accuracy == 100 / 120


def test_a_merge_keeps_the_level_and_the_metric_of_its_parts(write):
    table = {"truth": [0, 1] * 50, "predicted": [1, 0] * 5 + [0, 1] * 45}
    # Wilson's lower end for 90 of 100 is 0.826 at 95%, and 0.796 at 99%.
    part = score(table, level=0.99, metric="mcc", require="interval(accuracy)>=0.81")
    name = write("part.json", part.to_json())
    total = tallymark.merge(name)
    assert not total.checks.passed
    assert json.loads(total.to_json())["metrics"] == ["mcc"]
    assert tallymark.merge(name, level=0.95).checks.passed


def test_a_rule_on_scores_does_not_pass_by_losing_one_models():
    table = {"truth": [1, 0], "a": [1, 0], "b": [0, 1], "pa": [0.9, 0.1], "pb": [0.1, 0.9]}
    columns = ["pa", "pb"], {"a": "pa"}
    both, one = (score(table, predicted=["a", "b"], scores={1: x}) for x in columns)
    with pytest.raises(InputError, match="Only some parts have scores for 'b'"):
        Report.from_json(both.to_json()) + one


def test_na_is_not_missing_in_one_part_and_a_group_in_another(write):
    files = (write(f"{x}.csv", f"truth,predicted,g\na,b,NA\nb,b,{x}\n") for x in "1x")
    one, other = (score(name, by="g", missing="drop") for name in files)
    assert (one + other).results["predicted"].groups["NA"].total == 2


def test_a_part_may_lack_the_listed_class_that_is_scored():
    parts = [
        score({"truth": truth, "p": p}, scores={"c": "p"}, labels=[*"abc"]).to_json()
        for truth, p in (([*"aba"], [0.1, 0.2, 0.7]), ([*"ac"], [0.3, 0.5]))
    ]
    assert sum(map(Report.from_json, parts)).results["p"].curves.roc_auc == 3 / 4
