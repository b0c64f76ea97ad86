"""A fixed bank of responses, from which a path picks one or two: an ELM in time.

A shape is a second-order section of gain 1, b / (1 + f₁ q⁻¹ + f₂ q⁻²), behind a delay. Its family
sets the two poles in terms of one time constant τ. The bank holds a grid of families, time
constants and delays, and a shape that was picked may then move between them. The prior weighs the
grid, and what an engineer knows removes parts of it.
"""

import cmath
import math
from importlib import import_module
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array
from stable_elm.dynamics.paths import PathPrior
from stable_elm.dynamics.uncertainty import nearest_lag

_N_TIMES, _QUICKEST = 28, 0.4
# The families in order: one lag, two lags ever more alike, resonances, and an integrator.
_SECOND_LAGS, _DAMPINGS = (0.0, 0.1, 0.35, 1.0), (1.0, 0.7, 0.45, 0.25, 0.12, 0.02)
_FAMILY_PRIOR = np.array([0.48, 0.12, 0.14, 0.1, 0.02, 0.02, 0.01, 0.01, 0.1])
_DOUBLE_LAG, INTEGRATOR = len(_SECOND_LAGS) - 1, len(_FAMILY_PRIOR) - 1
_USUAL_LONGEST_DELAY = 150
_NUDGE = 0.05  # of a grid step, by which slopes are taken


class Shape(NamedTuple):
    family: float
    time: float  # τ, as a position on the grid
    delay: int

    @property
    def around(self) -> list["Shape"]:
        """Itself, and its neighbours by delay, by time constant and, for two poles, by family."""
        family, time, delay = self
        near = [self, Shape(family, time, delay + 1), Shape(family, time + _NUDGE, delay)]
        return near + [Shape(family - _NUDGE, time, delay)] * (0 < family < INTEGRATOR)

    @property
    def slopes(self) -> Array:
        """Weights on those that give its response, and that one's change over half a grid step."""
        weights = np.diag([1, 0.5, 0.5 / _NUDGE, 0.5 / _NUDGE][: len(self.around)])
        weights[0, 1:] = -weights.diagonal()[1:]
        return weights

    def moved(self, weights: Array) -> "Shape":
        """To where weights on the shapes around it point, by a grid step at most."""
        shares = np.r_[weights[1:], 0][:3] / (weights.sum() or 1) * [1, _NUDGE, -_NUDGE]
        by_delay, by_time, by_family = np.clip(shares, -1, 1).tolist()
        family = by_family and min(max(self.family + by_family, 0.2), INTEGRATOR - _NUDGE)
        time = min(max(self.time + by_time, 0), _N_TIMES - 1)
        return Shape(family or self.family, time, max(self.delay + round(by_delay), 0))


class Bank:
    """For records of up to ``n`` samples, which cannot show a τ beyond about n / 3."""

    def __init__(self, n: int, max_dead_time: int | None = None) -> None:
        self.n, self._log_step = n, math.log(max(n / 3, 1) / _QUICKEST) / (_N_TIMES - 1)
        grid = np.ndindex(len(_FAMILY_PRIOR), _N_TIMES)
        self._sections = np.transpose(
            [self.section(Shape(family, time, 0)) for family, time in grid]
        ).copy()
        longest = min(n // 4, _USUAL_LONGEST_DELAY) if max_dead_time is None else max_dead_time + 1
        self.n_delays = max(min(longest, n // 2), 1) + 1
        # Long delays are tried by one at random from each of these bins.
        edges = np.r_[0:10, np.geomspace(10, max(self.n_delays, 10), 13).round()].astype(int)
        self._edges = np.unique(np.minimum(edges, self.n_delays))

    def section(self, shape: Shape) -> tuple[float, float, float]:
        """b, f₁ and f₂. An integrator's response to a step reaches 1 in a tenth of the record."""
        time = _QUICKEST * math.exp(shape.time * self._log_step)
        if shape.family == INTEGRATOR:  # its lag is quick, or the two would integrate twice
            pole = math.exp(-2 / time**0.75)
            return (1 - pole) * 10 / self.n, -1 - pole, pole
        if shape.family <= _DOUBLE_LAG:
            ratio = np.interp(shape.family, range(len(_SECOND_LAGS)), _SECOND_LAGS)
            first, second = math.exp(-1 / time), math.exp(-1 / (ratio * time)) if ratio else 0.0
            return (1 - first) * (1 - second), -first - second, first * second
        damping = np.interp(shape.family - _DOUBLE_LAG, range(len(_DAMPINGS)), _DAMPINGS)
        turning = cmath.exp(complex(-damping, math.sqrt(1 - damping**2)) / time)
        return abs(1 - turning) ** 2, -2 * turning.real, abs(turning) ** 2

    def response(self, shape: Shape, x: Array) -> Array:
        b, *f = self.section(shape)
        return np.concatenate([np.zeros(shape.delay), lfilter([b], [1, *f], x + 1e-30)])[: len(x)]

    def filtered(self, x: Array, n_kept: int, sums_squares: bool = False) -> Array:
        """Through every section of the grid."""
        loops = import_module("stable_elm.dynamics.transfer.fit.loops")  # Numba is slow to import
        return loops.filtered(self._sections, np.ascontiguousarray(x), n_kept, sums_squares)

    def lag(self, time_constant: float, delay: int) -> Shape:
        return Shape(0, math.log(max(time_constant / _QUICKEST, 1)) / self._log_step, delay)

    def log_prior(self, known: PathPrior) -> Array:
        """As (delays, families, times). It prefers short delays, and so pays for their search."""
        families, delays = _FAMILY_PRIOR.copy(), np.arange(self.n_delays)[:, None]
        if "first_order" in known.facts:
            families[1:] = 0
        if "integrating" in known.facts:
            families[:INTEGRATOR] = 0
        # A very slow lag is rare, and easily taken for an upset.
        times = np.interp(range(_N_TIMES), [0.75 * _N_TIMES, _N_TIMES], [1, 0.2])
        weights = np.outer(families, times).ravel() / (delays + 2.0) ** 1.5
        weights[0] *= known.is_instant
        if known.max_dead_time is not None:  # a second lag looks like dead time too
            steps = self.filtered(np.ones(self.n), self.n)[::-1]
            apparent = nearest_lag(steps, np.arange(self.n))[1]
            apparent[-_N_TIMES:] = -1 / np.log(self._sections[2, -_N_TIMES:])
            weights *= delays - 1 + apparent <= known.max_dead_time + 0.3
        logs = np.log(
            weights / weights.sum(), where=weights > 0, out=np.full(weights.shape, -np.inf)
        )
        return logs.reshape(len(logs), -1, _N_TIMES)

    def some_delays(self, present: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """One from each bin, with the present one for its own, and the logs of the bins' sizes."""
        delays = rng.integers(self._edges[:-1], self._edges[1:])
        delays[np.searchsorted(self._edges, present, "right") - 1] = present
        return delays, np.log(np.diff(self._edges))
