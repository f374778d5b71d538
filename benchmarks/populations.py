"""Pools of rows to draw test sets from. A metric's true value is its value on the whole pool.

All are synthetic but the last few, which are real predictions and are read from `../shared/data`.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, softmax

import tallymark
from benchmarks.tables import ROOT

DATA = ROOT.parent / "shared" / "data"
ROWS = 200_000


class Population(NamedTuple):
    """Rows, in the order of their clusters if they have any.

    Attributes:
        models: Labels or probabilities, by name: the `first`, any `equal` one and any `better` one.
        sizes: The rows of each cluster.
    """

    truth: np.ndarray
    models: dict[str, np.ndarray]
    weights: np.ndarray | None = None
    sizes: np.ndarray | None = None

    def draw(self, units: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """The rows of so many units, and their clusters."""
        if self.sizes is None:
            return random.integers(len(self.truth), size=units), None
        chosen = random.integers(len(self.sizes), size=units)
        sizes, ends = self.sizes[chosen], self.sizes.cumsum()[chosen]
        ids = np.arange(units).repeat(sizes)
        return np.arange(len(ids)) + (ends - sizes.cumsum())[ids], ids


def with_twins(truth, first, second, better, weights=None, sizes=None) -> Population:
    """Every row also comes with two models swapped, so that those are exactly as good."""

    def twice(values):
        return None if values is None else np.concatenate((values, values))

    models = {"first": np.concatenate((first, second)), "equal": np.concatenate((second, first))}
    if better is not None:
        models["better"] = twice(better)
    return Population(twice(truth), models, twice(weights), twice(sizes))


def classes(count: int, skew: float, recall: float) -> Population:
    """Classes whose recall varies. The largest has `skew` times the rows of the smallest."""
    return _labels(np.geomspace(1, skew, count), recall)


def long_tail(count: int) -> Population:
    """Classes whose sizes follow Zipf's law."""
    return _labels(1 / np.arange(1, count + 1), 0.7)


def _labels(sizes: np.ndarray, recall: float) -> Population:
    count, random = len(sizes), np.random.default_rng(len(sizes))
    truth = random.choice(count, ROWS, p=random.permutation(sizes) / sizes.sum())
    found = random.beta(12 * recall, 12 * (1 - recall), count).clip(0.05, (1 + recall) / 2)

    def model() -> np.ndarray:
        wrong = (truth + random.integers(1, min(count, 6), ROWS)) % count
        return np.where(random.random(ROWS) < found[truth], truth, wrong)

    first = model()
    second, other = (np.where(random.random(ROWS) < 0.5, first, model()) for _ in range(2))
    return with_twins(truth, first, second, np.where(random.random(ROWS) < 0.2, truth, other))


def calibrated(count: int, rarest: float, apart: float) -> Population:
    """Probabilities of classes that lie `apart` by so many deviations of the noise."""
    random = np.random.default_rng(0)
    shares = np.append(np.full(count - 1, (1 - rarest) / (count - 1)), rarest)
    truth = random.choice(count, ROWS // (1 + count // 10), p=shares)
    own, shared = np.eye(count)[truth], random.normal(size=(len(truth), count))

    def model(signal: float) -> np.ndarray:
        noise = 0.8 * shared + 0.6 * random.normal(size=shared.shape)
        return softmax((own * signal + noise) * signal + np.log(shares), axis=1)

    return with_twins(truth, model(apart), model(apart), model(apart * 1.2))


def clustered(sizes: str, skill: float = 1.9, weights: str = "") -> Population:
    """Clusters that differ in their mix of three classes, and in how well each model does."""
    random, count = np.random.default_rng(2), 100_000 if sizes in ("rows", "tiny") else 8000
    rows = np.full(count, 1 if sizes == "rows" else 20)
    if sizes in ("unequal", "tiny"):
        typical = 1 if sizes == "tiny" else 20
        rows = np.ceil(typical * random.lognormal(-0.72, 1.2, count)).astype(int)
    owner = np.arange(count).repeat(rows)
    mix = random.dirichlet([5, 3, 2], count).cumsum(axis=1)[owner]
    truth = (random.random((len(owner), 1)) > mix[:, :2]).sum(axis=1)
    skills, shared = random.normal(skill, 0.8, count), random.normal(0, 0.8, (len(owner), 3))

    def model(gain: float) -> np.ndarray:
        own = (gain + skills + random.normal(0, 0.5, count))[owner, None] * np.eye(3)[truth]
        return softmax(1.5 * (own + shared + random.normal(0, 0.6, shared.shape)), axis=1)

    first, second = model(0), model(0)
    each = {
        "": None,
        "skewed": random.lognormal(0, 1, len(owner)),
        "by class": np.array([20.0, 1, 1])[truth],
        "by prediction": np.array([20.0, 1, 1])[first.argmax(axis=1)],
    }[weights]
    return with_twins(truth, first, second, model(0.4), each, None if sizes == "rows" else rows)


def _of_chances(own: np.ndarray, rows_each: int, truth: np.ndarray | None = None) -> Population:
    """From the probability that each of two models gives to each row's own class, of two."""
    truth = np.arange(own.shape[1]) % 2 if truth is None else truth
    models = (np.column_stack((1 - x, x)) for x in np.where(truth, own, 1 - own))
    sizes = np.full(len(truth) // rows_each, rows_each) if rows_each > 1 else None
    return with_twins(truth, *models, None, None, sizes)


def failing_clusters(failing: float) -> Population:
    """Of clusters of 100 rows, a few are wholly wrong, and the rest have 1% errors."""
    random = np.random.default_rng(8)
    fails = np.array([random.permutation(4000) < 4000 * failing for _ in range(2)]).repeat(100, 1)
    wrong = fails | (random.random(fails.shape) < 0.01)
    return _of_chances(expit(random.normal(np.where(wrong, -3, 3), 0.5)), 100)


def overconfident(rows_each: int, wrong: float, sure: float) -> Population:
    """A model that is always about as sure, and wrong on a share of its rows or whole clusters."""
    random, units = np.random.default_rng(7), (2, ROWS // rows_each)
    logits = random.normal(logit(sure), 0.01, units) * np.where(random.random(units) < wrong, -1, 1)
    return _of_chances(expit(logits).repeat(rows_each, 1), rows_each)


def hard_positives(mean: float) -> Population:
    """5% of rows are positive. Those score around 2.5, but 6% of them around this `mean`."""
    random = np.random.default_rng(9)
    truth = (random.random(ROWS) < 0.05).astype(int)
    scores = expit(random.normal(truth * np.where(random.random((2, ROWS)) < 0.06, mean, 2.5)))
    return _of_chances(np.where(truth, scores, 1 - scores), 1, truth)


def thin_negatives(weight: float) -> Population:
    """Half the rows are negative, and each of those stands for many."""
    random, truth = np.random.default_rng(9), np.arange(5 * ROWS) % 2
    scores = expit(random.normal(2 * truth, size=(2, len(truth))))
    pool = _of_chances(np.where(truth, scores, 1 - scores), 1)
    return pool._replace(weights=np.where(pool.truth, 1.0, weight))


def tags(count: int, rows_each: int) -> Population:
    """Several labels a row, which go wrong together in hard rows and in hard clusters."""
    random, rows = np.random.default_rng(5), ROWS // 4
    truth = random.random((rows, count)) < np.geomspace(0.4, 0.04, count)
    hard = random.normal(-2.5, 1, (rows, 1)) + random.normal(0, 0.7, (rows // rows_each, 1)).repeat(
        rows_each, 0
    )

    def model(gain: float) -> np.ndarray:
        return truth ^ (random.random(truth.shape) < expit(hard - gain + 1.5 * truth - 1))

    sizes = np.full(rows // rows_each, rows_each) if rows_each > 1 else None
    return with_twins(truth, model(0), model(0), model(0.3), None, sizes)


def _read(name: str):
    import pandas as pd

    return pd.read_csv(DATA / f"{name}.csv")


def tate(by_artist: bool) -> Population:
    """The ratio model at its default thresholds, and with the best ones for balanced accuracy."""
    table, model = _read("tate_paintings").sort_values("artist"), tallymark.load_model("ratio")
    found = (
        table.label,
        *(tallymark.predict(x, table) for x in (model, tallymark.fit(model, table))),
    )
    truth, first, better = (
        np.searchsorted(sorted(model.labels), np.asarray(x, str)) for x in found
    )
    sizes = table.groupby("artist").size().to_numpy() if by_artist else None
    return Population(truth, {"first": first, "better": better}, None, sizes)


def imagenet() -> Population:
    table = _read("imagenet")
    return Population(table.truth.to_numpy(), {"first": table.predicted.to_numpy()})


def imdb() -> Population:
    table = _read("imdb")
    score = table.score.to_numpy().clip(0, 1)
    return Population(table.truth.to_numpy(), {"first": np.column_stack((1 - score, score))})


def hpc() -> Population:
    table, order = _read("hpc_cv"), ["VF", "F", "M", "L"]
    return Population(table.obs.map(order.index).to_numpy(), {"first": table[order].to_numpy()})
