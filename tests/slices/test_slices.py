"""Slices are found where they were planted, are measured honestly, and keep the law."""

import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallymark
from tallymark import InputError, Report, score
from tallymark._engine.bitsets import as_bits, overlaps
from tallymark.slices import sample

pytestmark = pytest.mark.usefixtures("write")


def table_with(weak=None, rows=6000, seed=0):
    """Synthetic rows with 10% errors, and 50% where `weak` holds."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": random.permutation(rows),
            "site": random.choice(["east", "north", "south", "west"], rows),
            "age": random.integers(18, 90, rows),
            "dose": np.where(random.random(rows) < 0.1, np.nan, random.random(rows).round(4)),
            "day": pd.Timestamp("2026-01-01")
            + pd.to_timedelta(random.integers(365, size=rows), "D"),
            "urgent": random.random(rows) < 0.2,
            "text": [f"private note {i}" for i in range(rows)],
            "truth": random.choice(["a", "b"], rows),
        }
    )
    wrong = random.random(rows) < np.where(weak(table) if weak else False, 0.5, 0.1)
    return table.assign(predicted=np.where((table.truth == "a") == wrong, "b", "a"))


def slices_of(data, **options):
    return score(data, **{"slices": True} | options).results["predicted"].slices


def figures(slices):
    return [(str(x), x.rows, x.interval, x.elsewhere, x.p_value) for x in slices]


PLANTED = {
    "category": lambda t: t.site == "west",
    "number": lambda t: t.age >= 70,
    "range": lambda t: (t.age >= 40) & (t.age < 55),
    "date": lambda t: t.day >= "2026-10-01",
    "missing": lambda t: t.dose.isna(),
    "boolean": lambda t: t.urgent,
    "three": lambda t: (t.site == "east") & (t.age < 60) & (t.dose >= 0.4),
}


@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_slice_is_found_and_nothing_else(kind, form):
    table = table_with(PLANTED[kind])
    (found,) = slices_of(table)
    mask, planted = found.mask(table), PLANTED[kind](table)
    assert (mask & planted).sum() > 0.8 * (mask | planted).sum()
    assert found.rows == mask.sum()
    assert found.interval.estimate == pytest.approx(
        (table.truth == table.predicted)[mask].mean(), abs=0.06
    )
    assert found.elsewhere == pytest.approx(0.9, abs=0.03)
    assert found.p_value < 1e-6


def test_two_weak_slices_are_both_reported_once():
    table = table_with(lambda t: (t.site == "west") | t.dose.isna())
    assert sorted(map(str, slices_of(table))) == ["dose is missing", "site = 'west'"]


def test_without_a_weak_slice_few_runs_report_one():
    assert sum(bool(slices_of(table_with(rows=1000, seed=seed))) for seed in range(60)) <= 4
    assert "no weak slice" in " ".join(str(score(table_with(), slices=True)).split())


def test_clusters_that_fail_by_luck_make_no_slice():
    naive = honest = 0
    for seed in range(20):
        random, ids = np.random.default_rng(seed), np.arange(6000) // 100
        table = {f"x{i}": random.integers(3, size=60)[ids] for i in range(6)}
        right = random.random(6000) < random.beta(2, 1, 60)[ids]
        table |= {"truth": np.ones(6000, int), "predicted": right * 1}
        naive += bool(slices_of(table))
        honest += bool(slices_of(table | {"patient": ids}, clusters="patient"))
    assert naive >= 18
    assert honest <= 2


def test_weights_decide_what_is_weak():
    table = table_with()
    heavy = (table.site == "west") & (table.truth != table.predicted)
    (found,) = slices_of(table.assign(w=np.where(heavy, 6.0, 1.0)), weights="w")
    assert str(found) == "site = 'west'"
    assert found.interval.low < 0.9 / 1.5 < found.interval.high


def test_a_regression_is_found_under_an_overall_gain():
    table = table_with(PLANTED["missing"]).rename(columns={"predicted": "new"})
    table["old"] = np.where(np.random.default_rng(1).random(len(table)) < 0.2, "c", table.truth)
    report = score(table, predicted=["old", "new"], slices=True, unlisted="wrong")
    new = report.results["new"]
    (found,) = new.regressions
    assert (new.comparison.verdict, str(found)) == ("better", "dose is missing")
    assert found.interval.low < -0.3 < found.interval.high
    assert report.results["old"].regressions == ()
    assert "worse than old where dose is missing" in " ".join(str(report).split())


def test_order_batches_containers_and_formats_change_nothing():
    table = table_with(PLANTED["three"])
    expected = figures(slices_of(table))
    table.to_csv("a.csv", index=False)
    table.to_csv("b.csv", index=False, sep=";", decimal=",")
    table.to_parquet("a.parquet", row_group_size=700)
    table.to_json("a.jsonl", orient="records", lines=True, date_format="iso")
    others = [
        table.sample(frac=1, random_state=0),
        (table[i : i + 777] for i in range(0, len(table), 777)),
        pl.from_pandas(table),
        pa.table(table),
        table.to_dict("list"),
        *("a.csv", "b.csv", "a.parquet", "a.jsonl"),
    ]
    for data in others:
        assert figures(slices_of(data)) == expected, type(data)


def test_dropped_and_void_rows_are_in_no_slice():
    table = table_with(PLANTED["category"])
    spoilt = table[:900].assign(site="north", truth=["void", None, "void"] * 300)
    found = slices_of(pd.concat([spoilt, table], ignore_index=True), ignore="void", missing="drop")
    assert figures(found) == figures(slices_of(table))


def test_of_very_many_rows_a_sample_is_searched_whatever_the_batches(monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", 4000)
    table = table_with(PLANTED["category"])
    report = score(table, slices=True)
    (found,) = report.results["predicted"].slices
    assert "one row in 4" in str(report)
    assert found.rows == pytest.approx((table.site == "west").sum(), rel=0.15)
    assert figures(slices_of([table[:100], table[100:4000], table[4000:]])) == figures([found])


def test_examples_are_wrong_rows_on_their_lines_and_show_no_other_column():
    table = table_with(PLANTED["category"])
    table[:3].to_csv("a.csv", index=False)
    table[3:].to_csv("b.csv", index=False)
    report = score(["a.csv", "b.csv"], slices=True)
    (found,) = report.results["predicted"].slices
    wrong = table[3:][(table.site == "west")[3:] & (table.truth != table.predicted)[3:]][:3]
    assert found.examples == tuple(
        (f"line {row.Index - 1} of b.csv", row.truth, row.predicted, "west")
        for row in wrong.itertuples()
    )
    assert "'id', 'text'" in " ".join(report.notes)
    assert not any("private" in text for text in (str(report), report.to_html(), report.to_json()))
    (named,) = slices_of(table, slices=["site", "text"])
    assert [row[-1] for row in named.examples] == list(wrong.text)


def test_a_value_stays_text_on_the_page():
    table = table_with(PLANTED["category"]).replace("west", "<script>x</script>")
    assert "<script>x" not in score(table, slices=True).to_html()


def test_slices_are_stored_and_a_sum_says_that_it_has_none():
    report = score(table_with(PLANTED["date"]), slices=True)
    for copy in (Report.from_json(report.to_json()), pickle.loads(pickle.dumps(report))):
        assert copy.results["predicted"].slices == report.results["predicted"].slices
        assert str(copy) == str(report)
    assert (report + report).results["predicted"].slices is None
    assert "Slices need the rows" in str(report + report)


def test_the_columns_of_a_truth_file_are_searched_and_no_prediction_is(cli):
    table = table_with(PLANTED["category"])
    table[["id", "site", "truth"]].to_csv("truth.csv", index=False)
    for name in ("old", "new"):
        table[["id", "predicted"]][::-1].to_csv(f"{name}.csv", index=False)
        table[["truth", "site", "predicted"]].to_csv(f"whole_{name}.csv", index=False)
    for words in (
        "old.csv --truth-file truth.csv --id id",
        "old.csv new.csv --model-per-file --truth-file truth.csv --id id",
        "whole_old.csv whole_new.csv --model-per-file",
    ):
        stored = json.loads(cli("score", *words.split(), "--all-slices", "--json").out)
        (found,) = stored["results"][-1]["slices"]
        assert found["conditions"] == [{"column": "site", "operator": "=", "value": "west"}]
        assert not any("Passed over" in note for note in stored.get("notes", ()))


@pytest.mark.parametrize("rows", [1, 2, 15])
def test_a_tiny_table_has_no_slices(rows):
    assert not slices_of(table_with(rows=rows))


def test_scores_that_predict_no_label_are_refused():
    table = {"truth": [0, 1, 2] * 9, "p": [0.1, 0.9, 0.4] * 9, "x": [1, 2, 3] * 9}
    with pytest.raises(InputError, match="slices= needs predicted labels"):
        score(table, scores={1: "p"}, slices=True)


def test_benchmark_finds_the_same_slices_whether_it_holds_or_streams_the_rows():
    table = pd.DataFrame(tallymark.sample_paintings(6000)).eval("ratio = height / width")
    held, streamed = (
        tallymark.benchmark("ratio", data, slices=True).results["ratio"].slices
        for data in (table, [table[:2500], table[2500:]])
    )
    assert held
    assert held == streamed


def test_the_demo_shows_a_weak_shape():
    assert "ratio" in tallymark.demo().results["ratio"].slices[0].columns


def test_on_tate_the_late_paintings_are_named(data):
    report = tallymark.benchmark("ratio", data / "tate_paintings.csv", slices=True)
    (condition,) = report.results["ratio"].slices[0].conditions
    assert (condition.column, condition.operator) == ("year", ">=")
    assert 1900 <= condition.value <= 2000


@given(st.integers(1, 20_000), st.integers(0, 9))
def test_overlaps_are_those_of_the_masks(form, rows, seed):
    masks = np.random.default_rng(seed).random((5, rows)) < [[0.1], [0.5], [2], [2], [0.9]]
    bits = np.array([as_bits(mask) for mask in masks])
    expected = masks[3:].astype(int) @ masks[:3].T
    np.testing.assert_array_equal(overlaps(bits[:3], bits[3:]), expected)


def test_lists_and_durations_are_passed_over_and_huge_codes_are_categories():
    table = table_with(PLANTED["category"])
    codes = table.pop("site").map({"west": 0, "east": 1, "north": 2, "south": 3})
    table = table.assign(
        items=[[x, x] for x in codes], wait=pd.to_timedelta(codes, "h"), code=codes + 2**60
    )
    table.to_parquet("a.parquet")
    for data in (table, "a.parquet"):
        report = score(data, slices=True)
        (found,) = report.results["predicted"].slices
        assert (str(found), "'wait'" in report.notes[-1]) == (f"code = '{2**60}'", True)
        assert list(found.mask(table)) == list(codes == 0)


def test_a_search_with_no_column_finds_nothing_and_says_why():
    report = score({"truth": [0, 1], "predicted": [0, 0]}, slices=True)
    assert report.results["predicted"].slices == ()
    assert "no column to make slices of" in report.notes[-1]


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%d.%m.%Y", "%b %d, %Y", "%d %B %Y", "%Y/%m/%d"])
def test_dates_in_another_spelling_give_the_same_slices_or_a_note(spelling):
    table = table_with(PLANTED["date"])
    report = score(table.assign(day=table.day.dt.strftime(spelling)), slices=True)
    same = figures(report.results["predicted"].slices) == figures(slices_of(table))
    noted = "not cut into ranges: 'day'." in " ".join(report.notes)
    assert (same, noted) == (spelling == "%Y/%m/%d", spelling != "%Y/%m/%d")
