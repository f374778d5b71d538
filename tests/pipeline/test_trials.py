"""Models that are run on files and iterables, chunk by chunk, with and without scores."""

import itertools
import re
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import tallymark
from tallymark import InputError, ModelError, benchmark, evaluate, from_estimator

CLASSES = ("low", "mid", "high")


class Steps:
    """Three classes along x. It notes the size and the thread of each call."""

    features, labels = ("x",), CLASSES

    def __init__(self, width=1.0):
        self.width, self.sizes, self.threads = width, [], set()

    def predict_codes(self, data):
        self.sizes.append(len(data["x"]))
        self.threads.add(threading.current_thread())
        return np.digitize(data["x"], [-self.width / 2, self.width / 2])


class Scored(Steps):
    def predict_scores(self, data):
        closeness = np.exp(-((data["x"][:, None] - np.array([-1, 0, 1]) * self.width) ** 2))
        return closeness / closeness.sum(axis=1, keepdims=True)


def table(rows=600, seed=0):
    random = np.random.default_rng(seed)
    codes = random.integers(3, size=rows)
    return pd.DataFrame(
        {
            "x": (codes - 1 + random.normal(0, 0.8, rows)).round(3),
            "label": np.array(CLASSES)[codes],
            "w": random.integers(1, 4, rows),
            "site": random.choice([*"ab"], rows),
            "patient": random.integers(40, size=rows),
        }
    )


def in_forms(frame, folder):
    """The same rows as one table, an iterator, a list, a folder of mixed files, and a glob."""
    parts = [frame[:0], frame[:7], frame[7:300], frame[300:]]
    frame[:300].to_csv(folder / "a.csv", index=False)
    frame[300:].to_parquet(folder / "b.parquet", row_group_size=70)
    return [frame, iter(parts), parts, folder, str(folder / "*")]


def macro_auc(frame, scores, weights=None):
    pairs = zip(CLASSES, scores.T, strict=True)
    return np.mean(
        [metrics.roc_auc_score(frame.label == x, s, sample_weight=weights) for x, s in pairs]
    )


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize(
    ("weights", "by", "clusters"),
    list(itertools.product(["w", None], ["site", None], ["patient", None])),
)
def test_every_form_of_the_data_gives_scikit_learns_figures(
    tmp_path, monkeypatch, held, weights, by, clusters
):
    if not held:
        monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 1000)
    frame = table()
    frame.loc[::11, "label"], frame.loc[::13, "x"], frame.loc[5::50, "label"] = "void", None, None
    kept = frame[frame.label.isin(CLASSES) & frame.x.notna()]
    ignored, sizes = (frame.label == "void").sum(), kept[weights] if weights else None
    options = {
        "weights": weights,
        "by": by,
        "clusters": clusters,
        "ignore": "void",
        "missing": "drop",
    }
    called = np.array(CLASSES)[Steps().predict_codes(kept)]
    counts = metrics.confusion_matrix(kept.label, called, labels=CLASSES, sample_weight=sizes)
    scores = Scored(2).predict_scores({"x": kept.x.to_numpy()})
    same = tallymark.confusion(
        kept.label, called, CLASSES, sizes, clusters=clusters and kept[clusters]
    )
    interval = tallymark.interval(same, "accuracy")
    for data in in_forms(frame, tmp_path):
        report = benchmark({"plain": Steps(), "scored": Scored(2)}, data, batch_size=64, **options)
        plain, scored = report.results.values()
        assert (report.rows.read, report.rows.counted, report.rows.ignored) == (
            600,
            len(kept),
            ignored,
        )
        assert (plain.matrix.counts.tolist(), plain.curves) == (counts.tolist(), None)
        found = plain.intervals["accuracy"]
        assert (found.low, found.high) == pytest.approx((interval.low, interval.high))
        assert scored.metrics["roc_auc"] == pytest.approx(macro_auc(kept, scores, sizes))
        for site in "ab" if by else ():
            there = (kept.site == site).to_numpy()
            expected = macro_auc(
                kept[there], scores[there], None if sizes is None else sizes[there]
            )
            assert scored.by_group("roc_auc")[site] == pytest.approx(expected)


@given(st.lists(st.integers(0, 60), max_size=5), st.integers(1, 70))
def test_neither_tables_nor_batches_change_a_count(cuts, batch_size):
    frame, model = table(60), Steps()
    parts = [frame[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), 60])]
    matrix = evaluate(model, iter(parts), batch_size=batch_size)
    assert (sum(model.sizes), max(model.sizes) <= batch_size) == (60, True)
    called = np.array(CLASSES)[model.predict_codes(frame)]
    assert (
        matrix.counts.tolist()
        == metrics.confusion_matrix(frame.label, called, labels=CLASSES).tolist()
    )
    assert tallymark.predict(model, parts, batch_size=batch_size).tolist() == called.tolist()


def test_each_model_sees_each_row_once_on_the_callers_thread(tmp_path, monkeypatch):
    monkeypatch.setattr("tallymark.sources.source._FEWEST_ROWS_AHEAD", 0)
    table(5000).to_parquet(path := tmp_path / "t.parquet", row_group_size=700)
    models, done = {"a": Steps(), "b": Steps(2)}, []
    benchmark(models, path, batch_size=300, progress=lambda *step: done.append(step))
    for model in models.values():
        assert (sum(model.sizes), max(model.sizes)) == (5000, 300)
        assert model.threads == {threading.current_thread()}
    assert (sum(rows for rows, _ in done), {total for _, total in done}) == (5000, {5000})


def test_a_model_gets_no_more_than_its_own_batch_size_or_the_default():
    model, rows = Steps(), {"x": np.zeros(100_000)}
    tallymark.predict(model, rows)
    model.batch_size = 60_000
    tallymark.predict(model, rows)
    assert model.sizes == [65_536, 34_464, 60_000, 40_000]
    with pytest.raises(InputError, match="batch_size= must be a whole number"):
        tallymark.predict(model, rows, batch_size=0)


def test_an_iterator_and_a_model_may_fill_the_same_buffers_again():
    frame = table()

    class Thrifty(Scored):
        out = np.zeros((50, 3))

        def predict_scores(self, data):
            self.out[:] = super().predict_scores(data)
            return self.out

    def refilled():
        buffers = {"x": np.zeros(100), "label": np.zeros(100, "U4"), "w": np.zeros(100)}
        for start in range(0, 600, 100):
            for name, buffer in buffers.items():
                buffer[:] = frame[name][start : start + 100]
            yield buffers

    found = benchmark({"m": Thrifty()}, refilled(), weights="w", batch_size=50).results["m"]
    scores = Scored().predict_scores({"x": frame.x.to_numpy()})
    assert found.metrics["roc_auc"] == pytest.approx(macro_auc(frame, scores, frame.w))


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("label", "other", "lacks \\('other'\\)"),
        ("label", None, "'label' is empty"),
        ("site", None, "'site' is empty"),
        ("w", -1, "'w' is negative"),
    ],
)
def test_a_bad_row_far_down_is_named_by_its_place(tmp_path, column, value, message):
    frame = table()
    frame.loc[555, column] = value
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=100)
    with pytest.raises(InputError, match=f"t.parquet: .*{message}.* first in row 556"):
        benchmark(Steps(), path, by="site", weights="w")


def test_a_file_spells_the_truth_and_groups_as_it_likes_in_each_chunk(tmp_path):
    frame = table()
    expected = benchmark({"m": Scored()}, frame, by="site").results["m"]
    frame.loc[300:, "label"], frame.loc[300:, "site"] = (
        frame.label.str.upper(),
        frame.site.str.upper(),
    )
    frame.to_parquet(path := tmp_path / "t.parquet", row_group_size=100)
    with pytest.raises(InputError, match="may be one group or two"):
        benchmark({"m": Scored()}, path, by="site")
    found = benchmark({"m": Scored()}, path, by="site", spelling="merge").results["m"]
    assert dict(found.by_group("roc_auc")) == dict(expected.by_group("roc_auc"))


def test_a_true_label_of_minus_one_in_a_file_is_a_class(tmp_path):
    model = Steps()
    model.labels = -1, 0, 1
    pd.DataFrame({"x": [-2, 0, 2, 2], "label": [-1, 0, 1, -1]}).to_parquet(tmp_path / "t.parquet")
    assert evaluate(model, tmp_path / "t.parquet").recall[-1] == 0.5


def test_a_streamed_training_table_is_recognised(paintings, tmp_path, monkeypatch):
    monkeypatch.setattr("tallymark.pipeline.benchmark._MOST_DRAWN_ROWS", 0)
    frame = pd.DataFrame(paintings)
    tallymark.save_fitted("ratio", frame, model := tmp_path / "m.json")
    frame[::-1].to_parquet(path := tmp_path / "t.parquet", row_group_size=100)
    with pytest.raises(InputError, match="fitted on this very table"):
        benchmark(model, path)
    assert benchmark(model, iter([frame, frame])).rows.counted == 1200


def test_scores_are_compared_and_gated_and_a_pooled_comparison_asks_for_exact(
    tmp_path, monkeypatch
):
    frame, models = table(), {"old": Scored(0.1), "new": Scored()}
    frame.to_csv(path := tmp_path / "t.csv", index=False)
    old, new = (model.predict_scores({"x": frame.x.to_numpy()}) for model in models.values())
    truth = frame.label.map(CLASSES.index)
    gain = metrics.log_loss(truth, new) - metrics.log_loss(truth, old)
    report = benchmark(models, path, metric="log_loss", require="new:log_loss<0.9")
    assert report.results["new"].comparison.difference.estimate == pytest.approx(gain)
    assert (report.results["new"].comparison.verdict, report.checks.passed) == ("better", True)
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 10)
    (check,) = benchmark(models, path).check("delta(roc_auc)>=-1")
    assert (check.passed, "exact" in check.detail) == (False, True)
    assert benchmark(models, path, exact=True).check("delta(roc_auc)>=-1").passed


@pytest.mark.parametrize("labels", [(0, 1), (1, 0), (True, False), ("no", "yes")])
def test_two_classes_are_judged_by_the_positive_one(labels):
    frame = table()
    frame["label"] = np.where(frame.label == "high", max(labels), min(labels))
    estimator = LogisticRegression().fit(frame[["x"]], frame.label)
    options = {"positive": "yes"} if "yes" in labels else {}
    result = benchmark({"m": from_estimator(estimator, ["x"], labels)}, frame, **options).results[
        "m"
    ]
    truth, scores = frame.label == max(labels), estimator.predict_proba(frame[["x"]])[:, 1]
    assert result.metrics["average_precision"] == pytest.approx(
        metrics.average_precision_score(truth, scores)
    )
    assert result.metrics["brier_score"] == pytest.approx(metrics.brier_score_loss(truth, scores))


def test_out_of_fold_scores_are_those_of_scikit_learn():
    frame, model = table(), from_estimator(LogisticRegression(), ["x"], CLASSES)
    found = tallymark.cross_validate(model, frame, folds=3)
    folds = PredefinedSplit(found.fold_of_row)
    theirs = cross_val_predict(
        LogisticRegression(), frame[["x"]], frame.label, cv=folds, method="predict_proba"
    )
    expected = theirs[:, [sorted(CLASSES).index(label) for label in CLASSES]]
    assert found.scores == pytest.approx(expected)
    report = benchmark({"m": model}, frame, folds=3)
    assert report.results["m"].metrics["roc_auc"] == pytest.approx(macro_auc(frame, expected))
    assert report.metric == "accuracy"


def test_void_rows_are_neither_fitted_on_nor_scored():
    frame, model = table(), from_estimator(LogisticRegression(), ["x"], CLASSES)
    voided = pd.concat([frame, frame.assign(label="void", x=np.nan)[:50]], ignore_index=True)
    found, expected = (
        benchmark({"m": model}, voided, fit=True, ignore="void"),
        benchmark({"m": model}, frame, fit=True),
    )
    assert dict(found.results["m"].metrics) == dict(expected.results["m"].metrics)
    assert (found.rows.counted, found.rows.ignored) == (120, 50)


def test_a_class_that_a_model_lacks_has_a_score_of_zero():
    frame = table()
    frame.loc[:9, "label"] = "extra"
    curves = benchmark({"m": Scored()}, frame, labels=["extra"]).results["m"].curves
    assert curves.roc_auc["extra"] == 0.5


def test_misses_have_no_scores_so_none_are_judged():
    frame = table()
    frame.loc[:9, "x"] = None
    report = benchmark({"m": Scored()}, frame, missing="wrong")
    assert (report.rows.counted, report.results["m"].curves) == (600, None)
    assert "Scores are not judged" in str(report)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (np.log, "softmax"),
        (np.transpose, "rows by labels"),
        (lambda scores: scores[:, 0], "rows by labels"),
        (lambda scores: scores * np.nan, "the score nan"),
    ],
)
def test_scores_that_are_no_probabilities_name_their_model(spoil, message):
    class Spoiled(Scored):
        def predict_scores(self, data):
            return spoil(super().predict_scores(data))

    with pytest.raises(ModelError, match=f"'m': The model Spoiled .*{message}"):
        benchmark({"m": Spoiled()}, table())


@pytest.mark.parametrize("out", ["out.csv", "out.parquet", "out.jsonl"])
def test_written_scores_score_as_the_model_does(tmp_path, out):
    frame = table()
    frame.loc[::9, "x"] = None
    files = in_forms(frame, tmp_path)[-1]
    (folder := tmp_path / "_out").mkdir()
    rows = tallymark.save_predictions(
        Scored(), files, folder / out, with_scores=True, missing="drop"
    )
    assert (rows.read, rows.dropped) == (600, 67)
    columns = {label: f"predicted_{label}" for label in CLASSES}
    found = tallymark.score(folder / out, "label", "predicted", scores=columns, missing="drop")
    expected = benchmark({"m": Scored()}, frame, missing="drop").results["m"]
    assert dict(found.results["predicted"].metrics) == pytest.approx(dict(expected.metrics))


def test_a_failed_prediction_leaves_the_old_file_and_names_the_line(write):
    write("out.csv", "old")
    for text, message in [("width,height\n", "no rows"), ("width,height\n1,1\n0,1\n", "line 3")]:
        with pytest.raises(InputError, match=message):
            tallymark.save_predictions("ratio", [write("a.csv", text)], "out.csv")
    assert Path("out.csv").read_text() == "old"
    with pytest.raises(ModelError, match="gives no scores"):
        tallymark.save_predictions("ratio", "a.csv", "out.csv", with_scores=True)


@pytest.mark.parametrize("held", [True, False])
def test_one_class_of_several_is_judged_against_the_rest_though_chunks_lack_it(monkeypatch, held):
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", 10**6 if held else 10)
    frame = table().sort_values("label")
    parts = (frame[start : start + 100] for start in range(0, 600, 100))
    found = benchmark({"m": Scored()}, parts, positive="mid", by="site").results["m"]
    scores = Scored().predict_scores({"x": frame.x.to_numpy()})[:, 1]
    expected = metrics.average_precision_score(frame.label == "mid", scores)
    low, high = found.value_range("average_precision")
    assert (low == high == pytest.approx(expected)) if held else (low < expected < high)
    with pytest.raises(InputError, match="one of its classes"):
        benchmark(Scored(), frame, positive="middle")


def test_models_take_the_options_of_files_and_of_classes(cli, write):
    write("sizes.txt", "id|width|height\n3|1|1\n1|2|1\n2|1|2\n")
    write("key.txt", "id|label\n1|landscape\n2|landscape\n3|portrait\n4|portrait\n")
    given = "sizes.txt", "--model", "ratio", "--delimiter", "|"
    paired = *given, "--truth-file", "key.txt", "--id", "id", "--missing", "wrong"
    assert cli("evaluate", *paired, "--json").matrix.accuracy == 1 / 4
    ran = cli(
        "evaluate", *paired, "--labels", "landscape,portrait", "--unlisted", "wrong", "--json"
    )
    assert (ran.matrix.labels, ran.matrix.accuracy) == (("landscape", "portrait"), 1 / 4)
    out = cli("evaluate", *paired, "--without", "portrait,other").out
    assert re.search(r"(?s)macro_f1 +0.667.*macro average +1.000 +0.500 +0.667", out)
    assert "1 row dropped" in cli("fit", *paired, "--out", "m.json").out
    assert "Labelled 3 rows" in cli("predict", *given, "--out", "out.csv").out


def test_a_secret_parameter_is_in_no_report(install, cli, paintings_file):
    source = """
        class Model:
            features, labels = ("width",), ("landscape", "portrait", "other")
            def __init__(self, **parameters): self.parameters = parameters
            def predict_codes(self, data): return (data["width"] > 500).astype(int)"""
    install("remote", "remote", source)
    models = [f"--model=remote:api_key=hunter2,max_tokens={n}" for n in (1, 2)]
    out = cli("evaluate", paintings_file, *models, "--json", "--html", "r.html").out
    assert "hunter2" not in out + Path("r.html").read_text()
    assert "max_tokens=2" in out


def test_large_cells_come_a_few_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr("tallymark.files.parquet.BATCH_BYTES", 50_000)
    images = [np.random.default_rng(seed).bytes(1000) for seed in range(500)]
    pd.DataFrame({"x": images}).to_parquet(tmp_path / "t.parquet")
    model = Steps()
    model.feature_types, sizes = {"x": "bytes"}, []
    model.predict_codes = lambda data: sizes.append(len(data["x"])) or [0] * len(data["x"])
    assert len(tallymark.predict(model, tmp_path / "t.parquet")) == 500
    assert 40 < max(sizes) <= 50


@pytest.mark.parametrize("model", [Steps, Scored])
@pytest.mark.parametrize("most", [10, 10**6])
def test_a_class_whose_rows_are_all_dropped_in_a_late_chunk_fails_the_gate(
    monkeypatch, model, most
):
    monkeypatch.setattr("tallymark.evidence.evidence.CAPACITY", most)
    frame = table()
    parts = [frame[frame.label != "mid"], frame[frame.label == "mid"].assign(x=np.nan)]
    report = benchmark(model(), iter(parts), missing="drop", require="macro_recall>=0.1")
    assert (report.checks.passed, "'mid'" in report.checks.failures[0].detail) == (False, True)
