"""Overlapping neighbourhoods of rows, in the geometry of a kernel."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.cluster.vq import kmeans2

from stable_elm._core.arrays import Array, row_squares
from stable_elm._core.auto_kernel import AutoKernel
from stable_elm._core.row_pass import map_rows
from stable_elm._core.threads import map_threads

_AXES = 32
_ROWS_FOR_AXES = 1000
_LLOYD_STEPS = 4
_BLENDED = 3


@dataclass(frozen=True)
class Cells:
    kernel: AutoKernel
    axes: Array  # leading principal axes of the kernel's embedding
    centres: Array
    members: Array  # (cells, size): the rows nearest to each centre

    @classmethod
    def cover(
        cls, kernel: AutoKernel, X: Array, n_cells: int, size: int, rng: np.random.Generator
    ) -> Self:
        """Centres by a few steps of k-means."""
        stretch = np.concatenate(
            [np.full(c.width, c.sharpness * np.sqrt(c.variance)) for c in kernel.layer.components]
        )
        embedded = kernel.embed(X[rng.permutation(len(X))[:_ROWS_FOR_AXES]]) * stretch
        embedded -= embedded.mean(axis=0)
        axes = stretch[:, None] * np.linalg.svd(embedded, full_matrices=False)[2][:_AXES].T
        cells = cls(kernel, axes, np.empty(0), np.empty(0))
        points = cells._coordinates(X)
        with warnings.catch_warnings():  # a centre with no rows stays where it is
            warnings.filterwarnings("ignore", "One of the clusters is empty")
            starts = points[rng.permutation(len(X))[:n_cells]]
            centres = kmeans2(points, starts, _LLOYD_STEPS, minit="matrix")[0]
        size, lengths = min(size, len(X)), row_squares(points)

        def neighbours(centre: Array) -> Array:
            return np.sort(np.argpartition(lengths - 2 * (points @ centre), size - 1)[:size])

        members = np.array(map_threads(neighbours, list(centres)), dtype=np.int32)
        return replace(cells, centres=centres, members=members)

    def _coordinates(self, X: Array) -> Array:
        return map_rows(lambda part: self.kernel.embed(part) @ self.axes, X, 512)

    def nearest(self, X: Array) -> tuple[Array, Array]:
        """Each row's nearest cells, and their shares.

        A share falls to 0 as its cell leaves the nearest few, so predictions stay continuous.
        """
        n = min(_BLENDED, len(self.centres) - 1)

        def of_part(points: Array) -> Array:
            distances = _distances(points, self.centres)
            cells = np.argsort(distances, axis=1)[:, : n + 1]
            distances = np.take_along_axis(distances, cells, axis=1)
            shares = distances[:, -1:] - distances[:, :-1] + 1e-12
            return np.hstack([cells[:, :-1], shares / shares.sum(axis=1, keepdims=True)])

        found = map_rows(of_part, self._coordinates(X), 1024)
        return found[:, :n].astype(int), found[:, n:]


def _distances(points: Array, centres: Array) -> Array:
    """Squared distances, less a constant in each row."""
    return row_squares(centres) - 2 * (points @ centres.T)
