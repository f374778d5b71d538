"""Standard output and the progress bar."""

import os
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from tallymark.counts.display import detail_tables
from tallymark.render.tables import Table, printable
from tallymark.report import sections
from tallymark.report.results import Report

_MOST_ROWS = 20


def show(blocks: Iterable[Table | list[str]]) -> None:
    """Print tables and paragraphs (whose first line is a heading), in colour on a terminal."""
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
    lines: list[list[tuple[str, str]]] = []
    for block in blocks:
        if isinstance(block, Table):
            lines += block.lines()
        else:
            lines.append([(printable(block[0]), "bold")])
            for text in block[1:]:
                wrapped = textwrap.wrap(
                    printable(text), width, initial_indent=" ", subsequent_indent="   "
                )
                lines += [[(line, "")] for line in wrapped]
        lines.append([])
    if not (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")):
        print("\n".join("".join(text for text, _ in line).rstrip() for line in lines[:-1]))
        return
    from rich.console import Console
    from rich.text import Text

    Console(soft_wrap=True).print(Text("\n").join(Text.assemble(*line) for line in lines[:-1]))


def show_report(report: Report) -> None:
    """The headline first, each model's detail next, and the requirements last."""
    blocks: list[Table | list[str]] = [
        [report.title, *sections.remarks(report)],
        sections.headline(report),
    ]
    blocks += sections.comparisons(report)
    for result in report.results:
        if len(report.results) > 1:
            blocks.append([f"== {result.name} =="])
        blocks += [] if result.matrix is None else detail_tables(result.matrix)
        blocks += [
            *sections.score_tables(result),
            *sections.group_tables(report, result, _MOST_ROWS),
        ]
    show([*blocks, *sections.check_tables(report, _MOST_ROWS)])


@contextmanager
def progress(total: int | None, unit: str = "rows") -> Iterator[Callable[[int], None]]:
    """A function to call with each amount done. It draws a bar if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.BarColumn(),
        bars.TextColumn(f"{{task.completed:,.0f}} {unit}"),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=total)
        yield lambda done: bar.advance(task, done)
