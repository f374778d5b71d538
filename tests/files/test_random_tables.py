"""Random tables, as programs write them, give the rows written or an error with a true cause.

For a long run, set TABLES and LARGE_TABLES to the number of cases of each size.
"""

import csv
import gzip
import json
import os
import random
import re
from contextlib import ExitStack

import pandas as pd
import polars as pl
import pytest

from tallymark import TallymarkError
from tallymark.files.formats import open_source, open_table
from tallymark.files.layout import Request

TABLES, LARGE_TABLES = int(os.environ.get("TABLES", 1500)), int(os.environ.get("LARGE_TABLES", 2))
PIECES = [*'abcxyz  ,;|""\'é\\', "\n", "\r\n", "\r", "\n\n", '",', ',"', '""', "\t", "NA", "猫"]
TITLES = ["Report", '"Final" run', '"Draft', "", "run 3: a b", "# made today", '5" disks']


def delimited_by_csv(rows, delimiter, end, chance):
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    lines = []
    writer = csv.writer(
        type("File", (), {"write": lines.append}), delimiter=delimiter, quoting=quoting
    )
    writer.writerows(rows)
    return [line[:-2] + end() for line in lines]


def delimited_by_pandas(rows, delimiter, end, chance):
    frame = pd.DataFrame(rows[1:], columns=rows[0])
    return [frame.to_csv(sep=delimiter, index=False, lineterminator="\r\n")]


def delimited_by_polars(rows, delimiter, end, chance):
    frame = pl.DataFrame(rows[1:], rows[0], orient="row")
    style = chance.choice(["necessary", "always"])
    return [frame.write_csv(separator=delimiter, line_terminator=end(), quote_style=style)]


def delimited_by_r(rows, delimiter, end, chance):
    return [delimiter.join('"' + x.replace('"', '""') + '"' for x in row) + end() for row in rows]


def with_bare_quotes(rows, delimiter, end, chance):
    return [delimiter.join(row) + end() for row in rows]


def as_json_lines(rows, delimiter, end, chance):
    plain = chance.random() < 0.5
    return [
        json.dumps(dict(zip(rows[0], x, strict=True)), ensure_ascii=plain) + end() for x in rows[1:]
    ]


WRITERS = [
    delimited_by_csv,
    delimited_by_pandas,
    delimited_by_polars,
    delimited_by_r,
    with_bare_quotes,
    as_json_lines,
]


def random_file(seed, size=None):
    """A file's bytes, its rows, and the fault that was put in, if any."""
    chance = random.Random(seed)
    writer = WRITERS[seed % len(WRITERS)]
    bare = writer is with_bare_quotes
    delimiter = "\t" if bare else chance.choice(",;\t|")
    pieces = [x for x in PIECES if not (bare and set(x) & set("\t\r\n"))]
    pieces = chance.sample(pieces, chance.randint(2, len(pieces)))
    names = ["truth", "predicted", *chance.sample(["id", "text", "a b"], chance.randint(0, 3))]
    names += ["wrapped\nname"] * (not bare and chance.random() < 0.2)
    chance.shuffle(names)

    def cell(name):
        if name in ("truth", "predicted"):
            return chance.choice(["cat", "dog", "NA", "a b", "1"])
        return "".join(chance.choices(pieces, k=chance.choice([0, 1, 1, 2, 5, 20])))

    rows = [[cell(name) for name in names] for _ in range(chance.choice([1, 2, 5, 30, 200]))]
    if size:
        rows += [[cell(name) for name in names] for _ in range(2000)]
        rows = chance.choices(rows, k=size * len(rows) // len(repr(rows).encode()) * 3 // 2)
    ends = chance.sample(["\n", "\r\n", "\r"], chance.choice([1, 1, 2, 3]))
    lines = writer([names, *rows], delimiter, lambda: chance.choice(ends), chance)
    fault = None
    if len(lines) > 2 and writer is not as_json_lines and chance.random() < 0.2:
        fault, width = chance.randrange(2, len(lines)), len(names) + chance.choice([-1, 1])
        lines.insert(fault, delimiter.join("x" * width) + "\n")
    elif len(lines) > 1:
        for _ in range(chance.choice([0, 0, 3])):
            blank = chance.choice(["", " ", "" if writer is as_json_lines else delimiter * 2])
            lines.insert(chance.randint(1, len(lines)), blank + chance.choice(ends))
    titles = [] if writer is as_json_lines else chance.sample(TITLES, chance.choice([0, 1, 2]))
    top = "".join(title + chance.choice(["\n", "\r\n"]) for title in titles)
    if fault:
        fault = len(re.findall("\r\n|\r|\n", top + "".join(lines[:fault]))) + 1
    text = top + "".join(lines)
    data = (text.rstrip("\r\n") if chance.random() < 0.2 else text).encode(
        chance.choice(["utf-8", "utf-8", "utf-8-sig", "utf-16"])
    )
    return gzip.compress(data, 1) if chance.random() < 0.1 else data, [names, *rows], fault, bare


def check(path, seed, size=None):
    data, (names, *rows), fault, bare = random_file(seed, size)
    path.write_bytes(data)
    with ExitStack() as stack:
        try:
            table = open_table(open_source(str(path), Request([["truth"], ["predicted"]]), stack))
            batches = list(table.batches(list(map(table.find, names))))
        except TallymarkError as error:
            refusal = str(error)
        else:
            refusal = None
    if fault:
        # Bare quotes and a short row leave a TSV with no valid reading, and either is a cause.
        cause = rf"line {fault:,} has \d+ cells?, but" + "|quote that is not closed" * bare
        assert re.search(cause, refusal or ""), (seed, refusal)
        return
    if "every line is a whole row too" in (refusal or ""):
        lines = [line for row in rows for line in re.split("[\r\n]+", "\t".join(row))]
        assert {line.count("\t") for line in lines if line.strip()} == {len(names) - 1}, seed
        return
    assert refusal is None, (seed, refusal)
    found = [
        [cell or "" for cell in row]
        for batch in batches
        for row in zip(*(column.to_pylist() for column in batch), strict=True)
    ]
    if bare:  # a cell that happens to be in quotes reads the same as a quoted one
        found, rows = ([[re.sub('[" ]', "", x) for x in row] for row in t] for t in (found, rows))
    assert found == rows, seed


def test_small_tables_cut_into_small_blocks(tmp_path, monkeypatch):
    for seed in range(TABLES):
        monkeypatch.setattr(
            "tallymark.files.byte_source.BLOCK_BYTES", [700, 1 << 22][seed // 6 % 2]
        )
        check(tmp_path / "table", seed)


@pytest.mark.parametrize("seed", range(LARGE_TABLES))
def test_tables_of_many_blocks(tmp_path, seed):
    check(tmp_path / "table", seed * 7, 40_000_000 if "LARGE_TABLES" in os.environ else 9_000_000)


def test_tsv_that_is_valid_with_and_without_quoting_is_refused(tmp_path):
    (path := tmp_path / "t.tsv").write_text('truth\tpredicted\ttext\na\tb\t"x\nb\tb\t""y"\n')
    with ExitStack() as stack, pytest.raises(TallymarkError, match=r"line 2 .* whole row too"):
        list(open_table(open_source(str(path), Request([["truth"]]), stack)).batches([0]))


def test_valid_utf_8_is_read_as_that_however_untidy_its_cells(tmp_path):
    check(tmp_path / "table", 25412)
