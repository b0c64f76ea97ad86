"""The prediction-error method: Levenberg-Marquardt on an equation's white residuals e.

Unlike a fit to the simulation error, it is consistent under a wandering disturbance and under
feedback. Each record's initial state is linear in e, and is projected out.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.levenberg_marquardt import descended
from stable_elm._runtime.values import cached_property
from stable_elm.dynamics.transfer.equation import Equation, monic

_PRIOR_DEVIATION = 5.0  # of a parameter or an initial state, on standardised signals
_LEAST_DEVIATION, _FIRM = 1e-7, 1e10
_FIRST_DAMPING, _SMALL_GAIN = 1e-10, 0.05  # the last in the deviance


class Samples(NamedTuple):
    """A standardised record of one output. A residual is multiplied by its weight."""

    u: Array
    y: Array
    weights: Array
    has_own_level: bool = False  # beside the equation's


class EquationPrior(NamedTuple):
    centre: Array
    precision: Array

    @classmethod
    def vague(cls, equation: Equation) -> "EquationPrior":
        n, order = len(equation.parameters), len(equation.d)
        centre, at_pole = np.zeros((2, n))
        if equation.held_pole:  # D is 0 there, which is linear in its coefficients
            at_pole[-order:] = equation.held_pole ** -np.arange(1.0, order + 1)
            centre[-order] = -equation.held_pole
        return cls(centre, np.eye(n) / _PRIOR_DEVIATION**2 + _FIRM * np.outer(at_pole, at_pole))

    def with_free_level(self, equation: Equation) -> "EquationPrior":
        """For a new record, which may stand at any level."""
        row = self.precision[at := -1 - len(equation.c) - len(equation.d)]
        lost = np.outer(row, row) / (row[at] + _PRIOR_DEVIATION**-2)
        return EquationPrior(self.centre, self.precision - lost)

    def faded(self, factor: float, equation: Equation) -> "EquationPrior":
        floor = self.vague(equation).precision
        return EquationPrior(self.centre, factor * self.precision + (1 - factor) * floor)


def delayed(signal: Array, n_lags: int, first: int = 1) -> Array:
    """A column for each of so many lags, with zeros before the start."""
    columns = np.zeros((len(signal), n_lags))
    for column, lag in enumerate(range(first, min(first + n_lags, len(signal)))):
        columns[lag:, column] = signal[: len(signal) - lag]
    return columns


class Residuals:
    """Of one record, from the first sample that has all the lags."""

    def __init__(self, equation: Equation, samples: Samples) -> None:
        self.equation, self.samples, depth = equation, samples, equation.depth
        self.times, self.weights = np.arange(depth, len(samples.y)), samples.weights[depth:]
        self._impulse, n = np.eye(1, len(self.times))[0], len(self.times)
        self._taps, self._transients, self.effects = [], [], np.zeros((n, len(equation.paths)))
        for j, path in enumerate(equation.paths):
            self._taps.append(path.curve(samples.u[:, j])[self.times[:, None] - path.lags])
            self._transients.append(self._free_responses(path.f, len(path.f)))
            if len(path.b):
                self.effects[:, j] = lfilter([1.0], monic(path.f), self._taps[j] @ path.b)
        self.total = self.effects.sum(axis=1)
        self.disturbance = samples.y[depth:] - equation.accumulated(
            equation.curve(self.total) + equation.level
        )
        self._project_out_initial_states()

    def _free_responses(self, polynomial: Array, order: int) -> Array:
        return delayed(lfilter([1.0], monic(polynomial), self._impulse), order, 0)

    def _project_out_initial_states(self) -> None:
        equation, n_noise = self.equation, self.equation.noise_order
        levels = [self._impulse] * equation.integrates
        levels += [np.ones(len(self.times))] * self.samples.has_own_level
        of_plant = equation.accumulated(np.column_stack([*self._transients, *levels]))
        both = equation.whitened(np.column_stack([of_plant, self.disturbance]))
        starts = np.hstack([both[:, :-1], self._free_responses(equation.c, n_noise)])
        ridge = np.full(starts.shape[1], (equation.deviation / _PRIOR_DEVIATION) ** 2)
        if n_noise:  # the disturbance starts as it goes on, which also sets its level
            echoes = lfilter(monic(equation.c), monic(equation.d), self._impulse)[1:]
            ridge[-n_noise:] = 1 / (echoes @ echoes + 1e-6)
        self._starts = starts * self.weights[:, None]
        self._gram = self._starts.T @ self._starts + np.diag(ridge)
        states = np.linalg.solve(self._gram, self._starts.T @ (self.weights * both[:, -1]))
        self.innovations = both[:, -1] - starts @ states
        self.disturbance = self.disturbance - of_plant @ states[: of_plant.shape[1]]
        self.own_level = float(states[of_plant.shape[1] - 1]) if self.samples.has_own_level else 0
        self._states = np.split(states, np.cumsum([t.shape[1] for t in self._transients]))
        self.cost = float(np.sum((self.weights * self.innovations) ** 2) + ridge @ states**2)

    @cached_property
    def _slopes(self) -> Array:
        """-∂e/∂θ, weighted, in the order of the equation's parameters."""
        equation, columns = self.equation, [np.empty((len(self.times), 0))]
        slope = equation.curve.slope(self.total)[:, None]
        for j, path in enumerate(equation.paths):
            if len(path.b):
                units = path.curve.units(self.samples.u[:, j])[self.times[:, None] - path.lags]
                effect = self.effects[:, j] + self._transients[j] @ self._states[j]
                driving = [self._taps[j], -delayed(effect, len(path.f)), path.b @ units]
                columns.append(slope * lfilter([1.0], monic(path.f), np.hstack(driving), axis=0))
        columns += [equation.curve.units(self.total), np.ones((len(self.times), 1))]
        of_plant = equation.whitened(equation.accumulated(np.hstack(columns)))
        earlier = (
            delayed(self.innovations, len(equation.c)),
            -delayed(self.disturbance, len(equation.d)),
        )
        of_noise = np.hstack(earlier)
        if equation.noise_order:
            of_noise = lfilter([1.0], monic(equation.c), of_noise, axis=0)
        return np.hstack([of_plant, of_noise]) * self.weights[:, None]

    def normal_equations(self) -> tuple[Array, Array]:
        """JᵀJ, less what the initial states can take over, and Jᵀe."""
        slopes, mixed = self._slopes, self._starts.T @ self._slopes
        matrix = slopes.T @ slopes - mixed.T @ np.linalg.solve(self._gram, mixed)
        return matrix, slopes.T @ (self.weights * self.innovations)


class EquationFit:
    """An equation on some records, under a prior."""

    def __init__(
        self, equation: Equation, records: list[Samples], prior: EquationPrior | None = None
    ) -> None:
        self.equation, self.records, self.prior = (
            equation,
            records,
            prior or EquationPrior.vague(equation),
        )
        self.parts = [Residuals(equation, r) for r in records if len(r.y) > equation.depth]
        self.weight = sum(float(part.weights @ part.weights) for part in self.parts)
        self._shift = equation.parameters - self.prior.centre
        self.squares = sum(part.cost for part in self.parts)
        self._cost = self.squares / equation.deviation**2
        self._cost += self._shift @ self.prior.precision @ self._shift

    @property
    def deviation(self) -> float:
        variance = self.squares / self.weight if self.weight else np.inf
        return max(float(np.sqrt(variance)), _LEAST_DEVIATION) if variance >= 0 else np.inf

    def normal_equations(self) -> tuple[Array, Array]:
        """The precision of the parameters, and the descent of half the deviance."""
        matrix, descent = self.prior.precision, -self.prior.precision @ self._shift
        for of_part, by_part in (part.normal_equations() for part in self.parts):
            matrix = matrix + of_part / self.equation.deviation**2
            descent = descent + by_part / self.equation.deviation**2
        return matrix, descent

    def improved(self, n_steps: int) -> "EquationFit":
        def has_settled(costs: list[float]) -> bool:
            # In units of the variance that is left, which may be far below that of the start.
            return (costs[-2] - costs[-1]) * self.weight < _SMALL_GAIN * costs[-1]

        def cost(fit: EquationFit) -> float:
            return fit._cost if fit.equation.is_stable else np.inf

        return descended(self, cost, EquationFit._steps, n_steps, _FIRST_DAMPING, has_settled)

    def _steps(self) -> Callable[[float], "EquationFit"]:
        matrix, descent = self.normal_equations()
        damped = np.diag(np.diag(matrix - self.prior.precision))

        def step(damping: float) -> EquationFit:
            values = self.equation.parameters + np.linalg.solve(matrix + damping * damped, descent)
            return EquationFit(self.equation.with_parameters(values), self.records, self.prior)

        return step

    def as_prior(self) -> EquationPrior:
        """For later records: Laplace's approximation of what these and the prior say."""
        return EquationPrior(self.equation.parameters, self.normal_equations()[0])

    def rescaled(self) -> "EquationFit":
        """With the deviation of e as measured, which also sets the priors' strength."""
        return EquationFit(
            replace(self.equation, deviation=self.deviation), self.records, self.prior
        )
