"""How kernels are compiled: cached on disk, free of the GIL, and never with `fastmath`."""

import hashlib
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import is_jitted

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that may allocate arrays."""
    return _compiled(function)


def inner(function: Function) -> Function:
    """Compile an inner loop. It counts no references, and the compiler refuses it if it allocates.

    It is always inlined, because a call would copy every field of every array in its tuples. One that
    returns an array must be called only by another like it: a kernel would release a reference that was never taken.
    """
    return _compiled(function, _nrt=False, forceinline=True)


def _compiled(function: Function, **options: Any) -> Function:
    # numba's cache notices an edit only in the function's own file. It names its files after the
    # function, so a name that carries a hash of the imported kernels makes it notice those too.
    imported = sorted(
        callee.py_func.__qualname__ + _source_hash(inspect.getfile(callee.py_func))
        for callee in function.__globals__.values()
        if is_jitted(callee) and callee.py_func.__module__ != function.__module__
    )
    function.__qualname__ += "_" + hashlib.sha256("".join(imported).encode()).hexdigest()[:8]
    # A private kernel is called only by other kernels, and wrapping it for Python would slow compilation.
    options["no_cpython_wrapper"] = function.__name__.startswith("_")
    options |= {"cache": True, "nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options)(function))


@cache
def _source_hash(path: str) -> str:
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


class _FirstCompilation(event.Listener):
    def __init__(self, notify: Callable[[], None]) -> None:
        self._pending = [notify]

    def on_start(self, event: event.Event) -> None:
        if self._pending:
            self._pending.pop()()

    def on_end(self, event: event.Event) -> None:
        pass


@contextmanager
def on_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel must be compiled inside the block. Loading from the cache is silent."""
    with event.install_listener("numba:compile", _FirstCompilation(notify)):
        yield
