"""Races on predicted labels."""

import warnings
from collections.abc import Callable
from functools import partial

import dask.array as da
import fast_stats
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import rapidstats
import sklearn.metrics
import torch
import torchmetrics
from torchmetrics.functional import classification as tm

import tallymark
import tallymark.dask
import tallymark.sklearn
from benchmarks import samples
from benchmarks.timing import Contender, Race
from tallymark._engine import over_rows

warnings.simplefilter("ignore")
_SQUARE = 3000
"""The most classes for which peers that build the square take part."""


def checks(rows: int) -> dict[str, bool]:
    """torchmetrics runs at its defaults on small jobs, and from 1e5 rows with its checks off."""
    return {"validate_args": rows < 10**5}


def filled(counts: object) -> np.ndarray:
    """A matrix's non-zero counts in order of size, which every contender can give."""
    flat = np.asarray(counts).ravel()
    return np.sort(flat[flat > 0])


def ours(call: Callable[[], tallymark.ConfusionMatrix]) -> Contender:
    return Contender("tallymark", call, lambda matrix: filled(matrix.cells.counts))


def read(*arrays: np.ndarray) -> None:
    """The physical limit: one vectorised pass over the arrays, on all threads."""
    over_rows(lambda rows: [array[rows].max() for array in arrays], len(arrays[0]), 1 << 19)


def by_polars(columns: dict[str, object], weights: np.ndarray | None = None) -> Contender:
    frame = pl.DataFrame(columns | ({} if weights is None else {"w": weights}))
    total = (pl.len() if weights is None else pl.col("w").sum()).alias("n")
    return Contender(
        "polars", lambda: frame.group_by(list(columns)).agg(total), lambda x: filled(x["n"]), False
    )


def confusion(
    rows: int,
    classes: int = 3,
    shape: str = "",
    dtype: str = "i8",
    accuracy: float = 0.8,
    weighted: bool = False,
    slow_peers: bool = False,
) -> Race:
    """On the largest inputs, peers that are ten times behind only run with `slow_peers`."""
    t, p = (x.astype(dtype, copy=False) for x in samples.codes(rows, classes, shape, accuracy))
    w, size = (
        samples.weights(rows) if weighted else None,
        0 if shape == "ids" else int(max(t.max(), p.max())) + 1,
    )
    others = [by_polars({"t": t, "p": p}, w)]
    if classes <= _SQUARE and (slow_peers or rows <= 10**6 or weighted):
        others.append(
            Contender(
                "scikit-learn",
                lambda: sklearn.metrics.confusion_matrix(t, p, sample_weight=w),
                filled,
            )
        )
    if 0 < size <= _SQUARE:
        others.append(
            Contender(
                "np.bincount",
                lambda: np.bincount(t.astype(int, copy=False) * size + p, w),
                filled,
                False,
            )
        )
    if 0 < size <= _SQUARE and not weighted:
        tensors = torch.from_numpy(p), torch.from_numpy(t)
        others.append(
            Contender(
                "torchmetrics",
                lambda: tm.multiclass_confusion_matrix(*tensors, size, **checks(rows)),
                filled,
            )
        )
    if (
        classes <= _SQUARE
        and not weighted
        and shape != "strided"
        and dtype != "?"
        and (slow_peers or rows <= 10**6 or shape == "ids")
    ):
        others.append(Contender("fast-stats", lambda: fast_stats.confusion_matrix(t, p), filled))
    if dtype == "?":

        def completed(tp: int, fp: int, fn: int) -> np.ndarray:
            return filled([tp, fp, fn, rows - tp - fp - fn])

        others += [
            Contender(
                "fast-stats", lambda: fast_stats.binary_tp_fp_fn(t, p), lambda x: completed(*x)
            ),
            Contender(
                "np.count_nonzero",
                lambda: (np.count_nonzero(t & p), np.count_nonzero(p), np.count_nonzero(t)),
                lambda x: completed(x[0], x[1] - x[0], x[2] - x[0]),
                False,
            ),
        ]
    arrays = [t.view("u1"), p.view("u1")] if dtype == "?" else [t, p, *[w] * weighted]
    return Race(
        ours(lambda: tallymark.confusion(t, p, weights=w)), others, read=partial(read, *arrays)
    )


def core(rows: int, classes: int = 10) -> Race:
    t, p = samples.codes(rows, classes)
    race = confusion(rows, classes)
    race.ours = Contender(
        "tallymark", lambda: tallymark.metrics.confusion_matrix(t, p, classes), filled
    )
    return race


NUMBERS = {
    "list": np.ndarray.tolist,
    "NumPy numbers": list,
    "tensors": lambda x: list(torch.from_numpy(x)),
    "pandas": pd.Series,
    "floats": lambda x: x.astype("f4"),
}


def numbers(rows: int, container: str) -> Race:
    """Here the peers too start from the user's container."""
    t, p = map(NUMBERS[container], samples.codes(rows, 10))
    others = [
        Contender("scikit-learn", lambda: sklearn.metrics.confusion_matrix(t, p), filled),
        Contender(
            "np.bincount",
            lambda: np.bincount(np.asarray(t, int) * 10 + np.asarray(p, int)),
            filled,
            False,
        ),
    ]
    return Race(ours(lambda: tallymark.confusion(t, p)), others)


def masks(rows: int, classes: int = 21, void: int = 255) -> Race:
    """Segmentation masks as tensors, with void pixels."""
    t, p = (x.astype("u1").reshape(-1, 10, 10) for x in samples.codes(rows, classes, "runs"))
    t[:, 0] = void
    truth, predicted = torch.from_numpy(t), torch.from_numpy(p)

    def by_hand() -> np.ndarray:
        counted = t != void
        return np.bincount(t[counted].astype(int) * classes + p[counted])

    def with_torchmetrics() -> torch.Tensor:
        return tm.multiclass_confusion_matrix(
            predicted, truth, classes, ignore_index=void, **checks(rows)
        )

    return Race(
        ours(lambda: tallymark.confusion(truth, predicted, ignore=void)),
        [
            Contender("torchmetrics", with_torchmetrics, filled),
            Contender("np.bincount", by_hand, filled, False),
        ],
        read=partial(read, t.ravel(), p.ravel()),
    )


CONTAINERS = {
    "NumPy": lambda x: x,
    "list": np.ndarray.tolist,
    "pandas": pd.Series,
    "pandas object": lambda x: pd.Series(x.tolist(), dtype=object),
    "pandas categorical": lambda x: pd.Series(x, dtype="category"),
    "polars": pl.Series,
    "Arrow": lambda x: pa.array(x.tolist()),
}


def strings(rows: int, container: str, long: bool = False) -> Race:
    words = np.array(
        [f"絵画の分類/peinture à l'huile/numéro {i}" for i in range(30)] if long else samples.WORDS
    )
    texts = [words[codes] for codes in samples.codes(rows, len(words))]
    t, p = map(CONTAINERS[container], texts)
    if container in ("polars", "Arrow"):
        others = [by_polars({"t": t, "p": p})]
    else:
        frame = pd.DataFrame({"t": t, "p": p})  # built outside the timing, in pandas' favour
        others = [Contender("pandas", lambda: frame.groupby(["t", "p"]).size(), filled, False)]
    if rows <= (10**4 if long else 10**6):
        others.append(
            Contender("scikit-learn", lambda: sklearn.metrics.confusion_matrix(t, p), filled)
        )
    return Race(ours(lambda: tallymark.confusion(t, p)), others)


def drop_in(rows: int, name: str, classes: int = 3, **options: object) -> Race:
    t, p = samples.codes(rows, classes)
    tensors, unchecked = (torch.from_numpy(p), torch.from_numpy(t)), checks(rows)
    peers = {}
    if name == "f1_score" and classes == 2:
        peers = {
            "fast-stats": lambda: fast_stats.binary_f1_score(t, p),
            "rapidstats": lambda: rapidstats.metrics.confusion_matrix(t, p).fbeta,
            "torchmetrics": lambda: tm.binary_f1_score(*tensors, **unchecked),
        }
    elif name == "f1_score" and classes <= _SQUARE:
        peers = {
            "fast-stats": lambda: fast_stats.f1_score(t, p, zero_division="zero", average="macro"),
            "torchmetrics": lambda: tm.multiclass_f1_score(*tensors, classes, **unchecked),
        }
    elif name == "accuracy_score":
        peers = {
            "torchmetrics": lambda: tm.multiclass_accuracy(*tensors, classes, "micro", **unchecked)
        }
    elif name in ("matthews_corrcoef", "cohen_kappa_score"):
        function = getattr(tm, f"multiclass_{name.removesuffix('_score')}")
        peers = {"torchmetrics": lambda: function(*tensors, classes, **unchecked)}
    return against_scikit_learn(name, (t, p), options, peers)


def against_scikit_learn(
    name: str, arguments: tuple, options: dict, peers: dict[str, Callable]
) -> Race:
    def answer(result: object) -> object:
        if isinstance(result, str):
            return list(result.encode())
        return [len(result[0]), np.mean(result[0])] if isinstance(result, tuple) else result

    mine, theirs = (
        partial(getattr(module, name), *arguments, **options)
        for module in (tallymark.sklearn, sklearn.metrics)
    )
    others = [
        Contender(peer, call, answer) for peer, call in {"scikit-learn": theirs, **peers}.items()
    ]
    return Race(Contender("tallymark", mine, answer), others, 1e-4)


def multilabel(rows: int) -> Race:
    t, p = (x.reshape(rows, 10) for x in samples.codes(rows * 10, 2))
    tensors = torch.from_numpy(p), torch.from_numpy(t)
    peers = {"torchmetrics": lambda: tm.multilabel_f1_score(*tensors, 10, **checks(rows))}
    return against_scikit_learn("f1_score", (t, p), {"average": "macro"}, peers)


def many_labels(rows: int, labels: int = 100) -> Race:
    random = np.random.default_rng(0)
    t = random.random((rows, labels), np.float32) < 0.1
    p = t ^ (random.random((rows, labels), np.float32) < 0.05)
    tensors = torch.from_numpy(p), torch.from_numpy(t)
    theirs = Contender(
        "torchmetrics", lambda: tm.multilabel_f1_score(*tensors, labels, **checks(rows))
    )
    return Race(Contender("tallymark", lambda: tallymark.multilabel(t, p).f1.macro), [theirs], 1e-5)


def tally(rows: int, classes: int = 1000, dtype: str = "i8") -> Race:
    columns = (torch.from_numpy(x.astype(dtype)) for x in samples.codes(rows, classes))
    batches = list(zip(*(x.split(256) for x in columns), strict=True))

    def with_tally() -> tallymark.ConfusionMatrix:
        counts = tallymark.Tally()
        for t, p in batches:
            counts.update(t, p)
        return counts.matrix

    def with_torchmetrics() -> torch.Tensor:
        counts = torchmetrics.classification.MulticlassConfusionMatrix(classes, validate_args=False)
        for t, p in batches:
            counts.update(p, t)
        return counts.compute()

    return Race(ours(with_tally), [Contender("torchmetrics", with_torchmetrics, filled)])


def groups(rows: int, count: int = 20) -> Race:
    (t, p), g = samples.codes(rows), np.random.default_rng(2).integers(count, size=rows)
    frame = pd.DataFrame({"g": g, "t": t, "p": p})

    def in_a_loop() -> list[np.ndarray]:
        return [
            sklearn.metrics.confusion_matrix(x.t, x.p, labels=range(3))
            for _, x in frame.groupby("g")
        ]

    mine = Contender(
        "tallymark",
        lambda: tallymark.confusion_by(g, t, p),
        lambda x: filled([m.counts for m in x.values()]),
    )
    return Race(
        mine, [by_polars({"g": g, "t": t, "p": p}), Contender("scikit-learn", in_a_loop, filled)]
    )


def f1_interval(rows: int, name: str = "f1[True]") -> Race:
    t, p = (x.astype(bool) for x in samples.codes(rows, 2))
    mine = Contender(
        "tallymark",
        lambda: tallymark.interval(tallymark.confusion(t, p), name),
        lambda x: (x.low, x.high),
    )
    bootstrap = rapidstats.Bootstrap(1000, seed=0)
    field = "mcc" if name == "mcc" else "fbeta"
    theirs = Contender(
        "rapidstats", lambda: bootstrap.confusion_matrix(t, p), lambda x: getattr(x, field)[::2]
    )
    # On few rows ours is wider than a percentile bootstrap, since it allows for an unseen row.
    return Race(mine, [theirs], 0.5 / rows**0.5 + 5 / rows)


def masks_interval(rows: int, classes: int = 21, side: int = 256) -> Race:
    """Count masks, then give the mean IoU an interval that takes each image as a cluster."""
    t, p = (x.astype("u1").reshape(-1, side, side) for x in samples.codes(rows, classes, "runs"))
    images = np.arange(len(t))

    def by_hand() -> np.ndarray:
        cells = [
            np.bincount((a.astype("u2") * classes + b).ravel(), minlength=classes**2)
            for a, b in zip(t, p, strict=True)
        ]
        counts = np.array(cells, float).reshape(-1, classes, classes)
        hits = counts.diagonal(axis1=1, axis2=2)
        unions = counts.sum(1) + counts.sum(2) - hits
        draws = np.random.default_rng(0).multinomial(len(t), np.ones(len(t)) / len(t), 1000) * 1.0
        return np.quantile((draws @ hits / (draws @ unions)).mean(1), [0.025, 0.975])

    mine = Contender(
        "tallymark",
        lambda: tallymark.interval(tallymark.confusion(t, p, clusters=images), "macro_jaccard"),
        lambda x: (x.low, x.high),
    )
    return Race(mine, [Contender("np.bincount and a bootstrap", by_hand, library=False)], 0.01)


def many_class_interval(rows: int, t: np.ndarray, p: np.ndarray) -> Race:
    matrix = tallymark.confusion(t, p)

    def twenty_calls() -> float:
        return [sklearn.metrics.f1_score(t, p, average="macro") for _ in range(20)][-1]

    mine = Contender("tallymark", lambda: tallymark.interval(matrix, "macro_f1").estimate)
    return Race(mine, [Contender("20 scikit-learn calls", twenty_calls)])


def compare(rows: int) -> Race:
    (t, old), new = samples.codes(rows), samples.codes(rows, accuracy=0.81)[1]

    def by_hand() -> float:
        from scipy.stats import binomtest

        before, after = old == t, new == t
        won, lost = np.count_nonzero(after & ~before), np.count_nonzero(before & ~after)
        return binomtest(won, won + lost).pvalue + 1 if won + lost else 2

    mine = Contender("tallymark", lambda: tallymark.compare(t, old, new).p_value + 1)
    return Race(mine, [Contender("NumPy and SciPy, p-value only", by_hand, library=False)])


def dask(rows: int) -> Race:
    t, p = (da.from_array(x, max(100, rows // 8)).persist() for x in samples.codes(rows))
    by_hand = Contender(
        "dask.array.bincount", lambda: da.bincount(t * 3 + p, minlength=9).compute(), filled, False
    )
    return Race(ours(lambda: tallymark.dask.confusion(t, p)), [by_hand])
