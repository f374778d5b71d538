"""What the page holds, whatever a browser makes of it."""

import re
import sys

import numpy as np
import pandas as pd
import pytest

import tallymark
from tallymark.report import html_report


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
    assert all(text in page for text in ("Against old", "surely weak first", "Top confusions"))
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
            tallymark.confusion([0], [0]), comparisons={"x": tallymark.compare(*[[0, 0]] * 3)}
        )


def test_imagenet_is_one_small_file_that_gives_each_class_its_mistakes(data):
    page = tallymark.score(data / "imagenet.csv").to_html()
    assert len(page.encode()) < 2e6
    assert re.search(r"left\">60</td>((?!</tr>).)*taken for 57 \(9\), 52 \(7\), 61 \(4\)<", page)
    rows = pd.read_csv(data / "imagenet.csv").query("truth != predicted")
    assert page.count("taken for") == rows.truth.nunique()


def test_classes_past_the_thousandth_are_listed_too():
    page = html_report(tallymark.confusion([*range(1200), 0], [*range(1200), 1199]))
    assert all(f'left">{label}</td>' in page for label in range(1200))


def test_the_page_says_where_it_came_from(cli, write):
    for name in ("a.csv", "b.csv"):
        write(name, "y,guess,p_cat\ncat,cat,0.9\ndog,cat,0.6\n,cat,0.5\nvoid,cat,0.1\n")
    options = "--truth=y --predicted=guess --score=cat=p_cat --missing=drop --ignore=void"
    page = tallymark.Report.from_json(
        cli("score", "*.csv", *options.split(), "--json").out
    ).to_html()
    origin = re.sub("<.*?>", " ", page[page.rindex("Where this came from") :])
    for text in (options, "a.csv, b.csv", "p_cat for the class cat", "2 dropped, 2 ignored"):
        assert text in origin
    assert re.search(r"truth +y +predicted +guess .* tallymark \d", origin)
    assert all(f">{x}</text>" in page for x in ("guess: ROC", "cat (p_cat): AUC 1.000"))


def test_every_label_of_rows_with_several_is_listed():
    table = {"truth": [{f"t{i}", "all"} for i in range(50)], "predicted": [{"all"}] * 50}
    page = tallymark.score(table).to_html()
    assert all(f">t{i}</td>" in page for i in range(50))


def test_without_matplotlib_the_page_says_what_its_plots_need(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = tallymark.score({"truth": [0, 1], "p": [0.2, 0.9]}, scores={1: "p"}).to_html()
    assert ("<svg" in page, '"plot" extra' in page) == (False, True)
