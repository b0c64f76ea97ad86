"""Locks that a forked process finds free, whichever of its parent's threads held them."""

import os
import threading
from contextlib import AbstractContextManager
from typing import Any
from weakref import WeakKeyDictionary, WeakSet


class ForkSafeLock:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        _all_locks.add(self)


_all_locks = WeakSet[ForkSafeLock]()
_by_owner = WeakKeyDictionary[Any, ForkSafeLock]()


def lock_of(owner: Any) -> AbstractContextManager[Any]:
    """Kept apart from its owner, which can then be copied and pickled."""
    return (_by_owner.get(owner) or _by_owner.setdefault(owner, ForkSafeLock())).lock


def _free_all() -> None:
    for held in _all_locks:
        held.lock = threading.RLock()


if hasattr(os, "register_at_fork"):  # Windows has no fork
    os.register_at_fork(after_in_child=_free_all)
