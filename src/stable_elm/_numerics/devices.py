"""Which PyTorch device, if any, the present call runs on. PyTorch is loaded only when one is."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from importlib import import_module
from typing import Any

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import missing_extra

_current: ContextVar[Any] = ContextVar("device", default=None)
_NUMPY = nullcontext()


def current() -> Any:
    """A `TorchDevice`, or None for NumPy."""
    return _current.get()


def using(name: Any) -> AbstractContextManager[None]:
    return _NUMPY if name is None else _using(name)


@contextmanager
def _using(name: Any) -> Iterator[None]:
    try:
        import_module("torch")
    except ImportError:
        raise missing_extra(f"device={name!r}", "gpu") from None
    token = _current.set(import_module("stable_elm._numerics.torch_device").opened(str(name)))
    try:
        yield
    finally:
        _current.reset(token)


def eigh(matrix: Array) -> tuple[Array, Array]:
    return current().factorised("eigh", matrix) if current() else np.linalg.eigh(matrix)


def thin_svd(matrix: Array) -> tuple[Array, Array, Array]:
    if current():
        return current().factorised("svd", matrix, full_matrices=False)
    return np.linalg.svd(matrix, full_matrices=False)
