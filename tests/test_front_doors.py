"""The same rows give the same counts and the same verdict, whichever way they come in."""

import tempfile
from fractions import Fraction

import dask.dataframe as dd
import numpy as np
import pandas as pd
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import tallymark
import tallymark.dask


@st.composite
def jobs(draw):
    classes = draw(st.sampled_from([["a", "b", "c", "void"], [0, 1, 2, -100]]))
    missing = draw(st.sampled_from(["raise", "drop", "wrong"]))
    truth = st.sampled_from(classes + [None] * (missing == "drop"))
    predicted = st.sampled_from(classes + [None] * (missing != "raise"))
    shard = st.lists(st.tuples(truth, predicted), max_size=12)
    shards = [[(classes[0],) * 2, *rows] for rows in draw(st.lists(shard, min_size=1, max_size=3))]
    ignore = draw(st.sampled_from([None, classes[3]]))
    labels = draw(st.none() | st.permutations([x for x in classes if x != ignore]))
    return shards, {"labels": labels, "missing": missing, "ignore": ignore}


def naive(rows, labels, missing, ignore):
    """The rows' fates, and whether macro recall reaches a half with every listed class present."""
    wanted = [row for row in rows if row[0] is None or row[0] != ignore]
    counted = [row for row in wanted if missing != "drop" or None not in row]
    true = [row[0] for row in counted]
    classes = {x for row in counted for x in row} - {None, ignore}
    recall = sum(Fraction(counted.count((x, x)), true.count(x) or 1) for x in classes)
    passed = recall / len(classes) >= Fraction(1, 2) and set(labels or ()) <= set(true)
    fates = len(rows), len(counted), len(wanted) - len(counted), len(rows) - len(wanted)
    return dict(zip(("read", "counted", "dropped", "ignored"), fates, strict=True)), passed


def as_frame(rows):
    frame = pd.DataFrame(rows, columns=["truth", "predicted"], dtype=object)
    kind = "string" if isinstance(rows[0][0], str) else "Int64"
    return frame.astype(kind).assign(site="only")


def in_every_format(frame):
    """Save the frame in each way, and give the arguments that read it."""
    frame.to_json("f.json", orient="records", indent=1)
    frame.to_json("columns.json")
    frame.to_feather("f.arrow", chunksize=5)
    frame.to_excel("f.xlsx", index=False, startrow=2)
    frame.to_csv("f.txt", sep=" ", index=False, na_rep="NaN")
    frame.to_parquet(folder := tempfile.mkdtemp(dir="."), partition_cols=["site"])
    kind, gap = (str, "") if frame.truth.dtype == "string" else (float, np.nan)
    arrays = {x: frame[x].to_numpy(object, na_value=gap).astype(kind) for x in frame.columns[:2]}
    np.savez("f.npz", **arrays)
    np.save("predicted.npy", arrays["predicted"])
    frame[["truth"]].sample(frac=1, random_state=0).to_csv("key.csv", index_label="id")
    frame[["predicted"]].to_csv("answers.csv", index_label="id")
    return [
        *([x] for x in ("f.json", "columns.json", "f.arrow", "f.xlsx", "f.txt", "f.npz", folder)),
        ["predicted.npy", "--truth-file=f.xlsx", "--pair-by-row"],
        ["answers.csv", "--truth-file=key.csv", "--id=id"],
    ]


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(jobs())
def test_every_way_in_agrees(cli, write, job):
    shards, options = job
    rows = [row for shard in shards for row in shard]
    frame, (fates, passed) = as_frame(rows), naive(rows, **options)
    matrix = tallymark.confusion(frame.truth, frame.predicted, **options)
    parts = dd.from_pandas(frame, npartitions=3)
    for found in (matrix, tallymark.dask.confusion(parts.truth, parts.predicted, **options)):
        assert (found, found.total, found.dropped, found.ignored) == (
            matrix,
            *[*fates.values()][1:],
        )

    flags = [
        f"--{name}={','.join(map(str, value)) if name == 'labels' else value}"
        for name, value in options.items()
        if value is not None
    ]
    gate = "--json", "--require=macro_recall>=0.5"
    frame.to_csv("f.csv", index=False)
    frame.to_json("f.jsonl", orient="records", lines=True)
    frame.to_parquet("f.parquet", row_group_size=5)
    runs = [cli("merge", write("matrix.json", matrix.to_json()), *gate)]
    runs += [cli("score", *files, *flags, *gate) for files in in_every_format(frame)]
    for by in ((), ("--by=site",)):
        runs += [cli("score", f"f.{x}", *flags, *by, *gate) for x in ("csv", "jsonl", "parquet")]
        for i, shard in enumerate(shards):
            as_frame(shard).to_csv(f"{i}.csv", index=False)
            write(f"{i}.json", cli("score", f"{i}.csv", *flags, *by, "--json").out)
        runs.append(cli("merge", *(f"{i}.json" for i in range(len(shards))), *gate))
    for ran in runs:
        assert (ran.matrix, ran.json["rows"], ran.status) == (matrix, fates, int(not passed))
