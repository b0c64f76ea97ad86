"""Local Gaussian processes on what the inducing rows leave unexplained.

Inducing rows capture the broad shape, but blur the fine detail that many rows can resolve. So
the rows are covered with overlapping cells, each with an exact process on the residuals, and a
new row takes a blend of its nearest cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, pad_columns, row_squares, slices
from stable_elm._numerics.ops import NUMPY, Ops, Part, Value
from stable_elm._numerics.row_pass import map_rows
from stable_elm._runtime import compiled
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads
from stable_elm.models.calibration.held_out import HeldOut
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.solvers.dense import inverse_root

_CELLS_AT_ONCE = 2**23

_BLENDED = 3


@dataclass(frozen=True)
class Cells:
    axes: Array  # leading principal axes of the kernel's embedding
    centres: Array
    members: Array  # (cells, size): the rows nearest to each centre
    n_blended: int = _BLENDED

    def shares(self, ops: Ops, embedded: Value) -> Value:
        """Each cell's share in each row.

        A share falls to 0 as its cell leaves the nearest few, so predictions stay continuous.
        """
        # Squared distances, less a constant in each row.
        distances = row_squares(self.centres) - 2 * ((embedded @ self.axes) @ self.centres.T)
        beyond = ops.row_smallest(distances, min(self.n_blended, len(self.centres) - 1))
        is_nearest = ops.equal(distances, ops.row_smallest(distances, 0))  # in case all are tied
        margins = ops.maximum(beyond - distances, 0.0) + 1e-12 * is_nearest
        return margins / ops.row_sums(margins)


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

    def faded(self, factor: float) -> Self:
        return self if factor == 1 else replace(self, strength=self.strength * factor)

    def with_classes(self, width: int) -> Self:
        return replace(
            self, residuals=self.residuals.with_classes(width), coef=pad_columns(self.coef, width)
        )

    def evaluate(self, ops: Ops, x: Value) -> Value:
        return self.strength * self._blend(ops, x, with_variance=False)

    def corrected(self, ops: Ops, x: Value, mean: Value, variance: Value) -> tuple[Value, Value]:
        """The global model's mean and variance, refined."""
        return self._refined(ops, self._blend(ops, x, with_variance=True), mean, variance)

    def corrected_held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
        return self.with_blend(held_out, self._blend(NUMPY, X, with_variance=True))

    def with_blend(self, held_out: HeldOut, blend: Array) -> HeldOut:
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
            return self._blend_of_nearest_cells(x, with_variance)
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
                    ops,
                    embedded,
                    ops.columns(similarities, member),
                    self._root(stored[member], member),
                )
                for member in members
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

    def _blend_of_nearest_cells(self, X: Array, with_variance: bool) -> Array:
        """`_blend`, with each cell asked only about the rows in which it has a share."""

        def of_part(part: Array) -> Array:
            embedded = map_rows(partial(self.kernel.embed, NUMPY), part, 512)

            def of_cell(cell: int, rows: Array) -> Array:
                members = self.cells.members[cell]
                stored = self.kernel.embed(NUMPY, self.residuals.X[members])
                root = self._root(stored, members) if with_variance else None
                return self._expert(embedded[rows], stored, self.coef[cell], root)

            shares = self.cells.shares(NUMPY, embedded)
            return _blended(shares, of_cell, np.flatnonzero(shares.any(axis=0)).tolist())

        n_rows = _CELLS_AT_ONCE // max(len(self.coef), self.kernel.layer.width)
        with compiled.for_work(len(X) * self.cells.n_blended * self.cells.members.shape[1]):
            return np.concatenate([of_part(X[part]) for part in slices(len(X), n_rows)])

    def _expert(self, embedded: Array, stored: Array, coef: Array, root: Array | None) -> Array:
        """One cell's mean, and with its ``root`` its variance."""

        def of_panel(panel: Array) -> Array:
            similarities = self.kernel.evaluate(NUMPY, panel, stored).astype(float, copy=False)
            if root is None:
                return similarities @ coef
            latent = self._latent(NUMPY, panel, similarities, root)
            return NUMPY.join([similarities @ coef, self._with_noise(NUMPY, latent)])

        return NUMPY.in_panels(of_panel, embedded, 1024)

    def solved(self, embedded: Array, scored: Array) -> tuple[Array, Array]:
        """``coef``, and the blend at the ``scored`` residuals, each left out of its own cells.

        One factorisation of each cell serves both.
        """
        coef = np.empty((*self.cells.members.shape, self.residuals.Y.shape[1]))

        def of_cell(cell: int, rows: Array) -> Array:
            members, asked = self.cells.members[cell], scored[rows]
            stored, residuals = embedded[members], self.residuals[members]
            root = self._root(stored, members)
            coef[cell] = root @ (root.T @ residuals.Y)
            at = np.minimum(np.searchsorted(members, asked), len(members) - 1)
            precision = row_squares(root[at])[:, None]
            latent = 1 / precision - self.penalty / residuals.weights[at, None]
            left_out = np.hstack(
                [residuals.Y[at] - coef[cell, at] / precision, self._with_noise(NUMPY, latent)]
            )
            if (is_other := members[at] != asked).any():
                left_out[is_other] = self._expert(
                    embedded[asked[is_other]], stored, coef[cell], root
                )
            advance(1)
            return left_out

        with advancing("Fitting local detail", len(coef)) as advance:
            shares = self.cells.shares(NUMPY, embedded[scored])
            return coef, _blended(shares, of_cell, range(len(coef)))


def _blended(shares: Array, of_cell: Callable[[int, Array], Array], cells: Sequence[int]) -> Array:
    """``of_cell`` takes a cell and the rows in which it has a share."""

    def weighted(cell: int) -> tuple[Array, Array]:
        rows = np.flatnonzero(shares[:, cell])
        return rows, of_cell(cell, rows) * shares[rows, cell, None]

    parts = map_threads(weighted, cells)
    blend = np.zeros((len(shares), parts[0][1].shape[1]))
    for rows, values in parts:
        blend[rows] += values
    return blend
