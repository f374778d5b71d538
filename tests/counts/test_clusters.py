import json
import pickle
from collections import Counter

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallymark
import tallymark.dask
from tallymark import ConfusionMatrix, InputError, Tally, confusion, confusion_by, interval
from tallymark._engine import clustered
from tallymark.evidence.clusters import MOST_CLUSTERS

RANDOM = np.random.default_rng(0)
IDS = RANDOM.integers(40, size=600)
TRUTH = RANDOM.integers(3, size=600)
PREDICTED = np.where(RANDOM.random(600) < IDS / 60, RANDOM.integers(3, size=600), TRUTH)
WEIGHTS = RANDOM.lognormal(size=600)
OPTIONS = [{"clusters": IDS}, {"weights": WEIGHTS}, {"clusters": IDS, "weights": WEIGHTS}]


def ends(result, metric="macro_f1"):
    found = interval(result, metric)
    return pytest.approx((found.low, found.high), rel=1e-9), found.clusters


def same(first, second):
    (mine, unit), (theirs, other_unit) = ends(first), ends(second)
    return mine == theirs.expected and unit == other_unit


def part(rows, options):
    return {"truth": TRUTH[rows], "predicted": PREDICTED[rows]} | {
        name: column[rows] for name, column in options.items()
    }


def tables(matrix):
    """Each cluster's cells, whatever its key."""
    stored, found = json.loads(matrix.to_json())["clusters"], {}
    for key, true, called, count in zip(*list(stored.values())[2:], strict=True):
        found.setdefault(key, []).append((matrix.labels[true], matrix.labels[called], count))
    return sorted(map(sorted, found.values()))


@given(st.lists(st.tuples(*[st.integers(-3, 3)] * 3), min_size=1), st.integers(0, 9))
def test_each_cluster_keeps_its_own_cells_across_a_sum(rows, cut):
    parts = [
        confusion(t, p, clusters=c)
        for t, p, c in (zip(*x, strict=True) for x in (rows[:cut], rows[cut:]) if x)
    ]
    naive = [Counter(row[:2] for row in rows if row[2] == id) for id in {row[2] for row in rows}]
    assert tables(sum(parts)) == sorted(sorted((*x, n) for x, n in c.items()) for c in naive)


@pytest.mark.parametrize("options", OPTIONS)
def test_every_route_gives_the_interval_of_one_call(options, monkeypatch):
    whole, tally = confusion(TRUTH, PREDICTED, **options), Tally()
    batches = [part(slice(start, start + 150), options) for start in range(0, 600, 150)]
    for batch in batches:
        tally.update(**batch)
    groups = confusion_by(np.arange(600) % 3, TRUTH, PREDICTED, **options)
    lazy = {name: da.from_array(x, 170) for name, x in part(slice(None), options).items()}
    frame = dd.from_pandas(pd.DataFrame(part(slice(None), options)), 3)
    monkeypatch.setattr(clustered, "_ROWS", 50)
    for other in (
        pickle.loads(pickle.dumps(tally)).matrix,
        sum(confusion(**batch) for batch in batches),
        ConfusionMatrix.from_json(whole.to_json()),
        pickle.loads(pickle.dumps(whole)),
        sum(pickle.loads(pickle.dumps(groups)).values()),
        tallymark.dask.confusion(**lazy),
        tallymark.dask.confusion(**{name: frame[name] for name in frame.columns}),
        confusion(TRUTH, PREDICTED, **options),
    ):
        assert same(whole, other)
    assert same(groups[1], confusion(**part(slice(1, None, 3), options)))


@pytest.mark.parametrize("options", OPTIONS)
def test_the_matrix_at_a_threshold_has_the_interval_of_its_rows(options):
    scores = np.random.default_rng(1).normal(TRUTH == 0)
    at = tallymark.curves(np.sign(TRUTH), scores, positive=0, **options).at(0.5)
    assert same(at, confusion(np.sign(TRUTH), (scores < 0.5) * 1, **options))


def test_an_unweighted_row_weighs_one_in_a_sum():
    plain, heavy = (confusion(**part(slice(300), {})), part(slice(300, None), OPTIONS[1]))
    whole = confusion(TRUTH, PREDICTED, weights=np.append(np.ones(300), WEIGHTS[300:]))
    assert same(whole, plain + confusion(**heavy))
    assert same(whole, confusion(**heavy) + plain)
    with pytest.raises(InputError, match="without the weights' squares"):
        interval(whole + ConfusionMatrix.from_counts([[0.5]]))


def test_an_id_is_one_cluster_however_it_is_spelled():
    spellings = [7], [7.0], ["7"], ["7.0"], np.array([7], np.uint8), pd.Categorical(["7"])
    assert sum(confusion([1], [1], clusters=x) for x in spellings).clusters == "1 cluster"
    assert confusion([1] * 3, [1] * 3, clusters=["7", "07", "7.5"]).clusters == "3 clusters"


def test_keys_are_the_same_in_every_process(python):
    program = "import tallymark; print(tallymark.confusion([1], [1], clusters=['ann']).to_json())"
    assert python(program, PYTHONHASHSEED="1") == python(program, PYTHONHASHSEED="2")


@pytest.mark.parametrize(
    ("name", "unit"),
    [("artist", "artists"), ("patient_id", "patients"), ("study", "studies"), ("batch", "batches"),
     ("users", "users"), (3, "clusters"), ("id", "ids")],
)  # fmt: skip
def test_output_names_the_unit(name, unit):
    matrix = confusion(TRUTH, PREDICTED, clusters=pd.Series(IDS, name=name))
    assert f"600 rows in 40 {unit}," in repr(matrix)
    assert str(interval(matrix)).endswith(f", from 40 {unit} and an unseen one)")
    assert str(interval(matrix, unseen="row")).endswith(f", from 40 {unit})")


@pytest.mark.parametrize(
    ("count", "text"), [(4096, "4,096"), (9000, "about "), (200_000, "over 15,000")]
)
def test_many_clusters_are_pooled_in_the_same_way_in_any_batches(count, text):
    ids, tally = np.arange(count), Tally()
    for some in np.array_split(ids[::-1], 70):
        tally.update(some % 2, some * 0, clusters=some)
    whole = confusion(ids % 2, ids * 0, clusters=ids)
    assert tally.matrix.to_json() == whole.to_json()
    assert len(tables(whole)) <= MOST_CLUSTERS
    assert whole.clusters.startswith(text)
    if text == "about ":
        assert int(whole.clusters.split()[1].replace(",", "")) == pytest.approx(count, rel=0.05)


@pytest.mark.parametrize("side", [4, 64])
@pytest.mark.parametrize("stray", [0, 255, 10**6])
def test_an_id_for_each_mask_is_one_for_each_of_its_pixels(side, stray, form):
    truth, predicted = np.random.default_rng(0).integers(3, size=(2, 12, side, side))
    truth[5, 1, 2] = stray
    ids = [*range(11), 3]
    expected = confusion(
        truth.ravel(), predicted.ravel(), clusters=np.repeat(ids, side**2), ignore=255
    )
    lazy = (da.from_array(x, (5, side // 2, side)) for x in (truth, predicted))
    for masks in (
        confusion(truth, predicted, clusters=ids, ignore=255),
        tallymark.dask.confusion(*lazy, clusters=ids, ignore=255),
    ):
        assert (masks, tables(masks), masks.ignored) == (
            expected,
            tables(expected),
            expected.ignored,
        )
        assert ends(masks, "accuracy")[1] == "11 clusters"
    with pytest.raises(InputError, match="one for each of the 12 masks"):
        confusion(truth, predicted, clusters=range(5))


def test_a_range_from_zero_in_every_batch_is_refused_and_changes_nothing():
    tally, masks = Tally(), np.arange(24).reshape(2, 3, 4) % 3
    tally.update(masks, masks, clusters=range(2))
    with pytest.raises(InputError, match=r"range\(seen, seen \+ len\(batch\)\)"):
        tally.update(masks, masks, clusters=range(2))
    tally.update(masks, masks, clusters=range(2, 4))
    tally.update(masks, masks, clusters=[0, 1])
    assert (tally.matrix.total, tally.matrix.clusters) == (72, "4 clusters")


def test_rows_with_clusters_do_not_add_to_rows_without():
    for first, second in ((None, [5]), ([5], None)):
        tally = Tally()
        tally.update([1], [1], clusters=first)
        with pytest.raises(InputError, match="for all of them"):
            tally.update([1], [1], clusters=second)
        with pytest.raises(InputError, match="for all of them"):
            tally.matrix + confusion([1], [1], clusters=second)
        assert (tally.matrix + Tally().matrix).total == 1


def test_a_missing_id_follows_the_policy():
    rows, ids = ([1, 0, 9, 1], [1, 1, 1, 1]), ["a", None, None, "b"]
    for count in (confusion, tallymark.curves):
        with pytest.raises(InputError, match="cluster is missing in 1 row, first at row 1"):
            count(*rows, clusters=ids, ignore=9)
        found = count(*rows, clusters=ids, ignore=9, missing="drop")
        assert (found.dropped, found.ignored, found.clusters) == (1, 1, "2 clusters")


@pytest.mark.parametrize(
    "damage", [{"sums": [1]}, {"keys": [0, 0]}, {"truth": [0, 5]}, {"sums": [2, 1]}, {"unit": 3}]
)
def test_damaged_clusters_are_refused(damage):
    document = json.loads(confusion([0, 1], [0, 1], clusters=["a", "b"]).to_json())
    document["clusters"] |= damage
    with pytest.raises(InputError, match="damaged"):
        ConfusionMatrix.from_json(json.dumps(document))


def test_a_group_is_found_by_its_date():
    days = pd.to_datetime(["2026-01-31", "2026-02-01"])
    assert confusion_by(days, [1, 1], [1, 0])[days[0].date()].accuracy == 1
    months = confusion_by({"month": days.to_period("M"), "site": ["a", "a"]}, [1, 1], [1, 0])
    assert months.metric("accuracy")[pd.Period("2026-02"), "a"] == 0
