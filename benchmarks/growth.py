"""How time and memory grow with ten times the work."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import tallymark
from benchmarks import file_races as files
from benchmarks import samples, shaped_files
from benchmarks.tables import print_header, print_row
from benchmarks.timing import duration

Job = Callable[[], object]
MOST_BYTES_FOR_A_FILE, MOST_BYTES_FOR_MANY_CLASSES = 500e6, 200e6


def _counting(rows: int, classes: int = 3) -> Job:
    columns = samples.codes(rows, classes)
    return lambda: tallymark.confusion(*columns).f1.macro


def _grouping(groups: int) -> Job:
    columns = np.arange(10**6) % groups, *samples.codes(10**6)
    return lambda: tallymark.confusion_by(*columns).gap("macro_f1")


def _batches(batches: int, classes: int = 1000) -> Job:
    truth, predicted = (x.reshape(batches, 256) for x in samples.codes(256 * batches, classes))

    def job() -> None:
        tally = tallymark.Tally()
        for batch in zip(truth, predicted, strict=True):
            tally.update(*batch)
        _ = tally.matrix

    return job


def _merging(count: int) -> Job:
    matrices = [
        tallymark.confusion(np.arange(i, i + 50), np.arange(i, i + 50)) for i in range(count)
    ]
    return lambda: tallymark.ConfusionMatrix.merged(matrices)


def _interval(rows: int, classes: int) -> Job:
    matrix = tallymark.confusion(*samples.codes(rows, classes))
    return lambda: tallymark.interval(matrix, "macro_f1")


def _ranking(rows: int) -> Job:
    columns = samples.scores(rows)
    return lambda: tallymark.curves(*columns).roc_auc


def _clustered(clusters: int) -> Job:
    columns, ids = samples.codes(10**6), np.arange(10**6) % clusters
    return lambda: tallymark.interval(tallymark.confusion(*columns, clusters=ids), "macro_f1")


def _models(count: int) -> Job:
    table = tallymark.sample_paintings(10**5)
    cuts = np.linspace(0.7, 0.95, count)
    models = {f"at {cut}": tallymark.load_model("ratio", t_land=cut) for cut in cuts}
    return lambda: str(tallymark.benchmark(models, table))


GROWTH: list[tuple[str, Callable[[int], Job], int]] = [
    ("`confusion`: rows", _counting, 2 * 10**6),
    ("`confusion` of 1e6 rows: classes", lambda classes: _counting(10**6, classes), 10**4),
    ("`confusion_by` of 1e6 rows: groups", _grouping, 10**4),
    ("`Tally`: batches", _batches, 1000),
    ("`Tally` of 1,000 batches: classes", lambda classes: _batches(1000, classes), 10**4),
    ("`merged`: matrices", _merging, 1000),
    ("`interval`: rows", lambda rows: _interval(rows, 10), 10**6),
    ("`interval` of 1e6 rows: classes", lambda classes: _interval(10**6, classes), 1000),
    ("`interval` of 1e6 rows: clusters", _clustered, 100),
    ("`interval` of 1e6 rows: clusters", _clustered, 10**4),
    ("`benchmark` of 1e5 rows, printed: models", _models, 5),
    ("ROC AUC: rows", _ranking, 10**6),
]


def best_time(job: Job, times: int = 3) -> float:
    found = []
    for _ in range(times):
        start = time.perf_counter()
        job()
        found.append(time.perf_counter() - start)
    return min(found)


def measure(job: Job) -> tuple[float, int]:
    """The best time, and the peak of allocated bytes."""
    seconds = best_time(job, 4)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak


_COMMAND = """
import sys, time
from tallymark.cli import main
start = time.perf_counter()
if status := main(sys.argv[1:]):
    sys.exit(status)
peak = [line for line in open("/proc/self/status") if line.startswith("VmHWM")][0].split()[1]
print(time.perf_counter() - start, int(peak) * 1024)
"""


def _scoring(ending: str, rows: int) -> list[str]:
    return ["score", files.write(2 * 10**7, ending, rows // (2 * 10**7))]


def _slicing(rows: int) -> list[str]:
    options = "--score=1=p", "--threshold=0.5", "--slice=site", "--slice=size"
    return ["score", shaped_files.scored(rows), *options]


def _evaluating(rows: int) -> list[str]:
    return ["evaluate", files.paintings(rows), "--model=ratio", "--model=bumpy"]


def _predicting(rows: int) -> list[str]:
    path = files.paintings(rows)
    return ["predict", path, "--model=bumpy", f"--out={path}.labelled.parquet"]


def _shaped(way: str, *options: str, rows: int = 10**6) -> Callable[[int], list[str]]:
    return lambda size: ["score", shaped_files.labels(rows, **{way: size}), *options]


def _comparing(models: int) -> list[str]:
    names = ["predicted", *(f"m{i}" for i in range(1, models))]
    return [*_shaped("models", rows=10**5)(models), *(f"--predicted={x}" for x in names)]


def _tagging(rows: int, labels: int) -> list[str]:
    return ["score", shaped_files.tags(rows, labels), "--multilabel=;"]


def _copying(length: int) -> list[str]:
    path = shaped_files.long_texts(200_000, length)
    return ["score", path, f"--errors={path}.wrong.parquet"]


# Each command, what grows, from what size, and whether its memory has a limit.
COMMANDS: list[tuple[str, Callable[[int], list[str]], int, bool]] = [
    ("`score`, Parquet: rows", partial(_scoring, "parquet"), 2 * 10**7, True),
    ("`score`, CSV: rows", partial(_scoring, "csv"), 2 * 10**7, True),
    ("`score` with scores and slices, Parquet: rows", _slicing, 2 * 10**7, True),
    ("`evaluate`, two models, Parquet: rows", _evaluating, 2 * 10**7, True),
    ("`predict`, Parquet: rows", _predicting, 2 * 10**7, True),
    ("`score` of 1e6 rows: classes", _shaped("classes"), 10**4, False),
    ("`score --by` of 1e6 rows: groups", _shaped("groups", "--by=group"), 1000, False),
    ("`score --clusters` of 1e6 rows: clusters", _shaped("groups", "--clusters=group"), 400, False),
    ("`score` of 1e5 rows: models", _comparing, 5, False),
    ("`score --multilabel`, 200 tags: rows", partial(_tagging, labels=200), 300_000, False),
    ("`score --multilabel` of 3e5 rows: tags", partial(_tagging, 300_000), 200, False),
    ("`score` of 1e5 rows: a label's length", _shaped("length", rows=10**5), 200, False),
    ("`score --errors` of 2e5 rows: a cell's length", _copying, 900, True),
]


def _process(arguments: list[str], runs: int) -> tuple[float, int]:
    for _ in range(runs):  # the first run may compile
        seconds, peak = files.run("-c", _COMMAND, *arguments).split()[-2:]
    return float(seconds), int(peak)


def growth() -> list[str]:
    """Print the table, and return the targets missed."""
    columns = "ten times the", "from", "time before", "time after", "memory before", "memory after"
    print_header("Growth", *columns)
    missed = []

    def show(name: str, size: int, small: tuple[float, int], large: tuple[float, int]) -> None:
        print_row(
            [
                name,
                f"{size:,}",
                duration(small[0]),
                duration(large[0]),
                *(f"{x[1] / 1e6:,.2f} MB" for x in (small, large)),
            ]
        )

    for name, job, size in GROWTH:
        show(name, size, measure(job(size)), measure(job(10 * size)))
    if measure(_counting(10**6, 10**5))[1] > MOST_BYTES_FOR_MANY_CLASSES:
        missed.append("memory for 100,000 classes")
    for name, command, size, limited in COMMANDS:
        small, large = _process(command(size), 2), _process(command(10 * size), 1)
        show(f"`tallymark {name[1:]}", size, small, large)
        missed += [f"memory of {name}"] * (limited and large[1] > MOST_BYTES_FOR_A_FILE)
    return missed
