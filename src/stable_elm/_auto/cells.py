"""Overlapping neighbourhoods of rows, in the geometry of a kernel."""

import warnings
from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._auto.kernel import AutoKernel
from stable_elm._numerics.arrays import Array, row_squares
from stable_elm._numerics.ops import Ops, Value
from stable_elm._runtime.threads import map_threads
from stable_elm._runtime.warnings import own_filters

_AXES = 32
_ROWS_FOR_AXES = 1000
_LLOYD_STEPS = 4
_BLENDED = 3


@dataclass(frozen=True)
class Cells:
    axes: Array  # leading principal axes of the kernel's embedding
    centres: Array
    members: Array  # (cells, size): the rows nearest to each centre
    n_blended: int = _BLENDED

    @classmethod
    def cover(
        cls, kernel: AutoKernel, embedded: Array, n_cells: int, size: int, rng: np.random.Generator
    ) -> Self:
        """Centres by a few steps of k-means."""
        from scipy.cluster.vq import kmeans2

        stretch = np.concatenate(
            [np.full(c.width, c.sharpness * np.sqrt(c.variance)) for c in kernel.layer.components]
        )
        some = embedded[rng.permutation(len(embedded))[:_ROWS_FOR_AXES]] * stretch
        some -= some.mean(axis=0)
        axes = stretch[:, None] * np.linalg.eigh(some.T @ some)[1][:, : -_AXES - 1 : -1]
        points = embedded @ axes.astype(embedded.dtype)
        with own_filters():  # a centre with no rows stays where it is
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            starts = points[rng.permutation(len(points))[:n_cells]]
            centres = kmeans2(points, starts, _LLOYD_STEPS, minit="matrix")[0]
        size, lengths = min(size, len(points)), row_squares(points)

        def neighbours(centre: Array) -> Array:
            return np.sort(np.argpartition(lengths - 2 * (points @ centre), size - 1)[:size])

        members = np.array(map_threads(neighbours, list(centres)), dtype=np.int32)
        return cls(axes, centres.astype(float), members)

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
