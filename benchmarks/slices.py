"""The search for slices: how often it errs in simulation, and its race with other searches."""

from itertools import combinations

import numpy as np
import pandas as pd

import tallymark
from benchmarks.timing import Contender, Race

ROWS, CLUSTERS = 20_000, 400
ERRORS, TIMES_AS_MANY = 0.1, 3
MOST_FALSE, LEAST_FOUND, LEAST_COVERAGE = 0.05, 0.9, 0.9
SETTINGS = [
    (sample, weak)
    for weak in ("none", "a category", "a range", "two columns", "three columns")
    for sample in ("independent", "clustered", "weighted")
]
COLUMNS = ["rows", "weak slice", "reports a slice", "finds it", "intervals that hold"]


def draw(rows: int, sample: str, weak: str, random: np.random.Generator) -> tuple[dict, np.ndarray]:
    """A table with each row's chance of an error, and which rows are in the weak slice of 5%.

    Clusters differ threefold in their errors, and half of the columns are the same throughout one.
    """
    ids = np.arange(rows) // (ROWS // CLUSTERS) if sample == "clustered" else np.arange(rows)
    table = {}
    for i, values in enumerate((2, 4, 5, 10, 20)):
        table[f"kind{i}"] = random.integers(values, size=rows)
        table[f"size{i}"] = random.random(rows)
        table[f"group{i}"] = random.integers(values, size=rows)[ids]
        table[f"age{i}"] = random.random(rows)[ids]
    inside = {
        "none": np.zeros(rows, bool),
        "a category": table["kind4"] == 7,
        "a range": (table["size0"] >= 0.42) & (table["size0"] < 0.47),
        "two columns": (table["kind1"] == 2) & (table["size1"] < 0.2),
        "three columns": (table["kind0"] == 1) & (table["kind1"] == 0) & (table["size2"] > 0.6),
    }[weak]
    chance = ERRORS * np.where(inside, TIMES_AS_MANY, 1)
    spread = random.uniform(0.5, 1.5, rows)[ids] if sample == "clustered" else 1
    table |= {
        "truth": np.ones(rows, int),
        "predicted": (random.random(rows) >= chance * spread) * 1,
    }
    table |= {"chance": chance, "cluster": ids, "weight": random.lognormal(0, 0.5, rows)}
    return table, inside


def slice_row(setting: tuple[str, str], trials: int) -> tuple[list[str], list[str]]:
    """A slice is found if a reported one shares over half of the rows of the two."""
    sample, weak = setting
    random = np.random.default_rng(SETTINGS.index(setting))
    population, _ = draw(10 * ROWS, sample, weak, random)
    options = {"clustered": {"clusters": "cluster"}, "weighted": {"weights": "weight"}}
    columns = [name for name in population if name[-1].isdigit()]
    reported, found, covered = [], [], []
    for _ in range(trials // 5):
        table, inside = draw(ROWS, sample, weak, random)
        report = tallymark.score(table, slices=columns, **options.get(sample, {}))
        slices = report.results["predicted"].slices
        masks = [each.mask(table) for each in slices]
        reported.append(bool(slices))
        found.append(any((mask & inside).sum() > (mask | inside).sum() / 2 for mask in masks))
        for each in slices if inside.any() else ():
            accuracy = 1 - population["chance"][each.mask(population)].mean()
            covered.append(each.interval.low <= accuracy <= each.interval.high)

    shares = [np.mean(reported), *((np.mean(found), np.mean(covered)) if covered else ())]
    cells = [sample, weak, *(f"{share:.1%}" for share in shares), "-", "-"][: len(COLUMNS)]
    met = shares[0] <= MOST_FALSE
    if weak != "none":
        met = bool(covered) and shares[1] >= LEAST_FOUND and shares[2] >= LEAST_COVERAGE
    return cells, [] if met else [f"slices: {', '.join(cells)}"]


def search(rows: int) -> Race:
    """Twenty columns of 2 to 10 values. Every search must name the two of the weak slice."""
    random = np.random.default_rng(0)
    sizes = [2 + i % 9 for i in range(20)]
    columns = pd.DataFrame({f"c{i}": random.integers(n, size=rows) for i, n in enumerate(sizes)})
    wrong = random.random(rows) < np.where((columns.c2 == 1) & (columns.c3 == 4), 0.3, 0.1)
    table = columns.assign(truth=1, predicted=1 - wrong)

    def ours() -> tuple[str, ...]:
        return tallymark.score(table, slices=True).results["predicted"].slices[0].columns

    def subgroups() -> list[str]:
        import pysubgroup as ps

        selectors = ps.create_selectors(columns.astype(str).astype(object))
        frame = columns.astype(str).astype(object).assign(wrong=wrong)
        task = ps.SubgroupDiscoveryTask(
            frame, ps.BinaryTarget("wrong", True), selectors, ps.StandardQF(0.5), 5, depth=3
        )
        best = ps.Apriori(use_numba=False).execute(task).to_descriptions()[0][1]
        return [selector.attribute_name for selector in best.selectors]

    def sliceline() -> list[str]:
        from sliceline.slicefinder import Slicefinder

        finder = Slicefinder(alpha=0.99, k=1, max_l=2, min_sup=10, verbose=False)
        best = finder.fit(columns, wrong.astype(float)).top_slices_[0]
        return [name for name, value in zip(columns, best, strict=True) if value is not None]

    def triples() -> list[str]:
        codes, merits = columns.to_numpy().T.copy(), {}
        for chosen in (*combinations(range(20), 2), *combinations(range(20), 3)):
            keys = wrong.astype(np.int64)
            for i in chosen:
                keys = keys * sizes[i] + codes[i]
            right, errors = np.bincount(
                keys, minlength=2 * np.prod(np.take(sizes, chosen))
            ).reshape(2, -1)
            total = np.maximum(right + errors, 1)
            merits[chosen] = ((errors - total * wrong.mean()) / total**0.5).max()
        return [f"c{i}" for i in max(merits, key=merits.get)]

    def numbers(names: list[str]) -> list[int]:
        return sorted(int(name[1:]) for name in names)

    libraries = [
        Contender("pysubgroup, depth 3", subgroups, numbers),
        Contender("SliceLine, depth 2", sliceline, numbers),
    ]
    by_hand = [Contender("np.bincount of every triple", triples, numbers, library=False)]
    return Race(Contender("tallymark", ours, numbers), libraries if rows <= 10**5 else by_hand)
