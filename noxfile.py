"""`nox` lints, builds the docs and tests the installed package.

Other sessions are asked for by name.
"""

import os
import sys
from contextlib import suppress

import nox

nox.options.sessions = ["lint", "docs", "tests"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
PROJECT = nox.project.load_toml("pyproject.toml")
# Each matches one exact build. A plain "torch" means gigabytes of CUDA libraries on Linux.
CPU_TORCH = ["torch==2.13.0+cpu"] + ([] if sys.platform == "linux" else ["torch===2.13.0"])
NO_TORCH = (
    f"pip found no CPU build of PyTorch ({CPU_TORCH[0]}). To get it, set PIP_EXTRA_INDEX_URL to "
    "the index of CPU builds that PyTorch's installation guide gives."
)
SIMULATING = {
    # There is a process for each core, so threads would only get in each other's way.
    "OMP_NUM_THREADS": "1",
    "TALLYMARK_THREADS": "1",
    # glibc would hand each resample's arrays back to the system, and fault them in again.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 28),
}


def install(session: nox.Session, *groups: str) -> None:
    session.install(".[all]", *nox.project.dependency_groups(PROJECT, *groups))


def install_cpu_torch(session: nox.Session) -> str | None:
    """Install the CPU build of PyTorch and return its requirement, or None if there is none."""
    for requirement in CPU_TORCH:
        with suppress(nox.command.CommandFailed):
            session.install(requirement)
            return requirement
    return None


def install_for_tests(session: nox.Session) -> None:
    install(session, "test")
    if install_cpu_torch(session) is None:
        if os.environ.get("CI", "").lower() in ("true", "1"):
            session.error(f"CI must test tensors, but {NO_TORCH}")
        session.warn(f"The tests of tensors will be skipped: {NO_TORCH}")


@nox.session
def lint(session: nox.Session) -> None:
    """ruff on all code, mypy --strict on the source, and the layers of imports."""
    install(session, "lint")
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy", "--strict")
    session.run("lint-imports", silent=True)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/, and check it in Chromium."""
    session.install(*nox.project.dependency_groups(PROJECT, "docs"))
    session.run("zensical", "build", "--strict", "--clean")
    session.run("pytest", "-q", "docs/check_site.py")


@nox.session
def serve(session: nox.Session) -> None:
    """Serve the manual on this machine, and rebuild it as it is edited."""
    session.install(*nox.project.dependency_groups(PROJECT, "docs"))
    session.run("zensical", "serve", *session.posargs)


@nox.session
def pictures(session: nox.Session) -> None:
    """Draw the manual's pictures again. Needs Chromium."""
    session.install(".[all]", "pandas", "playwright", "scikit-learn")
    session.run("python", "docs/make_images.py")
    session.run("python", "-m", "benchmarks.summaries")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests, against the installed package. Pick a Python with --force-python 3.13."""
    install_for_tests(session)
    session.run("pytest", "--numprocesses=auto", "--maxprocesses=4", *session.posargs)


@nox.session(venv_backend="uv", python="3.11")
def lowest(session: nox.Session) -> None:
    """The tests, with the lowest versions that pyproject.toml allows. Needs uv."""
    groups = nox.project.dependency_groups(PROJECT, "test")
    session.install("--resolution=lowest-direct", "--editable", ".[all]", *groups)
    session.run("pytest", "--numprocesses=auto", *session.posargs)


@nox.session
def branches(session: nox.Session) -> None:
    """Branch coverage, with the JIT off so that kernels are measured too."""
    install_for_tests(session)
    session.install("pytest-cov")
    options = "--numprocesses=auto", "--cov=tallymark", "--cov-branch", "--cov-report=term-missing"
    session.run(
        "pytest", *options, "-m", "not compiled", *session.posargs, env={"NUMBA_DISABLE_JIT": "1"}
    )


@nox.session
def kernels(session: nox.Session) -> None:
    """The tests, with every primitive in its tuned form. Most run only the plain one otherwise."""
    install_for_tests(session)
    session.run("pytest", "--numprocesses=auto", *session.posargs, env={"TALLYMARK_JIT": "always"})


@nox.session
def bench(session: nox.Session) -> None:
    """Time everything, and write the figures into the manual. `-- --help` lists the options."""
    if (torch := install_cpu_torch(session)) is None:
        session.error(f"The benchmark times torchmetrics, but {NO_TORCH}")
    # Named again, so that pip cannot replace it to satisfy torchmetrics.
    session.install(".[all]", torch, *nox.project.dependency_groups(PROJECT, "bench"))
    session.run("python", "-m", "benchmarks.speed", *session.posargs)


@nox.session
def simulate(session: nox.Session) -> None:
    """Measure how often intervals, tests and thresholds err, and write that into the manual."""
    session.install(".[plot]", "pandas")
    session.run("python", "-m", "benchmarks.coverage", *session.posargs, env=SIMULATING)
