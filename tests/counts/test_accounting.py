import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallymark import ConfusionMatrix, InputError, Tally, compare, confusion, confusion_by

VOID = 255
OPTIONS = {"missing": "drop", "ignore": VOID}
VALUES = st.sampled_from([0, 1, 1, VOID, VOID, None])


def expected(rows):
    ignored = sum(truth == VOID for truth, *_ in rows)
    dropped = sum(truth != VOID and None in (truth, predicted) for truth, predicted, _ in rows)
    return len(rows) - dropped - ignored, dropped, ignored


def numbers(matrix):
    return matrix.total, matrix.dropped, matrix.ignored


@given(st.lists(st.tuples(VALUES, VALUES, st.integers(0, 1)), min_size=1), st.booleans())
def test_rows_read_are_counted_or_dropped_or_ignored_on_every_route(rows, weighted):
    truth, predicted, site = map(list, zip(*rows, strict=True))
    weights = np.ones(len(rows)) if weighted else None
    whole = confusion(truth, predicted, weights=weights, **OPTIONS)
    groups = confusion_by(site, truth, predicted, weights=weights, **OPTIONS)
    tally, singles = Tally(**OPTIONS), []
    for true, called, _ in rows:
        tally.update([true], [called], [1.0] if weighted else None)
        singles.append(confusion([true], [called], **OPTIONS))
    stored = ConfusionMatrix.from_json(whole.to_json()), pickle.loads(pickle.dumps(whole))
    for matrix in (whole, groups.overall, tally.matrix, sum(singles), *stored):
        assert numbers(matrix) == expected(rows)
    for group, matrix in groups.items():
        assert numbers(matrix) == expected([row for row in rows if row[2] == group])


def test_every_printed_result_shows_the_rows_that_it_left_out():
    truth = [0, 1, None, VOID, VOID]
    for result in (
        confusion(truth, truth, **OPTIONS),
        confusion(truth[2:], truth[2:], **OPTIONS),
        confusion_by([*"aaabb"], truth, truth, **OPTIONS),
        compare(truth, truth, truth, **OPTIONS),
    ):
        for shown in (repr(result), result._repr_html_()):
            assert "1 row dropped for a missing value, 2 rows ignored" in shown
    assert "ignored" not in repr(confusion([0], [0], **OPTIONS))


def test_equality_tells_weights_from_rows_but_overlooks_ignored_ones():
    plain = confusion([0, 1], [0, 1])
    assert plain != confusion([0, 1], [0, 1], weights=[1, 1])
    assert plain == confusion([0, 1, VOID], [0, 1, 0], ignore=VOID)
    assert plain == plain + confusion([], [], weights=[])


@pytest.mark.parametrize("entry", ['"ignored": -1', '"ignored": true', '"elementwise": 1'])
def test_bad_optional_keys_are_refused(entry):
    with pytest.raises(InputError, match=entry.split(":")[0]):
        ConfusionMatrix.from_json(f'{{"format": 1, "labels": [], "cells": [], {entry}}}')


def test_a_pickle_names_only_the_public_class_and_keeps_huge_counts():
    matrix = ConfusionMatrix.from_counts([[2**61 + 1, 1], [0, 3]], ["a", "b"])
    named = []

    class Watching(pickle.Unpickler):
        def find_class(self, *name):
            named.append(name)
            return super().find_class(*name)

    assert Watching(io.BytesIO(pickle.dumps(matrix))).load() == matrix
    assert named == [("tallymark", "ConfusionMatrix")]
    assert ConfusionMatrix.from_json(matrix.to_json()).total == 2**61 + 5
