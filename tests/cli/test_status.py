"""Only a finished run exits with 0 or 1, and none leaves a temporary file."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

COMMAND = sys.executable, "-m", "tallymark", "score"
ROWS = "truth,predicted\na,a\na,b\n"


@pytest.mark.parametrize("failure", [ZeroDivisionError(), SystemExit(0), SystemExit(1)])
def test_an_unforeseen_failure_is_no_verdict(failure, cli, write, monkeypatch):
    def fail(*_):
        raise failure

    monkeypatch.setattr("tallymark.files.byte_source.ByteSource.head", fail)
    ran = cli("score", write("f.csv", ROWS))
    assert (ran.status, type(failure).__name__ in ran.err) == (3, True)


@pytest.mark.parametrize("redirection", [">&-", ">&- 2>&-", ">/dev/full"])
def test_output_that_cannot_be_written_is_no_verdict(redirection, write):
    line = f'"$@" {write("f.csv", ROWS)} {redirection}'
    assert subprocess.run(["sh", "-c", line, "sh", *COMMAND], capture_output=True).returncode > 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_while_reading_leaves_no_temporary_file(number, tmp_path):
    with subprocess.Popen(
        [*COMMAND, "-"],
        stdin=subprocess.PIPE,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(tmp_path.glob("*/*")) and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(number)
        assert (process.wait(60), list(tmp_path.iterdir())) == (128 + number, [])


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_report_sent_to_standard_output_is_added_to_it(mode, write):
    options = write("f.csv", ROWS), "--junit=/dev/stdout", "--require=accuracy>0"
    with Path("log").open(mode) as log:
        print("earlier", file=log, flush=True)
        subprocess.run([*COMMAND, *options], stdout=log, check=True)
    text = Path("log").read_text()
    assert text.startswith("earlier\n<testsuites>")
    assert "all passed" in text
