"""The values that each input may take, as cells: a number, seconds, or a level's position."""

import datetime
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing, suggestion
from stable_elm.data.encoding.codes import UNSEEN, ColumnCode
from stable_elm.io.columns import level_name
from stable_elm.models.fitted import Fitted

_DAY = 86_400
_LARGEST = 1e150
_LOG_DIGITS = 3


@dataclass(frozen=True)
class Axis:
    code: ColumnCode
    low: float
    high: float
    step: float = 0.0  # between its possible values; 0 if it is continuous
    levels: tuple[float, ...] = ()  # the only cells that it may take, as for a category
    is_stated: bool = False  # by the user
    is_log: bool = False  # whether it is searched by ratios

    @classmethod
    def of(cls, code: ColumnCode, low: float, high: float, is_whole: bool) -> Self:
        if code.levels:
            return cls(code, 0, len(code.levels) - 1, levels=tuple(range(len(code.levels))))
        if code.kind == "date":
            return cls(code, low, high, _DAY if low % _DAY == high % _DAY == 0 else 1)
        if code.kind == "number":
            return cls(code, low, high, float(is_whole and max(-low, high) < 2**53))
        return cls(code, UNSEEN, UNSEEN)  # the model ignores it

    @property
    def is_numeric(self) -> bool:
        return self.code.kind in ("number", "date")

    def cell(self, value: Any) -> float:
        code = self.code
        try:
            cell = float(code.read(pa.array([value]))[0][0])
        except (ValueError, TypeError, OverflowError, pa.ArrowException):
            cell = np.nan
        if code.levels and not cell >= 0:
            raise ValueError(
                f"{code.name!r} has no level {value!r}; it has {listing(code.levels)}."
                f"{suggestion(str(value), code.levels)}"
            )
        if not abs(cell) <= _LARGEST:
            wanted = "a date such as 2024-01-31" if code.kind == "date" else "a finite number"
            raise ValueError(f"{code.name!r} needs {wanted}; got {value!r}.")
        return cell

    def fixed_at(self, value: Any) -> Self:
        cell = self.cell(value)
        step, levels = self.step * (cell % 1 == 0), (cell,) * bool(self.levels)
        return type(self)(self.code, cell, cell, step, levels, True)

    def within(self, given: Any) -> Self:
        name, is_list = self.code.name, np.iterable(given) and not isinstance(given, str)
        if self.levels or isinstance(given, list):
            if not (is_list and len(given)):
                raise ValueError(f"The bounds of category {name!r} must list its allowed levels.")
            levels = sorted({self.cell(value) for value in given})
            return type(self)(self.code, levels[0], levels[-1], 0, tuple(levels), True)
        if not (is_list and len(given) in (2, 3)):
            raise ValueError(
                f"The bounds of {name!r} must be (low, high), with any step or 'log' third; got "
                f"{given!r}."
            )
        sides = zip(given, (self.low, self.high), strict=False)
        low, high = (known if side is None else self.cell(side) for side, known in sides)
        if not low <= high:
            note = " None stands for the training range's end." * any(s is None for s in given)
            raise ValueError(f"The bounds of {name!r} have low above high: {given!r}.{note}")
        if is_log := len(given) == 3 and str(given[2]).lower() == "log":
            if not (self.code.kind == "number" and low > 0):
                raise ValueError(f"A log scale needs numbers above 0, and {name!r} has {given!r}.")
        elif len(given) == 3:
            return self._in_steps(low, high, given[2])
        if self.step:
            low, high = self.step * np.ceil(low / self.step), self.step * (high // self.step)
        if low > high:
            raise ValueError(
                f"{name!r} held only whole values, and none lies within {given!r}. To allow "
                "others, list it under continuous= (--continuous)."
            )
        return replace(self, low=low, high=high, is_stated=True, is_log=is_log)

    def _in_steps(self, low: float, high: float, given: Any) -> Self:
        """Counted from ``low``. A date's step is in days."""
        step = type(self)(ColumnCode(self.code.name, "number"), 0, 0).cell(given)
        step *= _DAY if self.code.kind == "date" else 1
        if not (step > 0 and (high - low) / step < 1e12):
            raise ValueError(f"The step of {self.code.name!r} must be above 0; got {given!r}.")
        high = _clean(np.array(low + step * np.floor((high - low) / step + 1e-9)), step).item()
        return replace(self, low=low, high=high, step=step, is_stated=True)

    def at(self, shares: Array) -> Array:
        """Uniform numbers in [0, 1) become uniform cells."""
        if self.levels:
            return np.take(self.levels, (shares * len(self.levels)).astype(int)).astype(float)
        if self.is_log:
            return self.nearest(self.low * (self.high / self.low) ** shares)
        offsets = shares * (self.high - self.low + self.step)
        return self.nearest(self.low + (offsets // self.step * self.step if self.step else offsets))

    def nearest(self, cells: Array) -> Array:
        if self.levels:
            levels = np.array(self.levels, float)
            return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, cells)]
        if self.is_log and self.is_stated:  # to the digits that one would weigh out
            places = _LOG_DIGITS - 1 - np.floor(np.log10(np.maximum(cells, self.low)))
            up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
            cells = np.round(cells * up / down) * down / up
        if self.step:
            cells = _clean(
                self.low + np.round((cells - self.low) / self.step) * self.step, self.step
            )
        return np.clip(cells, self.low, self.high)

    def shares(self, cells: Array) -> Array:
        """Of the way from low to high, on its own scale."""
        if self.is_log and self.low < self.high:
            return np.log(np.maximum(cells / self.low, 0.1)) / np.log(self.high / self.low)
        return (cells - self.low) / (self.high - self.low or np.inf)

    def widths(self, cells: Array) -> Array:
        """What the whole range would span, on the scale that holds at these cells."""
        if self.is_log:
            return np.maximum(cells, self.low) * np.log(self.high / self.low)
        return np.full(len(cells), (self.high - self.low) * (self.is_numeric and not self.levels))

    def allows(self, cells: Array) -> Array:
        if self.levels:
            return np.isin(cells, self.levels)
        return (self.low <= cells) & (cells <= self.high)

    def column(self, cells: Array) -> pa.Array:
        if self.code.levels:
            return pa.array(self.code.levels, pa.string()).take(cells.astype(int))
        if self.code.kind == "date":
            return pa.array((cells * 1e6).round().astype("datetime64[us]"))
        if not self.is_numeric:
            return pa.nulls(len(cells), pa.string())
        is_whole = not np.any(np.mod(self.levels or (self.low, self.step or 0.5), 1))
        return pa.array(cells.astype(np.int64) if is_whole and abs(cells).max() < 2**53 else cells)


def _clean(cells: Array, step: float) -> Array:
    """So that three steps of 0.1 are 0.3, as a user would type it, and no 0 is negative."""
    return np.round(cells, 6 - int(np.floor(np.log10(step)))) + 0.0 if step % 1 else cells


def stated_axes(bounds: Any, fixed: Any) -> list[Axis]:
    """With no model, the bounds alone say what each setting is."""
    if not (isinstance(bounds, Mapping) and bounds and isinstance(fixed or {}, Mapping)):
        raise ValueError(
            "A first design needs bounds (--bound) for every setting, such as "
            '{"pH": (5, 8, 0.1), "primer": ["epoxy", "zinc"]}.'
        )
    axes = []
    for name, given in ({**bounds} | {n: [value] for n, value in (fixed or {}).items()}).items():
        values = list(given) if isinstance(given, list | tuple) else [None]
        if not values or None in values:
            raise ValueError(f"With no runs yet, {name!r} needs both bounds, or a list of levels.")
        code = ColumnCode(str(name), "number")
        if isinstance(given, list) and any(isinstance(value, str | bool) for value in values):
            code = ColumnCode(
                str(name), "category", levels=tuple(dict.fromkeys(map(level_name, values)))
            )
        elif isinstance(values[0], datetime.date) or re.match(r"\d{4}-\d\d-\d\d", str(values[0])):
            code = ColumnCode(str(name), "date")
        axes.append(Axis.of(code, 0, 0, False).within(given))
    return axes


def unit_cells(axes: list[Axis], cells: Array) -> tuple[Array, Array]:
    """Numbers with a range of 1 about 0, and levels 1 apart; with the axis of each column."""
    parts = [
        (column[:, None] == np.arange(len(axis.code.levels))) / np.sqrt(2)
        if axis.code.levels
        else axis.shares(np.nan_to_num(column[:, None])) - 0.5
        for axis, column in zip(axes, cells.T, strict=True)
    ]
    return np.hstack(parts), np.repeat(np.arange(len(axes)), [part.shape[1] for part in parts])


def axes_of(
    fitted: Fitted, bounds: Any = None, fixed: Any = None, continuous: Collection[Any] = ()
) -> list[Axis]:
    """The training range of each column, but for what the user states."""
    inputs, seen, is_whole = fitted.inputs, fitted.seen, fitted.profile.is_whole
    inputs.require_cells("A search over the inputs")
    codes = inputs.encoding.columns if inputs.encoding else None
    axes = [
        Axis.of(code, float(seen.low[at]), float(seen.high[at]), bool(is_whole[at]))
        for code, at in zip(
            codes or [ColumnCode(label, "number") for label in inputs.labels],
            [span.start for span in inputs.spans],
            strict=True,
        )
    ]
    for name in [continuous] if isinstance(continuous, str) else continuous:
        j = _position(name, inputs.labels, "continuous")
        axes[j] = replace(axes[j], step=0.0)
    for role, given in (("bounds", bounds), ("fixed", fixed)):
        if not (given is None or isinstance(given, Mapping)):
            raise ValueError(f"{role} must be a dict by column name; got {given!r}.")
        for name, value in (given or {}).items():
            axis = axes[j := _position(name, inputs.labels, role)]
            axes[j] = axis.within(value) if role == "bounds" else axis.fixed_at(value)
            if role == "fixed" and axis.is_stated and not axis.allows(np.array(axes[j].low)):
                raise ValueError(f"{name!r} is fixed at {value!r}, outside its own bounds.")
    return axes


def _position(name: Any, labels: list[str], role: str) -> int:
    if str(name) in labels:
        return labels.index(str(name))
    if isinstance(name, int) and 0 <= name < len(labels):
        return name
    raise ValueError(
        f"{role} names {name!r}, but the model's inputs are {listing(labels)}."
        f"{suggestion(str(name), labels)}"
    )


def table_of(axes: list[Axis], cells: Array) -> pa.Table:
    pairs = zip(axes, cells.T, strict=True)
    return pa.table({axis.code.name: axis.column(column) for axis, column in pairs})


def positions_of(same: Any, axes: list[Axis]) -> list[int]:
    labels = [axis.code.name for axis in axes]
    return [
        _position(name, labels, "same")
        for name in ([same] if isinstance(same, str) else same or ())
    ]


def held_at(axes: list[Axis], columns: list[int], cells: Array) -> list[Axis]:
    """With these inputs fixed as in one row."""
    return [
        replace(axis, low=x, high=x, levels=(x,) * bool(axis.levels)) if j in columns else axis
        for j, (axis, x) in enumerate(zip(axes, cells.tolist(), strict=True))
    ]
