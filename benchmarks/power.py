"""`rows_needed`: how often a sample of the size that it asks for shows the difference."""

from itertools import product

import numpy as np

import tallymark

PILOT, CLUSTER_SIZE, MOST_OFF = {"rows": 1000, "clusters": 100}, 10, 0.05
SETTINGS = list(product(("accuracy", "macro_f1", "roc_auc"), PILOT, (0.025, 0.05), (0.8, 0.9)))
COLUMNS = ["metric", "units", "true difference", "asked for, at the median", "aim", "power"]


def draw(units: int, setting: tuple, random: np.random.Generator) -> tuple:
    """The truth, two models' answers and any clusters. A cluster has its own gain."""
    metric, unit, gain, _ = setting
    ids = np.arange(units).repeat(CLUSTER_SIZE if unit == "clusters" else 1)
    truth = random.random(len(ids)) < 0.3
    skill = 0.8 + random.normal(0, 0.3, units)[ids]
    shared = random.normal(size=len(ids))
    old, new = (
        (2 * truth - 1) * (skill + more) + 0.8 * shared + 0.6 * random.normal(size=len(ids))
        for more in (0, 4 * gain + random.normal(0, 0.3, units)[ids])
    )
    answers = (old, new) if metric == "roc_auc" else (old > 0, new > 0)
    return truth, *answers, ids if unit == "clusters" else None


def compared(units: int, setting: tuple, random: np.random.Generator) -> tallymark.Difference:
    *columns, ids = draw(units, setting, random)
    return tallymark.compare(*columns, setting[0], clusters=ids)


def power_row(setting: tuple, trials: int) -> tuple[list[str], list[str]]:
    """Each trial has its own pilot, and then a fresh sample of the size that the pilot asks for."""
    metric, unit, _, aim = setting
    random = np.random.default_rng(SETTINGS.index(setting))
    difference = compared(4000 * PILOT[unit], setting, random).difference.estimate
    sizes = [
        compared(PILOT[unit], setting, random).rows_needed(difference, aim)
        for _ in range(2 * trials)
    ]
    power = np.mean([compared(size, setting, random).verdict == "better" for size in sizes])
    cells = [metric, unit, f"{difference:.3f}", f"{np.median(sizes):,.0f}", f"{aim:.0%}"]
    cells.append(f"{power:.1%}")
    return cells, [f"power: {', '.join(cells)}"] if abs(power - aim) > MOST_OFF else []
