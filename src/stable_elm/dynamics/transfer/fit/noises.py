"""The disturbances that the sampler tries: an upset of pole a, under white noise or smoothed.

One axis of the grid sets a. The other sets the zero c of (1 - c q⁻¹) / (1 - a q⁻¹), or, where c is
negative, a second pole at -c. A zero at or beyond the pole leaves white noise, which so takes a
quarter of the grid and of the prior.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array

_POLES = (0.0, 0.5, 0.7, 0.82, 0.9, 0.945, 0.97, 0.99, 1.0, 1.0)  # a random walk is the commonest
SLOW_UPSET = 0.9  # a pole
_ZEROS = (-0.85, -0.6, -0.3, 0.0, 0.15, 0.3, 0.45, 0.6, 0.7, 0.8, 0.87, 0.93, 0.97)


class Noise(NamedTuple):
    row: int
    column: int

    @property
    def polynomials(self) -> tuple[list[float], list[float]]:
        """C and D, with their leading 1."""
        a, c = _POLES[self.row], _ZEROS[self.column]
        if c >= a:
            return [1.0], [1.0]
        return ([1.0], [1.0, c - a, -a * c]) if c < 0 else ([1.0, -c], [1.0, -a])

    @property
    def pole(self) -> float:
        return _POLES[self.row] * (len(self.polynomials[1]) > 1)

    def whitened(self, signal: Array) -> Array:
        c, d = self.polynomials
        return lfilter(d, np.r_[c, 0], signal + 1e-30, axis=0) if len(d) > 1 else signal

    def first_values(self, n: int) -> Array:
        """What its unknown state at the start adds to n whitened samples."""
        c, d = self.polynomials
        return lfilter([1.0], np.r_[c, 0], np.eye(n, len(d) - 1) + 1e-30, axis=0)

    def moved(self, rng: np.random.Generator) -> "Noise":
        """A symmetric proposal, which stays put rather than leave the grid."""
        row, column = np.add(self, rng.choice([-3, -1, -1, 0, 0, 1, 1, 3], 2)).tolist()
        return Noise(row, column) if 0 <= row < len(_POLES) and 0 <= column < len(_ZEROS) else self


FIRST_NOISE = Noise(7, 6)


def likeliest_noise(errors: list[Array]) -> Noise:
    """Of errors that start from about 0."""
    noises = [Noise(*at) for at in product(range(len(_POLES)), range(len(_ZEROS)))]
    return min(noises, key=lambda noise: sum(np.sum(noise.whitened(e) ** 2) for e in errors))
