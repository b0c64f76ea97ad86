"""The equations of a state-space ELM, on standardised signals."""

from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import Ops, Value


def loops() -> Any:
    """Numba is slow to import, and a program that never runs such a model should not pay."""
    return import_module("stable_elm.dynamics.state_space.loops")


def plain(values: Array) -> Array:
    """Contiguous and writeable, so that each loop is compiled for one kind of array."""
    return np.require(values, float, ["C", "W"])


@dataclass(frozen=True)
class System:
    """z = Z [x; u; 1],  w = β g([z; 1]ᵀ W),  [x⁺; y] = M [x; u; 1; w],  g(a) = a / √(1 + a²).

    W is random and stays as drawn. M, Z and β, end to end, are the parameters.
    """

    n_states: int
    M: Array
    Z: Array
    beta: Array
    W: Array

    @classmethod
    def linear(cls, n_states: int, M: Array) -> Self:
        return cls(n_states, M, np.zeros((0, M.shape[1])), np.zeros((0, 0)), np.zeros((1, 0)))

    @property
    def is_linear(self) -> bool:
        return not len(self.beta)

    @property
    def parts(self) -> tuple[Array, ...]:
        return plain(self.M), plain(self.Z), plain(self.beta), plain(self.W)

    @property
    def parameters(self) -> Array:
        return np.concatenate([self.M.ravel(), self.Z.ravel(), self.beta.ravel()])

    def with_parameters(self, values: Array) -> Self:
        a, b = self.M.size, self.M.size + self.Z.size
        M, Z = values[:a].reshape(self.M.shape), values[a:b].reshape(self.Z.shape)
        return replace(self, M=M, Z=Z, beta=values[b:].reshape(self.beta.shape))

    def changes_of_basis(self) -> Array:
        """A row for each small change of the parameters that leaves every output as it is."""
        n, d, rows = self.n_states, self.Z.shape[1], []
        for i, j in product(range(n), [*range(n), d - 1]):  # x[i] gains x[j], or a constant
            M, Z = 0 * self.M, 0 * self.Z
            M[:, j], Z[:, j] = -self.M[:, i], -self.Z[:, i]
            M[i] += self.M[j] if j < n else np.eye(M.shape[1])[j]
            rows.append(replace(self, M=M, Z=Z, beta=0 * self.beta).parameters)
        for i, j in product(range(len(self.beta)), repeat=2):  # w[i] gains w[j]
            M, beta = 0 * self.M, 0 * self.beta
            M[:, d + j], beta[i] = -self.M[:, d + i], self.beta[j]
            rows.append(replace(self, M=M, Z=0 * self.Z, beta=beta).parameters)
        return np.array(rows)

    def evaluate(self, ops: Ops, point: Value) -> Value:
        """[x⁺ | y] at [x | u]. The compiled loops are fast paths of this."""
        linear = ops.affine(point, self.M[:, : self.Z.shape[1]].T)
        if self.is_linear:
            return linear
        a = self._activations(ops, point)
        return linear + (a / ops.sqrt(1 + a * a)) @ self.beta.T @ self.M[:, self.Z.shape[1] :].T

    def _activations(self, ops: Ops, point: Value) -> Value:
        return ops.affine(ops.affine(point, self.Z.T), self.W)

    def mean_slopes(self, ops: Ops, point: Value, covariance: Value) -> Value:
        """∂[x⁺; y]/∂x, row after row, with each unit's slope averaged over the uncertainty of x.

        For an activation a of variance s², that is about (1 + s²) / (1 + s² + a²)^1.5. The slope at
        the mean alone, on a steep stretch such as friction's, traps a filter there.
        """
        n, d = self.n_states, self.Z.shape[1]
        if self.is_linear:
            return self.M[:, :n].ravel()
        Z, W, a = self.Z[:, :n], self.W[:-1], self._activations(ops, point)
        variances = covariance @ np.einsum("ai,aj->ija", Z, Z).reshape(n * n, -1)
        spread = 1 + ops.abs(variances) @ W**2
        slopes = spread / ((spread + a * a) * ops.sqrt(spread + a * a))
        by_direction = slopes @ np.einsum("ph,ah->hpa", self.beta, W).reshape(W.shape[1], -1)
        chain = np.einsum("ip,aj->paij", self.M[:, d:], Z).reshape(by_direction.shape[1], -1)
        return by_direction @ chain + self.M[:, :n].ravel()

    def run(self, x: Array, u: Array) -> tuple[Array, Array]:
        """The state after each input, and the outputs."""
        rows = loops().run(self.parts, plain(x), plain(u))
        return rows[:, : self.n_states], rows[:, self.n_states :]

    def verify(self, n_inputs: int, n_outputs: int) -> None:
        """The loops do not check their indices."""
        n, (q, n_units), r = self.n_states, self.beta.shape, len(self.Z)
        shapes = self.M.shape, self.Z.shape, self.W.shape
        d = n + n_inputs + 1
        if n < 1 or shapes != ((n + n_outputs, d + q), (r, d), (r + 1, n_units)):
            raise ValueError("the matrices of the state-space model do not match")
