"""Numba's settings for every compiled loop. Importing this is slow, so only loops do."""

import pickle
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.serialize import dumps

# NaN and infinity keep their meanings.
OPTIONS: Any = {"fastmath": {"contract", "reassoc", "nsz"}, "error_model": "numpy"}
# A compiled function may call those of its own file, and of these.
_SHARED_SOURCES = ("jit.py", "loops.py")


class _CheckedFile(IndexDataCacheFile):
    """Damaged machine code would crash the process, so each entry has its key and a checksum."""

    def save(self, key: Any, data: Any) -> None:
        entry = dumps((key, data))
        super().save(key, (entry, sha256(entry).digest()))  # type: ignore[no-untyped-call]

    def load(self, key: Any) -> Any:
        found = super().load(key)  # type: ignore[no-untyped-call]
        if found is None or sha256(found[0]).digest() != found[1]:
            return None
        own_key, data = pickle.loads(found[0])
        return data if own_key == key else None  # two processes can take the same file name


class _OptionalCache(FunctionCache):
    """Numba's own raises if the disk is full or a file is damaged, which would fail the call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)  # type: ignore[no-untyped-call]
        # Numba would stamp the function's own file alone, and keep old code of what it calls.
        sources = [Path(__file__).with_name(name) for name in _SHARED_SOURCES]
        sources.append(Path(function.__code__.co_filename))
        stamp = sha256(b"".join(path.read_bytes() for path in sources)).digest()
        name = self._impl.filename_base
        self._cache_file = _CheckedFile(self.cache_path, name, stamp)  # type: ignore[no-untyped-call]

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
    with suppress(RuntimeError, OSError):  # nowhere to write the cache, or no source to stamp
        dispatcher._cache = _OptionalCache(function)
    return dispatcher
