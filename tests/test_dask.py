"""A real cluster of worker processes, on loopback."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import tallymark
import tallymark.dask


@pytest.fixture(scope="module")
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    columns = {name: random.choice([*"abc"], 1000) for name in ("truth", "predicted", "site")}
    return pd.DataFrame(columns | {"w": random.integers(5, size=1000)}).sort_values(
        "truth", ignore_index=True
    )


def test_series_and_unlike_arrays_give_the_one_machine_matrix(client, frame):
    parts = dd.from_pandas(frame, npartitions=20)
    expected = tallymark.confusion(frame.truth, frame.predicted, [*"cba"], frame.w)
    assert tallymark.dask.confusion(parts.truth, parts.predicted, [*"cba"], parts.w) == expected
    truth, predicted = np.random.default_rng(0).integers(4, size=(2, 30, 40))
    found = tallymark.dask.confusion(
        da.from_array(truth, (7, 9)), da.from_array(predicted, (30, 4)), ignore=3
    )
    assert found == tallymark.confusion(truth, predicted, ignore=3)


def test_columns_that_do_not_pair_up_are_refused(client, frame):
    two, three = (dd.from_pandas(frame, npartitions=n) for n in (2, 3))
    for columns, message in [
        ((two.truth, three.predicted), "partitioned differently"),
        ((da.ones(3), da.ones(4)), "3 rows"),
        ((two.truth, frame.predicted), "no Dask"),
        (
            (da.ones(4, chunks=2), da.from_array(np.array([1, 1, 1, np.nan]), 2)),
            "In partition 1: predicted is missing",
        ),
    ]:
        with pytest.raises(tallymark.InputError, match=message):
            tallymark.dask.confusion(*columns)


@pytest.fixture(params=["threads", "cluster"])
def scheduler(request, client):
    """Each has its own way to shuffle: on disk, or from worker to worker."""
    options = {"scheduler": "threads", "dataframe.shuffle.method": "disk"}
    with dask.config.set(options if request.param == "threads" else {}):
        yield


@pytest.fixture(scope="module")
def sides():
    """The truth and the predictions for the same ids, in different orders."""
    random = np.random.default_rng(0)
    left = pd.DataFrame({"id": range(600), "t": random.integers(4, size=600)})
    right = pd.DataFrame({"id": left.id, "p": np.where(left.id % 10, left.t, 0), "w": left.t + 1})
    return left, right.sample(frac=1, random_state=0, ignore_index=True)


def merged(sides):
    left, right = (dd.from_pandas(side, npartitions=4) for side in sides)
    return left.merge(right, on="id")


def columns_of(frame):
    return frame.t, frame.p, frame.w


TOGETHER = {
    "merge": columns_of,
    "derived": lambda m: (m.t > 0, (m.p > 0).astype(int), m.w * 2 + m.t),
    "filter": lambda m: columns_of(m[m.w > 1]),
    "filtered series": lambda m: (m.t[m.id > 99], m.p[m.id > 99], m[m.id > 99].w),
    "sort": lambda m: columns_of(m.sort_values("w")),
    "index": lambda m: columns_of(m.set_index("id")),
    "sample": lambda m: columns_of(m.sample(frac=1)),
    "frames": lambda m: (m[["t"]], m[["p"]], m.w),
    "one array": lambda m: [m[["t", "p", "w"]].values[:, i] for i in range(3)],
}


@pytest.mark.parametrize("way", TOGETHER)
def test_rows_of_a_shuffled_frame_stay_together(scheduler, sides, way):
    whole = sides[0].merge(sides[1], on="id")
    truth, predicted, weights = TOGETHER[way](whole)
    expected = tallymark.confusion(truth, predicted, weights=weights)
    # On a cluster, Dask itself can hang as it plans to sort a merge.
    frame = dd.from_pandas(whole, npartitions=4) if way in ("sort", "index") else merged(sides)
    truth, predicted, weights = TOGETHER[way](frame)
    assert tallymark.dask.confusion(truth, predicted, weights=weights) == expected


def test_a_random_step_is_taken_once_for_all_columns(scheduler, sides):
    some = merged(sides).assign(p=lambda m: m.t).map_partitions(lambda part: part.sample(frac=0.5))
    assert tallymark.dask.confusion(some.t, some.p).accuracy == 1


APART = {
    "values": lambda m: (m.t.values, m.p.values),
    "arrays": lambda m: (m.t.to_dask_array(lengths=True), m.p.to_dask_array(lengths=True)),
    "series and array": lambda m: (m.t, m.p.values),
    "persisted": lambda m: (m.t.persist(), m.p.persist()),
    "two shuffles": lambda m: (m.t, m.shuffle("id").p),
    "two samples": lambda m: (m.sample(frac=0.5).t, m.sample(frac=0.5).p),
}


@pytest.mark.parametrize("way", APART)
def test_columns_that_are_shuffled_apart_are_refused(scheduler, sides, way):
    with pytest.raises(tallymark.InputError, match="columns of one frame"):
        tallymark.dask.confusion(*APART[way](merged(sides)))


def test_columns_of_two_frames_pair_up_by_position_or_by_a_unique_index(scheduler, sides):
    whole = sides[0].merge(sides[1], on="id")
    one, two = (dd.from_pandas(whole[["id", name]], npartitions=3) for name in "tp")
    guesses = two.map_partitions(lambda part: pd.Series(part.p.to_numpy()), meta=(None, int))
    cuts = [0, 200, 400, 599]
    by_id = (dd.from_pandas(side, npartitions=3).set_index("id", divisions=cuts) for side in sides)
    for columns in [
        (one.t, two.p),
        (one.t, guesses),
        (one.t.values, two.p.to_dask_array()),
        (one.t.persist(), two.p.persist()),
        (next(by_id).t, next(by_id).p),
    ]:
        assert tallymark.dask.confusion(*columns) == tallymark.confusion(whole.t, whole.p)


def test_only_the_columns_in_use_are_read(sides, tmp_path, monkeypatch):
    sides[0].assign(unused=0).to_parquet(tmp_path / "left.parquet")
    frame = dd.read_parquet(tmp_path / "left.parquet").merge(dd.from_pandas(sides[1], 2), on="id")
    read, convert = set(), pd.DataFrame.merge

    def merge(left, right, *arguments, **options):
        read.update([*left.columns, *right.columns] if len(left) > 2 else [])
        return convert(left, right, *arguments, **options)

    monkeypatch.setattr(pd.DataFrame, "merge", merge)
    with dask.config.set(scheduler="sync"):
        assert tallymark.dask.confusion(frame.t, frame.p).total == 600
    assert read == {"id", "t", "p"}


def outcome(count, *arrays):
    try:
        matrix = count(*arrays)
    except tallymark.InputError as error:
        return str(error)
    return matrix.labels, matrix.counts.tolist(), matrix.elementwise


@pytest.mark.parametrize("shape", [(4, 3), (1, 3), (4, 1), (2, 3, 2), (2, 1, 3)])
@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize("axis", [1, -1])
def test_chunks_do_not_change_what_is_one_hot_or_elementwise(shape, spoiled, axis):
    scores = np.random.default_rng(0).random((2, *shape))
    truth, predicted = ((side == side.max(axis, keepdims=True)).astype(int) for side in scores)
    truth.flat[-1] ^= spoiled
    expected = outcome(tallymark.confusion, truth, predicted)
    assert isinstance(expected, str) == (not spoiled and shape[axis] > 1)
    with dask.config.set(scheduler="sync"):
        for chunks in (1, 2, -1, {0: 1}, {1: 1}):
            arrays = da.from_array(truth, chunks), da.from_array(predicted, 2)
            assert outcome(tallymark.dask.confusion, *arrays) == expected
        kept = da.ones(len(truth), dtype=bool, chunks=1)  # which leaves the sizes unknown
        arrays = (da.from_array(side, 1)[kept] for side in (truth, predicted))
        assert outcome(tallymark.dask.confusion, *arrays) == expected


@pytest.mark.parametrize("rows", [9, 10, 30])
@pytest.mark.parametrize("chunk", [1, 12, -1])
def test_chunks_do_not_change_whether_a_truth_alone_is_one_hot(rows, chunk):
    truth = np.eye(3, dtype=int)[np.arange(rows) % 3]
    spoiled = np.vstack([truth, [[1, 1, 0]]])
    for side, refused in ((truth, rows > 9), (spoiled, False)):
        expected = outcome(tallymark.confusion, side, side * 0)
        assert isinstance(expected, str) == refused
        arrays = da.from_array(side, (chunk, -1)), da.zeros(side.shape, dtype=int)
        with dask.config.set(scheduler="sync"):
            assert outcome(tallymark.dask.confusion, *arrays) == expected


def test_the_command_line_spreads_files_over_the_cluster(client, frame, cli, write, monkeypatch):
    monkeypatch.setattr("tallymark.sources.dask_tasks._ROWS_PER_TASK", 100)
    frame.to_parquet("a.parquet", row_group_size=90)
    frame.to_csv("b.csv", index=False)
    options, there = (
        ("score", "a.parquet", "b.csv", "--by", "site", "--json"),
        ("--scheduler", client.scheduler.address),
    )
    assert cli(*options, *there).json == cli(*options).json
    scored = *options, "--score=a=w", "--predicted=predicted"
    found, expected = (cli(*scored, *x).result["metrics"] for x in (there, ()))
    assert found["roc_auc"] == pytest.approx(expected["roc_auc"])
    write("b.csv", "truth,predicted,site\na,a\n")
    assert "line 2 has 2 cells" in cli(*options, *there).refusal


PLUGIN = """
    import os, pathlib, signal, numpy as np

    class Model:
        features, labels = ("width", "height"), ("landscape", "portrait", "other")

        def __init__(self, folder, fatal=0):
            self.folder, self.fatal = pathlib.Path(folder), fatal
            with (self.folder / "loads").open("a") as log:
                print(os.getpid(), file=log)

        def predict_codes(self, data):
            if self.fatal in data["width"] and not (self.folder / "killed").exists():
                (self.folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return (data["height"] > data["width"]).astype(int)

        def predict_scores(self, data):
            tall = data["height"] / (data["height"] + data["width"])
            return np.column_stack((1 - tall, tall, 0 * tall))
"""


@pytest.fixture
def shards(paintings, write):
    frame = pd.DataFrame(paintings).assign(site=np.arange(600) % 3, w=np.arange(600) % 4)
    frame.loc[333, "width"] = 12_345
    frame[:500].to_parquet("a.parquet", row_group_size=50)
    frame[500:].to_csv("b.csv", index=False)
    return frame


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_workers_load_a_plugin_once_and_a_killed_one_loses_and_repeats_no_row(
    client, shards, install, cli, tmp_path, command
):
    install(name := f"tall_{command}", name, PLUGIN)
    site, loads = str(tmp_path / f"site_{name}"), tmp_path / "loads"
    model, there = f"{name}:folder={tmp_path}", ("--scheduler", client.scheduler.address)

    def run(*more):
        extra = ("--by", "site", "--weight", "w", "--json")
        extra = ("--with-scores", "--out", "out.csv") if command == "predict" else extra
        ran = cli(command, "a.parquet", "b.csv", *extra, *more)
        if command == "predict":
            return ran.status, Path("out.csv").read_text()
        return ran.matrix, ran.result["groups"], ran.result["metrics"]

    expected = run("--model", model)
    lacking = cli("evaluate", "a.parquet", "--model", f"{name}:folder={site}", *there).refusal
    assert "A worker of the cluster cannot load" in lacking
    client.register_worker_callbacks(lambda: __import__("sys").path.append(site))
    loads.write_text("")
    assert run("--model", model, *there) == expected
    assert 2 <= len(pids := loads.read_text().split()) == len(set(pids))
    assert run("--model", f"{model},fatal=12345", *there) == expected
    assert (tmp_path / "killed").exists()
    client.wait_for_workers(2)


def test_models_run_on_the_partitions_of_a_frame(scheduler, shards):
    frame, model = dd.from_pandas(shards, npartitions=11), tallymark.load_model("ratio", t_land=0.9)
    options = {"weights": "w", "ignore": "other", "clusters": "width"}
    assert tallymark.dask.evaluate(model, frame, **options) == tallymark.evaluate(
        model, shards, **options
    )
    for more in ({"by": "site"}, {"folds": 2}):
        found, expected = (
            tallymark.benchmark(["ratio", "bumpy"], x, **more) for x in (frame, shards)
        )
        assert [x.matrix for x in found.results.values()] == [
            x.matrix for x in expected.results.values()
        ]
    labelled = tallymark.dask.predict(model, frame).compute()
    assert labelled.predicted.tolist() == tallymark.predict(model, shards).tolist()
    with pytest.raises(tallymark.InputError, match=r"In table 6 .*'width' is zero"):
        tallymark.dask.benchmark("ratio", frame.assign(width=frame.width % 12_345))


def test_a_cluster_reports_progress_and_refuses_what_it_cannot_do(client, shards):
    address, done = client.scheduler.address, []
    tallymark.benchmark(
        "ratio", "a.parquet", scheduler=address, progress=lambda n, _: done.append(n)
    )
    assert (sum(done), len(done) > 1) == (500, True)

    class Locked:
        features, labels, predict_codes = ("width",), ("other",), None

        def __reduce__(self):
            raise TypeError("it holds a connection")

    for model, data, options, message in [
        (Locked(), "a.parquet", {}, "cannot be pickled"),
        ("ratio", "a.parquet", {"fit": True}, "Fitting holds the rows"),
        ("ratio", shards, {}, "needs files"),
    ]:
        with pytest.raises(tallymark.InputError, match=message):
            tallymark.benchmark(model, data, scheduler=address, **options)


@pytest.mark.compiled
def test_two_billion_rows_are_exact_when_a_worker_is_killed_midway(client, tmp_path, monkeypatch):
    monkeypatch.delenv("TALLYMARK_JIT")
    blocks, size = 200, 10_000_000

    def generate(seed):
        return np.random.default_rng(seed).bit_generator.random_raw(size // 8).view(np.uint8) >> 6

    def column(offset):
        def block(block_id=None):
            (tmp_path / f"{block_id[0] + offset}").touch()
            return generate(block_id[0] + offset)

        return da.map_blocks(
            block, chunks=((size,) * blocks,), meta=np.zeros(0, np.uint8), name=f"column-{offset}"
        )

    victim = next(iter(client.run(os.getpid).values()))
    with ThreadPoolExecutor(1) as pool:
        counting = pool.submit(tallymark.dask.confusion, column(0), column(blocks))
        while len(list(tmp_path.iterdir())) < blocks // 2 and not counting.done():
            time.sleep(0.005)
        assert not counting.done()
        os.kill(victim, signal.SIGKILL)
        matrix = counting.result(timeout=300)
    expected = sum(np.bincount(generate(i) * 4 + generate(i + blocks)) for i in range(blocks))
    assert matrix.total == 2_000_000_000
    assert matrix.counts.ravel().tolist() == expected.tolist()


def test_dasks_threads_call_one_model_in_turn_and_need_no_pickle(shards):
    class Busy:
        features, labels, lock = ("width",), ("landscape", "portrait", "other"), threading.Lock()

        def predict_codes(self, data):
            assert self.lock.acquire(blocking=False)
            time.sleep(0.01)
            self.lock.release()
            return np.zeros(len(data["width"]), int)

    frame = dd.from_pandas(shards, npartitions=8)
    with dask.config.set(scheduler="threads", num_workers=4):
        assert tallymark.dask.evaluate(Busy(), frame).recall["landscape"] == 1
        assert set(tallymark.dask.predict(Busy(), frame).predicted.compute()) == {"landscape"}


@pytest.mark.parametrize("way", ["merge", "index"])
def test_labels_stay_on_their_rows_after_a_shuffle(scheduler, paintings, way):
    whole, model = pd.DataFrame(paintings), tallymark.load_model("ratio")
    whole["key"], expected = whole.index * 7 % 200, tallymark.evaluate(model, whole)
    frame, keys = dd.from_pandas(whole, npartitions=6), pd.DataFrame({"key": range(200), "z": 1})
    frame = (
        frame.merge(dd.from_pandas(keys, 3), on="key") if way == "merge" else frame.set_index("key")
    )
    ours = tallymark.dask.predict(model, frame)
    found = ours[["label", "predicted"]].compute()
    assert tallymark.confusion(found.label, found.predicted, model.labels) == expected
    # Left to itself, Dask would shuffle the column that is assigned apart from the others.
    copies = frame.map_partitions(lambda part: part.width + 0, meta=("width", float))
    theirs = frame.assign(width=copies, same=frame.map_partitions(lambda part: part.label))
    assert tallymark.dask.confusion(theirs.label, theirs.same).accuracy == 1
    assert tallymark.dask.evaluate(model, theirs) == expected
    assert (
        tallymark.dask.benchmark("ratio", theirs, folds=2).results["ratio"].matrix.accuracy > 0.45
    )


def test_predict_after_a_merge_keeps_vectors_bytes_and_gaps(scheduler):
    class Model:
        features, labels = ("v", "b", "flag"), (0, 1)
        feature_types = property(lambda self: {"v": "vector", "b": "bytes"})

        def predict_codes(self, data):
            sizes = np.array([len(x) for x in data["b"]])
            return ((data["v"][:, 0] + sizes + np.nan_to_num(data["flag"] * 1.0)) % 2).astype(int)

    left = pd.DataFrame({"id": range(8), "v": [[i, 0.5] for i in range(8)]})
    left["b"] = [b"\xff" * (i % 3) for i in range(8)]
    right = pd.DataFrame({"id": range(6), "flag": [True, False, False] * 2})
    with dask.config.set({"dataframe.convert-string": False}):
        sides = dd.from_pandas(left, 3), dd.from_pandas(right, 2)
    frame = sides[0].merge(sides[1], on="id", how="left", broadcast=False)
    found = tallymark.dask.predict(Model(), frame).compute().sort_values("id")
    whole = left.merge(right, on="id", how="left")
    assert found.predicted.tolist() == tallymark.predict(Model(), whole).tolist()
    assert [list(vector) for vector in found.v] == left.v.tolist()
    assert found.b.tolist() == left.b.tolist()


def test_workers_tell_of_encodings_and_empty_rows(client, write):
    write("f.csv", "truth,predicted\né,é\n,\na,é\n".encode("cp1252"))
    notes = tallymark.score("f.csv", scheduler=client.scheduler.address).notes
    assert notes == tallymark.score("f.csv").notes
    assert notes[:2] == (
        "Read as cp1252, not as UTF-8: 'f.csv'.",
        "Skipped 1 empty row, in 'f.csv'.",
    )
