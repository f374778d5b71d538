import nbclient
import nbformat
import pytest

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


@pytest.mark.compiled
def test_the_example_notebook_runs(root):
    notebook = nbformat.read(root / "examples" / "thresholds.ipynb", as_version=4)
    nbclient.execute(notebook, timeout=300)
    assert "application/vnd.jupyter.widget-view+json" in notebook.cells[1].outputs[-1].data
