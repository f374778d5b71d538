"""When to compile. Importing numba and compiling take a second or more, and most jobs far less.

A row-wise primitive has a plain form in NumPy and a tuned form for numba, which give the same
results. Nothing here imports numba before a tuned form is called.
"""

import os
import signal
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

from tallymark.errors import InputError, quoted

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., object])

LARGE = 10**7
"""A job with this many rows uses the compiled kernels from its first call."""

PATIENCE = 0.7e9
"""The nanoseconds of plain work after which a primitive is compiled: about what compiling costs."""

_CALL_NANOSECONDS = 50_000  # for a call itself, and for its caller's work around it
_FEWEST_ROWS = 1 << 9  # below this, a kernel saves nothing
_FEWEST_IN_A_BATCH = 1 << 14  # below this, a step of a large job works on cells, not on its rows
_large_jobs: list[int] = []


@contextmanager
def expecting(rows: int) -> Iterator[None]:
    """Say how many rows a job has in all, when they come in batches. It holds for every thread."""
    if rows < LARGE:
        yield
        return
    _large_jobs.append(rows)
    try:
        yield
    finally:
        _large_jobs.remove(rows)


def _jit_is_off() -> bool:
    return os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("0", "")


class Payoff:
    """Whether compiling one primitive pays, given about how long its plain form takes for a row.

    The work is estimated and not timed, so a program takes the same routes on every run.
    """

    def __init__(self, nanoseconds: float) -> None:
        self._nanoseconds = nanoseconds
        self._spent: dict[Hashable, float] = {}

    def pays(self, rows: int, kind: Hashable = None) -> bool:
        """Whether to use the tuned form for these rows. Each `kind` of input is compiled apart."""
        if setting := os.environ.get("TALLYMARK_JIT"):
            if setting not in ("always", "never"):
                raise InputError(
                    f"TALLYMARK_JIT must be 'always', 'never' or unset, not {quoted(setting)}."
                )
            return setting == "always"
        if rows < _FEWEST_ROWS:
            return False
        spent = self._spent.get(kind, 0.0)
        if spent == np.inf:  # this kind is compiled already
            return True
        cost = _CALL_NANOSECONDS + rows * self._nanoseconds
        large = rows >= LARGE or (bool(_large_jobs) and rows >= _FEWEST_IN_A_BATCH)
        # With numba switched off, a tuned form would be a loop in Python.
        pays = (large or spent + cost / 2 >= PATIENCE) and not _jit_is_off()
        self._spent[kind] = np.inf if pays else spent + cost
        return pays


class Primitive(Payoff, Generic[P, R]):
    """A row-wise step in both forms. Each call picks one by the size of its first array."""

    def __init__(self, plain: Callable[P, R], loop: Callable[P, R], nanoseconds: float) -> None:
        super().__init__(nanoseconds)
        self.plain = plain
        self._loop = loop
        self._tuned: Callable[P, R] | None = None

    @property
    def tuned(self) -> Callable[P, R]:
        """The loop as a numba dispatcher."""
        if self._tuned is None:
            compiler = load(".compiler")
            with _loading:
                self._tuned = self._tuned or compiler.compiled(self._loop)
        return self._tuned

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        arrays = [argument for argument in arguments if isinstance(argument, np.ndarray)]
        pays = self.pays(arrays[0].size, tuple([array.dtype for array in arrays]))
        return (self.tuned if pays else self.plain)(*arguments, **named)


def kernel(
    plain: Callable[P, R], nanoseconds: float
) -> Callable[[Callable[P, R]], Primitive[P, R]]:
    """Make a loop the tuned form of `plain`, a NumPy function that takes `nanoseconds` a row."""
    return lambda loop: Primitive(plain, loop, nanoseconds)


unregistered: list[Callable[..., object]] = []
"""The `inlined` functions that numba has not been told of yet."""


def inlined(function: F) -> F:
    """Leave a function as plain Python, and let kernels inline it."""
    unregistered.append(function)
    return function


def prefetch(array: object, row: int) -> None:
    """In a kernel, start to bring an array's row into the cache. The row may lie past the end."""


@cache
def load(name: str) -> Any:
    """Import a module that only large jobs need. Neither Ctrl-C nor a fork can interrupt that."""
    _guard_forks()
    with _loading, ctrl_c_put_off():
        return import_module(name, __package__)


@contextmanager
def ctrl_c_put_off() -> Iterator[None]:
    """Hold Ctrl-C back until the end. LLVM calls back into Python, and drops what is raised."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield
        return
    pressed = []
    signal.signal(signal.SIGINT, lambda *press: pressed.append(press))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


_loading = threading.RLock()
fork_locks: list[Any] = [_loading]
"""The locks that a fork takes first, in order, since no thread of the child would release them."""
_held: list[Any] = []


def _before_fork() -> None:
    for lock in fork_locks:  # the list may grow while we wait for the first lock
        lock.acquire()
        _held.append(lock)


def _after_fork() -> None:
    for _ in range(len(_held)):
        _held.pop().release()


@cache
def _guard_forks() -> None:
    # A fork calls the latest guard first. Ours must come before that of `logging`, whose lock
    # numba needs in order to finish.
    import_module("logging")
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(
            before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork
        )
