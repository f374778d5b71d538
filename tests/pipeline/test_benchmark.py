"""`benchmark`, and models that are saved and loaded."""

import numpy as np
import pandas as pd
import pytest

import tallymark
from tallymark import InputError, benchmark, load_model, save_model


def test_folds_give_what_cross_validate_does(paintings):
    models = {name: load_model(name) for name in ("ratio", "bumpy")}
    report = benchmark(models, paintings, folds=3, seed=4)
    for name, model in models.items():
        expected = tallymark.cross_validate(model, paintings, folds=3, seed=4)
        assert report.results[name].matrix == expected.matrix
    assert report.results["bumpy"].comparison.metric == "balanced_accuracy"


def test_validation_rows_choose_and_test_rows_report(paintings):
    report = benchmark(["ratio", "bumpy"], paintings, fit=True, validation=0.3)
    parts = tallymark.split(paintings["label"], validation=0.3)
    train, held = (
        {k: v[rows] for k, v in paintings.items()} for rows in (parts.train, parts.validation)
    )
    merits = {
        name: tallymark.evaluate(tallymark.fit(load_model(name), train), held).balanced_accuracy
        for name in report.results
    }
    assert {name: x.run.validation_score for name, x in report.results.items()} == merits
    assert (report.chosen, report.reported_rows) == (max(merits, key=merits.get), tuple(parts.test))


def test_tables_and_files_give_what_evaluate_does(paintings, tmp_path):
    frame = pd.DataFrame(paintings).rename(columns={"label": "truth"})
    frame["w"] = np.arange(len(frame)) % 3
    frame[:200].to_csv(tmp_path / "a.csv", index=False)
    frame[200:].to_parquet(tmp_path / "b.parquet")
    expected = tallymark.evaluate(load_model("ratio"), frame, "truth", weights="w")
    for data in (frame, iter([frame[:7], frame[7:]]), tmp_path):
        assert benchmark("ratio", data, weights="w").results["ratio"].matrix == expected


def test_a_bad_row_is_named_in_its_own_file(write):
    names = [write(f"{i}.csv", f"width,height,label\n1,2,other\n{i},2,other\n") for i in (1, 0)]
    with pytest.raises(InputError, match=r"0\.csv: 'width' is zero.* line 3"):
        benchmark("ratio", names)


def test_a_saved_model_is_the_same_model(paintings, tmp_path):
    fitted = tallymark.fit(load_model("bumpy"), paintings)
    save_model(fitted, tmp_path / "model")
    assert load_model(tmp_path / "model") == fitted


def test_a_model_with_no_entry_point_is_not_saved(tmp_path):
    class Own:
        features, labels, parameters, predict_codes = ("x",), ("a",), {}, None

    with pytest.raises(InputError, match="no entry point"):
        save_model(Own(), tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_a_saved_model_knows_its_training_rows_even_when_saved_again(paintings, tmp_path):
    tallymark.save_fitted("ratio", paintings, tmp_path / "a.json")
    save_model(load_model(tmp_path / "a.json"), tmp_path / "b.json")
    with pytest.raises(InputError, match="training_score=True"):
        benchmark({"m": load_model(tmp_path / "b.json")}, paintings)
    assert "too high" in benchmark(tmp_path / "b.json", paintings, training_score=True).notes[1]
