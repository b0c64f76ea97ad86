"""A plant model's response to small moves about one operating point."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import product
from typing import Any, Self

import numpy as np
import pyarrow as pa

from stable_elm._numerics.arrays import Array
from stable_elm._runtime.text import cell
from stable_elm._runtime.warnings import ExtrapolationWarning, suppress_warnings
from stable_elm.dynamics.equilibrium import Equilibrium, equilibrium, mid_range
from stable_elm.dynamics.fitted import FittedPlant
from stable_elm.dynamics.uncertainty import nearest_lag

_FEWEST_STEPS, _MOST_STEPS, _TIME_CONSTANTS = 20, 20_000, 8
_N_FREQUENCIES = 400
_UNIT_POLE, _ROUND_OFF = 1e-7, 1e-11
_COLUMNS = (
    *("gain", "lower", "upper", "time_constant", "dead_time"),
    *("time_constant_lower", "time_constant_upper", "dead_time_lower", "dead_time_upper"),
)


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
        try:
            with suppress_warnings(ExtrapolationWarning) if u0 is None else nullcontext():
                rest = (
                    equilibrium(plant, plant.mean_input, 1.0)
                    if u0 is None
                    else equilibrium(plant, u0)
                )
        except ValueError:
            if not (plant.dynamics.is_linear and plant.dynamics.has_equilibrium):
                raise
            u, y = mid_range(plant, plant.mean_input if u0 is None else u0)  # any point would do
            rest = Equilibrium(plant.dynamics.state_after(u, y), u[0], y[0])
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
            lags = nearest_lag(settling / gains, np.arange(len(steps)))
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
        own = np.array([self.gains, self.time_constants, self.dead_times])
        below = above = own * np.nan
        if plant.uncertainty:
            below, above = plant.uncertainty.interval(self.gains, coverage)
        # Each is the value, and the two ends of its interval.
        gains, lags, delays = np.stack([own, own - below, own + above], axis=1)
        delays = np.maximum(delays + self.integrates * lags, 0) * dt
        lags = np.where(self.integrates, np.inf, np.maximum(lags, 0) * dt)
        gains = gains / np.where(self.integrates, dt, 1)
        numbers = dict(
            zip(_COLUMNS, [*gains, lags[0], delays[0], *lags[1:], *delays[1:]], strict=True)
        )
        names = {
            "output": np.repeat(channels.output_labels, channels.n_inputs),
            "input": np.tile(channels.input_labels, channels.n_outputs),
        }
        cells = {
            name: pa.array(values.ravel(), from_pandas=True) for name, values in numbers.items()
        }
        return pa.table(names | cells)


def polynomial_table(plant: FittedPlant) -> pa.Table:
    """Of a linear model."""
    dynamics, rows = plant.dynamics, []
    x = dynamics.state_after(*mid_range(plant, plant.mean_input))
    pairs = product(plant.channels.output_labels, plant.channels.input_labels)
    for pair, (top, bottom) in zip(pairs, dynamics.polynomials(x, plant.mean_input), strict=True):
        used = np.flatnonzero(abs(top) > _ROUND_OFF * abs(top).max())
        top, bottom = (
            (top[used[0] : used[-1] + 1], bottom) if len(used) else (np.zeros(1), np.ones(1))
        )
        bottom = bottom[: np.flatnonzero(abs(bottom) > _ROUND_OFF)[-1] + 1]
        values = *pair, top.tolist(), bottom.tolist(), int(used[0]) if len(used) else 0
        rows.append(
            dict(zip(("output", "input", "numerator", "denominator", "delay"), values, strict=True))
        )
    return pa.Table.from_pylist(rows)


def with_ranges(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """For reading: each time's interval in one cell beside it, to three digits."""
    shown = []
    for row in rows:
        shown.append({name: row[name] for name in ("output", "input", "gain", "lower", "upper")})
        for name in ("time_constant", "dead_time"):
            ends = [row[f"{name}_{end}"] for end in ("lower", "upper")]
            is_known = None not in ends and np.isfinite(ends).all()
            cells = (
                (cell(name, float(f"{end:.3g}")) for end in np.round(ends, 9)) if is_known else ()
            )
            shown[-1] |= {name: row[name], f"{name}_range": " to ".join(cells)}
    return shown
