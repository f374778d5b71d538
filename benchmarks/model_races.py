"""Races on models."""

import numpy as np
import pandas as pd
import polars as pl
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import train_test_split

import tallymark
from benchmarks import samples
from benchmarks.label_races import filled, ours, read
from benchmarks.timing import Contender, Race


def paintings(rows: int) -> tuple[dict, np.ndarray, np.ndarray, np.ndarray]:
    table = dict(tallymark.sample_paintings(rows))
    table["label"] = pd.Categorical(table["label"], samples.WORDS)
    return table, table["width"], table["height"], table["label"].codes


def evaluate(rows: int, name: str) -> Race:
    table, width, height, truth = paintings(rows)
    model = tallymark.load_model(name)
    if name == "bumpy":
        model = tallymark.fit(model, tallymark.sample_paintings(5000))

    def with_numpy() -> np.ndarray:
        low, high, ratio = model.t_land, model.t_port, height / width
        if name == "bumpy":
            logs = np.log(width)
            low, high = (np.interp(logs, np.log(model.widths), levels) for levels in (low, high))
        return np.bincount(
            truth * 3 + (ratio > low).view(np.int8) * (2 - (ratio >= high).view(np.int8))
        )

    others = [Contender("NumPy", with_numpy, filled, False)]
    if name == "ratio":
        frame, ratio = (
            pl.LazyFrame({"w": width, "h": height, "t": truth}),
            pl.col("h") / pl.col("w"),
        )
        code = (
            pl.when(ratio <= 0.8)
            .then(0)
            .when(ratio >= 1.2)
            .then(1)
            .otherwise(2)
            .cast(pl.Int8)
            .alias("p")
        )
        query = frame.group_by("t", code).len()
        others.append(Contender("polars", query.collect, lambda x: filled(x["len"]), False))
    return Race(
        ours(lambda: tallymark.evaluate(model, table)),
        others,
        read=lambda: read(width, height, truth),
    )


def predict(rows: int) -> Race:
    table, width, height, _ = paintings(rows)
    model, words = tallymark.load_model("ratio"), np.array(samples.WORDS, object)

    def with_numpy() -> np.ndarray:
        ratio = height / width
        return words[np.where(ratio <= 0.8, 0, np.where(ratio >= 1.2, 1, 2))]

    def answer(labels: np.ndarray) -> np.ndarray:
        return pd.Categorical(labels, samples.WORDS).codes

    mine = Contender("tallymark", lambda: tallymark.predict(model, table), answer)
    return Race(mine, [Contender("NumPy", with_numpy, answer, False)])


def fit_ratio(rows: int) -> Race:
    table, width, height, truth = paintings(rows)
    model = tallymark.load_model("ratio")

    def with_numpy() -> float:
        order = np.argsort(ratio := height / width)
        ratio, codes, weights = ratio[order], truth[order], 1 / np.bincount(truth) / 3
        last = np.append(ratio[1:] != ratio[:-1], True)
        wide = (weights * [1, 0, -1])[codes].cumsum()[last & (ratio <= 1)]
        tall = (weights * [0, 1, -1])[codes[::-1]].cumsum()[::-1][np.roll(last, 1) & (ratio >= 1)]
        return 1 / 3 + wide.max(initial=0) + tall.max(initial=0)

    mine = Contender(
        "tallymark",
        lambda: tallymark.fit(model, table),
        lambda x: tallymark.evaluate(x, table).balanced_accuracy,
    )
    return Race(mine, [Contender("NumPy", with_numpy, library=False)], 1e-3)


def fit_bumpy(rows: int) -> Race:
    table, width, height, truth = paintings(rows)
    model, inputs = tallymark.load_model("bumpy"), np.log(np.column_stack((width, height / width)))
    mine = Contender(
        "tallymark",
        lambda: tallymark.fit(model, table),
        lambda x: tallymark.evaluate(x, table).balanced_accuracy,
    )
    boosting = Contender(
        "HistGradientBoostingClassifier",
        lambda: HistGradientBoostingClassifier(class_weight="balanced", random_state=0).fit(
            inputs, truth
        ),
        lambda x: tallymark.confusion(truth, x.predict(inputs)).balanced_accuracy,
    )
    return Race(mine, [boosting], 0.02 if rows >= 10**6 else 0.6)  # on few rows boosting overfits


def split(rows: int) -> Race:
    truth, numbers = samples.codes(rows)[0], np.arange(rows)
    theirs = Contender(
        "scikit-learn", lambda: len(train_test_split(numbers, test_size=0.2, stratify=truth)[1])
    )
    return Race(Contender("tallymark", lambda: len(tallymark.split(truth).test)), [theirs])
