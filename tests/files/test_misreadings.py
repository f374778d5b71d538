"""Files that look like something else get the right value, or advice that leads to it."""

import json
import re
import shlex
import zipfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl.worksheet.table import Table

from tallymark.sources.options import Options
from tallymark.sources.sources import open_sources

ROWS = [["id", "truth", "predicted"], [1, 1, 1], [2, 0, 1], [3, 0, 0], [4, 1, 1]]
FRAME = pd.DataFrame(ROWS[1:], columns=ROWS[0])
BY_ROW = "p.csv --truth-file t.csv --pair-by-row"


@pytest.fixture
def right(cli):
    """The right rows and all the rows of each model."""

    def run(command):
        results = cli("score", *shlex.split(command), "--json").json["results"]
        cells = [x["matrix"]["cells"] for x in results]
        found = [(sum(n for i, j, n in x if i == j), sum(n for *_, n in x)) for x in cells]
        return found if found[1:] else found[0]

    return run


@pytest.fixture
def refusal(cli):
    return lambda command: cli("score", *shlex.split(command)).refusal


def book(rows, *merged, table=None):
    made = openpyxl.Workbook()
    for row in rows:
        made.active.append(row)
    for cells in merged:
        made.active.merge_cells(cells)
    if table:
        made.active.add_table(table)
    made.save("f.xlsx")
    return "f.xlsx"


def test_sequences_are_not_scored_as_sets(cli, refusal, right):
    tags = pd.DataFrame({"truth": [[*"OPO"], [*"LO"]], "predicted": [[*"POO"], [*"LO"]]})
    tags.to_json("f.jsonl", orient="records", lines=True)
    assert "explode" in refusal("f.jsonl")
    assert cli("score", "f.jsonl", "--multilabel", ",").status == 0
    tags.explode(["truth", "predicted"]).to_csv("f.csv")
    assert right("f.csv") == (3, 5)


def test_a_list_of_scores_is_named_by_class(refusal, right):
    pd.DataFrame({"truth": [0, 1], "predicted": [[0.7, 0.3], [0.6, 0.4]]}).to_parquet("f")
    assert "--score, from 'predicted[0]' to 'predicted[1]'" in refusal("f")
    assert right("f --score 0=predicted[0] --score 1=predicted[1]") == (1, 2)


def test_a_first_line_that_may_be_a_header_is_read_either_way(refusal, right, write):
    write("p.csv", "0\n1\n0\n1\n"), write("t.csv", "0\n1\n0\n0\n")
    assert "pass --header. If it is a row, pass --no-header" in refusal(BY_ROW)
    assert (right(f"{BY_ROW} --header"), right(f"{BY_ROW} --no-header")) == ((2, 3), (3, 4))
    write("t.csv", "1\n0\n0\n")
    assert "--no-truth-header" in refusal(f"{BY_ROW} --header")
    assert right(f"{BY_ROW} --header --no-truth-header") == (2, 3)


@pytest.mark.parametrize("text", [",0\n0,0\n1,1\n2,{}\n", '"","x"\n"1","0"\n"2","1"\n"3","{}"\n'])
def test_a_header_above_row_names_is_never_a_row(text, refusal, right, write):
    write("p.csv", text.format(0)), write("t.csv", text.format(1))
    assert right(BY_ROW) == right(f"{BY_ROW} --no-header") == (2, 3)
    assert "above row names" in refusal(f"{BY_ROW} --no-header --truth 2 --predicted 2")


def test_a_column_is_not_paired_with_itself(refusal, right, write):
    write("f.csv", ROWS), write("g.csv", [["Id", "y"], [1, "a"]])
    assert "with itself" in refusal("g.csv --truth-file ./g.csv --id Id")
    assert right("f.csv --truth-file f.csv --id id") == (3, 4)
    tables = {x: FRAME[["id", x]].set_axis(["id", "label"], axis=1) for x in ROWS[0][1:]}
    write("f.json", json.dumps({x: table.to_dict("records") for x, table in tables.items()}))
    with pd.ExcelWriter("f.xlsx") as writer:
        for name, table in tables.items():
            table.to_excel(writer, sheet_name=name, index=False)
    for name, part in {"f.xlsx": "sheet", "f.json": "array"}.items():
        command = f"{name} --truth-file {name} --id id --{part} predicted"
        assert f"--truth-{part}" in refusal(command)
        assert right(f"{command} --truth-{part} truth") == (3, 4)
    assert "needs --truth-file" in refusal("f.csv --truth-sheet a")


@pytest.mark.parametrize("named", ["a b", "'a/**/*.csv' 'b/**/*.csv'", "."])
@pytest.mark.parametrize("part", ["part-{}.csv", "day={}/part-0.csv"])
def test_the_parts_of_a_folder_are_one_model(named, part, cli, right, monkeypatch):
    FRAME.to_csv("key.csv")
    for model, column in {"a": "predicted", "b": "truth"}.items():
        for i in (0, 1):
            (path := Path("runs", model, part.format(i))).parent.mkdir(parents=True, exist_ok=True)
            FRAME.assign(predicted=FRAME[column])[["id", "predicted"]][i::2].to_csv(path)
    monkeypatch.chdir("runs")
    command = f"{named} --model-per-file --id id --truth-file ../key.csv --missing wrong"
    assert right(command) == [(3, 4), (4, 4)]
    assert [x["name"] for x in cli("score", *shlex.split(command), "--json").json["results"]] == [
        *"ab"
    ]


def test_models_pair_with_a_truth_file_by_row_unless_told(right):
    for name, labels in {"a": [0, 1], "b": [1, 1], "y": [0, 1]}.items():
        np.save(name, labels)
    assert right("a.npy b.npy --model-per-file --truth-file y.npy") == [(2, 2), (1, 2)]


def test_totals_are_no_row(refusal, right, write):
    rows = [*ROWS, ["Total", 2, 3]]
    assert "totals in 1 row, first in row 6" in refusal(book(rows))
    assert "totals in 1 row, first on line 6" in refusal(write("f.csv", rows))
    assert right(book(rows, table=Table(displayName="T", ref="A1:C6", totalsRowCount=1))) == (3, 4)
    assert right(write("f.csv", "word,truth,predicted\nin,0,0\nall,1,1\ntotal,1,0\n")) == (2, 3)


@pytest.mark.parametrize("rule", ["|---|---|", "|:-|-:|", "| - | - |"])
def test_a_markdown_rule_is_no_row(rule, right, write):
    assert right(write("f", f"| truth | predicted |\n{rule}\n| a | a |\n| b | a |\n")) == (1, 2)


def test_a_header_merged_down_two_rows_is_one(refusal, right):
    rows = [["truth", "predicted"], [None, "old", "new"], [*"aab"], [*"bbb"]]
    assert "'truth', 'old', 'new'" in refusal(book(rows, "A1:A2", "B1:C1"))
    assert right("f.xlsx --predicted old --predicted new") == [(2, 2), (1, 2)]
    assert right(book([[*ROWS[0], "a note"], *ROWS[1:]], "D1:D4")) == (3, 4)


def test_a_formula_with_no_value_is_refused_where_it_is_read(refusal, right):
    assert "no saved value, first in row 6" in refusal(book([*ROWS, [None, "=B2", "=C2"]]))
    assert right(book([*ROWS, ["=A5+1", 1, 1]])) == (4, 5)


@pytest.mark.parametrize(
    ("cell", "said"),
    [('t="str"><f>B2</f><v></v>', "is empty in 1 row"), ("><f>B2</f><v>0</v>", "no saved value")],
    ids=["a saved empty text", "the 0 that XlsxWriter saves"],
)
def test_a_saved_value_is_told_from_a_placeholder(cell, said, refusal):
    with zipfile.ZipFile(book([*ROWS, [5, 1, "=B2"]])) as old, zipfile.ZipFile("g", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub("><f>B2</f>.*?(?=</c>)", f" {cell}", old.read(name).decode()))
    assert said in refusal("g")


def test_repeat_counts_past_the_limit_are_refused_unless_their_cells_are_empty(refusal, right):
    def save(last):
        cell = '<table:table-cell office:value-type="string" office:string-value="{}"/>'
        rows = [("", "".join(map(cell.format, x))) for x in (ROWS[0][1:], "aa", "ab")]
        many = f'<table:table-cell table:number-columns-repeated="1000" {last}/>'
        rows.append((' table:number-rows-repeated="1000000"', many))
        table = "".join(f"<table:table-row{x}>{cells}</table:table-row>" for x, cells in rows)
        with zipfile.ZipFile("f.ods", "w") as file:
            file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            file.writestr("META-INF/manifest.xml", "<manifest/>")
            file.writestr("content.xml", f'<table:table table:name="s">{table}</table:table>')
        return "f.ods"

    assert right(save("")) == (1, 2)
    assert "limit" in refusal(save('office:value-type="float" office:value="1"'))


def test_the_errors_of_bare_labels_have_their_row_numbers(right, write):
    np.save("p", [0, 1, 1]), write("p.txt", "0\n1\n1\n"), write("t", "0\n0\n1\n")
    for name in ("p.npy", "p.txt"):
        assert right(f"{name} --truth-file t --pair-by-row --no-header --errors o.csv") == (2, 3)
        assert pd.read_csv("o.csv").row.tolist() == [2]


def test_lists_of_labels_add_up_and_may_start_with_a_minus(right, write):
    write("f", "truth,predicted\n255,0\n-100,0\n-1,-1\n0,1\n")
    assert right("f --ignore 255 --ignore -100") == (1, 2)
    assert right("f --ignore -100,255 --labels -1,0 --labels 1 --seed 1 --seed 1") == (1, 2)


@pytest.mark.parametrize("options", ["--id q --id s", "--logits --no-logits", "--seed 1 --seed 0"])
def test_an_option_takes_no_second_value(options, cli, capsys):
    with pytest.raises(SystemExit, match="2"):
        cli("score", "f", *options.split())
    assert "given two" in capsys.readouterr().err


def test_arrays_get_advice_that_fits_their_values(refusal):
    np.savez("hot", truth=[0, 1], predicted=np.eye(2, dtype=int))
    assert "argmax" in refusal("hot.npz")
    assert "[0]" not in refusal("hot.npz")
    np.savez("scores", truth=[0, 1], predicted=np.eye(2))
    assert "a score for 0, which --ignore" in refusal("scores.npz --ignore 0,-100")


@pytest.mark.parametrize("form", ["columns", "split", "index", "series", "parquet", "feather"])
def test_the_index_of_pandas_is_kept(form, refusal, right):
    frame = FRAME[["predicted"]].set_axis(pd.RangeIndex(1, 5, name="id"))
    if form == "series":
        frame.predicted.to_json("f", orient="split")
    elif form in ("parquet", "feather"):
        getattr(frame, f"to_{form}")("f")
    else:
        frame.to_json("f", orient=form)
    FRAME.iloc[[1, 0, 2, 3]].to_csv("t.csv", index=False)
    assert "pass --id id and not --pair-by-row" in refusal("f --truth-file t.csv --pair-by-row")
    assert right("f --truth-file t.csv --id id --errors wrong.csv") == (3, 4)
    assert pd.read_csv("wrong.csv").id.tolist() == [2]


def test_ids_in_another_order_are_found_far_down(refusal):
    pd.DataFrame({"ImageId": range(300), "predicted": 1}).to_csv("p.csv")
    pd.DataFrame({"ImageId": [*range(298), 299, 298], "truth": 1}).to_csv("t.csv")
    assert "--id ImageId" in refusal(BY_ROW)


@pytest.mark.parametrize(
    "save", ["write_ipc_stream", "write_ipc", "write_parquet", "to_feather", "to_parquet"]
)
def test_files_that_are_joined_end_to_end_are_refused(save, refusal, right, write):
    getattr(FRAME if save.startswith("to_") else pl.from_pandas(FRAME), save)("f")
    assert right("f") == (3, 4)
    assert "separate files" in refusal(write("f", Path("f").read_bytes() * 2))


def test_a_text_that_ends_in_zero_bytes_is_cut_short(refusal, write):
    assert "cut short" in refusal(write("f", "truth,predicted\na,a\nb,b" + "\0" * 9))


def test_an_empty_text_alone_in_its_row_is_a_missing_value(write):
    write("f.csv", 'y\na\n""\n\nb\n""\n')
    with ExitStack() as stack:
        (table,) = open_sources("f.csv", [["y"]], stack, Options()).files
        assert next(table.batches([0]))[0].to_pylist() == ["a", "", "b", ""]
        assert table.place(2) == "on line 5"


@pytest.mark.parametrize("out", ["o.jsonl", "o.csv"])
def test_predict_does_not_repeat_a_late_key(out, cli, write):
    row = '{"width": 1, "height": 2, "doc": {"predicted": 1}}\n'
    command = "predict", write("f.jsonl", row * 1500), "--model=ratio", "--out", out
    assert cli(*command).status == 0
    write("f.jsonl", row * 1500 + '{"width": 1, "height": 2, "predicted": "a"}\n')
    assert "--column" in cli(*command).refusal


def test_copies_hold_strict_json_and_no_python(right):
    odd = {"x": [np.nan], "y": [[-np.inf]], "s": [{"a": b"owl", "b": b"\xff", "c": None}]}
    pq.write_table(pa.table({"truth": [0], "predicted": [1]} | odd), "f")
    for out in ("o.jsonl", "o.csv"):
        assert right(f"f --labels 0,1 --errors {out}") == (0, 1)
    struct = {"a": "owl", "b": "ff", "c": None}
    row = json.loads(Path("o.jsonl").read_text())
    assert [row[x] for x in odd] == [None, ["-Infinity"], struct]
    assert json.loads(pd.read_csv("o.csv").s[0]) == struct


@pytest.mark.parametrize("out", ["csv", "jsonl", "parquet"])
def test_the_text_views_of_polars_are_text(out, right):
    columns = {"truth": [*"ab"], "r": [["a"], ["a"]], "s": [{"x": ["p"]}] * 2, "t": [*"xy"]}
    pl.DataFrame(columns).cast({"truth": pl.Categorical}).write_ipc("f")
    assert right(f"f --predicted r[0] --errors o.{out}") == (1, 2)
    read = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}[out]
    assert read(f"o.{out}").select("truth", "t").rows() == [("b", "y")]


@pytest.mark.parametrize(
    "text",
    [
        '{"q": {"truth": 1, "predicted": 1}, "r": null, "s": {"truth": 0, "predicted": 1}}',
        "# truth,predicted\n1,1\n0,1\n",
        "truth,predicted,note\n1,1,a\0b\n0,1,c\n",
    ],
)
def test_a_null_record_a_comment_mark_and_a_zero_byte_hide_no_rows(text, right, write):
    assert right(f"{write('f', text)} --missing drop") == (1, 2)


def test_columns_that_pandas_numbered_are_read_once_the_header_is_vouched_for(cli, write):
    options = "score", write("f.csv", "0,1\n0,1\n1,1\n0,0\n"), "--truth", 0, "--predicted", 1
    assert "--header" in cli(*options).refusal
    assert cli(*options, "--header", "--json").matrix.accuracy == 2 / 3


def parquet(name, **columns):
    pq.write_table(pa.table(columns), name)
    return name


def test_a_whole_float_keeps_its_digits_beside_nan_or_a_fraction(cli, write):
    name = parquet("f.parquet", truth=[1e10, 2e10, 3.0], predicted=[1e10, 1e10, np.nan])
    matrix = cli("score", name, "--missing", "drop", "--json").matrix
    assert (matrix.labels[-2:], matrix.accuracy) == ((10**10, 2 * 10**10), 1 / 2)
    name = parquet("p.parquet", id=[1.5, 12345678901.0], predicted=["a", "b"])
    truth = write("t.csv", "id,truth\n12345678901,b\n1.5,a\n")
    assert cli("score", name, "--truth-file", truth, "--id", "id", "--json").matrix.accuracy == 1


@pytest.mark.parametrize(
    ("ours", "theirs", "problem"), [(np.nan, np.nan, "'id' is empty"), (1e19, 3e19, "do not pair")]
)
def test_float_ids_that_are_not_equal_never_pair(ours, theirs, problem, cli):
    name = parquet("p.parquet", id=[1.0, ours], predicted=["a", "b"])
    truth = parquet("t.parquet", id=[1.0, theirs], truth=["a", "b"])
    assert problem in cli("score", name, "--truth-file", truth, "--id", "id").refusal


def test_a_truth_of_several_files_is_read_with_the_care_of_one(cli, write):
    name = write("p.csv", "id,predicted\n1,0\n2,1\n3,1\n")
    np.savez("a.npz", id=[1, 2], truth=[[1, 0], [0, 1]])
    np.savez("b.npz", id=[3], truth=[[1, 0]])
    assert "argmax(axis=1)" in cli("score", name, "--truth-file", "*.npz", "--id", "id").refusal
    write("a.txt", "id,truth,w\n1,0,1\n2,1,2\n")
    write("b.txt", "id;truth;w\n3;0;1.000\n")
    ran = cli("score", name, "--truth-file", "*.txt", "--id", "id", "--weight", "w")
    assert "thousands or decimals" in ran.refusal
