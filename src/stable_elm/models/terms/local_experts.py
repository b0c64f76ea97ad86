"""Local Gaussian processes on what the inducing rows leave unexplained.

Inducing rows capture the broad shape, but blur the fine detail that many rows can resolve. So
the rows are covered with overlapping cells, each with an exact process on the residuals, and a
new row takes a blend of its nearest cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Self

import numpy as np

from stable_elm._numerics.arrays import Array, Rows, pad_columns, row_squares, slices
from stable_elm._numerics.factor import Factor
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.row_pass import map_rows
from stable_elm._numerics.sampling import shuffled_positions
from stable_elm._runtime import compiled
from stable_elm._runtime.progress import advancing
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.values import cached_property
from stable_elm.data.batch import Batch
from stable_elm.models.calibration.held_out import WINDOW, HeldOut
from stable_elm.models.kernels.auto import AutoKernel
from stable_elm.models.terms.base import Term

if TYPE_CHECKING:
    from stable_elm.data.targets import Labels

_CELLS_AT_ONCE = 2**23

_BLENDED = 3
_MOST_EXPORTED = 2**21  # numbers in the cells' factors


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
class LocalExperts(Term):
    kernel: AutoKernel
    penalty: float
    residuals: Rows
    cells: Cells
    coef: Array  # (cells, members, targets)
    usual_variance: float  # of the global model, whose growth beyond this widens the intervals
    strength: float = 1.0  # fades with forgetting, as the residuals go out of date

    def learn(self, batch: Batch) -> Self:
        return self if batch.fade == 1 else replace(self, strength=self.strength * batch.fade)

    def with_classes(self, labels: "Labels") -> Self:
        residuals = self.residuals.with_classes(labels.width)
        return replace(self, residuals=residuals, coef=pad_columns(self.coef, labels.width))

    def mean(self, ops: Ops, x: Value, mean: Value) -> Value:
        return mean + self.strength * self._blend(ops, x, with_variance=False)

    def mean_and_variance(
        self, ops: Ops, x: Value, mean: Value, variance: Value, noise: Array
    ) -> tuple[Value, Value]:
        return self._refined(ops, self._blend(ops, x, with_variance=True), mean, variance)

    def held_out(self, held_out: HeldOut, X: Array) -> HeldOut:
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
        members, embedded = self.cells.members, self.kernel.embed(ops, x)
        similarities = self.kernel.evaluate(
            ops, embedded, self.kernel.stored(ops, self.residuals.X)
        )
        of_members = ops.columns(similarities, members.ravel())
        by_cell = [
            ops.row_sums(of_members * coef.ravel(), len(members))
            for coef in np.moveaxis(self.coef, 2, 0)
        ]
        if with_variance:
            by_cell.append(self._recorded_variances(ops, embedded, similarities))
        shares = self.cells.shares(ops, embedded)
        return ops.join([ops.row_sums(values * shares) for values in by_cell])

    def _recorded_variances(self, ops: Ops, embedded: Value, similarities: Value) -> Value:
        """Of each cell. Where their factors are too large to export, each gives its usual one."""
        cells = self.cells.members
        if cells.size * cells.shape[1] > _MOST_EXPORTED:
            return self._usual_variances
        factors = (self._factor(self.kernel.embed(NUMPY, self.residuals.X[at]), at) for at in cells)
        pairs = zip(cells, factors, strict=True)
        return ops.join(
            [
                self._variance(ops, embedded, ops.columns(similarities, at), f.root)
                for at, f in pairs
            ]
        )

    @cached_property
    def _usual_variances(self) -> Array:
        """Of the rows that each cell answers for, when they are left out."""
        embedded = map_rows(partial(self.kernel.embed, NUMPY), self.residuals.X, 512)
        scored = shuffled_positions(len(embedded))[: 4 * WINDOW]
        variances = self.solved(embedded, scored, None)[1][:, -1]
        shares = self.cells.shares(NUMPY, embedded[scored]) + 1e-9
        return variances @ shares / shares.sum(axis=0)

    def _factor(self, stored: Array, members: Array) -> Factor:
        return Factor.of(self.kernel.gram(stored), self.residuals.weights[members], self.penalty)

    def _variance(self, ops: Ops, embedded: Value, similarities: Value, root: Array) -> Value:
        explained = ops.row_squares(ops.times_upper(similarities, root))
        return 1 + ops.maximum(self.kernel.diagonal(ops, embedded) - explained, 0.0) / self.penalty

    def _left_out_variance(self, members: Array, factor: Factor) -> Array:
        latent = 1 / factor.precision - self.penalty / self.residuals.weights[members]
        return 1 + np.maximum(latent, 0) / self.penalty

    def _blend_of_nearest_cells(self, X: Array, with_variance: bool) -> Array:
        """`_blend`, with each cell asked only about the rows in which it has a share."""

        def of_part(part: Array) -> Array:
            embedded = map_rows(partial(self.kernel.embed, NUMPY), part, 512)

            def of_cell(cell: int, rows: Array) -> Array:
                members = self.cells.members[cell]
                stored = self.kernel.embed(NUMPY, self.residuals.X[members])
                root = self._factor(stored, members).root if with_variance else None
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
            return np.c_[similarities @ coef, self._variance(NUMPY, panel, similarities, root)]

        return NUMPY.in_panels(of_panel, embedded, 1024)

    def solved(self, embedded: Array, scored: Array, folds: Array | None) -> tuple[Array, Array]:
        """``coef``, and the blend at the ``scored`` residuals, each left out of its own cells.

        With ``folds``, a residual's whole fold is left out with it.
        """
        coef = np.empty((*self.cells.members.shape, self.residuals.Y.shape[1]))

        def without_folds(members: Array, asked: Array, folds: Array) -> Array:
            answers = np.empty((len(asked), coef.shape[2] + 1))
            for fold in np.unique(folds[asked]):
                is_own, kept = folds[asked] == fold, members[folds[members] != fold]
                factor = self._factor(embedded[kept], kept)
                answers[is_own] = self._expert(
                    embedded[asked[is_own]],
                    embedded[kept],
                    factor.solve(self.residuals.Y[kept]),
                    factor.root,
                )
            return answers

        def of_cell(cell: int, rows: Array) -> Array:
            members, asked = self.cells.members[cell], scored[rows]
            stored, Y = embedded[members], self.residuals.Y[members]
            factor = self._factor(stored, members)
            coef[cell] = factor.solve(Y)
            advance(1)
            if folds is not None:
                return without_folds(members, asked, folds)
            at = np.minimum(np.searchsorted(members, asked), len(members) - 1)
            answers = np.c_[
                Y - factor.errors(coef[cell]), self._left_out_variance(members, factor)
            ][at]
            if (is_other := members[at] != asked).any():
                others = embedded[asked[is_other]]
                answers[is_other] = self._expert(others, stored, coef[cell], factor.root)
            return answers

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
