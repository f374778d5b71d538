"""A label that only a model has moves no other figure, and passes no gate."""

import numpy as np
import pytest
from sklearn import metrics as reference

import tallymark
import tallymark.sklearn
from tallymark import InputError, Metric, Report, score
from tallymark.catalogue.of_counts import METRICS

TRUTH = [*"ab"] * 500
OLD = [*"ba"] * 100 + [*"ab"] * 400
JUNK = {"truth": TRUTH, "old": OLD, "new": OLD[:-60] + [*"xyz"] * 20}
SETS = {name: [{x} for x in column] for name, column in JUNK.items()}
BY_CLASSES = Metric(
    "errors_a_class", lambda m: (1 - m.accuracy) / len(m.labels), higher_is_better=False
)


def test_ratings_with_a_gap_need_their_scale():
    truth, predicted = [1, 2, 5, 5, 1, 2] * 9, [2, 1, 5, 2, 1, 5] * 9
    with pytest.raises(InputError, match=r"not evenly spaced.*labels="):
        tallymark.confusion(truth, predicted).metric("quadratic_kappa")
    scale, kappa = [1, 2, 3, 4, 5], reference.cohen_kappa_score
    report = score({"truth": truth, "predicted": predicted}, labels=scale)
    expected = kappa(truth, predicted, labels=scale, weights="quadratic")
    assert report.results["predicted"].value("quadratic_kappa") == pytest.approx(expected)
    assert report.check(f"quadratic_kappa>={expected - 0.01}").passed
    assert tallymark.confusion([10, 20, 30], [10, 30, 30]).linear_kappa == pytest.approx(2 / 3)
    assert tallymark.sklearn.cohen_kappa_score(truth, predicted, weights="linear") == pytest.approx(
        kappa(truth, predicted, weights="linear")
    )


def test_a_difference_is_that_of_the_two_figures_in_every_group():
    random = np.random.default_rng(0)
    table = {x: random.choice([1, 2, 5], 300) for x in ("truth", "old", "new")}
    table["truth"][:100], table["site"] = random.integers(1, 6, 100), np.arange(300) // 100
    table["new"][:5] = 6
    old, new = score(table, predicted=["old", "new"], by="site").results.values()
    for group in (None, 0, 1, 2):
        shown = new.value("quadratic_kappa", group) - old.value("quadratic_kappa", group)
        assert new.difference("quadratic_kappa", group).difference.estimate == pytest.approx(shown)


def test_a_hamming_loss_does_not_depend_on_the_other_models():
    report = score(SETS, predicted=["old", "new"], metric="hamming_loss")
    assert report.results["old"].value("hamming_loss") == pytest.approx(0.2)
    assert report.results["new"].comparison is None
    assert "no verdict on 'new'" in str(report)


@pytest.mark.parametrize(
    ("table", "metric"),
    [(JUNK, x) for name, x in METRICS.items() if "_kappa" not in name]
    + [(JUNK, BY_CLASSES), (SETS, "hamming_loss")]
    + [(SETS, f"{x}_specificity") for x in ("macro", "micro", "samples")],
)
def test_turning_right_answers_into_junk_gains_nothing(table, metric):
    report = score(table, predicted=["old", "new"], metric=metric)
    name, found = report.metric, report._settings.find(metric)
    old, new = report.results.values()
    beats = f"{'>' if found.higher_is_better else '<'}{old.value(metric):.12f}"
    beats = beats[0] + f"{float(beats[1:]) + (1e-6 if found.higher_is_better else -1e-6):.9f}"
    assert not report.check(f"new:{name}{beats}").passed
    assert not report.check(f"new:interval({name}){beats}").passed
    assert not report.check(f"delta({name}){beats[0]}0").passed
    assert new.comparison is None or new.comparison.verdict != "better"
    assert report.ranking[0].name == "old"


def test_a_rule_that_holds_on_both_readings_passes():
    report = Report.from_json(score(JUNK, predicted="new").to_json())
    assert report.check("micro_false_positive_rate<=0.2", "macro_f1>=0.3").passed
    (check,) = report.check("micro_false_positive_rate<=0.1")
    assert "0.065, and as mere mistakes 0.2. List the classes in" in check.detail


def test_compare_refuses_a_metric_that_the_other_models_label_moves():
    share = Metric("share", lambda matrix: matrix.accuracy / len(matrix.labels))
    with pytest.raises(InputError, match=r"only one model has.*labels="):
        tallymark.compare(*JUNK.values(), share)
    assert tallymark.compare(*JUNK.values(), share, labels=[*"abxyz"]).verdict == "worse"
    assert tallymark.compare(*JUNK.values(), "mcc").verdict == "worse"


SILENT = {
    "truth": ["well"] * 100 + ["sick"] * 100,
    "old": ["sick"] * 10 + ["well"] * 90 + ["sick"] * 100,
    "new": [None] * 40 + ["well"] * 60 + ["sick"] * 100,
}


@pytest.mark.parametrize(
    ("rule", "holds"),
    [
        ("new:specificity[sick]>=0.7", False),
        ("new:specificity[sick]>=0.6", True),
        ("new:macro_false_positive_rate<=0.1", False),
        ("new:interval(youden_j[sick])>=0.8", False),
        ("delta(youden_j[sick])>=0", False),
        ("new:precision[sick]>=1", True),
        ("old:specificity[sick]>=0.9", True),
    ],
)
def test_of_two_classes_a_row_with_no_answer_passes_no_gate_as_a_true_negative(rule, holds):
    report = score(SILENT, predicted=["old", "new"], missing="wrong")
    assert report.check(rule).passed == holds


def test_not_answering_wins_no_comparison():
    with pytest.raises(InputError, match=r"is 1 only if .* and 0.6 if they count as the wrong"):
        tallymark.compare(*SILENT.values(), "specificity[sick]", missing="wrong")
    assert tallymark.compare(*SILENT.values(), "recall[well]", missing="wrong").verdict == "worse"


def one_stray(classes):
    """10,000 rows, of which `old` gets 70% right and `new` 80%. Each once answers `[invalid]`."""
    codes = np.arange(10_000) % len(classes)
    place, names = np.arange(10_000) // len(classes) % 10, np.array([*classes], object)
    old, new = (names[np.where(place < right, codes, codes - 1)] for right in (7, 8))
    old[-1] = new[-1] = "[invalid]"
    return {"truth": names[codes], "old": old, "new": new}


@pytest.mark.parametrize("classes", ["AB", "ABCD"])
def test_one_stray_does_not_blur_a_comparison(classes):
    report = score(one_stray(classes), predicted=["old", "new"], metric="balanced_accuracy")
    found = report.results["new"].comparison
    # Wald's interval of 1,000 rows won in 10,000 is 0.1 +- 0.0059.
    assert found.verdict == "better"
    assert (found.difference.low, found.difference.high) == pytest.approx((0.094, 0.106), abs=1e-3)


def test_a_report_counts_its_strays_and_gives_the_figure_without_them():
    table = one_stray("ABCD")
    report = score(table, predicted="new")
    expected = reference.f1_score(table["truth"], table["new"], average="macro")
    assert report.to_dict()["macro_f1"] == pytest.approx(expected) == pytest.approx(0.64, abs=1e-3)
    (note,) = report.notes
    assert all(words in note for words in ("1 prediction", "'[invalid]'", "unlisted", "0.800"))


def test_without_labels_the_true_ones_are_the_classes_and_other_answers_are_misses(write):
    name = write("f.csv", "truth,predicted\n1,1\n2,2\n1,N/A\n2,maybe\n")
    matrix = score(name, unlisted="wrong").results["predicted"].matrix
    assert (matrix.labels, matrix.accuracy, matrix.precision.macro) == ((1, 2), 0.5, 1)


def test_a_metric_under_another_name_is_held_to_the_stricter_reading_too():
    own = Metric("tnr", lambda matrix: matrix.specificity["sick"])
    report = score(SILENT, predicted="new", missing="wrong", metric=own)
    assert report.results["new"].value(own) == 1
    assert not report.check("tnr>=0.7").passed
    assert report.check("tnr>=0.6").passed


def test_compare_takes_the_option_that_its_refusal_offers():
    with pytest.raises(InputError, match='unlisted="wrong"'):
        tallymark.compare(*JUNK.values(), "macro_specificity")
    found = tallymark.compare(*JUNK.values(), "macro_f1", unlisted="wrong")
    expected = reference.f1_score(TRUTH, JUNK["new"], labels=[*"ab"], average="macro")
    assert (found.candidate, found.verdict) == (pytest.approx(expected), "worse")
