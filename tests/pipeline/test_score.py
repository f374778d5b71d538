"""`score` on tables in memory, on batches of them, and on files."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics as reference

import tallymark
from tallymark import InputError, score


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    spam = random.random(600) < 0.4
    columns = {"truth": np.where(spam, "spam", "ham"), "site": random.choice([*"xyz"], 600)}
    for name, signal in (("old", 1), ("new", 2.5)):
        columns[f"p_{name}"] = 1 / (
            1 + np.exp(signal / 2 - signal * spam - random.normal(size=600))
        )
        columns[name] = np.where(columns[f"p_{name}"] >= 0.5, "spam", "ham")
    return pd.DataFrame(columns | {"w": random.integers(1, 4, 600)})


BOTH = {"predicted": ["old", "new"], "scores": {"spam": ["p_old", "p_new"]}, "by": "site"}


@pytest.mark.parametrize(
    "kind", [pd.DataFrame, pl.from_pandas, pa.table, lambda x: x.to_dict("list")]
)
def test_every_figure_matches_scikit_learn(frame, kind):
    report = score(kind(frame), **BOTH)
    for name, result in report.results.items():
        f1 = reference.f1_score(frame.truth, frame[name], average="macro")
        areas = {
            site: reference.roc_auc_score(part.truth, part[f"p_{name}"])
            for site, part in frame.groupby("site")
        }
        assert result.metrics["macro_f1"] == pytest.approx(f1)
        assert dict(result.by_group("roc_auc")) == pytest.approx(areas)
        assert result.intervals["macro_f1"] == tallymark.interval(result.matrix, "macro_f1")
    expected = tallymark.compare(frame.truth, frame.old, frame.new)
    assert report.results["new"].comparison.p_value == expected.p_value
    assert report.results["old"].comparison is None


@pytest.mark.parametrize("options", [BOTH, {"predicted": ["old", "new"], "weights": "w"}])
def test_batches_files_and_sums_give_the_report_of_the_whole(frame, options, tmp_path):
    parts = [frame[:1], frame[1:250], frame[250:]]
    for i, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{i}.parquet")
    expected = score(frame, **options).to_dict()
    for data in (parts, iter(parts), tmp_path, tmp_path / "*.parquet", tmp_path.iterdir()):
        assert score(data, **options).to_dict() == pytest.approx(expected)
    assert sum(score(part, **options) for part in parts).to_dict() == pytest.approx(expected)


def test_an_iterator_may_fill_one_buffer_again():
    def batches():
        table = {"truth": np.zeros(2, int), "p": np.zeros(2)}
        for truth, scores in (([0, 1], [0.1, 0.9]), ([1, 0], [0.2, 0.3])):
            table["truth"][:], table["p"][:] = truth, scores
            yield table

    assert score(batches(), scores={1: "p"}).results["p"].metrics["roc_auc"] == 0.75


@pytest.mark.parametrize("several", [list, iter])
def test_a_bad_row_is_named_by_its_table(several):
    tables = [
        {"truth": [1, 0], "predicted": [1, 0]},
        {"truth": [1, 1, 1], "predicted": [1, None, None]},
    ]
    with pytest.raises(InputError, match=r'table 1 .* 2 rows, first at row 1 .*missing="drop"'):
        score(several(tables))
    rows = score(several(tables), missing="drop", ignore=0).rows
    assert (rows.read, rows.counted, rows.dropped, rows.ignored) == (5, 2, 2, 1)


def test_two_models_are_compared_on_their_scores(frame):
    report = score(frame, scores=BOTH["scores"], metric="roc_auc")
    expected = tallymark.compare_auc(frame.truth, frame.p_old, frame.p_new, "spam")
    assert report.results["p_new"].comparison.difference == expected.difference
    assert report.check("delta(roc_auc)>0").passed
    assert not report.check("delta(log_loss)>0").passed


def test_the_truth_is_called_truth_or_label(write):
    assert score({"label": [1, 0], "predicted": [1, 1]}).to_dict()["accuracy"] == 0.5
    assert score(write("f.csv", "Label,predicted\n1,1\n0,1\n")).to_dict()["accuracy"] == 0.5
    both = {"label": [0, 0], "truth": [1, 1], "predicted": [1, 1]}
    assert score(both).to_dict()["accuracy"] == 1


def test_truth_and_predictions_may_share_a_name_across_files(write):
    key, answers = write("key.csv", "id,label\n1,0\n2,1\n"), write("a.csv", "id,label\n2,1\n1,1\n")
    assert score(answers, "label", "label", truth_file=key, id="id").to_dict()["accuracy"] == 0.5


def test_a_threshold_is_met_at_each_files_own_precision(tmp_path):
    for kind in ("float16", "float32", "float64"):
        table = pd.DataFrame({"truth": [1, 0], "p": np.array([0.9, 0.1], kind)})
        table.to_parquet(tmp_path / f"{kind}.parquet")
    assert score(tmp_path, scores={1: "p"}, threshold=0.9).to_dict()["accuracy"] == 1


def test_a_tie_does_not_follow_the_order_of_the_columns():
    table = {"truth": [*"aab"], "a": [0.5, 0.5, 0.1], "b": [0.5, 0.5, 0.9]}
    found = [
        score(table, scores={x: x for x in order}).to_dict()["accuracy"] for order in ("ab", "ba")
    ]
    assert found == [1, 1]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"predicted": "truth"}, "same column"),
        ({"scores": {1: "truth"}}, "same column"),
        ({"scores": "p"}, "maps a class"),
        ({"model_per_file": True}, "model_per_file= needs files"),
        ({"metric": "iou"}, "jaccard"),
        ({"metric": "roc_auc"}, "needs scores"),
        ({"labels": [1]}, "unlisted label .* labels="),
        ({"by": "nowhere"}, "no column 'nowhere'"),
    ],
)
def test_a_refusal_speaks_python(options, cause):
    with pytest.raises(InputError, match=cause):
        score({"truth": [1, 0], "predicted": [1, 1], "p": [0.9, 0.6]}, **options)


def test_tables_need_no_extra(python):
    program = """
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "rich", "jinja2", "pandas", "matplotlib"]))
        import tallymark
        report = tallymark.benchmark("ratio", tallymark.sample_paintings(200), folds=2)
        again = tallymark.Report.from_json((report + report).to_json())
        print(again.rows.read, again.check("accuracy>0.1").passed, "accuracy" in str(again))"""
    assert python(program) == "400 True True"
