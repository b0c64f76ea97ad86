"""Argument checks whose errors name the parameter and its range."""

import difflib
import math
from collections.abc import Collection, Iterable
from functools import cache
from numbers import Integral, Real
from typing import Any

import numpy as np


class RowError(ValueError):
    """Takes the text before a row's number, the number, and the text after it."""

    def __str__(self) -> str:
        return "".join(map(str, self.args))


def _refuse(name: str, value: Any, wanted: str, keyword: str | None) -> None:
    if not (isinstance(value, str) and value == keyword):
        alternative = f" or {keyword!r}" if keyword else ""
        raise ValueError(f"{name} must be {wanted}{alternative}; got {value!r}.")


def check_integer(
    name: str, value: Any, least: int, keyword: str | None = None, most: float = math.inf
) -> None:
    if not (isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least):
        _refuse(name, value, f"an integer >= {least}", keyword)
    elif int(value) > most:
        raise ValueError(f"{name} must be at most {most:,}; got {value:,}.")


def check_number(name: str, value: Any, interval: str, keyword: str | None = None) -> None:
    """``interval`` is written as in mathematics, such as "(0, 1]" or "[0, inf)"."""
    low, high = _ends(interval)
    if type(value) is float and low < value < high:
        return
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    at_closed_end = (interval[0], number) == ("[", low) or (interval[-1], number) == ("]", high)
    if not (low < number < high or at_closed_end):
        _refuse(name, value, f"a number in {interval}", keyword)


@cache
def _ends(interval: str) -> tuple[float, ...]:
    return tuple(map(float, interval[1:-1].split(",")))


def checked_levels(name: str, value: Any) -> Any:
    """One or more probabilities, as a vector."""
    levels = list(value) if np.iterable(value) and not isinstance(value, str) else [value]
    if not levels:
        _refuse(name, value, "a list of at least one level", None)
    for level in levels:
        level = level.item() if isinstance(level, np.generic) else level
        check_number(f"Each level in {name}", level, "(0, 1)")
    return np.array(levels, dtype=float)


def check_choice(name: str, value: Any, choices: Collection[str], other: str = "") -> None:
    if not (isinstance(value, str) and value in choices):
        _refuse(
            name,
            value,
            "one of " + ", ".join(map(repr, choices)) + (other and f" or {other}"),
            None,
        )


def check_flag(name: str, value: Any) -> None:
    if not isinstance(value, bool | np.bool_):
        _refuse(name, value, "True or False", None)


def given(value: float | str) -> float | None:
    """A parameter's number, or None for "auto"."""
    return None if isinstance(value, str) else float(value)


def make_rng(random_state: Any) -> np.random.Generator:
    """A private generator: NumPy's global state is never read or advanced."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is not None and not isinstance(random_state, np.random.Generator):
        check_integer("random_state", random_state, 0)
    return np.random.default_rng(random_state)


def suggestion(name: str, known: Iterable[str]) -> str:
    """ " Did you mean ...?" for a misspelt name, or nothing."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    close = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    shown = [repr(name) for name in names]
    more = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + more


def missing_extra(purpose: str, extra: str) -> ImportError:
    return ImportError(
        f"{purpose} needs the '{extra}' extra. In a clone of stable-elm, run: "
        f'pip install ".[{extra}]"'
    )
