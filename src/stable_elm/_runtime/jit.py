"""Numba's settings for every compiled loop. Importing this is slow, so only loops do."""

from collections.abc import Callable
from typing import Any

import numba

# NaN and infinity keep their meanings.
OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}


def compiled(function: Callable[..., Any]) -> Any:
    try:
        return numba.njit(cache=True, nogil=True, **OPTIONS)(function)
    except RuntimeError:  # there is nowhere to write the cache
        return numba.njit(nogil=True, **OPTIONS)(function)
