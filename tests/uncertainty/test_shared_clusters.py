"""Groups and samples that have the same clusters."""

import numpy as np
import pytest

from tallymark import Metric, compare_samples, confusion, confusion_by, curves, interval

IDS, TRUTH = np.arange(40).repeat(50), np.arange(2000) % 2
RIGHT = np.arange(2000) % 50 < 10 + 2 * (IDS % 16)
GOOD, OPPOSITE = np.where(RIGHT, TRUTH, 1 - TRUTH), np.where(RIGHT, 1 - TRUTH, TRUTH)
OWN = Metric("own", lambda m: m.accuracy, low=0, high=1)
KINDS = [(confusion, "accuracy"), (confusion, OWN), (curves, "roc_auc"), (curves, "brier_score")]


def width(found):
    return found.high - found.low


def change(count, metric, second, ids):
    sides = count(TRUTH, GOOD, clusters=IDS), count(TRUTH, second, clusters=ids)
    return compare_samples(*sides, metric)


@pytest.mark.parametrize(("count", "metric"), KINDS)
def test_errors_add_up_where_each_cluster_pulls_the_samples_apart(count, metric):
    shared, apart = (change(count, metric, OPPOSITE, ids).difference for ids in (IDS, IDS + 40))
    assert width(shared) == pytest.approx(2**0.5 * width(apart), rel=0.04)


@pytest.mark.parametrize(("count", "metric"), KINDS)
def test_ids_that_merely_coincide_never_narrow_a_change(count, metric):
    shared, apart = (change(count, metric, GOOD, ids).difference for ids in (IDS, IDS + 40))
    assert width(shared) >= width(apart) - 1e-12


@pytest.mark.parametrize("metric", ["accuracy", OWN])
def test_errors_add_up_where_each_cluster_pulls_the_groups_apart(metric):
    rows = np.arange(2).repeat(2000), np.tile(TRUTH, 2), np.append(GOOD, OPPOSITE)
    shared, apart = (
        interval(confusion_by(*rows, clusters=np.append(IDS, ids)), metric, unseen="row")
        for ids in (IDS, IDS + 40)
    )
    reach = apart.high - apart.estimate
    assert shared.high - shared.estimate == pytest.approx(2**0.5 * reach, rel=0.04)


def test_a_printed_change_shows_its_whole_interval():
    found = change(confusion, "accuracy", OPPOSITE, IDS)
    assert str(found.difference) in str(found)
