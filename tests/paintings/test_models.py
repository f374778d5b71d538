import json
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013

import tallymark
from tallymark import InputError, evaluate, fit, load_model, predict

BOTH = pytest.mark.parametrize("name", ["ratio", "bumpy"])
LABELS = np.array(["landscape", "portrait", "other"])


@BOTH
@pytest.mark.parametrize("dtype", ["i2", "i8", "f4", ">f8"])
def test_a_painting_on_a_threshold_belongs_to_its_class(name, dtype):
    table = {"width": np.full(4, 1000, dtype), "height": np.array([800, 801, 1199, 1200], dtype)}
    assert predict(load_model(name), table).tolist() == ["landscape", "other", "other", "portrait"]


@BOTH
@pytest.mark.parametrize("column", ["width", "height"])
@pytest.mark.parametrize("size", [0, -1, np.nan, np.inf, None, "wide"])
def test_a_bad_size_is_refused_with_its_row_and_column(name, column, size):
    table = {"width": [1, 1, 1], "height": [1, 1, 1]} | {column: [1, 1, size]}
    with pytest.raises(InputError, match=f"'{column}' is .* in 1 row, first at row 2"):
        predict(load_model(name), table)


@BOTH
def test_labels_can_be_respelled_and_else_both_sets_are_listed(name):
    table = {"width": [2, 1], "height": [1, 2], "label": ["L", "P"]}
    with pytest.raises(InputError, match=r"'L', 'P'.*'landscape', 'portrait', 'other'"):
        evaluate(load_model(name), table)
    assert evaluate(load_model(name, labels=("L", "P", "O")), table).accuracy == 1


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("ratio", {"t_land": 1.1}),
        ("ratio", {"t_port": 0.9}),
        ("ratio", {"t_land": 0}),
        ("ratio", {"t_land": "a"}),
        ("ratio", {"labels": ["a"]}),
        ("ratio", {"colour": 1}),
        ("bumpy", {"t_land": 1.3}),
        ("bumpy", {"knots": 0}),
        ("bumpy", {"widths": [2, 1]}),
        ("bumpy", {"t_land": [0.5, 0.6]}),
        ("bumpy", {"smoothing": -1}),
    ],
)
def test_bad_parameters_are_refused(name, parameters):
    with pytest.raises(tallymark.ModelError, match=f"'{name}' from tallymark"):
        load_model(name, **parameters)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.integers(7, 13), st.integers(0, 2), st.integers(1, 4)), min_size=1, max_size=14
    ),
    st.sampled_from(["accuracy", "balanced_accuracy"]),
    st.booleans(),
)
def test_ratio_fitting_equals_brute_force(rows, objective, weighted):
    height, truth, weights = map(np.array, zip(*rows, strict=True))
    weights = weights if weighted else np.ones(len(rows))
    ratios, table = (
        height / 10,
        {"width": np.full(len(rows), 10), "height": height, "label": LABELS[truth]},
    )

    def score(t_land, t_port):
        right = np.where(ratios <= t_land, 0, np.where(ratios >= t_port, 1, 2)) == truth
        parts = [truth >= 0] if objective == "accuracy" else [truth == code for code in set(truth)]
        return np.mean([np.average(right[part], weights=weights[part]) for part in parts])

    best = max(score(a / 20, b / 20) for a, b in product(range(12, 21), range(20, 29)))
    model = fit(
        load_model("ratio"), table, objective=objective, weights=weights if weighted else None
    )
    assert score(model.t_land, model.t_port) == approx(best)
    assert not {model.t_land, model.t_port} & (set(ratios) - {1})


def test_the_figures_on_tates_paintings(tate):
    matrix = evaluate(load_model("ratio"), tate)
    assert matrix.counts.tolist() == [[924, 213, 332], [136, 611, 256], [812, 709, 631]]
    found = matrix.accuracy, matrix.balanced_accuracy, matrix.f1.macro, matrix.mcc, matrix.kappa
    assert found == approx((0.468426, 0.510462, 0.469786, 0.224789, 0.214555), abs=1e-6)
    assert evaluate(fit(load_model("ratio"), tate), tate).balanced_accuracy == approx(
        0.5430536783, abs=1e-10
    )


@pytest.mark.compiled
def test_bumpy_cross_validates_to_056_on_tates_paintings(tate):
    runs = [tallymark.cross_validate(load_model("bumpy"), tate, seed=seed) for seed in range(4)]
    assert np.mean([run.matrix.balanced_accuracy for run in runs]) >= 0.56


def test_level_knots_predict_exactly_as_the_ratio_model():
    width, height = np.mgrid[5:300:5, 1:300].reshape(2, -1)
    table = {"width": width, "height": height}
    assert (
        predict(load_model("bumpy", widths=[9, 50, 200]), table)
        == predict(load_model("ratio"), table)
    ).all()


def test_bumpy_thresholds_are_linear_in_log_width_and_flat_outside(paintings):
    widths, t_land, t_port = [300, 800, 2000], [0.5, 1.1, 0.7], [0.9, 1.3, 1.6]
    low, high = (np.interp(np.log(paintings["width"]), np.log(widths), t) for t in (t_land, t_port))
    ratios = paintings["height"] / paintings["width"]
    expected = LABELS[np.where(ratios <= low, 0, np.where(ratios >= high, 1, 2))]
    assert (
        predict(load_model("bumpy", widths=widths, t_land=t_land, t_port=t_port), paintings)
        == expected
    ).all()


def wavy(rows, seed, unit=1.0):
    random = np.random.default_rng(seed)
    width, ratio = np.exp(random.normal(3, 1, rows)), np.exp(random.normal(0, 0.4, rows))
    low = 0.9 + 0.15 * np.sin(1.5 * np.log(width))
    codes = np.where(ratio <= low, 0, np.where(ratio >= low + 0.3, 1, 2))
    return {"width": width * unit, "height": width * ratio * unit, "label": LABELS[codes]}


@pytest.mark.parametrize("unit", [1e-3, 1e3])
def test_bumpy_finds_a_wavy_boundary_in_any_unit(unit):
    train, test = wavy(3000, 0, unit), wavy(3000, 1, unit)
    assert evaluate(fit(load_model("bumpy"), train), test).balanced_accuracy > 0.96
    assert evaluate(fit(load_model("ratio"), train), test).balanced_accuracy < 0.9


@pytest.mark.compiled
def test_many_knots_do_not_run_away_on_200_rows():
    unseen = tallymark.sample_paintings(20_000, seed=99)

    def mean_score(model):
        fitted = (fit(model, tallymark.sample_paintings(200, seed)) for seed in range(10))
        return np.mean([evaluate(each, unseen).balanced_accuracy for each in fitted])

    assert mean_score(load_model("bumpy", knots=200)) > mean_score(load_model("ratio")) - 0.01


@BOTH
@pytest.mark.parametrize("rows", [1, 2, 30])
def test_fitting_copes_with_identical_paintings(name, rows):
    table = {"width": [10] * rows, "height": [15] * rows, "label": ["portrait"] * rows}
    assert evaluate(fit(load_model(name), table), table).accuracy == 1


@BOTH
def test_a_fitted_model_is_repeatable_and_rebuilt_from_its_parameters(name, paintings):
    model = fit(load_model(name), paintings)
    assert model == fit(load_model(name), paintings) != load_model(name)
    assert load_model(name, **json.loads(json.dumps(model.parameters))) == model


@pytest.mark.parametrize("rows", [5000, 200_000])
def test_the_synthetic_sample_gives_the_courses_row_percentages(rows):
    sample = tallymark.sample_paintings(rows)
    ratio = sample["height"] / sample["width"]
    calls = [ratio <= 0.8, ratio >= 1.2, (ratio > 0.8) & (ratio < 1.2)]
    found = [100 * call[sample["label"] == label].mean() for label in LABELS for call in calls]
    published = [79.3, 4.6, 16.0, 3.3, 76.4, 20.3, 41.9, 29.1, 29.1]
    assert found == approx(published, abs=3 if rows == 5000 else 1)


def test_in_the_demo_fitting_helps_and_bumps_help_more():
    report, sample = tallymark.demo(rows=5000), tallymark.sample_paintings()
    held_out = {name: column[list(report.reported_rows)] for name, column in sample.items()}
    ratio, bumpy = report.results.values()
    unfitted = evaluate(load_model("ratio"), held_out)
    assert ratio.matrix.balanced_accuracy > unfitted.balanced_accuracy + 0.01
    assert bumpy.comparison.verdict == "better"
    assert ratio.matrix.recall["other"] > 0.1
    fitted = fit(load_model("ratio"), sample)
    assert 0.8 < fitted.t_land < 0.95 < 1.05 < fitted.t_port < 1.2
