"""Pipelines of scikit-learn give the results that they give in scikit-learn itself."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import tallymark

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"x": RANDOM.normal(size=60), "w": RANDOM.uniform(0.2, 3, 60)})
TABLE["label"] = (TABLE.x + RANDOM.normal(size=60) > 0).astype(int)
TABLE["text"] = np.where(TABLE.x > 0, "Good film", "Dull film")
TABLE["colour"] = pd.Series(np.where(TABLE.x > 0, "red", "blue")).mask(np.arange(60) % 4 == 0)


class Lower(TransformerMixin, BaseEstimator):
    def fit(self, texts, truth=None):
        return self

    def transform(self, texts):
        return [text.lower() for text in texts]


def scores(estimator, features, data=TABLE, batch_size=None, **options):
    model = tallymark.fit(tallymark.from_estimator(estimator, features, [0, 1]), data, **options)
    return tallymark.predict_scores(model, data, batch_size=batch_size)


@pytest.mark.parametrize("features", [["colour"], ["colour", "x"]])
@pytest.mark.parametrize("batch_size", [None, 1, 7])
@pytest.mark.parametrize("source", ["frame", "f.csv", "f.parquet"])
def test_missing_text_is_imputed(features, batch_size, source, write):
    filled = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    columns = make_column_transformer((filled, ["colour"]), remainder="passthrough")
    pipeline = make_pipeline(columns, LogisticRegression())
    expected = clone(pipeline).fit(TABLE[features], TABLE.label).predict_proba(TABLE[features])
    TABLE.to_csv("f.csv"), TABLE.to_parquet("f.parquet")
    data = TABLE if source == "frame" else source
    assert scores(pipeline, features, data, batch_size) == pytest.approx(expected)


def test_a_partition_of_only_missing_text_is_imputed():
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(), GaussianNB())
    pipeline[1].sparse_output = False
    expected = pipeline.fit(TABLE[["colour"]], TABLE.label).predict(TABLE[["colour"]][:2])
    tables = [{"colour": [None]}, {"colour": [TABLE.colour[1]]}]
    found = tallymark.predict(tallymark.from_estimator(pipeline, ["colour"]), tables)
    assert found.tolist() == expected.tolist()


STARTS = {
    "a user's transformer": ([Lower(), CountVectorizer()], "text"),
    "a union": ([make_union(CountVectorizer(), CountVectorizer(analyzer="char"))], "text"),
    "a series' methods": ([FunctionTransformer(lambda x: x.str[:4]), CountVectorizer()], "text"),
    "a user's features": (
        [FunctionTransformer(lambda x: [[y.count("o")] for y in x.str[:]])],
        "text",
    ),
    "a column picked": ([FunctionTransformer(lambda x: x["text"]), CountVectorizer()], ["text"]),
    "a column by name": ([make_column_transformer((CountVectorizer(), "text"))], ["text"]),
    "an encoder": ([OneHotEncoder()], ["text"]),
}


@pytest.mark.parametrize("name", STARTS)
def test_one_text_is_passed_in_the_form_that_the_pipeline_takes(name):
    steps, form = STARTS[name]
    pipeline = make_pipeline(*steps, LogisticRegression())
    fitted = clone(pipeline).fit(TABLE[form], TABLE.label)
    expected = fitted.predict_proba(TABLE[form])
    for batch_size in (None, 1):
        assert scores(pipeline, ["text"], batch_size=batch_size) == pytest.approx(expected)
        model = tallymark.from_estimator(fitted, ["text"])
        found = tallymark.predict_scores(model, TABLE, batch_size=batch_size)
        assert found == pytest.approx(expected)


def test_the_members_of_a_vote_get_the_weights():
    vote = VotingClassifier([("a", LogisticRegression()), ("b", GaussianNB())], voting="soft")
    weights = TABLE.w / TABLE.w.mean()
    expected = clone(vote).fit(TABLE[["x"]], TABLE.label, sample_weight=weights)
    found = scores(vote, ["x"], TABLE.assign(w=weights), weights="w")
    assert found == pytest.approx(expected.predict_proba(TABLE[["x"]]))


@pytest.mark.parametrize("requested", [True, False])
def test_weights_follow_metadata_routing(requested):
    weights = TABLE.w / TABLE.w.mean()
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=requested),
            LogisticRegression().set_fit_request(sample_weight=True),
        )
        expected = clone(routed).fit(TABLE[["x"]], TABLE.label, sample_weight=weights)
        pipeline = routed if requested else make_pipeline(StandardScaler(), LogisticRegression())
        found = scores(pipeline, ["x"], TABLE.assign(w=weights), weights="w")
    assert found == pytest.approx(expected.predict_proba(TABLE[["x"]]))


def test_a_bare_estimator_is_told_how_to_become_a_model():
    with pytest.raises(tallymark.ModelError, match="from_estimator"):
        tallymark.benchmark(LogisticRegression(), TABLE)
