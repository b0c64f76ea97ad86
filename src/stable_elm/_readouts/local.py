"""Local Gaussian processes on what the inducing rows leave unexplained.

Inducing rows capture the broad shape, but blur the fine detail that many rows can resolve. So
the rows are covered with overlapping cells, each with an exact process on the residuals, and a
new row takes a blend of its nearest cells.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._core.arrays import Array, Rows, pad_columns, row_squares, slices
from stable_elm._core.auto_kernel import AutoKernel
from stable_elm._core.cells import Cells
from stable_elm._core.features import times_upper
from stable_elm._core.progress import advancing
from stable_elm._core.threads import map_threads
from stable_elm._readouts.calibration import HeldOut
from stable_elm._readouts.dense import inverse_root, solve_system

_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True)
class LocalExperts:
    kernel: AutoKernel
    penalty: float
    residuals: Rows
    cells: Cells
    coef: Array  # (cells, members, targets)
    usual_spread: float  # of the global model, whose growth beyond this widens the intervals
    strength: float = 1.0  # fades with forgetting, as the residuals go out of date

    @classmethod
    def fit(
        cls, kernel: AutoKernel, penalty: float, residuals: Rows, cells: Cells, usual_spread: float
    ) -> Self:
        def solve(members: Array) -> Array:
            rows = residuals[members]
            embedded = kernel.embed(rows.X)
            advance(1)
            return solve_system(kernel(embedded, embedded), rows.weights, penalty, rows.Y)

        with advancing("Fitting local detail", len(cells.members)) as advance:
            coef = np.array(map_threads(solve, list(cells.members)))
        return cls(kernel, penalty, residuals, cells, coef, usual_spread)

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def widened(self, width: int) -> Self:
        return replace(
            self, residuals=self.residuals.widened(width), coef=pad_columns(self.coef, width)
        )

    def mean(self, X: Array) -> Array:
        return self.strength * self._blend(X, with_spread=False)[:, :-1]

    def corrected(
        self, X: Array, mean: Array, spread: Array, own: Array | None = None
    ) -> tuple[Array, Array]:
        """The global mean and (n,) spread, refined. ``own`` names a stored row to leave out."""
        blend = self._blend(X, True, own)
        local_spread = blend[:, -1] * np.maximum(spread, self.usual_spread)
        return mean + self.strength * blend[:, :-1], spread + self.strength * (
            local_spread - spread
        )

    def corrected_held_out(self, held_out: HeldOut, X: Array, own: Array | None = None) -> HeldOut:
        means, spread = self.corrected(X, held_out.means, held_out.spread, own)
        return replace(held_out, means=means, spread=spread)

    def _blend(self, X: Array, with_spread: bool, own: Array | None = None) -> Array:
        """[mean | spread], averaged over each row's nearest cells."""
        blend = np.zeros((len(X), self.coef.shape[2] + 1))
        for part in slices(len(X), _ROWS_AT_ONCE):
            self._add_blend(blend[part], X[part], with_spread, None if own is None else own[part])
        return blend

    def _add_blend(self, out: Array, X: Array, with_spread: bool, own: Array | None) -> None:
        nearest, shares = self.cells.nearest(X)

        def of_cell(cell: int) -> tuple[Array, Array]:
            rows, rank = np.nonzero(nearest == cell)
            values = self._expert(cell, X[rows], with_spread, None if own is None else own[rows])
            return rows, values * shares[rows, rank, None]

        for rows, values in map_threads(of_cell, np.unique(nearest).tolist()):
            out[rows] += values

    def _expert(self, cell: int, X: Array, with_spread: bool, own: Array | None) -> Array:
        members, coef = self.cells.members[cell], self.coef[cell]
        rows = self.residuals[members]
        stored, result = self.kernel.embed(rows.X), np.zeros((len(X), coef.shape[1] + 1))
        if with_spread:
            root = inverse_root(self.kernel(stored, stored), rows.weights, self.penalty)[0]
        for part in slices(len(X), 1024):
            embedded = self.kernel.embed(X[part])
            similarities = self.kernel(embedded, stored)
            result[part, :-1] = similarities @ coef
            if with_spread:
                explained = row_squares(times_upper(similarities, root))
                result[part, -1] = self.kernel.diagonal(embedded) - explained
        if own is not None:
            asked, member = np.nonzero(own[:, None] == members)
            precision = row_squares(root[member])
            result[asked, :-1] = rows.Y[member] - coef[member] / precision[:, None]
            result[asked, -1] = 1 / precision - self.penalty / rows.weights[member]
        result[:, -1] = 1 + np.maximum(result[:, -1], 0) / self.penalty
        return result
