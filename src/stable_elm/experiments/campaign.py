"""A campaign: its definition, and the runs of a sheet that has been checked against it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.checks import suggestion
from stable_elm.experiments.defining import kind_of, strays
from stable_elm.experiments.definition import Definition, parsed_goal
from stable_elm.experiments.sheet import Sheet
from stable_elm.io.columns import level_name
from stable_elm.io.table_file import TableError


@dataclass(frozen=True)
class Campaign:
    """Arrays have a row for each run. A row of the sheet with no setting is no run."""

    definition: Definition
    sheet: Sheet
    rows: Array  # of the sheet's table
    settings: pa.Table
    specimens: dict[str, Array]  # each result's values, with a column for each replicate
    sides: dict[str, Array]  # -1 or 1 where the true value is below or above the one given
    has_failed: Array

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
        words = (
            sheet.written[name].to_pylist()
            for name in sheet.names
            if name not in definition.settings
        )
        is_marked = np.any([[cell.lower() in marks for cell in cells] for cells in words], axis=0)
        # A run with any result was made, whatever a verdict beside it says.
        has_failed = is_marked[rows].astype(bool) & np.isnan(np.hstack([*specimens.values()])).all(
            axis=1
        )
        return cls(definition, sheet, rows, settings.take(rows), specimens, sides, has_failed)

    @property
    def is_done(self) -> Array:
        return np.asarray(~np.isnan(np.hstack([*self.specimens.values()])).all(axis=1))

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
