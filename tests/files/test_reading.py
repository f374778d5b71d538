"""Files as people save them."""

import gzip
import io
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tallymark import InputError, confusion, score

CLEAN = "truth,predicted,w\ncafé,café,1.5\ncafé,NA,2\nNA,NA,0.25\nC#,None,1000\n"
EXPECTED = confusion(
    ["café", "café", "NA", "C#"], ["café", "NA", "NA", "None"], weights=[1.5, 2, 0.25, 1000]
)
RECORDS = [
    dict(zip(("truth", "predicted", "w"), line.split(","), strict=True))
    for line in CLEAN.split()[1:]
]


def parquet(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";")
    .replace(".", ",")
    .replace("1000", "1.000"),
    "thousands": CLEAN.replace("1000", '"1,000"'),
    "a comma in a name": CLEAN.replace(",", ";").replace("\n", ";x\n").replace(";x", ";a, b", 1),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("é", "e\u0301", 1),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "blank rows": CLEAN.replace("\n", "\n  \n , ,\n"),
    "title": "Results; first run, 2026\n\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "spaces": CLEAN.replace(",", " , "),
    "capitals": CLEAN.replace("truth,predicted,w", "Truth,PREDICTED,W"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.split()),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "JSON Lines": "\n\n".join(map(json.dumps, RECORDS)),
    "JSON Lines with CR": "\r".join(map(json.dumps, RECORDS)),
    "JSON Lines with a mark": "\n".join(map(json.dumps, RECORDS)).encode("utf-8-sig"),
    "Parquet": parquet(
        {key: [row[key] for row in RECORDS] for key in RECORDS[0]}, row_group_size=1
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_saved_another_way_gives_the_same_result(way, write):
    report = score(write("it's [1].dat", SAVED[way]), weights="w")
    assert report.results["predicted"].matrix == EXPECTED


def test_a_file_that_is_rewritten_is_read_anew(cli, write):
    accuracies = [
        cli("score", write("f.csv", f"truth,predicted\na,a\nb,{last}\n"), "--json").matrix.accuracy
        for last in "ab"
    ]
    assert accuracies == [0.5, 1]


def test_standard_input_and_globs(cli, write, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    write("a.part", SAVED["tabs"])
    write("b.part", SAVED["Parquet"])
    assert cli("score", "-", "*.part", "--weight", "w", "--json").matrix == sum([EXPECTED] * 3)
    assert "twice" in cli("score", "a.part", "*.part").refusal


@pytest.mark.parametrize(
    ("content", "labels"),
    [
        ("truth,predicted\n1,1.0\n10,10.00\n2,+2\n", (1, 2, 10)),
        ("truth,predicted\nTRUE,True\nfalse,False\n", (False, True)),
        ("truth,predicted\n01,01\n02,02\n", ("01", "02")),
        ("truth,predicted\nnull,null\nno,no\n", ("no", "null")),
        ("truth,predicted\n9007199254740993,9007199254740993\n", (2**53 + 1,)),
        ('{"truth": 1, "predicted": 1.0}', (1,)),
        (parquet({"truth": [1, 2], "predicted": [1.0, 2.0]}), (1, 2)),
    ],
    ids=range(7),
)
def test_spellings_of_one_label_are_one_class(content, labels, cli, write):
    matrix = cli("score", write("f", content), "--json").matrix
    assert (repr(matrix.labels), matrix.accuracy) == (repr(labels), 1)


@pytest.mark.parametrize(
    "pair", [("Cat", "cat"), ("01", "1"), ("cat.", "cat"), ("c\u200bat", "cat")]
)
def test_ambiguous_spellings_are_refused_until_an_option_decides(pair, cli, write):
    name = write("f.csv", [("truth", "predicted"), pair, ("dog", "dog")])
    assert all(
        part in cli("score", name).refusal for part in (*map(repr, pair), "--spelling merge")
    )
    assert cli("score", name, "--spelling", "merge", "--json").matrix.accuracy == 1
    assert cli("score", name, "--spelling", "keep", "--json").matrix.accuracy == 0.5
    assert cli("score", name, "--labels", f"{pair[1]},dog", "--json").matrix.accuracy == 1


HEAD = "truth,predicted,w\n"
REFUSED = {
    "short row": (HEAD + '"a\nb",a,1\n\na,a\n', "line 5 has 2 cells"),
    "long row": (HEAD + "a,a,1\na,a,1,1\n", "line 3 has 4 cells"),
    "unclosed quote": (HEAD + 'a,a,1\na,"a,1\na,a,1\n', "line 3 has a quote"),
    "truncated gzip": (gzip.compress((HEAD + "a,a,1\n" * 999).encode())[:-12], "gzip"),
    "header twice": ("truth,predicted,w\na,a,1\ntruth,predicted,1\n", "header were repeated"),
    "no such column": ("truth,guess,w\na,a,1\n", "The columns are 'truth', 'guess', 'w'"),
    "column twice": ("truth,predicted,w,w\na,a,1,2\n", "2 columns are named"),
    "empty": ("", "is empty"),
    "header only": (HEAD, "no rows"),
    "empty label": (
        "A title\n" + HEAD + "a,a,1\n\na, ,1\nb,,1\n",
        "'predicted' is empty in 2 rows, first on line 5",
    ),
    "word for a number": (HEAD + "a,a,1\na,a,heavy\n", "'heavy') in 1 row, first on line 3"),
    "negative weight": (HEAD + "a,a,-1\n", "first on line 2"),
    "thousands or decimals": (HEAD + 'a,a,"1,234"\n', 'decimal=","'),
    "two decimal marks": (HEAD + 'a,a,"1,5"\na,a,2.5\n', "another decimal mark"),
    "nothing in common": (HEAD + "True,1,1\nFalse,0,1\n", "no label in common"),
    "scores": (HEAD + "0,0.3,1\n1,1,1\n", "looks like a score"),
    "ids": (HEAD + "".join(f"row{i},a,1\n" for i in range(500)), "looks like an id"),
    "broken JSON": ('{"truth": 1, "predicted": 1, "w": 1}\n{"truth": \n', "line 2"),
    "truncated Parquet": (SAVED["Parquet"][:-9], "Parquet"),
    "lists": (parquet({"truth": [{"a": 1}], "predicted": [1], "w": [1]}), "not a label"),
    "spreadsheet": (b"PK\x03\x04....", "workbook cannot be read"),
    "binary": (bytes(range(256)) * 9, "f.csv"),
}


@pytest.mark.parametrize("fault", REFUSED)
def test_a_faulty_file_gets_one_message_that_names_the_cause(fault, write):
    content, cause = REFUSED[fault]
    with pytest.raises(InputError, match=r"f\.csv") as refusal:
        score(write("f.csv", content), weights="w", require="accuracy>0")
    assert cause in str(refusal.value)


def test_the_decimal_option_settles_an_ambiguous_number(cli, write):
    name = write("f.csv", "truth;predicted;w\na;a;1.234\n")
    totals = [
        cli("score", name, "--weight", "w", "--decimal", mark, "--json").matrix.total
        for mark in ".,"
    ]
    assert totals == [1.234, 1234]


@pytest.mark.compiled
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_that_first_appears_after_a_million_rows_is_read(encoding, cli, write):
    name = write(
        "f.csv", ("truth,predicted\n" + "1,1\n2,1\n" * 1_500_000 + "café,2\n").encode(encoding)
    )
    matrix = cli("score", name, "--json").matrix
    assert matrix.support == {"1": 1_500_000, "2": 1_500_000, "café": 1}


@pytest.mark.compiled
def test_bad_numbers_before_unread_rows_are_counted_as_a_lower_bound(cli, write):
    rows = "truth,predicted,w\n" + "a,a,x\n" + "a,a,1\n" * 900_000 + "a,a,x\n"
    refusal = cli("score", write("f.csv", rows), "--weight", "w").refusal
    assert "in 1 row or more, first on line 2." in refusal


def test_a_fault_after_a_million_rows_is_found(cli, write):
    body = "truth,predicted\n" + "1,1\n2,1\n" * 1_500_000
    assert "line 3,000,002 has 1 cell" in cli("score", write("f.csv", body + "1\n")).refusal
    assert "gzip" in cli("score", write("f.csv.gz", gzip.compress(body.encode(), 1)[:-99])).refusal


@pytest.mark.parametrize(
    "row", ["1,1\n", '{"truth": 1, "predicted": 1}\n'], ids=["CSV", "JSON Lines"]
)
def test_a_flipped_bit_in_gzip_data_is_found_although_the_rows_still_parse(cli, write, row):
    body = "truth,predicted\n" * ("{" not in row) + row * 400_000
    data = bytearray(gzip.compress(body.encode(), compresslevel=0))
    assert cli("score", write("f.gz", bytes(data)), "--json").matrix.labels == (1,)
    data[data.rindex(b"1", 0, -8)] ^= 1
    assert "gzip data is cut short or damaged" in cli("score", write("f.gz", bytes(data))).refusal


def test_a_flipped_bit_in_a_parquet_page_with_a_checksum_is_found(cli, write):
    table = pa.table({"truth": [0x5A5A5A] * 9, "predicted": [0x5A5A5A] * 9})
    pq.write_table(table, "f.parquet", compression="none", write_page_checksum=True)
    assert cli("score", "f.parquet", "--json").matrix.labels == (0x5A5A5A,)
    write("f.parquet", Path("f.parquet").read_bytes().replace(b"ZZZ", b"[ZZ", 1))
    assert "checksum" in cli("score", "f.parquet").refusal
