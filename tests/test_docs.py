"""The examples of the README and the manual run, and print what the pages say."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

pytestmark = pytest.mark.compiled
ROOT = Path(__file__).parents[1]
TEXTS = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


@pytest.mark.parametrize("page", [page for page, text in TEXTS.items() if ">>>" in text])
def test_python_examples(page, paintings_file):
    blocks = re.findall(r"(?s)```pycon\n(.*?)```", TEXTS[page])
    text = "".join(blocks).replace("\n\n", "\n<BLANKLINE>\n")
    examples = doctest.DocTestParser().get_doctest(text, {}, page, page, 0)
    assert doctest.DocTestRunner().run(examples).failed == 0


@pytest.mark.parametrize("page", [page for page, text in TEXTS.items() if "$ tallymark" in text])
def test_command_examples(page, cli, write, paintings_file):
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
    frame[["id", "truth"]].to_csv("truth.csv", index=False)
    for line in re.findall(r"(?m)^\$ tallymark (.*)", TEXTS[page].replace("\\\n", "")):
        command, _, output = line.partition(" > ")
        ran = cli(*shlex.split(command))
        assert ran.status == 0, (line, ran)
        if output:
            write(output, ran.out)


def test_the_metrics_page_is_made_from_the_catalogue():
    up_to_date = runpy.run_path(ROOT / "docs" / "make_metrics.py")["up_to_date"]
    assert up_to_date(TEXTS["metrics.md"]) == TEXTS["metrics.md"]
    assert "`quadratic_kappa`" in TEXTS["metrics.md"]
