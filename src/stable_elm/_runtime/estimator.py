"""What every public estimator shares: one fitted value, its settings, and how it is pickled."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import fields
from functools import cache
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

import stable_elm
from stable_elm._runtime.checks import listing
from stable_elm._runtime.state import Settings, finished

_PLAIN = {type(None), str, int, float, bool}


class Estimator(BaseEstimator):  # type: ignore[misc]
    """All that fitting learns is one value, assigned once, so a failed fit changes nothing."""

    _fitted: Any

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.__module__.startswith("stable_elm.") and cls.__name__ in stable_elm.__all__:
            cls.__module__ = "stable_elm"  # so that a pickle names no module that may move

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in self.__dict__

    @property
    def _state(self) -> Any:
        if "_fitted" not in self.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return finished(self._fitted)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(deepcopy(self.__dict__, memo))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the fitted state as a model file does, and so names no private class."""
        from stable_elm.persist.pickles import packed

        return packed(super().__getstate__())

    def __setstate__(self, state: dict[str, Any]) -> None:
        from stable_elm.persist.pickles import unpacked

        super().__setstate__(state)
        if "_fitted" in state:
            if "device" in state:
                self.device = None  # as in a model file, so that it works on any machine
            self._fitted = unpacked(self._fitted, lambda: settings_of(self))

    def _refuse_changed_settings(self, fitted_with: Settings, free: tuple[str, ...] = ()) -> None:
        """``free`` names the parameters that may change between batches."""
        if (now := settings_of(self)) == fitted_with:
            return
        old = dict(now) | dict(fitted_with)  # a stored model may lack a parameter that came later
        if changed := [name for name, value in now if name not in free and old[name] != value]:
            raise ValueError(
                f"{listing(changed)} changed since the fit, and partial_fit cannot apply that to "
                "the rows already learned. Set it back, or call fit to start afresh."
            )


def settings_of(estimator: Estimator) -> Settings:
    settings: list[tuple[str, Any]] = []
    kind: Any = type(estimator)
    for name in _parameter_names(kind):
        if type(value := getattr(estimator, name)) not in _PLAIN:
            if isinstance(value, Estimator):
                settings += [(f"{name}__{inner}", setting) for inner, setting in settings_of(value)]
            value = _plain_value(value)
        settings.append((name, value))
    return tuple(settings)


@cache
def _parameter_names(kind: Any) -> list[str]:
    return [field.name for field in fields(kind)]


def function_name(function: Any) -> str:
    """What stands for a user's function in a model's settings."""
    return f"function {getattr(function, '__name__', type(function).__name__)}"


def _plain_value(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return None  # as in a model file
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, type | np.dtype):
        return np.dtype(value).name
    if isinstance(value, Estimator):
        return type(value).__name__
    if callable(value):
        return function_name(value)
    if isinstance(value, Mapping):
        return _plain_value(value.items())
    if np.iterable(value) and not isinstance(value, str):
        return tuple(map(_plain_value, value))
    return str(value)
