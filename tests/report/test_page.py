import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tallymark
from tallymark.report import html_report

PROBE = """<script>
const table = document.querySelector(".sortable table");
const names = () => [...table.tBodies[0].rows].map(row => row.cells[0].textContent).join(" ");
const support = [...table.querySelectorAll("th")].at(-1);
support.click(); const rising = names(); support.click();
const pictures = [...document.images];
addEventListener("load", () => document.body.textContent = [
  "PROBE", rising, names(), window.hacked, pictures.filter(x => x.naturalWidth).length,
  performance.getEntriesByType("resource").length, "END"].join("|"));
</script>"""


def test_in_a_browser_the_page_sorts_shows_its_plots_and_runs_no_label(tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    hostile = "<img/src=x/onerror=hacked=1>"
    truth = ["big"] * 1200 + [hostile] * 30 + ["mid"] * 200
    scores = tallymark.curves(truth, np.linspace(0, 1, len(truth)), hostile)
    page = html_report(tallymark.confusion(truth, truth), scores=scores, title=hostile)
    (tmp_path / "r.html").write_text(page.replace("</body>", f"{PROBE}</body>"))
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        "--dump-dom",
    ]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [
        browser,
        *flags,
        f"--user-data-dir={tmp_path / 'profile'}",
        (tmp_path / "r.html").as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    name = hostile.replace("<", "&lt;").replace(">", "&gt;")
    assert re.search(r"PROBE\|(.*)\|END", shown)[1] == f"{name} mid big|big mid {name}||1|0"


def test_a_report_has_groups_and_comparisons_and_links_to_nothing(tmp_path):
    truth, old, new, group = np.random.default_rng(0).integers(2, size=(4, 200))
    results = {
        "old": tallymark.confusion_by(group, truth, old),
        "new": tallymark.confusion(truth, new),
    }
    page = html_report(
        results, tmp_path / "r.html", comparisons={"new": tallymark.compare(truth, old, new)}
    )
    assert (tmp_path / "r.html").read_text() == page
    assert all(text in page for text in ("Against old", "Groups, worst first", "Top confusions"))
    assert "http" not in page.replace("http-equiv", "")


@pytest.mark.compiled
def test_a_thousand_classes_take_under_a_megabyte():
    random = np.random.default_rng(0)
    truth = np.arange(50_000) % 1000
    predicted = np.where(random.random(50_000) < 0.7, truth, random.permutation(truth))
    page = html_report(tallymark.confusion(truth, predicted))
    assert page.count("<tr>") > 1000
    assert len(page.encode()) < 1e6


def test_a_report_of_the_wrong_things_is_refused():
    with pytest.raises(tallymark.InputError, match="needs a matrix"):
        html_report({"a": 1})
    with pytest.raises(tallymark.InputError, match="named after models"):
        html_report(
            tallymark.confusion([0], [0]), comparisons={"x": tallymark.compare([0], [0], [0])}
        )
