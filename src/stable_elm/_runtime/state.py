"""An estimator's fitted value, for the rest of the package."""

from collections.abc import Callable
from typing import Any

Settings = tuple[tuple[str, Any], ...]  # parameters by name, as plain values


def state_of(estimator: Any) -> Any:
    return estimator._state


def set_state(estimator: Any, state: Any) -> None:
    estimator._fitted = state


class Unfinished:
    """A fit that has done only what its predictions need. The rest waits until it is asked for."""

    def __init__(self, early: Any, finish: Callable[[], Any]) -> None:
        self.early, self._progress = early, finish

    @property
    def finished(self) -> Any:
        if callable(progress := self._progress):  # two threads may both do it, to the same end
            self._progress = progress = progress()
        return progress


def finished(state: Any) -> Any:
    return state.finished if type(state) is Unfinished else state
