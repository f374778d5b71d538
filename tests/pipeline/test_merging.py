"""Parts that were scored apart must not add up to what one call would never give."""

import pytest

import tallymark
from tallymark import InputError, Report, score


def shard(other, **options):
    table = {"truth": [other, "spam"] * 20, "p": [0.1, 0.9] * 20}
    return score(table, scores={"spam": "p"}, **options)


@pytest.mark.parametrize("kept", [lambda x: x, lambda x: Report.from_json(x.to_json())])
def test_one_score_does_not_tell_apart_the_other_classes_of_two_parts(kept):
    with pytest.raises(InputError, match=r"one of two classes.*'cat', 'dog', 'spam'.*labels"):
        kept(shard("cat")) + kept(shard("dog"))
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

    with pytest.raises(InputError, match="'None' is a class in one part"):
        merged()
    assert merged(labels=["1", "2", "3+", "None"]).accuracy == 100 / 120
