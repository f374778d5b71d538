"""Synthetic files that are large in one way: in tags, classes, groups, models or a cell's text."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import samples
from benchmarks.file_races import FOLDER


def _saved(frame: pl.DataFrame, name: str) -> str:
    path = Path(FOLDER.name) / name
    writers = {".csv": frame.write_csv, ".jsonl": frame.write_ndjson}
    writers.get(path.suffix, frame.write_parquet)(path)
    return str(path)


def tags(rows: int, labels: int = 200, ending: str = "csv") -> str:
    """Three different tags a row. They are joined by semicolons in CSV, and else in a list."""
    random = np.random.default_rng(0)
    names = pl.Series([f"t{i}" for i in range(labels)])
    steps = random.integers(1, labels // 3, (2, 3, rows))
    steps[0, 0] = random.integers(labels, size=rows)
    steps[1] = np.where(random.random((3, rows)) < 0.9, steps[0], steps[1])
    columns = {
        name: pl.concat_list([names.gather(codes) for codes in own.cumsum(axis=0) % labels])
        for name, own in zip(("truth", "predicted"), steps, strict=True)
    }
    frame = pl.select(**columns)
    joined = frame.select(pl.all().list.join(";")) if ending == "csv" else frame
    return _saved(joined, f"tags.{ending}")


def labels(rows: int, classes: int = 3, groups: int = 1, models: int = 1, length: int = 0) -> str:
    """A CSV file of `truth`, `p`, `group`, and the models `predicted`, `m1`, `m2` and so on."""
    random = np.random.default_rng(0)
    names = pl.Series([f"c{i}".ljust(length, "x") for i in range(classes)])
    truth, predicted = samples.codes(rows, classes)
    columns = {"truth": truth, "predicted": predicted}
    for model in range(1, models):
        columns[f"m{model}"] = np.where(random.random(rows) < 0.9, predicted, np.roll(truth, model))
    frame = pl.DataFrame({name: names.gather(codes) for name, codes in columns.items()})
    chances = (random.random(rows) + (truth == 0)) / 2
    frame = frame.with_columns(p=chances.round(6), group=random.integers(groups, size=rows))
    return _saved(frame, "labels.csv")


def long_texts(rows: int, length: int = 9000) -> str:
    """A Parquet file that is tiny, since its rows share a few long prompts."""
    truth, predicted = samples.codes(rows)
    prompts = pa.array([f"{i} " + "a long prompt " * (length // 14) for i in range(5)])
    column = pa.DictionaryArray.from_arrays(np.arange(rows) % 5, prompts)
    table = pa.table({"truth": truth, "predicted": predicted, "prompt": column})
    pq.write_table(table, path := f"{FOLDER.name}/texts.parquet", store_schema=False)
    return path


def scored(rows: int) -> str:
    """A Parquet file of `truth`, a score `p` that hardly ever ties, and a `site` and a `size`."""
    random = np.random.default_rng(0)
    some = 10**6
    types = {"truth": pa.int8(), "p": pa.float64(), "site": pa.int8(), "size": pa.int16()}
    schema = pa.schema(types)
    with pq.ParquetWriter(path := f"{FOLDER.name}/scored.parquet", schema) as writer:
        for _ in range(rows // some):
            truth = random.integers(2, size=some)
            chances = (2 * random.random(some) + truth) / 3
            others = random.integers(10, size=some), random.integers(1000, size=some)
            writer.write_table(pa.table([truth, chances, *others], schema=schema))
    return path
