import enum
import os
import sys
import tracemalloc
from collections import Counter
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import tallymark.inputs.labels
from tallymark import InputError, confusion, confusion_by
from tallymark._engine.hashing import FIXED, Strings, _HashTable
from tallymark._engine.memory import can_read_objects
from tallymark.inputs.arrow import joined

B = 2**53


pytestmark = pytest.mark.usefixtures("form")


def cells(matrix):
    labels = [*matrix.labels, None]
    return {(labels[t], labels[p]): n for t, p, n in zip(*matrix.cells[1:], strict=True)}


def sliced(values, kind=None):
    return pa.array(values[:3] + values, kind)[len(values[:3]) :]


def chunked(values):
    return pa.chunked_array([values[:1], [], values[1:]], pa.array(values).type)


def chunked_dictionary(values):
    kind = pa.array(values).type
    return pa.chunked_array(
        [pa.array(part, kind).dictionary_encode() for part in (values[:2], values[2:])]
    )


def masked(values):
    filler = next(x for x in values if x is not None)
    return np.ma.array(
        [filler if x is None else x for x in values], mask=[x is None for x in values]
    )


WITH_GAPS = {
    "list": list,
    "tuple": tuple,
    "iterator": iter,
    "object array": lambda x: np.array(x, object),
    "masked": masked,
    "pandas object": lambda x: pd.Series(x, dtype=object),
    "pandas nullable": lambda x: pd.Series(pd.array(x)),
    "pandas categorical": lambda x: pd.Series(pd.array(x), dtype="category"),
    "pandas arrow": lambda x: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(x))),
    "pandas frame": lambda x: pd.DataFrame({"x": pd.array(x)}),
    "polars": pl.Series,
    "polars frame": lambda x: pl.DataFrame({"x": x}),
    "arrow": pa.array,
    "arrow table": lambda x: pa.table({"x": x}),
    "arrow sliced": sliced,
    "arrow chunked": chunked,
    "arrow dictionary": lambda x: sliced(x).dictionary_encode(),
    "arrow null in dictionary": lambda x: pa.array(x).dictionary_encode(null_encoding="encode"),
    "arrow chunked dictionary": chunked_dictionary,
}
TEXT_WITH_GAPS = {
    "pandas python string": lambda x: pd.Series(x, dtype="string[python]"),
    "polars categorical": lambda x: pl.Series(x, dtype=pl.Categorical),
    "polars enum": lambda x: pl.Series(x, dtype=pl.Enum(sorted({*x} - {None}))),
    "arrow large": lambda x: sliced(x, pa.large_string()),
    "arrow view": lambda x: sliced(x, pa.string_view()),
    "numpy StringDType": lambda x: np.array(x, np.dtypes.StringDType(na_object=None)),
}
WHOLE = {
    "array": np.array,
    "column": lambda x: np.array(x)[:, None],
    "nested list": lambda x: [[item] for item in x],
    "strided": lambda x: np.repeat(np.array(x), 2)[::2],
    "reversed": lambda x: np.array(x[::-1])[::-1],
    "big-endian": lambda x: np.array(x).astype(np.array(x).dtype.newbyteorder(">")),
    "read-only": lambda x: np.broadcast_to(np.array(x), len(x)),
    "numpy scalars": lambda x: list(np.array(x)),
    "pandas": pd.Series,
    "pandas index": pd.Index,
}
VOCABULARIES = {
    "text": [
        "cat",
        "",
        "a label of more than sixteen bytes",
        "a label of more than sixteen bytez",
        "猫",
    ],
    "integers": [0, -1, 7, B, B + 1],
    "booleans": [True, False],
}


def sample(vocabulary):
    random = np.random.default_rng(0)
    return ([vocabulary[i] for i in random.integers(len(vocabulary), size=60)] for _ in range(2))


@pytest.mark.parametrize("kind", VOCABULARIES)
@pytest.mark.parametrize("container", WITH_GAPS | WHOLE)
def test_every_container_counts_as_a_counter_does(container, kind):
    truth, predicted = sample(VOCABULARIES[kind])
    wrap = (WITH_GAPS | WHOLE)[container]
    matrix = confusion(wrap(truth), wrap(predicted))
    assert cells(matrix) == Counter(zip(truth, predicted, strict=True))
    assert list(matrix.labels) == sorted(VOCABULARIES[kind])
    assert {type(label) for label in matrix.labels} == {type(truth[0])}


@pytest.mark.parametrize(
    ("container", "kind"),
    [(c, k) for c in WITH_GAPS for k in VOCABULARIES] + [(c, "text") for c in TEXT_WITH_GAPS],
)
def test_a_missing_value_is_never_a_class(container, kind):
    truth, (_, predicted) = next(sample(VOCABULARIES[kind])), sample([*VOCABULARIES[kind], None])
    wrap = (WITH_GAPS | TEXT_WITH_GAPS)[container]
    assert cells(confusion(truth, wrap(predicted), missing="wrong")) == Counter(
        zip(truth, predicted, strict=True)
    )
    gaps = f"{predicted.count(None)} rows, first at row {predicted.index(None)} "
    with pytest.raises(InputError, match=gaps):
        confusion(truth, wrap(predicted))


@pytest.mark.parametrize(
    "gap", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.ma.masked, Decimal("nan")]
)
def test_every_missing_marker_is_missing(gap):
    matrix = confusion([1, gap], [1, 1], missing="drop")
    assert (matrix.labels, matrix.total, matrix.dropped) == ((1,), 1, 1)


@given(
    st.lists(st.tuples(st.text(max_size=20), st.text("ab\0", max_size=20)), min_size=1, max_size=40)
)
def test_any_text_is_told_apart(pairs):
    truth, predicted = map(list, zip(*pairs, strict=True))
    for wrap in (list, pa.array, pl.Series):
        assert cells(confusion(wrap(truth), wrap(predicted))) == Counter(pairs)


@pytest.mark.compiled
@pytest.mark.parametrize(
    "wrap", [np.array, np.ndarray.tolist, pl.Series, lambda x: pa.array(x.tolist())]
)
@pytest.mark.parametrize("classes", [3, 5000])
def test_many_rows_of_text_over_threads(wrap, classes):
    names = np.array([f"class {i}" * (1 + i % 3) for i in range(classes)] + ["late"])
    truth, predicted = np.random.default_rng(0).integers(classes, size=(2, 300_000))
    truth[-1] = classes
    expected = Counter(zip(names[truth].tolist(), names[predicted].tolist(), strict=True))
    assert cells(confusion(wrap(names[truth]), wrap(names[predicted]))) == expected


@pytest.mark.parametrize("odd", ["late", "a\0", "fifteen letters", "sixteen letters!"])
@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.string_view()])
def test_a_few_short_strings_repeated_many_times(kind, odd):
    truth = ["a", "bb", ""] * 11_000 + [odd] + ["a", "fifteen letterz"] * 400
    assert cells(confusion(pa.array(truth, kind), truth)) == Counter(zip(truth, truth, strict=True))


@pytest.mark.parametrize("length", [8, 16, 40])
def test_strings_that_differ_only_at_the_end_spread_over_the_hash_table(length):
    texts = np.array(
        [bytes([a, b]).rjust(length, b"x") for a in range(1, 21) for b in range(1, 21)]
    )
    table = _HashTable(len(texts))
    table.number(
        Strings(FIXED, len(texts), length, texts.ctypes.data, length),
        0,
        np.empty(len(texts), np.int32),
    )
    assert max(map(len, bytes(table.slots > 0).split(b"\0"))) < 8


def test_long_strings_are_read_without_growing():
    labels = [f"絵画の分類 peinture à l'huile {i % 7}" for i in range(3000)]
    before = sum(map(sys.getsizeof, labels))
    assert cells(confusion(labels, labels)) == Counter(zip(labels, labels, strict=True))
    assert sum(map(sys.getsizeof, labels)) == before


def test_an_unusual_build_of_python_reads_objects_the_plain_way(monkeypatch):
    monkeypatch.setattr("tallymark._engine.objects.can_read_objects", lambda: False)
    monkeypatch.delattr("tallymark._engine.objects._look_up")
    labels = ["a", b"b", bytearray(b"b")] * 500
    assert cells(confusion(labels, labels)) == {("a", "a"): 500, ("b", "b"): 1000}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("sys.byteorder", "big"),
        ("sys.maxsize", 2**31 - 1),
        ("sys.implementation.name", "pypy"),
        ("sysconfig.get_config_var", {"Py_GIL_DISABLED": 1}.get),
        ("tallymark._engine.memory.TYPE_OFFSET", 24),
    ],
)
def test_objects_are_read_by_address_only_on_the_usual_build(monkeypatch, name, value):
    with monkeypatch.context() as patch:
        patch.setattr(name, value)
        assert not can_read_objects.__wrapped__()


def test_ctrl_c_in_an_items_own_hash_is_not_lost():
    presses = [KeyboardInterrupt]

    class Code(int):
        def __hash__(self):
            if presses:
                raise presses.pop()
            return 0

    with pytest.raises(KeyboardInterrupt):
        confusion([Code(1)], [1])


def encoded(values):
    return pa.DictionaryArray.from_arrays(pa.array(range(len(values)), pa.int8()), values)


IDS = [UUID(int=1), None, UUID(int=2**127 + 255), UUID(int=1)]
ID_BYTES = [value and value.bytes for value in IDS]


@pytest.mark.parametrize(
    "column",
    [
        IDS,
        pd.Series(IDS),
        pd.Categorical(IDS),
        pl.Series(IDS, dtype=pl.Object),
        sliced(ID_BYTES, pa.uuid()),
        pa.chunked_array([pa.array(part, pa.uuid()) for part in (ID_BYTES[:1], ID_BYTES[1:])]),
        pa.chunked_array([encoded(pa.array([value], pa.uuid())) for value in ID_BYTES]),
    ],
)
def test_a_uuid_is_the_label_that_it_prints_as(column):
    texts = [value and str(value) for value in IDS]
    found = confusion(["x"] * 4, column, missing="wrong")
    assert cells(found) == Counter(("x", text) for text in texts)
    assert confusion_by(column, [1] * 4, [1] * 4, missing="drop")[texts[0]].total == 2


PIECES = st.sampled_from([b"\xff", b"\\xff", b"\\", b"xff", b"\xc3", b"\xa9", b"\0", b"a"])


@given(st.lists(st.lists(PIECES, max_size=3).map(b"".join), min_size=1, max_size=30))
@example([b"\xff", b"\\xff", b"\\\\xff", b"\\\xff", b"\xff\\xff", b"\xff\xff"])
def test_different_bytes_are_different_labels_in_every_container(values):
    padded = [value.ljust(12, b"\0") for value in values]
    for plain, column in [
        (values, [bytearray(value) for value in values]),
        (values, sliced(values)),
        (values, sliced(values, pa.binary_view())),
        (values, pa.array(values).dictionary_encode()),
        (values, pl.Series(values)),
        (padded, sliced(padded, pa.binary(12))),
        (padded, np.array(padded, "V12")),
    ]:
        matrix = confusion(plain, column)
        assert matrix.accuracy == 1
        assert sorted(matrix.counts.diagonal()) == sorted(Counter(plain).values())


def test_text_that_looks_like_an_escape_stays_as_it_is():
    assert confusion(pa.array(["\\xff", "é"]), ["\\xff", "é".encode()]).labels == ("\\xff", "é")


@pytest.mark.parametrize("kind", [pa.string(), pa.string_view(), pa.binary(3), pa.int16()])
@pytest.mark.parametrize("gap", [[], [None]])
def test_small_dictionaries_join_into_one_that_their_codes_could_not_number(kind, gap):
    values = [*range(100, 400)] if kind == pa.int16() else [str(i) for i in range(100, 400)]
    parts = [values[start : start + 100] + gap for start in (0, 50, 100, 200)]
    column = pa.chunked_array([encoded(pa.array(part, kind))[1:] for part in parts])
    expected = [value for part in parts for value in part[1:]]
    assert joined(column).to_pylist() == column.to_pylist()
    found = confusion(column, expected, missing="drop")
    assert (found.accuracy, found.total, len(found.labels)) == (1, 396, 298)


@pytest.mark.parametrize(
    "column",
    [
        pa.chunked_array([], pa.uuid()),
        pa.chunked_array([], pa.dictionary(pa.int8(), pa.string())),
        pa.chunked_array([[1], [], [None, 2]]),
        pa.chunked_array([pa.array([x, None]).dictionary_encode() for x in "aab"]),
        pa.chunked_array(
            [pa.ListArray.from_arrays([0, 99], encoded(range(i, i + 99))) for i in (0, 99)]
        ),
    ],
)
def test_a_joined_column_holds_the_values_of_its_chunks(column):
    assert joined(column).to_pylist() == column.to_pylist()


@pytest.mark.parametrize(("second", "declared"), [("sml", True), ("lms", False)])
def test_chunks_keep_a_declared_order_only_if_they_agree_on_it(second, declared):
    column = pa.chunked_array(
        [pa.DictionaryArray.from_arrays([0, 1], [*order], ordered=True) for order in ("sl", second)]
    )
    matrix = confusion(column, column)
    assert (matrix.labels == ("s", "m", "l"), matrix.declared_order) == (declared, declared)


@pytest.mark.parametrize(
    "column",
    [
        pa.array([2**62], pa.timestamp("s")),
        pa.array([2**31 - 1], pa.date32()).dictionary_encode(),
        encoded(pa.array([b"\xff"]).view(pa.string())),
        pa.array([{"a": 1}]),
        [memoryview(bytearray(2))],
    ],
)
def test_values_that_cannot_be_labels_get_our_own_error(column):
    with pytest.raises(InputError, match="truth holds"):
        confusion(column, [1])


@pytest.mark.compiled
def test_a_lone_surrogate_is_a_label_like_any_other():
    assert confusion(["\ud800", "a"], ["\ud800", "a"]).labels == ("a", "\ud800")


def test_polars_text_needs_no_pyarrow(monkeypatch):
    monkeypatch.setattr(tallymark.inputs.labels, "find_spec", lambda _: None)
    matrix = confusion(pl.Series(["b", "a", None]), pl.Series(["b", "b", "a"]), missing="drop")
    assert cells(matrix) == {("b", "b"): 1, ("a", "b"): 1}


@pytest.mark.parametrize("dtype", ["i1", "u1", "u2", "i4", "u4", "i8", "u8"])
def test_labels_reach_the_limits_of_their_dtype(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    matrix = confusion(np.array([low, high, high], dtype), np.array([high, high, low], dtype))
    assert (matrix.labels, matrix.counts.tolist()) == ((low, high), [[0, 1], [1, 1]])


@pytest.mark.parametrize("labels", [[-1, 2**63], [0, 2**63], [-(2**63), 2**63 - 1], [1, 10**30]])
def test_python_integers_of_any_size_are_exact(labels):
    matrix = confusion(labels, labels[::-1])
    assert (list(matrix.labels), matrix.counts.tolist()) == (labels, [[0, 1], [1, 0]])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_whole_floats_and_booleans_are_the_integers_they_equal(dtype):
    matrix = confusion(np.array([1, 0, -0.0, 300], dtype), [True, False, 0.0, 300])
    assert (repr(matrix.labels), matrix.accuracy) == ("(0, 1, 300)", 1)
    assert confusion(np.array([np.nan, 2], dtype), [1, 2], missing="drop").labels == (2,)


@pytest.mark.parametrize(
    ("truth", "predicted", "message"),
    [
        ([1, "1"], [1, 1], "mix text"),
        (np.array([1]), np.array(["1"]), "mix text"),
        ([0, 1], [0.3, 1], "look like scores"),
        ([0, 1], np.array([1, 0.3]), "look like scores"),
        ([0, 1], np.array([1, np.inf]), "look like scores"),
        ([0, 1], [0], "2 rows but predicted has 1"),
        (np.zeros((2, 3), int), np.zeros((3, 2), int), "shape"),
        ("ab", "ab", "a value for each row"),
        ({1, 2}, [1, 2], "a value for each row"),
        (np.array(1), [1], "a value for each row"),
        ([{}, {}], [1, 2], "a dict"),
        ([[1], [1, 2]], [1, 2], "a list"),
        (np.array(["2020-01-01"], "M8[ns]"), [1], "datetime64"),
        (pd.DataFrame({"a": [1], "b": [1]}), [1], "2 columns"),
        (pd.Series([1, 2]), pd.Series([2, 1], [1, 0]), r"by index, pass .* by position"),
    ],
)
def test_what_is_no_label_is_refused(truth, predicted, message):
    with pytest.raises(InputError, match=message):
        confusion(truth, predicted)


def test_series_with_unrelated_indexes_pair_by_position():
    assert confusion(pd.Series([1, 2], [7, 3]), pd.Series([1, 2])).accuracy == 1


def test_categoricals_are_matched_by_value():
    truth = pd.Categorical(["low", "high", "low"], ["low", "high"])
    matrix = confusion(truth, pd.Categorical(["low", "high", "mid"], ["mid", "high", "low"]))
    assert cells(matrix) == {("low", "low"): 1, ("high", "high"): 1, ("low", "mid"): 1}
    assert not matrix.declared_order


class Size(enum.Enum):
    SMALL = "s"
    MEDIUM = "m"
    LARGE = "l"


@pytest.mark.parametrize(
    "truth",
    [
        [Size.LARGE, Size.SMALL],
        pd.Categorical(["l", "s"], ["s", "m", "l"]),
        pl.Series(["l", "s"], dtype=pl.Enum(["s", "m", "l"])),
        pa.DictionaryArray.from_arrays([2, 0], ["s", "m", "l"], ordered=True),
    ],
)
def test_a_declared_order_is_kept(truth):
    matrix = confusion(truth, ["l", "m"])
    assert (matrix.labels, matrix.declared_order) == (("s", "m", "l"), True)
    assert matrix.recall[Size.LARGE] == 1


def test_cpu_tensors_are_arrays():
    if os.environ.get("CI", "").lower() not in ("true", "1"):
        pytest.importorskip("torch", reason="the CPU build of PyTorch is not installed")
    import torch

    weights = torch.tensor([1, 2, 4], dtype=torch.bfloat16, requires_grad=True)
    matrix = confusion(torch.tensor([0, 1, 1]), list(torch.tensor([0, 1, 0])), weights=weights)
    assert matrix.counts.tolist() == [[1, 0], [4, 2]]
    with pytest.raises(InputError, match="cpu"):
        confusion(torch.zeros(1, device="meta"), [0])


@pytest.mark.compiled
def test_one_long_label_does_not_widen_the_rest():
    labels = ["x" * 20_000, *["a", "b"] * 100_000]
    confusion(labels, labels)
    tracemalloc.start()
    assert confusion(labels, labels).total == 200_001
    assert tracemalloc.get_traced_memory()[1] < 5e6
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([3, 1], "u8"), [3, 1]),
        (np.ma.array(["a", "b"], object, mask=[0, 1]), ["a", None]),
        (pa.array([Decimal(2), None]), [2, None]),
        (pa.DictionaryArray.from_arrays(pa.array([40, 1], "uint64"), range(50)), [40, 1]),
        (
            pa.chunked_array(
                [pa.array([x]).cast("string").dictionary_encode("encode") for x in ("a", None)]
            ),
            ["a", None],
        ),
        (pl.Series([2**100, None], dtype=pl.Int128), [2**100, None]),
        ([type("Code", (int,), {})(4), True], [4, 1]),
    ],
)
def test_rarer_columns_hold_the_labels_that_they_show(column, expected):
    truth = [expected[0]] * 2
    assert cells(confusion(truth, column, missing="wrong")) == Counter(
        zip(truth, expected, strict=True)
    )
