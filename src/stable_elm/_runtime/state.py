"""An estimator's fitted value, for the rest of the package."""

from typing import Any

Settings = tuple[tuple[str, Any], ...]  # parameters by name, as plain values


def state_of(estimator: Any) -> Any:
    return estimator._state


def set_state(estimator: Any, state: Any) -> None:
    estimator._fitted = state
