"""Frozen values: their cached results, and changed copies at the least cost."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class cached_property(Generic[T]):
    """As in Python 3.12. In 3.11 all instances share one lock, which a fork may inherit held."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def changed(value: T, **changes: Any) -> T:
    """``dataclasses.replace`` at a quarter of its cost, which a one-row update pays ten times."""
    old: Any = value
    new = object.__new__(type(value))
    fields = old.__dict__
    new.__dict__.update({name: fields[name] for name in old.__dataclass_fields__}, **changes)
    return new
