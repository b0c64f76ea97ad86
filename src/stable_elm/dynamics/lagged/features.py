"""What a regressor sees of the lags, where that is not the lags themselves."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy import sparse

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._runtime.values import cached_property


@dataclass(frozen=True)
class LagFeatures:
    """[features | baseline] = A lags + c, and the output is the baseline + f(features).

    Means over windows, seasonal differences and an offset are all of this form. A is sparse.
    """

    starts: Array  # of each row's terms
    positions: Array
    weights: Array
    constants: Array
    n_lags: int
    n_outputs: int

    @classmethod
    def of(cls, features: Any, baseline: Any) -> Self:
        A = sparse.vstack([sparse.csr_array(rows) for rows in (features, baseline)], format="csr")
        zeros = np.zeros(A.shape[0])
        return cls(A.indptr, A.indices, A.data.astype(float), zeros, A.shape[1], len(baseline))

    @classmethod
    def plain(cls, n_lags: int, n_outputs: int) -> Self:
        return cls.of(sparse.eye_array(n_lags), np.zeros((n_outputs, n_lags)))

    @property
    def n_features(self) -> int:
        return len(self.constants) - self.n_outputs

    @cached_property
    def matrix(self) -> Any:
        shape = len(self.constants), self.n_lags
        matrix = sparse.csr_array((self.weights, self.positions, self.starts), shape)
        matrix.check_format()
        return matrix

    def __call__(self, X: Array) -> list[Array]:
        """The features and the baseline."""
        return np.hsplit((self.matrix @ X.T).T + self.constants, [self.n_features])

    def evaluate(self, ops: Ops, lags: Value) -> tuple[Value, Value]:
        """The same, in the operations that can be recorded."""
        if ops is NUMPY:
            features, baseline = self(lags)
            return features, baseline
        sums = [
            ops.columns(lags, self.positions[a:b]) @ self.weights[a:b, None]
            if b > a
            else lags[:, :1] * 0.0
            for a, b in pairwise(self.starts)
        ]
        both = ops.join(sums) + self.constants
        return both[:, : self.n_features], both[:, self.n_features :]

    def scaled(self, factors: Array) -> Self:
        """With a factor on each feature."""
        factors = np.append(factors, np.ones(self.n_outputs))
        weights = self.weights * np.repeat(factors, np.diff(self.starts))
        return replace(self, weights=weights, constants=self.constants * factors)

    def shifted(self, lags_by: Array, outputs_by: Array) -> Self:
        constants = self.constants - self.matrix @ lags_by
        constants[self.n_features :] += outputs_by
        return replace(self, constants=constants)

    def folded(self, affine: Array) -> Array:
        """The same map of [lags | 1] as of [features | 1]. Its last columns are the outputs'."""
        baseline = np.eye(self.n_outputs, affine.shape[1], affine.shape[1] - self.n_outputs)
        slopes = np.vstack([affine[:-1], baseline])
        return np.vstack([self.matrix.T @ slopes, affine[-1] + self.constants @ slopes])
