"""The inputs that the bounds and the constraints allow, and the way back to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.stats import qmc

from stable_elm._numerics.arrays import Array, root_mean_square
from stable_elm._runtime.checks import listing
from stable_elm._runtime.values import cached_property
from stable_elm.experiments.axes import Axis
from stable_elm.experiments.constraints import Condition

MARGIN = 1e-9  # of a gap's usual size, by which an inequality is met
_SLACK, _SLACK_OF_EQUALITY = 1e-13, 1e-9
_MOST_PROJECTIONS, _DIFFERENCE = 20, 1e-6
_UNDEFINED = 1e6
_MOST_COLUMNS = 1000


def uniform_shares(n_rows: int, n_columns: int, rng: np.random.Generator) -> Array:
    """A power of 2 of Sobol points. Given the generator itself, SciPy would ignore its state."""
    return qmc.Sobol(n_columns, seed=int(rng.integers(2**63))).random(n_rows)


def uniform_cells(axes: list[Axis], shares: Array) -> Array:
    return np.column_stack([axis.at(column) for axis, column in zip(axes, shares.T, strict=True)])


def require_few_columns(n_columns: int, purpose: str) -> None:
    if n_columns > _MOST_COLUMNS:
        raise ValueError(f"{purpose} takes {_MOST_COLUMNS:,} inputs at most; got {n_columns:,}.")


@dataclass(frozen=True)
class Region:
    axes: list[Axis]
    conditions: list[Condition]
    predicted: Callable[[Array], Array] = np.asarray  # from cells to [cells | predictions]

    @cached_property
    def low(self) -> Array:
        return np.array([axis.low for axis in self.axes], dtype=float)

    @cached_property
    def high(self) -> Array:
        return np.array([axis.high for axis in self.axes], dtype=float)

    @cached_property
    def widths(self) -> Array:
        """0 for a column with levels."""
        return (self.high - self.low) * [axis.is_numeric and not axis.levels for axis in self.axes]

    @cached_property
    def steps(self) -> Array:
        return np.array([axis.step for axis in self.axes], dtype=float)

    @cached_property
    def is_equality(self) -> Array:
        return np.array([condition.is_equality for condition in self.conditions], dtype=bool)

    def within(self, *conditions: Condition) -> Self:
        return replace(self, conditions=[*self.conditions, *conditions])

    def uniform(self, n_rows: int, rng: np.random.Generator) -> Array:
        return uniform_cells(self.axes, uniform_shares(n_rows, len(self.axes), rng))

    def _raw_gaps(self, cells: Array) -> Array:
        if any(condition.uses_predictions for condition in self.conditions):
            cells = self.predicted(cells)
        gaps = np.empty((len(cells), len(self.conditions)))
        with np.errstate(all="ignore"):
            for column, condition in zip(gaps.T, self.conditions, strict=True):
                column[:] = condition.gap(cells)
        return gaps

    @cached_property
    def _sizes(self) -> Array:
        gaps = np.abs(self._raw_gaps(self.uniform(64, np.random.default_rng(0))))
        # The lesser half, since a ratio may be huge anywhere.
        usual = (np.sort(gap[np.isfinite(gap)])[:32] for gap in gaps.T)
        return np.array([root_mean_square(cell) or 1.0 for cell in usual])

    def gaps(self, cells: Array) -> Array:
        """(rows, conditions), in units of their usual sizes."""
        gaps = self._raw_gaps(cells) / self._sizes
        return np.clip(np.where(np.isnan(gaps), _UNDEFINED, gaps), -_UNDEFINED, _UNDEFINED)

    def _excess(self, gaps: Array) -> Array:
        slack = [-MARGIN / 10 if condition.is_strict else _SLACK for condition in self.conditions]
        excess = np.where(self.is_equality, np.abs(gaps) - _SLACK_OF_EQUALITY, gaps - slack)
        return np.maximum(excess, 0)

    def violations(self, cells: Array) -> Array:
        """(rows, conditions): 0 where they hold."""
        return self._excess(self.gaps(cells))

    @cached_property
    def _on_inputs(self) -> Self:
        conditions = [condition for condition in self.conditions if not condition.uses_predictions]
        return type(self)(self.axes, conditions)

    def repaired(self, cells: Array) -> Array:
        """Possible values nearby, which meet the constraints on the inputs if they can.

        Whole numbers are rounded one by one, and the columns still free make up for each.
        """
        cells, is_free = np.clip(cells, self.low, self.high), self.widths > 0
        self._switch_off(cells)
        self._on_inputs._project(cells, is_free)
        n_steps = np.divide(self.widths, self.steps, out=0 * self.widths, where=self.steps > 0)
        for j in np.argsort(n_steps, kind="stable"):
            if self.steps[j] or self.axes[j].levels or self.axes[j].is_log:
                cells[:, j], is_free[j] = self.axes[j].nearest(cells[:, j]), False
                self._on_inputs._project(cells, is_free)
        return cells

    @cached_property
    def _counted(self) -> list[int]:
        """The numbers that a constraint counts."""
        counted = {j for condition in self.conditions for j in condition.counted}
        return [j for j, axis in enumerate(self.axes) if j in counted and axis.is_numeric]

    def _switch_off(self, cells: Array) -> None:
        """While a count is off, the smallest amounts go to their lower bounds, in place.

        A count has no slope to follow, and a random amount is never exactly 0.
        """
        if not (counted := np.array(self._counted, int)).size:
            return
        counts = type(self)(self.axes, [c for c in self._on_inputs.conditions if c.counted])
        shares = np.column_stack([self.axes[j].shares(cells[:, j]) for j in counted])
        for columns in counted[np.argsort(shares, axis=1)].T:
            tried = cells.copy()
            tried[np.arange(len(cells)), columns] = self.low[columns]
            is_nearer = counts.violations(tried).sum(axis=1) < counts.violations(cells).sum(axis=1)
            cells[is_nearer] = tried[is_nearer]

    def _project(self, cells: Array, is_free: Array) -> None:
        """Gauss-Newton steps of least length, in place. A column that hits its bound stays."""
        if not (self.conditions and is_free.any()):
            return
        moves = np.diag(self.widths * _DIFFERENCE)[is_free]
        is_off = (cells == self.low) & np.isin(range(len(self.axes)), self._counted)
        rows, may_move = np.arange(len(cells)), ~is_off[:, is_free]
        is_active = np.tile(self.is_equality, (len(cells), 1))
        is_smooth = np.array([not condition.counted for condition in self.conditions])
        for _ in range(_MOST_PROJECTIONS):
            gaps = self.gaps(cells[rows])
            is_open = self._excess(gaps).any(axis=1)
            rows, gaps = rows[is_open], gaps[is_open]
            if len(rows) == 0:
                return
            nearby = self.gaps((cells[rows, None] + moves).reshape(-1, cells.shape[1]))
            slopes = (nearby.reshape(len(rows), len(moves), -1) - gaps[:, None]) / _DIFFERENCE
            is_active[rows] |= self._excess(gaps) > 0
            slopes *= may_move[rows, :, None] & is_active[rows, None] & is_smooth
            system = slopes.mT @ slopes
            system += 1e-12 * (1 + system) * np.eye(gaps.shape[1])
            aims = (gaps + MARGIN * ~self.is_equality) * is_active[rows] * slopes.any(axis=1)
            change = (slopes @ np.linalg.solve(system, aims[:, :, None]))[:, :, 0]
            moved = cells[rows] - change @ moves / _DIFFERENCE
            cells[rows] = np.clip(moved, self.low, self.high)
            may_move[rows] &= (cells[rows] == moved)[:, is_free]
            rows = rows[np.abs(change).max(axis=1) > 0]

    def unmet(self, tried: Array, where: str) -> ValueError:
        """It names the constraints that nothing met, or else all of them."""
        is_hopeless = self.violations(tried).min(axis=0) > 0
        blamed = [c for c, is_unmet in zip(self.conditions, is_hopeless, strict=True) if is_unmet]
        texts = list(dict.fromkeys(condition.text for condition in blamed or self.conditions))
        together = " together" * (not blamed and len(texts) > 1)
        return ValueError(f"{listing(texts)} cannot be met{together} {where}")
