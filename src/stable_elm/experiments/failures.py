"""Where runs fail: a Gaussian process classifier, with Laplace's approximation."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.spatial.distance import cdist

from stable_elm._numerics.arrays import Array
from stable_elm.experiments.axes import Axis, unit_cells

_MOST_OF_EACH = 150
_WANTED = 0.8  # the least chance of a result; Laplace's approximation understates high ones
# Variances of the log odds. A process mostly fails beyond some limit, which the trend carries.
_ROUGH, _TREND, _LENGTH = 9.0, 100.0, 0.5


@dataclass(frozen=True)
class Failures:
    axes: list[Axis]
    classifier: Any

    @classmethod
    def of(cls, axes: list[Axis], good: Array, failed: Array) -> Self:
        """Of many runs with a result, those nearest to a failure say most."""
        from sklearn.gaussian_process import GaussianProcessClassifier
        from sklearn.gaussian_process.kernels import DotProduct, Matern

        G, F = unit_cells(axes, good)[0], unit_cells(axes, failed[-_MOST_OF_EACH:])[0]
        G = G[np.argsort(cdist(G, F).min(axis=1), kind="stable")[:_MOST_OF_EACH]]
        kernel = _ROUGH * Matern(_LENGTH, nu=2.5) + _TREND * DotProduct(0.5)
        classifier = GaussianProcessClassifier(kernel, optimizer=None)
        return cls(axes, classifier.fit(np.vstack([G, F]), np.arange(len(G) + len(F)) < len(G)))

    def shortfall(self, cells: Array) -> Array:
        """Of the log chance of a result, below that which is wanted."""
        chances = self.classifier.predict_proba(unit_cells(self.axes, cells)[0])[:, 1]
        return np.log(_WANTED / np.maximum(chances, 1e-9))
