"""The step of transfer functions with dead times, and the Kalman filter of their disturbance."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stable_elm._numerics.arrays import Array
from stable_elm._numerics.ops import NUMPY, Ops, Value
from stable_elm._numerics.scaling import Scaling
from stable_elm._runtime.values import cached_property
from stable_elm.dynamics.base import Dynamics
from stable_elm.dynamics.records.record import Record
from stable_elm.dynamics.state_space.filtered import FilteredSystem
from stable_elm.dynamics.state_space.observer import Observer
from stable_elm.dynamics.transfer.equation import Equation, monic
from stable_elm.dynamics.transfer.prediction_error import EquationFit, EquationPrior, Samples
from stable_elm.dynamics.transfer.realisation import Drive, plant_states, realised

_LONGEST_OPEN, _N_STEPS, _RUN_IN = 500, 10, 200


@dataclass(frozen=True)
class TransferModel(Dynamics):
    """The state is the inputs that are held, oldest first, and then the filtered system's.

    The memory is those inputs, the filter's memory, and the number of samples until the inputs
    are all known. Until then the filter is held at its first belief.
    """

    inputs: Scaling
    outputs: Scaling
    equations: tuple[Equation, ...]
    held_lags: Array  # for each input, how many of its last samples the state holds
    first_mean: Array  # of the filtered system's state, as a map of [drive | 1]
    first_covariance: Array
    priors: tuple[EquationPrior, ...]  # for each equation, what the closed samples said
    open_samples: Record  # those that further learning will fit again
    open_weights: Array

    family = "transfer functions"

    @cached_property
    def depth(self) -> int:
        return max(equation.depth for equation in self.equations)

    @cached_property
    def _drive(self) -> Drive:
        return Drive.of(self.equations, self.inputs)

    @cached_property
    def _filtered(self) -> FilteredSystem:
        (system, noise), k = realised(self.equations), self.n_outputs
        observer = Observer(
            system, noise, np.zeros(len(noise)), np.pad(self.first_covariance, (0, k))
        )
        unscaled = Scaling(np.zeros(n_pairs := k * self.n_inputs), np.ones(n_pairs))
        return FilteredSystem(n_pairs, k, unscaled, self.outputs, observer)

    @property
    def _n_held(self) -> int:
        return int(self.held_lags.sum())

    @cached_property
    def _is_held(self) -> Array:
        """By sample, from the oldest to the present one, and by input."""
        return np.arange(self.depth, -1, -1)[:, None] <= self.held_lags

    @property
    def n_states(self) -> int:
        return self._n_held + self._filtered.n_states

    def _shifted_and_driven(self, ops: Ops, x: Value, u: Value) -> tuple[list[Value], Value]:
        held, drive = x[:, : self._n_held], self._drive
        places = np.cumsum(self._is_held).reshape(self._is_held.shape) - 1  # in [held | u]
        taps = ops.columns_across(held, u, places[self.depth - drive.lags, drive.channels])
        kept = places[1:][self._is_held[:-1]]
        return [ops.columns_across(held, u, kept)] if len(kept) else [], drive.evaluate(ops, taps)

    def step(self, ops: Ops, x: Value, u: Value, noise: Value = 0.0) -> tuple[Value, Value]:
        held, driven = self._shifted_and_driven(ops, x, u)
        state, y = self._filtered.step(ops, x[:, self._n_held :], driven, noise)
        return ops.join([*held, state]), y

    @property
    def first_memory(self) -> Array:
        return np.r_[np.zeros(self._n_held), self._filtered.first_memory * 0, self.depth + 1]

    def observe(self, ops: Ops, memory: Value, y: Value) -> Value:
        belief = self._filtered.observe(ops, memory[:, self._n_held : -1], y)
        return ops.join([memory[:, : self._n_held], belief, memory[:, -1:]])

    def advance(self, ops: Ops, memory: Value, u: Value) -> tuple[Value, Value]:
        (held, driven), n = self._shifted_and_driven(ops, memory, u), self._filtered.n_states
        belief, y = self._filtered.advance(ops, memory[:, self._n_held : -1], driven)
        is_waiting = ops.greater(memory[:, -1:], 0.0)
        mean = ops.where(is_waiting, ops.affine(driven, self.first_mean), belief[:, :n])
        rest = ops.where(is_waiting, self._filtered.first_memory[n:], belief[:, n:])
        return ops.join([*held, mean, rest, memory[:, -1:] - is_waiting]), y

    @property
    def one_step_deviation(self) -> Array:
        return self._filtered.one_step_deviation

    @property
    def n_initial(self) -> int:
        return self.depth + 2

    @property
    def is_linear(self) -> bool:
        return all(equation.is_linear for equation in self.equations)

    @property
    def description(self) -> str:
        order = max(len(path.f) for equation in self.equations for path in equation.paths)
        noise_order = max(equation.noise_order for equation in self.equations)
        integrator = ", an integrator" * any(equation.integrates for equation in self.equations)
        return (
            f"{'linear' if self.is_linear else 'nonlinear'} model of transfer functions with dead "
            f"times, of order up to {order}{integrator}, and "
            + (f"a disturbance of order {noise_order}" if noise_order else "white noise")
        )

    def verify(self) -> None:
        """The compiled loops do not check their indices."""
        m, k, n_open = self.n_inputs, self.n_outputs, len(self.open_weights)
        if [len(equation.paths) for equation in self.equations] != [m] * k or self.depth > 10**4:
            raise ValueError("the equations do not match the channels")
        if not np.all(
            (self._drive.oldest_lags(m) <= self.held_lags) & (self.held_lags <= self.depth)
        ):
            raise ValueError("the state does not hold the inputs that the equations use")
        n, samples = self._filtered.n_states, self.open_samples
        shapes = (
            self.first_mean.shape,
            self.first_covariance.shape,
            samples.u.shape,
            samples.y.shape,
        )
        if shapes != ((k * m + 1, n), (n, n), (n_open, m), (n_open, k)) or len(self.priors) != k:
            raise ValueError("the parts of the transfer functions do not match")
        super().verify()

    def _after_waiting(self, u: Array, y: Array) -> tuple[FilteredSystem, Array, Array]:
        """The filter at its first belief, with its later inputs and outputs."""
        driven, filtered = self._drive.of_record(u, self.depth), self._filtered
        mean = np.r_[NUMPY.affine(driven[:1], self.first_mean)[0], np.zeros(self.n_outputs)]
        started = replace(filtered, observer=replace(filtered.observer, mean=mean))
        return started, driven[1:], y[self.depth + 1 :]

    def _held_inputs(self, u: Array, times: Array) -> Array:
        return u[times[:, None] + np.arange(-self.depth, 0)][:, self._is_held[:-1]]

    def states(self, u: Array, y: Array, times: Array) -> Array:
        filtered, driven, later = self._after_waiting(u, y)
        states = filtered.states(driven, later, times - self.depth - 1)
        return np.hstack([self._held_inputs(u, times), states])

    def run(self, u: Array, y_initial: Array) -> Array:
        filtered, driven, later = self._after_waiting(u, y_initial)
        return np.vstack([y_initial[: self.depth + 1], filtered.run(driven, later)])

    def kept(self, samples: Record) -> Record:
        return samples.last(self.depth + _RUN_IN)

    def sampled_states(self, u: Array, y: Array, n_runs: int, rng: np.random.Generator) -> Array:
        filtered, driven, later = self._after_waiting(u, y)
        held = self._held_inputs(u, np.full(n_runs, len(y)))
        return np.hstack([held, filtered.sampled_states(driven, later, n_runs, rng)])

    def sampled_noise(
        self, u: Array, run: Array, span: slice, n_runs: int, rng: np.random.Generator
    ) -> Array:
        return self._filtered.sampled_noise(u, run, span, n_runs, rng)

    def centred(self, runs: Array, free_run: Array) -> Array:
        return self._filtered.centred(runs, free_run)

    def state_scale(self, swings: Array) -> Array:
        of_inputs = swings[self.n_outputs + np.nonzero(self._is_held[:-1])[1]]
        return np.r_[of_inputs, np.ones(self._filtered.n_states)]

    def matrices(self, x: Array, u: Array) -> tuple[Array, ...]:
        """Without the disturbance, and without inputs older than any path needs."""
        (A, B, C, D), oldest = super().matrices(x, u), self._drive.oldest_lags(self.n_inputs)
        is_needed = np.arange(self.depth, 0, -1)[:, None] <= oldest
        kept = np.r_[is_needed[self._is_held[:-1]], plant_states(self.equations)]
        kept[-1] |= not kept.any()  # SciPy's systems need a state
        return A[np.ix_(kept, kept)], B[kept], C[:, kept], D

    def polynomials(self, x: Array, u: Array) -> list[tuple[Array, Array]]:
        """Each pair has its own denominator."""
        return [
            (
                np.r_[np.zeros(path.delay), path.b, 0] * top / bottom,
                np.convolve(monic(path.f), [1, -equation.integrates]),
            )
            for equation, top in zip(self.equations, self.outputs.scale, strict=True)
            for path, bottom in zip(equation.paths, self.inputs.scale, strict=True)
        ]

    def samples_of(self, record: Record, weights: Array) -> list[Samples]:
        """For each output."""
        u = self.inputs(record.u)
        return [Samples(u, y, weights) for y in self.outputs(record.y).T]

    def learn(self, samples: Record, n_past: int, is_learned: Array, forgetting: float) -> Self:
        """The open samples are fitted again with each batch, until they are closed into a prior."""
        model = self if n_past and len(self.open_weights) < _LONGEST_OPEN else self._closed()
        if not n_past:
            pairs = zip(model.priors, model.equations, strict=True)
            model = replace(model, priors=tuple(prior.with_free_level(e) for prior, e in pairs))
        weights, fade = model.open_weights, forgetting ** int(is_learned.sum())
        if len(weights):
            samples = samples.last(len(is_learned)).after(model.open_samples)
        else:  # the samples before the batch only run the filters in
            weights = np.zeros(n_past)
        ages = np.cumsum(is_learned[::-1])[::-1] - is_learned
        model = replace(
            model,
            open_samples=Record(samples.u, samples.y),
            open_weights=np.r_[weights * fade, is_learned * forgetting**ages],
            priors=model._faded(fade),
        )
        fits = (fit.improved(_N_STEPS * bool(is_learned.any())) for fit in model._open_fits())
        return replace(model, equations=tuple(fit.equation for fit in fits))

    def _open_fits(self) -> list[EquationFit]:
        samples = self.samples_of(self.open_samples, np.sqrt(self.open_weights))
        parts = zip(self.equations, samples, self.priors, strict=True)
        return [EquationFit(equation, [record], prior) for equation, record, prior in parts]

    def _closed(self) -> Self:
        priors = tuple(fit.as_prior() for fit in self._open_fits())
        return replace(
            self, priors=priors, open_samples=self.open_samples.last(0), open_weights=np.empty(0)
        )

    def without_evidence(self) -> Self:
        return replace(self, priors=self._faded(0))

    def _faded(self, factor: float) -> tuple[EquationPrior, ...]:
        pairs = zip(self.priors, self.equations, strict=True)
        return tuple(prior.faded(factor, equation) for prior, equation in pairs)

    def shifted(self, shift: Array) -> Self:
        outputs = replace(self.outputs, offset=self.outputs.offset + shift)
        return replace(self._closed(), outputs=outputs)
