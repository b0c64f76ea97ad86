"""A plant model's step and frequency responses, for small moves about one operating point."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.linearize import equilibrium

_FEWEST_STEPS, _MOST_STEPS, _TIME_CONSTANTS = 20, 2000, 5
_N_FREQUENCIES = 400


@dataclass(frozen=True)
class Responses:
    """Arrays are (steps or frequencies, outputs, inputs)."""

    u0: Array
    times: Array
    steps: Array  # after an input rises by 1
    frequencies: Array  # in cycles per unit of time
    gains: Array

    @classmethod
    def of(cls, plant: FittedPlant) -> Self:
        """At mid-range, or at the input where an integrator rests. Else a ValueError."""
        envelope, k = plant.envelope, plant.channels.n_outputs
        with suppress_warnings(ExtrapolationWarning):
            rest = equilibrium(plant, (envelope.low + envelope.high)[k:] / 2, slack=0.5)
        A, B, C, D = plant.dynamics.matrices(rest.x, rest.u)
        rates = abs(np.log(np.maximum(abs(np.linalg.eigvals(A)), 1e-9)))
        slowest = rates[rates > 1e-6].min(initial=1)  # an integrator never settles
        n_steps = int(np.clip(_TIME_CONSTANTS / slowest + len(A), _FEWEST_STEPS, _MOST_STEPS))
        x, steps = np.zeros(B.shape), []
        with np.errstate(all="ignore"):
            for _ in range(n_steps):
                steps.append(C @ x + D)
                x = A @ x + B
        cycles, dt = np.geomspace(0.1 / n_steps, 0.499, _N_FREQUENCIES), plant.sample_time or 1.0
        shifts = np.exp(2j * np.pi * cycles)
        gains = np.array([C @ np.linalg.solve(z * np.eye(len(A)) - A, B) + D for z in shifts])
        return cls(rest.u, dt * np.arange(n_steps), np.array(steps), cycles / dt, gains)
