"""The short tables and charts of the README and the manual, read off the appendices.

The benchmark and the simulation end by writing them. `python -m benchmarks.summaries` writes them
again without measuring anything.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.tables import (
    ROOT,
    SIMULATIONS,
    TIMINGS,
    Table,
    read_block,
    read_table,
    write_block,
)

Blocks = dict[tuple[Path, str], str]
"""The text for each page and name of a block."""

LEAST_COVERAGE, MEDIAN_COVERAGE, MOST_WIDTH = 0.9, 0.95, 1.5
_MET, _MISSED, _GUIDE = "#3b7fb8", "#d6503f", "#555555"
FRESH_HEADLINES = {
    "five drop-in metrics, 1,000 rows": "Fresh install: a script of five metrics on 1,000 rows",
    "`tallymark score` on hpc_cv.csv, with a gate": "Fresh install: gating a file of 3,467 rows",
}
HEADLINES = {
    ("`confusion`, int64, 3 classes", "20,000,000"): "Confusion matrix of 20 million integers",
    ("`sklearn.classification_report`", "2,000,000"): "`classification_report` on 2 million rows",
    ("`sklearn.f1_score`", "100"): "`f1_score` on 100 rows",
    ("ROC AUC", "10,000,000"): "ROC AUC of 10 million scores",
    ("`score`, CSV, after start-up", "20,000,000"): "Scoring a CSV file of 20 million rows",
}
FAMILIES = {
    "Metrics of counts": "counts",
    "Metrics of scores": "scores",
    "With clusters": "clusters",
    "With weights": "weights",
    "Several labels a row": "multilabel",
    "Your own metric": "own",
    "Rare failures": "hard",
    "Real predictions": "real",
    "Gaps between groups": "gaps",
}


def speed_blocks() -> Blocks:
    fresh = {row["whole process"]: row for row in read_table(TIMINGS, "fresh")}
    targets = {(row["work"], row["rows"]): row for row in read_table(TIMINGS, "targets")}

    def cells(job: str, row: dict[str, str]) -> list[str]:
        other = _alternative(row)
        learn = row["ratio"] if "scikit-learn" in other else row.get("scikit-learn", "")
        return [job, row["tallymark"], other, row["ratio"], learn]

    rows = [cells(job, fresh[key]) for key, job in FRESH_HEADLINES.items()]
    rows += [cells(job, targets[key]) for key, job in HEADLINES.items()]
    columns = ["Job", "Time", "Fastest alternative", "Speed-up", "Over scikit-learn"]
    machine = read_block(TIMINGS, "machine").split(";")[0]
    text = f"{Table(columns, rows).markdown()}\n\nMeasured by `nox -s bench` on {machine}."
    return {(ROOT / page, "speed"): text for page in ("README.md", "docs/performance.md")}


def _alternative(row: dict[str, str]) -> str:
    """The name of the contender, without its time."""
    return (row.get("fastest alternative") or row["alternative"]).rpartition(", ")[0]


def _ratio(cell: str) -> float:
    return float(cell.partition("x")[0].replace(",", ""))


def speed_chart() -> Figure:
    parts = {"A fresh install, whole process": "fresh", "A running process": "targets"}
    tables = [read_table(TIMINGS, part) for part in parts.values()]
    sizes = list(map(len, tables))
    figure = Figure((9.5, 0.19 * sum(sizes) + 1.3), layout="constrained")
    axes = figure.subplots(len(tables), sharex=True, height_ratios=sizes)
    for ax, title, rows in zip(axes, parts, tables, strict=True):
        names = [row.get("whole process") or f"{row['work']}, {row['rows']} rows" for row in rows]
        ratios, places = np.array([_ratio(row["ratio"]) for row in rows]), range(len(rows))
        goals = [_ratio(row["target"]) for row in rows]
        colours = [_MISSED if "missed" in row["target"] else _MET for row in rows]
        ax.barh(places, ratios - 1, left=1, color=colours)
        ax.plot(goals, places, "|", color="black", markersize=9)
        for place, row, end in zip(places, rows, np.maximum(ratios, goals), strict=True):
            text = f"{row['ratio']} {_alternative(row)}".replace("`", "")
            ax.text(max(end, 1) * 1.12, place, text, va="center", size=8)
        ax.axvline(1, color=_GUIDE, linewidth=0.8)
        ax.set(xscale="log", xlim=(0.35, 30_000))
        ax.set_title(title, loc="left", size=10, weight="bold")
        _label(ax, [name.replace("`", "") for name in names], size=8)
    axes[-1].xaxis.set_major_formatter("{x:,g}x")
    axes[-1].set_xlabel("speed-up over the alternative (a tick is the target; red misses it)")
    return figure


def measured(study: str, column: str) -> np.ndarray:
    """The figures in one column of a study."""
    cells = (row.get(column, "-") for row in read_table(SIMULATIONS, study))
    return np.array([float(cell.rstrip("%")) for cell in cells if cell != "-"])


def coverage_blocks() -> Blocks:
    def summed_up(values: np.ndarray, worst: Callable, form: str) -> str:
        return f"{form} ({form})".format(np.median(values), worst(values)) if len(values) else "-"

    rows = [
        [
            name,
            summed_up(measured(study, "coverage"), min, "{:.1f}%"),
            summed_up(measured(study, "width"), max, "{:.2f}"),
            summed_up(measured(study, "false alarms"), max, "{:.1f}%"),
        ]
        for name, study in FAMILIES.items()
    ]
    columns = ["Kind of result", "Coverage (lowest)", "Width (greatest)", "False alarms (most)"]
    text = (
        f"{Table(columns, rows).markdown()}\n\nSafe thresholds missed their goal in at most "
        f"{max(measured('thresholds', 'misses')):.1f}% of samples."
    )
    return {(ROOT / "docs/uncertainty.md", "coverage"): text}


def coverage_chart() -> Figure:
    figure = Figure((9.5, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    random = np.random.default_rng(0)
    for ax, column, ideal in ((left, "coverage", 95), (right, "width", 1)):
        for place, study in enumerate(FAMILIES.values()):
            values = measured(study, column)
            heights = place + random.uniform(-0.28, 0.28, len(values))
            ax.scatter(values, heights, 12, _MET, alpha=0.6, linewidth=0)
        ax.axvline(ideal, color=_GUIDE, linewidth=0.8)
        _label(ax, list(FAMILIES), size=9)
    left.axvline(100 * LEAST_COVERAGE, color=_GUIDE, linewidth=0.8, linestyle=":")
    left.set_xlabel("95% intervals that covered the truth")
    left.xaxis.set_major_formatter("{x:g}%")
    right.set(xscale="log", xlabel="width, over the estimate's own 95% range")
    right.xaxis.set_major_formatter("{x:g}x")
    return figure


def _label(ax: Axes, names: list[str], size: int) -> None:
    ax.set_yticks(range(len(names)), names, size=size)
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)
    ax.spines[["top", "right", "left"]].set_visible(False)


def _write(blocks: Blocks, chart: Figure, name: str) -> None:
    for place, text in blocks.items():
        write_block(*place, text)
    chart.savefig(ROOT / "docs/images" / name, dpi=130, metadata={"Software": None})


def summarise_speed() -> None:
    _write(speed_blocks(), speed_chart(), "speed.png")


def summarise_coverage() -> None:
    _write(coverage_blocks(), coverage_chart(), "coverage.png")


if __name__ == "__main__":
    summarise_speed()
    summarise_coverage()
