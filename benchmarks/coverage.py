"""Measure by simulation whether intervals, comparisons and safe thresholds keep their promises.

Each study replaces its table in docs/simulations.md as it ends. The short table and the chart
follow at the end of the run. The exit status is 1 if a target is missed.
"""

import argparse
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import stats

import tallymark
from benchmarks import populations, power, slices
from benchmarks.populations import Population
from benchmarks.summaries import LEAST_COVERAGE, MEDIAN_COVERAGE, MOST_WIDTH, summarise_coverage
from benchmarks.tables import SIMULATIONS, print_header, print_row, printed, write_block
from tallymark import Metric, ScoreMetric, TooFewRowsError, cost_metric, find_metric

TRIALS, FEWEST_KEPT, FEWEST_GIVEN = 1000, 500, 100
Row = tuple[list[str], list[str]]
"""The cells of a table row, and the targets that it misses."""


def most_false(trials: int) -> float:
    """5%, and three standard errors for the noise of so many trials."""
    return 0.05 + 3 * (0.05 * 0.95 / trials) ** 0.5


def lift(curves: tallymark.Curves) -> float:
    """How much richer in positives the top fifth is. It jumps at a quantile."""
    rows = curves.positives.total + curves.negatives.total
    return curves.precision_at_k(round(rows / 5)) * rows / curves.positives.total


OWN = {
    metric.name: metric
    for metric in (
        ScoreMetric("own_lift", lift, low=0),
        ScoreMetric("own_best_f1", lambda curves: np.nanmax(curves.metric("f1")), low=0, high=1),
        ScoreMetric("own_gini", lambda curves: 2 * curves.roc_auc - 1, low=-1, high=1),
        Metric("own_worst_recall", lambda matrix: matrix.recall.array.min(), low=0, high=1),
        Metric("own_f1_times_mcc", lambda matrix: matrix.f1.macro * matrix.mcc, low=-1, high=1),
        cost_metric({(0, 1): 10, (1, 0): 2}),
    )
}


class Setting(NamedTuple):
    """So many rows or clusters from a population, and a metric.

    A name that ends in `*` is of all the columns of scores, and not only of the last.
    """

    title: str
    units: int
    population: tuple
    metric: str


def settings(title: str, units: int, population: tuple, metrics: str) -> list[Setting]:
    return [Setting(f"{units:,} {title}", units, population, name) for name in metrics.split()]


@lru_cache(maxsize=1)
def population_of(recipe: tuple) -> Population:
    return getattr(populations, recipe[0])(*recipe[1:])


def percent(outcomes: list[bool]) -> str:
    return f"{np.mean(outcomes):.1%}" if len(outcomes) >= FEWEST_GIVEN else "-"


def holds(found: tallymark.Interval, value: float) -> bool:
    return found.low - 1e-12 <= value <= found.high + 1e-12


COLUMNS = [
    "sample", "metric", "coverage", "width", 'width with `unseen="row"`', "refused",
    "false alarms", "coverage of a difference", "power",
]  # fmt: skip


TOO_WIDE = {
    # The smaller class expects one error, and Clopper and Pearson's interval is as wide.
    ("220 rows, 2 classes, 10:1, recall 0.95", "balanced_accuracy"),
    # The estimate is biased by several standard errors, and the interval holds it and the truth.
    ("5,000 rows, 1,000 classes, even, recall 0.7", "macro_f1"),
    ("5,000 ImageNet images", "macro_f1"),
}
"""Where the rule is known to miss the target for width, and an interval still beats a refusal."""


def setting_row(setting: Setting, trials: int) -> Row:
    """One model's intervals, and its tests against an equal model and a better one."""
    pool, random = population_of(setting.population), np.random.default_rng(1)
    name, has_sets = setting.metric.rstrip("*"), pool.truth.ndim > 1
    metric = OWN.get(name, name)
    of_scores = not has_sets and isinstance(find_metric(metric), ScoreMetric)
    if name.startswith("own"):  # each interval calls the function hundreds of times
        trials = max(trials // 4, FEWEST_GIVEN)

    truth, models, count, options = pool.truth, pool.models, tallymark.confusion, {}
    if has_sets:
        count = tallymark.multilabel
    elif setting.metric.endswith("*"):
        count, options = tallymark.curves_by_class, {"labels": range(truth.max() + 1)}
    elif of_scores:
        count, truth = tallymark.curves, truth == truth.max()
        models = {key: x[:, -1] for key, x in models.items()}
    else:
        models = {key: x.argmax(axis=1) if x.ndim > 1 else x for key, x in models.items()}
        options = {"labels": range(truth.max() + 1)}

    def value(result: object) -> float:
        return result.metric(metric) if has_sets else find_metric(metric)(result)

    true = {
        key: value(count(truth, x, weights=pool.weights, **options)) for key, x in models.items()
    }
    estimates, given, narrow = [], [], []
    tests: dict[str, list] = {"equal": [], "better": []}
    for seed in range(trials):
        rows, ids = pool.draw(setting.units, random)
        options |= {
            "clusters": ids,
            "weights": None if pool.weights is None else pool.weights[rows],
        }
        drawn = truth[rows], models["first"][rows]
        estimates.append(value(result := count(*drawn, **options)))
        with suppress(TooFewRowsError):
            given.append(tallymark.interval(result, metric, seed=seed))
            if ids is not None:
                narrow.append(tallymark.interval(result, metric, seed=seed, unseen="row"))
            for key in tests.keys() & models:
                paired = options | {"seed": seed, "multilabel": has_sets}
                tests[key].append(tallymark.compare(*drawn, models[key][rows], metric, **paired))
    if name.startswith("precision_at_k"):  # it depends on the rows, so this is of samples so large
        true["first"] = np.mean(estimates)
        true["better"] = np.mean([x.candidate for x in tests["better"]])

    central = np.diff(np.nanquantile(estimates, [0.025, 0.975]))[0]
    widths = [
        np.mean([x.high - x.low for x in some]) / central if len(some) >= FEWEST_GIVEN else np.nan
        for some in (given, narrow)
    ]
    covered = [holds(x, true["first"]) for x in given]
    false = [x.verdict != "inconclusive" for x in tests["equal"]]
    paired = [holds(x.difference, true["better"] - true["first"]) for x in tests["better"]]
    rises = true.get("better", 0) > true["first"]
    found = [
        x.verdict != "inconclusive" and (x.candidate > x.baseline) == rises for x in tests["better"]
    ]
    cells = [setting.title, f"`{name}`" + " of all classes" * setting.metric.endswith("*")]
    cells += [percent(covered), *("-" if np.isnan(x) else f"{x:.2f}" for x in widths)]
    cells += [f"{1 - len(given) / trials:.0%}", percent(false), percent(paired), percent(found)]

    width = widths[bool(narrow)]
    has_target = not (of_scores or name.startswith("own")) and pool.weights is None
    has_target &= (setting.title, name) not in TOO_WIDE
    misses = coverage_misses(covered) + coverage_misses(paired) + alarm_misses(false)
    misses += [f"width {width:.2f}"] * bool(has_target and width > MOST_WIDTH)
    return cells, [f"{setting.title}, {setting.metric}: {miss}" for miss in misses]


def coverage_misses(covered: list[bool]) -> list[str]:
    is_missed = len(covered) >= FEWEST_GIVEN and np.mean(covered) < LEAST_COVERAGE
    return [f"coverage {percent(covered)}"] if is_missed else []


def alarm_misses(false: list[bool]) -> list[str]:
    is_missed = len(false) >= FEWEST_GIVEN and np.mean(false) > most_false(len(false))
    return [f"false alarms {percent(false)}"] if is_missed else []


def gap_row(setting: tuple[int, int, str], trials: int) -> Row:
    """Groups of so many rows each: with accuracies from 0.65 to 0.8, and with 0.65 in all."""
    groups, rows, clusters = setting
    random, group = np.random.default_rng(3), np.arange(groups * rows) % groups
    ids = np.arange(len(group)) * 40 // len(group)
    ids = {"none": None, "their own": ids * groups + group}.get(clusters, ids)
    signs = 1 - 2 * (group % 2) if clusters == "shared, with opposite effects" else 1

    def sample(accuracy: np.ndarray) -> tallymark.ByGroup:
        effect = 0 if ids is None else random.uniform(-0.2, 0.2, ids.max() + 1)[ids] * signs
        truth = random.integers(2, size=len(group))
        predicted = truth ^ (random.random(len(group)) > accuracy[group] + effect)
        return tallymark.confusion_by(group, truth, predicted, clusters=ids)

    unequal, covered, false, changed = np.linspace(0.65, 0.8, groups), [], [], []
    for _ in range(trials):
        gap = tallymark.interval(sample(unequal))
        covered.append(holds(gap, np.subtract(*unequal[list(gap.between)])))
        equal = sample(np.full(groups, 0.65))
        false.append(tallymark.interval(equal, unseen="row").low > 0)
        changed.append(tallymark.compare_samples(equal[0], equal[1]).verdict != "inconclusive")
    misses = coverage_misses(covered) + alarm_misses(false) + alarm_misses(changed)
    cells = [str(groups), f"{rows:,}", clusters, *map(percent, (covered, false, changed))]
    return cells, [f"gap {setting}: {miss}" for miss in misses]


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
    return cells, [f"safe_threshold {setting}"] * int(missed / trials > most_false(trials))


def of_classes(count: int, skew: int, recall: float, rows: int, metrics: str) -> list[Setting]:
    sizes = "even" if skew == 1 else f"{skew}:1"
    title = f"rows, {count:,} classes, {sizes}, recall {recall}"
    return settings(title, rows, ("classes", count, skew, recall), metrics)


def of_scores(rows: int, count: int, rarest: float, apart: float, metrics: str) -> list[Setting]:
    title = f"rows, {count} classes, rarest {rarest:.0%}, {apart} apart"
    return settings(title, rows, ("calibrated", count, rarest, apart), metrics)


def of_clusters(units: int, sizes: str, skill: float, weights: str, metrics: str) -> list[Setting]:
    title = "rows" if sizes == "rows" else f"{sizes} clusters"
    title += f", skill {skill}" + f", weights {weights}" * bool(weights)
    return settings(title, units, ("clustered", sizes, skill, weights), metrics)


COUNTS = "accuracy balanced_accuracy macro_f1 mcc"
MORE_COUNTS = (
    "macro_precision macro_specificity weighted_f1 kappa quadratic_kappa geometric_mean f2[1] "
    "mean_cost positive_likelihood_ratio[1] negative_likelihood_ratio[1]"
)
AVERAGES = "balanced_accuracy macro_f1 macro_precision weighted_precision"
SCORES = "roc_auc average_precision log_loss brier_score"
BY_CLASS = "roc_auc* average_precision* roc_auc_one_vs_one* log_loss* top_k_accuracy[2]*"
POINTS = "recall_at_fpr[0.2] precision_at_recall[0.5] precision_at_k[20]"
CLUSTERED = "accuracy macro_jaccard recall[2] roc_auc log_loss"
TAGS = "exact_match micro_f1 macro_f1 samples_f1"
SETTINGS = {
    "counts": [
        *of_classes(2, 1, 0.7, 40, COUNTS),
        *of_classes(2, 10, 0.7, 220, f"{COUNTS} {MORE_COUNTS}"),
        *of_classes(2, 10, 0.95, 220, COUNTS),
        *of_classes(10, 1, 0.7, 50, COUNTS),
        *of_classes(10, 10, 0.7, 800, f"{COUNTS} {MORE_COUNTS}"),
        *of_classes(10, 1, 0.95, 200, COUNTS),
        *of_classes(100, 1, 0.7, 150, "macro_f1"),
        *of_classes(100, 1, 0.7, 300, AVERAGES),
        *of_classes(100, 1, 0.7, 500, AVERAGES),
        *of_classes(100, 10, 0.7, 400, AVERAGES),
        *of_classes(100, 10, 0.7, 2000, "balanced_accuracy macro_f1 macro_precision"),
        *of_classes(1000, 1, 0.7, 3000, "macro_jaccard"),
        *of_classes(1000, 1, 0.7, 5000, "balanced_accuracy macro_f1 macro_precision"),
        *of_classes(1000, 1, 0.7, 7000, "macro_precision"),
        *of_classes(1000, 10, 0.7, 20_000, "macro_f1 macro_precision"),
        *settings("rows, 100 classes, Zipf", 700, ("long_tail", 100), "balanced_accuracy macro_f1"),
        *settings(
            "rows, 100 classes, Zipf", 1500, ("long_tail", 100), "balanced_accuracy macro_f1"
        ),
        *settings(
            "rows, 1,000 classes, Zipf",
            25_000,
            ("long_tail", 1000),
            "balanced_accuracy macro_recall",
        ),
    ],
    "scores": [
        *of_scores(40, 2, 0.5, 0.7, SCORES),
        *of_scores(100, 2, 0.5, 2, f"{SCORES} {POINTS}"),
        *of_scores(200, 2, 0.5, 1, f"{POINTS} precision_at_recall[0.9]"),
        *of_scores(600, 2, 0.05, 1.5, f"{SCORES} {POINTS}"),
        *of_scores(3000, 2, 0.3, 2.5, f"{SCORES} recall_at_fpr[0.01] precision_at_recall[0.9]"),
        *of_scores(150, 3, 0.2, 1, f"{BY_CLASS} brier_score* precision_at_recall[0.5]*"),
        *of_scores(
            600,
            30,
            0.03,
            2,
            "roc_auc* average_precision* precision_at_recall[0.5]* recall_at_fpr[0.2]*",
        ),
    ],
    "clusters": [
        *of_clusters(10, "equal", 1.9, "", CLUSTERED),
        *of_clusters(10, "unequal", 1.9, "", CLUSTERED),
        *of_clusters(30, "equal", 1.9, "", f"{CLUSTERED} mcc average_precision recall_at_fpr[0.1]"),
        *of_clusters(30, "unequal", 1.9, "", f"{CLUSTERED} precision[1] quadratic_kappa roc_auc*"),
        *of_clusters(30, "unequal", 3.5, "", f"{CLUSTERED} brier_score"),
        *of_clusters(
            200, "unequal", 1.9, "", f"{CLUSTERED} average_precision precision_at_recall[0.8]"
        ),
        *of_clusters(200, "unequal", 3.5, "", f"{CLUSTERED} top_k_accuracy[2]*"),
        *of_clusters(5000, "tiny", 1.9, "", "accuracy roc_auc"),
    ],
    "weights": [
        *of_clusters(200, "rows", 1.9, "skewed", f"{CLUSTERED} average_precision"),
        *of_clusters(1000, "rows", 3.5, "skewed", CLUSTERED),
        *of_clusters(1000, "rows", 1.9, "by class", f"{CLUSTERED} precision[1] average_precision"),
        *of_clusters(1000, "rows", 1.9, "by prediction", "accuracy recall[2] roc_auc"),
        *of_clusters(30, "equal", 1.9, "skewed", CLUSTERED),
        *settings(
            "rows, negatives of weight 100", 400, ("thin_negatives", 100), "average_precision"
        ),
        *settings(
            "rows, negatives of weight 1,000", 400, ("thin_negatives", 1000), "average_precision"
        ),
    ],
    "multilabel": [
        *settings("rows, 5 labels", 100, ("tags", 5, 1), f"{TAGS} hamming_loss"),
        *settings("rows, 30 labels", 2000, ("tags", 30, 1), "macro_f1 weighted_f1"),
        *settings("clusters of 20, 10 labels", 30, ("tags", 10, 20), f"{TAGS} recall[0]"),
    ],
    "own": [
        *of_scores(100, 2, 0.4, 1, "own_lift own_best_f1 own_worst_recall"),
        *of_scores(300, 5, 0.1, 2, "own_worst_recall own_f1_times_mcc"),
        *of_classes(10, 1, 0.7, 300, "own_worst_recall"),
        *of_clusters(30, "unequal", 1.9, "", "own_worst_recall own_gini"),
    ],
    "hard": [
        *(
            setting
            for units, share in ((30, 0.05), (100, 0.05), (30, 0.01), (100, 0.01), (500, 0.01))
            for setting in settings(
                f"clusters, {share:.0%} failing",
                units,
                ("failing_clusters", share),
                "accuracy" + " macro_f1 roc_auc log_loss" * (units == 100),
            )
        ),
        *settings(
            "rows, 5% confidently wrong",
            30,
            ("overconfident", 1, 0.05, 0.999),
            "log_loss brier_score",
        ),
        *settings(
            "rows, 2% confidently wrong",
            100,
            ("overconfident", 1, 0.02, 0.999),
            "log_loss brier_score",
        ),
        *settings(
            "clusters, 5% confidently wrong",
            30,
            ("overconfident", 100, 0.05, 0.99),
            "log_loss brier_score",
        ),
        *settings("rows, hard positives at 0", 500, ("hard_positives", 0), "roc_auc"),
        *settings("rows, hard positives at -5", 500, ("hard_positives", -5), "roc_auc"),
    ],
    "real": [
        *settings("of Tate's paintings", 200, ("tate", False), COUNTS),
        *settings("of Tate's artists", 100, ("tate", True), f"{COUNTS} recall[2]"),
        *settings("ImageNet images", 5000, ("imagenet",), "macro_f1"),
        *settings("ImageNet images", 10_000, ("imagenet",), "balanced_accuracy macro_f1 mcc"),
        *settings("IMDB reviews", 100, ("imdb",), f"{SCORES} recall_at_fpr[0.2]"),
        *settings("IMDB reviews", 2000, ("imdb",), f"{SCORES} recall_at_fpr[0.01]"),
        *settings("rows of hpc_cv", 400, ("hpc",), f"macro_f1 quadratic_kappa {BY_CLASS}"),
    ],
}
if not populations.DATA.is_dir():
    del SETTINGS["real"]

STUDIES: dict[str, tuple[str, list[str], Callable[..., Row], list]] = {
    **{name: (name.capitalize(), COLUMNS, setting_row, some) for name, some in SETTINGS.items()},
    "gaps": (
        "Gaps",
        ["groups", "rows each", "clusters", "coverage", "false alarms", "of `compare_samples`"],
        gap_row,
        [
            *product((2, 10), (40, 400), ["none"]),
            *product([2], [2000], ("their own", "shared", "shared, with opposite effects")),
        ],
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
    "slices": ("Slices", slices.COLUMNS, slices.slice_row, slices.SETTINGS),
    "sizes": ("Rows needed", power.COLUMNS, power.power_row, power.SETTINGS),
}


def median_coverage() -> float:
    tables = (table for table in printed if "coverage" in table.columns)
    cells = [row[table.columns.index("coverage")] for table in tables for row in table.rows]
    return float(np.median([float(cell[:-1]) for cell in cells if cell != "-"])) / 100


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
        finally:
            pool.shutdown(cancel_futures=True)
    if not options.no_write:
        summarise_coverage()
    if options.studies == list(STUDIES) and (median := median_coverage()) < MEDIAN_COVERAGE:
        missed.append(f"the median coverage is {median:.1%}")
    print("\nMissed targets:", *(f"\n- {miss}" for miss in missed) if missed else ["none"])
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
