"""Each format, as people and programs save it, gives the counts of the table that it holds."""

import gzip
import io
import json
import pickle
import shlex
import zipfile
from collections import Counter
from contextlib import ExitStack
from datetime import date
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import tallymark
from tallymark.files.layout import Layout
from tallymark.sources.options import Options
from tallymark.sources.sources import open_sources

TRUTH, PREDICTED = ["owl", "bat", "bat"], ["owl", "owl", "bat"]
FRAME = pd.DataFrame({"truth": TRUTH, "predicted": PREDICTED})
RECORDS, COLUMNS = FRAME.to_dict("records"), FRAME.to_dict("list")
ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]
NESTED = [{"doc": {"gold": t}, "resps": [["x", p]]} for t, p in ROWS[1:]]
OTHER = [{"truth": "owl", "predicted": "owl"}]


def saved(save, *arguments, **keywords):
    save(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def workbook(change=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    change(book)
    return saved(book.save)


def arrow(new, table, **options):
    sink = pa.BufferOutputStream()
    with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table, max_chunksize=2)
    return sink.getvalue().to_pybytes()


def parquet(table):
    return saved(lambda file: pq.write_table(table, file))


def lines(records):
    return "".join(f"{json.dumps(record)}\n" for record in records)


def pairs(matrix):
    cells = np.ndenumerate(matrix.counts)
    return {(matrix.labels[i], matrix.labels[j]): n for (i, j), n in cells if n}


TABLE, DEEP = pa.table(COLUMNS), pa.Table.from_pylist(NESTED)
TWICE = pa.table([TRUTH, PREDICTED, TRUTH], ["truth", "predicted", "truth"])
FIELDS = "--truth doc.gold --predicted resps[0][-1]"
NUMBERED = "--no-header --truth 1 --predicted 2"
READ = {
    "records": (json.dumps(RECORDS), ""),
    "records in UTF-16": (json.dumps(RECORDS, indent=2).encode("utf-16"), ""),
    "zipped records": (gzip.compress(json.dumps(RECORDS).encode()), ""),
    "columns beside a list of classes": (json.dumps(COLUMNS | {"classes": ["a"], "n": 3}), ""),
    "records inside": (json.dumps({"runs": [{"seed": 1}], "out": {"rows": RECORDS}}, indent=1), ""),
    "columns inside": (json.dumps({"config": {"seed": 1}, "test": COLUMNS}), ""),
    "columns alone inside": (json.dumps({"test": COLUMNS}), ""),
    "a named array": (json.dumps({"a": {"x": OTHER, "y": RECORDS}}), "--array a.y"),
    "as jq prints": ("\n".join(json.dumps(x, indent=2) for x in RECORDS), ""),
    **{
        f"pandas {orient}": (FRAME.to_json(orient=orient), "")
        for orient in ("columns", "index", "split", "table")
    },
    "pandas values": (FRAME.to_json(orient="values"), NUMBERED),
    "nested lines": (lines(NESTED), FIELDS),
    "nested records": (json.dumps(NESTED), FIELDS),
    "nested Parquet": (parquet(DEEP), FIELDS),
    "nested Arrow": (arrow(pa.ipc.new_file, DEEP), FIELDS),
    "Feather": (arrow(pa.ipc.new_file, TABLE, compression="zstd"), ""),
    "an Arrow stream": (arrow(pa.ipc.new_stream, TABLE.select([1, 0])), ""),
    "npz": (saved(np.savez_compressed, **COLUMNS, classes=["a"], args=np.array({})), ""),
    "npz of bytes": (
        saved(np.savez, **{k: np.array(v, "S")[:, None] for k, v in COLUMNS.items()}),
        "",
    ),
    "npy records": (saved(np.save, np.rec.fromarrays([TRUTH, PREDICTED], names=ROWS[0])), ""),
    "npy in Fortran order": (saved(np.save, np.array([TRUTH, PREDICTED], ">U3").T), NUMBERED),
    "a sheet": (workbook(notes=[["see next"]], s=[["Run 3"], [], *([None, *x] for x in ROWS)]), ""),
    "a named sheet": (workbook(a=ROWS[:2], b=ROWS), "--sheet B"),
    "a sheet with no header": (workbook(a=ROWS[1:]), NUMBERED),
    "a hidden sheet": (
        workbook(lambda x: setattr(x["b"], "sheet_state", "hidden"), a=ROWS, b=ROWS[:2]),
        "",
    ),
    "merged cells": (workbook(lambda book: book["a"].merge_cells("A3:A4"), a=ROWS), ""),
    "spaces": ('word truth predicted\n" owl owl\n\n, bat owl\n" bat bat\n', ""),
    "aligned": (FRAME.to_string(index=False), ""),
    "savetxt": (saved(np.savetxt, ROWS[1:], fmt="%s", header="truth predicted"), ""),
    "R with spaces": (
        '"truth" "predicted"\n"a b" "owl" "owl"\n"2" "bat" "owl"\n"3" "bat" "bat"\n',
        "",
    ),
    "R with tabs": (
        '"truth"\t"predicted"\n"1"\t"owl"\t"owl"\n"2"\t"bat"\t"owl"\n"3"\t"bat"\t"bat"\n',
        "",
    ),
    **{
        f"no header, {mark!r}": ("".join(f"{mark.join(x)}\n" for x in ROWS[1:]), NUMBERED)
        for mark in ",;\t| \x01"
    },
    "colons": (FRAME.to_csv(sep=":"), "--delimiter :"),
    "a title in brackets": ("[1] run\n" + FRAME.to_csv(), ""),
    "a column twice": (FRAME[["truth", "predicted", "truth"]].to_csv(), ""),
    "a column twice in Parquet": (parquet(TWICE), ""),
}


@pytest.mark.parametrize("name", READ)
def test_a_file_gives_the_counts_of_its_table(name, cli, write):
    content, options = READ[name]
    command = "score", write("f", content), *options.split()
    assert pairs(cli(*command, "--json").matrix) == Counter(zip(TRUTH, PREDICTED, strict=True))
    assert cli(*command, "--errors", "wrong.csv").status == 0
    assert len(pd.read_csv("wrong.csv")) == 1


def far_cell(book):
    book["a"]["XFD1048576"] = 1


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("xl/workbook.xml", "")
        archive.getinfo("xl/workbook.xml").file_size = 1 << 31
    return file.getvalue()


ARRAY, ARCHIVE = saved(np.save, np.arange(99)), saved(np.savez, **COLUMNS)
REFUSED = {
    "a pickled array": (saved(np.save, np.array(TRUTH, object)), "", "never unpickled"),
    "a pickled member": (saved(np.savez, truth=FRAME.truth, predicted=PREDICTED), "", "unpickled"),
    "a pickle": (pickle.dumps(COLUMNS), "", "is a pickle"),
    "a short array": (ARRAY[:-8], "", "cut short"),
    "two arrays in a row": (ARRAY * 2, "", "several arrays"),
    "a false shape": (ARRAY.replace(b"(99,), }          ", b"(999999999999,), }"), "", "cut short"),
    "a short archive": (ARCHIVE[:-30], "", "cannot be read"),
    "a changed archive": (ARCHIVE.replace(b"o\0\0\0", b"a\0\0\0"), "", "CRC"),
    "masks": (saved(np.savez, truth=np.ones((2, 2, 2)), predicted=[1, 2]), "", "(2, 2, 2)"),
    "one-hot truth": (saved(np.savez, truth=np.eye(2), predicted=[1, 0]), "", "argmax"),
    "scores of no class": (saved(np.savez, truth=[1, 2], predicted=np.eye(2)), "", "--labels"),
    "a top two": (saved(np.savez, truth=[1], predicted=[[1, 2]]), "", "'predicted[0]'"),
    "unequal arrays": (saved(np.savez, truth=[1], predicted=[1, 2]), "", "'predicted' has 2"),
    "unequal JSON columns": ('{"truth": [1], "predicted": [1, 2]}', "", "'predicted' has 2"),
    "short JSON": (json.dumps(RECORDS, indent=1)[:-9], "", "not valid JSON"),
    "deep JSON": ("[" * 99_999 + "1" + "]" * 99_999, "", "too deeply"),
    "a key twice": ('{"a": {"truth": 1}, "a": {"truth": 2}}', "", "two values for 'a'"),
    "a stray item": (json.dumps([*RECORDS, 3]), "", "record 4 is not an object"),
    "a gap in a record": (json.dumps([*RECORDS, {"truth": "a"}]), "", "first in record 4"),
    "two arrays": (json.dumps({"x": OTHER, "y": RECORDS}), "", "--array x"),
    "two objects of columns": (json.dumps({"x": COLUMNS, "y": COLUMNS}), "", "--array x"),
    "no such array": (json.dumps({"x": OTHER}), "--array y", "no array 'y'"),
    "a nested column": (lines(NESTED), "--truth doc --predicted resps[0][1]", "'doc.gold'"),
    "no such field": (lines(NESTED), "--truth doc.x", "'doc.gold', 'resps[0][0]'"),
    "no such field in Parquet": (parquet(DEEP), "--truth doc.x", "'doc.gold', 'resps[0][0]'"),
    "a short list": (parquet(DEEP), "--truth doc.gold --predicted resps[1][0]", "is empty in 3"),
    "lists of one": (lines([{"truth": "a", "predicted": ["a"]}] * 2), "", "'predicted[0]'"),
    "two sheets": (workbook(**{"run 1": ROWS, "run 2": ROWS}), "", "--sheet 'run 1'"),
    "no such sheet": (workbook(a=ROWS), "--sheet b", "no sheet 'b'"),
    "an error cell": (workbook(a=[[], ROWS[0], ["a\nb"] * 2, ["#DIV/0!"] * 2]), "", "in row 4"),
    "a far cell": (workbook(far_cell, a=ROWS), "", "limit"),
    "a short workbook": (workbook(a=ROWS)[:-99], "", "cannot be read"),
    "a huge workbook": (bomb(), "", "limit of 1 GiB"),
    "a short Arrow file": (arrow(pa.ipc.new_file, TABLE)[:-9], "", "cannot be read"),
    "a short Arrow stream": (arrow(pa.ipc.new_stream, TABLE)[:-8], "", "cut short"),
    "no header": ("a,b\nb,b\n", "", "--no-header"),
    "a row for a header": ("0\t0\n1\t2\n2\t2\n", "--truth 1 --predicted 2", "--no-header"),
    "a first row for a header": ("0,1\n0,1\n1,1\n", "--truth 0 --predicted 1", "--no-header"),
    "a header after all": ("y_true,y_pred\n0,1\n1,1\n", NUMBERED, "looks like a header"),
    "a comma in a label": ("truth,predicted\na,b, c\n", "", "in double quotes"),
    "an unnamed last column": ("truth\tpredicted\na\ta\tb\nb\ta\tb\n", "", "has 3 cells"),
    "two columns that differ": ("truth,predicted,truth\na,a,b\n", "", "they differ"),
    "a long delimiter": ("a\n", "--delimiter ::", "one ASCII character"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_file_with_no_safe_reading_is_refused_with_the_remedy(name, cli, write):
    content, options, said = REFUSED[name]
    assert said in cli("score", write("f", content), *shlex.split(options)).refusal


@pytest.mark.parametrize(
    "name", ["Feather", "an Arrow stream", "npz", "npy records", "records", "a sheet"]
)
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255))
def test_a_changed_byte_never_gives_an_unforeseen_failure(name, cli, write, place, bits):
    content = READ[name][0]
    content = bytearray(content.encode() if isinstance(content, str) else content)
    content[int(place * len(content))] ^= bits
    assert (ran := cli("score", write("f", content), "--json")).status in (0, 2), ran.err


@given(
    st.lists(st.none() | st.lists(st.none() | st.sampled_from("ab"), max_size=3)),
    st.integers(-3, 2),
)
def test_an_item_of_a_list_is_the_one_that_python_gives(write, rows, index):
    rows = [[*"abc"], *rows]
    records = [{"doc": None if row is None else {"items": row}} for row in rows]
    expected = [row[index] if row and -len(row) <= index < len(row) else None for row in rows]
    table = pa.Table.from_pylist(records)
    for content in (lines(records), parquet(table), arrow(pa.ipc.new_file, table)):
        with ExitStack() as stack:
            file = open_sources(write("f.jsonl", content), [], stack, Options()).files[0]
            batches = file.batches([file.find(f"doc.items[{index}]")])
            assert [x for (column,) in batches for x in column.to_pylist()] == expected


def test_json_in_a_code_fence_is_not_taken_for_text_with_no_header(cli, write):
    write("f.json", f"```json\n{json.dumps(RECORDS, indent=1)}\n```\n")
    assert "before its first bracket" in cli("score", "f.json").refusal


def test_a_label_may_be_the_number_of_its_column(cli, write):
    write("f", "0\t0\n1\t1\n0\t1\n1\t2\n2\t2\n0\t0\n")
    assert cli("score", "f", *NUMBERED.split(), "--json").matrix.accuracy == 4 / 6


def test_a_json_document_may_be_longer_than_a_row_up_to_its_own_limit(cli, write, monkeypatch):
    for name, size in {"BLOCK_BYTES": 64, "LONGEST_ROW": 200, "MOST_BYTES": 2000}.items():
        monkeypatch.setattr(f"tallymark.files.byte_source.{name}", size)
    assert cli("score", write("f", json.dumps(RECORDS * 9)), "--json").matrix.total == 27
    assert "JSON Lines" in cli("score", write("f", json.dumps(RECORDS * 99))).refusal


def test_the_cells_of_a_sheet_keep_their_values(write):
    rows = [[1.0, 1, 0.30000001, date(2026, 1, 31)], [0, "1", 0.3, date(2026, 2, 1)]]
    write("f.xlsx", workbook(a=[["truth", "predicted", "p", "day"], *rows]))
    result = tallymark.score("f.xlsx", None, "predicted", scores={1: "p"}, by="day").results[
        "predicted"
    ]
    assert (pairs(result.matrix), result.metrics["roc_auc"]) == ({(1, 1): 1, (0, 1): 1}, 1)
    assert result.group_names == ("2026-01-31", "2026-02-01")


@pytest.mark.parametrize("labels", [None, ["owl", "bat", "emu"]])
def test_an_array_of_two_dimensions_is_a_score_for_each_class(labels, write, monkeypatch):
    monkeypatch.setattr("tallymark.files.arrays.BATCH_ROWS", 7)
    random = np.random.default_rng(0)
    codes, scores = random.integers(0, 3, 40), random.dirichlet([1] * 3, 40).astype(np.float32)
    truth = np.array(labels or range(3))[codes]
    np.save("y.npy", truth), np.save("p.npy", scores), np.savez("both.npz", truth=truth, p=scores)
    for report in (
        tallymark.score("p.npy", truth_file="y.npy", pair_by_row=True, labels=labels),
        tallymark.score("both.npz", predicted="p", labels=labels),
    ):
        found = report.to_dict()
        assert found["accuracy"] == np.mean(scores.argmax(1) == codes)
        assert found["roc_auc"] == pytest.approx(roc_auc_score(codes, scores, multi_class="ovr"))
    with pytest.raises(tallymark.InputError, match="3 scores in each row"):
        tallymark.score("both.npz", predicted="p", labels=[0, 1])


def test_vectors_and_bytes_are_handed_over_as_they_are(write):
    columns = {"v": [[1.5, 2.0], [3.0, 4.0]], "b": [b"\xff", b"a"]}
    write("f.parquet", parquet(pa.table(columns))), write("f.npz", saved(np.savez, **columns))
    write("f.jsonl", lines({"v": v} for v in columns["v"]))
    for name, wanted in {"f.parquet": "vb", "f.npz": "vb", "f.jsonl": "v"}.items():
        with ExitStack() as stack:
            table = open_sources(name, list(wanted), stack, Options()).files[0]
            (batch,) = table.batches(list(map(table.find, wanted)))
        assert [x.to_pylist() for x in batch] == [columns[x] for x in wanted]


@pytest.fixture
def spark(write):
    for folder, text in {"day=1": "1;1.0\n0;1.0\n", "day=a%2Fb": "0;0.0\n"}.items():
        Path("lr=3/out", folder).mkdir(parents=True)
        write(f"lr=3/out/{folder}/part-00000.csv", text)
    write("lr=3/out/_SUCCESS", ""), write("lr=3/out/day=1/part-00001.csv.gz", gzip.compress(b""))
    return "lr=3/out"


def test_the_names_of_folders_are_columns(spark):
    report = tallymark.score(spark, "1", "2", header=False, by="day", errors="wrong.csv")
    assert dict(report.results["2"].by_group("accuracy")) == {"1": 0.5, "a/b": 1}
    assert Path("wrong.csv").read_text() == "1,2,day\n0,1.0,1\n"
    assert tallymark.score(spark, "1", "2", header=False, by="lr").results["2"].group_names == (3,)


def test_a_file_is_opened_again_as_it_was_at_first(spark):
    with ExitStack() as stack:
        sources = open_sources(
            spark, [["1"], ["day"]], stack, Options(layout=Layout(header=False, decimal=","))
        )
        again = [pickle.loads(pickle.dumps(x.opener))(stack) for x in sources]
        found = [(table.layout.decimal, *next(table.batches([0, 2]))) for table in again]
    assert [(mark, a.to_pylist(), b.to_pylist()) for mark, a, b in found] == [
        (",", ["1", "0"], ["1", "1"]),
        (",", ["0"], ["a/b"]),
    ]


def test_a_folder_whose_rows_may_be_lost_is_refused(spark, cli, write):
    write(f"{spark}/shard.csv", "")
    assert "shard.csv is empty" in cli("score", spark, *NUMBERED.split()).refusal


def test_a_csv_file_loads_no_library_of_another_format(python, write):
    program = f"""
        import sys, tallymark
        tallymark.score({write("f.csv", FRAME.to_csv())!r})
        print([x for x in ("python_calamine", "pyarrow.parquet", "pyarrow.json", "pyarrow.compute")
               if x in sys.modules])
    """
    assert python(program) == "[]"
