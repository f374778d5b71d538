"""Files and columns as other programs really write them, against the values that were written."""

import json
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from sklearn.metrics import cohen_kappa_score

import tallymark
from tallymark import InputError
from tallymark.files.layout import Layout


def accuracy(*arguments, **options):
    return tallymark.score(*arguments, **options).to_dict()["accuracy"]


def parquet(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), name)
    return name


WORDS = [
    ("cp1251", "кот"),
    ("gbk", "猫"),
    ("gbk", "垃圾"),
    ("shift_jis", "ねこ"),
    ("cp1250", "kůň"),
]


@pytest.mark.parametrize(("encoding", "word"), WORDS)
@pytest.mark.parametrize("more", [{}, {"unlisted": "wrong"}])
def test_predictions_in_another_encoding_are_never_garbled(encoding, word, more, write):
    write("t.csv", f"id,truth\n1,{word}\n2,dog\n")
    write("p.csv", f"id,predicted\n1,{word}\n2,dog\n".encode(encoding))
    paired = {"truth_file": "t.csv", "id": "id", **more}
    with pytest.raises(InputError, match="encoding="):
        tallymark.score("p.csv", **paired)
    report = tallymark.score("p.csv", encoding=encoding, **paired)
    assert report.to_dict()["accuracy"] == 1
    assert report.notes[0] == f"Read as {encoding}, not as UTF-8: 'p.csv'."


def test_an_encoding_holds_for_a_truth_file_that_is_not_unicode(write):
    write("t.csv", "id,truth\n1,кот\n2,dog\n".encode("cp1251"))
    write("p.csv", "id,predicted\n1,кот\n2,dog\n".encode("cp1251"))
    write("u.csv", "id,predicted\n1,кот\n2,dog\n")
    assert accuracy("p.csv", truth_file="t.csv", id="id", encoding="cp1251") == 1
    assert accuracy("u.csv", truth_file="t.csv", id="id", truth_encoding="cp1251") == 1
    with pytest.raises(InputError, match="such as utf-8"):
        accuracy("p.csv", encoding="klingon")


@pytest.mark.parametrize("rows", [1, 2000])
def test_a_cut_character_in_an_unread_column_garbles_no_label(rows, write, monkeypatch):
    monkeypatch.setattr("tallymark.files.byte_source.BLOCK_BYTES", 4096)
    write("t.csv", "truth\n" + "café\n" * rows + "dog\n")
    write("p.csv", ("predicted,text\n" + "café,\n" * rows).encode() + b"dog,so\xe2\x80\n")
    paired = {"truth_file": "t.csv", "pair_by_row": True}
    with pytest.raises(InputError, match="encoding="):
        tallymark.score("p.csv", predicted="predicted", **paired)
    assert accuracy("p.csv", predicted="predicted", encoding="utf-8", **paired) == 1


def test_shards_in_two_encodings_make_no_second_class(write):
    word = "кот"
    for encoding in ("utf-8", "cp1251"):
        write(f"{encoding}.csv", f"truth,predicted\n{word},{word}\na,a\n".encode(encoding))
        write(f"{encoding}.json", tallymark.score(f"{encoding}.csv").to_json())
    for job in (lambda: tallymark.score("*.csv"), lambda: tallymark.merge("*.json")):
        with pytest.raises(InputError, match="saved as cp1251"):
            job()


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be"])
def test_utf_16_is_read_wherever_a_block_cuts_an_emoji(encoding, write, monkeypatch):
    write("f.csv", ("truth,predicted,text\na,a," + "😊" * 300 + "\nb,a,\n").encode(encoding))
    for size in range(996, 1004):
        monkeypatch.setattr("tallymark.files.byte_source.BLOCK_BYTES", size)
        assert accuracy("f.csv") == 0.5


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_a_structured_array_may_have_names_in_any_script(write):
    np.save("f.npy", np.rec.fromarrays([[1, 0], [1, 1]], names=["真值", "预测"]))
    assert accuracy("f.npy", "真值", "预测") == 0.5


@pytest.mark.parametrize("log", ["_delta_log/0.json", ".hoodie/x", "metadata/v1.metadata.json"])
@pytest.mark.parametrize("named", ["t", "t/day=1", "t/*/*.parquet", "t/day=1/part-0.parquet"])
def test_the_files_of_a_table_with_a_log_are_refused_however_they_are_named(log, named, write):
    parquet("t/day=1/part-0.parquet", truth=[1], predicted=[1])
    assert accuracy(named) == 1
    Path("t", log).parent.mkdir()
    Path("t", log).write_text("{}")
    with pytest.raises(InputError, match="deleted rows"):
        tallymark.score(named)


@pytest.mark.parametrize("dictionary", [True, False])
def test_ordered_categories_have_their_true_order_or_none(dictionary, write):
    order, truth, predicted = ["low", "mid", "high"], [2, 0, 1, 1, 0, 2], [1, 0, 2, 1, 1, 2]
    columns = {"truth": truth, "predicted": predicted}
    frame = pd.DataFrame({k: pd.Categorical.from_codes(x, order, True) for k, x in columns.items()})
    frame.to_parquet("f.parquet", use_dictionary=dictionary)
    matrix = tallymark.score("f.parquet").results["predicted"].matrix
    assert matrix.declared_order == dictionary
    if dictionary:
        expected = cohen_kappa_score(truth, predicted, weights="quadratic")
        assert matrix.quadratic_kappa == pytest.approx(expected)


def test_an_enum_of_polars_keeps_its_order_in_every_row_group(write):
    order = ["low", "mid", "high"]
    columns = {"truth": ["high", "low", "mid", "low"], "predicted": ["mid", "high", "low", "low"]}
    frame = pl.DataFrame(columns, dict.fromkeys(columns, pl.Enum(order)))
    frame.write_parquet("f.parquet", row_group_size=2)
    matrix = tallymark.score("f.parquet").results["predicted"].matrix
    assert matrix.labels == tuple(order) or not matrix.declared_order


def test_decimals_are_the_numbers_that_they_hold(write):
    def decimals(*texts):
        return pa.array(map(Decimal, texts), pa.decimal128(38, 10))

    ids, parts = decimals("0", "10", "2.5"), decimals("0", "0.5", "100")
    parquet("p.parquet", id=ids, predicted=decimals("0", "1", "0"), part=parts)
    write("t.csv", "id,truth\n10,1\n0,0\n2.5,1\n")
    (result,) = tallymark.score(
        "p.parquet", truth_file="t.csv", id="id", by="part"
    ).results.values()
    assert (result.matrix.labels, result.matrix.accuracy) == ((0, 1), 2 / 3)
    assert result.group_names == ("0", "0.5", "100")


TIMES = pd.to_datetime(["2024-01-01", "2024-06-01 10:30:00.25"], format="ISO8601")


@pytest.mark.parametrize("unit", ["ms", "us", "ns"])
@pytest.mark.parametrize("zones", [(None, None), ("UTC", "Asia/Kolkata"), ("Europe/Paris", "UTC")])
def test_the_same_times_pair_and_group_in_any_unit_or_zone(unit, zones, write):
    ours, theirs = (TIMES.tz_localize("UTC").tz_convert(zone) for zone in zones)
    table = pd.DataFrame({"at": ours.as_unit(unit), "truth": [0, 1], "predicted": [0, 0]})
    table.to_parquet("f.parquet")
    table.assign(at=theirs)[::-1].to_csv("f.csv")
    assert accuracy("f.parquet", truth_file="f.csv", id="at", by="at") == 0.5
    (result,) = tallymark.score(["f.parquet", "f.csv"], by="at", clusters="at").results.values()
    assert len(result.group_names) == 2
    assert result.matrix.clusters.startswith("2 ")


@pytest.mark.parametrize("frequency", ["Y", "Q", "Q-MAR", "M", "W", "W-WED", "D", "h", "min", "s"])
@pytest.mark.parametrize("save", ["to_parquet", "to_feather"])
def test_periods_have_the_names_that_they_have_in_pandas(frequency, save, write):
    periods = pd.PeriodIndex([*TIMES, "1969-03-05", None], freq=frequency)
    table = pd.DataFrame({"when": periods, "truth": 1, "predicted": 1})
    getattr(table, save)("f")

    def names(data):
        return tallymark.score(data, by="when", missing="drop").results["predicted"].group_names

    assert {*map(str, names("f"))} == {*names(table)} == {*names(pa.table(table))}
    assert frequency != "M" or names("f") == ("1969-03", "2024-01", "2024-06")


def test_periods_and_nanoseconds_need_no_pandas(python, write):
    times = pa.array([1, 2], pa.timestamp("ns"))
    table = pa.table(pd.DataFrame({"month": pd.PeriodIndex(["2024-01"] * 2, freq="M")}))
    more = {
        "truth": [[0, 1]],
        "predicted": [[1, 1]],
        "at": times,
        "took": times.view("duration[ns]"),
    }
    for name, column in (more | {"inner": pa.StructArray.from_arrays([times], ["t"])}).items():
        table = table.append_column(name, column)
    pq.write_table(table, "f.parquet")
    program = """
        import sys
        class NoPandas:
            def find_spec(self, name, *_):
                if name == "pandas":
                    raise ModuleNotFoundError(name)
        sys.meta_path.insert(0, NoPandas())
        import tallymark
        for out in ("o.csv", "o.jsonl"):
            report = tallymark.score("f.parquet", by="month", errors=out)
        print(report.results["predicted"].group_names)
    """
    assert python(program) == "('2024-01',)"
    row = json.loads(Path("o.jsonl").read_text())
    assert row["at"] == row["inner"]["t"] == "1970-01-01 00:00:00.000000001"


@pytest.mark.parametrize(
    ("mode", "values"), [("manual", [0, 0]), ("auto", [0, 0]), ("auto", [1, 0])]
)
def test_the_zeros_that_xlsxwriter_saves_for_formulas_are_no_labels(mode, values, write):
    def save(values):
        with xlsxwriter.Workbook("f.xlsx") as book:
            book.set_calc_mode(mode)
            (sheet := book.add_worksheet()).write_row(0, 0, ["truth", "predicted"])
            for row, value in enumerate(values, 1):
                sheet.write(row, 0, 1)
                sheet.write_formula(row, 1, f"=A{row + 1}", None, value)
        return "f.xlsx"

    with pytest.raises(InputError, match=f"no saved value, first in row {values.index(0) + 2}"):
        tallymark.score(save(values))
    assert accuracy(save([1, 1])) == 1


def test_rows_of_empty_cells_are_skipped_and_counted(write):
    report = tallymark.score(write("f.csv", "truth,predicted\na,a\n,\n\nb,a\n ,\n"), errors="o.csv")
    assert (report.rows.read, report.notes[0]) == (2, "Skipped 2 empty rows, in 'f.csv'.")


def test_chunked_dictionaries_keep_their_nulls(write):
    def coded(*values):
        return pa.chunked_array(
            [pa.array([x], type=pa.float64()).dictionary_encode() for x in values]
        )

    assert tallymark.curves([0, 1, 0], coded(0.1, 0.5, None), missing="drop").dropped == 1
    with pytest.raises(InputError, match="missing"):
        tallymark.confusion([0, 1], [0, 1], weights=coded(None, 2.0))
    frame = pd.DataFrame({"x": pd.Categorical(["a", None, "b"]), "label": ["a", "none", "b"]})
    frame.to_parquet("f.parquet")

    class Copy:
        features, labels = ("x",), ("a", "b", "none")

        def predict_codes(self, data):
            return np.array([self.labels.index(x or "none") for x in data["x"]])

    table = pq.read_table("f.parquet")
    for data in (table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert tallymark.evaluate(Copy(), data).accuracy == 1


LAYOUTS = {
    "format": ('{"a": 1},{"a": 1}\n{"b": 1},{"a": 1}\n', {"header": False, "format": "csv"}),
    "skip_lines": ("run,7\ntruth,predicted\na,a\nb,a\n", {"skip_lines": 1}),
    "quoting": ('truth,predicted\n"a,"a\nb,"a\n', {"quoting": "none"}),
    "row_names": ("truth,predicted\n0,a,a\n1,b,a\n", {"row_names": True}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_an_option_settles_what_sniffing_cannot(name, write):
    text, options = LAYOUTS[name]
    columns = ("1", "2") if "header" in options else ()
    write("f", text)
    with pytest.raises(InputError, match=f"{name}="):
        tallymark.score("f", *columns, **{k: x for k, x in options.items() if k != name})
    assert accuracy("f", *columns, **options) == 0.5


def test_quoting_says_what_a_bare_na_is(write):
    write("f", '"truth","predicted"\n"a","a"\n"b",NA\n')
    write("g", '"truth","predicted"\na,a\nb,NA\n')
    assert accuracy("f", missing="drop") == accuracy("g", missing="drop", quoting="all") == 1
    assert accuracy("g", missing="drop") == accuracy("f", missing="drop", quoting="minimal") == 0.5


def test_every_field_of_a_layout_is_an_option_of_the_library_and_of_the_command(cli, write):
    assert set(Layout._fields) <= set(tallymark.ReadOptions.__annotations__)
    write("p", "junk\n0;a\n1;b\n".encode("cp500")), write("t", "x\nx\ntruth\na\na\n")
    options = (
        "--format csv --encoding cp500 --delimiter ; --quoting none --skip-lines 1 --no-header "
        "--no-row-names --decimal , --predicted 2 --truth-file t --pair-by-row --truth-header "
        "--truth-skip-lines 2 --truth-format csv --truth-quoting none --truth-delimiter none --json"
    )
    assert cli("score", "p", *options.split()).matrix.accuracy == 0.5


def test_what_is_no_table_of_rows_is_called_what_it_is(cli, write):
    assert "confusion matrix" in cli("score", write("f", ",cat,dog\ncat,40,10\ndog,5,45\n")).refusal
    with zipfile.ZipFile("f.zip", "w") as archive:
        archive.writestr("xlabels.csv", "truth,predicted\n")
    assert "zip archive" in cli("score", "f.zip").refusal
    with pytest.raises(InputError, match=r"moveaxis\(scores, 1, -1\)"):
        tallymark.ScoreTally(labels=[0, 1, 2]).update(np.zeros((2, 4, 5)), np.ones((2, 3, 4, 5)))
    with pytest.raises(InputError, match="ignore=-1"):
        tallymark.multilabel_curves(np.array([[1, 0], [-1, 1]]), np.eye(2))


def test_a_pandas_column_of_dates_makes_groups_and_clusters():
    days = pd.Series(pd.date_range("2024-01-01", periods=2)).dt.date
    groups = tallymark.confusion_by(days, [0, 1], [0, 0], clusters=days)
    assert dict(groups.metric("accuracy")) == {"2024-01-01": 1, "2024-01-02": 0}


def test_utf_32_is_read(write):
    write("f.csv", "truth,predicted\né,é\na,é\n".encode("utf-32"))
    assert tallymark.score("f.csv").results["predicted"].matrix.labels == ("a", "é")
