"""Each bad command line gets one line that names the cause."""

import gzip
import json
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallymark

MATRIX = json.loads(tallymark.confusion(["a"], ["a"]).to_json())
WEIGHTED = json.loads(tallymark.confusion(["a"], ["a"], weights=[0.5]).to_json())
PLUGIN = """
    import numpy as np

    class Model:
        features, labels = ({feature!r},), ("landscape", "portrait", "other")

        def __init__(self, code=0, **_):
            self.code = code

        def predict_codes(self, data):
            return np.full(len(data[{feature!r}]), self.code)
"""
FITS = """
        def fitted(self, data, truth_codes, *, weights):
            return Model(1)

        parameters = {parameters}
"""


def results(*entries):
    return json.dumps({"format": 1, "results": list(entries)})


@pytest.fixture(autouse=True)
def _files(write, paintings_file, install):
    for name, content in {
        "f.csv": "id,truth,predicted,p,g\n1,a,a,0.9,x\n2,b,a,,\n3,c,c,0.2,y\n",
        "full.csv": "id,truth,predicted,p,g\n4,a,a,0.9,x\n5,b,a,0.1,x\n6,c,c,0.2,y\n",
        "truth.csv": "id,truth\n3.0,c\n2.0,\n1.0,a\n",
        "no-id.csv": "id,truth\n3,c\n ,b\n1,a\n",
        "gaps.csv": "width,height,label,g\n1,1,other,x\n1,2,portrait,\n",
        "header.csv": "width,height,label\n",
        "labelled.csv": "width,height,Predicted\n1,1,x\n",
        "titled.csv": "A title\none,two\n1,2\n",
        "wide.csv": "truth,predicted" + ",x" * 50_000 + "\n",
        "long.csv": "truth,predicted\na,a\nb," + "x" * 16_100_000 + "\n",
        "untidy.csv": "truth,predicted\na,a\n,,,\nb\n",
        "f.jsonl": '{"truth": "a", "predicted": "a"}\n\n{"truth": "a"}\n',
        "comment.jsonl": '# exported today\n{"truth": "a", "predicted": "a"}\n',
        "bad.toml": "[tool",
        "bare.json": json.dumps(MATRIX),
        "weighted.json": json.dumps(WEIGHTED),
        "nameless.json": results({"matrix": MATRIX}),
        "no-matrix.json": results({"name": "m", "matrix": None}),
        "by.json": results({"name": "m", "matrix": MATRIX, "by": ["g"]}),
        "group.json": results(
            {"name": "m", "matrix": MATRIX, "by": ["g"], "groups": [{"group": [1, 2]}]}
        ),
    }.items():
        write(name, content)
    columns = {"truth": ["a", "b"], "predicted": ["a", None], "w": [[1], [2]], "p": [0.5, None]}
    pq.write_table(pa.table(columns), "f.parquet")
    write("f.parquet.gz", gzip.compress(Path("f.parquet").read_bytes()))
    install("fixed", "fixed", PLUGIN.format(feature="width"))
    install("titled", "titled", PLUGIN.format(feature="title"))
    for name, parameters in {"forgetful": "{}", "opaque": "{'x': object()}"}.items():
        install(name, name, PLUGIN.format(feature="width") + FITS.format(parameters=parameters))


REFUSED = {
    "demo --model ratio --model ratio": "given twice",
    "demo --model titled": "reads 'title'",
    "demo --seed -1": "--seed must be a whole number from 0 up",
    "evaluate paintings.csv --model fixed --fit": "cannot be fitted",
    "evaluate paintings.csv --model fixed:code=7": "'fixed:code=7': The model",
    "evaluate paintings.csv --model ratio --truth Width": "both the truth and a feature",
    "evaluate gaps.csv --model ratio --by g": "'g' is empty in 1 row, first on line 3",
    "evaluate header.csv --model ratio": "no rows below the header",
    "fit paintings.csv --model forgetful --out m.json": "predicts otherwise when it is rebuilt",
    "fit paintings.csv --model opaque --out m.json": "not plain JSON",
    "fit paintings.csv --model ratio --out .": "is a folder",
    "predict labelled.csv --model ratio --out x.csv": "a column 'predicted' already",
    "score nothing*.csv": "no such file",
    "score titled.csv": "The columns are 'one', 'two'",
    "score wide.csv": "the limit is 50,000",
    "score long.csv": "is too long",
    "score untidy.csv": "line 4 has 1 cell",
    "score f.jsonl": "'predicted' is empty in 1 row, first on line 3",
    "score comment.jsonl": "Remove what is before its first bracket",
    "score f.parquet": "'predicted' is empty in 1 row, first in row 2",
    "score f.parquet --weight w": "'w' is a list",
    "score f.parquet.gz": "cannot be read inside gzip",
    "score f.csv --config bad.toml": "not valid TOML",
    "score f.csv --junit x.xml": "there are none",
    "score f.csv --ignore a,b,c": "no rows are left",
    "score f.csv --max-classes 0": "--max-classes must be a whole number from 1 up",
    "score full.csv --score a=p --threshold 0.5": "needs two classes",
    "score f.csv full.csv --score a=p": "f.csv: 'p' is empty in 1 row, first on line 3",
    "score full.csv f.csv --score a=p": "f.csv: 'p' is empty in 1 row, first on line 3",
    "score f.csv --truth-file truth.csv --id id": "line 3 (its id is on line 3 of truth.csv)",
    "score f.csv --truth-file no-id.csv --id id": "'id' is empty in 1 row, first on line 3",
    "score f.csv --require gap(log_loss)<1": "that needs --score",
    "merge nameless.json": "missing required field `name`",
    "merge no-matrix.json": "has no matrix",
    "merge by.json": "a value for each column",
    "merge group.json": "$.results[0].groups[0]",
    "merge bare.json weighted.json": "not grouped and weighted as",
}


@pytest.mark.parametrize("command", REFUSED)
def test_a_bad_command_is_refused_with_its_cause(command, cli):
    assert REFUSED[command] in cli(*shlex.split(command)).refusal


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("--score a=p --require accuracy>0", "no predicted labels"),
        ("--score a=p --score b=p --score c=p --require interval(roc_auc)>0", "10 rows or more"),
        ("--score a=p --score b=p --score c=p --score d=p --require roc_auc>0", "no rows of 'd'"),
    ],
)
def test_a_requirement_that_cannot_be_judged_fails(options, reason, cli):
    ran = cli("score", "full.csv", "--json", *options.split())
    assert ran.status == 1
    assert reason in ran.json["requirements"][0]["detail"]


@pytest.mark.parametrize(
    ("error", "status", "said"),
    [
        (MemoryError(), 2, "not enough memory"),
        (OSError(28, "No space left", "x.html"), 2, "x.html: No space left."),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_trouble_of_the_machine_gives_no_traceback(error, status, said, cli, monkeypatch):
    def fail(**_):
        raise error

    monkeypatch.setattr("tallymark.cli.commands.score", fail)
    ran = cli("score", "f.csv")
    assert ran.status == status
    assert said in ran.err
