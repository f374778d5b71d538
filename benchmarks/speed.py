"""Time tallymark beside the fastest alternatives, and write the results into the manual.

Each part that is run whole replaces its table in docs/timings.md, and the short tables and the
chart follow. The exit status is 1 if a target is missed.
"""

import argparse
import platform
import re
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.fresh_install import fresh_install
from benchmarks.growth import growth
from benchmarks.options import FORMATS, time_options
from benchmarks.summaries import summarise_speed
from benchmarks.tables import (
    TIMINGS,
    print_header,
    print_row,
    printed,
    read_block,
    times,
    write_block,
)
from benchmarks.timing import Race, duration
from benchmarks.workloads import LIBRARY_TARGET, SWEEPS, TARGETS
from tallymark._engine import jit, thread_count

PARTS = ("fresh", "targets", "options", "sweep", "growth")
PACKAGES = (
    "numpy numba scikit-learn torchmetrics torch pandas polars polars-ds duckdb pyarrow "
    "rapidstats fast-stats dask pysubgroup sliceline"
)


def fastest(race: Race, *, libraries_only: bool) -> tuple[str, float] | None:
    """The fastest of the others, and how many times as fast we are."""
    names = [other.name for other in race.others if other.library or not libraries_only]
    name = min(names, key=race.times.__getitem__, default=None)
    return None if name is None else (name, race.times[name] / race.times["tallymark"])


def read_limit(race: Race) -> str:
    return times(race.times["tallymark"] / race.times["read"]) if race.read else ""


def targets(pattern: str) -> list[str]:
    columns = (
        "work",
        "rows",
        "tallymark",
        "fastest alternative",
        "ratio",
        "target",
        "scikit-learn",
        "time over one read",
    )
    print_header("Targets", *columns)
    missed = []
    for target in (target for target in TARGETS if re.search(pattern, target.name)):
        (race := target.race(target.rows)).run(1.5)
        name, ratio = fastest(race, libraries_only=target.libraries_only)
        ours, learn = race.times["tallymark"], race.times.get("scikit-learn")
        goal = times(target.ratio) + ("" if ratio >= target.ratio else " **missed**")
        theirs = f"{name}, {duration(race.times[name])}"
        print_row(
            [
                target.name,
                f"{target.rows:,}",
                duration(ours),
                theirs,
                times(ratio),
                goal,
                times(learn / ours) if learn else "",
                read_limit(race),
            ]
        )
        missed += [f"{target.name}, {target.rows:,} rows: {times(ratio)}"] * (ratio < target.ratio)
        if target.most_reads and ours > target.most_reads * race.times["read"]:
            missed.append(f"{target.name}: {read_limit(race)} the time of one read")
    return missed


def sweep(pattern: str, most_rows: float) -> list[str]:
    print_header(
        "Sweep",
        "work",
        "rows",
        "tallymark",
        "against the fastest library",
        "against hand-written code",
        "time over one read",
    )
    missed = []
    for name, make, sizes in (each for each in SWEEPS if re.search(pattern, each.name)):
        for rows in (rows for rows in sizes if rows <= most_rows):
            (race := make(rows)).run(0.25)
            library = fastest(race, libraries_only=True)
            by_hand = [
                (race.times[o.name] / race.times["tallymark"], o.name)
                for o in race.others
                if not o.library
            ]
            cells = [
                f"{times(library[1])} {library[0]}" if library else "",
                f"{times(min(by_hand)[0])} {min(by_hand)[1]}" if by_hand else "",
            ]
            if library and library[1] < LIBRARY_TARGET:
                missed.append(f"{name}, {rows:,} rows: {cells[0]}")
                cells[0] = f"**{cells[0]}**"
            if by_hand and min(by_hand)[0] < 1:
                cells[1] = f"**{cells[1]}**"
            print_row(
                [
                    name,
                    f"{rows:,}",
                    duration(race.times["tallymark"]),
                    *cells,
                    read_limit(race) if rows >= 10**6 else "",
                ]
            )
    return missed


def machine() -> str:
    info = Path("/proc/cpuinfo")
    processor = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return (
        f"{processor[1] if processor else platform.machine()}, {thread_count()} threads, "
        f"{platform.system()}, Python {platform.python_version()};\n"
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
        + "."
    )


def missed_list(missed: list[str]) -> str:
    lines = "\n".join(f"- {miss}" for miss in missed)
    return f"Missed targets:\n\n{lines}" if missed else "Every target was met."


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS, help=", ".join(PARTS))
    parser.add_argument(
        "--only", default="", metavar="PATTERN", help="workloads whose name has this"
    )
    parser.add_argument("--most-rows", type=float, help="for the options and the sweep")
    parser.add_argument("--formats", nargs="+", choices=FORMATS, help="for the options")
    parser.add_argument("--no-write", action="store_true", help="only print the results")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)!r}; choose from {', '.join(PARTS)}")
    print(here := machine())
    jit.PATIENCE = 0  # the races are of a process that has run long enough to have compiled
    most_rows = options.most_rows or float("inf")
    parts = {
        "targets": lambda: targets(options.only),
        "sweep": lambda: sweep(options.only, most_rows),
        "options": lambda: time_options(options.only, most_rows, options.formats),
        "growth": growth,
        "fresh": lambda: fresh_install(options.only),
    }
    blocks, missed = {"machine": here}, []
    for part in options.parts:
        some = parts[part]()
        table = "" if part == "sweep" else printed[-1].markdown()  # which is too long to keep
        if some is None:  # the options have no targets
            blocks[part] = table
        else:
            blocks[part] = f"{table}\n\n{missed_list(some)}"
            missed += some
    print(f"\n{missed_list(missed)}\n")
    if options.no_write or options.only or options.most_rows or options.formats:
        print("The manual is unchanged, as it is with --no-write or after part of a run.")
    elif set(options.parts) != set(PARTS) and here != read_block(TIMINGS, "machine"):
        print("The manual is unchanged, since its other parts are of another machine or versions.")
    else:
        for name, text in blocks.items():
            write_block(TIMINGS, name, text)
        summarise_speed()
        print("The README and the manual now have these figures.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
