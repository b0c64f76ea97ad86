"""A campaign: its definition, and the runs of a sheet that has been checked against it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import listing, suggestion
from stable_elm._runtime.warnings import DataWarning, warn
from stable_elm.experiments.defining import kind_of, strays
from stable_elm.experiments.definition import Definition, parsed_goal
from stable_elm.experiments.sheet import Sheet
from stable_elm.io.columns import level_name
from stable_elm.io.table_file import TableError

_FEWEST_PAIRS = 5


@dataclass(frozen=True)
class Campaign:
    """Arrays have a row for each run. A row of the sheet with no setting is no run."""

    definition: Definition
    sheet: Sheet
    rows: Array  # of the sheet's table
    settings: pa.Table
    specimens: dict[str, Array]  # each result's values, with a column for each replicate
    sides: dict[str, Array]  # -1 or 1 where the true value is below or above the one given
    is_marked: Array  # as failed

    @classmethod
    def of(cls, sheet: Sheet, definition: Definition) -> Self:
        settings = sheet.typed({name: kind_of(definition, name) for name in definition.settings})
        _refuse_strays(sheet, definition, settings)
        marks = {"failed", *(word.strip().lower() for word in definition.failed)}
        rows = np.flatnonzero(
            np.any([np.array(c.is_valid(), bool) for c in settings.columns], axis=0)
        )
        specimens, sides = {}, {}
        for name, columns in definition.results.items():
            values, signs = np.transpose(
                [sheet.measured(column, marks) for column in columns], (1, 2, 0)
            )
            specimens[name], sides[name] = values[rows], signs[rows]
            _doubt_replicates(name, specimens[name], sheet.lines[rows])
        words = (
            sheet.written[name].to_pylist()
            for name in sheet.names
            if name not in definition.settings
        )
        is_marked = np.any([[cell.lower() in marks for cell in cells] for cells in words], axis=0)
        is_marked = is_marked[rows].astype(bool)
        return cls(definition, sheet, rows, settings.take(rows), specimens, sides, is_marked)

    @cached_property
    def computed(self) -> list[str]:
        """Results that a formula gives from the settings alone, such as a recipe's cost."""
        results, settings = self.definition.results, set(self.definition.settings)
        names = [
            name
            for name, columns in results.items()
            if (read := self.sheet.read_by(columns[0])) and settings.issuperset(read)
        ]
        return names if len(names) < len(results) else []

    @property
    def is_done(self) -> Array:
        measured = [own for name, own in self.specimens.items() if name not in self.computed]
        return np.asarray(~np.isnan(np.hstack(measured)).all(axis=1))

    @property
    def has_failed(self) -> Array:
        """A run with any result was made, whatever a verdict beside it says."""
        return self.is_marked & ~self.is_done

    @property
    def pending(self) -> pa.Table:
        return self.settings.filter(~self.is_done & ~self.has_failed)

    @property
    def failed(self) -> pa.Table:
        return self.settings.filter(self.has_failed)

    @property
    def limits(self) -> dict[str, Any]:
        """As `suggest` and `optimize` take them."""
        definition = self.definition
        bounds = {n: bound for n, bound in definition.bounds.items() if n not in definition.fixed}
        return {
            "goal": {name: parsed_goal(aim) for name, aim in definition.goals.items()},
            "bounds": bounds,
            "fixed": definition.fixed,
            "constraints": definition.constraints,
            "continuous": [name for name in bounds if kind_of(definition, name) == "number"],
        }


def _doubt_replicates(name: str, specimens: Array, lines: Array) -> None:
    """A lost decimal point parts two specimens by more than all the other runs are apart."""
    gaps = np.ptp(specimens, axis=1)
    if np.isfinite(gaps).sum() < _FEWEST_PAIRS:
        return
    row = int(np.nanargmax(gaps))
    others = np.delete(specimens, row, axis=0)
    if gaps[row] > 3 * (np.nanmax(others) - np.nanmin(others)) > 0:
        warn(
            f"Row {lines[row]}: the replicates of {name!r} are {listing(specimens[row].tolist())}. "
            "Is one mistyped? Their mean is learned.",
            DataWarning,
        )


def _refuse_strays(sheet: Sheet, definition: Definition, settings: pa.Table) -> None:
    for name in definition.settings:
        known = set(
            map(level_name, [*definition.earlier.get(name, []), definition.fixed.get(name)])
        )
        for row, value in strays(definition, name, settings[name]).items():
            if level_name(value) not in known:
                hint = suggestion(value, definition.bounds[name]) if isinstance(value, str) else ""
                raise TableError(
                    f"Row {sheet.lines[row]}, column {name!r}: {level_name(value)} does not fit "
                    f"the campaign's {definition.settings[name]!r}.{hint} Correct it, or pass "
                    f"--use {name!r} to learn it as it is. --bound changes what is suggested."
                )
