"""Local Gaussian processes on what the inducing rows leave unexplained.

Inducing rows capture the broad shape, but blur the fine detail that many rows can resolve. So
the rows are covered with overlapping cells, each with an exact process on the residuals, and a
new row takes a blend of its nearest cells.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._auto.cells import Cells
from stable_elm._auto.kernel import AutoKernel
from stable_elm._numerics.arrays import Array, Rows, pad_columns, row_squares, slices
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads
from stable_elm._solvers.calibration import HeldOut
from stable_elm._solvers.dense import inverse_root, solve_system

_SHARES_AT_ONCE = 2**24


@dataclass(frozen=True)
class LocalExperts(Part):
    """It evaluates to what is added to the global model's predictions."""

    kernel: AutoKernel
    penalty: float
    residuals: Rows
    cells: Cells
    coef: Array  # (cells, members, targets)
    usual_variance: float  # of the global model, whose growth beyond this widens the intervals
    strength: float = 1.0  # fades with forgetting, as the residuals go out of date

    @classmethod
    def fit(
        cls,
        kernel: AutoKernel,
        penalty: float,
        residuals: Rows,
        cells: Cells,
        usual_variance: float,
    ) -> Self:
        def solve(members: Array) -> Array:
            rows = residuals[members]
            embedded = kernel.embed(NUMPY, rows.X)
            advance(1)
            return solve_system(kernel.gram(embedded), rows.weights, penalty, rows.Y)

        with advancing("Fitting local detail", len(cells.members)) as advance:
            coef = np.array(map_threads(solve, list(cells.members)))
        return cls(kernel, penalty, residuals, cells, coef, usual_variance)

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def widened(self, width: int) -> Self:
        return replace(
            self, residuals=self.residuals.widened(width), coef=pad_columns(self.coef, width)
        )

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.strength * self._blend(ops, x, with_variance=False)

    def corrected(self, ops: Ops, x: Value, mean: Value, variance: Value) -> tuple[Value, Value]:
        """The global model's mean and variance, refined."""
        return self._refined(ops, self._blend(ops, x, with_variance=True), mean, variance)

    def corrected_held_out(self, held_out: HeldOut, X: Array, own: Array | None = None) -> HeldOut:
        """``own`` names, for each row, the stored row to leave out."""
        blend = self._blend_of_nearest_cells(X, True, own)
        means, variance = self._refined(NUMPY, blend, held_out.means, held_out.variance[:, None])
        return replace(held_out, means=means, variance=variance[:, 0])

    def _refined(self, ops: Ops, blend: Value, mean: Value, variance: Value) -> tuple[Value, Value]:
        local_variance = blend[:, -1:] * ops.maximum(variance, self.usual_variance)
        return (
            mean + self.strength * blend[:, :-1],
            variance + self.strength * (local_variance - variance),
        )

    def _blend(self, ops: Ops, x: Value, with_variance: bool) -> Value:
        """The cells' means, and then if asked their variance, averaged by their shares."""
        if ops is NUMPY:
            return self._blend_of_nearest_cells(x, with_variance, None)
        members, stored = self.cells.members, self.kernel.embed(NUMPY, self.residuals.X)
        embedded = self.kernel.embed(ops, x)
        similarities = self.kernel.evaluate(ops, embedded, stored)
        of_members = ops.columns(similarities, members.ravel())
        by_cell = [
            ops.row_sums(of_members * coef.ravel(), len(members))
            for coef in np.moveaxis(self.coef, 2, 0)
        ]
        if with_variance:
            latent = [
                self._latent(
                    ops, embedded, ops.columns(similarities, own), self._root(stored[own], own)
                )
                for own in members
            ]
            by_cell.append(self._with_noise(ops, ops.join(latent)))
        shares = self.cells.shares(ops, embedded)
        return ops.join([ops.row_sums(values * shares) for values in by_cell])

    def _root(self, stored: Array, members: Array) -> Array:
        weights = self.residuals.weights[members]
        return inverse_root(self.kernel.gram(stored), weights, self.penalty)[0]

    def _latent(self, ops: Ops, embedded: Value, similarities: Value, root: Array) -> Value:
        explained = ops.row_squares(ops.times_upper(similarities, root))
        return self.kernel.diagonal(ops, embedded) - explained

    def _with_noise(self, ops: Ops, latent: Value) -> Value:
        return 1 + ops.maximum(latent, 0.0) / self.penalty

    def _blend_of_nearest_cells(self, X: Array, with_variance: bool, own: Array | None) -> Array:
        """`_blend`, with each cell asked only about the rows in which it has a share."""
        blend = np.zeros((len(X), self.coef.shape[2] + with_variance))
        for part in slices(len(X), max(_SHARES_AT_ONCE // len(self.coef), 1)):
            self._add_blend(blend[part], X[part], with_variance, None if own is None else own[part])
        return blend

    def _add_blend(self, out: Array, X: Array, with_variance: bool, own: Array | None) -> None:
        shares = map_rows(
            lambda part: self.cells.shares(NUMPY, self.kernel.embed(NUMPY, part)), X, 512
        )
        all_rows, cells = np.nonzero(shares)

        def of_cell(cell: int) -> tuple[Array, Array]:
            rows = all_rows[cells == cell]
            values = self._expert(cell, X[rows], with_variance, None if own is None else own[rows])
            return rows, values * shares[rows, cell, None]

        for rows, values in map_threads(of_cell, np.unique(cells).tolist()):
            out[rows] += values

    def _expert(self, cell: int, X: Array, with_variance: bool, own: Array | None) -> Array:
        members, coef = self.cells.members[cell], self.coef[cell]
        rows = self.residuals[members]
        stored = self.kernel.embed(NUMPY, rows.X)
        root = self._root(stored, members) if with_variance else None

        def of_panel(panel: Array) -> Array:
            embedded = self.kernel.embed(NUMPY, panel)
            similarities = self.kernel.evaluate(NUMPY, embedded, stored)
            latent = [] if root is None else [self._latent(NUMPY, embedded, similarities, root)]
            return NUMPY.join([similarities @ coef, *latent])

        result = NUMPY.in_panels(of_panel, X, 1024)
        if root is None:
            return result
        if own is not None:
            asked, member = np.nonzero(own[:, None] == members)
            precision = row_squares(root[member])
            result[asked, :-1] = rows.Y[member] - coef[member] / precision[:, None]
            result[asked, -1] = 1 / precision - self.penalty / rows.weights[member]
        result[:, -1] = self._with_noise(NUMPY, result[:, -1])
        return result
