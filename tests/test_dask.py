"""A real cluster of worker processes, on loopback."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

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


def test_the_command_line_spreads_files_over_the_cluster(client, frame, cli, write, monkeypatch):
    monkeypatch.setattr("tallymark.cli.cluster._ROWS_PER_TASK", 100)
    frame.to_parquet("a.parquet", row_group_size=90)
    frame.to_csv("b.csv", index=False)
    options, there = (
        ("score", "a.parquet", "b.csv", "--by", "site", "--json"),
        ("--scheduler", client.scheduler.address),
    )
    assert cli(*options, *there).json == cli(*options).json
    write("b.csv", "truth,predicted,site\na,a\n")
    assert "line 2 has 2 cells" in cli(*options, *there).refusal


@pytest.mark.compiled
def test_two_billion_rows_are_exact_when_a_worker_is_killed_midway(client, tmp_path):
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
