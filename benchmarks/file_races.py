"""Races on files, through the command line."""

import gzip
import io
import json
import os
import subprocess
import sys
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq
import rapidstats

import tallymark
from benchmarks import samples
from benchmarks.label_races import filled
from benchmarks.timing import Contender, Race
from tallymark.cli import main

FOLDER = tempfile.TemporaryDirectory()
DATA = Path(__file__).parents[2] / "shared" / "data"


def write(rows: int, ending: str, copies: int = 1) -> str:
    """A file of text labels, with its rows repeated so many times."""
    path, words = Path(FOLDER.name) / f"predictions.{ending}", pl.Series(samples.WORDS)
    frame = pl.DataFrame(
        dict(zip(("truth", "predicted"), map(words.gather, samples.codes(rows)), strict=True))
    )
    if ending == "parquet":
        table = frame.to_arrow()
        with pq.ParquetWriter(path, table.schema) as writer:
            for _ in range(copies):
                writer.write_table(table)
    else:
        with gzip.open(path, "wb", 1) if ending.endswith(".gz") else path.open("wb") as file:
            for copy in range(copies):
                text = (
                    frame.write_ndjson()
                    if ending == "jsonl"
                    else frame.write_csv(include_header=not copy)
                )
                file.write(text.encode())
    return str(path)


def cells(output: str) -> np.ndarray:
    return filled([count for *_, count in json.loads(output)["results"][0]["matrix"]["cells"]])


def in_process(*arguments: str) -> str:
    with redirect_stdout(io.StringIO()) as output:
        if status := main(arguments):
            raise RuntimeError(f"tallymark {' '.join(arguments)} ended with the status {status}.")
    return output.getvalue()


def score(rows: int, ending: str) -> Race:
    """After start-up: the whole command, intervals and all, inside this process."""
    path = write(rows, ending)

    query = f"SELECT count(*) FROM '{path}' GROUP BY truth, predicted"
    others = [Contender("DuckDB", lambda: duckdb.sql(query).fetchall(), filled, False)]
    # On CSV, polars lets bad rows through, and so does less than the job.
    if scan := {"parquet": pl.scan_parquet, "jsonl": pl.scan_ndjson}.get(ending):
        counted = scan(path).group_by("truth", "predicted").len().collect
        others.append(Contender("polars", counted, lambda x: filled(x["len"]), False))
    return Race(Contender("tallymark", partial(in_process, "score", path, "--json"), cells), others)


def score_auc(rows: int) -> Race:
    path = str(Path(FOLDER.name) / "scores.csv")
    truth, scores = samples.scores(rows)
    pl.DataFrame({"truth": truth.astype("i1"), "p": scores}).write_csv(path)
    mine = Contender(
        "tallymark",
        partial(in_process, "score", path, "--score", "1=p", "--json"),
        lambda x: json.loads(x)["results"][0]["metrics"]["roc_auc"],
    )
    theirs = Contender(
        "polars and rapidstats, AUC only",
        lambda: rapidstats.metrics.roc_auc(*pl.read_csv(path)),
        library=False,
    )
    return Race(mine, [theirs])


def with_a_model(rows: int, command: str, ending: str = "csv") -> Race:
    path, out = (str(Path(FOLDER.name) / f"{name}.{ending}") for name in ("paintings", "labelled"))
    frame = pl.from_pandas(pd.DataFrame(tallymark.sample_paintings(rows)))
    (frame.write_csv if ending == "csv" else frame.write_ndjson)(path)
    labelled = f"""SELECT *, CASE WHEN height / width <= 0.8 THEN 'landscape'
        WHEN height / width >= 1.2 THEN 'portrait' ELSE 'other' END AS predicted FROM '{path}'"""
    ours = partial(in_process, command, path, "--model", "ratio")
    if command == "evaluate":
        query = f"SELECT count(*) FROM ({labelled}) GROUP BY label, predicted"
        theirs = Contender("DuckDB", lambda: duckdb.sql(query).fetchall(), filled, False)
        return Race(Contender("tallymark", partial(ours, "--json"), cells), [theirs])

    def written(_: object) -> np.ndarray:
        return filled(
            duckdb.sql(f"SELECT count(*) FROM '{out}' GROUP BY label, predicted").fetchall()
        )

    copy = f"COPY ({labelled}) TO '{out}'"
    theirs = Contender("DuckDB", lambda: duckdb.sql(copy), written, False)
    return Race(Contender("tallymark", partial(ours, "--out", out), written), [theirs])


def paintings(rows: int) -> str:
    """A Parquet file of synthetic paintings, as polars writes it."""
    path = str(Path(FOLDER.name) / "paintings.parquet")
    some = pl.from_pandas(pd.DataFrame(tallymark.sample_paintings(min(rows, 10**6))))
    pl.concat([some] * (rows // len(some))).write_parquet(path)
    return path


def benchmark(rows: int) -> Race:
    """The ratio model on a Parquet file, with nothing to fit."""
    path = paintings(rows)
    ratio = pl.col("height") / pl.col("width")
    code = pl.when(ratio <= 0.8).then(0).when(ratio >= 1.2).then(1).otherwise(2).alias("code")
    query = pl.scan_parquet(path).group_by("label", code).len()
    ours = partial(in_process, "evaluate", path, "--model", "ratio", "--json")
    theirs = Contender("polars", query.collect, lambda x: filled(x["len"]), False)
    return Race(Contender("tallymark", ours, cells), [theirs])


def run(*arguments: str, **environment: str) -> str:
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=True
    ).stdout
