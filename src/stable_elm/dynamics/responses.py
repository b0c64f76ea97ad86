"""A plant model's response to small moves about one operating point."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
import pyarrow as pa
from scipy.special import ndtri

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.dynamics.equilibrium import equilibrium
from stable_elm.dynamics.fitted import FittedPlant

_FEWEST_STEPS, _MOST_STEPS, _TIME_CONSTANTS = 20, 20_000, 8
_N_FREQUENCIES = 400
_UNIT_POLE = 1e-7


@dataclass(frozen=True)
class Responses:
    """Arrays are (outputs, inputs), after any axis of steps. Times are in samples.

    Where a pair ``integrates``, its gain is the output's rate, and its lag is that rate's.
    """

    u0: Array
    matrices: tuple[Array, ...]
    steps: Array  # after an input rises by 1
    gains: Array
    integrates: Array
    time_constants: Array
    dead_times: Array

    @classmethod
    def of(cls, plant: FittedPlant, u0: Array | None = None) -> Self:
        """By default at the mean input, or at the nearest one where an integrator rests."""
        if u0 is None:
            with suppress_warnings(ExtrapolationWarning):
                rest = equilibrium(plant, plant.mean_input, slack=0.5)
        else:
            rest = equilibrium(plant, u0)
        A, B, C, D = matrices = plant.dynamics.matrices(rest.x, rest.u)
        poles = np.linalg.eigvals(A)
        is_unit = abs(poles - 1) < _UNIT_POLE
        slowest = abs(np.log(np.maximum(abs(poles[~is_unit]), 1e-9))).min(initial=1)
        n_steps = np.clip(_TIME_CONSTANTS / max(slowest, 1e-9) + len(A), _FEWEST_STEPS, _MOST_STEPS)
        x, steps = np.zeros(B.shape), np.empty((int(n_steps), *D.shape))
        with np.errstate(all="ignore"):
            for step in steps:
                step[:], x = C @ x + D, A @ x + B
            rates = np.diff(steps, axis=0, prepend=0)
            integrates = is_unit.any() & (
                abs(rates[-1]) * len(steps) > 0.2 * abs(steps).max(axis=0)
            )
            settling = np.where(integrates, rates, steps)
            gains = (
                settling[-1] if is_unit.any() else C @ np.linalg.solve(np.eye(len(A)) - A, B) + D
            )
            lags = np.apply_along_axis(_first_order, 0, settling / gains)
        lags[:, gains == 0] = np.nan
        is_stable = abs(poles[~is_unit]).max(initial=0) < 1
        return cls(
            rest.u, matrices, steps, gains, integrates, *(lags if is_stable else lags * np.nan)
        )

    def frequency_response(self) -> tuple[Array, Array]:
        """Frequencies in cycles a sample, and the complex gain at each."""
        A, B, C, D = self.matrices
        cycles = np.geomspace(0.1 / len(self.steps), 0.499, _N_FREQUENCIES)
        shifts = np.exp(2j * np.pi * cycles)
        return cycles, np.array(
            [C @ np.linalg.solve(z * np.eye(len(A)) - A, B) + D for z in shifts]
        )

    def step_table(self, plant: FittedPlant) -> pa.Table:
        """For dynamic matrix control: a column for each pair, named output:input."""
        pairs = product(plant.channels.output_labels, plant.channels.input_labels)
        columns = [np.arange(len(self.steps)), *self.steps.reshape(len(self.steps), -1).T]
        return pa.table(columns, ["sample", *map(":".join, pairs)])

    def table(self, plant: FittedPlant, coverage: float) -> pa.Table:
        channels, dt = plant.channels, plant.sample_time or 1.0
        half_widths = np.full(self.gains.shape, np.nan)
        if plant.uncertainty:
            half_widths = ndtri((1 + coverage) / 2) * plant.uncertainty.of_gains(self.gains)
        unit = np.where(self.integrates, dt, 1)
        numbers = {
            "gain": self.gains / unit,
            "lower": (self.gains - half_widths) / unit,
            "upper": (self.gains + half_widths) / unit,
            "time_constant": np.where(self.integrates, np.inf, self.time_constants * dt),
            "dead_time": (self.dead_times + self.integrates * self.time_constants) * dt,
        }
        names = {
            "output": np.repeat(channels.output_labels, channels.n_inputs),
            "input": np.tile(channels.input_labels, channels.n_outputs),
        }
        cells = {
            name: pa.array(values.ravel(), from_pandas=True) for name, values in numbers.items()
        }
        return pa.table(names | cells)


def _first_order(rise: Array) -> Array:
    """Smith's two points: a lag τ after a dead time θ passes 28% at θ + τ / 3, and 63% at θ + τ.

    ``rise`` settles at 1. It is interpolated in -log(1 - rise), in which such a lag is straight.
    """
    progress = np.maximum.accumulate(-np.log1p(-np.clip(np.nan_to_num(rise), 0, 1 - 1e-9)))
    after = np.minimum(np.searchsorted(progress, [1 / 3, 1]), len(rise) - 1)
    before = np.maximum(after - 1, 0)
    gaps = np.maximum(progress[after] - progress[before], 1e-12)
    early, late = np.clip(before + ([1 / 3, 1] - progress[before]) / gaps, before, after)
    return np.array([lag := 1.5 * (late - early), max(late - lag, 0)])
