"""Valid tables of awkward but honest values, in every format.

Each is scored rightly, or is refused with an option that then scores it rightly, and the order of
its rows changes neither. For a long run, set AWKWARD_TABLES to the number of tables.
"""

import csv
import gzip
import io
import json
import os
import random
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tallymark
from tallymark.errors import Option, TallymarkError

TABLES = int(os.environ.get("AWKWARD_TABLES", 40))
KINDS = [
    ["total", "Total", "average", "mean", "sum", "count", "accuracy", "Grand total"],
    ["none", "None", "NA", "N/A", "null", "NaN", "#N/A", "<NA>", "\\N", "nan"],
    ["[bug]", "(none)", "{x}", "[]", "f(a,b)", "f(b,a)", "[1, 2]", "[2, 1]", "['a', 'b']"],
    ["A > B", "B > A", "a->b", "b->a", "a <- b", "=>", "---", "===", "-"],
    ['{"a": 1}', '{"a": 2}', '["a"]', '```json\n{"label": "a"}\n```', '{"truth": "a"}\n{"a": 1}'],
    ["dog bites man", "man bites dog", "yes, please", "please, yes", 'he said "no"', "a\tb", '5"'],
    ["truth", "predicted", "label", "id", "text"],
    ["0", "1", "2", "4", "17", "-1", "01", "0.5", "3+", "true"],
    ["a|b", "b|a", "a;b", "cat", "Cat", "cat.", "# one", "sep=;"],
    ["café", "é", "й", "猫", "è", "😊", "Größe"],
]


def delimited(mark, quoting=csv.QUOTE_MINIMAL, encoding="utf-8"):
    def save(header, rows):
        csv.writer(text := io.StringIO(), delimiter=mark, quoting=quoting).writerows(
            [header, *rows]
        )
        return text.getvalue().encode(encoding)

    return save


def saved(save, *arguments, **keywords):
    save(file := io.BytesIO(), *arguments, **keywords)
    return file.getvalue()


def records(header, rows):
    return [dict(zip(header, row, strict=True)) for row in rows]


def arrow(header, rows):
    return pa.Table.from_pylist(records(header, rows))


def workbook(header, rows):
    book = openpyxl.Workbook()
    for row in (header, *rows):
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row):
        cell.data_type = "s"  # and no formula or error
    return saved(book.save)


FORMATS = {
    "csv": delimited(","),
    "semicolons": delimited(";"),
    "pipes": delimited("|"),
    "tsv": delimited("\t"),
    "all in quotes": delimited(",", csv.QUOTE_ALL),
    "utf-16": delimited("\t", encoding="utf-16"),
    "gzip": lambda *table: gzip.compress(delimited(",")(*table)),
    "jsonl": lambda *table: "".join(f"{json.dumps(x)}\n" for x in records(*table)).encode(),
    "json": lambda *table: json.dumps(records(*table), indent=1, ensure_ascii=False).encode(),
    "json by column": lambda *table: json.dumps(arrow(*table).to_pydict()).encode(),
    "parquet": lambda *table: saved(lambda file: pq.write_table(arrow(*table), file, 4)),
    "feather": lambda *table: saved(pd.DataFrame(records(*table)).to_feather),
    "npz": lambda *table: saved(np.savez, **arrow(*table).to_pydict()),
    "xlsx": workbook,
}
WITH_NO_HEADER = {"bare csv": ",", "bare tsv": "\t", "bare semicolons": ";"}
FORMATS |= {
    name: lambda _, rows, mark=mark: delimited(mark)(rows[0], rows[1:])
    for name, mark in WITH_NO_HEADER.items()
}


def random_table(seed):
    chance = random.Random(seed)
    words = [word for kind in chance.sample(KINDS, chance.randint(1, 3)) for word in kind]
    classes = chance.sample(words, chance.randint(2, 5))
    header = chance.sample(["truth", "predicted", "text"], 3)
    rows = []
    for _ in range(chance.choice([2, 3, 6, 20])):
        truth = chance.choice(classes)
        predicted = chance.choice([truth, chance.choice(classes)])
        cells = {
            "truth": truth,
            "predicted": predicted,
            "text": chance.choice(chance.choice(KINDS)),
        }
        rows.append([cells[name] for name in header])
    return header, rows


def offered(wording):
    if isinstance(wording, TallymarkError):
        yield from offered(wording.wording)
    elif isinstance(wording, Option):
        yield wording
    elif isinstance(wording, tuple):
        for part in wording:
            yield from offered(part)


def outcome(expected, columns, honest, **options):
    """The options that a user is led to, who knows the `honest` value of each."""
    try:
        (result,) = tallymark.score("table", *columns, **options).results.values()
    except TallymarkError as error:
        for name, value in offered(error):
            if name in honest and value in (None, honest[name]) and name not in options:
                return outcome(expected, columns, honest, **options, **{name: honest[name]})
        raise
    matrix = result.matrix
    names = [str(x).lower() if isinstance(x, bool) else str(x) for x in matrix.labels]
    cells = np.ndenumerate(matrix.counts)
    assert {(names[i], names[j]): n for (i, j), n in cells if n} == expected
    return sorted(options)


@pytest.mark.parametrize("name", FORMATS)
def test_honest_values_are_scored_rightly_in_any_order(name, write):
    needed = Counter()
    for seed in range(TABLES):
        header, rows = random_table(f"{name} {seed}")
        if name in WITH_NO_HEADER:  # if two marks cut every row alike, only precedence decides
            rows.append(["plain"] * 3)
        expected = Counter((x["truth"], x["predicted"]) for x in records(header, rows))
        classes = sorted({label for pair in expected for label in pair})
        honest = {"labels": classes, "spelling": "keep", "quoting": "minimal"}
        columns, given, outcomes = ["truth", "predicted"], {}, []
        if name in WITH_NO_HEADER:
            columns, given = [str(header.index(x) + 1) for x in columns], {"header": False}
            honest |= {"format": "csv", "delimiter": WITH_NO_HEADER[name]}
        for _ in range(3):
            Path("table").write_bytes(FORMATS[name](header, rows))
            outcomes.append(outcome(expected, columns, honest, **given))
            random.Random(seed).shuffle(rows)
            rows.reverse()
        assert outcomes[0] == outcomes[1] == outcomes[2], (seed, header, rows)
        needed[outcomes[0] != list(given)] += 1
    assert needed[False] > needed[True]  # most need no option at all
