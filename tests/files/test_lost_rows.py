"""Files from which rows could be lost or misread in silence."""

import gzip
import json
import struct
import threading
import zlib
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow.csv
import pytest

import tallymark

TOKENS = 'She O O|" O O|Elmton LOC O|Hall LOC O|" O O|left O O|Birk LOC LOC'
TEXT = "text\ttruth\tpredicted\n"
R_NA = '"truth","predicted"\n"owl","owl"\n"bat",NA\nNA,NA\n"NA","NA"\n"owl","bat"\n'
READ = {
    "wrapped header": ('"Image\nname",truth,predicted\r\n1,a,b\r\n2,b,a\r\n3,b,b\r\n', 1, 3),
    "title with another line end": ("Report\ntruth,predicted\r\na,b\r\nb,a\r\nb,b\r\n", 1, 3),
    "title with quotes": ('"Final" run\ntruth,predicted\na,b\nb,a\nb,b\n', 1, 3),
    "title padded by a spreadsheet": ("Report,\n,\ntruth,predicted\na,b\nb,b\n", 1, 2),
    "mixed line ends": ('truth,predicted\na,"b"\r\nb,"a"\nb,"b"\r\n', 1, 3),
    "spaces around quotes": ('truth, predicted\na, "a"\n"b, c" , "b, c" \nb, "a"\n', 2, 3),
    "inches": ('size,truth,predicted\n5",a,a\n"6"" wide",a,b\n7",b,b\n', 2, 3),
    "a table inside a quoted cell": (TEXT + '"x\tp\tn\nz\ny"\tp\tp\n"a ""b"""\tp\tn\n', 1, 2),
    "numpy.savetxt": ("truth,predicted\n1.000000000000000000e+01,10\n0.000e+00,10\n", 1, 2),
    "tokens": (TEXT + TOKENS.replace(" ", "\t").replace("|", "\n"), 5, 7),
    "paired quotes": (TEXT + '"we left\tp\tn\nrain\tn\tp\nfine"\tp\tp\ntea\tp\tp\n', 2, 4),
    "quotes in mid-cell": (TEXT + '" go , " he said\tp\tn\nrain\tn\tn\ntea\tp\tp\n', 2, 3),
    "TSV that pandas quoted": (TEXT + '"two\nlines\there"\tp\tn\n"a ""b"""\tp\tp\n', 1, 2),
    "a long JSON line": (json.dumps({"x": "y" * 1_200_000, "truth": 1, "predicted": 1}), 1, 1),
    "half a surrogate": ('{"\\ud83d": "\\ud83d", "truth": "a", "predicted": "a"}', 1, 1),
    "JSON values of mixed kinds": (
        '{"truth": 1, "predicted": "1"}\n{"truth": "x", "predicted": 1.0}\n',
        1,
        2,
    ),
    "huge JSON numbers": (
        f'{{"truth": 1.0, "predicted": 1.0}}\n{{"truth": {2**53}, "predicted": {2**53 + 1}}}',
        1,
        2,
    ),
}


@pytest.mark.parametrize("way", READ)
def test_every_row_is_counted(way, write):
    content, right, rows = READ[way]
    report = tallymark.score(write("f", content))
    assert report.results["predicted"].matrix.accuracy == right / rows
    assert report.rows == tallymark.RowCounts(read=rows, counted=rows, dropped=0, ignored=0)


def test_gzip_with_a_comment_and_padding_is_read(cli, write):
    text, deflate = b"truth,predicted\na,a\na,b\n", zlib.compressobj(wbits=-15)
    header = b"\x1f\x8b\x08\x10" + bytes(6) + b"a comment\0"
    body = (
        deflate.compress(text) + deflate.flush() + struct.pack("<II", zlib.crc32(text), len(text))
    )
    data = header + body + gzip.compress(b"b,b\nb,b\n") + bytes(512)
    assert cli("score", write("f.gz", data), "--json").matrix.accuracy == 3 / 4


MISSING = {
    "among numbers": ("truth,predicted\n0,0\n1,1\n1,NA\n0,1\n", "line 4", 1),
    "among booleans": (
        "truth,predicted\nTRUE,TRUE\nFALSE,NA\nFALSE,FALSE\nTRUE,FALSE\n",
        "line 3",
        1,
    ),
    "beside a word in another column": ("truth,predicted\n1,1\nNA,NA\n0,0\n1,error\n", "line 3", 1),
    "as a spreadsheet writes it": ("truth,predicted\na,a\n#N/A,#N/A\nb,b\nb,a\n", "line 3", 1),
    "bare in a quoted file": (R_NA, "line 4", 2),
    "in JSON": (
        "\n".join(
            json.dumps({"truth": "a", "predicted": x}) for x in ("a", float("nan"), "a", "b")
        ),
        "line 2",
        1,
    ),
}


@pytest.mark.parametrize("way", MISSING)
def test_na_is_missing_where_it_cannot_be_a_word(way, cli, write):
    content, line, dropped = MISSING[way]
    assert f"first on {line}" in cli("score", write("f", content)).refusal
    matrix = cli("score", "f", "--missing", "drop", "--json").matrix
    assert (matrix.total, matrix.dropped, matrix.accuracy) == (3, dropped, 2 / 3)


def test_na_is_a_class_where_it_is_listed(cli, write):
    name = write("f", "truth,predicted\n1,1\nNone,None\n")
    assert cli("score", name, "--labels", "None,1", "--json").matrix.labels == ("None", "1")


HEAD = "truth,predicted\n"
REFUSED = {
    "two open quotes": (HEAD + 'a,a\na,"b\nb,b\na,"b\nb,b\n', "line 3 has a quote"),
    "an open quote in TSV": ('truth\tpredicted\nb\tb\nb\t"b\n', "may be one class or two"),
    "a row above the header": ("a,b\n" + HEAD + "a,a\n", "line 1 looks like a row"),
    "a huge last row": (HEAD + "a,a\nb," + "x" * 33_000_000, "line 3 is too long"),
    "booleans beside bits": (HEAD + "1,True\n0,False\n1,1\n", "--spelling merge"),
    "sets of labels": (HEAD + "a|b,b|a\na,a\n", "multilabel"),
    "nested labels": ('{"truth": {"a": 1}, "predicted": ["b", "a"]}\n' * 2, "nested"),
    "appended files with marks": (2 * ("\ufeff" + HEAD + "a,a\n"), "header were repeated"),
    "two encodings": (HEAD.encode() + "é,é\n".encode() + "é,é\n".encode("cp1252"), "--encoding"),
    "two objects on a line": (
        ('{"truth": 1, "predicted": 1}' * 2 + "\n") * 2,
        "line 1 is not a whole",
    ),
    "deep JSON": ('{"truth": 1, "predicted": 1, "x": ' + "[" * 10**5 + "]" * 10**5 + "}", "nested"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_file_with_no_safe_reading_is_refused(fault, cli, write):
    content, cause = REFUSED[fault]
    assert cause in cli("score", write("f", content)).refusal


def test_a_row_is_not_taken_for_the_header(cli, write):
    name = write("f.tsv", "0\t0\n1\t1\n0\t1\n1\t2\n2\t2\n0\t0\n")
    assert "line 1 looks like a row" in cli("score", name, "--truth=0", "--predicted=1").refusal


def test_a_parser_that_loses_a_row_is_found_out(cli, write, monkeypatch):
    read = pyarrow.csv.read_csv
    monkeypatch.setattr(pyarrow.csv, "read_csv", lambda *options: read(*options)[:-1])
    assert "could not all be read" in cli("score", write("f", HEAD + "a,a\na,b\n")).refusal


@pytest.mark.compiled
def test_one_decimal_mark_holds_for_a_whole_column(cli, write):
    name = write("f.tsv", "truth\tpredicted\tw\n" + "a\ta\t1.000\n" * 600_000 + "a\tb\t2,5\n")
    assert cli("score", name, "--weight", "w", "--json").matrix.total == 600_000_002.5
    assert "another decimal mark" in cli("score", name, "--weight", "w", "--decimal", ".").refusal


def test_scores_that_floats_would_merge_are_refused(cli, write):
    scores = [2**53, 2**53 + 1]
    write("f.csv", [("truth", "p"), *enumerate(scores)])
    write("big.csv", "truth,p\n0,1e400\n1,1e401\n")
    write("f.jsonl", "\n".join(json.dumps({"truth": t, "p": p}) for t, p in enumerate(scores)))
    pl.DataFrame({"truth": [0, 1, 1], "p": [*scores, None]}).write_parquet("f.parquet")
    for name in ("f.csv", "big.csv", "f.jsonl", "f.parquet"):
        assert "2**53" in cli("score", name, "--score", "1=p", "--missing", "drop").refusal


def test_groups_are_not_taken_for_ids_because_row_groups_are_small(cli, write):
    frame = pd.DataFrame({"site": [*range(300)] * 3, "truth": "a", "predicted": "a"})
    frame.to_parquet("f.parquet", row_group_size=300)
    assert len(cli("score", "f.parquet", "--by", "site", "--json").result["groups"]) == 300


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_ordered_categories_keep_their_order(library, cli, write):
    order, columns = ["low", "mid", "top", "high"], {"truth": ["low", "mid", "high", "high", "mid"]}
    columns["predicted"] = ["mid", "mid", "low", "high", "high"]
    if library == "pandas":
        frame = pd.DataFrame(columns, dtype=pd.CategoricalDtype(order, ordered=True))
        frame.to_parquet("f.parquet", row_group_size=2)
    else:
        frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.Enum(order)))
        frame.write_parquet("f.parquet")
    expected = tallymark.confusion(frame["truth"], frame["predicted"])
    ran = cli("score", "f.parquet", "--json")
    assert (ran.matrix, ran.matrix.labels) == (expected, tuple(order))
    assert ran.result["metrics"]["quadratic_kappa"] == expected.quadratic_kappa


def test_work_in_progress_is_passed_over_and_said_to_be(cli, write):
    Path("out/_temporary/0").mkdir(parents=True)
    names = [write(f"out/{x}part.csv", HEAD + "a,a\n") for x in ("", "_temporary/0/")]
    for arguments in (["out/**/*.csv"], names):
        found = cli("score", *arguments, "--json").json
        assert (found["rows"]["read"], "_temporary" in found["notes"][0]) == (1, True)
    assert cli("score", "out/_temporary/*/*.csv", "--json").json["rows"]["read"] == 1


@pytest.mark.parametrize("cap", [1, 2])
def test_parsing_keeps_to_the_thread_cap(cap, cli, write, monkeypatch):
    read, threads = pyarrow.csv.read_csv, set()

    def spy(data, options, *more):
        threads.add(threading.get_ident())
        assert not options.use_threads
        return read(data, options, *more)

    monkeypatch.setattr(pyarrow.csv, "read_csv", spy)
    monkeypatch.setattr("tallymark.files.byte_source.BLOCK_BYTES", 100)
    monkeypatch.setenv("TALLYMARK_THREADS", str(cap))
    assert cli("score", write("f", HEAD + "a,a\n" * 999), "--json").matrix.total == 999
    assert threads == {threading.get_ident()} if cap == 1 else len(threads) <= cap
