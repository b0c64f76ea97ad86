"""The categories of warning. The command line prints the same ones."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class DataWarning(UserWarning):
    """Part of the training data is left out, cannot be learned, or looks like a mistake."""


class ExtrapolationWarning(UserWarning):
    """Rows hold something that the model never saw, or has forgotten."""


class ModelWarning(UserWarning):
    """The model is not quite what was asked for, or its intervals are not assured."""


def warn(message: str, category: type[UserWarning]) -> None:
    """Warn at the first line outside this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith("stable_elm."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def unsaid(*categories: type[UserWarning]) -> Iterator[None]:
    """For work on folds and made-up rows, whose warnings would not be true of the user's data."""
    with warnings.catch_warnings():
        for category in categories:
            warnings.simplefilter("ignore", category)
        yield
