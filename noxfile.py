"""`nox` lints, builds the docs and tests the installed package.

Other sessions are asked for by name.
"""

import nox

nox.options.sessions = ["lint", "docs", "tests"]
nox.options.default_venv_backend = "venv"
nox.options.reuse_venv = "yes"
PROJECT = nox.project.load_toml("pyproject.toml")


def install(session: nox.Session, *groups: str) -> None:
    session.install(".[all]", *nox.project.dependency_groups(PROJECT, *groups))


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
    """Build the manual into site/."""
    session.install(*nox.project.dependency_groups(PROJECT, "docs"))
    session.run("mkdocs", "build", "--strict")


@nox.session
def tests(session: nox.Session) -> None:
    """The tests, against the installed package. Pick a Python with --force-python 3.13."""
    install(session, "test")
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
    install(session, "test")
    session.install("pytest-cov")
    options = "--numprocesses=auto", "--cov=tallymark", "--cov-branch", "--cov-report=term-missing"
    session.run(
        "pytest", *options, "-m", "not compiled", *session.posargs, env={"NUMBA_DISABLE_JIT": "1"}
    )


@nox.session
def bench(session: nox.Session) -> None:
    """Time everything beside the fastest alternatives. `-- --help` lists the options."""
    install(session, "bench")
    session.run("python", "-m", "benchmarks.speed", *session.posargs)


@nox.session
def simulate(session: nox.Session) -> None:
    """Measure the coverage of intervals and the error rates of tests and safe thresholds."""
    session.install(".")
    session.run("python", "-m", "benchmarks.coverage", *session.posargs)
