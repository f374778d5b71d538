"""The examples of the README and the manual run, and print what the pages say."""

import doctest
import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tallymark
from benchmarks import coverage, summaries, tables

pytestmark = pytest.mark.compiled
ROOT = Path(__file__).parents[1]
TEXTS = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FLAGS = doctest.ELLIPSIS


@pytest.fixture
def example_files(paintings_file):
    """The files that the pages name without making them."""
    shutil.copytree(ROOT / "docs/data", "docs/data")
    runpy.run_path(ROOT / "docs/make_logs.py", run_name="__main__")
    random = np.random.default_rng(0)
    scores = random.random(500)
    truth = np.where(random.random(500) < scores, "spam", "ham")
    columns = {
        "id": range(500),
        "truth": truth,
        "old": np.where(scores > 0.5, "spam", "ham"),
        "new": truth,
    }
    frame = pd.DataFrame(columns | {"p_spam": scores, "site": random.choice([*"ab"], 500)})
    frame.to_csv("predictions.csv", index=False)
    frame[:250].to_csv("monday.csv", index=False)
    frame[250:].to_csv("tuesday.csv", index=False)
    frame[["id", "truth"]].to_csv("truth.csv", index=False)


@pytest.mark.parametrize(
    "page", [page for page, text in TEXTS.items() if ">>>" in text or "$ tallymark" in text]
)
def test_a_pages_examples_run_in_order_and_print_what_it_shows(page, cli, write, example_files):
    """In what an example shows, `...` stands for any text. A command must show some output."""
    names = {}
    for language, block in re.findall(r"(?s)```(pycon|console)\n(.*?)```", TEXTS[page]):
        if language == "pycon":
            text = block.replace("\n\n", "\n<BLANKLINE>\n")
            examples = doctest.DocTestParser().get_doctest(text, names, page, page, 0)
            runner = doctest.DocTestRunner(optionflags=FLAGS)
            assert runner.run(examples, clear_globs=False).failed == 0
            names = examples.globs
            continue
        commands = r"(?m)^\$ tallymark (.*)\n((?:(?!\$ ).*\n)*)"
        for line, shown in re.findall(commands, block.replace("\\\n", "")):
            command, _, output = line.partition(" > ")
            ran = cli(*shlex.split(command))
            assert ran.status == 0, (line, ran)
            flags = FLAGS | doctest.NORMALIZE_WHITESPACE  # since lines wrap at the terminal's width
            assert output or shown.strip(".\n"), f"{line} shows nothing to check"
            assert output or doctest.OutputChecker().check_output(shown, ran.out, flags), ran.out
            if output:
                write(output, ran.out)


def test_the_readme_opens_with_a_verdict_and_a_weak_slice():
    opening = " ".join(TEXTS["README.md"].split("\n")[:20])
    assert re.search(r"\$ tallymark .* is better than .* is weak where ", opening)


def test_the_reference_has_each_public_name_once():
    listed = re.findall(r"::: tallymark\.(\w+)", TEXTS["api.md"] + TEXTS["more-names.md"])
    assert sorted([*listed, "metrics"]) == sorted(tallymark.__all__)


def test_the_short_tables_are_those_of_the_appendices():
    """If not, run `python -m benchmarks.summaries`."""
    for place, text in (summaries.speed_blocks() | summaries.coverage_blocks()).items():
        assert tables.read_block(*place) == text


def test_every_study_has_its_table_in_the_appendix_and_counts_in_the_summary():
    for name, (_, columns, _, settings) in coverage.STUDIES.items():
        rows = tables.read_table(tables.SIMULATIONS, name)
        assert (list(rows[0]), len(rows)) == (columns, len(settings)), name
    assert {"thresholds", "slices", "sizes", *summaries.FAMILIES.values()} == {
        "real",
        *coverage.STUDIES,
    }


def test_a_summary_reads_every_form_of_cell_and_a_block_spares_its_page(tmp_path, monkeypatch):
    page = tmp_path / "page.md"
    page.write_text("before\n<!-- generated: study -->\nstale\n<!-- end -->\nafter\n")
    rows = [["95.1%", "1.02"], ["-", "12.05"]]
    tables.write_block(page, "study", tables.Table(["coverage", "width"], rows).markdown())
    monkeypatch.setattr(summaries, "SIMULATIONS", page)
    found = [summaries.measured("study", x).tolist() for x in ("coverage", "width", "power")]
    assert found == [[95.1], [1.02, 12.05], []]
    assert re.fullmatch(
        r"(?s)before\n<!-- generated: study -->\s+\|.*\|\s+<!-- end -->\nafter\n", page.read_text()
    )


def test_the_metrics_page_is_made_from_the_catalogue():
    up_to_date = runpy.run_path(ROOT / "docs" / "make_metrics.py")["up_to_date"]
    assert up_to_date(TEXTS["metrics.md"]) == TEXTS["metrics.md"]
    assert "`quadratic_kappa`" in TEXTS["metrics.md"]
