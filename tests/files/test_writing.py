import csv
import datetime
import gzip
import io
import json
import os

import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tallymark.files import writing
from tallymark.files.atomic import OutputFiles


def write_rows(*arguments):
    with OutputFiles() as outputs:
        writing.write_rows(outputs, *arguments)


texts = st.none() | st.text("ab1 ,\"\n\t;é猫'").filter(lambda text: not text.startswith("\t"))


@given(st.lists(st.tuples(texts, texts), max_size=12), st.sampled_from([",", "\t"]))
def test_text_is_written_as_the_csv_module_writes_it(tmp_path_factory, rows, delimiter):
    path = tmp_path_factory.getbasetemp() / ("out.csv" if delimiter == "," else "out.tsv")
    columns = [pa.array([row[i] for row in rows], pa.string()) for i in range(2)]
    batches = [[column[part] for column in columns] for part in (slice(3), slice(3, None))]
    write_rows(str(path), ["a,b", "c"], batches)
    expected = io.StringIO()
    csv.writer(expected, delimiter=delimiter, lineterminator="\n").writerows([("a,b", "c"), *rows])
    assert path.read_bytes().decode() == expected.getvalue()


@given(
    st.lists(
        st.tuples(
            st.none() | st.text(),
            st.none() | st.integers(-(2**63), 2**63 - 1),
            st.none() | st.floats(allow_nan=False),
        ),
        max_size=8,
    ),
    st.text(),
)
@example([("a", 1, float("inf")), (None, None, 4.0)], "name")
def test_json_lines_read_back_as_they_were(tmp_path_factory, rows, name):
    path, header = tmp_path_factory.getbasetemp() / "out.jsonl", [f"{name}.", "n", "x"]
    kinds = pa.string(), pa.int64(), pa.float64()
    columns = [pa.array([row[i] for row in rows], kind) for i, kind in enumerate(kinds)]
    batches = [[column[part] for column in columns] for part in (slice(3), slice(3, None))]
    write_rows(str(path), header, batches)
    found = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    spelled = {float("inf"): "Infinity", -float("inf"): "-Infinity"}  # which JSON has only as text
    expected = [(text, n, spelled.get(x, x)) for text, n, x in rows]
    assert [(row[header[0]], row["n"], row["x"]) for row in found] == expected
    assert [type(row["x"]) for row in found] == [type(x) for *_, x in expected]


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("\u00a0@x", "'\u00a0@x"),
        ("-2+3", "'-2+3"),
        ("-2.5", "-2.5"),
        ("\tx", "'\tx"),
        ("a\x1b[0m", r"a\x1b[0m"),
        ("a\x9b", r"a\x9b"),
        ("a\rb", '"a\rb"'),
    ],
)
@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.dictionary("int32", "string")])
def test_text_stays_text(text, written, kind, tmp_path):
    column = pa.array(["plain", None, text]).cast(kind)
    write_rows(str(tmp_path / "out.csv"), [text, "n"], [[column, pa.array([1, -2, None])]])
    assert (tmp_path / "out.csv").read_bytes().decode() == (
        f"{written},n\nplain,1\n,-2\n{written},\n"
    )


def test_columns_of_other_types_are_spelled_out(tmp_path):
    row = {"x": 0.25, "yes": True, "day": datetime.date(2020, 1, 2), "list": [1, 2], "none": None}
    batch = [pa.array([value]) for value in row.values()]
    for name in ("out.csv.gz", "out.jsonl"):
        write_rows(str(tmp_path / name), list(row), [batch])
    lines = gzip.decompress((tmp_path / "out.csv.gz").read_bytes()).decode().splitlines()
    assert lines == ["x,yes,day,list,none", '0.25,True,2020-01-02,"[1, 2]",']
    assert json.loads((tmp_path / "out.jsonl").read_text()) == row | {"day": "2020-01-02"}


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "out.csv")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_rows(str(pipe), ["a", "b"], [[pa.array([1]), pa.array([2])]])
    assert (os.read(reader, 99), pipe.is_fifo()) == (b"a,b\n1,2\n", True)
    os.close(reader)
