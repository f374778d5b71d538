"""Where parts meet: shards, stored copies, files of two formats, and a truth beside predictions."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as reference
from sklearn.linear_model import LogisticRegression

import tallymark
from tallymark import InputError, Report, Tally, merge, score


@pytest.fixture
def shard(write):
    """Score some text as a file, and store its report beside it."""

    def shard(name, text, **options):
        return write(f"{name}.json", score(write(f"{name}.csv", text), **options).to_json())

    return shard


def accuracy(report):
    return report.to_dict()["accuracy"]


def test_na_among_numbers_is_a_class_once_another_shard_has_words(shard):
    parts = [
        shard("numbers", "truth,predicted\n1,1\n2,2\nNA,1\n", missing="drop"),
        shard("words", "truth,predicted\nx,x\n1,1\n", missing="drop"),
    ]
    total = merge(parts, require="accuracy>=0.9")
    assert accuracy(total) == accuracy(score("*.csv", missing="drop")) == 0.8
    assert not total.checks.passed


def test_a_verdict_outlives_json_and_merge(shard):
    rows = "a,a,a\nb,a,b\nb,b,b\nc,a,c\n" * 15, "a,b,a\nb,b,b\nc,c,a\nc,c,c\n" * 5
    options = {"predicted": ["old", "new"], "metric": "macro_f1"}
    parts = [shard(f"part{i}", "truth,old,new\n" + x, **options) for i, x in enumerate(rows)]
    whole = score("part*.csv", **options)
    assert whole.results["new"].comparison.verdict == "better"
    for copy in (Report.from_json(whole.to_json()), merge(parts)):
        assert copy.check("delta(macro_f1)>=0").passed
        assert copy.results["new"].comparison.p_value == whole.results["new"].comparison.p_value


def test_shards_with_no_rows_or_one_class_add_under_a_threshold(cli, write):
    options = "--score", "spam=p", "--threshold", 0.3, "--json"
    for i, rows in enumerate(["", "spam,.9\nspam,.1\n", "ham,.2\nham,.4\nspam,.5\n"]):
        write(f"{i}.json", cli("score", write(f"{i}.csv", "truth,p\n" + rows), *options).out)
    total = cli("merge", "*.json", "--json")
    assert total.matrix.counts.tolist() == [[1, 1], [1, 2]]
    assert total.result == cli("score", "*.csv", *options).result


def test_clustered_scores_merge(shard):
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"truth": random.integers(2, size=400), "id": np.arange(400) % 50})
    rows["p"] = random.uniform(0, 0.7, 400) + 0.3 * rows.truth
    options = {"scores": {1: "p"}, "clusters": "id"}
    parts = [shard(f"part{i}", rows[i::3].to_csv(index=False), **options) for i in range(3)]
    total, whole = (
        x.results["p"].intervals["roc_auc"] for x in (merge(parts), score(rows, **options))
    )
    assert total.estimate == pytest.approx(reference.roc_auc_score(rows.truth, rows.p))
    assert (total.low, total.clusters) == (pytest.approx(whole.low), whole.clusters)


def test_a_retried_job_is_not_counted_twice(shard, write):
    report = score(write("a.csv", "truth,predicted\na,a\nb,a\n"))
    parts = [write(name, report.to_json()) for name in ("first.json", "retry.json")]
    with pytest.raises(InputError, match=r"first\.json and retry\.json .* count twice"):
        merge(parts)
    assert (report + report).rows.counted == 4


@pytest.mark.parametrize(
    "option",
    [{"threshold": 0.3}, {"ignore": 9}, {"missing": "drop"}, {"logits": True}, {"weights": "w"}],
    ids=str,
)
def test_parts_with_other_options_do_not_merge(shard, option):
    text, usual = "truth,p,w\n1,.9,1\n0,.4,2\n", {"scores": {1: "p"}}
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        merge([shard("a", text, **usual), shard("b", text, **usual, **option)])


def test_columns_of_other_names_get_a_note(shard):
    parts = shard("a", "truth,predicted\na,a\n"), shard("b", "gold,predicted\na,a\n", truth="gold")
    assert any("gold" in note for note in merge(parts).notes)


def test_an_empty_cell_is_no_labels_only_in_its_own_file(write):
    write("truth.csv", "id,truth\n0,a|b\n1,a\n" + "".join(f"{i},\n" for i in range(2, 20)))
    called = [["a", "b"], ["a"], *[None] * 18]
    write("p.jsonl", "\n".join(json.dumps({"id": i, "predicted": x}) for i, x in enumerate(called)))
    with pytest.raises(InputError, match=r"'predicted' is (missing|empty) in 18 rows"):
        score("p.jsonl", truth_file="truth.csv", id="id", multilabel="|")


def test_the_bare_na_of_r_is_no_set_of_labels(write):
    name = write("r.csv", '"truth","predicted"\n"a|b","a|b"\n"a","b"\n' + "NA,NA\n" * 18)
    with pytest.raises(InputError, match="in 18 rows"):
        score(name, multilabel="|")
    assert score(name, multilabel="|", missing="drop").to_dict()["exact_match"] == 0.5


@pytest.mark.parametrize("option", ["weights", "by", "clusters"])
def test_a_column_in_both_files_must_agree(write, option):
    write("truth.csv", "id,truth,x\n1,0,1\n2,1,1\n3,0,1\n")
    write("p.csv", "id,predicted,x\n1,0,9\n2,1,9\n3,1,1\n")
    with pytest.raises(InputError, match="'x' differs"):
        score("p.csv", truth_file="truth.csv", id="id", **{option: "x"})


def test_none_is_a_word_in_a_column_that_has_another(write):
    rows = "truth,predicted\n" + "None,1\n1,1\n2,2\n" * 10
    for missing in ("raise", "drop"):
        assert accuracy(score(write("f.csv", rows + "3+,2\n"), missing=missing)) == 20 / 31
    with pytest.raises(InputError, match=r"'None'.*labels="):
        score(write("f.csv", rows))


def test_a_bare_na_means_the_same_wherever_it_stands(write):
    bare, quoted = "NA,NA\n" * 3000 + 'NA,"a"\n' * 3000, '"a","a"\n' * 3000
    first, last = (
        score(write("f.csv", '"truth","predicted"\n' + rows), missing="drop").to_dict()
        for rows in (bare + quoted, quoted + bare)
    )
    assert (first["accuracy"], first["rows_dropped"]) == (last["accuracy"], last["rows_dropped"])
    assert first["rows_dropped"] == 6000


@pytest.mark.parametrize(("odd", "options"), [(0, {}), (-100, {"ignore": -100})])
@pytest.mark.parametrize("batch", [1, 7, 100])
def test_one_odd_row_does_not_hide_a_one_hot_truth(odd, options, batch):
    truth, predicted = (np.eye(5, dtype=int)[np.arange(100) % n] for n in (5, 1))
    truth[3] = odd

    def counted():
        tally = Tally(**options)
        for start in range(0, 100, batch):
            tally.update(truth[start : start + batch], predicted[start : start + batch])
        return tally.matrix

    with pytest.raises(InputError, match="one-hot"):
        counted()


def test_scores_belong_to_the_model_that_is_named(cli, write):
    name = write("f.csv", "truth,old,new,p_new\n1,0,1,.9\n0,0,0,.2\n")
    job = "score", name, "--predicted=old", "--predicted=new"
    assert "--score new:1=p_new" in cli(*job, "--score=1=p_new").refusal
    assert cli(*job, "--score=new:1=p_new", "--require=new:roc_auc>=0.73").status == 0
    assert cli(*job, "--score=new:1=p_new", "--require=old:roc_auc>=0.73").status != 0


def test_the_json_of_scores_in_many_groups_does_not_follow_the_rows(monkeypatch):
    monkeypatch.setattr("tallymark.evidence.stored.STORED_CAPACITY", 1 << 10)
    random, sizes = np.random.default_rng(0), []
    for rows in (100_000, 200_000):
        table = {"truth": random.integers(2, size=rows), "p": random.random(rows)}
        report = score(table | {"g": np.arange(rows) % 10}, scores={1: "p"}, by="g")
        sizes.append(len(text := report.to_json()))
        assert Report.from_json(text).to_dict() == report.to_dict()
    assert sizes[1] < 1.1 * sizes[0]


def test_all_models_are_fitted_for_one_objective_that_the_report_names():
    rows = tallymark.sample_paintings(600)
    rows = {name: rows[name] for name in ("width", "height", "label")}
    labels = tallymark.load_model("bumpy").labels
    linear = tallymark.from_estimator(LogisticRegression(), ["width", "height"], labels)
    models = {"bumpy": "bumpy", "linear": linear}
    report = tallymark.benchmark(models, rows, fit=True)
    asked = tallymark.benchmark(models, rows, fit=True, objective="balanced_accuracy")
    assert report.to_dict() == asked.to_dict()
    assert "Fitted for balanced_accuracy." in report.notes


def test_every_row_of_a_split_is_accounted_for():
    report = tallymark.benchmark("ratio", tallymark.sample_paintings(4624), fit=True, balance=True)
    rows = report.rows
    assert rows.read == 4624 == rows.fitted + rows.unused + rows.counted
    assert min(rows.fitted, rows.unused, rows.counted) > 0
    assert re.search(r"4,624 rows read", " ".join(str(report).split()))


def without_evidence(report):
    document = json.loads(report.to_json())
    del document["evidence"]
    return Report.from_json(json.dumps(document))


def test_a_part_without_evidence_cannot_take_back_a_missing_word(write):
    texts = "truth,predicted\n1,1\nNA,1\n", "truth,predicted\nx,x\n"
    numbers, words = (score(write("f.csv", text), missing="drop") for text in texts)
    with pytest.raises(InputError, match="Score the parts again"):
        without_evidence(numbers) + words


def test_a_table_too_large_to_store_leaves_the_verdict_and_the_scores(monkeypatch):
    monkeypatch.setattr("tallymark.evidence.stored._MOST_STORED_BYTES", 10)
    table = {"truth": [0, 1] * 20, "a": [0] * 40, "b": [0, 1] * 20, "p": [0.3, 0.6] * 20}
    report = score(table, predicted=["a", "b"], scores={1: {"b": "p"}})
    assert "evidence" not in json.loads(report.to_json())
    copy = Report.from_json(report.to_json())
    assert copy.results["b"].comparison.verdict == "better"
    assert (copy + copy).results["b"].curves.roc_auc == 1


def test_scores_for_a_model_that_is_not_there_are_refused():
    table = {"truth": [0, 1], "a": [0, 1], "p": [0.3, 0.6]}
    with pytest.raises(InputError, match="names the model 'b', but the models are 'a'"):
        score(table, predicted="a", scores={1: {"b": "p"}})


def test_cross_validation_is_the_same_for_a_table_its_file_and_its_batches(
    paintings, paintings_file
):
    model, frame = tallymark.load_model("ratio"), pd.DataFrame(paintings)
    expected = tallymark.cross_validate(model, frame)
    batches = (frame[start : start + 250] for start in range(0, len(frame), 250))
    assert tallymark.cross_validate(model, paintings_file) == expected
    assert tallymark.cross_validate(model, batches) == expected


def test_a_part_is_known_again_within_a_sum_and_under_another_spelling_of_its_path(shard, write):
    monday, tuesday = (shard(x, f"truth,predicted\n{x},{x}\n") for x in ("monday", "tuesday"))
    both = write("both.json", merge([monday, tuesday]).to_json())
    retried = write("retried.json", score("./monday.csv").to_json())
    for parts in ([both, monday], [monday, retried]):
        with pytest.raises(InputError, match="count twice"):
            merge(parts)
    other_rows = shard("monday", "truth,predicted\nx,x\n")
    assert merge([both, other_rows]).rows.counted == 3


def test_shards_that_each_count_a_whole_truth_file_do_not_merge(shard, write):
    options = {"truth_file": write("gold.csv", "id,truth\n1,a\n2,b\n"), "id": "id"}
    rows = {"one": "id,predicted\n1,a\n", "two": "id,predicted\n2,b\n"}
    parts = [shard(name, text, missing="wrong", **options) for name, text in rows.items()]
    with pytest.raises(InputError, match=r"each count every id of gold\.csv"):
        merge(parts)
    assert accuracy(score(["one.csv", "two.csv"], missing="wrong", **options)) == 1


def test_a_shard_of_one_wrong_row_is_scored(shard):
    parts = shard("a", "truth,predicted\ncat,dog\n"), shard("b", "truth,predicted\ndog,dog\n")
    assert accuracy(merge(parts)) == 0.5


def test_a_part_that_took_another_parts_class_for_a_stray_adds_only_with_its_evidence():
    tables = {"truth": [*"aa"], "predicted": [*"ba"]}, {"truth": [*"bab"], "predicted": [*"bax"]}
    one, other = (score(table, unlisted="wrong") for table in tables)
    assert (one + other).results["predicted"].matrix.precision["b"] == 0.5
    matrices = [tallymark.confusion(**table, unlisted="wrong") for table in tables]
    stored = [tallymark.ConfusionMatrix.from_json(matrix.to_json()) for matrix in matrices]
    for parts in (matrices, stored, [without_evidence(one), other]):
        with pytest.raises(InputError, match=r"no true rows of 'b'.*labels="):
            sum(parts)
    assert (matrices[1] + matrices[1]).total == 6
