"""Cells of several labels give what Python's own sets give, however they were written."""

import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tallymark import InputError, multilabel, score
from tallymark.evidence.item_lists import ItemLists
from tallymark.inputs.set_text import set_text

ITEMS = st.one_of(st.integers(2, 5), st.text('ab ,;"\\\x1f\x1eé', min_size=1, max_size=3))


@settings(derandomize=True, max_examples=100)
@given(st.lists(st.none() | st.lists(ITEMS, max_size=4), min_size=1, max_size=6), st.data())
def test_lists_come_back_from_their_texts_in_any_selection(cells, data):
    lists = ItemLists.of([cell if cell is None else set_text(cell) for cell in cells], None)
    chosen = data.draw(st.lists(st.integers(0, len(cells) - 1), min_size=1))
    assert list(lists.take(chosen)) == [cells[i] for i in chosen]


@pytest.mark.parametrize("ending", ["", ".jsonl", ".parquet"])
def test_a_list_that_holds_a_null_is_missing_as_in_multilabel(write, ending):
    table = pd.DataFrame({"truth": [["a", None], ["b"], []], "predicted": [["a"], ["a"], []]})
    table.to_parquet("t.parquet")
    table.to_json("t.jsonl", orient="records", lines=True)
    data = f"t{ending}" if ending else table
    with pytest.raises(InputError, match=r"'truth' is (missing|empty) in 1 row"):
        score(data)
    found = score(data, missing="drop").results["predicted"].multilabel
    assert found == multilabel(table.truth, table.predicted, missing="drop")
    assert (found.dropped, found.exact_match) == (1, 0.5)


def test_one_list_among_plain_labels_is_found_by_its_line(write):
    rows = [{"truth": truth, "predicted": "a"} for truth in ("a", "b", ["a"])]
    write("t.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    with pytest.raises(InputError, match=r"a list among plain labels in 1 row, .*line 3"):
        score("t.jsonl")
