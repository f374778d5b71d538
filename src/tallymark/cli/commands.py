"""Each command: one call of the library, whose result is printed."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

import tallymark
from tallymark.errors import InputError, plural, printable, quoted
from tallymark.inputs.documents import FORMAT, to_json
from tallymark.render.tables import Block, DisplayTable


def score(json: bool, scores: list[str], **options: Any) -> int:
    with _progress_bar() as progress:
        columns = _score_columns(scores, options.get("predicted", ()))
        report = tallymark.score(scores=columns, progress=progress, **_as_keywords(**options))
    return _show(report, json)


def merge(json: bool, **options: Any) -> int:
    return _show(tallymark.merge(**options), json)


def evaluate(json: bool, **options: Any) -> int:
    with _progress_bar() as progress:
        report = _call_quietly(tallymark.benchmark, _as_keywords(progress=progress, **options))
    return _show(report, json)


def demo(json: bool, **options: Any) -> int:
    return _show(_call_quietly(tallymark.demo, options), json)


def fit(**options: Any) -> int:
    rows = _call_quietly(tallymark.save_fitted, options)
    size = plural(rows.read, "row")
    if rows.dropped:
        size += f", {plural(rows.dropped, 'row')} dropped for a missing value"
    if rows.ignored:
        size += f", {rows.ignored:,} ignored"
    model = " for ".join(options[key] for key in ("model", "objective") if key in options)
    print(printable(f"Fitted {model} on a table of {size}: {options['out']}"))
    return 0


def predict(**options: Any) -> int:
    with _progress_bar() as progress:
        rows = _call_quietly(tallymark.save_predictions, options | {"progress": progress})
    gaps = f", and left {rows.dropped:,} empty" if rows.dropped else ""
    print(printable(f"Labelled {plural(rows.counted, 'row')}{gaps}: {options['out']}"))
    return 0


def models(json: bool) -> int:
    header = "name", "distribution", "version", "target"
    rows = [
        [name, plugin.distribution, plugin.version, plugin.target]
        for name, plugin in tallymark.available_models().items()
    ]
    if json:
        records = [dict(zip(header, row, strict=True)) for row in rows]
        print(to_json({"format": FORMAT, "models": records}))
    else:
        _print([DisplayTable(header, rows, labelled=len(header), widest=200)])
    return 0


def _as_keywords(
    all_slices: bool = False, where: Sequence[str] = (), **options: Any
) -> dict[str, Any]:
    """The options, with `--where` and `--all-slices` put in the form that the library takes."""
    for spec in where:
        column, equals, value = spec.partition("=")
        if not (column and equals) or column.endswith(("!", "<", ">")) or value.startswith("="):
            raise InputError(f"--where takes COLUMN=VALUE, as in split=test, not {quoted(spec)}.")
        options.setdefault("where", {}).setdefault(column.strip(), []).append(value)
    if all_slices and "slices" in options:
        raise InputError("--all-slices searches every column, so it takes no --slice. Keep one.")
    return options | {"slices": True} if all_slices else options


def _score_columns(specs: Iterable[str], models: Sequence[str]) -> dict[str, Any]:
    """Each class's score columns: a list, or a mapping by model if every `--score` names one."""
    columns: dict[str, list[tuple[str, str]]] = {}
    for spec in specs:
        label, _, column = spec.rpartition("=")
        if not (label.strip() and column):
            raise InputError(
                f"--score takes LABEL=COLUMN, as in --score spam=p_spam, not {quoted(spec)}."
            )
        model = max((name for name in models if label.startswith(f"{name}:")), key=len, default="")
        if model:
            label = label.removeprefix(f"{model}:")
        columns.setdefault(label, []).append((model, column))
    owners = [model for pairs in columns.values() for model, _ in pairs]
    if not any(owners):
        return {label: [column for _, column in pairs] for label, pairs in columns.items()}
    by_model = {label: dict(pairs) for label, pairs in columns.items()}
    if not all(owners) or sum(map(len, by_model.values())) < len(owners):
        raise InputError("Name a model in every --score or in none, and each of its classes once.")
    return by_model


def _call_quietly(job: Callable[..., Any], options: dict[str, Any]) -> Any:
    """Call a job with its prints sent to standard error, so that no plugin spoils the results."""
    with redirect_stdout(sys.stderr):
        return job(**options)


def _show(report: "tallymark.Report", json: bool) -> int:
    failed = len(report.checks.failures)
    if json:
        print(report.to_json())
        if failed:
            summary = f"tallymark: {failed:,} of {len(report.checks):,} checks failed."
            print(summary, file=sys.stderr)
    else:
        report._need_rows()
        _print(report._tables())
    return 1 if failed else 0


def _print(blocks: Iterable[Block]) -> None:
    """Print tables and paragraphs, in colour on a terminal."""
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
    # An empty line follows each block but the last.
    lines = [line for block in blocks for line in (*block.lines(width), [])][:-1]
    if not (sys.stdout.isatty() or os.environ.get("FORCE_COLOR")):
        print("\n".join("".join(text for text, _ in line).rstrip() for line in lines))
        return
    from rich.console import Console
    from rich.text import Text

    Console(soft_wrap=True).print(Text("\n").join(Text.assemble(*line) for line in lines))


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int | None], None] | None]:
    """A function to call with each number of rows read, if standard error is a terminal."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    done = bars.TextColumn("{task.completed:,.0f} rows")
    columns = bars.BarColumn(), done, bars.TimeRemainingColumn()
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=None)
        yield lambda rows, total: bar.update(task, advance=rows, total=total)
