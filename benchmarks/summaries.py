"""The short tables and charts of the README and the manual, read off the appendices.

The benchmark and the simulation end by writing them. `python -m benchmarks.summaries` writes them
again without measuring anything.
"""

import re
from pathlib import Path
from typing import NamedTuple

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

LEAST_COVERAGE, MOST_WIDTH = 0.92, 1.5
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
    "Metrics of counts": ["wilson", "intervals", "counts", "compare"],
    "Metrics of scores": ["auc", "scores", "points"],
    "With clusters or weights": [
        "clustered_counts",
        "clustered_scores",
        "clustered_points",
        "shared",
    ],
    "Gaps between groups": ["gaps", "clustered_gaps"],
    "Your own metric": ["own", "clustered_own"],
    "Losses of overconfident models": ["confident"],
    "Rows that a sample often lacks": ["unseen"],
    "Rare clusters that fail utterly": ["rare"],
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


class Measured(NamedTuple):
    """The figures of some studies. Coverage and false alarms are percentages."""

    coverage: list[float]
    widths: list[float]
    false_alarms: list[float]


def measured(studies: list[str]) -> Measured:
    found = Measured([], [], [])
    for study in studies:
        for row in read_table(SIMULATIONS, study):
            for column, cell in row.items():
                if figures := re.match(r"(\d+\.\d), (\d+\.\d\d)[^;]*(?:; (.*), (.*))?", cell):
                    coverage, width, *alarms = (float(x) for x in figures.groups() if x)
                    found.coverage.append(coverage)
                    found.widths.append(width)
                    found.false_alarms.extend(alarms)
                elif cell.endswith("%") and (study == "shared" or "called different" in column):
                    found.false_alarms.append(float(cell[:-1]))
    return found


def coverage_blocks() -> Blocks:
    rows = []
    for name, studies in FAMILIES.items():
        coverage, widths, alarms = measured(studies)
        rows.append(
            [
                name,
                f"{np.median(coverage):.1f}% ({min(coverage):.1f}%)",
                f"{np.median(widths):.2f} ({max(widths):.2f})",
                f"{np.median(alarms):.1f}% ({max(alarms):.1f}%)" if alarms else "",
            ]
        )
    columns = ["Kind of result", "Coverage (lowest)", "Width (greatest)", "False alarms (most)"]
    found, misses = (
        [float(row[column][:-1]) for row in read_table(SIMULATIONS, study)]
        for study, column in (("compare", "3 standard errors found"), ("thresholds", "misses"))
    )
    text = (
        f"{Table(columns, rows).markdown()}\n\n"
        f"Paired tests of counts found at least {min(found):.0f}% of differences of three standard "
        f"errors, and safe thresholds missed their goal in at most {max(misses):.1f}% of samples."
    )
    return {(ROOT / "docs/uncertainty.md", "coverage"): text}


def coverage_chart() -> Figure:
    figure = Figure((9.5, 3.4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    random = np.random.default_rng(0)
    for place, studies in enumerate(FAMILIES.values()):
        coverage, widths, _ = map(np.array, measured(studies))
        heights = place + random.uniform(-0.28, 0.28, len(coverage))
        for ax, values, missed in (
            (left, coverage, coverage < 100 * LEAST_COVERAGE),
            (right, widths, widths > MOST_WIDTH),
        ):
            ax.scatter(values, heights, 12, np.where(missed, _MISSED, _MET), alpha=0.6, linewidth=0)
    for ax, ideal, target in ((left, 95, 100 * LEAST_COVERAGE), (right, 1, MOST_WIDTH)):
        ax.axvline(ideal, color=_GUIDE, linewidth=0.8)
        ax.axvline(target, color=_GUIDE, linewidth=0.8, linestyle=":")
        _label(ax, list(FAMILIES), size=9)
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
