"""The threads that a fit may use."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import scipy.linalg  # noqa: F401  (loads SciPy's BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from stable_elm._runtime.locks import ForkSafeLock

T = TypeVar("T")
R = TypeVar("R")

_THREAD_LIMITS = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")
_TINY_MATRIX, _SMALL_MATRIX = 32, 1500  # BLAS uses no threads on the first
_lending = ForkSafeLock()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def _borrow_blas_threads() -> Iterator[int]:
    """Hold BLAS at one thread, and yield the number of threads that it had.

    The thread that lowers the limit also restores it, since threadpoolctl ignores any other. A
    fit that starts in between finds one thread, and has nothing to restore.
    """
    loan = ExitStack()
    with _lending.lock:
        counts = [library.num_threads for library in _blas().lib_controllers]
        if max(counts, default=1) > 1:
            loan.enter_context(_blas().limit(limits=1))
    try:
        yield min(counts) if counts else _allowed_cores()
    finally:
        with _lending.lock:
            loan.close()


def _allowed_cores() -> int:
    """For a BLAS that threadpoolctl cannot see, such as Apple's. joblib's workers set these."""
    import joblib

    limits = (os.environ.get(name, "") for name in _THREAD_LIMITS)
    return min([joblib.cpu_count(), *(max(int(n), 1) for n in limits if n.isdigit())])


_own = threading.local()


@contextmanager
def own_threads() -> Iterator[None]:
    """Let ``map_shares`` use the threads that BLAS was allowed, while BLAS itself uses one.

    Round a loop, this also keeps the idle pools of NumPy's and SciPy's BLAS from competing.
    """
    if hasattr(_own, "count"):
        yield
        return
    with _borrow_blas_threads() as count, ThreadPoolExecutor(max(count - 1, 1)) as pool:
        _own.count, _own.pool = count, pool
        try:
            yield
        finally:
            del _own.count, _own.pool


def blas_threads_for(size: int) -> AbstractContextManager[None]:
    """One for a small matrix: more gain little, and then spin for 0.1 s on the next fit's cores."""
    return own_threads() if _TINY_MATRIX < size <= _SMALL_MATRIX else nullcontext()


def thread_count() -> int:
    with own_threads():
        return _own.count


def map_shares(function: Callable[[Sequence[T]], R], items: Sequence[T]) -> list[R]:
    """Call ``function`` on one contiguous share of ``items`` per thread."""
    if len(items) <= 1:
        return [function(items)]
    with own_threads():
        count, n = _own.count, min(_own.count, len(items))
        first, *others = (items[i * len(items) // n : (i + 1) * len(items) // n] for i in range(n))
        running = [_own.pool.submit(copy_context().run, function, share) for share in others]
        _own.count = 1  # nested calls stay in their thread
        try:
            return [function(first), *(future.result() for future in running)]
        finally:
            _own.count = count


def map_threads(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    shares = map_shares(lambda share: [function(item) for item in share], items)
    return [result for share in shares for result in share]
