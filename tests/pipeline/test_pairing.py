"""Truth and predictions in different files meet in the right rows, or not at all."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallymark
from tallymark import InputError, confusion, score
from tallymark.sources import joins

LABELS = st.sampled_from(["a", "b", "c, d"])
IDS = st.text("ab1é", min_size=1, max_size=20).map("id".__add__)
BY_ROW = "--truth-file", "gold.txt", "--pair-by-row"


def save(name, **columns):
    frame = pd.DataFrame(columns)
    if name.endswith(".parquet"):
        frame.to_parquet(name, row_group_size=3)
    else:
        frame.to_csv(name, index=False)
    return name


def matrices(report):
    return {name: result.matrix for name, result in report.results.items()}


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch, write):
    monkeypatch.setattr("tallymark.files.byte_source.BLOCK_BYTES", 32)


@given(st.dictionaries(IDS, st.tuples(LABELS, LABELS, st.none() | LABELS), max_size=20), st.data())
def test_rows_meet_by_id_in_any_order_and_an_unanswered_id_is_a_miss(rows, data):
    rows = rows | {"first": ("a", "a", "a")}
    truth, old, new = zip(*rows.values(), strict=True)
    key = save(data.draw(st.sampled_from(["key.csv", "key.parquet"])), id=[*rows], label=truth)
    for name, i in {"old": 1, "new": 2}.items():
        ids = data.draw(st.permutations([x for x in rows if rows[x][i]]))
        save(f"{name}.csv", id=ids, label=[rows[x][i] for x in ids])
    options = {"truth_file": key, "id": "id", "missing": "wrong"}
    expected = confusion(truth, new, missing="wrong")
    assert matrices(score("new.csv", **options, errors="wrong.csv")) == {"label": expected}
    assert {*pd.read_csv("wrong.csv").id} == {x for x, row in rows.items() if row[0] != row[2]}
    both = score(["old.csv", "new.csv"], model_per_file=True, **options)
    assert matrices(both) == {"old": confusion(truth, old), "new": expected}


@given(
    st.lists(st.tuples(LABELS, st.none() | LABELS), max_size=30), st.sampled_from(["\n", "\r\n"])
)
def test_rows_meet_by_row_and_a_blank_line_is_a_missing_label(write, rows, end):
    truth, predicted = zip(*rows, ("a", "a"), strict=True)
    (
        write("gold.txt", end.join(truth)),
        write("guess.txt", end.join(x or "" for x in predicted) + end * 3),
    )
    options = {"pair_by_row": True, "header": False, "missing": "wrong"}
    for key, name in (
        ("gold.txt", None),
        (save("gold.parquet", n=0, y=truth), "y"),
        (save("gold.csv", n=0, y=truth), "y"),
    ):
        report = score("guess.txt", name, truth_file=key, **options)
        assert matrices(report) == {"1": confusion(truth, predicted, missing="wrong")}


def test_ids_whose_hashes_collide_are_told_apart(monkeypatch):
    hashed = joins._hashed
    monkeypatch.setattr(joins, "_hashed", lambda ids, seed: hashed(ids, seed) * np.uint64(seed))
    key, guess = save("k.csv", id=[1, 2], truth=[*"ab"]), save("g.csv", id=[2, 1], label=[*"ba"])
    assert score(guess, truth_file=key, id="id").to_dict()["accuracy"] == 1


def test_the_truth_may_be_a_folder_and_the_predictions_an_object_of_ids(write):
    for site, ids in {"x": ["q1"], "y": ["q2", "q3"]}.items():
        Path(f"key/site={site}").mkdir(parents=True)
        save(f"key/site={site}/part-0.parquet", id=ids, truth="a")
    write("guess.json", json.dumps({"q3": "b", "q1": "a", "q2": "a"}))
    report = score("guess.json", truth_file="key", id="id", by="site")
    assert dict(report.results["value"].by_group("accuracy")) == {"x": 1, "y": 0.5}
    assert len(report.origin.files) == 3


def test_models_in_files_of_their_own_are_compared_as_columns_are():
    truth, p, q = [0, 1, 1, 0] * 6, np.linspace(0, 1, 24), np.tile([0.1, 0.9, 0.4, 0.3], 6)
    for name, scores in {"old": p, "new": q}.items():
        Path(name).mkdir()
        save(f"{name}/out.csv", truth=truth, p=scores)
    report = score(["old", "new"], scores={1: "p"}, model_per_file=True, metric="roc_auc")
    table = {"truth": truth, "old": p, "new": q}
    expected = score(table, scores={1: ["old", "new"]}, metric="roc_auc")
    assert report.to_dict() == expected.to_dict()
    assert report.results["new"].comparison.p_value == expected.results["new"].comparison.p_value
    assert report.origin.scores == (("old", 1, "p"), ("new", 1, "p"))


@pytest.mark.parametrize(
    ("command", "said"),
    [
        (("short.txt", *BY_ROW, "--no-header"), "short.txt has 2 rows and gold.txt has 4"),
        (("long.txt", *BY_ROW, "--no-header"), "long.txt has 40 rows and gold.txt has 4"),
        (("gold.txt", *BY_ROW), "--no-header"),
        (("long.txt", *BY_ROW, "--truth=0", "--predicted=0"), "--no-header"),
        (("commas.txt", *BY_ROW, "--no-header"), "--delimiter none"),
        (("short.txt", "long.txt", *BY_ROW, "--no-header"), "--model-per-file"),
        (("a.csv", "--truth-file=key.csv"), "--pair-by-row"),
        (("a.csv", "--truth-file=[bc].csv", "--pair-by-row"), "no sure order"),
        (("a.csv", "b.csv", "--truth-file=key.csv", "--id=id"), "--model-per-file"),
        (("few.csv", "--truth-file=key.csv", "--id=id"), "--missing wrong"),
        (("few.csv", "--truth-file=key.csv", "--id=id", "--missing=drop"), "--missing wrong"),
        (("a.csv", "--truth-file=few.csv", "--id=id", "--missing=wrong"), "1 id surplus"),
        (("a.csv", "twice.csv", "--model-per-file", "--id=id"), "duplicated in the predictions"),
        (("a.csv", "b.csv", "--model-per-file"), "another order. To pair equal ids, pass --id id"),
        (("a.csv", "c.csv", "--model-per-file", "--id=id"), "the id '1' has 'a' and 'b'"),
        (("few.csv", "--model-per-file", "--predicted=label"), "the same column"),
    ],
)
def test_files_that_do_not_pair_up_are_refused_with_the_remedy(command, said, cli, write):
    write("gold.txt", "0\n1\n1\n0\n"), write("short.txt", "0\n1\n"), write("long.txt", "0\n" * 40)
    write("commas.txt", "a, b\n" * 4), save("key.csv", id=[1, 2], truth="a")
    save("few.csv", id=[1], label="a")
    for name, ids, truth in (
        ("a", [1, 2], "a"),
        ("b", [2, 1], "a"),
        ("c", [1, 2], "b"),
        ("twice", [1, 1, 2], "a"),
    ):
        save(f"{name}.csv", id=ids, truth=truth, predicted="a")
    assert said in cli("score", *command).refusal


def test_truth_and_predictions_may_be_two_sheets_of_one_workbook():
    with pd.ExcelWriter("f.xlsx") as book:
        for sheet, name, labels in (
            ("key", "truth", "ab"),
            ("v1", "predicted", "aa"),
            ("v2", "predicted", "ab"),
        ):
            pd.DataFrame({"id": [1, 2], name: [*labels]}).to_excel(book, sheet_name=sheet)
    reports = (score("f.xlsx", truth_file="f.xlsx", id="id", sheet=x) for x in ("v1", "v2"))
    assert [report.to_dict()["accuracy"] for report in reports] == [0.5, 1]


@pytest.mark.parametrize(("ids", "notes"), [([1.0, 2.0], 0), ([2, 3], 1)])
def test_pairing_by_row_says_so_when_the_ids_differ(ids, notes):
    key, guess = save("k.csv", id=[1, 2], truth="a"), save("g.parquet", id=ids, predicted="a")
    assert len(score(guess, truth_file=key, pair_by_row=True).notes) == notes


def test_a_table_in_memory_has_no_truth_file():
    with pytest.raises(InputError, match="needs files"):
        score({"predicted": [1]}, truth_file="key.csv", pair_by_row=True)


@pytest.mark.parametrize(
    ("old", "new", "threshold"),
    [
        ([5, 2, 1, -1], [5, 4, 6, -1], 3),
        (np.float32([0.7, 0.1, 0.2, 0.1]), np.float32([0.7, 0.7, 0.7, 0.1]), np.float64(0.7)),
    ],
)
def test_a_threshold_cuts_the_scores_of_each_file_as_it_cuts_those_of_one(old, new, threshold):
    truth = [1, 0, 1, 0]
    files = [save("old.parquet", truth=truth, p=old), save("new.parquet", truth=truth, p=new)]
    report = score(files, scores={1: "p"}, threshold=threshold, model_per_file=True)
    assert matrices(report) == {
        "old": confusion(truth, [1, 0, 0, 0]),
        "new": confusion(truth, [1, 1, 1, 0]),
    }


@pytest.mark.parametrize(("ending", "mark"), [("csv", ","), ("tsv", "\t")])
def test_a_row_of_empty_cells_keeps_its_place(write, ending, mark):
    def saved(name, text):
        return write(f"{name}.{ending}", text.replace(",", mark))

    truth = saved("truth", "truth,x\na,1\n,\nb,2\na,3\nb,4\n")
    predicted = saved("predicted", "predicted,y\na,1\na,5\nb,2\n,\nb,4\n")
    report = tallymark.score(predicted, truth_file=truth, pair_by_row=True, missing="drop")
    assert (report.rows.dropped, report.results["predicted"].matrix.accuracy) == (2, 1)
    sets = tallymark.score(saved("sets", "truth,predicted\na|b,a\n,\n,\nb,b\n"), multilabel="|")
    assert sets.results["predicted"].multilabel.exact_match == 3 / 4


@pytest.mark.parametrize("key", ["file_name", "filename", "image", "path", "uuid", "key"])
def test_rows_are_not_paired_across_a_key_in_another_order(write, key):
    one = write("one.csv", f"{key},truth,predicted\nx,a,a\ny,b,b\n")
    other = write("other.csv", f"{key},predicted\ny,b\nx,a\n")
    with pytest.raises(tallymark.InputError, match="in another order"):
        tallymark.score([one, other], model_per_file=True)


def test_with_no_header_a_comma_may_part_columns_or_labels(write):
    options = {"truth_file": write("t.txt", "a,b\nb,c\n"), "pair_by_row": True, "multilabel": ","}
    options |= {"truth": "1", "predicted": "1", "header": False}
    with pytest.raises(tallymark.InputError, match="may part its columns, or the labels"):
        tallymark.score(write("p.txt", "a,c\nb,c\n"), **options)
    (result,) = tallymark.score("p.txt", delimiter="none", **options).results.values()
    assert result.multilabel.exact_match == 1 / 2


def test_a_line_of_spaces_does_not_shift_rows_that_spaces_separate(write):
    truth = write("t.txt", "truth conf\na 1\nb 1\na 1\n \nb 1\n")
    predicted = write("p.txt", "predicted conf\n \nb 1\na 1\nb 1\nb 1\n")
    with pytest.raises(tallymark.InputError, match="a line of only spaces"):
        tallymark.score(predicted, truth_file=truth, pair_by_row=True, missing="drop")
