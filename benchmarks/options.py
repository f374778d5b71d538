"""Time each option of `score` and `evaluate` beside the same job without it, on the same file."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import tallymark
from benchmarks.file_races import FOLDER, run
from benchmarks.tables import Table, print_header, print_row, printed, times
from benchmarks.timing import duration

FORMATS, SIZES = ("parquet", "csv", "jsonl"), (10**4, 10**6, 2 * 10**7)
SCORE, EVALUATE = "score all.{}", "evaluate all.{} --model ratio"
_SHARED = [
    "--where split=test",
    "--count n",
    "--weight weight",
    "--clusters artist",
    "--ignore other",
    "--missing drop",
    "--by site",
    "--by site --by split",
    "--by width:500,1000",
    "--by time:month",
    "--slice site --slice width",
    "--truth-file truth.{} --pair-by-row",
    "--truth-file reversed.{} --id id",
    "--errors wrong.parquet",
    "--errors wrong.csv",
]
OPTIONS = {
    SCORE: [
        *_SHARED,
        "--predicted predicted --predicted new",
        "--correct ok",
        "--predicted predicted --score portrait=p",
        "--predicted predicted --score portrait=p --exact",
        "--predicted predicted --score portrait=p --by site",
        "--predicted predicted --score portrait=p --clusters artist",
        "--labels landscape,portrait --ignore other --unlisted wrong",
        "--ignore other --score portrait=p --threshold 0.5 --logits",
        "copy.{} --model-per-file",
        "--truth-file copy.{} --pair-by-row --indicators --labels ok",
        "--by site --min-group 30 --missing-group none",
        "--metric macro_f1 --without other --level 0.99",
        "--spelling merge",
        "--encoding cp1252",
        "--multilabel ;",
        "--all-slices",
        "--require macro_f1>=0.1 --junit gate.xml",
        "--json",
        "--html page.html",
        "--plot plot.png",
    ],
    EVALUATE: [*_SHARED, "--model bumpy", "--batch-size 4096", "--fit", "--fit --folds 5"],
}
_JOB = """
import contextlib, io, json, os, sys, time
os.chdir(sys.argv.pop(1))

def seconds():
    start = time.perf_counter()
    from tallymark.cli import main
    with contextlib.redirect_stdout(io.StringIO()):
        if status := main():
            sys.exit(status)
    return time.perf_counter() - start

fresh = seconds()
peak = int(next(x for x in open("/proc/self/status") if x.startswith("VmHWM")).split()[1]) * 1024
sys.modules["tallymark._engine.jit"].PATIENCE = 0
running = [seconds() for _ in range(3 if fresh < 2 else 1)]
print(json.dumps([fresh, min(running), peak]))
"""


class Cost(NamedTuple):
    """The seconds of a first run, imports included, and of a later one, and the peak of bytes."""

    fresh: float
    running: float
    memory: float


def write_files(rows: int, ending: str, folder: Path) -> None:
    """Synthetic paintings with predictions, and their truth in another order."""
    random, some = np.random.default_rng(29), min(rows, 10**6)
    paintings = tallymark.sample_paintings(some)
    truth = pl.Series(list(paintings["label"]))

    def guesses(accuracy: float) -> pl.Series:
        return truth.zip_with(pl.Series(random.random(some) < accuracy), truth.shuffle(1))

    frame = pl.DataFrame(
        {
            "truth": truth,
            "predicted": guesses(0.8),
            "new": guesses(0.81),
            "width": paintings["width"],
            "height": paintings["height"],
            "weight": random.lognormal(size=some).round(3),
            "n": random.integers(1, 5, some),
            "site": [f"site {x}" for x in random.integers(24, size=some)],
            "artist": random.integers(2000, size=some),
            "split": random.choice(["test", "train"], some),
            "time": np.datetime64("2024-01-01", "ms")
            + 1000 * random.integers(6 * 10**7, size=some),
        }
    )
    frame = pl.concat([frame] * (rows // some)).with_row_index("id")
    chances = 0.6 * random.random(rows) + 0.4 * (frame["truth"] == "portrait").to_numpy()
    frame = frame.with_columns(p=chances.round(8), ok=pl.col("truth") == pl.col("predicted"))
    write = {"parquet": "write_parquet", "csv": "write_csv", "jsonl": "write_ndjson"}[ending]
    getattr(frame, write)(folder / f"all.{ending}")
    shutil.copy(folder / f"all.{ending}", folder / f"copy.{ending}")
    getattr(frame.select("truth"), write)(folder / f"truth.{ending}")
    getattr(frame.select("id", "truth").reverse(), write)(folder / f"reversed.{ending}")


def cost(command: str, ending: str, folder: str, cache: str) -> Cost:
    words = command.replace("{}", ending).split()
    return Cost(*json.loads(run("-c", _JOB, folder, *words, NUMBA_CACHE_DIR=cache)))


def time_options(pattern: str, most_rows: float, formats: Sequence[str] | None) -> None:
    """Print every figure, and then a table of each option's worst ratios.

    Unless the `formats` are named, the largest size is timed in Parquet alone, to save an hour.
    """
    columns = "option", "format", "rows", "first run", "later run", "memory"
    print_header("Options, with the ratio to the job without them", *columns)
    sizes = [rows for rows in SIZES if rows <= most_rows]
    ratios: dict[str, dict[int, list[np.ndarray]]] = {}
    for rows in sizes:
        for ending in formats or (FORMATS if rows < SIZES[-1] else FORMATS[:1]):
            with tempfile.TemporaryDirectory(dir=FOLDER.name) as folder:
                write_files(rows, ending, Path(folder))
                for name, ratio in _time_options(pattern, rows, ending, folder):
                    ratios.setdefault(name, {}).setdefault(rows, []).append(ratio)

    summary = Table(["option", *(f"{rows:,} rows" for rows in sizes), "memory"], [])
    for name, by_size in ratios.items():
        worst = {rows: Cost(*np.max(found, axis=0)) for rows, found in by_size.items()}
        spans = {rows: f"{times(x.fresh)}, {times(x.running)}" for rows, x in worst.items()}
        memory = times(max(ratio.memory for ratio in worst.values()))
        summary.rows.append([name, *(spans.get(rows, "-") for rows in sizes), memory])
    printed.append(summary)
    print(f"\n{summary.markdown()}")


def _time_options(pattern: str, rows: int, ending: str, folder: str):
    cache = f"{FOLDER.name}/cache"
    for job, own in OPTIONS.items():
        names = {x: f"`{job.split()[0]} {x.replace('.{}', '')}`" for x in own}
        names = {option: name for option, name in names.items() if re.search(pattern, name)}
        if not names:
            continue
        plain = Cost(*np.min([cost(job, ending, folder, cache) for _ in range(2)], axis=0))
        for option, name in {"": f"`{job.split()[0]}`", **names}.items():
            if "--encoding" in option and ending != "csv":
                continue
            found = cost(f"{job} {option}", ending, folder, cache) if option else plain
            ratio = np.divide(found, plain)
            amounts = duration(found.fresh), duration(found.running), f"{found.memory / 1e6:.0f} MB"
            cells = (f"{amount} ({times(x)})" for amount, x in zip(amounts, ratio, strict=True))
            print_row([name, ending, f"{rows:,}", *cells])
            if option:
                yield name, ratio
