from collections import Counter

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from tallymark._engine.sums import Total
from tallymark.evidence.count_table import CountTable
from tallymark.evidence.stored import read_table, store_table
from tallymark.inputs.column import Order
from tallymark.inputs.labels import read_labels

VALUES = st.sampled_from([None, "a", "b", "7", 7, -3, 2**40])


def table_of(rows, width, weights=None):
    columns = {("group", str(i)): read_labels([row[i] for row in rows], "x") for i in range(width)}
    return CountTable.of(columns, weights)


def listed(table, amounts):
    columns = ([column.values[code] for code in column.codes] for column in table.columns.values())
    rows = list(zip(*columns, strict=True))
    assert len(set(rows)) == len(rows)
    return dict(zip(rows, amounts.tolist(), strict=True))


@given(st.data(), st.integers(1, 4), st.booleans())
def test_stored_parts_add_up_to_a_counter_of_the_rows(data, width, weighted):
    batches = data.draw(st.lists(st.lists(st.tuples(*[VALUES] * width)), min_size=1, max_size=5))
    parts, weights, squares = [], Counter(), Counter()
    for i, rows in enumerate(batches):
        part = table_of(rows, width, np.full(len(rows), i / 2) if weighted else None)
        parts.append(read_table(store_table(part)) if i % 2 else part)
        for row in rows:
            weights[row] += i / 2
            squares[row] += i * i / 4
    total = CountTable.sum(parts)
    assert listed(total, total.rows) == Counter(row for rows in batches for row in rows)
    if weighted:
        assert listed(total, total.weights) == dict(weights)
        assert listed(total, total.squares) == dict(squares)


def test_many_wide_columns_do_not_overflow_a_key():
    rows = [tuple(row) for row in np.random.default_rng(0).integers(0, 900, (700, 9)).tolist()]
    total = CountTable.sum([table_of(rows, 9), table_of(rows[:300], 9)])
    assert listed(total, total.rows) == Counter(rows + rows[:300])


def test_a_column_keeps_the_order_that_its_parts_agree_on():
    parts = [
        CountTable.of({("group", ""): read_labels(pd.Categorical(["s"], categories, True), "size")})
        for categories in (["s", "l"], ["s", "m", "l"])
    ]
    (column,) = CountTable.sum(parts).columns.values()
    assert (column.name, column.as_labels().order) == ("size", Order(("s", "m", "l"), True))


def test_memory_does_not_follow_the_batches():
    total, part = Total(), table_of([(i,) for i in range(2000)], 1)
    for _ in range(200):
        total = total.plus(part)
    assert sum(part.size for part in total.parts) < 150_000
    (whole,) = total.settled().parts
    assert listed(whole, whole.rows) == {(i,): 200 for i in range(2000)}
