"""What every reporting command does before and after its work: requirements and output files."""

import argparse
import os
import sys
import tomllib
import warnings
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from tallymark.cli.terminal import show_report
from tallymark.errors import InputError, listed
from tallymark.files.atomic import replacing, write_text
from tallymark.inputs.seeds import check_seed
from tallymark.report.analysis import Rows
from tallymark.report.document import report_json
from tallymark.report.gate import Requirement, junit_xml
from tallymark.report.page import report_html
from tallymark.report.results import Report
from tallymark.uncertainty.bounds import check_level

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PICTURES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, an output that cannot be written or would replace something."""
    taken = {Path(name).resolve(): "an input" for name in inputs if name}
    for name in filter(None, outputs):
        path = Path(name).resolve()
        if path in taken:
            raise InputError(f"{name} is also {taken[path]} of this command. Choose another name.")
        if path.is_dir():
            raise InputError(f"{name} is a folder. Name a file.")
        if not (Path(name).exists() and not path.is_file()) and not (
            path.parent.is_dir() and os.access(path.parent, os.W_OK)
        ):
            raise InputError(f"{name} cannot be written: its folder is missing or read-only.")
        taken[path] = "another output"


class Reporter:
    """Checks the reporting options at the start, and acts on them at the end."""

    def __init__(
        self, options: argparse.Namespace, inputs: Iterable[str | None], *outputs: str | None
    ) -> None:
        self._options = options
        check_level(options.level, "--level")
        check_seed(options.seed)
        check_outputs([options.html, options.plot, options.junit, *outputs], inputs)
        configured = (
            _configured(options.config) if options.config or options.command != "demo" else []
        )
        self._requirements = list(
            map(Requirement.parse, dict.fromkeys([*configured, *options.require]))
        )
        if options.junit and not self._requirements:
            raise InputError("--junit writes the requirements, and there are none. Pass --require.")
        if options.plot:
            if Path(options.plot).suffix.lower() not in _PICTURES:
                raise InputError(f"--plot needs a file ending in one of {listed(_PICTURES)}.")
            import tallymark.plot  # noqa: F401  (a missing extra is reported before the work)

    def finish(
        self, report: Report, rows: Rows | None = None, draw: "Callable[[], Figure] | None" = None
    ) -> int:
        """Judge the requirements, write and print the report, and return the exit status."""
        options = self._options
        report = attrs.evolve(report, level=options.level, seed=options.seed)
        if (matrix := report.results[0].matrix) is not None:
            if not matrix.total:
                raise InputError("no rows are left to score: all were dropped, void or weightless.")
            matrix.find_metric(report.metric)
        checks = [check for rule in self._requirements for check in rule.checks(report, rows)]
        report = attrs.evolve(report, checks=checks)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            self._write_files(report, draw)
        failed = [check for check in checks if not check.passed]
        if options.json:
            print(report_json(report))
            if failed:
                print(
                    f"tallymark: {len(failed):,} of {len(checks):,} checks failed.", file=sys.stderr
                )
        else:
            show_report(report)
        return 1 if failed else 0

    def _write_files(self, report: Report, draw: "Callable[[], Figure] | None") -> None:
        options = self._options
        wanted = options.plot or (options.html and find_spec("matplotlib"))
        figures = [draw()] if draw and wanted else []
        page = report_html(report, figures) if options.html else ""
        if options.plot:
            with replacing(options.plot) as path:
                (figures[0] if figures else _default_figure(report)).savefig(
                    path, format=Path(options.plot).suffix[1:].lower(), dpi=120
                )
        if options.html:
            write_text(options.html, page)
        if options.junit:
            write_text(options.junit, junit_xml(report.checks))


def _default_figure(report: Report) -> "Figure":
    from tallymark.plot.figures import matrices_figure, scores_figure

    if (scores := report.results[0].scores) is not None:
        return scores_figure(scores)
    return matrices_figure({r.name: r.matrix for r in report.results if r.matrix is not None})


def _configured(name: str | None) -> list[str]:
    """The rules in `[tool.tallymark]`. A setting that is not understood is never passed over."""
    nearby = (folder / "pyproject.toml" for folder in (Path.cwd(), *Path.cwd().parents))
    path = Path(name) if name else next(filter(Path.is_file, nearby), None)
    if path is None:
        return []
    try:
        tools = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    settings = tools.get("tallymark", {}) if isinstance(tools, dict) else None
    rules = (
        settings.get("require", [])
        if isinstance(settings, dict) and settings.keys() <= {"require"}
        else None
    )
    if (
        not isinstance(rules, list)
        or not all(isinstance(rule, str) for rule in rules)
        or (name and not settings)
    ):
        raise InputError(
            f'{path}: [tool.tallymark] takes one setting, such as require = ["macro_f1>=0.7"].'
        )
    return rules
