import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tallymark
from tallymark import evaluate, fit, load_model


def test_the_main_job(cli, data):
    out = cli("evaluate", data / "tate_paintings.csv", "--model", "ratio").out
    assert re.search(r"landscape +62\.9% \(924\) +14\.5% \(213\) +22\.6% \(332\)", out)
    assert re.search(r"accuracy +0\.468 \(0\.454 to 0\.483\)", out)


def test_the_demo_compares_both_models_in_colour(cli, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("COLORTERM", "truecolor")
    monkeypatch.setenv("TERM", "xterm")
    out = cli("demo", "--rows", 500).out
    for text in (
        "synthetic",
        "Against ratio",
        "commonest class",
        "fit time",
        "rows per second",
        "48;2;",
    ):
        assert text in out


def test_parameters_and_any_case_of_a_models_labels(cli, paintings):
    frame = pd.DataFrame(paintings)
    frame.assign(label=np.where(frame.index % 2, frame.label.str.upper(), frame.label)).rename(
        columns=str.title
    ).to_parquet("p.parquet")
    found = cli("evaluate", "p.parquet", "--model", "ratio:t_land=.85,t_port=1.15", "--json").matrix
    assert found == evaluate(load_model("ratio", t_land=0.85, t_port=1.15), paintings)


def test_fit_reports_on_the_held_out_rows_only(cli, paintings, paintings_file):
    ran = cli(
        "evaluate",
        paintings_file,
        "--model",
        "ratio",
        "--fit",
        "--test",
        0.3,
        "--seed",
        4,
        "--json",
    )
    parts, frame = tallymark.split(paintings["label"], 0.3, seed=4), pd.DataFrame(paintings)
    assert ran.json["reported_rows"] == parts.test.tolist()
    assert ran.matrix == evaluate(
        fit(load_model("ratio"), frame.iloc[parts.train]), frame.iloc[parts.test]
    )
    assert "180 held-out test rows" in ran.json["notes"][0]


def test_folds_equal_the_librarys(cli, paintings, paintings_file):
    found = cli(
        "evaluate", paintings_file, "--model", "ratio", "--folds", 3, "--groups", "width", "--json"
    ).matrix
    assert found.total == 600
    plain = cli(
        "evaluate", paintings_file, "--model", "ratio", "--fit", "--folds", 3, "--json"
    ).matrix
    assert plain == tallymark.cross_validate(load_model("ratio"), paintings, folds=3).matrix


def test_validation_rows_choose(cli, paintings_file):
    ran = cli(
        "evaluate",
        paintings_file,
        "--model",
        "ratio",
        "--model",
        "bumpy",
        "--fit",
        "--validation",
        0.2,
        "--balance",
        "--json",
    )
    assert (
        ran.json["chosen"]
        == max(ran.json["results"], key=lambda result: result["validation_score"])["name"]
    )
    assert len(set(ran.matrix.support.values())) == 1


def test_a_saved_model_refuses_its_training_table_in_any_form(cli, paintings, paintings_file):
    assert cli("fit", paintings_file, "--model", "bumpy", "--out", "m.json").status == 0
    frame, model = pd.DataFrame(paintings), fit(load_model("bumpy"), paintings)
    frame[::-1].astype({"width": int}).to_parquet("shuffled.parquet")
    assert "--training-score" in cli("evaluate", "shuffled.parquet", "--model", "m.json").refusal
    assert cli(
        "evaluate", paintings_file, "--model", "m.json", "--training-score", "--json"
    ).matrix == evaluate(model, paintings)
    unseen = pd.DataFrame(tallymark.sample_paintings(50, seed=2))
    unseen.to_csv("unseen.csv", index=False)
    assert cli("evaluate", "unseen.csv", "--model", "m.json", "--json").matrix == evaluate(
        model, unseen
    )


def test_a_saved_model_of_format_1_labels_a_file(cli, write):
    write("m.json", '{"format": 1, "model": "ratio", "parameters": {"t_land": 0.5}}')
    write("new.csv", "name;Width;Height\na;10;4,5\nb;10;7\nc;;1\n")
    options = "predict", "new.csv", "--model", "m.json", "--out", "out.csv"
    assert (
        "'width' is empty in 1 row, first on line 4. Fill them in, or pass --missing drop."
        in cli(*options).refusal
    )
    assert cli(*options, "--missing", "drop").status == 0
    assert (
        Path("out.csv").read_text()
        == 'name,Width,Height,predicted\na,10,"4,5",landscape\nb,10,7,other\nc,,1,\n'
    )


@pytest.mark.parametrize(
    ("last_row", "options", "cause"),
    [
        ("0,1,other", (), "'width' is zero, negative or infinite in 1 row, first on line 602"),
        ("0,1,other", ("--fit",), "first on line 602"),
        (
            "1,tall,other",
            (),
            "'height' is not a number (such as 'tall') in 1 row, first on line 602",
        ),
        ("1,1,", ("--folds", 2), "'label' is empty in 1 row, first on line 602"),
        ("1,1,L", (), "('L') in 1 row, first on line 602. The model's labels are 'landscape'"),
        ("", ("--test", 0.5), "Add --fit"),
        ("", ("--folds", 1), "folds must be"),
        ("", ("--folds", 3, "--test", 0.1), "takes no --test"),
        ("", ("--model", "ratio:t_land"), "each parameter once"),
        ("", ("--model", "ratio:t_land=2"), "t_land <= 1"),
        ("", ("--model", "gone.json"), "no such file"),
        ("", ("--metric", "best"), "no metric"),
        ("", ("--plot", "p.txt"), "'.png'"),
        ("", ("--seed", -1), "seed"),
    ],
)
def test_bad_input_gets_one_clear_message(cli, write, paintings_file, last_row, options, cause):
    write(paintings_file, Path(paintings_file).read_text() + last_row)
    assert cause in cli("evaluate", paintings_file, "--model", "ratio", *options).refusal


def test_lenient_options_let_odd_rows_through(cli, write, paintings_file):
    write(paintings_file, Path(paintings_file).read_text() + ",1,other\n1,1,\n" + "1,1,icon\n" * 5)
    options = (
        "evaluate",
        paintings_file,
        "--model",
        "ratio",
        "--missing",
        "drop",
        "--labels",
        "icon",
        "--json",
    )
    matrix = cli(*options).matrix
    assert (matrix.total, matrix.dropped, matrix.recall["icon"]) == (605, 2, 0)
    assert cli(*options, "--folds", 3, "--plot", "p.png").matrix.total == 605


def test_models_are_listed_as_json_too(cli):
    assert {"ratio", "bumpy"} <= {model["name"] for model in cli("models", "--json").json["models"]}


def test_labels_are_respelled_by_a_list_in_brackets(cli, write):
    file = write("f.csv", "width,height,label\n2,1,L\n1,2,P\n1,1,L\n")
    matrix = cli("evaluate", file, "--model", "ratio:labels=[L, P, O]", "--json").matrix
    assert (matrix.labels, matrix.top_confusions()) == (("L", "P", "O"), [("L", "O", 1)])
