"""How loops are compiled: serially, with exact arithmetic, and cached on disk.

numba copes badly with Ctrl-C, with `fork` and with a cache that cannot be used. Each guard against
those relies on its internals. If they change, the guard is lost but the library still works.
"""

import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
import numpy.ma  # which numba would import at its first call, where no fork waits for it
from llvmlite import binding, ir
from numba.extending import lower_builtin, register_jitable, type_callable

from tallymark._engine import jit

F = TypeVar("F", bound=Callable[..., object])
_COMMON_SOURCES = __file__, str(Path(__file__).with_name("memory.py"))
_ARRAY_TYPE = "tallymark_ndarray"
binding.add_symbol(_ARRAY_TYPE, id(np.ndarray))


def compiled(function: F, *, nogil: bool = True) -> F:
    """A dispatcher that Python, other kernels and users' `@njit` code can call.

    A function that touches Python objects must keep the interpreter's lock.
    """
    while jit.unregistered:
        register_jitable(error_model="numpy", forceinline=True)(jit.unregistered[-1])
        jit.unregistered.pop()
    # The "numpy" error model makes 0 / 0 a NaN, and lets loops that divide be vectorised.
    dispatcher = numba.njit(
        nogil=nogil, error_model="numpy", no_cfunc_wrapper=True, **_compiler_options()
    )(function)
    with suppress(AttributeError):  # the JIT is off, or numba has changed
        dispatcher.compile = jit.ctrl_c_put_off()(dispatcher.compile)
        dispatcher._cache = _SafeCache(function, dispatcher._cache)
    return cast(F, dispatcher)


@type_callable(jit.prefetch)  # type: ignore[untyped-decorator]
def _type_prefetch(context: Any) -> Any:  # pragma: no cover
    return lambda array, row: numba.types.none


@lower_builtin(jit.prefetch, numba.types.Array, numba.types.int64)  # type: ignore[untyped-decorator]
def _prefetch(context: Any, builder: Any, call: Any, arguments: Any) -> Any:  # pragma: no cover
    array = context.make_array(call.args[0])(context, builder, arguments[0])
    offset = builder.mul(arguments[1], builder.extract_value(array.strides, 0))
    start = builder.ptrtoint(array.data, offset.type)
    address = builder.inttoptr(builder.add(start, offset), ir.IntType(8).as_pointer())
    int32 = ir.IntType(32)
    function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
    function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
    # The three flags say: for reading, into the nearest cache, as data.
    builder.call(function, [address, int32(0), int32(3), int32(1)])
    return context.get_dummy_value()


def _code_inputs(function: Any, seen: set[object]) -> set[bytes]:
    """The source files and constants that go into a function's machine code."""
    seen.add(function)
    names = function.__code__.co_names
    scopes = [function.__globals__]
    parts = {_source(function.__code__.co_filename)}
    for scope in scopes:  # the list grows by each of our modules that the function names
        for name in scope.keys() & names:
            value = getattr(scope[name], "py_func", scope[name])
            if isinstance(value, int | float | str | tuple | np.ndarray):
                parts.add(f"{name}={value!r}".encode())
            elif isinstance(value, ModuleType | FunctionType) and value not in seen:
                module_name = getattr(value, "__module__", value.__name__)
                if not module_name.startswith("tallymark."):
                    continue
                if isinstance(value, FunctionType):
                    parts |= _code_inputs(value, seen)
                elif scope is function.__globals__:
                    scopes.append(vars(value))
    return parts


@cache
def _source(path: str) -> bytes:
    return Path(path).read_bytes()


class _SafeCache:
    """Takes the place of `cache=True`, which fails on a read-only disk or a damaged file."""

    def __init__(self, function: Callable[..., object], replaced: object) -> None:
        self._function = function
        self._replaced = replaced

    def __getattr__(self, name: str) -> object:
        """Pass any other request on to numba's default cache, which stores nothing."""
        return getattr(self._replaced, name)

    @cached_property
    def _digest(self) -> str:
        parts = sorted(_code_inputs(self._function, set()) | {*map(_source, _COMMON_SOURCES)})
        return hashlib.sha256(b"".join(parts)).hexdigest()

    @cached_property
    def _disk(self) -> Any:
        from numba.core.caching import FunctionCache

        # Made on first use, because finding a writable folder is slow and can fail.
        disk = FunctionCache(self._function)
        disk._cache_file._source_stamp = self._digest
        return disk

    def load_overload(self, signature: object, context: Any, *_: object, **__: object) -> object:
        """The compiled function from disk, or None if it must be compiled."""
        with suppress(Exception):
            from numba.core.runtime import rtsys

            key = self._disk._index_key(signature, context.codegen())
            stamp, payload = self._disk._cache_file.load(key)
            # Two processes that compile at once can give one file name to two signatures.
            if stamp == (self._digest, key):
                # numba would load its whole compiler here; finished code only needs the runtime.
                rtsys.initialize(context)
                return self._disk._impl.rebuild(context, payload)
        return None

    def save_overload(self, signature: object, result: Any, *_: object, **__: object) -> None:
        """Store a compiled function, if there is anywhere to store it."""
        with suppress(Exception):
            key = self._disk._index_key(signature, result.codegen)
            entry = (self._digest, key), self._disk._impl.reduce(result)
            try:
                self._disk._cache_file.save(key, entry)
            except Exception:  # a damaged index: start a new one
                self._disk.flush()
                self._disk._cache_file.save(key, entry)


@cache
def _compiler_options() -> dict[str, type]:
    """Options for `njit` under which a kernel returns arrays without running any Python code.

    numba unpickles the class `ndarray` for each array that it returns. A Ctrl-C that came while
    the kernel ran is raised in there, where nothing checks for it, and ends as a `SystemError`.
    Our kernels have the class linked in instead.
    """
    try:
        from numba.core.compiler import Compiler
        from numba.core.cpu import CPUContext
        from numba.core.pythonapi import PythonAPI
    except ImportError:
        return {}

    class LinkingPythonAPI(PythonAPI):  # type: ignore[misc]
        def serialize_object(self, value: object) -> object:
            return value if value is np.ndarray else super().serialize_object(value)

        def unserialize(self, value: object) -> object:
            if value is np.ndarray:
                return self.get_c_object(_ARRAY_TYPE)
            return super().unserialize(value)

    class Context(CPUContext):  # type: ignore[misc]
        def get_python_api(self, builder: object) -> LinkingPythonAPI:
            return LinkingPythonAPI(self, builder)

    class Pipeline(Compiler):  # type: ignore[misc]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options)
            with suppress(AttributeError, TypeError):
                context = self.state.targetctx.subtarget()  # a copy: others' code is left alone
                context.__class__ = Context
                self.state.targetctx = context

    return {"pipeline_class": Pipeline} if hasattr(PythonAPI, "get_c_object") else {}


def _unlock_properties() -> None:
    """Give each cached property a new lock in a forked child.

    In Python 3.11 a cached property has one lock for all objects, and a thread that was compiling
    at the fork may have held it.
    """
    modules = [module for name, module in sys.modules.items() if name.startswith("tallymark.")]
    for module in filter(None, modules):
        for owner in vars(module).values():
            if not isinstance(owner, type):
                continue
            for member in vars(owner).values():
                if isinstance(member, cached_property):
                    vars(member)["lock"] = threading.RLock()


with suppress(ImportError, AttributeError):
    from numba.core.compiler_lock import global_compiler_lock

    # In the order in which the compiler takes them.
    jit.fork_locks += [global_compiler_lock, binding.ffi.lib._lock._lock]
if sys.version_info < (3, 12) and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_properties)
