"""Threads, forks and the compile cache."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tallymark
from tallymark._jit import thread_count

pytestmark = pytest.mark.compiled
PROGRAM = """
import numpy as np, tallymark
from tallymark.metrics.counting import add_pairs
codes = (np.arange(1_200_000) % 3).astype("{}")
assert tallymark.confusion(codes, codes).counts.tolist() == (np.eye(3) * 400_000).tolist()
print(sum(add_pairs.stats.cache_hits.values()))
"""
COUNT = PROGRAM.format("i8")


def test_a_forked_child_counts_too(python):
    program = COUNT + (
        "import os\n"
        "if not (child := os.fork()):\n"
        "    os._exit(int(tallymark.confusion(codes, codes[::-1]).counts[0, 2] != 400_000))\n"
        "print('child', os.waitpid(child, 0)[1])"
    )
    assert python(program).endswith("child 0")


def test_a_child_forked_after_reading_a_file_reads_it_too_and_exits_cleanly(python):
    program = """
        import os, sys
        from tallymark.cli import main
        open("f.csv", "w").write("truth,predicted\\na,a")
        main(["score", "f.csv"])
        if not (child := os.fork()):
            sys.exit(main(["score", "f.csv"]))
        print("child", os.waitpid(child, 0)[1])"""
    assert python(program).endswith("child 0")


def test_eight_threads_count_at_once():
    columns = [np.arange(1_100_000) % classes for classes in range(2, 10)]
    with ThreadPoolExecutor(8) as pool:
        matrices = list(pool.map(tallymark.confusion, columns, columns))
    for matrix, column in zip(matrices, columns, strict=True):
        assert matrix.counts.tolist() == np.diag(np.bincount(column)).tolist()


def test_four_processes_compile_at_once_and_a_damaged_cache_heals(python, tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    programs = [PROGRAM.format(dtype) for dtype in ("i8", "i4", "i2", "u1")]
    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            assert len(list(pool.map(lambda program: python(program, **cache), programs))) == 4
    for pattern in ("*.nbc", "*.nbi"):
        files = list(tmp_path.rglob(pattern))
        assert files
        for file in files:
            file.write_bytes(file.read_bytes()[:40])
        assert [python(COUNT, **cache), python(COUNT, **cache)] == ["0", "1"]


@pytest.fixture
def copy(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(tallymark.__file__).parent, tmp_path / "tallymark", ignore=ignore)


def test_it_works_where_no_folder_is_writable(python, copy, tmp_path):
    # Files stand where the folders would go, which stops even root.
    for folder in [copy, *filter(Path.is_dir, copy.rglob("*"))]:
        (folder / "__pycache__").touch()
    (tmp_path / "home").touch()
    nowhere = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(tmp_path / "home"))
    assert python(COUNT, **nowhere) == "0"
    assert not list(tmp_path.rglob("*.nbi"))


def test_a_change_in_another_file_makes_the_cache_stale(python, copy):
    assert [python(COUNT), python(COUNT)] == ["0", "1"]
    with (copy / "metrics" / "formulas.py").open("a") as file:
        file.write("# changed\n")
    assert python(COUNT) == "0"


def test_threads_follow_the_cap(monkeypatch):
    monkeypatch.setenv("TALLYMARK_THREADS", "1")
    assert thread_count() == 1
    monkeypatch.setenv("TALLYMARK_THREADS", "many")
    with pytest.raises(tallymark.InputError, match="TALLYMARK_THREADS"):
        thread_count()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_threads_follow_the_affinity(python):
    program = """
        import os, tallymark._jit
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(tallymark._jit.thread_count())"""
    assert python(program) == "1"


def test_the_command_as_a_process_leaves_whole_output_and_no_temporary_file(tmp_path):
    (spool := tmp_path / "tmp").mkdir()
    done = subprocess.run(
        [sys.executable, "-m", "tallymark", "score", "-", "--json", "--require=accuracy>0.9"],
        input="truth,predicted\na,a\na,b\n",
        env=os.environ | {"TMPDIR": str(spool)},
        capture_output=True,
        text=True,
    )
    assert json.loads(done.stdout)["results"][0]["metrics"]["accuracy"] == 0.5
    assert (done.returncode, list(spool.iterdir())) == (1, [])
