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
        report = _quietly(tallymark.benchmark, _as_keywords(progress=progress, **options))
    return _show(report, json)


def demo(json: bool, **options: Any) -> int:
    return _show(_quietly(tallymark.demo, options), json)


def fit(**options: Any) -> int:
    rows = _quietly(tallymark.save_fitted, options)
    dropped = f", {plural(rows.dropped, 'row')} dropped for a missing value" * bool(rows.dropped)
    dropped += f", {rows.ignored:,} ignored" * bool(rows.ignored)
    what = " for ".join(options[x] for x in ("model", "objective") if x in options)
    size = plural(rows.read, "row")
    print(printable(f"Fitted {what} on a table of {size}{dropped}: {options['out']}"))
    return 0


def predict(**options: Any) -> int:
    with _progress_bar() as progress:
        rows = _quietly(tallymark.save_predictions, options | {"progress": progress})
    gaps = f", and left {rows.dropped:,} empty" * bool(rows.dropped)
    print(printable(f"Labelled {plural(rows.counted, 'row')}{gaps}: {options['out']}"))
    return 0


def models(json: bool) -> int:
    header = "name", "distribution", "version", "target"
    rows = [
        [x, i.distribution, i.version, i.target] for x, i in tallymark.available_models().items()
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
    """The options that the library takes in another form."""
    for spec in where:
        column, equals, value = spec.partition("=")
        if not (column and equals) or column.endswith(("!", "<", ">")) or value.startswith("="):
            raise InputError(f"--where takes COLUMN=VALUE, as in split=test, not {quoted(spec)}.")
        options.setdefault("where", {}).setdefault(column.strip(), []).append(value)
    if all_slices and "slices" in options:
        raise InputError("--all-slices searches every column, so it takes no --slice. Keep one.")
    return options | {"slices": True} if all_slices else options


def _score_columns(specs: Iterable[str], models: Sequence[str]) -> dict[str, Any]:
    """Each class's columns: in a list or, where each starts with a model's name, by model."""
    columns: dict[str, list[tuple[str, str]]] = {}
    for spec in specs:
        label, _, column = spec.rpartition("=")
        if not (label.strip() and column):
            raise InputError(
                f"--score takes LABEL=COLUMN, as in --score spam=p_spam, not {quoted(spec)}."
            )
        model = max((name for name in models if label.startswith(f"{name}:")), key=len, default="")
        columns.setdefault(label.removeprefix(model and f"{model}:"), []).append((model, column))
    owners = [model for pairs in columns.values() for model, _ in pairs]
    if not any(owners):
        return {label: [column for _, column in pairs] for label, pairs in columns.items()}
    by_model = {label: dict(pairs) for label, pairs in columns.items()}
    if not all(owners) or sum(map(len, by_model.values())) < len(owners):
        raise InputError("Name a model in every --score or in none, and each of its classes once.")
    return by_model


def _quietly(job: Callable[..., Any], options: dict[str, Any]) -> Any:
    """What a plugin prints must not get into the results."""
    with redirect_stdout(sys.stderr):
        return job(**options)


def _show(report: "tallymark.Report", json: bool) -> int:
    failed = len(report.checks.failures)
    if json:
        print(report.to_json())
        if failed:
            said = f"tallymark: {failed:,} of {len(report.checks):,} checks failed."
            print(said, file=sys.stderr)
    else:
        report._need_rows()
        _print(report._tables())
    return 1 if failed else 0


def _print(blocks: Iterable[Block]) -> None:
    """Print tables and paragraphs, in colour on a terminal."""
    width = max(60, shutil.get_terminal_size((120, 24)).columns)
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
