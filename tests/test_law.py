"""The law: however the rows of a job arrive, they give the same report or the same refusal."""

import json
import math
import random
import re
from itertools import pairwise
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import polars as pl
import pytest

from tallymark import InputError, Report, merge, score
from tests.random_jobs import NUMBERS, random_job

SEEDS = range(150)
WRITERS = {
    "csv": pl.DataFrame.write_csv,
    "tsv": lambda part, name: part.write_csv(name, separator="\t"),
    "parquet": pl.DataFrame.write_parquet,
    "arrow": pl.DataFrame.write_ipc,
    "jsonl": pl.DataFrame.write_ndjson,
}
CAUSES = {
    "a missing value": "is missing|is empty",
    "two spellings": "one class or two",
    "an unlisted label": "unlisted label",
}


class ShardRefusedError(Exception):
    """A shard is a job of its own, so it can be refused where all the rows together are not."""


def cut(frame, chance):
    """The rows in a random order, in parts of any size. Some may have none."""
    shuffled = frame.sample(fraction=1, shuffle=True, seed=chance.randrange(1000))
    ends = sorted(chance.choices([0, 1, *range(0, len(frame), 4)], k=chance.randint(1, 3)))
    return [shuffled[start:end] for start, end in pairwise([0, *ends, len(frame)])]


def saved(part, stem, chance):
    """A file of any format. Where a column of text is all whole numbers, it may have that type."""
    for name in part.columns:
        texts = part[name].drop_nulls().to_list()
        if part[name].dtype == pl.String and all(map(str.isdigit, texts)) and chance.random() < 0.5:
            part = part.with_columns(pl.col(name).cast(pl.Int64))
    suffix = chance.choice(list(WRITERS)[: 5 if len(part) else 4])  # no lines name no columns
    WRITERS[suffix](part, name := f"{stem}.{suffix}")
    return name


def in_batches(frame, options, chance):
    return score(iter(cut(frame, chance)), **options)


def in_files(frame, options, chance):
    names = [saved(part, f"part{i}", chance) for i, part in enumerate(cut(frame, chance))]
    return score(names, **options)


def joined(frame, options, chance):
    if "correct" in options:  # there is no truth to join
        return in_files(frame, options, chance)
    frame = frame.with_row_index("id")
    truth = frame.select("id", "truth").sample(fraction=1, shuffle=True, seed=0)
    predictions = saved(frame.drop("truth"), "predictions", chance)
    return score(predictions, truth_file=saved(truth, "truth", chance), id="id", **options)


def on_dask(frame, options, chance):
    with dask.config.set({"scheduler": "sync", "dataframe.convert-string": chance.random() < 0.5}):
        table = pd.DataFrame(frame.to_dict(as_series=False))
        return score(dd.from_pandas(table, npartitions=chance.randint(1, 5)), **options)


def stored(frame, options, chance):
    return Report.from_json(score(frame, **options).to_json())


def merged(frame, options, chance):
    shard_options = {name: value for name, value in options.items() if name != "require"}
    names = []
    for i, part in enumerate(cut(frame, chance)):
        try:
            shard = score(saved(part, f"shard{i}", chance), **shard_options)
        except InputError as error:
            raise ShardRefusedError from error
        names.append(f"shard{i}.json")
        Path(names[-1]).write_text(shard.to_json())
    return merge(names, require=options["require"])


def written_out(frame, options, chance):
    """With no `counts`, but each row as many times as it stands for."""
    if "counts" in options:
        frame = frame[[i for i, rows in enumerate(frame["w_rows"]) for _ in range(int(rows))]]
    return score(frame, **{name: value for name, value in options.items() if name != "counts"})


def flat(value, path=""):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {k: v for key, item in items for k, v in flat(item, f"{path}/{key}").items()}
    return {path: value}


def outcome(route, *arguments, **options):
    """Every figure, interval, verdict and check of a report, or the cause of a refusal."""
    try:
        report = route(*arguments, **options)
    except InputError as error:
        causes = [cause for cause, words in CAUSES.items() if re.search(words, str(error))]
        return {"refused": causes[0] if causes else str(error)[-50:]}
    document = json.loads(report.to_json())
    for result in document["results"]:
        for matrix in (part.get("matrix") or {} for part in (result, *result.get("groups", ()))):
            matrix.pop("clusters", None)  # their order is that of their ids' hashes
    return flat({key: document.get(key) for key in ("results", "rows", "ranking", "requirements")})


def differences(one, other):
    """Where two outcomes differ by more than rounding."""

    def alike(a, b):
        are_floats = isinstance(a, float) and isinstance(b, float)
        return math.isclose(a, b, rel_tol=1e-7, abs_tol=1e-12) if are_floats else a == b

    pairs = {key: (one.get(key), other.get(key)) for key in one | other}
    return {key: pair for key, pair in pairs.items() if not alike(*pair)}


def frame_of(table):
    types = {x: pl.Float64 if x.startswith(NUMBERS) else pl.String for x in table}
    return pl.DataFrame(table, schema=types)


@pytest.mark.parametrize(
    "route", [in_batches, in_files, joined, on_dask, stored, merged, written_out]
)
def test_every_route_gives_the_outcome_of_one_table(route, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    reports = refusals = 0
    for seed in SEEDS:
        table, options = random_job(seed)
        expected = outcome(score, table, **options)
        try:
            found = outcome(route, frame_of(table), options, random.Random(seed))
        except ShardRefusedError:
            if "refused" not in expected:
                continue
            found = expected
        assert differences(found, expected) == {}, (seed, options)
        refusals += "refused" in expected
        reports += "refused" not in expected
    assert reports > len(SEEDS) / 3
    assert refusals > 0
