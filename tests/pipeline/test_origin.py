"""A report says where it came from, and nothing that is unsafe to pass on."""

import pickle
import shlex
from importlib.metadata import version

import numpy as np
import pandas as pd
import pytest

from tallymark import Report, __version__, merge, score
from tallymark.pipeline.origin import origin_of, recorded, recorded_command

ROWS = "label,old,new,p,q,site,w\ncat,cat,cat,0.9,0.8,a,1\ndog,cat,dog,0.6,0.1,b,2\n"


def test_the_version_is_the_installed_one_and_heads_the_changelog(root):
    assert __version__ == version("tallymark")
    assert (root / "CHANGELOG.md").read_text().split("\n## ")[1].startswith(__version__)


def test_a_call_keeps_every_file_and_column_through_json_and_pickle(write):
    write("a.csv", ROWS), write("b.csv", ROWS)
    report = score("*.csv", None, ["old", "new"], scores={"cat": ["p", "q"]}, by="site")
    for found in (report, Report.from_json(report.to_json()), pickle.loads(pickle.dumps(report))):
        origin = found.origin
        assert origin.call == (
            "tallymark.score('*.csv', None, ['old', 'new'], scores={'cat': ['p', 'q']}, by='site')"
        )
        assert (origin.files, origin.version) == (("a.csv", "b.csv"), __version__)
        assert origin.columns == (
            ("truth", "label"),
            ("predicted", "old"),
            ("predicted", "new"),
            ("by", "site"),
        )
        assert origin.scores == (("old", "cat", "p"), ("new", "cat", "q"))


def test_the_command_line_can_be_run_again(cli, write):
    words = ["score", write("my rows.csv", ROWS), "--predicted=old", "--require", "mcc>0", "--json"]
    ran = cli(*words)
    assert shlex.split(ran.json["origin"]["call"]) == ["tallymark", *words]
    called = score("my rows.csv", predicted="old", require="mcc>0")
    assert called.origin.call.startswith("tallymark.score(")
    assert called == Report.from_json(ran.out)


def test_sums_keep_the_origins_of_their_parts(write):
    a, b, c = (score(write(f"{x}.csv", ROWS), predicted="old") for x in "abc")
    total = a + b + c
    assert total.origin.files == ("a.csv", "b.csv", "c.csv")
    assert total.origin.parts == (a.origin, b.origin, c.origin)
    merged = merge([write("ab.json", (a + b).to_json()), write("c.json", c.to_json())]).origin
    assert merged.call == "tallymark.merge(['ab.json', 'c.json'])"
    assert merged.files == ("ab.json", "c.json", *total.origin.files)
    assert (merged.parts, merged.columns) == (total.origin.parts, a.origin.columns)


@pytest.mark.parametrize("kind", [dict, pd.DataFrame, lambda x: [x, x], lambda x: iter([x])])
def test_no_row_gets_into_the_call(kind):
    table = {"truth": [0, 1], "predicted": np.array([0, 1]), "patient": ["Ann", "Bob"]}
    assert "Ann" not in score(kind(table)).to_json() + score(data=kind(table)).to_json()


def test_addresses_and_secrets_are_hidden():
    @recorded
    def benchmark(models, **options):
        return origin_of().call

    address, model = "tls://me:hunter2@cluster.invalid:8786", "llm:size=3,api_key=hunter2,top=1"
    calls = [benchmark([model, "llm:url=https://me:hunter2@a.invalid,top=1"], scheduler=address)]
    for words in (["--scheduler", address], [f"--scheduler={address}"]):
        with recorded_command(["evaluate", *words, "--model", model]):
            calls.append(benchmark(model))
    for call in calls:
        assert ("hunter2" in call, "cluster" in call) == (False, False)
        assert "llm:size=3,api_key=<hidden>,top=1" in call
