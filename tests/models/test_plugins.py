import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import StackingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallymark
from tallymark import (
    ModelError,
    available_models,
    evaluate,
    fit,
    from_estimator,
    load_model,
    predict,
)
from tallymark.testing import ConformanceError, check_model

LABELS = ("landscape", "portrait", "other")
GOOD = """
    class Model:
        features, labels = ("width",), ("landscape", "portrait", "other")
        def predict_codes(self, data):
            print("chatter")
            return (data["width"] > 500).astype(int)
"""


def test_listing_imports_no_plugin_and_a_broken_one_harms_no_other(install, cli):
    install("broken", "mine", "raise RuntimeError('no GPU')")
    assert available_models()["mine"].distribution == "broken"
    assert "plugin_broken" not in sys.modules
    assert load_model("ratio").t_land == 0.8
    assert "mine" in cli("models").out
    with pytest.raises(ModelError, match=r"'mine' from broken 1\.0 failed to import.*no GPU"):
        load_model("mine")


def test_two_plugins_of_one_name_need_their_distribution(install):
    install("rival", "ratio", GOOD)
    with pytest.raises(ModelError, match="'rival/ratio', 'tallymark/ratio'"):
        load_model("ratio")
    assert load_model("rival/ratio").features == ("width",)


def test_an_unknown_model_lists_the_known():
    with pytest.raises(ModelError, match="'bumpy', 'ratio'"):
        load_model("ration")


def test_a_plugin_runs_on_the_command_line_but_cannot_be_fitted(install, cli, paintings_file):
    install("plain", "plain", GOOD)
    assert cli("demo", "--model", "plain", "--rows", 100, "--json").matrix.total == 100
    assert (
        "cannot be fitted"
        in cli("fit", paintings_file, "--model", "plain", "--out", "m.json").refusal
    )
    assert (
        "scored as it is"
        in cli("evaluate", paintings_file, "--model", "plain", "--model", "ratio", "--fit").out
    )


def test_a_model_that_cannot_be_saved_is_refused_before_fitting(install, cli, paintings_file):
    install("shy", "shy", GOOD + "        def fitted(self, *a, **k): raise SystemExit")
    assert (
        "cannot be saved" in cli("fit", paintings_file, "--model", "shy", "--out", "m.json").refusal
    )


class Wide:
    features, labels = ("width",), LABELS

    def __init__(self, predict=None, cut=800):
        self.cut, self.predict = cut, predict

    def predict_codes(self, data):
        width = data["width"]
        return self.predict(width) if self.predict else (width > self.cut).astype(int)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x: np.zeros(len(x) - 1, int),
        np.zeros_like,
        lambda x: np.full(len(x), 3),
        lambda x: np.full(len(x), -1),
        lambda x: x.nonsense,
    ],
)
@pytest.mark.parametrize("use", [predict, evaluate])
def test_what_a_model_returns_is_checked(wrong, use, paintings):
    with pytest.raises(ModelError, match="The model Wide"):
        use(Wide(wrong), paintings)


@pytest.mark.parametrize(
    "model",
    [
        "ratio",
        Wide,
        object(),
        type("Odd", (Wide,), {"features": "width"})(),
        type("Odd", (Wide,), {"labels": (1, 1)})(),
    ],
)
def test_what_is_no_model_is_refused(model, paintings):
    with pytest.raises(ModelError):
        predict(model, paintings)


class Stubborn(Wide):
    def fitted(self, data, truth_codes, *, weights):
        self.cut += 100
        return Stubborn()


def scribble(width):
    codes = (width > 800).astype(int)
    width[:] = 0
    return codes


def sorting(width):
    return np.sort(width > 800).astype(int)


BROKEN = {
    "codes_in_range": Wide(lambda x: np.full(len(x), 7)),
    "deterministic": Wide(lambda x: np.random.default_rng().integers(3, size=len(x))),
    "independent_of_row_order": Wide(sorting),
    "independent_of_batching": Wide(lambda x: (x > x.sum() / max(len(x), 1)).astype(int)),
    "input_left_alone": Wide(scribble),
    "no_rows": Wide(lambda x: (x + x.min() * 0 > 800).astype(int)),
    "fitting_returns_a_new_model": Stubborn(),
}


@pytest.mark.parametrize("check", BROKEN)
def test_each_check_fails_on_a_model_that_breaks_it(check, paintings):
    with pytest.raises(ConformanceError, match=check) as caught:
        check_model(BROKEN[check], paintings)
    assert next(iter(caught.value.failures)) == check


@pytest.mark.parametrize(
    "model",
    [
        Wide(),
        load_model("ratio"),
        load_model("bumpy"),
        from_estimator(KNeighborsClassifier(), ["width", "height"], LABELS),
    ],
)
def test_sound_models_pass_every_check(model, paintings):
    assert check_model(model, paintings)[: len(BROKEN)] == tuple(BROKEN)


def test_a_model_cannot_change_the_users_table(paintings):
    with pytest.raises(ModelError, match="read-only"):
        predict(Wide(scribble), paintings)


def test_a_pipeline_gets_the_objective_as_weights_and_is_cloned(paintings):
    pipeline = make_pipeline(StandardScaler(), LogisticRegression())
    model = fit(
        from_estimator(pipeline, ("width", "height"), LABELS),
        paintings,
        objective="balanced_accuracy",
    )
    inputs = np.column_stack((paintings["width"], paintings["height"]))
    twin = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced")).fit(
        inputs, paintings["label"]
    )
    assert (predict(model, paintings) == twin.predict(inputs)).all()
    assert (
        predict(from_estimator(twin, ("width", "height")), paintings) == twin.predict(inputs)
    ).all()
    assert not hasattr(pipeline, "classes_")


@pytest.mark.parametrize(
    ("first", "features"),
    [
        (CountVectorizer(), ["title"]),
        (
            make_column_transformer((CountVectorizer(), "title"), remainder="passthrough"),
            ["title", "width"],
        ),
    ],
)
def test_a_pipeline_can_read_text(first, features):
    table = {
        "title": ["the sea", "a lady", "calm sea", "old lady"],
        "width": [1] * 4,
        "label": [0, 1, 0, 1],
    }
    model = from_estimator(make_pipeline(first, LogisticRegression()), features, [0, 1])
    assert evaluate(fit(model, table), table).accuracy == 1


def test_a_classifier_without_weights_is_fitted_on_repeated_rows():
    table = {"x": np.arange(8.0), "label": ["a"] * 6 + ["b"] * 2}
    fitted = tallymark.fit(
        from_estimator(KNeighborsClassifier(), ["x"], ["a", "b"]),
        table,
        objective="balanced_accuracy",
    )
    assert fitted.estimator.n_samples_fit_ == 12  # each b three times, to balance six a


def test_a_search_over_a_text_pipeline_gets_flat_text_and_weights():
    table = {"title": ["sea view"] * 8 + ["a lady"] * 4, "label": ["a"] * 8 + ["b"] * 4}
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    search = GridSearchCV(pipeline, {"multinomialnb__alpha": [1]}, cv=2)
    fitted = tallymark.fit(
        from_estimator(search, "title", ["a", "b"]), table, objective="balanced_accuracy"
    )
    assert fitted.estimator.best_estimator_[-1].class_count_.tolist() == [6, 6]
    assert predict(fitted, {"title": ["lady"]}).tolist() == ["b"]


def test_what_is_no_usable_estimator_is_refused():
    with pytest.raises(ModelError, match="needs fit and predict"):
        from_estimator(object(), ["x"])
    with pytest.raises(ModelError, match="not fitted"):
        from_estimator(KNeighborsClassifier(), ["x"])
    stranger = from_estimator(KNeighborsClassifier(1).fit([[0]], ["z"]), ["x"], ["a"])
    with pytest.raises(ModelError, match="predicted 'z'"):
        predict(stranger, {"x": [0]})


@pytest.mark.parametrize("weights", [None, "w"])
def test_an_estimator_is_fitted_as_scikit_learn_would_fit_it(weights):
    random = np.random.default_rng(0)
    truth = (random.random(500) < 0.05).astype(int)
    table = {"x": random.normal(truth), "label": truth, "w": random.integers(1, 9, 500)}
    fitted = fit(from_estimator(LogisticRegression(C=0.01), ["x"], [0, 1]), table, weights=weights)
    twin = LogisticRegression(C=0.01).fit(table["x"][:, None], truth, table.get(weights))
    assert fitted.estimator.coef_ == pytest.approx(twin.coef_)
    assert fitted.estimator.intercept_ == pytest.approx(twin.intercept_)


class Smooth:
    features, labels = ("width",), ("narrow", "wide")

    def predict_codes(self, data):
        return (data["width"] > 900).astype(int)

    def predict_scores(self, data):
        wide = data["width"] / (data["width"] + 900)
        return self.spoil(np.column_stack((1 - wide, wide)))


@pytest.mark.parametrize(
    ("spoil", "failures"),
    [
        (lambda x: x, []),
        (lambda x: x / 2, ["scores_are_probabilities"]),
        (lambda x: x[:, ::-1], ["scores_agree_with_codes"]),
        (lambda x: x if len(x) > 1 else x.round(), ["scores_independent_of_other_rows"]),
    ],
)
def test_check_model_names_what_is_wrong_with_scores(paintings, spoil, failures):
    model = Smooth()
    model.spoil = spoil
    if not failures:
        assert "scores_agree_with_codes" in check_model(model, paintings)
        return
    with pytest.raises(ConformanceError) as caught:
        check_model(model, paintings)
    assert list(caught.value.failures) == failures


def test_a_model_is_not_saved_if_its_parameters_lose_its_labels(install, cli, write):
    source = """
        class Model:
            features, parameters = ("x",), {}
            def __init__(self, labels=("low", "high")):
                self.labels = tuple(labels)
            def predict_codes(self, data):
                return (data["x"] > 5).astype(int)
            def fitted(self, data, truth_codes, *, weights):
                return Model(self.labels)
    """
    install("lossy", "lossy", source)
    name = write("f.csv", "x,label\n1,high\n9,low\n")
    ran = cli("fit", name, "--model", "lossy:labels=[high,low]", "--out", "m.json")
    assert "predicts otherwise when it is rebuilt" in ran.refusal


class Signs:
    features, labels = ("x",), ("up", "down")

    def predict_codes(self, data):
        return (np.ma.masked_invalid(data["x"]) < 0).astype(int)

    def predict_scores(self, data):
        up = 1 / (1 + np.exp(-data["x"]))
        return pd.DataFrame({"down": 1 - up, "up": up})


def test_a_frame_of_scores_is_read_by_its_names():
    scores = tallymark.predict_scores(Signs(), {"x": [np.log(3)]})
    assert scores[0] == pytest.approx([0.75, 0.25])


def test_masked_codes_are_no_answers():
    with pytest.raises(tallymark.ModelError, match="masked"):
        tallymark.evaluate(Signs(), {"x": [1, np.nan], "label": ["up", "up"]})


LINE = {"x": np.arange(60.0), "label": [0] * 45 + [1] * 15}


def test_rows_are_not_repeated_across_an_estimators_own_folds():
    search = from_estimator(
        GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1, 5]}), "x", [0, 1]
    )
    with pytest.raises(ModelError, match="both sides of its own folds"):
        fit(search, LINE, objective="balanced_accuracy")
    assert evaluate(fit(search, LINE), LINE).accuracy == 1


def test_a_frozen_estimator_is_not_cross_validated_on_rows_that_it_has_seen():
    frozen = pytest.importorskip("sklearn.frozen").FrozenEstimator
    seen = frozen(LogisticRegression().fit(LINE["x"][:, None], LINE["label"]))
    with pytest.raises(ModelError, match="learns nothing anew"):
        tallymark.cross_validate(from_estimator(seen, "x", [0, 1]), LINE)


def test_a_stack_of_classifiers_is_one_before_it_is_fitted():
    stack = from_estimator(StackingClassifier([("line", LogisticRegression())]), "x", [0, 1])
    fitted = fit(stack, LINE, objective="balanced_accuracy")
    assert evaluate(fitted, LINE).accuracy > 0.9
    assert tallymark.predict_scores(fitted, LINE).shape == (60, 2)
    (result,) = tallymark.benchmark({"stack": stack}, LINE, folds=3).results.values()
    assert result.value("roc_auc") > 0.9


def test_an_entry_point_that_names_a_module_is_in_no_model_s_way(install, write, tmp_path):
    install("bare", "bare", "")
    (entries,) = tmp_path.glob("site_bare/*/entry_points.txt")
    entries.write_text("[tallymark.models]\nbare = plugin_bare\n")
    __import__("plugin_bare")

    class Unknown(Wide):
        parameters = property(lambda self: {})

    with pytest.raises(tallymark.ModelError, match="no entry point"):
        tallymark.save_model(Unknown(), "m.json")
