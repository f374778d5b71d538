"""Measure by simulation whether intervals, comparisons and safe thresholds keep their promises.

All data is synthetic, drawn from populations whose true values are known. Each study replaces its
table in docs/simulations.md as it ends, and the short table and the chart follow. The exit status
is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import cache, partial
from itertools import pairwise, product, starmap
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy import special, stats

import tallymark
from benchmarks.summaries import LEAST_COVERAGE, MOST_WIDTH, summarise_coverage
from benchmarks.tables import SIMULATIONS, print_header, print_row, printed, write_block
from tallymark import (
    ConfusionMatrix,
    Metric,
    ScoreMetric,
    TooFewRowsError,
    cost_metric,
    find_metric,
)
from tallymark.metrics.cells import Cells
from tallymark.uncertainty.samples import difference_between

MOST_FALSE, LEAST_POWER, MOST_MISSES = 0.07, 0.75, 0.07
TRIALS, FEWEST_KEPT = 2000, 500
METRICS = [
    "balanced_accuracy", "macro_f1", "macro_precision", "macro_specificity", "weighted_f1", "mcc",
    "kappa", "quadratic_kappa", "f2[1]",
]  # fmt: skip
Row = tuple[list[str], list[str]]
"""The cells of a table row, and the targets that it misses."""


class Population:
    """Classes whose recall varies about `recall`, each mistaken for up to five others."""

    def __init__(self, classes: int, skewed: bool, recall: float) -> None:
        random = np.random.default_rng(classes)
        sizes = random.permutation(np.geomspace(1, 10 if skewed else 1, classes))
        self.classes, self.shares = classes, sizes / sizes.sum()
        found = random.beta(12 * recall, 12 * (1 - recall), classes).clip(0.05, (1 + recall) / 2)
        others = min(5, classes - 1)
        steps = [random.choice(classes - 1, others, replace=False) + 1 for _ in range(classes)]
        self.truth = np.arange(classes).repeat(others + 1)
        self.predicted = (self.truth + np.column_stack(([0] * classes, steps)).ravel()) % classes
        errors = random.dirichlet(np.ones(others), classes) * (1 - found[:, None])
        self.chances = (np.column_stack((found, errors)) * self.shares[:, None]).ravel()

    def matrix(self, counts: np.ndarray) -> ConfusionMatrix:
        cells = Cells.summed(self.classes, self.truth, self.predicted, counts)
        return ConfusionMatrix(tuple(range(self.classes)), cells)

    def rows_for(self, per_class: int) -> int:
        """The rows at which the smallest class expects so many."""
        return round(per_class / self.shares.min())


def judged(
    truth: float, estimates: list[float], given: list[tallymark.Interval]
) -> tuple[float, float, float]:
    """Coverage, mean width over the estimate's central 95% range, and the share refused."""
    refused = 1 - len(given) / len(estimates)
    if len(given) < 100:
        return np.nan, np.nan, refused
    covered = np.mean([i.low - 1e-12 <= truth <= i.high + 1e-12 for i in given])
    central = np.diff(np.nanquantile(estimates, [0.025, 0.975]))[0]
    return covered, np.mean([i.high - i.low for i in given]) / central, refused


def verdicts(
    name: str, per_class: int, covered: float, width: float, refused: float
) -> tuple[str, list[str]]:
    misses = [f"{name}: coverage {covered:.1%}"] * int(covered < LEAST_COVERAGE)
    if per_class >= 20:
        misses += [f"{name}: width {width:.2f}"] * int(width > MOST_WIDTH)
        misses += [f"{name}: {refused:.1%} refused"] * int(refused > 0)
    text = "refused" if np.isnan(covered) else f"{covered * 100:.1f}, {width:.2f}"
    return text + (
        f" ({refused:.0%} refused)" if refused >= 0.005 and text != "refused" else ""
    ), misses


def interval_row(setting: tuple[int, bool, float, int], trials: int) -> Row:
    classes, skewed, recall, per_class = setting
    population, random = Population(classes, skewed, recall), np.random.default_rng(1)
    draws = random.multinomial(population.rows_for(per_class), population.chances, trials)
    estimates, given = {name: [] for name in METRICS}, {name: [] for name in METRICS}
    for seed, counts in enumerate(draws):
        matrix = population.matrix(counts)
        for name in METRICS:
            estimates[name].append(matrix.metric(name))
            with suppress(TooFewRowsError):
                given[name].append(tallymark.interval(matrix, name, seed=seed))
    whole = population.matrix(population.chances)
    found = [
        verdicts(
            f"{setting} {name}",
            per_class,
            *judged(whole.metric(name), estimates[name], given[name]),
        )
        for name in METRICS
    ]
    start = [f"{classes:,}", "10:1" if skewed else "even", f"{recall:g}", str(per_class)]
    return start + [text for text, _ in found], [miss for _, misses in found for miss in misses]


def wilson_row(rows: int, trials: int) -> Row:
    """Exact, by summing binomial chances, and averaged over true rates."""
    matrices = (ConfusionMatrix.from_counts([[k, rows - k], [0, 0]]) for k in range(rows + 1))
    low, high = np.array([(i.low, i.high) for i in map(tallymark.interval, matrices)]).T
    rates = np.linspace(0.0005, 0.9995, 1000)[:, None]
    chances = stats.binom.pmf(np.arange(rows + 1), rows, rates)
    covered = (chances * ((low <= rates) & (rates <= high))).sum(axis=1).mean()
    central = np.diff(stats.binom.ppf([0.025, 0.975], rows, rates)).mean() / rows
    text, misses = verdicts(
        f"Wilson {rows}", rows, covered, (chances @ (high - low)).mean() / central, 0
    )
    return [f"{rows:,}", text], misses


def binormal(
    random: np.random.Generator, positives: int, negatives: int, auc: float
) -> tuple[np.ndarray, np.ndarray]:
    truth = np.arange(positives + negatives) < positives
    return truth, random.normal(size=len(truth)) + truth * NormalDist().inv_cdf(auc) * 2**0.5


def auc_row(setting: tuple[int, int], trials: int) -> Row:
    random, found = np.random.default_rng(2), []
    for auc in (0.6, 0.8, 0.95):
        given = [
            tallymark.interval(tallymark.curves(*binormal(random, *setting, auc)))
            for _ in range(trials)
        ]
        found.append(
            verdicts(
                f"AUC {setting} {auc}",
                min(setting),
                *judged(auc, [i.estimate for i in given], given),
            )
        )
    called = []
    for _ in range(trials):
        truth, shared = binormal(random, *setting, 0.85)
        old, new = shared + random.normal(size=(2, len(truth))) / 2
        called.append(tallymark.compare_auc(truth, old, new).verdict != "inconclusive")
    misses = [miss for _, some in found for miss in some]
    misses += [f"DeLong test {setting}"] * int(np.mean(called) > MOST_FALSE)
    return [*map(str, setting), *(text for text, _ in found), f"{np.mean(called):.1%}"], misses


def lift(curves: tallymark.Curves) -> float:
    """How much richer in positives the top fifth is. It jumps at a quantile."""
    rows = curves.positives.total + curves.negatives.total
    return curves.precision_at_k(round(rows / 5)) * rows / curves.positives.total


OWN = {
    metric.name: metric
    for metric in (
        ScoreMetric("own lift", lift, low=0),
        ScoreMetric("own best F1", lambda curves: np.nanmax(curves.metric("f1")), low=0, high=1),
        Metric("own worst recall", lambda matrix: matrix.recall.array.min(), low=0, high=1),
        Metric("own F1 x MCC", lambda matrix: matrix.f1.macro * matrix.mcc, low=-1, high=1),
        cost_metric({(0, 1): 10, (1, 0): 2}),
    )
}


def two_models(
    random: np.random.Generator, rows: int, classes: int, rarest: float, apart: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The truth, and two equally good, calibrated models' probabilities, whose noise is related."""
    shares = np.append(np.full(classes - 1, (1 - rarest) / (classes - 1)), rarest)
    truth, shared = random.choice(classes, rows, p=shares), random.normal(size=(rows, classes))
    signal = (truth[:, None] == np.arange(classes)) * apart
    noises = (0.8 * shared + 0.6 * random.normal(size=shared.shape) for _ in range(2))
    return truth, [special.softmax((signal + x) * apart + np.log(shares), axis=1) for x in noises]


@cache
def true_result(classes: int, rarest: float, apart: float, of_scores: bool) -> object:
    """A sample so large that its values stand for the population's."""
    rows = max(4_000_000 // classes, 250_000)
    truth, (chances, _) = two_models(np.random.default_rng(0), rows, classes, rarest, apart)
    return result_of(truth, output_of(chances, of_scores), classes)


def output_of(chances: np.ndarray, of_scores: bool) -> np.ndarray:
    if not of_scores:
        return chances.argmax(axis=1)
    return chances[:, 1] if chances.shape[1] == 2 else chances


def result_of(truth: np.ndarray, output: np.ndarray, classes: int) -> object:
    if output.dtype.kind == "i":
        return tallymark.confusion(truth, output, labels=range(classes))
    if output.ndim == 1:
        return tallymark.curves(truth, output)
    return tallymark.curves_by_class(truth, output, labels=range(classes))


def metric_row(setting: tuple[str, int, int, float, float], trials: int) -> Row:
    """The interval of one model, and the test and interval of its difference from an equal one."""
    name, rows, classes, rarest, apart = setting
    metric = OWN.get(name) or find_metric(name)
    of_scores = isinstance(metric, ScoreMetric)
    random, estimates, given, tests = np.random.default_rng(6), [], [], []
    for seed in range(trials):
        truth, models = two_models(random, rows, classes, rarest, apart)
        old, new = (output_of(chances, of_scores) for chances in models)
        if np.isnan(estimate := metric(result := result_of(truth, old, classes))):
            continue
        estimates.append(estimate)
        with suppress(TooFewRowsError):
            given.append(tallymark.interval(result, metric, seed=seed))
            tests.append(
                tallymark.compare(truth, old, new, metric, labels=range(classes), seed=seed)
            )
    true = metric(true_result(classes, rarest, apart, of_scores))
    if name.startswith("precision_at_k"):  # it depends on the rows, so this is of samples so large
        true = np.mean(estimates)
    # A class that expects under 50 rows can have too few for an interval.
    covered, width, refused = judged(true, estimates, given)
    text, misses = verdicts(str(setting), 20, covered, width, refused * (rows * rarest >= 50))
    differences = [test.difference for test in tests]
    paired, more = verdicts(
        f"{setting} paired", 20, *judged(0, [d.estimate for d in differences] or [0], differences)
    )
    false = np.mean([test.verdict != "inconclusive" for test in tests] or [0])
    misses += more + [f"{setting}: false alarms {false:.1%}"] * int(false > MOST_FALSE)
    start = [f"`{name}`", f"{rows:,}", str(classes), f"{rarest:.0%}", f"{true:.3f}"]
    return [*start, text, paired, f"{false:.1%}"], misses


TWO_CLASSES = [(100, 2, 0.5, 0.7), (100, 2, 0.5, 2), (600, 2, 0.05, 1.5), (3000, 2, 0.3, 2.5)]
SEVERAL_CLASSES = [(150, 3, 0.2, 1), (150, 3, 0.2, 2.5), (1200, 30, 1 / 30, 2)]
METRIC_COLUMNS = [
    "metric", "rows", "classes", "rarest class", "true value", "coverage, width",
    "of a difference", "equal models called different",
]  # fmt: skip


def settings_of(names: str, sizes: list[tuple]) -> list[tuple]:
    return [(name, *size) for name in names.split(", ") for size in sizes]


def gap_row(setting: tuple[int, int, float], trials: int) -> Row:
    groups, rows, gap = setting
    random, group = np.random.default_rng(3), np.arange(groups).repeat(rows)
    accuracy, given = np.linspace(0.7, 0.7 + gap, groups)[group], []
    for _ in range(trials):
        truth = random.integers(2, size=len(group))
        predicted = truth ^ (random.random(len(group)) > accuracy)
        given.append(tallymark.interval(tallymark.confusion_by(group, truth, predicted)))
    text, misses = verdicts(
        f"gap {setting}", rows // 2, *judged(gap, [i.estimate for i in given], given)
    )
    return [str(groups), str(rows), f"{gap:g}", text], misses


def compare_row(setting: tuple[int, bool, int, str], trials: int) -> Row:
    """Two models share half their predictions. The candidate then has some errors put right."""
    classes, skewed, per_class, name = setting
    population, random = Population(classes, skewed, 0.7), np.random.default_rng(4)
    rows, within = population.rows_for(per_class), population.chances.reshape(classes, -1)
    steps, guesses = (
        (within / within.sum(axis=1, keepdims=True)).cumsum(axis=1),
        population.predicted.reshape(classes, -1),
    )
    hits = np.where(
        population.truth == population.predicted, population.shares[population.truth], 0
    )

    def true_difference(mended: float) -> float:
        better = population.matrix((1 - mended) * population.chances + mended * hits)
        return better.metric(name) - population.matrix(population.chances).metric(name)

    def run(mended: float, times: int) -> Iterator[tallymark.Comparison]:
        for seed in range(times):
            truth = random.choice(classes, rows, p=population.shares)
            old, new = (
                guesses[truth, (random.random((rows, 1)) > steps[truth, :-1]).sum(axis=1)]
                for _ in range(2)
            )
            new = np.where(
                random.random(rows) < mended, truth, np.where(random.random(rows) < 0.5, old, new)
            )
            with suppress(TooFewRowsError):
                yield tallymark.compare(truth, old, new, name, seed=seed)

    equal = list(run(0, trials))
    mended, results = 0.0, equal
    for times in (
        trials // 4,
        trials,
        trials,
    ):  # the standard error itself changes as errors are put right
        error = np.std([result.difference.estimate for result in results])
        mended = min(1, 3 * error / (true_difference(mended or 0.1) / (mended or 0.1)))
        results = list(run(mended, times))
    truth = true_difference(mended)
    false = sum(result.verdict != "inconclusive" for result in equal) / trials
    power = sum(result.verdict == "better" for result in results) / trials
    differences = [result.difference for result in results]
    text, misses = verdicts(
        str(setting), per_class, *judged(truth, [d.estimate for d in differences], differences)
    )
    misses += [f"{setting}: false alarms {false:.1%}"] * int(false > MOST_FALSE)
    misses += [f"{setting}: power {power:.1%}"] * int(power < LEAST_POWER)
    start = [f"{classes:,}", "10:1" if skewed else "even", str(per_class), name]
    return [*start, f"{false:.1%}", f"{power:.1%}", text], misses


def threshold_row(setting: tuple[str, float, int], trials: int) -> Row:
    """30% of rows are positive, with scores 2.5 standard deviations higher."""
    goal, target, rows = setting
    random = np.random.default_rng(5)

    def true_rates(threshold: np.ndarray) -> dict[str, np.ndarray]:
        found, false = 0.3 * stats.norm.sf(threshold - 2.5), 0.7 * stats.norm.sf(threshold)
        return {"precision": found / (found + false), "recall": found / 0.3}

    safe, naive = [], []
    for _ in range(trials):
        truth = random.random(rows) < 0.3
        curves = tallymark.curves(truth, random.normal(size=rows) + 2.5 * truth)
        reached = curves.thresholds[curves.metric(goal) >= target]
        naive.extend(reached[-1:] if goal == "precision" else reached[:1])
        with suppress(TooFewRowsError):
            safe.append(tallymark.safe_threshold(curves, **{goal: target}))
    other = "recall" if goal == "precision" else "precision"
    kept, plain = true_rates(np.array(safe)), true_rates(np.array(naive))
    missed = np.count_nonzero(kept[goal] < target)
    cells = [
        f"{goal} {target:g}",
        f"{rows:,}",
        f"{np.mean(plain[goal] < target):.0%}",
        f"{missed / trials:.1%}",
    ]
    cells += [f"{missed / len(safe):.1%}" if safe else "-", f"{1 - len(safe) / trials:.0%}"]
    cells.append(
        f"{other} {kept[other].mean():.2f} against {plain[other].mean():.2f}" if safe else "-"
    )
    return cells, [f"safe_threshold {setting}"] * int(missed / trials > MOST_MISSES)


class Design(NamedTuple):
    """How a test set is drawn: so many clusters or, where `sizes` is "rows", independent rows."""

    units: int
    sizes: str
    skill: float = 1.9
    weights: str = "none"


class Clustered:
    """Clusters that differ in their mix of three classes, and in how well each model does on them.

    Every cluster has a twin in which the two models are swapped, so they are exactly as good.
    """

    def __init__(self, design: Design) -> None:
        random, self.design = np.random.default_rng(2), design
        count, typical = (100_000, 1) if design.sizes == "rows" else (8000, 20)
        typical = 1 if design.units > 1000 else typical
        sizes = np.full(count, typical)
        if design.sizes == "unequal":
            sizes = np.ceil(typical * random.lognormal(-0.72, 1.2, count)).astype(int)
        owner = np.arange(count).repeat(sizes)
        mix = random.dirichlet([5, 3, 2], count).cumsum(axis=1)[owner]
        truth = (random.random((len(owner), 1)) > mix[:, :2]).sum(axis=1)
        skill = random.normal(design.skill, 0.8, count)
        shared, models = random.normal(0, 0.8, (len(owner), 3)), []
        for _ in range(2):
            own = (skill + random.normal(0, 0.5, count))[owner, None] * np.eye(3)[truth]
            logits = own + shared + random.normal(0, 0.6, shared.shape)
            models.append(special.softmax(1.5 * logits, axis=1))
        weights = {
            "none": None,
            "skewed": random.lognormal(0, 1, len(owner)),
            "by class": np.array([20.0, 1, 1])[truth],
        }[design.weights]
        self.sizes, self.truth = np.tile(sizes, 2), np.tile(truth, 2)
        self.starts = self.sizes.cumsum() - self.sizes
        self.old, self.new = np.vstack(models), np.vstack(models[::-1])
        self.weights = None if weights is None else np.tile(weights, 2)

    def cells(self) -> list[str]:
        units, sizes, _, weights = self.design
        return [f"{units:,}", sizes, f"{np.mean(self.old.argmax(1) == self.truth):.0%}", weights]

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray | None]:
        """Some rows, and their clusters."""
        chosen = random.integers(len(self.sizes), size=self.design.units)
        sizes = self.sizes[chosen]
        ids = np.arange(len(chosen)).repeat(sizes)
        rows = np.arange(len(ids)) + (self.starts[chosen] - (sizes.cumsum() - sizes))[ids]
        return rows, None if self.design.sizes == "rows" else ids

    def inputs(self, kind: str, rows: np.ndarray | slice, ids: np.ndarray | None) -> tuple:
        """The function that counts, the truth, both models, and the options."""
        truth, old, new = self.truth[rows], self.old[rows], self.new[rows]
        options = {"clusters": ids, "weights": None if self.weights is None else self.weights[rows]}
        if kind == "labels":
            return tallymark.confusion, truth, old.argmax(axis=1), new.argmax(axis=1), options
        if kind == "one":
            return tallymark.curves, truth == 1, old[:, 1], new[:, 1], options
        return tallymark.curves_by_class, truth, old, new, options | {"labels": [0, 1, 2]}


def design_row(metrics: list[tuple[str, object]], design: Design, trials: int) -> Row:
    """For each metric: coverage and width, then equal models and equal weeks called different."""
    population, random = Clustered(design), np.random.default_rng(3)
    if not isinstance(metrics[0][1], str):  # each interval calls the function hundreds of times
        trials = max(trials // 5, 120)

    def counted(rows: np.ndarray | slice, ids: np.ndarray | None) -> dict[str, tuple]:
        """Each kind of input, counted once for all its metrics."""
        inputs = {kind: population.inputs(kind, rows, ids) for kind in dict(metrics)}
        return {
            kind: (count(truth, old, **options), truth, old, new, options)
            for kind, (count, truth, old, new, options) in inputs.items()
        }

    runs = [(kind, find_metric(name), [], [], []) for kind, name in metrics]
    for seed in range(trials):
        sample = counted(*population.draw(random))
        for kind, metric, estimates, given, paired in runs:
            result, truth, old, new, options = sample[kind]
            estimates.append(metric(result))
            with suppress(TooFewRowsError):
                given.append(tallymark.interval(result, metric, seed=seed))
                paired.append(tallymark.compare(truth, old, new, metric, seed=seed, **options))
    cells, misses, whole = population.cells(), [], counted(slice(None), None)
    for kind, metric, estimates, given, paired in runs:
        true_value = metric(whole[kind][0])
        covered, width, refused = judged(true_value, estimates, given)
        text, missed = verdicts(f"{design} {metric.name}", 0, covered, width, refused)
        missed += [f"{design} {metric.name}: width {width:.2f}"] * int(
            design.units >= 30 and width > MOST_WIDTH
        )
        if text != "refused":
            models = np.mean([test.verdict != "inconclusive" for test in paired])
            # The verdict of `compare_samples`, without its search for the p-value.
            weeks = starmap(difference_between, pairwise(given))
            changes = np.mean([not change.low <= 0 <= change.high for change in weeks])
            text += f"; {models * 100:.1f}, {changes * 100:.1f}"
            missed += [f"{design} {metric.name}: false alarms"] * int(
                max(models, changes) > MOST_FALSE
            )
        cells.append(text)
        misses += missed
    return cells, misses


def design_gap_row(design: Design, trials: int) -> Row:
    """Two groups that are whole clusters, and two that each cluster has rows of."""
    population = Clustered(design)
    cells, misses = population.cells(), []
    predicted, rows = population.old.argmax(axis=1), np.arange(len(population.truth))
    owners = np.arange(len(population.sizes)).repeat(population.sizes)
    for groups in (owners % 2, rows % 2):
        # In one group a tenth of the rows get a wrong label.
        spoiled = np.where(
            (groups == 1) & (rows // 2 % 10 == 0), (population.truth + 1) % 3, predicted
        )

        def by_group(
            some: np.ndarray,
            ids: np.ndarray | None,
            columns: tuple = (groups, population.truth, spoiled),
        ) -> tallymark.ByGroup:
            weights = None if population.weights is None else population.weights[some]
            return tallymark.confusion_by(
                *(x[some] for x in columns), weights=weights, clusters=ids
            )

        random, estimates, given = np.random.default_rng(4), [], []
        for _ in range(trials):
            found = by_group(*population.draw(random))
            values = found.metric("accuracy").array
            estimates.append(values[0] - values[-1])
            with suppress(TooFewRowsError):
                given.append(tallymark.interval(found))
        figures = judged(by_group(rows, None).gap("accuracy").value, estimates, given)
        text, missed = verdicts(f"{design} gap", 0, *figures)
        cells.append(text)
        misses += missed + [f"{design} gap: width {figures[1]:.2f}"] * int(figures[1] > MOST_WIDTH)
    return cells, misses


class Confident(NamedTuple):
    """A model that is always about as sure, and wrong on a share of its rows or whole clusters."""

    units: int
    rows_each: int
    wrong: float
    sure: float
    spread: float = 0.0
    """The standard deviation of a normal effect of each unit on the logit."""

    def chances(self, random: np.random.Generator, units: int) -> np.ndarray:
        """The probability that the rows of each unit give to their own class."""
        logits = random.normal(special.logit(self.sure), self.spread or 0.01, units)
        return special.expit(np.where(random.random(units) < self.wrong, -logits, logits))


def confident_row(model: Confident, trials: int) -> Row:
    """For each loss, the coverage of its interval and of its difference from a flawless model's."""
    ids = np.arange(model.units).repeat(model.rows_each)
    truth, clusters = np.arange(len(ids)) % 2, ids if model.rows_each > 1 else None
    flawless, misses = np.where(truth, model.sure, 1 - model.sure), []
    cells = [str(model.units), str(model.rows_each), f"{model.wrong:.0%}", f"{model.sure:g}"]
    cells.append(f"{model.spread:g}")
    for name, loss in (("log_loss", lambda p: -np.log(p)), ("brier_score", lambda p: (1 - p) ** 2)):
        random, given, paired = np.random.default_rng(7), [], []
        true = loss(model.chances(random, 2_000_000)).mean()
        for _ in range(trials):
            own = model.chances(random, model.units)[ids]
            scores = np.where(truth, own, 1 - own)
            given.append(
                tallymark.interval(tallymark.curves(truth, scores, clusters=clusters), name)
            )
            paired.append(
                tallymark.compare(truth, flawless, scores, name, clusters=clusters).difference
            )
        for value, found in ((true, given), (true - loss(model.sure), paired)):
            figures = judged(value, [x.estimate for x in found], found)
            text, missed = verdicts(f"{model} {name}", 0, *figures)
            cells.append(text)
            misses += missed
    return cells, misses


def shared_row(opposed: bool, trials: int) -> Row:
    """Two equally good sides of 40 clusters, whose effects on them are opposite or the same."""
    random, ids, side = np.random.default_rng(1), np.arange(40).repeat(100), np.arange(4000) % 2
    called = []
    for _ in range(trials):
        truth, effect = random.integers(2, size=4000), random.uniform(-0.3, 0.3, 40)[ids]
        right = random.random(4000) < 0.65 + effect * (2 * side - 1 if opposed else 1)
        predicted = np.where(right, truth, 1 - truth)
        groups = tallymark.confusion_by(side, truth, predicted, clusters=ids)
        curves = (
            tallymark.curves(truth[x], predicted[x], clusters=ids[x])
            for x in (side == 0, side == 1)
        )
        tests = tallymark.compare_samples(groups[0], groups[1]), tallymark.compare_samples(*curves)
        called.append(
            [tallymark.interval(groups).low > 0, *(x.verdict != "inconclusive" for x in tests)]
        )
    rates, name = np.mean(called, axis=0), "opposite" if opposed else "the same"
    misses = [f"shared clusters, {name}: false alarms"] * int(rates.max() > MOST_FALSE)
    return [name, *(f"{rate:.1%}" for rate in rates)], misses


def rare_row(setting: tuple[int, float], trials: int) -> Row:
    """Of clusters of 100 rows, a few are wholly wrong, and the rest have 1% errors."""
    clusters, failing = setting
    random, ids, given = np.random.default_rng(8), np.arange(clusters).repeat(100), []
    truth = np.arange(len(ids)) % 2
    for _ in range(trials):
        wrong = (random.random(clusters) < failing)[ids] | (random.random(len(ids)) < 0.01)
        given.append(tallymark.interval(tallymark.confusion(truth, truth ^ wrong, clusters=ids)))
    figures = judged((1 - failing) * 0.99, [i.estimate for i in given], given)
    text, misses = verdicts(f"failures in {failing:.0%} of {clusters} clusters", 0, *figures)
    return [str(clusters), f"{failing:.0%}", text], misses


def small_class(random: np.random.Generator, each: int) -> tallymark.Interval:
    truth = random.random(500) < 0.05
    predicted, ids = truth ^ (random.random(500) < 0.06), np.arange(500) // each
    matrix = tallymark.confusion(truth, predicted, clusters=ids)
    return tallymark.interval(matrix, "balanced_accuracy")


def hard_positives(random: np.random.Generator, hard: float) -> tallymark.Interval:
    truth = random.random(500) < 0.05
    means = truth * np.where(random.random(500) < 0.06, hard, 2.5)
    return tallymark.interval(tallymark.curves(truth, random.normal(means)), "roc_auc")


def thin_negatives(random: np.random.Generator, weight: int) -> tallymark.Interval:
    truth = np.repeat([1, 0], 200)
    found = tallymark.curves(truth, random.normal(2 * truth), weights=np.where(truth, 1, weight))
    return tallymark.interval(found, "average_precision")


def area_of_hard(hard: float) -> float:
    return 0.94 * NormalDist().cdf(2.5 / 2**0.5) + 0.06 * NormalDist().cdf(hard / 2**0.5)


def precision_of_thin(weight: int) -> float:
    recalls = (np.arange(10_000) + 0.5) / 10_000
    alarms = np.array([NormalDist().cdf(NormalDist().inv_cdf(x) - 2) for x in recalls])
    return float(np.mean(recalls / (recalls + weight * alarms)))


UNSEEN = {
    "`balanced_accuracy`, 6% errors, in clusters of {}": (small_class, lambda _: 0.94, (1, 10)),
    "`roc_auc`, where 6% of positives have a mean of {}": (hard_positives, area_of_hard, (0, -5)),
    "`average_precision`, negatives of weight {}": (thin_negatives, precision_of_thin, (100, 1000)),
}


def unseen_row(setting: tuple[str, int], trials: int) -> Row:
    """Samples that often lack the rows which matter most."""
    (draw, true, _), size = UNSEEN[setting[0]], setting[1]
    name, random, given = setting[0].format(size), np.random.default_rng(9), []
    for _ in range(trials):
        with suppress(TooFewRowsError):
            given.append(draw(random, size))
    text, misses = verdicts(name, 0, *judged(true(size), [i.estimate for i in given], given))
    return [name, text], misses


DESIGNS = [
    *(Design(units, sizes) for units in (10, 30, 200) for sizes in ("equal", "unequal")),
    Design(5000, "unequal"),
    Design(10, "equal", 3.5),
    *(Design(units, sizes, 3.5) for units in (30, 200) for sizes in ("equal", "unequal")),
    Design(200, "unequal", 4.2),
    Design(30, "equal", weights="skewed"),
    Design(200, "unequal", 3.5, "skewed"),
    Design(200, "rows", weights="skewed"),
    Design(1000, "rows", 3.5, "skewed"),
    Design(1000, "rows", weights="by class"),
]
DESIGN_COLUMNS = ["clusters or rows", "sizes", "accuracy", "weights"]


def design_study(title: str, metrics: list[tuple[str, object]], designs: list[Design]) -> tuple:
    names = [
        f"`{find_metric(name).name}`" + " of 3" * (kind == "several") for kind, name in metrics
    ]
    return title, DESIGN_COLUMNS + names, partial(design_row, metrics), designs


def worst_recall(matrix: ConfusionMatrix) -> float:
    return float(np.min(matrix.recall.array))


def gini(curves: tallymark.Curves) -> float:
    return 2 * curves.roc_auc - 1


STUDIES: dict[str, tuple[str, list[str], Callable[..., Row], list]] = {
    "wilson": ("Wilson's interval", ["rows", "coverage, width"], wilson_row, [5, 20, 100, 1000]),
    "intervals": (
        "Resampled intervals",
        ["classes", "sizes", "recall", "rows of smallest class", *METRICS],
        interval_row,
        [
            *product((2, 3, 10, 100, 1000), (False, True), (0.7,), (5, 20)),
            *product((2, 10, 1000), (False, True), (0.95,), (20,)),
            *product((3, 100), (True,), (0.7,), (1, 200)),
        ],
    ),
    "auc": (
        "DeLong's interval and test",
        [
            "positives",
            "negatives",
            "AUC 0.6",
            "AUC 0.8",
            "AUC 0.95",
            "equal models called different",
        ],
        auc_row,
        [(10, 10), (20, 20), (20, 200), (200, 200), (2000, 2000)],
    ),
    "scores": (
        "Metrics of scores",
        METRIC_COLUMNS,
        metric_row,
        [
            *settings_of("average_precision, log_loss, brier_score", TWO_CLASSES + SEVERAL_CLASSES),
            *settings_of("log_loss, brier_score", [(100, 2, 0.5, 3), (30, 2, 0.5, 1)]),
            *settings_of("average_precision", [(2500, 100, 0.01, 2.5)]),
            *settings_of("roc_auc, roc_auc_one_vs_one", SEVERAL_CLASSES),
            *settings_of("top_k_accuracy[2]", SEVERAL_CLASSES[::2]),
        ],
    ),
    "points": (
        "Operating points",
        METRIC_COLUMNS,
        metric_row,
        [
            *settings_of(
                "recall_at_fpr[0.01]",
                [(1200, 2, 0.5, 1), (1200, 2, 0.5, 2.5), (1200, 2, 0.03, 2), (10_000, 2, 0.3, 2)],
            ),
            *settings_of("recall_at_fpr[0.2]", TWO_CLASSES[:3] + SEVERAL_CLASSES),
            *settings_of(
                "precision_at_recall[0.9]",
                [(200, 2, 0.5, 1), (2000, 2, 0.05, 2), (3000, 2, 0.3, 2.5)],
            ),
            *settings_of("precision_at_recall[0.5]", TWO_CLASSES[::2] + SEVERAL_CLASSES[::2]),
            *settings_of(
                "precision_at_k[10], precision_at_k[50]", TWO_CLASSES[::2] + SEVERAL_CLASSES[::2]
            ),
        ],
    ),
    "counts": (
        "Costs, ratios and other metrics of counts",
        METRIC_COLUMNS,
        metric_row,
        settings_of(
            "geometric_mean, youden_j, positive_likelihood_ratio[1], negative_likelihood_ratio[1], "
            "mean_cost",
            [(100, 2, 0.5, 1), (400, 2, 0.1, 2), (300, 5, 0.1, 2)],
        ),
    ),
    "own": (
        "Users' metrics",
        METRIC_COLUMNS,
        metric_row,
        [
            *settings_of("own lift, own best F1", [(100, 2, 0.4, 1), (600, 2, 0.1, 2)]),
            *settings_of("own worst recall, own F1 x MCC", [(100, 2, 0.5, 1), (300, 5, 0.1, 2)]),
        ],
    ),
    "gaps": (
        "Gaps in accuracy between groups",
        ["groups", "rows each", "true gap", "coverage, width"],
        gap_row,
        list(product((2, 10), (40, 400), (0, 0.2))),
    ),
    "compare": (
        "Paired comparison",
        [
            "classes",
            "sizes",
            "rows of smallest class",
            "metric",
            "equal models called different",
            "3 standard errors found",
            "coverage, width",
        ],
        compare_row,
        [
            (*sizes, name)
            for sizes in [
                (2, False, 50),
                (3, True, 20),
                (10, False, 20),
                (100, True, 20),
                (1000, False, 20),
            ]
            for name in ("accuracy", "macro_f1", "mcc")
        ],
    ),
    "clustered_counts": design_study(
        "Clusters and weights: metrics of counts",
        [("labels", x) for x in ("accuracy", "macro_jaccard", "mcc", "recall[2]", "precision[1]")],
        DESIGNS,
    ),
    "clustered_scores": design_study(
        "Clusters and weights: areas and losses",
        [("one", x) for x in ("roc_auc", "average_precision", "log_loss", "brier_score")],
        DESIGNS,
    ),
    "clustered_points": design_study(
        "Clusters and weights: operating points, and several classes",
        [("one", x) for x in ("recall_at_fpr[0.1]", "precision_at_recall[0.8]")]
        + [("several", x) for x in ("roc_auc", "roc_auc_one_vs_one", "top_k_accuracy[2]")],
        DESIGNS,
    ),
    "clustered_own": design_study(
        "Clusters and weights: users' metrics",
        [
            ("labels", Metric("own worst recall", worst_recall, low=0, high=1)),
            ("one", ScoreMetric("own Gini", gini, low=-1, high=1)),
        ],
        [DESIGNS[0], DESIGNS[3], DESIGNS[-3]],
    ),
    "clustered_gaps": (
        "Clusters and weights: the gap in accuracy between two groups",
        [*DESIGN_COLUMNS, "groups of whole clusters", "groups within clusters"],
        design_gap_row,
        [x for x in DESIGNS if 30 <= x.units <= 1000][::2],
    ),
    "confident": (
        "Overconfident models",
        [
            "units",
            "rows each",
            "wrong",
            "confidence",
            "spread of logit",
            "`log_loss`",
            "difference in `log_loss`",
            "`brier_score`",
            "difference in `brier_score`",
        ],
        confident_row,
        [
            Confident(30, 1, 0.05, 0.999),
            Confident(50, 1, 0.04, 0.99),
            Confident(100, 1, 0.02, 0.999),
            Confident(100, 1, 0.04, 0.999),
            Confident(30, 100, 0.05, 0.99),
            Confident(30, 100, 0.08, 0.99),
            Confident(30, 100, 0, 0.9975, 3),
        ],
    ),
    "rare": (
        "Rare clusters that fail utterly",
        ["clusters", "failing", "coverage, width"],
        rare_row,
        [(30, 0.05), (100, 0.05), (30, 0.01), (100, 0.01), (500, 0.01)],
    ),
    "unseen": (
        "Rows that a sample often lacks",
        ["setting", "coverage, width"],
        unseen_row,
        [(name, size) for name, (*_, sizes) in UNSEEN.items() for size in sizes],
    ),
    "shared": (
        "Sides that share their clusters",
        ["a cluster's effects", "gap", "`compare_samples`, accuracy", "`compare_samples`, AUC"],
        shared_row,
        [True, False],
    ),
    "thresholds": (
        "Safe thresholds",
        [
            "target",
            "rows",
            "naive misses",
            "misses",
            "misses among answers",
            "refused",
            "cost, against naive",
        ],
        threshold_row,
        list(product(("precision", "recall"), (0.9, 0.95), (300, 1000, 10_000))),
    ),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", default=list(STUDIES), help=", ".join(STUDIES))
    parser.add_argument("--trials", type=int, default=TRIALS)
    parser.add_argument("--no-write", action="store_true", help="only print the results")
    options, missed = parser.parse_args(), []
    if unknown := set(options.studies) - set(STUDIES):
        parser.error(f"there is no study {min(unknown)!r}; choose from {', '.join(STUDIES)}")
    if options.trials < FEWEST_KEPT and not options.no_write:
        parser.error(f"the manual needs {FEWEST_KEPT} trials or more; add --no-write for fewer")
    with ProcessPoolExecutor() as pool:
        # Every row is queued at once, so that no core waits for the last row of a study.
        queued = {
            name: pool.map(partial(STUDIES[name][2], trials=options.trials), STUDIES[name][3])
            for name in options.studies
        }
        try:
            for name, rows in queued.items():
                print_header(STUDIES[name][0], *STUDIES[name][1])
                for cells, misses in rows:
                    print_row(cells)
                    missed += misses
                if not options.no_write:
                    command = f"From `nox -s simulate -- {name} --trials {options.trials}`."
                    write_block(SIMULATIONS, name, f"{printed[-1].markdown()}\n\n{command}")
                    summarise_coverage()
        finally:
            pool.shutdown(cancel_futures=True)
    print("\nMissed targets:", *(f"\n- {miss}" for miss in missed) if missed else ["none"])
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
