import re

from hypothesis import given
from hypothesis import strategies as st

import tallymark
from tallymark.render.tables import Cell, DisplayTable


def printed(table, width):
    return ["".join(text for text, _ in line).rstrip() for line in table.lines(width)]


@given(st.integers(60, 140), st.integers(1, 14), st.integers(1, 90))
def test_a_table_keeps_to_its_width_and_loses_no_figure(width, columns, length):
    header = ["name", *(f"metric_{j}" for j in range(columns))]
    rows = [
        ["n" * length + str(i), *(Cell(f"{i}.{j:03}", aside="0.1 to 0.9") for j in range(columns))]
        for i in range(3)
    ]
    lines = printed(DisplayTable(header, rows, "a title " * 30, "a note " * 30), width)
    assert max(map(len, lines)) <= width
    found = re.findall(r"(\d\.\d{3}) \(0.1 to 0.9\)", "\n".join(lines))
    assert sorted(found) == [cell.text for row in rows for cell in row[1:]]


def test_sentences_wrap_and_are_never_cut():
    words = [f"word{i}" for i in range(60)]
    lines = printed(DisplayTable([], [["name", " ".join(words)]], prose=True), 60)
    assert (max(map(len, lines)) <= 60, " ".join(lines).split()) == (True, ["name", *words])


def test_a_cut_name_is_told_from_one_that_is_not_shown():
    names = [f"{'a' * 40} {x} {'z' * 40}" for x in ("cat", "dog")]
    assert "cat" in printed(DisplayTable([], [[names[0], "1"]], among=names), 100)[0]


def test_tallies_splits_and_model_infos_show_as_tables():
    counts, scores = tallymark.Tally(), tallymark.ScoreTally()
    assert "0 rows" in counts._repr_html_()
    counts.update([0, 1], [0, 0])
    scores.update([0, 1], [0.2, 0.7])
    assert counts._repr_html_() == tallymark.confusion([0, 1], [0, 0])._repr_html_()
    assert scores._repr_html_() == tallymark.curves([0, 1], [0.2, 0.7])._repr_html_()
    assert ">test</td><td>20<" in tallymark.split([0, 1] * 50)._repr_html_()
    info = tallymark.available_models()["ratio"]._repr_html_()
    assert ("distribution" in info, "EntryPoint" in info) == (True, False)
