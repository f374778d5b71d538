"""Whole processes with an empty compile cache: what a newcomer and every CI job meet."""

import json
import re
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import tallymark
from benchmarks import samples, shaped_files
from benchmarks.file_races import DATA, FOLDER, run
from benchmarks.tables import print_header, print_row, times
from benchmarks.timing import duration

_LOAD = "import sys, numpy as np\nt, p, s, g, w, h = (np.load(x, 'r') for x in sys.argv[1:])\n"
_WORDS = f"t, p = (np.array({samples.WORDS})[x] for x in (t, p))\n"
_LISTS = f"t, p = (np.array({samples.WORDS}, object)[x].tolist() for x in (t, p))\n"
_FIVE = """
from {} import accuracy_score, confusion_matrix, f1_score, precision_score, recall_score
rates = [rate(t, p, average="macro") for rate in (precision_score, recall_score, f1_score)]
print([accuracy_score(t, p), int(confusion_matrix(t, p)[0, 1]), *rates])
"""
_GATE = """
import sys, pandas, sklearn.metrics
frame = pandas.read_csv(sys.argv[1])
print(sklearn.metrics.classification_report(frame.obs, frame.pred))
sys.exit(bool(sklearn.metrics.f1_score(frame.obs, frame.pred, average="macro") < 0.5))
"""
_TAGS = """
import sys, polars as pl
frame = pl.read_csv(sys.argv[1]).select(pl.all().str.split(";"))
frame = frame.with_columns(hits=pl.col("truth").list.set_intersection("predicted"))
true, called, hits = (frame[name].explode().value_counts()["count"] for name in frame.columns)
hits = frame["hits"].list.len().sum()
print(f"{2 * hits / (true.sum() + called.sum()):.3f}")
"""


class Script(NamedTuple):
    """One job written with us and with scikit-learn. Each prints a list of the same numbers."""

    name: str
    rows: int
    ratio: float
    ours: str
    theirs: str
    tolerance: float = 1e-9


def _five(name: str, rows: int, ratio: float, start: str = "") -> Script:
    ours, theirs = (start + _FIVE.format(x) for x in ("tallymark.sklearn", "sklearn.metrics"))
    return Script(name, rows, ratio, ours, theirs)


def _job(name: str, rows: int, ours: str, theirs: str, start: str = "") -> Script:
    return Script(
        name,
        rows,
        2 if rows > 10**6 else 3 if "interval" in name else 4,
        f"{start}import tallymark\nprint([float({ours})])",
        f"{start}from sklearn import metrics\nprint([float({theirs})])",
    )


_ACCURACY = "tallymark.confusion(t, p).accuracy", "metrics.confusion_matrix(t, p).trace() / len(t)"
_AUC = "tallymark.curves(t == 1, s).roc_auc", "metrics.roc_auc_score(t == 1, s)"
SCRIPTS = [
    *(_five("five drop-in metrics", rows, 6) for rows in (10**3, 10**5, 10**6)),
    _five("five drop-in metrics, NumPy strings", 10**5, 6, _WORDS),
    _job("`confusion`, NumPy strings", 10**6, *_ACCURACY, _WORDS),
    _job("`confusion`, lists of strings", 10**6, *_ACCURACY, _LISTS),
    _job(
        "`confusion_by`, 20 groups",
        10**6,
        "min(matrix.accuracy for matrix in tallymark.confusion_by(g, t, p).values())",
        "min(metrics.accuracy_score(t[g == i], p[g == i]) for i in range(20))",
    ),
    _job(
        "macro F1 with an interval, against the bare value",
        10**5,
        "tallymark.interval(tallymark.confusion(t, p), 'macro_f1').estimate",
        "metrics.f1_score(t, p, average='macro')",
    ),
    _job("`curves`, ROC AUC", 10**6, *_AUC),
    *(
        Script(
            f"`fit`, {name}, against a tree of {leaves} leaves",
            10**6,
            4,
            "import tallymark\n"
            f"model = tallymark.load_model('{name}', labels=[0, 1, 2])\n"
            "table = {'width': w, 'height': h, 'label': t}\n"
            "print([tallymark.evaluate(tallymark.fit(model, table), table).balanced_accuracy])",
            "from sklearn import metrics, tree\n"
            "x = np.column_stack((w, h / w))\n"
            f"options = dict(max_leaf_nodes={leaves}, class_weight='balanced')\n"
            "model = tree.DecisionTreeClassifier(**options)\n"
            "print([float(metrics.balanced_accuracy_score(t, model.fit(x, t).predict(x)))])",
            0.05,
        )
        for name, leaves in (("ratio", 3), ("bumpy", 8))
    ),
    _job("`confusion`", 10**7, *_ACCURACY),
]


def _saved_columns(rows: int) -> list[str]:
    """Files of truth, predictions, scores, groups, widths and heights, so no script makes any."""
    paths = [Path(FOLDER.name) / f"{name}_{rows}.npy" for name in "tpsgwh"]
    if not paths[-1].exists():
        table, random = tallymark.sample_paintings(min(rows, 10**6)), np.random.default_rng(0)
        truth = np.resize(pd.Categorical(table["label"], samples.WORDS).codes.astype(int), rows)
        predicted = np.where(random.random(rows) < 0.8, truth, random.integers(3, size=rows))
        some = len(table["label"])
        scores = random.normal(size=some) + (truth[:some] == 1)
        columns = truth, predicted, scores, np.arange(some) % 20, table["width"], table["height"]
        for path, column in zip(paths, columns, strict=True):
            np.save(path, column)
    return list(map(str, paths))


def _timed(arguments: Sequence[str]) -> tuple[float, str]:
    """The best time of up to five runs, each with an empty cache, and what was printed."""
    found: list[float] = []
    while len(found) < 5 and sum(found) < 1.5:
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            output = run(*arguments, NUMBA_CACHE_DIR=cache)
            found.append(time.perf_counter() - start)
    return min(found), output


def _predictions() -> str:
    if (real := DATA / "hpc_cv.csv").exists():
        return str(real)
    truth, predicted = (np.array(samples.WORDS)[codes] for codes in samples.codes(3467))
    pd.DataFrame({"obs": truth, "pred": predicted}).to_csv(path := f"{FOLDER.name}/cv.csv")
    return path


def fresh_install(pattern: str) -> list[str]:
    """Print the table, and return the targets missed."""
    print_header("A fresh install", "whole process", "tallymark", "alternative", "ratio", "target")
    missed = []

    def show(name: str, ours: float, other: str, theirs: float, target: float) -> None:
        met = theirs / ours >= target
        goal = times(target) + ("" if met else " **missed**")
        print_row(
            [name, duration(ours), f"{other}, {duration(theirs)}", times(theirs / ours), goal]
        )
        missed.extend([] if met else [f"a fresh install, {name}: {times(theirs / ours)}"])

    for script in (script for script in SCRIPTS if re.search(pattern, script.name)):
        (ours, found), (theirs, expected) = (
            _timed(["-c", _LOAD + program, *_saved_columns(script.rows)])
            for program in (script.ours, script.theirs)
        )
        np.testing.assert_allclose(json.loads(found), json.loads(expected), script.tolerance)
        show(f"{script.name}, {script.rows:,} rows", ours, "scikit-learn", theirs, script.ratio)
    if re.search(pattern, name := "`tallymark score` on hpc_cv.csv, with a gate"):
        path, options = _predictions(), ["--truth=obs", "--predicted=pred"]
        ours, _ = _timed(["-m", "tallymark", "score", path, *options, "--require=macro_f1>=0.5"])
        show(name, ours, "pandas and scikit-learn", _timed(["-c", _GATE, path])[0], 3)
    if re.search(pattern, name := "`tallymark score`, 300,000 rows of three tags"):
        path = shaped_files.tags(300_000)
        ours, found = _timed(["-m", "tallymark", "score", path, "--multilabel=;"])
        theirs, expected = _timed(["-c", _TAGS, path])
        if not re.search(rf"micro_f1 +{expected.strip()}", found):
            raise RuntimeError(f"polars gives a micro F1 of {expected}, and we give:\n{found}")
        show(name, ours, "polars", theirs, 1)
    if re.search(pattern, name := "`tallymark score --clusters`, 10,000 classes, 2,000 clusters"):
        plain = ["-m", "tallymark", "score", shaped_files.labels(10**5, 10**4, 2000)]
        ours, _ = _timed([*plain, "--clusters=group"])
        show(name, ours, "the same without clusters", _timed(plain)[0], 1 / 2)
    if re.search(pattern, name := "`import tallymark`"):
        ours, theirs = (_timed(["-c", f"import {x}"])[0] for x in ("tallymark", "numpy"))
        show(name, ours, "`import numpy`", theirs, 1)
    return missed
