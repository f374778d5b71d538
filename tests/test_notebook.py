import io
import re

import nbclient
import nbformat
import pytest
from matplotlib.image import imread

import tallymark
from tallymark.notebook import explore


def test_a_slider_redraws_and_the_button_fits(paintings, paintings_file):
    explorer = explore(paintings_file)
    before = bytes(explorer.picture.value), explorer.tables.value
    explorer.t_land.value = 0.6
    assert explorer.matrix == tallymark.evaluate(
        tallymark.load_model("ratio", t_land=0.6), paintings
    )
    assert bytes(explorer.picture.value) != before[0]
    assert explorer.tables.value != before[1]
    explorer.fit_button.click()
    assert explorer.model == tallymark.fit(tallymark.load_model("ratio"), paintings)


def test_the_fitted_pair_outlasts_the_rounding_of_the_sliders_in_a_browser(paintings):
    explorer = explore(paintings)
    fitted = tallymark.fit(tallymark.load_model("ratio"), paintings)
    explorer.fit_button.click()
    for slider in (explorer.t_land, explorer.t_port):
        shown = format(slider.value, slider.readout_format)
        slider.set_state({"value": round(slider.value / slider.step) * slider.step})
        assert format(slider.value, slider.readout_format) == shown
    assert explorer.model == fitted
    explorer.t_port.value += explorer.t_port.step
    assert (explorer.model.t_land, explorer.model.t_port) == (fitted.t_land, explorer.t_port.value)


def test_the_sliders_reach_the_fitted_pair_before_the_button_is_pressed():
    labels = ["landscape", "other", "other", "portrait"]
    explorer = explore({"width": [8] * 4, "height": [0.5, 1.5, 24, 32], "label": labels})
    assert (explorer.t_land.min, explorer.t_port.max) == (0.125, 3.5)


@pytest.mark.compiled
def test_the_example_notebook_runs(root):
    notebook = nbformat.read(root / "examples" / "thresholds.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=300)
    assert "application/vnd.jupyter.widget-view+json" in notebook.cells[1].outputs[-1].data


def test_a_report_shows_its_plot_in_a_new_kernel_and_once_pyplot_has_drawn():
    sources = [
        "import tallymark\nreport = tallymark.score({'truth': [0, 1], 'predicted': [0, 1]})",
        "report.plot()",
        "from matplotlib import pyplot\npyplot.close(pyplot.figure())\nreport.plot()",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(notebook, timeout=300)
    for cell in notebook.cells[1:]:
        assert sum("image/png" in output.get("data", ()) for output in cell.outputs) == 1


def test_the_picture_follows_a_held_slider_and_keeps_no_trace_of_the_way(paintings):
    explorer = explore(paintings)
    assert (explorer.t_land.continuous_update, explorer.t_port.continuous_update) == (True, True)

    def greens(t_land):
        explorer.t_land.value = t_land
        red, green, blue, _ = imread(io.BytesIO(explorer.picture.value))[:, 450:].T
        return ((green > red + 0.1) & (green > blue + 0.1)).sum()

    few, many, again = map(greens, (0.5, 0.9, 0.5))
    assert again == few < many / 2


def test_results_show_as_tables_that_name_their_metric():
    truth, old, site = [0, 1] * 20, [0] * 40, [*"ab"] * 20
    table = {"truth": truth, "old": old, "new": truth, "site": site}
    report = tallymark.score(table, predicted=["old", "new"], by="site", metric="recall[1]")
    result, checks = report.results["new"], report.check("recall[1]>0.5")
    by_group, test = result.by_group("recall[1]"), result.comparison
    for shown in (
        report,
        report.ranking,
        by_group,
        by_group.gap,
        test,
        test.difference,
        checks,
        *checks,
    ):
        assert re.search(r"(?s)<table.*</table>", shown._repr_html_())
        assert "recall[1]" in shown._repr_html_()
    stored = tallymark.Report.from_json(report.to_json()).results["new"]
    for x in (result, stored):
        for shown in (x, x.intervals, x.interval("recall[1]"), x.intervals["recall[1]"]):
            assert re.search(r"recall\[1\]</td>.*0.839 to 1.000", shown._repr_html_())
        assert "recall[1]</td>" in x.metrics._repr_html_()
    assert all("<table" in x._repr_html_() for x in (report.rows, report.origin, result.run))
