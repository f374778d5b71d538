"""`clusters=` and `ignore=` mean the same for every kind of result."""

import io
import pickle

import numpy as np
import pytest

from tallymark import (
    InputError,
    Multilabel,
    Report,
    ScoreTally,
    Tally,
    confusion,
    curves,
    interval,
    multilabel,
    multilabel_curves,
    score,
)
from tallymark.uncertainty.bounds import IntervalOptions
from tallymark.uncertainty.estimates import Estimate

RANDOM = np.random.default_rng(0)
IDS = np.arange(1200) % 40
TRUTH = RANDOM.random((1200, 3)) < 0.4
PREDICTED = TRUTH ^ (RANDOM.random((1200, 3)) < (IDS % 2 * 0.4)[:, None])
SCORES = PREDICTED + RANDOM.random((1200, 3))


def ends(found):
    return found.low, found.high


@pytest.mark.parametrize("metric", ["exact_match", "recall[0]", "f1[0]"])
def test_clusters_of_sets_give_the_interval_of_the_same_rows_as_labels(metric):
    found = interval(multilabel(TRUTH, PREDICTED, clusters=IDS), metric)
    if metric == "exact_match":
        twin = confusion(np.ones(1200, bool), (TRUTH == PREDICTED).all(1), clusters=IDS), "accuracy"
    else:
        twin = confusion(TRUTH[:, 0], PREDICTED[:, 0], clusters=IDS), metric.replace("0", "True")
    assert ends(found) == pytest.approx(ends(interval(*twin)), abs=0.005)
    assert found.low < interval(multilabel(TRUTH, PREDICTED), metric).low - 0.01


def test_the_clustered_leave_outs_of_an_average_are_those_of_a_naive_jackknife():
    result = multilabel(TRUTH, PREDICTED, clusters=IDS)
    found = Estimate.of(result, "macro_f1", IntervalOptions(0.95, 0, "row")).leave_outs
    values = [multilabel(TRUTH[i != IDS], PREDICTED[i != IDS]).f1.macro for i in range(40)]
    assert np.sort(found.estimate + found.without) == pytest.approx(np.sort(values))


def test_clusters_of_sets_add_through_json():
    parts = (multilabel(TRUTH[i::7], PREDICTED[i::7], clusters=IDS[i::7]) for i in range(7))
    total = sum(Multilabel.from_json(part.to_json()) for part in parts)
    whole = multilabel(TRUTH, PREDICTED, clusters=IDS)
    assert ends(interval(total, "macro_f1")) == pytest.approx(ends(interval(whole, "macro_f1")))
    with pytest.raises(InputError, match="clusters"):
        whole + multilabel(TRUTH, PREDICTED)


def test_a_void_row_of_several_labels_is_ignored():
    marked = np.where((IDS == 0)[:, None], -100, TRUTH)
    found = multilabel(marked, PREDICTED, ignore=-100)
    assert (found, found.ignored) == (multilabel(TRUTH[IDS > 0], PREDICTED[IDS > 0]), 30)
    ranked = multilabel_curves(marked, SCORES, ignore=-100, clusters=IDS)
    expected = curves(TRUTH[IDS > 0, 1], SCORES[IDS > 0, 1], clusters=IDS[IDS > 0])
    assert ends(interval(ranked[1])) == pytest.approx(ends(interval(expected)))

    tags = multilabel([{"a"}, {"void", "b"}, {"b"}], [{"a", "void"}, {"a"}, set()], ignore="void")
    assert (tags.labels, tags.exact_match, tags.ignored) == (("a", "b"), 0.5, 1)
    with pytest.raises(InputError, match="have no names"):
        multilabel(TRUTH, PREDICTED, ignore="void")


def test_a_tally_of_scores_keeps_its_clusters_until_it_pools():
    exact, small = ScoreTally(), ScoreTally(capacity=16)
    for tally in (exact, small):
        for i in range(3):
            tally.update(TRUTH[i::3, 0], SCORES[i::3, 0], clusters=IDS[i::3])
    expected = interval(curves(TRUTH[:, 0], SCORES[:, 0], clusters=IDS))
    assert ends(interval(pickle.loads(pickle.dumps(exact)).curves)) == pytest.approx(ends(expected))
    with pytest.raises(InputError, match="needs the rows"):
        interval(small.curves)
    with pytest.raises(InputError, match="clusters"):
        exact.update([0], [0.5])


def test_a_groups_scores_share_the_pools_of_clusters_of_the_whole_job():
    rows = np.arange(12_000)
    table = {"truth": rows % 3 == 0, "id": rows // 2, "g": rows // 6000}
    table["p"] = (table["truth"] + 2 * RANDOM.random(12_000)) / 3
    options = {"scores": {True: "p"}, "by": "g", "clusters": "id"}
    parts = [{name: column[i::2] for name, column in table.items()} for i in range(2)]
    total = sum(Report.from_json(score(part, **options).to_json()) for part in parts)
    found, expected = (
        x.results["p"].interval("roc_auc", 1) for x in (total, score(table, **options))
    )
    assert ends(found) == pytest.approx(ends(expected))
    assert found.clusters.startswith("about")


def test_a_tallys_pickle_names_only_its_public_class():
    tally, named = Tally(missing="drop", ignore="void"), []
    tally.update(["a", None, "void", "b"], [*"aaaa"], [1, 2, 3, 4], clusters=[*"wxyz"])

    class Watching(pickle.Unpickler):
        def find_class(self, *name):
            named.append(name)
            return super().find_class(*name)

    copy = Watching(io.BytesIO(pickle.dumps(tally))).load()
    copy.update(["b", "void"], ["b", "a"], [5, 1], clusters=["z", "z"])
    matrix = copy.matrix
    assert named == [("tallymark", "Tally")]
    assert (matrix.accuracy, matrix.dropped, matrix.ignored) == (0.6, 1, 2)
    assert matrix.clusters == "2 clusters"
