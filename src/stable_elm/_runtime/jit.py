"""Numba's settings for every compiled loop. Importing this is slow, so only loops do."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache

# NaN and infinity keep their meanings.
OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


class _OptionalCache(FunctionCache):
    """Numba's own raises if the disk is full or a file is damaged, which would fail the call."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)  # type: ignore[no-untyped-call]
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()  # type: ignore[no-untyped-call]
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # it reads the index first
            super().save_overload(sig, data)  # type: ignore[no-untyped-call]


def compiled(function: Callable[..., Any]) -> Any:
    dispatcher: Any = numba.njit(nogil=True, **OPTIONS)(function)
    with suppress(RuntimeError):  # there is nowhere to write the cache
        dispatcher._cache = _OptionalCache(function)  # type: ignore[no-untyped-call]
    return dispatcher
