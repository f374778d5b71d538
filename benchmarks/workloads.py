"""The one table of workloads."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import pandas as pd

from benchmarks import file_races as files
from benchmarks import label_races as labels
from benchmarks import model_races as models
from benchmarks import samples, slices
from benchmarks import score_races as scores
from benchmarks import tally_races as tallies
from benchmarks.timing import Race

SIZES = (100, 10**4, 10**6, 10**7)
LIBRARY_TARGET = 2
"""Every workload must be this many times as fast as the fastest metrics library."""


class Target(NamedTuple):
    """A workload at one size, and how many times as fast as the fastest alternative it must be."""

    name: str
    race: Callable[[int], Race]
    rows: int
    ratio: float
    libraries_only: bool = False
    most_reads: float | None = None


class Sweep(NamedTuple):
    """A workload at each of some sizes."""

    name: str
    race: Callable[[int], Race]
    sizes: tuple[int, ...] = SIZES


def imagenet_interval(rows: int) -> Race:
    real = files.DATA / "imagenet.csv"
    columns = pd.read_csv(real).to_numpy().T.copy() if real.exists() else samples.codes(rows, 1000)
    return labels.many_class_interval(rows, *columns)


confusion, drop_in = labels.confusion, labels.drop_in
TARGETS = [
    Target(
        "`confusion`, int64, 3 classes",
        partial(confusion, slow_peers=True),
        2 * 10**7,
        5,
        most_reads=1.5,
    ),
    Target(
        "`confusion`, uint8, 10 classes",
        partial(confusion, classes=10, dtype="u1"),
        2 * 10**7,
        10,
        most_reads=4,
    ),
    Target("`confusion`, weights", partial(confusion, weighted=True), 2 * 10**7, 12),
    Target("`confusion`, int64, 7,000 classes", partial(confusion, classes=7000), 10**7, 2.5),
    Target("`confusion`, bool", partial(confusion, classes=2, dtype="?"), 2 * 10**7, 2),
    Target("`confusion`, int64, 1,000 classes", partial(confusion, classes=1000), 2 * 10**7, 3),
    *(
        Target(
            f"`confusion`, strings, {kind}",
            partial(labels.strings, container=kind),
            2 * 10**6,
            ratio,
        )
        for kind, ratio in {
            "NumPy": 2,
            "list": 2,
            "pandas": 2,
            "pandas object": 2,
            "polars": 1.5,
            "Arrow": 1.5,
        }.items()
    ),
    *(
        Target(
            f"`confusion`, long non-ASCII strings, {kind}",
            partial(labels.strings, container=kind, long=True),
            2 * 10**6,
            ratio,
        )
        for kind, ratio in {"pandas": 2, "polars": 1.5}.items()
    ),
    Target("`confusion`, int64, 3 classes", confusion, 100, 2, libraries_only=True),
    Target("`sklearn.f1_score`", partial(drop_in, name="f1_score", classes=2), 100, 2),
    Target(
        "`sklearn.classification_report`",
        partial(drop_in, name="classification_report"),
        2 * 10**6,
        200,
    ),
    Target("`Tally`, batches of 256, 1,000 classes", labels.tally, 256_000, 20),
    Target("`ScoreTally`, batches of 4,096", tallies.roc_auc, 10**7, 5),
    Target("`multilabel`, 100 labels", labels.many_labels, 10**6, 10),
    Target("`evaluate`, ratio", partial(models.evaluate, name="ratio"), 2 * 10**7, 4),
    Target("`evaluate`, bumpy", partial(models.evaluate, name="bumpy"), 2 * 10**7, 10),
    Target("`fit`, ratio", models.fit_ratio, 10**7, 3),
    Target("`fit`, bumpy", models.fit_bumpy, 10**6, 10),
    Target("ROC AUC", scores.roc_auc, 10**7, 5),
    *(
        Target(f"ROC AUC, {kind}", partial(scores.roc_auc, kind=kind), 10**7, 2)
        for kind in ("weights", "float32", "ties")
    ),
    Target("ROC AUC", scores.roc_auc, 100, 2),
    Target("count, then an F1 interval", labels.f1_interval, 10**5, 100),
    Target("count 500 masks, then a clustered interval", labels.masks_interval, 500 * 256**2, 4),
    Target("an interval for average precision", scores.average_precision_interval, 10**6, 2),
    Target("macro F1 interval, ImageNet", imagenet_interval, 50_000, 1),
    Target("`score` with slices, 20 columns", slices.search, 10**5, 50),
    Target("`score` with slices, 20 columns", slices.search, 10**6, 3),
    Target(
        "`score`, Parquet, after start-up", partial(files.score, ending="parquet"), 2 * 10**7, 2
    ),
    Target("`score`, CSV, after start-up", partial(files.score, ending="csv"), 2 * 10**7, 1.5),
    *(
        Target(f"`score`, {name}, after start-up", partial(files.score, ending=ending), 10**6, 1)
        for name, ending in {"Parquet": "parquet", "JSON Lines": "jsonl"}.items()
    ),
    Target("`benchmark`, ratio, Parquet, after start-up", files.benchmark, 2 * 10**7, 1),
    Target(
        "`predict`, ratio, CSV, after start-up",
        partial(files.with_a_model, command="predict"),
        10**6,
        1,
    ),
]

_SHAPES = {
    "one dominant class": "dominant",
    "sorted rows": "sorted",
    "runs of 50": "runs",
    "a rare label last": "rare last",
    "sparse 64-bit ids": "ids",
    "strided views": "strided",
}
SWEEPS = [
    Sweep("`confusion`, 3 classes", confusion, SIZES[:3]),
    *(
        Sweep(f"`confusion`, {name}", partial(confusion, classes=5, shape=shape))
        for name, shape in _SHAPES.items()
    ),
    *(
        Sweep(f"`confusion`, {classes:,} classes", partial(confusion, classes=classes))
        for classes in (30, 300, 30_000)
    ),
    Sweep("`confusion`, 300 classes, all guessed", partial(confusion, classes=300, accuracy=0)),
    Sweep("`confusion`, weights", partial(confusion, weighted=True)),
    Sweep(
        "`confusion`, categoricals",
        partial(labels.strings, container="pandas categorical"),
        SIZES[:3],
    ),
    *(
        Sweep(
            f"`confusion`, long non-ASCII strings, {kind}",
            partial(labels.strings, container=kind, long=True),
            SIZES[:3],
        )
        for kind in ("NumPy", "list", "polars")
    ),
    *(
        Sweep(f"`confusion`, {name}", partial(labels.numbers, container=kind), SIZES[:3])
        for name, kind in {
            "integers, list": "list",
            "a list of NumPy integers": "NumPy numbers",
            "integers, pandas": "pandas",
            "whole floats": "floats",
        }.items()
    ),
    Sweep(
        "`confusion`, a list of tensors", partial(labels.numbers, container="tensors"), (100, 10**5)
    ),
    Sweep("`confusion`, masks with a void label", labels.masks),
    Sweep("`metrics.confusion_matrix`", labels.core),
    Sweep("`confusion_by`, 20 groups", labels.groups),
    Sweep("`Tally`, 10 classes", partial(labels.tally, classes=10), SIZES[:3]),
    Sweep("`Tally`, whole floats", partial(labels.tally, classes=2, dtype="f4"), SIZES[1:3]),
    Sweep("`ScoreTally`, 10 classes", partial(tallies.roc_auc, classes=10), SIZES[:3]),
    Sweep("`compare`", labels.compare),
    Sweep(
        "count, then a resampled MCC interval",
        partial(labels.f1_interval, name="mcc"),
        (100, 10**5),
    ),
    Sweep("`sklearn.accuracy_score`", partial(drop_in, name="accuracy_score")),
    Sweep("`sklearn.f1_score`, macro", partial(drop_in, name="f1_score", average="macro")),
    Sweep(
        "`sklearn.f1_score`, 30,000 classes",
        partial(drop_in, name="f1_score", classes=30_000, average="macro"),
    ),
    Sweep("`sklearn.f1_score`, 10 labels a row", labels.multilabel, SIZES[:3]),
    *(
        Sweep(f"`sklearn.{name}`", partial(drop_in, name=name))
        for name in ("matthews_corrcoef", "cohen_kappa_score")
    ),
    Sweep(
        "`sklearn.classification_report`", partial(drop_in, name="classification_report"), SIZES[:3]
    ),
    Sweep("`curves`, ROC AUC", scores.roc_auc, SIZES[1:]),
    Sweep("`curves_by_class`, 10 classes", scores.by_class, SIZES[:3]),
    Sweep("`curves`, best F1 threshold", scores.best_threshold),
    *(
        Sweep(f"`sklearn.{name}`", partial(scores.drop_in, name=name))
        for name in ("average_precision_score", "roc_curve", "log_loss", "brier_score_loss")
    ),
    *(
        Sweep(
            f"`sklearn.roc_auc_score`, 10 classes, {way}",
            partial(scores.several_classes, name="roc_auc_score", multi_class=way),
            SIZES[:3],
        )
        for way in ("ovr", "ovo")
    ),
    Sweep(
        "`sklearn.top_k_accuracy_score`",
        partial(scores.several_classes, name="top_k_accuracy_score"),
        SIZES[:3],
    ),
    Sweep("`split`", models.split),
    Sweep("`evaluate`, ratio", partial(models.evaluate, name="ratio"), SIZES[:3]),
    Sweep("`predict`, ratio", models.predict),
    Sweep("`fit`, ratio", models.fit_ratio, SIZES[:3]),
    Sweep("`fit`, bumpy", models.fit_bumpy, SIZES[:2]),
    *(
        Sweep(f"`score`, {ending}", partial(files.score, ending=ending), SIZES[:3])
        for ending in ("parquet", "csv", "csv.gz")
    ),
    Sweep("`score`, jsonl", partial(files.score, ending="jsonl")),
    Sweep("`score --score`, csv", files.score_auc, SIZES[:3]),
    *(
        Sweep(f"`tallymark {name}`, csv", partial(files.with_a_model, command=name), SIZES[:3])
        for name in ("evaluate", "predict")
    ),
    Sweep(
        "`tallymark predict`, jsonl",
        partial(files.with_a_model, command="predict", ending="jsonl"),
        SIZES[:3],
    ),
    Sweep("`dask.confusion`, threads", labels.dask),
]
