"""The categories of warning. The command line prints the same ones."""

import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType

from stable_elm._runtime.locks import ForkSafeLock


class DataWarning(UserWarning):
    """Part of the training data is left out, cannot be learned, or looks like a mistake."""


class SubjectsWarning(DataWarning):
    """The rows were found to be repeated measurements."""


class ExtrapolationWarning(UserWarning):
    """Rows hold something that the model never saw, or has forgotten."""


class ModelWarning(UserWarning):
    """The model is not quite what was asked for, or its intervals are not assured."""


class CoverageWarning(ModelWarning):
    """There are too few rows for the coverage asked for."""


# Python's own filters belong to the whole process, so a thread must not change them for itself.
_collector: ContextVar[tuple[tuple[type[Warning], ...], list[Warning]] | None]
_collector = ContextVar("collector", default=None)
_filters = ForkSafeLock()


def warn(message: str, category: type[UserWarning]) -> None:
    """Warn at the first line outside this package."""
    if (collector := _collector.get()) and issubclass(category, collector[0]):
        collector[1].append(category(message))
        return
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("stable_elm."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def collect_warnings(*categories: type[UserWarning]) -> Iterator[list[Warning]]:
    """Hold back our own warnings of these categories, or of all, in this thread and its helpers."""
    outer, held = _collector.get(), list[Warning]()
    chosen: tuple[type[Warning], ...] = categories or (UserWarning,)
    token = _collector.set((chosen + outer[0] if outer else chosen, held))
    try:
        yield held
    finally:
        _collector.reset(token)
        if outer:
            outer[1].extend(message for message in held if not isinstance(message, chosen))


@contextmanager
def suppress_warnings(*categories: type[UserWarning]) -> Iterator[None]:
    """For work on folds and made-up rows, whose warnings would not be true of the user's data."""
    with collect_warnings(*categories):
        yield


@contextmanager
def own_filters() -> Iterator[None]:
    """For other libraries' warnings. Threads take turns, or they would restore each other's."""
    with _filters.lock, warnings.catch_warnings():
        yield


@contextmanager
def record_all_warnings() -> Iterator[list[Warning]]:
    """Ours; and in the main thread, which alone may change the filters for long, all others too."""
    with collect_warnings() as held:
        if threading.current_thread() is not threading.main_thread():
            yield held
            return
        with warnings.catch_warnings(record=True, action="always") as caught:
            yield held
        held += (message.message for message in caught if isinstance(message.message, Warning))


@contextmanager
def ignoring(*categories: type[Warning]) -> Iterator[None]:
    """Of other libraries."""
    with own_filters():
        for category in categories:
            warnings.simplefilter("ignore", category)
        yield
