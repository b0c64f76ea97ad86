"""The equations of a state-space ELM, on standardised signals."""

from dataclasses import dataclass, replace
from importlib import import_module
from itertools import product
from typing import Any, Self

import numpy as np

from stable_elm._numerics.arrays import Array

_NO_NOISE = np.empty((0, 0))


def loops() -> Any:
    """Numba is slow to import, and a program that never runs such a model should not pay."""
    return import_module("stable_elm.narx.state_space.loops")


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

    def run(self, x: Array, u: Array, noise: Array = _NO_NOISE) -> tuple[Array, Array]:
        """The state after each input, and the outputs."""
        rows = loops().run(self.parts, plain(x), plain(u), noise)
        return rows[:, : self.n_states], rows[:, self.n_states :]

    def slopes(self, x: Array, u: Array) -> tuple[Array, Array]:
        """[x⁺; y], and its derivatives by [x; u]."""
        return loops().slopes(self.parts, np.concatenate([x, u, np.ones(1 + len(self.beta))]))

    def verify(self, n_inputs: int, n_outputs: int) -> None:
        """The loops do not check their indices."""
        n, (q, n_units), r = self.n_states, self.beta.shape, len(self.Z)
        found = self.M.shape, self.Z.shape, self.W.shape
        d = n + n_inputs + 1
        if n < 1 or found != ((n + n_outputs, d + q), (r, d), (r + 1, n_units)):
            raise ValueError("the matrices of the state-space model do not match")
