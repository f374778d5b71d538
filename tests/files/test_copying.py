"""Rows that are copied out are judged by the values that were counted, and keep their spelling."""

import csv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallymark

LINES = {
    "floats": (['1.0, "predicted": 1', '0.0, "predicted": 1'], ["0.0", "1"]),
    "lists": (
        ['["a", "b"], "predicted": ["b", "a"]', '["a"], "predicted": ["b"]'],
        ['["a"]', '["b"]'],
    ),
}


@pytest.mark.parametrize("folder", [".", "day=1"])
@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("kind", LINES)
def test_the_errors_of_json_lines_go_to_csv(kind, missing, folder, write):
    lines, wrong = LINES[kind]
    Path(folder).mkdir(exist_ok=True)
    name = write(f"{folder}/f.jsonl", "".join(f'{{"truth": {line}}}\n' for line in lines))
    by = [] if folder == "." else ["day"]
    tallymark.score(name, by=by, missing=missing, errors="errors.csv")
    rows = list(csv.reader(Path("errors.csv").read_text().splitlines()))
    assert rows == [["truth", "predicted", *by], wrong + ["1"] * len(by)]


def test_float_labels_are_spelled_alike_whatever_is_read_beside_them(write):
    right = '{"truth": 1.0, "predicted": 1.0, "doc": {"w": 3}}\n'
    wrong = '{"truth": 0.0, "predicted": 1.0, "doc": {"w": 1}}\n'
    report = tallymark.score(write("f.jsonl", right + wrong), weights="doc.w", errors="e.jsonl")
    assert report.results["predicted"].matrix.accuracy == 3 / 4
    assert Path("e.jsonl").read_text() == wrong


def test_long_shared_texts_are_written_a_few_rows_at_a_time(write):
    """Decoded at once, the wrong rows would take 90 MB."""
    prompts = pa.DictionaryArray.from_arrays([0, 1] * 5000, ["a" * 9000, "b" * 9000])
    table = pa.table({"truth": [0, 1] * 5000, "predicted": [1, 0] * 5000, "prompt": prompts})
    pq.write_table(table, "t.parquet", store_schema=False)
    tallymark.score("t.parquet", errors="wrong.parquet")
    written = pq.ParquetFile("wrong.parquet")
    assert written.read()["prompt"].to_pylist() == prompts.to_pylist()
    assert written.metadata.row_group(0).num_rows < 2000
