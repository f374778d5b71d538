"""Cuts, small groups, means and paired tests by group, and what a report says of them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.stats import binomtest

import tallymark
from tallymark import InputError, Report, score

pytestmark = pytest.mark.usefixtures("write")


@pytest.fixture
def table():
    random, rows = np.random.default_rng(0), 900
    truth = random.integers(2, size=rows)
    site = random.choice(["a", "b", "c"], rows)
    return pd.DataFrame(
        {
            "truth": truth,
            "old": np.where(random.random(rows) < 0.8, truth, 1 - truth),
            "new": np.where(
                random.random(rows) < np.where(site == "c", 0.5, 0.95), truth, 1 - truth
            ),
            "site": site,
            "age": random.integers(36, 180, rows) / 2,
            "day": pd.Timestamp("2026-11-20")
            + pd.to_timedelta(random.integers(1500, size=rows), "h"),
        }
    )


def text_of(shown):
    return " ".join(str(shown).split())


@pytest.fixture(params=["memory", "csv", "parquet"])
def as_data(request):
    def saved(frame):
        if request.param == "memory":
            return frame
        getattr(frame, f"to_{request.param}")(name := f"rows.{request.param}", index=False)
        return name

    return saved


def test_numbers_are_cut_as_pandas_cuts_them(table, as_data):
    found = (
        score(as_data(table), predicted="old", by="age:45,30,60")
        .results["old"]
        .by_group("accuracy")
    )
    ranges = pd.cut(table.age, [0, 30, 45, 60, 200], right=False)
    assert list(found) == ["under 30", "30 to under 45", "45 to under 60", "60 and over"]
    assert list(found.values()) == pytest.approx(
        list((table.truth == table.old).groupby(ranges, observed=True).mean())
    )


@pytest.mark.parametrize(
    ("period", "form_"), [("day", "%F"), ("week", "%G-W%V"), ("month", "%Y-%m"), ("year", "%Y")]
)
def test_times_are_cut_into_periods_in_order(table, as_data, period, form_):
    found = (
        score(as_data(table), predicted="old", by=f"day:{period}")
        .results["old"]
        .by_group("accuracy")
    )
    expected = (table.truth == table.old).groupby(table.day.dt.strftime(form_)).mean()
    assert list(map(str, found)) == list(expected.index)
    assert list(found.values()) == pytest.approx(list(expected))


def test_a_cut_of_the_wrong_kind_names_a_value_and_a_gap_is_a_missing_group(table, as_data):
    with pytest.raises(InputError, match=r"'site' must hold numbers, and it holds '[abc]'"):
        score(as_data(table), predicted="old", by="site:3")
    with pytest.raises(InputError, match="'age' must hold dates in the form 2026-01-31"):
        score(as_data(table), predicted="old", by="age:week")
    table.loc[:4, "age"] = np.nan
    result = score(as_data(table), predicted="old", by="age:50", missing_group="?").results["old"]
    assert result.groups["?"].total == 5


def test_a_column_that_is_named_like_a_cut_is_taken_as_it_is(table, as_data):
    data = as_data(table.rename(columns={"site": "age:30"}))
    assert score(data, predicted="old", by="age:30").results["old"].group_names == ("a", "b", "c")


def test_weeks_are_shown_in_order_with_a_trend(table):
    table["week"] = table.day.dt.strftime("%G-W%V")
    report = score(table, predicted="old", by="week")
    places = [str(report).rindex(f"\n {week} ") for week in sorted(set(table.week))]
    assert places == sorted(places)
    (line,) = report.plot().axes[-1].lines
    assert list(line.get_ydata()) == pytest.approx(
        list((table.truth == table.old).groupby(table.week).mean())
    )
    assert "accuracy by week" in report.to_html()


def test_the_surely_weak_group_comes_before_tiny_ones():
    site = [*map(str, range(100, 130)), *["weak"] * 27, *["fine"] * 100]
    report = score({"truth": [1] * 157, "predicted": [0] * 56 + [1] * 101, "site": site}, by="site")
    assert "out of weak 0.037" in text_of(report)


def test_small_groups_are_shown_and_left_out_of_gaps_means_and_rules(table):
    table.loc[:1, ["site", "truth", "old"]] = "tiny", 1, 0
    table["w"] = np.where(table.site == "tiny", 100, 1)
    rules = ["accuracy>=0.5", "gap(accuracy)<=0.2", "mean(accuracy)>=0.75"]
    options = {"predicted": "old", "by": "site", "weights": "w", "require": rules}
    every, large = score(table, **options), score(table, min_group=30, **options)
    assert [check.rule for check in every.checks.failures] == rules
    assert text_of(every.checks).count("--min-group 30") == 3
    for report in (large, Report.from_json(large.to_json()), large + large):
        values = report.results["old"].by_group("accuracy")
        expected = (table.truth == table.old).groupby(table.site).mean().drop("tiny")
        assert (values["tiny"], report.check(*rules).passed) == (0, True)
        assert (values.mean, values.gap.value) == pytest.approx((expected.mean(), np.ptp(expected)))
        assert "tiny" not in report.results["old"].gap_interval("accuracy").between
    assert not score(table, **options, min_group=1000).check("mean(accuracy)>=0")


def test_an_undefined_small_group_fails_no_gap(table):
    table.loc[:1, ["site", "truth"]] = "tiny", 1
    report = score(table, predicted="old", by="site", min_group=30)
    assert report.results["old"].by_group("recall[0]").gap.undefined == ()
    assert report.check("gap(recall[0])<=0.5")


def test_each_group_has_mcnemars_test_with_holms_correction(table):
    report = score(table, predicted=["old", "new"], by="site")
    found, p_values = report.results["new"].differences_by_group("accuracy"), {}
    for site, rows in table[table.old != table.new].groupby("site"):
        p_values[site] = binomtest(int((rows.new == rows.truth).sum()), len(rows)).pvalue
    order = sorted(p_values, key=p_values.get)
    corrected = np.maximum.accumulate(
        [p_values[x] * n for x, n in zip(order, (3, 2, 1), strict=True)]
    )
    assert [found[site].p_value for site in order] == pytest.approx(corrected)
    assert "and worse in 'c'." in text_of(report).partition("Notes")[0]
    page = report.to_html()
    assert page.index("and worse in") < page.index("Headline")


def test_the_gap_in_selection_rates_is_demographic_parity(table):
    table.loc[table.site == "a", "truth"] = 0  # which has no bearing on who is selected
    report = score(table, predicted="old", by="site")
    rates = table.groupby("site").old.mean()
    assert dict(report.results["old"].by_group("selection_rate[1]")) == pytest.approx(dict(rates))
    assert report.check(f"gap(selection_rate[1])<={np.ptp(rates) + 1e-3}")
    assert not report.check(f"gap(selection_rate[1])<={np.ptp(rates) - 1e-3}")


def test_a_rule_that_fails_in_groups_says_so_and_names_the_worst_and_its_source():
    Path("pyproject.toml").write_text('[tool.tallymark]\nrequire = ["accuracy>=0.7"]\n')
    predicted = [*[0, 1, 1] * 20, *[0, 1] * 30, *[1] * 180]
    table = {"truth": [1] * 300, "predicted": predicted, "fold": np.arange(300) // 60}
    said = text_of(score(table, by="fold", config=True).checks)
    assert "predicted, 1: 0.5. It holds on all the rows, but must hold in each group" in said
    assert "from pyproject.toml" in said
    assert "min-group" not in said


def test_errors_of_tables_in_memory_are_written(table):
    for data in (table, [table[:400], table[400:]], table.to_dict("list")):
        score(data, predicted=["old", "new"], errors="wrong.parquet")
        expected = table[(table.truth != table.old) | (table.truth != table.new)]
        pd.testing.assert_frame_equal(
            pd.read_parquet("wrong.parquet"), expected.reset_index(drop=True), check_dtype=False
        )
    with pytest.raises(InputError, match="reads the rows twice"):
        score(iter([table]), predicted="old", errors="wrong.csv")


def test_errors_of_models_are_the_counted_wrong_rows_with_their_answers(as_data):
    paintings = pd.DataFrame(tallymark.sample_paintings(500)).reset_index()
    answers = tallymark.predict(tallymark.load_model("ratio"), paintings)
    tallymark.benchmark("ratio", as_data(paintings), errors="wrong.csv")
    wrong, expected = pd.read_csv("wrong.csv"), paintings.label != answers
    assert list(wrong["index"]) == list(paintings.index[expected])
    assert list(wrong["predicted by ratio"]) == list(np.array(answers)[expected])

    report = tallymark.benchmark("ratio", as_data(paintings), fit=True, errors="wrong.csv")
    wrong = pd.read_csv("wrong.csv")
    assert len(wrong) == round(100 * (1 - report.results["ratio"].metrics["accuracy"]))
    assert set(wrong["index"]) <= set(report.reported_rows)
    assert (wrong.label != wrong["predicted by ratio"]).all()


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas, pa.table])
def test_a_cut_reads_the_local_clock_and_the_decimals_of_narrow_floats(container):
    times = pd.to_datetime(["2026-03-31 23:30"] * 2).tz_localize("America/New_York")
    frame = pd.DataFrame(
        {"truth": [0, 1], "predicted": 0, "at": times, "x": np.float32([0.7, 0.9])}
    )
    result = score(container(frame), by=["at:month", "x:0.7,0.9"]).results["predicted"]
    assert result.group_names == (("2026-03", "0.7 to under 0.9"), ("2026-03", "0.9 and over"))


def test_groups_that_are_alike_are_not_called_weak():
    table = {"truth": [1] * 40, "predicted": [0, 1, 1, 1] * 10, "site": [*"a" * 20, *"b" * 20]}
    assert "most surely weak in" not in text_of(score(table, by="site"))
    table["predicted"][1] = 0
    assert "most surely weak in site 'a', at 0.700" in text_of(score(table, by="site"))


def test_errors_keep_a_named_index_and_spell_periods_and_ranges():
    frame = pd.DataFrame({"id": [7, 8], "truth": [0, 1], "predicted": 0}).set_index("id")
    frame = frame.assign(month=pd.Period("2026-02"), band=pd.cut([1, 9], [0, 5, 9]))
    score(frame, errors="wrong.csv")
    assert Path("wrong.csv").read_text().splitlines()[1] == '8,1,0,2026-02,"(5, 9]"'


def test_an_arrow_column_of_pandas_ranges_is_refused_in_words():
    frame = pd.DataFrame({"truth": [0, 1], "predicted": 0, "band": pd.cut([1, 9], 2)})
    with pytest.raises(InputError, match="band"):
        score(pa.table(frame), by="band")
    assert score(pa.table(frame), slices=True).results["predicted"].slices == ()


def test_pickles_that_lack_the_later_attributes_open(table):
    report = score(table, predicted="old", by="site")
    values, check = report.results["old"].by_group("accuracy"), next(iter(report.check("mcc>0")))
    del vars(values)["_small"]
    assert pickle.loads(pickle.dumps(values)).mean == pytest.approx(values.array.mean())
    older = object.__new__(type(check))
    older.__setstate__({x: getattr(check, x) for x in ("rule", "subject", "passed", "detail")})
    assert older == check == pickle.loads(pickle.dumps(check))


def test_an_impossible_date_is_the_one_that_the_error_quotes(write):
    write("t.csv", "truth,predicted,day\na,a,2024-01-31\nb,a,2024-02-30\n")
    with pytest.raises(tallymark.InputError, match="it holds '2024-02-30'"):
        tallymark.score("t.csv", by="day:month")
